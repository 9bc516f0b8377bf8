#include "comm/placement.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

static json_object *find_device(json_object *topology, const char *address)
{
    for (size_t index = 0; address != NULL && index < json_length(topology); index++) {
        if (string_equal(json_get_string(json_at(topology, index), "address"), address)) {
            return json_at(topology, index);
        }
    }
    return NULL;
}

static int closeness_of(const char *first_path, const char *second_path, bool shares_memory)
{
    struct strings first = {0};
    struct strings second = {0};
    strings_split(&first, first_path != NULL ? first_path : "", "/");
    strings_split(&second, second_path != NULL ? second_path : "", "/");
    size_t bridges = 0;
    while (bridges < first.count && bridges < second.count &&
           string_equal(first.items[bridges], second.items[bridges])) {
        bridges++;
    }
    strings_destroy(&first);
    strings_destroy(&second);
    return 2 * (int)bridges + shares_memory;
}

int placement_closeness(json_object *topology, const char *first_address,
                        const char *second_address)
{
    json_object *first = find_device(topology, first_address);
    json_object *second = find_device(topology, second_address);
    bool shares_memory =
        json_get_number(first, "numa_node") == json_get_number(second, "numa_node");
    return closeness_of(json_get_string(first, "upstream"), json_get_string(second, "upstream"),
                        shares_memory);
}

/* An entry is NAME[:PORT[:RAIL[:PLANE]]], and any but the first may be empty. */
static bool entry_matches(const char *entry, bool is_exact, const char *port)
{
    size_t entry_length = strcspn(entry, ":");
    size_t name_length = strcspn(port, ":");
    bool is_fitting = is_exact ? entry_length == name_length : entry_length <= name_length;
    if (!is_fitting || strncmp(entry, port, entry_length) != 0) {
        return false;
    }
    const char *wanted = entry + entry_length + (entry[entry_length] == ':');
    const char *number = port + name_length + (port[name_length] == ':');
    return strcspn(wanted, ":") == 0 || strtol(wanted, NULL, 10) == strtol(number, NULL, 10);
}

bool placement_allows_port(const char *choice, const char *port)
{
    if (choice == NULL) {
        return true;
    }
    bool is_negated = *choice == '^';
    choice += is_negated;
    bool is_exact = *choice == '=';
    struct strings entries = {0};
    strings_split(&entries, choice + is_exact, ",");
    bool is_listed = entries.count == 0;
    for (size_t index = 0; index < entries.count; index++) {
        is_listed |= entry_matches(entries.items[index], is_exact, port);
    }
    strings_destroy(&entries);
    return is_listed != is_negated;
}

/* As taskset lists them: "0-3,8". The caller frees it. */
static char *list_members(const cpu_set_t *set)
{
    struct text list = {0};
    for (size_t first = 0; first < CPU_SETSIZE; first++) {
        if (!CPU_ISSET(first, set) || (first > 0 && CPU_ISSET(first - 1, set))) {
            continue;
        }
        size_t last = first;
        while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, set)) {
            last++;
        }
        text_separate(&list, ",");
        text_format(&list, "%zu", first);
        if (last > first) {
            text_format(&list, "-%zu", last);
        }
    }
    return text_release(&list);
}

static bool overlap(const cpu_set_t *first, const cpu_set_t *second)
{
    cpu_set_t common;
    CPU_AND(&common, first, second);
    return CPU_COUNT(&common) > 0;
}

/* Whole cores, so that no two ranks compete for one. It is all of them if there are too few. */
static cpu_set_t share_of(const struct topology *topology, const cpu_set_t *cpus, size_t turn,
                          size_t sharer_count)
{
    size_t core_count = 0;
    for (size_t index = 0; index < topology->core_count; index++) {
        core_count += overlap(&topology->cores[index].cpus, cpus);
    }
    if (core_count < sharer_count) {
        return *cpus;
    }
    cpu_set_t share;
    CPU_ZERO(&share);
    size_t number = 0;
    for (size_t index = 0; index < topology->core_count; index++) {
        const cpu_set_t *core = &topology->cores[index].cpus;
        if (overlap(core, cpus) && number++ * sharer_count / core_count == turn) {
            CPU_OR(&share, &share, core);
        }
    }
    CPU_AND(&share, &share, cpus);
    return share;
}

/* How many of the first `count` have the same cores. */
static size_t count_alike(const struct place *places, size_t count, const cpu_set_t *cpus)
{
    size_t alike_count = 0;
    for (size_t index = 0; index < count; index++) {
        alike_count += CPU_EQUAL(&places[index].cpus, cpus) != 0;
    }
    return alike_count;
}

static void deal_cores(const struct topology *topology, struct place *places, size_t count)
{
    cpu_set_t pool;
    CPU_ZERO(&pool);
    for (size_t index = 0; index < count; index++) {
        CPU_OR(&pool, &pool, &places[index].cpus);
    }
    struct place *near = memory_allocate(count, sizeof *near);
    for (size_t index = 0; index < count; index++) {
        const struct fitting *gpu = topology_find(topology, places[index].gpu_address);
        places[index].is_far = gpu != NULL && !overlap(&gpu->near_cpus, &pool);
        near[index].cpus = pool;
        if (gpu != NULL && !places[index].is_far) {
            CPU_AND(&near[index].cpus, &pool, &gpu->near_cpus);
        }
    }
    for (size_t index = 0; index < count; index++) {
        const cpu_set_t *cpus = &near[index].cpus;
        places[index].cpus = share_of(topology, cpus, count_alike(near, index, cpus),
                                      count_alike(near, count, cpus));
    }
    free(near);
}

static cpu_set_t numa_nodes_of(const struct topology *topology, const cpu_set_t *cpus)
{
    cpu_set_t nodes; /* only as a set of small numbers */
    CPU_ZERO(&nodes);
    for (size_t index = 0; index < topology->core_count; index++) {
        const struct core *core = &topology->cores[index];
        if (core->numa_node >= 0 && overlap(&core->cpus, cpus)) {
            CPU_SET((size_t)core->numa_node, &nodes);
        }
    }
    return nodes;
}

static const char *name_of(const struct fitting *adapter)
{
    return *adapter->name != '\0' ? adapter->name : adapter->address;
}

static bool is_usable(const struct fitting *fitting, const char *choice)
{
    if (fitting->kind != FITTING_RDMA_NIC) {
        return fitting->kind == FITTING_NIC;
    }
    return !fitting->is_down &&
           placement_allows_port(choice, path_format("%s:1", fitting->name).text);
}

/* What makes an adapter a good choice, weightiest first. */
struct merit {
    int values[3];
};

static struct merit merit_of(const struct topology *topology, const struct fitting *adapter,
                             const struct place *places, size_t own)
{
    const struct fitting *gpu = topology_find(topology, places[own].gpu_address);
    int closeness = overlap(&adapter->near_cpus, &places[own].cpus);
    if (gpu != NULL) {
        closeness =
            closeness_of(gpu->upstream, adapter->upstream, gpu->numa_node == adapter->numa_node);
    }
    int user_count = 0;
    for (size_t index = 0; index < own; index++) {
        user_count += string_equal(places[index].nic, name_of(adapter));
    }
    return (struct merit){{adapter->kind == FITTING_RDMA_NIC, closeness, -user_count}};
}

static bool outweighs(struct merit merit, struct merit other)
{
    size_t index = 0;
    while (index + 1 < COUNT_OF(merit.values) && merit.values[index] == other.values[index]) {
        index++;
    }
    return merit.values[index] > other.values[index];
}

static void choose_adapter(const struct topology *topology, const char *choice,
                           struct place *places, size_t own)
{
    struct merit best = {{-1}};
    *places[own].nic = '\0';
    for (size_t index = 0; index < topology->fitting_count; index++) {
        const struct fitting *adapter = &topology->fittings[index];
        if (is_usable(adapter, choice) &&
            outweighs(merit_of(topology, adapter, places, own), best)) {
            best = merit_of(topology, adapter, places, own);
            snprintf(places[own].nic, sizeof places[own].nic, "%s", name_of(adapter));
        }
    }
}

void placement_plan(const struct topology *topology, const char *adapter_choice,
                    struct place *places, size_t count)
{
    if (topology->core_count > 0) {
        deal_cores(topology, places, count);
    }
    for (size_t index = 0; index < count; index++) {
        struct place *place = &places[index];
        int share = CPU_COUNT(&place->cpus) / (int)count_alike(places, count, &place->cpus);
        cpu_set_t nodes = numa_nodes_of(topology, &place->cpus);
        char *list = list_members(&nodes);
        place->thread_count = share > 1 ? share : 1;
        snprintf(place->numa_nodes, sizeof place->numa_nodes, "%s", list);
        free(list);
        choose_adapter(topology, adapter_choice, places, index);
    }
}

void place_describe(const struct place *place, json_object *row)
{
    char *cpus = list_members(&place->cpus);
    json_set_string(row, "pci_address", *place->gpu_address != '\0' ? place->gpu_address : NULL);
    json_set_string(row, "cpus", cpus);
    json_set_string(row, "numa_nodes", *place->numa_nodes != '\0' ? place->numa_nodes : NULL);
    json_set_string(row, "nic", *place->nic != '\0' ? place->nic : NULL);
    free(cpus);
}
