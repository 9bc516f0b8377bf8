#include "model/replay.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    MOST_REPLAYS = 1024, /* each holds memory of the driver's; keys beyond them run as they are */
};

/* Graphs are no part of the memory plan, so they never take the last of a device's memory. */
#define LEAST_FREE_BYTES (256 * MIB)

struct replay {
    struct replay_key key;
    struct graph *graph;
};

static enum status capture(struct replays *replays, struct stream *stream, struct replay_key key,
                           replayed_work *work, const void *context, struct error *error)
{
    const struct runtime_ops *runtime = &stream->device->runtime;
    struct replay replay = {.key = key};
    struct error unheard;
    TRY(runtime->graph_begin(stream, error));
    enum status status = work(context, error);
    enum status ending =
        runtime->graph_end(stream, &replay.graph, status == STATUS_OK ? error : &unheard);
    if (ending == STATUS_OK && status != STATUS_OK) {
        runtime->graph_destroy(replay.graph);
    } else if (ending == STATUS_OK) {
        APPEND(replays->items, replays->count, replay);
    }
    return status != STATUS_OK ? status : ending;
}

static struct graph *find(const struct replays *replays, struct replay_key key)
{
    for (size_t index = 0; index < replays->count; index++) {
        if (memcmp(&replays->items[index].key, &key, sizeof key) == 0) {
            return replays->items[index].graph;
        }
    }
    return NULL;
}

enum status replays_prepare(struct replays *replays, struct stream *stream, struct replay_key key,
                            replayed_work *work, const void *context, struct error *error)
{
    bool is_wanted = stream->device->runtime.graph_begin != NULL && replays->count < MOST_REPLAYS &&
                     find(replays, key) == NULL;
    size_t free_bytes = 0;
    if (is_wanted) {
        TRY(stream->device->runtime.free_memory(stream->device, &free_bytes, error));
    }
    return free_bytes >= LEAST_FREE_BYTES ? capture(replays, stream, key, work, context, error)
                                          : STATUS_OK;
}

enum status replays_run(struct replays *replays, struct stream *stream, struct replay_key key,
                        replayed_work *work, const void *context, struct error *error)
{
    struct graph *graph = find(replays, key);
    if (graph != NULL) {
        return stream->device->runtime.graph_launch(stream, graph, error);
    }
    TRY(work(context, error));
    return replays_prepare(replays, stream, key, work, context, error);
}

void replays_destroy(struct replays *replays, const struct device *device)
{
    for (size_t index = 0; index < replays->count; index++) {
        device->runtime.graph_destroy(replays->items[index].graph);
    }
    free(replays->items);
    *replays = (struct replays){0};
}
