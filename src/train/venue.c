#include "train/venue.h"

#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/memory.h"
#include "comm/mesh_job.h"
#include "device/cpu/processor.h"
#include "probe/host.h"

static enum status open_device(struct venue *venue, const char *backend_name,
                               struct device_request request, struct error *error)
{
    const struct backend *backend = NULL;
    TRY(backend_load(backend_name, &backend, error));
    TRY(device_open(backend, &request, &venue->device, error));
    int number = venue->nvml_index >= 0 ? venue->nvml_index : request.ordinal;
    venue->subject.name = pool_format(&venue->pool, "%s/%s%d", venue->host, backend->kind, number);
    venue->subject.kind = backend->kind;
    venue->subject.model = venue->device->facts.name;
    return STATUS_OK;
}

static enum status explain_no_gpu(const struct accelerators *all, struct error *error)
{
    struct text reason = {0};
    if (all->count > 0) {
        accelerator_explain(all, &all->items[0], &reason);
    } else {
        text_append(&reason, all->cuda_problem.message);
    }
    error_format(error, "no GPU can be used: %s; --device cpu trains on the processor",
                 text_string(&reason));
    text_destroy(&reason);
    return STATUS_MISSING;
}

/* Leaves `*address` as it is for a GPU that is not among the accelerators. */
static enum status find_gpu(struct venue *venue, int ordinal, const char **address,
                            struct error *error)
{
    const struct accelerators *all = &venue->accelerators;
    if (all->cuda_count == 0) {
        return explain_no_gpu(all, error);
    }
    if (ordinal >= all->cuda_count) {
        return FAIL(error, STATUS_MISSING, "there is no cuda:%d; CUDA counts %d GPUs, from 0",
                    ordinal, all->cuda_count);
    }
    for (size_t index = 0; index < all->count; index++) {
        if (all->items[index].ordinal == ordinal) {
            venue->nvml_index = all->items[index].nvml_index;
            venue->subject.model_id = sysfs_or_null(all->items[index].model_id);
            *address = all->items[index].pci_address;
        }
    }
    return STATUS_OK;
}

/* A device that is chosen, and not yet open. */
struct pick {
    const char *backend;
    struct device_request request;
    const char *pci_address; /* empty for a CPU */
};

/* The ranks of a node take the chosen devices in turn. A launcher may also show each its own. */
static enum status pick_device(struct venue *venue, const char *choice, struct pick *pick,
                               struct error *error)
{
    struct neighbourhood node = mesh_neighbourhood(venue->mesh);
    struct device_choice parsed;
    TRY(device_choice_parse(choice, &parsed, error));
    if (parsed.ordinal_count > 1 && venue->mesh == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a rank trains on one device; name only one, or start %zu ranks with mpirun",
                    parsed.ordinal_count);
    }
    if (!string_equal(parsed.backend, "cpu")) {
        venue->accelerators = accelerators_find("");
    }
    int gpu_count = venue->accelerators.cuda_count;
    int ordinal = gpu_count > 0 ? node.index % gpu_count : 0;
    if (parsed.ordinal_count > 0) {
        ordinal = parsed.ordinals[(size_t)node.index % parsed.ordinal_count];
    }
    if (string_equal(parsed.backend, "cuda") || venue->accelerators.count > 0) {
        *pick = (struct pick){"cuda", {ordinal, 0}, "an unknown address"};
        return find_gpu(venue, ordinal, &pick->pci_address, error);
    }
    *pick = (struct pick){"cpu", {ordinal, ordinal + 1}, ""};
    if (venue->mesh != NULL) {
        pick->request = (struct device_request){node.index, node.count};
    }
    return STATUS_OK;
}

/* The rank moves first, so that what the device allocates and the threads that it starts are in
 * the right place. */
static enum status take_post(struct venue *venue, const struct pick *pick, struct error *error)
{
    struct mesh *mesh = venue->mesh;
    TRY(roster_place(&venue->roster, mesh, pick->pci_address, error));
    TRY(mesh_agree(mesh, open_device(venue, pick->backend, pick->request, error), error));
    if (string_equal(pick->backend, "cpu")) {
        processor_settle(pick->request.cpu_shares,
                         venue->roster.posts[mesh_rank(mesh)].place.thread_count,
                         &venue->device->facts);
    }
    TRY(roster_complete(&venue->roster, mesh, &venue->subject, error));
    venue->subject.name = venue->roster.posts[mesh_rank(mesh)].subject;
    return mesh_attach(mesh, venue->device, error);
}

enum status venue_join(struct venue *venue, const char *choice, struct mesh *mesh,
                       struct error *error)
{
    *venue = (struct venue){.mesh = mesh, .nvml_index = -1};
    venue->host = pool_copy(&venue->pool, host_name("").text);
    struct pick pick = {0};
    TRY(mesh_agree(mesh, pick_device(venue, choice, &pick, error), error));
    return mesh != NULL ? take_post(venue, &pick, error)
                        : open_device(venue, pick.backend, pick.request, error);
}

enum status venue_open(struct venue *venue, const char *choice, struct error *error)
{
    return venue_join(venue, choice, NULL, error);
}

void venue_close(struct venue *venue)
{
    mesh_detach(venue->mesh);
    roster_destroy(&venue->roster);
    device_close(venue->device);
    accelerators_destroy(&venue->accelerators);
    pool_destroy(&venue->pool);
    *venue = (struct venue){0};
}

const char *venue_run_subject(const struct venue *venue)
{
    return venue->mesh != NULL ? JOB_SUBJECT : venue->subject.name;
}

void venue_describe(const struct venue *venue, struct record *record)
{
    json_set(record->environment, "system", host_describe_system(""));
    json_set(record->environment, "cpu", host_describe_cpu(""));
    json_object *software = json_add_object(record->environment, "software");
    if (venue->accelerators.nvml != NULL) {
        json_set_string(software, "nvidia_driver", nvml_driver_version(venue->accelerators.nvml));
    }
    struct backend_library libraries[BACKEND_MOST_LIBRARIES];
    size_t count = venue->device->backend->libraries(libraries);
    for (size_t index = 0; index < count; index++) {
        json_set_string(software, libraries[index].name, sysfs_or_null(libraries[index].version));
    }
    if (venue->mesh != NULL) {
        roster_describe(&venue->roster, venue->mesh, record);
    } else {
        record_add_subject(record, &(struct subject){venue->host, "node", NULL, NULL});
        record_add_subject(record, &venue->subject);
    }
}

double venue_peak_flops(const struct venue *venue, const struct spec *spec,
                        enum precision precision)
{
    struct path name = path_format("gemm.%s", precision_names[precision]);
    struct layer_stack stack = spec_layers_for(spec, &venue->subject);
    for (size_t depth = stack.count; depth > 0; depth--) {
        const struct layer *layer = stack.layers[depth - 1];
        for (size_t index = 0; index < layer->peak_count; index++) {
            if (string_equal(layer->peaks[index].name, name.text)) {
                return 1e12 * layer->peaks[index].value;
            }
        }
    }
    const struct device_facts *facts = &venue->device->facts;
    int unit_count = facts->unit_count;
    if (facts->thread_count > 0 && facts->thread_count < unit_count) {
        unit_count = facts->thread_count;
    }
    return unit_count * facts->operations_per_cycle[precision] * facts->clock_hz;
}

double venue_energy_j(const struct venue *venue)
{
    if (venue->nvml_index < 0) {
        return NAN;
    }
    return nvml_read(venue->accelerators.nvml, venue->nvml_index, GPU_ENERGY_J).value;
}

double venue_memory_in_use_bytes(const struct venue *venue)
{
    struct device *device = venue->device;
    if (string_equal(device->backend->kind, "cpu")) {
        struct rusage usage;
        return getrusage(RUSAGE_SELF, &usage) == 0 ? (double)usage.ru_maxrss * KIB : NAN;
    }
    size_t free_bytes = 0;
    struct error unreadable;
    if (device->runtime.free_memory(device, &free_bytes, &unreadable) != STATUS_OK) {
        return NAN;
    }
    return (double)(device->facts.memory_bytes - free_bytes);
}

/* Ranks that share a GPU split its reading, so all read it after the last has taken its context,
 * and before the first takes its arena. */
enum status venue_plan_peak(struct venue *venue, size_t arena_bytes, struct progress *progress,
                            struct error *error)
{
    struct mesh *mesh = venue->mesh;
    TRY(mesh_agree(mesh, STATUS_OK, error));
    struct peak_plan own = {.context_bytes = venue_memory_in_use_bytes(venue) /
                                             roster_count_sharers(&venue->roster, mesh_rank(mesh))};
    own.total_bytes = own.context_bytes + (double)arena_bytes;

    size_t rank_count = (size_t)mesh_layout(mesh).rank_count;
    struct peak_plan *all = memory_allocate(rank_count, sizeof *all);
    enum status status = mesh_gather(mesh, &own, sizeof own, all, error);
    venue->peak = own;
    for (size_t rank = 0; status == STATUS_OK && rank < rank_count; rank++) {
        if (all[rank].total_bytes > venue->peak.total_bytes) {
            venue->peak = all[rank];
        }
    }
    free(all);
    if (status == STATUS_OK && mesh != NULL) {
        struct layout layout = mesh_layout(mesh);
        progress_say(progress,
                     "%d ranks with --fsdp %d --tp %d --cp %d; each will take up to %.3g GiB, of "
                     "which %.3g are in use already",
                     layout.rank_count, layout.shard, layout.tensor, layout.context,
                     venue->peak.total_bytes / GIB, venue->peak.context_bytes / GIB);
    }
    return status;
}

void venue_describe_peak(const struct venue *venue, struct record *record)
{
    const struct peak_plan *peak = &venue->peak;
    struct path detail =
        path_format("with %.3g that were in use before the model", peak->context_bytes / GIB);
    if (isfinite(peak->total_bytes)) {
        record_add_measurement(record, &(struct measurement){.name = "train.planned_peak_memory",
                                                             .subject = venue_run_subject(venue),
                                                             .value = peak->total_bytes / GIB,
                                                             .unit = "GiB",
                                                             .origin = ORIGIN_DERIVED,
                                                             .detail = detail.text});
    }
}
