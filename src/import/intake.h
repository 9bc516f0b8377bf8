/* The intake: recognises each text, has it read, and accounts for every file.
 *
 * A log that names its hosts is read as it comes, and not kept. The rest wait until the end, when
 * their paths can be searched for every host that has been named. */
#pragma once

#include "import/harvest.h"

struct intake;

struct intake *intake_create(struct harvest *harvest);
void intake_destroy(struct intake *intake);

/* Takes in one file from disk. `evidence` is where its copy is to be kept, or NULL. Returns whether
 * it held anything that is, or may be, a log. */
bool intake_add(struct intake *intake, const char *name, const struct text *bytes,
                const char *evidence);

/* Makes the bytes of the file that was last added fit to be kept: a key or a password in them is
 * hidden, and if it is packed, a sentence takes the file's place. */
void intake_censor(struct intake *intake, const char *name, struct text *bytes);

/* Accounts for something that was not opened, and is no log. */
void intake_pass_over(struct intake *intake, const char *name, const char *reason);

/* Accounts for something that may be a log, and could not be read. The run will not pass. */
void intake_lose(struct intake *intake, const char *name, const char *problem);

/* Reads the logs that waited, and lists every file in a table. Fails if none was recognised. */
enum status intake_finish(struct intake *intake, struct error *error);
