#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static void reserve(struct text *text, size_t extra)
{
    size_t needed = text->length + extra + 1;
    if (text->data == NULL || needed > text->capacity) {
        text->capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
        text->data = memory_resize(text->data, text->capacity, 1);
    }
}

void text_append_bytes(struct text *text, const void *bytes, size_t size)
{
    reserve(text, size);
    memcpy(text->data + text->length, bytes, size);
    text->length += size;
    text->data[text->length] = '\0';
}

void text_append(struct text *text, const char *string)
{
    text_append_bytes(text, string, strlen(string));
}

void text_format_list(struct text *text, const char *format, va_list arguments)
{
    char *formatted = NULL;
    if (vasprintf(&formatted, format, arguments) < 0) {
        memory_give_up();
    }
    text_append(text, formatted);
    free(formatted);
}

void text_format(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_format_list(text, format, arguments);
    va_end(arguments);
}

void text_separate(struct text *text, const char *separator)
{
    if (text->length > 0) {
        text_append(text, separator);
    }
}

/* U+202A to U+202E, and U+2066 to U+2069: with these a command can read as another. */
static bool reorders_text(const unsigned char *bytes)
{
    return (bytes[1] == 0x80 && bytes[2] >= 0xaa && bytes[2] <= 0xae) ||
           (bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9);
}

bool string_is_control(const char *character)
{
    unsigned char first = (unsigned char)character[0];
    bool is_c1_control = first == 0xc2 && (unsigned char)character[1] < 0xa0;
    return first < 0x20 || first == 0x7f || is_c1_control ||
           (first == 0xe2 && reorders_text((const unsigned char *)character));
}

/* Of the printable characters that the string starts with. */
static size_t printable_length(const char *string)
{
    const char *end = string;
    for (;;) {
        while (*end >= ' ' && *end <= '~') {
            end++;
        }
        size_t length = string_character_length(end);
        if (length == 0 || string_is_control(end)) {
            return (size_t)(end - string);
        }
        end += length;
    }
}

void text_append_printable(struct text *text, const char *string)
{
    while (*string != '\0') {
        size_t length = printable_length(string);
        if (length > 0) {
            text_append_bytes(text, string, length);
        } else {
            length = string_character_length(string);
            text_append(text, length > 0 ? " " : "?");
        }
        string += length > 0 ? length : 1;
    }
}

void text_remove_start(struct text *text, size_t size)
{
    if (size > 0) {
        text->length -= size;
        memmove(text->data, text->data + size, text->length + 1);
    }
}

const char *text_string(const struct text *text)
{
    return text->data != NULL ? text->data : "";
}

char *text_release(struct text *text)
{
    char *data = text->data != NULL ? text->data : memory_allocate(1, 1);
    *text = (struct text){0};
    return data;
}

void text_destroy(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

void strings_add(struct strings *list, const char *string)
{
    APPEND(list->items, list->count, string_copy(string));
}

bool strings_contain(const struct strings *list, const char *string)
{
    for (size_t index = 0; index < list->count; index++) {
        if (string_equal(list->items[index], string)) {
            return true;
        }
    }
    return false;
}

static void append_shell_word(struct text *command, const char *word)
{
    bool is_plain = *word != '\0';
    for (const char *character = word; *character != '\0'; character++) {
        is_plain &= isalnum((unsigned char)*character) || strchr("-_./:,=+@%", *character) != NULL;
    }
    text_append(command, is_plain ? "" : "'");
    for (; *word != '\0'; word++) {
        text_append_bytes(command, word, 1);
        text_append(command, *word == '\'' ? "\\''" : "");
    }
    text_append(command, is_plain ? "" : "'");
}

void strings_append_command(const struct strings *words, struct text *command)
{
    for (size_t index = 0; index < words->count; index++) {
        text_append(command, index > 0 ? " " : "");
        append_shell_word(command, words->items[index]);
    }
}

static int compare_naturally(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

void strings_sort(struct strings *list)
{
    if (list->count > 1) {
        qsort(list->items, list->count, sizeof *list->items, compare_naturally);
    }
}

void strings_split(struct strings *list, const char *string, const char *separators)
{
    char *copy = string_copy(string);
    char *rest = copy;
    while (rest != NULL) {
        const char *piece = string_trim(strsep(&rest, separators));
        if (*piece != '\0') {
            strings_add(list, piece);
        }
    }
    free(copy);
}

void strings_destroy(struct strings *list)
{
    for (size_t index = 0; index < list->count; index++) {
        free(list->items[index]);
    }
    free(list->items);
    *list = (struct strings){0};
}

char *string_copy(const char *string)
{
    size_t size = strlen(string) + 1;
    return memcpy(memory_allocate(size, 1), string, size);
}

char *string_format(const char *format, ...)
{
    struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    return text_release(&text);
}

bool string_equal(const char *left, const char *right)
{
    if (left == NULL || right == NULL) {
        return left == right;
    }
    return strcmp(left, right) == 0;
}

bool string_starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool string_ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}

char *string_trim(char *string)
{
    while (isspace((unsigned char)*string)) {
        string++;
    }
    size_t length = strlen(string);
    while (length > 0 && isspace((unsigned char)string[length - 1])) {
        length--;
    }
    string[length] = '\0';
    return string;
}

int string_index(const char *const *names, const char *name)
{
    for (int index = 0; names[index] != NULL; index++) {
        if (string_equal(names[index], name)) {
            return index;
        }
    }
    return -1;
}

/* The ranges are those of the Unicode Standard, table 3-7. */
size_t string_character_length(const char *string)
{
    const unsigned char *bytes = (const unsigned char *)string;
    if (bytes[0] < 0x80) {
        return 1;
    }
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4) {
        return 0;
    }
    bool is_overlong =
        (bytes[0] == 0xe0 && bytes[1] < 0xa0) || (bytes[0] == 0xf0 && bytes[1] < 0x90);
    bool is_surrogate = bytes[0] == 0xed && bytes[1] > 0x9f;
    bool is_too_high = bytes[0] == 0xf4 && bytes[1] > 0x8f;
    if (is_overlong || is_surrogate || is_too_high) {
        return 0;
    }
    size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    for (size_t index = 1; index < length; index++) {
        if ((bytes[index] & 0xc0) != 0x80) {
            return 0;
        }
    }
    return length;
}
