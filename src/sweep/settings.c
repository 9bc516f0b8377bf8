#include "sweep/settings.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "result/size.h"

#define USUAL_EFFICIENCY_PERCENT 50 /* docs/performance.md has what one GPU reaches */
#define USUAL_MEMORY_BYTES (80 * GIB)

const char *const sweep_axis_names[] = {"max-length", "precision",    "recompute",
                                        "packing",    "accumulation", "fuse"};

static enum status require(bool holds, const char *complaint, struct error *error)
{
    return holds ? STATUS_OK : FAIL(error, STATUS_BAD_INPUT, "%s", complaint);
}

static enum status split_list(const char *flag, const char *list, struct strings *values,
                              struct error *error)
{
    strings_split(values, list, ",");
    for (size_t index = 0; index < values->count; index++) {
        if (strings_contain(&(struct strings){values->items, index}, values->items[index])) {
            return FAIL(error, STATUS_BAD_INPUT, "--%s has '%s' twice; keep one", flag,
                        values->items[index]);
        }
    }
    return values->count > 0 ? STATUS_OK
                             : FAIL(error, STATUS_BAD_INPUT, "--%s names no value", flag);
}

static enum status read_count(const char *flag, const char *text, size_t *count,
                              struct error *error)
{
    uint64_t number = 0;
    if (!number_parse_unsigned(text, &number) || number < 1 || number > SWEEP_LARGEST_BATCH ||
        *text == '0') {
        return FAIL(error, STATUS_BAD_INPUT, "--%s: expected whole numbers from 1 to %d, not '%s'",
                    flag, SWEEP_LARGEST_BATCH, text);
    }
    *count = number;
    return STATUS_OK;
}

static enum status read_batches(struct sweep_settings *settings, struct error *error)
{
    if (string_equal(settings->batch_list, "auto")) {
        return STATUS_OK;
    }
    struct strings values = {0};
    enum status status = split_list("batches", settings->batch_list, &values, error);
    for (size_t index = 0; status == STATUS_OK && index < values.count; index++) {
        size_t batch = 0;
        status = read_count("batches", values.items[index], &batch, error);
        APPEND(settings->batches, settings->batch_count, batch);
    }
    strings_destroy(&values);
    return status;
}

/* The training command's own parser will check the values of every other axis. */
static enum status read_axes(struct sweep_settings *settings, struct error *error)
{
    for (enum sweep_axis axis = 0; axis < SWEEP_AXIS_COUNT; axis++) {
        if (settings->axis_lists[axis] != NULL) {
            TRY(split_list(sweep_axis_names[axis], settings->axis_lists[axis],
                           &settings->axes[axis], error));
        }
    }
    const struct strings *counts = &settings->axes[SWEEP_ACCUMULATION];
    for (size_t index = 0; index < counts->count; index++) {
        size_t count = 0;
        TRY(read_count("accumulation", counts->items[index], &count, error));
    }
    return STATUS_OK;
}

static enum status read_band(const char *text, struct band_request *band, struct error *error)
{
    if (text == NULL || string_equal(text, "all")) {
        band->choice = text == NULL ? BAND_TYPICAL : BAND_ALL;
        return STATUS_OK;
    }
    struct strings ends = {0};
    strings_split(&ends, text, ",");
    band->choice = BAND_GIVEN;
    bool is_band = ends.count == 2 && number_parse_unsigned(ends.items[0], &band->low) &&
                   number_parse_unsigned(ends.items[1], &band->high) && band->low <= band->high &&
                   band->high >= 1 && band->high <= UINT32_MAX;
    strings_destroy(&ends);
    if (!is_band) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--length-band: expected all, or two lengths with the lower first, such as "
                    "400,600, not '%s'",
                    text);
    }
    return STATUS_OK;
}

static enum status read_memory(struct sweep_settings *settings, struct error *error)
{
    uint64_t bytes = 0;
    if (settings->memory != NULL && (!size_parse(settings->memory, &bytes) || bytes < MIB)) {
        return FAIL(error, STATUS_BAD_INPUT, "--memory: expected a size such as 80GiB, not '%s'",
                    settings->memory);
    }
    settings->memory_bytes = bytes;
    return STATUS_OK;
}

static enum status read_cluster(struct sweep_settings *settings, struct error *error)
{
    if (settings->gpus <= 0) {
        return require(settings->gpus_per_node <= 0 && settings->card == NULL &&
                           settings->fabric == NULL && !(settings->efficiency_percent > 0),
                       "--gpus-per-node, --card, --fabric and --mfu are for --plan --gpus N",
                       error);
    }
    TRY(require(settings->only_plans,
                "--gpus needs --plan: a sweep measures one device, and predicts for many", error));
    TRY(require(settings->gpus <= SWEEP_LARGEST_BATCH, "--gpus must be at most 65536", error));
    TRY(require(settings->gpus_per_node != 0, "--gpus-per-node must be above 0", error));
    TRY(require(settings->batch_count > 0,
                "with --gpus, --batches are the samples of a whole step, and cannot be auto",
                error));
    if (isnan(settings->efficiency_percent)) {
        settings->efficiency_percent = USUAL_EFFICIENCY_PERCENT;
    }
    if (settings->memory_bytes == 0) {
        settings->memory_bytes = USUAL_MEMORY_BYTES;
    }
    return require(settings->efficiency_percent >= 1 && settings->efficiency_percent <= 100,
                   "--mfu is a percentage, from 1 to 100", error);
}

enum status sweep_settings_resolve(struct sweep_settings *settings, const char *usual_batches,
                                   struct error *error)
{
    TRY(require(settings->steps != 0, "--steps must be above 0; --plan takes none", error));
    TRY(require(settings->rounds != 0, "--rounds must be above 0", error));
    if (settings->steps > 0 && settings->steps < settings->rounds) {
        settings->rounds = settings->steps;
    }
    if (settings->batch_list == NULL && settings->gpus > 0) {
        APPEND(settings->batches, settings->batch_count, (size_t)settings->gpus);
    } else {
        settings->batch_list = settings->batch_list != NULL ? settings->batch_list : usual_batches;
        TRY(read_batches(settings, error));
    }
    TRY(read_axes(settings, error));
    TRY(read_band(settings->length_band, &settings->band, error));
    TRY(read_memory(settings, error));
    return read_cluster(settings, error);
}

void sweep_settings_destroy(struct sweep_settings *settings)
{
    free(settings->batches);
    for (enum sweep_axis axis = 0; axis < SWEEP_AXIS_COUNT; axis++) {
        strings_destroy(&settings->axes[axis]);
    }
}
