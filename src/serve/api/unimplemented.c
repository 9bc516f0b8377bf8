#include "serve/api/unimplemented.h"

#include "base/memory.h"
#include "serve/query.h"

static const struct query_default members[] = {
    /* OpenAI's */
    {"functions", "[]"},
    {"function_call", "\"none\""},
    {"modalities", "[\"text\"]"},
    {"audio", "null"},
    {"reasoning_effort", "null"},
    {"verbosity", "\"medium\""},
    {"web_search_options", "null"},
    {"moderation", "null"},

    /* vLLM's, with the older names of structured outputs */
    {"structured_outputs", "null"},
    {"guided_json", "null"},
    {"guided_regex", "null"},
    {"guided_choice", "null"},
    {"guided_grammar", "null"},
    {"allowed_token_ids", "null"},
    {"bad_words", "[]"},
    {"logits_processors", "[]"},
    {"truncate_prompt_tokens", "null"},
    {"prompt_embeds", "null"},
    {"prompt_logprobs", "null"},
    {"logprob_token_ids", "null"},
    {"return_tokens_as_token_ids", "false"},
    {"chat_template", "null"},
    {"documents", "[]"},
    {"include_reasoning", "true"},
    {"thinking_token_budget", "null"},
    {"repetition_detection", "null"},

    /* SGLang's */
    {"json_schema", "null"},
    {"regex", "null"},
    {"ebnf", "null"},
    {"stop_regex", "null"},
    {"no_stop_trim", "false"},
    {"custom_logit_processor", "null"},
    {"lora_path", "null"},
    {"input_ids", "null"},
    {"session_params", "null"},
};

enum status unimplemented_refuse(json_object *body, bool is_chat, struct error *error)
{
    /* A chat's template writes the special tokens itself. */
    struct query_default framing = {"add_special_tokens", is_chat ? "false" : "true"};
    TRY(query_require_defaults(body, &framing, 1, error));
    return query_require_defaults(body, members, COUNT_OF(members), error);
}
