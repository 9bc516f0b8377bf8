#include "tasks/translate/eval_bleu.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tasks/translate/spelling.h"

static struct bleu_settings bleu_settings_of(const struct eval_bleu_settings *settings)
{
    return (struct bleu_settings){.tokenizer = settings->is_tokenized ? BLEU_TOKENIZER_NONE
                                                                      : BLEU_TOKENIZER_13A};
}

static struct bleu_counts count_matches(const struct dictionary *dictionary,
                                        const struct eval_bleu_settings *settings,
                                        const struct eval_bleu_pair *pairs,
                                        const struct translation *translations, size_t count)
{
    struct spelling spelling = {dictionary, settings->removes_bpe, settings->moses_language};
    struct bleu_settings bleu = bleu_settings_of(settings);
    struct bleu_counts counts = {0};
    for (size_t index = 0; index < count; index++) {
        struct sentence found = {translations[index].ids, translations[index].length};
        char *hypothesis = spell(&spelling, found, UNKNOWN_IN_HYPOTHESIS);
        char *reference = spell(&spelling, pairs[index].reference, UNKNOWN_IN_REFERENCE);
        bleu_add(&counts, &bleu, hypothesis, (const char *[]){reference}, 1);
        if (settings->samples != NULL && pairs[index].is_sample) {
            progress_say(settings->samples, "example hypothesis: %s", hypothesis);
            progress_say(settings->samples, "example reference: %s", reference);
        }
        free(hypothesis);
        free(reference);
    }
    return counts;
}

static enum status score(struct mesh *mesh, const struct eval_bleu_settings *settings,
                         struct bleu_counts own, double *bleu, struct error *error)
{
    size_t rank_count = (size_t)mesh_layout(mesh).rank_count;
    struct bleu_counts *all = memory_allocate(rank_count, sizeof *all);
    struct bleu_counts sum = {0};
    enum status status = mesh_gather(mesh, &own, sizeof own, all, error);
    for (size_t rank = 0; rank < rank_count; rank++) {
        for (size_t order = 0; order < BLEU_ORDERS; order++) {
            sum.matches[order] += all[rank].matches[order];
            sum.totals[order] += all[rank].totals[order];
        }
        sum.reference_length += all[rank].reference_length;
    }
    free(all);
    struct bleu_settings rules = bleu_settings_of(settings);
    *bleu = round(100 * bleu_compute(&sum, &rules).bleu) / 100;
    return status;
}

enum status eval_bleu(struct generator *generator, const struct dictionary *target_dictionary,
                      const struct eval_bleu_settings *settings, const struct eval_bleu_pair *pairs,
                      size_t pair_count, struct generator_hook hook, double *bleu,
                      struct error *error)
{
    struct generator_source *sources = memory_allocate(pair_count, sizeof *sources);
    struct translation *translations = NULL;
    for (size_t index = 0; index < pair_count; index++) {
        sources[index] = pairs[index].source;
    }
    enum status status = generator_run(generator, sources, pair_count, hook, &translations, error);
    if (status == STATUS_OK) {
        struct bleu_counts counts =
            count_matches(target_dictionary, settings, pairs, translations, pair_count);
        status = score(generator->compute->mesh, settings, counts, bleu, error);
    }
    translations_destroy(translations, pair_count);
    free(sources);
    return status;
}
