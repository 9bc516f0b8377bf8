#include "tasks/stop_ids.h"

#include "base/file.h"
#include "model/weights.h"

void stop_ids_add(struct stop_ids *stops, const struct decoder_config *config, double id)
{
    bool is_new = id >= 0 && id < (double)config->vocabulary_size;
    for (size_t index = 0; index < stops->count; index++) {
        is_new = is_new && stops->ids[index] != (int32_t)id;
    }
    if (is_new && stops->count < ENGINE_MOST_STOP_IDS) {
        stops->ids[stops->count++] = (int32_t)id;
    }
}

enum status stop_ids_read(const char *folder, const struct decoder_config *config,
                          const struct chat_encoder *encoder, struct stop_ids *stops,
                          struct error *error)
{
    json_object *generation = NULL;
    if (folder != NULL && file_exists(path_join(folder, GENERATION_FILE).text)) {
        TRY(json_read_file(path_join(folder, GENERATION_FILE).text, &generation, error));
    }
    json_object *ids = json_get(generation != NULL ? generation : config->source, "eos_token_id");
    *stops = (struct stop_ids){0};
    stop_ids_add(stops, config, json_number(ids));
    for (size_t index = 0; index < json_length(ids); index++) {
        stop_ids_add(stops, config, json_number(json_at(ids, index)));
    }
    json_object_put(generation);
    if (encoder != NULL) {
        stop_ids_add(stops, config, tokenizer_role_id(chat_encoder_tokenizer(encoder), TOKEN_EOS));
        stop_ids_add(stops, config, chat_encoder_end_of_turn(encoder));
    }
    return STATUS_OK;
}
