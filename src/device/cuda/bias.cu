/* Adding a vector to every row, and summing rows into a vector. */
#include "device/cuda/grid_sum.cuh"
#include "device/cuda/sweep.cuh"

namespace
{

template <typename Element> struct bias_addition {
    static constexpr unsigned PACK = PACK_OF<Element>;
    static constexpr unsigned TURNS = 2;
    bias_args args;

    template <unsigned Count> struct inputs {
        packed<Element, Count> elements;
        packed<float, Count> biases;
    };

    template <unsigned Count> __device__ inputs<Count> read(size_t index) const
    {
        return {load<Count>(static_cast<const Element *>(args.matrix) + index),
                load<Count>(args.vector + index % args.width)};
    }

    template <unsigned Count> __device__ void write(size_t index, inputs<Count> input) const
    {
        store(static_cast<Element *>(args.matrix) + index,
              widen(input.elements) + widen(input.biases));
    }
};

constexpr unsigned SUM_THREADS = 256;
constexpr unsigned SUM_BLOCKS_AT_ONCE = 4; /* leaves registers for eight loads in flight */
constexpr unsigned SUM_BATCH = 8;
constexpr unsigned STRIP_PACKS = 8; /* a line of the cache */
constexpr unsigned BAND_ROWS = SUM_THREADS / STRIP_PACKS;
constexpr unsigned MOST_BLOCKS_PER_STRIP = 20;
constexpr unsigned LEAST_BANDS = 4; /* for a block to be worth its partial sums */

/* The grid's x is a strip of columns, whose bands of rows are dealt to its y. So at any moment the
 * grid reads one unbroken stretch of memory, and each strip is finished by a block of its own. */
template <typename Element>
__global__ void __launch_bounds__(SUM_THREADS, SUM_BLOCKS_AT_ONCE)
    sum_rows_kernel(bias_args args, float *partial_sums, unsigned *tickets)
{
    constexpr unsigned PACK = PACK_OF<Element>;
    constexpr unsigned STRIP_WIDTH = STRIP_PACKS * PACK;
    __shared__ floats<PACK> table[BAND_ROWS][STRIP_PACKS];
    take_turn_in_chain();
    size_t strip_start = blockIdx.x * STRIP_WIDTH;
    unsigned strip_width = min(args.width - strip_start, size_t{STRIP_WIDTH});
    unsigned band_row = threadIdx.x / STRIP_PACKS;
    unsigned pack = threadIdx.x % STRIP_PACKS;
    size_t row = blockIdx.y * BAND_ROWS + band_row;
    size_t row_step = gridDim.y * BAND_ROWS;
    bool is_within = row < args.row_count && pack * PACK < strip_width;
    const auto *strip = static_cast<const Element *>(args.matrix) + strip_start;
    table[band_row][pack] =
        sum_packs<PACK, SUM_BATCH>(strip + row * args.width + pack * PACK, row_step * args.width,
                                   is_within ? divide_up(args.row_count - row, row_step) : 0);
    __syncthreads();

    float *rows = partial_sums + strip_start * gridDim.y;
    if (threadIdx.x < strip_width) {
        rows[blockIdx.y * strip_width + threadIdx.x] =
            sum_of(tabulate<BAND_ROWS>([&](unsigned other) {
                return table[other][threadIdx.x / PACK].at[threadIdx.x % PACK];
            }));
    }
    if (arrives_last(tickets + blockIdx.x, gridDim.y) && threadIdx.x < strip_width) {
        args.vector[strip_start + threadIdx.x] +=
            sum_packs<1, MOST_BLOCKS_PER_STRIP / 2>(rows + threadIdx.x, strip_width, gridDim.y)
                .at[0];
    }
}

constexpr unsigned FINISH_THREADS = WARP_THREADS * WARP_THREADS;

/* A block for 32 columns. The partial sums are in L2 and the cost is latency, so 32 warps share
 * the rows. The table is then read across, a warp to a column; its padding spreads the banks. */
__global__ void __launch_bounds__(FINISH_THREADS)
    add_partial_sums_kernel(float *totals, const float *partial_sums, size_t row_count,
                            size_t width)
{
    __shared__ float table[WARP_THREADS][WARP_THREADS + 1];
    unsigned lane = threadIdx.x % WARP_THREADS;
    unsigned warp = threadIdx.x / WARP_THREADS;
    size_t first_column = static_cast<size_t>(blockIdx.x) * WARP_THREADS;
    float sum = 0;
    if (first_column + lane < width) {
#pragma unroll 8
        for (size_t row = warp; row < row_count; row += WARP_THREADS) {
            sum += partial_sums[row * width + first_column + lane];
        }
    }
    table[warp][lane] = sum;
    __syncthreads();
    float total = lanes_sum<WARP_THREADS>(table[lane][warp]);
    if (lane == 0 && first_column + warp < width) {
        totals[first_column + warp] += total;
    }
}

template <typename Element> status sum_rows(stream *stream, const bias_args *args, error *error)
{
    unsigned strips = divide_up(args->width, STRIP_PACKS * PACK_OF<Element>);
    size_t most_blocks =
        std::min(multiprocessor_count(stream) * SUM_BLOCKS_AT_ONCE, CUDA_TICKET_COUNT);
    size_t wanted =
        std::min(most_blocks / strips, divide_up(args->row_count, LEAST_BANDS * BAND_ROWS));
    unsigned blocks_per_strip = std::clamp<size_t>(wanted, 1, MOST_BLOCKS_PER_STRIP);
    return launch_chained(sum_rows_kernel<Element>,
                          {dim3(strips, blocks_per_strip), SUM_THREADS, 0}, stream, error, *args,
                          workspace_of<float>(stream), tickets_of(stream));
}

} // namespace

status cuda_add_bias(stream *stream, const bias_args *args, error *error)
{
    TRY(require_packs("add_bias", stream, args->width, {args->matrix, args->vector}, error));
    return with_type(args->type, error, [&](auto element) {
        bias_addition<decltype(element)> operation = {*args};
        return sweep(operation, args->row_count * args->width, 0, stream, error);
    });
}

status cuda_sum_rows(stream *stream, const bias_args *args, error *error)
{
    TRY(require_packs("sum_rows", stream, args->width, {args->matrix}, error));
    return with_type(args->type, error, [&](auto element) {
        return sum_rows<decltype(element)>(stream, args, error);
    });
}

status cuda_add_partial_sums(stream *stream, float *totals, const float *partial_sums,
                             size_t row_count, size_t width, error *error)
{
    unsigned blocks = divide_up(width, WARP_THREADS);
    return launch(add_partial_sums_kernel, {blocks, FINISH_THREADS, 0}, stream, error, totals,
                  partial_sums, row_count, width);
}
