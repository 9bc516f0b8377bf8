#include "tasks/translate/lines.h"

#include <string.h>

#include "base/memory.h"
#include "tasks/fairseq/line_reader.h"

#define LARGEST_BYTES (2 * GIB)
#define MOST_LINES 100000000

static void add_lines(char *block, struct strings *lines)
{
    for (char *stray = strchr(block, '\r'); stray != NULL; stray = strchr(stray, '\r')) {
        *stray = ' ';
    }
    while (*block != '\0') {
        strings_add(lines, strsep(&block, "\n"));
    }
}

static enum status read_all(struct line_reader *reader, struct text *block, struct strings *lines,
                            struct error *error)
{
    for (size_t size_bytes = 0; size_bytes <= LARGEST_BYTES && lines->count <= MOST_LINES;
         size_bytes += block->length) {
        text_remove_start(block, block->length);
        TRY(line_reader_read(reader, block, error));
        if (block->length == 0) {
            return size_bytes > 0
                       ? STATUS_OK
                       : FAIL(error, STATUS_BAD_INPUT,
                              "%s is empty; it should have one sentence a line", reader->path);
        }
        add_lines(block->data, lines);
    }
    return FAIL(error, STATUS_BAD_INPUT, "%s holds over %zu GiB or %d lines; split it",
                reader->path, LARGEST_BYTES / GIB, MOST_LINES);
}

enum status lines_read(const char *path, struct strings *lines, struct record *record,
                       struct error *error)
{
    struct line_reader reader;
    struct text block = {0};
    TRY(line_reader_open(string_equal(path, "-") ? "/dev/stdin" : path, &reader, error));
    enum status status = read_all(&reader, &block, lines, error);
    record_add_input(record, &(struct input){path, line_reader_close(&reader).hex});
    text_destroy(&block);
    return status;
}
