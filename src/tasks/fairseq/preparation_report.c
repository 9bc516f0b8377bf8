#include <inttypes.h>
#include <math.h>

#include "tasks/fairseq/preparation.h"

#define SUBJECT "data"

/* The split and the language may be NULL. */
static void add_count(struct record *record, const char *name, const char *split,
                      const char *language, uint64_t count)
{
    json_object *labels = json_object_new_object();
    json_set_string(labels, "split", split);
    json_set_string(labels, "language", language);
    struct measurement measurement = {.name = name,
                                      .subject = SUBJECT,
                                      .labels = labels,
                                      .value = (double)count,
                                      .is_headline = true};
    record_add_measurement(record, &measurement);
    json_object_put(labels);
}

static void report_side(const struct preparation *preparation, const struct split *split,
                        size_t side)
{
    struct record *record = preparation->record;
    const struct split_side *text = &split->sides[side];
    const char *language = preparation->settings->languages[side];
    if (text->token_count > 0) {
        add_count(record, "prepare.tokens", split->name, language, text->token_count);
        add_count(record, "prepare.unknown_tokens", split->name, language, text->unknown_count);
    }
    if (text->stray_return_count > 0) {
        add_count(record, "prepare.stray_returns", split->name, language, text->stray_return_count);
        record_add_note(record,
                        "%s has carriage returns inside lines (%" PRIu64 "). They ended no line "
                        "here; in fairseq-preprocess each would have.",
                        text->path, text->stray_return_count);
    }
}

static void report_split(const struct preparation *preparation, const struct split *split)
{
    static const char *const fate_names[] = {
        [FATE_KEPT] = "prepare.sentences",
        [FATE_TOO_SHORT] = "prepare.dropped.short",
        [FATE_TOO_LONG] = "prepare.dropped.long",
        [FATE_UNEVEN] = "prepare.dropped.ratio",
    };
    const struct prepare_settings *settings = preparation->settings;
    struct record *record = preparation->record;
    const bool is_in_force[] = {
        [FATE_KEPT] = split->fate_counts[FATE_KEPT] > 0,
        [FATE_TOO_SHORT] = settings->least_length >= 0,
        [FATE_TOO_LONG] = settings->most_length >= 0,
        [FATE_UNEVEN] = !isnan(settings->most_ratio),
    };
    add_count(record, "prepare.lines", split->name, NULL, split->sides[SIDE_SOURCE].line_count);
    for (size_t fate = 0; fate < FATE_COUNT; fate++) {
        if (is_in_force[fate]) {
            add_count(record, fate_names[fate], split->name, NULL, split->fate_counts[fate]);
        }
    }
    for (size_t side = 0; side < split->side_count; side++) {
        report_side(preparation, split, side);
    }
}

static void report_folder(const struct preparation *preparation)
{
    const struct prepare_settings *settings = preparation->settings;
    struct record *record = preparation->record;
    record_add_subject(record, &(struct subject){SUBJECT, "text", NULL, NULL});
    for (size_t side = 0; side < preparation->side_count; side++) {
        add_count(record, "prepare.dictionary", NULL, settings->languages[side],
                  (uint64_t)dictionary_size(preparation->dictionaries[side]));
    }
    if (preparation->recipe.codes != NULL) {
        size_t merge_count = subword_merge_count(preparation->recipe.codes);
        add_count(record, "prepare.merges", NULL, NULL, merge_count);
        if ((int64_t)merge_count < settings->merge_count) {
            record_add_note(record, "After %zu merges no pair of symbols occurred twice.",
                            merge_count);
        }
    }
    record_add_note(record, "The data is in %s.", preparation->draft.destination.text);
}

void preparation_report(const struct preparation *preparation, double duration_s)
{
    struct record *record = preparation->record;
    for (size_t index = 0; index < preparation->split_count; index++) {
        report_split(preparation, &preparation->splits[index]);
    }
    report_folder(preparation);
    record_add_check(record, &(struct check){"prepare", SUBJECT, CHECK_COMPLETED, NULL,
                                             round(10 * duration_s) / 10, NULL, NULL});
}
