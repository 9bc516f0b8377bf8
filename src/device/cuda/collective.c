/* Collectives through NCCL, made of the same calls as in nccl-tests, so that figures compare. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "device/cuda/nccl.h"

struct nccl_communicator {
    struct communicator base;
    struct nccl nccl;
    void *handle;
};

static int type_of(const struct collective_args *args)
{
    switch (args->type) {
    case ELEMENT_FP64:
        return NCCL_FLOAT64;
    case ELEMENT_FP32:
        return NCCL_FLOAT32;
    case ELEMENT_FP16:
        return NCCL_FLOAT16;
    case ELEMENT_BF16:
        return NCCL_BFLOAT16;
    case ELEMENT_INT32:
        return NCCL_INT32;
    default:
        return NCCL_INT8;
    }
}

/* These two return NCCL's outcome, and belong inside a group. */
static int enqueue_alltoall(const struct nccl_communicator *own, const struct collective_args *args,
                            cudaStream_t stream)
{
    size_t length = args->part_length;
    int type = type_of(args);
    int outcome = 0;
    for (int peer = 0; outcome == 0 && peer < own->base.rank_count; peer++) {
        size_t start = (size_t)peer * length * element_size(args->type);
        outcome = own->nccl.send((const char *)args->send + start, length, type, peer, own->handle,
                                 stream);
        if (outcome == 0) {
            outcome = own->nccl.receive((char *)args->receive + start, length, type, peer,
                                        own->handle, stream);
        }
    }
    return outcome;
}

static int enqueue_sendrecv(const struct nccl_communicator *own, const struct collective_args *args,
                            cudaStream_t stream)
{
    int type = type_of(args);
    int count = own->base.rank_count;
    int next = (own->base.rank + 1) % count;
    int previous = (own->base.rank + count - 1) % count;
    int outcome = own->nccl.send(args->send, args->part_length, type, next, own->handle, stream);
    if (outcome != 0) {
        return outcome;
    }
    return own->nccl.receive(args->receive, args->part_length, type, previous, own->handle, stream);
}

static int enqueue(const struct nccl_communicator *own, const struct collective_args *args,
                   cudaStream_t stream)
{
    const struct nccl *nccl = &own->nccl;
    size_t length = args->part_length;
    int type = type_of(args);
    switch (args->collective) {
    case COLLECTIVE_ALL_REDUCE:
        return nccl->all_reduce(args->send, args->receive, length, type, NCCL_SUM, own->handle,
                                stream);
    case COLLECTIVE_ALL_GATHER:
        return nccl->all_gather(args->send, args->receive, length, type, own->handle, stream);
    case COLLECTIVE_REDUCE_SCATTER:
        return nccl->reduce_scatter(args->send, args->receive, length, type, NCCL_SUM, own->handle,
                                    stream);
    case COLLECTIVE_BROADCAST:
        return nccl->broadcast(args->send, args->receive, length, type, args->root, own->handle,
                               stream);
    case COLLECTIVE_ALLTOALL:
        return enqueue_alltoall(own, args, stream);
    default:
        return enqueue_sendrecv(own, args, stream);
    }
}

static enum status run(struct stream *stream, const struct collective_args *args,
                       struct error *error)
{
    const struct nccl_communicator *own = (const struct nccl_communicator *)args->communicator;
    const struct nccl *nccl = &own->nccl;
    TRY(cuda_select(stream->device, error));
    TRY(nccl_check(nccl, nccl->group_start(), "start a collective", error));
    int outcome = enqueue(own, args, ((struct cuda_stream *)stream)->handle);
    int launched = nccl->group_end();
    return nccl_check(nccl, outcome != 0 ? outcome : launched, "run a collective", error);
}

static void destroy(struct communicator *communicator)
{
    struct nccl_communicator *own = (struct nccl_communicator *)communicator;
    own->nccl.destroy(own->handle);
    free(own);
}

static enum status make_rendezvous(struct rendezvous *rendezvous, struct error *error)
{
    struct nccl nccl;
    struct nccl_id id;
    TRY(nccl_load(&nccl, error));
    TRY(nccl_check(&nccl, nccl.get_unique_id(&id), "listen for the other ranks", error));
    for (size_t index = 0; index < NCCL_ID_BYTES; index++) {
        snprintf(rendezvous->text + 2 * index, 3, "%02x", id.bytes[index]);
    }
    return STATUS_OK;
}

static enum status join(struct device *device, const struct rendezvous *rendezvous, int rank,
                        int rank_count, struct communicator **communicator, struct error *error)
{
    struct nccl_id id;
    if (strlen(rendezvous->text) != 2 * sizeof id.bytes) {
        return FAIL(error, STATUS_BAD_INPUT, "the other ranks do not use NCCL");
    }
    for (size_t index = 0; index < NCCL_ID_BYTES; index++) {
        const char digits[] = {rendezvous->text[2 * index], rendezvous->text[2 * index + 1], '\0'};
        id.bytes[index] = (unsigned char)strtoul(digits, NULL, 16);
    }
    struct nccl_communicator draft = {.base = {rank, rank_count, run, destroy}};
    TRY(nccl_load(&draft.nccl, error));
    TRY(cuda_select(device, error));
    TRY(nccl_check(&draft.nccl, draft.nccl.init_rank(&draft.handle, rank_count, id, rank),
                   "join the other ranks", error));
    struct nccl_communicator *own = memory_allocate(1, sizeof *own);
    *own = draft;
    *communicator = &own->base;
    return STATUS_OK;
}

static enum status check(const struct communicator *communicator, struct error *error)
{
    const struct nccl_communicator *own = (const struct nccl_communicator *)communicator;
    return nccl_check_links(&own->nccl, own->handle, error);
}

const struct collective_ops cuda_collective_ops = {make_rendezvous, join, check};
