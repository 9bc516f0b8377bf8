/* Real prompts for a trace's requests, from a sidecar file. docs/traces.md gives its form. */
#pragma once

#include "trace/load.h"

struct real_prompts;

/* Keeps the prompts of the load's requests whose `sampling_u` is below `rho`. `tokenizer` is a
 * folder, and may be NULL if every prompt is a list of ids. */
enum status real_prompts_read(const char *path, const char *tokenizer,
                              const struct trace_load *load, double rho, struct record *record,
                              struct real_prompts **prompts, struct error *error);

/* Gives each request of a sample its real prompt, and that prompt's length. The sample's segments
 * become blocks of its `block_size`, hashed from the tokens. A request with no real prompt falls
 * back on a synthetic one, and shares what it did with the others that do. Returns how many lengths
 * changed. `prompts` must outlive the sample. */
size_t real_prompts_apply(const struct real_prompts *prompts, struct paired_trace *sample);

/* NULL is fine. */
void real_prompts_destroy(struct real_prompts *prompts);
