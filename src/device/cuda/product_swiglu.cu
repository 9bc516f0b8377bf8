/* SwiGLU as an epilogue of product.cuh, in both directions. */
#include "device/cuda/product_launch.cuh"
#include "device/cuda/swiglu.cuh"

/* Named, since other architectures use no epilogue, and would warn of that. */
namespace product
{

using Element = __nv_bfloat16;

/* Both directions write a piece each of the gates, the values and the output. */
struct swiglu_matrices {
    static constexpr unsigned SENT_PIECES = 3;
    CUtensorMap gated;
    CUtensorMap activated;
    unsigned width;

    __device__ bool is_needed() const
    {
        return true;
    }

    __device__ void send(const share &share, corner at, const piece &gates, const piece &values,
                         const piece &output) const
    {
        await_warps_stores<0>();
        put_piece(share.room[0], gates);
        put_piece(share.room[1], values);
        put_piece(share.room[2], output);
        hand_over_to_copies();
        /* Gates beyond the width would land on the values. */
        if (at.column < width && hopper::is_elected()) {
            start_box_store(gated, at, &share.room[0]);
            start_box_store(gated, {width + at.column, at.row}, &share.room[1]);
            start_box_store(activated, at, &share.room[2]);
            commit_stores();
        }
    }
};

struct forward_epilogue : swiglu_matrices {
    static constexpr right_layout RIGHT = RIGHT_IN_HALVES;
    static constexpr unsigned ROOM_PIECES = SENT_PIECES;
    static constexpr size_t CACHED_MIB = 12;
    static constexpr unsigned ACROSS = tile_width(RIGHT) / PIECE_COLUMNS;

    __device__ void prepare(const share &) const
    {
    }

    __device__ void finish(const share &share, const tile_sums &sums) const
    {
#pragma unroll
        for (unsigned number = 0; number < SLABS * ACROSS; number++) {
            piece_values gates = values_of(sums, number / ACROSS, number % ACROSS);
            piece_values values = values_of(sums, number / ACROSS, ACROSS + number % ACROSS);
            send(share, corner_of(share, number / ACROSS, number % ACROSS), narrow<Element>(gates),
                 narrow<Element>(values), narrow<Element>(swiglu<Element>(gates, values)));
        }
    }
};

/* Gates and values are fetched two pieces ahead, each turn with its own slots and barrier. A tile
 * uses each barrier an even number of times, so every tile starts at the same parity. */
struct backward_epilogue : swiglu_matrices {
    static constexpr right_layout RIGHT = RIGHT_BY_ROWS;
    static constexpr unsigned AHEAD = WARP_BARRIERS;
    static constexpr unsigned ROOM_PIECES = SENT_PIECES + 2 * AHEAD;
    static constexpr size_t CACHED_MIB = 8;
    static constexpr unsigned ACROSS = tile_width(RIGHT) / PIECE_COLUMNS;
    static_assert(SLABS * ACROSS % (2 * AHEAD) == 0);

    __device__ static slot *slots_of(const share &share, unsigned number)
    {
        return share.room + SENT_PIECES + 2 * (number % AHEAD);
    }

    __device__ void fetch(const share &share, unsigned number) const
    {
        corner at = corner_of(share, number / ACROSS, number % ACROSS);
        barrier &fetched = share.barriers[number % AHEAD];
        slot *slots = slots_of(share, number);
        if (hopper::is_elected()) {
            fetched.arrive_expecting(2 * sizeof(slot));
            start_box_load(&slots[0], gated, at, fetched, EVICT_FIRST);
            start_box_load(&slots[1], gated, {width + at.column, at.row}, fetched, EVICT_FIRST);
        }
    }

    __device__ void prepare(const share &share) const
    {
#pragma unroll
        for (unsigned number = 0; number < AHEAD; number++) {
            fetch(share, number);
        }
    }

    __device__ void finish(const share &share, const tile_sums &sums) const
    {
#pragma unroll
        for (unsigned number = 0; number < SLABS * ACROSS; number++) {
            share.barriers[number % AHEAD].await(number / AHEAD);
            piece gates = get_piece(slots_of(share, number)[0]);
            piece values = get_piece(slots_of(share, number)[1]);
            if (number + AHEAD < SLABS * ACROSS) {
                hand_over_to_copies();
                fetch(share, number + AHEAD);
            }
            auto gradients = swiglu_backward<Element>(
                widen(gates), widen(values), values_of(sums, number / ACROSS, number % ACROSS));
            send(share, corner_of(share, number / ACROSS, number % ACROSS),
                 narrow<Element>(gradients.of_gates), narrow<Element>(gradients.of_values),
                 narrow<Element>(gradients.output));
        }
    }
};

template <typename Epilogue>
status run(stream *stream, const swiglu_product_args *args, error *error)
{
    const fused_product_shape &shape = args->shape;
    Epilogue epilogue;
    epilogue.width = shape.width;
    TRY(cuda_select(stream->device, error));
    TRY(map_pieces(&epilogue.gated, args->gated, shape.row_count, 2 * shape.width, error));
    TRY(map_pieces(&epilogue.activated, args->activated, shape.row_count, shape.width, error));
    return multiply(stream, shape, args->input, args->weight, epilogue, error);
}

} // namespace product

using namespace product;

status cuda_swiglu_product_forward(stream *stream, const swiglu_product_args *args, error *error)
{
    return run<forward_epilogue>(stream, args, error);
}

status cuda_swiglu_product_backward(stream *stream, const swiglu_product_args *args, error *error)
{
    return run<backward_epilogue>(stream, args, error);
}
