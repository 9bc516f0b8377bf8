/* The inference family: a paged cache of keys and values, attention over it, and sampling. See
 * tensor_ops.h for the rules.
 *
 * The host gives only upper bounds. What a step really holds is in device memory, so one graph
 * serves every step that fits its bounds, and the tail that is left over is inert. */
#pragma once

#include "device/attention_ops.h"
#include "device/random.h"

/* One layer's cache. Both parts are [block][key_heads][block_size][head_size]. Neither need be
 * cleared: what was never stored reaches no result. */
struct paged_cache {
    struct attention_shape shape;
    size_t block_size; /* tokens in a block: a power of two */
    void *keys;
    void *values;
};

static inline enum status paged_cache_check_block_size(const struct paged_cache *cache,
                                                       struct error *error)
{
    size_t size = cache->block_size;
    if (size == 0 || (size & (size - 1)) != 0) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the tokens in a block of the cache must be a power of two, and not %zu", size);
    }
    return STATUS_OK;
}

/* Where a head starts in either part. A token's slot is block x block_size + its place there. */
HOST_AND_DEVICE static inline size_t paged_cache_index(const struct paged_cache *cache, size_t slot,
                                                       size_t key_head)
{
    size_t place = slot & (cache->block_size - 1);
    size_t row = (slot - place) * cache->shape.key_heads + key_head * cache->block_size + place;
    return row * cache->shape.head_size;
}

struct paged_store_args {
    struct paged_cache cache;
    size_t token_count;
    const int32_t *slots; /* one a token; negative for a token that is inert */
    struct heads keys;
    struct heads values;
};

/* One sequence of a step. Its queries are its last tokens: one to decode, or a chunk to prefill. */
struct paged_sequence {
    int32_t first_token; /* the row of its first query: the sum of the earlier `query_count`s */
    int32_t query_count; /* 0 for a sequence that is inert */
    int32_t length;      /* its tokens in the cache, the queries' own among them */
    int32_t first_block; /* where its blocks are listed in `blocks` */
};

/* Causal attention. All keys and values come from the cache, so the step's own are stored first,
 * and sequences may then share blocks that this very step has filled. Rows of the output that
 * belong to no sequence are left as they are. The last bits may depend on the bounds. */
struct paged_attention_args {
    struct paged_cache cache;
    size_t token_count;
    size_t sequence_count;
    const struct paged_sequence *sequences; /* a copy wrote this and the next, and no kernel */
    const int32_t *blocks;
    struct heads queries;
    struct heads output;
};

enum {
    SAMPLE_MOST_ALTERNATIVES = 20,
};

/* How one row draws. The limits apply in the order of the fields, each to what the last has left,
 * and tokens with equal logits stay or go together. A rule of zeros suits a row that is inert. */
struct sample_rule {
    int32_t first_banned; /* where the ids that it may not draw are listed in `banned_ids` */
    int32_t banned_count;
    float temperature; /* 0 for the likeliest token, and of equals the first; so is a top_k of 1 */
    int32_t top_k;     /* a token stays if fewer than this are likelier; 0 for no limit */
    float top_p;       /* ... and if those have less than this of the probability; 1 for no limit */
    int32_t alternative_count; /* at most `width` */
    uint64_t seed;
    uint64_t position;
};

struct sampled_token {
    int32_t id;
    float log_probability; /* under the logits as they came, whatever the rule */
};

/* The draw is the token, of those that stay, with the most logit / temperature - log(wait), where
 * wait = -log(1 - sample_uniform()): Gumbel's trick. So it does not depend on the row's place or
 * the back end, and a small change in the logits seldom changes it.
 *
 * The id is always within `width`. A NaN among the logits is passed over, and makes the row's
 * log-probabilities NaN. */
struct sample_args {
    enum element_type type;
    size_t row_count;
    size_t width; /* the vocabulary: any number */
    void *logits; /* those of banned ids become -infinity */
    const struct sample_rule *rules;
    const int32_t *banned_ids; /* each within `width`; may be NULL if no rule has any */
    struct sampled_token *tokens;

    /* [row_count][SAMPLE_MOST_ALTERNATIVES], of which a row fills its `alternative_count`: its
     * likeliest tokens, banned or not, and equals by rising id. May be NULL if no rule has any. */
    struct sampled_token *alternatives;
};

/* Above 0 and below 1, and finest near 0, where unlikely tokens win. `draw_seed` is
 * random_word(seed, position). */
HOST_AND_DEVICE static inline float sample_uniform(uint64_t draw_seed, uint32_t id)
{
    uint32_t high_bits = (uint32_t)(random_word(draw_seed, id) >> 32);
    const float below_two_to_minus_32 = 2.3283063e-10F;
    return ((float)high_bits + 0.5F) * below_two_to_minus_32;
}

/* Lets a step start before the host has seen the last one's tokens: each id of -1 - row becomes
 * tokens[row].id, and the others stay. */
struct feed_args {
    int32_t *ids;
    size_t count;
    const struct sampled_token *tokens;
};

struct inference_ops {
    /* STATUS_UNSUPPORTED, and the reason, for a shape or block size that has no kernel here. */
    enum status (*check)(const struct device *device, const struct paged_cache *cache,
                         struct error *error);
    enum status (*store)(struct stream *stream, const struct paged_store_args *args,
                         struct error *error);
    enum status (*attend)(struct stream *stream, const struct paged_attention_args *args,
                          struct error *error);
    enum status (*sample)(struct stream *stream, const struct sample_args *args,
                          struct error *error);
    enum status (*feed)(struct stream *stream, const struct feed_args *args, struct error *error);
};
