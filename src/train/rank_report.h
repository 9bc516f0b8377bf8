/* What each rank of a job has spent, and whether one of them holds the others up. */
#pragma once

#include "comm/traffic.h"
#include "train/roster.h"

/* One rank's, over the steady steps. It passes between ranks. */
struct rank_figures {
    double step_count;
    double duration_s;
    struct traffic traffic;
    double energy_j;   /* these two are its share, where ranks share a device; NaN if unknown */
    double peak_flops; /* 0 if unknown */
    double peak_memory_bytes;
};

/* The time in which the rank was not waiting for others, nor for the wire. */
double rank_busy_s(const struct rank_figures *figures);

/* By how many percent a rank is busy for longer than the median of the others. Every rank's step
 * lasts as long as the slowest one's, so only this tells them apart. */
double rank_slowdown(const struct rank_figures *all, int count, int rank);

/* Adds each rank's time, memory and communication to the record. */
void rank_report(const struct rank_figures *all, const struct roster *roster,
                 struct record *record);
