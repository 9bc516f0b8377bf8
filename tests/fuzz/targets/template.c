/* Jinja templates: the marks of a rendering lie in its text, and an error names the file. */
#include "text/jinja/template.h"
#include "fuzz/target.h"

static const char variables_json[] =
    "{\"messages\": [{\"role\": \"system\", \"content\": \" Be brief.\\n\"},"
    " {\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"\\u4f60\\u597d\"}]},"
    " {\"role\": \"assistant\", \"content\": \"<think>a</think>Stra\\u00dfe\", \"tool_calls\":"
    "  [{\"function\": {\"name\": \"f\", \"arguments\": {\"x\": -1.5, \"y\": [2, null]}}}]},"
    " {\"role\": \"tool\", \"content\": \"\"}],"
    " \"tools\": [{\"name\": \"f\", \"strict\": true}], \"eos_token\": \"</s>\"}";

static void check_marks(const struct jinja_output *output, size_t message_count)
{
    for (size_t index = 0; index < output->mark_count; index++) {
        const struct jinja_mark *mark = &output->marks[index];
        REQUIRE(mark->span.begin <= mark->span.end && mark->span.end <= output->text.length);
        REQUIRE(mark->kind != JINJA_MARK_ITEM || mark->item < message_count);
    }
}

static enum status render(const struct jinja_template *compiled, struct error *error)
{
    json_object *given = json_tokener_parse(variables_json);
    struct jinja_variable variables[] = {{"messages", json_get(given, "messages"), true},
                                         {"tools", json_get(given, "tools"), false},
                                         {"eos_token", json_get(given, "eos_token"), false}};
    struct jinja_output output = {0};
    enum status status = jinja_render(compiled, variables, COUNT_OF(variables), &output, error);
    check_marks(&output, json_length(variables[0].value));
    jinja_output_destroy(&output);
    json_object_put(given);
    return status;
}

enum status fuzz_template(struct trial trial, struct error *error)
{
    struct jinja_template *compiled = NULL;
    enum status status = jinja_compile("t.jinja", trial.input->data, &compiled, error);
    if (status == STATUS_OK) {
        status = render(compiled, error);
    }
    REQUIRE(status == STATUS_OK || string_starts_with(error->message, "t.jinja"));
    jinja_destroy(compiled);
    return status;
}
