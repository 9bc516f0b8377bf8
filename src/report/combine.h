/* Making a new run folder from stored ones: the common ground of `judge`, `report` and `bundle`.
 * The stored runs are never changed. Their raw files are copied, so the new folder stands alone. */
#pragma once

#include "result/run_folder.h"
#include "result/spec.h"

/* Start it as `{0}`. */
struct run_set {
    struct stored_run *runs;
    size_t count;
};

/* A merged run stands for its members, and a run named twice counts once. */
enum status run_set_open(const struct strings *paths, struct run_set *set, struct error *error);
void run_set_destroy(struct run_set *set);

struct combination {
    /* Judge every run again. Otherwise only those that were killed or altered are judged. */
    bool judges;
    /* NULL to judge each run by the spec that is stored with it. */
    const struct spec *spec;
    /* Put even a single run below runs/, as several always are. */
    bool nests;
};

/* Fills `folder` with all but the published files, and `record` with the combined result. */
enum status run_set_combine(struct run_set *set, const struct combination *combination,
                            const char *folder, struct record *record, struct error *error);

/* The last part of that, from combine_peers.c: adds the gates that compare the nodes of several
 * runs, which lie below `folder`, with their peers. */
enum status combine_compare_peers(const char *folder, struct record *merged, struct error *error);

/* And from combine_scaling.c: adds the speed-up and scaling efficiency of training runs that differ
 * in their ranks or precision. The set's runs are the record's members, in order. */
void combine_compare_speeds(const struct run_set *set, struct record *merged);
