/* One streamed request to /v1/completions: its body, and what is made of its reply.
 *
 * Times are taken as `vllm bench serve` takes them, at every event that has a choice, even one with
 * no text. Unlike there, an error after the first token is a failure, and so is a short reply. */
#pragma once

#include "net/sse.h"
#include "trace/replay/target.h"

/* Appends a request for exactly `output_tokens`, whatever the model would rather do. */
void completion_write_body(const struct target *target, const int32_t *prompt, size_t input_tokens,
                           size_t output_tokens, struct text *body);

/* Begin it with completion_begin. Its counts are NaN until the server tells them. */
struct completion {
    const struct target *target;
    bool keeps_text;
    size_t bytes_left; /* that the stream may still bring */
    struct sse_reader reader;
    struct text refusal; /* the body of an answer other than 200 */

    double *chunks_s; /* when each event with a choice came, by clock_now_s */
    size_t chunk_count;
    struct text text;
    double prompt_tokens;
    double cached_tokens;
    double output_tokens;
    bool has_ended;      /* by a finish reason or by [DONE] */
    struct text failure; /* empty while there is none */
};

struct completion completion_begin(const struct target *target, size_t output_tokens,
                                   bool keeps_text);

/* Returns whether the rest is worth reading. */
bool completion_receive(struct completion *completion, long code, const char *bytes, size_t size);

/* Settles `output_tokens` and `failure`. The last two arguments are as net/http_streams.h gives. */
void completion_end(struct completion *completion, const struct paired_request *request, long code,
                    const char *broken);

void completion_destroy(struct completion *completion);
