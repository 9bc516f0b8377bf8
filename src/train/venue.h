/* The device that a run trains on, and what can be read of it. */
#pragma once

#include "base/progress.h"
#include "comm/accelerators.h"
#include "comm/mesh.h"
#include "result/spec.h"
#include "train/roster.h"

struct peak_plan {
    double context_bytes; /* in use before the model is allocated */
    double total_bytes;
};

struct venue {
    struct device *device;
    struct mesh *mesh; /* the caller's; NULL for a rank on its own */
    struct roster roster;
    struct subject subject;
    const char *host;
    struct accelerators accelerators;
    int nvml_index;        /* -1 on a CPU, or where NVML does not list the GPU */
    struct peak_plan peak; /* the fullest rank's, from venue_plan_peak */
    struct pool pool;
};

/* `choice` is the value of --device. With `auto`, a machine whose accelerators cannot be used is an
 * error. Close the venue even if this fails. */
enum status venue_open(struct venue *venue, const char *choice, struct error *error);

/* The same for a rank of a job, whose mesh is then ready for collectives on the device. Every rank
 * calls it. A choice of several devices is dealt out among the ranks of each node. */
enum status venue_join(struct venue *venue, const char *choice, struct mesh *mesh,
                       struct error *error);
void venue_close(struct venue *venue);

/* Of what is measured of the whole run: the device, or for several ranks the job. */
const char *venue_run_subject(const struct venue *venue);

/* Adds the nodes, the devices and the software to the record. */
void venue_describe(const struct venue *venue, struct record *record);

/* The card's published dense rate if it has a spec, else one derived from its attributes; 0 if
 * there is neither. */
double venue_peak_flops(const struct venue *venue, const struct spec *spec,
                        enum precision precision);

/* A counter that only grows; NaN where there is none. */
double venue_energy_j(const struct venue *venue);

/* On a GPU, all that is in use on the card, the driver's share included. On a CPU, the most that
 * this process has held. NaN if it cannot be read. */
double venue_memory_in_use_bytes(const struct venue *venue);

/* Foresees the most memory that a rank will have in use: its arena, which is yet to be allocated,
 * and all that it holds already, such as the driver's context and NCCL's buffers. Every rank calls
 * it, and several say their layout and the figure. */
enum status venue_plan_peak(struct venue *venue, size_t arena_bytes, struct progress *progress,
                            struct error *error);

/* Adds that figure to the record. */
void venue_describe_peak(const struct venue *venue, struct record *record);
