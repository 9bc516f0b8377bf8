#include "trace/campaign/freeze.h"

#include "base/clock.h"
#include "base/memory.h"

#define TIME_KEY "frozen_at"

struct path deployment_folder(const struct deployment_plan *plan)
{
    return path_join("deployments", plan->name);
}

static struct path frozen_path(const struct steps *steps, const struct deployment_plan *plan)
{
    return steps_path(steps, path_join(deployment_folder(plan).text, FROZEN_FILE));
}

static void set_flags(const struct steps *steps, json_object *checksums, const char *key,
                      json_object *flags)
{
    struct digester *digester = digester_create();
    steps_digest_flags(steps, flags, digester);
    json_set_string(checksums, key, digester_finish(digester).hex);
}

static void set_path(const struct steps *steps, json_object *checksums, const char *key,
                     const char *path)
{
    struct digester *digester = digester_create();
    steps_digest_path(steps, path, digester);
    json_set_string(checksums, key, digester_finish(digester).hex);
}

/* The caller releases them. Those of the criteria are a plain SHA-256 of their file. */
static json_object *list_checksums(const struct steps *steps, const struct deployment_plan *plan)
{
    const struct agenda *agenda = steps->agenda;
    json_object *checksums = json_object_new_object();
    struct digest criteria = {"built in"};
    struct error ignored; /* the agenda has read the file */
    if (agenda->criteria != NULL) {
        digest_file(agenda_resolve(agenda, agenda->criteria).text, &criteria, &ignored);
    }
    struct text start = {0};
    text_append(&start, plan->start != NULL ? plan->start : "");
    json_set_string(checksums, "criteria", criteria.hex);
    json_set_string(checksums, "start", digest_bytes(text_string(&start), start.length).hex);
    json_set_string(checksums, "rho",
                    digest_bytes(plan->rhos, plan->rho_count * sizeof *plan->rhos).hex);
    text_destroy(&start);
    set_path(steps, checksums, "trace", agenda->trace);
    set_flags(steps, checksums, "window", agenda->window);
    set_flags(steps, checksums, "pair", plan->pair);
    set_flags(steps, checksums, "canary", plan->canary);
    set_flags(steps, checksums, "replay", plan->replay);
    set_flags(steps, checksums, "simulate", plan->simulate);
    set_flags(steps, checksums, "profile", plan->profile);
    return checksums;
}

/* Gives `checksums` the time of the file too. */
static enum status compare(const char *path, const struct deployment_plan *plan,
                           json_object *checksums, struct error *error)
{
    json_object *frozen = NULL;
    TRY(json_read_file(path, &frozen, error));
    enum status status = STATUS_OK;
    JSON_FOR_EACH (member, checksums) {
        const char *key = json_member_key(member);
        if (status == STATUS_OK &&
            !string_equal(json_get_string(frozen, key), json_get_string(checksums, key))) {
            status =
                FAIL(error, STATUS_BAD_INPUT,
                     "'%s' has changed since it was frozen for the held-out window of %s. "
                     "Put it back, or begin a new campaign, with a window that nobody has seen",
                     key, plan->name);
        }
    }
    json_set_string(checksums, TIME_KEY, json_get_string(frozen, TIME_KEY));
    json_object_put(frozen);
    return status;
}

enum status freeze_check(const struct steps *steps, const struct deployment_plan *plan,
                         struct error *error)
{
    struct path path = frozen_path(steps, plan);
    if (!file_exists(path.text)) {
        return STATUS_OK;
    }
    json_object *checksums = list_checksums(steps, plan);
    enum status status = compare(path.text, plan, checksums, error);
    json_object_put(checksums);
    return status;
}

enum status freeze(const struct steps *steps, const struct deployment_plan *plan, const char *costs,
                   struct record *record, struct error *error)
{
    struct path path = frozen_path(steps, plan);
    json_object *checksums = pool_take_json(&record->pool, list_checksums(steps, plan));
    if (costs != NULL) {
        set_path(steps, checksums, "costs", costs);
    }
    if (file_exists(path.text)) {
        TRY(compare(path.text, plan, checksums, error));
    } else {
        json_set_string(checksums, TIME_KEY, clock_timestamp().iso);
        TRY(json_write_file(path.text, checksums, error));
    }
    json_object *all = json_get(record->environment, "frozen");
    all = all != NULL ? all : json_add_object(record->environment, "frozen");
    json_set(all, plan->name, json_object_get(checksums));
    return STATUS_OK;
}
