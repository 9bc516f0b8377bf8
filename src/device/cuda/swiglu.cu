/* SwiGLU, as a sweep over the elements of its output. */
#include "device/cuda/sweep.cuh"
#include "device/cuda/swiglu.cuh"

namespace
{

/* Where the gate of an output element is: each earlier row of the input is `width` longer. */
__device__ size_t gate_index(size_t index, size_t width)
{
    return index + index / width * width;
}

template <typename Element> struct forward_pass {
    static constexpr unsigned PACK = PACK_OF<Element>;
    static constexpr unsigned TURNS = 2;
    swiglu_forward_args args;

    template <unsigned Count> struct inputs {
        packed<Element, Count> gates;
        packed<Element, Count> values;
    };

    template <unsigned Count> __device__ inputs<Count> read(size_t index) const
    {
        const auto *gate = static_cast<const Element *>(args.input) + gate_index(index, args.width);
        return {load<Count>(gate), load<Count>(gate + args.width)};
    }

    template <unsigned Count> __device__ void write(size_t index, inputs<Count> input) const
    {
        store(static_cast<Element *>(args.output) + index,
              swiglu<Element>(widen(input.gates), widen(input.values)));
    }
};

template <typename Element> struct backward_pass {
    static constexpr unsigned PACK = PACK_OF<Element>;
    static constexpr unsigned TURNS = 1;
    swiglu_backward_args args;

    template <unsigned Count> struct inputs {
        Element *gate;
        packed<Element, Count> gates;
        packed<Element, Count> values;
        packed<Element, Count> gradients;
    };

    template <unsigned Count> __device__ inputs<Count> read(size_t index) const
    {
        auto *gate = static_cast<Element *>(args.input) + gate_index(index, args.width);
        return {gate, load<Count>(gate), load<Count>(gate + args.width),
                load<Count>(static_cast<const Element *>(args.output_gradient) + index)};
    }

    template <unsigned Count> __device__ void write(size_t index, inputs<Count> input) const
    {
        auto gradients = swiglu_backward<Element>(widen(input.gates), widen(input.values),
                                                  widen(input.gradients));
        store(input.gate, gradients.of_gates);
        store(input.gate + args.width, gradients.of_values);
        store(static_cast<Element *>(args.output_gradient) + index, gradients.output);
    }
};

} // namespace

status cuda_swiglu_forward(stream *stream, const swiglu_forward_args *args, error *error)
{
    TRY(require_packs("swiglu", stream, args->width, {args->input, args->output}, error));
    return with_fp32_or_bf16(args->type, error, [&](auto element) {
        forward_pass<decltype(element)> operation = {*args};
        return sweep(operation, args->row_count * args->width, 0, stream, error);
    });
}

status cuda_swiglu_backward(stream *stream, const swiglu_backward_args *args, error *error)
{
    TRY(require_packs("swiglu", stream, args->width, {args->input, args->output_gradient}, error));
    return with_fp32_or_bf16(args->type, error, [&](auto element) {
        backward_pass<decltype(element)> operation = {*args};
        return sweep(operation, args->row_count * args->width, 0, stream, error);
    });
}
