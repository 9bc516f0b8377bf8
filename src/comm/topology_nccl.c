/* NCCL's topology file: <cpu numaid=""> holds a tree of <pci busid="" class="">. */
#include <expat.h>
#include <stdio.h>
#include <string.h>

#include "base/input.h"
#include "base/memory.h"
#include "base/number.h"
#include "comm/topology.h"

#define BRIDGE_CLASS "0x0604"
#define INFINIBAND_CLASS "0x0207"

struct reader {
    struct topology *topology;
    int numa_node;
    struct text upstream; /* the <pci> elements that are open */
    size_t device_count;
};

/* Empty if it is not there. */
static const char *attribute_of(const char **attributes, const char *name)
{
    for (; *attributes != NULL; attributes += 2) {
        if (string_equal(attributes[0], name)) {
            return attributes[1];
        }
    }
    return "";
}

/* The file's own `affinity` is of the largest machine of its kind, so the cores are hwloc's. */
static void move_to_node(const struct topology *topology, int numa_node, struct fitting *fitting)
{
    fitting->numa_node = numa_node;
    CPU_ZERO(&fitting->near_cpus);
    for (size_t index = 0; index < topology->core_count; index++) {
        if (topology->cores[index].numa_node == numa_node || numa_node < 0) {
            CPU_OR(&fitting->near_cpus, &fitting->near_cpus, &topology->cores[index].cpus);
        }
    }
}

static void take_device(struct reader *reader, const char *address, const char *class_code)
{
    struct topology *topology = reader->topology;
    struct fitting *fitting = topology_find(topology, address);
    if (fitting == NULL) {
        APPEND(topology->fittings, topology->fitting_count, (struct fitting){0});
        fitting = &topology->fittings[topology->fitting_count - 1];
        snprintf(fitting->address, sizeof fitting->address, "%s", address);
        fitting->kind =
            string_starts_with(class_code, INFINIBAND_CLASS) ? FITTING_NIC : FITTING_OTHER;
    }
    snprintf(fitting->upstream, sizeof fitting->upstream, "%s", text_string(&reader->upstream));
    move_to_node(topology, reader->numa_node, fitting);
    reader->device_count++;
}

static void start_element(void *context, const char *name, const char **attributes)
{
    struct reader *reader = context;
    uint64_t node = 0;
    if (string_equal(name, "cpu")) {
        bool is_known =
            number_parse_unsigned(attribute_of(attributes, "numaid"), &node) && node < CPU_SETSIZE;
        reader->numa_node = is_known ? (int)node : -1;
    } else if (string_equal(name, "pci")) {
        const char *address = attribute_of(attributes, "busid");
        const char *class_code = attribute_of(attributes, "class");
        if (*address != '\0' && !string_starts_with(class_code, BRIDGE_CLASS)) {
            take_device(reader, address, class_code);
        }
        text_format(&reader->upstream, "/%.*s", (int)strcspn(address, "/"), address);
    }
}

static void end_element(void *context, const char *name)
{
    struct text *upstream = &((struct reader *)context)->upstream;
    if (string_equal(name, "pci")) {
        upstream->length = (size_t)(strrchr(upstream->data, '/') - upstream->data);
        upstream->data[upstream->length] = '\0';
    }
}

static enum status parse(struct reader *reader, const char *path, const struct text *contents,
                         struct error *error)
{
    XML_Parser parser = XML_ParserCreate("UTF-8");
    XML_SetUserData(parser, reader);
    XML_SetElementHandler(parser, start_element, end_element);
    enum status status = STATUS_OK;
    if (XML_Parse(parser, text_string(contents), (int)contents->length, true) != XML_STATUS_OK) {
        status = FAIL(error, STATUS_BAD_INPUT, "%s:%lu: %s; mend it, or unset NCCL_TOPO_FILE", path,
                      (unsigned long)XML_GetCurrentLineNumber(parser),
                      XML_ErrorString(XML_GetErrorCode(parser)));
    } else if (reader->device_count == 0) {
        status = FAIL(error, STATUS_BAD_INPUT,
                      "%s lists no <pci> device; mend it, or unset NCCL_TOPO_FILE", path);
    }
    XML_ParserFree(parser);
    return status;
}

enum status topology_apply_nccl_file(struct topology *topology, const char *path,
                                     struct error *error)
{
    struct reader reader = {.topology = topology, .numa_node = -1};
    struct text contents = {0};
    enum status status = input_read(path, MIB, &contents, error);
    if (status == STATUS_OK) {
        status = parse(&reader, path, &contents, error);
    }
    text_destroy(&contents);
    text_destroy(&reader.upstream);
    return status;
}
