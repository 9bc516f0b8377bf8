/* Work that recurs, kept as graphs, so that the host launches it in one call.
 *
 * The first time that a key is met its work runs as it is, which makes its plans and loads its
 * kernels, and is then captured while the device is busy with it. On a back end with no graphs it
 * always runs as it is. */
#pragma once

#include <stdint.h>

#include "device/backend.h"

/* Everything on which the work's operations and their arguments depend. Leave the rest as zeros. */
struct replay_key {
    uint64_t words[10];
};

/* It only enqueues, and only on the stream that it is replayed on. */
typedef enum status replayed_work(const void *context, struct error *error);

/* Start it as `{0}`. */
struct replays {
    struct replay *items;
    size_t count;
};

enum status replays_run(struct replays *replays, struct stream *stream, struct replay_key key,
                        replayed_work *work, const void *context, struct error *error);

/* Only captures it, ahead of its first run, unless that is done or there is no room. */
enum status replays_prepare(struct replays *replays, struct stream *stream, struct replay_key key,
                            replayed_work *work, const void *context, struct error *error);

/* The device may be NULL if nothing has run. */
void replays_destroy(struct replays *replays, const struct device *device);
