#include "result/judge.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "result/cases.h"
#include "result/ceiling_gates.h"
#include "result/check_gates.h"
#include "result/gate.h"
#include "result/locate.h"
#include "result/peers.h"
#include "result/plan.h"
#include "result/site_gates.h"
#include "result/waivers.h"

struct judge {
    struct record *record;
    const struct spec *spec;
    const struct hosts *hosts;
    const struct measurement **sorted;  /* by subject, and in the record's order within one */
    const struct measurement **by_name; /* by subject too, and by name within one */
    struct name_index completed;        /* checks, as "NAME SUBJECT" */
    struct pool pool;
};

static int compare_by_subject(const void *left, const void *right)
{
    const struct measurement *first = *(const struct measurement *const *)left;
    const struct measurement *second = *(const struct measurement *const *)right;
    int order = strcmp(first->subject, second->subject);
    return order != 0 ? order : (first > second) - (first < second);
}

static int compare_by_subject_and_name(const void *left, const void *right)
{
    const struct measurement *first = *(const struct measurement *const *)left;
    const struct measurement *second = *(const struct measurement *const *)right;
    int order =
        string_equal(first->subject, second->subject) ? strcmp(first->name, second->name) : 0;
    return order != 0 ? order : compare_by_subject(left, right);
}

static const struct measurement **sort_measurements(const struct record *record,
                                                    int (*compare)(const void *, const void *))
{
    const struct measurement **sorted =
        memory_allocate(record->measurement_count, sizeof(struct measurement *));
    for (size_t index = 0; index < record->measurement_count; index++) {
        sorted[index] = &record->measurements[index];
    }
    qsort(sorted, record->measurement_count, sizeof(struct measurement *), compare);
    return sorted;
}

static struct scope scope_of(struct judge *judge, const struct subject *subject)
{
    size_t count = judge->record->measurement_count;
    size_t start = 0;
    size_t end = count;
    while (start < end) {
        size_t middle = start + (end - start) / 2;
        if (strcmp(judge->sorted[middle]->subject, subject->name) < 0) {
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    while (end < count && string_equal(judge->sorted[end]->subject, subject->name)) {
        end++;
    }
    return (struct scope){
        .stack = spec_layers_for(judge->spec, subject),
        .fabric = &judge->spec->fabric,
        .hardware = hosts_hardware_of(judge->hosts, subject),
        .measurements = judge->sorted + start,
        .by_name = judge->by_name + start,
        .measurement_count = end - start,
        .pool = &judge->pool,
    };
}

/* On the subject, or on its node. */
static bool has_completed(struct judge *judge, const char *check, const char *subject)
{
    int host_length = (int)strcspn(subject, "/");
    const char *own = pool_format(&judge->pool, "%s %s", check, subject);
    const char *nodes = pool_format(&judge->pool, "%s %.*s", check, host_length, subject);
    return name_index_find(&judge->completed, own) != NAME_ABSENT ||
           name_index_find(&judge->completed, nodes) != NAME_ABSENT;
}

/* A check that did not end has a gate of its own, which stands for all that it left out. */
static void judge_silence(struct judge *judge, const struct scope *scope, const char *subject,
                          const struct declaration *declaration)
{
    if (declaration->check == NULL || scope_has(scope, declaration->name) ||
        !has_completed(judge, declaration->check, subject)) {
        return;
    }
    struct measurement missing = {
        .name = declaration->name,
        .subject = subject,
        .value = NAN,
        .absence = ABSENCE_NOT_APPLICABLE,
    };
    struct gate gate;
    if (gate_evaluate(scope, &missing, &gate)) {
        gate.verdict = VERDICT_INCOMPLETE;
        gate.reason =
            pool_format(&judge->pool, "the %s check did not measure it", declaration->check);
        gate.next_step = "Make sure that the device can be used, and run again.";
        record_add_gate(judge->record, &gate);
    }
}

static void judge_subject(struct judge *judge, const struct subject *subject)
{
    struct scope scope = scope_of(judge, subject);
    for (size_t index = 0; index < scope.measurement_count; index++) {
        struct gate gate;
        if (gate_evaluate(&scope, scope.measurements[index], &gate)) {
            record_add_gate(judge->record, &gate);
        }
    }
    for (size_t depth = 0; depth < scope.stack.count; depth++) {
        const struct layer *layer = scope.stack.layers[depth];
        for (size_t index = 0; index < layer->declaration_count; index++) {
            judge_silence(judge, &scope, subject->name, &layer->declarations[index]);
        }
    }
    pool_destroy(&judge->pool);
}

static void judge_subjects(struct record *record, const struct spec *spec,
                           const struct hosts *hosts)
{
    struct judge judge = {.record = record, .spec = spec, .hosts = hosts};
    judge.sorted = sort_measurements(record, compare_by_subject);
    judge.by_name = sort_measurements(record, compare_by_subject_and_name);
    for (size_t index = 0; index < record->check_count; index++) {
        const struct check *check = &record->checks[index];
        if (check->status == CHECK_COMPLETED) {
            name_index_add(&judge.completed,
                           pool_format(&judge.pool, "%s %s", check->name, check->subject));
        }
    }
    for (size_t index = 0; index < record->subject_count; index++) {
        judge_subject(&judge, &record->subjects[index]);
    }
    name_index_destroy(&judge.completed);
    free(judge.sorted);
    free(judge.by_name);
    pool_destroy(&judge.pool);
}

/* Rules are chosen by a subject's kind, so the measurements of one that is not listed would escape
 * them all. */
static void judge_unlisted(struct record *record)
{
    struct name_index subjects = {0};
    for (size_t index = 0; index < record->subject_count; index++) {
        name_index_add(&subjects, record->subjects[index].name);
    }
    for (size_t index = 0; index < record->measurement_count; index++) {
        const char *subject = record->measurements[index].subject;
        if (name_index_find(&subjects, subject) == NAME_ABSENT) {
            name_index_add(&subjects, subject);
            struct gate gate = gate_make("subject", subject, VERDICT_INCOMPLETE);
            gate.reason = "it has measurements, and is not among the run's subjects to be judged";
            gate.source = "assay: what was not judged never passes";
            gate.next_step = "Use the original result, or run again.";
            record_add_gate(record, &gate);
        }
    }
    name_index_destroy(&subjects);
}

static void judge_run(struct record *record, const struct spec *spec, const char *folder)
{
    struct hosts *hosts = hosts_create(record, spec);
    ceilings_derive(record, hosts);
    site_judge_models(record, spec);
    judge_subjects(record, spec, hosts);
    judge_unlisted(record);
    site_judge_unmeasured(record, spec);
    cases_judge_unmeasured(record, spec, hosts);
    hosts_judge_rails(hosts, record);
    ceilings_judge(record);
    locate_faults(record, spec, folder);
    peers_judge(record, spec);
    hosts_destroy(hosts);
}

static void apply_waivers(struct record *record, const struct layer *site)
{
    bool *is_used = waivers_apply(site, record, 0);
    for (size_t index = 0; index < site->waiver_count; index++) {
        const struct waiver *waiver = &site->waivers[index];
        /* A node's peers may come only when its run is merged with theirs. */
        bool is_for_peers = string_starts_with(waiver->selector.name, PEER_GATE_PREFIX);
        if (!is_used[index] && !plan_is_in(record) && !is_for_peers) {
            char *note = string_format("The waiver of %s lifted nothing in this run.",
                                       waiver->selector.name);
            strings_add(&record->judge_notes, note);
            free(note);
        }
    }
    free(is_used);
}

static void judge_injection(struct record *record)
{
    if (record->injected != NULL && record_conclude(record) == VERDICT_PASS) {
        struct gate gate = gate_make("injected", record->subjects[0].name, VERDICT_INCOMPLETE);
        gate.reason = "a fault was planted, and no gate that is in force caught it";
        gate.source = "assay: a run with a planted fault accepts nothing";
        gate.next_step = "Run again without --inject.";
        record_add_gate(record, &gate);
    }
}

void record_judge(struct record *record, const struct spec *spec, const char *folder)
{
    record->gate_count = 0;
    strings_destroy(&record->judge_notes);
    if (spec->is_site_empty) { /* as a failed copy leaves it */
        strings_add(&record->judge_notes,
                    "The site's spec is empty, so only the built-in limits were applied.");
    }
    checks_judge(record);
    if (plan_is_in(record)) {
        plan_judge(record, spec);
    } else {
        judge_run(record, spec, folder);
    }
    if (spec->site != NULL) {
        apply_waivers(record, spec->site);
    }
    judge_injection(record);
    record->verdict = record_conclude(record);
}
