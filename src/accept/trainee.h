/* A model that a check trains: from one seed, on random tokens, twice over.
 *
 * Random tokens hold nothing to learn, so the steps go round a few batches, which a working model
 * memorises. */
#pragma once

#include "accept/station.h"
#include "base/file.h"
#include "tasks/language.h"

enum {
    TRAINEE_REPEAT_COUNT = 2,
};

struct outcome {
    double loss;
    double gradient_norm;
};

/* Start it as `{0}`. */
struct trainee {
    const struct syllabus *syllabus; /* NULL until it is prepared */
    struct decoder_config config;
    struct feed feed;
    struct language language;
    size_t step_count;
    struct outcome *outcomes[TRAINEE_REPEAT_COUNT];
    struct work work; /* of any one step */
    double step_s;    /* in the last repeat, by when all is warm */
};

/* Chooses a model that fits. With a mesh, every rank calls it, and adds a batch to each step. */
enum status trainee_prepare(struct trainee *trainee, struct station *station, struct mesh *mesh,
                            size_t step_count, struct error *error);
enum status trainee_train(struct trainee *trainee, struct station *station, size_t repeat,
                          struct error *error);
void trainee_destroy(struct trainee *trainee);

/* A NaN equals nothing, and so always counts as an error. */
bool outcome_equal(struct outcome one, struct outcome other);

/* The steps at which the two repeats differ. */
struct tally trainee_compare_repeats(const struct trainee *trainee);

double trainee_tokens_per_s(const struct trainee *trainee);

/* From the first step to the last, in percent; 0 if either is not finite. */
double trainee_loss_fall(const struct trainee *trainee);

/* "qwen3-0.6b, 8 x 2048 tokens, bf16", of one device. */
struct path trainee_describe(const struct trainee *trainee);
