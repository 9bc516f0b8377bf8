/* Storing keys and values in the paged cache, and the checks before attending over it. */
#include "device/cuda/paged.cuh"
#include "device/cuda/sweep.cuh"

namespace
{

template <typename Element> struct storing {
    static constexpr unsigned PACK = PACK_OF<Element>;
    static constexpr unsigned TURNS = 1;
    paged_store_args args;
    size_t width; /* of a token's keys */

    template <unsigned Count> struct inputs {
        int32_t slot;
        packed<Element, Count> keys;
        packed<Element, Count> values;
    };

    template <unsigned Count> __device__ inputs<Count> read(size_t index) const
    {
        size_t token = index / width;
        auto pack_of = [&](const heads &matrix) {
            return load<Count>(static_cast<const Element *>(matrix.elements) +
                               token * matrix.stride + index % width);
        };
        return {args.slots[token], pack_of(args.keys), pack_of(args.values)};
    }

    template <unsigned Count> __device__ void write(size_t index, inputs<Count> input) const
    {
        if (input.slot < 0) {
            return;
        }
        unsigned column = index % width;
        unsigned size = args.cache.shape.head_size;
        size_t target = paged_cache_index(&args.cache, input.slot, column / size) + column % size;
        store_anywhere(static_cast<Element *>(args.cache.keys) + target, input.keys);
        store_anywhere(static_cast<Element *>(args.cache.values) + target, input.values);
    }
};

status check_arguments(stream *stream, const paged_cache &cache, heads first, heads second,
                       error *error)
{
    TRY(cuda_check_paged_cache(stream->device, &cache, error));
    size_t pack = PACK_BYTES / element_size(cache.shape.type);
    if (!are_aligned({cache.keys, cache.values, first.elements, second.elements}) ||
        first.stride % pack != 0 || second.stride % pack != 0) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "paged attention needs its cache and rows aligned to %u bytes", PACK_BYTES);
    }
    return STATUS_OK;
}

} // namespace

status cuda_check_paged_cache(const device *device, const paged_cache *cache, error *error)
{
    TRY(paged_cache_check_block_size(cache, error));
    return cuda_attention_ops.check(device, &cache->shape, error);
}

status cuda_store_paged(stream *stream, const paged_store_args *args, error *error)
{
    TRY(check_arguments(stream, args->cache, args->keys, args->values, error));
    size_t width = args->cache.shape.key_heads * args->cache.shape.head_size;
    return with_type(args->cache.shape.type, error, [&](auto element) {
        storing<decltype(element)> operation = {*args, width};
        return sweep(operation, args->token_count * width, 0, stream, error);
    });
}

status cuda_attend_paged(stream *stream, const paged_attention_args *args, error *error)
{
    TRY(check_arguments(stream, args->cache, args->queries, args->output, error));
    return args->cache.shape.type == ELEMENT_FP32 ? attend_paged_fp32(stream, *args, error)
                                                  : attend_paged_16_bit(stream, *args, error);
}
