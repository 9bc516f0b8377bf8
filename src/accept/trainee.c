#include "accept/trainee.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    VISITS_TO_A_BATCH = 10,
};

/* The first that a device has the memory for. */
static const struct syllabus {
    const char *kind;
    size_t least_memory_gib;
    const char *preset;
    enum precision precision;
    size_t length;
    size_t rows;
    double learning_rate;
} syllabuses[] = {
    {"gpu", 32, "qwen3-0.6b", PRECISION_BF16, 2048, 8, 2e-4},
    {"gpu", 0, "smollm2-135m", PRECISION_BF16, 1024, 4, 2e-4},
    {"cpu", 0, "tiny", PRECISION_FP32, 256, 2, 2e-3},
};

/* Ranks take one that all of them have the memory for. */
static enum status choose_syllabus(struct trainee *trainee, const struct device *device,
                                   struct mesh *mesh, struct error *error)
{
    double misfit_counts[COUNT_OF(syllabuses)];
    for (size_t index = 0; index < COUNT_OF(syllabuses); index++) {
        misfit_counts[index] =
            !string_equal(syllabuses[index].kind, device->backend->kind) ||
            device->facts.memory_bytes < syllabuses[index].least_memory_gib * GIB;
    }
    TRY(mesh_sum(mesh, misfit_counts, COUNT_OF(misfit_counts), error));
    size_t index = 0;
    while (index + 1 < COUNT_OF(syllabuses) && misfit_counts[index] > 0) {
        index++;
    }
    trainee->syllabus = &syllabuses[index];
    return STATUS_OK;
}

enum status trainee_prepare(struct trainee *trainee, struct station *station, struct mesh *mesh,
                            size_t step_count, struct error *error)
{
    struct language *language = &trainee->language;
    TRY(choose_syllabus(trainee, station->device, mesh, error));
    const struct syllabus *syllabus = trainee->syllabus;
    station_stage(station, "making room for %s", syllabus->preset);
    trainee->step_count = step_count;
    for (size_t repeat = 0; repeat < TRAINEE_REPEAT_COUNT; repeat++) {
        trainee->outcomes[repeat] = memory_allocate(step_count, sizeof(struct outcome));
    }
    TRY(config_from_preset(syllabus->preset, &trainee->config, error));
    trainee->feed =
        (struct feed){.vocabulary_size = trainee->config.vocabulary_size,
                      .max_length = syllabus->length,
                      .rows_per_step = syllabus->rows * (size_t)mesh_size(mesh, AXIS_DATA),
                      .seed = station->job->seed};
    language->training = &trainee->feed;
    language->mesh = mesh;
    language->optimizer.settings = (struct optimizer_settings){
        .beta1 = 0.9, .beta2 = 0.95, .epsilon = 1e-8, .largest_norm = 1};
    TRY(language_declare(language, station->device, syllabus->precision, &trainee->config,
                         &(struct tuning){.trains_weights = true}, error));
    struct language_plan plan = {syllabus->rows * syllabus->length, syllabus->length,
                                 RECOMPUTE_NONE};
    return language_allocate(language, &plan, error);
}

enum status trainee_train(struct trainee *trainee, struct station *station, size_t repeat,
                          struct error *error)
{
    struct workload *workload = &trainee->language.workload;
    size_t batch_count = (trainee->step_count + VISITS_TO_A_BATCH - 1) / VISITS_TO_A_BATCH;
    TRY(parameters_initialise(workload->parameters, workload->compute, station->job->seed, false,
                              error));
    TRY(compute_wait(workload->compute, error));
    double started_s = clock_now_s();
    for (size_t step = 0; step < trainee->step_count; step++) {
        struct outcome *outcome = &trainee->outcomes[repeat][step];
        struct cursor cursor = {0, step % batch_count * trainee->feed.rows_per_step};
        station_stage(station, "step %zu of repeat %zu", step + 1, repeat + 1);
        TRY(workload->differentiate(workload, &cursor, (struct block_hooks){0}, &trainee->work,
                                    error));
        TRY(optimizer_update(&trainee->language.optimizer, workload->compute, workload->parameters,
                             step + 1, trainee->syllabus->learning_rate, &outcome->gradient_norm,
                             error));
        outcome->loss = trainee->work.loss;
    }
    TRY(compute_wait(workload->compute, error));
    trainee->step_s = (clock_now_s() - started_s) / (double)trainee->step_count;
    return STATUS_OK;
}

void trainee_destroy(struct trainee *trainee)
{
    language_destroy(&trainee->language);
    config_destroy(&trainee->config);
    for (size_t repeat = 0; repeat < TRAINEE_REPEAT_COUNT; repeat++) {
        free(trainee->outcomes[repeat]);
    }
    *trainee = (struct trainee){0};
}

bool outcome_equal(struct outcome one, struct outcome other)
{
    return one.loss == other.loss && one.gradient_norm == other.gradient_norm;
}

struct tally trainee_compare_repeats(const struct trainee *trainee)
{
    struct tally errors = {0};
    for (size_t step = 0; step < trainee->step_count; step++) {
        struct outcome first = trainee->outcomes[0][step];
        struct outcome second = trainee->outcomes[1][step];
        tally_add(&errors, !outcome_equal(first, second),
                  "step %zu gave the loss %.9g and gradient norm %.9g, and then %.9g and %.9g",
                  step + 1, first.loss, first.gradient_norm, second.loss, second.gradient_norm);
    }
    return errors;
}

double trainee_tokens_per_s(const struct trainee *trainee)
{
    return (double)trainee->work.tokens / trainee->step_s;
}

double trainee_loss_fall(const struct trainee *trainee)
{
    double first = trainee->outcomes[0][0].loss;
    double last = trainee->outcomes[0][trainee->step_count - 1].loss;
    return isfinite(first - last) ? 100 * (first - last) / first : 0;
}

struct path trainee_describe(const struct trainee *trainee)
{
    const struct syllabus *syllabus = trainee->syllabus;
    return path_format("%s, %zu x %zu tokens, %s", syllabus->preset, syllabus->rows,
                       syllabus->length, precision_names[syllabus->precision]);
}
