/* GELU, by the error function and not by its approximation with tanh. */
#include "device/cuda/sweep.cuh"

namespace
{

constexpr float DENSITY_AT_ZERO = M_2_SQRTPI * M_SQRT1_2 / 2;

__device__ float normal_below(float x)
{
    return 0.5F + 0.5F * erff(x * static_cast<float>(M_SQRT1_2));
}

template <typename Element> struct gelu {
    static constexpr unsigned PACK = PACK_OF<Element>;
    static constexpr unsigned TURNS = 2;
    const Element *input;
    Element *output;

    template <unsigned Count> __device__ packed<Element, Count> read(size_t index) const
    {
        return load<Count>(input + index);
    }

    template <unsigned Count> __device__ void write(size_t index, packed<Element, Count> read) const
    {
        floats<Count> values = widen(read);
        floats<Count> weighed = tabulate<Count>(
            [&](unsigned offset) { return values.at[offset] * normal_below(values.at[offset]); });
        store(output + index, weighed);
    }
};

template <typename Element> struct gelu_gradient {
    static constexpr unsigned PACK = PACK_OF<Element>;
    static constexpr unsigned TURNS = 2;
    const Element *input;
    Element *gradient;

    template <unsigned Count> struct inputs {
        packed<Element, Count> values;
        packed<Element, Count> gradients;
    };

    template <unsigned Count> __device__ inputs<Count> read(size_t index) const
    {
        return {load<Count>(input + index), load<Count>(gradient + index)};
    }

    template <unsigned Count> __device__ void write(size_t index, inputs<Count> read) const
    {
        floats<Count> values = widen(read.values);
        floats<Count> gradients = widen(read.gradients);
        floats<Count> passed = tabulate<Count>([&](unsigned offset) {
            float x = values.at[offset];
            float density = DENSITY_AT_ZERO * expf(-0.5F * x * x);
            return gradients.at[offset] * (normal_below(x) + x * density);
        });
        store(gradient + index, passed);
    }
};

template <template <typename> class Operation>
status run(stream *stream, const gelu_args *args, error *error)
{
    TRY(require_packs("gelu", stream, args->width, {args->input, args->output}, error));
    return with_type(args->type, error, [&](auto element) {
        using Element = decltype(element);
        Operation<Element> operation = {static_cast<const Element *>(args->input),
                                        static_cast<Element *>(args->output)};
        return sweep(operation, args->row_count * args->width, 0, stream, error);
    });
}

} // namespace

status cuda_gelu_forward(stream *stream, const gelu_args *args, error *error)
{
    return run<gelu>(stream, args, error);
}

status cuda_gelu_backward(stream *stream, const gelu_args *args, error *error)
{
    return run<gelu_gradient>(stream, args, error);
}
