/* `assay generate`: continuations of one prompt, or of a file of them. */
#pragma once

#include "serve/query.h"
#include "tasks/saved_projector.h"

#define GENERATIONS_FILE "generations.jsonl"

struct generate_settings {
    struct inference_settings inference;
    const char *prompt;
    const char *input;
    const char *projector;
    const char *encoder;
    const char *input_field;
    bool is_chat;
    const char *system;
    int64_t most_new_tokens;
    int64_t least_new_tokens;
    double temperature;
    int64_t top_k;
    double top_p;
    uint64_t seed;
    const char *stop;
    bool ignores_eos;
    int64_t alternative_count;
    const char *spec;
};

/* One prompt, and what has come of it so far. */
struct continuation {
    size_t line;         /* in the input; 0 for --prompt */
    json_object *answer; /* its row of the output, which grows with each token */
    struct prompt prompt;
    int32_t *framed; /* with a projector, the prompt with its input's ids */
    struct query_sampling sampling;
    struct text text;
    bool has_ended;
};

/* Start it with the first three members set. It must not move. */
struct generate {
    const struct generate_settings *settings;
    struct record *record;
    struct progress progress;

    struct inference inference;
    struct saved_projector projector; /* with --projector */
    struct strings stop_strings;
    struct continuation **continuations; /* NULL once it has been written */
    size_t count;

    const char *folder; /* for GENERATIONS_FILE; may be NULL */
    bool prints_text;   /* on standard output, as it comes */
    size_t added_count;
    size_t ended_count;
    size_t written_count;
    size_t out_of_length_count;
};

/* Reads and checks every prompt, and starts the engine. Destroy it even if this fails. */
enum status generate_prepare(struct generate *generate, struct error *error);

/* Fills the record. A run that is interrupted, or whose device fails, says so in its check, and
 * keeps the rows that had ended. */
enum status generate_run(struct generate *generate, struct error *error);

void generate_destroy(struct generate *generate);

/* NULL is fine. */
void continuation_destroy(struct continuation *continuation);
struct engine_request continuation_request(struct continuation *continuation);
