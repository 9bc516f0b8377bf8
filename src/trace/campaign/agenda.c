#include "trace/campaign/agenda.h"

#include <stdlib.h>
#include <string.h>

#include "base/home.h"
#include "base/number.h"
#include "base/suggest.h"
#include "base/yaml.h"
#include "result/spec.h"
#include "tasks/rl/remote.h"

#define CANARY_LENGTH "2m"
#define WARM_UP_REQUESTS "8"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static const char *const campaign_keys[] = {"trace",   "criteria",    "audit",  "window",
                                            "pair",    "canary",      "replay", "simulate",
                                            "profile", "deployments", NULL};
static const char *const deployment_keys[] = {"name",     "url",     "start",  "stop",
                                              "rho",      "pair",    "canary", "start-timeout",
                                              "simulate", "profile", "replay", NULL};

/* A key that holds flags. */
static const struct section {
    const char *key;
    const char *command;
    const char *reserved[5]; /* flags that are the campaign's to give */
} sections[] = {
    {"audit", "audit", {NULL}},
    {"window", "window", {NULL}},
    {"pair", "pair", {"rho"}},
    {"canary", "pair", {NULL}},
    {"replay", "replay", {"url", "pacing", "prefix-cache", "seed"}},
    {"simulate", "simulate", {"from-replay"}},
    {"profile", "profile", {"from-replay", "trace"}},
};

struct reader {
    const char *path;
    command_lookup *lookup;
    json_object *root;
    struct agenda *agenda;
    struct error *error;
};

struct path agenda_resolve(const struct agenda *agenda, const char *path)
{
    struct path expanded = home_expand(path);
    return expanded.text[0] == '/' ? expanded : path_join(agenda->home.text, expanded.text);
}

bool agenda_names_costs(const struct deployment_plan *plan)
{
    return json_get(plan->simulate, "costs") != NULL || json_get(plan->simulate, "gpu") != NULL;
}

static enum status locate(const struct reader *reader, json_object *node)
{
    return yaml_locate(reader->path, node, reader->error);
}

#define REFUSE(reader, node, ...)                                                                  \
    (error_format((reader)->error, __VA_ARGS__), locate((reader), (node)), STATUS_BAD_INPUT)

/* A list, as a flag takes it: joined by commas. NULL for what is neither that nor a plain value. */
static const char *flatten(struct pool *pool, json_object *value)
{
    if (!json_object_is_type(value, json_type_array)) {
        return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
    }
    struct text list = {0};
    for (size_t index = 0; index < json_length(value); index++) {
        text_separate(&list, ",");
        text_append(&list, json_object_get_string(json_at(value, index)));
    }
    return pool_take_text(pool, &list);
}

/* Parses one flag as a command would. */
static enum status parse_flag(const struct reader *reader, struct option_group group,
                              const char *key, json_object *value)
{
    struct pool *pool = &reader->agenda->pool;
    const char *flat = flatten(pool, value);
    if (flat == NULL || string_equal(key, "config") || string_equal(key, "help")) {
        return REFUSE(reader, value, "'%s' is not a flag with a plain value or a list", key);
    }
    char *word = string_format("--%s=%s", key, flat);
    struct parsed_options parsed = {0};
    enum status status = options_parse(&group, 1, 1, &word, &parsed, reader->error);
    options_destroy(&parsed);
    free(word);
    return status == STATUS_OK ? STATUS_OK : locate(reader, value);
}

static enum status check_section(const struct reader *reader, const struct section *section,
                                 json_object *flags)
{
    if (!json_object_is_type(flags, json_type_object)) {
        return REFUSE(reader, flags, "'%s' takes flags of assay trace %s, each as NAME: VALUE",
                      section->key, section->command);
    }
    struct command_options command = reader->lookup(section->command);
    JSON_FOR_EACH (member, flags) {
        const char *key = json_member_key(member);
        if (string_index(section->reserved, key) >= 0) {
            return REFUSE(reader, json_member_value(member),
                          "the campaign gives %s its --%s; take it out here", section->command,
                          key);
        }
        struct option_group group = {command.options, memory_allocate(1, command.settings_size)};
        enum status status = parse_flag(reader, group, key, json_member_value(member));
        free(group.settings);
        TRY(status);
    }
    return STATUS_OK;
}

static enum status check_keys(const struct reader *reader, json_object *mapping,
                              const char *const *keys)
{
    JSON_FOR_EACH (member, mapping) {
        if (string_index(keys, json_member_key(member)) < 0) {
            suggest_among("key", json_member_key(member), keys, reader->error);
            return locate(reader, json_member_value(member));
        }
    }
    for (size_t index = 0; index < COUNT_OF(sections); index++) {
        json_object *flags = json_get(mapping, sections[index].key);
        if (flags != NULL) {
            TRY(check_section(reader, &sections[index], flags));
        }
    }
    return STATUS_OK;
}

static enum status read_text(const struct reader *reader, json_object *mapping, const char *key,
                             bool is_required, const char **text)
{
    json_object *value = json_get(mapping, key);
    *text = json_get_string(mapping, key);
    if (value == NULL && is_required) {
        return REFUSE(reader, mapping, "'%s' is missing", key);
    }
    if (value != NULL && (*text == NULL || **text == '\0')) {
        return REFUSE(reader, value, "'%s' takes a plain value", key);
    }
    return STATUS_OK;
}

/* `deployment` may be NULL. */
static json_object *gather_flags(const struct reader *reader, json_object *deployment,
                                 const char *key)
{
    struct pool *pool = &reader->agenda->pool;
    json_object *flags = pool_take_json(pool, json_object_new_object());
    json_object *layers[] = {json_get(reader->root, key), json_get(deployment, key)};
    for (size_t index = 0; index < COUNT_OF(layers); index++) {
        JSON_FOR_EACH (member, layers[index]) {
            json_set_string(flags, json_member_key(member),
                            flatten(pool, json_member_value(member)));
        }
    }
    return flags;
}

static void default_flag(json_object *flags, const char *name, const char *value)
{
    if (json_get(flags, name) == NULL) {
        json_set_string(flags, name, value);
    }
}

static bool parse_rho(const char *text, double *rho)
{
    return number_parse(text, rho) && *rho > 0 && *rho <= 1;
}

/* Keeps them rising. Returns false for one that is there already. */
static bool insert_rho(struct deployment_plan *plan, double rho)
{
    APPEND(plan->rhos, plan->rho_count, rho);
    size_t place = plan->rho_count - 1;
    for (; place > 0 && plan->rhos[place - 1] > rho; place--) {
        plan->rhos[place] = plan->rhos[place - 1];
    }
    plan->rhos[place] = rho;
    return place == 0 || plan->rhos[place - 1] < rho;
}

static enum status read_rhos(const struct reader *reader, json_object *mapping,
                             struct deployment_plan *plan)
{
    json_object *value = json_get(mapping, "rho");
    const char *list = flatten(&reader->agenda->pool, value);
    struct strings words = {0};
    strings_split(&words, list != NULL ? list : "", ",");
    bool is_good = words.count > 0;
    for (size_t index = 0; index < words.count && is_good; index++) {
        double rho = 0;
        is_good = parse_rho(words.items[index], &rho) && insert_rho(plan, rho);
    }
    strings_destroy(&words);
    if (!is_good) {
        return REFUSE(reader, value != NULL ? value : mapping,
                      "'rho' takes different shares of the trace, above 0 and at most 1, such as "
                      "[0.05, 0.1]");
    }
    return STATUS_OK;
}

static enum status read_flags(const struct reader *reader, json_object *mapping,
                              struct deployment_plan *plan)
{
    bool profiles =
        json_get(mapping, "profile") != NULL || json_get(reader->root, "profile") != NULL;
    plan->pair = gather_flags(reader, mapping, "pair");
    plan->canary = gather_flags(reader, mapping, "canary");
    plan->replay = gather_flags(reader, mapping, "replay");
    plan->simulate = gather_flags(reader, mapping, "simulate");
    plan->profile = profiles ? gather_flags(reader, mapping, "profile") : NULL;
    default_flag(plan->canary, "length", CANARY_LENGTH);
    default_flag(plan->canary, "rho", number_show_exactly(plan->rhos[0]).text);
    default_flag(plan->replay, "warm-up", WARM_UP_REQUESTS);
    double rho = 0;
    if (!parse_rho(json_get_string(plan->canary, "rho"), &rho)) {
        return REFUSE(reader, mapping, "the canary takes one rho, above 0 and at most 1");
    }
    if (profiles && agenda_names_costs(plan)) {
        return REFUSE(reader, mapping,
                      "'profile' measures the costs that 'simulate' names; keep one");
    }
    return STATUS_OK;
}

static enum status read_name(const struct reader *reader, json_object *mapping,
                             struct deployment_plan *plan)
{
    TRY(read_text(reader, mapping, "name", true, &plan->name));
    if (plan->name[0] == '.' || plan->name[strspn(plan->name, NAME_CHARACTERS)] != '\0') {
        return REFUSE(reader, mapping,
                      "a name is a folder's: use letters, digits, '-', '_' and '.'");
    }
    for (const struct deployment_plan *other = reader->agenda->deployments; other < plan; other++) {
        if (string_equal(other->name, plan->name)) {
            return REFUSE(reader, mapping, "two deployments are called '%s'", plan->name);
        }
    }
    return STATUS_OK;
}

static enum status read_deployment(const struct reader *reader, json_object *mapping,
                                   struct deployment_plan *plan)
{
    static const struct option timeout[] = {{.name = "start-timeout", .type = OPTION_SECONDS}, {0}};
    TRY(check_keys(reader, mapping, deployment_keys));
    TRY(read_name(reader, mapping, plan));
    TRY(read_text(reader, mapping, "url", true, &plan->url));
    TRY(read_text(reader, mapping, "start", false, &plan->start));
    TRY(read_text(reader, mapping, "stop", false, &plan->stop));
    if (remote_check_url(plan->url, reader->error) != STATUS_OK) {
        return locate(reader, json_get(mapping, "url"));
    }
    if (plan->stop != NULL && plan->start == NULL) {
        return REFUSE(reader, mapping, "'stop' needs a 'start', to bring the server back");
    }
    plan->start_timeout_s = 15 * 60;
    if (json_get(mapping, timeout->name) != NULL) {
        TRY(parse_flag(reader, (struct option_group){timeout, &plan->start_timeout_s},
                       timeout->name, json_get(mapping, timeout->name)));
    }
    TRY(read_rhos(reader, mapping, plan));
    return read_flags(reader, mapping, plan);
}

static enum status check_criteria(const struct agenda *agenda, struct error *error)
{
    struct spec *spec = NULL;
    if (agenda->criteria != NULL) {
        TRY(spec_load(agenda_resolve(agenda, agenda->criteria).text, &spec, error));
        spec_destroy(spec);
    }
    return STATUS_OK;
}

enum status agenda_read(const char *path, command_lookup *lookup, struct agenda *agenda,
                        struct error *error)
{
    struct reader reader = {path, lookup, NULL, agenda, error};
    TRY(yaml_read_file(path, &reader.root, error));
    pool_take_json(&agenda->pool, reader.root);
    yaml_drop_nulls(reader.root);
    agenda->home = path_parent(path);
    TRY(check_keys(&reader, reader.root, campaign_keys));
    TRY(read_text(&reader, reader.root, "trace", true, &agenda->trace));
    TRY(read_text(&reader, reader.root, "criteria", false, &agenda->criteria));
    agenda->audit = gather_flags(&reader, NULL, "audit");
    agenda->window = gather_flags(&reader, NULL, "window");
    json_object *list = json_get(reader.root, "deployments");
    if (json_length(list) == 0) {
        return REFUSE(&reader, list != NULL ? list : reader.root,
                      "'deployments' takes a list, with a name, a url and a rho for each");
    }
    agenda->deployment_count = json_length(list);
    agenda->deployments = memory_allocate(agenda->deployment_count, sizeof *agenda->deployments);
    for (size_t index = 0; index < agenda->deployment_count; index++) {
        TRY(read_deployment(&reader, json_at(list, index), &agenda->deployments[index]));
    }
    return check_criteria(agenda, error);
}

void agenda_destroy(struct agenda *agenda)
{
    for (size_t index = 0; index < agenda->deployment_count; index++) {
        free(agenda->deployments[index].rhos);
    }
    free(agenda->deployments);
    pool_destroy(&agenda->pool);
}
