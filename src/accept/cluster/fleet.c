#include "accept/cluster/fleet.h"

#include <math.h>

#include "accept/campaign.h"
#include "accept/cluster/drill.h"
#include "accept/cluster/errands.h"
#include "accept/selection.h"
#include "base/yaml.h"
#include "result/run_folder.h"

static json_object *make_errand(const struct crew *crew, json_object *settings)
{
    json_object *errand = json_object_new_object();
    json_set(errand, "settings", json_object_get(settings));
    struct text spec = {0};
    struct error absent;
    if (file_read(path_join(crew->job->folder, SPEC_FILE).text, YAML_LARGEST_BYTES, &spec,
                  &absent) == STATUS_OK) {
        json_set(errand, "spec", json_object_new_string(text_string(&spec)));
    }
    text_destroy(&spec);
    return errand;
}

/* Shows how the host with the most left to do is getting on. Returns whether any is still busy. */
static bool show_slowest(struct crew *crew)
{
    size_t busy_count = 0;
    const char *stage = "starting";
    double longest_s = -INFINITY;
    for (size_t host = 0; host < crew->host_count; host++) {
        const struct mate *mate = &crew->mates[crew->hosts[host].ranks[0]];
        const char *own = json_get_string(json_get(mate->answer, "alive"), crew->hosts[host].name);
        busy_count += mate->is_busy;
        if (own != NULL && json_get_number(mate->answer, "remaining_s") > longest_s) {
            longest_s = json_get_number(mate->answer, "remaining_s");
            stage = own;
        }
    }
    struct path activity =
        path_format("%zu of %zu nodes busy, %s", busy_count, crew->host_count, stage);
    crew_show_progress(crew, activity.text, longest_s);
    return busy_count > 0;
}

void fleet_accept(struct crew *crew, json_object *settings)
{
    json_object *errand = make_errand(crew, settings);
    for (size_t host = 0; host < crew->host_count; host++) {
        struct job job = crew_job(crew, host, ERRAND_CAMPAIGN);
        job.errand = errand;
        job.fault = host + 1 == crew->host_count ? crew->job->fault : -1;
        crew_order(crew, crew->hosts[host].ranks[0], &job, job.check, crew->deadline_s);
    }
    json_object_put(errand);
    while (show_slowest(crew) && crew_listen(crew)) {
    }
    for (size_t host = 0; host < crew->host_count; host++) {
        int rank = crew->hosts[host].ranks[0];
        const struct ending *ending = &crew->mates[rank].ending;
        if (ending->status != CHECK_COMPLETED) {
            crew_blame(crew, rank, ending->status, "could not run its checks: %s",
                       text_string(&ending->reason));
        }
    }
    struct campaign_settings campaign = campaign_settings_from_json(settings);
    if (!crew->is_broken &&
        selection_has((struct selection){campaign.only, campaign.skip}, "training")) {
        drill_lead(crew, campaign.level);
    }
}
