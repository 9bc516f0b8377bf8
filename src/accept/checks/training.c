/* Real training steps on every device, from one seed, twice over.
 *
 * Training is deterministic, and it amplifies any wrong bit. So each step's loss and gradient norm
 * must be the same in both repeats, and on all devices of one kind. */
#include <math.h>
#include <stdlib.h>

#include "accept/checks.h"
#include "accept/team.h"
#include "accept/trainee.h"
#include "base/memory.h"

/* With room to spare on a card of Ampere or later. */
#define SLOW_STEP_S 0.3

struct exercise {
    size_t step_count;
    size_t repeat;
    struct trainee trainees[MOST_DEVICES];
};

static enum status prepare(struct station *station, void *context, struct error *error)
{
    struct exercise *exercise = context;
    if (station->device->backend->layer == NULL) {
        return STATUS_OK;
    }
    return trainee_prepare(&exercise->trainees[station->index], station, NULL, exercise->step_count,
                           error);
}

static enum status train(struct station *station, void *context, struct error *error)
{
    struct exercise *exercise = context;
    struct trainee *trainee = &exercise->trainees[station->index];
    return trainee->syllabus != NULL ? trainee_train(trainee, station, exercise->repeat, error)
                                     : STATUS_OK;
}

/* Other kinds of device choose other algorithms, and so round otherwise. */
static bool is_peer(const struct team *team, size_t own, size_t other)
{
    if (!team_is_working(team, other)) {
        return false;
    }
    const struct device_facts *first = &team->stations[own].device->facts;
    const struct device_facts *second = &team->stations[other].device->facts;
    return string_equal(first->name, second->name) && first->unit_count == second->unit_count &&
           first->thread_count == second->thread_count;
}

/* A step is an error unless most of the device's peers, itself among them, agree with it. */
static void report_peers(struct team *team, size_t own, const struct exercise *exercise)
{
    struct station *station = &team->stations[own];
    struct tally errors = {0};
    size_t peer_count = 0;
    for (size_t step = 0; step < exercise->step_count; step++) {
        struct outcome outcome = exercise->trainees[own].outcomes[0][step];
        size_t agreeing_count = 0;
        peer_count = 0;
        for (size_t other = 0; other < team->count; other++) {
            if (is_peer(team, own, other)) {
                peer_count++;
                agreeing_count +=
                    outcome_equal(outcome, exercise->trainees[other].outcomes[0][step]);
            }
        }
        tally_add(&errors, 2 * agreeing_count <= peer_count,
                  "at step %zu, %zu of %zu like devices got its loss of %.9g", step + 1,
                  agreeing_count, peer_count, outcome.loss);
    }
    if (peer_count > 1) {
        station_report_tally(station, "training.peer_errors", &errors);
    } else {
        report_absence(station->reporter, "training.peer_errors", station->target->subject,
                       ABSENCE_NOT_APPLICABLE, "no other device is of its kind");
    }
}

static double report_figures(struct station *station, const struct exercise *exercise)
{
    const struct trainee *trainee = &exercise->trainees[station->index];
    const char *subject = station->target->subject;
    double rate = trainee_tokens_per_s(trainee);
    struct tally repeat_errors = trainee_compare_repeats(trainee);
    station_report_rate(station, "training.tokens_per_s", "tokens/s", &rate, 1,
                        trainee_describe(trainee).text);
    report_value(station->reporter, "training.tflops", subject,
                 trainee->work.flops / trainee->step_s / 1e12, "TFLOP/s");
    report_value(station->reporter, "training.loss_fall", subject, trainee_loss_fall(trainee), "%");
    station_report_tally(station, "training.repeat_errors", &repeat_errors);
    return rate;
}

static void report_unsupported(struct station *station)
{
    static const char *const names[] = {"training.tokens_per_s", "training.tflops",
                                        "training.loss_fall", "training.repeat_errors",
                                        "training.peer_errors"};
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        report_absence(station->reporter, names[index], station->target->subject,
                       ABSENCE_UNSUPPORTED, "its back end has no kernels for models");
    }
}

enum status training_run(const struct job *job, struct reporter *reporter, struct error *error)
{
    struct exercise *exercise = memory_allocate(1, sizeof *exercise);
    struct team team = team_create(job, reporter);
    double rates[MOST_DEVICES];
    exercise->step_count = (size_t)job->effort.training_steps;
    team_run_together(&team, prepare, exercise);
    for (; exercise->repeat < TRAINEE_REPEAT_COUNT; exercise->repeat++) {
        team_run_together(&team, train, exercise);
    }
    for (size_t index = 0; index < team.count; index++) {
        rates[index] = NAN;
        if (team_is_working(&team, index) && exercise->trainees[index].syllabus == NULL) {
            report_unsupported(&team.stations[index]);
        } else if (team_is_working(&team, index)) {
            rates[index] = report_figures(&team.stations[index], exercise);
            report_peers(&team, index, exercise);
        }
    }
    team_report_spread(&team, "training.spread", SPREAD_OF_SPEED, rates);
    for (size_t index = 0; index < team.count; index++) {
        trainee_destroy(&exercise->trainees[index]);
    }
    free(exercise);
    return team_finish(&team, error);
}

double training_expected_s(const struct job *job)
{
    return TRAINEE_REPEAT_COUNT * job->effort.training_steps *
           (job_has_gpus(job) ? SLOW_STEP_S : 0.05);
}
