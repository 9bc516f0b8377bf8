/* Each fuzz target for a moment: its seeds, and then the same changes to them at every run. */
#include "support/testing.h"

#include "device/random.h"
#include "fuzz/mutate.h"
#include "fuzz/target.h"

enum {
    MOST_CHANGES = 3,
};

struct plan {
    const char *name;
    fuzz_target *target;
    size_t trial_count;
    const char *refused_seeds[3]; /* every other is good, so that changes to it get far */
};

static const struct plan plans[] = {
    {"bundle", fuzz_bundle, 80, {NULL}},
    {"checkpoint", fuzz_checkpoint, 400, {NULL}},
    {"fairseq", fuzz_fairseq, 200, {NULL}},
    {"http", fuzz_http, 400, {NULL}},
    {"logs", fuzz_logs, 200, {NULL}},
    {"readers", fuzz_readers, 400, {"fasta.txt"}},
    {"safetensors", fuzz_safetensors, 300, {NULL}},
    {"sse", fuzz_sse, 1000, {"events.txt", "refusal.txt"}},
    {"template", fuzz_template, 1000, {NULL}},
    {"tokenizer", fuzz_tokenizer, 300, {NULL}},
    {"trace", fuzz_trace, 300, {NULL}},
};

static struct text read_seed(const struct plan *plan, const char *name)
{
    struct error error;
    struct text seed = {0};
    assert_ok(
        file_read(path_format(FUZZ_SEEDS "/%s/%s", plan->name, name).text, MIB, &seed, &error));
    return seed;
}

static void try_seeds(const struct plan *plan, const struct strings *names, const char *folder)
{
    for (size_t index = 0; index < names->count; index++) {
        struct error error;
        const char *name = names->items[index];
        struct text seed = read_seed(plan, name);
        bool is_taken =
            target_try(plan->target, folder, seed.data, seed.length, &error) == STATUS_OK;
        if (is_taken != (string_index(plan->refused_seeds, name) < 0)) {
            fail_msg("%s: %s", name, is_taken ? "it is taken" : error.message);
        }
        text_destroy(&seed);
    }
}

/* If a trial aborts, its files are left in the scratch folder. */
static void properties_hold(void **state)
{
    const struct plan *plan = *state;
    struct error error;
    struct strings names = {0};
    struct path folder = scratch_folder();
    assert_ok(folder_list(path_join(FUZZ_SEEDS, plan->name).text, &names, &error));
    try_seeds(plan, &names, folder.text);
    size_t taken_count = 0;
    for (size_t trial = 0; trial < plan->trial_count; trial++) {
        struct text input = read_seed(plan, names.items[trial % names.count]);
        for (size_t change = 0; change <= random_word(1, trial) % MOST_CHANGES; change++) {
            mutate(&input, trial * MOST_CHANGES + change);
        }
        taken_count +=
            target_try(plan->target, folder.text, input.data, input.length, &error) == STATUS_OK;
        text_destroy(&input);
    }
    assert_in_range(taken_count, 1, plan->trial_count - 1);
    strings_destroy(&names);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(plans)];
    for (size_t index = 0; index < COUNT_OF(plans); index++) {
        tests[index] = (struct CMUnitTest){plans[index].name, properties_hold,
                                           .initial_state = (void *)&plans[index]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
