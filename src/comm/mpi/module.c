/* The module's one entry symbol, and messages between ranks. A channel is an MPI tag. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "comm/mpi/mpi_module.h"

/* A message on its way. Its bytes must last until MPI is done with them. */
struct parcel {
    MPI_Request request;
    void *bytes;
};

struct post {
    MPI_Comm messages; /* a copy of the world, which keeps them apart from collectives */
    pthread_mutex_t lock;
    struct parcel *parcels;
    size_t parcel_count;
    uint64_t *sent_counts; /* to each rank */
    uint64_t received_count;
};

enum status mpi_check(int outcome, const char *action, struct error *error)
{
    if (outcome == MPI_SUCCESS) {
        return STATUS_OK;
    }
    char reason[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(outcome, reason, &length);
    return FAIL(error, STATUS_DEVICE, "MPI cannot %s: %s", action, reason);
}

static void name_library(struct ranks *ranks)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(version, &length);
    snprintf(ranks->library, sizeof ranks->library, "%.*s", (int)strcspn(version, ",\n"), version);
}

/* Open MPI 4 prints a warning by asking its daemon, and does nothing else until that answers. When
 * a rank dies there are warnings, and the daemon is asleep between SIGCONT and SIGKILL, so nobody
 * could find out which rank it was. The warnings of start-up are useful, and have been printed. */
static void silence_open_mpi(void)
{
    bool *is_quiet = dlsym(RTLD_DEFAULT, "orte_execute_quiet");
    if (is_quiet != NULL) {
        *is_quiet = true;
    }
}

static enum status start(struct ranks *ranks, struct error *error)
{
    int granted = 0;
    name_library(ranks);
    TRY(mpi_check(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &granted), "start", error));
    if (granted < MPI_THREAD_MULTIPLE) {
        return FAIL(error, STATUS_MISSING, "%s was built without MPI_THREAD_MULTIPLE",
                    ranks->library);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &ranks->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks->count);
    struct post *post = memory_allocate(1, sizeof *post);
    pthread_mutex_init(&post->lock, NULL);
    post->sent_counts = memory_allocate((size_t)ranks->count, sizeof *post->sent_counts);
    ranks->state = post;
    TRY(mpi_check(MPI_Comm_dup(MPI_COMM_WORLD, &post->messages), "reach every rank", error));
    silence_open_mpi();
    return STATUS_OK;
}

/* Returns whether any parcel is still on its way. */
static bool drop_delivered(struct post *post)
{
    pthread_mutex_lock(&post->lock);
    size_t kept = 0;
    for (size_t index = 0; index < post->parcel_count; index++) {
        int is_done = 0;
        int outcome = MPI_Test(&post->parcels[index].request, &is_done, MPI_STATUS_IGNORE);
        if (is_done || outcome != MPI_SUCCESS) {
            free(post->parcels[index].bytes);
        } else {
            post->parcels[kept++] = post->parcels[index];
        }
    }
    post->parcel_count = kept;
    pthread_mutex_unlock(&post->lock);
    return kept > 0;
}

/* A message that cannot be sent is dropped: its rank is lost, which its silence shows. */
static void send(struct ranks *ranks, int target, int channel, const void *bytes, size_t size)
{
    struct post *post = ranks->state;
    struct parcel parcel = {.bytes = memory_allocate(size + 1, 1)};
    memcpy(parcel.bytes, bytes, size);
    pthread_mutex_lock(&post->lock);
    APPEND(post->parcels, post->parcel_count, parcel);
    MPI_Request *request = &post->parcels[post->parcel_count - 1].request;
    if (MPI_Isend(parcel.bytes, (int)size, MPI_BYTE, target, channel, post->messages, request) !=
        MPI_SUCCESS) {
        *request = MPI_REQUEST_NULL;
    } else {
        post->sent_counts[target]++;
    }
    pthread_mutex_unlock(&post->lock);
} /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): drop_delivered completes the request */

static bool receive(struct ranks *ranks, int channel, int *source, struct text *message)
{
    struct post *post = ranks->state;
    int has_arrived = 0;
    MPI_Message handle;
    MPI_Status envelope;
    if (MPI_Improbe(MPI_ANY_SOURCE, channel, post->messages, &has_arrived, &handle, &envelope) !=
            MPI_SUCCESS ||
        !has_arrived) {
        drop_delivered(post);
        return false;
    }
    pthread_mutex_lock(&post->lock);
    post->received_count++;
    pthread_mutex_unlock(&post->lock);
    int size = 0;
    MPI_Get_count(&envelope, MPI_BYTE, &size);
    char *bytes = memory_allocate((size_t)size + 1, 1);
    if (MPI_Mrecv(bytes, size, MPI_BYTE, &handle, MPI_STATUS_IGNORE) != MPI_SUCCESS) {
        free(bytes);
        return false;
    }
    *source = envelope.MPI_SOURCE;
    *message = (struct text){bytes, (size_t)size, (size_t)size + 1};
    return true;
}

/* MPI may not end with a message unread, such as a last pulse. UCX would say so on standard output,
 * after the result that --json printed there. */
static void read_the_rest(struct ranks *ranks)
{
    struct post *post = ranks->state;
    uint64_t due_count = 0;
    MPI_Reduce_scatter_block(post->sent_counts, &due_count, 1, MPI_UINT64_T, MPI_SUM,
                             post->messages);
    while (post->received_count < due_count) {
        int source = 0;
        struct text message = {0};
        receive(ranks, MPI_ANY_TAG, &source, &message);
        free(message.data);
    }
}

static void finish(struct ranks *ranks)
{
    struct post *post = ranks->state;
    read_the_rest(ranks);
    while (drop_delivered(post)) {
    }
    MPI_Comm_free(&post->messages);
    free(post->parcels);
    free(post->sent_counts);
    free(post);
    MPI_Finalize();
}

static void abort_job(struct ranks *ranks, int exit_status)
{
    (void)ranks;
    MPI_Abort(MPI_COMM_WORLD, exit_status);
}

__attribute__((visibility("default"))) ranks_entry assay_ranks;

const struct rank_ops *assay_ranks(void)
{
    static const struct rank_ops ops = {RANKS_VERSION, start,   finish,  abort_job,
                                        send,          receive, mpi_join};
    return &ops;
}
