/* Collectives among the CPU devices of one machine, through shared memory. Between machines, CPUs
 * use MPI (see comm/ranks.h).
 *
 * Each rank has a slot. It copies a window of what it sends into its slot, and after a barrier
 * takes what it needs from the others' slots. */
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "device/cpu/cpu.h"

enum {
    SLOT_LENGTH = 1 << 18,
    YIELDS_BEFORE_SLEEPING = 1000,
};

#define SLEEP_S 1e-4
#define BOARD_NAME "assay-collectives"

/* New shared memory is all zeros, which is its starting state. */
struct board {
    atomic_size_t arrivals; /* at all barriers so far */
    _Alignas(64) float slots[];
};

struct cpu_communicator {
    struct communicator base;
    struct board *board;
    size_t board_bytes;
    size_t barrier_count;
};

static void wait_for_all(struct cpu_communicator *own)
{
    size_t due = ++own->barrier_count * (size_t)own->base.rank_count;
    atomic_fetch_add(&own->board->arrivals, 1);
    for (size_t turn = 0; atomic_load(&own->board->arrivals) < due; turn++) {
        if (turn < YIELDS_BEFORE_SLEEPING) {
            sched_yield();
        } else {
            clock_sleep_s(SLEEP_S);
        }
    }
}

static bool listens_to(const struct collective_args *args, size_t sender)
{
    const struct communicator *own = args->communicator;
    if (args->collective == COLLECTIVE_BROADCAST) {
        return sender == (size_t)args->root;
    }
    return args->collective != COLLECTIVE_SENDRECV ||
           (sender + 1) % (size_t)own->rank_count == (size_t)own->rank;
}

static void take_window(const struct collective_args *args, const float *slots, size_t start,
                        size_t length)
{
    const struct communicator *own = args->communicator;
    size_t own_part = collective_sends_parts(args->collective) ? (size_t)own->rank : 0;
    for (size_t sender = 0; sender < (size_t)own->rank_count; sender++) {
        const float *source = slots + sender * SLOT_LENGTH + own_part * length;
        size_t part = collective_receives_parts(args->collective) ? sender : 0;
        float *target = (float *)args->receive + part * args->part_length + start;
        if (collective_adds(args->collective) && sender > 0) {
            for (size_t index = 0; index < length; index++) {
                target[index] += source[index];
            }
        } else if (listens_to(args, sender)) {
            memcpy(target, source, length * sizeof *target);
        }
    }
}

static enum status run(struct stream *stream, const struct collective_args *args,
                       struct error *error)
{
    (void)stream;
    if (args->type != ELEMENT_FP32) {
        return FAIL(error, STATUS_UNSUPPORTED, "CPU devices share only fp32 through memory");
    }
    struct cpu_communicator *own = (struct cpu_communicator *)args->communicator;
    size_t part_count = collective_sends_parts(args->collective) ? (size_t)own->base.rank_count : 1;
    size_t window = SLOT_LENGTH / part_count;
    float *slot = own->board->slots + (size_t)own->base.rank * SLOT_LENGTH;
    for (size_t start = 0; start < args->part_length; start += window) {
        size_t length = args->part_length - start < window ? args->part_length - start : window;
        for (size_t part = 0; part < part_count; part++) {
            memcpy(slot + part * length,
                   (const float *)args->send + part * args->part_length + start,
                   length * sizeof *slot);
        }
        wait_for_all(own);
        take_window(args, own->board->slots, start, length);
        wait_for_all(own);
    }
    return STATUS_OK;
}

static void destroy(struct communicator *communicator)
{
    struct cpu_communicator *own = (struct cpu_communicator *)communicator;
    munmap(own->board, own->board_bytes);
    free(own);
}

/* The memory has no name, so a killed run leaves nothing behind. It lasts as long as its maker. */
static enum status make_rendezvous(struct rendezvous *rendezvous, struct error *error)
{
    int descriptor = memfd_create(BOARD_NAME, MFD_CLOEXEC);
    if (descriptor < 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot make shared memory");
    }
    snprintf(rendezvous->text, sizeof rendezvous->text, "/proc/%d/fd/%d", (int)getpid(),
             descriptor);
    return STATUS_OK;
}

/* On another machine the same path could be anyone's open file, which must not be touched. */
static int open_board(const char *path)
{
    char target[64] = "";
    bool is_ours = readlink(path, target, sizeof target - 1) > 0 &&
                   string_starts_with(target, "/memfd:" BOARD_NAME);
    return is_ours ? open(path, O_RDWR | O_CLOEXEC) : -1;
}

static enum status join(struct device *device, const struct rendezvous *rendezvous, int rank,
                        int rank_count, struct communicator **communicator, struct error *error)
{
    (void)device;
    size_t size_bytes = sizeof(struct board) + (size_t)rank_count * SLOT_LENGTH * sizeof(float);
    void *board = MAP_FAILED;
    int descriptor = open_board(rendezvous->text);
    if (descriptor >= 0 && ftruncate(descriptor, (off_t)size_bytes) == 0) {
        board = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    }
    if (descriptor >= 0) {
        close(descriptor);
    }
    if (board == MAP_FAILED) {
        return FAIL(error, STATUS_SYSTEM,
                    "numbered CPU devices share memory, so they must be on one machine; between "
                    "machines use --device cpu");
    }
    struct cpu_communicator *own = memory_allocate(1, sizeof *own);
    *own = (struct cpu_communicator){{rank, rank_count, run, destroy}, board, size_bytes, 0};
    wait_for_all(own);
    *communicator = &own->base;
    return STATUS_OK;
}

const struct collective_ops cpu_collective_ops = {make_rendezvous, join, NULL};
