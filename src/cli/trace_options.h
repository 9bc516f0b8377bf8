/* The options that the commands which read a raw trace share. */
#pragma once

#include "cli/command.h"
#include "trace/reader.h"

struct trace_source_settings {
    const char *format;
    int64_t block_size;
    bool has_subagents;
    const char *spec;
};

#define TRACE_SOURCE_FIELD(base, name) ((base) + offsetof(struct trace_source_settings, name))

/* clang-format off */
#define TRACE_SOURCE_OPTIONS(base)                                                                 \
    {"format", OPTION_TEXT, TRACE_SOURCE_FIELD(base, format), "NAME", NULL, NULL,                  \
     "of a folder with traces of several formats, the one to read, such as weka"},                 \
    {"source-block-size", OPTION_COUNT, TRACE_SOURCE_FIELD(base, block_size), "N", NULL, NULL,     \
     "the tokens that one of the trace's hashes stands for (default: inferred)"},                  \
    {"subagents", OPTION_FLAG, TRACE_SOURCE_FIELD(base, has_subagents), NULL, NULL, NULL,          \
     "read the requests of WEKA's subagents, which are otherwise counted and left out"},           \
    {"spec", OPTION_PATH, TRACE_SOURCE_FIELD(base, spec), "FILE", NULL, NULL,                      \
     "limits and waivers to judge the run by"}
/* clang-format on */

/* Numbers above zero, each once. Start it as `{0}`, and free the items even on failure. */
struct number_list {
    double *items;
    size_t count;
};

/* `list` is a flag's value, and may be NULL. */
enum status number_list_parse(const char *flag, const char *list, double most,
                              struct number_list *numbers, struct error *error);

/* From those options and the command's operand. `progress` must outlive the source. */
enum status trace_source_from(const struct invocation *invocation,
                              const struct trace_source_settings *settings,
                              struct progress *progress, struct trace_source *source,
                              struct error *error);
