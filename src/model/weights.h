/* A model's weights in files, and a decoder's in those that transformers and PEFT read. */
#pragma once

#include "model/decoder.h"
#include "model/safetensors.h"

#define WEIGHTS_FILE "model.safetensors"
#define GENERATION_FILE "generation_config.json"
#define ADAPTER_WEIGHTS_FILE "adapter_model.safetensors"
#define ADAPTER_CONFIG_FILE "adapter_config.json"
#define PEFT_PREFIX "base_model.model." /* of the names in an adapter's file */

/* Whether the files hold just this model's tensors, in its shapes. It needs no device memory. */
enum status weights_check(const struct parameters *parameters, const struct safetensors *stored,
                          const char *folder, struct error *error);

/* Of checked files, from which it takes only what this rank holds. `digest`, which may be NULL,
 * gets the SHA-256 of all the values, however they are sharded. */
enum status weights_load(struct parameters *parameters, struct compute *compute,
                         const struct safetensors *stored, struct digest *digest,
                         struct error *error);

/* The rest is called by every rank, and only the first writes. */

/* Writes model.safetensors alone, for a model without adapters. */
enum status weights_write(const struct parameters *parameters, struct compute *compute,
                          enum element_type type, const char *folder, struct error *error);

/* Writes model.safetensors and config.json, with any adapters merged in. */
enum status weights_save(const struct decoder *decoder, struct compute *compute,
                         enum element_type type, const char *folder, struct error *error);

/* Writes adapter_model.safetensors and adapter_config.json. `base_name` is what PEFT will load the
 * model by, and may be NULL. */
enum status weights_save_adapter(const struct decoder *decoder, struct compute *compute,
                                 const char *base_name, const char *folder, struct error *error);
