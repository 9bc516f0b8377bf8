/* What `assay mt translate` is asked for, as its options fill it. */
#pragma once

#include "tasks/translate/beam.h"

struct translate_request {
    const char *data;  /* the operand: a data folder */
    const char *model; /* --path */
    const char *source_language;
    const char *target_language;
    const char *split; /* these two are NULL when not given */
    const char *input;
    const char *output;

    int64_t beam;
    int64_t min_len;
    double max_len_a;
    double max_len_b;
    double lenpen;
    double unkpen;

    bool removes_bpe;
    bool detokenizes; /* --sacrebleu */
    int64_t most_tokens;
    int64_t most_sentences;
    bool uses_fp16;
    bool uses_bf16;
    const char *device;
    const char *spec;
};

/* Refuses what cannot go together, and fills in the defaults that depend
 * on other options. The limits on a batch are then 0 where there is none. */
enum status translate_request_resolve(struct translate_request *request, struct error *error);

/* Refuses an --output that could not be written. Call it before the work, but once the run folder
 * exists, since the file may lie there. */
enum status translate_request_check_output(const struct translate_request *request,
                                           struct error *error);

struct beam_settings translate_request_beam(const struct translate_request *request);
