/* Replies in OpenAI's forms. A streamed one has an event for each token, and no other with a choice
 * in it, so a client's times between events are times between tokens. */
#pragma once

#include "serve/api/call.h"

/* Takes over the reference to `body`. */
void reply_with_json(struct http_exchange *exchange, int code, json_object *body);
void reply_with_error(struct http_exchange *exchange, int code, const char *message);

/* `name` is OpenAI's `error.code`, where the status alone does not tell it. */
void reply_with_named_error(struct http_exchange *exchange, int code, const char *name,
                            const char *message);

/* These three need the call's exchange, and the last two end it. */
void reply_add_token(struct choice *choice, const struct engine_output *output);
void reply_finish(struct call *call);
void reply_fail(struct call *call, const char *message);
