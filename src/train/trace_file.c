#include "train/trace_file.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "base/memory.h"

/* Shorter gaps are only blank space between their neighbours. */
#define SHORTEST_NAMED_GAP_S 20e-6

enum {
    HOST_TRACK = 1,
    FIRST_STREAM_TRACK,
};

struct slice {
    const char *name;
    const char *category;
    size_t track;
    double start_s; /* within the step */
    double end_s;
};

const char *gap_name(bool awaits_data)
{
    return awaits_data ? "data wait" : "idle";
}

/* Leaves the event open, for arguments. Both ends are rounded alike, so that slices still nest. */
static void open_slice(struct text *events, const struct trace_step *step, struct slice slice)
{
    double start_ns = round(1e9 * (step->start_s + slice.start_s));
    double end_ns = round(1e9 * (step->start_s + slice.end_s));
    text_format(events,
                ",\n{\"ph\":\"X\",\"name\":\"%s\",\"cat\":\"%s\",\"pid\":%d,\"tid\":%zu,"
                "\"ts\":%.3f,\"dur\":%.3f",
                slice.name, slice.category, step->rank, slice.track, start_ns / 1e3,
                (end_ns - start_ns) / 1e3);
}

static void add_slice(struct text *events, const struct trace_step *step, struct slice slice)
{
    open_slice(events, step, slice);
    text_append(events, "}");
}

static void add_span(struct text *events, const struct trace_step *step,
                     const struct timeline_span *span)
{
    const struct activity *activity = &span->activity;
    const char *category = activity->kind == ACTIVITY_COMMUNICATION ? "communication" : "operation";
    size_t track = FIRST_STREAM_TRACK + span->lane;
    if (span->lane == 0 && span->gap_s >= SHORTEST_NAMED_GAP_S) {
        add_slice(events, step,
                  (struct slice){gap_name(span->awaits_data), "gap", track,
                                 span->start_s - span->gap_s, span->start_s});
    }
    add_slice(
        events, step,
        (struct slice){activity->name, "launch", HOST_TRACK, span->host_start_s, span->host_end_s});
    open_slice(events, step,
               (struct slice){activity->name, category, track, span->start_s,
                              span->start_s + span->duration_s});
    text_format(events, ",\"args\":{\"flops\":%.0f,\"bytes\":%.0f,\"shape\":[", activity->flops,
                activity->bytes);
    for (size_t axis = 0; axis < COUNT_OF(activity->shape) && activity->shape[axis] > 0; axis++) {
        text_format(events, "%s%zu", axis > 0 ? "," : "", activity->shape[axis]);
    }
    text_append(events, "]}}");
}

/* From its first span on the main stream to its last. */
static void add_section(struct text *events, const struct trace_step *step,
                        const struct timeline_section *section)
{
    struct slice slice = {section->name, "section", FIRST_STREAM_TRACK, NAN, NAN};
    for (size_t index = 0; index < section->span_count; index++) {
        const struct timeline_span *span = &step->timeline->spans[section->first_span + index];
        if (span->lane == 0) {
            slice.start_s = fmin(slice.start_s, span->start_s);
            slice.end_s = span->start_s + span->duration_s;
        }
    }
    if (!isnan(slice.start_s)) {
        add_slice(events, step, slice);
    }
}

static void name_track(struct text *events, int rank, size_t track, const char *name)
{
    text_format(events,
                ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%zu,"
                "\"args\":{\"name\":\"%s\"}}",
                rank, track, name);
}

void trace_file_add_step(struct text *events, const struct trace_step *step)
{
    const struct timeline *timeline = step->timeline;
    struct path name = path_format("step %" PRIu64, step->number);
    double end_s = step->duration_s;
    for (size_t index = 0; index < timeline->span_count; index++) {
        end_s = fmax(end_s, timeline->spans[index].host_end_s);
    }
    name_track(events, step->rank, HOST_TRACK, "host");
    for (size_t lane = 0; lane < TIMELINE_MOST_LANES && timeline->lanes[lane].stream != NULL;
         lane++) {
        name_track(events, step->rank, FIRST_STREAM_TRACK + lane,
                   lane == 0 ? "device" : path_format("device, side stream %zu", lane).text);
    }
    add_slice(events, step, (struct slice){name.text, "step", HOST_TRACK, 0, end_s});
    for (size_t index = 0; index < timeline->section_count; index++) {
        add_section(events, step, &timeline->sections[index]);
    }
    for (size_t index = 0; index < timeline->span_count; index++) {
        add_span(events, step, &timeline->spans[index]);
    }
}

enum status trace_file_write(const struct text *events, int rank, const char *path,
                             struct error *error)
{
    TRY(folder_create(path_parent(path).text, error));
    struct text file = {0};
    text_format(&file,
                "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{\"ph\":\"M\",\"name\":"
                "\"process_name\",\"pid\":%d,\"args\":{\"name\":\"rank %d\"}}",
                rank, rank);
    text_append(&file, text_string(events));
    text_append(&file, "\n]}\n");
    enum status status = file_write_atomic(path, text_string(&file), file.length, error);
    text_destroy(&file);
    return status;
}
