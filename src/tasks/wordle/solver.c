#include "tasks/wordle/solver.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* <think>Placed: _ R _ _ E. Unplaced: A.</think><guess>[brave]</guess> */
#define BEFORE_PLACED "<think>Placed:"
#define BEFORE_UNPLACED ". Unplaced:"
#define BEFORE_GUESS ".</think><guess>["
#define AFTER_GUESS "]</guess>"
#define UNKNOWN_LETTER " _"
#define NO_LETTERS " none"

void solver_list_phrases(struct strings *phrases)
{
    static const char *const own[] = {BEFORE_PLACED, BEFORE_UNPLACED, BEFORE_GUESS,
                                      AFTER_GUESS,   UNKNOWN_LETTER,  NO_LETTERS};
    for (size_t index = 0; index < COUNT_OF(own); index++) {
        strings_add(phrases, own[index]);
    }
}

/* Its last guess agreed with all feedback before it, so has every letter that is known. */
static void append_letters(const struct game *game, char mark, const char *filler,
                           struct text *reply)
{
    for (size_t index = 0; index < WORD_LENGTH; index++) {
        size_t count = game->guess_count;
        if (count > 0 && game->feedback[count - 1].marks[index] == mark) {
            text_format(reply, " %c", toupper(game->guesses[count - 1].letters[index]));
        } else {
            text_append(reply, filler);
        }
    }
}

static void say_guess(const struct game *game, const struct word *guess, struct episode *episode)
{
    struct text reply = {0};
    text_append(&reply, BEFORE_PLACED);
    append_letters(game, 'G', UNKNOWN_LETTER, &reply);
    text_append(&reply, BEFORE_UNPLACED);
    size_t length = reply.length;
    append_letters(game, 'Y', "", &reply);
    text_append(&reply, reply.length == length ? NO_LETTERS : "");
    text_format(&reply, BEFORE_GUESS "%s" AFTER_GUESS, guess->letters);
    episode_reply(episode, &reply);
    text_destroy(&reply);
}

/* Keeps those that the last feedback allows, and counts them. */
static size_t narrow(const struct game *game, struct word *candidates, size_t count)
{
    if (game->guess_count == 0) {
        return count;
    }
    size_t last = game->guess_count - 1;
    size_t kept_count = 0;
    for (size_t index = 0; index < count; index++) {
        if (feedback_allows(&game->feedback[last], &game->guesses[last], &candidates[index])) {
            candidates[kept_count++] = candidates[index];
        }
    }
    return kept_count;
}

void solver_play(const struct words *words, enum secret_set set, uint64_t seed,
                 struct episode *episode)
{
    size_t count = words->count;
    struct word *candidates = memory_allocate(count, sizeof *candidates);
    memcpy(candidates, words->all, count * sizeof *candidates);
    for (struct game game = dialogue_answer(words, set, episode); !episode->is_over;
         game = dialogue_answer(words, set, episode)) {
        count = narrow(&game, candidates, count);
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the secret is always a candidate */
        say_guess(&game, &candidates[episode_seed(episode, seed) % count], episode);
    }
    free(candidates);
}
