/* Collectives on host memory. Like all of a CPU's operations, each is done when it returns. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "comm/mpi/mpi_module.h"
#include "device/cpu/convert.h"

enum {
    /* MPI takes a scratch buffer as large as what it sums. Summing in place a window at a time
     * keeps that out of the memory plan, and in the cache. */
    WINDOW_LENGTH = 1 << 18,
};

struct mpi_communicator {
    struct communicator base;
    MPI_Comm handle;
    MPI_Op add_fp16; /* MPI has no 16-bit floating point */
    MPI_Op add_bf16;
};

static void add(enum element_type type, const void *addends, void *sums, int length)
{
    for (size_t index = 0; index < (size_t)length; index++) {
        double sum = element_load(addends, type, index) + element_load(sums, type, index);
        element_store(sums, type, index, sum);
    }
}

/* NOLINTBEGIN(readability-non-const-parameter): these are of the type MPI_User_function */
static void add_fp16(void *addends, void *sums, int *length, MPI_Datatype *type)
{
    (void)type;
    add(ELEMENT_FP16, addends, sums, *length);
}

static void add_bf16(void *addends, void *sums, int *length, MPI_Datatype *type)
{
    (void)type;
    add(ELEMENT_BF16, addends, sums, *length);
}
/* NOLINTEND(readability-non-const-parameter) */

static MPI_Datatype type_of(const struct collective_args *args)
{
    switch (args->type) {
    case ELEMENT_FP64:
        return MPI_DOUBLE;
    case ELEMENT_FP32:
        return MPI_FLOAT;
    case ELEMENT_INT32:
        return MPI_INT32_T;
    default:
        return element_size(args->type) == 2 ? MPI_UINT16_T : MPI_INT8_T;
    }
}

static MPI_Op sum_of(const struct mpi_communicator *own, const struct collective_args *args)
{
    if (args->type == ELEMENT_FP16) {
        return own->add_fp16;
    }
    return args->type == ELEMENT_BF16 ? own->add_bf16 : MPI_SUM;
}

static void *element_at(const struct collective_args *args, const void *buffer, size_t index)
{
    return (char *)buffer + index * element_size(args->type);
}

static bool is_in_place(const struct collective_args *args)
{
    size_t own_start = (size_t)args->communicator->rank * args->part_length;
    switch (args->collective) {
    case COLLECTIVE_ALL_GATHER:
        return args->send == element_at(args, args->receive, own_start);
    case COLLECTIVE_REDUCE_SCATTER:
        return args->receive == element_at(args, args->send, own_start);
    default:
        return args->send == args->receive;
    }
}

/* MPI's own reduce-scatter in place would leave the sum in the first part, not in the rank's. */
static int sum_window(const struct mpi_communicator *own, const struct collective_args *args,
                      size_t start, int length)
{
    void *sums = element_at(args, args->receive, start);
    MPI_Op sum = sum_of(own, args);
    if (args->collective == COLLECTIVE_ALL_REDUCE) {
        return MPI_Allreduce(MPI_IN_PLACE, sums, length, type_of(args), sum, own->handle);
    }
    int outcome = MPI_SUCCESS;
    for (int root = 0; outcome == MPI_SUCCESS && root < own->base.rank_count; root++) {
        const void *addends =
            element_at(args, args->send, (size_t)root * args->part_length + start);
        outcome = MPI_Reduce(root == own->base.rank ? MPI_IN_PLACE : addends, sums, length,
                             type_of(args), sum, root, own->handle);
    }
    return outcome;
}

static int sum_in_place(const struct mpi_communicator *own, const struct collective_args *args)
{
    int outcome = MPI_SUCCESS;
    for (size_t start = 0; outcome == MPI_SUCCESS && start < args->part_length;
         start += WINDOW_LENGTH) {
        size_t left = args->part_length - start;
        outcome = sum_window(own, args, start, left < WINDOW_LENGTH ? (int)left : WINDOW_LENGTH);
    }
    return outcome;
}

/* MPI broadcasts in place; NCCL, whose figures these stand beside, also copies on the root. */
static int broadcast(const struct mpi_communicator *own, const struct collective_args *args)
{
    if (own->base.rank == args->root && !is_in_place(args)) {
        memcpy(args->receive, args->send, args->part_length * element_size(args->type));
    }
    return MPI_Bcast(args->receive, (int)args->part_length, type_of(args), args->root, own->handle);
}

static int pass_on(const struct mpi_communicator *own, const struct collective_args *args)
{
    int length = (int)args->part_length;
    int count = own->base.rank_count;
    return MPI_Sendrecv(args->send, length, type_of(args), (own->base.rank + 1) % count, 0,
                        args->receive, length, type_of(args), (own->base.rank + count - 1) % count,
                        0, own->handle, MPI_STATUS_IGNORE);
}

static int perform(const struct mpi_communicator *own, const struct collective_args *args)
{
    int length = (int)args->part_length;
    MPI_Datatype type = type_of(args);
    MPI_Op sum = sum_of(own, args);
    switch (args->collective) {
    case COLLECTIVE_ALL_REDUCE:
        return MPI_Allreduce(args->send, args->receive, length, type, sum, own->handle);
    case COLLECTIVE_ALL_GATHER:
        return MPI_Allgather(is_in_place(args) ? MPI_IN_PLACE : args->send, length, type,
                             args->receive, length, type, own->handle);
    case COLLECTIVE_REDUCE_SCATTER:
        return MPI_Reduce_scatter_block(args->send, args->receive, length, type, sum, own->handle);
    case COLLECTIVE_BROADCAST:
        return broadcast(own, args);
    case COLLECTIVE_ALLTOALL:
        return MPI_Alltoall(args->send, length, type, args->receive, length, type, own->handle);
    default:
        return pass_on(own, args);
    }
}

static enum status run(struct stream *stream, const struct collective_args *args,
                       struct error *error)
{
    (void)stream;
    const struct mpi_communicator *own = (const struct mpi_communicator *)args->communicator;
    if (collective_adds(args->collective) && is_in_place(args)) {
        return mpi_check(sum_in_place(own, args), "run a collective", error);
    }
    bool has_parts =
        collective_sends_parts(args->collective) || collective_receives_parts(args->collective);
    if (args->part_length * (has_parts ? (size_t)own->base.rank_count : 1) > INT_MAX) {
        return FAIL(error, STATUS_UNSUPPORTED, "MPI takes sizes below %zu GiB",
                    2 * element_size(args->type));
    }
    return mpi_check(perform(own, args), "run a collective", error);
}

static void destroy(struct communicator *communicator)
{
    struct mpi_communicator *own = (struct mpi_communicator *)communicator;
    MPI_Op_free(&own->add_fp16);
    MPI_Op_free(&own->add_bf16);
    MPI_Comm_free(&own->handle);
    free(own);
}

enum status mpi_join(struct ranks *ranks, const int *members, int member_count,
                     struct communicator **communicator, struct error *error)
{
    (void)ranks;
    MPI_Group world;
    MPI_Group group;
    MPI_Comm handle;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, member_count, members, &group);
    int outcome = MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &handle);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    TRY(mpi_check(outcome, "join the other ranks", error));
    struct mpi_communicator *own = memory_allocate(1, sizeof *own);
    *own = (struct mpi_communicator){.base = {0, member_count, run, destroy}, .handle = handle};
    MPI_Op_create(add_fp16, true, &own->add_fp16);
    MPI_Op_create(add_bf16, true, &own->add_bf16);
    MPI_Comm_set_errhandler(handle, MPI_ERRORS_RETURN);
    MPI_Comm_rank(handle, &own->base.rank);
    *communicator = &own->base;
    return STATUS_OK;
}
