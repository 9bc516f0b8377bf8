#include "trace/simulate.h"

#include <inttypes.h>
#include <math.h>

#include "base/append.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "trace/sim/deployment.h"
#include "trace/sim/knee.h"

struct ledger {
    struct path path;
    struct text pending;
    enum status status; /* once it has failed, nothing more is written */
    struct error *error;
};

struct simulation {
    const struct simulate_settings *settings;
    const struct paired_trace *trace;
    const char *folder;
    struct record *record;
    struct deployment deployment;
    struct outcomes outcomes;
    struct token_gaps *gaps;
    struct step_totals totals;
};

static void flush_ledger(struct ledger *ledger)
{
    if (ledger->status == STATUS_OK) {
        ledger->status = append_and_destroy(ledger->path.text, &ledger->pending, ledger->error);
    }
    text_destroy(&ledger->pending);
}

static void note_step(void *context, const struct ledger_entry *entry)
{
    struct ledger *ledger = context;
    const struct step_work *work = entry->work;
    text_format(&ledger->pending,
                "%" PRIu32 ",%.6f,%.4f,%zu,%zu,%zu,%zu,%zu,%zu,%zu,%" PRIu64 ",%d\n",
                entry->replica, entry->start_s, 1e3 * entry->price.time_s, work->chunk_count,
                work->token_count - work->decode_count, work->decode_count, work->decode_context,
                entry->counts.running, entry->counts.waiting, entry->counts.used_blocks,
                entry->counts.preemptions, entry->price.is_extrapolated);
    if (ledger->pending.length >= MIB) {
        flush_ledger(ledger);
    }
}

static enum status serve(struct simulation *simulation, struct error *error)
{
    struct ledger ledger = {.path = path_join(simulation->folder, LEDGER_FILE), .error = error};
    struct fleet_watch watch = {.gaps = simulation->gaps,
                                .progress = simulation->settings->progress};
    if (simulation->settings->writes_ledger) {
        watch.note_step = note_step;
        watch.ledger = &ledger;
        text_append(&ledger.pending,
                    "replica,start_s,time_ms,prefills,prefill_tokens,decodes,decode_context,"
                    "running,waiting,used_blocks,preemptions,extrapolated\n");
    }
    simulation->totals = fleet_simulate(&simulation->deployment.fleet, simulation->trace, &watch,
                                        &simulation->outcomes);
    if (simulation->settings->writes_ledger) {
        flush_ledger(&ledger);
        record_add_table(simulation->record, &(struct table){"steps", SERVICE_SUBJECT, TABLE_ROWS,
                                                             LEDGER_FILE, "Each step", NULL, NULL});
    }
    return ledger.status;
}

static void add_step_figures(const struct simulation *simulation)
{
    const struct fleet *fleet = &simulation->deployment.fleet;
    const struct step_totals *totals = &simulation->totals;
    double duration_s = service_total(&simulation->outcomes, &(struct objectives){0}).duration_s;
    const struct {
        const char *name;
        double value;
        const char *unit;
    } figures[] = {
        {"simulate.steps", (double)totals->steps, "steps"},
        {"simulate.preemptions", (double)totals->preemptions, NULL},
        {"simulate.busy", 100 * totals->busy_s / duration_s / (double)fleet->replica_count, "%"},
        {"simulate.peak_cache_use",
         100 * (double)totals->most_used_blocks / (double)fleet->replica.limits.block_count, "%"},
        {"simulate.extrapolated", 100 * totals->extrapolated_s / totals->busy_s, "%"},
        {"simulate.guesses", (double)simulation->deployment.guess_count, NULL},
    };
    for (size_t index = 0; index < COUNT_OF(figures); index++) {
        struct measurement measurement = {
            .name = figures[index].name,
            .subject = SERVICE_SUBJECT,
            .value = isfinite(figures[index].value) ? figures[index].value : 0,
            .unit = figures[index].unit,
            .origin = ORIGIN_SIMULATED,
        };
        record_add_measurement(simulation->record, &measurement);
    }
}

static enum status simulate(struct simulation *simulation, struct error *error)
{
    const struct simulate_settings *settings = simulation->settings;
    struct record *record = simulation->record;
    double started_s = clock_now_s();
    TRY(deployment_open(&settings->deployment, simulation->trace, &simulation->deployment, record,
                        error));
    paired_describe(simulation->trace, record);
    TRY(serve(simulation, error));
    if (settings->finds_knee) { /* first, so that it leads the summary */
        struct knee_search search = {&simulation->deployment.fleet, simulation->trace,
                                     &settings->objectives, settings->progress};
        TRY(knee_find(&search, simulation->folder, record, error));
    }
    struct service service = {&simulation->outcomes,        simulation->gaps,
                              settings->objectives,         ORIGIN_SIMULATED,
                              simulation->deployment.title, NAN};
    TRY(outcomes_write(&simulation->outcomes, simulation->folder, error));
    TRY(service_measure(&service, simulation->folder, record, error));
    add_step_figures(simulation);
    struct check check = {"simulation", SERVICE_SUBJECT, CHECK_COMPLETED,
                          .duration_s = round(10 * (clock_now_s() - started_s)) / 10};
    record_add_check(record, &check);
    return STATUS_OK;
}

enum status simulate_run(const struct simulate_settings *settings, const struct paired_trace *trace,
                         const char *folder, struct record *record, struct error *error)
{
    if (settings->finds_knee && !objectives_are_set(&settings->objectives)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--find-knee needs an objective: --slo-ttft-ms, --slo-tpot-ms or --slo-e2e-ms");
    }
    struct simulation simulation = {settings, trace, folder, record, .gaps = token_gaps_create()};
    enum status status = simulate(&simulation, error);
    deployment_destroy(&simulation.deployment);
    outcomes_destroy(&simulation.outcomes);
    token_gaps_destroy(simulation.gaps);
    return status;
}
