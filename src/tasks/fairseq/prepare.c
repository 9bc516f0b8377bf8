#include "tasks/fairseq/prepare.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tasks/fairseq/preparation.h"
#include "text/subword/learn.h"
#include "train/stop.h"

enum status preparation_go_on(struct preparation *preparation, const char *activity,
                              double remaining_s, struct error *error)
{
    if (stop_signal() != 0) {
        return FAIL(error, STATUS_SYSTEM, "stopped by signal %d; nothing was written to %s",
                    stop_signal(), preparation->draft.destination.text);
    }
    progress_update(&preparation->progress, activity, remaining_s);
    return STATUS_OK;
}

static enum status learn_codes(struct preparation *preparation, struct error *error)
{
    TRY(preparation_go_on(preparation, "learning BPE", NAN, error));
    struct text codes = {0};
    subword_learn(&preparation->words, (size_t)preparation->settings->merge_count, &codes);
    enum status status =
        subword_codes_parse("the learnt codes", codes.data, &preparation->recipe.codes, error);
    text_destroy(&codes);
    return status;
}

static enum status write_files(struct preparation *preparation, struct error *error)
{
    const struct draft *draft = &preparation->draft;
    for (size_t side = 0; side < preparation->side_count; side++) {
        struct path name = preparation_dictionary_name(preparation, side);
        if (!preparation->holds_dictionary[side]) {
            TRY(dictionary_save(preparation->dictionaries[side],
                                path_join(draft->files.text, name.text).text, error));
        }
    }
    TRY(recipe_save(&preparation->recipe, draft->files.text, error));
    if (preparation->settings->writes_only_dictionaries) {
        return STATUS_OK;
    }
    for (size_t index = 0; index < preparation->split_count; index++) {
        TRY(preparation_write_split(preparation, &preparation->splits[index], error));
    }
    return STATUS_OK;
}

static enum status run_stages(struct preparation *preparation, struct error *error)
{
    TRY(preparation_plan(preparation, error));
    /* Training data comes last, so that a fault in a small file shows at once. */
    for (size_t index = preparation->split_count; index > 0; index--) {
        TRY(preparation_scan(preparation, &preparation->splits[index - 1], error));
    }
    if (preparation->settings->merge_count > 0) {
        TRY(learn_codes(preparation, error));
    }
    TRY(preparation_cut_words(preparation, error));
    TRY(preparation_build_dictionaries(preparation, error));
    TRY(write_files(preparation, error));
    TRY(preparation_go_on(preparation, "finishing", NAN, error));
    return draft_commit(&preparation->draft, NULL, error);
}

static void preparation_destroy(struct preparation *preparation)
{
    for (size_t index = 0; index < preparation->split_count; index++) {
        spool_close(&preparation->splits[index].sides[SIDE_SOURCE].spool);
        spool_close(&preparation->splits[index].sides[SIDE_TARGET].spool);
    }
    draft_close(&preparation->draft);
    if (preparation->dictionaries[SIDE_TARGET] != preparation->dictionaries[SIDE_SOURCE]) {
        dictionary_destroy(preparation->dictionaries[SIDE_TARGET]);
    }
    dictionary_destroy(preparation->dictionaries[SIDE_SOURCE]);
    recipe_destroy(&preparation->recipe);
    word_table_destroy(&preparation->words);
    word_table_destroy(&preparation->pieces);
    free(preparation->word_pieces.items);
    free(preparation->first_pieces);
    free(preparation->splits);
    pool_destroy(&preparation->pool);
}

enum status prepare_run(const struct prepare_settings *settings, struct record *record,
                        struct error *error)
{
    struct preparation preparation = {
        .settings = settings, .record = record, .progress = progress_start()};
    double started_s = clock_now_s();
    stop_listen();
    enum status status = run_stages(&preparation, error);
    progress_clear(&preparation.progress);
    if (status == STATUS_OK) {
        preparation_report(&preparation, clock_now_s() - started_s);
    }
    preparation_destroy(&preparation);
    return status;
}
