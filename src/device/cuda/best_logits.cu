/* The largest logits of each row, as log-probabilities.
 *
 * A block takes a row. One pass finds the softmax's normaliser, and each thread's largest logit.
 * The row's best `count` must lie with the `count` threads whose largest lead, and be no less than
 * the last of those. So only the leaders' packs are read again, and few logits are left to rank. */
#include "device/cuda/logits.cuh"

namespace
{

constexpr unsigned THREADS = BEST_LOGITS_MOST;
constexpr unsigned BLOCKS_AT_ONCE = 10;

/* In shared memory. The whole block calls each function. */
template <unsigned Count> struct ranking {
    standing entries[THREADS * Count + BEST_LOGITS_MOST];
    standing leaders[BEST_LOGITS_MOST];
    standing best[BEST_LOGITS_MOST];
    unsigned entry_count;

    /* Sorts the best `count` of the first entries into `sorted`, by counting each one's betters. */
    __device__ void rank(unsigned among, unsigned count, standing *sorted) const
    {
        for (unsigned index = threadIdx.x; index < among; index += THREADS) {
            standing entry = entries[index];
            unsigned place = 0;
#pragma unroll 8
            for (unsigned other = 0; other < among; other++) {
                place += entries[other] > entry;
            }
            if (place < count) {
                sorted[place] = entry;
            }
        }
        __syncthreads();
    }

    __device__ void find_leaders(standing own, unsigned count)
    {
        entries[threadIdx.x] = own;
        if (threadIdx.x == 0) {
            entry_count = 0;
        }
        __syncthreads();
        rank(THREADS, count, leaders);
    }

    /* Drops all entries but the best `count`, and returns the least that may yet join them. */
    __device__ standing prune(unsigned count, standing least)
    {
        __syncthreads();
        unsigned among = entry_count;
        rank(among, count, best);
        unsigned kept = min(among, count);
        if (threadIdx.x < kept) {
            entries[threadIdx.x] = best[threadIdx.x];
        }
        if (threadIdx.x == 0) {
            entry_count = kept;
        }
        __syncthreads();
        return kept == count ? best[count - 1] : least;
    }

    /* In each round a thread looks through one of the leaders' packs. */
    template <typename Element>
    __device__ void find_best(const Element *logits, size_t width, unsigned count)
    {
        standing least = leaders[count - 1];
        unsigned pack_count = count * divide_up(width, THREADS * Count);
        for (unsigned done = 0; done < pack_count; done += THREADS) {
            unsigned pack = done + threadIdx.x;
            unsigned leader = id_of(leaders[pack % count]) / Count % THREADS;
            unsigned first = (pack / count * THREADS + leader) * Count;
            if (first < width) {
                floats<Count> values = without_nan(load<Count>(logits + first));
#pragma unroll
                for (unsigned offset = 0; offset < Count; offset++) {
                    standing entry = standing_of(values.at[offset], first + offset);
                    if (entry >= least) {
                        entries[atomicAdd(&entry_count, 1U)] = entry;
                    }
                }
            }
            least = prune(count, least);
        }
    }
};

/* Returns the standing of this thread's largest logit, but with the last id of its pack. That ranks
 * the threads alike, errs low, and spares a comparison for each logit. */
template <unsigned Count, typename Element>
__device__ standing scan(const Element *logits, size_t width, normaliser<Element> *softmax)
{
    float largest = -INFINITY;
    unsigned first_of_largest = threadIdx.x * Count;
    for_each_pack<Element, Count>(
        0, width, [&](size_t first) { return load<Count>(logits + first); },
        [&](size_t first, packed<Element, Count> pack) {
            floats<Count> values = without_nan(pack);
            softmax->add(values);
            if (largest_of(values) > largest) {
                largest = largest_of(values);
                first_of_largest = first;
            }
        });
    softmax->merge_block();
    return standing_of(largest, first_of_largest + Count - 1);
}

template <typename Element, unsigned Count>
__global__ void __launch_bounds__(THREADS, BLOCKS_AT_ONCE) best_logits_kernel(best_logits_args args)
{
    __shared__ ranking<Count> ranks;
    const auto *logits = static_cast<const Element *>(args.logits) + blockIdx.x * args.width;
    normaliser<Element> softmax;
    ranks.find_leaders(scan<Count>(logits, args.width, &softmax), args.count);
    ranks.find_best(logits, args.width, args.count);
    for (unsigned place = threadIdx.x; place <= args.count; place += THREADS) {
        int32_t id = args.extra_id;
        if (place < args.count) {
            id = id_of(ranks.best[place]);
            args.ids[blockIdx.x * args.count + place] = id;
        }
        float logit = without_nan(load<1>(logits + id)).at[0];
        args.log_probabilities[blockIdx.x * (args.count + 1) + place] =
            logit == -INFINITY ? logit : -softmax.loss(logit);
    }
}

} // namespace

/* Rows that are not whole packs are read an element at a time. */
status cuda_best_logits(stream *stream, const best_logits_args *args, error *error)
{
    if (args->count > BEST_LOGITS_MOST || args->count > args->width ||
        static_cast<size_t>(args->extra_id) >= args->width) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "best_logits cannot give the best %zu and number %d of %zu logits", args->count,
                    args->extra_id, args->width);
    }
    return with_type(args->type, error, [&](auto element) {
        using Element = decltype(element);
        constexpr unsigned PACK = PACK_OF<Element>;
        bool has_packs = are_aligned({args->logits}) && args->width % PACK == 0;
        auto kernel =
            has_packs ? best_logits_kernel<Element, PACK> : best_logits_kernel<Element, 1>;
        return launch(kernel, {dim3(args->row_count), THREADS, 0}, stream, error, *args);
    });
}
