#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/yaml.h"
#include "report/redact.h"
#include "result/spec.h"

struct speller {
    struct aliases *aliases;
    const struct record *run;
    bool has_changed;
};

static bool matches(const char *pattern, const char *subject)
{
    return selector_matches_subject(&(struct selector){.subject = pattern}, subject);
}

/* The set of subjects that have a measurement or a gate of this name, which the caller releases. */
static json_object *list_subjects(const struct record *run, const char *name)
{
    json_object *subjects = json_object_new_object();
    name += string_starts_with(name, PEER_GATE_PREFIX) ? strlen(PEER_GATE_PREFIX) : 0;
    for (size_t index = 0; index < run->measurement_count; index++) {
        if (fnmatch(name, run->measurements[index].name, 0) == 0) {
            json_set_flag(subjects, run->measurements[index].subject, true);
        }
    }
    for (size_t index = 0; index < run->gate_count; index++) {
        if (fnmatch(name, run->gates[index].name, 0) == 0) {
            json_set_flag(subjects, run->gates[index].subject, true);
        }
    }
    return subjects;
}

static bool keeps_its_meaning(struct aliases *aliases, const char *pattern, json_object *subjects)
{
    char *new_pattern = aliases_apply(aliases, pattern);
    bool is_alike = true;
    JSON_FOR_EACH (subject, subjects) {
        char *new_subject = aliases_apply(aliases, json_member_key(subject));
        is_alike &= matches(pattern, json_member_key(subject)) == matches(new_pattern, new_subject);
        free(new_subject);
    }
    free(new_pattern);
    return is_alike;
}

/* Appends a rule or a waiver to the list, or one like it for each subject. */
static void spell_item(struct speller *speller, const char *name, json_object *item,
                       json_object *list)
{
    const char *pattern = json_get_string(item, "subject");
    json_object *subjects = pattern != NULL ? list_subjects(speller->run, name) : NULL;
    if (pattern == NULL || keeps_its_meaning(speller->aliases, pattern, subjects)) {
        json_object_array_add(list, json_object_get(item));
    } else {
        speller->has_changed = true;
        JSON_FOR_EACH (subject, subjects) {
            if (matches(pattern, json_member_key(subject))) {
                json_object *copy = json_append_object(list);
                json_merge(copy, item);
                json_set_string(copy, "subject", json_member_key(subject));
            }
        }
    }
    json_object_put(subjects);
}

/* `items` is a list, or one item alone. `name` is NULL for waivers, which each name their gate. */
static json_object *spell_items(struct speller *speller, const char *name, json_object *items)
{
    json_object *list = json_object_new_array();
    if (json_object_is_type(items, json_type_object)) {
        spell_item(speller, name != NULL ? name : "*", items, list);
    }
    for (size_t index = 0; index < json_length(items); index++) {
        const char *gate = json_get_string(json_at(items, index), "gate");
        spell_item(speller, name != NULL ? name : (gate != NULL ? gate : "*"),
                   json_at(items, index), list);
    }
    return list;
}

static void spell_rules(struct speller *speller, json_object *section)
{
    JSON_FOR_EACH (rules, section) {
        const char *name = json_member_key(rules);
        json_set(section, name, spell_items(speller, name, json_member_value(rules)));
    }
}

char *redact_spell_out_spec(struct aliases *aliases, const char *spec, const struct record *run)
{
    json_object *mapping = NULL;
    struct error ignored; /* judging the run will say */
    if (yaml_parse("the spec", spec, &mapping, &ignored) != STATUS_OK) {
        return NULL;
    }
    struct speller speller = {aliases, run, false};
    spell_rules(&speller, json_get(mapping, "thresholds"));
    spell_rules(&speller, json_get(mapping, "peers"));
    if (json_length(json_get(mapping, "waivers")) > 0) {
        json_set(mapping, "waivers", spell_items(&speller, NULL, json_get(mapping, "waivers")));
    }
    char *spelt = speller.has_changed ? string_format("%s\n", json_to_page(mapping)) : NULL;
    json_object_put(mapping);
    return spelt;
}
