/* A campaign's file. docs/replaying.md gives its form.
 *
 * Most of it is flags for the trace commands, which are checked against those commands' own option
 * tables before anything runs, and otherwise passed on as they are. */
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "base/options.h"

/* Only the command line knows the commands. */
struct command_options {
    const struct option *options;
    size_t settings_size;
};

/* Of "pair", "replay" and so on. */
typedef struct command_options command_lookup(const char *name);

/* Flags are an object from name to value, and never NULL unless a comment says so. */
struct deployment_plan {
    const char *name;
    const char *url;
    const char *start; /* for the shell; may be NULL, like the next. They may hold an API key */
    const char *stop;
    double start_timeout_s;
    double *rhos; /* rising */
    size_t rho_count;

    /* The campaign's flags, with the deployment's own over them. */
    json_object *pair;
    json_object *canary; /* what differs from `pair`; it always has a `length` and a `rho` */
    json_object *replay;
    json_object *simulate;
    json_object *profile; /* NULL unless costs are to be measured on this machine's device */
};

struct agenda {
    struct path home; /* the file's folder, from which its paths and its commands start */
    const char *trace;
    const char *criteria; /* a spec for the comparisons; may be NULL */
    json_object *audit;
    json_object *window;
    struct deployment_plan *deployments;
    size_t deployment_count;
    struct pool pool;
};

/* Start it as `{0}`, and destroy it even on failure. */
enum status agenda_read(const char *path, command_lookup *lookup, struct agenda *agenda,
                        struct error *error);
void agenda_destroy(struct agenda *agenda);

/* A path of the file, from wherever this process is. */
struct path agenda_resolve(const struct agenda *agenda, const char *path);

/* Whether the file gives the simulator a table or a card, so that the campaign need make no table.
 */
bool agenda_names_costs(const struct deployment_plan *plan);
