#include "tasks/wordle/dialogue.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/memory.h"

/* Models have been trained on these words, and the small tokenizer has each phrase as one token. */
#define INSTRUCTIONS                                                                               \
    "You are playing a game. Think inside <think></think>, then give your move inside "            \
    "<guess></guess>."
#define RULES                                                                                      \
    "\n[GAME] Find the secret word of 5 letters in 6 guesses. Put each guess in square brackets, " \
    "like [apple]. Each letter is then marked G if it is in the right place, Y if it belongs "     \
    "elsewhere, and X if it does not.\n"
#define GUESSES_LEFT "\nYou have %zu guesses left."
#define COMPLAINT(cause) "\n[GAME] Invalid move: " cause ". One more in a row ends the game.\n"

static const char *const complaints[MOVE_COUNT] = {
    [MOVE_NO_BRACKETS] = COMPLAINT("there is no word in square brackets"),
    [MOVE_WRONG_LENGTH] = COMPLAINT("the word must have 5 letters"),
    [MOVE_REPEATED] = COMPLAINT("you have tried that word already"),
    [MOVE_UNKNOWN_WORD] = COMPLAINT("that word is not in the dictionary"),
};

struct wordle {
    struct environment environment;
    const struct words *words;
    enum secret_set set;
};

void dialogue_list_phrases(struct strings *phrases)
{
    strings_add(phrases, INSTRUCTIONS);
    strings_add(phrases, RULES);
    for (size_t move = MOVE_LEGAL + 1; move < MOVE_COUNT; move++) {
        strings_add(phrases, complaints[move]);
    }
    for (size_t left = 1; left < MOST_GUESSES; left++) {
        strings_add(phrases, path_format(GUESSES_LEFT, left).text);
    }
}

struct game dialogue_replay(const struct words *words, enum secret_set set,
                            const struct episode *episode)
{
    struct game game = {.words = words, .secret = *words_secret(words, set, episode->task)};
    for (size_t index = 0; index < json_length(episode->messages); index++) {
        json_object *message = json_at(episode->messages, index);
        if (string_equal(json_get_string(message, "role"), "assistant")) {
            game_play(&game, json_object_get_string(json_get(message, "content")));
        }
    }
    return game;
}

static void append_line_of_capitals(struct text *text, const char *letters)
{
    for (size_t index = 0; index < WORD_LENGTH; index++) {
        char pair[] = {index == 0 ? '\n' : ' ', (char)toupper((unsigned char)letters[index])};
        text_append_bytes(text, pair, sizeof pair);
    }
}

static void give_feedback(const struct game *game, struct episode *episode)
{
    struct text answer = {0};
    append_line_of_capitals(&answer, game->guesses[game->guess_count - 1].letters);
    append_line_of_capitals(&answer, game->feedback[game->guess_count - 1].marks);
    text_format(&answer, GUESSES_LEFT, MOST_GUESSES - game->guess_count);
    episode_say(episode, "user", text_string(&answer));
    text_destroy(&answer);
}

struct game dialogue_answer(const struct words *words, enum secret_set set, struct episode *episode)
{
    struct game game = dialogue_replay(words, set, episode);
    if (game.turn_count == 0) {
        episode_say(episode, "system", INSTRUCTIONS);
        episode_say(episode, "user", RULES);
    } else if (game.is_over || episode->must_end) {
        episode_end(episode, game_reward(&game), game.is_won);
    } else if (game.last_move != MOVE_LEGAL) {
        episode_say(episode, "user", complaints[game.last_move]);
    } else {
        give_feedback(&game, episode);
    }
    return game;
}

static enum status advance(struct environment *environment, struct episode *const *episodes,
                           size_t count, struct error *error)
{
    (void)error;
    const struct wordle *wordle = (const struct wordle *)environment;
    for (size_t index = 0; index < count; index++) {
        dialogue_answer(wordle->words, wordle->set, episodes[index]);
    }
    return STATUS_OK;
}

static void destroy(struct environment *environment)
{
    free(environment);
}

struct environment *wordle_environment_create(const struct words *words, enum secret_set set)
{
    struct wordle *wordle = memory_allocate(1, sizeof *wordle);
    *wordle = (struct wordle){{advance, destroy, words->digest.hex}, words, set};
    return &wordle->environment;
}
