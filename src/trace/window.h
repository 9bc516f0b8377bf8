/* `assay trace window`: the steadiest stretch of a trace to calibrate on, and another, disjoint
 * one to hold out. Each is written as a trace of its own, which every trace command reads. */
#pragma once

#include "trace/reader.h"

#define WINDOW_CALIBRATION "calibration.jsonl"
#define WINDOW_HELD_OUT "held_out.jsonl"
#define WINDOW_MANIFEST "windows.json"

enum {
    WINDOW_VERSION = 1, /* of the manifest and the rows */
};

/* Zero and NULL are the defaults. */
struct window_settings {
    struct trace_source source;
    const char *held_out_path; /* another trace to take the held-out window from */
    double least_length_s;     /* both or neither; the default is 60 to 75 minutes */
    double most_length_s;

    /* A calibration window that the user chose, in seconds from the first arrival. */
    double start_s;
    double end_s;
};

/* Writes the three files in `folder`, and measures the windows into the record, which the caller
 * judges. */
enum status window_run(const struct window_settings *settings, const char *folder,
                       struct record *record, struct error *error);
