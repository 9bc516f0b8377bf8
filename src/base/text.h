/* Strings: a growing buffer, a list, and the small questions that parsers ask. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* A growing, NUL-terminated buffer. Start it as `{0}`. */
struct text {
    char *data; /* NULL until the first append */
    size_t length;
    size_t capacity;
};

void text_append(struct text *text, const char *string);
void text_append_bytes(struct text *text, const void *bytes, size_t size);
void text_format(struct text *text, const char *format, ...) PRINTF_LIKE(2);
void text_format_list(struct text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Appends `separator` unless the text is empty: call it before each item of a list. */
void text_separate(struct text *text, const char *separator);

/* Appends `string` with each control character replaced by a space and each byte that is not
 * UTF-8 by a question mark, so that it can neither steer a terminal nor spoil a JSON file. */
void text_append_printable(struct text *text, const char *string);

/* Drops the first `size` bytes, at most its length, and keeps the memory. */
void text_remove_start(struct text *text, size_t size);

/* The contents; never NULL. */
const char *text_string(const struct text *text);

/* Hands the contents to the caller, who frees them, and leaves the text empty. */
char *text_release(struct text *text);
void text_destroy(struct text *text);

/* A list that owns its strings. Start it as `{0}`. */
struct strings {
    char **items;
    size_t count;
};

void strings_add(struct strings *list, const char *string);
bool strings_contain(const struct strings *list, const char *string);

/* Appends the strings as a shell command, quoting those that need it. */
void strings_append_command(const struct strings *words, struct text *command);

/* Sorts as people count: mlx5_2 before mlx5_10. */
void strings_sort(struct strings *list);

/* Adds the non-empty, trimmed pieces of `string` that lie between any of `separators`. */
void strings_split(struct strings *list, const char *string, const char *separators);
void strings_destroy(struct strings *list);

/* The caller frees what these two return. */
char *string_copy(const char *string);
char *string_format(const char *format, ...) PRINTF_LIKE(1);

/* Either may be NULL, which equals only NULL. */
bool string_equal(const char *left, const char *right);
bool string_starts_with(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);

/* Cuts white space from both ends, in place, and returns the new start. */
char *string_trim(char *string);

/* The position of `name` in a NULL-terminated list, or -1. */
int string_index(const char *const *names, const char *name);

/* The length of the UTF-8 character at `string`, or 0 if the bytes there are not one. */
size_t string_character_length(const char *string);

/* Whether this character steers a display: a C0 or C1 control, or an override of direction. */
bool string_is_control(const char *character);
