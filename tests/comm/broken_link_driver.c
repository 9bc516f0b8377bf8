/* Run on two ranks: a stand-in for NCCL whose collectives never end, and which tells only rank 1,
 * and only when asked, that a link has failed. The watch's report goes to standard output. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "comm/mesh_job.h"

enum {
    TIMEOUT_S = 60,
    EXIT_REPORTED = 3,
};

static enum status wait_for_ever(struct stream *stream, const struct collective_args *args,
                                 struct error *error)
{
    (void)stream;
    (void)args;
    clock_sleep_s(2 * TIMEOUT_S);
    return FAIL(error, STATUS_DEVICE, "nobody has ended the job");
}

static enum status make_rendezvous(struct rendezvous *rendezvous, struct error *error)
{
    (void)error;
    *rendezvous = (struct rendezvous){"here"};
    return STATUS_OK;
}

static enum status join(struct device *device, const struct rendezvous *rendezvous, int rank,
                        int rank_count, struct communicator **communicator, struct error *error)
{
    (void)device;
    (void)rendezvous;
    (void)error;
    static struct communicator only;
    only = (struct communicator){rank, rank_count, wait_for_ever, NULL};
    *communicator = &only;
    return STATUS_OK;
}

static enum status check(const struct communicator *communicator, struct error *error)
{
    return communicator->rank == 1 ? FAIL(error, STATUS_DEVICE, "the cable is out") : STATUS_OK;
}

static int never_stop(void)
{
    return 0;
}

static int report(void *context, const struct mishap *mishap)
{
    (void)context;
    printf("%s\n", mishap->reason.message);
    fflush(stdout);
    return EXIT_REPORTED;
}

static enum status drive(struct error *error)
{
    static const struct collective_ops broken_ops = {make_rendezvous, join, check};
    static struct backend stand_in;
    const struct watch_orders orders = {TIMEOUT_S, never_stop, report, NULL};
    struct launcher launcher;
    struct mesh *mesh = NULL;
    const struct backend *cpu = NULL;
    struct device *device = NULL;
    TRY(launcher_detect(&launcher, error));
    TRY(mesh_open(&launcher, &orders, &mesh, error));
    TRY(backend_load("cpu", &cpu, error));
    TRY(device_open(cpu, &(struct device_request){0, 1}, &device, error));
    stand_in = *cpu;
    stand_in.kind = "gpu";
    stand_in.collective = &broken_ops;
    device->backend = &stand_in;
    return mesh_attach(mesh, device, error);
}

int main(void)
{
    struct error error;
    if (drive(&error) != STATUS_OK) {
        fprintf(stderr, "%s\n", error.message);
    }
    return EXIT_FAILURE;
}
