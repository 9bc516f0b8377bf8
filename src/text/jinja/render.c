#include "text/jinja/render.h"

#include <string.h>

#include "base/memory.h"

/* A fuzzer would spend all its time in reaching the true limits. */
#ifdef IS_FUZZED
#define LIMIT_DIVISOR 512
#else
#define LIMIT_DIVISOR 1
#endif

#define MOST_STEPS ((size_t)50 * 1000 * 1000 / LIMIT_DIVISOR)
#define BYTES_PER_STEP 64
#define DEEPEST_NESTING 400
#define LONGEST_TEXT_BYTES (64 * MIB / LIMIT_DIVISOR)
#define MOST_MEMORY_BYTES (512 * MIB / LIMIT_DIVISOR)

enum status jinja_spend(struct render *render, size_t steps)
{
    render->steps += steps;
    if (render->steps + render->scanned_bytes / BYTES_PER_STEP > MOST_STEPS) {
        return RENDER_FAIL(render, "the template takes over %zu steps; shorten its loops",
                           MOST_STEPS);
    }
    if (render->arena.size_bytes > MOST_MEMORY_BYTES) {
        return RENDER_FAIL(render, "the template needs over %zu MiB of memory",
                           MOST_MEMORY_BYTES / MIB);
    }
    if (render->has_overflowed) {
        return RENDER_FAIL(render, "the template makes a text of over %zu MiB",
                           LONGEST_TEXT_BYTES / MIB);
    }
    return STATUS_OK;
}

void jinja_note_scan(struct render *render, size_t size_bytes)
{
    render->scanned_bytes += size_bytes;
}

enum status jinja_descend(struct render *render)
{
    if (++render->depth > DEEPEST_NESTING) {
        return RENDER_FAIL(render, "calls, expressions or values are nested over %d deep",
                           DEEPEST_NESTING);
    }
    return jinja_spend(render, 1);
}

void jinja_ascend(struct render *render)
{
    render->depth--;
}

void jinja_write(struct render *render, struct text *text, const char *bytes, size_t size)
{
    if (text->length + size > LONGEST_TEXT_BYTES) {
        render->has_overflowed = true;
        return;
    }
    size_t capacity = text->capacity;
    text_append_bytes(text, bytes, size);
    render->arena.size_bytes += text->capacity - capacity;
}

void jinja_write_string(struct render *render, struct text *text, const char *string)
{
    jinja_write(render, text, string, strlen(string));
}
