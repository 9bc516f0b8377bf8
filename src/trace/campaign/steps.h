/* The steps of a campaign. Each is a trace command, run as a process into a run folder of its own,
 * so that each has a result that can be read, judged and run again by itself.
 *
 * As in a build, a step is kept for as long as its fingerprint holds: that of its command, its
 * flags and the contents of the files that they name. That is all there is to resuming. */
#pragma once

#include "base/digest.h"
#include "base/progress.h"
#include "result/record.h"
#include "trace/campaign/agenda.h"

#define STEPS_FILE "steps.json"

struct steps {
    const struct agenda *agenda;
    struct path folder; /* the campaign's, absolute */
    struct progress *progress;
    json_object *fingerprints; /* by the name of each step that has been run */
};

/* Reads STEPS_FILE if the folder has one. Start the steps as `{0}`, and close them even on failure.
 */
enum status steps_open(struct steps *steps, const struct agenda *agenda, const char *folder,
                       struct progress *progress, struct error *error);
void steps_close(struct steps *steps);

/* Adds flags to a fingerprint, with the contents of any file or folder that one names. */
void steps_digest_flags(const struct steps *steps, json_object *flags, struct digester *digester);

/* The same for a path of the campaign's file, or an absolute one. Its name does not count. */
void steps_digest_path(const struct steps *steps, const char *path, struct digester *digester);

struct step {
    struct path name; /* its folder, below the campaign's */
    struct strings words;
    struct digester *digester;
    bool must_pass; /* or else it is run again when the campaign is resumed */

    /* Called just before it is run, if it is. May be NULL. */
    enum status (*prepare)(void *context, struct error *error);
    void *context;
};

/* `command` is "pair", "replay" and so on. The step must then be given to step_run. */
struct step step_begin(struct path name, const char *command);

void step_add_flags(struct step *step, const struct steps *steps, json_object *flags);

/* A path, as the value of a flag or, with NULL, as an operand. */
void step_add_input(struct step *step, const struct steps *steps, const char *flag,
                    const char *path);

/* A flag that may differ from one time to the next. */
void step_add_incidental(struct step *step, const char *flag, const char *value);

/* Something that is not on its command line, and changes its result all the same. */
void step_depend_on(struct step *step, const char *words);

/* Runs it unless it is done already, and destroys it. It has succeeded if it reached a verdict of
 * pass or fail; the caller then destroys `*result`. A folder that it replaces is kept beside it. */
enum status step_run(struct step *step, struct steps *steps, struct record **result,
                     struct error *error);

/* The absolute path of a step's folder, or of something in it. */
struct path steps_path(const struct steps *steps, struct path name);
