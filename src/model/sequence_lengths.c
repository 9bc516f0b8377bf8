#include "model/sequence_lengths.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "device/timeline.h"

static enum status read_back(struct known_offsets *slot, struct stream *stream,
                             const int32_t *offsets, size_t count, struct error *error)
{
    const struct runtime_ops *runtime = &stream->device->runtime;
    *slot =
        (struct known_offsets){NULL, memory_resize(slot->on_host, count, sizeof *offsets), count};
    struct copy_args copy = {slot->on_host, offsets, count * sizeof *offsets};
    timeline_begin(stream, (struct activity){.name = "profiler"});
    enum status status = runtime->copy(stream, &copy, error);
    if (status == STATUS_OK) {
        status = runtime->synchronize(stream, error);
    }
    timeline_end(stream);
    slot->on_device = status == STATUS_OK ? offsets : NULL;
    return status;
}

/* The copy lasts until MOST_KNOWN_OFFSETS others have been looked up. */
static enum status look_up(struct sequence_lengths *lengths, struct stream *stream,
                           const int32_t *offsets, size_t count, const int32_t **copy,
                           struct error *error)
{
    struct known_offsets *known = lengths->known;
    size_t index = 0;
    while (index + 1 < MOST_KNOWN_OFFSETS && known[index].on_device != offsets) {
        index++;
    }
    struct known_offsets slot = known[index];
    memmove(known + 1, known, index * sizeof *known);
    known[0] = slot;
    if (slot.on_device != offsets || slot.count < count) {
        TRY(read_back(&known[0], stream, offsets, count, error));
    }
    *copy = known[0].on_host;
    return STATUS_OK;
}

enum status sequence_lengths_count_pairs(struct sequence_lengths *lengths, struct stream *stream,
                                         const struct attention_forward_args *args, double *pairs,
                                         struct error *error)
{
    size_t count = args->sequence_count + 1;
    const int32_t *queries = NULL;
    const int32_t *keys = NULL;
    *pairs = 0;
    if (stream->device->timeline->is_capturing) {
        return STATUS_OK;
    }
    TRY(look_up(lengths, stream, args->offsets, count, &queries, error));
    TRY(look_up(lengths, stream, args->key_offsets != NULL ? args->key_offsets : args->offsets,
                count, &keys, error));
    for (size_t sequence = 0; sequence < args->sequence_count; sequence++) {
        double query_count = queries[sequence + 1] - queries[sequence];
        double key_count = keys[sequence + 1] - keys[sequence];
        *pairs += query_count * (args->sees_ahead ? key_count : (key_count + 1) / 2);
    }
    return STATUS_OK;
}

void sequence_lengths_forget(struct sequence_lengths *lengths, const void *target,
                             size_t size_bytes)
{
    for (size_t index = 0; index < MOST_KNOWN_OFFSETS; index++) {
        struct known_offsets *slot = &lengths->known[index];
        uintptr_t start = (uintptr_t)slot->on_device;
        if (start < (uintptr_t)target + size_bytes &&
            (uintptr_t)target < start + slot->count * sizeof *slot->on_device) {
            slot->on_device = NULL;
        }
    }
}

void sequence_lengths_destroy(struct sequence_lengths *lengths)
{
    for (size_t index = 0; index < MOST_KNOWN_OFFSETS; index++) {
        free(lengths->known[index].on_host);
    }
    *lengths = (struct sequence_lengths){0};
}
