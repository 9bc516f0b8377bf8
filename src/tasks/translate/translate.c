#include "tasks/translate/translate.h"

#include <math.h>

#include "base/memory.h"
#include "model/translator/folder.h"
#include "tasks/translate/lines.h"

/* A saved model keeps its dictionaries. With others, its ids would stand for other words. */
static enum status check_dictionary(const struct translate *translate, const char *language,
                                    const struct dictionary *dictionary, size_t vocabulary_size,
                                    struct error *error)
{
    const char *model = translate->request->model;
    struct path path = data_folder_dictionary_path(model, language);
    bool is_same = (size_t)dictionary_size(dictionary) == vocabulary_size;
    if (is_same && file_exists(path.text)) {
        struct dictionary *own = NULL;
        TRY(dictionary_load(path.text, &own, error));
        is_same = dictionary_equal(own, dictionary);
        dictionary_destroy(own);
    }
    if (!is_same) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s (%d entries) is not the dictionary that %s was trained with (%zu); give "
                    "that data folder and direction, or prepare this one with --srcdict and "
                    "--tgtdict",
                    data_folder_dictionary_path(translate->data.path, language).text,
                    dictionary_size(dictionary), model, vocabulary_size);
    }
    return STATUS_OK;
}

static enum status open_data(struct translate *translate, const struct translator_config *config,
                             struct error *error)
{
    const struct translate_request *request = translate->request;
    struct data_folder *data = &translate->data;
    TRY(data_folder_open(request->data, request->source_language, request->target_language, data,
                         error));
    TRY(check_dictionary(translate, data->source_language, data->source_dictionary,
                         config->encoder.vocabulary_size, error));
    return check_dictionary(translate, data->target_language, data->target_dictionary,
                            config->decoder.vocabulary_size, error);
}

static enum status read_text(struct translate *translate, struct error *error)
{
    struct strings lines = {0};
    const char *model = translate->request->model;
    bool has_own_recipe = file_exists(path_join(model, RECIPE_FILE).text);
    TRY(recipe_load(has_own_recipe ? model : translate->data.path, &translate->recipe, error));
    TRY(lines_read(translate->request->input, &lines, translate->record, error));
    sources_add_text(&translate->sources, &lines, &translate->data, &translate->recipe);
    strings_destroy(&lines);
    return STATUS_OK;
}

static enum status list_side(struct translate *translate, const char *language, struct error *error)
{
    struct path prefix = data_folder_prefix(&translate->data, translate->request->split, language);
    struct path path = path_format("%s.bin", prefix.text);
    return record_add_file(translate->record, path.text, error);
}

static enum status read_split(struct translate *translate, struct error *error)
{
    const struct translate_request *request = translate->request;
    TRY(data_split_open(&translate->data, request->split, &translate->split, error));
    TRY(list_side(translate, translate->data.source_language, error));
    if (translate->split.target != NULL) {
        TRY(list_side(translate, translate->data.target_language, error));
    }
    sources_add_split(&translate->sources, &translate->split, (size_t)request->most_tokens,
                      (size_t)request->most_sentences);
    return STATUS_OK;
}

static void lay_out(struct translate *translate, struct arena *arena)
{
    const struct translate_request *request = translate->request;
    const struct sources *sources = &translate->sources;
    size_t all_tokens = sources->token_count + sources->count;
    size_t most_tokens = (size_t)request->most_tokens;
    size_t most_sentences = (size_t)request->most_sentences;
    translate->generator = (struct generator){
        .compute = &translate->compute,
        .model = &translate->model,
        .settings = translate_request_beam(request),
        .longest_source = sources->longest,
        .most_tokens = most_tokens > 0 && most_tokens < all_tokens ? most_tokens : all_tokens,
        .most_sentences =
            most_sentences > 0 && most_sentences < sources->count ? most_sentences : sources->count,
    };
    compute_lay_out(&translate->compute, arena);
    translator_lay_out(&translate->model, &translate->compute, arena);
    generator_lay_out(&translate->generator, arena);
}

static enum status allocate(struct translate *translate, struct error *error)
{
    struct device *device = translate->venue.device;
    struct arena dry = {0};
    lay_out(translate, &dry);
    generator_close(&translate->generator); /* the dry run leaves lists on the host */
    void *memory = NULL;
    enum status status =
        device->runtime.allocate(device, MEMORY_DEVICE, dry.used_bytes, &memory, error);
    if (status != STATUS_OK) {
        error_prefix(error, "translating needs %.1f GiB; lower --batch-size, --beam or --max-len-b",
                     (double)dry.used_bytes / GIB);
        return status;
    }
    translate->arena = (struct arena){.base = memory};
    lay_out(translate, &translate->arena);
    return generator_open(&translate->generator, error);
}

static enum precision precision_of(const struct translate_request *request)
{
    if (request->uses_fp16) {
        return PRECISION_FP16;
    }
    return request->uses_bf16 ? PRECISION_BF16 : PRECISION_FP32;
}

static enum status place_model(struct translate *translate, const struct translator_config *config,
                               struct error *error)
{
    const struct translate_request *request = translate->request;
    struct compute *compute = &translate->compute;
    struct digest digest;
    TRY(venue_open(&translate->venue, request->device, error));
    TRY(compute_open(compute, translate->venue.device, precision_of(request), error));
    TRY(translator_check(config, compute, error));
    translate->model = translator_declare(config, false);
    TRY(allocate(translate, error));
    TRY(translator_prepare(&translate->model, compute, error));
    progress_update(&translate->progress, "loading the weights", NAN);
    TRY(translator_load(&translate->model, compute, request->model, &digest, error));
    record_add_input(translate->record, &(struct input){request->model, digest.hex});
    venue_describe(&translate->venue, translate->record);
    return compute_wait(compute, error);
}

enum status translate_prepare(struct translate *translate, struct error *error)
{
    const struct translate_request *request = translate->request;
    struct translator_config config;
    TRY(translator_config_read(request->model, &config, error));
    TRY(open_data(translate, &config, error));
    translate->sources.most_length = config.most_positions;
    TRY(request->input != NULL ? read_text(translate, error) : read_split(translate, error));
    if (translate->sources.count == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no sentence to translate: all %zu lines are empty",
                    request->input != NULL ? request->input : request->split,
                    translate->sources.line_count);
    }
    return place_model(translate, &config, error);
}

void translate_destroy(struct translate *translate)
{
    struct device *device = translate->venue.device;
    progress_clear(&translate->progress);
    translations_destroy(translate->translations, translate->sources.count);
    generator_close(&translate->generator);
    if (translate->arena.base != NULL) {
        device->runtime.release(device, MEMORY_DEVICE, translate->arena.base);
    }
    translator_destroy(&translate->model);
    compute_close(&translate->compute);
    venue_close(&translate->venue);
    sources_destroy(&translate->sources);
    recipe_destroy(&translate->recipe);
    data_split_close(&translate->split);
    data_folder_close(&translate->data);
}
