#include "accept/fabric/fabric.h"

#include <math.h>
#include <stdlib.h>

#include "accept/cluster/errands.h"
#include "base/clock.h"
#include "result/group.h"
#include "result/run_folder.h"

enum {
    /* On a large cluster one fault can fail a thousand pairs alike. The pair table has them all. */
    MOST_FAILURE_BYTES = 1500,
};

/* Before this much of a sweep is done, start-up and latency would swamp the estimate. */
#define TELLING_SHARE 0.02

void fabric_note_failure(struct fabric *fabric, const char *format, ...)
{
    if (fabric->failures.length > MOST_FAILURE_BYTES) {
        return;
    }
    text_separate(&fabric->failures, "; ");
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&fabric->failures, format, arguments);
    va_end(arguments);
    text_append(&fabric->failures, fabric->failures.length > MOST_FAILURE_BYTES ? "; ..." : "");
}

void fabric_show_progress(struct fabric *fabric, const char *activity, double share)
{
    double done = ((double)fabric->step + share) / fmax((double)fabric->step_count, 1);
    if (fabric->step > 0 || share > TELLING_SHARE) {
        double elapsed_s = clock_now_s() - fabric->started_s;
        crew_show_progress(fabric->crew, activity, fmax(elapsed_s / done - elapsed_s, 0));
    }
}

struct path fabric_report_group(struct fabric *fabric, const size_t *hosts, size_t count)
{
    struct crew *crew = fabric->crew;
    struct strings names = {0};
    for (size_t index = 0; index < count; index++) {
        strings_add(&names, crew->hosts[hosts[index]].name);
    }
    struct path name = group_name(&names);
    if (count > 1 && !strings_contain(&fabric->groups, name.text)) {
        strings_add(&fabric->groups, name.text);
        crew_report_group(crew, name.text, &names);
    }
    strings_destroy(&names);
    return name;
}

struct strings fabric_list_ports(const struct fabric *fabric)
{
    struct strings names = {0};
    for (size_t host = 0; host < fabric->crew->host_count; host++) {
        const struct strings *own = &fabric->nodes[host].ports;
        for (size_t index = 0; index < own->count; index++) {
            if (!strings_contain(&names, own->items[index])) {
                strings_add(&names, own->items[index]);
            }
        }
    }
    strings_sort(&names);
    return names;
}

void fabric_run_everywhere(struct fabric *fabric, const char *errand, struct effort effort)
{
    struct crew *crew = fabric->crew;
    for (size_t host = 0; host < crew->host_count; host++) {
        struct job job = fabric->nodes[host].job;
        job.check = errand;
        job.effort = effort;
        crew_order(crew, crew->hosts[host].ranks[0], &job, errand, crew->deadline_s);
    }
    if (!crew_wait(crew)) {
        return;
    }
    for (size_t host = 0; host < crew->host_count; host++) {
        const struct ending *ending = &crew->mates[crew->hosts[host].ranks[0]].ending;
        if (ending->status != CHECK_COMPLETED) {
            fabric_note_failure(fabric, "%s: %s", crew->hosts[host].name,
                                text_string(&ending->reason));
        }
    }
}

static void prepare(struct fabric *fabric)
{
    fabric_preflight(fabric);
    if (!fabric->crew->is_broken) {
        fabric_run_everywhere(fabric, ERRAND_PORTS_BEFORE, (struct effort){0});
    }
}

static void compare_ports(struct fabric *fabric)
{
    fabric_run_everywhere(fabric, ERRAND_PORTS_AFTER, (struct effort){0});
}

static void run_check(struct fabric *fabric, enum fabric_check which)
{
    static void (*const steps[FABRIC_CHECK_COUNT])(struct fabric * fabric) = {
        [FABRIC_PREFLIGHT] = prepare,       [FABRIC_RDMA] = fabric_test_rdma,
        [FABRIC_PAIRS] = fabric_test_pairs, [FABRIC_COLLECTIVES] = fabric_test_collectives,
        [FABRIC_PORTS] = compare_ports,
    };
    struct crew *crew = fabric->crew;
    struct check check = {
        fabric_check_names[which], CLUSTER_SUBJECT, CHECK_RUNNING, NULL, NAN, NULL, NULL};
    report_check(crew->reporter, &check);
    fabric->started_s = clock_now_s();
    fabric->step = 0;
    fabric->step_count = 0;
    steps[which](fabric);
    check.status = fabric->failures.length > 0 ? CHECK_ERROR : CHECK_COMPLETED;
    if (crew->is_broken) {
        check.status = CHECK_INTERRUPTED;
        text_separate(&fabric->failures, "; ");
        text_append(&fabric->failures, crew->why_broken.message);
    }
    check.reason = fabric->failures.data;
    check.duration_s = round(1e3 * (clock_now_s() - fabric->started_s)) / 1e3;
    report_check(crew->reporter, &check);
    text_destroy(&fabric->failures);
}

void fabric_lead(struct crew *crew, json_object *settings)
{
    struct fabric fabric = {.crew = crew, .settings = fabric_settings_from_json(settings)};
    struct path spec_path = path_join(crew->job->folder, SPEC_FILE);
    struct error error;
    if (spec_load(file_exists(spec_path.text) ? spec_path.text : NULL, &fabric.spec, &error) !=
        STATUS_OK) {
        crew_break(crew, "%s", error.message);
        return;
    }
    for (int check = 0; check < FABRIC_CHECK_COUNT && !crew->is_broken; check++) {
        if (fabric_runs_check(&fabric.settings, (enum fabric_check)check)) {
            run_check(&fabric, (enum fabric_check)check);
        }
    }
    for (size_t host = 0; fabric.nodes != NULL && host < crew->host_count; host++) {
        strings_destroy(&fabric.nodes[host].ports);
    }
    strings_destroy(&fabric.groups);
    free(fabric.nodes);
    free(fabric.players);
    spec_destroy(fabric.spec);
}
