/* Step costs with nothing measured: each part of a step takes as long as its arithmetic or its
 * reading of memory, whichever is slower, at a fixed share of the card's data-sheet rate. */
#pragma once

#include "trace/sim/costs.h"
#include "trace/sim/model_shape.h"

/* About what `assay accept` asks of a healthy card. */
#define ROOFLINE_ARITHMETIC_SHARE 0.6
#define ROOFLINE_MEMORY_SHARE 0.75

/* Data-sheet figures. */
struct card {
    const char *name;
    double flops; /* dense, in 16 bits */
    double memory_bytes_per_s;
    double memory_bytes;
    double link_bytes_per_s; /* one way */
};

/* `name` is that of a spec in specs/cards, and stays the caller's. */
enum status card_find(const char *name, struct card *card, struct error *error);

struct roofline {
    struct card card;
    struct model_shape shape;
    size_t tensor_ranks;
};

/* The tokens whose keys and values fit beside the weights in 90% of the memory, which is vLLM's
 * default. It is below zero if the weights do not fit. */
double roofline_cache_tokens(const struct roofline *roofline);

/* For `struct costs`. It leaves out collectives. */
struct price roofline_price(const void *source, const struct step_work *work);
