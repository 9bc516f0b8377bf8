/* A client sees no steps, only when tokens come. So a formula for a step's time is put into the
 * simulator, and its terms are moved until the simulated TTFT and TPOT of each request agree with
 * the replay's. The unknowns are the terms' logarithms, which keeps them above zero. A weak pull
 * towards their first guesses settles any that the replay does not bear on. */
#include "trace/cost_fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "trace/sim/cost_figures.h"
#include "trace/sim/deployment.h"
#include "trace/sim/least_squares.h"
#include "trace/sim/matching.h"
#include "trace/sim/served_run.h"

enum {
    LEAST_REQUESTS = 4,
};

#define PULL 0.05          /* of a term's logarithm, where a request's error weighs 1 */
#define OUTLIER_ERROR 0.15 /* beyond it, an error counts by its size and not its square */
#define SHORTEST_MS 1e-3

/* In microseconds. */
enum term {
    DECODE_STEP,
    DECODE_SEQUENCE,
    DECODE_KEY, /* a token of a decode's context */
    BESIDE_KEY, /* the same in a step that prefills, where vLLM's costs nearly twice as much */
    PREFILL_STEP,
    PREFILL_TOKEN,
    PREFILL_PAIR, /* of a token and one that it attends to */
    INTAKE,
    TERM_COUNT,
};

struct fit {
    const struct paired_trace *trace;
    struct deployment deployment;
    struct served_run replay;
    struct step_table table;
    size_t most_decodes; /* that the replay can have run at once */
    double guesses[TERM_COUNT];
    struct matching matching; /* of the last simulation */
    struct progress progress;
};

/* The formula is linear in each variable, so the corners describe it whole. */
static void fill_decodes(struct fit *fit, const double *terms)
{
    for (unsigned corner = 0; corner < 8; corner++) {
        double count = corner & 1U ? (double)fit->most_decodes : 1;
        double longest = corner & 2U ? fit->trace->most_total_tokens : 0;
        double share = corner & 4U ? 1 : 0;
        double keys = longest * (1 + (count - 1) * share);
        struct grid_point point = {{count, longest, share}, terms[BESIDE_KEY] * keys};
        cost_grid_add(&fit->table.beside, point);
        point.value =
            terms[DECODE_STEP] + terms[DECODE_SEQUENCE] * count + terms[DECODE_KEY] * keys;
        cost_grid_add(&fit->table.decode, point);
    }
}

/* A short chunk waits for the weights and a long one for arithmetic; hypot joins the two. */
static void fill_prefills(struct fit *fit, const double *terms)
{
    size_t most_tokens = fit->table.limits.most_step_tokens;
    const double contexts[] = {0, fit->trace->most_total_tokens};
    for (size_t count = most_tokens; count > 0; count = count * 2 / 3) {
        double tokens = (double)count;
        for (size_t index = 0; index < COUNT_OF(contexts); index++) {
            double time_us = hypot(terms[PREFILL_STEP], terms[PREFILL_TOKEN] * tokens) +
                             terms[PREFILL_PAIR] * tokens * (contexts[index] + tokens / 2);
            cost_grid_add(&fit->table.prefill,
                          (struct grid_point){{tokens, contexts[index]}, time_us});
        }
    }
}

static void set_terms(struct fit *fit, const double *logarithms)
{
    struct step_table *table = &fit->table;
    double terms[TERM_COUNT];
    for (enum term term = 0; term < TERM_COUNT; term++) {
        terms[term] = exp(logarithms[term]);
    }
    cost_grid_destroy(&table->decode);
    cost_grid_destroy(&table->prefill);
    cost_grid_destroy(&table->beside);
    fill_decodes(fit, terms);
    fill_prefills(fit, terms);
    cost_grid_seal(&table->decode);
    cost_grid_seal(&table->prefill);
    cost_grid_seal(&table->beside);
    table->intake.fixed_s = terms[INTAKE] / 1e6;
    fit->deployment.fleet.replica.costs =
        (struct costs){step_table_price, table, .intake = table->intake};
}

static enum status simulate(struct fit *fit, const double *logarithms, struct error *error)
{
    struct outcomes outcomes = {0};
    progress_update(&fit->progress, "fitting the costs", NAN);
    set_terms(fit, logarithms);
    fit->deployment.fleet.replica.planning = fit->table.planning;
    fleet_simulate(&fit->deployment.fleet, fit->trace, &(struct fleet_watch){0}, &outcomes);
    outcomes_sort_by_id(&outcomes);
    matching_destroy(&fit->matching);
    fit->matching = (struct matching){0};
    enum status status = matching_make(&outcomes, &fit->replay.outcomes, &fit->matching, error);
    outcomes_destroy(&outcomes);
    return status;
}

static double residual_of(const struct matching *matching, size_t place, enum latency latency)
{
    double simulated_ms =
        outcome_latency_ms(&matching->sides[SIDE_SIMULATED].items[place], latency);
    double real_ms = outcome_latency_ms(&matching->sides[SIDE_REAL].items[place], latency);
    double error = real_ms > 0 ? log(fmax(simulated_ms, SHORTEST_MS) / real_ms) : 0;
    return error / sqrt(hypot(1, error / OUTLIER_ERROR));
}

/* Which requests match does not depend on the costs, so only the first simulation can fail. */
static void evaluate(void *context, const double *logarithms, double *residuals)
{
    struct fit *fit = context;
    struct error unheard;
    simulate(fit, logarithms, &unheard);
    for (enum term term = 0; term < TERM_COUNT; term++) {
        *residuals++ = PULL * (logarithms[term] - fit->guesses[term]);
    }
    for (size_t place = 0; place < fit->matching.sides[SIDE_REAL].count; place++) {
        *residuals++ = residual_of(&fit->matching, place, LATENCY_TTFT);
        *residuals++ = residual_of(&fit->matching, place, LATENCY_TPOT);
    }
}

/* The quickest requests met the least queueing. The ratios are typical of a dense model on a GPU,
 * and need only be within a few powers of two. */
static void guess_terms(struct fit *fit)
{
    const struct outcomes *real = &fit->replay.outcomes;
    double *rates = memory_allocate(real->count, sizeof *rates);
    for (size_t index = 0; index < real->count; index++) {
        const struct outcome *outcome = &real->items[index];
        double computed = outcome->input_tokens - fmax(outcome->cached_tokens, 0);
        rates[index] = outcome_latency_ms(outcome, LATENCY_TTFT) / fmax(computed, 1);
    }
    struct sorted_values token_ms = values_sort(rates, real->count);
    struct sorted_values step_ms = latencies_of(real, LATENCY_TPOT);
    double token_us = 1e3 * fmax(values_quantile(&token_ms, 0.01), SHORTEST_MS / 1e3);
    double step_us = step_ms.count > 0 ? 1e3 * fmax(values_quantile(&step_ms, 0.05), SHORTEST_MS)
                                       : 100 * token_us;
    token_us = fmin(token_us, step_us);
    const double terms[TERM_COUNT] = {
        [DECODE_STEP] = 0.7 * step_us,   [DECODE_SEQUENCE] = token_us / 4,
        [DECODE_KEY] = step_us / 1e5,    [BESIDE_KEY] = step_us / 1e5,
        [PREFILL_STEP] = 0.7 * step_us,  [PREFILL_TOKEN] = 0.7 * token_us,
        [PREFILL_PAIR] = token_us / 3e4, [INTAKE] = fmin(step_us, 1000),
    };
    for (enum term term = 0; term < TERM_COUNT; term++) {
        fit->guesses[term] = log(terms[term]);
    }
    free(token_ms.items);
    free(step_ms.items);
}

static size_t count_most_decodes(const struct fit *fit)
{
    const struct outcomes *real = &fit->replay.outcomes;
    size_t most = 1;
    size_t count = 1000;
    struct queue_depth *depths = memory_allocate(count, sizeof *depths);
    double duration_s = service_total(real, &(struct objectives){0}).duration_s;
    service_queue_curve(real, duration_s / (double)count, depths, count);
    for (size_t point = 0; point < count; point++) {
        size_t decodes = (size_t)ceil(fmax(depths[point].in_flight - depths[point].waiting, 0));
        most = decodes > most ? decodes : most;
    }
    free(depths);
    size_t replicas = fit->deployment.fleet.replica_count;
    return most / replicas + 1;
}

static void describe_table(struct fit *fit, const struct deployment_settings *settings)
{
    struct deployment *deployment = &fit->deployment;
    struct step_table *table = &fit->table;
    table->engine = deployment->engine != NULL ? deployment->engine : "unknown";
    table->method = "fitted";
    table->model = json_get_string(json_get(fit->replay.record->environment, "server"), "model");
    table->model = table->model != NULL ? table->model : settings->model_config;
    table->has_shape = deployment->has_shape;
    table->shape = deployment->shape;
    table->tensor_ranks = deployment->tensor_ranks;
    table->limits = deployment->limits;
    if (deployment->guess_count > 0) {
        table->limits.block_count = 0;
    }
}

static enum status open_replay(const struct deployment_settings *settings, struct fit *fit,
                               struct record *record, struct error *error)
{
    TRY(served_run_open(settings->replay, COSTS_SUBJECT, &fit->replay, record, error));
    if (!string_equal(fit->replay.digest.hex, fit->trace->digest.hex)) {
        return FAIL(
            error, STATUS_BAD_INPUT,
            "%s is a replay of another trace: the digests differ; give the one that it sent",
            settings->replay);
    }
    struct service_totals totals = service_total(&fit->replay.outcomes, &(struct objectives){0});
    if (totals.completed < LEAST_REQUESTS || !(totals.duration_s > 0)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s completed %zu requests, and a fit needs %d; replay a longer sample",
                    settings->replay, totals.completed, LEAST_REQUESTS);
    }
    return STATUS_OK;
}

static void add_errors(const struct fit *fit, struct record *record)
{
    struct measurement measurement = {.name = "costs.fit.unmatched",
                                      .subject = COSTS_SUBJECT,
                                      .value = (double)fit->matching.unmatched_count,
                                      .origin = ORIGIN_DERIVED};
    record_add_measurement(record, &measurement);
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        measurement.name = pool_format(&record->pool, "costs.fit.%s_error", latency_names[latency]);
        measurement.value = matching_summarize(&fit->matching, latency).median;
        measurement.unit = "%";
        measurement.detail = "the median by request, on the replay that it was fitted to";
        measurement.is_headline = true;
        if (!isnan(measurement.value)) {
            record_add_measurement(record, &measurement);
        }
    }
    if (fit->trace->mode != WORKLOAD_PREFILL_DECODE) {
        record_add_note(record, "The replay was %s, so the table holds for that workload alone.",
                        workload_mode_names[fit->trace->mode]);
    }
}

/* How the server plans does not show from outside either, so each way is tried. */
static enum status fit_terms(struct fit *fit, struct error *error)
{
    fit->most_decodes = count_most_decodes(fit);
    guess_terms(fit);
    TRY(simulate(fit, fit->guesses, error));
    struct least_squares problem = {
        .unknown_count = TERM_COUNT,
        .residual_count = TERM_COUNT + 2 * fit->matching.sides[SIDE_REAL].count,
        .nudge = 0.1,
        .most_move = 1,
        .evaluate = evaluate,
        .context = fit,
    };
    double logarithms[PLANNING_COUNT][TERM_COUNT];
    double sums[PLANNING_COUNT];
    enum planning best = PLANNING_AHEAD;
    for (enum planning planning = 0; planning < PLANNING_COUNT; planning++) {
        fit->table.planning = planning;
        memcpy(logarithms[planning], fit->guesses, sizeof fit->guesses);
        sums[planning] = least_squares_solve(&problem, logarithms[planning]);
        best = sums[planning] < sums[best] ? planning : best;
    }
    fit->table.planning = best;
    return simulate(fit, logarithms[best], error);
}

enum status cost_fit_run(const struct deployment_settings *deployment, const char *engine,
                         const struct paired_trace *trace, const char *folder,
                         struct record *record, struct error *error)
{
    struct fit fit = {.trace = trace, .table = step_table_create(), .progress = progress_start()};
    enum status status =
        deployment_open_unpriced(deployment, engine, trace, &fit.deployment, record, error);
    if (status == STATUS_OK) {
        status = open_replay(deployment, &fit, record, error);
    }
    if (status == STATUS_OK) {
        describe_table(&fit, deployment);
        status = fit_terms(&fit, error);
    }
    progress_clear(&fit.progress);
    if (status == STATUS_OK) {
        paired_describe(trace, record);
        add_errors(&fit, record);
        status = cost_figures_publish(&fit.table, ORIGIN_DERIVED, folder, record, error);
    }
    matching_destroy(&fit.matching);
    step_table_destroy(&fit.table);
    served_run_destroy(&fit.replay);
    deployment_destroy(&fit.deployment);
    return status;
}
