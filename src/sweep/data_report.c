/* What a sweep says of its data: the lengths, the band, and whether the one stands for the other.
 */
#include <inttypes.h>
#include <math.h>

#include "sweep/sweep.h"

static void add(const struct sweep *sweep, const struct data_reading *reading, const char *name,
                double value, const char *unit, const char *detail)
{
    sweep_add(sweep, (struct measurement){.name = name,
                                          .labels = reading->labels,
                                          .value = value,
                                          .unit = unit,
                                          .detail = detail});
}

static void report_counts(const struct sweep *sweep, const struct data_reading *reading)
{
    const struct lengths *lengths = &reading->lengths;
    add(sweep, reading, "data.samples", (double)lengths->count, NULL, NULL);
    add(sweep, reading, "data.dropped", (double)lengths->dropped_count, NULL, NULL);
    add(sweep, reading, "data.truncated", (double)lengths->truncated_count, NULL, NULL);
    add(sweep, reading, "sweep.lengths.median", lengths_median(lengths), lengths->unit, NULL);
    if (lengths->dropped_count + lengths->truncated_count > 0) {
        record_add_note(sweep->record,
                        "As in a run, %" PRIu64 " samples are cut short and %" PRIu64
                        " left out; the longest has %zu tokens.",
                        lengths->truncated_count, lengths->dropped_count,
                        band_longest_tokens(&reading->whole));
    }
}

static void report_histogram(const struct sweep *sweep, const struct data_reading *reading)
{
    struct bin bins[MOST_BINS];
    size_t count = lengths_make_histogram(&reading->lengths, bins);
    for (size_t index = 0; index < count; index++) {
        bool meets_band =
            bins[index].low <= reading->band.high && bins[index].high >= reading->band.low;
        struct measurement bin = {
            .name = "sweep.lengths.histogram",
            .labels = json_object_new_object(),
            .value = (double)bins[index].count,
            .unit = "samples",
            .detail = meets_band && reading->band.is_drawn ? "band" : NULL,
        };
        json_merge(bin.labels, reading->labels);
        json_set_number(bin.labels, "from", bins[index].low);
        json_set_number(bin.labels, "to", bins[index].high);
        sweep_add(sweep, bin);
        json_object_put(bin.labels);
    }
}

/* A sweep of the true mix hides no mode, so it is not warned of them. */
static void report_likeness(struct sweep *sweep, const struct data_reading *reading)
{
    uint32_t modes[MOST_MODES];
    size_t mode_count = lengths_find_modes(&reading->lengths, modes);
    struct text places = {0};
    for (size_t index = 0; index < mode_count; index++) {
        const char *joint = index + 1 < mode_count ? ", " : " and ";
        text_format(&places, "%s%u", index == 0 ? "lengths cluster near " : joint, modes[index]);
    }
    text_format(&places, " %s", reading->lengths.unit);
    add(sweep, reading, "sweep.lengths.modes", (double)mode_count, NULL,
        pool_take_text(&sweep->pool, &places));

    double own = band_mean_tokens(&reading->band);
    double all = band_mean_tokens(&reading->whole);
    add(sweep, reading, "sweep.band.bias", 100 * fabs(own / all - 1), "%",
        pool_format(&sweep->pool, "a mean sample has %.0f tokens in the band, and %.0f in the data",
                    own, all));
}

static const char *describe_band(struct sweep *sweep, const struct data_reading *reading)
{
    const struct band *band = &reading->band;
    const struct lengths *lengths = &reading->lengths;
    if (lengths->is_synthetic) {
        return pool_format(&sweep->pool, "Every sample is random, and has %u %s.",
                           lengths_median(lengths), lengths->unit);
    }
    if (!band->is_drawn) {
        return pool_format(&sweep->pool, "Steps take the true mix: %zu samples of %u to %u %s.",
                           band->count, band->low, band->high, lengths->unit);
    }
    return pool_format(&sweep->pool, "The band is %u to %u %s%s, and holds %zu of %zu samples.",
                       band->low, band->high, lengths->unit,
                       band->is_widened ? ", widened for want of samples" : "", band->count,
                       lengths->count);
}

void sweep_report_data(struct sweep *sweep)
{
    for (size_t index = 0; index < sweep->reading_count; index++) {
        const struct data_reading *reading = &sweep->readings[index];
        const struct band *band = &reading->band;
        const char *description = describe_band(sweep, reading);
        progress_say(sweep->job->progress, "%s", description);
        add(sweep, reading, "sweep.band.low", band->low, reading->lengths.unit, NULL);
        add(sweep, reading, "sweep.band.high", band->high, reading->lengths.unit, NULL);
        add(sweep, reading, "sweep.band.samples", (double)band->count, NULL, description);
        if (!reading->lengths.is_synthetic) {
            report_counts(sweep, reading);
            report_histogram(sweep, reading);
        }
        if (band->is_drawn) {
            report_likeness(sweep, reading);
        }
    }
}
