#include "tasks/translation/shelf.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/append.h"
#include "base/durable.h"
#include "base/number.h"
#include "model/translator/folder.h"

#define EPOCH_PREFIX "checkpoint"
#define DRAFT_NAME "model" PARTIAL_SUFFIX

struct path shelf_epoch_name(uint64_t epoch)
{
    return path_format(EPOCH_PREFIX "%" PRIu64, epoch);
}

bool shelf_is_provisional(const char *folder)
{
    return file_exists(path_join(folder, PROVISIONAL_FILE).text);
}

enum status shelf_begin(const struct shelf *shelf, bool has_checkpoint, struct error *error)
{
    /* This also clears away a model that was half discarded. */
    durable_discard(path_join(shelf->folder.text, DRAFT_NAME).text);
    if (has_checkpoint) {
        shelf_confirm(shelf);
        return STATUS_OK;
    }
    return append_to_file(path_join(shelf->folder.text, PROVISIONAL_FILE).text, "", 0, error);
}

void shelf_confirm(const struct shelf *shelf)
{
    unlink(path_join(shelf->folder.text, PROVISIONAL_FILE).text);
}

static enum status start_draft(const struct shelf *shelf, struct path *draft, struct error *error)
{
    *draft = path_join(shelf->folder.text, DRAFT_NAME);
    folder_remove(draft->text);
    return folder_create(draft->text, error);
}

/* `status` is that of filling the draft. */
static enum status finish_draft(const struct shelf *shelf, const char *draft, const char *name,
                                enum status status, struct error *error)
{
    if (status == STATUS_OK) {
        status = folder_commit(draft, path_join(shelf->folder.text, name).text, error);
    }
    if (status != STATUS_OK) {
        folder_remove(draft);
        error_prefix(error, "%s was not saved", name);
    }
    return status;
}

static enum status add_text_files(const struct shelf *shelf, const char *folder,
                                  struct error *error)
{
    const struct data_folder *data = shelf->data;
    if (data == NULL) {
        return STATUS_OK;
    }
    TRY(dictionary_save(data->source_dictionary,
                        data_folder_dictionary_path(folder, data->source_language).text, error));
    TRY(dictionary_save(data->target_dictionary,
                        data_folder_dictionary_path(folder, data->target_language).text, error));
    return recipe_save(&shelf->recipe, folder, error);
}

enum status shelf_save(const struct shelf *shelf, const char *name, const struct translator *model,
                       struct compute *compute, struct error *error)
{
    struct path draft;
    if (mesh_rank(compute->mesh) > 0) {
        return translator_save(model, compute, shelf->folder.text, error);
    }
    TRY(start_draft(shelf, &draft, error));
    enum status status = translator_save(model, compute, draft.text, error);
    if (status == STATUS_OK) {
        status = add_text_files(shelf, draft.text, error);
    }
    return finish_draft(shelf, draft.text, name, status, error);
}

enum status shelf_copy(const struct shelf *shelf, const char *from, const char *to,
                       struct error *error)
{
    struct path source = path_join(shelf->folder.text, from);
    struct path draft;
    struct strings names = {0};
    TRY(start_draft(shelf, &draft, error));
    enum status status = folder_list(source.text, &names, error);
    for (size_t index = 0; status == STATUS_OK && index < names.count; index++) {
        struct path original = path_join(source.text, names.items[index]);
        struct path copy = path_join(draft.text, names.items[index]);
        if (link(original.text, copy.text) != 0) {
            status = file_copy(original.text, copy.text, error);
        }
    }
    strings_destroy(&names);
    return finish_draft(shelf, draft.text, to, status, error);
}

/* Their paths, newest first. */
static struct strings list_epochs(const struct shelf *shelf, uint64_t last_epoch)
{
    struct strings names = {0};
    struct strings paths = {0};
    struct error absent;
    folder_list(shelf->folder.text, &names, &absent);
    strings_sort(&names);
    for (size_t left = names.count; left > 0; left--) {
        const char *name = names.items[left - 1];
        uint64_t epoch = 0;
        if (string_starts_with(name, EPOCH_PREFIX) &&
            number_parse_unsigned(name + strlen(EPOCH_PREFIX), &epoch) && epoch <= last_epoch) {
            strings_add(&paths, path_join(shelf->folder.text, name).text);
        }
    }
    strings_destroy(&names);
    return paths;
}

void shelf_prune(const struct shelf *shelf, uint64_t epoch, size_t kept_count)
{
    struct strings paths = list_epochs(shelf, epoch);
    for (size_t index = kept_count; index < paths.count; index++) {
        durable_discard(paths.items[index]);
    }
    strings_destroy(&paths);
}

enum status shelf_average(const struct shelf *shelf, uint64_t epoch, size_t *count,
                          struct error *error)
{
    struct path draft;
    TRY(start_draft(shelf, &draft, error));
    struct strings paths = list_epochs(shelf, epoch);
    if (paths.count == 0) {
        strings_add(&paths, path_join(shelf->folder.text, LAST_MODEL).text);
    }
    *count = paths.count < *count ? paths.count : *count;
    enum status status =
        translator_average(&(struct strings){paths.items, *count}, draft.text, error);
    if (status == STATUS_OK) {
        status = add_text_files(shelf, draft.text, error);
    }
    strings_destroy(&paths);
    return finish_draft(shelf, draft.text, AVERAGE_MODEL, status, error);
}
