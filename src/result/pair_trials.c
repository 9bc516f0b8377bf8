#include "result/pair_trials.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "result/pair_medians.h"
#include "result/size.h"

/* A row, with its names as numbers. */
struct entry {
    size_t first;
    size_t second;
    size_t test; /* with its rail and variant */
    const struct pair_sample *row;
};

static const char *or_empty(const char *string)
{
    return string != NULL ? string : "";
}

static bool is_same_test(const struct pair_sample *left, const struct pair_sample *right)
{
    return string_equal(left->test, right->test) && string_equal(left->rail, right->rail) &&
           string_equal(left->variant, right->variant);
}

static size_t number_test(struct name_index *tests, const struct pair_sample *row,
                          double size_bytes)
{
    char *key = string_format("%s\n%s\n%s\n%.0f", row->test, or_empty(row->rail),
                              or_empty(row->variant), size_bytes);
    size_t position = name_index_add(tests, key);
    free(key);
    return position;
}

static int compare_sizes(size_t left, size_t right)
{
    return (left > right) - (left < right);
}

static int compare_trials(const struct entry *left, const struct entry *right)
{
    int order = compare_sizes(left->first, right->first);
    order = order != 0 ? order : compare_sizes(left->second, right->second);
    return order != 0 ? order : compare_sizes(left->test, right->test);
}

static int compare_entries(const void *left_entry, const void *right_entry)
{
    const struct entry *left = left_entry;
    const struct entry *right = right_entry;
    int order = compare_trials(left, right);
    order = order != 0 ? order : left->row->attempt - right->row->attempt;
    return order != 0 ? order : (left->row > right->row) - (left->row < right->row);
}

/* By pair, test, attempt and place in the tables. The caller frees them. */
static struct entry *sort_rows(const struct pair_rows *rows, const struct name_index *hosts)
{
    struct entry *entries = memory_allocate(rows->count, sizeof *entries);
    struct name_index tests = {0};
    for (size_t index = 0; index < rows->count; index++) {
        const struct pair_sample *row = &rows->items[index];
        size_t first = name_index_find(hosts, row->first);
        size_t second = name_index_find(hosts, row->second);
        bool repeats_test = index > 0 && is_same_test(row, row - 1);
        entries[index] = (struct entry){
            .first = first < second ? first : second,
            .second = first < second ? second : first,
            .test = repeats_test ? entries[index - 1].test : number_test(&tests, row, 0),
            .row = row,
        };
    }
    name_index_destroy(&tests);
    qsort(entries, rows->count, sizeof *entries, compare_entries);
    return entries;
}

/* The attempts of one pair at one test. */
struct history {
    const struct entry *entries;
    size_t count;
};

static bool may_be_same_size(double left, double right)
{
    return left == right || isnan(left) || isnan(right);
}

static bool is_replaced(struct history history, size_t position)
{
    const struct pair_sample *row = history.entries[position].row;
    for (size_t index = position + 1; index < history.count; index++) {
        const struct pair_sample *later = history.entries[index].row;
        if (later->attempt != row->attempt) {
            return row->attempt == 0 && row->outcome == PAIR_INCOMPLETE;
        }
        if (may_be_same_size(later->size_bytes, row->size_bytes)) {
            return true;
        }
    }
    return false;
}

static bool has_value(const struct pair_sample *row)
{
    return row->outcome == PAIR_MEASURED && !isnan(row->value);
}

static double largest_size(struct history history)
{
    double size_bytes = NAN;
    for (size_t index = 0; index < history.count; index++) {
        if (!is_replaced(history, index)) {
            size_bytes = fmax(size_bytes, history.entries[index].row->size_bytes);
        }
    }
    return size_bytes;
}

/* Leaves the state as TRIAL_UNCOMPARED if the last attempt ended well. */
static struct trial reduce(struct history history, double size_bytes)
{
    struct trial trial = {history.entries[0].first, history.entries[0].second, .value = NAN,
                          .lowest = NAN};
    int broken_attempt = -1;
    for (size_t index = 0; index < history.count; index++) {
        const struct pair_sample *row = history.entries[index].row;
        if (is_replaced(history, index) || trial.state == TRIAL_WRONG_DATA) {
            continue;
        }
        if (row->outcome == PAIR_WRONG_DATA) {
            trial.state = TRIAL_WRONG_DATA;
            trial.detail = row->detail;
        } else if (!has_value(row)) {
            trial.state = row->attempt == 0 ? TRIAL_NEVER_RAN : TRIAL_INCOMPLETE;
            trial.detail = row->detail;
            trial.was_cut_short = true;
            broken_attempt = row->attempt;
        } else if (row->attempt != broken_attempt &&
                   may_be_same_size(row->size_bytes, size_bytes)) {
            trial.state = TRIAL_UNCOMPARED;
            trial.detail = row->detail;
            trial.value = row->value;
            trial.lowest = fmin(trial.lowest, row->value);
            trial.value_count++;
        }
    }
    return trial;
}

static void add_trial(struct trials *trials, struct name_index *keys, struct history history)
{
    const struct pair_sample *row = history.entries[0].row;
    double size_bytes = largest_size(history);
    struct trial trial = reduce(history, size_bytes);
    trial.series = number_test(keys, row, size_bytes);
    if (trial.series >= trials->series_count) {
        struct series series = {.sample = row, .size_bytes = size_bytes};
        APPEND(trials->series, trials->series_count, series);
    }
    struct series *series = &trials->series[trial.series];
    for (size_t index = 0; series->sample->unit == NULL && index < history.count; index++) {
        series->sample = history.entries[index].row;
    }
    trials->items[trials->count++] = trial;
    if (!isnan(trial.value)) {
        APPEND(series->trials, series->trial_count, &trials->items[trials->count - 1]);
    }
}

/* A pair that was slow stays so if its repeat was cut short. */
static void compare_with_floor(const struct series *series, struct trial *trial)
{
    if (trial->state == TRIAL_WRONG_DATA) {
        return;
    }
    if (trial->value < series->floor) {
        trial->state = TRIAL_SLOW;
    } else if (trial->state == TRIAL_UNCOMPARED &&
               (trial->was_cut_short || trial->lowest < series->floor)) {
        trial->state = TRIAL_DISTURBED;
    } else if (trial->state == TRIAL_UNCOMPARED && !isnan(series->floor)) {
        trial->state = TRIAL_FINE;
    }
}

static size_t count_rails(const struct trials *trials)
{
    struct name_index rails = {0};
    for (size_t index = 0; index < trials->series_count; index++) {
        if (trials->series[index].sample->rail != NULL) {
            name_index_add(&rails, trials->series[index].sample->rail);
        }
    }
    size_t count = rails.names.count;
    name_index_destroy(&rails);
    return count;
}

struct trials trials_create(const struct pair_rows *rows, double slow_below)
{
    struct trials trials = {.hosts = pair_rows_index_hosts(rows)};
    trials.items = memory_allocate(rows->count, sizeof *trials.items);
    struct entry *entries = sort_rows(rows, &trials.hosts);
    struct name_index keys = {0};
    for (size_t start = 0, end = 0; start < rows->count; start = end) {
        while (end < rows->count && compare_trials(&entries[start], &entries[end]) == 0) {
            end++;
        }
        add_trial(&trials, &keys, (struct history){entries + start, end - start});
    }
    name_index_destroy(&keys);
    free(entries);

    trials.rail_count = count_rails(&trials);
    pair_medians_set(&trials, slow_below / 100);
    for (size_t index = 0; index < trials.count; index++) {
        compare_with_floor(&trials.series[trials.items[index].series], &trials.items[index]);
    }
    return trials;
}

void trials_destroy(struct trials *trials)
{
    for (size_t index = 0; index < trials->series_count; index++) {
        free(trials->series[index].trials);
    }
    free(trials->series);
    free(trials->items);
    name_index_destroy(&trials->hosts);
}

size_t trials_of_pair(const struct trials *trials, size_t start)
{
    const struct trial *head = &trials->items[start];
    size_t count = 1;
    while (start + count < trials->count && head[count].first == head->first &&
           head[count].second == head->second) {
        count++;
    }
    return count;
}

void series_describe(const struct series *series, struct text *text)
{
    const struct pair_sample *sample = series->sample;
    text_append(text, sample->test);
    if (series->size_bytes < 0x1p63) {
        text_format(text, " at %s", size_show((uint64_t)series->size_bytes).text);
    }
    if (sample->rail != NULL) {
        text_format(text, " on %s", sample->rail);
    }
    if (sample->variant != NULL) {
        text_format(text, " (%s)", sample->variant);
    }
}
