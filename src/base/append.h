/* Files that grow while a run goes on: logs, and tables that must survive its being killed. */
#pragma once

#include "base/text.h"

/* Adds all the bytes to the end of an open file, or none: half a row, left by a full disk, would
 * spoil the next one too. `name` is for the error. */
enum status append_whole(int descriptor, const char *name, const void *bytes, size_t size,
                         struct error *error);

/* The same by name, making the file and the folders above it if need be. */
enum status append_to_file(const char *path, const void *bytes, size_t size, struct error *error);

/* The same, and destroys the text. */
enum status append_and_destroy(const char *path, struct text *text, struct error *error);
