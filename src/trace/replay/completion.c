#include "trace/replay/completion.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

#define LONGEST_REFUSAL_BYTES MIB
#define MOST_BYTES_A_TOKEN (4 * KIB) /* where an event has some 300 */
#define STREAM_SLACK_BYTES (32 * MIB)

/* printf would take ten milliseconds over a long prompt, and make the next request late. */
static void append_id(struct text *body, uint32_t id, bool is_first)
{
    char digits[16];
    char *end = digits + sizeof digits;
    char *start = end;
    do {
        *--start = (char)('0' + id % 10);
        id /= 10;
    } while (id > 0);
    if (!is_first) {
        *--start = ',';
    }
    text_append_bytes(body, start, (size_t)(end - start));
}

/* min_tokens would add nothing to ignore_eos, and costs vLLM a pass over the logits. */
void completion_write_body(const struct target *target, const int32_t *prompt, size_t input_tokens,
                           size_t output_tokens, struct text *body)
{
    text_append(body, "{");
    if (target->model != NULL) {
        json_object *name = json_object_new_string(target->model);
        text_format(body, "\"model\":%s,", json_to_line(name));
        json_object_put(name);
    }
    text_format(body,
                "\"max_tokens\":%zu,\"ignore_eos\":true,\"temperature\":0,\"stream\":true,"
                "\"stream_options\":{\"include_usage\":true},\"prompt\":[",
                output_tokens);
    for (size_t index = 0; index < input_tokens; index++) {
        append_id(body, (uint32_t)prompt[index], index == 0);
    }
    text_append(body, "]}");
}

struct completion completion_begin(const struct target *target, size_t output_tokens,
                                   bool keeps_text)
{
    return (struct completion){
        .target = target,
        .keeps_text = keeps_text,
        .bytes_left = STREAM_SLACK_BYTES + output_tokens * MOST_BYTES_A_TOKEN,
        .prompt_tokens = NAN,
        .cached_tokens = NAN,
        .output_tokens = NAN,
    };
}

static void fail_quoting(struct completion *completion, const char *what, const char *body)
{
    text_format(&completion->failure, "%s: ", what);
    target_quote_error(completion->target, body, &completion->failure);
}

static void take_count(json_object *object, const char *key, double *count)
{
    double value = json_get_number(object, key);
    *count = value >= 0 && value <= UINT32_MAX ? value : *count;
}

static void take_chunk(struct completion *completion, json_object *chunk, double now_s)
{
    json_object *choice = json_at(json_get(chunk, "choices"), 0);
    json_object *usage = json_get(chunk, "usage");
    if (choice != NULL) {
        const char *text = json_get_string(choice, "text");
        APPEND(completion->chunks_s, completion->chunk_count, now_s);
        completion->has_ended |= json_get_string(choice, "finish_reason") != NULL;
        if (completion->keeps_text && text != NULL) {
            text_append(&completion->text, text);
        }
    }
    take_count(usage, "prompt_tokens", &completion->prompt_tokens);
    take_count(usage, "completion_tokens", &completion->output_tokens);
    take_count(json_get(chunk, "timings"), "cache_n", &completion->cached_tokens); /* llama.cpp */
    take_count(json_get(usage, "prompt_tokens_details"), "cached_tokens",
               &completion->cached_tokens);
}

static void hear(void *context, const struct sse_event *event)
{
    struct completion *completion = context;
    double now_s = clock_now_s();
    if (completion->failure.length > 0) {
        return;
    }
    if (string_equal(event->data, "[DONE]")) {
        completion->has_ended = true;
        return;
    }
    json_object *chunk = NULL;
    struct error ignored;
    bool is_json = json_parse("the event", event->data, &chunk, &ignored) == STATUS_OK;
    if (event->is_error || json_get(chunk, "error") != NULL ||
        string_equal(json_get_string(chunk, "object"), "error")) {
        fail_quoting(completion, "an error in the stream", event->data);
    } else if (!is_json) {
        fail_quoting(completion, "an event that is not JSON", event->data);
    } else {
        take_chunk(completion, chunk, now_s);
    }
    json_object_put(chunk);
}

bool completion_receive(struct completion *completion, long code, const char *bytes, size_t size)
{
    if (code != HTTP_OK) {
        text_append_bytes(&completion->refusal, bytes, size);
        return completion->refusal.length < LONGEST_REFUSAL_BYTES;
    }
    if (size > completion->bytes_left) {
        text_append(&completion->failure,
                    "a stream far longer than the tokens that were asked for");
        return false;
    }
    completion->bytes_left -= size;
    bool fits = sse_read(&completion->reader, bytes, size, (struct sse_listener){hear, completion});
    if (!fits && completion->failure.length == 0) {
        text_append(&completion->failure, "an event that does not end");
    }
    return completion->failure.length == 0;
}

static void judge_whole_reply(struct completion *completion, const struct paired_request *request)
{
    struct text *failure = &completion->failure;
    if (completion->chunk_count == 0) {
        text_append(failure, "no token was streamed");
    } else if (completion->output_tokens < request->output_tokens) {
        text_format(failure, "a short reply: %.0f of %" PRIu32 " tokens", completion->output_tokens,
                    request->output_tokens);
    } else if (completion->prompt_tokens < request->input_tokens) {
        text_format(failure, "the prompt was cut to %.0f of %" PRIu32 " tokens",
                    completion->prompt_tokens, request->input_tokens);
    } else if (!completion->has_ended) {
        text_append(failure, "the stream stopped with no finish reason and no [DONE]");
    }
}

void completion_end(struct completion *completion, const struct paired_request *request, long code,
                    const char *broken)
{
    if (broken == NULL) {
        sse_finish(&completion->reader, (struct sse_listener){hear, completion});
    }
    if (isnan(completion->output_tokens)) {
        completion->output_tokens = fmin((double)completion->chunk_count, request->output_tokens);
    }
    if (completion->failure.length > 0) {
        return;
    }
    if (code != HTTP_OK && code != 0) {
        fail_quoting(completion, path_format("HTTP %ld", code).text,
                     text_string(&completion->refusal));
    } else if (broken != NULL) {
        target_quote(completion->target, broken, &completion->failure);
    } else {
        judge_whole_reply(completion, request);
    }
}

void completion_destroy(struct completion *completion)
{
    sse_destroy(&completion->reader);
    text_destroy(&completion->refusal);
    text_destroy(&completion->text);
    text_destroy(&completion->failure);
    free(completion->chunks_s);
}
