#include "trace/row_writer.h"

#include <unistd.h>

#include "base/append.h"
#include "base/memory.h"

struct row_writer row_writer_open(const char *folder, const char *name)
{
    return (struct row_writer){.path = path_join(folder, name), .digester = digester_create()};
}

void row_writer_add_number(struct row_writer *writer, const char *before, uint64_t number)
{
    char digits[sizeof "18446744073709551615"];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    text_append(&writer->text, before);
    text_append_bytes(&writer->text, digits + start, sizeof digits - start);
}

static enum status flush(struct row_writer *writer, struct error *error)
{
    struct text *text = &writer->text;
    digester_add(writer->digester, text_string(text), text->length);
    TRY(append_to_file(writer->path.text, text_string(text), text->length, error));
    text_remove_start(text, text->length);
    return STATUS_OK;
}

enum status row_writer_end_row(struct row_writer *writer, struct error *error)
{
    text_append(&writer->text, "\n");
    return writer->text.length >= MIB ? flush(writer, error) : STATUS_OK;
}

enum status row_writer_close(struct row_writer *writer, enum status status, struct digest *digest,
                             struct error *error)
{
    status = status == STATUS_OK ? flush(writer, error) : status;
    struct digest written = digester_finish(writer->digester);
    if (digest != NULL) {
        *digest = written;
    }
    if (status != STATUS_OK) {
        unlink(writer->path.text);
    }
    text_destroy(&writer->text);
    return status;
}
