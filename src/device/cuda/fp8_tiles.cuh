/* What the FP8 kernels share: codes, their transposition, and the two launches of an operation.
 *
 * The first launch writes the codes by the scale that is in place, and finds the largest magnitude.
 * The second settles the matter: it works out the right scale, and only if that is another does it
 * write the codes again. So a tensor crosses memory once, where measuring it first would take two
 * passes, and the result is the same.
 *
 * A source makes the values. It has a `shape`, and OUTPUTS matrices of that shape, of which the
 * first MEASURED share the scale of `measured()`. `read` loads what a pack of them needs, `make`
 * computes it, and `destination_of` says where each goes. */
#pragma once

#include <cuda_fp8.h>

#include "device/cuda/chain.cuh"
#include "device/cuda/fp8_kernels.h"
#include "device/cuda/grid_sum.cuh"

constexpr unsigned QUAD = 4; /* codes in a word */
constexpr unsigned TILE_SIDE = 128;
constexpr unsigned TILE_THREADS = 256;
constexpr unsigned TILE_PACK = PACK_OF<__nv_bfloat16>;

struct fp8_shape {
    size_t row_count;
    size_t width;
};

/* Some columns of an FP8 matrix. */
struct destination {
    element_type type;
    uint8_t *by_rows;
    uint8_t *by_columns;
    size_t stride; /* of `by_rows` */
    float multiplier;
};

__device__ inline destination destination_in(const fp8_matrix &matrix, fp8_shape whole,
                                             size_t first_column, float scale)
{
    auto *by_rows = static_cast<uint8_t *>(matrix.by_rows);
    auto *by_columns = static_cast<uint8_t *>(matrix.by_columns);
    return {matrix.type, by_rows != nullptr ? by_rows + first_column : nullptr,
            by_columns != nullptr ? by_columns + first_column * whole.row_count : nullptr,
            whole.width, 1 / scale};
}

/* The word of four values. */
__device__ inline unsigned encode_quad(const float *values, const destination &target)
{
    float4 scaled = {values[0] * target.multiplier, values[1] * target.multiplier,
                     values[2] * target.multiplier, values[3] * target.multiplier};
    return target.type == ELEMENT_FP8_E5M2 ? __nv_fp8x4_e5m2(scaled).__x
                                           : __nv_fp8x4_e4m3(scaled).__x;
}

/* From the words of four rows to those of their four columns. */
__device__ inline void transpose_quads(unsigned (&words)[QUAD])
{
    unsigned upper_left = __byte_perm(words[0], words[1], 0x5140);
    unsigned upper_right = __byte_perm(words[0], words[1], 0x7362);
    unsigned lower_left = __byte_perm(words[2], words[3], 0x5140);
    unsigned lower_right = __byte_perm(words[2], words[3], 0x7362);
    words[0] = __byte_perm(upper_left, lower_left, 0x5410);
    words[1] = __byte_perm(upper_left, lower_left, 0x7632);
    words[2] = __byte_perm(upper_right, lower_right, 0x5410);
    words[3] = __byte_perm(upper_right, lower_right, 0x7632);
}

/* Unlike fmaxf, it keeps a NaN. */
template <unsigned Count> __device__ float widen_range(float largest, const floats<Count> &values)
{
#pragma unroll
    for (unsigned index = 0; index < Count; index++) {
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(largest) : "f"(fabsf(values.at[index])));
    }
    return largest;
}

/* Two of the stream's tickets, so both are zero between operations. */
struct tally {
    unsigned ticket;
    unsigned largest_bits; /* magnitudes are ordered as their bits are, with NaN above all */
};

inline tally *tally_of(stream *stream)
{
    return reinterpret_cast<tally *>(tickets_of(stream));
}

/* The whole block calls it. */
__device__ inline void report_largest(float largest, tally *tally)
{
    unsigned bits = block_reduce(__float_as_uint(largest), 0U,
                                 [](unsigned left, unsigned right) { return max(left, right); });
    if (threadIdx.x == 0) {
        atomicMax(&tally->largest_bits, bits);
    }
}

/* A tile's codes by columns. A thread writes single words down its own columns, so the runs of four
 * words are shuffled within each column, to spread a warp over the banks. */
struct staged_tile {
    static constexpr unsigned RUNS = TILE_SIDE / PACK_BYTES;
    uint4 runs[TILE_SIDE][RUNS];

    __device__ uint4 &run(unsigned column, unsigned number)
    {
        return runs[column][number ^ (column / TILE_PACK % RUNS)];
    }

    __device__ unsigned &word(unsigned column, unsigned row)
    {
        return reinterpret_cast<unsigned *>(&run(column, row / PACK_BYTES))[row / QUAD % QUAD];
    }
};

struct place {
    size_t row;
    size_t column;
};

/* A patch is four rows of a pack, whose corner is at `inner` within the tile. Returns the new
 * largest magnitude. */
template <typename Source>
__device__ float write_patch(const Source &source, float scale, place tile, uint2 inner,
                             staged_tile *staged, float largest)
{
    place corner = {tile.row + inner.y, tile.column + inner.x};
    typename Source::inputs inputs[QUAD];
#pragma unroll
    for (unsigned row = 0; row < QUAD; row++) {
        inputs[row] = source.read({corner.row + row, corner.column});
    }
    unsigned words[Source::OUTPUTS][TILE_PACK / QUAD][QUAD];
#pragma unroll
    for (unsigned row = 0; row < QUAD; row++) {
        floats<TILE_PACK> values[Source::OUTPUTS];
        source.make(inputs[row], values);
#pragma unroll
        for (unsigned output = 0; output < Source::OUTPUTS; output++) {
            destination target = source.destination_of(output, scale);
            uint2 codes = {encode_quad(values[output].at, target),
                           encode_quad(values[output].at + QUAD, target)};
            words[output][0][row] = codes.x;
            words[output][1][row] = codes.y;
            largest = output < Source::MEASURED ? widen_range(largest, values[output]) : largest;
            if (target.by_rows != nullptr) {
                size_t index = (corner.row + row) * target.stride + corner.column;
                __stwb(reinterpret_cast<uint2 *>(target.by_rows + index), codes);
            }
        }
    }
#pragma unroll
    for (unsigned part = 0; part < Source::OUTPUTS * 2; part++) {
        transpose_quads(words[part / 2][part % 2]);
#pragma unroll
        for (unsigned column = 0; column < QUAD; column++) {
            staged[part / 2].word(inner.x + part % 2 * QUAD + column, inner.y) =
                words[part / 2][part % 2][column];
        }
    }
    return largest;
}

__device__ inline void write_columns(const destination &target, fp8_shape shape, place tile,
                                     staged_tile &staged)
{
    unsigned run = threadIdx.x % staged_tile::RUNS;
    size_t row = tile.row + run * PACK_BYTES;
#pragma unroll
    for (unsigned first = 0; first < TILE_SIDE; first += TILE_THREADS / staged_tile::RUNS) {
        unsigned column = first + threadIdx.x / staged_tile::RUNS;
        if (target.by_columns != nullptr && row < shape.row_count &&
            tile.column + column < shape.width) {
            size_t index = (tile.column + column) * shape.row_count + row;
            __stwb(reinterpret_cast<uint4 *>(target.by_columns + index), staged.run(column, run));
        }
    }
}

__host__ __device__ inline unsigned count_tiles(fp8_shape shape)
{
    return divide_up(shape.row_count, TILE_SIDE) * divide_up(shape.width, TILE_SIDE);
}

/* Tiles are taken from the last, which the kernel before has left in the cache. Returns the largest
 * magnitude that this thread saw. */
template <typename Source>
__device__ float write_tile(const Source &source, float scale, unsigned turn)
{
    extern __shared__ staged_tile staged_tiles[];
    constexpr unsigned ROW_THREADS = TILE_SIDE / TILE_PACK;
    fp8_shape shape = source.shape;
    unsigned number = count_tiles(shape) - 1 - turn;
    unsigned across = divide_up(shape.width, TILE_SIDE);
    place tile = {size_t{number / across} * TILE_SIDE, size_t{number % across} * TILE_SIDE};
    float largest = 0;
#pragma unroll 1
    for (uint2 inner = {threadIdx.x % ROW_THREADS * TILE_PACK, threadIdx.x / ROW_THREADS * QUAD};
         inner.y < TILE_SIDE; inner.y += TILE_THREADS / ROW_THREADS * QUAD) {
        if (tile.row + inner.y < shape.row_count && tile.column + inner.x < shape.width) {
            largest = write_patch(source, scale, tile, inner, staged_tiles, largest);
        }
    }
    __syncthreads();
#pragma unroll
    for (unsigned output = 0; output < Source::OUTPUTS; output++) {
        write_columns(source.destination_of(output, scale), shape, tile, staged_tiles[output]);
    }
    return largest;
}

template <typename Source>
__global__ void __launch_bounds__(TILE_THREADS, Source::BLOCKS_AT_ONCE)
    guess_kernel(Source source, tally *tally)
{
    take_turn_in_chain();
    report_largest(write_tile(source, *source.measured().scale, blockIdx.x), tally);
}

/* It lets no kernel start early: the next is cuBLASLt's, which makes no promise to wait for its
 * turn before it reads a scale. */
template <typename Source>
__global__ void __launch_bounds__(TILE_THREADS, Source::BLOCKS_AT_ONCE)
    settle_kernel(Source source, tally *tally)
{
    await_earlier_kernels();
    fp8_matrix matrix = source.measured();
    float scale = fp8_scale_for(__uint_as_float(tally->largest_bits), matrix.type);
    if (scale != *matrix.scale) {
        for (unsigned turn = blockIdx.x; turn < count_tiles(source.shape); turn += gridDim.x) {
            write_tile(source, scale, turn);
            __syncthreads();
        }
    }
    if (arrives_last(&tally->ticket, gridDim.x) && threadIdx.x == 0) {
        *matrix.scale = scale;
        tally->largest_bits = 0;
    }
}

template <typename Source> grid grid_of_tiles(size_t block_count)
{
    return {dim3(block_count), TILE_THREADS, Source::OUTPUTS * sizeof(staged_tile)};
}

/* After a kernel that has written these values by the scale in place, and reported the largest. */
template <typename Source> status settle(const Source &source, stream *stream, error *error)
{
    size_t block_count = std::min<size_t>(count_tiles(source.shape),
                                          multiprocessor_count(stream) * Source::BLOCKS_AT_ONCE);
    return launch_chained(settle_kernel<Source>, grid_of_tiles<Source>(block_count), stream, error,
                          source, tally_of(stream));
}

template <typename Source> status write_tiles(const Source &source, stream *stream, error *error)
{
    TRY(launch_chained(guess_kernel<Source>, grid_of_tiles<Source>(count_tiles(source.shape)),
                       stream, error, source, tally_of(stream)));
    return settle(source, stream, error);
}

inline status require_fp8_shape(fp8_shape shape, std::initializer_list<const void *> pointers,
                                error *error)
{
    if (shape.row_count % FP8_STEP != 0 || shape.width % FP8_STEP != 0 || !are_aligned(pointers)) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "FP8 needs aligned tensors whose sides are multiples of %d, and not %zu x %zu",
                    FP8_STEP, shape.row_count, shape.width);
    }
    return STATUS_OK;
}

/* What every source of one matrix has. */
struct single_source {
    static constexpr unsigned OUTPUTS = 1;
    static constexpr unsigned MEASURED = 1;
    static constexpr unsigned BLOCKS_AT_ONCE = 4;
    fp8_shape shape;
    fp8_matrix target;

    __device__ fp8_matrix measured() const
    {
        return target;
    }

    __device__ destination destination_of(unsigned, float scale) const
    {
        return destination_in(target, shape, 0, scale);
    }
};

/* A matrix as it is stored. */
template <typename Element> struct stored_source : single_source {
    using inputs = packed<Element, TILE_PACK>;
    const Element *elements;

    __device__ inputs read(place place) const
    {
        return load<TILE_PACK>(elements + place.row * shape.width + place.column);
    }

    __device__ void make(const inputs &pack, floats<TILE_PACK> *values) const
    {
        values[0] = widen(pack);
    }
};
