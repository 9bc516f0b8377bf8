/* SHA256SUMS, as `sha256sum -c` reads it, and what differs from it. */
#pragma once

#include "base/digest.h"
#include "base/text.h"

#define CHECKSUMS_FILE "SHA256SUMS"
#define CHECKPOINTS_FOLDER "checkpoints" /* each folder in it has a SHA256SUMS of its own */

struct checksum {
    char *path;
    struct digest digest; /* empty for what is not a plain, readable file */
};

/* Start it as `{0}`. */
struct checksums {
    struct checksum *items;
    size_t count;
};

void checksums_add(struct checksums *checksums, const char *path, struct digest digest);
void checksums_destroy(struct checksums *checksums);

/* Hashes everything below a folder but its own SHA256SUMS. */
enum status checksums_of_folder(const char *folder, struct checksums *checksums,
                                struct error *error);

void checksums_format(const struct checksums *checksums, struct text *listing);

/* `name` is for errors. */
enum status checksums_parse(const char *name, const char *listing, struct checksums *checksums,
                            struct error *error);

/* Writes the folder's SHA256SUMS. Checkpoints are not read again for it. */
enum status checksums_seal_folder(const char *folder, struct error *error);

/* Start it as `{0}`. */
struct differences {
    struct strings changed;
    struct strings missing;
    struct strings added; /* a second file of one name, in an archive, counts as added */
    size_t intact_count;
};

/* Sorts both lists. */
void checksums_compare(struct checksums *listed, struct checksums *found,
                       struct differences *differences);

/* Compares a folder with its SHA256SUMS. */
enum status checksums_verify_folder(const char *folder, struct differences *differences,
                                    struct error *error);

void differences_destroy(struct differences *differences);
