#include "accept/job.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "comm/placement.h"
#include "probe/nccl_settings.h"

static const struct {
    const char *key;
    size_t offset;
} effort_fields[] = {
    {"round_s", offsetof(struct effort, round_s)},
    {"pattern_s", offsetof(struct effort, pattern_s)},
    {"pause_s", offsetof(struct effort, pause_s)},
    {"gemm_s", offsetof(struct effort, gemm_s)},
    {"stress_s", offsetof(struct effort, stress_s)},
    {"cpu_memory_gib", offsetof(struct effort, cpu_memory_gib)},
    {"collective_mib", offsetof(struct effort, collective_mib)},
    {"iterations", offsetof(struct effort, iterations)},
    {"rdma_messages", offsetof(struct effort, rdma_messages)},
    {"training_steps", offsetof(struct effort, training_steps)},
};

json_object *targets_to_json(const struct job *job)
{
    json_object *list = json_object_new_array();
    for (size_t index = 0; index < job->target_count; index++) {
        const struct target *target = &job->targets[index];
        json_object *entry = json_append_object(list);
        json_set_string(entry, "subject", target->subject);
        json_set_string(entry, "backend", target->backend);
        if (target->backend != NULL) {
            json_set_number(entry, "ordinal", target->request.ordinal);
        }
        if (target->request.cpu_shares > 0) {
            json_set_number(entry, "cpu_shares", target->request.cpu_shares);
        }
        if (target->nvml_index >= 0) {
            json_set_number(entry, "nvml_index", target->nvml_index);
        }
        json_set_string(entry, "pci_address", target->pci_address);
    }
    return list;
}

static int get_index(json_object *object, const char *key, int otherwise)
{
    json_object *value = json_get(object, key);
    return value != NULL ? json_object_get_int(value) : otherwise;
}

void targets_from_json(json_object *list, struct job *job)
{
    job->target_count = 0;
    for (size_t index = 0; index < json_length(list) && index < MOST_DEVICES; index++) {
        json_object *entry = json_at(list, index);
        job->targets[job->target_count++] = (struct target){
            .subject = json_get_string(entry, "subject"),
            .backend = json_get_string(entry, "backend"),
            .request = {get_index(entry, "ordinal", 0), get_index(entry, "cpu_shares", 0)},
            .nvml_index = get_index(entry, "nvml_index", -1),
            .pci_address = json_get_string(entry, "pci_address"),
        };
    }
}

json_object *job_to_json(const struct job *job)
{
    json_object *object = json_object_new_object();
    json_set_string(object, "check", job->check);
    json_set_flag(object, "preparing", job->is_preparing);
    json_set_string(object, "host", job->host);
    /* Paths go byte for byte: they need not be UTF-8. */
    json_set(object, "folder", json_object_new_string(job->folder));
    json_set(object, "sysroot", json_object_new_string(job->sysroot));
    json_set_string(object, "device", job->device_choice);
    json_set(object, "seed", json_object_new_uint64(job->seed));
    json_set_number(object, "fault", job->fault);
    for (size_t index = 0; index < COUNT_OF(effort_fields); index++) {
        const void *field = (const char *)&job->effort + effort_fields[index].offset;
        json_set_number(object, effort_fields[index].key, *(const double *)field);
    }
    json_set(object, "targets", targets_to_json(job));
    json_set(object, "errand", json_object_get(job->errand));
    return object;
}

enum status job_from_json(json_object *object, struct job *job, struct error *error)
{
    job->check = json_get_string(object, "check");
    job->is_preparing = json_object_get_boolean(json_get(object, "preparing"));
    job->host = json_get_string(object, "host");
    job->folder = json_get_string(object, "folder");
    job->sysroot = json_get_string(object, "sysroot");
    job->device_choice = json_get_string(object, "device");
    job->seed = json_object_get_uint64(json_get(object, "seed"));
    job->fault = get_index(object, "fault", -1);
    for (size_t index = 0; index < COUNT_OF(effort_fields); index++) {
        void *field = (char *)&job->effort + effort_fields[index].offset;
        *(double *)field = json_get_number(object, effort_fields[index].key);
    }
    targets_from_json(json_get(object, "targets"), job);
    job->errand = json_get(object, "errand");
    if (job->check == NULL || job->host == NULL || job->folder == NULL || job->sysroot == NULL ||
        job->device_choice == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "not a job: workers are started by assay accept");
    }
    return STATUS_OK;
}

size_t job_usable_count(const struct job *job)
{
    size_t count = 0;
    for (size_t index = 0; index < job->target_count; index++) {
        count += job->targets[index].backend != NULL;
    }
    return count;
}

bool job_has_gpus(const struct job *job)
{
    return job->target_count > 0 && !string_equal(job->targets[0].backend, "cpu");
}

size_t job_nearest_target(const struct job *job, json_object *topology, const char *pci_address,
                          size_t turn)
{
    size_t nearest = 0;
    int best = -1;
    for (size_t offset = 0; offset < job->target_count; offset++) {
        size_t index = (turn + offset) % job->target_count;
        int closeness = placement_closeness(topology, pci_address, job->targets[index].pci_address);
        if (job->targets[index].backend != NULL && closeness > best) {
            best = closeness;
            nearest = index;
        }
    }
    return nearest;
}

json_object *job_describe_placement(const struct job *job, const struct topology *topology)
{
    struct place *places = memory_allocate(job->target_count + 1, sizeof *places);
    for (size_t index = 0; index < job->target_count; index++) {
        struct place *place = &places[index];
        const char *address = job->targets[index].pci_address;
        snprintf(place->gpu_address, sizeof place->gpu_address, "%s",
                 address != NULL ? address : "");
        for (size_t core = 0; core < topology->core_count; core++) {
            CPU_OR(&place->cpus, &place->cpus, &topology->cores[core].cpus);
        }
    }
    placement_plan(topology, nccl_setting(job->sysroot, "NCCL_IB_HCA").text, places,
                   job->target_count);
    json_object *rows = json_object_new_array();
    for (size_t index = 0; index < job->target_count; index++) {
        json_object *row = json_append_object(rows);
        json_set_string(row, "device", job->targets[index].subject);
        place_describe(&places[index], row);
    }
    free(places);
    return rows;
}
