#include "report/aliases_learn.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define NAME "([a-z]([a-z0-9._-]*[a-z0-9])?)"
#define CODE "([a-z0-9]([a-z0-9._-]*[a-z0-9])?)"
#define IS "[\"']?[ \t]*[:=>][ \t]*[\"']?"

enum {
    WINDOW_BYTES = 256,
    MOST_GROUPS = 5,
};

/* A pattern is tried only where its sign is, in any letter case. */
static const struct clue {
    const char *sign;
    const char *pattern;
    int group;
    bool looks_back; /* to the start of the line */
    bool is_serial;
} clues[] = {
    {"] NCCL ", NAME ":[0-9]+:[0-9]+ \\[", 1, true, false},
    {" kernel: ", "[0-9]{2}:[0-9]{2}:[0-9]{2}[^ ]* " NAME " kernel: ", 1, true, false},
    {" Pid ", "^ Pid +[0-9]+ on +" NAME " +device", 1, false, false},
    {"://", "^://([^/@\"]*@)?" NAME, 2, false, false},
    {"@", "^@" NAME "(:[~/]| [^ ]*][$#] )", 1, false, false},
    {"hostname", "^hostname" IS NAME, 1, false, false},
    {"MASTER_ADDR", "^MASTER_ADDR" IS NAME, 1, false, false},
    {"serial", "^serial[ _]?(number|num|no\\.?)?" IS CODE, 2, false, true},
    {"S/N", "^S/N" IS CODE, 1, false, true},
};

static void follow_clue(struct aliases *aliases, const struct clue *clue, const regex_t *pattern,
                        const char *text, const char *sign)
{
    const char *start = sign;
    while (clue->looks_back && start > text && start[-1] != '\n' &&
           sign - start < WINDOW_BYTES / 2) {
        start--;
    }
    char window[WINDOW_BYTES];
    snprintf(window, sizeof window, "%.*s", WINDOW_BYTES - 1, start);
    window[strcspn(window, "\n")] = '\0';
    regmatch_t groups[MOST_GROUPS];
    if (regexec(pattern, window, MOST_GROUPS, groups, 0) != 0) {
        return;
    }
    window[groups[clue->group].rm_eo] = '\0';
    const char *found = window + groups[clue->group].rm_so;
    if (clue->is_serial) {
        aliases_add_serial(aliases, found, IDENTITY_SERIAL);
    } else {
        aliases_add_host(aliases, found, false);
    }
}

/* DCGM writes "GPU Device Serials" : {"0" : "1652922012345", ...}. */
static void learn_serial_lists(struct aliases *aliases, const char *text)
{
    const char *sign = "Serials\"";
    for (const char *list = strstr(text, sign); list != NULL; list = strstr(list + 1, sign)) {
        struct strings pieces = {0};
        char *members = string_format("%.*s", (int)strcspn(list, "}]"), list);
        strings_split(&pieces, members, "\"");
        for (size_t index = 0; index < pieces.count; index++) {
            aliases_add_serial(aliases, pieces.items[index], IDENTITY_SERIAL);
        }
        free(members);
        strings_destroy(&pieces);
    }
}

void aliases_learn_text(struct aliases *aliases, const char *text)
{
    for (const struct clue *clue = clues; clue < clues + COUNT_OF(clues); clue++) {
        const char *sign = strcasestr(text, clue->sign);
        regex_t pattern;
        if (sign == NULL) {
            continue;
        }
        if (regcomp(&pattern, clue->pattern, REG_EXTENDED | REG_ICASE) != 0) {
            memory_give_up();
        }
        for (; sign != NULL; sign = strcasestr(sign + 1, clue->sign)) {
            follow_clue(aliases, clue, &pattern, text, sign);
        }
        regfree(&pattern);
    }
    learn_serial_lists(aliases, text);
    free(aliases_apply(aliases, text));
}

/* `key` is the member that holds the value, and `section` the one that holds that. */
static void learn_value(struct aliases *aliases, const char *section, const char *key,
                        const char *value, struct strings *hosts)
{
    static const char *const of_versions[] = {"software", "modules",    "system", "cpu",
                                              "gpus",     "rdma_ports", NULL};
    if (string_equal(key, "serial") || string_equal(key, "uuid")) {
        aliases_add_serial(aliases, value,
                           string_equal(key, "uuid") ? IDENTITY_UUID : IDENTITY_SERIAL);
    } else if (string_equal(key, "hosts") || string_equal(section, "groups")) {
        strings_add(hosts, value);
    } else if (string_index(of_versions, section) >= 0) {
        aliases_add_version(aliases, value);
    }
}

static void learn_inventory(struct aliases *aliases, const char *section, const char *key,
                            json_object *value, struct strings *hosts)
{
    if (json_object_is_type(value, json_type_string)) {
        learn_value(aliases, section, key, json_object_get_string(value), hosts);
    }
    for (size_t index = 0; index < json_length(value); index++) {
        learn_inventory(aliases, section, key, json_at(value, index), hosts);
    }
    JSON_FOR_EACH (member, value) {
        if (string_equal(key, "nodes")) {
            strings_add(hosts, json_member_key(member));
        }
        learn_inventory(aliases, key, json_member_key(member), json_member_value(member), hosts);
    }
}

/* An import calls the ranks of one host "HOST-rank0" and so on. */
static void add_host_of(const struct subject *subject, struct strings *hosts)
{
    static const char *const parts[] = {"gpu", "cpu", "port", NULL};
    bool is_part = string_index(parts, subject->kind) >= 0 && strchr(subject->name, '/') != NULL;
    if (is_part || string_equal(subject->kind, "node")) {
        char *host = string_format("%.*s", (int)strcspn(subject->name, "/"), subject->name);
        char *rank = strstr(host, "-rank");
        if (rank != NULL && strspn(rank + strlen("-rank"), "0123456789") > 0) {
            *rank = '\0';
        }
        strings_add(hosts, host);
        free(host);
    }
}

void aliases_learn_record(struct aliases *aliases, const struct record *record)
{
    struct strings hosts = {0};
    for (size_t index = 0; index < record->subject_count; index++) {
        add_host_of(&record->subjects[index], &hosts);
    }
    learn_inventory(aliases, "", "", record->environment, &hosts);
    strings_sort(&hosts);
    for (size_t index = 0; index < hosts.count; index++) {
        aliases_add_host(aliases, hosts.items[index], true);
    }
    strings_destroy(&hosts);
}
