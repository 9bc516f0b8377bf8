#include <stdlib.h>

#include "base/memory.h"
#include "device/cuda/cublas.h"
#include "device/cuda/cuda_backend.h"
#include "device/cuda/driver.h"

/* NVTX is headers alone, and the smallest installations of the toolkit leave them out. */
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define HAS_NVTX
#endif

enum status cuda_check(cudaError_t outcome, const char *action, struct error *error)
{
    if (outcome == cudaSuccess) {
        return STATUS_OK;
    }
    cudaGetLastError(); /* or the next kernel launch would report it again */
    struct text advice = {0};
    cuda_driver_advise(outcome, &advice);
    error_format(error, "CUDA cannot %s: %s (%s)%s%s", action, cudaGetErrorString(outcome),
                 cudaGetErrorName(outcome), advice.length > 0 ? "; " : "", text_string(&advice));
    text_destroy(&advice);
    return outcome == cudaErrorMemoryAllocation ? STATUS_NO_MEMORY : STATUS_DEVICE;
}

enum status cuda_select(const struct device *device, struct error *error)
{
    return cuda_check(cudaSetDevice(device->request.ordinal), "open the GPU", error);
}

static cudaStream_t handle_of(struct stream *stream)
{
    return ((struct cuda_stream *)stream)->handle;
}

static enum status count_devices(int *count, struct error *error)
{
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (driver == 0) {
        return FAIL(
            error, STATUS_MISSING,
            "the NVIDIA driver's libcuda.so.1 is not installed, or the toolkit's stub hides it");
    }
    cudaError_t outcome = cudaGetDeviceCount(count);
    return cuda_check(outcome, "list the GPUs", error) == STATUS_OK ? STATUS_OK : STATUS_MISSING;
}

static enum status open_device(struct device *device, struct error *error)
{
    TRY(cuda_select(device, error));
    device->state = memory_allocate(1, sizeof(struct cuda_device));
    return STATUS_OK;
}

static void close_device(struct device *device)
{
    struct cuda_device *state = device->state;
    cudaSetDevice(device->request.ordinal);
    cublas_destroy(state->cublas);
    free(state);
}

static enum status free_memory(struct device *device, size_t *size_bytes, struct error *error)
{
    size_t total = 0;
    TRY(cuda_select(device, error));
    return cuda_check(cudaMemGetInfo(size_bytes, &total), "read the free memory", error);
}

static enum status allocate(struct device *device, enum memory_place place, size_t size_bytes,
                            void **pointer, struct error *error)
{
    TRY(cuda_select(device, error));
    if (place == MEMORY_HOST) {
        return cuda_check(cudaHostAlloc(pointer, size_bytes, cudaHostAllocPortable),
                          "allocate pinned host memory", error);
    }
    return cuda_check(cudaMalloc(pointer, size_bytes), "allocate device memory", error);
}

static void release(struct device *device, enum memory_place place, void *pointer)
{
    cudaSetDevice(device->request.ordinal);
    if (place == MEMORY_HOST) {
        cudaFreeHost(pointer);
    } else {
        cudaFree(pointer);
    }
}

static enum status connect_peer(struct device *device, struct device *peer, struct error *error)
{
    int is_possible = 0;
    TRY(cuda_select(device, error));
    TRY(cuda_check(
        cudaDeviceCanAccessPeer(&is_possible, device->request.ordinal, peer->request.ordinal),
        "ask about peer access", error));
    if (!is_possible) {
        return FAIL(error, STATUS_UNSUPPORTED, "no peer access: copies go by the host");
    }
    cudaError_t outcome = cudaDeviceEnablePeerAccess(peer->request.ordinal, 0);
    enum status status = cuda_check(outcome, "enable peer access", error);
    if (outcome == cudaErrorTooManyPeers) {
        return STATUS_UNSUPPORTED; /* without NVSwitch a GPU has at most eight */
    }
    return outcome == cudaErrorPeerAccessAlreadyEnabled ? STATUS_OK : status;
}

static void stream_destroy(struct stream *stream)
{
    struct cuda_stream *cuda = (struct cuda_stream *)stream;
    cudaSetDevice(stream->device->request.ordinal);
    if (cuda->handle != NULL) {
        cudaStreamDestroy(cuda->handle);
    }
    cudaFree(cuda->workspace);
    cudaFree(cuda->tickets);
    free(cuda);
}

static enum status stream_prepare(struct cuda_stream *cuda, struct error *error)
{
    struct device *device = cuda->base.device;
    size_t ticket_bytes = CUDA_TICKET_COUNT * sizeof *cuda->tickets;
    void *tickets = NULL;
    TRY(allocate(device, MEMORY_DEVICE, CUDA_WORKSPACE_BYTES, &cuda->workspace, error));
    TRY(allocate(device, MEMORY_DEVICE, ticket_bytes, &tickets, error));
    cuda->tickets = tickets;
    int major = 0;
    TRY(cuda_check(
        cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device->request.ordinal),
        "describe the GPU", error));
    cuda->chains_kernels = major >= 9 && CUDART_VERSION >= 12030; /* when graphs learned to */
    TRY(cuda_check(cudaStreamCreateWithFlags(&cuda->handle, cudaStreamNonBlocking),
                   "create a stream", error));
    return cuda_check(cudaMemsetAsync(tickets, 0, ticket_bytes, cuda->handle), "clear memory",
                      error);
}

static enum status stream_create(struct device *device, struct stream **stream, struct error *error)
{
    struct cuda_stream *cuda = memory_allocate(1, sizeof *cuda);
    cuda->base.device = device;
    enum status status = stream_prepare(cuda, error);
    if (status != STATUS_OK) {
        stream_destroy(&cuda->base);
        return status;
    }
    *stream = &cuda->base;
    return STATUS_OK;
}

static enum status synchronize(struct stream *stream, struct error *error)
{
    TRY(cuda_select(stream->device, error));
    return cuda_check(cudaStreamSynchronize(handle_of(stream)), "finish its work", error);
}

static enum status copy(struct stream *stream, const struct copy_args *args, struct error *error)
{
    TRY(cuda_select(stream->device, error));
    return cuda_check(cudaMemcpyAsync(args->target, args->source, args->size_bytes,
                                      cudaMemcpyDefault, handle_of(stream)),
                      "copy", error);
}

static enum status event_create(struct device *device, struct event **event, struct error *error)
{
    cudaEvent_t handle = NULL;
    TRY(cuda_select(device, error));
    TRY(cuda_check(cudaEventCreate(&handle), "create an event", error));
    *event = (struct event *)handle;
    return STATUS_OK;
}

static void event_destroy(struct event *event)
{
    cudaEventDestroy((cudaEvent_t)event);
}

static enum status event_record(struct stream *stream, struct event *event, struct error *error)
{
    TRY(cuda_select(stream->device, error));
    return cuda_check(cudaEventRecord((cudaEvent_t)event, handle_of(stream)), "record an event",
                      error);
}

static enum status event_await(struct stream *stream, struct event *event, struct error *error)
{
    TRY(cuda_select(stream->device, error));
    return cuda_check(cudaStreamWaitEvent(handle_of(stream), (cudaEvent_t)event, 0),
                      "wait for an event", error);
}

static enum status event_elapsed(struct event *start, struct event *end, double *seconds,
                                 struct error *error)
{
    float milliseconds = 0;
    TRY(cuda_check(cudaEventSynchronize((cudaEvent_t)end), "finish its work", error));
    TRY(cuda_check(cudaEventElapsedTime(&milliseconds, (cudaEvent_t)start, (cudaEvent_t)end),
                   "time its work", error));
    *seconds = 1e-3 * milliseconds;
    return STATUS_OK;
}

static enum status graph_begin(struct stream *stream, struct error *error)
{
    TRY(cuda_select(stream->device, error));
    return cuda_check(cudaStreamBeginCapture(handle_of(stream), cudaStreamCaptureModeThreadLocal),
                      "begin a graph", error);
}

static enum status graph_end(struct stream *stream, struct graph **graph, struct error *error)
{
    cudaGraph_t captured = NULL;
    cudaGraphExec_t executable = NULL;
    TRY(cuda_check(cudaStreamEndCapture(handle_of(stream), &captured), "capture a graph", error));
    cudaError_t outcome = cudaGraphInstantiate(&executable, captured, 0);
    cudaGraphDestroy(captured);
    *graph = (struct graph *)executable;
    return cuda_check(outcome, "instantiate a graph", error);
}

static enum status graph_launch(struct stream *stream, struct graph *graph, struct error *error)
{
    TRY(cuda_select(stream->device, error));
    return cuda_check(cudaGraphLaunch((cudaGraphExec_t)graph, handle_of(stream)), "launch a graph",
                      error);
}

static void graph_destroy(struct graph *graph)
{
    cudaGraphExecDestroy((cudaGraphExec_t)graph);
}

#ifdef HAS_NVTX
static void range_push(const char *name)
{
    nvtxRangePushA(name);
}

static void range_pop(void)
{
    nvtxRangePop();
}
#endif

const struct runtime_ops cuda_runtime_ops = {
    .count = count_devices,
    .describe = cuda_describe,
    .open = open_device,
    .close = close_device,
    .free_memory = free_memory,
    .allocate = allocate,
    .release = release,
    .connect = connect_peer,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .synchronize = synchronize,
    .copy = copy,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_await = event_await,
    .event_elapsed = event_elapsed,
    .graph_begin = graph_begin,
    .graph_end = graph_end,
    .graph_launch = graph_launch,
    .graph_destroy = graph_destroy,
#ifdef HAS_NVTX
    .range_push = range_push,
    .range_pop = range_pop,
#endif
};
