/* A profile as measurements, each the mean of its steps. report/profile_table.c draws them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "train/profile.h"

/* How far the rows' sum may lie from the step, in percent, without a note that says so. */
#define TOLERATED_MISMATCH 3.0

static const char *const row_kind_names[] = {"operation", "communication", "wait", "wait",
                                             "overlapped"};

struct sheet {
    struct record *record;
    const char *subject;
    json_object *labels;
};

/* What could not be worked out is left out. */
static void add(const struct sheet *sheet, const char *name, double value, const char *unit,
                const char *detail)
{
    struct measurement measurement = {name,  sheet->subject, sheet->labels,
                                      value, unit,           .detail = detail};
    if (isfinite(value)) {
        record_add_measurement(sheet->record, &measurement);
    }
}

static double known(double value)
{
    return value > 0 ? value : NAN;
}

static void report_row(const struct profile *profile, const struct profile_yardsticks *yardsticks,
                       const struct profile_row *row, struct sheet sheet)
{
    double step_count = (double)profile->taken_count;
    double flops = known(row->flops) / row->duration_s;
    double bytes_per_s = known(row->bytes) / row->duration_s;
    sheet.labels = json_object_new_object();
    json_set_string(sheet.labels, "operation", row->name);
    json_set_string(sheet.labels, "kind", row_kind_names[row->kind]);
    add(&sheet, "profile.time", 1e3 * row->duration_s / step_count, "ms", NULL);
    add(&sheet, "profile.share", 100 * row->duration_s / profile->duration_s, "%", NULL);
    add(&sheet, "profile.calls", known(row->calls) / step_count, "", NULL);
    add(&sheet, "profile.tflops", flops / 1e12, "TFLOP/s", NULL);
    add(&sheet, "profile.tflops_share", 100 * flops / known(yardsticks->peak_flops), "%", NULL);
    add(&sheet, "profile.bandwidth", bytes_per_s / 1e9, "GB/s", NULL);
    if (row->kind == ROW_OPERATION) {
        add(&sheet, "profile.bandwidth_share",
            100 * bytes_per_s / known(yardsticks->peak_bytes_per_s), "%", NULL);
    }
    json_object_put(sheet.labels);
}

/* By kind, and then from the longest down. */
static int compare_rows(const void *left, const void *right)
{
    const struct profile_row *first = left;
    const struct profile_row *second = right;
    if (first->kind != second->kind) {
        return (int)first->kind - (int)second->kind;
    }
    return (first->duration_s < second->duration_s) - (first->duration_s > second->duration_s);
}

static void report_totals(const struct profile *profile,
                          const struct profile_yardsticks *yardsticks, const struct sheet *sheet)
{
    double rows_s = 0;
    for (size_t index = 0; index < profile->row_count; index++) {
        rows_s += profile->rows[index].kind != ROW_OVERLAPPED ? profile->rows[index].duration_s : 0;
    }
    double coverage = 100 * rows_s / profile->duration_s;
    double unprofiled_s = profile->flops * known(yardsticks->steady_s_per_flop);
    add(sheet, "profile.steps", (double)profile->taken_count, "steps", NULL);
    add(sheet, "profile.step_time", 1e3 * profile->duration_s / (double)profile->taken_count, "ms",
        "by the host's clock");
    add(sheet, "profile.coverage", coverage, "%",
        "the rows' sum, by the device's clock, as a share of profile.step_time");
    add(sheet, "profile.slowdown", 100 * (profile->duration_s / unprofiled_s - 1), "%",
        "of a profiled step over the steady ones, for the same FLOPs");
    add(sheet, "profile.peak_tflops", known(yardsticks->peak_flops) / 1e12, "TFLOP/s", NULL);
    add(sheet, "profile.peak_bandwidth", known(yardsticks->peak_bytes_per_s) / 1e9, "GB/s", NULL);
    if (!(fabs(coverage - 100) <= TOLERATED_MISMATCH)) {
        record_add_note(
            sheet->record,
            "The profile's rows add up to %.1f%% of the step, so they do not explain it.",
            coverage);
    }
}

void profile_report(const struct profile *profile, const struct profile_yardsticks *yardsticks,
                    const char *subject, struct record *record)
{
    struct sheet sheet = {record, subject, NULL};
    if (profile->taken_count == 0) {
        if (profile->settings.is_wanted || profile->settings.steps != NULL) {
            record_add_note(record, "There is no profile: this run took none of its steps. "
                                    "--profile-steps chooses others.");
        }
        return;
    }
    struct profile_row rows[PROFILE_MOST_ROWS];
    memcpy(rows, profile->rows, sizeof rows);
    qsort(rows, profile->row_count, sizeof *rows, compare_rows);
    report_totals(profile, yardsticks, &sheet);
    for (size_t index = 0; index < profile->row_count; index++) {
        report_row(profile, yardsticks, &rows[index], sheet);
    }
    record_add_note(record, "The trace is in %s; open it at ui.perfetto.dev.%s",
                    profile_trace_path(0).text,
                    yardsticks->steady_s_per_flop > 0
                        ? " The speed figures leave the profiled steps out."
                        : " No steady step was left unprofiled, so there are no speed figures.");
}
