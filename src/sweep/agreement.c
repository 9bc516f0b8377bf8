/* Whether fused operators compute what their plain compositions do. A time means nothing otherwise.
 *
 * Two steps are taken on the same samples from the same weights. The first loss covers the forward
 * pass, and the gradient's norm the backward pass. The second loss covers the first update, but may
 * move by less than bf16 rounds, so the size of the second update is compared too. */
#include <math.h>
#include <stdlib.h>

#include "sweep/sweep.h"

enum {
    FIRST_LOSS,
    GRADIENT_NORM,
    SECOND_LOSS,
    UPDATE_NORM,
    OUTCOME_COUNT,
};

/* The outcomes stay NaN if the steps cannot be taken. */
static enum status take_two_steps(struct sweep *sweep, const struct point *point,
                                  double outcomes[OUTCOME_COUNT], struct error *error)
{
    struct point probe = *point;
    double update_norm = NAN;
    enum status status =
        point_visit(sweep, &probe, (struct stint){.steps = 2, .update_norm = &update_norm}, error);
    bool is_taken = probe.step_count == 2;
    outcomes[FIRST_LOSS] = is_taken ? probe.steps[0].metrics.work.loss : NAN;
    outcomes[GRADIENT_NORM] = is_taken ? probe.steps[0].metrics.gradient_norm : NAN;
    outcomes[SECOND_LOSS] = is_taken ? probe.steps[1].metrics.work.loss : NAN;
    outcomes[UPDATE_NORM] = is_taken ? update_norm : NAN;
    free(probe.steps);
    return status;
}

static const struct point *find_twin(const struct sweep *sweep, const struct point *point)
{
    for (size_t index = 0; index < sweep->point_count; index++) {
        const struct point *twin = &sweep->points[index];
        if (twin->variant == point->variant->baseline && twin->batch == point->batch &&
            twin->obstacle == NULL) {
            return twin;
        }
    }
    return NULL;
}

static enum status compare(struct sweep *sweep, const struct point *point, const struct point *twin,
                           struct error *error)
{
    double own[OUTCOME_COUNT];
    double expected[OUTCOME_COUNT];
    TRY(take_two_steps(sweep, twin, expected, error));
    TRY(take_two_steps(sweep, point, own, error));
    struct path detail = path_format(
        "against %s: loss %.7g and %.7g, gradient norm %.7g and %.7g, next loss %.7g and %.7g, "
        "update %.7g and %.7g",
        twin->name, own[FIRST_LOSS], expected[FIRST_LOSS], own[GRADIENT_NORM],
        expected[GRADIENT_NORM], own[SECOND_LOSS], expected[SECOND_LOSS], own[UPDATE_NORM],
        expected[UPDATE_NORM]);
    struct measurement difference = {
        .name = "sweep.fusion_error",
        .subject = point->name,
        .labels = pool_take_json(&sweep->pool, json_object_new_object()),
        .unit = "",
        .detail = detail.text,
    };
    json_set_string(difference.labels, "precision", precision_names[point->precision]);
    for (size_t index = 0; index < OUTCOME_COUNT; index++) {
        double relative = fabs(own[index] - expected[index]) / fmax(fabs(expected[index]), 1e-30);
        difference.value = fmax(difference.value, relative);
        difference.absence = isnan(relative) ? ABSENCE_UNREADABLE : difference.absence;
    }
    record_add_measurement(sweep->record, &difference);
    progress_say(sweep->job->progress, "%s differs from %s by %.2g in its numbers", point->name,
                 twin->name, difference.absence == ABSENCE_NONE ? difference.value : NAN);
    return STATUS_OK;
}

enum status sweep_compare_fusions(struct sweep *sweep, struct error *error)
{
    const struct variant *compared = NULL;
    for (size_t index = 0; index < sweep->point_count; index++) {
        const struct point *point = &sweep->points[index];
        const struct point *twin = find_twin(sweep, point);
        if (point->variant != compared && point->obstacle == NULL && twin != NULL) {
            TRY(compare(sweep, point, twin, error));
            compared = point->variant;
        }
    }
    return STATUS_OK;
}
