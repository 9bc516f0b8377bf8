/* Run folders: claiming a new one, and reading a stored one. */
#pragma once

#include "base/draft.h"
#include "result/record.h"

#define RESULT_FILE "result.json"
#define SPEC_FILE "spec.yaml" /* a copy of the site's spec, if one was given */
#define SETTINGS_FILE                                                                              \
    "settings.json" /* a training run's, with defaults, as --config reads them                     \
                     */

struct run_folder {
    struct path path;   /* where to write */
    int lock;           /* held until release, so that two runs cannot share the folder */
    struct draft draft; /* if there is one, `path` is its `files` */
};

/* Takes `requested`, which must be new or empty; with NULL, a new folder under assay-runs/ that is
 * named for the command and the time. */
enum status run_folder_claim(const char *requested, const char *command, struct run_folder *folder,
                             struct error *error);

/* The same, for a run whose files are of no use until it has finished. They appear together at the
 * commit, so a run that fails or is killed leaves nothing in the way of the next. */
enum status run_folder_draft(const char *requested, const char *command, struct run_folder *folder,
                             struct error *error);

/* Once the result is written, by either kind of run. A folder that was filled in place is
 * flushed to disk, since measuring again is dear. */
enum status run_folder_commit(const struct run_folder *folder, struct error *error);

/* Takes the folder of an earlier run, to go on with it. */
enum status run_folder_reopen(const char *path, struct run_folder *folder, struct error *error);

/* Also removes the folder if nothing was written to it. */
void run_folder_release(struct run_folder *folder);

/* A run read back. */
struct stored_run {
    struct path folder;
    struct record *record;
    bool is_rebuilt; /* from its journal, so it has not been judged */
    bool is_altered; /* its files differ from its checksums: the check `evidence` says how */
};

/* `path` is a run folder or its result.json. The caller destroys the record. */
enum status stored_run_open(const char *path, struct stored_run *run, struct error *error);
