/* SwiGLU as a source of FP8 tiles. It leaves its inputs as they are, so it can be run again. */
#include "device/cuda/fp8_tiles.cuh"
#include "device/cuda/swiglu.cuh"

namespace
{

using Element = __nv_bfloat16;
using values = floats<TILE_PACK>;

struct gated_pack {
    packed<Element, TILE_PACK> gates;
    packed<Element, TILE_PACK> values;
};

__device__ gated_pack read_gated(const void *input, size_t width, place place)
{
    const auto *gate = static_cast<const Element *>(input) + place.row * 2 * width + place.column;
    return {load<TILE_PACK>(gate), load<TILE_PACK>(gate + width)};
}

struct forward_source : single_source {
    static constexpr unsigned BLOCKS_AT_ONCE = 3;
    using inputs = gated_pack;
    const void *input;

    __device__ inputs read(place place) const
    {
        return read_gated(input, shape.width, place);
    }

    __device__ void make(const inputs &pack, values *made) const
    {
        made[0] = swiglu<Element>(widen(pack.gates), widen(pack.values));
    }
};

/* Its outputs are the gradients of the gates and of the values, and the rebuilt output. */
struct backward_source {
    static constexpr unsigned OUTPUTS = 3;
    static constexpr unsigned MEASURED = 2;
    static constexpr unsigned BLOCKS_AT_ONCE = 2;
    fp8_shape shape;
    fp8_swiglu_backward_args args;

    struct inputs {
        gated_pack gated;
        packed<Element, TILE_PACK> gradients;
    };

    __device__ fp8_matrix measured() const
    {
        return args.input_gradient;
    }

    __device__ destination destination_of(unsigned output, float scale) const
    {
        return output < MEASURED
                   ? destination_in(args.input_gradient, {shape.row_count, 2 * shape.width},
                                    output * shape.width, scale)
                   : destination_in(args.output, shape, 0, __ldg(args.output.scale));
    }

    __device__ inputs read(place place) const
    {
        const auto *gradient = static_cast<const Element *>(args.output_gradient);
        return {read_gated(args.input, shape.width, place),
                load<TILE_PACK>(gradient + place.row * shape.width + place.column)};
    }

    __device__ void make(const inputs &pack, values *made) const
    {
        auto gradients = swiglu_backward<Element>(widen(pack.gated.gates), widen(pack.gated.values),
                                                  widen(pack.gradients));
        made[0] = gradients.of_gates;
        made[1] = gradients.of_values;
        made[2] = gradients.output;
    }
};

} // namespace

status cuda_fp8_swiglu_forward(stream *stream, const fp8_swiglu_forward_args *args, error *error)
{
    fp8_shape shape = {args->row_count, args->width};
    TRY(require_fp8_shape(shape, {args->input, args->output.by_rows, args->output.by_columns},
                          error));
    return write_tiles(forward_source{{shape, args->output}, args->input}, stream, error);
}

status cuda_fp8_swiglu_backward(stream *stream, const fp8_swiglu_backward_args *args, error *error)
{
    fp8_shape shape = {args->row_count, args->width};
    TRY(require_fp8_shape(shape,
                          {args->input, args->output_gradient, args->input_gradient.by_rows,
                           args->input_gradient.by_columns, args->output.by_rows,
                           args->output.by_columns},
                          error));
    return write_tiles(backward_source{shape, *args}, stream, error);
}
