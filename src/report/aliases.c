#include "report/aliases.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define DIGITS "0123456789"

enum {
    LONGEST_WORD = 255,
    SHORTEST_SERIAL = 6,
};

static const char *const kind_names[IDENTITY_KIND_COUNT] = {
    "host", "hosts", "domain", "ipv4", "ipv6", "mac", "guid", "uuid", "serial"};

/* The keys of all these objects but `key` are in lower case. */
struct aliases {
    json_object *known[IDENTITY_KIND_COUNT]; /* from each identity to its alias */
    json_object *key;
    json_object *words;    /* from each that is replaced wherever it stands, to its kind */
    json_object *stems;    /* the set of hosts' names without their last digits */
    json_object *versions; /* the set of those that look like addresses */
    bool is_in_words[UCHAR_MAX + 1];
    size_t shortest_word;
};

struct word {
    char text[LONGEST_WORD + 1];
};

static struct word lowered(const char *start, size_t length)
{
    struct word word;
    length = length < LONGEST_WORD ? length : LONGEST_WORD;
    for (size_t index = 0; index < length; index++) {
        word.text[index] = (char)tolower((unsigned char)start[index]);
    }
    word.text[length] = '\0';
    return word;
}

static bool holds(json_object *set, const char *start, size_t length)
{
    return json_get(set, lowered(start, length).text) != NULL;
}

struct aliases *aliases_create(void)
{
    struct aliases *aliases = memory_allocate(1, sizeof *aliases);
    for (size_t kind = 0; kind < IDENTITY_KIND_COUNT; kind++) {
        aliases->known[kind] = json_object_new_object();
    }
    aliases->key = json_object_new_object();
    aliases->words = json_object_new_object();
    aliases->stems = json_object_new_object();
    aliases->versions = json_object_new_object();
    aliases->shortest_word = LONGEST_WORD;
    return aliases;
}

void aliases_destroy(struct aliases *aliases)
{
    for (size_t kind = 0; kind < IDENTITY_KIND_COUNT; kind++) {
        json_object_put(aliases->known[kind]);
    }
    json_object_put(aliases->key);
    json_object_put(aliases->words);
    json_object_put(aliases->stems);
    json_object_put(aliases->versions);
    free(aliases);
}

json_object *aliases_key(const struct aliases *aliases)
{
    return aliases->key;
}

/* The key shows the first spelling that was met. */
static const char *alias_of_spelling(struct aliases *aliases, enum identity_kind kind,
                                     const char *identity, const char *spelling, size_t length)
{
    json_object *known = aliases->known[kind];
    if (json_get(known, identity) == NULL) {
        char *alias =
            string_format("%s-%03d", kind_names[kind], json_object_object_length(known) + 1);
        json_set_string(known, identity, alias);
        json_set(aliases->key, alias, json_object_new_string_len(spelling, (int)length));
        free(alias);
    }
    return json_get_string(known, identity);
}

static const char *alias_of(struct aliases *aliases, enum identity_kind kind, const char *start,
                            size_t length)
{
    return alias_of_spelling(aliases, kind, lowered(start, length).text, start, length);
}

static void add_word(struct aliases *aliases, enum identity_kind kind, const char *start,
                     size_t length)
{
    struct word word = lowered(start, length);
    if (json_get(aliases->words, word.text) != NULL) {
        return;
    }
    alias_of(aliases, kind, start, length);
    json_set(aliases->words, word.text, json_object_new_int((int)kind));
    for (const char *letter = word.text; *letter != '\0'; letter++) {
        aliases->is_in_words[(unsigned char)*letter] = true;
    }
    aliases->shortest_word = length < aliases->shortest_word ? length : aliases->shortest_word;
    while (kind == IDENTITY_HOST && length > 1 && isdigit((unsigned char)word.text[--length])) {
        word.text[length] = '\0';
        json_set_flag(aliases->stems, word.text, true);
    }
}

static bool has_any(const char *start, size_t length, const char *characters)
{
    return strpbrk(lowered(start, length).text, characters) != NULL;
}

static bool says_nothing(const char *name, size_t length)
{
    static const char *const names[] = {"localhost", "unknown-host", "host",   "node",
                                        "cluster",   "hostname",     "server", "job",
                                        "run",       "gpu",          "cpu",    NULL};
    struct word word = lowered(name, length);
    return word.text[strspn(word.text, DIGITS)] == '\0' || string_index(names, word.text) >= 0;
}

void aliases_add_host(struct aliases *aliases, const char *name, bool is_certain)
{
    struct address address = address_at(name);
    size_t length = strcspn(name, ".");
    if (address.length > 0 && name[address.length] == '\0') {
        alias_of_spelling(aliases, address.kind, address.canonical, name, address.length);
        return;
    }
    if (says_nothing(name, length) && (name[length] == '\0' || isdigit((unsigned char)*name))) {
        return;
    }
    if (!says_nothing(name, length) &&
        (is_certain || name[length] == '\0' || has_any(name, length, DIGITS))) {
        add_word(aliases, IDENTITY_HOST, name, length);
    }
    if (name[length] == '.' && name[length + 1] != '\0') {
        alias_of(aliases, IDENTITY_DOMAIN, name + length + 1, strlen(name + length + 1));
    }
}

void aliases_add_serial(struct aliases *aliases, const char *serial, enum identity_kind kind)
{
    const char *bare = serial + (string_starts_with(serial, "GPU-") ? strlen("GPU-") : 0);
    size_t length = strlen(serial);
    bool is_code = has_any(serial, length, "123456789") ||
                   serial[strspn(serial, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '\0';
    if (length >= SHORTEST_SERIAL && is_code && address_at(bare).length != strlen(bare)) {
        add_word(aliases, kind, serial, length);
    }
}

void aliases_add_version(struct aliases *aliases, const char *version)
{
    struct address address = address_at(version);
    if (address.length > 0 && address.kind == IDENTITY_IPV4) {
        json_set_flag(aliases->versions, address.canonical, true);
    }
}

/* A text on its way through. */
struct passage {
    struct aliases *aliases;
    const char *text;
    size_t offset; /* of a word's start */
    struct text output;
    size_t host_end; /* where the last host that was replaced ended */
};

/* Each of the `replace_` functions appends an alias and returns the length that it stands for, or
 * returns 0. */
static size_t replace_address(struct passage *passage)
{
    struct aliases *aliases = passage->aliases;
    const char *start = passage->text + passage->offset;
    struct address address = address_at(start);
    if (address.length == 0) {
        return 0;
    }
    if (address.kind == IDENTITY_GUID && address_is_driver_time(passage->text, passage->offset) &&
        json_get(aliases->known[IDENTITY_GUID], address.canonical) == NULL) {
        return 0;
    }
    if (address.kind == IDENTITY_IPV4 && memchr(start, ':', address.length) == NULL) {
        enum reading reading =
            address_read_in_context(passage->text, passage->offset, address.length);
        bool is_known = json_get(aliases->known[IDENTITY_IPV4], address.canonical) != NULL;
        if (reading == READING_VERSION || (reading == READING_LIKELY_VERSION && !is_known) ||
            (reading == READING_EITHER && json_get(aliases->versions, address.canonical) != NULL)) {
            return 0;
        }
    }
    text_append(&passage->output,
                alias_of_spelling(aliases, address.kind, address.canonical, start, address.length));
    return address.length;
}

/* The length of the longest taught word that stands whole at `start`, or 0. */
static size_t word_length_at(const struct aliases *aliases, const char *start)
{
    size_t length = 0;
    while (length < LONGEST_WORD && aliases->is_in_words[tolower((unsigned char)start[length])]) {
        length++;
    }
    while (length >= aliases->shortest_word &&
           (isalnum((unsigned char)start[length]) || !holds(aliases->words, start, length))) {
        length--;
    }
    return length >= aliases->shortest_word ? length : 0;
}

static size_t label_length(const char *start)
{
    size_t length = 0;
    while (length < LONGEST_WORD &&
           (isalnum((unsigned char)start[length]) || start[length] == '-')) {
        length++;
    }
    return length;
}

/* Two letters are a country only after a known host: a file's name can end so too. */
static bool ends_domain(const char *label, size_t length, bool allows_country)
{
    static const char *const tops[] = {"com",         "net",   "org",  "edu",      "gov",
                                       "cloud",       "lan",   "corp", "internal", "svc",
                                       "localdomain", "local", NULL};
    static const char *const extensions[] = {"gz", "xz", "md", "sh", "py", "so", "ib", NULL};
    struct word word = lowered(label, length);
    return string_index(tops, word.text) >= 0 ||
           (allows_country && length == 2 && !has_any(label, length, DIGITS "-") &&
            string_index(extensions, word.text) < 0);
}

/* The length of the domain at `start`, or 0. */
static size_t domain_length_at(const struct aliases *aliases, const char *start, bool follows_host)
{
    size_t longest = 0;
    size_t end = 0;
    for (size_t length = label_length(start); length > 0 && end < LONGEST_WORD;) {
        for (size_t part = 1; part <= length; part++) { /* a folder may be "HOST.example.com-2" */
            if (!isalnum((unsigned char)start[end + part]) &&
                (ends_domain(start + end, part, follows_host && end > 0 && part == length) ||
                 holds(aliases->known[IDENTITY_DOMAIN], start, end + part))) {
                longest = end + part;
            }
        }
        end += length + 1;
        length = start[end - 1] == '.' ? label_length(start + end) : 0;
    }
    return longest;
}

/* As in a file's name, "logs-node1.example.com": the host is then replaced where it starts. */
static bool has_host_inside(const struct aliases *aliases, const char *start, size_t length)
{
    for (size_t offset = 1; offset < length; offset++) {
        if (!isalnum((unsigned char)start[offset - 1]) &&
            word_length_at(aliases, start + offset) > 0) {
            return true;
        }
    }
    return false;
}

static size_t replace_qualified_name(struct passage *passage)
{
    struct aliases *aliases = passage->aliases;
    const char *start = passage->text + passage->offset;
    size_t known = word_length_at(aliases, start);
    size_t first = known > label_length(start) ? known : label_length(start);
    if (first == 0 || start[first] != '.' || !isalpha((unsigned char)start[first + 1])) {
        return 0;
    }
    size_t domain = domain_length_at(aliases, start + first + 1, known > 0);
    size_t whole = domain_length_at(aliases, start, false);
    if (whole > first && whole >= first + 1 + domain &&
        holds(aliases->known[IDENTITY_DOMAIN], start, whole)) {
        text_append(&passage->output, alias_of(aliases, IDENTITY_DOMAIN, start, whole));
        return whole;
    }
    size_t length = first + 1 + domain;
    if (domain == 0 || (known == 0 && has_host_inside(aliases, start, length))) {
        return 0;
    }
    if (has_any(start, first, DIGITS) && !says_nothing(start, first)) {
        add_word(aliases, IDENTITY_HOST, start, first);
    }
    text_format(&passage->output, "%s.", alias_of(aliases, IDENTITY_HOST, start, first));
    text_append(&passage->output, alias_of(aliases, IDENTITY_DOMAIN, start + first + 1, domain));
    passage->host_end = passage->offset + length;
    return length;
}

/* A host may be called gpu1, and then the second half of "gpu1/gpu1" is still a device. */
static bool is_device(const struct passage *passage, const char *start)
{
    return passage->host_end > 0 && passage->offset == passage->host_end + 1 && start[-1] == '/' &&
           (string_starts_with(start, "gpu") || string_starts_with(start, "cpu")) &&
           isdigit((unsigned char)start[strlen("gpu")]);
}

static size_t replace_word(struct passage *passage)
{
    struct aliases *aliases = passage->aliases;
    const char *start = passage->text + passage->offset;
    size_t length = word_length_at(aliases, start);
    if (length == 0 || is_device(passage, start)) {
        return 0;
    }
    int kind = json_object_get_int(json_get(aliases->words, lowered(start, length).text));
    text_append(&passage->output, alias_of(aliases, (enum identity_kind)kind, start, length));
    passage->host_end = passage->offset + length;
    return length;
}

static size_t replace_host_list(struct passage *passage)
{
    const char *start = passage->text + passage->offset;
    size_t stem = label_length(start);
    if (start[stem] != '[' || !holds(passage->aliases->stems, start, stem)) {
        return 0;
    }
    size_t numbers = strspn(start + stem + 1, DIGITS ",-");
    size_t length = stem + numbers + strlen("[]");
    if (numbers == 0 || start[length - 1] != ']') {
        return 0;
    }
    text_append(&passage->output, alias_of(passage->aliases, IDENTITY_HOSTS, start, length));
    return length;
}

/* The length of an escape that ends in a letter, and would seem to be part of the next word. */
static size_t escape_length(const char *start)
{
    if (start[0] == '\\' && start[1] != '\0' && strchr("\\nrt", start[1]) != NULL) {
        return 2;
    }
    if (start[0] == '%' && isxdigit((unsigned char)start[1]) && isxdigit((unsigned char)start[2]) &&
        start[1] >= '2' && start[1] <= '4') {
        return 3; /* punctuation in a URL */
    }
    if (start[0] == '[') { /* a colour, whichever way its ESC was written */
        size_t length = 1 + strspn(start + 1, DIGITS ";");
        return length > 1 && start[length] == 'm' ? length + 1 : 0;
    }
    return 0;
}

static size_t plain_length(const char *start)
{
    size_t length = escape_length(start);
    if (length == 0) {
        while (isalnum((unsigned char)start[length])) {
            length++;
        }
    }
    return length > 0 ? length : 1;
}

char *aliases_apply(struct aliases *aliases, const char *text)
{
    static size_t (*const replacers[])(struct passage * passage) = {
        replace_address, replace_host_list, replace_qualified_name, replace_word};
    struct passage passage = {.aliases = aliases, .text = text};
    while (text[passage.offset] != '\0') {
        const char *start = text + passage.offset;
        bool may_start = isalnum((unsigned char)*start) || (unsigned char)*start > SCHAR_MAX ||
                         *start == '_' || string_starts_with(start, "::");
        size_t length = 0;
        for (size_t index = 0; may_start && length == 0 && index < COUNT_OF(replacers); index++) {
            length = replacers[index](&passage);
        }
        if (length == 0) {
            length = plain_length(start);
            text_append_bytes(&passage.output, start, length);
        }
        passage.offset += length;
    }
    return text_release(&passage.output);
}
