#include "tasks/generate.h"

#include <stdlib.h>

#include "base/memory.h"
#include "device/random.h"
#include "tasks/formats.h"
#include "tasks/rows.h"

void continuation_destroy(struct continuation *continuation)
{
    if (continuation != NULL) {
        json_object_put(continuation->answer);
        free(continuation->prompt.ids);
        free(continuation->framed);
        query_sampling_destroy(&continuation->sampling);
        text_destroy(&continuation->text);
        free(continuation);
    }
}

struct engine_request continuation_request(struct continuation *continuation)
{
    return (struct engine_request){
        .prompt = continuation->prompt.ids,
        .prompt_length = continuation->prompt.length,
        .sampling = continuation->sampling.sampling,
        .owner = continuation,
    };
}

/* For the next row. */
static struct sampling sampling_of_flags(const struct generate *generate)
{
    const struct generate_settings *settings = generate->settings;
    return (struct sampling){
        .temperature = settings->temperature,
        .top_k = (size_t)settings->top_k,
        .top_p = settings->top_p,
        .seed = random_word(settings->seed, generate->count),
        .alternative_count = (size_t)settings->alternative_count,
        .most_new_tokens = (size_t)settings->most_new_tokens,
        .least_new_tokens = (size_t)settings->least_new_tokens,
        .stop_ids = generate->inference.stops.ids,
        .stop_id_count = generate->inference.stops.count,
        .stop_strings = &generate->stop_strings,
    };
}

/* With --chat, the row's text becomes a user's turn. */
static enum status read_prompt(const struct generate *generate, json_object *row,
                               struct prompt *prompt, struct error *error)
{
    static const char *const keys[] = {"prompt", "input_ids", "text"};
    const struct generate_settings *settings = generate->settings;
    const struct chat_encoder *encoder = generate->inference.encoder;
    if (json_get(row, "messages") != NULL) {
        return query_read_chat(row, encoder, prompt, error);
    }
    json_object *value = NULL;
    for (size_t index = 0; value == NULL && index < COUNT_OF(keys); index++) {
        value = json_get(row, keys[index]);
    }
    if (value == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the row needs one of 'messages', 'prompt', 'input_ids' and 'text'");
    }
    if (!json_object_is_type(value, json_type_string) ||
        (!settings->is_chat && settings->system == NULL)) {
        return query_read_prompt(value, encoder, prompt, error);
    }
    json_object *messages = json_add_array(row, "messages");
    if (settings->system != NULL) {
        json_set(messages_add(messages, "system", NULL), "content",
                 json_object_new_string(settings->system));
    }
    messages_add(messages, "user", value);
    return query_read_chat(row, encoder, prompt, error);
}

static enum status read_input(struct generate *generate, json_object *row, const char *key,
                              struct continuation *continuation, struct error *error)
{
    const char *input = NULL;
    TRY(row_get_field(row, key, "--input-field", &input, error));
    return saved_projector_frame(&generate->projector, input, &continuation->prompt,
                                 &continuation->framed, error);
}

/* `input_key` is where the row has a projector's input. */
static enum status add_row(struct generate *generate, json_object *row, size_t line,
                           const char *input_key, struct error *error)
{
    struct sampling defaults = sampling_of_flags(generate);
    struct continuation *continuation = memory_allocate(1, sizeof *continuation);
    continuation->line = line;
    continuation->answer = json_object_new_object();
    json_set_number(continuation->answer, "index", (double)generate->count);
    json_set(continuation->answer, "id", json_object_get(json_get(row, "id")));
    APPEND(generate->continuations, generate->count, continuation);
    if (generate->settings->ignores_eos && json_get(row, "ignore_eos") == NULL) {
        json_set_flag(row, "ignore_eos", true);
    }
    TRY(query_read_sampling(row, &defaults, &continuation->sampling, error));
    return generate->settings->projector != NULL
               ? read_input(generate, row, input_key, continuation, error)
               : read_prompt(generate, row, &continuation->prompt, error);
}

static enum status parse_row(struct generate *generate, const struct row *row, struct error *error)
{
    json_object *object = NULL;
    size_t line = row->line;
    enum status status = row_parse(row, &object, &line, error);
    if (status == STATUS_OK) {
        const char *field = generate->settings->input_field;
        bool has_field = field != NULL && row->layout != ROWS_OF_FASTA;
        status =
            add_row(generate, object, row->line, has_field ? field : FASTA_SEQUENCE_KEY, error);
    }
    if (status != STATUS_OK) {
        error_prefix(error, "%s:%zu", generate->settings->input, line);
    }
    json_object_put(object);
    return status;
}

static enum status read_file(struct generate *generate, struct error *error)
{
    const char *path = generate->settings->input;
    enum row_layout layout = generate->settings->projector != NULL ? ROWS_OF_FASTA : ROWS_OF_TEXT;
    struct row_reader reader;
    TRY(row_reader_open(string_equal(path, "-") ? "/dev/stdin" : path, layout, &reader, error));
    enum status status = STATUS_OK;
    for (bool has_more = true; status == STATUS_OK && has_more;) {
        struct row row = {0};
        status = row_reader_next(&reader, &row, error);
        has_more = row.line > 0;
        if (status == STATUS_OK && has_more) {
            status = parse_row(generate, &row, error);
        }
        text_destroy(&row.text);
    }
    struct digest digest = row_reader_close(&reader);
    TRY(status);
    record_add_input(generate->record, &(struct input){path, digest.hex});
    return generate->count > 0 ? STATUS_OK
                               : FAIL(error, STATUS_BAD_INPUT, "%s holds no prompt", path);
}

static enum status read_flag(struct generate *generate, struct error *error)
{
    json_object *row = json_object_new_object();
    json_set(row, "prompt", json_object_new_string(generate->settings->prompt));
    enum status status = add_row(generate, row, 0, "prompt", error);
    json_object_put(row);
    return status;
}

static struct inference_demand demand_of(const struct generate *generate)
{
    struct inference_demand demand = {.most_sequences = generate->count};
    for (size_t index = 0; index < generate->count; index++) {
        const struct continuation *continuation = generate->continuations[index];
        size_t length =
            continuation->prompt.length + continuation->sampling.sampling.most_new_tokens;
        demand.most_length = length > demand.most_length ? length : demand.most_length;
    }
    return demand;
}

static enum status check_requests(const struct generate *generate, struct error *error)
{
    for (size_t index = 0; index < generate->count; index++) {
        struct continuation *continuation = generate->continuations[index];
        struct engine_request request = continuation_request(continuation);
        if (engine_check(generate->inference.engine, &request, error) != STATUS_OK) {
            if (continuation->line > 0) {
                error_prefix(error, "%s:%zu", generate->settings->input, continuation->line);
            }
            return STATUS_BAD_INPUT;
        }
    }
    return STATUS_OK;
}

static enum status read_models(struct generate *generate, struct error *error)
{
    const struct generate_settings *settings = generate->settings;
    struct inference *inference = &generate->inference;
    struct saved_projector *projector = &generate->projector;
    inference->progress = &generate->progress;
    if (settings->projector == NULL) {
        inference->settings = &settings->inference;
        return settings->encoder == NULL && settings->input_field == NULL
                   ? inference_read(inference, error)
                   : FAIL(error, STATUS_BAD_INPUT, "--encoder and --input-field need --projector");
    }
    if (settings->is_chat || settings->system != NULL ||
        settings->inference.chat_template != NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a projector frames its input as it did in training, so --projector takes no "
                    "--chat, --system or --chat-template");
    }
    TRY(saved_projector_open(projector, settings->projector, settings->encoder,
                             &settings->inference, error));
    inference->settings = &projector->settings;
    TRY(inference_read(inference, error));
    return saved_projector_attach(projector, inference, error);
}

static enum status start(struct generate *generate, struct error *error)
{
    if (generate->settings->projector == NULL) {
        return inference_start(&generate->inference, demand_of(generate), error);
    }
    TRY(saved_projector_start(&generate->projector, demand_of(generate), error));
    saved_projector_describe(&generate->projector, generate->record);
    return STATUS_OK;
}

enum status generate_prepare(struct generate *generate, struct error *error)
{
    const struct generate_settings *settings = generate->settings;
    if ((settings->prompt == NULL) == (settings->input == NULL)) {
        return FAIL(error, STATUS_BAD_INPUT, "give either --prompt or --input");
    }
    if (settings->stop != NULL) {
        strings_add(&generate->stop_strings, settings->stop);
    }
    TRY(read_models(generate, error));
    TRY(settings->input != NULL ? read_file(generate, error) : read_flag(generate, error));
    TRY(start(generate, error));
    return check_requests(generate, error);
}

void generate_destroy(struct generate *generate)
{
    progress_clear(&generate->progress);
    for (size_t index = 0; index < generate->count; index++) {
        continuation_destroy(generate->continuations[index]);
    }
    free(generate->continuations);
    strings_destroy(&generate->stop_strings);
    saved_projector_destroy(&generate->projector);
    inference_destroy(&generate->inference);
}
