/* A training command, as a sweep drives it: data that is read once, and a model that is declared,
 * allocated and released for each visit to a point.
 *
 * A job does nothing of its own that a step's time or memory could depend on. It is told everything
 * by the command's own flags, and takes the command's own way from them to a workload. */
#pragma once

#include "base/options.h"
#include "sweep/lengths.h"
#include "train/loop.h"

struct sft;

/* Each kind of job starts with this. */
struct job {
    struct venue *venue; /* the sweep opens it, and the job closes it */
    struct progress *progress;
    struct compute *compute; /* open while a model is declared */
    int rank_count; /* above 1 to declare the first of so many ranks, which cannot be run */
};

struct batch_shape {
    const struct band *band;
    size_t batch;      /* samples a step, or rows under packing */
    size_t pass_batch; /* those of them that a rank takes at a time */
};

/* What the samples of one step looked like. */
struct step_shape {
    size_t longest_tokens;
    size_t real_tokens;
    size_t padded_tokens; /* had each sample been padded to the longest beside it */
};

enum {
    DRAWN_STEPS = 31, /* after which the steps that are drawn from a band repeat */
};

/* Below, `flags` is an object from a flag's name to its value, and `settings` are the command's
 * own, which must last until the job is released. */
struct job_kind {
    const char *command; /* as it is typed */
    size_t settings_size;
    const char *usual_batches;

    /* `folder` is for scratch files. */
    struct job *(*create)(const char *folder);
    void (*destroy)(struct job *job);

    /* Adds the flags with which the data can be read before any batch is chosen. */
    void (*prime)(json_object *flags);

    /* Sets the flags that make a run take such steps, and hold the longest sample of its data. */
    void (*spell)(const struct batch_shape *shape, json_object *flags);

    /* Also gives the value of --device. */
    enum status (*resolve)(void *settings, struct parsed_options *parsed, const char **device,
                           struct error *error);

    /* Once for each maximum length, and each time followed by `release`. The caller frees the
     * samples. It adds the model and the inputs to the record. */
    enum status (*read)(struct job *job, void *settings, struct lengths *lengths,
                        struct record *record, struct error *error);

    /* Gives the memory plan, and allocates none of it. If the band is drawn, epoch 0 will be
     * DRAWN_STEPS steps of its draws. */
    enum status (*declare)(struct job *job, void *settings, const struct band *band,
                           struct arena *plan, struct error *error);

    /* Gives the declared model its memory and random weights, and sets the loop's workload,
     * optimizer and loss scale. */
    enum status (*allocate)(struct job *job, struct loop *loop, struct error *error);

    /* Of the step that has just been taken, from this cursor. */
    struct step_shape (*inspect)(struct job *job, struct cursor cursor);

    /* Undoes reading's or declaring's model, and any allocation, whether or not they failed. */
    void (*release)(struct job *job);
};

extern const struct job_kind sft_job_kind;
extern const struct job_kind translation_job_kind;

/* Of a job of the first kind. */
const struct sft *sft_of_job(const struct job *job);
