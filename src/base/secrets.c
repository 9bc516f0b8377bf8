#include "base/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/memory.h"

#define WHITE_SPACE " \t\r\n"
#define ENDS_OF_VALUE WHITE_SPACE "\"'`\\&;,|<>()[]{}"

enum {
    SHORTEST_SECRET = 6,
    LONGEST_SECRET = 4096,
    LONGEST_ORDINARY_WORD = 13,
};

struct piece {
    const char *start;
    size_t length;
};

/* What comes before any of `ends`. The bound keeps a long line from being read again and again. */
static struct piece piece_until(const char *start, const char *ends)
{
    size_t length = 0;
    while (length <= LONGEST_SECRET && strchr(ends, start[length]) == NULL) {
        length++;
    }
    return (struct piece){start, length};
}

static void add(struct strings *secrets, struct piece secret)
{
    if (secret.length > LONGEST_SECRET || secrets->count >= MOST_SECRETS) {
        return;
    }
    char *copy = string_format("%.*s", (int)secret.length, secret.start);
    if (!strings_contain(secrets, copy)) {
        strings_add(secrets, copy);
    }
    free(copy);
}

static bool has_any(struct piece piece, int (*is_wanted)(int character))
{
    for (size_t index = 0; index < piece.length; index++) {
        if (is_wanted((unsigned char)piece.start[index])) {
            return true;
        }
    }
    return false;
}

static bool ends_with(struct piece name, const char *ending)
{
    size_t length = strlen(ending);
    return name.length >= length &&
           strncasecmp(name.start + name.length - length, ending, length) == 0;
}

/* "key" alone is too common a word, so it counts in a variable, a flag or a URL's query. */
static bool is_secret_name(struct piece name, bool is_in_query)
{
    static const char *const endings[] = {
        "token",   "secret",     "password",   "passwd",     "credentials", "apikey",     "api_key",
        "api-key", "access_key", "access-key", "secret_key", "secret-key",  "private_key"};
    for (size_t index = 0; index < COUNT_OF(endings); index++) {
        if (ends_with(name, endings[index])) {
            return true;
        }
    }
    if (is_in_query) {
        return ends_with(name, "key") || ends_with(name, "sig") || ends_with(name, "signature");
    }
    return (ends_with(name, "_key") && !has_any(name, islower)) ||
           (ends_with(name, "-key") && name.start[0] == '-');
}

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

/* What `name` is set to; empty if it is only a word in a sentence. */
static struct piece value_after(struct piece name)
{
    const char *rest = name.start + name.length;
    rest += strspn(rest, "\\\"'");
    size_t gap = strspn(rest, " \t");
    char sign = rest[gap];
    bool has_sign = sign == '=' || sign == ':';
    if (!has_sign && (name.start[0] != '-' || gap == 0)) {
        return (struct piece){rest, 0};
    }
    rest += gap + has_sign;
    rest += sign == '=' && gap == 0 ? 0 : strspn(rest, " \t");
    rest += rest[0] == '[' && is_quote(rest[1]); /* Python's list of one */
    rest += rest[0] == '\\' && is_quote(rest[1]);
    if (is_quote(*rest)) {
        return piece_until(rest + 1, *rest == '"' ? "\"\\\n" : "'\n");
    }
    struct piece value = piece_until(rest, ENDS_OF_VALUE);
    return sign != ':' || has_any(value, isdigit) ? value : (struct piece){rest, 0};
}

/* Not a reference to one, a path, another flag, a mask, or a tokenizer's <eos>. */
static bool could_be_secret(struct piece value)
{
    return value.length >= SHORTEST_SECRET && strchr("$/~-*<[", value.start[0]) == NULL;
}

static bool is_unusual(struct piece value)
{
    return has_any(value, isalpha) &&
           (value.length > LONGEST_ORDINARY_WORD || has_any(value, isdigit));
}

static void take_value(struct strings *secrets, struct piece name)
{
    struct piece value = value_after(name);
    bool is_figure = ends_with(name, "token") && /* such as time_to_first_token=0.0312 */
                     strspn(value.start, "0123456789.e+-mus") >= value.length;
    if (could_be_secret(value) && !is_figure) {
        add(secrets, value);
    }
}

static void take_bearer_token(struct strings *secrets, const char *rest)
{
    rest += strspn(rest, " ");
    struct piece token = piece_until(rest, ENDS_OF_VALUE);
    if (could_be_secret(token) && is_unusual(token)) {
        add(secrets, token);
    }
}

/* `host` is what follows a URL's "://". */
static void take_user(struct strings *secrets, const char *host)
{
    const char *at = memrchr(host, '@', strcspn(host, WHITE_SPACE "/\"'"));
    if (at == NULL) {
        return;
    }
    struct piece user = {host, (size_t)(at - host)};
    const char *colon = memchr(host, ':', user.length);
    if (colon == NULL) {
        if (user.length > LONGEST_ORDINARY_WORD && could_be_secret(user)) {
            add(secrets, user); /* a token in place of a name */
        }
        return;
    }
    struct piece password = {colon + 1, (size_t)(at - colon - 1)};
    if (password.length > 0 && password.start[0] != '$') {
        add(secrets, user);
    }
    if (could_be_secret(password)) {
        add(secrets, password);
    }
}

static bool has_form_of_key(struct piece word)
{
    const size_t shortest_key = 32;
    return word.length >= shortest_key && has_any(word, isupper) &&
           (string_starts_with(word.start, "sk-") ||
            (string_starts_with(word.start, "hf_") &&
             memchr(word.start + strlen("hf_"), '_', word.length - strlen("hf_")) == NULL));
}

static bool is_in_name(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character == '-';
}

static void examine_word(struct strings *secrets, struct piece word, char before)
{
    const char *rest = word.start + word.length;
    if (has_form_of_key(word)) {
        add(secrets, word);
    } else if (string_starts_with(rest, "://")) {
        take_user(secrets, rest + strlen("://"));
    } else if (word.length == strlen("Bearer") && ends_with(word, "Bearer")) {
        take_bearer_token(secrets, rest);
    } else if (isalpha((unsigned char)rest[-1]) &&
               is_secret_name(word, (before == '?' || before == '&') && *rest == '=')) {
        take_value(secrets, word);
    }
}

void secrets_find(struct strings *secrets, const char *text)
{
    for (const char *rest = text; *rest != '\0';) {
        struct piece word = {rest, 0};
        while (is_in_name(rest[word.length])) {
            word.length++;
        }
        if (word.length > 0) {
            examine_word(secrets, word, (char)(rest > text ? rest[-1] : ' '));
        }
        rest += word.length > 0 ? word.length : 1;
    }
}

void secrets_find_in_log(struct strings *secrets, const char *text)
{
    struct strings found = {0};
    secrets_find(&found, text);
    for (size_t index = 0; index < found.count; index++) {
        struct piece value = {found.items[index], strlen(found.items[index])};
        if (is_unusual(value) || strchr(value.start, ':') != NULL) {
            add(secrets, value);
        }
    }
    strings_destroy(&found);
}

void secrets_find_in_words(struct strings *secrets, const struct strings *words)
{
    for (size_t index = 0; index < words->count; index++) {
        const char *word = words->items[index];
        struct piece name = {word, strcspn(word, "= ")};
        const char *next = index + 1 < words->count ? words->items[index + 1] : "";
        const char *value = word[name.length] != '\0' ? word + name.length + 1 : next;
        struct piece whole = {value, strlen(value)};
        if (word[0] == '-' && is_secret_name(name, false) && could_be_secret(whole)) {
            add(secrets, whole);
        }
        secrets_find(secrets, word);
    }
}

void secrets_find_in_environment(struct strings *secrets)
{
    for (char **variable = environ; *variable != NULL; variable++) {
        struct piece name = {*variable, strcspn(*variable, "=")};
        const char *rest = name.start + name.length + (name.start[name.length] == '=');
        struct piece value = {rest, strlen(rest)};
        const char *scheme_end = strstr(rest, "://");
        if (scheme_end != NULL) {
            take_user(secrets, scheme_end + strlen("://"));
        }
        if (is_secret_name(name, false) && could_be_secret(value) && is_unusual(value)) {
            add(secrets, value);
        }
    }
}

bool secrets_occur(const struct strings *secrets, const char *bytes, size_t size)
{
    for (size_t index = 0; index < secrets->count; index++) {
        if (memmem(bytes, size, secrets->items[index], strlen(secrets->items[index])) != NULL) {
            return true;
        }
    }
    return false;
}

/* The length of the longest secret that the bytes start with, or 0. */
static size_t secret_length_at(const struct strings *secrets, const char *bytes, size_t size)
{
    size_t longest = 0;
    for (size_t index = 0; index < secrets->count; index++) {
        const char *secret = secrets->items[index];
        size_t length = secret[0] == bytes[0] ? strlen(secret) : 0;
        if (length > longest && length <= size && memcmp(bytes, secret, length) == 0) {
            longest = length;
        }
    }
    return longest;
}

void secrets_hide_in_bytes(const struct strings *secrets, const char *bytes, size_t size,
                           struct text *safe)
{
    size_t copied = 0;
    for (size_t offset = 0; secrets->count > 0 && offset < size;) {
        size_t length = secret_length_at(secrets, bytes + offset, size - offset);
        if (length > 0) {
            text_append_bytes(safe, bytes + copied, offset - copied);
            text_append(safe, SECRET_MARK);
            copied = offset + length;
        }
        offset += length > 0 ? length : 1;
    }
    text_append_bytes(safe, bytes + copied, size - copied);
}

char *secrets_hide(const struct strings *secrets, const char *string)
{
    struct text safe = {0};
    secrets_hide_in_bytes(secrets, string, strlen(string), &safe);
    return text_release(&safe);
}

char *string_without_secrets(const char *string)
{
    struct strings secrets = {0};
    secrets_find_in_environment(&secrets);
    secrets_find(&secrets, string);
    char *safe = secrets_hide(&secrets, string);
    strings_destroy(&secrets);
    return safe;
}
