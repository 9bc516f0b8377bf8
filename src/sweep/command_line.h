/* A training command line, and the settings that the command would make of it.
 *
 * Every point of a sweep is one of these, read by the command's own table of options. So the
 * command that a sweep recommends is what it measured, and not a description of that. */
#pragma once

#include "sweep/job.h"

struct training_command {
    const struct job_kind *kind;
    const struct option *options;
    const struct strings *operands;
    json_object *flags; /* those that the user gave: an object from name to value */
};

/* Start it as `{0}`. */
struct command_line {
    struct strings words; /* after the command's name */
    struct parsed_options parsed;
    void *settings; /* resolved */
    const char *device;
};

/* Destroy the line even if this fails. */
enum status command_line_parse(const struct training_command *command, json_object *flags,
                               struct command_line *line, struct error *error);
void command_line_destroy(struct command_line *line);

/* Appends all of it, as a shell takes it. */
void command_line_spell(const struct training_command *command, const struct command_line *line,
                        struct text *text);
