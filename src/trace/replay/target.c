#include "trace/replay/target.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/secrets.h"
#include "net/variables.h"
#include "tasks/rl/remote.h"

#define ANSWER_TIMEOUT_S 30.0

enum {
    LONGEST_QUOTED_ERROR = 300,
};

/* Start it as `{0}`, and destroy its body. */
struct page {
    long code;
    struct text body;
};

enum status target_open(struct target *target, const char *url, const char *key_variable,
                        struct error *error)
{
    TRY(remote_check_url(url, error));
    target->root = path_format("%s", url);
    static const char *const endings[] = {"/", "/completions", "/v1"};
    for (size_t index = 0; index < COUNT_OF(endings); index++) {
        char *root = target->root.text;
        if (string_ends_with(root, endings[index])) {
            root[strlen(root) - strlen(endings[index])] = '\0';
        }
    }
    target->api_key = FIRST_VARIABLE(key_variable != NULL ? key_variable : "OPENAI_API_KEY");
    if (key_variable != NULL && target->api_key == NULL) { /* its name may be the key itself */
        return FAIL(error, STATUS_BAD_INPUT,
                    "--api-key-env takes the name of an environment variable, and that is not set");
    }
    if (target->api_key != NULL && strpbrk(target->api_key, "\r\n") != NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "the API key has a line break in it; take that out");
    }
    secrets_find_in_environment(&target->secrets);
    if (target->api_key != NULL) {
        strings_add(&target->secrets, target->api_key);
    }
    return http_client_create(&target->client, error);
}

void target_close(struct target *target)
{
    http_client_destroy(target->client);
    free(target->model);
    strings_destroy(&target->secrets);
    target->client = NULL;
    target->model = NULL;
}

void target_quote(const struct target *target, const char *words, struct text *quotation)
{
    char *safe = secrets_hide(&target->secrets, words);
    text_append_printable(quotation, safe);
    free(safe);
}

void target_quote_error(const struct target *target, const char *body, struct text *quotation)
{
    json_object *object = NULL;
    struct error ignored;
    const char *message = body;
    if (json_parse("the error", body, &object, &ignored) == STATUS_OK) {
        const char *forms[] = {json_get_string(json_get(object, "error"), "message"),
                               json_get_string(object, "error"), json_get_string(object, "message"),
                               json_get_string(object, "detail")};
        for (size_t index = 0; index < COUNT_OF(forms) && message == body; index++) {
            message = forms[index] != NULL ? forms[index] : body;
        }
    }
    struct text whole = {0};
    target_quote(target, message, &whole);
    char *start = string_format("%.*s", LONGEST_QUOTED_ERROR, text_string(&whole));
    text_append_printable(quotation, start);
    free(start);
    text_destroy(&whole);
    json_object_put(object);
}

static enum status take_page(void *context, const struct http_response *response, const void *bytes,
                             size_t size, struct error *error)
{
    (void)response;
    struct text *body = context;
    if (body->length + size > LONGEST_PAGE_BYTES) {
        return FAIL(error, STATUS_SYSTEM, "its answer is too long");
    }
    text_append_bytes(body, bytes, size);
    return STATUS_OK;
}

static enum status ask(const struct target *target, const char *route, const char *json_body,
                       struct page *page, struct error *error)
{
    struct path url = path_format("%s%s", target->root.text, route);
    struct http_request request = {
        .url = url.text,
        .bearer_token = target->api_key,
        .timeout_s = ANSWER_TIMEOUT_S,
        .json_body = json_body,
        .receives_errors = true,
        .receive = take_page,
        .context = &page->body,
    };
    struct http_response response = {0};
    enum status status = http_send(target->client, &request, &response, error);
    page->code = response.code;
    http_response_destroy(&response);
    if (status != STATUS_OK) {
        error_prefix(error, "no answer from %s", target->root.text);
    }
    return status;
}

/* NULL if the server has no such page. The caller frees it. */
static char *get_page(const struct target *target, const char *route)
{
    struct page page = {0};
    struct error ignored;
    bool is_there = ask(target, route, NULL, &page, &ignored) == STATUS_OK && page.code == HTTP_OK;
    char *body = is_there ? string_copy(text_string(&page.body)) : NULL;
    text_destroy(&page.body);
    return body;
}

static json_object *parse_or_null(const char *body)
{
    json_object *object = NULL;
    struct error ignored;
    bool is_json = body != NULL && json_parse("the page", body, &object, &ignored) == STATUS_OK;
    return is_json ? object : NULL;
}

static enum status explain_refusal(const struct target *target, const char *route,
                                   const struct page *page, struct error *error)
{
    if (page->code == HTTP_UNAUTHORIZED || page->code == HTTP_FORBIDDEN) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s answers %ld; put its API key in OPENAI_API_KEY, or in the variable that "
                    "--api-key-env names",
                    route, page->code);
    }
    struct text words = {0};
    target_quote_error(target, text_string(&page->body), &words);
    error_format(error, "%s answers %ld (%s)", route, page->code, text_string(&words));
    text_destroy(&words);
    return STATUS_SYSTEM;
}

bool target_is_ready(const struct target *target)
{
    struct page page = {0};
    struct error ignored;
    enum status status = ask(target, "/health", NULL, &page, &ignored);
    text_destroy(&page.body);
    return status == STATUS_OK && page.code < HTTP_FIRST_SERVER_ERROR;
}

/* `*entry` stays NULL if the server lists nothing. An adapter has a parent, and is not the model.
 */
static enum status choose_model(json_object *entries, const char *wanted, json_object **entry,
                                struct error *error)
{
    struct text names = {0};
    size_t match_count = 0;
    for (size_t index = 0; index < json_length(entries); index++) {
        json_object *candidate = json_at(entries, index);
        const char *name = json_get_string(candidate, "id");
        text_separate(&names, ", ");
        text_append(&names, name != NULL ? name : "?");
        if (wanted != NULL ? string_equal(name, wanted) : json_get(candidate, "parent") == NULL) {
            *entry = candidate;
            match_count++;
        }
    }
    enum status status = STATUS_OK;
    if (json_length(entries) > 0 && (match_count == 0 || (match_count > 1 && wanted == NULL))) {
        status = FAIL(error, STATUS_BAD_INPUT, "--model must be one that the server has: %s",
                      text_string(&names));
    }
    text_destroy(&names);
    return status;
}

static void read_facts(struct target *target, json_object *entry)
{
    const struct server_engine *engine = target->engine;
    json_object *details = NULL;
    for (size_t index = 0; index < COUNT_OF(engine->detail_routes) && details == NULL; index++) {
        const char *route = engine->detail_routes[index];
        char *body = route != NULL ? get_page(target, route) : NULL;
        details = parse_or_null(body);
        free(body);
    }
    char *metrics = engine->metrics[GAUGE_RUNNING][0] != NULL ? get_page(target, "/metrics") : NULL;
    target->has_metrics = metrics != NULL;
    engine->read_facts(&(struct server_pages){entry, details, metrics}, &target->facts);
    free(metrics);
    json_object_put(details);
}

enum status target_identify(struct target *target, const char *model, struct error *error)
{
    struct page page = {0};
    enum status status = ask(target, "/v1/models", NULL, &page, error);
    if (status == STATUS_OK && page.code != HTTP_OK && page.code != HTTP_NOT_FOUND) {
        status = explain_refusal(target, "/v1/models", &page, error);
    }
    json_object *list = parse_or_null(page.body.data);
    json_object *entry = NULL;
    if (status == STATUS_OK) {
        status = choose_model(json_get(list, "data"), model, &entry, error);
    }
    if (status == STATUS_OK) {
        model = model != NULL ? model : json_get_string(entry, "id");
        target->model = model != NULL ? string_copy(model) : NULL;
        target->engine = server_engine_of(json_get_string(entry, "owned_by"));
        read_facts(target, entry);
    }
    json_object_put(list);
    text_destroy(&page.body);
    return status;
}

void target_describe(const struct target *target, struct record *record)
{
    const struct server_facts *facts = &target->facts;
    const struct {
        const char *key;
        size_t value;
    } counts[] = {
        {"max_model_len", facts->most_length},
        {"kv_tokens", facts->kv_tokens},
        {"kv_blocks", facts->block_size > 0 ? facts->kv_tokens / facts->block_size : 0},
        {"block_size", facts->block_size},
        {"max_num_seqs", facts->most_sequences},
        {"max_num_batched_tokens", facts->most_step_tokens},
        {"tp", facts->tensor_ranks},
    };
    json_object *server = json_add_object(record->environment, "server");
    json_set_string(server, "engine", target->engine->name);
    json_set_string(server, "version", facts->version[0] != '\0' ? facts->version : NULL);
    json_set_string(server, "model", target->model);
    for (size_t index = 0; index < COUNT_OF(counts); index++) {
        if (counts[index].value > 0) {
            json_set_number(server, counts[index].key, (double)counts[index].value);
        }
    }
    if (facts->lacks_prefix_cache) {
        json_set_flag(server, "no_prefix_cache", true);
    }
}

enum status target_check_lengths(const struct target *target, const struct paired_trace *trace,
                                 struct error *error)
{
    size_t most_length = target->facts.most_length;
    if (most_length == 0 || trace->most_total_tokens <= most_length) {
        return STATUS_OK;
    }
    size_t long_count = paired_count_longer(trace, most_length);
    return FAIL(error, STATUS_BAD_INPUT,
                "%zu of %zu requests are over the server's context limit of %zu tokens, and the "
                "longest needs %" PRIu32 ". Nothing was sent. Start the server with %s; or leave "
                "them out, with assay trace pair --max-total-tokens %zu --drop-long",
                long_count, trace->request_count, most_length, trace->most_total_tokens,
                target->engine->context_advice, most_length);
}

struct gauges target_read_gauges(const struct target *target)
{
    char *page = target->has_metrics ? get_page(target, "/metrics") : NULL;
    struct gauges gauges = server_engine_read_gauges(target->engine, page != NULL ? page : "");
    free(page);
    return gauges;
}

/* vLLM answers 200 whether or not it could empty its cache. */
static bool denies_success(const struct page *page)
{
    json_object *answer = parse_or_null(page->body.data);
    json_object *success = json_get(answer, "success");
    bool is_denied = success != NULL && !json_object_get_boolean(success);
    json_object_put(answer);
    return is_denied;
}

static enum status post(const struct target *target, const char *route, struct error *error)
{
    struct page page = {0};
    enum status status = ask(target, route, "{}", &page, error);
    if (status == STATUS_OK && (page.code != HTTP_OK || denies_success(&page))) {
        status = explain_refusal(target, route, &page, error);
    }
    text_destroy(&page.body);
    return status;
}

enum status target_reset_cache(const struct target *target, struct error *error)
{
    const char *route = target->engine->reset_route;
    if (route == NULL) {
        return FAIL(error, STATUS_UNSUPPORTED, "no way to ask this server is known");
    }
    if (!target->engine->resets_by_slot) {
        return post(target, route, error);
    }
    for (size_t slot = 0; slot < target->facts.most_sequences; slot++) {
        TRY(post(target, path_format("%s%zu?action=erase", route, slot).text, error));
    }
    return STATUS_OK;
}
