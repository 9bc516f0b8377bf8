/* --eval-bleu: the validation split, handed to the generator as fairseq's batches would be. */
#include <stdlib.h>

#include "base/memory.h"
#include "tasks/translation/course.h"

static enum status between_search_steps(void *context, size_t done_count, struct error *error)
{
    (void)done_count;
    const struct block_hooks *hooks = context;
    return hooks->before != NULL ? hooks->before(hooks->context, 0, false, error) : STATUS_OK;
}

/* Moves `*room` past the sentence. */
static struct sentence read_sentence(const struct pairs *pairs, size_t pair, enum side side,
                                     int32_t **room)
{
    struct sentence sentence = {*room, pairs_length(pairs, pair, side)};
    pairs_read(pairs, pair, side, *room);
    *room += sentence.length;
    return sentence;
}

/* The ranks take batches in turn, which evens their work, since batches rise in length. Returns the
 * number of this rank's pairs. */
static size_t list_pairs(const struct split *split, const struct mesh *mesh, int32_t *room,
                         struct eval_bleu_pair *listed)
{
    const struct batches *batches = &split->batches;
    size_t stride = (size_t)mesh_size(mesh, AXIS_DATA);
    size_t count = 0;
    for (size_t batch = (size_t)mesh_index(mesh, AXIS_DATA); batch < batches->count;
         batch += stride) {
        size_t last = batches->starts[batch + 1] - 1;
        size_t width = pairs_length(&split->pairs, batches->order[last], SIDE_SOURCE);
        for (size_t index = batches->starts[batch]; index <= last; index++, count++) {
            size_t pair = batches->order[index];
            listed[count].source.sentence = read_sentence(&split->pairs, pair, SIDE_SOURCE, &room);
            listed[count].source.batch_width = width;
            listed[count].reference = read_sentence(&split->pairs, pair, SIDE_TARGET, &room);
            listed[count].is_sample = index == last;
        }
    }
    return count;
}

enum status course_score_bleu(struct course *course, struct block_hooks hooks, struct error *error)
{
    const struct validation_flags *flags = &course->settings->validation;
    const struct batches *batches = &course->validation.batches;
    struct eval_bleu_settings settings = {
        .removes_bpe = flags->removed_bpe != NULL,
        .moses_language = course->settings->moses_language,
        .is_tokenized = flags->is_tokenized,
        .samples = flags->prints_samples ? course->progress : NULL,
    };
    int32_t *ids =
        memory_allocate(batches->tokens[SIDE_SOURCE] + batches->tokens[SIDE_TARGET], sizeof *ids);
    struct eval_bleu_pair *listed = memory_allocate(batches->pair_count, sizeof *listed);
    size_t count = list_pairs(&course->validation, course->compute.mesh, ids, listed);
    enum status status =
        eval_bleu(&course->generator, course->target_dictionary, &settings, listed, count,
                  (struct generator_hook){between_search_steps, &hooks}, &course->bleu, error);
    free(listed);
    free(ids);
    return status;
}
