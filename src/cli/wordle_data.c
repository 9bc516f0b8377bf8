#include "cli/judged_run.h"
#include "tasks/wordle/solver.h"
#include "tasks/wordle/tournament.h"
#include "tasks/wordle/vocabulary.h"

#define TOKENIZER_FOLDER "tokenizer"

struct settings {
    const char *words;
    int secrets;
    uint64_t game_count;
    uint64_t seed;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option options[] = {
    {"games", OPTION_UNSIGNED, FIELD(game_count), "N", "2000", NULL, "to play"},
    {"secrets", OPTION_CHOICE, FIELD(secrets), NULL, "train", secret_set_names,
     "the test ones make data for --eval-data; never train on that"},
    {"words", OPTION_PATH, FIELD(words), "FILE", NULL, NULL, WORDS_HELP},
    {"seed", OPTION_UNSIGNED, FIELD(seed), "N", "1", NULL, "of the secrets' order and the guesses"},
    {0},
};

struct solver {
    const struct settings *settings;
    struct words words;
};

static enum status play(void *player, struct episode *episodes, size_t count,
                        struct onlooker onlooker, struct error *error)
{
    const struct solver *solver = player;
#pragma omp parallel for schedule(dynamic, 16)
    for (size_t index = 0; index < count; index++) {
        solver_play(&solver->words, (enum secret_set)solver->settings->secrets,
                    solver->settings->seed, &episodes[index]);
    }
    return onlooker.look(onlooker.context, count, count, error);
}

static enum status write_data(struct invocation *invocation, const char *folder,
                              struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct solver solver = {.settings = settings};
    struct progress progress = progress_start();
    struct tournament tournament = {
        &solver.words, (enum secret_set)settings->secrets, settings->game_count, &progress, play,
        &solver};
    enum status status = words_read(settings->words, settings->seed, &solver.words, error);
    if (status == STATUS_OK) {
        status = tournament_run(&tournament, folder, invocation->record, error);
    }
    words_destroy(&solver.words);
    TRY(status);
    return wordle_write_tokenizer(path_join(folder, TOKENIZER_FOLDER).text, error);
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    if (settings->game_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--games must be above 0");
    }
    return judged_run_in_place(invocation, (struct judged_run){"wordle-data", NULL, write_data},
                               error);
}

const struct command wordle_data_command = {
    .name = "wordle data",
    .operands = "",
    .summary = "write a solver's games of Wordle, as chats to fine-tune on",
    .description =
        "The chats go to games.jsonl in the run folder, and the solver's score to the result.\n"
        "Beside them, tokenizer/ suits a small model that learns from random weights.\n",
    .examples = "assay wordle data --games 2000 --out data\n"
                "assay wordle data --games 100 --secrets test --words words.txt --out held-out\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
