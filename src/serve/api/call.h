/* One request for a completion or a chat's next turn, from its body to the end of its reply. */
#pragma once

#include "net/http_server.h"
#include "serve/api/server.h"
#include "serve/dispatcher.h"
#include "serve/query.h"

/* One sequence: a call has `n` for each of its prompts. */
struct choice {
    struct call *call;
    struct job job;
    size_t cached_count;
    size_t character_count; /* of its text so far */
    double latest_s;        /* when its last token came; 0 before the first */
    bool has_been_sent;     /* in part */

    /* What has come and has not been sent. */
    struct text text;
    json_object *scores;
    json_object *token_ids;
    enum engine_ending ending;
};

/* Allocate it, and set the first five members. */
struct call {
    const struct served_model *model;
    bool is_chat;
    uint64_t number; /* random: its id, and its seed unless it has one */
    int64_t created;
    double arrived_s;

    /* Set by call_read. */
    bool is_too_long; /* for the context, which is why it failed */
    bool is_streamed;
    bool ends_with_usage;
    bool always_has_usage;
    bool has_scores;
    bool has_token_ids;
    struct query_sampling sampling;
    struct prompt *prompts;
    size_t prompt_count;
    struct choice *choices;
    size_t choice_count;

    struct http_exchange *exchange; /* NULL once nobody waits for the reply */
    struct dispatcher *dispatcher;
    size_t open_count; /* of choices whose last news has not come */
    size_t token_count;
};

/* After this every choice's job can be submitted. Errors are for the client. */
enum status call_read(struct call *call, json_object *body, size_t most_choices,
                      struct error *error);

void call_destroy(struct call *call);
