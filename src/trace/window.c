#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/number.h"
#include "trace/contract.h"
#include "trace/figures.h"
#include "trace/window_state.h"

#define LEAST_LENGTH_S 3600.0
#define MOST_LENGTH_S 4500.0
#define SHORT_SHARE 0.4 /* of a trace that is too short for its windows */

struct chooser {
    const struct window_settings *settings;
    struct record *record;
    struct window_source sources[WINDOW_COUNT];
    struct window windows[WINDOW_COUNT];
    bool is_one_trace;
    bool is_shortened;
    double least_length_s;
    double most_length_s;
};

static enum status gather_arrivals(struct trace_reader *reader, struct window_source *source,
                                   struct error *error)
{
    struct contract_evidence evidence = {.stated_size = source->source.block_size};
    const struct trace_row *row = NULL;
    source->first_s = INFINITY;
    TRY(trace_reader_next(reader, &row, error));
    while (row != NULL) {
        if (trace_row_is_request(row)) {
            struct arrival arrival = {row->time_s, (uint32_t)row->input_tokens,
                                      (uint32_t)row->output_tokens};
            APPEND(source->arrivals, source->arrival_count, arrival);
            source->first_s = fmin(source->first_s, row->time_s);
            contract_add(&evidence, row, 0);
        } else {
            source->excluded_count++;
        }
        TRY(trace_reader_next(reader, &row, error));
    }
    for (size_t index = 0; index < source->arrival_count; index++) {
        struct arrival *arrival = &source->arrivals[index];
        arrival->time_s = trace_round_time(arrival->time_s - source->first_s);
        source->duration_s = fmax(source->duration_s, arrival->time_s);
    }
    source->block_size = contract_settle(&evidence).block_size;
    return STATUS_OK;
}

static enum status read_source(struct window_source *source, struct record *record,
                               struct error *error)
{
    const char *path = source->source.path;
    struct stat information;
    if (stat(path, &information) == 0 && !S_ISREG(information.st_mode) &&
        !S_ISDIR(information.st_mode)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is a pipe or a device, and it must be read twice; give a file, which may "
                    "be compressed",
                    path);
    }
    struct trace_reader *reader = NULL;
    TRY(trace_reader_open(&source->source, &reader, error));
    enum status status = gather_arrivals(reader, source, error);
    source->format = trace_reader_format(reader);
    source->first_input = record->input_count;
    trace_reader_describe(reader, record);
    source->input_count = record->input_count - source->first_input;
    trace_reader_close(reader);
    if (status == STATUS_OK && source->duration_s == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no two requests at different times, and so no windows", path);
    }
    return status;
}

/* By content, so that a copy of a trace cannot be held out from itself. */
static bool have_same_files(const struct window_source *first, const struct window_source *second,
                            const struct record *record)
{
    bool are_same = first->input_count == second->input_count;
    for (size_t index = 0; are_same && index < first->input_count; index++) {
        are_same = string_equal(record->inputs[first->first_input + index].sha256,
                                record->inputs[second->first_input + index].sha256);
    }
    return are_same;
}

/* A last bin counts if the trace fills half of it, so two hours less a second hold two hours. */
static double reach_s(const struct window_source *source, double length_s)
{
    return source->duration_s + length_s / STEADINESS_BINS / 2;
}

static struct steadiness_search search_of(const struct chooser *chooser,
                                          const struct window_source *source)
{
    return (struct steadiness_search){.arrivals = source->arrivals,
                                      .arrival_count = source->arrival_count,
                                      .to_s = reach_s(source, chooser->least_length_s),
                                      .least_length_s = chooser->least_length_s,
                                      .most_length_s = chooser->most_length_s};
}

static void shorten(struct chooser *chooser, double length_s)
{
    chooser->is_shortened = true;
    chooser->least_length_s = length_s;
    chooser->most_length_s = length_s;
}

static enum status check_length(const struct chooser *chooser, const struct window_source *source,
                                struct error *error)
{
    double least_s = source->duration_s * STEADINESS_BINS / (STEADINESS_MOST_BINS - 1);
    if (chooser->least_length_s < least_s) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s lasts %s s, too long to search for windows under %s s; lengthen them, or "
                    "look for a wrong time with assay trace audit",
                    source->source.path, number_show(source->duration_s).text,
                    number_show(ceil(least_s)).text);
    }
    return STATUS_OK;
}

static enum status choose_calibration(struct chooser *chooser, struct error *error)
{
    const struct window_settings *settings = chooser->settings;
    const struct window_source *source = &chooser->sources[0];
    double needed_s = chooser->least_length_s * (chooser->is_one_trace ? WINDOW_COUNT : 1);
    if (settings->end_s > 0) {
        double end_s = fmin(settings->end_s, reach_s(source, settings->end_s - settings->start_s));
        if (settings->start_s >= source->duration_s) {
            return FAIL(error, STATUS_BAD_INPUT, "--start is past the end of %s, which lasts %s s",
                        source->source.path, number_show(source->duration_s).text);
        }
        chooser->is_shortened = end_s < settings->end_s;
        chooser->least_length_s = end_s - settings->start_s;
        chooser->most_length_s = chooser->least_length_s;
    } else if (reach_s(source, chooser->least_length_s) < needed_s) {
        shorten(chooser, SHORT_SHARE * source->duration_s);
    }
    TRY(check_length(chooser, source, error));
    struct steadiness_search search = search_of(chooser, source);
    if (settings->end_s > 0) {
        search.from_s = settings->start_s;
        search.to_s = settings->start_s + chooser->least_length_s;
    } else {
        search.leaves_room = chooser->is_one_trace;
    }
    chooser->windows[0] =
        (struct window){"calibration", WINDOW_CALIBRATION, source, steadiness_find(&search)};
    return STATUS_OK;
}

static enum status choose_held_out(struct chooser *chooser, struct error *error)
{
    const struct window_source *source = &chooser->sources[chooser->is_one_trace ? 0 : 1];
    struct steady_stretch taken =
        chooser->is_one_trace ? chooser->windows[0].stretch : (struct steady_stretch){0};
    double room_s = fmax(taken.start_s, reach_s(source, chooser->least_length_s) - taken.end_s);
    if (room_s + 1e-6 < chooser->least_length_s) {
        room_s = fmax(taken.start_s, source->duration_s - taken.end_s);
        shorten(chooser, fmin(room_s, SHORT_SHARE * source->duration_s));
    }
    struct steadiness_search before = search_of(chooser, source);
    struct steadiness_search after = before;
    before.to_s = taken.start_s;
    after.from_s = taken.end_s;
    struct window *window = &chooser->windows[1];
    *window = (struct window){"held_out", WINDOW_HELD_OUT, source, {.score = INFINITY}};
    if (room_s > 0) {
        TRY(check_length(chooser, source, error));
        struct steady_stretch early = steadiness_find(&before);
        struct steady_stretch late = steadiness_find(&after);
        window->stretch = late.score < early.score ? late : early;
    }
    return STATUS_OK;
}

static enum status choose(struct chooser *chooser, struct error *error)
{
    const struct window_settings *settings = chooser->settings;
    chooser->sources[0].source = settings->source;
    TRY(read_source(&chooser->sources[0], chooser->record, error));
    chooser->is_one_trace = settings->held_out_path == NULL;
    if (!chooser->is_one_trace) {
        chooser->sources[1].source = settings->source;
        chooser->sources[1].source.path = settings->held_out_path;
        TRY(read_source(&chooser->sources[1], chooser->record, error));
        chooser->is_one_trace =
            have_same_files(&chooser->sources[0], &chooser->sources[1], chooser->record);
    }
    TRY(choose_calibration(chooser, error));
    if (isinf(chooser->windows[0].stretch.score)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no request in the calibration window; give another --start and --end",
                    settings->source.path);
    }
    TRY(choose_held_out(chooser, error));
    if (isinf(chooser->windows[1].stretch.score)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no requests left to hold out; give a shorter window, or another trace "
                    "as --held-out",
                    chooser->windows[1].source->source.path);
    }
    return STATUS_OK;
}

enum status window_run(const struct window_settings *settings, const char *folder,
                       struct record *record, struct error *error)
{
    bool has_length = settings->least_length_s > 0;
    struct chooser chooser = {
        .settings = settings,
        .record = record,
        .least_length_s = has_length ? settings->least_length_s : LEAST_LENGTH_S,
        .most_length_s = has_length ? settings->most_length_s : MOST_LENGTH_S,
    };
    enum status status = choose(&chooser, error);
    if (status == STATUS_OK) {
        status = windows_write(chooser.windows, chooser.is_shortened, folder, record, error);
    }
    for (size_t index = 0; index < WINDOW_COUNT; index++) {
        free(chooser.sources[index].arrivals);
    }
    return status;
}
