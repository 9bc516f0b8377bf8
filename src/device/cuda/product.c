/* Which products are worth fusing, on which cards. */
#include "device/cuda/hopper_target.h"
#include "device/cuda/product_kernels.h"

enum {
    /* Fewer leave multiprocessors without a tile. */
    LEAST_ROWS = 512,
    /* Beyond it cuBLASLt's wider tiles gain as much as an epilogue saves. */
    MOST_DEPTH = 4096,
};

static bool suits(const struct device *device, const struct fused_product_shape *shape)
{
    struct error unused; /* the operation that follows reports it */
    return shape->row_count >= LEAST_ROWS && shape->depth <= MOST_DEPTH &&
           shape->depth % FUSED_PRODUCT_STEP == 0 && shape->width % FUSED_PRODUCT_STEP == 0 &&
           cuda_has_room_for_loss(shape) && cuda_select(device, &unused) == STATUS_OK &&
           cuda_runs_sm_90a();
}

const struct fused_product_ops cuda_fused_product_ops = {
    .suits = suits,
    .swiglu_product_forward = cuda_swiglu_product_forward,
    .swiglu_product_backward = cuda_swiglu_product_backward,
    .loss_product = cuda_loss_product,
    .scale_rows = cuda_scale_rows,
};
