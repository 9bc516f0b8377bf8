/* Speed-up and scaling efficiency, among the training runs that did the same work. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "report/combine.h"
#include "result/lookup.h"

/* Runs whose tokens cost different amounts cannot be compared by their tokens a second. The batch
 * may grow with the ranks. */
static const char *const defining_settings[] = {"max-length", "max-tokens", "synthetic",
                                                "synthetic-length", "train"};
static const char *const defining_figures[] = {"model.parameters", "model.trainable_parameters",
                                               "data.tokens"};

/* The widest comes first, as the one that the others are meant to beat. */
static const char *const precision_order[] = {"fp32", "tf32", "bf16", "fp16", "fp8", NULL};

struct entry {
    const char *name;
    const struct record *record;
    const struct measurement *speed;
    const char *title;
    const char *work; /* equal for runs that compare */
    const char *precision;
    double rank_count;
};

static const char *title_of(const struct record *record, struct pool *pool)
{
    const char *model = json_get_string(json_get(record->environment, "model"), "name");
    const char *device = NULL;
    for (size_t index = 0; device == NULL && index < record->subject_count; index++) {
        device = record->subjects[index].model;
    }
    return pool_format(pool, "%s on %s", model != NULL ? model : "a model",
                       device != NULL ? device : "an unknown device");
}

static const char *work_of(const struct record *record, const char *title, struct pool *pool)
{
    struct text work = {0};
    text_append(&work, title);
    for (size_t index = 0; index < COUNT_OF(defining_settings); index++) {
        text_format(&work, "\n%s",
                    json_to_line(json_get(record->settings, defining_settings[index])));
    }
    for (size_t index = 0; index < COUNT_OF(defining_figures); index++) {
        const struct measurement *figure =
            record_find_measurement(record, defining_figures[index], NULL);
        text_format(&work, "\n%.17g", figure != NULL ? figure->value : 0);
    }
    return pool_take_text(pool, &work);
}

/* Returns false for a run that has no speed of training. */
static bool make_entry(const struct record *record, struct pool *pool, struct entry *entry)
{
    entry->record = record;
    entry->speed = record_find_measurement(record, "train.tokens_per_s", NULL);
    entry->precision = json_get_string(record->settings, "precision");
    if (entry->speed == NULL || !(entry->speed->value > 0) || entry->precision == NULL) {
        return false;
    }
    entry->title = title_of(record, pool);
    entry->work = work_of(record, entry->title, pool);
    entry->rank_count = fmax(json_get_number(json_get(record->environment, "layout"), "ranks"), 1);
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *first = left;
    const struct entry *second = right;
    int order = strcmp(first->work, second->work);
    if (order == 0) {
        order = string_index(precision_order, first->precision) -
                string_index(precision_order, second->precision);
    }
    if (order == 0) {
        order = (first->rank_count > second->rank_count) - (first->rank_count < second->rank_count);
    }
    return order != 0 ? order : strverscmp(first->name, second->name);
}

/* "--fsdp 4 --tp 2". */
static void describe_layout(const struct entry *entry, json_object *row)
{
    static const char *const flags[] = {"fsdp", "tp", "cp"};
    struct text layout = {0};
    for (size_t index = 0; index < COUNT_OF(flags); index++) {
        double size = json_get_number(json_get(entry->record->environment, "layout"), flags[index]);
        if (size > 1) {
            text_separate(&layout, " ");
            text_format(&layout, "--%s %g", flags[index], size);
        }
    }
    json_set_string(row, "layout", layout.data);
    text_destroy(&layout);
}

static void add_ratio(struct record *merged, const struct entry *entry, const struct entry *base,
                      struct measurement ratio)
{
    struct path detail = path_format("against the run %s", base->name);
    ratio.subject = entry->speed->subject;
    ratio.labels = json_object_new_object();
    ratio.origin = ORIGIN_DERIVED;
    ratio.detail = detail.text;
    json_set_string(ratio.labels, "run", entry->name);
    record_add_measurement(merged, &ratio);
    json_object_put(ratio.labels);
}

static void add_series(const struct entry *entries, size_t count, struct record *merged)
{
    json_object *all = json_get(merged->environment, "scaling");
    json_object *series =
        json_append_object(all != NULL ? all : json_add_array(merged->environment, "scaling"));
    json_set_string(series, "title", entries->title);
    json_object *rows = json_add_array(series, "runs");
    const struct entry *base = entries; /* of this precision */
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        base = string_equal(entry->precision, base->precision) ? base : entry;
        double speed = entry->speed->value;
        double efficiency = speed / entry->rank_count / (base->speed->value / base->rank_count);
        add_ratio(merged, entry, entries,
                  (struct measurement){.name = "scaling.speedup",
                                       .value = speed / entries->speed->value,
                                       .unit = "x"});
        add_ratio(merged, entry, base,
                  (struct measurement){
                      .name = "scaling.efficiency", .value = 100 * efficiency, .unit = "%"});
        json_object *row = json_append_object(rows);
        json_set_string(row, "run", entry->name);
        json_set_number(row, "ranks", entry->rank_count);
        json_set_string(row, "precision", entry->precision);
        describe_layout(entry, row);
    }
}

static bool is_varied(const struct entry *first, const struct entry *last)
{
    return first->rank_count != last->rank_count ||
           !string_equal(first->precision, last->precision);
}

void combine_compare_speeds(const struct run_set *set, struct record *merged)
{
    struct pool pool = {0};
    struct entry *entries = memory_allocate(set->count + 1, sizeof *entries);
    size_t count = 0;
    for (size_t index = 0; index < set->count; index++) {
        entries[count].name = merged->members[index].name;
        count += make_entry(set->runs[index].record, &pool, &entries[count]);
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    size_t series_count = 0;
    for (size_t start = 0, end = 0; start < count; start = end, series_count++) {
        while (end < count && string_equal(entries[end].work, entries[start].work)) {
            end++;
        }
        if (is_varied(&entries[start], &entries[end - 1])) {
            add_series(entries + start, end - start, merged);
        }
    }
    if (series_count > 1) {
        record_add_note(merged,
                        "Speeds are compared only among runs with the same model, device, "
                        "data and length, and these runs are of %zu kinds.",
                        series_count);
    }
    free(entries);
    pool_destroy(&pool);
}
