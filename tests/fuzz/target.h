/* A fuzz target: one kind of parser, and what must hold of it for any input.
 *
 * Each is a file in targets/, and make_seeds.py writes the inputs that it starts from. libfuzzer.c
 * drives one for minutes (scripts/fuzz), and properties_test.c drives them all for moments. */
#pragma once

#include "base/file.h"
#include "base/memory.h"

struct trial {
    const struct text *input; /* ends in a NUL, and may hold others */
    const char *folder;       /* empty, and the target's to write in */
};

/* Returns what the parser made of the input, and aborts if a property does not hold. */
typedef enum status fuzz_target(struct trial trial, struct error *error);

fuzz_target fuzz_bundle;
fuzz_target fuzz_checkpoint;
fuzz_target fuzz_fairseq;
fuzz_target fuzz_http;
fuzz_target fuzz_logs;
fuzz_target fuzz_readers;
fuzz_target fuzz_safetensors;
fuzz_target fuzz_sse;
fuzz_target fuzz_template;
fuzz_target fuzz_tokenizer;
fuzz_target fuzz_trace;

/* Makes `folder`, runs the target there and removes it. Whatever the target, a failure must fill
 * its error, and no descriptor may be left open. */
enum status target_try(fuzz_target *target, const char *folder, const void *bytes, size_t size,
                       struct error *error);

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : target_abort(__FILE__, __LINE__, #condition " does not hold"))

/* Expects a `struct error *error` in scope. */
#define REQUIRE_OK(call)                                                                           \
    ((call) == STATUS_OK ? (void)0 : target_abort(__FILE__, __LINE__, error->message))

_Noreturn void target_abort(const char *file, int line, const char *cause);

/* Writes the input into the trial's folder, and returns the path of its first file.
 *
 * An input stands for several files if each follows a line `--- NAME`. Any other is one file. In a
 * file that starts with `########`, those bytes become the length of the rest of the line, so that
 * a safetensors header can grow and shrink. */
struct path trial_write_files(struct trial trial);

bool texts_equal(const struct text *left, const struct text *right);
