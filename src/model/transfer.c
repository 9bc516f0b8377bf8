#include "model/transfer.h"

static size_t piece_length(size_t length, size_t first)
{
    return length - first < STAGING_LENGTH ? length - first : STAGING_LENGTH;
}

/* The two ends of a copy on the device, with the overlap of their rectangles. */
struct conversion {
    const void *source;
    enum element_type source_type;
    void *target;
    enum element_type target_type;
    struct overlap overlap;
};

static enum status convert_runs(struct compute *compute, struct conversion conversion,
                                struct error *error)
{
    struct overlap runs = overlap_joined(conversion.overlap);
    for (size_t run = 0; run < runs.count; run++) {
        size_t source_bytes = run_start(runs.source, run) * element_size(conversion.source_type);
        size_t target_bytes = run_start(runs.target, run) * element_size(conversion.target_type);
        struct convert_args args = {
            .target = arena_within(conversion.target, target_bytes),
            .target_type = conversion.target_type,
            .source = arena_within(conversion.source, source_bytes),
            .source_type = conversion.source_type,
            .count = runs.length,
            .scale = 1,
        };
        TRY(compute->tensor->convert(compute->stream, &args, error));
    }
    return STATUS_OK;
}

/* From the file to the first staging buffer, where the runs lie end to end. */
static enum status stage_runs(struct compute *compute, const struct stored_tensor *stored,
                              struct overlap runs, struct error *error)
{
    size_t size = element_size(stored->type);
    runs.target = (struct spacing){0, runs.length};
    runs = overlap_joined(runs);
    for (size_t run = 0; run < runs.count; run++) {
        TRY(safetensors_read(
            stored, run_start(runs.source, run) * size,
            arena_within(compute->host_staging, run_start(runs.target, run) * size),
            runs.length * size, error));
    }
    return compute_copy(compute, compute->staging[0], compute->host_staging,
                        runs.count * runs.length * size, error);
}

static enum status read_overlap(struct compute *compute, const struct stored_tensor *stored,
                                struct overlap all, struct held_array array, struct error *error)
{
    size_t most_runs = all.count > 0 ? STAGING_LENGTH / all.length : 0;
    for (size_t first = 0; first < all.count; first += most_runs) {
        struct overlap runs = all;
        runs.count = all.count - first < most_runs ? all.count - first : most_runs;
        runs.source.first = run_start(all.source, first);
        runs.target.first = run_start(all.target, first);
        TRY(stage_runs(compute, stored, runs, error));
        runs.source = (struct spacing){0, runs.length};
        struct conversion conversion = {compute->staging[0], stored->type, array.elements,
                                        array.type, runs};
        TRY(convert_runs(compute, conversion, error));
        TRY(compute_wait(compute, error));
    }
    return STATUS_OK;
}

enum status transfer_in_slice(struct compute *compute, const struct stored_tensor *stored,
                              struct rectangle place, struct held_array array, struct error *error)
{
    bool is_real =
        stored->has_type && (stored->type == ELEMENT_FP32 || stored->type == ELEMENT_FP16 ||
                             stored->type == ELEMENT_BF16);
    if (!is_real) {
        return FAIL(error, STATUS_BAD_INPUT, "%s: %s is %s, and assay reads only F32, F16 and BF16",
                    stored->path, stored->name, stored->dtype);
    }
    if (place.columns > STAGING_LENGTH) {
        return FAIL(error, STATUS_BAD_INPUT, "%s: %s has rows of more than %zu numbers",
                    stored->path, stored->name, STAGING_LENGTH);
    }
    struct piece pieces[PARAMETER_MOST_PIECES];
    size_t piece_count = parameter_pieces(array.parameter, pieces);
    for (size_t index = 0; index < piece_count; index++) {
        struct overlap overlap = rectangles_overlap(place, pieces[index].place);
        overlap.target.first += pieces[index].offset;
        TRY(read_overlap(compute, stored, overlap, array, error));
    }
    return STATUS_OK;
}

/* The digest takes a second reading, which the system's cache serves. */
enum status transfer_in(struct compute *compute, const struct stored_tensor *stored,
                        const struct parameter *parameter, struct digester *digester,
                        struct error *error)
{
    struct held_array values = {.parameter = parameter};
    values.elements = parameter_held_values(parameter, &values.type);
    TRY(transfer_in_slice(compute, stored, parameter_whole(parameter), values, error));
    size_t end_bytes = digester != NULL ? stored->element_count * element_size(stored->type) : 0;
    for (size_t first = 0; first < end_bytes; first += STAGING_LENGTH) {
        size_t size_bytes = piece_length(end_bytes, first);
        TRY(safetensors_read(stored, first, compute->host_staging, size_bytes, error));
        digester_add(digester, compute->host_staging, size_bytes);
    }
    return STATUS_OK;
}

/* Each element comes from one rank, and the others add zeros to it, which is exact. */
enum status transfer_assemble(struct compute *compute, const struct parameter *parameter,
                              struct rectangle wanted, float *target, struct error *error)
{
    struct mesh *mesh = compute->mesh;
    struct conversion conversion = {.target = target, .target_type = ELEMENT_FP32};
    struct piece pieces[PARAMETER_MOST_PIECES];
    size_t piece_count = parameter_pieces(parameter, pieces);
    conversion.source = parameter_held_values(parameter, &conversion.source_type);
    if (parameter->is_sharded || parameter_is_portion(parameter)) {
        TRY(compute_clear(compute, target, rectangle_area(wanted) * sizeof *target, error));
    }
    for (size_t index = 0; index < piece_count; index++) {
        conversion.overlap = rectangles_overlap(pieces[index].place, wanted);
        conversion.overlap.source.first += pieces[index].offset;
        TRY(convert_runs(compute, conversion, error));
    }
    struct transmission sum = {AXIS_SHARD, COLLECTIVE_ALL_REDUCE, ELEMENT_FP32, target,
                               target,     rectangle_area(wanted)};
    if (parameter->is_sharded) {
        TRY(mesh_run(mesh, compute->stream, &sum, error));
    }
    sum.axis = AXIS_TENSOR;
    return parameter_is_portion(parameter) ? mesh_run(mesh, compute->stream, &sum, error)
                                           : STATUS_OK;
}

enum status transfer_out(struct compute *compute, const void *source, enum element_type source_type,
                         size_t length, struct safetensors_writer *writer, enum element_type type,
                         struct error *error)
{
    for (size_t first = 0; first < length; first += STAGING_LENGTH) {
        size_t count = piece_length(length, first);
        const void *piece = (const char *)source + first * element_size(source_type);
        if (type != source_type) {
            struct convert_args convert = {compute->staging[1], type, piece, source_type, count, 1};
            TRY(compute->tensor->convert(compute->stream, &convert, error));
            piece = compute->staging[1];
        }
        TRY(compute_copy(compute, compute->host_staging, piece, count * element_size(type), error));
        TRY(compute_wait(compute, error));
        TRY(safetensors_write(writer, compute->host_staging, count * element_size(type), error));
    }
    return STATUS_OK;
}

void transfer_declare(struct safetensors_writer *writer, const char *name,
                      const struct parameter *parameter, enum element_type type)
{
    const uint64_t shape[] = {parameter->portion.whole_rows, parameter->portion.whole_columns};
    bool is_vector = parameter->kind == PARAMETER_VECTOR;
    safetensors_declare(writer, name, type, is_vector ? &shape[1] : shape, is_vector ? 1 : 2);
}
