/* Server-sent events: the same however the bytes are cut, and what was sent comes back. As a reply
 * to a replay, they pass only if whole, and their failure is fit for a log. */
#include <string.h>

#include "device/random.h"
#include "fuzz/target.h"
#include "trace/replay/completion.h"

/* Writes the event as a server would. */
static void send_again(void *context, const struct sse_event *event)
{
    struct text *stream = context;
    REQUIRE(strchr(event->data, '\r') == NULL);
    text_append(stream, event->is_error ? "event: error\ndata: " : "data: ");
    for (const char *at = event->data; *at != '\0'; at++) {
        text_append_bytes(stream, at, 1);
        text_append(stream, *at == '\n' ? "data: " : "");
    }
    text_append(stream, "\n\n");
}

static struct text read_in_pieces(const struct text *input, size_t longest)
{
    struct text stream = {0};
    struct sse_reader reader = {0};
    struct sse_listener listener = {send_again, &stream};
    for (size_t offset = 0; offset < input->length;) {
        size_t size = 1 + random_word(input->length, offset) % longest;
        size = size < input->length - offset ? size : input->length - offset;
        REQUIRE(sse_read(&reader, input->data + offset, size, listener));
        offset += size;
    }
    sse_finish(&reader, listener);
    sse_destroy(&reader);
    return stream;
}

static enum status read_completion(const struct text *input, long code, struct error *error)
{
    char key[] = "secret";
    struct target server = {.api_key = key, .secrets = {(char *[]){key}, 1}};
    struct paired_request request = {.input_tokens = 3, .output_tokens = 2};
    struct completion completion = completion_begin(&server, request.output_tokens, true);
    completion_receive(&completion, code, input->data, input->length);
    completion_end(&completion, &request, code, NULL);
    const char *failure = text_string(&completion.failure);
    REQUIRE(strstr(failure, key) == NULL && strchr(failure, '\x1b') == NULL);
    REQUIRE(*failure != '\0' || (code == HTTP_OK && completion.output_tokens >= 2));
    enum status status = *failure == '\0' ? STATUS_OK : FAIL(error, STATUS_SYSTEM, "%s", failure);
    completion_destroy(&completion);
    return status;
}

enum status fuzz_sse(struct trial trial, struct error *error)
{
    struct text whole = read_in_pieces(trial.input, SIZE_MAX);
    struct text others[] = {read_in_pieces(trial.input, 1), read_in_pieces(trial.input, 16),
                            read_in_pieces(&whole, SIZE_MAX)};
    for (size_t index = 0; index < COUNT_OF(others); index++) {
        REQUIRE(texts_equal(&whole, &others[index]));
        text_destroy(&others[index]);
    }
    text_destroy(&whole);
    read_completion(trial.input, HTTP_BAD_REQUEST, error);
    return read_completion(trial.input, HTTP_OK, error);
}
