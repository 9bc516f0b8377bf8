/* Private to window.c, which chooses the windows, and window_write.c. */
#pragma once

#include "trace/steadiness.h"
#include "trace/window.h"

/* What a first reading of a trace found. */
struct window_source {
    struct trace_source source;
    const char *format;
    struct arrival *arrivals; /* with times from the first */
    size_t arrival_count;
    double first_s;
    double duration_s;
    uint32_t block_size; /* 0 if it is not known */
    uint64_t excluded_count;
    size_t first_input; /* its files, among the record's inputs */
    size_t input_count;
};

struct window {
    const char *name;
    const char *file;
    const struct window_source *source;
    struct steady_stretch stretch;
};

enum {
    WINDOW_COUNT = 2,
};

/* Reads the sources again, writes the windows and their manifest, and measures them. */
enum status windows_write(const struct window windows[WINDOW_COUNT], bool are_shortened,
                          const char *folder, struct record *record, struct error *error);
