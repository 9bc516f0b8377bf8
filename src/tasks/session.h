/* A training job, carried out into its record. */
#pragma once

#include "train/loop.h"

struct session {
    struct loop *loop; /* ready to run */

    /* Called once the loop has finished, to write what the job is for. */
    enum status (*export)(void *context, struct record *record, struct error *error);
    void *context;

    const char *how_to_resume; /* such as "assay sft --resume run" */
};

/* Trains, exports, and says in the record how that ended. It fails only where no result can be
 * written. Every rank calls it; only the first one's record is of use. */
enum status session_run(const struct session *session, const struct spec *spec,
                        struct record *record, struct error *error);
