#include "tasks/translate/generator.h"

#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"

/* Tokens whose keys and values the cache has room for: 1.75 GiB for Transformer base in half
 * precision. With fairseq's defaults that is 130 sentences. */
#define MOST_CACHED_TOKENS ((size_t)1 << 17)

/* A call of generator_run. The arrays, but for `order`, are for the group that is being searched.
 */
struct job {
    struct generator *generator;
    struct generator_hook hook;
    const struct generator_source **order; /* from the longest down */
    size_t done_count;
    size_t *limits;
    struct translation *translations;
    struct hypothesis *hypotheses;
};

void generator_lay_out(struct generator *generator, struct arena *arena)
{
    const struct beam_settings *settings = &generator->settings;
    const struct translator_config *config = &generator->model->config;
    struct decoding_plan plan = {
        .beam = settings->beam,
        .most_steps = least_of(beam_length_limit(settings, generator->longest_source) + 1,
                               config->most_positions),
        .candidate_count = beam_best_count(settings, config->decoder.vocabulary_size),
    };
    size_t tokens = most_of(generator->most_tokens, generator->longest_source);
    size_t sentences = least_of(MOST_CACHED_TOKENS / (plan.beam * plan.most_steps), tokens);
    if (generator->most_sentences > 0) {
        sentences = least_of(sentences, generator->most_sentences);
    }
    plan.most_sentences = most_of(sentences, 1);
    plan.most_source_tokens = least_of(tokens, plan.most_sentences * generator->longest_source);
    decoding_lay_out(&generator->decoding, generator->model, generator->compute, &plan, arena);
}

enum status generator_open(struct generator *generator, struct error *error)
{
    size_t most_positions = generator->model->config.most_positions;
    if (generator->settings.min_len >= most_positions) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "min-len is %zu, and the model has only %zu positions; lower it",
                    generator->settings.min_len, most_positions);
    }
    return decoding_open(&generator->decoding, error);
}

void generator_close(struct generator *generator)
{
    decoding_destroy(&generator->decoding);
}

static enum status score(void *context, const struct beam_step *step, struct beam_scores *scores,
                         struct error *error)
{
    struct job *job = context;
    struct decoding *decoding = &job->generator->decoding;
    if (job->hook.call != NULL) {
        TRY(job->hook.call(job->hook.context, job->done_count, error));
    }
    if (step->number == 0) {
        TRY(decoding_encode(decoding, error));
    }
    for (size_t row = 0; row < step->row_count; row++) {
        job->hypotheses[row] =
            (struct hypothesis){step->sentences[row], step->parents[row], step->tokens[row]};
    }
    struct candidates candidates;
    TRY(decoding_step(decoding, job->hypotheses, step->row_count, &candidates, error));
    *scores = (struct beam_scores){candidates.ids, candidates.log_probabilities};
    return STATUS_OK;
}

/* Starts a batch with as many as fit of the sources that are left, and returns their number. */
static size_t take_group(struct job *job, size_t left_count)
{
    struct decoding *decoding = &job->generator->decoding;
    const struct decoding_plan *plan = &decoding->plan;
    size_t token_count = 0;
    size_t count = 0;
    decoding_reset(decoding);
    for (; count < least_of(left_count, plan->most_sentences); count++) {
        const struct generator_source *source = job->order[job->done_count + count];
        token_count += source->sentence.length;
        if (token_count > plan->most_source_tokens) {
            break;
        }
        size_t width = most_of(source->batch_width, source->sentence.length);
        job->limits[count] =
            least_of(beam_length_limit(&job->generator->settings, width), plan->most_steps - 1);
        job->translations[count] = (struct translation){0};
        decoding_add(decoding, source->sentence.ids, source->sentence.length);
    }
    return count;
}

static int compare_by_falling_length(const void *left, const void *right)
{
    const struct generator_source *first = *(const struct generator_source *const *)left;
    const struct generator_source *second = *(const struct generator_source *const *)right;
    if (first->sentence.length != second->sentence.length) {
        return first->sentence.length > second->sentence.length ? -1 : 1;
    }
    return (first > second) - (first < second);
}

static enum status run_job(struct job *job, const struct generator_source *sources, size_t count,
                           struct translation *translations, struct error *error)
{
    const struct generator *generator = job->generator;
    struct beam_scorer scorer = {generator->decoding.plan.candidate_count, score, job};
    for (size_t index = 0; index < count; index++) {
        if (sources[index].sentence.length > generator->longest_source) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "sentence %zu has %zu tokens, and memory was planned for %zu", index + 1,
                        sources[index].sentence.length, generator->longest_source);
        }
        job->order[index] = &sources[index];
    }
    qsort(job->order, count, sizeof(struct generator_source *), compare_by_falling_length);
    while (job->done_count < count) {
        size_t group_size = take_group(job, count - job->done_count);
        enum status status = beam_search(&generator->settings, &scorer, job->limits, group_size,
                                         job->translations, error);
        for (size_t index = 0; index < group_size; index++) {
            translations[job->order[job->done_count++] - sources] = job->translations[index];
        }
        TRY(status);
    }
    return STATUS_OK;
}

enum status generator_run(struct generator *generator, const struct generator_source *sources,
                          size_t count, struct generator_hook hook,
                          struct translation **translations, struct error *error)
{
    const struct decoding_plan *plan = &generator->decoding.plan;
    struct job job = {
        .generator = generator,
        .hook = hook,
        .order = memory_allocate(count, sizeof(struct generator_source *)),
        .limits = memory_allocate(plan->most_sentences, sizeof(size_t)),
        .translations = memory_allocate(plan->most_sentences, sizeof(struct translation)),
        .hypotheses = memory_allocate(plan->most_sentences * plan->beam, sizeof(struct hypothesis)),
    };
    *translations = memory_allocate(count, sizeof(struct translation));
    enum status status = run_job(&job, sources, count, *translations, error);
    free(job.order);
    free(job.limits);
    free(job.translations);
    free(job.hypotheses);
    return status;
}

void translations_destroy(struct translation *translations, size_t count)
{
    for (size_t index = 0; translations != NULL && index < count; index++) {
        free(translations[index].ids);
    }
    free(translations);
}
