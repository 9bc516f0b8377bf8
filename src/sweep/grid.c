/* The grid: the readings of the data, the variants that the axes multiply into, and their points.
 */
#include <stdlib.h>

#include "base/memory.h"
#include "sweep/sweep.h"

enum {
    MOST_POINTS = 1024,
    MOST_STEP_TOKENS = 1 << 30,
};

static size_t value_count(const struct sweep *sweep, enum sweep_axis axis)
{
    size_t count = sweep->settings->axes[axis].count;
    return count > 0 ? count : 1;
}

/* Of an axis that was given: makes the variant take one of its values. */
static void choose(struct variant *variant, enum sweep_axis axis, const struct strings *values,
                   size_t place, struct text *name)
{
    const char *value = values->items[place];
    if (axis == SWEEP_ACCUMULATION) {
        variant->pass_count = strtoul(value, NULL, 10);
    } else {
        json_set_string(variant->flags, sweep_axis_names[axis], value);
    }
    if (values->count > 1) {
        json_set_string(variant->labels, sweep_axis_names[axis], value);
        text_separate(name, ",");
        text_format(name, "%s=%s", sweep_axis_names[axis], value);
    }
}

/* The index is a number with a digit for each axis. */
static void make_variant(struct sweep *sweep, size_t index)
{
    struct variant *variant = &sweep->variants[index];
    struct text name = {0};
    size_t stride = sweep->variant_count;
    variant->flags = pool_take_json(&sweep->pool, json_object_new_object());
    variant->labels = pool_take_json(&sweep->pool, json_object_new_object());
    variant->pass_count = 1;
    json_merge(variant->flags, sweep->command.flags);
    for (enum sweep_axis axis = 0; axis < SWEEP_AXIS_COUNT; axis++) {
        stride /= value_count(sweep, axis);
        size_t place = index / stride % value_count(sweep, axis);
        if (sweep->settings->axes[axis].count > 0) {
            choose(variant, axis, &sweep->settings->axes[axis], place, &name);
        }
        if (axis == SWEEP_MAX_LENGTH) {
            variant->reading = &sweep->readings[place];
        } else if (axis == SWEEP_FUSION && place > 0) {
            variant->baseline = variant - place * stride;
        }
    }
    sweep->command.kind->prime(variant->flags);
    variant->name = pool_copy(&sweep->pool, text_string(&name));
    text_destroy(&name);
}

/* Every variant's flags are tried here, so that a mistake shows before the data is read. */
static enum status make_variants(struct sweep *sweep, struct error *error)
{
    size_t batch_count = sweep->settings->batch_count;
    size_t count = 1;
    for (enum sweep_axis axis = 0; axis < SWEEP_AXIS_COUNT; axis++) {
        count *= value_count(sweep, axis);
        if (count * (batch_count > 0 ? batch_count : 1) > MOST_POINTS) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "the lists multiply into more than %d points; shorten them", MOST_POINTS);
        }
    }
    sweep->reading_count = value_count(sweep, SWEEP_MAX_LENGTH);
    sweep->readings = memory_allocate(sweep->reading_count, sizeof *sweep->readings);
    sweep->variant_count = count;
    sweep->variants = memory_allocate(count, sizeof *sweep->variants);
    for (size_t index = 0; index < count; index++) {
        make_variant(sweep, index);
        const struct variant *variant = &sweep->variants[index];
        struct command_line *line = &sweep->readings[variant->reading - sweep->readings].line;
        command_line_destroy(line);
        TRY(command_line_parse(&sweep->command, variant->flags, line, error));
    }
    return STATUS_OK;
}

/* Memory is planned by the code that allocates it, and that asks a device only for its kind. So the
 * CPU can stand in for a card, as long as nothing is run on it. */
static enum status open_venue(struct sweep *sweep, const char *choice, struct error *error)
{
    const struct sweep_settings *settings = sweep->settings;
    struct venue *venue = sweep->job->venue;
    if (!settings->only_plans || settings->memory_bytes == 0) {
        TRY(venue_open(venue, choice, error));
        venue_describe(venue, sweep->record);
        return STATUS_OK;
    }
    TRY(venue_open(venue, "cpu", error));
    sweep->imagined = *venue->device->backend;
    sweep->imagined.kind = "gpu";
    venue->device->backend = &sweep->imagined;
    venue->device->facts.clock_hz = 0; /* so that no peak is derived from the CPU's */
    const struct layer *card = sweep->interconnect.card;
    venue->subject = (struct subject){
        .name = "plan",
        .kind = "gpu",
        .model = pool_format(&sweep->pool, "%s of %.4g GiB", card != NULL ? card->name : "GPU",
                             (double)settings->memory_bytes / GIB),
        .model_id = card != NULL ? card->model_ids.items[0] : NULL,
    };
    record_add_subject(sweep->record, &venue->subject);
    return STATUS_OK;
}

static enum status read_once(struct sweep *sweep, struct data_reading *reading, struct error *error)
{
    const struct sweep_settings *settings = sweep->settings;
    const struct job_kind *kind = sweep->command.kind;
    enum status status =
        kind->read(sweep->job, reading->line.settings, &reading->lengths, sweep->record, error);
    kind->release(sweep->job);
    TRY(status);
    size_t largest_batch = 0;
    for (size_t index = 0; index < settings->batch_count; index++) {
        largest_batch =
            settings->batches[index] > largest_batch ? settings->batches[index] : largest_batch;
    }
    lengths_sort(&reading->lengths);
    reading->band = band_create(&reading->lengths, settings->band, largest_batch);
    reading->whole = band_create(&reading->lengths, (struct band_request){.choice = BAND_ALL}, 0);
    if (reading->lengths.is_synthetic && reading->band.is_widened) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "every --synthetic sample has %u %s, which is outside --length-band; set "
                    "their length instead",
                    reading->band.low, reading->lengths.unit);
    }
    if (sweep->reading_count > 1) {
        reading->labels = pool_take_json(&sweep->pool, json_object_new_object());
        json_set_number(reading->labels, "max-length", (double)reading->lengths.row_tokens);
    }
    return STATUS_OK;
}

enum status sweep_read_data(struct sweep *sweep, struct error *error)
{
    TRY(make_variants(sweep, error));
    TRY(open_venue(sweep, sweep->readings[0].line.device, error));
    for (size_t index = 0; index < sweep->reading_count; index++) {
        TRY(read_once(sweep, &sweep->readings[index], error));
    }
    return STATUS_OK;
}

static struct point point_at(struct sweep *sweep, const struct variant *variant,
                             const struct band *band, size_t batch)
{
    return (struct point){
        .name = pool_format(&sweep->pool, "batch=%zu%s%s", batch, *variant->name != '\0' ? "," : "",
                            variant->name),
        .variant = variant,
        .band = band,
        .batch = batch,
        .pass_batch = batch / variant->pass_count,
    };
}

static enum status holds_longest(struct sweep *sweep, const struct variant *variant, size_t batch,
                                 bool *fits, struct error *error)
{
    struct point trial = point_at(sweep, variant, &variant->reading->whole, batch);
    enum status status = point_plan(sweep, &trial, error);
    /* A host's memory is shared with everything else on it. */
    bool takes_half = trial.room.context_bytes == 0 && sweep->settings->memory_bytes == 0;
    *fits = trial.obstacle == NULL &&
            (!takes_half || (double)trial.plan.used_bytes <= trial.room.budget_bytes / 2);
    point_destroy(&trial);
    return status;
}

/* By doubling and then halving, in samples a pass. */
static enum status find_largest_batch(struct sweep *sweep, struct variant *variant,
                                      struct error *error)
{
    const struct lengths *lengths = &variant->reading->lengths;
    size_t widest = lengths->row_tokens > 0 ? lengths->row_tokens : lengths->most_tokens;
    size_t most = MOST_STEP_TOKENS / widest;
    most = (most < SWEEP_LARGEST_BATCH ? most : SWEEP_LARGEST_BATCH) / variant->pass_count;
    size_t least = 0;
    while (least < most) {
        size_t middle = least + (most - least + 1) / 2;
        size_t tried = 2 * least + 1 < middle ? 2 * least + 1 : middle;
        bool fits = false;
        TRY(holds_longest(sweep, variant, tried * variant->pass_count, &fits, error));
        least = fits ? tried : least;
        most = fits ? most : tried - 1;
    }
    variant->largest_batch = least * variant->pass_count;
    return STATUS_OK;
}

static enum status add_point(struct sweep *sweep, const struct variant *variant, size_t batch,
                             struct error *error)
{
    if (batch % variant->pass_count != 0) {
        record_add_note(sweep->record, "A batch that --accumulation does not divide is left out.");
        return STATUS_OK;
    }
    APPEND(sweep->points, sweep->point_count,
           point_at(sweep, variant, &variant->reading->band, batch));
    return point_plan(sweep, &sweep->points[sweep->point_count - 1], error);
}

/* Where nothing fits, the smallest batch is there to say by how much. */
static enum status add_automatic_points(struct sweep *sweep, struct variant *variant,
                                        struct error *error)
{
    TRY(find_largest_batch(sweep, variant, error));
    for (size_t batch = variant->pass_count; batch < variant->largest_batch; batch *= 2) {
        TRY(add_point(sweep, variant, batch, error));
    }
    size_t last = variant->largest_batch > 0 ? variant->largest_batch : variant->pass_count;
    return add_point(sweep, variant, last, error);
}

enum status sweep_plan_points(struct sweep *sweep, struct error *error)
{
    const struct sweep_settings *settings = sweep->settings;
    for (size_t index = 0; index < sweep->variant_count; index++) {
        if (settings->batch_count == 0) {
            TRY(add_automatic_points(sweep, &sweep->variants[index], error));
        }
        for (size_t place = 0; place < settings->batch_count; place++) {
            TRY(add_point(sweep, &sweep->variants[index], settings->batches[place], error));
        }
    }
    if (sweep->point_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--accumulation divides none of --batches, which are samples a whole step");
    }
    return STATUS_OK;
}
