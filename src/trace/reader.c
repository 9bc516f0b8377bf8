#include "trace/reader.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "trace/formats/formats.h"
#include "trace/window.h"

enum {
    ROWS_BETWEEN_UPDATES = 4096,
    QUIET_S = 1, /* before any progress is shown */
    MOST_NAMED_FILES = 100,
};

/* What a folder holds. */
struct survey {
    struct strings paths;
    struct strings formats; /* one for each path */
    struct strings others;  /* the names of what is no trace */
};

struct trace_reader {
    const struct trace_source *source;
    const struct trace_format *format;
    struct strings paths;
    struct strings
        digests; /* of the files that are done, so their count is the present one's place */
    struct strings others;
    struct trace_file file;
    bool is_at_first_row;
    uint64_t row_count;
    uint64_t subagent_requests;
    uint32_t first_scope; /* of the present file */
    uint32_t highest_scope;
    double latest_s; /* since the first row of that scope */
    double started_s;
};

static void survey_destroy(struct survey *survey)
{
    strings_destroy(&survey->paths);
    strings_destroy(&survey->formats);
    strings_destroy(&survey->others);
}

/* Only plain files are opened: a pipe would block. */
static void survey_file(struct survey *survey, const char *path)
{
    struct trace_file file = {0};
    struct stat information;
    struct error ignored;
    if (stat(path, &information) == 0 && S_ISREG(information.st_mode) &&
        trace_file_open(&(struct trace_source){0}, path, &file, &ignored) == STATUS_OK) {
        strings_add(&survey->paths, path);
        strings_add(&survey->formats, file.format->name);
    } else {
        strings_add(&survey->others,
                    path_format("%s%s", path_name(path), file_is_folder(path) ? "/" : "").text);
    }
    trace_file_close(&file);
}

static void append_names(const struct strings *names, struct text *text)
{
    for (size_t index = 0; index < names->count && index < MOST_NAMED_FILES; index++) {
        text_separate(text, ", ");
        text_append(text, names->items[index]);
    }
    if (names->count > MOST_NAMED_FILES) {
        text_format(text, " and %zu more", names->count - MOST_NAMED_FILES);
    }
}

/* `formats` gets each format once. */
static enum status survey_folder(const char *folder, struct survey *survey, struct strings *formats,
                                 struct error *error)
{
    if (file_exists(path_join(folder, WINDOW_MANIFEST).text)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s holds two windows that both start at time 0, and together they would be "
                    "twice the load; name its " WINDOW_CALIBRATION " or its " WINDOW_HELD_OUT,
                    folder);
    }
    struct strings names = {0};
    enum status status = folder_list(folder, &names, error);
    for (size_t index = 0; status == STATUS_OK && index < names.count; index++) {
        survey_file(survey, path_join(folder, names.items[index]).text);
    }
    for (size_t index = 0; index < survey->formats.count; index++) {
        if (!strings_contain(formats, survey->formats.items[index])) {
            strings_add(formats, survey->formats.items[index]);
        }
    }
    if (status == STATUS_OK && formats->count == 0) {
        struct text others = {0};
        append_names(&survey->others, &others);
        status = FAIL(error, STATUS_BAD_INPUT,
                      "%s holds no trace, and folders in it are not searched; name a file to see "
                      "why it is not one. It holds %s",
                      folder, others.length > 0 ? others.data : "nothing");
        text_destroy(&others);
    }
    strings_destroy(&names);
    return status;
}

enum status trace_list_formats(const char *folder, struct strings *formats, struct error *error)
{
    struct survey survey = {0};
    enum status status = survey_folder(folder, &survey, formats, error);
    survey_destroy(&survey);
    return status;
}

static enum status choose_files(struct trace_reader *reader, struct error *error)
{
    const char *folder = reader->source->path;
    const char *wanted = reader->source->format;
    struct survey survey = {0};
    struct strings formats = {0};
    enum status status = survey_folder(folder, &survey, &formats, error);
    bool is_clear = wanted != NULL ? strings_contain(&formats, wanted) : formats.count == 1;
    if (status == STATUS_OK && !is_clear) {
        struct text names = {0};
        append_names(&formats, &names);
        status = FAIL(error, STATUS_BAD_INPUT,
                      "the traces in %s are %s; name a file, or give one of these as --format",
                      folder, text_string(&names));
        text_destroy(&names);
    }
    for (size_t index = 0; index < survey.paths.count; index++) {
        if (wanted == NULL || string_equal(wanted, survey.formats.items[index])) {
            strings_add(&reader->paths, survey.paths.items[index]);
        }
    }
    reader->others = survey.others;
    survey.others = (struct strings){0};
    survey_destroy(&survey);
    strings_destroy(&formats);
    return status;
}

static enum status open_file(struct trace_reader *reader, struct error *error)
{
    const char *path = reader->paths.items[reader->digests.count];
    const char *wanted = reader->source->format;
    TRY(trace_file_open(reader->source, path, &reader->file, error));
    reader->format = reader->file.format;
    reader->is_at_first_row = true;
    if (wanted != NULL && !string_equal(wanted, reader->format->name)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is a trace of the format %s, not %s; leave out --format", path,
                    reader->format->name, wanted);
    }
    return STATUS_OK;
}

enum status trace_reader_open(const struct trace_source *source, struct trace_reader **reader,
                              struct error *error)
{
    struct trace_reader *opened = memory_allocate(1, sizeof *opened);
    *opened =
        (struct trace_reader){.source = source, .latest_s = -INFINITY, .started_s = clock_now_s()};
    enum status status = STATUS_OK;
    if (file_is_folder(source->path)) {
        status = choose_files(opened, error);
    } else {
        strings_add(&opened->paths, source->path);
    }
    if (status == STATUS_OK && opened->paths.count > 0) {
        status = open_file(opened, error);
    }
    if (status != STATUS_OK) {
        trace_reader_close(opened);
        return status;
    }
    *reader = opened;
    return STATUS_OK;
}

static void show_progress(const struct trace_reader *reader)
{
    double share = ((double)reader->digests.count + input_stream_fraction(reader->file.stream)) /
                   (double)reader->paths.count;
    double elapsed_s = clock_now_s() - reader->started_s;
    if (elapsed_s >= QUIET_S) {
        progress_update(reader->source->progress,
                        path_format("reading %s", path_name(reader->file.path)).text,
                        elapsed_s * (1 - share) / share);
    }
}

/* A file that starts where the last one ended goes on with its ids, as the hours of one log do. Any
 * other numbers its ids afresh. Conversations say for themselves whether theirs are global. */
static void set_scope(struct trace_reader *reader, struct trace_row *row)
{
    bool are_conversations = reader->format->syntax == SYNTAX_CONVERSATIONS;
    if (reader->is_at_first_row && (are_conversations || row->time_s < reader->latest_s)) {
        reader->first_scope = reader->highest_scope + !are_conversations;
        reader->latest_s = row->time_s;
    }
    reader->is_at_first_row = false;
    if (!are_conversations || row->scope > 0) {
        row->scope += reader->first_scope;
    }
    reader->highest_scope = row->scope > reader->highest_scope ? row->scope : reader->highest_scope;
    reader->latest_s = row->time_s > reader->latest_s ? row->time_s : reader->latest_s;
}

/* Closes the present file, which has ended, and goes on to the first row of a later one. */
static enum status next_file(struct trace_reader *reader, bool *has_row, struct error *error)
{
    while (!*has_row && reader->file.stream != NULL) {
        reader->subagent_requests += reader->file.subagent_requests;
        strings_add(&reader->digests, trace_file_close(&reader->file).hex);
        if (reader->digests.count < reader->paths.count) {
            TRY(open_file(reader, error));
            TRY(trace_file_next(&reader->file, has_row, error));
        }
    }
    return STATUS_OK;
}

enum status trace_reader_next(struct trace_reader *reader, const struct trace_row **row,
                              struct error *error)
{
    bool has_row = false;
    *row = NULL;
    if (reader->file.stream != NULL) {
        TRY(trace_file_next(&reader->file, &has_row, error));
    }
    if (!has_row) {
        TRY(next_file(reader, &has_row, error));
    }
    if (!has_row) {
        return STATUS_OK;
    }
    struct trace_row *next = &reader->file.draft.row;
    set_scope(reader, next);
    if ((reader->file.draft.roles & ROLE_BIT(ROLE_NUMBER)) == 0) {
        next->number = reader->row_count;
    }
    if (++reader->row_count % ROWS_BETWEEN_UPDATES == 0 && reader->source->progress != NULL) {
        show_progress(reader);
    }
    *row = next;
    return STATUS_OK;
}

const char *trace_reader_format(const struct trace_reader *reader)
{
    return reader->format->name;
}

struct trace_omissions trace_reader_omissions(const struct trace_reader *reader)
{
    return (struct trace_omissions){reader->others.count, reader->subagent_requests};
}

void trace_reader_describe(const struct trace_reader *reader, struct record *record)
{
    for (size_t index = 0; index < reader->digests.count; index++) {
        record_add_input(record,
                         &(struct input){reader->paths.items[index], reader->digests.items[index]});
    }
    if (reader->others.count > 0) {
        struct text names = {0};
        append_names(&reader->others, &names);
        record_add_note(record, "Left out, as no traces: %s.", text_string(&names));
        text_destroy(&names);
    }
    if (reader->subagent_requests > 0) {
        record_add_note(record,
                        "%" PRIu64 " requests of subagents are left out; --subagents reads them.",
                        reader->subagent_requests);
    }
}

void trace_reader_close(struct trace_reader *reader)
{
    if (reader == NULL) {
        return;
    }
    trace_file_close(&reader->file);
    strings_destroy(&reader->paths);
    strings_destroy(&reader->digests);
    strings_destroy(&reader->others);
    free(reader);
}
