#include "report/diff.h"

#include <fnmatch.h>

#include "base/yaml.h"
#include "result/journal.h"
#include "result/run_folder.h"

#define OWN_RULE "assay: what is unknown is never the same"

enum state {
    STATE_SAME,
    STATE_DIFFERENT,
    STATE_UNKNOWN,
    STATE_COUNT,
};

static const char *const state_names[] = {"same", "different", "unknown"};

static enum status open_reference(const char *path, struct record *result, struct diff_side *side,
                                  struct error *error)
{
    json_object *spec = NULL;
    TRY(yaml_read_file(path, &spec, error));
    json_object *mapping = json_get(pool_take_json(&result->pool, spec), "environment");
    yaml_drop_nulls(mapping);
    if (json_first_member(mapping) == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s describes no environment: add 'environment:' with items such as 'gpus: 8'",
                    path);
    }
    TRY(environment_check_reference(path, mapping, error));
    side->name = pool_copy(&result->pool, path_name(path));
    side->census = census_of_reference(mapping, side->name);
    return record_add_file(result, path, error);
}

static enum status open_run(const char *path, struct record *result, struct diff_side *side,
                            struct error *error)
{
    struct stored_run run;
    TRY(stored_run_open(path, &run, error));
    side->record = run.record;
    if (run.is_altered) {
        return FAIL(error, STATUS_BAD_INPUT, "%s differs from its checksums; see assay verify",
                    run.folder.text);
    }
    side->name = pool_copy(&result->pool, path_name(run.folder.text));
    side->census = census_of_record(run.record);
    const char *source = run.is_rebuilt ? JOURNAL_FILE : RESULT_FILE;
    return record_add_file(result, path_join(run.folder.text, source).text, error);
}

enum status diff_side_open(const char *path, struct record *result, struct diff_side *side,
                           struct error *error)
{
    *side = (struct diff_side){0};
    bool is_run = !file_exists(path) || file_is_folder(path) ||
                  string_equal(path_name(path), RESULT_FILE) || string_ends_with(path, ".tar.gz") ||
                  string_ends_with(path, ".tgz");
    return is_run ? open_run(path, result, side, error) : open_reference(path, result, side, error);
}

void diff_side_destroy(struct diff_side *side)
{
    record_destroy(side->record);
    census_destroy(&side->census);
}

/* Whether each of the values matches a pattern, and each pattern a value. */
static bool matches_reference(const char *reference, const char *value)
{
    struct strings patterns = {0};
    struct strings values = {0};
    strings_split(&patterns, reference, ",");
    strings_split(&values, value, ",");
    struct strings used_patterns = {0};
    bool all_match = true;
    for (size_t index = 0; index < values.count; index++) {
        bool is_matched = false;
        for (size_t position = 0; position < patterns.count; position++) {
            if (fnmatch(patterns.items[position], values.items[index], 0) == 0) {
                strings_add(&used_patterns, patterns.items[position]);
                is_matched = true;
            }
        }
        all_match &= is_matched;
    }
    for (size_t position = 0; position < patterns.count; position++) {
        all_match &= strings_contain(&used_patterns, patterns.items[position]);
    }
    strings_destroy(&patterns);
    strings_destroy(&values);
    strings_destroy(&used_patterns);
    return all_match;
}

static bool agree(const struct diff_side sides[2], const char *item, const char *first,
                  const char *second)
{
    return string_equal(first, ITEM_UNKNOWN) || string_equal(second, ITEM_UNKNOWN) ||
           item_values_agree(item, first, second) ||
           (sides[0].record == NULL && matches_reference(first, second)) ||
           (sides[1].record == NULL && matches_reference(second, first));
}

/* A fleet whose nodes differ among themselves equals only one with the same values on the same
 * hosts. */
static enum state compare(const struct diff_side sides[2], const char *item, json_object *values[2])
{
    if (!json_object_equal(values[0], values[1])) {
        JSON_FOR_EACH (first, values[0]) {
            JSON_FOR_EACH (second, values[1]) {
                if (!agree(sides, item, json_member_key(first), json_member_key(second))) {
                    return STATE_DIFFERENT;
                }
            }
        }
    }
    bool is_known =
        json_get(values[0], ITEM_UNKNOWN) == NULL && json_get(values[1], ITEM_UNKNOWN) == NULL;
    return is_known ? STATE_SAME : STATE_UNKNOWN;
}

static bool is_only(json_object *values, const char *value)
{
    return json_object_object_length(values) == 1 && json_get(values, value) != NULL;
}

static bool is_silent_reference(const struct diff_side *side, json_object *values)
{
    return side->record == NULL && is_only(values, ITEM_UNKNOWN);
}

/* The firmware of GPUs that neither side has. */
static bool is_moot(const struct diff_side sides[2], json_object *values[2])
{
    bool is_none[2] = {is_only(values[0], ITEM_NONE), is_only(values[1], ITEM_NONE)};
    return (is_none[0] && (is_none[1] || is_silent_reference(&sides[1], values[1]))) ||
           (is_none[1] && is_silent_reference(&sides[0], values[0]));
}

static void explain_unknown(const struct diff_side sides[2], const char *item,
                            json_object *values[2], struct gate *gate)
{
    bool is_unstated =
        is_silent_reference(&sides[0], values[0]) || is_silent_reference(&sides[1], values[1]);
    bool is_unread = is_only(values[0], ITEM_UNKNOWN) && is_only(values[1], ITEM_UNKNOWN);
    bool is_excused = (is_unstated || is_unread) && !item_is_essential(item);
    gate->verdict = is_excused ? VERDICT_WARN : VERDICT_INCOMPLETE;
    if (is_unstated) {
        gate->cause = "The reference does not state it.";
        gate->next_step = "Ask whoever gave the reference, and add it under 'environment:'.";
    } else {
        gate->cause = "A run did not record it: it was imported, left out the inventory, or could "
                      "not read it.";
        gate->next_step = "Run assay accept --only inventory there, as root.";
    }
}

static enum state add_item(const struct diff_side sides[2], const char *item,
                           json_object *values[2], struct record *result, json_object *rows)
{
    struct pool *pool = &result->pool;
    enum state state = compare(sides, item, values);
    json_object *row = json_append_object(rows);
    json_set_string(row, "item", item);
    json_set_string(row, "state", state_names[state]);
    const char *shown[2];
    for (size_t side = 0; side < 2; side++) {
        struct text description = {0};
        census_describe(values[side], &description);
        shown[side] = pool_take_text(pool, &description);
        json_set_string(row, side == 0 ? "a" : "b", shown[side]);
    }
    struct gate gate = gate_make(pool_format(pool, "environment.%s", item),
                                 result->subjects[0].name, VERDICT_PASS);
    gate.source = OWN_RULE;
    gate.reason = string_equal(shown[0], shown[1])
                      ? pool_format(pool, "%s in both", shown[0])
                      : pool_format(pool, "A: %s. B: %s.", shown[0], shown[1]);
    if (state == STATE_DIFFERENT) {
        gate.verdict = VERDICT_FAIL;
        gate.cause = "The two are not built or set up alike, so their figures need not agree.";
        gate.next_step = "Make them alike, or agree on targets that hold for this difference.";
    } else if (state == STATE_UNKNOWN) {
        explain_unknown(sides, item, values, &gate);
    }
    record_add_gate(result, &gate);
    return state;
}

static void summarize(const size_t counts[STATE_COUNT], struct record *result, struct text *summary)
{
    for (size_t state = 0; state < STATE_COUNT; state++) {
        struct measurement count = {
            .name = pool_format(&result->pool, "items.%s", state_names[state]),
            .subject = result->subjects[0].name,
            .value = (double)counts[state],
            .unit = "items",
            .origin = ORIGIN_DERIVED,
        };
        record_add_measurement(result, &count);
    }
    enum verdict verdict = record_conclude(result);
    const char *answer = counts[STATE_UNKNOWN] > 0 ? "Equivalent as far as is known" : "Equivalent";
    if (verdict != VERDICT_PASS) {
        answer = verdict == VERDICT_FAIL ? "Not equivalent" : "Not known to be equivalent";
    }
    text_format(summary, "%s: %zu same, %zu different, %zu unknown.", answer, counts[STATE_SAME],
                counts[STATE_DIFFERENT], counts[STATE_UNKNOWN]);
}

/* A model's score depends on how it was tested, and not on the machine. */
static bool take_conditions(struct diff_side sides[2])
{
    json_object *conditions[2];
    for (size_t side = 0; side < 2; side++) {
        const struct record *record = sides[side].record;
        conditions[side] = record != NULL ? json_get(record->environment, "conditions") : NULL;
    }
    if (conditions[0] == NULL || conditions[1] == NULL) {
        return false;
    }
    for (size_t side = 0; side < 2; side++) {
        census_destroy(&sides[side].census);
        sides[side].census = (struct census){json_object_new_object(), json_object_new_object()};
        JSON_FOR_EACH (item, conditions[side]) {
            census_add(&sides[side].census, "conditions", json_member_key(item),
                       json_object_get_string(json_member_value(item)));
        }
    }
    return true;
}

static void diff_items(struct diff_side sides[2], struct record *result, struct text *summary)
{
    json_object *rows = json_add_array(json_get(result->environment, "comparison"), "items");
    size_t counts[STATE_COUNT] = {0};
    struct strings items = {0};
    if (!take_conditions(sides)) {
        environment_list_items(&items);
    }
    census_list_items(&sides[0].census, &items);
    census_list_items(&sides[1].census, &items);
    for (size_t index = 0; index < items.count; index++) {
        const char *item = items.items[index];
        json_object *values[2] = {census_values(&sides[0].census, item),
                                  census_values(&sides[1].census, item)};
        if (!is_moot(sides, values)) {
            counts[add_item(sides, item, values, result, rows)]++;
        }
    }
    strings_destroy(&items);
    summarize(counts, result, summary);
}

void diff(struct diff_side sides[2], double floor_percent, struct record *result)
{
    const char *title =
        pool_format(&result->pool, "%s (A) against %s (B)", sides[0].name, sides[1].name);
    record_add_subject(result, &(struct subject){.name = title, .kind = "comparison"});
    json_object *comparison = json_add_object(result->environment, "comparison");
    json_set_string(comparison, "a", sides[0].name);
    json_set_string(comparison, "b", sides[1].name);
    struct text summary = {0};
    diff_items(sides, result, &summary);
    if (sides[0].record != NULL && sides[1].record != NULL) {
        diff_figures(sides, floor_percent, result, &summary);
    }
    record_add_note(result, "%s", text_string(&summary));
    text_destroy(&summary);
    for (size_t side = 0; side < 2; side++) {
        if (sides[side].record != NULL && sides[side].record->injected != NULL) {
            record_add_note(result, "%s has an INJECTED FAULT (%s): its figures are not real.",
                            sides[side].name, sides[side].record->injected);
        }
    }
    result->verdict = record_conclude(result);
}
