/* From a file's bytes to the texts in it: through compression and archives, all in memory. */
#pragma once

#include "base/memory.h"
#include "base/text.h"

/* docs/limits.md states these limits. */
#define UNPACK_LARGEST_FILE_BYTES (1024 * MIB) /* as stored, and again when unpacked */
#define UNPACK_MOST_BYTES (16 * GIB)           /* all that one file on disk unpacks to */

enum {
    UNPACK_MOST_MEMBERS = 1000000,
    UNPACK_MOST_LINES = 30000000, /* of a text */
    UNPACK_MOST_LEVELS = 6,       /* a tar.gz is two */
};

/* A member of an archive is named "ARCHIVE/MEMBER". */
struct unpack_visitor {
    /* `text` is UTF-8, and may be taken. It is NULL for a file that is not text. */
    void (*file)(void *context, const char *name, const struct text *bytes, struct text *text);
    /* Something may be missing. What could be read is still visited. */
    void (*damage)(void *context, const char *name, const char *problem);
    void *context;
};

void unpack(const char *name, const struct text *bytes, const struct unpack_visitor *visitor);
