/* What a step does, and how long that takes. A source of costs is a table of whole steps
 * (step_table.h), tables of layers (layer_table.h) or a roofline (roofline.h). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Part of a prompt: more than one token, after `context` that are already in the cache. */
struct chunk {
    size_t token_count;
    size_t context;
};

/* A sequence that computes one token counts as a decode. */
struct step_work {
    size_t token_count; /* of the chunks and the decodes */
    const struct chunk *chunks;
    size_t chunk_count;
    size_t decode_count;
    size_t decode_context;  /* summed over the decodes */
    size_t longest_context; /* of a decode */
};

struct price {
    double time_s;
    bool is_extrapolated; /* the step is larger, in some way, than any that was measured */
};

/* A time that grows in proportion to a number of tokens. */
struct linear_cost {
    double fixed_s;
    double token_s;
};

static inline double linear_cost_s(struct linear_cost cost, size_t token_count)
{
    return cost.fixed_s + cost.token_s * (double)token_count;
}

struct costs {
    struct price (*price)(const void *source, const struct step_work *work);
    const void *source;
    struct linear_cost collectives; /* of a step, where the source leaves them out */
    struct linear_cost intake;      /* of a request, before the scheduler sees it */
};

/* How an engine overlaps its planning with its steps. */
enum planning {
    PLANNING_AHEAD,    /* the next step is planned and queued while one runs */
    PLANNING_IN_TURN,  /* a step is planned once the last has ended */
    PLANNING_BLOCKING, /* ahead, but a launch lasts as long as its step, as on a CPU */
    PLANNING_COUNT,
};

extern const char *const planning_names[]; /* NULL-terminated */
