#include "tasks/rl/settings.h"

#include <string.h>

#include "base/memory.h"
#include "base/secrets.h"

static const double learning_rates[] = {[TUNING_FULL] = 1e-6, [TUNING_LORA] = 1e-5};

enum {
    MOST_EPISODES = 1 << 22, /* of a round */
};

const char *const rl_environment_names[] = {"wordle", NULL};
const char *const rl_tuning_names[] = {[TUNING_FULL] = "full", [TUNING_LORA] = "lora", NULL};

static enum status check(const struct rl_settings *settings, const struct sft_settings *shared,
                         struct error *error)
{
    double episode_count = (double)settings->group_count * (double)settings->group_size *
                           (double)settings->round_steps;
    const struct {
        bool holds;
        const char *complaint;
    } rules[] = {
        {(settings->environment < 0) != (settings->command == NULL),
         "give either --env wordle, or --env-command with a program of your own"},
        {settings->words == NULL || settings->command == NULL, "--words is for --env wordle"},
        {settings->command == NULL || strstr(settings->command, SECRET_MARK) == NULL,
         "--env-command was stored without its secret; give it again, whole"},
        {settings->step_count >= 1 && settings->step_count <= INT32_MAX,
         "--steps must be above 0 and below 2^31"},
        {settings->group_size >= 2,
         "--group-size must be at least 2: an episode is judged against the rest of its group"},
        {episode_count >= 1 && episode_count <= MOST_EPISODES,
         "--groups times --group-size times --steps-per-rollout must be from 1 to 2^22"},
        {settings->objective.clip > 0, "--clip-ratio must be above 0"},
        {settings->most_new_tokens >= 1 && settings->most_turns >= 1,
         "--max-new-tokens and --max-turns must be above 0"},
        {settings->most_length < 0 || settings->most_length >= 2,
         "--max-length must be at least 2"},
        {settings->block_count != 0, "--kv-blocks must be above 0"},
        {shared->precision != FORMAT_FP8,
         "--precision fp8 is only for sft: episodes would be played in bf16, by another policy "
         "than the one that learns"},
        {shared->save_every <= 0 || settings->round_steps == 0 ||
             (uint64_t)shared->save_every % settings->round_steps == 0,
         "--save-every must be a multiple of --steps-per-rollout: checkpoints hold no episodes"},
    };
    for (size_t index = 0; index < COUNT_OF(rules); index++) {
        if (!rules[index].holds) {
            return FAIL(error, STATUS_BAD_INPUT, "%s", rules[index].complaint);
        }
    }
    return STATUS_OK;
}

enum status rl_settings_resolve(struct rl_settings *settings, struct sft_settings *shared,
                                struct error *error)
{
    TRY(check(settings, shared, error));
    shared->steps = (int64_t)settings->step_count;
    shared->tuning = settings->tuning;
    shared->optimizer.learning_rate = settings->learning_rate;
    TRY(sft_settings_resolve_without_data(shared, learning_rates, error));
    settings->tuning = shared->tuning;
    settings->learning_rate = shared->optimizer.learning_rate;
    return STATUS_OK;
}
