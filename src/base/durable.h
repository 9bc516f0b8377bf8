/* What must survive a kill or a power cut.
 *
 * A file or folder is filled under a name that ends in PARTIAL_SUFFIX, flushed, and then renamed.
 * It goes the same way in reverse, so whatever bears a final name is whole. */
#pragma once

#include "base/error.h"

#define PARTIAL_SUFFIX ".partial"

/* Sends a file's contents to disk, or a folder's list of names. */
enum status durable_flush(const char *path, struct error *error);

/* The same for a folder and all that is below it. */
enum status durable_flush_tree(const char *folder, struct error *error);

/* Takes a folder's name away first, and then removes it as far as it can. */
void durable_discard(const char *folder);

/* Removes the partial files and folders that a killed run left in a folder. The caller must be the
 * folder's only writer. */
void durable_tidy(const char *folder);

/* Fails unless files can be made in the folder: for finding that out before long work. */
enum status durable_check_writable(const char *folder, struct error *error);
