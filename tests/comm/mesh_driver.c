/* Run on four CPU ranks: every collective along every axis, in each type, apart and in place, run
 * and started. It prints how many it has verified. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "comm/mesh_job.h"
#include "comm/traffic.h"
#include "device/cpu/convert.h"

enum {
    SHORT_LENGTH = 37,
    LONG_LENGTH = (1 << 18) + 5, /* more than one window of a sum in place */
    CHAIN_LENGTH = 1200,         /* more than the collectives that a lane holds */
    MOST_PARTS = 4,
};

struct driver {
    struct mesh *mesh;
    struct stream *stream;
    char *buffers[2];
    int verified_count;
};

/* Small whole numbers, whose sums even bf16 holds. */
static double value_of(int rank, size_t index)
{
    return (double)((index * 7 + (size_t)rank * 11) % 31);
}

static double expected_at(const struct mesh *mesh, const struct transmission *sent, size_t index)
{
    struct layout layout = mesh_layout(mesh);
    size_t own_start = (size_t)mesh_index(mesh, sent->axis) * sent->part_length;
    size_t source =
        index % sent->part_length + (collective_sends_parts(sent->collective) ? own_start : 0);
    double sum = 0;
    for (int member = 0; member < mesh_size(mesh, sent->axis); member++) {
        if (collective_adds(sent->collective) || (size_t)member == index / sent->part_length) {
            sum += value_of(layout_member(&layout, sent->axis, mesh_rank(mesh), member), source);
        }
    }
    return sum;
}

static enum status verify(struct driver *driver, struct transmission sent, bool is_in_place,
                          struct error *error)
{
    struct mesh *mesh = driver->mesh;
    size_t whole = (size_t)mesh_size(mesh, sent.axis) * sent.part_length;
    size_t own_bytes =
        (size_t)mesh_index(mesh, sent.axis) * sent.part_length * element_size(sent.type);
    bool sends_parts = collective_sends_parts(sent.collective);
    bool receives_parts = collective_receives_parts(sent.collective);
    char *send = driver->buffers[0] + (is_in_place && receives_parts ? own_bytes : 0);
    sent.send = send;
    sent.receive =
        is_in_place ? driver->buffers[0] + (sends_parts ? own_bytes : 0) : driver->buffers[1];
    for (size_t index = 0; index < (sends_parts ? whole : sent.part_length); index++) {
        element_store(send, sent.type, index, value_of(mesh_rank(mesh), index));
    }
    uint64_t ticket = 0;
    TRY(is_in_place ? mesh_start(mesh, driver->stream, &sent, &ticket, error)
                    : mesh_run(mesh, driver->stream, &sent, error));
    TRY(mesh_await(mesh, driver->stream, ticket, error));
    for (size_t index = 0; index < (receives_parts ? whole : sent.part_length); index++) {
        if (element_load(sent.receive, sent.type, index) != expected_at(mesh, &sent, index)) {
            return FAIL(error, STATUS_DEVICE, "%s along %s, of type %d, is wrong at %zu",
                        collective_names[sent.collective], axis_names[sent.axis], sent.type, index);
        }
    }
    driver->verified_count++;
    return STATUS_OK;
}

static enum status verify_forms(struct driver *driver, enum axis axis, enum element_type type,
                                size_t length, struct error *error)
{
    static const enum collective collectives[] = {COLLECTIVE_ALL_REDUCE, COLLECTIVE_ALL_GATHER,
                                                  COLLECTIVE_REDUCE_SCATTER, COLLECTIVE_ALLTOALL};
    for (size_t index = 0; index < COUNT_OF(collectives); index++) {
        struct transmission sent = {axis, collectives[index], type, NULL, NULL, length};
        TRY(verify(driver, sent, false, error));
        if (sent.collective != COLLECTIVE_ALLTOALL) {
            TRY(verify(driver, sent, true, error));
        }
    }
    return STATUS_OK;
}

/* Only the last is awaited, and each must have run once, and been counted. */
static enum status verify_chain(struct driver *driver, struct error *error)
{
    float *values = (float *)(void *)driver->buffers[0];
    struct traffic traffic = {0};
    uint64_t ticket = 0;
    TRY(mesh_meter_traffic(driver->mesh, driver->stream, error));
    for (size_t index = 0; index < CHAIN_LENGTH; index++) {
        values[index] = (float)index;
        struct transmission sent = {AXIS_TENSOR,    COLLECTIVE_ALL_REDUCE, ELEMENT_FP32,
                                    &values[index], &values[index],        1};
        TRY(mesh_start(driver->mesh, driver->stream, &sent, &ticket, error));
    }
    TRY(mesh_await(driver->mesh, driver->stream, ticket, error));
    TRY(mesh_take_traffic(driver->mesh, &traffic, error));
    bool is_right = traffic.flows[AXIS_TENSOR][COLLECTIVE_ALL_REDUCE].calls == CHAIN_LENGTH;
    for (size_t index = 0; index < CHAIN_LENGTH; index++) {
        is_right &= values[index] == (float)(2 * index);
    }
    return is_right ? STATUS_OK : FAIL(error, STATUS_DEVICE, "a long chain went wrong");
}

static enum status verify_layout(struct driver *driver, struct layout layout, struct error *error)
{
    mesh_detach(driver->mesh);
    mesh_arrange(driver->mesh, &layout);
    TRY(mesh_attach(driver->mesh, driver->stream->device, error));
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        if (layout_transmits(&layout, axis)) {
            TRY(verify_forms(driver, axis, ELEMENT_FP32, SHORT_LENGTH, error));
            TRY(verify_forms(driver, axis, ELEMENT_BF16, SHORT_LENGTH, error));
            TRY(verify_forms(driver, axis, ELEMENT_FP16, SHORT_LENGTH, error));
        }
    }
    return STATUS_OK;
}

static enum status verify_all(struct driver *driver, struct error *error)
{
    TRY(verify_layout(driver, (struct layout){4, 1, 2, 4}, error));
    TRY(verify_layout(driver, (struct layout){4, 2, 1, 1}, error));
    TRY(verify_forms(driver, AXIS_REPLICA, ELEMENT_FP32, LONG_LENGTH, error));
    return verify_chain(driver, error);
}

static int never_stop(void)
{
    return 0;
}

static int report(void *context, const struct mishap *mishap)
{
    (void)context;
    fprintf(stderr, "%s\n", mishap->reason.message);
    return EXIT_FAILURE;
}

static enum status drive(struct driver *driver, struct error *error)
{
    struct launcher launcher;
    const struct backend *backend = NULL;
    struct device *device = NULL;
    TRY(launcher_detect(&launcher, error));
    TRY(mesh_open(&launcher, &(struct watch_orders){600, never_stop, report, NULL}, &driver->mesh,
                  error));
    TRY(backend_load("cpu", &backend, error));
    TRY(device_open(backend, &(struct device_request){0, 1}, &device, error));
    TRY(device->runtime.stream_create(device, &driver->stream, error));
    enum status status = mesh_regroup(driver->mesh, verify_all(driver, error), error);
    printf("%d verified\n", driver->verified_count);
    mesh_detach(driver->mesh);
    mesh_close(driver->mesh);
    device->runtime.stream_destroy(driver->stream);
    device_close(device);
    return status;
}

int main(void)
{
    struct driver driver = {0};
    struct error error;
    for (size_t index = 0; index < COUNT_OF(driver.buffers); index++) {
        driver.buffers[index] = memory_allocate((size_t)MOST_PARTS * LONG_LENGTH, sizeof(float));
    }
    enum status status = drive(&driver, &error);
    if (status != STATUS_OK) {
        fprintf(stderr, "%s\n", error.message);
    }
    free(driver.buffers[0]);
    free(driver.buffers[1]);
    return status == STATUS_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
