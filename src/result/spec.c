#include "result/spec.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/input.h"
#include "base/yaml.h"
#include "result/run_folder.h"
#include "result/spec_parse.h"

static enum status add_layer(struct spec *spec, const char *name, const char *contents,
                             bool is_site, struct error *error)
{
    json_object *mapping = NULL;
    TRY(yaml_parse(name, contents, &mapping, error));
    pool_take_json(&spec->pool, mapping);
    spec->is_site_empty = is_site && json_first_member(mapping) == NULL;
    struct layer layer = {.name = is_site ? path_name(name) : name, .is_site = is_site};
    APPEND(spec->layers, spec->layer_count, layer);
    return spec_parse_layer(spec, name, mapping, &spec->layers[spec->layer_count - 1], error);
}

static enum status add_site_layer(struct spec *spec, const char *path, struct error *error)
{
    struct text raw = {0};
    struct text contents = {0};
    enum status status = file_read(path, YAML_LARGEST_BYTES, &raw, error);
    if (status == STATUS_OK) {
        status = input_decode(path, &raw, YAML_LARGEST_BYTES, &contents, error);
    }
    spec->site_digest = digest_bytes(text_string(&raw), raw.length);
    text_destroy(&raw);
    spec->site_text = pool_take_text(&spec->pool, &contents);
    spec->site_path = pool_copy(&spec->pool, path);
    TRY(status);
    TRY(add_layer(spec, spec->site_path, spec->site_text, true, error));
    spec->site = &spec->layers[spec->layer_count - 1];
    return STATUS_OK;
}

enum status spec_load(const char *site_path, struct spec **spec, struct error *error)
{
    struct spec *loaded = memory_allocate(1, sizeof *loaded);
    loaded->fabric.slow_below = FABRIC_SLOW_BELOW;
    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && embedded_specs[index].name != NULL; index++) {
        status = add_layer(loaded, embedded_specs[index].name, embedded_specs[index].contents,
                           false, error);
    }
    if (status == STATUS_OK && site_path != NULL) {
        status = add_site_layer(loaded, site_path, error);
    }
    if (status != STATUS_OK) {
        spec_destroy(loaded);
        loaded = NULL;
    }
    *spec = loaded;
    return status;
}

void spec_destroy(struct spec *spec)
{
    if (spec == NULL) {
        return;
    }
    for (size_t index = 0; index < spec->layer_count; index++) {
        struct layer *layer = &spec->layers[index];
        strings_destroy(&layer->kinds);
        strings_destroy(&layer->model_ids);
        free(layer->declarations);
        free(layer->rules);
        free(layer->peer_rules);
        free(layer->peaks);
        free(layer->waivers);
    }
    free(spec->layers);
    fabric_spec_destroy(&spec->fabric);
    pool_destroy(&spec->pool);
    free(spec);
}

const struct layer *spec_find_layer(const struct spec *spec, const char *name)
{
    for (size_t index = 0; index < spec->layer_count; index++) {
        if (!spec->layers[index].is_site && string_equal(spec->layers[index].name, name)) {
            return &spec->layers[index];
        }
    }
    return NULL;
}

const struct layer *spec_find_card(const struct spec *spec, const struct subject *subject)
{
    if (subject->model_id == NULL && subject->model != NULL) {
        return spec_find_layer(spec, json_get_string(spec->card_names, subject->model));
    }
    for (size_t index = 0; index < spec->layer_count; index++) {
        if (strings_contain(&spec->layers[index].model_ids, subject->model_id)) {
            return &spec->layers[index];
        }
    }
    return NULL;
}

/* Pushes what the layer extends, then the layer, leaving out what the stack already holds. */
static void push_layer(const struct spec *spec, const struct layer *layer,
                       struct layer_stack *stack)
{
    for (size_t index = 0; index < stack->count; index++) {
        if (stack->layers[index] == layer) {
            return;
        }
    }
    const struct layer *base = layer->is_site ? NULL : spec_find_layer(spec, layer->extends);
    if (base != NULL) {
        push_layer(spec, base, stack);
    }
    if (stack->count < SPEC_MOST_LAYERS) {
        stack->layers[stack->count++] = layer;
    }
}

struct layer_stack spec_layers_for(const struct spec *spec, const struct subject *subject)
{
    struct layer_stack stack = {0};
    for (size_t index = 0; index < spec->layer_count; index++) {
        if (strings_contain(&spec->layers[index].kinds, subject->kind)) {
            push_layer(spec, &spec->layers[index], &stack);
        }
    }
    for (size_t index = 0; index < spec->layer_count; index++) {
        if (strings_contain(&spec->layers[index].model_ids, subject->model_id)) {
            push_layer(spec, &spec->layers[index], &stack);
        }
    }
    if (spec->site != NULL) {
        push_layer(spec, spec->site, &stack);
    }
    return stack;
}

bool bound_is_limit(struct bound bound)
{
    return bound.kind == BOUND_NUMBER || bound.kind == BOUND_SHARE;
}

bool bound_is_of_peak(struct bound bound)
{
    return string_equal(bound.reference, "peak") || string_equal(bound.reference, "ceiling");
}

bool rule_sets_limit(const struct rule *rule)
{
    return bound_is_limit(rule->minimum) || bound_is_limit(rule->maximum);
}

static const char *later(const char *earlier, const char *stated)
{
    return stated != NULL ? stated : earlier;
}

void rule_fold(struct rule *folded, const struct rule *rule)
{
    /* Whoever states a limit means it: an earlier layer's leniency does not carry over. */
    if (rule_sets_limit(rule)) {
        folded->severity = NULL;
        folded->if_unreadable = NULL;
    }
    if (rule->minimum.kind != BOUND_UNSTATED) {
        folded->minimum = rule->minimum;
    }
    if (rule->maximum.kind != BOUND_UNSTATED) {
        folded->maximum = rule->maximum;
    }
    folded->severity = later(folded->severity, rule->severity);
    folded->if_unreadable = later(folded->if_unreadable, rule->if_unreadable);
    folded->source = later(folded->source, rule->source);
    folded->cause = later(folded->cause, rule->cause);
    folded->next_step = later(folded->next_step, rule->next_step);
}

bool rule_matches(const struct rule *rule, const struct measurement *measurement,
                  const struct layer *card)
{
    bool has_card = rule->card == NULL || (card != NULL && string_equal(rule->card, card->name));
    return has_card && selector_matches(&rule->selector, measurement->name, measurement->subject,
                                        measurement->labels);
}

bool selector_matches_subject(const struct selector *selector, const char *subject)
{
    return selector->subject == NULL || fnmatch(selector->subject, subject, FNM_CASEFOLD) == 0 ||
           fnmatch(selector->subject, subject_short_name(subject), FNM_CASEFOLD) == 0;
}

static bool label_matches(json_object *wanted, const char *key, json_object *labels)
{
    for (size_t index = 0; index < json_length(wanted); index++) {
        if (label_matches(json_at(wanted, index), key, labels)) {
            return true;
        }
    }
    if (!json_object_is_type(wanted, json_type_string)) {
        return false;
    }
    const char *text = json_object_get_string(wanted);
    const char *value = json_object_get_string(json_get(labels, key));
    return string_equal(text, value != NULL ? value : "none") ||
           (string_equal(key, "size") && size_matches_pattern(text, labels));
}

/* A fleet needs millions of these. fnmatch is slow, and most names differ before any wildcard. */
static bool name_matches(const char *pattern, const char *name)
{
    size_t plain_length = strcspn(pattern, "*?[\\");
    return strncmp(pattern, name, plain_length) == 0 && fnmatch(pattern, name, 0) == 0;
}

bool selector_matches(const struct selector *selector, const char *name, const char *subject,
                      json_object *labels)
{
    if (!name_matches(selector->name, name) || !selector_matches_subject(selector, subject)) {
        return false;
    }
    JSON_FOR_EACH (wanted, selector->labels) {
        if (!label_matches(json_member_value(wanted), json_member_key(wanted), labels)) {
            return false;
        }
    }
    return true;
}

enum status spec_store(const struct spec *spec, const char *folder, struct record *record,
                       struct error *error)
{
    if (spec->site == NULL) {
        return STATUS_OK;
    }
    json_set_string(record->settings, "spec", spec->site_path);
    record_add_input(record, &(struct input){spec->site_path, spec->site_digest.hex});
    struct path path = path_join(folder, SPEC_FILE);
    return file_write_atomic(path.text, spec->site_text, strlen(spec->site_text), error);
}
