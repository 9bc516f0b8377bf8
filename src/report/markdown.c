#include <ctype.h>
#include <string.h>

#include "report/markup.h"

static void escape(struct text *page, const char *string)
{
    struct text printable = {0};
    text_append_printable(&printable, string);
    const char *start = text_string(&printable);
    for (const char *character = start; *character != '\0'; character++) {
        /* An underscore inside a word is not emphasis, and names are full of them. */
        bool is_in_word = character > start && isalnum((unsigned char)character[-1]) &&
                          isalnum((unsigned char)character[1]);
        bool is_special =
            strchr("\\`*[]<>|#&~$", *character) != NULL || (*character == '_' && !is_in_word);
        text_append(page, is_special ? "\\" : "");
        text_append_bytes(page, character, 1);
    }
    text_destroy(&printable);
}

static void block(struct text *page, const char *lead, const char *string)
{
    text_append(page, lead);
    escape(page, string);
    text_append(page, "\n\n");
}

/* At the start of a line, more has a meaning: indentation is code, and "- " or "1. " a list. */
static void escape_line(struct text *page, const char *string)
{
    struct text line = {0};
    escape(&line, string);
    const char *rest = text_string(&line) + strspn(text_string(&line), " ");
    size_t digit_count = strspn(rest, "0123456789");
    const char *mark = rest + digit_count;
    bool opens_block = *mark != '\0' && strchr(digit_count > 0 ? ".)" : "-+=", *mark) != NULL &&
                       !isalnum((unsigned char)mark[1]);
    text_format(page, "%.*s%s%s\n", (int)digit_count, rest, opens_block ? "\\" : "", mark);
    text_destroy(&line);
}

static void begin(struct text *page, const char *title, enum verdict verdict)
{
    block(page, "# ", title);
    text_format(page, "**Verdict: %s**\n\n", verdict_names[verdict]);
}

static void nothing(struct text *page)
{
    (void)page;
}

static void heading(struct text *page, int level, const char *string)
{
    text_format(page, "%.*s", level, "######");
    block(page, " ", string);
}

static void paragraph(struct text *page, const char *string)
{
    escape_line(page, string);
    text_append(page, "\n");
}

static void caution(struct text *page, const char *string)
{
    text_append(page, "> ");
    paragraph(page, string);
}

static void statement(struct text *page, const char *lead, const char *string)
{
    text_append(page, "**");
    escape(page, lead);
    block(page, ":** ", string);
}

/* The fence is longer than any run of backticks inside it. */
static void code(struct text *page, const char *lines)
{
    struct text fence = {0};
    text_append(&fence, "```");
    while (strstr(lines, text_string(&fence)) != NULL) {
        text_append(&fence, "`");
    }
    text_format(page, "%s\n", text_string(&fence));
    markup_append_lines(page, lines, text_append_printable);
    text_format(page, "%s\n\n", text_string(&fence));
    text_destroy(&fence);
}

static void checklist(struct text *page, const struct strings *items)
{
    for (size_t index = 0; index < items->count; index++) {
        text_append(page, "- [ ] ");
        escape_line(page, items->items[index]);
    }
    text_append(page, "\n");
}

static void begin_fold(struct text *page, const char *string)
{
    heading(page, 3, string);
}

static void row(struct text *page, const char *const *header, const char *const *cells)
{
    for (size_t index = 0; header[index] != NULL; index++) {
        text_append(page, "| ");
        escape(page, cells[index] != NULL ? cells[index] : "");
        text_append(page, " ");
    }
    text_append(page, "|\n");
}

static void begin_table(struct text *page, const char *const *header)
{
    row(page, header, header);
    for (size_t index = 0; header[index] != NULL; index++) {
        text_append(page, "|---");
    }
    text_append(page, "|\n");
}

static void end_table(struct text *page)
{
    text_append(page, "\n");
}

const struct markup markdown_markup = {
    .begin = begin,
    .end = nothing,
    .heading = heading,
    .paragraph = paragraph,
    .caution = caution,
    .statement = statement,
    .code = code,
    .checklist = checklist,
    .begin_fold = begin_fold,
    .end_fold = nothing,
    .begin_table = begin_table,
    .row = row,
    .end_table = end_table,
};
