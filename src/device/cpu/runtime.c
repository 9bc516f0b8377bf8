/* Every operation runs to its end on the calling thread's OpenMP team, so a stream holds no queue
 * and an event is just the time at which it was recorded. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "device/cpu/cpu.h"
#include "device/cpu/fp8.h"
#include "device/cpu/processor.h"

#define HUGE_PAGE_BYTES (2 * MIB)

struct cpu_stream {
    struct stream stream;
    char *scratch; /* CPU_SCRATCH_BYTES for each thread; pages cost nothing until they are used */
    size_t scratch_bytes;
};

struct event {
    double time_s;
};

static enum status count_devices(int *count, struct error *error)
{
    (void)error;
    *count = 1;
    return STATUS_OK;
}

static int share_count(const struct device_request *request)
{
    return request->cpu_shares > 0 ? request->cpu_shares : 1;
}

static enum status describe(const struct device_request *request, struct device_facts *facts,
                            struct error *error)
{
    (void)error;
    processor_describe(share_count(request), facts);
    return STATUS_OK;
}

static enum status open_device(struct device *device, struct error *error)
{
    (void)device;
    (void)error;
    return STATUS_OK;
}

static void close_device(struct device *device)
{
    (void)device;
}

static enum status free_memory(struct device *device, size_t *size_bytes, struct error *error)
{
    (void)error;
    *size_bytes = processor_free_memory_bytes() / (size_t)share_count(&device->request);
    return STATUS_OK;
}

static enum status allocate(struct device *device, enum memory_place place, size_t size_bytes,
                            void **pointer, struct error *error)
{
    (void)place;
    /* Linux grants more than it has, and kills the process that touches it. */
    bool is_large = size_bytes >= HUGE_PAGE_BYTES;
    bool fits = !is_large || size_bytes <= processor_free_memory_bytes();
    if (!fits || posix_memalign(pointer, is_large ? HUGE_PAGE_BYTES : 256, size_bytes) != 0) {
        return FAIL(error, STATUS_NO_MEMORY, "cannot allocate %zu MiB on %s", size_bytes / MIB,
                    device->facts.name);
    }
    if (is_large) {
        madvise(*pointer, size_bytes, MADV_HUGEPAGE); /* only a hint */
    }
    return STATUS_OK;
}

static void release(struct device *device, enum memory_place place, void *pointer)
{
    (void)device;
    (void)place;
    free(pointer);
}

static enum status connect_peer(struct device *device, struct device *peer, struct error *error)
{
    (void)device;
    (void)peer;
    (void)error;
    return STATUS_OK;
}

static enum status stream_create(struct device *device, struct stream **stream, struct error *error)
{
    size_t scratch_bytes = (size_t)device->facts.thread_count * CPU_SCRATCH_BYTES;
    void *scratch = mmap(NULL, scratch_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (scratch == MAP_FAILED) {
        return FAIL_ERRNO(error, STATUS_NO_MEMORY, "cannot map %zu MiB of scratch for %d threads",
                          scratch_bytes / MIB, device->facts.thread_count);
    }
    struct cpu_stream *created = memory_allocate(1, sizeof *created);
    *created = (struct cpu_stream){{.device = device}, scratch, scratch_bytes};
    *stream = &created->stream;
    return STATUS_OK;
}

static void stream_destroy(struct stream *stream)
{
    struct cpu_stream *cpu = (struct cpu_stream *)stream;
    if (cpu != NULL) {
        munmap(cpu->scratch, cpu->scratch_bytes);
        free(cpu);
    }
}

void *cpu_scratch(const struct stream *stream, int thread)
{
    return ((const struct cpu_stream *)stream)->scratch + (size_t)thread * CPU_SCRATCH_BYTES;
}

static enum status synchronize(struct stream *stream, struct error *error)
{
    (void)stream;
    (void)error;
    return STATUS_OK;
}

static enum status copy(struct stream *stream, const struct copy_args *args, struct error *error)
{
    (void)error;
    int threads = args->size_bytes >= MIB ? stream->device->facts.thread_count : 1;
    size_t slice = args->size_bytes / (size_t)threads;
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; thread++) {
        size_t start = slice * (size_t)thread;
        size_t size = thread == threads - 1 ? args->size_bytes - start : slice;
        memcpy((char *)args->target + start, (const char *)args->source + start, size);
    }
    return STATUS_OK;
}

static enum status event_create(struct device *device, struct event **event, struct error *error)
{
    (void)device;
    (void)error;
    *event = memory_allocate(1, sizeof **event);
    return STATUS_OK;
}

static void event_destroy(struct event *event)
{
    free(event);
}

static enum status event_record(struct stream *stream, struct event *event, struct error *error)
{
    (void)stream;
    (void)error;
    event->time_s = clock_now_s();
    return STATUS_OK;
}

static enum status event_await(struct stream *stream, struct event *event, struct error *error)
{
    (void)stream;
    (void)event;
    (void)error;
    return STATUS_OK;
}

static enum status event_elapsed(struct event *start, struct event *end, double *seconds,
                                 struct error *error)
{
    (void)error;
    *seconds = end->time_s - start->time_s;
    return STATUS_OK;
}

static size_t libraries(struct backend_library found[BACKEND_MOST_LIBRARIES])
{
    found[0] = cpu_matmul_library();
    return 1;
}

static const struct runtime_ops runtime = {
    .count = count_devices,
    .describe = describe,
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
};

#define VARIANT_FOR(set, floats)                                                                   \
    {                                                                                              \
        .backend = {.version = BACKEND_VERSION,                                                    \
                    .name = "cpu",                                                                 \
                    .kind = "cpu",                                                                 \
                    .libraries = libraries,                                                        \
                    .runtime = &runtime,                                                           \
                    .matmul = &cpu_matmul_ops,                                                     \
                    .diagnostic = &cpu_diagnostic_ops,                                             \
                    .collective = &cpu_collective_ops,                                             \
                    .tensor = &cpu_tensor_ops_##set,                                               \
                    .layer = &cpu_layer_ops_##set,                                                 \
                    .attention = &cpu_attention_ops_##set,                                         \
                    .elementary = &cpu_elementary_ops_##set,                                       \
                    .optimizer = &cpu_optimizer_ops_##set,                                         \
                    .sublayer = &cpu_sublayer_ops_##set,                                           \
                    .inference = &cpu_inference_ops_##set,                                         \
                    .fp8 = &cpu_fp8_ops},                                                          \
        .instruction_set = #set, .multiply_widened = cpu_multiply_widened_##set,                   \
        .multiply_floats = (floats), .finish_product = cpu_finish_product_##set,                   \
    }

/* A processor that runs one of these runs those before it. */
static const struct cpu_variant variants[] = {
    VARIANT_FOR(portable, NULL),
#if defined(__x86_64__)
    VARIANT_FOR(avx2, cpu_multiply_floats_avx2),
    VARIANT_FOR(avx512, NULL),
#endif
};

static size_t count_runnable_variants(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") ? 3 : 2;
    }
#endif
    return 1;
}

const struct backend *cpu_backend(void)
{
    return &variants[count_runnable_variants() - 1].backend;
}

const struct backend *cpu_backend_for(const char *instruction_set)
{
    for (size_t index = 0; index < count_runnable_variants(); index++) {
        if (string_equal(variants[index].instruction_set, instruction_set)) {
            return &variants[index].backend;
        }
    }
    return NULL;
}
