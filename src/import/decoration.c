#include "import/decoration.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define POD_MARK "[pod/"
#define STREAM_MARK_LENGTH (sizeof "<stdout>:" - 1)

/* Colours and cursor movements (ESC [ ... letter), and window titles and links (ESC ] ..., up to
 * BEL or ESC \). */
static size_t escape_length(const char *text)
{
    size_t length = 1;
    if (text[1] == '[') {
        length = 2 + strspn(text + 2, DIGITS ":;<=>? !");
    } else if (text[1] == ']') {
        length = 2 + strcspn(text + 2, "\a\033");
        length += text[length] == '\033';
    } else if (text[1] == '(' || text[1] == ')') {
        length = 2;
    }
    return length + (text[length] != '\0');
}

/* Logs that were joined end to end have byte order marks in their middle. */
static void remove_unseen(char *text)
{
    char *end = text + strcspn(text, "\033\xc2\xef");
    for (const char *rest = end; *rest != '\0';) {
        if (*rest == '\033') {
            rest += escape_length(rest);
        } else if (*rest == NO_BREAK_SPACE[0] && rest[1] == NO_BREAK_SPACE[1]) {
            *end++ = ' ';
            rest += strlen(NO_BREAK_SPACE);
        } else if (*rest == BYTE_ORDER_MARK[0] && string_starts_with(rest, BYTE_ORDER_MARK)) {
            rest += strlen(BYTE_ORDER_MARK);
        } else {
            *end++ = *rest++;
        }
    }
    while (end > text && isspace((unsigned char)end[-1])) {
        end--;
    }
    *end = '\0';
}

static char *find_stream_mark(char *text)
{
    char *mark = strstr(text, "<std");
    bool is_mark = mark != NULL &&
                   (string_starts_with(mark, "<stdout>:") || string_starts_with(mark, "<stderr>:"));
    return is_mark ? mark : NULL;
}

/* Open MPI writes "[1,0]<stdout>:" before each piece that it forwards, so a row that was printed
 * in parts has tags inside it too. */
static char *remove_open_mpi_tags(char *text, const char **tag)
{
    char *mark = find_stream_mark(text);
    if (mark == NULL) {
        return text;
    }
    *mark = '\0';
    char *comma = strrchr(text, ',');
    if (comma != NULL) {
        comma[1 + strspn(comma + 1, DIGITS)] = '\0';
        *tag = comma + 1;
    }
    text = mark + STREAM_MARK_LENGTH;
    char *end = text;
    char *rest = text;
    while ((mark = find_stream_mark(rest)) != NULL) {
        const char *bracket = memrchr(rest, '[', (size_t)(mark - rest));
        size_t kept = (size_t)((bracket != NULL ? bracket : mark) - rest);
        memmove(end, rest, kept);
        end += kept;
        rest = mark + STREAM_MARK_LENGTH;
    }
    memmove(end, rest, strlen(rest) + 1);
    return text;
}

static bool ends_tag(const char *text, char closer)
{
    return text[0] == closer && (text[1] == ' ' || text[1] == '\0');
}

/* `closer` is the last character of a tag. Returns what follows it and its space. */
static char *cut_tag(char *closer)
{
    *closer = '\0';
    return closer + 1 + (closer[1] == ' ');
}

/* "[rank3]:" from torchrun, and "[default3]:" from its --tee. */
static char *remove_torchrun_label(char *text, const char **rank)
{
    if (!string_starts_with(text, "[rank") && !string_starts_with(text, "[default")) {
        return text;
    }
    char *number = text + strcspn(text, DIGITS "]");
    char *closer = number + strspn(number, DIGITS);
    if (closer == number || !string_starts_with(closer, "]:")) {
        return text;
    }
    *rank = number;
    *closer = '\0';
    return closer + strlen("]:");
}

/* " 3: " from srun --label, and "[3] " from MPICH's and Intel's -prepend-rank. */
static char *remove_rank_label(char *text, const char **rank)
{
    bool is_bracketed = *text == '[';
    char *number = text + (is_bracketed ? 1 : strspn(text, " "));
    char *closer = number + strspn(number, DIGITS);
    if (closer == number || !ends_tag(closer, is_bracketed ? ']' : ':')) {
        return remove_torchrun_label(text, rank);
    }
    *rank = number;
    return cut_tag(closer);
}

/* The length of the shape if the text starts with it, or else 0. In a shape 9 is a digit, a is a
 * letter, and _ is a space, a T or a digit. */
static size_t shape_length(const char *text, const char *shape)
{
    size_t length = 0;
    for (; shape[length] != '\0'; length++) {
        unsigned char character = (unsigned char)text[length];
        bool fits = shape[length] == '9'   ? isdigit(character)
                    : shape[length] == 'a' ? isalpha(character)
                    : shape[length] == '_'
                        ? isdigit(character) || character == ' ' || character == 'T'
                        : character == (unsigned char)shape[length];
        if (!fits) {
            return 0;
        }
    }
    return length;
}

static size_t first_shape_length(const char *text, const char *const *shapes)
{
    size_t length = 0;
    for (; length == 0 && *shapes != NULL; shapes++) {
        length = shape_length(text, *shapes);
    }
    return length;
}

/* As kubectl, Docker, CI systems, ts and terminals that keep logs write one, perhaps in brackets.
 * A line of syslog keeps its own, which is evidence of when a fault came. */
static char *remove_time_stamp(char *text)
{
    static const char *const times[] = {"9999-99-99_99:99:99", "9999/99/99 99:99:99",
                                        "aaa _9 99:99:99", "99:99:99", NULL};
    static const char *const zones[] = {"Z", "+99:99", "-99:99", "+9999", "-9999", NULL};
    bool is_bracketed = *text == '[';
    char *end = text + is_bracketed;
    size_t length = first_shape_length(end, times);
    if (length == 0) {
        return text;
    }
    end += length;
    if ((*end == '.' || *end == ',') && isdigit((unsigned char)end[1])) {
        end += 1 + strspn(end + 1, DIGITS);
    }
    end += first_shape_length(end, zones);
    char *last = is_bracketed ? end : end - 1;
    bool is_stamp = (!is_bracketed || *last == ']') && ends_tag(last, *last);
    return is_stamp && strstr(last, " kernel: ") == NULL ? cut_tag(last) : text;
}

char *decoration_remove(char *text, const char **rank)
{
    remove_unseen(text);
    text = remove_open_mpi_tags(remove_time_stamp(text), rank);
    return remove_time_stamp(*rank == NULL ? remove_rank_label(text, rank) : text);
}

/* Where a host's name lies in a line. */
struct host_tag {
    size_t start;
    size_t length; /* 0 if there is none */
    size_t closer; /* the tag's last character */
};

/* Compose numbers a service's containers, as in "worker-1". A table's first cell is not so. */
static bool is_replica(const char *name, size_t length)
{
    size_t stem = length;
    while (stem > 0 && isdigit((unsigned char)name[stem - 1])) {
        stem--;
    }
    return isalpha((unsigned char)*name) && stem < length && strchr("-_", name[stem - 1]) != NULL;
}

/* "HOST: " from pdsh and clush, "HOST  | " from Docker Compose, and "[pod/HOST/CONTAINER] " from
 * kubectl logs --prefix. The driver's own prefixes look like the first. */
static struct host_tag find_host_tag(const char *text)
{
    size_t start = string_starts_with(text, POD_MARK) ? strlen(POD_MARK) : 0;
    size_t end = start + strspn(text + start, HOST_CHARACTERS);
    size_t closer = start > 0 ? end + strcspn(text + end, "] ") : end + strspn(text + end, " ");
    bool is_driver = string_starts_with(text, "NVRM:") || string_starts_with(text, "nvidia-") ||
                     string_starts_with(text, "kernel:");
    bool is_tag = start > 0      ? ends_tag(text + closer, ']')
                  : closer > end ? ends_tag(text + closer, '|') && is_replica(text, end)
                                 : ends_tag(text + closer, ':') && !is_driver;
    return (struct host_tag){start, is_tag ? end - start : 0, closer};
}

bool decoration_has_host(const char *text)
{
    return find_host_tag(text).length > 0;
}

char *decoration_remove_host(char *text, const char **host)
{
    struct host_tag tag = find_host_tag(text);
    char *rest = cut_tag(text + tag.closer);
    text[tag.start + tag.length] = '\0';
    *host = text + tag.start;
    return remove_time_stamp(rest);
}
