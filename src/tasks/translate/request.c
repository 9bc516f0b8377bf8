#include "tasks/translate/request.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

enum {
    DEFAULT_MOST_TOKENS = 12000, /* fairseq-generate's */
};

static bool is_same_file(const char *one, const char *other)
{
    struct path first;
    struct path second;
    return realpath(one, first.text) != NULL && realpath(other, second.text) != NULL &&
           string_equal(first.text, second.text);
}

enum status translate_request_check_output(const struct translate_request *request,
                                           struct error *error)
{
    const char *path = request->output;
    if (path == NULL) {
        return STATUS_OK;
    }
    if (string_equal(path, "-") || file_is_folder(path)) {
        return FAIL(error, STATUS_BAD_INPUT, "--output takes the name of a file, not '%s'", path);
    }
    if (request->input != NULL && is_same_file(request->input, path)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--output %s would replace the input; name another file", path);
    }
    if (access(file_exists(path) ? path : path_parent(path).text, W_OK) != 0) {
        return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot write --output %s", path);
    }
    return STATUS_OK;
}

static enum status resolve_batch(struct translate_request *request, struct error *error)
{
    if (request->most_tokens == 0 || request->most_sentences == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--max-tokens and --batch-size must be at least 1");
    }
    if (request->most_tokens < 0) {
        request->most_tokens = request->most_sentences < 0 ? DEFAULT_MOST_TOKENS : 0;
    }
    if (request->most_sentences < 0) {
        request->most_sentences = 0;
    }
    return STATUS_OK;
}

enum status translate_request_resolve(struct translate_request *request, struct error *error)
{
    if (request->model == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "give --path, the folder of a model that assay mt train saved");
    }
    if (!file_is_folder(request->model)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--path %s is not a folder; give that of one model that assay mt train saved "
                    "(fairseq's .pt files and ensembles cannot be read)",
                    request->model);
    }
    if (request->input != NULL && request->split != NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "give --input or --gen-subset, not both");
    }
    if (request->uses_fp16 && request->uses_bf16) {
        return FAIL(error, STATUS_BAD_INPUT, "give --fp16 or --bf16, not both");
    }
    if (request->input == NULL && request->split == NULL) {
        request->split = "test";
    }
    struct beam_settings settings = translate_request_beam(request);
    TRY(beam_check(&settings, error));
    return resolve_batch(request, error);
}

struct beam_settings translate_request_beam(const struct translate_request *request)
{
    return (struct beam_settings){
        .beam = (size_t)request->beam,
        .max_len_a = request->max_len_a,
        .max_len_b = request->max_len_b,
        .min_len = (size_t)request->min_len,
        .lenpen = request->lenpen,
        .unkpen = request->unkpen,
    };
}
