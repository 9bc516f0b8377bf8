/* A request for text as JSON spells it, in the terms of OpenAI's API and vLLM's additions. The
 * server's bodies and the rows of `assay generate` are both read here. A member that is null counts
 * as absent, and errors name the member at fault. */
#pragma once

#include "serve/engine.h"
#include "text/chat.h"

/* Each of these three leaves `*value` as it is if the member is absent. */
enum status query_flag(json_object *query, const char *key, bool *value, struct error *error);
enum status query_count(json_object *query, const char *key, size_t *value, struct error *error);
enum status query_number(json_object *query, const char *key, double *value, struct error *error);

/* A member that is not implemented, and the value of it that does nothing. */
struct query_default {
    const char *key;
    const char *harmless; /* as JSON */
};

enum status query_require_defaults(json_object *query, const struct query_default *members,
                                   size_t count, struct error *error);

/* Sampling settings that own their lists. It must not move once it is read. */
struct query_sampling {
    struct sampling sampling;
    int32_t stop_ids[ENGINE_MOST_STOP_IDS];
    struct strings stop_strings;
};

/* The query's settings over `defaults`, whose stop ids `ignore_eos` drops. A setting that would
 * change the output, and is not implemented, is refused. Destroy the result even if this fails. */
enum status query_read_sampling(json_object *query, const struct sampling *defaults,
                                struct query_sampling *read, struct error *error);
void query_sampling_destroy(struct query_sampling *read);

/* Start it as `{0}`, and free the ids. */
struct prompt {
    int32_t *ids;
    size_t length;
};

/* From a string or a list of ids. The encoder is NULL for a model without a tokenizer. */
enum status query_read_prompt(json_object *value, const struct chat_encoder *encoder,
                              struct prompt *prompt, struct error *error);

/* From the query's `messages`, `tools` and `chat_template_kwargs`. */
enum status query_read_chat(json_object *query, const struct chat_encoder *encoder,
                            struct prompt *prompt, struct error *error);

/* "stop" or "length", or NULL for an output that goes on. */
const char *query_finish_reason(enum engine_ending ending);
