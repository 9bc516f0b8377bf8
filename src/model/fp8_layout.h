/* --precision fp8: where the FP8 operands of a decoder's blocks lie, and who writes them.
 *
 * The norms and SwiGLU write the codes themselves, and no bf16 result, unless something else reads
 * that: an adapter, a bias's gradient, the other tensor ranks, or a plain composition. Attention's
 * output and the gradient of its input are always cast by their linear layers. */
#pragma once

#include "model/activations.h"

/* Once the rest of the activations are laid out. It fills in the blocks' linear layers. */
void fp8_lay_out(struct activations *activations, const struct decoder *decoder,
                 const struct compute *compute, struct arena *arena);

/* Clears the scales, of which any value would do, so that no kernel reads memory that was never
 * written. It does nothing in another precision. */
enum status fp8_prepare(const struct decoder *decoder, struct compute *compute,
                        struct error *error);

/* Whether the device has FP8 products, and they take the widths of a rank's part of this model. */
enum status fp8_check(const struct decoder_config *config, const struct compute *compute,
                      struct error *error);
