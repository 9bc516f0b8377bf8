/* A large text file, written a row at a time in constant memory, and its SHA-256. */
#pragma once

#include <stdint.h>

#include "base/digest.h"
#include "base/file.h"

struct row_writer {
    struct path path;
    struct text text; /* append the row here */
    struct digester *digester;
};

/* The file must not exist. It is made when something is first written, or on closing. */
struct row_writer row_writer_open(const char *folder, const char *name);

/* Appends `before` and the number. Lists of ids are most of these files, and printf is slow. */
void row_writer_add_number(struct row_writer *writer, const char *before, uint64_t number);

/* Ends the line, and writes what has gathered if that is much. */
enum status row_writer_end_row(struct row_writer *writer, struct error *error);

/* Writes the rest if `status`, that of the work so far, is good; else removes the file. Returns
 * the first failure. `digest` may be NULL. */
enum status row_writer_close(struct row_writer *writer, enum status status, struct digest *digest,
                             struct error *error);
