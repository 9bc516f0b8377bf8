/* Summing the rows of many matrices in one launch.
 *
 * A block takes a strip of columns, one line of the cache wide, from top to bottom. So nothing is
 * passed between blocks, and it is the number of strips that fills the device. */
#include "device/cuda/chain.cuh"
#include "device/cuda/grid_sum.cuh"

namespace
{

constexpr unsigned THREADS = 512;
constexpr unsigned BLOCKS_AT_ONCE = 2;
constexpr unsigned BATCH = 8;
constexpr unsigned STRIP_PACKS = 8;
constexpr unsigned STRIP_BYTES = STRIP_PACKS * PACK_BYTES;
constexpr unsigned BAND_ROWS = THREADS / STRIP_PACKS;

/* Smaller than bias_args, since a kernel's parameters have 4 KB. */
struct item {
    const void *matrix;
    float *vector;
    size_t row_count;
    unsigned width;
    element_type type;
};

struct listing {
    item items[MOST_COLUMN_SUMS];
    unsigned ends[MOST_COLUMN_SUMS]; /* of each item's blocks */
    bool accumulates;
};

template <typename Element>
__device__ void sum_strip(const item &item, unsigned strip, bool accumulates, float *table)
{
    constexpr unsigned PACK = PACK_OF<Element>;
    constexpr unsigned STRIP_WIDTH = STRIP_PACKS * PACK;
    unsigned start = strip * STRIP_WIDTH;
    unsigned row = threadIdx.x / STRIP_PACKS;
    unsigned column = start + threadIdx.x % STRIP_PACKS * PACK;
    bool is_within = row < item.row_count && column < item.width;
    const auto *first =
        static_cast<const Element *>(item.matrix) + size_t{row} * item.width + column;
    reinterpret_cast<floats<PACK> *>(table)[threadIdx.x] =
        sum_packs<PACK, BATCH>(first, size_t{BAND_ROWS} * item.width,
                               is_within ? divide_up(item.row_count - row, BAND_ROWS) : 0);
    __syncthreads();
    if (threadIdx.x < STRIP_WIDTH && start + threadIdx.x < item.width) {
        float *total = item.vector + start + threadIdx.x;
        float sum = sum_packs<1, BATCH>(table + threadIdx.x, STRIP_WIDTH, BAND_ROWS).at[0];
        *total = accumulates ? *total + sum : sum;
    }
}

__global__ void __launch_bounds__(THREADS, BLOCKS_AT_ONCE)
    sum_columns_kernel(const __grid_constant__ listing list)
{
    __shared__ float table[THREADS * PACK_OF<__half>];
    unsigned number = 0;
    while (list.ends[number] <= blockIdx.x) {
        number++;
    }
    const item item = list.items[number];
    unsigned strip = blockIdx.x - (number > 0 ? list.ends[number - 1] : 0);
    take_turn_in_chain();
    if (item.type == ELEMENT_FP32) {
        sum_strip<float>(item, strip, list.accumulates, table);
    } else if (item.type == ELEMENT_FP16) {
        sum_strip<__half>(item, strip, list.accumulates, table);
    } else {
        sum_strip<__nv_bfloat16>(item, strip, list.accumulates, table);
    }
}

} // namespace

/* The tallest go first, so that the short ones fill in behind them. */
status cuda_sum_columns(stream *stream, const sum_columns_args *args, error *error)
{
    listing list = {};
    list.accumulates = args->accumulates;
    for (size_t index = 0; index < args->count; index++) {
        const bias_args &given = args->items[index];
        TRY(require_packs("sum_columns", stream, given.width, {given.matrix}, error));
        list.items[index] = {given.matrix, given.vector, given.row_count,
                             static_cast<unsigned>(given.width), given.type};
    }
    std::sort(list.items, list.items + args->count,
              [](const item &one, const item &other) { return one.row_count > other.row_count; });
    unsigned block_count = 0;
    for (size_t index = 0; index < args->count; index++) {
        const item &item = list.items[index];
        block_count += divide_up(item.width * element_size(item.type), STRIP_BYTES);
        list.ends[index] = block_count;
    }
    return launch_chained(sum_columns_kernel, {block_count, THREADS, 0}, stream, error, list);
}
