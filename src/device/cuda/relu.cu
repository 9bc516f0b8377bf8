/* ReLU with dropout. A dropped activation is zero, so the backward pass draws no mask. */
#include "device/cuda/dropout.cuh"
#include "device/cuda/sweep.cuh"

namespace
{

template <typename Element> struct rectification {
    static constexpr unsigned PACK = PACK_OF<Element>;
    static constexpr unsigned TURNS = 2;
    relu_args args;

    template <unsigned Count> struct inputs {
        packed<Element, Count> activations;
        uint64_t key;
    };

    template <unsigned Count> __device__ inputs<Count> read(size_t index) const
    {
        return {load<Count>(static_cast<const Element *>(args.activations) + index),
                load_key(args.dropout)};
    }

    /* fmaxf would pass over a NaN. */
    template <unsigned Count> __device__ void write(size_t index, inputs<Count> input) const
    {
        floats<Count> values = widen(input.activations);
        floats<Count> rectified = tabulate<Count>(
            [&](unsigned offset) { return values.at[offset] <= 0 ? 0 : values.at[offset]; });
        store(static_cast<Element *>(args.activations) + index,
              drop(rectified, args.dropout, input.key, index));
    }
};

constexpr unsigned BAND_ROWS = 8;
constexpr unsigned GRADIENT_THREADS = BAND_ROWS * WARP_THREADS;
constexpr unsigned GRADIENT_TURNS = 4;

/* The grid's x is a strip of columns, a pack to each lane, and its y a part. Rows are dealt to the
 * parts in turn, and a part's rows to its block's warps. */
template <typename Element>
__global__ void __launch_bounds__(GRADIENT_THREADS, 4) gradient_kernel(relu_args args, float factor)
{
    constexpr unsigned PACK = PACK_OF<Element>;
    constexpr unsigned STRIP_WIDTH = WARP_THREADS * PACK;
    __shared__ floats<PACK> table[GRADIENT_THREADS];
    const auto *activations = static_cast<const Element *>(args.activations);
    auto *gradient = static_cast<Element *>(args.gradient);
    size_t strip_start = blockIdx.x * STRIP_WIDTH;
    size_t column = strip_start + threadIdx.x % WARP_THREADS * PACK;
    size_t end = column < args.width ? args.row_count * args.width : 0;
    size_t step = BAND_ROWS * gridDim.y * args.width;
    size_t first = (threadIdx.x / WARP_THREADS * gridDim.y + blockIdx.y) * args.width + column;
    floats<PACK> sums = {};
    take_turn_in_chain();
    for (; first < end; first += GRADIENT_TURNS * step) {
        packed<Element, PACK> gates[GRADIENT_TURNS] = {};
        packed<Element, PACK> arriving[GRADIENT_TURNS] = {};
#pragma unroll
        for (unsigned turn = 0; turn < GRADIENT_TURNS; turn++) {
            if (first + turn * step < end) {
                gates[turn] = load<PACK>(activations + first + turn * step);
                arriving[turn] = load<PACK>(gradient + first + turn * step);
            }
        }
#pragma unroll
        for (unsigned turn = 0; turn < GRADIENT_TURNS; turn++) {
            floats<PACK> values = widen(gates[turn]);
            floats<PACK> scaled = widen(arriving[turn]) * factor;
            floats<PACK> passed = tabulate<PACK>(
                [&](unsigned offset) { return values.at[offset] == 0 ? 0 : scaled.at[offset]; });
            sums = sums + passed;
            if (first + turn * step < end) {
                store(gradient + first + turn * step, passed);
            }
        }
    }
    table[threadIdx.x] = sums;
    __syncthreads();
    if (threadIdx.x < STRIP_WIDTH && strip_start + threadIdx.x < args.width) {
        args.parts[blockIdx.y * args.width + strip_start + threadIdx.x] =
            sum_of(tabulate<BAND_ROWS>([&](unsigned warp) {
                return table[warp * WARP_THREADS + threadIdx.x / PACK].at[threadIdx.x % PACK];
            }));
    }
}

} // namespace

status cuda_relu_forward(stream *stream, const relu_args *args, error *error)
{
    TRY(require_packs("relu", stream, args->width, {args->activations}, error));
    return with_type(args->type, error, [&](auto element) {
        rectification<decltype(element)> operation = {*args};
        return sweep(operation, args->row_count * args->width, 0, stream, error);
    });
}

status cuda_relu_backward(stream *stream, const relu_args *args, error *error)
{
    TRY(require_packs("relu", stream, args->width, {args->activations, args->gradient}, error));
    return with_type(args->type, error, [&](auto element) {
        using Element = decltype(element);
        dim3 blocks(divide_up(args->width, WARP_THREADS * PACK_OF<Element>), args->part_count);
        return launch_chained(gradient_kernel<Element>, {blocks, GRADIENT_THREADS, 0}, stream,
                              error, *args, 1 / (1 - args->dropout.probability));
    });
}
