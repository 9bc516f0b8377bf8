#include "report/outline.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "result/name_index.h"
#include "result/size.h"

#define LARGEST_EXACT_NUMBER 0x1p53

const enum verdict verdicts_worst_first[VERDICT_COUNT] = {
    VERDICT_FAIL,   VERDICT_UNREACHABLE, VERDICT_INCOMPLETE,    VERDICT_WARN,
    VERDICT_WAIVED, VERDICT_PASS,        VERDICT_NOT_APPLICABLE};

const char *outline_labels(struct outline *outline, json_object *labels)
{
    json_object *others = json_object_new_object();
    json_merge(others, labels);
    json_object_object_del(others, "run"); /* it goes with the subject */
    struct text description = {0};
    double nodes = json_get_number(labels, "nodes");
    double gpus = json_get_number(labels, "gpus_per_node");
    if (!isnan(nodes) && !isnan(gpus)) {
        text_format(&description, "%sx%s", number_show(nodes).text, number_show(gpus).text);
        json_object_object_del(others, "nodes");
        json_object_object_del(others, "gpus_per_node");
    }
    double size = json_get_number(labels, "size");
    if (size >= 0 && size <= LARGEST_EXACT_NUMBER) {
        text_separate(&description, ", ");
        text_append(&description, size_show((uint64_t)size).text);
        json_object_object_del(others, "size");
    }
    if (json_first_member(others) != NULL) {
        text_separate(&description, ", ");
        labels_describe(others, &description);
    }
    json_object_put(others);
    return pool_take_text(&outline->pool, &description);
}

const char *outline_name(struct outline *outline, const char *name, json_object *labels)
{
    const char *shown = labels != NULL ? outline_labels(outline, labels) : "";
    return *shown != '\0' ? pool_format(&outline->pool, "%s [%s]", name, shown) : name;
}

const char *outline_subject(struct outline *outline, const char *subject, const char *run)
{
    const char *name = outline->node_count == 1 ? subject_short_name(subject) : subject;
    return run != NULL && outline->names_runs ? pool_format(&outline->pool, "%s (%s)", name, run)
                                              : name;
}

const char *outline_gate_subject(struct outline *outline, const struct gate *gate)
{
    return outline_subject(outline, gate->subject, json_get_string(gate->labels, "run"));
}

const char *outline_range(struct outline *outline, struct summary summary)
{
    struct shown_number lowest = number_show(summary.minimum);
    struct shown_number highest = number_show(summary.maximum);
    if (string_equal(lowest.text, highest.text)) {
        return pool_copy(&outline->pool, lowest.text);
    }
    return pool_format(&outline->pool, "%s to %s", lowest.text, highest.text);
}

const char *outline_list(struct outline *outline, const struct strings *names, size_t most)
{
    struct text list = {0};
    for (size_t index = 0; index < names->count && index < most; index++) {
        text_separate(&list, ", ");
        text_append(&list, names->items[index]);
    }
    if (names->count > most) {
        text_format(&list, " and %zu more", names->count - most);
    }
    return pool_take_text(&outline->pool, &list);
}

static int compare_standings(const void *left, const void *right)
{
    const struct standing *first = left;
    const struct standing *second = right;
    int order = (int)second->worst - (int)first->worst;
    return order != 0 ? order : strverscmp(first->node, second->node);
}

static void add_to_standing(struct standing *standing, const struct gate *gate)
{
    standing->gate_count++;
    if (gate->verdict < VERDICT_WAIVED) {
        return;
    }
    standing->worst = gate->verdict > standing->worst ? gate->verdict : standing->worst;
    if (!strings_contain(&standing->troubles, gate->name)) {
        strings_add(&standing->troubles, gate->name);
    }
}

static void gather_nodes(struct outline *outline)
{
    const struct record *record = outline->record;
    struct name_index positions = {0};
    for (size_t index = 0; index < record->subject_count; index++) {
        const struct subject *subject = &record->subjects[index];
        if (string_equal(subject->kind, "node") &&
            name_index_add(&positions, subject->name) == outline->node_count) {
            APPEND(outline->nodes, outline->node_count, (struct standing){.node = subject->name});
        }
    }
    for (size_t index = 0; index < record->gate_count; index++) {
        const struct gate *gate = &record->gates[index];
        char *node = string_format("%.*s", (int)strcspn(gate->subject, "/"), gate->subject);
        size_t position = name_index_find(&positions, node);
        if (position < outline->node_count) {
            add_to_standing(&outline->nodes[position], gate);
        }
        free(node);
    }
    if (outline->node_count > 1) {
        qsort(outline->nodes, outline->node_count, sizeof *outline->nodes, compare_standings);
    }
    name_index_destroy(&positions);
    size_t appearances = 0;
    JSON_FOR_EACH (run, json_get(record->environment, "runs")) {
        appearances += json_length(json_get(json_member_value(run), "hosts"));
    }
    outline->names_runs = appearances > outline->node_count;
}

static void make_title(struct outline *outline)
{
    const struct record *record = outline->record;
    json_object *counts = json_object_new_object(); /* by model */
    for (size_t index = 0; index < record->subject_count; index++) {
        const struct subject *subject = &record->subjects[index];
        bool is_device = string_equal(subject->kind, "gpu") || string_equal(subject->kind, "cpu");
        if (is_device && subject->model != NULL) {
            json_set_number(counts, subject->model,
                            fmax(json_get_number(counts, subject->model), 0) + 1);
        }
    }
    struct text title = {0};
    if (outline->node_count > 1) {
        text_format(&title, "%zu nodes", outline->node_count);
    } else if (outline->node_count == 1) {
        text_append(&title, outline->nodes[0].node);
    } else {
        text_append(&title, record->subject_count > 0 ? record->subjects[0].name : "no subject");
    }
    const char *separator = ": ";
    JSON_FOR_EACH (model, counts) {
        text_format(&title, "%s%g x %s", separator, json_number(json_member_value(model)),
                    json_member_key(model));
        separator = ", ";
    }
    json_object_put(counts);
    outline->title = pool_take_text(&outline->pool, &title);
}

static void count_gates(struct outline *outline)
{
    size_t counts[VERDICT_COUNT] = {0};
    for (size_t index = 0; index < outline->record->gate_count; index++) {
        counts[outline->record->gates[index].verdict]++;
    }
    struct text text = {0};
    for (size_t index = 0; index < VERDICT_COUNT; index++) {
        enum verdict verdict = verdicts_worst_first[index];
        if (counts[verdict] > 0) {
            text_separate(&text, ", ");
            text_format(&text, "%zu %s", counts[verdict],
                        verdict == VERDICT_NOT_APPLICABLE ? "not applicable"
                                                          : verdict_names[verdict]);
        }
    }
    text_append(&text, text.length == 0 ? "none" : "");
    outline->gate_counts = pool_take_text(&outline->pool, &text);
}

static bool has_gate_with(const struct record *record, enum verdict verdict)
{
    for (size_t index = 0; index < record->gate_count; index++) {
        if (record->gates[index].verdict == verdict) {
            return true;
        }
    }
    return false;
}

static void gather_cautions(struct outline *outline)
{
    const struct record *record = outline->record;
    struct pool *pool = &outline->pool;
    if (record->injected != NULL) {
        strings_add(&outline->cautions,
                    pool_format(pool,
                                "INJECTED FAULT (%s): this shows the checks at work, and says "
                                "nothing of the hardware.",
                                record->injected));
    }
    if (has_gate_with(record, VERDICT_UNREACHABLE) && !has_gate_with(record, VERDICT_FAIL)) {
        strings_add(&outline->cautions,
                    "It fails only on targets that are above what this hardware can do.");
    }
    struct strings skipped = {0};
    for (size_t index = 0; index < record->check_count; index++) {
        const struct check *check = &record->checks[index];
        if (check->status == CHECK_SKIPPED && !strings_contain(&skipped, check->name)) {
            strings_add(&skipped, check->name);
        }
    }
    if (skipped.count > 0) {
        strings_add(&outline->cautions,
                    pool_format(pool, "Skipped, so not covered by the verdict: %s.",
                                outline_list(outline, &skipped, skipped.count)));
    }
    for (size_t index = 0; index < record->notes.count; index++) {
        strings_add(&outline->cautions, record->notes.items[index]);
    }
    for (size_t index = 0; index < record->judge_notes.count; index++) {
        strings_add(&outline->cautions, record->judge_notes.items[index]);
    }
    strings_destroy(&skipped);
}

struct outline outline_create(const struct record *record)
{
    struct outline outline = {.record = record};
    gather_nodes(&outline);
    make_title(&outline);
    count_gates(&outline);
    outline_gather_findings(&outline);
    outline_gather_figures(&outline);
    gather_cautions(&outline);
    return outline;
}

void outline_destroy(struct outline *outline)
{
    for (size_t index = 0; index < outline->node_count; index++) {
        strings_destroy(&outline->nodes[index].troubles);
    }
    for (size_t index = 0; index < outline->finding_count; index++) {
        free(outline->findings[index].gates);
    }
    for (size_t index = 0; index < outline->figure_count; index++) {
        free(outline->figures[index].points);
    }
    free(outline->nodes);
    free(outline->findings);
    free(outline->figures);
    strings_destroy(&outline->cautions);
    pool_destroy(&outline->pool);
}
