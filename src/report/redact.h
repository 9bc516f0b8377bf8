/* A copy of a run folder in which aliases stand for what identifies machines.
 *
 * Texts and file names are rewritten. Reports are rendered anew from the rewritten results, since
 * they shorten and escape names, and checksums are written again. Each run is then judged in both
 * forms, and a difference is an error. */
#pragma once

#include "report/aliases.h"
#include "result/record.h"

/* Start it as `{aliases_create()}`. */
struct redaction {
    struct aliases *aliases;
    struct strings left_out; /* files that are no plain text, by their new names */
};

/* Fills the new folder `to`, and replaces `record` with the result that it holds. */
enum status redact_folder(struct redaction *redaction, const char *from, const char *to,
                          struct record *record, struct error *error);

void redaction_destroy(struct redaction *redaction);

/* A part of that, from redact_spec.c. A spec's pattern such as "node1*" would match no alias, so
 * the subjects of `run` that it matches are spelt out. Returns the new spec, for the caller to
 * free, or NULL if it has no such pattern. */
char *redact_spell_out_spec(struct aliases *aliases, const char *spec, const struct record *run);
