/* The formats of training data. A new one is a row in formats.c, with a function that encodes it.
 */
#pragma once

#include "tasks/corpus.h"
#include "tasks/projector_frame.h"

struct row_context {
    const struct chat_encoder *encoder; /* NULL only for a format that needs no tokenizer */
    size_t vocabulary_size;
    const struct input_request *inputs; /* for a projector's formats */
};

struct data_format {
    const char *name;
    const char *keys[2]; /* a row that has these is in the format; the second may be NULL */
    bool needs_tokenizer;

    /* Adds the row's samples; none, if it holds nothing. Errors name neither file nor line. */
    enum status (*encode)(json_object *row, const struct row_context *context,
                          struct chat_samples *samples, struct error *error);
};

/* A key whose value is null counts as absent. */
enum status data_format_recognize(json_object *row, const struct data_format **format,
                                  struct error *error);

/* A projector's formats, which are asked for and never recognized. */
extern const struct data_format fields_format;
extern const struct data_format fasta_format;

/* For the formats' own files ---------------------------------------------------------------- */

/* Its samples have ids and marks, and no text or spans. */
enum status encode_ids(json_object *row, const struct row_context *context,
                       struct chat_samples *samples, struct error *error);
enum status encode_sharegpt(json_object *row, const struct row_context *context,
                            struct chat_samples *samples, struct error *error);

/* `*value` is NULL if the key is absent. A value of another type is an error. */
enum status row_get(json_object *row, const char *key, json_type type, json_object **value,
                    struct error *error);

/* The same for an array or object that a string may hold as JSON. The caller releases `*value`. */
enum status row_get_embedded(json_object *row, const char *key, json_type type, json_object **value,
                             struct error *error);

/* A string whose key the user gives by `flag`. A row that lacks the key is an error, and null is
 * the empty string. */
enum status row_get_field(json_object *row, const char *key, const char *flag, const char **string,
                          struct error *error);

/* Adds a message, which shares `content`, to an array of them, and returns it. */
json_object *messages_add(json_object *messages, const char *role, json_object *content);

/* Adds the row's "system", if that is a string with something in it. */
enum status messages_add_system(json_object *messages, json_object *row, struct error *error);

/* Encodes messages with the row's "tools" and "chat_template_kwargs". */
enum status messages_encode(json_object *messages, size_t first_supervised, json_object *row,
                            const struct row_context *context, struct chat_samples *samples,
                            struct error *error);
