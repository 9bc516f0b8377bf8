/* The tensors of a checkpoint. Each is fp32, and is a rectangle of one trainable parameter's weight
 * or moment. Whole rows are named PARAMETER:STATE:FIRST_ROW; format 2 adds parts of rows, as
 * PARAMETER:STATE:FIRST_ROW:FIRST_COLUMN. Any layout reads what any other wrote. */
#pragma once

#include "base/digest.h"
#include "base/json.h"
#include "model/parameters.h"

/* Writes the state of which this rank holds the first copy. If that is none, it makes no file and
 * leaves `digest` empty. */
enum status slices_write(const char *path, const struct parameters *parameters,
                         struct compute *compute, struct digest *digest, struct error *error);

/* `files` is an array of names in the folder. Together they must hold all the state; only what this
 * rank holds is read. */
enum status slices_read(const char *folder, json_object *files, struct parameters *parameters,
                        struct compute *compute, struct error *error);
