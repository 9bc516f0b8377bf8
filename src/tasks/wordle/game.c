#include "tasks/wordle/game.h"

#include <string.h>

#define SPACES " \t\r\n"
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

#define GREEN_REWARD 0.2
#define YELLOW_REWARD 0.1
#define FORMAT_REWARD 0.2

struct feedback feedback_of(const struct word *guess, const struct word *secret)
{
    struct feedback feedback = {"XXXXX"};
    unsigned char unmatched['z' - 'a' + 1] = {0};
    for (size_t index = 0; index < WORD_LENGTH; index++) {
        if (guess->letters[index] == secret->letters[index]) {
            feedback.marks[index] = 'G';
        } else {
            unmatched[secret->letters[index] - 'a']++;
        }
    }
    for (size_t index = 0; index < WORD_LENGTH; index++) {
        unsigned char *left = &unmatched[guess->letters[index] - 'a'];
        if (feedback.marks[index] != 'G' && *left > 0) {
            feedback.marks[index] = 'Y';
            (*left)--;
        }
    }
    return feedback;
}

bool feedback_allows(const struct feedback *feedback, const struct word *guess,
                     const struct word *word)
{
    for (size_t index = 0; index < WORD_LENGTH; index++) { /* most words fail here, and quickly */
        if ((guess->letters[index] == word->letters[index]) != (feedback->marks[index] == 'G')) {
            return false;
        }
    }
    return memcmp(feedback_of(guess, word).marks, feedback->marks, WORD_LENGTH) == 0;
}

/* The length of the word in brackets that starts here, or 0. */
static size_t bracketed_length(const char *text)
{
    size_t length = *text == '[' ? strspn(text + 1, WORD_CHARACTERS) : 0;
    return length > 0 && text[1 + length] == ']' ? length : 0;
}

/* What follows white space and then `tag`; NULL if that is not there, or `text` is NULL. */
static const char *after(const char *text, const char *tag)
{
    const char *start = text != NULL ? text + strspn(text, SPACES) : NULL;
    return start != NULL && string_starts_with(start, tag) ? start + strlen(tag) : NULL;
}

static bool is_formatted(const char *reply)
{
    const char *thought = after(reply, "<think>");
    const char *guess = after(thought != NULL ? strstr(thought, "</think>") : NULL, "</think>");
    guess = after(after(guess, "<guess>"), "");
    size_t length = guess != NULL ? bracketed_length(guess) : 0;
    const char *end = length > 0 ? after(after(guess + length + 2, "</guess>"), "") : NULL;
    return end != NULL && *end == '\0';
}

/* The first word in brackets, though not one that the model was only thinking about. */
static const char *find_guess(const char *reply, size_t *length)
{
    static const char *const landmarks[] = {"</think>", "<guess>", NULL};
    for (const char *const *landmark = landmarks; *landmark != NULL; landmark++) {
        const char *place = strstr(reply, *landmark);
        reply = place != NULL ? place : reply;
    }
    for (const char *place = strchr(reply, '['); place != NULL; place = strchr(place + 1, '[')) {
        *length = bracketed_length(place);
        if (*length > 0) {
            return place + 1;
        }
    }
    return NULL;
}

static enum move read_move(const struct game *game, const char *reply, struct word *guess)
{
    size_t length = 0;
    const char *letters = find_guess(reply, &length);
    if (letters == NULL) {
        return MOVE_NO_BRACKETS;
    }
    if (!word_parse(letters, length, guess)) {
        return length != WORD_LENGTH ? MOVE_WRONG_LENGTH : MOVE_UNKNOWN_WORD;
    }
    for (size_t index = 0; index < game->guess_count; index++) {
        if (string_equal(game->guesses[index].letters, guess->letters)) {
            return MOVE_REPEATED;
        }
    }
    return words_contain(game->words, guess) ? MOVE_LEGAL : MOVE_UNKNOWN_WORD;
}

static bool is_consistent(const struct game *game, const struct word *word)
{
    for (size_t index = 0; index < game->guess_count; index++) {
        if (!feedback_allows(&game->feedback[index], &game->guesses[index], word)) {
            return false;
        }
    }
    return true;
}

void game_play(struct game *game, const char *reply)
{
    struct word guess;
    bool was_warned = game->last_move != MOVE_LEGAL;
    game->turn_count++;
    game->formatted_count += is_formatted(reply);
    game->last_move = read_move(game, reply, &guess);
    if (game->last_move != MOVE_LEGAL) {
        game->is_over = was_warned;
        return;
    }
    if (game->guess_count > 0) {
        game->informed_count++;
        game->consistent_count += is_consistent(game, &guess);
    }
    game->guesses[game->guess_count] = guess;
    game->feedback[game->guess_count] = feedback_of(&guess, &game->secret);
    game->guess_count++;
    game->is_won = string_equal(guess.letters, game->secret.letters);
    game->is_over = game->is_won || game->guess_count == MOST_GUESSES;
}

double game_reward(const struct game *game)
{
    double reward = 0;
    if (game->turn_count > 0) {
        reward = FORMAT_REWARD * (double)game->formatted_count / (double)game->turn_count;
    }
    if (game->is_won) {
        return reward + 1 + 1 / (double)game->guess_count;
    }
    for (size_t index = 0; game->guess_count > 0 && index < WORD_LENGTH; index++) {
        char mark = game->feedback[game->guess_count - 1].marks[index];
        reward += GREEN_REWARD * (mark == 'G') + YELLOW_REWARD * (mark == 'Y');
    }
    return reward;
}
