/* A finished run of a trace, real or simulated, by assay or by another tool. */
#pragma once

#include "base/digest.h"
#include "result/record.h"
#include "trace/outcomes.h"

enum run_source {
    SOURCE_ASSAY,
    SOURCE_FRONTIER,        /* its request_metrics.csv, which holds latencies and no times */
    SOURCE_LLM_SERVING_SIM, /* the requests.jsonl of its runs on vLLM */
};

/* Start it as `{0}`. */
struct served_run {
    const char *path;
    enum run_source source;
    enum origin origin;

    /* In order of id. Frontier's ids are places in the trace, and its `due_s` are NaN unless its
     * file has the gaps between arrivals. */
    struct outcomes outcomes;
    struct digest digest;  /* of its paired trace; empty if that is not known */
    struct record *record; /* NULL for another tool's */
};

/* `path` is a folder or the file in it, and stays the caller's. `record` gets the inputs, and a
 * failed check on `subject` if the run's files are not as it left them. A replay that was paced by
 * turns is refused, since no simulation is. Destroy the run even on failure. */
enum status served_run_open(const char *path, const char *subject, struct served_run *run,
                            struct record *record, struct error *error);

void served_run_destroy(struct served_run *run);
