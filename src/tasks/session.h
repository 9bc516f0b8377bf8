/* A training job, carried out into its record. */
#pragma once

#include "comm/mishap.h"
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

/* Fills an empty record for a session that will never return, from its journal. It is for the
 * watch's thread, and reads of the loop only where its last checkpoint is. */
enum status session_rebuild(const struct loop *loop, const struct mishap *mishap,
                            struct record *record, struct error *error);
