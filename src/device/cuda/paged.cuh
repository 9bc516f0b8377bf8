/* What the two kernels of paged attention share: finding a sequence and its keys, and joining the
 * softmaxes of parts of a context. */
#pragma once

#include <cfloat>

#include "device/cuda/chain.cuh"

/* The last to start at or before `token`. Only past the step's last token can that be inert. */
__device__ inline paged_sequence sequence_holding(const paged_attention_args &args, int token)
{
    unsigned first = 0;
    unsigned end = args.sequence_count;
    while (end - first > 1) {
        unsigned middle = (first + end) / 2;
        if (args.sequences[middle].first_token <= token) {
            first = middle;
        } else {
            end = middle;
        }
    }
    return args.sequences[first];
}

/* One key head of one sequence. */
struct paged_context {
    const int32_t *blocks;
    unsigned block_shift;
    unsigned key_heads;
    unsigned key_head;

    __device__ paged_context(const paged_attention_args &args, const paged_sequence &sequence,
                             unsigned head)
    {
        blocks = args.blocks + sequence.first_block;
        block_shift = __ffs(static_cast<int>(args.cache.block_size)) - 1;
        key_heads = args.cache.shape.key_heads;
        key_head = head;
    }

    /* paged_cache_index over the head size. A layer has far fewer than 2^32 heads. */
    __device__ unsigned row_of(unsigned key) const
    {
        unsigned block = blocks[key >> block_shift];
        return (block * key_heads + key_head) << block_shift | (key & ((1U << block_shift) - 1));
    }
};

/* A pack of one query's output, over some of its keys. The peak starts finite, so that two parts
 * with no keys can be joined. */
struct partial_output {
    static constexpr unsigned PACK = PACK_OF<float>;
    float peak = -FLT_MAX; /* the largest scaled score, times log2(e) */
    float sum = 0;         /* of the weights, which are relative to the peak */
    floats<PACK> values = {};

    __device__ floats<PACK> finished() const
    {
        return values * (1 / sum);
    }
};

template <int COUNT> __device__ partial_output join_all(const partial_output (&parts)[COUNT])
{
    partial_output joined;
#pragma unroll
    for (const partial_output &part : parts) {
        joined.peak = fmaxf(joined.peak, part.peak);
    }
#pragma unroll
    for (const partial_output &part : parts) {
        float factor = exp2f(part.peak - joined.peak);
        joined.sum += part.sum * factor;
        joined.values = joined.values + part.values * factor;
    }
    return joined;
}

/* paged_fp32.cu and paged_attention.cu. They take arguments that paged_cache.cu has checked. */
status attend_paged_fp32(stream *stream, const paged_attention_args &args, error *error);
status attend_paged_16_bit(stream *stream, const paged_attention_args &args, error *error);
