/* Reading the keys of a Hugging Face config.json. Errors name the key, and not the file. */
#pragma once

#include "base/json.h"

/* A key that changes what a model computes, and the one value of it, beside null, that we run. */
struct key_restriction {
    const char *key;
    const char *allowed; /* as JSON */
};

enum status key_check_restrictions(json_object *source, const struct key_restriction *restrictions,
                                   size_t count, struct error *error);

/* Fails, saying that this value is not implemented. */
enum status key_refuse(const char *key, json_object *value, struct error *error);

/* `*size` holds the default, or 0 if the key is required. */
enum status key_read_size(json_object *source, const char *key, size_t largest, size_t *size,
                          struct error *error);

enum status key_read_fraction(json_object *source, const char *key, double fallback,
                              float *fraction, struct error *error);
