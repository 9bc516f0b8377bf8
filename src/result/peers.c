#include "result/peers.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/statistics.h"
#include "result/hardware.h"
#include "result/waivers.h"

#define FLEET_SUBJECT "fleet"

enum {
    FEWEST_NODES = 3, /* of two that differ, either may be the odd one */
};

/* A subject, with what decides its peers and its rules. */
struct candidate {
    const struct subject *subject;
    struct layer_stack stack;
    const struct layer *card;
    const char *model;
    size_t host;
};

struct peer {
    const struct measurement *measurement;
    const struct candidate *candidate;
    struct rule rule;
};

struct comparison {
    json_object *labels; /* all that its peers share, the model too */
    struct peer *peers;
    size_t peer_count;
    size_t node_count;
    double median;
};

struct fleet {
    struct record *record;
    struct name_index subjects;
    struct candidate *candidates;
    struct name_index keys;
    struct comparison *comparisons;
    size_t comparison_count;
    struct pool pool;
};

/* Returns how many hosts there are. A node's model is that of its GPUs. */
static size_t list_candidates(struct fleet *fleet, const struct spec *spec)
{
    const struct record *record = fleet->record;
    struct hosts *hosts = hosts_create(record, spec);
    struct name_index host_names = {0};
    fleet->candidates = memory_allocate(record->subject_count, sizeof *fleet->candidates);
    for (size_t index = 0; index < record->subject_count; index++) {
        const struct subject *subject = &record->subjects[index];
        if (string_equal(subject->kind, "group")) {
            continue;
        }
        struct hardware hardware = hosts_hardware_of(hosts, subject);
        char *host = subject_host(subject->name);
        fleet->candidates[name_index_add(&fleet->subjects, subject->name)] = (struct candidate){
            .subject = subject,
            .stack = spec_layers_for(spec, subject),
            .card = hardware.card,
            .model = string_equal(subject->kind, "node") ? hardware.model : subject->model,
            .host = name_index_add(&host_names, host),
        };
        free(host);
    }
    size_t host_count = host_names.names.count;
    name_index_destroy(&host_names);
    hosts_destroy(hosts);
    return host_count;
}

static struct rule fold_rules(const struct candidate *candidate,
                              const struct measurement *measurement)
{
    struct rule folded = {0};
    for (size_t depth = 0; depth < candidate->stack.count; depth++) {
        const struct layer *layer = candidate->stack.layers[depth];
        for (size_t index = 0; index < layer->peer_rule_count; index++) {
            if (rule_matches(&layer->peer_rules[index], measurement, candidate->card)) {
                rule_fold(&folded, &layer->peer_rules[index]);
            }
        }
    }
    return folded;
}

/* A port's peers are those of its name: one model of adapter may serve as rail and for storage. */
static json_object *shared_labels(const struct candidate *candidate, json_object *labels)
{
    struct strings keys = {0};
    JSON_FOR_EACH (label, labels) {
        strings_add(&keys, json_member_key(label));
    }
    strings_sort(&keys);
    json_object *shared = json_object_new_object();
    for (size_t index = 0; index < keys.count; index++) {
        const char *key = keys.items[index];
        if (!string_equal(key, "run") && !string_equal(key, "repeat")) {
            json_set(shared, key, json_object_get(json_get(labels, key)));
        }
    }
    strings_destroy(&keys);
    json_set_string(shared, "model", candidate->model);
    if (string_equal(candidate->subject->kind, "port")) {
        json_set_string(shared, "port", subject_short_name(candidate->subject->name));
    }
    return shared;
}

static void add_peer(struct fleet *fleet, const struct candidate *candidate,
                     const struct measurement *measurement)
{
    struct peer peer = {measurement, candidate, fold_rules(candidate, measurement)};
    if (!rule_sets_limit(&peer.rule)) {
        return;
    }
    json_object *labels = shared_labels(candidate, measurement->labels);
    char *key = string_format("%s\n%s\n%s", measurement->name, candidate->subject->kind,
                              json_to_line(labels));
    size_t position = name_index_add(&fleet->keys, key);
    if (position >= fleet->comparison_count) {
        struct comparison first = {.labels = pool_take_json(&fleet->pool, json_object_get(labels))};
        APPEND(fleet->comparisons, fleet->comparison_count, first);
    }
    APPEND(fleet->comparisons[position].peers, fleet->comparisons[position].peer_count, peer);
    free(key);
    json_object_put(labels);
}

/* By host, then subject, then as in the record. */
static int compare_peers(const void *left, const void *right)
{
    const struct peer *first = left;
    const struct peer *second = right;
    if (first->candidate->host != second->candidate->host) {
        return first->candidate->host < second->candidate->host ? -1 : 1;
    }
    if (first->candidate != second->candidate) {
        return first->candidate < second->candidate ? -1 : 1;
    }
    return (first->measurement > second->measurement) - (first->measurement < second->measurement);
}

/* The median of the subjects' medians, so that one that was run again and again counts once. */
static void find_median(struct comparison *comparison)
{
    const struct peer *peers = comparison->peers;
    size_t count = comparison->peer_count;
    qsort(comparison->peers, count, sizeof *peers, compare_peers);
    double *values = memory_allocate(count, sizeof *values);
    double *medians = memory_allocate(count, sizeof *medians);
    size_t subject_count = 0;
    for (size_t start = 0, end = 0; start < count; start = end) {
        const struct candidate *candidate = peers[start].candidate;
        for (; end < count && peers[end].candidate == candidate; end++) {
            values[end] = peers[end].measurement->value;
        }
        medians[subject_count++] = statistics_summarize(values + start, end - start).median;
        comparison->node_count += start == 0 || peers[start - 1].candidate->host != candidate->host;
    }
    comparison->median = statistics_summarize(medians, subject_count).median;
    free(medians);
    free(values);
}

static bool is_within_one_run(const struct comparison *comparison)
{
    const char *run = json_get_string(comparison->peers[0].measurement->labels, "run");
    for (size_t index = 1; run != NULL && index < comparison->peer_count; index++) {
        if (!string_equal(run,
                          json_get_string(comparison->peers[index].measurement->labels, "run"))) {
            return false;
        }
    }
    return run != NULL;
}

static double limit_of(struct bound bound, double median)
{
    return bound_is_limit(bound) ? median * bound.value / 100 : NAN;
}

static struct gate gate_of(struct fleet *fleet, const struct comparison *comparison,
                           const struct peer *peer)
{
    const struct measurement *measurement = peer->measurement;
    const char *name = pool_format(&fleet->pool, PEER_GATE_PREFIX "%s", measurement->name);
    struct gate gate = gate_make(name, measurement->subject, VERDICT_PASS);
    gate.labels = measurement->labels;
    gate.value = measurement->value;
    gate.unit = measurement->unit;
    gate.minimum = limit_of(peer->rule.minimum, comparison->median);
    gate.maximum = limit_of(peer->rule.maximum, comparison->median);
    gate.source = peer->rule.source != NULL ? peer->rule.source : "";
    return gate;
}

/* Hardware of no known model may not be alike, so it can only warn. */
static void add_outlier(struct fleet *fleet, const struct comparison *comparison,
                        const struct peer *peer)
{
    struct gate gate = gate_of(fleet, comparison, peer);
    bool only_warns =
        string_equal(peer->rule.severity, "warn") || json_get(comparison->labels, "model") == NULL;
    bool is_low = gate.value < gate.minimum;
    double share = 100 * gate.value / comparison->median;
    double limit = is_low ? peer->rule.minimum.value : peer->rule.maximum.value;
    gate.verdict = only_warns ? VERDICT_WARN : VERDICT_FAIL;
    gate.reason =
        pool_format(&fleet->pool, "%s %s is %s%% of the median %s of %zu nodes, and the %s is %g%%",
                    number_show(gate.value).text, gate.unit, number_show_beside(share, limit).text,
                    number_show(comparison->median).text, comparison->node_count,
                    is_low ? "minimum" : "maximum", limit);
    gate.cause = peer->rule.cause;
    gate.next_step = peer->rule.next_step;
    record_add_gate(fleet->record, &gate);
}

static void judge_comparison(struct fleet *fleet, const struct comparison *comparison)
{
    size_t earlier_count = fleet->record->gate_count;
    const struct peer *lowest = &comparison->peers[0];
    for (size_t index = 0; index < comparison->peer_count; index++) {
        const struct peer *peer = &comparison->peers[index];
        double value = peer->measurement->value;
        lowest = value < lowest->measurement->value ? peer : lowest;
        if (value < limit_of(peer->rule.minimum, comparison->median) ||
            value > limit_of(peer->rule.maximum, comparison->median)) {
            add_outlier(fleet, comparison, peer);
        }
    }
    if (fleet->record->gate_count == earlier_count) {
        struct gate gate = gate_of(fleet, comparison, lowest);
        gate.reason = pool_format(
            &fleet->pool, "%zu nodes agree: the lowest, %s, has %.1f%% of the median %s",
            comparison->node_count, gate.subject, 100 * gate.value / comparison->median,
            number_show(comparison->median).text);
        gate.subject = FLEET_SUBJECT;
        gate.labels = comparison->labels;
        record_add_gate(fleet->record, &gate);
    }
}

void peers_judge(struct record *record, const struct spec *spec)
{
    struct fleet fleet = {.record = record};
    size_t first_gate = record->gate_count;
    bool has_peers = list_candidates(&fleet, spec) >= FEWEST_NODES;
    for (size_t index = 0; has_peers && index < record->measurement_count; index++) {
        const struct measurement *measurement = &record->measurements[index];
        size_t position = name_index_find(&fleet.subjects, measurement->subject);
        if (position != NAME_ABSENT && measurement->absence == ABSENCE_NONE) {
            add_peer(&fleet, &fleet.candidates[position], measurement);
        }
    }
    for (size_t index = 0; index < fleet.comparison_count; index++) {
        struct comparison *comparison = &fleet.comparisons[index];
        find_median(comparison);
        if (comparison->node_count >= FEWEST_NODES && comparison->median > 0 &&
            !is_within_one_run(comparison)) {
            judge_comparison(&fleet, comparison);
        }
        free(comparison->peers);
    }
    if (record->member_count > 0 && spec->site != NULL) {
        free(waivers_apply(spec->site, record, first_gate));
    }
    free(fleet.comparisons);
    free(fleet.candidates);
    name_index_destroy(&fleet.keys);
    name_index_destroy(&fleet.subjects);
    pool_destroy(&fleet.pool);
}
