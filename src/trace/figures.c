#include "trace/figures.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"

struct trace_figures trace_figures_begin(struct record *record, const char *path)
{
    char *real = file_is_folder(path) ? realpath(path, NULL) : NULL;
    const char *name = path_name(real != NULL ? real : path);
    struct trace_figures figures = {record, pool_copy(&record->pool, name), NULL};
    record_add_subject(record, &(struct subject){.name = figures.subject, .kind = "trace"});
    free(real);
    return figures;
}

struct trace_figures trace_figures_labelled(const struct trace_figures *figures, const char *label,
                                            json_object *value)
{
    struct trace_figures labelled = *figures;
    labelled.labels = pool_take_json(&figures->record->pool, json_object_new_object());
    json_set(labelled.labels, label, value);
    return labelled;
}

static void add(const struct trace_figures *figures, struct measurement measurement)
{
    measurement.subject = figures->subject;
    measurement.labels = figures->labels;
    if (!isfinite(measurement.value)) {
        measurement.value = NAN;
        measurement.absence = ABSENCE_NOT_APPLICABLE;
    }
    record_add_measurement(figures->record, &measurement);
}

void trace_figure(const struct trace_figures *figures, const char *name, double value,
                  const char *unit, const char *detail)
{
    add(figures,
        (struct measurement){.name = name, .value = value, .unit = unit, .detail = detail});
}

void trace_headline(const struct trace_figures *figures, const char *name, double value,
                    const char *unit, const char *detail)
{
    add(figures,
        (struct measurement){
            .name = name, .value = value, .unit = unit, .detail = detail, .is_headline = true});
}

double trace_round_time(double time_s)
{
    return round(time_s * 1e6) / 1e6;
}
