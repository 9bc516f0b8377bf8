/* `assay trace compare`: how far a simulation is from a real run of the same requests. */
#pragma once

#include "result/record.h"

struct compare_settings {
    const char *simulated; /* a run folder with its result, or Frontier's request_metrics.csv */
    const char *real;      /* a run folder, or one of LLMServingSim's with a requests.jsonl */
};

/* Writes its tables into `folder` and fills the record, which the caller judges by
 * specs/comparison.yaml. Runs of different requests are bad input, which writes nothing. */
enum status compare_run(const struct compare_settings *settings, const char *folder,
                        struct record *record, struct error *error);
