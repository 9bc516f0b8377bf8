#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "report/chart.h"
#include "report/svg.h"
#include "result/size.h"

#define WIDTH 566.0
#define PLOT_LEFT 56.0
#define PLOT_TOP 10.0
#define PLOT_WIDTH (WIDTH - PLOT_LEFT - 26)
#define PLOT_HEIGHT 150.0
#define LEGEND_PITCH 16.0
#define GREY "#c5ccd6"

enum {
    MOST_STRETCHES = 250,
    MOST_SIZE_STEPS = 7,
    LARGEST_SIZE_EXPONENT = 50,
    NAMED_OF_MANY = 4,
    MOST_GREY_LINES = 48,
};

static const char *const colours[] = {"#2f6db3", "#e0782b", "#2e9656", "#c22f2f",
                                      "#7d5bbd", "#8a5a44", "#d55fa8", "#1c9aa8"};

struct axis {
    bool is_logarithmic; /* `start` and `step` are then exponents of two */
    double start;
    double step;
    int step_count;
};

struct plot {
    struct axis across;
    struct axis up;
    enum chart_axis kind; /* of `across` */
};

/* From zero to a round number, in steps of 1, 2 or 5 times a power of ten. */
static struct axis linear_axis(double largest)
{
    double rough = (largest > 0 ? largest : 1) / 5;
    double power = pow(10, floor(log10(rough)));
    double step =
        power * (rough > 5 * power ? 10 : (rough > 2 * power ? 5 : (rough > power ? 2 : 1)));
    return (struct axis){false, 0, step, (int)fmin(fmax(ceil(largest / step), 1), 10)};
}

/* It ends at the largest size, which is the one that is judged. */
static struct axis size_axis(double smallest, double largest)
{
    double end = fmin(fmax(ceil(log2(largest)), 1), LARGEST_SIZE_EXPONENT);
    double span = fmax(end - floor(log2(fmax(smallest, 1))), 1);
    double step = ceil(span / MOST_SIZE_STEPS);
    double step_count = ceil(span / step);
    return (struct axis){true, end - step * step_count, step, (int)step_count};
}

static double axis_share(struct axis axis, double value)
{
    return ((axis.is_logarithmic ? log2(value) : value) - axis.start) /
           (axis.step * axis.step_count);
}

static struct path name_place(enum chart_axis kind, double place)
{
    if (kind == AXIS_PERCENT) {
        return path_format("%s%%", number_show(place).text);
    }
    if (kind == AXIS_SECONDS || kind == AXIS_PLAIN) {
        return path_format("%s%s", number_show(place).text, kind == AXIS_SECONDS ? " s" : "");
    }
    struct shown_number shown =
        kind == AXIS_BYTES ? size_show((uint64_t)exp2(place)) : number_show(exp2(place));
    return path_format("%s", place >= 0 ? shown.text : "");
}

/* The margin has room for a label like 1.5e-05. */
static struct path name_height(struct axis axis, int step)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    size_t power = 0;
    while (step > 0 && power + 1 < COUNT_OF(prefixes) &&
           axis.step * axis.step_count / pow(1000, (double)power) >= (power == 0 ? 1e5 : 1e3)) {
        power++;
    }
    return path_format("%s%s", number_show(step * axis.step / pow(1000, (double)power)).text,
                       prefixes[power]);
}

static void draw_axes(struct text *page, struct plot plot)
{
    for (int step = 0; step <= plot.up.step_count; step++) {
        double y = PLOT_TOP + PLOT_HEIGHT * (1 - (double)step / plot.up.step_count);
        svg_rule(page, "grid", PLOT_LEFT, y, PLOT_LEFT + PLOT_WIDTH, y);
        svg_label(page, PLOT_LEFT - 6, y + 4, "text-anchor=\"end\"",
                  name_height(plot.up, step).text);
    }
    for (int step = 0; step <= plot.across.step_count; step++) {
        double place = plot.across.start + step * plot.across.step;
        svg_label(page, PLOT_LEFT + PLOT_WIDTH * step / plot.across.step_count,
                  PLOT_TOP + PLOT_HEIGHT + 15, "text-anchor=\"middle\"",
                  name_place(plot.kind, place).text);
    }
}

static double value_at(const struct chart_line *line, size_t row)
{
    return csv_number(line->table, row, line->column);
}

static void add_vertex(struct text *vertices, const struct chart_line *line, size_t row,
                       struct plot plot)
{
    double x = PLOT_LEFT + PLOT_WIDTH * axis_share(plot.across, csv_number(line->table, row, 0));
    double y = PLOT_TOP + PLOT_HEIGHT * (1 - axis_share(plot.up, value_at(line, row)));
    if (isfinite(x) && isfinite(y)) {
        text_separate(vertices, " ");
        text_format(vertices, "%.1f,%.1f", x, y);
    }
}

static void draw_line(struct text *page, const struct chart_line *line, const char *colour,
                      struct plot plot)
{
    size_t row_count = line->table->first_cells.count;
    size_t stretch = row_count / MOST_STRETCHES + 1;
    struct text vertices = {0};
    for (size_t start = 0; start < row_count; start += stretch) {
        size_t lowest = start;
        size_t highest = start;
        for (size_t row = start; row < start + stretch && row < row_count; row++) {
            bool is_first_number = isnan(value_at(line, lowest));
            lowest = is_first_number || value_at(line, row) < value_at(line, lowest) ? row : lowest;
            highest =
                is_first_number || value_at(line, row) > value_at(line, highest) ? row : highest;
        }
        add_vertex(&vertices, line, lowest < highest ? lowest : highest, plot);
        if (lowest != highest) {
            add_vertex(&vertices, line, lowest < highest ? highest : lowest, plot);
        }
    }
    const char *points = text_string(&vertices);
    if (*points != '\0' && strchr(points, ' ') == NULL) {
        text_format(page, "<circle r=\"3\" fill=\"%s\" transform=\"translate(%s)\"/>\n", colour,
                    points);
    } else {
        text_format(page, "<polyline stroke=\"%s\" points=\"%s\"/>\n", colour, points);
    }
    text_destroy(&vertices);
}

/* Returns false if there is no number to draw. */
static bool fit_plot(enum chart_axis axis, const struct chart_line *lines, size_t count,
                     struct plot *plot)
{
    double first = NAN;
    double last = NAN;
    double largest = NAN;
    for (size_t index = 0; index < count; index++) {
        for (size_t row = 0; row < lines[index].table->first_cells.count; row++) {
            double place = csv_number(lines[index].table, row, 0);
            first = place > 0 ? fmin(first, place) : first;
            last = fmax(last, place);
            largest = fmax(largest, value_at(&lines[index], row));
        }
    }
    plot->across =
        axis == AXIS_BYTES || axis == AXIS_BATCH ? size_axis(first, last) : linear_axis(last);
    plot->kind = axis;
    plot->up = linear_axis(largest);
    return !isnan(largest);
}

static double last_value(const struct chart_line *line)
{
    double value = value_at(line, line->table->first_cells.count - 1);
    return isnan(value) ? -INFINITY : value;
}

static int compare_ends(const void *left, const void *right)
{
    return (last_value(left) > last_value(right)) - (last_value(left) < last_value(right));
}

static void draw_key(struct text *page, double x, double y, const char *colour, const char *label)
{
    text_format(page, "<rect x=\"%.1f\" y=\"%.1f\" width=\"12\" height=\"4\" fill=\"%s\"/>\n", x,
                y + 4, colour);
    svg_label(page, x + 16, y + 10, "", label);
}

/* The first `named_count` lines have a colour and a key. */
static void draw_chart(struct text *page, const char *title, struct plot plot,
                       const struct chart_line *lines, size_t count, size_t named_count)
{
    double key_width = 0;
    for (size_t index = 0; index < named_count; index++) {
        key_width = fmax(key_width, 18 + svg_label_room(lines[index].label));
    }
    size_t keys_across = (size_t)(PLOT_WIDTH / key_width);
    size_t key_rows = (named_count + keys_across - 1) / keys_across;
    double legend_top = PLOT_TOP + PLOT_HEIGHT + 24;
    char *remark =
        string_format("Of %zu lines, the %zu that end lowest are named.", count, named_count);
    svg_begin(page, title, named_count < count ? remark : NULL, WIDTH,
              legend_top + LEGEND_PITCH * (double)key_rows);
    free(remark);
    draw_axes(page, plot);
    size_t stride = (count - named_count) / MOST_GREY_LINES + 1;
    for (size_t index = named_count; index < count; index += stride) {
        draw_line(page, &lines[index], GREY, plot);
    }
    for (size_t index = 0; index < named_count; index++) {
        size_t key_row = index / keys_across;
        draw_line(page, &lines[index], colours[index], plot);
        draw_key(page, PLOT_LEFT + key_width * (double)(index % keys_across),
                 legend_top + LEGEND_PITCH * (double)key_row, colours[index], lines[index].label);
    }
    svg_end(page);
}

void chart_lines(struct text *page, const char *title, enum chart_axis axis,
                 const struct chart_line *lines, size_t count)
{
    struct plot plot;
    if (count == 0 || !fit_plot(axis, lines, count, &plot)) {
        return;
    }
    if (count <= COUNT_OF(colours)) {
        draw_chart(page, title, plot, lines, count, count);
        return;
    }
    struct chart_line *ranked = memory_allocate(count, sizeof *ranked);
    memcpy(ranked, lines, count * sizeof *ranked);
    qsort(ranked, count, sizeof *ranked, compare_ends);
    draw_chart(page, title, plot, ranked, count, NAMED_OF_MANY);
    free(ranked);
}
