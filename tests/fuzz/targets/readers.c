/* The smaller readers. The name of the input's first file chooses one. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/csv.h"
#include "base/input.h"
#include "base/options.h"
#include "fuzz/target.h"
#include "net/prometheus.h"
#include "result/judge.h"
#include "tasks/formats.h"
#include "tasks/rows.h"
#include "text/unicode.h"
#include "trace/paired.h"
#include "trace/sim/layer_table.h"
#include "trace/sim/step_table.h"

#define LARGEST_TEXT_BYTES MIB

static enum status stream_whole(const char *path, struct text *contents, struct error *error)
{
    struct input_stream *stream = NULL;
    TRY(input_stream_open(path, &stream, error));
    enum status status = STATUS_OK;
    size_t before = 0;
    do {
        before = contents->length;
        status = input_stream_read(stream, contents, error);
    } while (status == STATUS_OK && contents->length > before);
    input_stream_close(stream);
    return status;
}

/* What comes out is UTF-8 with LF, and is the same when it is streamed. */
static enum status read_text(const char *path, struct error *error)
{
    struct text whole = {0};
    struct text streamed = {0};
    enum status status = input_read(path, LARGEST_TEXT_BYTES, &whole, error);
    if (status == STATUS_OK) {
        REQUIRE(unicode_valid_size(text_string(&whole), whole.length) == whole.length);
        REQUIRE(strcspn(text_string(&whole), "\r") == whole.length);
        REQUIRE_OK(stream_whole(path, &streamed, error));
        REQUIRE(texts_equal(&whole, &streamed));
    }
    text_destroy(&whole);
    text_destroy(&streamed);
    return status;
}

static enum status read_table(const char *path, struct error *error)
{
    struct csv csv = {0};
    enum status status = csv_read(path, &csv, error);
    REQUIRE(status != STATUS_OK || csv.number_count == csv.first_cells.count * csv.header.count);
    csv_destroy(&csv);
    return status;
}

/* A spec that loads can judge a run. */
static enum status read_spec(const char *path, struct error *error)
{
    struct spec *spec = NULL;
    TRY(spec_load(path, &spec, error));
    struct record *record = record_create();
    json_object *labels =
        json_tokener_parse("{\"nodes\": 2, \"gpus_per_node\": 8, \"size\": 1024}");
    record_add_subject(record, &(struct subject){.name = "a/gpu0", .kind = "gpu"});
    record_add_subject(record, &(struct subject){.name = "a+b", .kind = "group"});
    record_add_measurement(record,
                           &(struct measurement){"gemm.bf16.sustained", "a/gpu0", .value = 9});
    record_add_measurement(
        record, &(struct measurement){"nccl.all_reduce.busbw", "a+b", labels, .value = 9});
    record_judge(record, spec, NULL);
    json_object_put(labels);
    record_destroy(record);
    spec_destroy(spec);
    return STATUS_OK;
}

static enum status read_config(const char *path, struct error *error)
{
    static const char *const choices[] = {"one", "two", NULL};
    uint64_t fields[8] = {0};
    static const struct option options[] = {
        {"flag", OPTION_FLAG, .offset = 0 * sizeof *fields},
        {"text", OPTION_TEXT, .offset = 1 * sizeof *fields},
        {"list", OPTION_LIST, .offset = 2 * sizeof *fields},
        {"choice", OPTION_CHOICE, .offset = 3 * sizeof *fields, .choices = choices},
        {"seconds", OPTION_SECONDS, .offset = 4 * sizeof *fields},
        {"unsigned", OPTION_UNSIGNED, .offset = 5 * sizeof *fields},
        {"count", OPTION_COUNT, .offset = 6 * sizeof *fields},
        {"number", OPTION_NUMBER, .offset = 7 * sizeof *fields},
        {0},
    };
    struct parsed_options parsed = {0};
    enum status status =
        options_complete(&(struct option_group){options, fields}, 1, path, &parsed, error);
    options_destroy(&parsed);
    return status;
}

static enum status encode_row(const struct row *row, struct error *error)
{
    static struct chat_encoder *encoder;
    if (encoder == NULL) {
        REQUIRE_OK(
            chat_encoder_create(FUZZ_SEEDS "/model", NULL, REASONING_SPLIT, &encoder, error));
    }
    struct row_context context = {encoder, tokenizer_size(chat_encoder_tokenizer(encoder)), NULL};
    const struct data_format *format = NULL;
    struct chat_samples samples = {0};
    json_object *object = NULL;
    size_t line = 0;
    TRY(row_parse(row, &object, &line, error));
    enum status status = data_format_recognize(object, &format, error);
    if (status == STATUS_OK) {
        status = format->encode(object, &context, &samples, error);
    }
    for (size_t index = 0; status == STATUS_OK && index < samples.count; index++) {
        REQUIRE(samples.items[index].supervised_count <= samples.items[index].tokens.count);
    }
    chat_samples_destroy(&samples);
    json_object_put(object);
    return status;
}

static enum status read_rows(const char *path, struct error *error)
{
    struct row_reader reader;
    bool is_fasta = string_ends_with(path, ".fasta");
    TRY(row_reader_open(path, is_fasta ? ROWS_OF_FASTA : ROWS_OF_TEXT, &reader, error));
    enum status status = STATUS_OK;
    for (bool more = true; more && status == STATUS_OK;) {
        struct row row = {0};
        status = row_reader_next(&reader, &row, error);
        more = row.line > 0;
        if (status == STATUS_OK && more) {
            status = encode_row(&row, error);
        }
        text_destroy(&row.text);
    }
    row_reader_close(&reader);
    return status;
}

static void check_prices(struct costs costs)
{
    const struct chunk chunk = {100, 50};
    const struct step_work steps[] = {{3, NULL, 0, 3, 900, 500}, {102, &chunk, 1, 2, 9000, 8000}};
    for (size_t index = 0; index < COUNT_OF(steps); index++) {
        double time_s = costs.price(costs.source, &steps[index]).time_s;
        REQUIRE(isfinite(time_s) && time_s >= 0);
    }
}

static enum status read_step_costs(const char *path, struct error *error)
{
    struct step_table table = step_table_create();
    enum status status = step_table_read(path_parent(path).text, &table, error);
    if (status == STATUS_OK) {
        check_prices((struct costs){.price = step_table_price, .source = &table});
    }
    step_table_destroy(&table);
    return status;
}

static enum status read_layer_costs(const char *path, struct error *error)
{
    const struct model_shape shape = {2, 128, 384, 4, 2, 32, 1024, 1, 1, NAN, false};
    struct layer_table table = {0};
    struct record *record = record_create();
    enum status status = layer_table_read(path_parent(path).text, &shape, 1, &table, record, error);
    if (status == STATUS_OK) {
        check_prices((struct costs){.price = layer_table_price, .source = &table});
    }
    layer_table_destroy(&table);
    record_destroy(record);
    return status;
}

/* A paired folder, or a raw trace. Requests come in order, each after its parent. */
static enum status read_paired(const char *path, struct error *error)
{
    struct progress progress = {.is_muted = true};
    struct trace_source source = {path, .progress = &progress};
    struct paired_trace trace = {0};
    enum status status = paired_open(&source, &trace, NULL, error);
    for (size_t index = 0; status == STATUS_OK && index < trace.request_count; index++) {
        const struct paired_request *request = &trace.requests[index];
        REQUIRE(request->input_tokens > 0 && request->output_tokens > 0);
        REQUIRE(request->parent == NO_PARENT || request->parent < index);
        REQUIRE(index == 0 || request[-1].arrival_s <= request->arrival_s);
    }
    paired_destroy(&trace);
    return status;
}

static enum status read_metrics(const char *path, struct error *error)
{
    struct text page = {0};
    struct text label = {0};
    enum status status = file_read(path, LARGEST_TEXT_BYTES, &page, error);
    struct prometheus_total total = prometheus_add_up(text_string(&page), "vllm:a",
                                                      (struct prometheus_label[]){{"b", ""}, {0}});
    REQUIRE(total.count > 0 || isnan(total.sum));
    REQUIRE(prometheus_find_label(text_string(&page), "vllm:a", "b", &label) || label.length == 0);
    text_destroy(&label);
    text_destroy(&page);
    return status;
}

enum status fuzz_readers(struct trial trial, struct error *error)
{
    static const struct {
        const char *name;
        enum status (*read)(const char *path, struct error *error);
    } readers[] = {
        {"table.csv", read_table},
        {"spec.yaml", read_spec},
        {"config.yaml", read_config},
        {"rows.jsonl", read_rows},
        {"rows.fasta", read_rows},
        {STEP_TABLE_FILE, read_step_costs},
        {LAYER_TABLE_FILE, read_layer_costs},
        {PAIRED_MANIFEST, read_paired},
        {"trace.jsonl", read_paired},
        {"metrics.txt", read_metrics},
    };
    struct path path = trial_write_files(trial);
    for (size_t index = 0; index < COUNT_OF(readers); index++) {
        if (string_equal(path_name(path.text), readers[index].name)) {
            return readers[index].read(path.text, error);
        }
    }
    return read_text(path.text, error);
}
