#include "net/sse.h"

#include <string.h>

#include "base/memory.h"

#define LONGEST_EVENT_BYTES (16 * MIB)

/* NULL unless the line is that field. */
static const char *value_of(const char *line, const char *field)
{
    size_t length = strlen(field);
    if (strncmp(line, field, length) != 0 || line[length] != ':') {
        return NULL;
    }
    const char *value = line + length + 1;
    return *value == ' ' ? value + 1 : value;
}

static void end_event(struct sse_reader *reader, struct sse_listener listener)
{
    if (reader->data.length > 0) {
        listener.hear(listener.context, &(struct sse_event){reader->data.data, reader->is_error});
        text_remove_start(&reader->data, reader->data.length);
    }
    reader->is_error = false;
}

static void end_line(struct sse_reader *reader, struct sse_listener listener)
{
    if (reader->line.length == 0) {
        end_event(reader, listener);
        return;
    }
    const char *line = reader->line.data;
    const char *failure = value_of(line, "error");
    const char *data = failure != NULL ? failure : value_of(line, "data");
    reader->is_error |= failure != NULL || string_equal(value_of(line, "event"), "error");
    if (data != NULL) {
        text_separate(&reader->data, "\n");
        text_append(&reader->data, data);
    }
    text_remove_start(&reader->line, reader->line.length);
}

bool sse_read(struct sse_reader *reader, const char *bytes, size_t size,
              struct sse_listener listener)
{
    const char *end = bytes + size;
    while (bytes < end) {
        const char *stop = bytes;
        while (stop < end && *stop != '\n' && *stop != '\r') {
            stop++;
        }
        bool completes_pair = reader->follows_return && *bytes == '\n';
        text_append_bytes(&reader->line, bytes, (size_t)(stop - bytes));
        reader->follows_return = stop < end && *stop == '\r';
        if (stop == end) {
            break;
        }
        if (!completes_pair) {
            end_line(reader, listener);
        }
        bytes = stop + 1;
    }
    return reader->line.length + reader->data.length <= LONGEST_EVENT_BYTES;
}

void sse_finish(struct sse_reader *reader, struct sse_listener listener)
{
    end_line(reader, listener);
    end_event(reader, listener);
}

void sse_destroy(struct sse_reader *reader)
{
    text_destroy(&reader->line);
    text_destroy(&reader->data);
}
