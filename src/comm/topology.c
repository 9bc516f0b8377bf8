#include "comm/topology.h"

#include <dlfcn.h>
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "base/library.h"
#include "base/memory.h"
#include "probe/nccl_settings.h"

#define SONAME "libhwloc.so.15" /* of every hwloc 2 */
#define NCCL_DEFAULT_FILE "/var/run/nvidia-topologyd/virtualTopology.xml"
#define PORT_ACTIVE "4"

/* The inline helpers of hwloc.h would link the library, so only these are called. */
struct hwloc {
    __typeof__(hwloc_topology_init) *init;
    __typeof__(hwloc_topology_set_flags) *set_flags;
    __typeof__(hwloc_topology_set_io_types_filter) *set_io_types_filter;
    __typeof__(hwloc_topology_set_components) *set_components; /* NULL before hwloc 2.1 */
    __typeof__(hwloc_topology_set_xml) *set_xml;
    __typeof__(hwloc_topology_load) *load;
    __typeof__(hwloc_topology_destroy) *destroy;
    __typeof__(hwloc_get_type_depth) *get_type_depth;
    __typeof__(hwloc_get_obj_by_depth) *get_obj_by_depth;
    __typeof__(hwloc_bitmap_next) *bitmap_next;
};

static enum status open_hwloc(struct hwloc *hwloc, struct error *error)
{
    const struct {
        const char *name;
        void *function;
    } symbols[] = {
        {"hwloc_topology_init", &hwloc->init},
        {"hwloc_topology_set_flags", &hwloc->set_flags},
        {"hwloc_topology_set_io_types_filter", &hwloc->set_io_types_filter},
        {"hwloc_topology_set_xml", &hwloc->set_xml},
        {"hwloc_topology_load", &hwloc->load},
        {"hwloc_topology_destroy", &hwloc->destroy},
        {"hwloc_get_type_depth", &hwloc->get_type_depth},
        {"hwloc_get_obj_by_depth", &hwloc->get_obj_by_depth},
        {"hwloc_bitmap_next", &hwloc->bitmap_next},
    };
    void *library = dlopen(SONAME, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return FAIL(error, STATUS_MISSING, "hwloc 2 is not installed: %s", dlerror());
    }
    for (size_t index = 0; index < COUNT_OF(symbols); index++) {
        if (!library_find(library, symbols[index].name, symbols[index].function)) {
            return FAIL(error, STATUS_MISSING, SONAME " lacks %s", symbols[index].name);
        }
    }
    library_find(library, "hwloc_topology_set_components", &hwloc->set_components);
    return STATUS_OK;
}

static cpu_set_t cpus_of(const struct hwloc *hwloc, hwloc_obj_t object)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int cpu = hwloc->bitmap_next(object->cpuset, -1); cpu >= 0 && cpu < CPU_SETSIZE;
         cpu = hwloc->bitmap_next(object->cpuset, cpu)) {
        CPU_SET((size_t)cpu, &cpus);
    }
    return cpus;
}

static void take_cores(const struct hwloc *hwloc, hwloc_topology_t handle,
                       struct topology *topology)
{
    int depth = hwloc->get_type_depth(handle, HWLOC_OBJ_CORE);
    depth = depth >= 0 ? depth : hwloc->get_type_depth(handle, HWLOC_OBJ_PU);
    for (hwloc_obj_t object = hwloc->get_obj_by_depth(handle, depth, 0); object != NULL;
         object = object->next_cousin) {
        struct core core = {cpus_of(hwloc, object), hwloc->bitmap_next(object->nodeset, -1)};
        APPEND(topology->cores, topology->core_count, core);
    }
}

static void append_bridges(hwloc_obj_t object, struct text *upstream)
{
    if (object->type == HWLOC_OBJ_BRIDGE) {
        append_bridges(object->parent, upstream);
        text_separate(upstream, "/");
        text_format(upstream, "%u", object->logical_index);
    }
}

static bool is_port_down(hwloc_obj_t adapter)
{
    for (unsigned index = 0; index < adapter->infos_count; index++) {
        if (string_equal(adapter->infos[index].name, "Port1State")) {
            return !string_equal(adapter->infos[index].value, PORT_ACTIVE);
        }
    }
    return false;
}

/* An RDMA adapter often has an interface too, and goes by its RDMA name. */
static void take_adapter(hwloc_obj_t device, struct fitting *fitting)
{
    for (hwloc_obj_t child = device->io_first_child; child != NULL; child = child->next_sibling) {
        if (child->type != HWLOC_OBJ_OS_DEVICE || child->name == NULL) {
            continue;
        }
        bool is_rdma = child->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS;
        bool is_interface = child->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK;
        if (is_rdma || (is_interface && fitting->kind == FITTING_OTHER)) {
            fitting->kind = is_rdma ? FITTING_RDMA_NIC : FITTING_NIC;
            fitting->is_down = is_port_down(child);
            snprintf(fitting->name, sizeof fitting->name, "%s", child->name);
        }
    }
}

static struct fitting fitting_of(const struct hwloc *hwloc, hwloc_obj_t device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    struct fitting fitting = {0};
    snprintf(fitting.address, sizeof fitting.address, "%04x:%02x:%02x.%x", (unsigned)pci->domain,
             (unsigned)pci->bus, (unsigned)pci->dev, (unsigned)pci->func);
    take_adapter(device, &fitting);

    struct text upstream = {0};
    append_bridges(device->parent, &upstream);
    snprintf(fitting.upstream, sizeof fitting.upstream, "%s", text_string(&upstream));
    text_destroy(&upstream);

    hwloc_obj_t home = device;
    while (home->cpuset == NULL) {
        home = home->parent;
    }
    int first_node = hwloc->bitmap_next(home->nodeset, -1);
    fitting.near_cpus = cpus_of(hwloc, home);
    fitting.numa_node = hwloc->bitmap_next(home->nodeset, first_node) < 0 ? first_node : -1;
    return fitting;
}

static bool load(const struct hwloc *hwloc, hwloc_topology_t handle, const char *xml_path)
{
    /* These would open every GPU's driver, and the display. */
    static const char *const unwanted[] = {"opencl", "cuda", "nvml", "rsmi", "levelzero", "gl"};
    for (size_t index = 0; hwloc->set_components != NULL && index < COUNT_OF(unwanted); index++) {
        hwloc->set_components(handle, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, unwanted[index]);
    }
    return (xml_path == NULL || hwloc->set_xml(handle, xml_path) == 0) &&
           hwloc->set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) == 0 &&
           hwloc->set_io_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) == 0 &&
           hwloc->load(handle) == 0;
}

enum status topology_read(const char *xml_path, struct topology *topology, struct error *error)
{
    struct hwloc hwloc;
    hwloc_topology_t handle = NULL;
    TRY(open_hwloc(&hwloc, error));
    if (hwloc.init(&handle) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "hwloc cannot start");
    }
    enum status status = STATUS_OK;
    if (load(&hwloc, handle, xml_path)) {
        take_cores(&hwloc, handle, topology);
        for (hwloc_obj_t device = hwloc.get_obj_by_depth(handle, HWLOC_TYPE_DEPTH_PCI_DEVICE, 0);
             device != NULL; device = device->next_cousin) {
            APPEND(topology->fittings, topology->fitting_count, fitting_of(&hwloc, device));
        }
    } else {
        status = FAIL_ERRNO(error, STATUS_SYSTEM, "hwloc cannot read %s",
                            xml_path != NULL ? xml_path : "this machine");
    }
    hwloc.destroy(handle);
    return status;
}

enum status topology_discover(struct topology *topology, struct error *error)
{
    struct path given = nccl_setting("", "NCCL_TOPO_FILE");
    const char *path = given.text[0] != '\0' ? given.text : NCCL_DEFAULT_FILE;
    TRY(topology_read(NULL, topology, error));
    return file_exists(path) ? topology_apply_nccl_file(topology, path, error) : STATUS_OK;
}

struct fitting *topology_find(const struct topology *topology, const char *address)
{
    for (size_t index = 0; index < topology->fitting_count; index++) {
        if (strcasecmp(topology->fittings[index].address, address) == 0) {
            return &topology->fittings[index];
        }
    }
    return NULL;
}

void topology_destroy(struct topology *topology)
{
    free(topology->cores);
    free(topology->fittings);
    *topology = (struct topology){0};
}
