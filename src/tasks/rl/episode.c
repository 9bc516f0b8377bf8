#include "tasks/rl/episode.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "device/random.h"

void environment_destroy(struct environment *environment)
{
    if (environment != NULL) {
        environment->destroy(environment);
    }
}

struct episode *episodes_create(uint64_t first_number, size_t count)
{
    struct episode *episodes = memory_allocate(count, sizeof *episodes);
    for (size_t index = 0; index < count; index++) {
        episodes[index] = (struct episode){
            .number = first_number + index,
            .task = first_number + index,
            .messages = json_object_new_array(),
            .success = NAN,
        };
    }
    return episodes;
}

void episodes_destroy(struct episode *episodes, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        struct episode *episode = &episodes[index];
        for (size_t thread = 0; thread < episode->thread_count; thread++) {
            free(episode->threads[thread].ids);
            free(episode->threads[thread].log_probabilities);
        }
        free(episode->threads);
        json_object_put(episode->messages);
    }
    free(episodes);
}

static void add_message(struct episode *episode, const char *role, json_object *content)
{
    json_object *message = json_append_object(episode->messages);
    json_set(message, "role", json_object_new_string(role));
    json_set(message, "content", content);
}

void episode_say(struct episode *episode, const char *role, const char *content)
{
    add_message(episode, role, json_object_new_string(content));
}

void episode_reply(struct episode *episode, const struct text *reply)
{
    add_message(episode, "assistant",
                json_object_new_string_len(text_string(reply), (int)reply->length));
    episode->turn_count++;
}

void episode_end(struct episode *episode, double reward, double success)
{
    episode->is_over = true;
    episode->reward = reward;
    episode->success = success;
}

uint64_t episode_seed(const struct episode *episode, uint64_t seed)
{
    return random_word(random_word(seed, episode->number), episode->turn_count) >> 1;
}

static void extend(struct thread *thread, int32_t id, float log_probability)
{
    thread->log_probabilities =
        memory_grow(thread->log_probabilities, thread->length, sizeof log_probability);
    thread->log_probabilities[thread->length] = log_probability;
    APPEND(thread->ids, thread->length, id);
}

static bool is_start_of(const struct thread *thread, const int32_t *ids, size_t length)
{
    return thread->length <= length && memcmp(thread->ids, ids, thread->length * sizeof *ids) == 0;
}

void episode_add_prompt(struct episode *episode, const int32_t *ids, size_t length)
{
    size_t count = episode->thread_count;
    if (count == 0 || !is_start_of(&episode->threads[count - 1], ids, length)) {
        APPEND(episode->threads, episode->thread_count, (struct thread){0});
    }
    struct thread *thread = &episode->threads[episode->thread_count - 1];
    while (thread->length < length) {
        extend(thread, ids[thread->length], NAN);
    }
}

void episode_add_token(struct episode *episode, int32_t id, float log_probability)
{
    extend(&episode->threads[episode->thread_count - 1], id, log_probability);
    episode->generated_count++;
}

json_object *episode_to_json(const struct episode *episode)
{
    json_object *line = json_object_new_object();
    json_set(line, "episode", json_object_new_uint64(episode->number));
    json_set(line, "task", json_object_new_uint64(episode->task));
    json_set(line, "messages", json_object_get(episode->messages));
    if (episode->is_over) {
        json_set_number(line, "reward", episode->reward);
    }
    if (!isnan(episode->success)) {
        json_set_flag(line, "success", episode->success > 0);
    }
    return line;
}
