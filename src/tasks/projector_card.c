#include "tasks/projector_card.h"

#include "base/file.h"
#include "base/memory.h"

enum {
    CARD_FORMAT = 1,
};

static const char *name_key(const struct frozen_model *model)
{
    return model->weights_sha256 != NULL ? "name" : "preset";
}

static void write_frozen(json_object *card, const char *key, const struct frozen_model *model)
{
    json_object *object = json_add_object(card, key);
    json_set_string(object, name_key(model), model->name);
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

static bool read_frozen(json_object *card, const char *key, struct frozen_model *model)
{
    json_object *object = json_get(card, key);
    model->weights_sha256 = json_get_string(object, "weights_sha256");
    model->name = json_get_string(object, name_key(model));
    return model->name != NULL;
}

static bool read_id(json_object *value, int32_t *id)
{
    *id = json_object_get_int(value);
    return json_object_is_type(value, json_type_int) && *id >= 0;
}

static bool read_ids(json_object *card, const char *key, struct tokens *tokens)
{
    json_object *ids = json_get(card, key);
    bool is_sound = json_object_is_type(ids, json_type_array);
    tokens->count = json_length(ids);
    tokens->ids = memory_allocate(tokens->count, sizeof *tokens->ids);
    for (size_t index = 0; is_sound && index < tokens->count; index++) {
        is_sound = read_id(json_at(ids, index), &tokens->ids[index]);
    }
    return is_sound;
}

static bool read_members(struct projector_card *card, struct input_frame *frame)
{
    json_object *source = card->source;
    const char *type = json_get_string(source, "type");
    int kind = type != NULL ? string_index(projector_kind_names, type) : -1;
    card->kind = kind >= 0 ? (enum projector_kind)kind : PROJECTOR_LINEAR;
    card->seed = json_object_get_uint64(json_get(source, "seed"));
    card->tokenizer = json_get_string(source, "tokenizer");
    return kind >= 0 && read_frozen(source, "encoder", &card->encoder) &&
           read_frozen(source, "model", &card->model) &&
           read_ids(source, "ids_before", &frame->before) &&
           read_ids(source, "ids_after", &frame->after) &&
           read_id(json_get(source, "stop_id"), &frame->stop_id);
}

enum status projector_card_read(const char *folder, struct projector_card *card,
                                struct input_frame *frame, struct error *error)
{
    struct path path = path_join(folder, PROJECTOR_CARD_FILE);
    if (!file_exists(path.text)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no " PROJECTOR_CARD_FILE
                    "; name the model/ folder of a run of assay sft --train projector",
                    folder);
    }
    TRY(json_read_file(path.text, &card->source, error));
    double format = json_get_number(card->source, "format");
    if (format > CARD_FORMAT) {
        return FAIL(error, STATUS_BAD_INPUT, "%s is in format %g, which needs a newer assay",
                    path.text, format);
    }
    if (format != CARD_FORMAT || !read_members(card, frame)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is damaged; assay sft --resume on its run writes it again", path.text);
    }
    return STATUS_OK;
}
