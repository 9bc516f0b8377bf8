/* Residual and RMSNorm, forward and backward.
 *
 * Each needs a sum over the row before it can write any of it. A block takes a row and keeps it in
 * registers meanwhile, so that it is read once. The block is only as large as that needs, 128
 * threads for a width of 2048, so a multiprocessor has other rows loading while one is summed.
 *
 * A row of more than 8192 elements is cut into tiles. The second pass starts with the last, which
 * is still in registers, and reads the others again from the cache. */
#include "device/cuda/chain.cuh"

namespace
{

constexpr unsigned PACK = PACK_OF<float>;
constexpr unsigned TURNS = 4;
constexpr unsigned MOST_THREADS = 512;
constexpr size_t MOST_TILE_WIDTH = MOST_THREADS * TURNS * PACK;

/* The first column of the pack that this thread takes in a turn. */
__device__ unsigned column_of(unsigned tile, unsigned turn)
{
    return ((tile * TURNS + turn) * blockDim.x + threadIdx.x) * PACK;
}

/* Calls `visit(turn, column)` for each of this thread's packs that lies within the row. */
template <typename Visit> __device__ void for_each_pack(unsigned tile, size_t width, Visit visit)
{
#pragma unroll
    for (unsigned turn = 0; turn < TURNS; turn++) {
        if (column_of(tile, turn) < width) {
            visit(turn, column_of(tile, turn));
        }
    }
}

template <typename Element> struct forward_tile {
    packed<float, PACK> residuals[TURNS];
    packed<Element, PACK> branches[TURNS];
    packed<float, PACK> weights[TURNS];

    __device__ floats<PACK> sums(unsigned turn) const
    {
        return widen(residuals[turn]) + widen(branches[turn]);
    }
};

/* `start` is the index of the row's first element. */
template <typename Element>
__device__ forward_tile<Element> read_tile(const norm_forward_args &args, size_t start,
                                           unsigned tile)
{
    forward_tile<Element> held = {};
    const auto *branch = static_cast<const Element *>(args.branch);
    for_each_pack(tile, args.width, [&](unsigned turn, unsigned column) {
        held.residuals[turn] = load<PACK>(args.residual + start + column);
        held.weights[turn] = load<PACK>(args.weight + column);
        if (branch != nullptr) {
            held.branches[turn] = load<PACK>(branch + start + column);
        }
    });
    return held;
}

template <typename Element>
__device__ void write_tile(const norm_forward_args &args, size_t start, unsigned tile,
                           const forward_tile<Element> &held, float scale)
{
    for_each_pack(tile, args.width, [&](unsigned turn, unsigned column) {
        floats<PACK> normalised = held.sums(turn) * scale;
        if (args.sum != nullptr) {
            store(args.sum + start + column, held.sums(turn));
        }
        if (args.normalised != nullptr) {
            store(static_cast<Element *>(args.normalised) + start + column, normalised);
        }
        store(static_cast<Element *>(args.output) + start + column,
              normalised * widen(held.weights[turn]));
    });
}

template <typename Element>
__global__ void __launch_bounds__(MOST_THREADS, 2)
    norm_forward_kernel(norm_forward_args args, unsigned tile_count)
{
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        prefetch(args.weight, args.width * sizeof(float));
    }
    take_turn_in_chain();
    size_t start = blockIdx.x * args.width;
    forward_tile<Element> held = {};
    float squares = 0;
#pragma unroll 1
    for (unsigned tile = 0; tile < tile_count; tile++) {
        held = read_tile<Element>(args, start, tile);
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++) {
            squares += dot(held.sums(turn), held.sums(turn));
        }
    }
    float scale = reciprocal_root<float>(block_sum(squares) / args.width + args.epsilon);
    if (args.scales != nullptr && threadIdx.x == 0) {
        args.scales[blockIdx.x] = scale;
    }
#pragma unroll 1
    for (unsigned tile = tile_count; tile-- > 0;) {
        write_tile(args, start, tile, held, scale);
        if (tile > 0) {
            held = read_tile<Element>(args, start, tile - 1);
        }
    }
}

template <typename Element> struct backward_tile {
    packed<Element, PACK> normalised[TURNS];
    packed<Element, PACK> output_gradients[TURNS];
    packed<float, PACK> residual_gradients[TURNS];
    packed<float, PACK> weights[TURNS];
};

template <typename Element>
__device__ backward_tile<Element> read_tile(const norm_backward_args &args, size_t start,
                                            unsigned tile)
{
    backward_tile<Element> held = {};
    const auto *normalised = static_cast<const Element *>(args.normalised);
    const auto *output_gradient = static_cast<const Element *>(args.output_gradient);
    for_each_pack(tile, args.width, [&](unsigned turn, unsigned column) {
        held.normalised[turn] = load<PACK>(normalised + start + column);
        held.output_gradients[turn] = load<PACK>(output_gradient + start + column);
        held.weights[turn] = load<PACK>(args.weight + column);
        if (!args.is_first) {
            held.residual_gradients[turn] = load<PACK>(args.residual_gradient + start + column);
        }
    });
    return held;
}

/* With g = output_gradient * weight, the gradient of the sum is
 * scale * (g - normalised * projection), where projection = mean(g * normalised). */
template <typename Element>
__device__ void write_tile(const norm_backward_args &args, size_t start, unsigned tile,
                           const backward_tile<Element> &held, float scale, float projection,
                           float *weight_sums)
{
    for_each_pack(tile, args.width, [&](unsigned turn, unsigned column) {
        floats<PACK> normalised = widen(held.normalised[turn]);
        floats<PACK> incoming = widen(held.output_gradients[turn]);
        floats<PACK> weights = widen(held.weights[turn]);
        floats<PACK> gradients = widen(held.residual_gradients[turn]) +
                                 (incoming * weights - normalised * projection) * scale;
        store(args.residual_gradient + start + column, gradients);
        if (args.branch_gradient != nullptr) {
            store(static_cast<Element *>(args.branch_gradient) + start + column, gradients);
        }
        if (args.output != nullptr) {
            store(static_cast<Element *>(args.output) + start + column, normalised * weights);
        }
        if (args.weight_gradient != nullptr) {
            float *sums = weight_sums + column;
            store_anywhere(sums, narrow<float>(widen(load<PACK>(sums)) + incoming * normalised));
        }
    });
}

template <typename Element>
__device__ void backward_row(const norm_backward_args &args, size_t row, unsigned tile_count,
                             float *weight_sums)
{
    size_t start = row * args.width;
    float scale = args.scales[row];
    backward_tile<Element> held = {};
    float products = 0;
#pragma unroll 1
    for (unsigned tile = 0; tile < tile_count; tile++) {
        held = read_tile<Element>(args, start, tile);
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++) {
            products += dot(widen(held.output_gradients[turn]) * widen(held.weights[turn]),
                            widen(held.normalised[turn]));
        }
    }
    float projection = block_sum(products) / args.width;
#pragma unroll 1
    for (unsigned tile = tile_count; tile-- > 0;) {
        write_tile(args, start, tile, held, scale, projection, weight_sums);
        if (tile > 0) {
            held = read_tile<Element>(args, start, tile - 1);
        }
    }
}

/* Only as many blocks run as fit at once, each over many rows, so that there are few partial sums
 * of the weight's gradient. A block keeps its own in shared memory, or for a row of several tiles
 * in their final place. A column always belongs to the same thread, so they need no barrier. */
template <typename Element>
__global__ void __launch_bounds__(MOST_THREADS, 1)
    norm_backward_kernel(norm_backward_args args, unsigned tile_count, float *partial_sums)
{
    extern __shared__ uint4 shared_packs[];
    float *final_sums = partial_sums + blockIdx.x * args.width;
    float *sums = tile_count == 1 ? reinterpret_cast<float *>(shared_packs) : final_sums;
    for (unsigned tile = 0; tile < tile_count; tile++) {
        for_each_pack(tile, args.width, [&](unsigned, unsigned column) {
            store_anywhere(sums + column, packed<float, PACK>{});
        });
    }
    for (size_t row = blockIdx.x; row < args.row_count; row += gridDim.x) {
        backward_row<Element>(args, row, tile_count, sums);
    }
    if (tile_count == 1 && args.weight_gradient != nullptr) {
        for_each_pack(0, args.width, [&](unsigned, unsigned column) {
            store(final_sums + column, widen(load<PACK>(sums + column)));
        });
    }
}

unsigned threads_for(size_t width)
{
    return block_threads_for(divide_up(width, TURNS * PACK), MOST_THREADS);
}

} // namespace

status cuda_norm_forward(stream *stream, const norm_forward_args *args, error *error)
{
    TRY(require_packs(
        "norm", stream, args->width,
        {args->weight, args->residual, args->branch, args->sum, args->normalised, args->output},
        error));
    unsigned tile_count = divide_up(args->width, MOST_TILE_WIDTH);
    grid grid = {dim3(args->row_count), threads_for(args->width), 0};
    return with_fp32_or_bf16(args->type, error, [&](auto element) {
        return launch_chained(norm_forward_kernel<decltype(element)>, grid, stream, error, *args,
                              tile_count);
    });
}

status cuda_norm_backward(stream *stream, const norm_backward_args *args, error *error)
{
    TRY(require_packs("norm", stream, args->width,
                      {args->weight, args->normalised, args->output_gradient,
                       args->residual_gradient, args->branch_gradient, args->output},
                      error));
    unsigned tile_count = divide_up(args->width, MOST_TILE_WIDTH);
    unsigned threads = threads_for(args->width);
    size_t row_bytes = args->width * sizeof(float);
    unsigned blocks = std::min({multiprocessor_count(stream) * (MOST_THREADS / threads),
                                args->row_count, CUDA_WORKSPACE_BYTES / row_bytes});
    grid grid = {blocks, threads, tile_count == 1 ? row_bytes : 0};
    float *partial_sums = workspace_of<float>(stream);
    TRY(with_fp32_or_bf16(args->type, error, [&](auto element) {
        return launch(norm_backward_kernel<decltype(element)>, grid, stream, error, *args,
                      tile_count, partial_sums);
    }));
    if (args->weight_gradient == nullptr) {
        return STATUS_OK;
    }
    return cuda_add_partial_sums(stream, args->weight_gradient, partial_sums, blocks, args->width,
                                 error);
}
