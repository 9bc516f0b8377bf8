#include "import/hosts.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

enum status host_finder_start(struct host_finder *finder, const char *given, const char *pattern,
                              struct error *error)
{
    *finder = (struct host_finder){.known = json_object_new_object()};
    strings_split(&finder->given, given != NULL ? given : "", ",");
    for (size_t index = 0; index < finder->given.count; index++) {
        const char *host = finder->given.items[index];
        if (!string_equal(host, host_tidy(host).text)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "--host: '%s' is not a host's name; use letters, digits, '-', '_' and '.'",
                        host);
        }
    }
    int outcome = pattern != NULL ? regcomp(&finder->pattern, pattern, REG_EXTENDED) : 0;
    if (outcome != 0) {
        char cause[200];
        regerror(outcome, &finder->pattern, cause, sizeof cause);
        return FAIL(error, STATUS_BAD_INPUT,
                    "--host-pattern '%s': %s; write a regular expression, such as 'node[0-9]+'",
                    pattern, cause);
    }
    finder->has_pattern = pattern != NULL;
    return STATUS_OK;
}

void host_finder_destroy(struct host_finder *finder)
{
    if (finder->has_pattern) {
        regfree(&finder->pattern);
    }
    strings_destroy(&finder->given);
    json_object_put(finder->known);
}

/* Of any script, as Chinese names must stay apart. Returns its length, or 0 for anything else. */
static size_t letter_length(const char *text)
{
    if ((unsigned char)*text < 0x80) {
        return isalnum((unsigned char)*text) != 0;
    }
    utf8proc_int32_t point = 0;
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &point);
    return length > 0 && utf8proc_category_string(point)[0] == 'L' ? (size_t)length : 0;
}

struct word host_tidy(const char *name)
{
    struct word host = scan_until(name, "");
    for (char *character = host.text; *character != '\0';) {
        size_t length = letter_length(character);
        bool is_inner_dot = *character == '.' && character != host.text;
        if (length == 0 && *character != '-' && !is_inner_dot) {
            *character = '_';
        }
        character += length > 0 ? length : 1;
    }
    return host;
}

static struct word slice(const char *start, size_t length)
{
    struct word word;
    snprintf(word.text, sizeof word.text, "%.*s", (int)length, start);
    return word;
}

static void add_host(struct strings *hosts, const char *name)
{
    struct word host = host_tidy(name);
    if (host.text[0] != '\0' && !strings_contain(hosts, host.text)) {
        strings_add(hosts, host.text);
    }
}

/* Each match is a host; or each of its groups, if the pattern has any. */
static void find_by_pattern(const regex_t *pattern, const char *name, struct strings *hosts)
{
    regmatch_t matches[3];
    for (int flags = 0; regexec(pattern, name, 3, matches, flags) == 0 && matches[0].rm_eo > 0;
         flags = REG_NOTBOL) {
        for (size_t group = pattern->re_nsub > 0; group < 3; group++) {
            regmatch_t match = matches[group];
            if (match.rm_so >= 0) {
                add_host(hosts,
                         slice(name + match.rm_so, (size_t)(match.rm_eo - match.rm_so)).text);
            }
        }
        name += matches[0].rm_eo;
    }
}

/* The longest known host that `name` starts with as a whole word, so node1 is not in node10. */
static size_t known_length(json_object *known, const char *name)
{
    size_t length = strnlen(name, sizeof(struct word) - 1);
    while (length > 0 && (isalnum((unsigned char)name[length]) ||
                          json_get(known, slice(name, length).text) == NULL)) {
        length--;
    }
    return length;
}

static void find_known(json_object *known, const char *name, struct strings *hosts)
{
    for (size_t start = 0; name[start] != '\0';) {
        bool starts_word = start == 0 || !isalnum((unsigned char)name[start - 1]);
        size_t length = starts_word ? known_length(known, name + start) : 0;
        add_host(hosts, slice(name + start, length).text);
        start += length > 0 ? length : 1;
    }
}

void hosts_in_path(const struct host_finder *finder, const char *path, struct strings *hosts)
{
    struct strings steps = {0};
    strings_split(&steps, path, "/");
    for (size_t index = steps.count; index > 0 && hosts->count == 0; index--) {
        if (finder->has_pattern) {
            find_by_pattern(&finder->pattern, steps.items[index - 1], hosts);
        } else {
            find_known(finder->known, steps.items[index - 1], hosts);
        }
    }
    strings_destroy(&steps);
}

/* "user@host:~$ command" and "[user@host ~]# command". */
static struct word host_of_prompt(const char *line)
{
    const char *at = line + strcspn(line, "@ \t");
    struct word host = scan_until(*at == '@' && at > line ? at + 1 : NULL, ": ");
    const char *rest = at + (*at == '@') + strlen(host.text);
    const char *sign = rest + strcspn(rest, "$#");
    bool is_prompt = *sign != '\0' && sign[1] == ' ' && (*rest == ':' || sign[-1] == ']');
    return is_prompt ? host : (struct word){""};
}

/* A transcript that visits several hosts names none of them for certain. */
static void find_in_prompts(const struct log *log, struct strings *hosts)
{
    for (size_t index = 0; index < log->count && hosts->count < 2; index++) {
        if (strchr(log->lines[index].text, '@') != NULL) {
            add_host(hosts, host_of_prompt(log->lines[index].text).text);
        }
    }
    if (hosts->count > 1) {
        strings_destroy(hosts);
    }
}

void hosts_of_log(const struct host_finder *finder, const struct log *log, struct strings *hosts)
{
    if (log->tags_are_hosts) {
        add_host(hosts, log->tag);
    }
    if (hosts->count == 0 && finder->has_pattern) {
        hosts_in_path(finder, log->name, hosts);
    }
    size_t given_count = hosts->count == 0 ? finder->given.count : 0;
    for (size_t index = 0; index < given_count; index++) {
        add_host(hosts, finder->given.items[index]);
    }
    if (hosts->count == 0) {
        hosts_in_path(finder, log->name, hosts);
    }
    if (hosts->count == 0) {
        find_in_prompts(log, hosts);
    }
}
