/* Moving rows by a list of their numbers: an embedding, and its gradient. And scaling them. */
#include "device/cuda/product_kernels.h"
#include "device/cuda/sweep.cuh"

namespace
{

template <typename Target, typename Source> struct gathering {
    static constexpr unsigned PACK = PACK_OF<Target, Source>;
    static constexpr unsigned TURNS = 4;
    gather_args args;

    template <unsigned Count> __device__ packed<Source, Count> read(size_t index) const
    {
        size_t place = index / args.width;
        size_t column = index - place * args.width;
        int32_t row = args.rows[place];
        if (row < 0) {
            return {};
        }
        const auto *source = static_cast<const Source *>(args.source);
        return load<Count>(source + row * args.width + column);
    }

    template <unsigned Count> __device__ void write(size_t index, packed<Source, Count> input) const
    {
        store(static_cast<Target *>(args.target) + index, widen(input));
    }
};

struct row_scaling {
    using Element = __nv_bfloat16;
    static constexpr unsigned PACK = PACK_OF<Element>;
    static constexpr unsigned TURNS = 2;
    scale_rows_args args;

    template <unsigned Count> struct inputs {
        packed<Element, Count> elements;
        float factor;
    };

    template <unsigned Count> __device__ inputs<Count> read(size_t index) const
    {
        return {load<Count>(static_cast<const Element *>(args.matrix) + index),
                args.factors[index / args.width]};
    }

    template <unsigned Count> __device__ void write(size_t index, inputs<Count> input) const
    {
        store(static_cast<Element *>(args.matrix) + index, widen(input.elements) * input.factor);
    }
};

constexpr unsigned SCATTER_THREADS = 256;
constexpr unsigned SCATTER_BLOCKS_AT_ONCE = 4; /* leaves registers for eight loads in flight */
constexpr unsigned SCATTER_PACK = PACK_OF<float>;

/* Where the run of places in the order that go to `row` ends. Each thread tries one place. */
__device__ size_t end_of_run(const scatter_args &args, size_t start, int32_t row)
{
    size_t end = start;
    unsigned found = 0;
    do {
        size_t place = end + threadIdx.x;
        found = __syncthreads_count(place < args.row_count && args.rows[args.order[place]] == row);
        end += found;
    } while (found == blockDim.x);
    return end;
}

/* A block for each place in the order and each stretch of columns. The first place of a run adds
 * all of it. A common token's run is a thousand rows long, so its end is found first: the loads
 * then depend on no comparison, and many are in flight at once. */
__global__ void __launch_bounds__(SCATTER_THREADS, SCATTER_BLOCKS_AT_ONCE)
    scatter_kernel(scatter_args args)
{
    size_t start = blockIdx.x;
    int32_t row = args.rows[args.order[start]];
    if (row < 0 || (start > 0 && args.rows[args.order[start - 1]] == row)) {
        return;
    }
    size_t end = end_of_run(args, start, row);
    size_t column = (blockIdx.y * blockDim.x + threadIdx.x) * SCATTER_PACK;
    if (column >= args.width) {
        return;
    }
    float *target = args.target + row * args.width + column;
    floats<SCATTER_PACK> sum = widen(load<SCATTER_PACK>(target));
#pragma unroll 8
    for (size_t place = start; place < end; place++) {
        const float *source = args.source + args.order[place] * args.width + column;
        sum = sum + widen(load<SCATTER_PACK>(source));
    }
    store(target, sum);
}

} // namespace

status cuda_gather(stream *stream, const gather_args *args, error *error)
{
    TRY(require_packs("gather", stream, args->width, {args->target, args->source}, error));
    return with_type(args->target_type, error, [&](auto target) {
        return with_type(args->source_type, error, [&](auto source) {
            gathering<decltype(target), decltype(source)> operation = {*args};
            return sweep(operation, args->row_count * args->width, 0, stream, error);
        });
    });
}

status cuda_scatter(stream *stream, const scatter_args *args, error *error)
{
    TRY(require_packs("scatter", stream, args->width, {args->target, args->source}, error));
    size_t pack_count = args->width / SCATTER_PACK;
    unsigned threads = block_threads_for(pack_count, SCATTER_THREADS);
    dim3 blocks(args->row_count, divide_up(pack_count, threads));
    return launch(scatter_kernel, {blocks, threads, 0}, stream, error, *args);
}

status cuda_scale_rows(stream *stream, const scale_rows_args *args, error *error)
{
    TRY(require_packs("scale_rows", stream, args->width, {args->matrix}, error));
    return sweep(row_scaling{*args}, args->row_count * args->width, 0, stream, error);
}
