#include "report/delivery.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "report/rerun.h"
#include "result/checksums.h"
#include "result/name_index.h"

static enum status describe_run(struct delivery *delivery, const char *folder,
                                struct delivered_run *run, struct error *error)
{
    struct pool *pool = &delivery->outline.pool;
    struct path inside = path_join(folder, run->member->path);
    run->path = pool_copy(pool, path_join(delivery->top, run->member->path).text);
    run->has_spec = file_exists(path_join(inside.text, SPEC_FILE).text);
    struct path spec = path_join(run->path, SPEC_FILE);
    struct text text = {0};
    rerun_append_command(run->record, run->has_spec ? spec.text : NULL,
                         pool_format(pool, "%s-again", run->member->name), &text);
    run->command = pool_take_text(pool, &text);
    rerun_append_advice(run->record, &text);
    run->advice = pool_take_text(pool, &text);
    struct path listing = path_join(inside.text, CHECKSUMS_FILE);
    return file_exists(listing.text) ? digest_file(listing.text, &run->digest, error) : STATUS_OK;
}

/* A spec may name only these in a waiver. */
static bool is_declared(const struct spec *spec, const char *name)
{
    name += string_starts_with(name, PEER_GATE_PREFIX) ? strlen(PEER_GATE_PREFIX) : 0;
    for (size_t depth = 0; depth < spec->layer_count; depth++) {
        const struct layer *layer = &spec->layers[depth];
        for (size_t index = 0; index < layer->declaration_count; index++) {
            if (string_equal(layer->declarations[index].name, name)) {
                return true;
            }
        }
    }
    return false;
}

struct sorter {
    struct delivery *delivery;
    const struct spec *spec;
    struct name_index runs; /* by name */
};

/* NULL for a gate that is about no one run. */
static const struct delivered_run *run_of(const struct sorter *sorter, const struct gate *gate)
{
    const char *name = json_get_string(gate->labels, "run");
    size_t position = name_index_find(&sorter->runs, name != NULL ? name : gate->subject);
    return position < sorter->delivery->run_count ? &sorter->delivery->runs[position] : NULL;
}

/* Takes over the array. */
static void add_blocker(struct sorter *sorter, const struct gate **gates, size_t count)
{
    struct delivery *delivery = sorter->delivery;
    struct blocker blocker = {
        .finding = finding_create(&delivery->outline, gates, count),
        .owners = owners_of(gates[0]),
        .is_waivable = gates[0]->verdict != VERDICT_INCOMPLETE,
    };
    struct name_index known = {0};
    for (size_t index = 0; index < count; index++) {
        const struct delivered_run *run = run_of(sorter, gates[index]);
        if (run != NULL && name_index_add(&known, run->member->name) == blocker.run_count) {
            APPEND(blocker.runs, blocker.run_count, run);
        }
        blocker.is_waivable &= is_declared(sorter->spec, gates[index]->name);
    }
    name_index_destroy(&known);
    APPEND(delivery->blockers, delivery->blocker_count, blocker);
}

static void block_injections(struct sorter *sorter)
{
    struct delivery *delivery = sorter->delivery;
    const struct gate **gates = NULL;
    size_t count = 0;
    for (size_t index = 0; index < delivery->run_count; index++) {
        const struct delivered_run *run = &delivery->runs[index];
        struct gate *gate = &delivery->injections[index];
        if (run->record->injected != NULL) {
            *gate = gate_make("injected", run->member->name, VERDICT_INCOMPLETE);
            gate->reason = pool_format(&delivery->outline.pool,
                                       "a fault (%s) was planted, so nothing in this run is "
                                       "evidence, for or against",
                                       run->record->injected);
            gate->next_step = "Run again without --inject.";
            APPEND(gates, count, gate);
        }
    }
    if (count > 0) {
        add_blocker(sorter, gates, count);
    }
}

static void block_finding(struct sorter *sorter, const struct finding *finding)
{
    const struct gate **gates[OWNED_BY(OWNER_COUNT)] = {0};
    size_t counts[OWNED_BY(OWNER_COUNT)] = {0};
    for (size_t index = 0; index < finding->gate_count; index++) {
        const struct gate *gate = finding->gates[index];
        const struct delivered_run *run = run_of(sorter, gate);
        if (run == NULL || run->record->injected == NULL) {
            unsigned owners = owners_of(gate);
            APPEND(gates[owners], counts[owners], gate);
        }
    }
    for (size_t owners = 0; owners < COUNT_OF(counts); owners++) {
        if (counts[owners] > 0) {
            add_blocker(sorter, gates[owners], counts[owners]);
        }
    }
}

static enum status find_blockers(struct delivery *delivery, struct error *error)
{
    struct spec *spec = NULL;
    TRY(spec_load(NULL, &spec, error));
    struct sorter sorter = {.delivery = delivery, .spec = spec};
    for (size_t index = 0; index < delivery->run_count; index++) {
        name_index_add(&sorter.runs, delivery->runs[index].member->name);
    }
    block_injections(&sorter);
    for (size_t index = 0; index < delivery->outline.finding_count; index++) {
        const struct finding *finding = &delivery->outline.findings[index];
        if (finding->gates[0]->verdict >= VERDICT_INCOMPLETE) {
            block_finding(&sorter, finding);
        }
    }
    name_index_destroy(&sorter.runs);
    spec_destroy(spec);
    return STATUS_OK;
}

static void append_count(struct text *text, size_t count, const char *one, const char *several)
{
    if (count > 0) {
        text_format(text, " %zu %s.", count, count == 1 ? one : several);
    }
}

static const char *describe_status(struct delivery *delivery)
{
    const struct record *record = delivery->outline.record;
    size_t counts[VERDICT_COUNT] = {0};
    for (size_t index = 0; index < delivery->blocker_count; index++) {
        const struct finding *finding = &delivery->blockers[index].finding;
        counts[finding->gates[0]->verdict] += finding->gate_count;
    }
    for (size_t index = 0; index < record->gate_count; index++) {
        enum verdict verdict = record->gates[index].verdict;
        counts[verdict] += verdict < VERDICT_INCOMPLETE;
    }
    struct text status = {0};
    if (record->verdict == VERDICT_PASS && delivery->blocker_count == 0) {
        text_append(&status, "Ready to accept, as far as these runs go.");
    } else {
        text_format(&status, "Not ready to accept: %zu blocker%s.", delivery->blocker_count,
                    delivery->blocker_count == 1 ? "" : "s");
    }
    text_append(&status, record->injected != NULL ? " A fault was INJECTED on purpose." : "");
    append_count(&status, counts[VERDICT_FAIL], "gate fails", "gates fail");
    append_count(&status, counts[VERDICT_UNREACHABLE],
                 "target is above what the hardware can do, so missing it shows no fault",
                 "targets are above what the hardware can do, so missing them shows no fault");
    append_count(&status, counts[VERDICT_INCOMPLETE], "gate is INCOMPLETE, and so has not passed",
                 "gates are INCOMPLETE, and so have not passed");
    append_count(&status, counts[VERDICT_WAIVED], "gate is waived", "gates are waived");
    append_count(&status, counts[VERDICT_WARN], "gate warns", "gates warn");
    return pool_take_text(&delivery->outline.pool, &status);
}

enum status delivery_create(const struct run_set *set, const struct record *merged,
                            const char *folder, const char *top, struct delivery *delivery,
                            struct error *error)
{
    *delivery = (struct delivery){
        .outline = outline_create(merged),
        .runs = memory_allocate(set->count, sizeof *delivery->runs),
        .run_count = set->count,
        .injections = memory_allocate(set->count, sizeof *delivery->injections),
    };
    delivery->top = pool_copy(&delivery->outline.pool, top);
    for (size_t index = 0; index < set->count; index++) {
        delivery->runs[index].member = &merged->members[index];
        delivery->runs[index].record = set->runs[index].record;
        TRY(describe_run(delivery, folder, &delivery->runs[index], error));
    }
    TRY(find_blockers(delivery, error));
    delivery->status = describe_status(delivery);
    return STATUS_OK;
}

void delivery_destroy(struct delivery *delivery)
{
    for (size_t index = 0; index < delivery->blocker_count; index++) {
        free(delivery->blockers[index].finding.gates);
        free(delivery->blockers[index].runs);
    }
    free(delivery->blockers);
    free(delivery->runs);
    free(delivery->injections);
    outline_destroy(&delivery->outline);
}

const char *delivery_owners(struct delivery *delivery, unsigned owners)
{
    struct text names = {0};
    for (unsigned owner = 0; owner < OWNER_COUNT; owner++) {
        if ((owners & OWNED_BY(owner)) != 0) {
            text_separate(&names, " and ");
            text_append(&names, owner_names[owner]);
        }
    }
    return pool_take_text(&delivery->outline.pool, &names);
}
