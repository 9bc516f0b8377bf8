#include "train/roster.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "comm/mesh_job.h"
#include "probe/nccl_settings.h"
#include "probe/sysfs.h"

static bool is_on_gpu(const struct post *post)
{
    return *post->place.gpu_address != '\0';
}

static bool are_neighbours(const struct mesh *mesh, int rank, int other)
{
    return string_equal(mesh_host(mesh, rank), mesh_host(mesh, other));
}

static enum status share_posts(struct roster *roster, struct mesh *mesh, struct error *error)
{
    struct post own = roster->posts[mesh_rank(mesh)];
    return mesh_gather(mesh, &own, sizeof own, roster->posts, error);
}

/* NCCL tells hosts apart by NCCL_HOSTID where that is set, and allows a host one rank a GPU. */
static enum status check_devices(const struct roster *roster, const struct mesh *mesh,
                                 struct error *error)
{
    int rank = mesh_rank(mesh);
    const struct post *own = &roster->posts[rank];
    if (is_on_gpu(own) != is_on_gpu(&roster->posts[0])) {
        return FAIL(error, STATUS_MISSING,
                    "it has %s GPU, and rank 0 has %s; leave the node out, or use --device cpu",
                    is_on_gpu(own) ? "a" : "no", is_on_gpu(own) ? "none" : "one");
    }
    for (int other = 0; is_on_gpu(own) && other < rank; other++) {
        const struct post *post = &roster->posts[other];
        if (are_neighbours(mesh, rank, other) && string_equal(post->nccl_host, own->nccl_host) &&
            string_equal(post->place.gpu_address, own->place.gpu_address)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "it would share the GPU at %s with rank %d; start one rank for each GPU "
                        "that --device and CUDA_VISIBLE_DEVICES leave",
                        own->place.gpu_address, other);
        }
    }
    return STATUS_OK;
}

/* Every rank of a node makes the same plan, and takes its own part. */
static void move_to_place(struct roster *roster, const struct mesh *mesh,
                          const struct topology *topology)
{
    struct neighbourhood node = mesh_neighbourhood(mesh);
    struct place *places = memory_allocate((size_t)node.count, sizeof *places);
    size_t count = 0;
    for (int rank = 0; rank < roster->count; rank++) {
        if (are_neighbours(mesh, rank, mesh_rank(mesh))) {
            places[count++] = roster->posts[rank].place;
        }
    }
    placement_plan(topology, nccl_setting("", "NCCL_IB_HCA").text, places, count);
    struct place *own = &roster->posts[mesh_rank(mesh)].place;
    *own = places[node.index];
    free(places);

    /* A control group may refuse some of the cores, and the table shows what came of it. */
    sched_setaffinity(0, sizeof own->cpus, &own->cpus);
    sched_getaffinity(0, sizeof own->cpus, &own->cpus);
    if (own->thread_count > CPU_COUNT(&own->cpus)) {
        own->thread_count = CPU_COUNT(&own->cpus);
    }
}

enum status roster_place(struct roster *roster, struct mesh *mesh, const char *gpu_address,
                         struct error *error)
{
    roster->count = mesh_layout(mesh).rank_count;
    roster->posts = memory_allocate((size_t)roster->count, sizeof *roster->posts);
    struct post *own = &roster->posts[mesh_rank(mesh)];
    const char *nccl_host = getenv("NCCL_HOSTID");
    snprintf(own->nccl_host, sizeof own->nccl_host, "%s", nccl_host != NULL ? nccl_host : "");
    snprintf(own->place.gpu_address, sizeof own->place.gpu_address, "%s", gpu_address);
    if (launcher_has_bound_unasked()) {
        launcher_unbind();
    }
    sched_getaffinity(0, sizeof own->place.cpus, &own->place.cpus);
    TRY(share_posts(roster, mesh, error));
    TRY(mesh_agree(mesh, check_devices(roster, mesh, error), error));

    struct topology topology = {0};
    own->is_unplaced = topology_discover(&topology, &roster->problem) != STATUS_OK;
    if (own->is_unplaced) {
        topology_destroy(&topology);
    }
    move_to_place(roster, mesh, &topology);
    topology_destroy(&topology);
    return STATUS_OK;
}

/* Where Slurm shows each rank only its own GPU, all of them are gpu0. Those are numbered anew, by
 * their ranks' places on the node. */
static void tell_gpus_apart(struct roster *roster, const struct mesh *mesh)
{
    bool is_ambiguous = false;
    for (int rank = 1; rank < roster->count; rank++) {
        const struct post *post = &roster->posts[rank];
        for (const struct post *other = roster->posts; other < post; other++) {
            is_ambiguous |= string_equal(post->subject, other->subject) &&
                            !string_equal(post->place.gpu_address, other->place.gpu_address);
        }
    }
    for (int rank = 0; is_ambiguous && rank < roster->count; rank++) {
        int number = 0;
        for (int other = 0; other < rank; other++) {
            number += are_neighbours(mesh, rank, other);
        }
        snprintf(roster->posts[rank].subject, sizeof roster->posts->subject, "%.128s/gpu%d",
                 mesh_host(mesh, rank), number);
    }
}

enum status roster_complete(struct roster *roster, struct mesh *mesh, const struct subject *device,
                            struct error *error)
{
    struct post *own = &roster->posts[mesh_rank(mesh)];
    snprintf(own->subject, sizeof own->subject, "%s", device->name);
    snprintf(own->model, sizeof own->model, "%s", device->model);
    snprintf(own->model_id, sizeof own->model_id, "%s",
             device->model_id != NULL ? device->model_id : "");
    TRY(share_posts(roster, mesh, error));
    tell_gpus_apart(roster, mesh);
    bool has_problem = false;
    for (int rank = 0; !has_problem && rank < roster->count; rank++) {
        has_problem = roster->posts[rank].is_unplaced;
    }
    if (has_problem) { /* this only spreads the word: the job goes on */
        mesh_agree(mesh, own->is_unplaced ? STATUS_MISSING : STATUS_OK, &roster->problem);
    }
    return STATUS_OK;
}

void roster_destroy(struct roster *roster)
{
    free(roster->posts);
    *roster = (struct roster){0};
}

int roster_count_sharers(const struct roster *roster, int rank)
{
    int count = 1;
    for (int other = 0; other < roster->count; other++) {
        count += other != rank &&
                 string_equal(roster->posts[other].subject, roster->posts[rank].subject);
    }
    return count;
}

static void add_subject_once(struct record *record, json_object *known, struct subject subject)
{
    if (json_get(known, subject.name) == NULL) {
        json_set_flag(known, subject.name, true);
        record_add_subject(record, &subject);
    }
}

static void add_cautions(const struct roster *roster, struct record *record)
{
    int far_count = 0;
    for (int rank = 0; rank < roster->count; rank++) {
        far_count += roster->posts[rank].place.is_far;
    }
    if (*roster->problem.message != '\0') {
        record_add_note(record, "Ranks stay where the launcher put them: %s.",
                        roster->problem.message);
    }
    if (far_count > 0) {
        record_add_note(record,
                        "The launcher allows no core next to the GPUs of %d of the ranks, which "
                        "slows their copies; ask it for whole nodes, or for no binding.",
                        far_count);
    }
    if (roster_count_sharers(roster, 0) > 1) {
        record_add_note(record, "Ranks share a GPU, so the speed says nothing of a cluster's.");
    }
}

void roster_describe(const struct roster *roster, const struct mesh *mesh, struct record *record)
{
    struct layout layout = mesh_layout(mesh);
    json_object *shape = json_add_object(record->environment, "layout");
    json_set_number(shape, "ranks", layout.rank_count);
    json_set_number(shape, "fsdp", layout.shard);
    json_set_number(shape, "tp", layout.tensor);
    json_set_number(shape, "cp", layout.context);
    json_set_string(json_get(record->environment, "software"), "mpi", mesh_library(mesh));

    json_object *rows = json_add_array(record->environment, "placement");
    json_object *known = json_object_new_object();
    for (int rank = 0; rank < roster->count; rank++) {
        const struct post *post = &roster->posts[rank];
        add_subject_once(record, known,
                         (struct subject){mesh_host(mesh, rank), "node", NULL, NULL});
        add_subject_once(record, known,
                         (struct subject){post->subject, is_on_gpu(post) ? "gpu" : "cpu",
                                          post->model, sysfs_or_null(post->model_id)});
        json_object *row = json_append_object(rows);
        json_set_number(row, "rank", rank);
        json_set_string(row, "device", post->subject);
        place_describe(&post->place, row);
    }
    json_object_put(known);
    record_add_subject(record, &(struct subject){JOB_SUBJECT, "job", NULL, NULL});
    add_cautions(roster, record);
}
