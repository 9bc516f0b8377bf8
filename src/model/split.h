/* How tensor and context ranks split a decoder's work, and which layouts its shape allows.
 *
 * Of a pass's rows, each context rank has an equal run, and each of its tensor ranks an equal run
 * of that. With t tensor ranks and c context ranks, a rank therefore works on:
 *
 *   in the embedding, the norms and the head   1/(t c) of the rows, whole
 *   in the linear layers and SwiGLU            1/c of the rows, and 1/t of the inner width
 *   in rotary and attention                    every row, and 1/(t c) of the heads */
#pragma once

#include "comm/mesh.h"
#include "model/config.h"

struct work_split {
    size_t tensor_count;
    size_t tensor_index;
    size_t context_count;
    size_t context_index;
};

struct work_split split_of(const struct mesh *mesh);

/* The number of runs that a pass's rows are cut into, and which of them is this rank's. */
size_t split_run_count(const struct work_split *split);
size_t split_run_index(const struct work_split *split);

/* The heads that a rank attends with. Where context ranks outnumber key heads, several have a copy
 * of the same one. */
size_t split_query_heads(const struct work_split *split, const struct decoder_config *config);
size_t split_key_heads(const struct work_split *split, const struct decoder_config *config);

/* STATUS_BAD_INPUT unless the layout can run this model. The error gives the cause, and the values
 * of --tp and --cp that would work on as many ranks. */
enum status split_check(const struct decoder_config *config, const struct layout *layout,
                        struct error *error);

/* Every layout of this many ranks that can run the model, by rising --tp, --cp and --fsdp. Returns
 * their number; the caller frees the list. */
size_t split_list_layouts(const struct decoder_config *config, int rank_count,
                          struct layout **layouts);
