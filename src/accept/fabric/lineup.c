#include "accept/fabric/lineup.h"

#include <stdlib.h>

#include "base/memory.h"

void lineup_add(struct lineup *lineup, const struct fabric *fabric, size_t host, size_t first,
                size_t count)
{
    const struct crew *crew = fabric->crew;
    const struct node *node = &fabric->nodes[host];
    for (size_t seat = first; seat < first + count; seat++) {
        int rank = crew->hosts[host].ranks[seat * crew->hosts[host].rank_count / node->seat_count];
        if (seat == first || lineup->players[lineup->player_count - 1].rank != rank) {
            struct player player = {rank, lineup->seat_count, crew_job(crew, host, NULL),
                                    count > node->job.target_count};
            APPEND(lineup->players, lineup->player_count, player);
        }
        struct job *job = &lineup->players[lineup->player_count - 1].job;
        job->targets[job->target_count++] = node->job.targets[seat % node->job.target_count];
        lineup->seat_count++;
    }
    if (host == fabric->players[fabric->player_count - 1]) {
        lineup->players[lineup->player_count - 1].job.fault = crew->job->fault;
    }
}

/* The target that training would give this port's adapter; `target_count` if there is none. */
static size_t find_placed_target(const struct job *job, json_object *placement, const char *port)
{
    for (size_t index = 0; index < json_length(placement); index++) {
        json_object *row = json_at(placement, index);
        const char *nic = json_get_string(row, "nic");
        bool has_port = nic != NULL && string_starts_with(port, path_format("%s:", nic).text);
        for (size_t target = 0; has_port && target < job->target_count; target++) {
            if (string_equal(job->targets[target].subject, json_get_string(row, "device"))) {
                return target;
            }
        }
    }
    return job->target_count;
}

size_t lineup_seat_near(const struct fabric *fabric, size_t host, const char *port)
{
    const struct job *job = &fabric->nodes[host].job;
    json_object *environment = json_get(fabric->crew->nodes, job->host);
    size_t placed = find_placed_target(job, json_get(environment, "placement"), port);
    if (placed < job->target_count) {
        return placed;
    }
    json_object *ports = json_get(environment, "rdma_ports");
    for (size_t index = 0; index < json_length(ports); index++) {
        json_object *entry = json_at(ports, index);
        if (string_equal(json_get_string(entry, "port"), port)) {
            return job_nearest_target(job, json_get(environment, "pci"),
                                      json_get_string(entry, "pci_address"), index);
        }
    }
    return 0;
}

const char *lineup_device_label(const struct lineup *lineup)
{
    if (!job_has_gpus(&lineup->players[0].job)) {
        return "cpu";
    }
    for (size_t index = 0; index < lineup->player_count; index++) {
        if (lineup->players[index].shares_device) {
            return "shared_gpu";
        }
    }
    return NULL;
}

void lineup_destroy(struct lineup *lineup)
{
    free(lineup->players);
    *lineup = (struct lineup){0};
}
