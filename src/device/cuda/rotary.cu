/* RMSNorm and rotation of query and key heads, forward and backward.
 *
 * A team of neighbouring lanes holds a head, a pack each, so the norm's sum and the exchange with
 * the other half of the head are shuffles. A team takes a group of four heads of one row at a time:
 * their loads are in flight together, and they share the row's angles, which take twice the bytes
 * of a head in bf16.
 *
 * A block does its share of the queries and then its share of the keys. So a thread has one weight
 * and one sum for the weight's gradient at a time, always of the same elements.
 *
 * Shuffles need the whole warp, so a team with no head left computes on zeros and stores nothing.
 */
#include "device/cuda/chain.cuh"

namespace
{

constexpr unsigned BLOCK_THREADS = 256;
constexpr unsigned GROUP_HEADS = 4;

/* On a multiprocessor: as many as leave registers for a whole group. */
constexpr unsigned FORWARD_BLOCKS_AT_ONCE = 3;
constexpr unsigned BACKWARD_BLOCKS_AT_ONCE = 2;

enum head_kind {
    QUERIES,
    KEYS,
    HEAD_KIND_COUNT,
};

template <typename Type, unsigned HeadSize> struct team {
    using Element = Type;
    static constexpr unsigned HEAD_SIZE = HeadSize;
    static constexpr unsigned PACK = PACK_OF<Element>;
    static constexpr unsigned LANES = HEAD_SIZE / PACK;
    static constexpr unsigned PER_BLOCK = BLOCK_THREADS / LANES;
    using values = floats<PACK>;

    /* Of this thread's pack, within the head. */
    __device__ static unsigned offset()
    {
        return threadIdx.x % LANES * PACK;
    }

    __device__ static float mean_product(const values &left, const values &right)
    {
        return lanes_sum<LANES>(dot(left, right)) * (1.0F / HEAD_SIZE);
    }

    __device__ static float norm_scale(const values &head, float epsilon)
    {
        return reciprocal_root<Element>(mean_product(head, head) + epsilon);
    }

    /* The elements that are half a head away. */
    __device__ static values partners(const values &own)
    {
        return tabulate<PACK>(
            [&](unsigned index) { return __shfl_xor_sync(WHOLE_WARP, own.at[index], LANES / 2); });
    }
};

/* The sines are negated in the first half of the head, so that in both halves
 * rotated = own * cosines + partners * sines. */
template <typename Team> struct rotation {
    typename Team::values cosines;
    typename Team::values sines;
};

template <typename Team>
__device__ rotation<Team> rotation_of(const rotary_shape &shape, size_t row)
{
    constexpr unsigned HALF = Team::HEAD_SIZE / 2;
    size_t position = shape.positions[row];
    const float *cosines = shape.angles + position * Team::HEAD_SIZE + Team::offset() % HALF;
    return {widen(load<Team::PACK>(cosines)),
            widen(load<Team::PACK>(cosines + HALF)) * (Team::offset() < HALF ? -1.0F : 1.0F)};
}

template <typename Team>
__device__ typename Team::values weights_of(const rotary_shape &shape, unsigned kind)
{
    const float *weight = kind == QUERIES ? shape.query_weight : shape.key_weight;
    return weight != nullptr ? widen(load<Team::PACK>(weight + Team::offset()))
                             : typename Team::values{};
}

struct group {
    size_t row;
    unsigned column;     /* of this thread's pack in the first head */
    unsigned head_count; /* 0 for an idle team */
};

/* Calls `visit(group)` for this team's groups, equally often in all threads of the block. */
template <typename Team, typename Visit>
__device__ void for_each_group(const rotary_shape &shape, unsigned kind, Visit visit)
{
    unsigned heads = kind == QUERIES ? shape.query_heads : shape.key_heads;
    unsigned heads_before = kind == QUERIES ? 0 : shape.query_heads;
    size_t row_groups = divide_up(heads, GROUP_HEADS);
    size_t group_count = shape.row_count * row_groups;
#pragma unroll 1
    for (size_t first = static_cast<size_t>(blockIdx.x) * Team::PER_BLOCK; first < group_count;
         first += static_cast<size_t>(gridDim.x) * Team::PER_BLOCK) {
        size_t number = first + threadIdx.x / Team::LANES;
        bool is_idle = number >= group_count;
        size_t row = number / row_groups;
        unsigned head = (number - row * row_groups) * GROUP_HEADS;
        visit(group{is_idle ? 0 : row, (heads_before + head) * Team::HEAD_SIZE + Team::offset(),
                    is_idle ? 0 : min(heads - head, GROUP_HEADS)});
    }
}

template <typename Team> struct group_packs {
    packed<typename Team::Element, Team::PACK> of_head[GROUP_HEADS];
};

template <typename Team>
__device__ group_packs<Team> read_group(const void *matrix, size_t stride, group group)
{
    const auto *first =
        static_cast<const typename Team::Element *>(matrix) + group.row * stride + group.column;
    group_packs<Team> packs = {};
#pragma unroll
    for (unsigned head = 0; head < GROUP_HEADS; head++) {
        if (head < group.head_count) {
            packs.of_head[head] = load<Team::PACK>(first + head * Team::HEAD_SIZE);
        }
    }
    return packs;
}

template <typename Team>
__device__ void write_head(void *matrix, size_t stride, group group, unsigned head,
                           const typename Team::values &values)
{
    auto *first = static_cast<typename Team::Element *>(matrix) + group.row * stride + group.column;
    if (head < group.head_count) {
        store(first + head * Team::HEAD_SIZE, values);
    }
}

template <typename Team>
__global__ void __launch_bounds__(BLOCK_THREADS, FORWARD_BLOCKS_AT_ONCE)
    rotary_forward_kernel(rotary_forward_args args)
{
    const rotary_shape &shape = args.shape;
    take_turn_in_chain();
#pragma unroll 1
    for (unsigned kind = blockIdx.y; kind < HEAD_KIND_COUNT; kind += gridDim.y) {
        auto weights = weights_of<Team>(shape, kind);
        for_each_group<Team>(shape, kind, [&](group group) {
            auto inputs = read_group<Team>(args.input, args.input_stride, group);
            auto turn = rotation_of<Team>(shape, group.row);
#pragma unroll
            for (unsigned head = 0; head < GROUP_HEADS; head++) {
                auto values = widen(inputs.of_head[head]);
                if (shape.query_weight != nullptr) {
                    values = values * Team::norm_scale(values, shape.epsilon) * weights;
                }
                write_head<Team>(args.output, args.output_stride, group, head,
                                 values * turn.cosines + Team::partners(values) * turn.sines);
            }
        });
    }
}

template <typename Team>
__device__ void backward_group(const rotary_backward_args &args, group group,
                               const typename Team::values &weights,
                               typename Team::values &weight_sums)
{
    bool has_norm = args.shape.query_weight != nullptr;
    auto incoming = read_group<Team>(args.gradient, args.stride, group);
    auto inputs = has_norm ? read_group<Team>(args.input, args.stride, group) : group_packs<Team>{};
    auto turn = rotation_of<Team>(args.shape, group.row);
#pragma unroll
    for (unsigned head = 0; head < GROUP_HEADS; head++) {
        auto gradients = widen(incoming.of_head[head]);
        gradients = gradients * turn.cosines - Team::partners(gradients) * turn.sines;
        if (has_norm) {
            auto values = widen(inputs.of_head[head]);
            float scale = Team::norm_scale(values, args.shape.epsilon);
            auto normalised = values * scale;
            if (head < group.head_count) {
                weight_sums = weight_sums + gradients * normalised;
            }
            gradients = gradients * weights;
            float projection = Team::mean_product(gradients, normalised);
            gradients = (gradients - normalised * projection) * scale;
        }
        write_head<Team>(args.gradient, args.stride, group, head, gradients);
    }
}

/* Adds up the sums of the block's teams into one row of HEAD_SIZE. */
template <typename Team>
__device__ void write_block_sums(float *row, const typename Team::values &own_sums)
{
    __shared__ __align__(PACK_BYTES) float of_team[Team::PER_BLOCK][Team::HEAD_SIZE];
    __syncthreads(); /* the previous call's sums have been read */
    store_anywhere(&of_team[threadIdx.x / Team::LANES][Team::offset()], narrow<float>(own_sums));
    __syncthreads();
    if (threadIdx.x < Team::HEAD_SIZE) {
        float sum = 0;
        for (unsigned other = 0; other < Team::PER_BLOCK; other++) {
            sum += of_team[other][threadIdx.x];
        }
        row[threadIdx.x] = sum;
    }
}

/* `partial_sums` is [kind][block][HEAD_SIZE]. Only as many blocks run as fit at once, so that there
 * are few of them. */
template <typename Team>
__global__ void __launch_bounds__(BLOCK_THREADS, BACKWARD_BLOCKS_AT_ONCE)
    rotary_backward_kernel(rotary_backward_args args, float *partial_sums)
{
#pragma unroll 1
    for (unsigned kind = 0; kind < HEAD_KIND_COUNT; kind++) {
        auto weights = weights_of<Team>(args.shape, kind);
        typename Team::values sums = {};
        for_each_group<Team>(args.shape, kind, [&](group group) {
            backward_group<Team>(args, group, weights, sums);
        });
        write_block_sums<Team>(partial_sums + (kind * gridDim.x + blockIdx.x) * Team::HEAD_SIZE,
                               sums);
    }
}

/* Enough for each team to have at most one group of either kind. */
template <typename Team> size_t blocks_for(const rotary_shape &shape)
{
    size_t row_groups = divide_up(std::max(shape.query_heads, shape.key_heads), GROUP_HEADS);
    return divide_up(shape.row_count * row_groups, Team::PER_BLOCK);
}

template <typename Team>
status backward(stream *stream, const rotary_backward_args *args, error *error)
{
    unsigned blocks = std::min(blocks_for<Team>(args->shape),
                               multiprocessor_count(stream) * BACKWARD_BLOCKS_AT_ONCE);
    float *partial_sums = workspace_of<float>(stream);
    TRY(launch(rotary_backward_kernel<Team>, {blocks, BLOCK_THREADS, 0}, stream, error, *args,
               partial_sums));
    for (float *gradient : {args->query_weight_gradient, args->key_weight_gradient}) {
        if (gradient != nullptr && args->shape.query_weight != nullptr) {
            TRY(cuda_add_partial_sums(stream, gradient, partial_sums, blocks, Team::HEAD_SIZE,
                                      error));
        }
        partial_sums += blocks * Team::HEAD_SIZE;
    }
    return STATUS_OK;
}

/* Calls `run` with a value of the team type for this shape. */
template <typename Run> status with_team(const rotary_shape &shape, error *error, Run run)
{
    return with_fp32_or_bf16(shape.type, error, [&](auto element) {
        switch (shape.head_size) {
        case 32:
            return run(team<decltype(element), 32>{});
        case 64:
            return run(team<decltype(element), 64>{});
        case 128:
            return run(team<decltype(element), 128>{});
        default:
            return FAIL(error, STATUS_UNSUPPORTED,
                        "the CUDA kernels take heads of 32, 64 or 128 elements, and not %zu",
                        shape.head_size);
        }
    });
}

status require_aligned(const rotary_shape &shape, const void *matrix, size_t stride, error *error)
{
    if (are_aligned({shape.query_weight, shape.key_weight, shape.angles, matrix}) &&
        stride * element_size(shape.type) % PACK_BYTES == 0) {
        return STATUS_OK;
    }
    return FAIL(error, STATUS_UNSUPPORTED, "rotary needs its tensors and rows aligned to %u bytes",
                PACK_BYTES);
}

} // namespace

status cuda_rotary_forward(stream *stream, const rotary_forward_args *args, error *error)
{
    TRY(require_aligned(args->shape, args->input, args->input_stride, error));
    TRY(require_aligned(args->shape, args->output, args->output_stride, error));
    return with_team(args->shape, error, [&](auto team) {
        using Team = decltype(team);
        size_t blocks = blocks_for<Team>(args->shape);
        /* Where multiprocessors are idle, the keys do not wait for the queries. */
        unsigned kinds_abreast = blocks < multiprocessor_count(stream) ? HEAD_KIND_COUNT : 1;
        grid grid = {dim3(blocks, kinds_abreast), BLOCK_THREADS, 0};
        return launch_chained(rotary_forward_kernel<Team>, grid, stream, error, *args);
    });
}

status cuda_rotary_backward(stream *stream, const rotary_backward_args *args, error *error)
{
    TRY(require_aligned(args->shape, args->input, args->stride, error));
    TRY(require_aligned(args->shape, args->gradient, args->stride, error));
    return with_team(args->shape, error,
                     [&](auto team) { return backward<decltype(team)>(stream, args, error); });
}
