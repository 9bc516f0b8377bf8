#include "tasks/projector_card.h"

#include "base/file.h"

enum {
    CARD_FORMAT = 1,
};

static void write_frozen(json_object *card, const char *key, const struct frozen_model *model)
{
    json_object *object = json_add_object(card, key);
    json_set_string(object, model->weights_sha256 != NULL ? "name" : "preset", model->name);
    json_set_string(object, "weights_sha256", model->weights_sha256);
}

static void write_ids(json_object *card, const char *key, const struct tokens *tokens)
{
    json_object *ids = json_add_array(card, key);
    for (size_t index = 0; index < tokens->count; index++) {
        json_object_array_add(ids, json_object_new_int(tokens->ids[index]));
    }
}

enum status projector_card_write(const struct projector_card *card, const struct input_frame *frame,
                                 const char *folder, struct error *error)
{
    json_object *written = json_object_new_object();
    json_set_number(written, "format", CARD_FORMAT);
    json_set_string(written, "type", projector_kind_names[card->kind]);
    json_set(written, "seed", json_object_new_uint64(card->seed));
    write_frozen(written, "encoder", &card->encoder);
    write_frozen(written, "model", &card->model);
    json_set_string(written, "tokenizer", card->tokenizer);
    write_ids(written, "ids_before", &frame->before);
    write_ids(written, "ids_after", &frame->after);
    json_set_number(written, "stop_id", frame->stop_id);
    enum status status =
        json_write_file(path_join(folder, PROJECTOR_CARD_FILE).text, written, error);
    json_object_put(written);
    return status;
}
