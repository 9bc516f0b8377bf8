/* A record's profile.* measurements as a sheet, with a row for each operation. */
#include <math.h>

#include "base/memory.h"
#include "base/number.h"
#include "report/sheets.h"

enum {
    MOST_PROFILES = 8, /* in a report of merged runs */
};

static const char *const header[] = {"Operation", "Calls", "ms",      "Share", "TFLOP/s",
                                     "Of peak",   "GB/s",  "Of peak", "Kind",  NULL};

/* What fills the columns between the first and the last. */
static const struct column {
    const char *measurement;
    int decimals; /* -1 for four significant digits */
    const char *suffix;
} columns[] = {
    {"profile.calls", -1, ""},           {"profile.time", 3, ""},
    {"profile.share", 1, "%"},           {"profile.tflops", -1, ""},
    {"profile.tflops_share", 0, "%"},    {"profile.bandwidth", 1, ""},
    {"profile.bandwidth_share", 0, "%"},
};

static bool shares_label(const struct measurement *one, const struct measurement *other,
                         const char *key)
{
    return string_equal(json_get_string(one->labels, key), json_get_string(other->labels, key));
}

static bool is_of_same_profile(const struct measurement *one, const struct measurement *other)
{
    return string_equal(one->subject, other->subject) && shares_label(one, other, "run");
}

/* The value of this name in the same row as `known`, or in none if that is in none; else NaN. */
static double value_beside(const struct record *record, const struct measurement *known,
                           const char *name)
{
    for (size_t index = 0; index < record->measurement_count; index++) {
        const struct measurement *item = &record->measurements[index];
        if (string_equal(item->name, name) && is_of_same_profile(item, known) &&
            shares_label(item, known, "operation") && shares_label(item, known, "kind")) {
            return item->value;
        }
    }
    return NAN;
}

static const char *cell_of(struct outline *outline, const struct column *column, double value)
{
    if (isnan(value)) {
        return NULL;
    }
    if (column->decimals < 0) {
        return pool_copy(&outline->pool, number_show(value).text);
    }
    return pool_format(&outline->pool, "%.*f%s", column->decimals, value, column->suffix);
}

static struct grid grid_of(struct outline *outline, const struct measurement *profile)
{
    const struct record *record = outline->record;
    struct grid grid = {.header = header};
    size_t row_count = 0;
    for (size_t index = 0; index < record->measurement_count; index++) {
        const struct measurement *row = &record->measurements[index];
        if (!string_equal(row->name, "profile.time") || !is_of_same_profile(row, profile) ||
            row_count++ >= MOST_FOLDED_ROWS) {
            continue;
        }
        const char *kind = json_get_string(row->labels, "kind");
        const char *cells[COUNT_OF(columns) + 2] = {json_get_string(row->labels, "operation")};
        cells[COUNT_OF(columns) + 1] = string_equal(kind, "operation") ? NULL : kind;
        for (size_t column = 0; column < COUNT_OF(columns); column++) {
            double value = value_beside(record, row, columns[column].measurement);
            cells[1 + column] = cell_of(outline, &columns[column], value);
        }
        grid_add(&grid, cells);
    }
    return grid;
}

static const char *peak_of(struct outline *outline, const struct measurement *profile,
                           const char *name, const char *unit)
{
    double peak = value_beside(outline->record, profile, name);
    return isnan(peak) ? "unknown"
                       : pool_format(&outline->pool, "%s %s", number_show(peak).text, unit);
}

static const char *caption_of(struct outline *outline, const struct measurement *profile)
{
    const struct record *record = outline->record;
    double slowdown = value_beside(record, profile, "profile.slowdown");
    struct text caption = {0};
    text_format(&caption,
                "A profiled step took %s ms (the mean of %s), and the rows, less any that are "
                "overlapped, add up to %.1f%% of that. ",
                number_show(profile->value).text,
                number_show(value_beside(record, profile, "profile.steps")).text,
                value_beside(record, profile, "profile.coverage"));
    if (isnan(slowdown)) {
        text_append(&caption, "No unprofiled step shows what profiling itself cost.");
    } else {
        text_format(&caption, "It was %.1f%% %s than an unprofiled one.", fabs(slowdown),
                    slowdown < 0 ? "faster" : "slower");
    }
    text_format(&caption, " The device's peak is %s for products, and %s for memory.",
                peak_of(outline, profile, "profile.peak_tflops", "TFLOP/s"),
                peak_of(outline, profile, "profile.peak_bandwidth", "GB/s"));
    return pool_take_text(&outline->pool, &caption);
}

void sheets_add_profiles(struct outline *outline, struct sheet **sheets, size_t *count)
{
    const struct record *record = outline->record;
    size_t first = *count;
    for (size_t index = 0; index < record->measurement_count; index++) {
        const struct measurement *profile = &record->measurements[index];
        if (string_equal(profile->name, "profile.step_time") && *count - first < MOST_PROFILES) {
            const char *subject =
                outline_subject(outline, profile->subject, json_get_string(profile->labels, "run"));
            struct sheet sheet = {pool_format(&outline->pool, "Profile of %s", subject),
                                  caption_of(outline, profile), grid_of(outline, profile), 0,
                                  false};
            APPEND(*sheets, *count, sheet);
        }
    }
}
