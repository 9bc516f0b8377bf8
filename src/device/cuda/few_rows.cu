/* The product of a few rows with a linear layer's weight, as in decoding a small batch.
 *
 * Its time is that of reading the weight once. A block takes 8 of the weight's rows, and its warps
 * share the depth. Packs go from memory straight to the tensor cores: the depth is then out of the
 * order that mma defines, but alike on both sides, which leaves a dot product as it is.
 *
 * The kernel is chained, and a block asks for its weights before it waits for its input. So memory
 * stays busy during the norms and the other small kernels between two products. */
#include "device/cuda/attention_ptx.cuh"
#include "device/cuda/chain.cuh"

namespace
{

constexpr unsigned TILE = 8; /* the most rows, and a block's columns */
constexpr unsigned PACK = 8;
constexpr unsigned ROW_LANES = WARP_THREADS / TILE;
constexpr unsigned WARP_DEPTH = ROW_LANES * PACK; /* that one load of a warp covers */
constexpr unsigned WARPS = 8;
constexpr unsigned TURNS = 8; /* loads of the weight that a thread has in flight */
constexpr unsigned BLOCKS_AT_ONCE = 3;
constexpr unsigned MOST_PREFETCH_BYTES = 12288; /* of each of the weight's rows */

/* Adds to this lane's two sums the products over TURNS x WARP_DEPTH of the depth, from `first` on.
 * `inputs` is NULL in the lanes of a row that the product does not have. */
template <typename Element>
__device__ void multiply_stretch(float (&sums)[2], const Element *inputs, const Element *weights,
                                 unsigned first, unsigned depth)
{
    uint4 weight_packs[TURNS] = {};
    uint4 input_packs[TURNS] = {};
#pragma unroll
    for (unsigned turn = 0; turn < TURNS; turn++) {
        unsigned step = first + turn * WARP_DEPTH;
        if (step < depth) {
            weight_packs[turn] = load_streaming<PACK>(weights + step).bits;
        }
        if (step < depth && inputs != nullptr) {
            input_packs[turn] = load<PACK>(inputs + step).bits;
        }
    }
    float unused[2] = {};
#pragma unroll
    for (unsigned turn = 0; turn < TURNS; turn++) {
        uint4 left = input_packs[turn];
        uint4 right = weight_packs[turn];
        const uint32_t rights[] = {right.x, right.y, right.z, right.w};
        using core = attention::tensor_core<Element>;
        core::multiply_add(sums, unused, {left.x, 0, left.y, 0}, rights);
        core::multiply_add(sums, unused, {left.z, 0, left.w, 0}, rights + 2);
    }
}

template <typename Element>
__global__ void __launch_bounds__(WARPS *WARP_THREADS, BLOCKS_AT_ONCE)
    few_rows_kernel(matmul_shape shape, matmul_args args)
{
    __shared__ float2 of_warp[WARPS][WARP_THREADS];
    unsigned warp = threadIdx.x / WARP_THREADS;
    unsigned lane = threadIdx.x % WARP_THREADS;
    unsigned row = lane / ROW_LANES; /* of the input, and of the block's weights */
    unsigned depth = shape.depth;
    size_t first_column = static_cast<size_t>(blockIdx.x) * TILE;
    const auto *weights = static_cast<const Element *>(args.right) + (first_column + row) * depth;
    const auto *inputs = static_cast<const Element *>(args.left) + row * matmul_left_stride(&shape);
    if (warp == 0 && lane % ROW_LANES == 0) {
        prefetch(weights, min(depth * static_cast<unsigned>(sizeof(Element)), MOST_PREFETCH_BYTES));
    }
    take_turn_in_chain();

    float sums[2] = {};
#pragma unroll 1
    for (unsigned start = warp * TURNS * WARP_DEPTH; start < depth;
         start += WARPS * TURNS * WARP_DEPTH) {
        multiply_stretch(sums, row < shape.rows ? inputs : nullptr, weights,
                         start + lane % ROW_LANES * PACK, depth);
    }
    of_warp[warp][lane] = make_float2(sums[0], sums[1]);
    __syncthreads();
    if (warp == 0 && row < shape.rows) {
        floats<2> total = {};
#pragma unroll
        for (unsigned other = 0; other < WARPS; other++) {
            total = total + same_bits<floats<2>>(of_warp[other][lane]);
        }
        auto *outputs = static_cast<Element *>(args.output) + row * matmul_output_stride(&shape);
        store(outputs + first_column + lane % ROW_LANES * 2, total);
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
    return shape->rows <= TILE && is_narrow && is_forward && has_packs;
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
    grid grid = {dim3(shape->columns / TILE), WARPS * WARP_THREADS, 0};
    return launch_chained(kernel, grid, stream, error, *shape, *args);
}
