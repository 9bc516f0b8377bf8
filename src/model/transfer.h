/* Moving tensors between safetensors files and devices, a staging buffer at a time. Types are
 * converted on the device. */
#pragma once

#include "model/parameters.h"
#include "model/safetensors.h"

/* The elements that this rank holds of a parameter's values, or of one of its moments. */
struct held_array {
    const struct parameter *parameter;
    void *elements;
    enum element_type type;
};

/* Reads the values that this rank holds from the whole tensor, which is in fp32, fp16 or bf16, and
 * returns when it is done. `digester`, which may be NULL, gets all the tensor's bytes. */
enum status transfer_in(struct compute *compute, const struct stored_tensor *stored,
                        const struct parameter *parameter, struct digester *digester,
                        struct error *error);

/* The same from a stored tensor that is only the rectangle `place` of the logical one. */
enum status transfer_in_slice(struct compute *compute, const struct stored_tensor *stored,
                              struct rectangle place, struct held_array array, struct error *error);

/* Puts a rectangle of the logical tensor together from the ranks of one replica, which all call it
 * and all get it. It only enqueues. */
enum status transfer_assemble(struct compute *compute, const struct parameter *parameter,
                              struct rectangle wanted, float *target, struct error *error);

/* Returns when it is done. It uses the second staging buffer, so the source may be the first. */
enum status transfer_out(struct compute *compute, const void *source, enum element_type source_type,
                         size_t length, struct safetensors_writer *writer, enum element_type type,
                         struct error *error);

/* Declares a tensor with the parameter's logical shape. */
void transfer_declare(struct safetensors_writer *writer, const char *name,
                      const struct parameter *parameter, enum element_type type);
