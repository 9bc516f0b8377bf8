#include "tasks/corpus_scan.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "tasks/formats.h"
#include "tasks/rows.h"

/* A batch ends at either of these. They bound the memory, and leave each thread enough to do. */
#define BATCH_BYTES_A_THREAD (256 * KIB)
#define BATCH_ROWS_A_THREAD 256

struct job {
    struct row row;
    const struct data_format *format;
    struct chat_samples samples;
    enum status status;
    struct error error;
};

struct batch {
    struct job *jobs;
    size_t count;
    size_t most_rows;
    size_t most_bytes;
    bool is_last;
};

/* A row that cannot be read becomes a failed job, so that errors come in the file's order. */
static void read_batch(const struct corpus_scan *scan, struct row_reader *reader,
                       struct batch *batch)
{
    size_t bytes = 0;
    batch->count = 0;
    while (!batch->is_last && batch->count < batch->most_rows && bytes < batch->most_bytes) {
        struct job *job = &batch->jobs[batch->count];
        job->status = row_reader_next(reader, &job->row, &job->error);
        bool has_ended = job->status == STATUS_OK && job->row.line == 0;
        batch->count += !has_ended;
        bytes += job->row.text.length;
        batch->is_last =
            has_ended || job->status != STATUS_OK ||
            (scan->row_limit > 0 && scan->counts.rows + batch->count == scan->row_limit);
    }
}

static enum status check_ids(const struct chat_samples *samples, size_t vocabulary_size,
                             struct error *error)
{
    for (size_t index = 0; index < samples->count; index++) {
        const struct tokens *tokens = &samples->items[index].tokens;
        for (size_t position = 0; position < tokens->count; position++) {
            if ((size_t)tokens->ids[position] >= vocabulary_size) {
                return FAIL(error, STATUS_BAD_INPUT,
                            "the tokenizer gives the id %" PRId32 ", and the model's are 0 to %zu; "
                            "use the tokenizer that belongs to the model",
                            tokens->ids[position], vocabulary_size - 1);
            }
        }
    }
    return STATUS_OK;
}

static enum status encode_object(const struct corpus_request *request, json_object *object,
                                 struct job *job)
{
    struct error *error = &job->error;
    struct row_context context = {request->encoder, request->vocabulary_size, request->inputs};
    if (request->inputs != NULL) {
        job->format = job->row.layout == ROWS_OF_FASTA ? &fasta_format : &fields_format;
        return job->format->encode(object, &context, &job->samples, error);
    }
    TRY(data_format_recognize(object, &job->format, error));
    if (job->format->needs_tokenizer && request->encoder == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "rows in the format '%s' need a tokenizer, and the model has none; name a "
                    "model that has one, or give {\"input_ids\": [...]}",
                    job->format->name);
    }
    TRY(job->format->encode(object, &context, &job->samples, error));
    return check_ids(&job->samples, request->vocabulary_size, error);
}

static void run_job(const struct corpus_request *request, struct job *job)
{
    json_object *object = NULL;
    size_t line = 0;
    job->status = row_parse(&job->row, &object, &line, &job->error);
    if (job->status == STATUS_OK) {
        job->status = encode_object(request, object, job);
    }
    if (job->status != STATUS_OK) {
        error_prefix(&job->error, "%s:%zu", request->path, line);
    }
    json_object_put(object);
}

static void encode_batch(const struct corpus_request *request, struct batch *batch)
{
#pragma omp parallel for schedule(dynamic)
    for (size_t index = 0; index < batch->count; index++) {
        if (batch->jobs[index].status == STATUS_OK) {
            run_job(request, &batch->jobs[index]);
        }
    }
}

static size_t count_supervised(const struct chat_sample *sample)
{
    size_t count = 0;
    for (size_t position = 0; position < sample->tokens.count; position++) {
        count += sample->is_supervised[position];
    }
    return count;
}

static enum sample_fate fit_input(const struct corpus_request *request, struct chat_sample *sample)
{
    const struct input_frame *frame = request->inputs->frame;
    size_t characters = frame_count_input(frame, sample).characters;
    size_t others = sample->tokens.count - characters;
    size_t room = request->max_length > others ? request->max_length - others : 0;
    room = room < frame->most_characters ? room : frame->most_characters;
    if (characters <= room) {
        return SAMPLE_WHOLE;
    }
    if (request->overlong == OVERLONG_DROP || room == 0) {
        return SAMPLE_DROPPED;
    }
    frame_cut_input(frame, sample, characters - room);
    return SAMPLE_TRUNCATED;
}

static enum sample_fate fit_sample(const struct corpus_request *request, struct chat_sample *sample)
{
    if (sample->tokens.count > 0) {
        sample->is_supervised[0] = false;
    }
    sample->supervised_count = count_supervised(sample);
    if (sample->supervised_count == 0) {
        return SAMPLE_EMPTY;
    }
    if (request->inputs != NULL) {
        return fit_input(request, sample);
    }
    if (sample->tokens.count <= request->max_length) {
        return SAMPLE_WHOLE;
    }
    if (request->overlong == OVERLONG_DROP) {
        return SAMPLE_DROPPED;
    }
    sample->tokens.count = request->max_length;
    sample->supervised_count = count_supervised(sample);
    return sample->supervised_count > 0 ? SAMPLE_TRUNCATED : SAMPLE_DROPPED;
}

static enum status deliver_sample(struct corpus_scan *scan, size_t line, struct chat_sample *sample,
                                  struct error *error)
{
    struct scanned_sample scanned = {
        .line = line, .full_length = sample->tokens.count, .sample = sample};
    scanned.fate = fit_sample(scan->request, sample);
    struct corpus_counts *counts = &scan->counts;
    counts->empty += scanned.fate == SAMPLE_EMPTY;
    counts->dropped += scanned.fate == SAMPLE_DROPPED;
    counts->truncated += scanned.fate == SAMPLE_TRUNCATED;
    if (scanned.full_length > counts->longest) {
        counts->longest = scanned.full_length;
    }
    if (sample_is_kept(&scanned)) {
        counts->tokens += sample->tokens.count;
        counts->supervised_tokens += sample->supervised_count;
    }
    if (sample_is_kept(&scanned) && scan->request->inputs != NULL) {
        struct input_counts input = frame_count_input(scan->request->inputs->frame, sample);
        scanned.input_length = input.characters;
        counts->characters += input.characters;
        counts->unknown_characters += input.unknown;
    }
    return scan->visit(scan->context, &scanned, error);
}

/* Rows of one file share a format, or a mistyped key could quietly change what is learnt. */
static enum status deliver_job(struct corpus_scan *scan, struct job *job, struct error *error)
{
    if (job->status != STATUS_OK) {
        *error = job->error;
        return job->status;
    }
    scan->format = scan->format != NULL ? scan->format : job->format->name;
    if (scan->format != job->format->name) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%zu: this row is in the format '%s', and those before it in '%s'; give "
                    "every row the same keys",
                    scan->request->path, job->row.line, job->format->name, scan->format);
    }
    scan->counts.rows++;
    scan->counts.split += job->samples.count > 1;
    scan->counts.lost_reasoning += job->samples.lost_reasoning_count;
    scan->counts.lost_tool_calls += job->samples.lost_tool_call_count;
    if (job->samples.count == 0) {
        return deliver_sample(scan, job->row.line, &(struct chat_sample){0}, error);
    }
    for (size_t index = 0; index < job->samples.count; index++) {
        TRY(deliver_sample(scan, job->row.line, &job->samples.items[index], error));
    }
    return STATUS_OK;
}

static enum status deliver_batch(struct corpus_scan *scan, struct batch *batch, struct error *error)
{
    enum status status = STATUS_OK;
    for (size_t index = 0; index < batch->count; index++) {
        if (status == STATUS_OK) {
            status = deliver_job(scan, &batch->jobs[index], error);
        }
        text_destroy(&batch->jobs[index].row.text);
        chat_samples_destroy(&batch->jobs[index].samples);
    }
    return status;
}

static void show_progress(const struct corpus_scan *scan, const struct row_reader *reader,
                          double elapsed_s)
{
    double fraction = input_stream_fraction(reader->stream);
    if (scan->request->progress != NULL && elapsed_s > 1) {
        struct path activity = path_format("Tokenizing %.32s: %" PRIu64 " rows",
                                           path_name(reader->path), scan->counts.rows);
        progress_update(scan->request->progress, activity.text,
                        isfinite(fraction) ? elapsed_s * (1 - fraction) / fraction : 0);
    }
}

enum status corpus_scan_run(struct corpus_scan *scan, struct error *error)
{
    const struct corpus_request *request = scan->request;
    if (request->max_length < 2) {
        return FAIL(error, STATUS_BAD_INPUT, "--max-length must be 2 or more");
    }
    struct row_reader reader;
    TRY(row_reader_open(request->path, request->inputs != NULL ? ROWS_OF_FASTA : ROWS_OF_TEXT,
                        &reader, error));
    size_t thread_count = (size_t)omp_get_max_threads();
    struct batch batch = {.most_rows = thread_count * BATCH_ROWS_A_THREAD,
                          .most_bytes = thread_count * BATCH_BYTES_A_THREAD};
    batch.jobs = memory_allocate(batch.most_rows, sizeof *batch.jobs);
    double started_s = clock_now_s();
    enum status status = STATUS_OK;
    while (status == STATUS_OK && !batch.is_last) {
        read_batch(scan, &reader, &batch);
        encode_batch(request, &batch);
        status = deliver_batch(scan, &batch, error);
        show_progress(scan, &reader, clock_now_s() - started_s);
    }
    if (request->progress != NULL) {
        progress_clear(request->progress);
    }
    free(batch.jobs);
    scan->file_digest = row_reader_close(&reader);
    if (status == STATUS_OK && scan->counts.rows == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "%s has no rows", request->path);
    }
    return status;
}
