/* The product of a few rows with a linear layer's weight, as in decoding a small batch.
 *
 * Its time is that of reading the weight once. A block takes tiles of 8 of the weight's rows in
 * turn. Its warps share the depth, and each keeps a ring of stretches on their way to shared
 * memory. Packs go from there to the tensor cores as they lie: the depth is then out of the order
 * that mma defines, but alike on both sides, which changes no dot product. The input is in shared
 * memory too, since a load from the cache would queue behind the ring's copies.
 *
 * Where the weight is settled, a block fills its rings before its turn. So memory stays busy during
 * the small kernels between two products. Asking only the second-level cache gains nothing. */
#include "device/cuda/attention_ptx.cuh"
#include "device/cuda/chain.cuh"

namespace
{

using namespace attention;

constexpr unsigned TILE = 8; /* the most rows, and a tile's columns */
constexpr unsigned PACK = 8;
constexpr unsigned ROW_LANES = WARP_THREADS / TILE;
constexpr unsigned TURNS = WARP_THREADS / ROW_LANES; /* a lane's packs in a stretch */
constexpr unsigned STRETCH_DEPTH = WARP_THREADS * PACK;
constexpr unsigned WARPS = 8;
constexpr unsigned THREADS = WARPS * WARP_THREADS;
constexpr unsigned SECTION_DEPTH = WARPS * STRETCH_DEPTH;
constexpr unsigned STAGES = 2;
constexpr unsigned BLOCKS_AT_ONCE = 2;
constexpr size_t MOST_INPUT_BYTES = 32768; /* what sm_89's shared memory has left */

/* A stretch is one warp's part of some rows, with a pack of each for every lane. Two rows are read
 * at once, so odd ones trade halves of the banks. */
__device__ uint4 &pack_in(uint4 *stretch, unsigned row, unsigned pack)
{
    return stretch[row * WARP_THREADS + (pack ^ row % 2 * ROW_LANES)];
}

/* The input's stretches follow it. */
struct storage {
    uint4 rings[WARPS][STAGES][TILE * WARP_THREADS];
    float2 sums[WARPS][WARP_THREADS];
};

size_t input_bytes(const matmul_shape &shape)
{
    return shape.rows * divide_up(shape.depth, SECTION_DEPTH) * THREADS * PACK_BYTES;
}

/* A place in a block's work. Its warps' stretches lie side by side from `start` of the depth on. */
struct cursor {
    unsigned column = blockIdx.x * TILE;
    unsigned start = 0;
    unsigned stage = 0;

    __device__ void advance(unsigned depth)
    {
        stage = (stage + 1) % STAGES;
        start += SECTION_DEPTH;
        if (start >= depth) {
            start = 0;
            column += gridDim.x * TILE;
        }
    }
};

template <typename Element> struct multiplier {
    const matmul_shape &shape;
    const matmul_args &args;
    storage &shared;
    unsigned warp = threadIdx.x / WARP_THREADS;
    unsigned lane = threadIdx.x % WARP_THREADS;
    unsigned row = lane / ROW_LANES; /* of the input, and of the tile */

    __device__ void start_copy(cursor place) const
    {
        unsigned step = place.start + warp * STRETCH_DEPTH + lane * PACK;
        const auto *source = static_cast<const Element *>(args.right) + place.column * shape.depth;
        if (place.column < shape.columns) {
#pragma unroll
            for (unsigned down = 0; down < TILE; down++) {
                start_streaming_copy(
                    shared_address(&pack_in(shared.rings[warp][place.stage], down, lane)),
                    source + down * shape.depth + step, step < shape.depth);
            }
        }
        close_copy_group();
    }

    __device__ uint4 *input_stretch(unsigned start) const
    {
        unsigned number = start / STRETCH_DEPTH + warp;
        return reinterpret_cast<uint4 *>(&shared + 1) +
               number * static_cast<unsigned>(shape.rows) * WARP_THREADS;
    }

    __device__ void copy_input() const
    {
        const auto *source = static_cast<const Element *>(args.left);
        for (unsigned down = 0; down < shape.rows; down++) {
            for (unsigned start = 0; start < shape.depth; start += SECTION_DEPTH) {
                unsigned step = start + threadIdx.x * PACK;
                start_chunk_copy(shared_address(&pack_in(input_stretch(start), down, lane)),
                                 source + down * matmul_left_stride(&shape) + step,
                                 step < shape.depth);
            }
        }
        wait_for_own_copies();
    }

    __device__ void read_stretch(uint4 (&packs)[TURNS], uint4 *stretch, bool has_row) const
    {
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++) {
            packs[turn] =
                has_row ? pack_in(stretch, row, turn * ROW_LANES + lane % ROW_LANES) : uint4{};
        }
    }

    /* Frees the place's stage. */
    __device__ void take(uint4 (&inputs)[TURNS], uint4 (&weights)[TURNS], cursor place) const
    {
        wait_for_copy_groups<STAGES - 1>();
        __syncwarp();
        read_stretch(weights, shared.rings[warp][place.stage], true);
        read_stretch(inputs, input_stretch(place.start), row < shape.rows);
        __syncwarp();
    }

    /* This lane's two columns of its row. Two chains of mma run side by side. */
    __device__ static floats<2> multiply(const uint4 (&inputs)[TURNS],
                                         const uint4 (&weights)[TURNS])
    {
        floats<2> sums[2] = {};
        float unused[2][2] = {};
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++) {
            uint4 left = inputs[turn];
            const uint32_t right[] = {weights[turn].x, weights[turn].y, weights[turn].z,
                                      weights[turn].w};
            tensor_core<Element>::multiply_add(sums[0].at, unused[0], {left.x, 0, left.y, 0},
                                               right);
            tensor_core<Element>::multiply_add(sums[1].at, unused[1], {left.z, 0, left.w, 0},
                                               right + 2);
        }
        return sums[0] + sums[1];
    }

    __device__ void finish_tile(floats<2> sums, unsigned column) const
    {
        __syncthreads(); /* the previous tile's sums have been read */
        shared.sums[warp][lane] = same_bits<float2>(sums);
        __syncthreads();
        if (warp == 0 && row < shape.rows) {
#pragma unroll
            for (unsigned other = 1; other < WARPS; other++) {
                sums = sums + same_bits<floats<2>>(shared.sums[other][lane]);
            }
            auto *outputs =
                static_cast<Element *>(args.output) + row * matmul_output_stride(&shape);
            store(outputs + column + lane % ROW_LANES * 2, sums);
        }
    }
};

template <typename Element>
__global__ void __launch_bounds__(THREADS, BLOCKS_AT_ONCE)
    few_rows_kernel(const __grid_constant__ matmul_shape shape,
                    const __grid_constant__ matmul_args args)
{
    extern __shared__ uint4 shared_packs[];
    const multiplier<Element> block = {shape, args, *reinterpret_cast<storage *>(shared_packs)};
    admit_next_kernel();
    if (!args.right_is_settled) {
        await_earlier_kernels();
    }
    cursor ahead;
#pragma unroll 1
    for (unsigned stage = 0; stage < STAGES; stage++) {
        block.start_copy(ahead);
        ahead.advance(shape.depth);
    }
    await_earlier_kernels();
    block.copy_input();

    floats<2> sums = {};
#pragma unroll 1
    for (cursor place; place.column < shape.columns;) {
        uint4 inputs[TURNS];
        uint4 weights[TURNS];
        block.take(inputs, weights, place);
        block.start_copy(ahead);
        ahead.advance(shape.depth);
        sums = sums + block.multiply(inputs, weights);
        unsigned column = place.column;
        place.advance(shape.depth);
        if (place.column != column) {
            block.finish_tile(sums, column);
            sums = {};
        }
    }
}

} // namespace

bool cuda_has_few_rows(const matmul_shape *shape)
{
    bool is_narrow = shape->precision == PRECISION_BF16 || shape->precision == PRECISION_FP16;
    bool is_forward = !shape->left_transposed && shape->right_transposed && !shape->accumulate &&
                      shape->output_type == precision_input_type(shape->precision);
    bool has_packs = shape->columns % TILE == 0 && shape->depth % PACK == 0 &&
                     shape->left_stride % PACK == 0 && shape->output_stride % PACK == 0;
    bool is_small = shape->rows <= TILE && input_bytes(*shape) <= MOST_INPUT_BYTES;
    return is_small && is_narrow && is_forward && has_packs;
}

status cuda_multiply_few_rows(stream *stream, const matmul_shape *shape, const matmul_args *args,
                              error *error)
{
    if (!are_aligned({args->left, args->right, args->output})) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "this product needs its matrices aligned to %u bytes", PACK_BYTES);
    }
    auto kernel = shape->precision == PRECISION_BF16 ? few_rows_kernel<__nv_bfloat16>
                                                     : few_rows_kernel<__half>;
    size_t tile_count = shape->columns / TILE;
    size_t tiles_each = divide_up(tile_count, BLOCKS_AT_ONCE * multiprocessor_count(stream));
    grid grid = {dim3(divide_up(tile_count, tiles_each)), THREADS,
                 sizeof(storage) + input_bytes(*shape)};
    return launch_chained(kernel, grid, stream, error, *shape, *args);
}
