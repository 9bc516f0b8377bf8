#include "base/transcoder.h"

#include <string.h>

enum {
    HELD_BACK_BYTES = 3, /* all but one of the longest character's */
    STRIDE_BYTES = 128,
    SHORT_LINE_BYTES = 64,
    GATHERED_BYTES = 1024,
};

static bool has_magic(const struct text *bytes, const char *magic)
{
    return string_starts_with(text_string(bytes), magic);
}

static void append_code_point(struct text *text, uint32_t point)
{
    static const unsigned char lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    size_t tail = (size_t)(point >= 0x80) + (size_t)(point >= 0x800) + (size_t)(point >= 0x10000);
    unsigned char bytes[4];
    for (size_t index = tail; index > 0; index--) {
        bytes[index] = (unsigned char)(0x80 | (point & 0x3f));
        point >>= 6;
    }
    bytes[0] = (unsigned char)(lead[tail] | point);
    text_append_bytes(text, bytes, tail + 1);
}

static uint32_t unit_at(const struct text *bytes, size_t offset, bool is_big_endian)
{
    uint32_t first = (unsigned char)bytes->data[offset];
    uint32_t second = (unsigned char)bytes->data[offset + 1];
    return is_big_endian ? first << 8 | second : second << 8 | first;
}

/* The first character misleads if it is U+4E00, the Chinese for "one". A line feed cannot: read in
 * the other order it is U+0A00, which is unassigned. */
static bool seems_big_endian(const struct text *bytes)
{
    for (size_t offset = 0; offset < bytes->length; offset += 2) {
        uint32_t unit = unit_at(bytes, offset, true);
        if (unit == '\n' || unit == '\n' << 8) {
            return unit == '\n';
        }
    }
    return bytes->data[0] == '\0';
}

/* Without a byte order mark, UTF-16 shows itself by a zero byte in its first character. */
static bool is_utf16(const struct text *bytes, bool *is_big_endian)
{
    if (bytes->length < 2 || bytes->length % 2 != 0) {
        return false;
    }
    if (bytes->data[0] == '\0' || bytes->data[1] == '\0') {
        *is_big_endian = seems_big_endian(bytes);
        return true;
    }
    *is_big_endian = has_magic(bytes, "\xfe\xff");
    return *is_big_endian || has_magic(bytes, "\xff\xfe");
}

/* A lone surrogate comes out as bytes that are not UTF-8, which the next step reports. */
static void convert_utf16(struct transcoder *transcoder, const struct text *piece, bool is_last)
{
    for (size_t offset = 0; offset + 1 < piece->length; offset += 2) {
        uint32_t point = unit_at(piece, offset, transcoder->is_big_endian);
        uint32_t high = transcoder->high_surrogate;
        if (high != 0 && (point & 0xfc00) == 0xdc00) {
            point = 0x10000 + ((high & 0x3ff) << 10) + (point & 0x3ff);
        } else if (high != 0) {
            append_code_point(&transcoder->utf8, high);
        }
        transcoder->high_surrogate = point >= 0xd800 && point < 0xdc00 ? point : 0;
        if (transcoder->high_surrogate == 0) {
            append_code_point(&transcoder->utf8, point);
        }
    }
    if (is_last && (transcoder->high_surrogate != 0 || piece->length % 2 != 0)) {
        append_code_point(&transcoder->utf8, 0xd800); /* it ends inside a character */
    }
}

/* This and count_line_feeds have no branch within a stride, so they compile to vector code. */
static bool is_ascii_stride(const char *bytes)
{
    unsigned char highest = 0;
    for (size_t index = 0; index < STRIDE_BYTES; index++) {
        unsigned char below = (unsigned char)(bytes[index] - 1); /* NUL wraps round */
        highest = below > highest ? below : highest;
    }
    return highest < 0x7f;
}

static size_t count_line_feeds(const char *bytes, size_t size)
{
    size_t count = 0;
    size_t place = 0;
    for (; place + STRIDE_BYTES <= size; place += STRIDE_BYTES) {
        unsigned char in_stride = 0;
        for (size_t index = 0; index < STRIDE_BYTES; index++) {
            in_stride = (unsigned char)(in_stride + (bytes[place + index] == '\n'));
        }
        count += in_stride;
    }
    for (; place < size; place++) {
        count += bytes[place] == '\n';
    }
    return count;
}

/* Passes the characters that start before `end`, and stops short at a byte that starts none. */
static size_t pass_characters(const char *bytes, size_t place, size_t end)
{
    while (place < end) {
        size_t stop = end - place > STRIDE_BYTES ? place + STRIDE_BYTES : end;
        if (stop < end && is_ascii_stride(bytes + place)) {
            place = stop;
        }
        while (place < stop) {
            unsigned char first = (unsigned char)bytes[place];
            size_t length = first < 0x80 ? first != '\0' : string_character_length(bytes + place);
            if (length == 0) {
                return place;
            }
            place += length;
        }
    }
    return place;
}

/* CRLF becomes a line feed, and so does a lone CR unless it is kept. CR CR LF is CRLF that was
 * converted twice, as by Python's csv on Windows. It looks two bytes past `end`. */
static void append_lines(const struct transcoder *transcoder, const char *start, const char *end,
                         struct text *contents)
{
    /* Short lines are gathered first, by copies of a fixed size, which need no call. */
    char gathered[GATHERED_BYTES + SHORT_LINE_BYTES];
    size_t gathered_length = 0;
    for (;;) {
        const char *found = memchr(start, '\r', (size_t)(end - start));
        size_t length = (size_t)((found != NULL ? found : end) - start);
        if (found != NULL && length < SHORT_LINE_BYTES && end - start >= SHORT_LINE_BYTES &&
            gathered_length <= GATHERED_BYTES) {
            memcpy(gathered + gathered_length, start, SHORT_LINE_BYTES);
            gathered_length += length;
        } else {
            text_append_bytes(contents, gathered, gathered_length);
            text_append_bytes(contents, start, length);
            gathered_length = 0;
        }
        if (found == NULL) {
            return;
        }
        if (found[1] != '\n' && (found[1] != '\r' || found[2] != '\n')) {
            gathered[gathered_length++] = transcoder->keeps_lone_returns ? '\r' : '\n';
        }
        start = found + 1;
    }
}

/* Takes the characters that start between `*offset` and `end`. */
static enum status normalize(struct transcoder *transcoder, const char *bytes, size_t *offset,
                             size_t end, struct text *contents, struct error *error)
{
    size_t place = pass_characters(bytes, *offset, end);
    size_t old_length = contents->length;
    append_lines(transcoder, bytes + *offset, bytes + place, contents);
    transcoder->line_ends +=
        count_line_feeds(contents->data + old_length, contents->length - old_length);
    *offset = place;
    if (place < end) {
        const char *remedy = bytes[place] == '\0' ? "if it is UTF-16, give it a byte order mark"
                                                  : "from GBK, use iconv -f GB18030 -t UTF-8";
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%zu: byte 0x%02x is not UTF-8 or UTF-16 text; save the file as UTF-8 (%s)",
                    transcoder->name, transcoder->line_ends + 1, (unsigned char)bytes[place],
                    remedy);
    }
    return STATUS_OK;
}

/* Takes the characters that start in what was held back, and sets `*offset` to the piece's first
 * byte after them. The rest of the piece can then be read where it lies. */
static enum status take_held_back(struct transcoder *transcoder, const struct text *piece,
                                  size_t *offset, struct text *contents, struct error *error)
{
    struct text *utf8 = &transcoder->utf8;
    size_t held_length = utf8->length;
    size_t place = 0;
    text_append_bytes(utf8, text_string(piece),
                      piece->length < HELD_BACK_BYTES ? piece->length : HELD_BACK_BYTES);
    TRY(normalize(transcoder, utf8->data, &place, held_length, contents, error));
    text_remove_start(utf8, utf8->length);
    *offset = place - held_length;
    return STATUS_OK;
}

enum status transcoder_feed(struct transcoder *transcoder, const struct text *piece, bool is_last,
                            struct text *contents, struct error *error)
{
    const struct text *utf8 = piece;
    size_t offset = 0;
    bool is_first = !transcoder->has_begun;
    transcoder->has_begun = true;
    if (is_first) {
        transcoder->is_utf16 = is_utf16(piece, &transcoder->is_big_endian);
    }
    if (transcoder->is_utf16) {
        convert_utf16(transcoder, piece, is_last);
        utf8 = &transcoder->utf8;
    } else {
        TRY(take_held_back(transcoder, piece, &offset, contents, error));
    }
    offset = is_first && has_magic(utf8, "\xef\xbb\xbf") ? 3 : offset;
    size_t held_back = is_last ? 0 : HELD_BACK_BYTES;
    size_t end = utf8->length > held_back ? utf8->length - held_back : 0;
    TRY(normalize(transcoder, text_string(utf8), &offset, end, contents, error));
    if (transcoder->is_utf16) {
        text_remove_start(&transcoder->utf8, offset);
    } else {
        text_append_bytes(&transcoder->utf8, text_string(piece) + offset, piece->length - offset);
    }
    return STATUS_OK;
}

void transcoder_destroy(struct transcoder *transcoder)
{
    text_destroy(&transcoder->utf8);
}
