#include "result/gate.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "result/ceiling_gates.h"

/* Every matching rule, folded into one. */
struct threshold {
    struct rule rule;
    bool is_sites;        /* the site's spec sets a limit on it */
    bool site_demands_it; /* the site's spec sets a minimum on this very name */
};

/* A number to compare with, and where it came from. NaN if it cannot be had. */
struct figure {
    double value;
    const char *source;
    bool is_published;
};

static const char *later(const char *earlier, const char *stated)
{
    return stated != NULL ? stated : earlier;
}

static bool differ_in_size_alone(const struct measurement *left, const struct measurement *right)
{
    static const char *const keys[] = {"nodes", "gpus_per_node", "variant", "device"};
    bool is_alike = string_equal(left->name, right->name);
    for (size_t index = 0; is_alike && index < COUNT_OF(keys); index++) {
        is_alike = json_object_equal(json_get(left->labels, keys[index]),
                                     json_get(right->labels, keys[index]));
    }
    return is_alike;
}

/* The first place in `by_name` whose name is not before this one. */
static size_t place_of(const struct scope *scope, const char *name)
{
    size_t start = 0;
    for (size_t end = scope->measurement_count; start < end;) {
        size_t middle = start + (end - start) / 2;
        if (strcmp(scope->by_name[middle]->name, name) < 0) {
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    return start;
}

static bool is_named(const struct scope *scope, size_t place, const char *name)
{
    return place < scope->measurement_count && string_equal(scope->by_name[place]->name, name);
}

bool scope_has(const struct scope *scope, const char *name)
{
    return is_named(scope, place_of(scope, name), name);
}

static bool has_largest_size(const struct scope *scope, const struct measurement *measurement)
{
    double size = json_get_number(measurement->labels, "size");
    const char *name = measurement->name;
    for (size_t place = place_of(scope, name); is_named(scope, place, name); place++) {
        const struct measurement *other = scope->by_name[place];
        if (other->absence == ABSENCE_NONE && differ_in_size_alone(other, measurement) &&
            json_get_number(other->labels, "size") > size) {
            return false;
        }
    }
    return true;
}

/* Of the cases that match, the one that states most holds, and of equals the later. */
static void fold_cases(const struct scope *scope, const struct measurement *measurement,
                       struct threshold *threshold)
{
    int most_stated = 0;
    for (size_t index = 0; index < scope->fabric->case_count; index++) {
        const struct fabric_case *item = &scope->fabric->cases[index];
        int stated = (item->nodes > 0) + (item->gpus_per_node > 0) + (item->size_bytes > 0);
        if (stated >= most_stated &&
            fabric_case_matches(item, measurement->name, measurement->labels) &&
            (item->size_bytes > 0 || has_largest_size(scope, measurement))) {
            rule_fold(&threshold->rule,
                      &(struct rule){.minimum = item->minimum, .source = item->source});
            threshold->is_sites = true;
            most_stated = stated;
        }
    }
}

static struct threshold fold_rules(const struct scope *scope, const struct measurement *measurement)
{
    struct threshold threshold = {0};
    for (size_t depth = 0; depth < scope->stack.count; depth++) {
        const struct layer *layer = scope->stack.layers[depth];
        for (size_t index = 0; index < layer->rule_count; index++) {
            const struct rule *rule = &layer->rules[index];
            if (rule_matches(rule, measurement, scope->hardware.card)) {
                rule_fold(&threshold.rule, rule);
                threshold.is_sites |= layer->is_site && rule_sets_limit(rule);
                threshold.site_demands_it |= layer->is_site && bound_is_limit(rule->minimum) &&
                                             string_equal(rule->selector.name, measurement->name);
            }
        }
    }
    if (measurement->absence == ABSENCE_NONE) {
        fold_cases(scope, measurement, &threshold);
    }
    return threshold;
}

const struct measurement *scope_find(const struct scope *scope, const char *name,
                                     json_object *labels)
{
    const struct measurement *unlabelled = NULL;
    for (size_t place = place_of(scope, name); is_named(scope, place, name); place++) {
        const struct measurement *measurement = scope->by_name[place];
        if (json_object_equal(measurement->labels, labels)) {
            return measurement;
        }
        if (measurement->labels == NULL) {
            unlabelled = measurement;
        }
    }
    return unlabelled;
}

/* Whether `name` is `prefix`, or `prefix` and more dotted parts. */
static bool is_below(const char *name, const char *prefix)
{
    size_t length = strlen(prefix);
    return string_starts_with(name, prefix) && (name[length] == '\0' || name[length] == '.');
}

/* What the network allows: a collective's ceiling, or a port's rate. */
static struct figure find_network_peak(const struct scope *scope,
                                       const struct measurement *measurement)
{
    const char *collective = ceiling_collective_of(measurement->name);
    if (collective != NULL) {
        struct cluster cluster = hardware_cluster_for(&scope->hardware, measurement->labels);
        return (struct figure){ceiling_of(collective, &cluster).busbw, NULL, false};
    }
    bool is_rdma_bandwidth = string_starts_with(measurement->name, "rdma.") &&
                             string_ends_with(measurement->name, ".bandwidth");
    const struct measurement *rate =
        is_rdma_bandwidth ? scope_find(scope, "port.rate", NULL) : NULL;
    if (rate != NULL && rate->value > 0) {
        return (struct figure){rate->value, "the port's line rate", false};
    }
    return (struct figure){NAN, NULL, false};
}

/* Of those that the device's attributes give for this name, the record's last; NULL if none. */
static const struct measurement *find_derived_peak(const struct scope *scope, const char *name)
{
    const struct measurement *last = NULL;
    for (size_t place = place_of(scope, "peak."); place < scope->measurement_count; place++) {
        const struct measurement *peak = scope->by_name[place];
        if (!string_starts_with(peak->name, "peak.")) {
            break;
        }
        if (peak->absence == ABSENCE_NONE && is_below(name, peak->name + strlen("peak.")) &&
            (last == NULL || peak > last)) {
            last = peak;
        }
    }
    return last;
}

/* A spec's peak if there is one, else one that follows from the hardware's attributes. */
static struct figure find_peak(const struct scope *scope, const struct measurement *measurement)
{
    struct figure peak = find_network_peak(scope, measurement);
    if (!isnan(peak.value)) {
        return peak;
    }
    for (size_t depth = 0; depth < scope->stack.count; depth++) {
        const struct layer *layer = scope->stack.layers[depth];
        for (size_t index = 0; index < layer->peak_count; index++) {
            if (is_below(measurement->name, layer->peaks[index].name)) {
                peak = (struct figure){layer->peaks[index].value, layer->peaks[index].source, true};
            }
        }
    }
    const struct measurement *derived = find_derived_peak(scope, measurement->name);
    if (!peak.is_published && derived != NULL) {
        peak.value = derived->value;
        peak.source = pool_format(scope->pool, "derived from the device's attributes: %s",
                                  later("", derived->detail));
    }
    return peak;
}

/* `source` is the arithmetic of a share, ready to follow the number; "" for a plain number. */
static struct figure resolve(const struct scope *scope, const struct measurement *measurement,
                             struct bound bound, struct figure peak)
{
    if (bound.kind != BOUND_SHARE) {
        return (struct figure){bound.kind == BOUND_NUMBER ? bound.value : NAN, "", false};
    }
    double whole = peak.value;
    if (!bound_is_of_peak(bound)) {
        const struct measurement *reference =
            scope_find(scope, bound.reference, measurement->labels);
        whole = reference != NULL ? reference->value : NAN;
    }
    const char *arithmetic = pool_format(scope->pool, " (%g%% of %s %s)", bound.value,
                                         bound.reference, number_show(whole).text);
    return (struct figure){whole * bound.value / 100, arithmetic, false};
}

/* A unit that counts things is a plural noun: "errors", "recoveries", "processes". */
static const char *singular(const struct scope *scope, const char *unit)
{
    static const char *const endings[][2] = {{"ies", "y"}, {"sses", "ss"}, {"s", ""}};
    bool is_noun = strlen(unit) > strlen("us") && strchr(unit, '/') == NULL;
    for (size_t index = 0; is_noun && index < COUNT_OF(endings); index++) {
        if (string_ends_with(unit, endings[index][0])) {
            int stem_length = (int)(strlen(unit) - strlen(endings[index][0]));
            return pool_format(scope->pool, "%.*s%s", stem_length, unit, endings[index][1]);
        }
    }
    return unit;
}

static const char *quantity(const struct scope *scope, double value, double beside,
                            const char *unit)
{
    const char *gap = *unit != '\0' && !string_equal(unit, "%") ? " " : "";
    return pool_format(scope->pool, "%s%s%s", number_show_beside(value, beside).text, gap,
                       value == 1 ? singular(scope, unit) : unit);
}

static void judge_unreadable(const struct rule *rule, struct gate *gate, const char *reason)
{
    gate->verdict = string_equal(rule->if_unreadable, "warn") ? VERDICT_WARN : VERDICT_INCOMPLETE;
    gate->reason = reason;
    gate->cause = "This platform, driver or user cannot read it, so nothing is known either way.";
    gate->next_step = "Run again as root on the host itself, or check it another way.";
}

static void judge_unreachable(struct gate *gate, const char *reason)
{
    gate->verdict = VERDICT_UNREACHABLE;
    gate->reason = reason;
    gate->cause = "Either the target or the delivered hardware is wrong: no healthy part of this "
                  "kind can meet it.";
    gate->next_step = string_starts_with(gate->name, "gemm.")
                          ? "Compare the inventory with the order; then revise the target (a "
                            "sparse figure is twice the dense one) or have the hardware replaced."
                          : "Compare the inventory with the order; then revise the target or have "
                            "the hardware replaced.";
}

static void judge_absent(const struct scope *scope, const struct measurement *measurement,
                         const struct threshold *threshold, struct figure peak, struct gate *gate)
{
    const char *detail = later(absence_names[measurement->absence], measurement->detail);
    bool is_unsupported = measurement->absence == ABSENCE_UNSUPPORTED;
    if (measurement->absence == ABSENCE_UNREADABLE) {
        judge_unreadable(&threshold->rule, gate, pool_format(scope->pool, "not read: %s", detail));
    } else if (is_unsupported && peak.is_published && peak.value > 0) {
        gate->verdict = VERDICT_INCOMPLETE;
        gate->reason = pool_format(scope->pool, "not run, though this card can do it: %s", detail);
        gate->cause = "The installed libraries do not match the card.";
        gate->next_step = "Update the driver and CUDA libraries, and run again.";
    } else if (is_unsupported && threshold->site_demands_it) {
        judge_unreachable(gate, pool_format(scope->pool, "the spec asks for it, but %s", detail));
    } else if (threshold->site_demands_it) {
        gate->verdict = VERDICT_INCOMPLETE;
        gate->reason = pool_format(scope->pool, "the spec asks for it, but %s", detail);
        gate->next_step = "Run it on hardware that has it, or take the limit out of the spec.";
    } else {
        gate->verdict = VERDICT_NOT_APPLICABLE;
        gate->reason = detail;
    }
}

static const char *describe_comparison(const struct scope *scope, const struct gate *gate,
                                       struct figure minimum, struct figure maximum)
{
    bool is_low = gate->value < minimum.value;
    bool is_high = gate->value > maximum.value;
    bool shows_minimum = is_low || (!is_high && !isnan(minimum.value));
    struct figure limit = shows_minimum ? minimum : maximum;
    const char *relation = shows_minimum ? "meets the minimum" : "is within the maximum";
    if (minimum.value == maximum.value) {
        relation = is_low || is_high ? "is not the expected" : "is the expected";
    } else if (is_low || is_high) {
        relation = is_low ? "is below the minimum" : "is above the maximum";
    }
    return pool_format(scope->pool, "%s %s %s%s",
                       quantity(scope, gate->value, limit.value, gate->unit), relation,
                       quantity(scope, limit.value, gate->value, gate->unit), limit.source);
}

static const char *describe_excess(const struct scope *scope, const struct gate *gate,
                                   struct figure peak)
{
    return pool_format(scope->pool, "the minimum %s is %.0f%% of the peak %s (%s); measured %s",
                       quantity(scope, gate->minimum, peak.value, gate->unit),
                       100 * gate->minimum / peak.value,
                       quantity(scope, peak.value, gate->minimum, gate->unit), peak.source,
                       quantity(scope, gate->value, gate->minimum, gate->unit));
}

/* Shows a collective against its ceiling. A ceiling that the measurement exceeds proves nothing. */
static void add_ceiling(const struct scope *scope, const struct measurement *measurement,
                        struct gate *gate)
{
    const char *collective = ceiling_collective_of(measurement->name);
    struct cluster cluster = hardware_cluster_for(&scope->hardware, measurement->labels);
    double ceiling = ceiling_of(collective, &cluster).busbw;
    if (gate->minimum > ceiling && gate->value <= ceiling) {
        ceiling_mark_unreachable(&scope->hardware, collective, &cluster, scope->pool, gate);
    } else if (!isnan(ceiling)) {
        gate->reason =
            pool_format(scope->pool, "%s; it is %.0f%% of the ceiling %s GB/s", gate->reason,
                        100 * gate->value / ceiling, number_show(ceiling).text);
    }
}

/* A log need not say what a built-in limit is a share of, and is no less whole for that. */
static void judge_unknown_limit(const struct scope *scope, const struct measurement *measurement,
                                const struct threshold *threshold, struct bound bound,
                                struct gate *gate)
{
    bool is_excused = string_equal(threshold->rule.if_unreadable, "warn") ||
                      (measurement->origin == ORIGIN_IMPORTED && !threshold->is_sites);
    gate->verdict = is_excused ? VERDICT_WARN : VERDICT_INCOMPLETE;
    gate->reason =
        pool_format(scope->pool, "its limit is a share of %s, which is unknown", bound.reference);
    gate->cause = "The run does not say what the hardware should do, so the figure is not judged.";
    gate->next_step =
        string_equal(bound.reference, "port.rate")
            ? "Import ibstat's output from the same host too, or state the limit in a site spec."
            : "State the limit as a number, or the peak or the rails, in a site spec.";
}

static void judge_value(const struct scope *scope, const struct measurement *measurement,
                        const struct threshold *threshold, struct figure peak, struct gate *gate)
{
    const struct rule *rule = &threshold->rule;
    struct figure minimum = resolve(scope, measurement, rule->minimum, peak);
    struct figure maximum = resolve(scope, measurement, rule->maximum, peak);
    gate->minimum = minimum.value;
    gate->maximum = maximum.value;
    bool lacks_minimum = bound_is_limit(rule->minimum) && isnan(minimum.value);
    bool has_ceiling = ceiling_collective_of(measurement->name) != NULL && peak.source == NULL;
    if (!has_ceiling && gate->value < minimum.value && minimum.value > peak.value) {
        judge_unreachable(gate, describe_excess(scope, gate, peak));
    } else if (gate->value < minimum.value || gate->value > maximum.value) {
        gate->verdict = string_equal(rule->severity, "warn") ? VERDICT_WARN : VERDICT_FAIL;
        gate->reason = describe_comparison(scope, gate, minimum, maximum);
        if (measurement->detail != NULL) {
            gate->reason = pool_format(scope->pool, "%s: %s", gate->reason, measurement->detail);
        }
        gate->cause = rule->cause;
        gate->next_step = rule->next_step;
    } else if (lacks_minimum || (bound_is_limit(rule->maximum) && isnan(maximum.value))) {
        judge_unknown_limit(scope, measurement, threshold,
                            lacks_minimum ? rule->minimum : rule->maximum, gate);
    } else {
        gate->reason = describe_comparison(scope, gate, minimum, maximum);
    }
    if (has_ceiling) {
        add_ceiling(scope, measurement, gate);
    }
}

bool gate_evaluate(const struct scope *scope, const struct measurement *measurement,
                   struct gate *gate)
{
    struct threshold threshold = fold_rules(scope, measurement);
    const struct rule *rule = &threshold.rule;
    if (!rule_sets_limit(rule)) {
        return false;
    }
    struct figure peak = find_peak(scope, measurement);
    *gate = gate_make(measurement->name, measurement->subject, VERDICT_PASS);
    gate->labels = measurement->labels;
    gate->value = measurement->value;
    gate->unit = measurement->unit;
    gate->source = later("", rule->source);
    if (bound_is_of_peak(rule->minimum) && peak.source != NULL) {
        gate->source = pool_format(scope->pool, "%s; peak: %s", gate->source, peak.source);
    }
    if (measurement->absence != ABSENCE_NONE) {
        judge_absent(scope, measurement, &threshold, peak, gate);
    } else {
        judge_value(scope, measurement, &threshold, peak, gate);
    }
    return true;
}
