#include "model/plain.h"

enum {
    /* Bands start on a multiple of this many rows, where there is room, so that a vector with an
     * element for each row stays aligned. */
    BAND_STEP = 64,
    PACK_BYTES = 16,
};

enum status band_plan(const struct stream *stream, size_t row_count, size_t row_bytes,
                      struct band *band, struct error *error)
{
    const struct fusion *fusion = &compute_of(stream)->fusion;
    size_t most_rows = (fusion->scratch_bytes - BAND_SPARE_BYTES) / row_bytes;
    if (most_rows == 0) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "a row of %zu bytes is too long for a plain composition; give --fuse all",
                    row_bytes);
    }
    *band = (struct band){
        .rows_after = row_count,
        .most_rows = most_rows < BAND_STEP ? most_rows : most_rows / BAND_STEP * BAND_STEP,
        .scratch = arena_within(fusion->scratch, BAND_SPARE_BYTES),
        .spare = fusion->scratch,
    };
    return STATUS_OK;
}

bool band_next(struct band *band)
{
    band->first_row += band->row_count;
    band->row_count = band->rows_after < band->most_rows ? band->rows_after : band->most_rows;
    band->rows_after -= band->row_count;
    return band->row_count > 0;
}

void *band_of(const struct band *band, const void *matrix, size_t stride, enum element_type type)
{
    return arena_within(matrix, band->first_row * stride * element_size(type));
}

enum status plain_add(struct stream *stream, struct addition addition, struct error *error)
{
    struct pointwise_args args = {
        .function = POINTWISE_ADD,
        .row_count = addition.row_count,
        .width = addition.width,
        .type = ELEMENT_FP32,
        .right_type = addition.addend_type,
        .target = {addition.sum, addition.width},
        .left = {(void *)addition.floats, addition.width},
        .right = {(void *)addition.addend, addition.width},
    };
    return stream->device->backend->elementary->pointwise(stream, &args, error);
}

enum status plain_cast(struct stream *stream, void *target, enum element_type type,
                       const float *source, size_t count, struct error *error)
{
    struct convert_args args = {target, type, source, ELEMENT_FP32, count, 1};
    return stream->device->backend->tensor->convert(stream, &args, error);
}

/* Clip, update, cast. */
enum status plain_adamw(struct stream *stream, const struct adamw_args *args, struct error *error)
{
    const struct backend *backend = stream->device->backend;
    struct band band;
    TRY(band_plan(stream, args->count, sizeof(float), &band, error));
    /* The clipped gradient is aligned like the true one, or a GPU could not move packs. It starts
     * in the end of the spare bytes. */
    char *clipped = (char *)band.scratch - PACK_BYTES + (uintptr_t)args->gradient % PACK_BYTES;
    while (band_next(&band)) {
        struct clip_args clip = {band.row_count, args->gradient + band.first_row, args->step,
                                 (float *)clipped, band.spare};
        struct adamw_args update = *args;
        update.master += band.first_row;
        update.first_moment += band.first_row;
        update.second_moment += band.first_row;
        update.gradient = clip.clipped;
        update.step = clip.clipped_step;
        update.working = NULL;
        update.count = band.row_count;
        TRY(backend->elementary->clip(stream, &clip, error));
        TRY(backend->optimizer->adamw(stream, &update, error));
    }
    if (args->working == NULL) {
        return STATUS_OK;
    }
    return plain_cast(stream, args->working, args->working_type, args->master, args->count, error);
}
