#include "trace/prompts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_quoted.h"
#include "device/random.h"
#include "serve/query.h"
#include "tasks/rows.h"
#include "trace/block_tree.h"

struct real_prompts {
    struct prompt *items; /* one for each request of the load; with no ids if it has none */
    size_t count;
    struct key_map by_number;
};

struct sidecar {
    struct real_prompts *prompts;
    const struct trace_load *load;
    double rho;
    struct chat_encoder *encoder;
    struct key_map by_id;
    uint64_t row_count;
};

static json_object *id_of(json_object *row)
{
    return json_get(row, json_get(row, "chat_id") != NULL ? "chat_id" : "id");
}

static bool is_whole_up_to(double number, double most)
{
    return number >= 0 && number <= most && number == floor(number);
}

/* A row that has lost its number must not be taken for the request at its own place. */
static enum status check_number(json_object *row, struct error *error)
{
    json_object *number = NULL;
    if (!json_object_object_get_ex(row, "row", &number) || (number == NULL && id_of(row) != NULL) ||
        is_whole_up_to(json_quoted_number(number), 0x1p64)) {
        return STATUS_OK;
    }
    return FAIL(error, STATUS_BAD_INPUT,
                "'row' is %.40s; give the request's row in the trace, counted from 0",
                json_to_line(number));
}

/* The index of the request that a row is for, or KEY_ABSENT. */
static size_t find_request(const struct sidecar *sidecar, json_object *row)
{
    json_object *id = id_of(row);
    json_object *number = json_get(row, "row");
    bool goes_by_id = number == NULL && id != NULL && sidecar->by_id.count > 0;
    json_object *name = number != NULL ? number : id;
    uint64_t key = sidecar->row_count;
    if (number != NULL && is_whole_up_to(json_quoted_number(number), 0x1p52)) {
        key = (uint64_t)json_quoted_number(number);
    } else if (name != NULL) {
        const char *text = json_object_get_string(name);
        key = value_parse_id((struct snippet){text, strlen(text)});
    }
    return key_map_find(goes_by_id ? &sidecar->by_id : &sidecar->prompts->by_number, 0, key);
}

static enum status read_ids(json_object *list, struct prompt *prompt, struct error *error)
{
    prompt->length = json_length(list);
    prompt->ids = memory_allocate(prompt->length, sizeof *prompt->ids);
    for (size_t index = 0; index < prompt->length; index++) {
        double id = json_quoted_number(json_at(list, index));
        if (!is_whole_up_to(id, INT32_MAX)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "item %zu of the prompt is %.40s; give a token's id", index + 1,
                        json_to_line(json_at(list, index)));
        }
        prompt->ids[index] = (int32_t)id;
    }
    return STATUS_OK;
}

static enum status read_prompt(const struct sidecar *sidecar, json_object *row,
                               struct prompt *prompt, struct error *error)
{
    json_object *value = json_get(row, "prompt_token_ids");
    if (value != NULL && !json_object_is_type(value, json_type_array)) {
        return FAIL(
            error, STATUS_BAD_INPUT,
            "'prompt_token_ids' is %.40s; give a list such as [9707, 11], or text as 'prompt'",
            json_to_line(value));
    }
    value = value != NULL ? value : json_get(row, "prompt");
    bool is_chat = value == NULL && json_get(row, "messages") != NULL;
    if (prompt->ids != NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "an earlier row is for the same request; keep one");
    }
    if (sidecar->encoder == NULL && (is_chat || json_object_is_type(value, json_type_string))) {
        return FAIL(error, STATUS_BAD_INPUT, "the prompt is text; give the model's --tokenizer");
    }
    if (is_chat) {
        TRY(query_read_chat(row, sidecar->encoder, prompt, error));
    } else if (json_object_is_type(value, json_type_array)) {
        TRY(read_ids(value, prompt, error));
    } else if (value != NULL) {
        TRY(query_read_prompt(value, sidecar->encoder, prompt, error));
    }
    if (prompt->length > LONGEST_TRACE_LENGTH) {
        return FAIL(error, STATUS_BAD_INPUT, "the prompt has more than 2^24 tokens");
    }
    return STATUS_OK;
}

static enum status take_row(struct sidecar *sidecar, const char *path, const struct row *row,
                            struct error *error)
{
    json_object *object = NULL;
    size_t line = row->line;
    enum status status = row_parse(row, &object, &line, error);
    status = status == STATUS_OK ? check_number(object, error) : status;
    size_t index = status == STATUS_OK ? find_request(sidecar, object) : KEY_ABSENT;
    if (index != KEY_ABSENT && sidecar->load->trace.requests[index].sampling_u < sidecar->rho) {
        status = read_prompt(sidecar, object, &sidecar->prompts->items[index], error);
    }
    if (status != STATUS_OK) {
        error_prefix(error, "%s:%zu", path, line);
    }
    sidecar->row_count++;
    json_object_put(object);
    return status;
}

static enum status read_rows(struct sidecar *sidecar, const char *path, struct record *record,
                             struct error *error)
{
    struct row_reader reader;
    TRY(row_reader_open(path, ROWS_OF_JSON, &reader, error));
    enum status status = STATUS_OK;
    for (bool has_row = true; has_row && status == STATUS_OK;) {
        struct row row = {0};
        status = row_reader_next(&reader, &row, error);
        has_row = status == STATUS_OK && row.line > 0;
        status = has_row ? take_row(sidecar, path, &row, error) : status;
        text_destroy(&row.text);
    }
    record_add_input(record, &(struct input){path, row_reader_close(&reader).hex});
    return status;
}

enum status real_prompts_read(const char *path, const char *tokenizer,
                              const struct trace_load *load, double rho, struct record *record,
                              struct real_prompts **prompts, struct error *error)
{
    struct sidecar sidecar = {.load = load, .rho = rho};
    if (tokenizer != NULL) {
        TRY(chat_encoder_create(tokenizer, NULL, REASONING_DROP, &sidecar.encoder, error));
    }
    struct real_prompts *read = memory_allocate(1, sizeof *read);
    read->count = load->trace.request_count;
    read->items = memory_allocate(read->count, sizeof *read->items);
    for (size_t index = 0; index < read->count; index++) {
        key_map_add(&read->by_number, 0, load->trace.requests[index].id, index);
        if (load->rows[index].id.is_given) {
            key_map_add(&sidecar.by_id, 0, load->rows[index].id.value, index);
        }
    }
    sidecar.prompts = read;
    *prompts = read;
    enum status status = read_rows(&sidecar, path, record, error);
    key_map_destroy(&sidecar.by_id);
    chat_encoder_destroy(sidecar.encoder);
    return status;
}

/* A hash for each block of the prompt, a partial last one included. */
static void hash_blocks(const struct paired_trace *sample, const struct paired_request *request,
                        struct hash_list *hashes)
{
    size_t size = sample->block_size;
    hashes->count = 0;
    for (size_t start = 0; start < request->input_tokens; start += size) {
        size_t end = start + size < request->input_tokens ? start + size : request->input_tokens;
        uint64_t hash = 0;
        if (request->tokens == NULL) {
            hash = request->segments[(end - 1) / sample->segment_tokens];
        }
        for (size_t place = start; request->tokens != NULL && place < end; place++) {
            hash = random_word(hash, (uint64_t)request->tokens[place]);
        }
        hash_list_add(hashes, hash);
    }
}

size_t real_prompts_apply(const struct real_prompts *prompts, struct paired_trace *sample)
{
    size_t changed_count = 0;
    size_t block_count = 0;
    for (size_t index = 0; index < sample->request_count; index++) {
        struct paired_request *request = &sample->requests[index];
        const struct prompt *real =
            &prompts->items[key_map_find(&prompts->by_number, 0, request->id)];
        if (real->length > 0) {
            changed_count += real->length != request->input_tokens;
            request->tokens = real->ids;
            request->input_tokens = (uint32_t)real->length;
        }
        block_count += (request->input_tokens - 1) / sample->block_size + 1;
    }
    struct block_tree tree = {0};
    struct hash_list hashes = {0};
    uint32_t *blocks = memory_allocate(block_count, sizeof *blocks);
    sample->segment_store = blocks;
    for (size_t index = 0; index < sample->request_count; index++) {
        struct paired_request *request = &sample->requests[index];
        hash_blocks(sample, request, &hashes);
        block_tree_add(&tree, request->tokens != NULL, hashes.items, hashes.count, blocks);
        request->segments = blocks;
        blocks += hashes.count;
    }
    sample->segment_tokens = sample->block_size;
    sample->has_hashes = true;
    paired_seal(sample);
    block_tree_destroy(&tree);
    free(hashes.items);
    return changed_count;
}

void real_prompts_destroy(struct real_prompts *prompts)
{
    if (prompts == NULL) {
        return;
    }
    for (size_t index = 0; index < prompts->count; index++) {
        free(prompts->items[index].ids);
    }
    free(prompts->items);
    key_map_destroy(&prompts->by_number);
    free(prompts);
}
