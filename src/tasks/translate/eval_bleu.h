/* BLEU during validation, as fairseq's translation task gives it under --eval-bleu.
 *
 * Hypotheses and references are both spelt out from ids, with a different stand-in for an unknown
 * word on each side, so that unknown words never match. */
#pragma once

#include "base/progress.h"
#include "tasks/translate/generator.h"
#include "text/bleu.h"

struct eval_bleu_settings {
    bool removes_bpe;           /* --eval-bleu-remove-bpe */
    const char *moses_language; /* for --eval-bleu-detok moses, by default "en"; NULL for space */
    bool is_tokenized;          /* --eval-tokenized-bleu: split on spaces, and not by 13a */
    struct progress *samples;   /* where --eval-bleu-print-samples prints; NULL for nowhere */
};

struct eval_bleu_pair {
    struct generator_source source;
    struct sentence reference;
    bool is_sample; /* fairseq prints the first pair of each batch */
};

/* Translates all the pairs, in groups of the generator's own choosing; on several ranks, each gives
 * its own pairs, and all get the score of them together. `bleu` is rounded to two
 * decimals, as fairseq logs and compares it. */
enum status eval_bleu(struct generator *generator, const struct dictionary *target_dictionary,
                      const struct eval_bleu_settings *settings, const struct eval_bleu_pair *pairs,
                      size_t pair_count, struct generator_hook hook, double *bleu,
                      struct error *error);
