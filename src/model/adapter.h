/* Reading a LoRA adapter's folder, as weights_save_adapter and PEFT write it. */
#pragma once

#include "model/decoder.h"
#include "model/safetensors.h"

/* Start it as `{0}`. It must not move once it is open. */
struct adapter {
    json_object *config;
    const char *base_name; /* the model that it adapts: a folder, or a name on the hub */
    struct tuning tuning;  /* to declare that model with */
    struct strings targets;
    struct safetensors *tensors;
};

bool adapter_is_in(const char *folder);

/* Whatever is more than plain LoRA is refused by name. Close it even if this fails. */
enum status adapter_open(struct adapter *adapter, const char *folder, struct error *error);
void adapter_close(struct adapter *adapter);

/* Into the masters of the parameters' adapters, which the file must match one for one. */
enum status adapter_load(const struct adapter *adapter, struct parameters *parameters,
                         struct compute *compute, struct error *error);
