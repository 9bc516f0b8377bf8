/* Counting attention's work, which depends on offsets that only the device is given.
 *
 * They are read back once for each batch. That stalls the stream for a moment, which the timeline
 * shows as the activity "profiler". */
#pragma once

#include "device/backend.h"

enum {
    MOST_KNOWN_OFFSETS = 4,
};

struct known_offsets {
    const int32_t *on_device; /* NULL in an empty slot */
    int32_t *on_host;
    size_t count;
};

/* Start it as `{0}`. */
struct sequence_lengths {
    struct known_offsets known[MOST_KNOWN_OFFSETS]; /* the latest to be used comes first */
};

/* The pairs of a query and a key that it sees; 0 while a graph is captured. */
enum status sequence_lengths_count_pairs(struct sequence_lengths *lengths, struct stream *stream,
                                         const struct attention_forward_args *args, double *pairs,
                                         struct error *error);

/* Call it when device memory is written from the host. */
void sequence_lengths_forget(struct sequence_lengths *lengths, const void *target,
                             size_t size_bytes);

void sequence_lengths_destroy(struct sequence_lengths *lengths);
