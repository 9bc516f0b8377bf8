/* The runtime part of the device seam: devices, memory, streams, events and graphs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct device;
struct stream; /* work on one stream runs in order */
struct event;
struct graph;

/* The arithmetic of a matrix product, as datasheets list it. */
enum precision {
    PRECISION_FP64,
    PRECISION_FP32,
    PRECISION_TF32,
    PRECISION_FP16,
    PRECISION_BF16,
    PRECISION_FP8,
    PRECISION_INT8,
    PRECISION_COUNT,
};

/* What a device says of itself. It can be had without opening the device. */
struct device_facts {
    char name[128];
    char architecture[64]; /* "sm_90", or a CPU's widest vector extensions */
    char pci_address[32];  /* "0000:9b:00.0"; empty for a CPU */
    size_t memory_bytes;
    int unit_count;   /* multiprocessors, or physical cores */
    int thread_count; /* on a CPU, the threads that its operations use; else 0 */
    double clock_hz;  /* the highest that the device reports */
    /* Dense operations (a multiply-add is two) that a unit can do in a cycle; 0 if unknown. */
    double operations_per_cycle[PRECISION_COUNT];
    double memory_bytes_per_s; /* from bus width and memory clock; 0 if unknown */
};

struct device_request {
    int ordinal;
    int cpu_shares; /* the CPU back end splits the cores into this many devices */
};

enum memory_place {
    MEMORY_DEVICE,
    MEMORY_HOST, /* pinned; the device's kernels can reach it too */
};

/* The two ends may be in this device, in host memory, or (the source) in a peer. */
struct copy_args {
    void *target;
    const void *source;
    size_t size_bytes;
};

struct runtime_ops {
    /* Fails with STATUS_MISSING, naming the cause, where the driver cannot be used. */
    enum status (*count)(int *count, struct error *error);
    enum status (*describe)(const struct device_request *request, struct device_facts *facts,
                            struct error *error);

    /* Fills `device->state`. A device is used by one thread at a time. */
    enum status (*open)(struct device *device, struct error *error);
    void (*close)(struct device *device);

    enum status (*free_memory)(struct device *device, size_t *size_bytes, struct error *error);

    /* The memory is aligned to 256 bytes and not cleared. Fails with STATUS_NO_MEMORY. */
    enum status (*allocate)(struct device *device, enum memory_place place, size_t size_bytes,
                            void **pointer, struct error *error);
    void (*release)(struct device *device, enum memory_place place, void *pointer);

    /* Lets `device` read `peer` directly. On STATUS_UNSUPPORTED copies still work, by the host. */
    enum status (*connect)(struct device *device, struct device *peer, struct error *error);

    enum status (*stream_create)(struct device *device, struct stream **stream,
                                 struct error *error);
    void (*stream_destroy)(struct stream *stream);
    enum status (*synchronize)(struct stream *stream, struct error *error);
    enum status (*copy)(struct stream *stream, const struct copy_args *args, struct error *error);

    enum status (*event_create)(struct device *device, struct event **event, struct error *error);
    void (*event_destroy)(struct event *event);
    enum status (*event_record)(struct stream *stream, struct event *event, struct error *error);

    /* Holds back later work on `stream` until the event has happened. */
    enum status (*event_await)(struct stream *stream, struct event *event, struct error *error);

    /* Waits for `end`, then gives the device's time between the two. */
    enum status (*event_elapsed)(struct event *start, struct event *end, double *seconds,
                                 struct error *error);

    /* Between begin and end, operations on the stream are recorded instead of run. All four are
     * NULL on a back end that has no launch cost to save. */
    enum status (*graph_begin)(struct stream *stream, struct error *error);
    enum status (*graph_end)(struct stream *stream, struct graph **graph, struct error *error);
    enum status (*graph_launch)(struct stream *stream, struct graph *graph, struct error *error);
    void (*graph_destroy)(struct graph *graph);

    /* Nested, named ranges on the calling thread, for the vendor's profiler. Both are NULL on a
     * back end that has none. */
    void (*range_push)(const char *name);
    void (*range_pop)(void);
};
