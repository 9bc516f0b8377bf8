/* Dropout, residual and LayerNorm, forward and backward, in one kernel each.
 *
 * A team of whole warps takes a row and keeps it in registers, so that it is read once. Up to a
 * width of 512 a team is one warp, and needs no barrier. A row of more than 4096 elements is cut
 * into tiles, which each pass reads again from the cache. */
#include "device/cuda/chain.cuh"
#include "device/cuda/dropout.cuh"
#include "device/cuda/grid_sum.cuh"

namespace
{

constexpr unsigned PACK = PACK_OF<float>;
constexpr unsigned TURNS = 4;
constexpr unsigned MOST_THREADS = 256;
constexpr unsigned FORWARD_THREADS = 128; /* small blocks spread few rows evenly */
constexpr unsigned FORWARD_BLOCKS_AT_ONCE = 3;
constexpr unsigned BACKWARD_THREADS = 640; /* a block has a multiprocessor to itself */

struct team_shape {
    unsigned threads;
    unsigned per_block;
    unsigned tile_count;
};

team_shape shape_for(size_t width, unsigned block_threads)
{
    unsigned threads = block_threads_for(divide_up(width, TURNS * PACK), MOST_THREADS);
    unsigned tile_count = divide_up(width, threads * TURNS * PACK);
    return {threads, tile_count > 1 ? 1 : std::max(block_threads / threads, 1U), tile_count};
}

struct team : team_shape {
    unsigned number; /* within the block */
    unsigned member;
    size_t start = 0;   /* the index of the row's first element */
    unsigned width = 0; /* 0 beyond the last row, where a team only keeps to the block's barriers */

    __device__ explicit team(team_shape shape)
        : team_shape(shape), number(threadIdx.x / shape.threads),
          member(threadIdx.x % shape.threads)
    {
    }

    __device__ void take_row(size_t row, size_t row_count, size_t row_width)
    {
        start = row * row_width;
        width = row < row_count ? row_width : 0;
    }

    /* Calls `visit(turn, column)` for each of this thread's packs that lies within the row. */
    template <typename Visit> __device__ void for_each_pack(unsigned tile, Visit visit) const
    {
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++) {
            unsigned column = ((tile * TURNS + turn) * threads + member) * PACK;
            if (column < width) {
                visit(turn, column);
            }
        }
    }

    /* The same over the whole row, after `read(tile)` for each tile. */
    template <typename Read, typename Visit>
    __device__ void first_pass(Read read, Visit visit) const
    {
#pragma unroll 1
        for (unsigned tile = 0; tile < tile_count; tile++) {
            read(tile);
            for_each_pack(tile, visit);
        }
    }

    /* The same again. A row of one tile is still held. */
    template <typename Read, typename Visit> __device__ void next_pass(Read read, Visit visit) const
    {
        auto read_again = [&](unsigned tile) {
            if (tile_count > 1) {
                read(tile);
            }
        };
        first_pass(read_again, visit);
    }

    /* Sums each element over the team. The whole block must call it. */
    template <unsigned Count> __device__ floats<Count> sum(floats<Count> values) const
    {
        __shared__ floats<Count> of_warp[BACKWARD_THREADS / WARP_THREADS];
        values = tabulate<Count>(
            [&](unsigned index) { return lanes_sum<WARP_THREADS>(values.at[index]); });
        if (threads == WARP_THREADS) {
            return values;
        }
        __syncthreads(); /* the previous call's values have been read */
        if (threadIdx.x % WARP_THREADS == 0) {
            of_warp[threadIdx.x / WARP_THREADS] = values;
        }
        __syncthreads();
        unsigned warp_count = threads / WARP_THREADS;
        floats<Count> sums = {};
#pragma unroll 1
        for (unsigned warp = 0; warp < warp_count; warp++) {
            sums = sums + of_warp[number * warp_count + warp];
        }
        return sums;
    }
};

/* stream + dropout(branch), for a tile. */
template <typename Element>
__device__ void read_sums(const layer_norm_forward_args &args, const team &team, unsigned tile,
                          floats<PACK> (&sums)[TURNS])
{
    uint64_t key = load_key(args.dropout);
    packed<float, PACK> streams[TURNS] = {};
    packed<Element, PACK> branches[TURNS] = {};
    team.for_each_pack(tile, [&](unsigned turn, unsigned column) {
        streams[turn] = load<PACK>(args.stream + team.start + column);
        if (args.branch != nullptr) {
            branches[turn] =
                load<PACK>(static_cast<const Element *>(args.branch) + team.start + column);
        }
    });
    team.for_each_pack(tile, [&](unsigned turn, unsigned column) {
        sums[turn] = widen(streams[turn]) +
                     drop(widen(branches[turn]), args.dropout, key, team.start + column);
    });
}

/* The variance has a pass of its own, since mean(sum^2) - mean(sum)^2 can cancel. */
template <typename Element>
__global__ void __launch_bounds__(MOST_THREADS, FORWARD_BLOCKS_AT_ONCE)
    layer_norm_forward_kernel(layer_norm_forward_args args, team_shape shape)
{
    take_turn_in_chain();
    team team(shape);
    size_t row = static_cast<size_t>(blockIdx.x) * team.per_block + team.number;
    team.take_row(row, args.row_count, args.width);
    floats<PACK> sums[TURNS] = {};
    auto read = [&](unsigned tile) { read_sums<Element>(args, team, tile, sums); };

    floats<1> total = {};
    team.first_pass(read, [&](unsigned turn, unsigned) { total.at[0] += sum_of(sums[turn]); });
    float mean = team.sum(total).at[0] / args.width;
    floats<1> squares = {};
    team.next_pass(read, [&](unsigned turn, unsigned) {
        squares.at[0] += dot(sums[turn] - mean, sums[turn] - mean);
    });
    float scale = reciprocal_root<float>(team.sum(squares).at[0] / args.width + args.epsilon);
    if (args.scales != nullptr && team.member == 0 && row < args.row_count) {
        args.scales[row] = scale;
    }

#pragma unroll 1
    for (unsigned tile = 0; tile < team.tile_count; tile++) {
        if (team.tile_count > 1) {
            read(tile);
        }
        packed<float, PACK> weights[TURNS] = {};
        packed<float, PACK> biases[TURNS] = {};
        team.for_each_pack(tile, [&](unsigned turn, unsigned column) {
            weights[turn] = load<PACK>(args.weight + column);
            biases[turn] = load<PACK>(args.bias + column);
        });
        team.for_each_pack(tile, [&](unsigned turn, unsigned column) {
            size_t index = team.start + column;
            floats<PACK> normalised = (sums[turn] - mean) * scale;
            floats<PACK> outputs = normalised * widen(weights[turn]) + widen(biases[turn]);
            if (args.normalised != nullptr) {
                store(static_cast<Element *>(args.normalised) + index, normalised);
            }
            store(args.stream + index, outputs);
            store(static_cast<Element *>(args.output) + index, outputs);
        });
    }
}

template <typename Element> struct backward_tile {
    packed<Element, PACK> normalised[TURNS];
    floats<PACK> arriving[TURNS];

    __device__ void read(const layer_norm_backward_args &args, const team &team, unsigned tile)
    {
        const auto *output_gradient = static_cast<const Element *>(args.output_gradient);
        packed<float, PACK> of_stream[TURNS] = {};
        packed<Element, PACK> of_output[TURNS] = {};
        team.for_each_pack(tile, [&](unsigned turn, unsigned column) {
            size_t index = team.start + column;
            normalised[turn] = load<PACK>(static_cast<const Element *>(args.normalised) + index);
            if (!args.is_first) {
                of_stream[turn] = load<PACK>(args.stream_gradient + index);
            }
            if (output_gradient != nullptr) {
                of_output[turn] = load<PACK>(output_gradient + index);
            }
        });
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++) {
            arriving[turn] = widen(of_stream[turn]) + widen(of_output[turn]);
        }
    }
};

/* A team's sums down the columns, in registers. A column always belongs to the same thread. */
struct held_sums {
    floats<PACK> packs[TURNS] = {};
    float *parts;

    __device__ held_sums(float *parts, size_t) : parts(parts)
    {
    }

    __device__ void add(unsigned turn, unsigned, const floats<PACK> &terms)
    {
        packs[turn] = packs[turn] + terms;
    }

    /* The whole block adds its teams' sums up, for its part. */
    __device__ void finish(team team, size_t width) const
    {
        extern __shared__ uint4 shared_packs[];
        auto *table = reinterpret_cast<float *>(shared_packs);
        team.take_row(0, 1, width);
        __syncthreads(); /* the previous call's have been read */
        team.for_each_pack(0, [&](unsigned turn, unsigned column) {
            store_anywhere(table + team.number * width + column, narrow<float>(packs[turn]));
        });
        __syncthreads();
        for (unsigned column = threadIdx.x; column < width; column += blockDim.x) {
            parts[blockIdx.x * width + column] =
                sum_packs<1, 10>(table + column, width, team.per_block).at[0];
        }
    }
};

/* The same for a row of several tiles, whose team is the whole block, and sums in its part. */
struct stored_sums {
    float *part;

    __device__ stored_sums(float *parts, size_t width) : part(parts + blockIdx.x * width)
    {
        for (unsigned column = threadIdx.x * PACK; column < width; column += blockDim.x * PACK) {
            store(part + column, floats<PACK>{});
        }
    }

    __device__ void add(unsigned, unsigned column, const floats<PACK> &terms)
    {
        store(part + column, widen(load<PACK>(part + column)) + terms);
    }

    __device__ void finish(team, size_t) const
    {
    }
};

template <typename Sums> struct vector_gradients {
    Sums weight;
    Sums bias;
    Sums branch;
};

/* With g = the arriving gradient * weight, the gradient of the sum is
 * scale * (g - mean(g) - normalised * mean(g * normalised)). */
template <typename Element, typename Sums>
__device__ void backward_row(const layer_norm_backward_args &args, const team &team, float scale,
                             uint64_t key, vector_gradients<Sums> &sums)
{
    backward_tile<Element> held = {};
    auto read = [&](unsigned tile) { held.read(args, team, tile); };
    auto weighted = [&](unsigned turn, unsigned column) {
        return held.arriving[turn] * widen(load<PACK>(args.weight + column));
    };
    floats<2> totals = {};
    team.first_pass(read, [&](unsigned turn, unsigned column) {
        floats<PACK> normalised = widen(held.normalised[turn]);
        floats<PACK> terms = weighted(turn, column);
        totals = totals + floats<2>{{sum_of(terms), dot(terms, normalised)}};
        sums.weight.add(turn, column, held.arriving[turn] * normalised);
        sums.bias.add(turn, column, held.arriving[turn]);
    });
    totals = team.sum(totals);
    float mean = totals.at[0] / args.width;
    float projection = totals.at[1] / args.width;
    team.next_pass(read, [&](unsigned turn, unsigned column) {
        size_t index = team.start + column;
        floats<PACK> gradients =
            (weighted(turn, column) - mean - widen(held.normalised[turn]) * projection) * scale;
        store(args.stream_gradient + index, gradients);
        floats<PACK> kept = drop(gradients, args.dropout, key, index);
        store(static_cast<Element *>(args.branch_gradient) + index, kept);
        sums.branch.add(turn, column, kept);
    });
}

/* A block for each part. */
template <typename Element, typename Sums>
__global__ void __launch_bounds__(BACKWARD_THREADS, 1)
    layer_norm_backward_kernel(layer_norm_backward_args args, team_shape shape)
{
    if constexpr (std::is_same_v<Sums, held_sums>) {
        shape.tile_count = 1; /* as a constant */
    }
    take_turn_in_chain();
    team team(shape);
    uint64_t key = load_key(args.dropout);
    vector_gradients<Sums> sums = {{args.weight_parts, args.width},
                                   {args.bias_parts, args.width},
                                   {args.branch_parts, args.width}};
    for (size_t first = blockIdx.x; first < args.row_count; first += gridDim.x * team.per_block) {
        size_t row = first + team.number * gridDim.x;
        team.take_row(row, args.row_count, args.width);
        backward_row<Element>(args, team, row < args.row_count ? args.scales[row] : 0, key, sums);
    }
    sums.weight.finish(team, args.width);
    sums.bias.finish(team, args.width);
    sums.branch.finish(team, args.width);
}

} // namespace

status cuda_layer_norm_forward(stream *stream, const layer_norm_forward_args *args, error *error)
{
    TRY(require_packs(
        "layer_norm", stream, args->width,
        {args->weight, args->bias, args->stream, args->branch, args->normalised, args->output},
        error));
    team_shape shape = shape_for(args->width, FORWARD_THREADS);
    unsigned blocks = divide_up(args->row_count, shape.per_block);
    grid grid = {blocks, shape.per_block * shape.threads, 0};
    return with_type(args->type, error, [&](auto element) {
        return launch_chained(layer_norm_forward_kernel<decltype(element)>, grid, stream, error,
                              *args, shape);
    });
}

status cuda_layer_norm_backward(stream *stream, const layer_norm_backward_args *args, error *error)
{
    TRY(require_packs("layer_norm", stream, args->width,
                      {args->weight, args->normalised, args->stream_gradient, args->output_gradient,
                       args->branch_gradient, args->weight_parts, args->bias_parts,
                       args->branch_parts},
                      error));
    team_shape shape = shape_for(args->width, BACKWARD_THREADS);
    bool is_held = shape.tile_count == 1;
    grid grid = {dim3(args->part_count), shape.per_block * shape.threads,
                 is_held ? shape.per_block * args->width * sizeof(float) : 0};
    return with_type(args->type, error, [&](auto element) {
        using Element = decltype(element);
        return launch_chained(is_held ? layer_norm_backward_kernel<Element, held_sums>
                                      : layer_norm_backward_kernel<Element, stored_sums>,
                              grid, stream, error, *args, shape);
    });
}
