#include <math.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/number.h"
#include "trace/figures.h"
#include "trace/row_writer.h"
#include "trace/tallies.h"
#include "trace/window_state.h"

static bool holds(const struct window *window, double time_s)
{
    return time_s >= window->stretch.start_s && time_s < window->stretch.end_s;
}

static struct rate_bin total_of(const struct window *window)
{
    struct rate_bin total = {0};
    for (size_t index = 0; index < window->source->arrival_count; index++) {
        const struct arrival *arrival = &window->source->arrivals[index];
        if (holds(window, arrival->time_s)) {
            total.requests++;
            total.input_tokens += arrival->input_tokens;
            total.output_tokens += arrival->output_tokens;
        }
    }
    return total;
}

static void add_key(struct row_writer *writer, const char *before, struct row_key key)
{
    if (key.is_given) {
        row_writer_add_number(writer, before, key.value);
    }
}

/* In the reader's format "assay". */
static void add_row(struct row_writer *writer, const struct window *window,
                    const struct trace_row *row, double time_s)
{
    text_format(&writer->text, "\"arrived_at\": %.6f", time_s - window->stretch.start_s);
    row_writer_add_number(writer, ", \"input_length\": ", (uint64_t)row->input_tokens);
    row_writer_add_number(writer, ", \"output_length\": ", (uint64_t)row->output_tokens);
    row_writer_add_number(writer, ", \"row\": ", row->number);
    add_key(writer, ", \"scope\": ", (struct row_key){row->scope > 0, row->scope});
    add_key(writer, ", \"id\": ", row->id);
    add_key(writer, ", \"parent_id\": ", row->parent);
    add_key(writer, ", \"session_id\": ", row->session);
    if (!isnan(row->sampling_u)) {
        text_format(&writer->text, ", \"sampling_u\": %s",
                    number_show_exactly(row->sampling_u).text);
    }
    uint32_t block_size = window->source->block_size;
    add_key(writer, ", \"block_size\": ", (struct row_key){block_size > 0, block_size});
    for (size_t index = 0; index < row->hash_count; index++) {
        row_writer_add_number(writer, index == 0 ? ", \"hash_ids\": [" : ", ", row->hashes[index]);
    }
    text_append(&writer->text, row->hash_count > 0 ? "]}" : "}");
}

static enum status copy_rows(const struct window *window, struct trace_reader *reader,
                             struct row_writer *writer, struct error *error)
{
    uint64_t count = 0;
    const struct trace_row *row = NULL;
    TRY(trace_reader_next(reader, &row, error));
    while (row != NULL) {
        double time_s = trace_round_time(row->time_s - window->source->first_s);
        if (trace_row_is_request(row) && holds(window, time_s)) {
            text_append(&writer->text, "{");
            if (count++ == 0) {
                text_format(&writer->text, "\"assay_window\": %d, ", WINDOW_VERSION);
            }
            add_row(writer, window, row, time_s);
            TRY(row_writer_end_row(writer, error));
        }
        TRY(trace_reader_next(reader, &row, error));
    }
    if (count != total_of(window).requests) {
        return FAIL(error, STATUS_BAD_INPUT, "%s changed while it was read; use a copy of it",
                    window->source->source.path);
    }
    return STATUS_OK;
}

static enum status write_window(const struct window *window, const char *folder,
                                struct digest *digest, struct error *error)
{
    struct trace_reader *reader = NULL;
    TRY(trace_reader_open(&window->source->source, &reader, error));
    struct row_writer writer = row_writer_open(folder, window->file);
    enum status status = copy_rows(window, reader, &writer, error);
    trace_reader_close(reader);
    return row_writer_close(&writer, status, digest, error);
}

static void describe(const struct window *window, const struct digest *digest,
                     const struct record *record, json_object *entry)
{
    const struct window_source *source = window->source;
    json_set_string(entry, "file", window->file);
    json_set_string(entry, "sha256", digest->hex);
    json_set_number(entry, "start_s", window->stretch.start_s);
    json_set_number(entry, "end_s", window->stretch.end_s);
    json_set_number(entry, "requests", (double)total_of(window).requests);
    json_set_number(entry, "score", window->stretch.score);
    json_set_string(entry, "source_format", source->format);
    json_set_number(entry, "source_first_arrival_s", source->first_s);
    json_object *files = json_add_array(entry, "sources");
    for (size_t index = 0; index < source->input_count; index++) {
        const struct input *input = &record->inputs[source->first_input + index];
        json_object *file = json_append_object(files);
        json_set_string(file, "path", input->path);
        json_set_string(file, "sha256", input->sha256);
    }
}

static void measure(const struct window *window, const struct trace_figures *whole)
{
    struct trace_figures figures =
        trace_figures_labelled(whole, "window", json_new_string(window->name));
    const struct steady_stretch *stretch = &window->stretch;
    const struct window_source *source = window->source;
    struct rate_bin total = total_of(window);
    double length_s = trace_round_time(stretch->end_s - stretch->start_s);
    double rate = (double)total.requests / length_s;
    trace_headline(&figures, "window.start", stretch->start_s, "s", source->source.path);
    trace_headline(&figures, "window.end", stretch->end_s, "s", NULL);
    trace_figure(&figures, "window.duration", length_s, "s", NULL);
    trace_headline(&figures, "window.requests", (double)total.requests, NULL, NULL);
    trace_headline(&figures, "window.requests_per_s", rate, "1/s", NULL);
    trace_headline(&figures, "window.relative_rate",
                   rate * source->duration_s / (double)source->arrival_count, NULL,
                   "over the mean rate of its whole trace");
    trace_figure(&figures, "window.input_tokens", (double)total.input_tokens, "tokens", NULL);
    trace_figure(&figures, "window.output_tokens", (double)total.output_tokens, "tokens", NULL);
    trace_headline(&figures, "window.score", stretch->score, NULL, "0 is perfectly steady");
    trace_figure(&figures, "window.variation", stretch->variation, NULL, NULL);
    trace_figure(&figures, "window.drift", stretch->drift, NULL, NULL);
}

enum status windows_write(const struct window windows[WINDOW_COUNT], bool are_shortened,
                          const char *folder, struct record *record, struct error *error)
{
    struct trace_figures figures = trace_figures_begin(record, windows[0].source->source.path);
    json_object *manifest = pool_take_json(&record->pool, json_object_new_object());
    json_set_number(manifest, "version", WINDOW_VERSION);
    json_set_flag(manifest, "shortened", are_shortened);
    for (size_t index = 0; index < WINDOW_COUNT; index++) {
        struct digest digest;
        enum status status = write_window(&windows[index], folder, &digest, error);
        if (status != STATUS_OK) {
            unlink(path_join(folder, windows[0].file).text);
            return status;
        }
        describe(&windows[index], &digest, record, json_add_object(manifest, windows[index].name));
        measure(&windows[index], &figures);
    }
    uint64_t excluded_count = windows[0].source->excluded_count;
    if (windows[1].source != windows[0].source) {
        excluded_count += windows[1].source->excluded_count;
    }
    trace_figure(&figures, "trace.excluded", (double)excluded_count, NULL,
                 "rows with a length of zero or less");
    trace_figure(&figures, "window.shortened", are_shortened, NULL, NULL);
    record_add_note(record, "The windows are %s and %s, in %s.", windows[0].file, windows[1].file,
                    draft_destination_of(folder).text);
    return json_write_file(path_join(folder, WINDOW_MANIFEST).text, manifest, error);
}
