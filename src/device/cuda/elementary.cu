/* The elementary family. Its kernels are built like the fused ones, so that what a comparison of
 * the two shows is the cost of the passes through memory. */
#include "device/cuda/dropout.cuh"
#include "device/cuda/logits.cuh"
#include "device/cuda/sweep.cuh"

namespace
{

template <typename Element, typename Right> struct pointwise_pass {
    static constexpr unsigned PACK = PACK_OF<Element, Right>;
    static constexpr unsigned TURNS = 2;
    pointwise_args args;

    template <unsigned Count> struct inputs {
        Element *target;
        packed<Element, Count> left;
        packed<Right, Count> right;
    };

    template <unsigned Count> __device__ inputs<Count> read(size_t index) const
    {
        size_t row = index / args.width;
        size_t column = index - row * args.width;
        auto place = [&](const strided &matrix) { return row * matrix.stride + column; };
        inputs<Count> input = {};
        input.target = static_cast<Element *>(args.target.elements) + place(args.target);
        input.left =
            load<Count>(static_cast<const Element *>(args.left.elements) + place(args.left));
        if (args.function != POINTWISE_SILU) {
            input.right =
                load<Count>(static_cast<const Right *>(args.right.elements) + place(args.right));
        }
        return input;
    }

    template <unsigned Count>
    __device__ floats<Count> apply(const floats<Count> &left, const floats<Count> &right) const
    {
        if (args.function == POINTWISE_ADD) {
            return left + right;
        }
        if (args.function == POINTWISE_MULTIPLY) {
            return left * right;
        }
        return tabulate<Count>([&](unsigned offset) {
            float opening = reciprocal<Element>(1 + exponential<Element>(-left.at[offset]));
            float silu = left.at[offset] * opening;
            float slope = opening + silu * (1 - opening);
            return args.function == POINTWISE_SILU ? silu : right.at[offset] * slope;
        });
    }

    template <unsigned Count> __device__ void write(size_t, inputs<Count> input) const
    {
        store(input.target, apply(widen(input.left), widen(input.right)));
    }
};

template <typename Element> struct dropout_pass {
    static constexpr unsigned PACK = PACK_OF<Element>;
    static constexpr unsigned TURNS = 4;
    dropout_args args;

    template <unsigned Count> struct inputs {
        packed<Element, Count> values;
        uint64_t key;
    };

    template <unsigned Count> __device__ inputs<Count> read(size_t index) const
    {
        return {load<Count>(static_cast<const Element *>(args.source) + index),
                load_key(args.dropout)};
    }

    template <unsigned Count> __device__ void write(size_t index, inputs<Count> input) const
    {
        store(static_cast<Element *>(args.target) + index,
              drop(widen(input.values), args.dropout, input.key, index));
    }
};

struct clip_pass {
    static constexpr unsigned PACK = PACK_OF<float>;
    static constexpr unsigned TURNS = 4;
    clip_args args;

    template <unsigned Count> struct inputs {
        packed<float, Count> gradients;
        float factor;
    };

    template <unsigned Count> __device__ inputs<Count> read(size_t index) const
    {
        return {load<Count>(args.gradient + index), adamw_clip_factor(args.step)};
    }

    template <unsigned Count> __device__ void write(size_t index, inputs<Count> input) const
    {
        store(args.clipped + index, widen(input.gradients) * input.factor);
        if (index == 0) {
            adamw_step_once_clipped(args.step, args.clipped_step);
        }
    }
};

/* A block takes a row of the vocabulary: by packs of `Count`, which divides the width. */
constexpr unsigned ROW_THREADS = 1024;
constexpr unsigned ROW_PACK = PACK_OF<float>;

template <unsigned Count, typename Element, typename Use>
__device__ void read_row(const Element *row, size_t width, Use use)
{
    for_each_pack<Element, Count>(
        0, width, [&](size_t column) { return load<Count>(row + column); },
        [&](size_t column, packed<Element, Count> pack) { use(column, widen(pack)); });
}

template <typename Element, unsigned Count>
__global__ void __launch_bounds__(ROW_THREADS) log_softmax_kernel(log_softmax_args args)
{
    size_t start = blockIdx.x * args.width;
    const Element *logits = static_cast<const Element *>(args.logits) + start;
    normaliser<float> softmax;
    read_row<Count>(logits, args.width, [&](size_t, floats<Count> values) { softmax.add(values); });
    softmax.merge_block();
    float log_sum = logf(softmax.sum);
    read_row<Count>(logits, args.width, [&](size_t column, floats<Count> values) {
        store(args.log_probabilities + start + column, (values - softmax.maximum) - log_sum);
    });
}

template <unsigned Count>
__global__ void __launch_bounds__(ROW_THREADS) log_loss_kernel(log_loss_args args)
{
    const float *values = args.log_probabilities + blockIdx.x * args.width;
    int32_t target = args.targets[blockIdx.x];
    float loss = 0;
    if (target >= 0) {
        loss = static_cast<size_t>(target) < args.width ? -values[target] : NAN;
    }
    float smoothed = loss;
    if (target >= 0 && args.smoothing != 0 && args.smoothed_losses != nullptr) {
        float sum = 0;
        read_row<Count>(values, args.width,
                        [&](size_t, floats<Count> pack) { sum += sum_of(pack); });
        smoothed = (1 - args.smoothing) * loss - args.smoothing * (block_sum(sum) / args.width);
    }
    if (threadIdx.x == 0) {
        args.losses[blockIdx.x] = loss;
        if (args.smoothed_losses != nullptr) {
            args.smoothed_losses[blockIdx.x] = smoothed;
        }
    }
}

template <typename Element, unsigned Count>
__global__ void __launch_bounds__(ROW_THREADS) log_loss_gradient_kernel(log_loss_args args)
{
    size_t start = blockIdx.x * args.width;
    Element *gradient = static_cast<Element *>(args.gradient) + start;
    int32_t target = args.targets[blockIdx.x];
    if (target < 0 || static_cast<size_t>(target) >= args.width) {
        for (size_t column = threadIdx.x * Count; column < args.width;
             column += blockDim.x * Count) {
            store(gradient + column, floats<Count>{});
        }
        return;
    }
    float weight = args.weights[blockIdx.x];
    float share = args.smoothing / args.width;
    const float *values = args.log_probabilities + start;
    float at_target = expm1f(values[target]) - (share - args.smoothing);
    read_row<Count>(values, args.width, [&](size_t column, floats<Count> pack) {
        floats<Count> slopes = tabulate<Count>([&](unsigned offset) {
            bool is_target = column + offset == static_cast<size_t>(target);
            return is_target ? at_target : exponential<Element>(pack.at[offset]) - share;
        });
        store(gradient + column, slopes * weight);
    });
}

/* Launches `by_packs` if every row of both matrices starts a pack, and else `by_elements`. */
template <typename Arguments>
status launch_rows(void (*by_packs)(Arguments), void (*by_elements)(Arguments),
                   const Arguments &args, const void *typed, stream *stream, error *error)
{
    bool has_packs = args.width % ROW_PACK == 0 && are_aligned({typed, args.log_probabilities});
    unsigned threads =
        block_threads_for(divide_up(args.width, ROW_PACK * BATCH_PACKS), ROW_THREADS);
    return launch(has_packs ? by_packs : by_elements,
                  {static_cast<unsigned>(args.row_count), threads, 0}, stream, error, args);
}

status pointwise(stream *stream, const pointwise_args *args, error *error)
{
    TRY(require_packs("pointwise", stream, args->width,
                      {args->target.elements, args->left.elements, args->right.elements}, error));
    if ((args->target.stride | args->left.stride | args->right.stride) % PACK_OF<__half> != 0) {
        return FAIL(error, STATUS_UNSUPPORTED, "pointwise needs its rows aligned to %u bytes",
                    PACK_BYTES);
    }
    return with_type(args->type, error, [&](auto element) {
        return with_type(args->right_type, error, [&](auto right) {
            pointwise_pass<decltype(element), decltype(right)> operation = {*args};
            return sweep(operation, args->row_count * args->width, 0, stream, error);
        });
    });
}

/* A pack must start one of the dropout's words, so unaligned tensors go element by element. */
status drop_elements(stream *stream, const dropout_args *args, error *error)
{
    size_t head = are_aligned({args->target, args->source}) ? 0 : args->count;
    return with_type(args->type, error, [&](auto element) {
        return sweep(dropout_pass<decltype(element)>{*args}, args->count, head, stream, error);
    });
}

status log_softmax(stream *stream, const log_softmax_args *args, error *error)
{
    return with_type(args->type, error, [&](auto element) {
        using Element = decltype(element);
        return launch_rows(log_softmax_kernel<Element, ROW_PACK>, log_softmax_kernel<Element, 1>,
                           *args, args->logits, stream, error);
    });
}

status log_loss(stream *stream, const log_loss_args *args, error *error)
{
    return launch_rows(log_loss_kernel<ROW_PACK>, log_loss_kernel<1>, *args, nullptr, stream,
                       error);
}

status log_loss_gradient(stream *stream, const log_loss_args *args, error *error)
{
    return with_type(args->type, error, [&](auto element) {
        using Element = decltype(element);
        return launch_rows(log_loss_gradient_kernel<Element, ROW_PACK>,
                           log_loss_gradient_kernel<Element, 1>, *args, args->gradient, stream,
                           error);
    });
}

status clip(stream *stream, const clip_args *args, error *error)
{
    size_t head = shared_head<clip_pass::PACK>(args->count, args->clipped, args->gradient);
    return sweep(clip_pass{*args}, args->count, head, stream, error);
}

} // namespace

extern "C" const elementary_ops cuda_elementary_ops = {
    pointwise, drop_elements, log_softmax, log_loss, log_loss_gradient, clip,
};
