/* Sampling without a sort. A block takes a row, and passes over it a few times.
 *
 * Top-k comes down to a least logit, which is found a byte of its rank at a time. Top-p needs no
 * threshold. If the winner of the race is not among the tokens that stay, then neither is any that
 * is as unlikely, and the race is run again without them. Every token's wait is the same each time,
 * so the first winner that stays is the draw. That takes about 1 - ln(p) races.
 *
 * Where rows are few and long, one with no limit, ban or alternative is cut into slices. A block
 * draws from each, and the last to finish takes the best of those draws. */
#include "device/cuda/chain.cuh"
#include "device/cuda/grid_sum.cuh"
#include "device/cuda/logits.cuh"

namespace
{

constexpr unsigned MOST_THREADS = 1024;
constexpr unsigned LEAST_SLICE = 4096;
constexpr unsigned DIGIT_BITS = 8;
constexpr unsigned DIGIT_COUNT = 1U << DIGIT_BITS;

/* The low bits of a rank that cannot tell two logits of this type apart, in whole digits. */
template <typename Element> constexpr int IDLE_BITS = 0;
template <> constexpr int IDLE_BITS<__half> = 8;
template <> constexpr int IDLE_BITS<__nv_bfloat16> = 16;

__device__ standing block_best(standing own)
{
    return block_reduce(own, standing{0},
                        [](standing left, standing right) { return max(left, right); });
}

__device__ bool is_greedy(const sample_rule &rule)
{
    return rule.temperature == 0 || rule.top_k == 1;
}

/* The whole block calls each function. */
template <typename Element, unsigned Count> struct sampler {
    Element *logits;
    unsigned width;
    unsigned first_id; /* of a slice, from which its other ids count */
    sample_rule rule;
    standing own_best;  /* of the packs that fall to this thread; 0 if none does */
    standing likeliest; /* of the row */

    /* Calls `use(first_id, logits)` for this thread's packs. */
    template <typename Use> __device__ void for_each(Use use) const
    {
        for_each_pack<Element, Count>(
            0, width, [&](size_t first) { return load<Count>(logits + first); },
            [&](size_t first, packed<Element, Count> pack) {
                use(static_cast<unsigned>(first), pack);
            });
    }

    /* Calls `use(id, logit)` for this thread's tokens whose logits are `least` or more. */
    template <typename Use> __device__ void for_each_from(float least, Use use) const
    {
        for_each([&](unsigned first, packed<Element, Count> pack) {
            floats<Count> values = widen(pack);
            if (largest_of(values) >= least) {
#pragma unroll
                for (unsigned offset = 0; offset < Count; offset++) {
                    if (values.at[offset] >= least) {
                        use(first + offset, values.at[offset]);
                    }
                }
            }
        });
    }

    /* For one thread alone. */
    __device__ standing best_in_pack(unsigned first, standing ceiling) const
    {
        floats<Count> values = without_nan(load<Count>(logits + first));
        standing best = 0;
#pragma unroll
        for (unsigned offset = 0; offset < Count; offset++) {
            standing entry = standing_of(values.at[offset], first + offset);
            best = entry < ceiling ? max(best, entry) : best;
        }
        return best;
    }

    /* Finds `own_best` and `likeliest`. */
    __device__ normaliser<Element> survey()
    {
        normaliser<Element> softmax;
        float largest = -INFINITY;
        unsigned first_of_largest = threadIdx.x * Count;
        for_each([&](unsigned first, packed<Element, Count> pack) {
            floats<Count> values = widen(pack);
            softmax.add(values);
            if (largest_of(values) > largest) {
                largest = largest_of(values);
                first_of_largest = first;
            }
        });
        softmax.merge_block();
        own_best = first_of_largest < width ? best_in_pack(first_of_largest, ~standing{0}) : 0;
        likeliest = block_best(own_best);
        return softmax;
    }

    /* Each round takes the best that any thread has left. All then look for that thread's next. */
    __device__ void list_alternatives(const normaliser<Element> &softmax, sampled_token *list) const
    {
        standing left = own_best;
        for (int place = 0; place < rule.alternative_count; place++) {
            standing best = block_best(left);
            if (threadIdx.x == 0) {
                list[place] = {static_cast<int32_t>(id_of(best)), -softmax.loss(value_of(best))};
            }
            unsigned owner = id_of(best) / Count % blockDim.x;
            standing next = 0;
            for (unsigned first = (threadIdx.x * blockDim.x + owner) * Count; first < width;
                 first += blockDim.x * blockDim.x * Count) {
                next = max(next, best_in_pack(first, best));
            }
            next = block_best(next);
            left = threadIdx.x == owner ? next : left;
        }
    }

    __device__ void ban(const int32_t *ids)
    {
        for (int index = static_cast<int>(threadIdx.x); index < rule.banned_count;
             index += blockDim.x) {
            store(logits + ids[index], floats<1>{-INFINITY});
        }
        __syncthreads();
        survey();
    }

    /* A bound on the k-th largest logit that spares counting most: every thread has one as large.
     */
    __device__ float bound_top_k() const
    {
        bool is_bound = own_best != 0 && static_cast<unsigned>(rule.top_k) <= blockDim.x;
        return block_reduce(is_bound ? value_of(own_best) : -INFINITY, INFINITY,
                            [](float left, float right) { return fminf(left, right); });
    }

    /* A least logit that keeps just the top k and their equals, or all if there are too few. */
    __device__ float least_of_top_k() const
    {
        __shared__ unsigned counts[DIGIT_COUNT];
        float least = bound_top_k();
        uint32_t prefix = 0;
#pragma unroll 1
        for (int shift = 32 - DIGIT_BITS; shift >= IDLE_BITS<Element>; shift -= DIGIT_BITS) {
            for (unsigned digit = threadIdx.x; digit < DIGIT_COUNT; digit += blockDim.x) {
                counts[digit] = 0;
            }
            __syncthreads();
            /* Ranks above the prefix's range count under its last digit. */
            for_each_from(least, [&](unsigned, float logit) {
                atomicAdd(&counts[min((logit_rank(logit) - prefix) >> shift, DIGIT_COUNT - 1)], 1U);
            });
            __syncthreads();
            prefix |= highest_digit_reaching(counts, rule.top_k) << shift;
            least = fmaxf(least, logit_of_rank(prefix)); /* which may be a NaN, below -infinity */
        }
        return least;
    }

    /* The highest digit from which up the counts add to `wanted` or more; else 0. */
    __device__ static unsigned highest_digit_reaching(const unsigned *counts, unsigned wanted)
    {
        unsigned highest = 0;
        for (unsigned digit = threadIdx.x; digit < DIGIT_COUNT; digit += blockDim.x) {
            unsigned total = 0;
#pragma unroll 16
            for (unsigned other = 0; other < DIGIT_COUNT; other++) {
                total += other >= digit ? counts[other] : 0;
            }
            highest = total >= wanted ? digit : highest;
        }
        return block_reduce(highest, 0U,
                            [](unsigned left, unsigned right) { return max(left, right); });
    }

    /* A token's probability over the likeliest's. */
    __device__ float weight_of(float logit) const
    {
        return exponential<Element>((logit - value_of(likeliest)) * (1 / rule.temperature));
    }

    __device__ float weight_from(float least) const
    {
        float sum = 0;
        for_each_from(least, [&](unsigned, float logit) { sum += weight_of(logit); });
        return block_sum(sum);
    }

    /* The token with the most weight / wait, and that pace. A wait is above its uniform number,
     * which rules most tokens out before the logarithm. */
    __device__ standing race(float least) const
    {
        uint64_t draw_seed = random_word(rule.seed, rule.position);
        unsigned leader = id_of(likeliest);
        float lead = 1 / -log1pf(-sample_uniform(draw_seed, first_id + leader));
        for_each_from(least, [&](unsigned id, float logit) {
            float weight = weight_of(logit);
            float uniform = sample_uniform(draw_seed, first_id + id);
            if (weight > lead * uniform) {
                float pace = weight / -log1pf(-uniform);
                leader = pace > lead ? id : leader;
                lead = fmaxf(lead, pace);
            }
        });
        return block_best(standing_of(lead, leader));
    }

    __device__ float logit_of(unsigned id) const
    {
        return widen(load<1>(logits + id)).at[0];
    }

    __device__ unsigned draw() const
    {
        if (is_greedy(rule)) {
            return id_of(likeliest);
        }
        float least = rule.top_k > 0 ? least_of_top_k() : -INFINITY;
        float limit = rule.top_p < 1 ? rule.top_p * weight_from(least) : INFINITY;
        for (;;) {
            unsigned winner = id_of(race(least));
            if (rule.top_p >= 1 || !(logit_of(winner) < value_of(likeliest))) {
                return winner;
            }
            least = logit_of_rank(logit_rank(logit_of(winner)) + 1);
            if (weight_from(least) < limit) {
                return winner;
            }
        }
    }
};

template <typename Element> struct slice_result {
    normaliser<Element> softmax;
    float largest = -INFINITY;
    float pace = 1; /* of the draw, with weights relative to the slice's likeliest */
    unsigned id = ~0U;
};

/* `results` and `ticket` are the row's. */
template <typename Element, unsigned Count>
__device__ void draw_in_slices(const sampler<Element, Count> &row, slice_result<Element> *results,
                               unsigned *ticket, sampled_token *token)
{
    unsigned pack_count = row.width / Count;
    unsigned first = static_cast<size_t>(pack_count) * blockIdx.y / gridDim.y * Count;
    unsigned end = static_cast<size_t>(pack_count) * (blockIdx.y + 1) / gridDim.y * Count;
    sampler<Element, Count> slice = {row.logits + first, end - first, first, row.rule, 0, 0};
    normaliser<Element> softmax = slice.survey();
    standing drawn =
        is_greedy(row.rule) ? standing_of(1, id_of(slice.likeliest)) : slice.race(-INFINITY);
    if (threadIdx.x == 0) {
        results[blockIdx.y] = {softmax, value_of(slice.likeliest), value_of(drawn),
                               first + id_of(drawn)};
    }
    if (!arrives_last(ticket, gridDim.y)) {
        return;
    }
    slice_result<Element> own =
        threadIdx.x < gridDim.y ? results[threadIdx.x] : slice_result<Element>();
    own.softmax.merge_block();
    float score = is_greedy(row.rule)
                      ? own.largest
                      : (own.largest - own.softmax.maximum) / row.rule.temperature + logf(own.pace);
    unsigned id = id_of(block_best(standing_of(fmaxf(score, -INFINITY), own.id)));
    if (threadIdx.x == 0) {
        *token = {static_cast<int32_t>(id), -own.softmax.loss(row.logit_of(id))};
    }
}

/* The grid is [rows][slices]. */
template <typename Element, unsigned Count>
__global__ void __launch_bounds__(MOST_THREADS)
    sample_kernel(sample_args args, slice_result<Element> *results, unsigned *tickets)
{
    take_turn_in_chain();
    const sample_rule rule = args.rules[blockIdx.x];
    sampler<Element, Count> row = {static_cast<Element *>(args.logits) + blockIdx.x * args.width,
                                   static_cast<unsigned>(args.width),
                                   0,
                                   rule,
                                   0,
                                   0};
    bool has_limit = !is_greedy(rule) && (rule.top_k > 0 || rule.top_p < 1);
    if (gridDim.y > 1 && !has_limit && rule.banned_count == 0 && rule.alternative_count == 0) {
        draw_in_slices(row, results + blockIdx.x * gridDim.y, tickets + blockIdx.x,
                       args.tokens + blockIdx.x);
        return;
    }
    if (blockIdx.y > 0) {
        return;
    }
    normaliser<Element> softmax = row.survey();
    row.list_alternatives(softmax, args.alternatives + blockIdx.x * SAMPLE_MOST_ALTERNATIVES);
    if (rule.banned_count > 0) {
        row.ban(args.banned_ids + rule.first_banned);
    }
    unsigned id = row.draw();
    if (threadIdx.x == 0) {
        args.tokens[blockIdx.x] = {static_cast<int32_t>(id), -softmax.loss(row.logit_of(id))};
    }
}

constexpr unsigned FEED_THREADS = 256;

__global__ void __launch_bounds__(FEED_THREADS) feed_kernel(feed_args args)
{
    take_turn_in_chain();
    size_t index = static_cast<size_t>(blockIdx.x) * FEED_THREADS + threadIdx.x;
    if (index < args.count && args.ids[index] < 0) {
        args.ids[index] = args.tokens[-1 - args.ids[index]].id;
    }
}

} // namespace

/* Rows that are not whole packs are read an element at a time. */
status cuda_sample(stream *stream, const sample_args *args, error *error)
{
    return with_type(args->type, error, [&](auto element) {
        using Element = decltype(element);
        constexpr unsigned PACK = PACK_OF<Element>;
        bool has_packs = are_aligned({args->logits}) && args->width % PACK == 0;
        size_t pack_count = has_packs ? args->width / PACK : args->width;
        unsigned threads = block_threads_for(divide_up(pack_count, BATCH_PACKS), MOST_THREADS);
        size_t slices =
            std::min(multiprocessor_count(stream) / args->row_count, args->width / LEAST_SLICE);
        grid grid = {dim3(args->row_count, std::max<size_t>(slices, 1)), threads, 0};
        return launch_chained(has_packs ? sample_kernel<Element, PACK> : sample_kernel<Element, 1>,
                              grid, stream, error, *args,
                              workspace_of<slice_result<Element>>(stream), tickets_of(stream));
    });
}

status cuda_feed(stream *stream, const feed_args *args, error *error)
{
    grid grid = {dim3(divide_up(args->count, FEED_THREADS)), FEED_THREADS, 0};
    return launch_chained(feed_kernel, grid, stream, error, *args);
}
