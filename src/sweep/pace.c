#include "sweep/pace.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/statistics.h"

bool sweep_compares_tokens(const struct sweep *sweep)
{
    return sweep->settings->band.choice == BAND_ALL || sweep->reading_count > 1;
}

static void time_steps(const struct timed_step *steps, size_t count, struct pace *pace)
{
    double *values = memory_allocate(count + 1, sizeof *values);
    for (size_t index = 0; index < count; index++) {
        values[index] = steps[index].metrics.duration_s;
    }
    pace->step_s = statistics_summarize(values, count).median;
    for (size_t index = 0; index < count; index++) {
        values[index] = fabs(values[index] - pace->step_s) / pace->step_s;
    }
    pace->spread = statistics_summarize(values, count).median;
    free(values);
}

static struct pace pace_of_steps(const struct sweep *sweep, const struct band *band,
                                 const struct timed_step *steps, size_t count)
{
    struct pace pace = {.longest_tokens = NAN, .rate_error = NAN};
    struct work work = {0};
    struct step_shape shape = {0};
    double duration_s = 0;
    time_steps(steps, count, &pace);
    for (const struct timed_step *step = steps; step != NULL && step < steps + count; step++) {
        work.samples += step->metrics.work.samples;
        work.tokens += step->metrics.work.tokens;
        work.flops += step->metrics.work.flops;
        duration_s += step->metrics.duration_s;
        shape.real_tokens += step->shape.real_tokens;
        shape.padded_tokens += step->shape.padded_tokens;
        pace.longest_tokens = fmax(pace.longest_tokens, (double)step->shape.longest_tokens);
    }
    if (band->is_drawn || band->lengths->is_synthetic) {
        duration_s = pace.step_s * (double)count;
    }
    pace.samples = (double)work.samples / (double)count;
    pace.samples_per_s = (double)work.samples / duration_s;
    pace.tokens_per_s = (double)work.tokens / duration_s;
    pace.flops_per_s = work.flops / duration_s;
    pace.padding_share = 1 - (double)shape.real_tokens / (double)shape.padded_tokens;
    pace.rate = sweep_compares_tokens(sweep) ? pace.tokens_per_s : pace.samples_per_s;
    return pace;
}

struct pace pace_of(const struct sweep *sweep, const struct point *point)
{
    size_t count = point->obstacle == NULL ? point->step_count : 0;
    struct pace pace = pace_of_steps(sweep, point->band, point->steps, count);
    double sum = 0;
    double square_sum = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && point->steps[end].round == point->steps[first].round) {
            end++;
        }
        struct pace round = pace_of_steps(sweep, point->band, point->steps + first, end - first);
        double deviation = round.rate / pace.rate - 1;
        sum += deviation;
        square_sum += deviation * deviation;
        pace.round_count++;
    }
    double rounds = (double)pace.round_count;
    if (rounds > 1) {
        pace.rate_error = sqrt(fmax(square_sum - sum * sum / rounds, 0) / (rounds - 1) / rounds);
    }
    return pace;
}

/* The two-sided 95% point of Student's t, by the first terms of its series in the degrees of
 * freedom (Abramowitz and Stegun, 26.7.5). From two degrees on it is within 4%. */
static double student_limit(double degrees)
{
    return 1.96 + 2.372 / degrees + 2.822 / pow(degrees, 2) + 2.556 / pow(degrees, 3);
}

bool paces_tie(const struct pace *one, const struct pace *other)
{
    double degrees = (double)(one->round_count + other->round_count) - 2;
    double noise = hypot(one->rate_error, other->rate_error);
    return fabs(log(one->rate / other->rate)) <= student_limit(degrees) * noise;
}

const struct point *sweep_best(const struct sweep *sweep)
{
    const struct point *best = NULL;
    double best_rate = 0;
    for (size_t index = 0; index < sweep->point_count; index++) {
        double rate = pace_of(sweep, &sweep->points[index]).rate;
        if (rate > best_rate) {
            best = &sweep->points[index];
            best_rate = rate;
        }
    }
    return best;
}

/* So that noise alone never recommends a later value of a list over the first. */
static const struct point *first_to_tie(const struct sweep *sweep, const struct point *chosen,
                                        double least_rate)
{
    struct pace leading = pace_of(sweep, chosen);
    for (const struct point *point = sweep->points; point < chosen; point++) {
        struct pace pace = pace_of(sweep, point);
        if (pace.samples == leading.samples && pace.rate >= least_rate &&
            paces_tie(&pace, &leading)) {
            return point;
        }
    }
    return chosen;
}

/* A batch is measured by its samples, since under packing its own number counts rows. */
const struct point *sweep_recommend(const struct sweep *sweep)
{
    const struct point *chosen = sweep_best(sweep);
    if (chosen == NULL) {
        return NULL;
    }
    struct pace leading = pace_of(sweep, chosen);
    double enough = NEARLY_BEST * leading.rate;
    for (size_t index = 0; index < sweep->point_count; index++) {
        struct pace pace = pace_of(sweep, &sweep->points[index]);
        bool is_ahead = pace.samples < leading.samples ||
                        (pace.samples == leading.samples && pace.rate > leading.rate);
        if (pace.rate >= enough && is_ahead) {
            chosen = &sweep->points[index];
            leading = pace;
        }
    }
    return first_to_tie(sweep, chosen, enough);
}
