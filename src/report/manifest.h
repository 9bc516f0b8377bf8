/* A bundle's manifest.json, as far as assay itself reads it. bundle.c writes it. */
#pragma once

#include "result/record.h"

#define MANIFEST_FILE "manifest.json"

enum {
    BUNDLE_SCHEMA = 1,
};

/* Refuses a bundle of a newer schema, and notes in `record` (which may be NULL) that one is
 * redacted. `name` is the bundle's. What is no manifest is passed over: checksums tell of damage.
 */
enum status manifest_examine(const char *name, const char *contents, struct record *record,
                             struct error *error);

/* The same for a folder, which need not be an unpacked bundle. */
enum status manifest_examine_folder(const char *folder, struct record *record, struct error *error);
