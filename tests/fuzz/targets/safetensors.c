/* Safetensors files and shard indexes: every tensor that is listed can be found and read whole, and
 * comes back the same from a file that assay writes. */
#include "model/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "fuzz/target.h"

static struct text read_whole(const struct stored_tensor *tensor, struct error *error)
{
    struct text bytes = {memory_allocate(tensor->size_bytes, 1), tensor->size_bytes, 0};
    REQUIRE_OK(safetensors_read(tensor, 0, bytes.data, bytes.length, error));
    return bytes;
}

static void check_copy(const struct stored_tensor *tensor, const struct text *bytes,
                       const char *path, struct error *error)
{
    struct safetensors_writer *writer = safetensors_writer_create(path);
    safetensors_declare(writer, "copy", tensor->type, tensor->shape, tensor->dimension_count);
    REQUIRE_OK(safetensors_write(writer, bytes->data, bytes->length, error));
    REQUIRE_OK(safetensors_finish(writer, NULL, error));

    struct safetensors *file = NULL;
    REQUIRE_OK(safetensors_open(path, &file, error));
    const struct stored_tensor *copy = safetensors_find(file, "copy");
    REQUIRE(copy != NULL && copy->dimension_count == tensor->dimension_count);
    REQUIRE(memcmp(copy->shape, tensor->shape, copy->dimension_count * sizeof *copy->shape) == 0);
    struct text copied = read_whole(copy, error);
    REQUIRE(texts_equal(bytes, &copied));
    text_destroy(&copied);
    safetensors_close(file);
}

enum status fuzz_safetensors(struct trial trial, struct error *error)
{
    struct safetensors *tensors = NULL;
    trial_write_files(trial);
    TRY(safetensors_open(trial.folder, &tensors, error));
    for (size_t index = 0; index < safetensors_count(tensors); index++) {
        const struct stored_tensor *tensor = safetensors_at(tensors, index);
        REQUIRE(safetensors_find(tensors, tensor->name) == tensor);
        REQUIRE(tensor->size_bytes < trial.input->length);
        struct text bytes = read_whole(tensor, error);
        if (index == 0 && tensor->has_type) {
            check_copy(tensor, &bytes, path_join(trial.folder, "the copy").text, error);
        }
        text_destroy(&bytes);
    }
    (void)safetensors_metadata(tensors, "format");
    safetensors_close(tensors);
    return STATUS_OK;
}
