/* Members of OpenAI's, vLLM's and SGLang's requests that would change the answer, and that this
 * server does not act on. Those that a row of `assay generate` could also mean are in query.c. */
#pragma once

#include "base/json.h"

/* Fails, naming the member, unless each is absent or has the value that does nothing. */
enum status unimplemented_refuse(json_object *body, bool is_chat, struct error *error);
