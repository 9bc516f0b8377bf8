#include "probe/host.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/secrets.h"
#include "probe/nccl_settings.h"

static struct path below(const char *root, const char *path)
{
    return path_format("%s%s", root, path);
}

static void set_attribute(json_object *object, const char *key, struct attribute attribute)
{
    json_set_string(object, key, sysfs_or_null(attribute.text));
}

struct attribute host_name(const char *root)
{
    struct attribute name = sysfs_read(below(root, "/proc/sys/kernel").text, "hostname");
    if (name.text[0] == '\0' && gethostname(name.text, sizeof name.text - 1) != 0) {
        return (struct attribute){"node"};
    }
    name.text[HOST_NAME_MAX] = '\0';
    for (char *character = name.text; *character != '\0'; character++) {
        bool is_inner_dot = *character == '.' && character != name.text;
        if (!isalnum((unsigned char)*character) && *character != '-' && !is_inner_dot) {
            *character = '_';
        }
    }
    return name;
}

json_object *host_describe_system(const char *root)
{
    json_object *system = json_object_new_object();
    struct path firmware = below(root, "/sys/class/dmi/id");
    set_attribute(system, "kernel", sysfs_read(below(root, "/proc/sys/kernel").text, "osrelease"));
    set_attribute(system, "distribution",
                  sysfs_read_key(below(root, "/etc").text, "os-release", "PRETTY_NAME"));
    set_attribute(system, "maker", sysfs_read(firmware.text, "sys_vendor"));
    set_attribute(system, "model", sysfs_read(firmware.text, "product_name"));
    set_attribute(system, "serial", sysfs_read(firmware.text, "product_serial"));
    set_attribute(system, "bios", sysfs_read(firmware.text, "bios_version"));
    return system;
}

static void add_distinct(struct strings *list, const char *string)
{
    if (!strings_contain(list, string)) {
        strings_add(list, string);
    }
}

static void count_processors(const char *folder, json_object *cpu)
{
    struct strings names = sysfs_list(folder, "cpu");
    struct strings sockets = {0};
    struct strings cores = {0};
    size_t thread_count = 0;
    for (size_t index = 0; index < names.count; index++) {
        struct path topology = path_format("%s/%s/topology", folder, names.items[index]);
        struct attribute siblings = sysfs_read(topology.text, "thread_siblings_list");
        if (siblings.text[0] != '\0') {
            add_distinct(&sockets, sysfs_read(topology.text, "physical_package_id").text);
            add_distinct(&cores, siblings.text);
            thread_count++;
        }
    }
    if (thread_count > 0) {
        json_set_number(cpu, "sockets", (double)sockets.count);
        json_set_number(cpu, "cores", (double)cores.count);
        json_set_number(cpu, "threads", (double)thread_count);
    }
    strings_destroy(&names);
    strings_destroy(&sockets);
    strings_destroy(&cores);
}

json_object *host_describe_cpu(const char *root)
{
    json_object *cpu = json_object_new_object();
    struct path proc = below(root, "/proc");
    struct path folder = below(root, "/sys/devices/system/cpu");
    set_attribute(cpu, "model", sysfs_read_key(proc.text, "cpuinfo", "model name"));
    count_processors(folder.text, cpu);
    set_attribute(cpu, "microcode", sysfs_read_key(proc.text, "cpuinfo", "microcode"));
    set_attribute(cpu, "governor", sysfs_read(folder.text, "cpu0/cpufreq/scaling_governor"));
    return cpu;
}

static double kib_to_gib(struct attribute kib)
{
    return kib.text[0] != '\0' ? round(10 * strtod(kib.text, NULL) / MIB) / 10 : NAN;
}

double host_memory_gib(const char *root)
{
    return kib_to_gib(sysfs_read_key(below(root, "/proc").text, "meminfo", "MemTotal"));
}

json_object *host_describe_numa(const char *root)
{
    json_object *nodes = json_object_new_array();
    struct path base = below(root, "/sys/devices/system/node");
    struct strings names = sysfs_list(base.text, "node");
    for (size_t index = 0; index < names.count; index++) {
        const char *number = names.items[index] + strlen("node");
        struct path folder = path_join(base.text, names.items[index]);
        struct path key = path_format("Node %s MemTotal", number);
        json_object *node = json_append_object(nodes);
        json_set_number(node, "node", strtod(number, NULL));
        set_attribute(node, "cpus", sysfs_read(folder.text, "cpulist"));
        json_set_number(node, "memory_gib",
                        kib_to_gib(sysfs_read_key(folder.text, "meminfo", key.text)));
        set_attribute(node, "distances", sysfs_read(folder.text, "distance"));
    }
    strings_destroy(&names);
    return nodes;
}

/* "identity" domains pass DMA straight through; any other kind translates it. */
static const char *iommu_mode(const char *root)
{
    struct path base = below(root, "/sys/kernel/iommu_groups");
    struct strings groups = sysfs_list(base.text, "");
    const char *mode = groups.count > 0 ? "passthrough" : "off";
    for (size_t index = 0; index < groups.count; index++) {
        struct path folder = path_join(base.text, groups.items[index]);
        if (!string_equal(sysfs_read(folder.text, "type").text, "identity")) {
            mode = "translating";
        }
    }
    strings_destroy(&groups);
    return file_is_folder(below(root, "/sys/kernel").text) ? mode : NULL;
}

static void describe_modules(const char *root, json_object *modules)
{
    static const char *const names[] = {"nvidia",    "nvidia_uvm", "nvidia_peermem", "nv_peer_mem",
                                        "nvidia_fs", "gdrdrv",     "mlx5_core",      "efa"};
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        struct path folder = path_format("%s/sys/module/%s", root, names[index]);
        struct attribute version = sysfs_read(folder.text, "version");
        const char *presence = file_is_folder(folder.text) ? "loaded" : "not loaded";
        json_set_string(modules, names[index], version.text[0] != '\0' ? version.text : presence);
    }
}

/* The kernel cuts a process's name to 15 characters. */
static void describe_services(const char *root, json_object *platform)
{
    static const struct {
        const char *key;
        const char *process;
    } services[] = {
        {"fabric_manager", "nv-fabricmanage"},
        {"persistence_daemon", "nvidia-persiste"},
    };
    struct path proc = below(root, "/proc");
    struct strings entries = sysfs_list(proc.text, "");
    struct strings running = {0};
    for (size_t index = 0; index < entries.count; index++) {
        if (isdigit((unsigned char)entries.items[index][0])) {
            struct path folder = path_join(proc.text, entries.items[index]);
            strings_add(&running, sysfs_read(folder.text, "comm").text);
        }
    }
    for (size_t index = 0; index < COUNT_OF(services); index++) {
        bool is_running = strings_contain(&running, services[index].process);
        json_set_string(platform, services[index].key, is_running ? "running" : "not seen");
    }
    strings_destroy(&entries);
    strings_destroy(&running);
}

json_object *host_describe_platform(const char *root)
{
    json_object *platform = json_object_new_object();
    json_set_string(platform, "iommu", iommu_mode(root));
    describe_services(root, platform);
    describe_modules(root, json_add_object(platform, "modules"));
    return platform;
}

static void add_setting(json_object *settings, const char *line)
{
    static const char *const prefixes[] = {"NCCL_", "SHARP_", "UCX_", "FI_",
                                           "CUDA_VISIBLE_DEVICES"};
    static const char *const secrets[] = {"TOKEN", "SECRET", "PASSW", "_KEY", "APIKEY"};
    char *copy = string_copy(line);
    char *value = copy;
    const char *name = string_trim(strsep(&value, "="));
    bool is_wanted = false;
    for (size_t index = 0; index < COUNT_OF(prefixes); index++) {
        is_wanted |= string_starts_with(name, prefixes[index]);
    }
    for (size_t index = 0; index < COUNT_OF(secrets); index++) {
        is_wanted &= strcasestr(name, secrets[index]) == NULL;
    }
    if (is_wanted && value != NULL) {
        char *safe = string_without_secrets(string_trim(value));
        json_set_string(settings, name, safe);
        free(safe);
    }
    free(copy);
}

static void describe_configuration(const char *root, json_object *settings)
{
    struct strings lines = {0};
    nccl_settings_list_files(root, &lines);
    for (size_t index = 0; index < lines.count; index++) {
        add_setting(settings, lines.items[index]);
    }
    strings_destroy(&lines);
}

static void describe_plugins(const char *root, json_object *plugins)
{
    struct strings folders = {0};
    const char *library_path = getenv("LD_LIBRARY_PATH");
    strings_split(&folders, library_path != NULL ? library_path : "", ":");
    strings_split(&folders,
                  "/usr/lib/x86_64-linux-gnu /usr/lib/aarch64-linux-gnu /usr/lib64 /usr/lib "
                  "/usr/local/lib /opt/hpcx/nccl_rdma_sharp_plugin/lib /opt/amazon/ofi-nccl/lib",
                  " ");
    for (size_t index = 0; index < folders.count; index++) {
        struct strings names = sysfs_list(below(root, folders.items[index]).text, "libnccl-");
        for (size_t position = 0; position < names.count; position++) {
            struct path path = path_join(folders.items[index], names.items[position]);
            if (string_ends_with(path.text, ".so")) {
                json_object_array_add(plugins, json_new_string(path.text));
            }
        }
        strings_destroy(&names);
    }
    strings_destroy(&folders);
}

json_object *host_describe_nccl(const char *root)
{
    json_object *nccl = json_object_new_object();
    describe_plugins(root, json_add_array(nccl, "plugins"));
    json_object *variables = json_add_object(nccl, "variables");
    describe_configuration(root, variables);
    for (char **variable = environ; *variable != NULL; variable++) {
        add_setting(variables, *variable);
    }
    return nccl;
}

double host_memory_errors(const char *root, const char *counter)
{
    struct path base = below(root, "/sys/devices/system/edac/mc");
    struct strings controllers = sysfs_list(base.text, "mc");
    double total = controllers.count > 0 ? 0 : NAN;
    for (size_t index = 0; index < controllers.count; index++) {
        total += sysfs_read_number(path_join(base.text, controllers.items[index]).text, counter);
    }
    strings_destroy(&controllers);
    return total;
}
