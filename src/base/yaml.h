/* YAML as a tree of json-c values that remember their line.
 *
 * Every scalar is a string: the reader that knows what a key means parses it, so `8` and `"8"` are
 * alike and `no` is never a surprise. A repeated key, an alias, a second document and nesting past
 * 32 levels are errors, since each could hide a setting. A no-break space is read as a space, and
 * curly quotes round a whole value as quotes. */
#pragma once

#include "base/json.h"
#include "base/memory.h"

#define YAML_LARGEST_BYTES (4 * MIB)

/* The top level must be a mapping; an empty document gives an empty one. The caller releases
 * `mapping`. `name` is for errors. */
enum status yaml_parse(const char *name, const char *contents, json_object **mapping,
                       struct error *error);
enum status yaml_read_file(const char *path, json_object **mapping, struct error *error);

/* Whether a scalar is `null` or `~` without quotes, as programs write a setting that has no value.
 */
bool yaml_is_null(json_object *node);

/* Removes every key below `node` that has such a value. */
void yaml_drop_nulls(json_object *node);

/* Puts "NAME:LINE" of `node` in front of the error, and returns STATUS_BAD_INPUT. */
enum status yaml_locate(const char *name, json_object *node, struct error *error);
