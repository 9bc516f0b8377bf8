/* Files that are made out of sight, and then join a folder all together or not at all. The folder
 * may be new, or may hold other files and other drafts.
 *
 * A draft is locked while its process lives. One whose process was killed is found by the next that
 * is opened beside it: if it had begun to join its folder that is finished, and else it is removed.
 * If it cannot be finished, a warning says where its files stay.
 */
#pragma once

#include "base/file.h"

/* Start it as `{0}`. */
struct draft {
    struct path destination;
    struct path hideout; /* for scratch files; in the destination, or beside it if that is new */
    struct path files;   /* the folder to fill */
    int lock;
};

/* With STATUS_SYSTEM, errno holds the cause. */
enum status draft_open(const char *destination, struct draft *draft, struct error *error);

/* Refuses a name that the destination holds already. */
enum status draft_check_name(const struct draft *draft, const char *name, struct error *error);

/* Nothing is overwritten: a file that the destination holds with the same bytes is left as it is,
 * and one with other bytes is refused. `last`, unless NULL, is the name that appears last.
 * Flushing a file's contents to disk is left to its writer. */
enum status draft_commit(const struct draft *draft, const char *last, struct error *error);

/* Removes whatever was not committed. */
void draft_close(struct draft *draft);

/* Finishes or removes the drafts that killed processes left in a folder. */
void draft_sweep(const char *folder);

/* Whether a name in a folder is that of a draft's hideout. */
bool draft_is_hideout(const char *name);

/* For messages: the destination, of the `files` of a draft in it. Any other folder is itself. */
struct path draft_destination_of(const char *folder);
