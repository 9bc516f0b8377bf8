/* Aliases for what identifies machines: host-001 for a host, ipv4-002 for an address.
 *
 * Addresses and qualified names are known by their form. Short host names and serial numbers have
 * none, so they must be taught first (aliases_learn.h), and are then replaced wherever they stand
 * as a whole word, in any letter case. One identity keeps one alias. */
#pragma once

#include "base/json.h"
#include "report/addresses.h"

struct aliases;

struct aliases *aliases_create(void);
void aliases_destroy(struct aliases *aliases);

/* Teaches a host's name or address. Aliases are numbered in the order of teaching. A name that says
 * nothing, such as localhost, is left as it is. Of a qualified name, the first part becomes a word
 * to replace only if `is_certain` or it has a digit: "docs" of docs.example.com does not. */
void aliases_add_host(struct aliases *aliases, const char *name, bool is_certain);

/* Teaches a serial number or a UUID. A placeholder such as "N/A" is left as it is. */
void aliases_add_serial(struct aliases *aliases, const char *serial, enum identity_kind kind);

/* Teaches that this is a version, should it look like an IPv4 address. */
void aliases_add_version(struct aliases *aliases, const char *version);

/* A copy of `text` with aliases in it, which the caller frees. What it meets is learnt too, so pass
 * every text through once before keeping any. */
char *aliases_apply(struct aliases *aliases, const char *text);

/* An object from each alias to what it stands for, owned by the aliases. */
json_object *aliases_key(const struct aliases *aliases);
