#include "device/cuda/nccl.h"

#include "base/library.h"
#include "base/memory.h"

#define SONAME "libnccl.so.2"

enum status nccl_load(struct nccl *nccl, struct error *error)
{
    const struct {
        const char *name;
        void *function;
    } symbols[] = {
        {"ncclGetVersion", &nccl->get_version},
        {"ncclGetErrorString", &nccl->error_string},
        {"ncclGetUniqueId", &nccl->get_unique_id},
        {"ncclCommInitRank", &nccl->init_rank},
        {"ncclCommDestroy", &nccl->destroy},
        {"ncclCommGetAsyncError", &nccl->async_error},
        {"ncclGroupStart", &nccl->group_start},
        {"ncclGroupEnd", &nccl->group_end},
        {"ncclAllReduce", &nccl->all_reduce},
        {"ncclAllGather", &nccl->all_gather},
        {"ncclReduceScatter", &nccl->reduce_scatter},
        {"ncclBroadcast", &nccl->broadcast},
        {"ncclSend", &nccl->send},
        {"ncclRecv", &nccl->receive},
    };
    void *library = NULL;
    if (library_open_nvidia(SONAME, &library, error) != STATUS_OK) {
        error_prefix(error, "install NCCL, or add its folder to LD_LIBRARY_PATH");
        return STATUS_MISSING;
    }
    for (size_t index = 0; index < COUNT_OF(symbols); index++) {
        if (!library_find(library, symbols[index].name, symbols[index].function)) {
            return FAIL(error, STATUS_MISSING, SONAME " lacks %s; NCCL 2.7 or later is needed",
                        symbols[index].name);
        }
    }
    library_find(library, "ncclGetLastError", &nccl->last_error);
    return STATUS_OK;
}

enum status nccl_check(const struct nccl *nccl, int outcome, const char *action,
                       struct error *error)
{
    if (outcome == 0) {
        return STATUS_OK;
    }
    const char *detail = nccl->last_error != NULL ? nccl->last_error(NULL) : "";
    return FAIL(error, STATUS_DEVICE, "NCCL cannot %s: %s%s%s", action, nccl->error_string(outcome),
                *detail != '\0' ? ": " : "", detail);
}

enum status nccl_check_links(const struct nccl *nccl, void *handle, struct error *error)
{
    int outcome = 0;
    TRY(nccl_check(nccl, nccl->async_error(handle, &outcome), "tell the state of its links",
                   error));
    return nccl_check(nccl, outcome == NCCL_IN_PROGRESS ? 0 : outcome, "finish a collective",
                      error);
}
