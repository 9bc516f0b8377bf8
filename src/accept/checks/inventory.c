/* What the node is made of. Descriptions go into the record's environment; what a spec can set a
 * limit on is measured too. */
#include <math.h>
#include <stdlib.h>

#include "accept/checks.h"
#include "base/memory.h"
#include "probe/host.h"
#include "probe/network.h"
#include "probe/nvml.h"
#include "probe/pci.h"
#include "probe/refusals.h"

static void report_host(const struct job *job, struct reporter *reporter)
{
    json_object *cpu = host_describe_cpu(job->sysroot);
    json_object *numa = host_describe_numa(job->sysroot);
    double numa_count = json_length(numa) > 0 ? (double)json_length(numa) : NAN;
    report_value(reporter, "count.cpu_sockets", job->host, json_get_number(cpu, "sockets"),
                 "sockets");
    report_value(reporter, "count.cpu_cores", job->host, json_get_number(cpu, "cores"), "cores");
    report_value(reporter, "count.numa_nodes", job->host, numa_count, "nodes");
    report_value(reporter, "host.memory", job->host, host_memory_gib(job->sysroot), "GiB");
    report_environment(reporter, "system", host_describe_system(job->sysroot));
    report_environment(reporter, "cpu", cpu);
    report_environment(reporter, "numa", numa);
}

static void report_platform(const struct job *job, struct reporter *reporter)
{
    struct pci_bus bus = {0};
    struct error problem;
    bool is_readable = pci_scan(job->sysroot, &bus, &problem) == STATUS_OK;
    struct measurement redirecting = {
        .name = "pcie.acs_bridges",
        .subject = job->host,
        .value = is_readable ? pci_count_redirecting_bridges(job->sysroot, &bus) : NAN,
        .unit = "bridges",
    };
    json_object *platform = host_describe_platform(job->sysroot);
    if (isnan(redirecting.value)) {
        redirecting.detail =
            is_readable ? "only root can read a bridge's settings" : problem.message;
    } else {
        json_set_string(platform, "acs", redirecting.value > 0 ? "redirecting" : "not redirecting");
    }
    report_measurement(reporter, &redirecting);
    report_environment(reporter, "pci", pci_describe_topology(job->sysroot, &bus));
    report_environment(reporter, "platform", platform);
    report_environment(reporter, "nccl", host_describe_nccl(job->sysroot));
    pci_bus_destroy(&bus);
}

static void report_port(const struct job *job, struct reporter *reporter,
                        const struct rdma_port *port)
{
    struct path name = path_format("%s/%s", job->host, port->name);
    struct path state =
        path_format("%s port is %s, %s", port->link_layer, port->state, port->physical_state);
    report_subject(reporter,
                   &(struct subject){name.text, "port", sysfs_or_null(port->model), NULL});
    struct measurement measurement = {
        .name = "port.active",
        .subject = name.text,
        .value = port->is_active,
        .detail = state.text,
    };
    report_measurement(reporter, &measurement);
    measurement.name = "port.rate";
    measurement.value = port->is_active ? port->rate_gbps : 0;
    measurement.unit = "Gb/s";
    report_measurement(reporter, &measurement);
}

static void report_network(const struct job *job, struct reporter *reporter)
{
    struct rdma_ports ports = rdma_list_ports(job->sysroot);
    double infiniband_count = 0;
    double ethernet_count = 0;
    for (size_t index = 0; index < ports.count; index++) {
        const struct rdma_port *port = &ports.items[index];
        bool is_infiniband = string_equal(port->link_layer, "InfiniBand");
        infiniband_count += port->is_active && is_infiniband;
        ethernet_count += port->is_active && !is_infiniband;
        report_port(job, reporter, port);
    }
    report_value(reporter, "count.infiniband_ports", job->host, infiniband_count, "ports");
    report_value(reporter, "count.roce_ports", job->host, ethernet_count, "ports");
    report_environment(reporter, "rdma_ports", rdma_describe_ports(&ports));
    report_environment(reporter, "interfaces", network_describe_interfaces(job->sysroot));
    free(ports.items);
}

static void describe_gpu(const struct nvml *nvml, const struct target *target, json_object *entry)
{
    static const char *const modes[] = {"none", "passthrough", "vgpu", "vgpu host", "vsga host"};
    static const struct {
        const char *key;
        enum gpu_number number;
    } numbers[] = {
        {"memory_mib", GPU_MEMORY_MIB},
        {"power_limit_w", GPU_POWER_LIMIT_W},
        {"pcie_generation", GPU_PCIE_BEST_GENERATION},
        {"pcie_width", GPU_PCIE_BEST_WIDTH},
        {"persistence", GPU_PERSISTENCE_ENABLED},
    };
    struct gpu_identity identity;
    int gpu = nvml_find_gpu(nvml, target->nvml_index, target->pci_address);
    nvml_identify(nvml, gpu, &identity);
    json_set_string(entry, "gpu", subject_short_name(target->subject));
    json_set_string(entry, "model", sysfs_or_null(identity.name));
    json_set_string(entry, "pci_address", target->pci_address);
    json_set_string(entry, "serial", sysfs_or_null(identity.serial));
    json_set_string(entry, "uuid", sysfs_or_null(identity.uuid));
    json_set_string(entry, "vbios", sysfs_or_null(identity.vbios));
    json_set_string(entry, "inforom", sysfs_or_null(identity.inforom));
    json_set_string(entry, "gsp_firmware", sysfs_or_null(identity.gsp_firmware));
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        json_set_number(entry, numbers[index].key,
                        nvml_read(nvml, gpu, numbers[index].number).value);
    }
    double mode = nvml_read(nvml, gpu, GPU_VIRTUALIZATION).value;
    if (mode >= 0 && (size_t)mode < COUNT_OF(modes)) {
        json_set_string(entry, "virtualization", modes[(size_t)mode]);
    }
}

/* The GPUs of one node should be alike; this counts how many kinds there are. */
static void report_variety(const struct job *job, struct reporter *reporter, json_object *gpus,
                           const char *key, const char *name)
{
    struct strings distinct = {0};
    struct text detail = {0};
    for (size_t index = 0; index < json_length(gpus); index++) {
        const char *value = json_get_string(json_at(gpus, index), key);
        if (value != NULL && !strings_contain(&distinct, value)) {
            strings_add(&distinct, value);
            text_separate(&detail, ", ");
            text_format(&detail, "%s (%s)", value, json_get_string(json_at(gpus, index), "gpu"));
        }
    }
    struct measurement measurement = {
        .name = name,
        .subject = job->host,
        .value = (double)distinct.count,
        .detail = detail.data,
    };
    report_measurement(reporter, &measurement);
    strings_destroy(&distinct);
    text_destroy(&detail);
}

static void report_gpus(const struct job *job, struct reporter *reporter, const struct nvml *nvml)
{
    json_object *gpus = json_object_new_array();
    for (size_t index = 0; nvml != NULL && index < job->target_count; index++) {
        if (job->targets[index].nvml_index >= 0) {
            describe_gpu(nvml, &job->targets[index], json_append_object(gpus));
        }
    }
    report_variety(job, reporter, gpus, "model", "count.gpu_models");
    report_variety(job, reporter, gpus, "vbios", "count.vbios_versions");
    report_environment(reporter, "gpus", gpus);
}

static void describe_libraries(const char *backend_name, json_object *software)
{
    const struct backend *backend = NULL;
    struct error problem;
    if (backend_load(backend_name, &backend, &problem) != STATUS_OK) {
        json_set_string(software, backend_name, path_format("missing: %s", problem.message).text);
        return;
    }
    struct backend_library libraries[BACKEND_MOST_LIBRARIES];
    size_t count = backend->libraries(libraries);
    for (size_t index = 0; index < count; index++) {
        const struct backend_library *library = &libraries[index];
        struct path missing = path_format("missing: %s", library->problem);
        json_set_string(software, library->name,
                        library->version[0] != '\0' ? library->version : missing.text);
    }
}

/* Where training would put a rank for each device, given the whole node. A capture has a topology
 * only if `lstopo hwloc.xml` was run in it. */
static void report_placement(const struct job *job, struct reporter *reporter)
{
    struct topology topology = {0};
    struct error unreadable;
    struct path capture = path_join(job->sysroot, "hwloc.xml");
    enum status status = STATUS_MISSING;
    if (*job->sysroot == '\0') {
        status = topology_discover(&topology, &unreadable);
    } else if (file_exists(capture.text)) {
        status = topology_read(capture.text, &topology, &unreadable);
    }
    if (status == STATUS_OK) {
        report_environment(reporter, "placement", job_describe_placement(job, &topology));
    }
    topology_destroy(&topology);
}

enum status inventory_run(const struct job *job, struct reporter *reporter, struct error *error)
{
    static const char *const counted_files[] = {
        "/proc/meminfo",
        "/sys/devices/system/cpu/cpu*/topology/thread_siblings_list",
        "/sys/devices/system/cpu/cpu*/topology/physical_package_id",
        "/sys/devices/system/node/node*",
        "/sys/class/infiniband/*/ports/*/state",
        "/sys/class/infiniband/*/ports/*/rate",
        "/sys/class/infiniband/*/ports/*/link_layer",
        "/sys/class/infiniband/*/ports/*/counters/*",
        NULL,
    };
    report_stage(reporter, job->host, "reading /sys and /proc");
    report_host(job, reporter);
    report_platform(job, reporter);
    report_network(job, reporter);
    report_placement(job, reporter);

    report_stage(reporter, job->host, "asking NVML");
    json_object *software = json_object_new_object();
    struct nvml *nvml = NULL;
    struct error problem;
    describe_libraries("cpu", software);
    if (job_has_gpus(job)) {
        bool is_open = nvml_open(&nvml, &problem) == STATUS_OK;
        json_set_string(software, "nvidia_driver",
                        is_open ? nvml_driver_version(nvml)
                                : path_format("missing: %s", problem.message).text);
        describe_libraries("cuda", software);
    }
    report_gpus(job, reporter, nvml);
    report_environment(reporter, "software", software);
    nvml_close(nvml);
    return refusals_check(job->sysroot, counted_files, error);
}
