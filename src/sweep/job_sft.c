/* `assay sft` as a job. Without packing a row is one sample, so a batch is a number of rows. */
#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"
#include "sweep/job.h"
#include "tasks/sft.h"

enum {
    MOST_BATCH_TOKENS = 1 << 30,
    SYNTHETIC_STEPS = 20, /* for the command that is recommended, as such data never runs out */
};

struct sft_job {
    struct job job;
    struct sft sft;
    struct corpus **corpora; /* one for each reading */
    size_t reading_count;
    struct feed feed;
    struct language_plan plan;
};

static struct job *create(const char *folder)
{
    struct sft_job *own = memory_allocate(1, sizeof *own);
    struct sft *sft = &own->sft;
    *sft = (struct sft){.folder = folder, .progress = progress_start(), .skips_weights = true};
    own->job = (struct job){&sft->venue, &sft->progress, &sft->language.compute, 1};
    return &own->job;
}

static void destroy(struct job *job)
{
    struct sft_job *own = (struct sft_job *)job;
    sft_destroy(&own->sft);
    for (size_t index = 0; index < own->reading_count; index++) {
        corpus_destroy(own->corpora[index]);
    }
    free(own->corpora);
    free(own);
}

static void prime(json_object *flags)
{
    if (json_get(flags, "packing") == NULL) {
        json_set_string(flags, "packing", packing_names[PACKING_NONE]);
    }
    if (json_get(flags, "synthetic") != NULL) {
        json_set_number(flags, "steps", SYNTHETIC_STEPS);
    }
    json_set_number(flags, "batch-tokens", MOST_BATCH_TOKENS);
}

static void spell(const struct batch_shape *shape, json_object *flags)
{
    const struct lengths *lengths = shape->band->lengths;
    bool is_packed = !string_equal(json_get_string(flags, "packing"), packing_names[PACKING_NONE]);
    size_t rows = shape->pass_batch;
    size_t tokens = is_packed ? rows * lengths->row_tokens : band_most_tokens(shape->band, rows);
    json_set_number(flags, "max-length", (double)lengths->row_tokens);
    json_set_number(flags, "batch-tokens", (double)(shape->batch * lengths->row_tokens));
    json_set_number(flags, "micro-batch-tokens", (double)most_of(tokens, lengths->most_tokens));
}

static enum status resolve(void *settings, struct parsed_options *parsed, const char **device,
                           struct error *error)
{
    (void)parsed;
    struct sft_settings *own = settings;
    *device = own->device;
    if (own->data == NULL && own->encoder != NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a projector's steps follow its inputs; give --data FILE, as FASTA or JSONL");
    }
    if (own->data == NULL && !own->is_synthetic) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "give --data FILE or --synthetic; for translation, see assay sweep mt --help");
    }
    return sft_settings_resolve(own, error);
}

static struct lengths lengths_of(const struct sft *sft)
{
    const struct corpus *corpus = sft->training_corpus;
    struct lengths lengths = {
        .count = corpus != NULL ? corpus->sample_count : 1,
        .unit = "tokens",
        .is_synthetic = corpus == NULL,
        .most_tokens = most_of(feed_longest(&sft->training),
                               sft->held_out_corpus != NULL ? feed_longest(&sft->held_out) : 0),
        .row_tokens = sft->training.max_length,
        .source = corpus,
    };
    lengths.samples = memory_allocate(lengths.count, sizeof *lengths.samples);
    if (corpus == NULL) {
        uint32_t length = (uint32_t)lengths.row_tokens;
        lengths.samples[0] = (struct sample){0, length, length};
        return lengths;
    }
    const uint32_t *measures = corpus->lengths;
    if (corpus->input_lengths != NULL) {
        measures = corpus->input_lengths;
        lengths.unit = "characters";
    }
    for (uint32_t id = 0; id < lengths.count; id++) {
        lengths.samples[id] = (struct sample){id, measures[id], corpus->lengths[id]};
    }
    lengths.dropped_count = corpus->counts.dropped + corpus->counts.empty;
    lengths.truncated_count = corpus->counts.truncated;
    return lengths;
}

static void describe(const struct sft *sft, struct record *record)
{
    const struct sft_settings *settings = sft->settings;
    json_object *model = json_add_object(record->environment, "model");
    json_set_string(model, "name", settings->preset != NULL ? settings->preset : settings->model);
    json_set_string(model, "family", sft->config.family);
    if (sft->training_corpus != NULL) {
        record_add_input(record,
                         &(struct input){settings->data, sft->training_corpus->file_digest.hex});
    }
}

static enum status read_data(struct job *job, void *settings, struct lengths *lengths,
                             struct record *record, struct error *error)
{
    struct sft_job *own = (struct sft_job *)job;
    struct sft *sft = &own->sft;
    sft->settings = settings;
    if (own->reading_count == 0) {
        TRY(sft_read(sft, error));
        describe(sft, record);
    } else {
        TRY(sft_declare(sft, error));
        TRY(sft_read_data(sft, error));
    }
    *lengths = lengths_of(sft);
    APPEND(own->corpora, own->reading_count, sft->training_corpus);
    corpus_destroy(sft->held_out_corpus);
    sft->training_corpus = NULL;
    sft->held_out_corpus = NULL;
    return STATUS_OK;
}

/* Enough draws for every row of the drawn steps, packed as a run would pack them. */
static struct packing pack_draws(const struct feed *feed, const struct band *band)
{
    size_t row_count = DRAWN_STEPS * feed->rows_per_step;
    size_t row_samples =
        feed->mode == PACKING_NONE ? 1 : feed->max_length / band->samples[0].tokens;
    size_t count = row_count * row_samples;
    uint32_t *tokens = memory_allocate(count, sizeof *tokens);
    for (size_t place = 0; place < count; place++) {
        tokens[place] = band_draw(band, feed->rows_per_step, place)->tokens;
    }
    struct packing packing = packing_plan(&(struct packing_request){
        .lengths = tokens,
        .sample_count = count,
        .capacity = feed->max_length,
        .mode = feed->mode,
        .shuffles = feed->mode == PACKING_BEST_FIT,
        .seed = feed->seed,
    });
    free(tokens);
    for (size_t index = 0; index < count; index++) {
        packing.samples[index] = band_draw(band, feed->rows_per_step, packing.samples[index])->id;
    }
    packing.row_count = row_count;
    return packing;
}

static enum status declare(struct job *job, void *settings, const struct band *band,
                           struct arena *plan, struct error *error)
{
    struct sft_job *own = (struct sft_job *)job;
    struct sft *sft = &own->sft;
    const struct lengths *lengths = band->lengths;
    sft->settings = settings;
    if (job->rank_count > 1) {
        struct layout layout;
        TRY(rank_flags_lay_out(&sft->settings->ranks, job->rank_count, &layout, error));
        sft->mesh = mesh_imagine(&layout, 0);
        sft->language.mesh = sft->mesh;
    }
    TRY(sft_declare(sft, error));
    own->feed = sft->training;
    own->feed.corpus = lengths->source;
    own->feed.max_length = lengths->row_tokens;
    own->feed.rows_per_step = (size_t)sft->settings->batch_tokens / lengths->row_tokens;
    own->feed.mode = (enum packing_mode)sft->settings->packing;
    if (band->is_drawn && job->rank_count == 1) {
        own->feed.packing = pack_draws(&own->feed, band);
    }
    sft->language.training = &own->feed;
    own->plan = (struct language_plan){
        .pass_tokens = (size_t)sft->settings->pass_tokens,
        .longest = lengths->most_tokens,
        .recompute = (enum recompute)sft->settings->recompute,
    };
    *plan = language_measure(&sft->language, &own->plan);
    return STATUS_OK;
}

static enum status allocate(struct job *job, struct loop *loop, struct error *error)
{
    struct sft_job *own = (struct sft_job *)job;
    struct language *language = &own->sft.language;
    loop->workload = &language->workload;
    loop->optimizer = &language->optimizer;
    TRY(language_allocate(language, &own->plan, error));
    TRY(parameters_initialise(&language->decoder.parameters, &language->compute,
                              own->sft.settings->seed, false, error));
    return compute_wait(&language->compute, error);
}

static struct step_shape inspect(struct job *job, struct cursor cursor)
{
    struct hand hand = feed_deal(&((struct sft_job *)job)->feed, &cursor);
    struct step_shape shape = {0};
    for (size_t index = 0; index < hand.count; index++) {
        shape.longest_tokens = most_of(shape.longest_tokens, hand_length(&hand, index));
        shape.real_tokens += hand_length(&hand, index);
    }
    shape.padded_tokens = hand.count * shape.longest_tokens;
    return shape;
}

static void release(struct job *job)
{
    struct sft_job *own = (struct sft_job *)job;
    language_destroy(&own->sft.language);
    strings_destroy(&own->sft.lora_targets);
    feed_destroy(&own->feed);
    mesh_destroy(own->sft.mesh);
    own->sft.mesh = NULL;
}

const struct sft *sft_of_job(const struct job *job)
{
    return &((const struct sft_job *)job)->sft;
}

const struct job_kind sft_job_kind = {
    .command = "sft",
    .settings_size = sizeof(struct sft_settings),
    .usual_batches = "1,2,4,8,16,32",
    .create = create,
    .destroy = destroy,
    .prime = prime,
    .spell = spell,
    .resolve = resolve,
    .read = read_data,
    .declare = declare,
    .allocate = allocate,
    .inspect = inspect,
    .release = release,
};
