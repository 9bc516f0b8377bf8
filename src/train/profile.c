#include "train/profile.h"

#include <inttypes.h>
#include <string.h>

#include "base/counts.h"
#include "base/number.h"
#include "model/timed.h"
#include "train/trace_file.h"

enum {
    DEFAULT_STEPS = 3,
    STEPS_BEFORE_DEFAULT = 5, /* steady ones, so that a run that is cut short has some */
};

/* `range` is "7" or "7-9", and is cut at its dash. */
static enum status add_range(char *range, struct chosen_steps *chosen, struct error *error)
{
    char *dash = strchr(range, '-');
    uint64_t first = 0;
    uint64_t last = 0;
    if (dash != NULL) {
        *dash = '\0';
    }
    if (!number_parse_unsigned(range, &first) ||
        !number_parse_unsigned(dash != NULL ? dash + 1 : range, &last) || first == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--profile-steps takes steps and ranges of them, from 1, such as 10,20-22");
    }
    if (last < first || (chosen->count > 0 && first <= chosen->steps[chosen->count - 1])) {
        return FAIL(error, STATUS_BAD_INPUT, "--profile-steps must rise, and name no step twice");
    }
    if (last - first >= PROFILE_MOST_STEPS - chosen->count) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--profile-steps names more than %d steps; choose fewer", PROFILE_MOST_STEPS);
    }
    for (uint64_t offset = 0; offset <= last - first; offset++) {
        chosen->steps[chosen->count++] = first + offset;
    }
    return STATUS_OK;
}

static enum status parse_steps(const char *list, struct chosen_steps *chosen, struct error *error)
{
    struct strings ranges = {0};
    strings_split(&ranges, list, ",");
    *chosen = (struct chosen_steps){0};
    enum status status = ranges.count > 0
                             ? STATUS_OK
                             : FAIL(error, STATUS_BAD_INPUT, "--profile-steps names no step");
    for (size_t index = 0; status == STATUS_OK && index < ranges.count; index++) {
        status = add_range(ranges.items[index], chosen, error);
    }
    strings_destroy(&ranges);
    return status;
}

enum status profile_settings_check(const struct profile_settings *settings, uint64_t step_count,
                                   struct error *error)
{
    struct chosen_steps chosen;
    if (settings->steps == NULL) {
        return STATUS_OK;
    }
    TRY(parse_steps(settings->steps, &chosen, error));
    if (chosen.steps[chosen.count - 1] > step_count) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--profile-steps names step %" PRIu64 ", and the run ends after step %" PRIu64,
                    chosen.steps[chosen.count - 1], step_count);
    }
    return STATUS_OK;
}

/* At most half of the steady steps, unless there is only one. */
static struct chosen_steps default_steps(uint64_t first_steady_step, uint64_t step_count)
{
    uint64_t first = first_steady_step;
    uint64_t steady_count = step_count - first + 1;
    struct chosen_steps chosen = {
        .count = steady_count > 1 ? least_of(steady_count / 2, DEFAULT_STEPS) : 1};
    first += least_of(steady_count - chosen.count, STEPS_BEFORE_DEFAULT);
    for (size_t index = 0; index < chosen.count; index++) {
        chosen.steps[index] = first + index;
    }
    return chosen;
}

enum status profile_open(struct profile *profile, struct compute *compute,
                         uint64_t first_steady_step, uint64_t step_count, struct error *error)
{
    *profile = (struct profile){.settings = profile->settings, .compute = compute};
    if (profile->settings.steps != NULL) {
        return parse_steps(profile->settings.steps, &profile->chosen, error);
    }
    if (profile->settings.is_wanted && first_steady_step <= step_count) {
        profile->chosen = default_steps(first_steady_step, step_count);
    }
    return STATUS_OK;
}

bool profile_covers(const struct profile *profile, uint64_t step)
{
    for (size_t index = 0; index < profile->chosen.count; index++) {
        if (profile->chosen.steps[index] == step) {
            return true;
        }
    }
    return false;
}

enum status profile_begin_step(struct profile *profile, uint64_t step, struct error *error)
{
    if (!profile_covers(profile, step)) {
        return STATUS_OK;
    }
    TRY(timeline_start(&profile->timeline, profile->compute->stream,
                       path_format("step %" PRIu64, step).text, error));
    timed_tables_install(profile->compute);
    profile->open_step = step;
    return STATUS_OK;
}

void profile_enter_block(const struct profile *profile, size_t layer, bool is_backward)
{
    if (profile->open_step > 0) {
        profile_enter_section(
            profile, path_format("block %zu %s", layer, is_backward ? "backward" : "forward").text);
    }
}

void profile_enter_section(const struct profile *profile, const char *name)
{
    if (profile->open_step > 0) {
        timeline_enter_section(profile->compute->device, name);
    }
}

static void add_to_row(struct profile *profile, struct profile_row part)
{
    size_t index = 0;
    while (index < profile->row_count && (profile->rows[index].kind != part.kind ||
                                          !string_equal(profile->rows[index].name, part.name))) {
        index++;
    }
    if (index == PROFILE_MOST_ROWS) {
        return; /* and the rows are then seen not to add up */
    }
    struct profile_row *row = &profile->rows[index];
    if (index == profile->row_count) {
        *row = (struct profile_row){.name = part.name, .kind = part.kind};
        profile->row_count++;
    }
    row->calls += part.calls;
    row->duration_s += part.duration_s;
    row->flops += part.flops;
    row->bytes += part.bytes;
}

static void add_gap(struct profile *profile, bool awaits_data, double gap_s)
{
    add_to_row(profile, (struct profile_row){.name = gap_name(awaits_data),
                                             .kind = awaits_data ? ROW_DATA_WAIT : ROW_IDLE,
                                             .duration_s = gap_s});
}

static void add_spans(struct profile *profile)
{
    const struct timeline *timeline = &profile->timeline;
    for (size_t index = 0; index < timeline->span_count; index++) {
        const struct timeline_span *span = &timeline->spans[index];
        const struct activity *activity = &span->activity;
        struct profile_row part = {activity->name,   ROW_OVERLAPPED,  1,
                                   span->duration_s, activity->flops, activity->bytes};
        if (span->lane == 0) {
            part.kind =
                activity->kind == ACTIVITY_COMMUNICATION ? ROW_COMMUNICATION : ROW_OPERATION;
            add_gap(profile, span->awaits_data, span->gap_s);
        }
        add_to_row(profile, part);
    }
    add_gap(profile, false, timeline->last_gap_s);
}

static enum status close_step(struct profile *profile, struct error *error)
{
    profile->open_step = 0;
    timed_tables_remove(profile->compute);
    return timeline_stop(&profile->timeline, error);
}

enum status profile_end_step(struct profile *profile, double duration_s, double flops,
                             struct error *error)
{
    uint64_t step = profile->open_step;
    if (step == 0) {
        return STATUS_OK;
    }
    TRY(close_step(profile, error));
    if (profile->taken_count++ == 0) {
        profile->first_started_s = profile->timeline.started_s;
    }
    profile->duration_s += duration_s;
    profile->flops += flops;
    add_spans(profile);
    struct trace_step traced = {&profile->timeline, step, mesh_rank(profile->compute->mesh),
                                profile->timeline.started_s - profile->first_started_s, duration_s};
    trace_file_add_step(&profile->trace, &traced);
    return STATUS_OK;
}

struct path profile_trace_path(int rank)
{
    return path_format("profile/trace-%d.json", rank);
}

enum status profile_finish(struct profile *profile, const char *folder, enum status status,
                           struct error *error)
{
    struct error unheard;
    if (profile->open_step > 0) {
        close_step(profile, &unheard);
    }
    if (profile->taken_count > 0) {
        int rank = mesh_rank(profile->compute->mesh);
        struct path path = path_join(folder, profile_trace_path(rank).text);
        enum status written = trace_file_write(&profile->trace, rank, path.text,
                                               status == STATUS_OK ? error : &unheard);
        status = status == STATUS_OK ? written : status;
    }
    timeline_destroy(&profile->timeline);
    text_destroy(&profile->trace);
    return status;
}
