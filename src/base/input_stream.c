#include "base/input_stream.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/decompressor.h"
#include "base/memory.h"
#include "base/transcoder.h"

#define BLOCK_BYTES (64 * KIB)

struct input_stream {
    const char *path;
    FILE *file;
    double size_bytes; /* NaN if it is not known */
    uint64_t read_bytes;
    struct digester *digester;
    struct text raw; /* the block that was read last */
    size_t raw_offset;
    struct decompressor *decompressor; /* NULL unless it is compressed */
    struct text plain;
    struct transcoder transcoder;
    bool has_ended;
};

static enum status read_block(struct input_stream *stream, struct error *error)
{
    struct text *raw = &stream->raw;
    if (raw->capacity <= BLOCK_BYTES) {
        raw->capacity = BLOCK_BYTES + 1;
        raw->data = memory_resize(raw->data, raw->capacity, 1);
    }
    raw->length = fread(raw->data, 1, BLOCK_BYTES, stream->file);
    raw->data[raw->length] = '\0';
    if (ferror(stream->file)) {
        return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot read %s", stream->path);
    }
    digester_add(stream->digester, raw->data, raw->length);
    stream->read_bytes += raw->length;
    stream->raw_offset = 0;
    return STATUS_OK;
}

enum status input_stream_open(const char *path, struct input_stream **stream, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot read %s", path);
    }
    struct stat information;
    bool has_size = fstat(fileno(file), &information) == 0 && S_ISREG(information.st_mode);
    struct input_stream *opened = memory_allocate(1, sizeof *opened);
    *opened = (struct input_stream){.path = path,
                                    .file = file,
                                    .size_bytes = has_size ? (double)information.st_size : NAN,
                                    .digester = digester_create(),
                                    .transcoder = {.name = path}};
    enum status status = read_block(opened, error);
    if (status != STATUS_OK) {
        input_stream_close(opened);
        return status;
    }
    if (decompressor_is_needed(&opened->raw)) {
        opened->decompressor = decompressor_create(&opened->raw);
    }
    *stream = opened;
    return STATUS_OK;
}

void input_stream_keep_lone_returns(struct input_stream *stream)
{
    stream->transcoder.keeps_lone_returns = true;
}

/* These two fill `plain` with a whole block, or with what is left. */
static enum status unpack_block(struct input_stream *stream, struct error *error)
{
    while (decompressor_run(stream->decompressor, &stream->raw, &stream->raw_offset, BLOCK_BYTES,
                            &stream->plain)) {
        if (stream->plain.length == BLOCK_BYTES) {
            return STATUS_OK;
        }
        TRY(read_block(stream, error));
        if (stream->raw.length == 0) {
            break;
        }
    }
    return decompressor_check_end(stream->decompressor, stream->path, error);
}

static enum status pass_block(struct input_stream *stream, struct error *error)
{
    struct text empty = stream->plain;
    stream->plain = stream->raw;
    stream->raw = empty;
    return read_block(stream, error);
}

enum status input_stream_read(struct input_stream *stream, struct text *contents,
                              struct error *error)
{
    if (stream->has_ended) {
        return STATUS_OK;
    }
    text_remove_start(&stream->plain, stream->plain.length);
    TRY(stream->decompressor != NULL ? unpack_block(stream, error) : pass_block(stream, error));
    stream->has_ended = stream->plain.length < BLOCK_BYTES;
    return transcoder_feed(&stream->transcoder, &stream->plain, stream->has_ended, contents, error);
}

double input_stream_fraction(const struct input_stream *stream)
{
    return (double)stream->read_bytes / stream->size_bytes;
}

struct digest input_stream_close(struct input_stream *stream)
{
    struct digest digest = digester_finish(stream->digester);
    fclose(stream->file);
    decompressor_destroy(stream->decompressor);
    transcoder_destroy(&stream->transcoder);
    text_destroy(&stream->raw);
    text_destroy(&stream->plain);
    free(stream);
    return digest;
}
