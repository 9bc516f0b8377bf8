#include "trace/campaign/trial.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/number.h"
#include "result/lookup.h"
#include "trace/campaign/cell.h"
#include "trace/campaign/curves.h"
#include "trace/campaign/freeze.h"
#include "trace/campaign/host.h"
#include "trace/pair.h"
#include "trace/window.h"
#include "train/stop.h"

/* Those of the simulator's flags that a fit takes too. */
static const char *const flags_of_fit[] = {"model-config",  "tp",
                                           "kv-blocks",     "block-size",
                                           "max-num-seqs",  "max-num-batched-tokens",
                                           "max-model-len", "no-prefix-cache"};

struct trial {
    const struct deployment_plan *plan;
    struct steps *steps;
    struct record *record;
    struct host host;
    struct pool pool;
    struct cell cell;  /* the one at hand, which an error is charged to */
    struct path costs; /* the table that the campaign has made; empty if there is none */
    struct load_curves curves[STAGE_COUNT];
};

static size_t count_cells(const struct deployment_plan *plan, enum stage stage)
{
    return stage == STAGE_CANARY ? 1 : plan->rho_count;
}

static struct cell cell_at(const struct deployment_plan *plan, enum stage stage, size_t index)
{
    struct cell cell = {plan, stage, plan->rhos[index]};
    if (stage == STAGE_CANARY) {
        number_parse(json_get_string(plan->canary, "rho"), &cell.rho);
    }
    return cell;
}

void trial_declare(const struct deployment_plan *plan, struct record *record)
{
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
        for (size_t index = 0; index < count_cells(plan, stage); index++) {
            cell_declare(cell_at(plan, stage, index), record);
        }
    }
}

void trial_abandon(const struct deployment_plan *plan, const char *reason, struct record *record)
{
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
        for (size_t index = 0; index < count_cells(plan, stage); index++) {
            cell_end(cell_at(plan, stage, index), CHECK_NOT_RUN, reason, record);
        }
    }
}

static struct path stage_step(struct cell cell, const char *name)
{
    return path_format("%s/%s/%s", deployment_folder(cell.plan).text, stage_names[cell.stage],
                       name);
}

static struct path cell_step(struct cell cell, const char *name)
{
    return path_join(cell_folder(cell).text, name);
}

static struct path paired_path(const struct trial *trial, struct cell cell)
{
    return pair_folder(steps_path(trial->steps, stage_step(cell, "pair")).text, cell.rho);
}

/* For a step whose gates decide nothing. */
static enum status run_unjudged(struct trial *trial, struct step *step, struct error *error)
{
    struct record *result = NULL;
    TRY(step_run(step, trial->steps, &result, error));
    record_destroy(result);
    return STATUS_OK;
}

static enum status pair(struct trial *trial, bool *has_passed, struct error *error)
{
    const struct deployment_plan *plan = trial->plan;
    enum stage stage = trial->cell.stage;
    struct text rhos = {0};
    for (size_t index = 0; index < count_cells(plan, stage); index++) {
        text_separate(&rhos, ",");
        text_append(&rhos, number_show_exactly(cell_at(plan, stage, index).rho).text);
    }
    json_object *flags = pool_take_json(&trial->pool, json_object_new_object());
    json_merge(flags, plan->pair);
    json_merge(flags, stage == STAGE_CANARY ? plan->canary : NULL);
    json_set_string(flags, "rho", pool_take_text(&trial->pool, &rhos));

    struct path window =
        path_join(WINDOW_STEP, stage == STAGE_HELD_OUT ? WINDOW_HELD_OUT : WINDOW_CALIBRATION);
    struct step step = step_begin(stage_step(trial->cell, "pair"), "pair");
    step_add_input(&step, trial->steps, NULL, steps_path(trial->steps, window).text);
    step_add_flags(&step, trial->steps, flags);
    struct record *result = NULL;
    TRY(step_run(&step, trial->steps, &result, error));
    *has_passed = cell_take_preliminary(
        path_format("%s:%s:pair", plan->name, stage_names[stage]).text, result, trial->record);
    record_destroy(result);
    return STATUS_OK;
}

static enum status start_server(void *host, struct error *error)
{
    return host_start(host, error);
}

/* A server that cannot empty its cache is started anew for each cell. One that cannot be started
 * either still holds nothing of prompts from a new seed, but may well hold real ones. */
static enum status replay(struct trial *trial, bool *has_passed, struct error *error)
{
    const struct deployment_plan *plan = trial->plan;
    bool must_reset = plan->start == NULL && json_get(plan->pair, "prompts") != NULL;
    uint64_t seed = 0;
    if (getentropy(&seed, sizeof seed) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot get random bytes");
    }
    struct step step = step_begin(cell_step(trial->cell, "replay"), "replay");
    step.must_pass = trial->cell.stage == STAGE_CANARY;
    step.prepare = start_server;
    step.context = &trial->host;
    step_add_input(&step, trial->steps, NULL, paired_path(trial, trial->cell).text);
    step_add_flags(&step, trial->steps, plan->replay);
    step_add_incidental(&step, "url", plan->url);
    step_add_incidental(&step, "prefix-cache", must_reset ? "reset" : "try-reset");
    step_add_incidental(&step, "seed", path_format("%" PRIu64, seed >> 32).text);
    step_depend_on(&step, plan->start != NULL ? plan->start : "");
    struct record *result = NULL;
    TRY(step_run(&step, trial->steps, &result, error));
    bool is_emptied = record_find_value(result, "replay.cache_emptied", NULL) > 0;
    *has_passed =
        cell_take_replay(trial->cell, result, is_emptied || plan->start != NULL, trial->record);
    record_destroy(result);
    host_write_log(&trial->host);
    if (!is_emptied) {
        host_stop(&trial->host);
    }
    return STATUS_OK;
}

/* Before the server starts, since both need the device. */
static enum status measure_costs(struct trial *trial, struct error *error)
{
    struct step step =
        step_begin(path_join(deployment_folder(trial->plan).text, "costs"), "profile");
    step_add_flags(&step, trial->steps, trial->plan->profile);
    trial->costs = steps_path(trial->steps, step.name);
    return run_unjudged(trial, &step, error);
}

/* To the cell at hand, whose replay is done. */
static enum status fit_costs(struct trial *trial, struct error *error)
{
    json_object *flags = pool_take_json(&trial->pool, json_object_new_object());
    for (size_t index = 0; index < COUNT_OF(flags_of_fit); index++) {
        const char *name = flags_of_fit[index];
        json_set_string(flags, name, json_get_string(trial->plan->simulate, name));
    }
    struct step step = step_begin(stage_step(trial->cell, "costs"), "profile");
    step_add_input(&step, trial->steps, "from-replay",
                   steps_path(trial->steps, cell_step(trial->cell, "replay")).text);
    step_add_input(&step, trial->steps, "trace", paired_path(trial, trial->cell).text);
    step_add_flags(&step, trial->steps, flags);
    trial->costs = steps_path(trial->steps, step.name);
    return run_unjudged(trial, &step, error);
}

/* The server's limits are those that the canary found: nothing comes from the run to be predicted.
 */
static enum status simulate(struct trial *trial, struct error *error)
{
    struct path canary = cell_step(cell_at(trial->plan, STAGE_CANARY, 0), "replay");
    struct step step = step_begin(cell_step(trial->cell, "simulate"), "simulate");
    step_add_input(&step, trial->steps, NULL, paired_path(trial, trial->cell).text);
    step_add_input(&step, trial->steps, "from-replay", steps_path(trial->steps, canary).text);
    if (trial->costs.text[0] != '\0') {
        step_add_input(&step, trial->steps, "costs", trial->costs.text);
    }
    step_add_flags(&step, trial->steps, trial->plan->simulate);
    return run_unjudged(trial, &step, error);
}

static enum status compare(struct trial *trial, bool *has_passed, struct error *error)
{
    struct steps *steps = trial->steps;
    struct step step = step_begin(cell_step(trial->cell, "compare"), "compare");
    step_add_input(&step, steps, NULL, steps_path(steps, cell_step(trial->cell, "simulate")).text);
    step_add_input(&step, steps, NULL, steps_path(steps, cell_step(trial->cell, "replay")).text);
    if (steps->agenda->criteria != NULL) {
        step_add_input(&step, steps, "spec", steps->agenda->criteria);
    }
    struct record *result = NULL;
    TRY(step_run(&step, steps, &result, error));
    *has_passed = cell_take_comparison(trial->cell, result, trial->record);
    load_curves_add(&trial->curves[trial->cell.stage], trial->cell, result);
    record_destroy(result);
    cell_end(trial->cell, CHECK_COMPLETED, NULL, trial->record);
    return STATUS_OK;
}

/* `*obstacle` says why the next stage must not be run, and stays NULL if it may. */
static enum status run_stage(struct trial *trial, enum stage stage, const char **obstacle,
                             struct error *error)
{
    const struct deployment_plan *plan = trial->plan;
    bool has_passed = false;
    TRY(pair(trial, &has_passed, error));
    if (!has_passed) {
        *obstacle = "pairing the trace failed a gate";
        return STATUS_OK;
    }
    struct cell fitted = trial->cell; /* the heaviest load that the server bore */
    for (size_t index = 0; index < count_cells(plan, stage); index++) {
        trial->cell = cell_at(plan, stage, index);
        TRY(replay(trial, &has_passed, error));
        fitted = has_passed ? trial->cell : fitted;
    }
    if (stage == STAGE_CANARY && !has_passed) {
        *obstacle = "the canary's replay failed";
        return STATUS_OK;
    }
    trial->cell = fitted;
    if (stage != STAGE_HELD_OUT && plan->profile == NULL && !agenda_names_costs(plan)) {
        TRY(fit_costs(trial, error));
    }
    for (size_t index = 0; index < count_cells(plan, stage); index++) {
        trial->cell = cell_at(plan, stage, index);
        TRY(simulate(trial, error));
        TRY(compare(trial, &has_passed, error));
    }
    if (stage != STAGE_CANARY) {
        return load_curves_write(&trial->curves[stage], trial->cell, trial->steps->folder.text,
                                 trial->record, error);
    }
    if (!has_passed) {
        *obstacle = "the canary's simulation disagrees with its replay";
    }
    return STATUS_OK;
}

static enum status run_stages(struct trial *trial, enum stage last_stage, const char **obstacle,
                              struct error *error)
{
    const struct deployment_plan *plan = trial->plan;
    if (plan->profile != NULL) {
        TRY(measure_costs(trial, error));
    }
    for (enum stage stage = 0; stage <= last_stage && *obstacle == NULL; stage++) {
        trial->cell = cell_at(plan, stage, 0);
        if (stage == STAGE_HELD_OUT) {
            const char *costs = trial->costs.text[0] != '\0' ? trial->costs.text : NULL;
            TRY(freeze(trial->steps, plan, costs, trial->record, error));
        }
        TRY(run_stage(trial, stage, obstacle, error));
    }
    *obstacle = *obstacle != NULL ? *obstacle : "--stop-after ended the campaign before it";
    return STATUS_OK;
}

void trial_run(const struct deployment_plan *plan, enum stage last_stage, struct steps *steps,
               struct record *record)
{
    struct trial trial = {
        .plan = plan,
        .steps = steps,
        .record = record,
        .host = {.agenda = steps->agenda,
                 .plan = plan,
                 .log = steps_path(steps, path_join(deployment_folder(plan).text, "server.log")),
                 .progress = steps->progress},
        .cell = cell_at(plan, STAGE_CANARY, 0),
    };
    const char *obstacle = NULL;
    struct error error;
    if (run_stages(&trial, last_stage, &obstacle, &error) != STATUS_OK) {
        bool is_interrupted = stop_signal() != 0;
        obstacle = is_interrupted ? "a signal came" : "an error stopped its deployment";
        cell_end(trial.cell, is_interrupted ? CHECK_INTERRUPTED : CHECK_ERROR, error.message,
                 record);
    }
    trial_abandon(plan, obstacle, record);
    host_close(&trial.host);
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
        load_curves_destroy(&trial.curves[stage]);
    }
    pool_destroy(&trial.pool);
}
