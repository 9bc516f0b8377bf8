#include "report/addresses.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define WORD_FORM "0xhhhhhhhhhhhhhhhh"

enum {
    FARTHEST_LABEL = 80, /* nvidia-smi pads its labels to about half of this */
    LONGEST_DRIVER_LINE = 160,
};

/* In a form, h is a hexadecimal digit. Longer forms come before those that they start with. */
static const struct {
    const char *form;
    enum identity_kind kind;
} forms[] = {
    {"hhhhhhhh-hhhh-hhhh-hhhh-hhhhhhhhhhhh", IDENTITY_UUID},
    {"hh:hh:hh:hh:hh:hh:hh:hh:hh:hh:hh:hh:hh:hh:hh:hh:hh:hh:hh:hh", IDENTITY_MAC}, /* IPoIB */
    {"hh:hh:hh:hh:hh:hh:hh:hh", IDENTITY_GUID},
    {"hh-hh-hh-hh-hh-hh-hh-hh", IDENTITY_GUID},
    {"hh:hh:hh:hh:hh:hh", IDENTITY_MAC},
    {"hh-hh-hh-hh-hh-hh", IDENTITY_MAC},
    {"hhhh.hhhh.hhhh", IDENTITY_MAC},
    {"enxhhhhhhhhhhhh", IDENTITY_MAC}, /* an interface that systemd has named */
    {"hhhh:hhhh:hhhh:hhhh", IDENTITY_GUID},
    {WORD_FORM, IDENTITY_GUID},
};

static bool fits_form(const char *text, const char *form, struct address *address)
{
    size_t digit_count = 0;
    size_t length = 0;
    for (; form[length] != '\0'; length++) {
        int character = tolower((unsigned char)text[length]);
        if (form[length] == 'h' ? !isxdigit(character) : character != form[length]) {
            return false;
        }
        if (form[length] == 'h') {
            address->canonical[digit_count++] = (char)character;
        }
    }
    address->canonical[digit_count] = '\0';
    address->length = length;
    bool goes_on = text[length] == ':' && isxdigit((unsigned char)text[length + 1]) &&
                   strchr(form, ':') != NULL;
    return !isalnum((unsigned char)text[length]) && !goes_on;
}

/* A GUID starts with its maker's number, which sets it apart from a bit mask or a pointer. Digits
 * alone with dashes or dots between are more likely a date. */
static bool identifies(const struct address *address, const char *form)
{
    const char *digits = address->canonical;
    if (digits[strspn(digits, "0")] == '\0' || digits[strspn(digits, "f")] == '\0') {
        return false;
    }
    if (string_starts_with(form, "0x")) {
        return !string_starts_with(digits, "0000") && !string_starts_with(digits, "ffff");
    }
    return address->kind != IDENTITY_MAC || strpbrk(form, "-.") == NULL ||
           digits[strspn(digits, DIGITS)] != '\0';
}

static struct address hexadecimal_at(const char *text)
{
    for (size_t index = 0; index < COUNT_OF(forms); index++) {
        struct address address = {.kind = forms[index].kind};
        if (fits_form(text, forms[index].form, &address)) {
            return identifies(&address, forms[index].form) ? address : (struct address){0};
        }
    }
    return (struct address){0};
}

static struct address ipv4_at(const char *text)
{
    struct address address = {.kind = IDENTITY_IPV4};
    size_t length = 0;
    for (int part = 0; part < 4; part++) {
        size_t digit_count = strspn(text + length, DIGITS);
        if (digit_count == 0 || digit_count > 3 ||
            (part < 3 && text[length + digit_count] != '.')) {
            return address;
        }
        length += digit_count + (part < 3);
    }
    memcpy(address.canonical, text, length);
    unsigned char bytes[4];
    if (inet_pton(AF_INET, address.canonical, bytes) == 1 && bytes[0] != 0 && bytes[0] != 127 &&
        bytes[0] != 255) {
        address.length = length;
    }
    return address;
}

/* ::ffff:10.0.0.1, which is how RoCE writes it, is the address 10.0.0.1. */
static struct address describe_ipv6(const struct in6_addr *bytes, size_t length)
{
    const size_t mapped_offset = 12;
    struct address address = {length, IDENTITY_IPV6, ""};
    if (IN6_IS_ADDR_V4MAPPED(bytes)) {
        address.kind = IDENTITY_IPV4;
        inet_ntop(AF_INET, bytes->s6_addr + mapped_offset, address.canonical,
                  sizeof address.canonical);
    } else {
        inet_ntop(AF_INET6, bytes, address.canonical, sizeof address.canonical);
    }
    static const char *const everyones[] = {"::", "::1", "fe80::", NULL};
    return string_index(everyones, address.canonical) < 0 ? address : (struct address){0};
}

/* perftest writes a GID as 16 decimal bytes. */
static struct address decimal_gid_at(const char *text)
{
    struct in6_addr bytes;
    const char *rest = text;
    for (size_t index = 0; index < sizeof bytes.s6_addr; index++) {
        size_t digit_count = strspn(rest, DIGITS);
        bool is_last = index + 1 == sizeof bytes.s6_addr;
        if (digit_count < 2 || digit_count > 3 || (rest[digit_count] == ':') == is_last) {
            return (struct address){0};
        }
        bytes.s6_addr[index] = (unsigned char)strtoul(rest, NULL, 10);
        rest += digit_count + !is_last;
    }
    return describe_ipv6(&bytes, (size_t)(rest - text));
}

/* A port or the sentence's own punctuation may follow it, so the longest that parses is taken. */
static struct address ipv6_at(const char *text)
{
    char spelling[INET6_ADDRSTRLEN];
    size_t length = 0;
    size_t colon_count = 0;
    while (length + 1 < sizeof spelling && text[length] != '\0' &&
           strchr(HEX_DIGITS ":.", text[length]) != NULL) {
        colon_count += text[length] == ':';
        spelling[length] = text[length];
        length++;
    }
    for (; colon_count >= 2 && length > 2; length--) {
        struct in6_addr bytes;
        spelling[length] = '\0';
        if (!isalnum((unsigned char)text[length]) && strpbrk(spelling, DIGITS) != NULL &&
            inet_pton(AF_INET6, spelling, &bytes) == 1) {
            return describe_ipv6(&bytes, length);
        }
    }
    return (struct address){0};
}

struct address address_at(const char *text)
{
    static struct address (*const readers[])(const char *text) = {ipv4_at, decimal_gid_at,
                                                                  hexadecimal_at, ipv6_at};
    struct address address = {0};
    if (isxdigit((unsigned char)*text) || *text == ':') {
        for (size_t index = 0; index < COUNT_OF(readers) && address.length == 0; index++) {
            address = readers[index](text);
        }
    }
    return address;
}

static bool is_private(const char *address)
{
    char *rest = NULL;
    unsigned long first = strtoul(address, &rest, 10);
    unsigned long second = strtoul(rest + 1, NULL, 10);
    return first == 10 || (first == 172 && second / 16 == 1) || (first == 192 && second == 168) ||
           (first == 100 && second / 64 == 1) || (first == 169 && second == 254);
}

struct label {
    char text[16];
};

/* The last run of letters before `offset` on its line, in lower case. */
static struct label label_before(const char *text, size_t offset)
{
    struct label label = {""};
    size_t end = offset;
    while (end > 0 && offset - end < FARTHEST_LABEL && text[end - 1] != '\n' &&
           !isalpha((unsigned char)text[end - 1])) {
        end--;
    }
    size_t start = end;
    while (start > 0 && end - start + 1 < sizeof label.text &&
           isalpha((unsigned char)text[start - 1])) {
        start--;
    }
    for (size_t index = start; index < end; index++) {
        label.text[index - start] = (char)tolower((unsigned char)text[index]);
    }
    return label;
}

/* Whether numbers stand between that label and `offset`, so that it is theirs. */
static bool follows_number(const char *text, size_t offset)
{
    while (offset > 0 && text[offset - 1] != '\n' && !isalnum((unsigned char)text[offset - 1])) {
        offset--;
    }
    return offset > 0 && isdigit((unsigned char)text[offset - 1]);
}

/* As in 96.10.74.10.1, or OFED's 5.8-1.0.1.1; a range of addresses has three dots before. */
static bool continues_number(const char *text, size_t offset)
{
    if (offset < 2 || strchr(".-", text[offset - 1]) == NULL) {
        return false;
    }
    size_t start = offset - 1;
    size_t dot_count = 0;
    while (start > 0 && offset - start < FARTHEST_LABEL &&
           strchr(DIGITS ".", text[start - 1]) != NULL) {
        dot_count += text[--start] == '.';
    }
    bool is_in_word = start > 0 && isalpha((unsigned char)text[start - 1]);
    if (text[offset - 1] == '.') {
        return start < offset - 1 && (!is_in_word || dot_count > 0);
    }
    return dot_count > 0 && dot_count != 3;
}

enum reading address_read_in_context(const char *text, size_t offset, size_t length)
{
    static const char *const certain[] = {"ver",    "firmware",  "fw",       "bios",
                                          "vbios",  "rev",       "revision", "release",
                                          "curand", "libcurand", "so",       NULL};
    static const char *const likely[] = {
        "driver",   "kernel",   "linux", "cuda", "cu",   "cublas", "cublaslt",  "cudnn", "cufft",
        "cusolver", "cusparse", "nccl",  "ofed", "hccl", "rocm",   "microcode", NULL};
    const char *after = text + offset + length;
    if ((after[0] == ':' || after[0] == '<') && isdigit((unsigned char)after[1])) {
        return READING_ADDRESS; /* with its port */
    }
    struct label label = label_before(text, offset);
    bool is_pinned = offset >= 2 && string_starts_with(text + offset - 2, "==");
    bool is_labelled =
        string_ends_with(label.text, "version") || string_index(certain, label.text) >= 0;
    if (is_pinned || (is_labelled && !follows_number(text, offset))) {
        return READING_VERSION;
    }
    bool is_tail = continues_number(text, offset);
    if (is_private(text + offset) && !(is_tail && text[offset - 1] == '.')) {
        return READING_ADDRESS;
    }
    bool goes_on =
        isalpha((unsigned char)after[0]) || (after[0] == '.' && isdigit((unsigned char)after[1]));
    if (goes_on || is_tail || string_index(likely, label.text) >= 0) {
        return READING_LIKELY_VERSION;
    }
    return READING_EITHER;
}

/* After Xid 119 the driver lists its last calls to the GSP, each with two words of data and then
 * two times. The value cannot tell: microseconds since 1970 start like some makers' numbers. */
bool address_is_driver_time(const char *text, size_t offset)
{
    const size_t column_width = strlen(WORD_FORM " ");
    size_t start = offset;
    while (start > 0 && offset - start < LONGEST_DRIVER_LINE && text[start - 1] != '\n') {
        start--;
    }
    if (offset - start < 2 * column_width ||
        memmem(text + start, offset - start, "NVRM:", strlen("NVRM:")) == NULL) {
        return false;
    }
    struct address word;
    return fits_form(text + offset, WORD_FORM, &word) &&
           fits_form(text + offset - column_width, WORD_FORM, &word) &&
           fits_form(text + offset - 2 * column_width, WORD_FORM, &word);
}
