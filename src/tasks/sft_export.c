/* The trained model, as a folder that transformers or PEFT loads. */
#include <stdlib.h>
#include <string.h>

#include "model/weights.h"
#include "tasks/sft.h"
#include "text/chat.h"

/* A base model stops at the end of a text, and would run past the end of the turns it has learnt.
 */
static void add_stop_token(json_object *generation, int32_t id)
{
    json_object *earlier = json_get(generation, "eos_token_id");
    bool is_list = json_object_is_type(earlier, json_type_array);
    size_t count = is_list ? json_length(earlier) : earlier != NULL;
    json_object *stops = json_object_new_array();
    json_object_array_add(stops, json_object_new_int(id));
    for (size_t index = 0; index < count; index++) {
        json_object *stop = is_list ? json_at(earlier, index) : earlier;
        if (json_number(stop) == id) {
            json_object_put(stops);
            return;
        }
        json_object_array_add(stops, json_object_get(stop));
    }
    json_set(generation, "eos_token_id", stops);
}

static enum status write_generation_config(const struct sft *sft, const char *folder,
                                           struct error *error)
{
    static const char *const keys[] = {"bos_token_id", "eos_token_id", "pad_token_id", NULL};
    struct path original = path_join(sft->model.folder.text, GENERATION_FILE);
    json_object *generation = NULL;
    if (sft->weights != NULL && file_exists(original.text)) {
        TRY(json_read_file(original.text, &generation, error));
    } else {
        generation = json_object_new_object();
        for (const char *const *key = keys; *key != NULL; key++) {
            json_set(generation, *key, json_object_get(json_get(sft->config.source, *key)));
        }
    }
    if (sft->encoder != NULL && chat_encoder_end_of_turn(sft->encoder) != TOKEN_NONE) {
        add_stop_token(generation, chat_encoder_end_of_turn(sft->encoder));
    }
    enum status status =
        json_write_file(path_join(folder, GENERATION_FILE).text, generation, error);
    json_object_put(generation);
    return status;
}

/* A folder by its whole path, and a hub's model by its name. */
static struct path base_name(const struct sft *sft)
{
    const char *given = sft->settings->model;
    struct path name = path_format("%.*s", (int)strcspn(given, "@"), given);
    if (*sft->model.commit == '\0' && realpath(given, name.text) == NULL) {
        return path_format("%s", given);
    }
    return name;
}

static enum status write_draft(struct sft *sft, const char *folder, struct error *error)
{
    const struct sft_settings *settings = sft->settings;
    struct language *language = &sft->language;
    int format = settings->saved_format >= 0 ? settings->saved_format : settings->precision;
    bool is_first = mesh_rank(language->compute.mesh) == 0;
    if (is_first) {
        folder_remove(folder);
        TRY(folder_create(folder, error));
    }
    if (settings->tuning == TUNING_PROJECTOR) {
        return sft_projector_save(sft, folder, error);
    }
    /* A preset's random weights exist nowhere else, so its adapter alone would be of no use. */
    if (settings->tuning == TUNING_LORA && !settings->merges && settings->model != NULL) {
        TRY(weights_save_adapter(&language->decoder, &language->compute, base_name(sft).text,
                                 folder, error));
    } else {
        TRY(weights_save(&language->decoder, &language->compute,
                         format == FORMAT_FP32 ? ELEMENT_FP32 : ELEMENT_BF16, folder, error));
    }
    if (!is_first) {
        return STATUS_OK;
    }
    if (sft->encoder != NULL) {
        const char *source =
            settings->chat_template != NULL ? chat_encoder_template_source(sft->encoder) : NULL;
        TRY(tokenizer_copy_files(sft->tokenizer_folder.text, folder, source, error));
    }
    return write_generation_config(sft, folder, error);
}

enum status sft_export(struct sft *sft, struct error *error)
{
    struct path folder = path_join(sft->folder, MODEL_FOLDER);
    struct path draft = path_format("%s.partial", folder.text);
    progress_update(&sft->progress, "writing the model", NAN);
    enum status status = write_draft(sft, draft.text, error);
    if (mesh_rank(sft->language.compute.mesh) > 0) {
        return status;
    }
    if (status != STATUS_OK) {
        folder_remove(draft.text);
        return status;
    }
    return folder_commit(draft.text, folder.text, error);
}
