/* `assay mt train` as a job. A sample is a pair, and as in fairseq its length is that of its longer
 * side. */
#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"
#include "sweep/job.h"
#include "tasks/translation/training.h"

struct translation_job {
    struct job job;
    struct mt_training training;
};

static struct mt_training *training_of(struct job *job)
{
    return &((struct translation_job *)job)->training;
}

static struct job *create(const char *folder)
{
    struct translation_job *own = memory_allocate(1, sizeof *own);
    struct mt_training *training = &own->training;
    *training = mt_training_start(&(struct mt_settings){0}, folder, NULL);
    training->settings = NULL;
    own->job = (struct job){&training->venue, &training->progress, &training->course.compute, 1};
    return &own->job;
}

static void destroy(struct job *job)
{
    mt_training_destroy(training_of(job));
    free(job);
}

/* A multiple of eight suits padded batches, and would round the batch down. */
static void prime(json_object *flags)
{
    json_set_number(flags, "batch-size", 1);
    json_set_number(flags, "required-batch-size-multiple", 1);
}

static void spell(const struct batch_shape *shape, json_object *flags)
{
    size_t sentences = shape->pass_batch;
    size_t tokens = sentences * band_longest_tokens(shape->band);
    json_set_number(flags, "batch-size", (double)sentences);
    json_set_number(flags, "max-tokens",
                    (double)most_of(tokens, shape->band->lengths->most_tokens));
    json_set_number(flags, "update-freq", (double)shape->batch / (double)sentences);
}

static enum status resolve(void *settings, struct parsed_options *parsed, const char **device,
                           struct error *error)
{
    struct mt_settings *own = settings;
    own->data.folder = parsed->operands.count > 0 ? parsed->operands.items[0] : NULL;
    TRY(mt_settings_resolve(own, &(struct launcher){.rank_count = 1}, &parsed->pool, error));
    *device = own->device.choice;
    return STATUS_OK;
}

static size_t longest_in(const struct split *split)
{
    return most_of(split->batches.longest[SIDE_SOURCE], split->batches.longest[SIDE_TARGET]);
}

static struct lengths lengths_of(const struct course *course, bool is_synthetic)
{
    const struct split *split = &course->training;
    struct lengths lengths = {
        .count = is_synthetic ? 1 : split->batches.pair_count,
        .unit = "tokens",
        .is_synthetic = is_synthetic,
        .dropped_count = split->pairs.count - split->batches.pair_count,
        .most_tokens = most_of(longest_in(split), longest_in(&course->validation)),
    };
    lengths.samples = memory_allocate(lengths.count, sizeof *lengths.samples);
    for (size_t index = 0; index < lengths.count; index++) {
        uint32_t pair = split->batches.order[index];
        uint32_t length = (uint32_t)most_of(pairs_length(&split->pairs, pair, SIDE_SOURCE),
                                            pairs_length(&split->pairs, pair, SIDE_TARGET));
        lengths.samples[index] = (struct sample){pair, length, length};
    }
    return lengths;
}

static enum status read_data(struct job *job, void *settings, struct lengths *lengths,
                             struct record *record, struct error *error)
{
    struct mt_training *training = training_of(job);
    const struct mt_settings *own = settings;
    training->settings = own;
    TRY(mt_training_read(training, error));
    *lengths = lengths_of(&training->course, own->data.is_synthetic);
    json_set_string(json_add_object(record->environment, "model"), "name",
                    architecture_names[own->model.architecture]);
    for (enum side side = 0; !own->data.is_synthetic && side < SIDE_COUNT; side++) {
        struct path path = mt_training_data_file(training, own->data.training_split, side);
        record_add_input(record, &(struct input){path.text, training->data_digests[side].hex});
    }
    return STATUS_OK;
}

/* The draws take the place of the data's batches, whose room is kept, and are not shuffled. */
static void draw_batches(struct course *course, const struct band *band)
{
    struct split *split = &course->training;
    struct batches *batches = &split->batches;
    size_t sentences = (size_t)course->settings->data.most_sentences;
    batches->count = DRAWN_STEPS * (size_t)course->settings->update.batch_count;
    batches->pair_count = batches->count * sentences;
    batches->order = memory_resize(batches->order, batches->pair_count, sizeof *batches->order);
    batches->starts = memory_resize(batches->starts, batches->count + 1, sizeof *batches->starts);
    course->order = memory_allocate(batches->count, sizeof *course->order);
    for (uint32_t batch = 0; batch < batches->count; batch++) {
        size_t tokens[SIDE_COUNT] = {0};
        for (size_t place = batch * sentences; place < (batch + 1) * sentences; place++) {
            batches->order[place] = band_draw(band, sentences, place)->id;
            for (enum side side = 0; side < SIDE_COUNT; side++) {
                tokens[side] += pairs_length(&split->pairs, batches->order[place], side);
                batches->most_tokens[side] = most_of(batches->most_tokens[side], tokens[side]);
            }
        }
        batches->starts[batch + 1] = (uint32_t)((batch + 1) * sentences);
        course->order[batch] = batch;
    }
}

static enum status declare(struct job *job, void *settings, const struct band *band,
                           struct arena *plan, struct error *error)
{
    struct mt_training *training = training_of(job);
    training->settings = settings;
    training->course.settings = settings;
    training->course.progress = &training->progress;
    TRY(mt_training_regroup(training, error));
    if (band->is_drawn) {
        draw_batches(&training->course, band);
    }
    TRY(mt_training_declare(training, error));
    *plan = course_measure(&training->course);
    return STATUS_OK;
}

static enum status allocate(struct job *job, struct loop *loop, struct error *error)
{
    struct course *course = &training_of(job)->course;
    const struct update_flags *update = &course->settings->update;
    if (course->settings->precision == PRECISION_FP16) {
        loop->state.loss_scale.factor = update->first_loss_scale;
        loop->loss_scale_rules = (struct loss_scale_rules){(uint64_t)update->loss_scale_window,
                                                           update->least_loss_scale};
    }
    loop->workload = &course->workload;
    loop->optimizer = &course->optimizer;
    course->state = &loop->state;
    TRY(course_allocate(course, error));
    return course_rehearse(course, DRAWN_STEPS, error);
}

/* fairseq pads each side of each batch on its own. */
static void inspect_side(const struct split *split, size_t batch, enum side side,
                         struct step_shape *shape)
{
    const uint32_t *starts = split->batches.starts;
    size_t longest = 0;
    for (size_t place = starts[batch]; place < starts[batch + 1]; place++) {
        size_t length = pairs_length(&split->pairs, split->batches.order[place], side);
        longest = most_of(longest, length);
        shape->real_tokens += length;
    }
    shape->padded_tokens += longest * (starts[batch + 1] - starts[batch]);
    shape->longest_tokens = most_of(shape->longest_tokens, longest);
}

static struct step_shape inspect(struct job *job, struct cursor cursor)
{
    const struct course *course = &training_of(job)->course;
    uint64_t end = cursor.position + (uint64_t)course->settings->update.batch_count;
    struct step_shape shape = {0};
    for (size_t turn = cursor.position; turn < end && turn < course->training.batches.count;
         turn++) {
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            inspect_side(&course->training, course->order[turn], side, &shape);
        }
    }
    return shape;
}

/* The course would close its pairs too. */
static void release(struct job *job)
{
    struct course *course = &training_of(job)->course;
    struct course kept = {
        .training.pairs = course->training.pairs,
        .validation.pairs = course->validation.pairs,
        .target_dictionary = course->target_dictionary,
    };
    course->training.pairs = (struct pairs){0};
    course->validation.pairs = (struct pairs){0};
    course_destroy(course);
    *course = kept;
}

const struct job_kind translation_job_kind = {
    .command = "mt train",
    .settings_size = sizeof(struct mt_settings),
    .usual_batches = "32,64,128,256,512,1024",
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
