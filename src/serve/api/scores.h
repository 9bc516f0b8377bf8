/* A choice's `logprobs`, of which completions and chats each have their own form. */
#pragma once

#include "serve/api/call.h"

/* Adds the token to the choice's `scores`, before its text is added. */
void scores_add(struct choice *choice, const struct engine_output *output);
