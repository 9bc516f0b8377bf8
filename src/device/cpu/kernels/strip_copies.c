/* Copies a product's operands into the order in which its tiles read them. */
#include "device/cpu/kernels/strip.h"
#include "device/cpu/kernels/tile.h"

enum {
    STEPS_COPIED_AT_ONCE = 8, /* so that whole cache lines are written together */
};

/* One group, from `first_line` and `first_step` on, an element at a time. */
static void copy_slowly(struct lines lines, size_t first_line, size_t first_step, size_t width,
                        float *groups)
{
    size_t line_stride = lines.lie_across ? 1 : lines.stride;
    size_t step_stride = lines.lie_across ? lines.stride : 1;
    float *group = groups + first_line * lines.depth;
    for (size_t step = first_step; step < lines.depth; step++) {
        for (size_t line = first_line; line < first_line + width; line++) {
            group[step * width + line - first_line] =
                line < lines.count ? lines.elements[line * line_stride + step * step_stride] : 0;
        }
    }
}

/* The whole groups of lines that lie across. `width` is a constant at each call. */
ALWAYS_INLINE void copy_across(struct lines lines, size_t width, float *groups)
{
    for (size_t first = 0; first < lines.depth; first += STEPS_COPIED_AT_ONCE) {
        size_t end = least_of(first + STEPS_COPIED_AT_ONCE, lines.depth);
        for (size_t line = 0; line + width <= lines.count; line += width) {
            for (size_t step = first; step < end; step++) {
                prefetch_float(lines.elements, (step + STEPS_COPIED_AT_ONCE) * lines.stride + line);
                memcpy(groups + line * lines.depth + step * width,
                       lines.elements + step * lines.stride + line, width * sizeof(float));
            }
        }
    }
}

static void transpose_to_panel(struct lines lines, size_t first_line, float *panels)
{
    size_t quad_depth = lines.depth - lines.depth % QUAD;
    for (size_t column = 0; column < STRIP_COLUMNS; column += QUAD) {
        const float *source = lines.elements + (first_line + column) * lines.stride;
        float *target = panels + first_line * lines.depth + column;
        for (size_t step = 0; step < quad_depth; step += QUAD) {
            prefetch_float(source, (QUAD + step / QUAD % QUAD) * lines.stride + step);
            transpose_quads(source + step, lines.stride, target + step * STRIP_COLUMNS,
                            STRIP_COLUMNS);
        }
    }
    copy_slowly(lines, first_line, quad_depth, STRIP_COLUMNS, panels);
}

void lines_to_strips(struct lines lines, float *strips)
{
    size_t line = 0;
    if (lines.lie_across) {
        copy_across(lines, STRIP_ROWS, strips);
        line = lines.count - lines.count % STRIP_ROWS;
    }
    for (; line < lines.count; line += STRIP_ROWS) {
        copy_slowly(lines, line, 0, STRIP_ROWS, strips);
    }
}

void lines_to_panels(struct lines lines, float *panels)
{
    size_t whole_count = lines.count - lines.count % STRIP_COLUMNS;
    if (lines.lie_across) {
        copy_across(lines, STRIP_COLUMNS, panels);
    } else {
        for (size_t line = 0; line < whole_count; line += STRIP_COLUMNS) {
            transpose_to_panel(lines, line, panels);
        }
    }
    if (whole_count < lines.count) {
        copy_slowly(lines, whole_count, 0, STRIP_COLUMNS, panels);
    }
}
