#include <math.h>

#include "base/duration.h"
#include "base/number.h"
#include "cli/judged_run.h"
#include "cli/trace_options.h"
#include "trace/window.h"

struct settings {
    const char *length;
    const char *start;
    double end_s;
    const char *held_out;
    struct trace_source_settings source;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option options[] = {
    {"length", OPTION_TEXT, FIELD(length), "TIME[-TIME]", NULL, NULL,
     "of a window, or the range to choose it from (default: 60m-75m)"},
    {"start", OPTION_TEXT, FIELD(start), "TIME", NULL, NULL,
     "of a calibration window of your own choice, from the first arrival"},
    {"end", OPTION_SECONDS, FIELD(end_s), "TIME", NULL, NULL, "of that window"},
    {"held-out", OPTION_PATH, FIELD(held_out), "FILE|DIR", NULL, NULL,
     "another trace to take the held-out window from"},
    TRACE_SOURCE_OPTIONS(FIELD(source)),
    {0},
};

static enum status read_lengths(const char *text, struct window_settings *window,
                                struct error *error)
{
    struct strings ends = {0};
    strings_split(&ends, text, "-,");
    bool is_valid = *text != '-' && (ends.count == 1 || ends.count == 2) &&
                    duration_parse(ends.items[0], &window->least_length_s) &&
                    duration_parse(ends.items[ends.count - 1], &window->most_length_s) &&
                    window->least_length_s > 0 && window->least_length_s <= window->most_length_s;
    bool lacks_unit = is_valid && ends.count == 2 && number_parse(ends.items[0], &(double){0}) &&
                      !number_parse(ends.items[1], &(double){0});
    strings_destroy(&ends);
    if (!is_valid || lacks_unit) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--length takes a time such as 30m, or a range such as 60m-75m, not '%s'",
                    text);
    }
    return STATUS_OK;
}

static enum status read_times(const struct settings *settings, struct window_settings *window,
                              struct error *error)
{
    if (settings->length != NULL) {
        TRY(read_lengths(settings->length, window, error));
    }
    if (settings->start != NULL && !duration_parse(settings->start, &window->start_s)) {
        return FAIL(error, STATUS_BAD_INPUT, "--start takes a time such as 0, 90s or 2h, not '%s'",
                    settings->start);
    }
    if (settings->end_s > 0 && settings->length != NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "give --end or --length, not both");
    }
    window->end_s = settings->end_s;
    if (settings->start != NULL && window->least_length_s == window->most_length_s) {
        window->end_s = fmax(window->end_s, window->start_s + window->least_length_s);
    }
    if (settings->start != NULL && window->end_s <= window->start_s) {
        return FAIL(error, STATUS_BAD_INPUT, "--start needs a later --end, or one --length");
    }
    return STATUS_OK;
}

static enum status fill(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct progress progress = progress_start();
    struct window_settings window = {.held_out_path = settings->held_out};
    TRY(read_times(settings, &window, error));
    TRY(trace_source_from(invocation, &settings->source, &progress, &window.source, error));
    enum status status = window_run(&window, folder, invocation->record, error);
    progress_clear(&progress);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    return judged_run(invocation, (struct judged_run){"trace-window", settings->source.spec, fill},
                      error);
}

const struct command trace_window_command = {
    .name = "trace window",
    .operands = "FILE|DIR",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "cut the steadiest hour from a trace, and another to hold out",
    .description =
        "Writes calibration.jsonl and held_out.jsonl, which do not overlap, and their manifest\n"
        "windows.json. A trace too short for both gets two windows of 40% each, and a warning.\n"
        "The source is never changed.\n",
    .examples = "assay trace window day.jsonl --out windows\n"
                "assay trace window monday.csv --held-out tuesday.csv --length 20m-30m\n"
                "assay trace window day.jsonl --start 9h --end 10h\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
