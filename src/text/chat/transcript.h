/* A chat as its template writes it, and which part of the text each message became. */
#pragma once

#include "text/chat/slice.h"
#include "text/jinja/template.h"

/* All that a rendering needs besides the messages. */
struct transcriber {
    const struct jinja_template *template;
    json_object *special_tokens; /* {"bos_token": ...} */
    json_object *tools;          /* may be NULL */
    json_object *variables;      /* may be NULL */
};

enum passage_origin {
    PASSAGE_ABSENT,
    PASSAGE_FROM_LOOP,  /* one pass of a loop over the messages */
    PASSAGE_FROM_BLOCK, /* there was no such pass, but there is a generation block for each turn */
    PASSAGE_SCATTERED,  /* several passes, apart from each other */
};

struct passage {
    enum passage_origin origin;
    struct span span;
};

/* Start it as `{0}`. */
struct transcript {
    struct jinja_output output;
    struct passage *passages; /* one for each message */
    size_t message_count;
};

/* Renders the first `message_count` of the prepared messages. The caller destroys the transcript,
 * also after a failure. */
enum status transcript_render(const struct transcriber *transcriber, json_object *messages,
                              size_t message_count, bool adds_prompt, struct transcript *transcript,
                              struct error *error);
void transcript_destroy(struct transcript *transcript);

/* Refuses a message that the template has skipped without a word, for not knowing its role. */
enum status transcript_check_roles(const struct transcript *transcript, json_object *messages,
                                   struct error *error);

struct slice transcript_passage(const struct transcript *transcript, size_t message);

bool span_contains(struct span outer, struct span inner);
