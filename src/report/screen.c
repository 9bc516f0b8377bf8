#include "report/screen.h"

#include <string.h>
#include <utf8proc.h>

void screen_end_line(struct screen *screen)
{
    while (screen->text->length > 0 && screen->text->data[screen->text->length - 1] == ' ') {
        screen->text->data[--screen->text->length] = '\0';
    }
    text_append(screen->text, "\n");
    screen->line_count++;
}

size_t screen_lines_left(const struct screen *screen)
{
    return screen->height > screen->line_count ? screen->height - screen->line_count : 0;
}

/* Moves past one character, and returns its columns. */
static size_t pass_character(const char **string)
{
    utf8proc_int32_t point = 0;
    utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)*string, -1, &point);
    *string += size > 0 ? size : 1;
    return size > 1 ? (size_t)utf8proc_charwidth(point) : 1;
}

size_t screen_width_of(const char *string)
{
    size_t width = 0;
    while (*string != '\0') {
        width += pass_character(&string);
    }
    return width;
}

/* How many bytes fit in `width`: up to a space if there is one, and never half a character. */
static size_t fitting_length(const char *string, size_t width)
{
    size_t length = 0;
    size_t last_space = 0;
    size_t used = 0;
    for (const char *next = string; used <= width; used += pass_character(&next)) {
        length = (size_t)(next - string);
        if (*next == '\0') {
            return length;
        }
        last_space = *next == ' ' ? length : last_space;
    }
    return last_space > 0 ? last_space : length;
}

void screen_wrap_hanging(struct screen *screen, size_t indent, size_t hang, size_t most_lines,
                         const char *string)
{
    struct text printable = {0};
    text_append_printable(&printable, string);
    const char *rest = text_string(&printable);
    for (size_t line = 1; line <= most_lines; line++) {
        indent += line == 2 ? hang : 0;
        size_t width = SCREEN_WIDTH - indent;
        bool is_cut = line == most_lines && screen_width_of(rest) > width;
        size_t length = fitting_length(rest, is_cut ? width - strlen(" ...") : width);
        text_format(screen->text, "%*s%.*s%s", line > 1 ? (int)indent : 0, "", (int)length, rest,
                    is_cut ? " ..." : "");
        screen_end_line(screen);
        rest += length + strspn(rest + length, " ");
        if (*rest == '\0') {
            break;
        }
    }
    text_destroy(&printable);
}

void screen_wrap(struct screen *screen, size_t indent, size_t most_lines, const char *string)
{
    screen_wrap_hanging(screen, indent, 0, most_lines, string);
}
