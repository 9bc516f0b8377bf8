/* Residual and RMSNorm whose results go to FP8, by rows and by columns.
 *
 * A norm needs whole rows, and a column must be written in whole sectors of 32 bytes. So a block
 * takes a band of 32 rows, four at a time, and gathers the band's codes in shared memory. Its
 * neighbours run at the same time, and fill the rest of each line while that is in the cache.
 *
 * Both kernels change the residual stream, so they cannot run again under another scale. The codes
 * are then made from what they stored. So are those of rows too wide for a band. */
#include "device/cuda/fp8_tiles.cuh"

namespace
{

using Element = __nv_bfloat16;
using quad = floats<QUAD>;

constexpr unsigned BAND_ROWS = 32;
constexpr unsigned TURNS = 2;
constexpr unsigned MOST_THREADS = 512;
constexpr unsigned MOST_BLOCKS_EACH = 4; /* multiprocessor, so that there are few partial sums */

__device__ unsigned column_of(unsigned turn)
{
    return (turn * blockDim.x + threadIdx.x) * QUAD;
}

/* Calls `visit(turn, column)` for each of this thread's quads that lies within the row. */
template <typename Visit> __device__ void for_each_quad(size_t width, Visit visit)
{
#pragma unroll
    for (unsigned turn = 0; turn < TURNS; turn++) {
        if (column_of(turn) < width) {
            visit(turn, column_of(turn));
        }
    }
}

/* Of four rows at once. Calls take turns in two tables, so one barrier is enough. */
__device__ quad block_sums(const quad &own, size_t first_row)
{
    __shared__ quad tables[2][MOST_THREADS / WARP_THREADS];
    quad *of_warp = tables[first_row / QUAD % 2];
    quad sums = tabulate<QUAD>([&](unsigned row) { return lanes_sum<WARP_THREADS>(own.at[row]); });
    if (threadIdx.x % WARP_THREADS == 0) {
        of_warp[threadIdx.x / WARP_THREADS] = sums;
    }
    __syncthreads();
    sums = {};
    for (unsigned warp = 0; warp < blockDim.x / WARP_THREADS; warp++) {
        sums = sums + of_warp[warp];
    }
    return sums;
}

/* The words of a band, as [four rows][column]. The padding parts the two halves of a column's
 * sector among the banks. */
__host__ __device__ size_t band_pitch(size_t width)
{
    return width + QUAD;
}

size_t band_bytes(size_t width)
{
    return BAND_ROWS * band_pitch(width);
}

struct band {
    fp8_shape shape;
    destination target;
    unsigned *staged;
    float largest;

    /* Takes four rows of four values. */
    __device__ void write(place corner, const quad (&values)[QUAD])
    {
        unsigned words[QUAD];
#pragma unroll
        for (unsigned row = 0; row < QUAD; row++) {
            largest = widen_range(largest, values[row]);
            words[row] = encode_quad(values[row].at, target);
            if (target.by_rows != nullptr) {
                size_t index = (corner.row + row) * shape.width + corner.column;
                *reinterpret_cast<unsigned *>(target.by_rows + index) = words[row];
            }
        }
        transpose_quads(words);
        unsigned line = corner.row % BAND_ROWS / QUAD;
        *reinterpret_cast<uint4 *>(staged + line * band_pitch(shape.width) + corner.column) =
            same_bits<uint4>(words);
    }

    /* Two lanes write each column. */
    __device__ void flush(size_t first_row) const
    {
        unsigned pitch = band_pitch(shape.width);
        size_t row = first_row + threadIdx.x % 2 * PACK_BYTES;
        const unsigned *words = staged + threadIdx.x % 2 * QUAD * pitch;
        __syncthreads();
        if (target.by_columns == nullptr || row >= shape.row_count) {
            return;
        }
#pragma unroll 4
        for (unsigned column = threadIdx.x / 2; column < shape.width; column += blockDim.x / 2) {
            __stwb(reinterpret_cast<uint4 *>(target.by_columns + column * shape.row_count + row),
                   uint4{words[column], words[pitch + column], words[2 * pitch + column],
                         words[3 * pitch + column]});
        }
    }
};

/* Calls `visit(band, first_row)` for each four rows of this block's bands. It has a barrier before
 * it writes, so the band before has been flushed by then. */
template <typename Visit>
__device__ void for_each_four_rows(fp8_shape shape, const fp8_matrix &matrix, tally *tally,
                                   Visit visit)
{
    extern __shared__ uint4 staged_band[];
    band band = {shape, destination_in(matrix, shape, 0, *matrix.scale),
                 reinterpret_cast<unsigned *>(staged_band), 0};
    for (size_t first = size_t{blockIdx.x} * BAND_ROWS; first < shape.row_count;
         first += size_t{gridDim.x} * BAND_ROWS) {
#pragma unroll 1
        for (size_t row = first; row < min(first + BAND_ROWS, shape.row_count); row += QUAD) {
            visit(band, row);
        }
        band.flush(first);
    }
    report_largest(band.largest, tally);
}

struct row_weights {
    quad of_turn[TURNS];
};

__device__ row_weights read_weights(const float *weight, size_t width)
{
    row_weights weights = {};
    for_each_quad(width, [&](unsigned turn, unsigned column) {
        weights.of_turn[turn] = widen(load<QUAD>(weight + column));
    });
    return weights;
}

__device__ void forward_rows(const norm_forward_args &args, const row_weights &weights, band &band,
                             size_t first_row)
{
    packed<float, QUAD> residuals[TURNS][QUAD] = {};
    packed<Element, QUAD> branches[TURNS][QUAD] = {};
    for_each_quad(args.width, [&](unsigned turn, unsigned column) {
#pragma unroll
        for (unsigned row = 0; row < QUAD; row++) {
            size_t index = (first_row + row) * args.width + column;
            residuals[turn][row] = load<QUAD>(args.residual + index);
            if (args.branch != nullptr) {
                branches[turn][row] = load<QUAD>(static_cast<const Element *>(args.branch) + index);
            }
        }
    });
    quad sums[TURNS][QUAD];
    quad squares = {};
#pragma unroll
    for (unsigned index = 0; index < TURNS * QUAD; index++) {
        unsigned turn = index / QUAD;
        unsigned row = index % QUAD;
        sums[turn][row] = widen(residuals[turn][row]) + widen(branches[turn][row]);
        squares.at[row] += dot(sums[turn][row], sums[turn][row]);
    }
    squares = block_sums(squares, first_row);
    quad scales = tabulate<QUAD>([&](unsigned row) {
        return reciprocal_root<float>(squares.at[row] / args.width + args.epsilon);
    });
    if (threadIdx.x == 0) {
        store(args.scales + first_row, scales);
    }
    for_each_quad(args.width, [&](unsigned turn, unsigned column) {
        quad outputs[QUAD];
#pragma unroll
        for (unsigned row = 0; row < QUAD; row++) {
            size_t index = (first_row + row) * args.width + column;
            quad normalised = sums[turn][row] * scales.at[row];
            if (args.sum != nullptr) {
                store(args.sum + index, sums[turn][row]);
            }
            store(static_cast<Element *>(args.normalised) + index, normalised);
            outputs[row] = widen(narrow<Element>(normalised)) * weights.of_turn[turn];
        }
        band.write({first_row, column}, outputs);
    });
}

__global__ void __launch_bounds__(MOST_THREADS, 1)
    forward_kernel(fp8_norm_forward_args args, tally *tally)
{
    take_turn_in_chain();
    row_weights weights = read_weights(args.norm.weight, args.norm.width);
    for_each_four_rows(
        {args.norm.row_count, args.norm.width}, args.output, tally,
        [&](band &band, size_t row) { forward_rows(args.norm, weights, band, row); });
}

/* The formula is in norm.cu. */
__device__ void backward_rows(const norm_backward_args &args, const row_weights &weights,
                              row_weights &weight_sums, band &band, size_t first_row)
{
    packed<Element, QUAD> normalised[TURNS][QUAD] = {};
    packed<Element, QUAD> incoming[TURNS][QUAD] = {};
    packed<float, QUAD> earlier[TURNS][QUAD] = {};
    quad scales = widen(load<QUAD>(args.scales + first_row));
    for_each_quad(args.width, [&](unsigned turn, unsigned column) {
#pragma unroll
        for (unsigned row = 0; row < QUAD; row++) {
            size_t index = (first_row + row) * args.width + column;
            normalised[turn][row] =
                load<QUAD>(static_cast<const Element *>(args.normalised) + index);
            incoming[turn][row] =
                load<QUAD>(static_cast<const Element *>(args.output_gradient) + index);
            if (!args.is_first) {
                earlier[turn][row] = load<QUAD>(args.residual_gradient + index);
            }
        }
    });
    quad products = {};
#pragma unroll
    for (unsigned index = 0; index < TURNS * QUAD; index++) {
        unsigned turn = index / QUAD;
        unsigned row = index % QUAD;
        quad terms = widen(incoming[turn][row]) * widen(normalised[turn][row]);
        products.at[row] += dot(terms, weights.of_turn[turn]);
        weight_sums.of_turn[turn] = weight_sums.of_turn[turn] + terms;
    }
    quad projections = block_sums(products, first_row) * (1.0F / args.width);
    for_each_quad(args.width, [&](unsigned turn, unsigned column) {
        quad gradients[QUAD];
#pragma unroll
        for (unsigned row = 0; row < QUAD; row++) {
            quad through = widen(incoming[turn][row]) * weights.of_turn[turn] -
                           widen(normalised[turn][row]) * projections.at[row];
            gradients[row] = widen(earlier[turn][row]) + through * scales.at[row];
            store(args.residual_gradient + (first_row + row) * args.width + column, gradients[row]);
        }
        band.write({first_row, column}, gradients);
    });
}

__global__ void __launch_bounds__(MOST_THREADS, 1)
    backward_kernel(fp8_norm_backward_args args, tally *tally, float *partial_sums)
{
    take_turn_in_chain();
    size_t width = args.norm.width;
    row_weights weights = read_weights(args.norm.weight, width);
    row_weights sums = {};
    for_each_four_rows(
        {args.norm.row_count, width}, args.branch_gradient, tally,
        [&](band &band, size_t row) { backward_rows(args.norm, weights, sums, band, row); });
    for_each_quad(width, [&](unsigned turn, unsigned column) {
        store(partial_sums + blockIdx.x * width + column, sums.of_turn[turn]);
    });
}

struct weighted_source : single_source {
    const Element *normalised;
    const float *weight;

    struct inputs {
        packed<Element, TILE_PACK> normalised;
        packed<float, TILE_PACK> weights;
    };

    __device__ inputs read(place place) const
    {
        return {load<TILE_PACK>(normalised + place.row * shape.width + place.column),
                load<TILE_PACK>(weight + place.column)};
    }

    __device__ void make(const inputs &pack, floats<TILE_PACK> *values) const
    {
        values[0] = widen(pack.normalised) * widen(pack.weights);
    }
};

/* Up to a width of 4096 on Hopper, and of about 3000 on sm_89, which has less shared memory. */
bool fits_band(const stream *stream, size_t width)
{
    constexpr size_t OTHER_BYTES = 1024;
    int most_bytes = 0;
    cudaDeviceGetAttribute(&most_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                           stream->device->request.ordinal);
    return width <= MOST_THREADS * TURNS * QUAD &&
           band_bytes(width) + OTHER_BYTES <= static_cast<size_t>(most_bytes);
}

grid grid_of_bands(const stream *stream, fp8_shape shape)
{
    size_t band_count = divide_up(shape.row_count, BAND_ROWS);
    size_t bands_each = divide_up(band_count, multiprocessor_count(stream) * MOST_BLOCKS_EACH);
    return {dim3(divide_up(band_count, bands_each)),
            block_threads_for(divide_up(shape.width, TURNS * QUAD), MOST_THREADS),
            band_bytes(shape.width)};
}

} // namespace

status cuda_fp8_norm_forward(stream *stream, const fp8_norm_forward_args *args, error *error)
{
    const norm_forward_args *norm = &args->norm;
    fp8_shape shape = {norm->row_count, norm->width};
    TRY(require_fp8_shape(shape,
                          {norm->weight, norm->residual, norm->branch, norm->sum, norm->normalised,
                           norm->scales, args->output.by_rows, args->output.by_columns},
                          error));
    weighted_source stored = {
        {shape, args->output}, static_cast<const Element *>(norm->normalised), norm->weight};
    if (!fits_band(stream, shape.width)) {
        TRY(cuda_norm_forward(stream, norm, error));
        return write_tiles(stored, stream, error);
    }
    TRY(launch_chained(forward_kernel, grid_of_bands(stream, shape), stream, error, *args,
                       tally_of(stream)));
    return settle(stored, stream, error);
}

status cuda_fp8_norm_backward(stream *stream, const fp8_norm_backward_args *args, error *error)
{
    const norm_backward_args *norm = &args->norm;
    const fp8_matrix &target = args->branch_gradient;
    fp8_shape shape = {norm->row_count, norm->width};
    TRY(require_fp8_shape(shape,
                          {norm->weight, norm->normalised, norm->scales, norm->output_gradient,
                           norm->residual_gradient, target.by_rows, target.by_columns},
                          error));
    stored_source<float> stored = {{shape, target}, norm->residual_gradient};
    if (!fits_band(stream, shape.width)) {
        TRY(cuda_norm_backward(stream, norm, error));
        return write_tiles(stored, stream, error);
    }
    grid grid = grid_of_bands(stream, shape);
    float *partial_sums = workspace_of<float>(stream);
    TRY(launch_chained(backward_kernel, grid, stream, error, *args, tally_of(stream),
                       partial_sums));
    TRY(settle(stored, stream, error));
    if (norm->weight_gradient == nullptr) {
        return STATUS_OK;
    }
    return cuda_add_partial_sums(stream, norm->weight_gradient, partial_sums, grid.blocks.x,
                                 shape.width, error);
}
