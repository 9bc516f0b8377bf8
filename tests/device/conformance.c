/* `conformance BACKEND [GROUP...]` runs every operation of a back end against a plain reference.
 * BACKEND is cpu, cuda, or cpu:SET for the kernels of one instruction set.
 *
 * Each group has a process of its own, and a new one after any case that faults, crashes or hangs,
 * so that one run shows everything that is wrong. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "device/cpu/cpu.h"
#include "device/rig.h"

static const struct group {
    const char *name;
    int (*run)(struct rig *rig);
} groups[] = {
    {"runtime", run_runtime_tests},
    {"matmul", run_matmul_tests},
    {"diagnostic", run_diagnostic_tests},
    {"training_matmul", run_training_matmul_tests},
    {"epilogue", run_epilogue_tests},
    {"tensor", run_tensor_tests},
    {"norm", run_norm_tests},
    {"rotary", run_rotary_tests},
    {"swiglu", run_swiglu_tests},
    {"cross_entropy", run_cross_entropy_tests},
    {"fused_product", run_fused_product_tests},
    {"attention", run_attention_tests},
    {"optimizer", run_optimizer_tests},
    {"elementary", run_elementary_tests},
    {"plain", run_plain_tests},
    {"dropout", run_dropout_tests},
    {"sublayer", run_sublayer_tests},
    {"layer_norm", run_layer_norm_tests},
    {"best_logits", run_best_logits_tests},
    {"paged", run_paged_tests},
    {"fp8", run_fp8_tests},
    {"sample", run_sample_tests},
    {"sentence_attention", run_sentence_attention_tests},
};

enum {
    MOST_PROCESSES = 20, /* for one group */
};

static enum status find_backend(const char *name, const struct backend **backend,
                                struct error *error)
{
    if (string_starts_with(name, "cpu:")) {
        *backend = cpu_backend_for(name + strlen("cpu:"));
        return *backend != NULL ? STATUS_OK
                                : FAIL(error, STATUS_MISSING, "this processor lacks that set");
    }
    int count = 0;
    TRY(backend_load(name, backend, error));
    return (*backend)->runtime->count(&count, error);
}

static enum status rig_open(struct rig *rig, struct error *error)
{
    const struct runtime_ops *runtime = rig->backend->runtime;
    TRY(device_open(rig->backend, &(struct device_request){0}, &rig->device, error));
    TRY(runtime->stream_create(rig->device, &rig->stream, error));
    rig->second_stream = rig->stream;
    if (rig->device->facts.thread_count == 0) {
        return STATUS_OK;
    }
    struct device *other = NULL;
    TRY(device_open(rig->backend, &(struct device_request){0}, &other, error));
    other->facts.thread_count = rig->device->facts.thread_count > 2 ? 1 : 7;
    return runtime->stream_create(other, &rig->second_stream, error);
}

static void close_stream(struct stream *stream)
{
    struct device *device = stream->device;
    device->runtime.stream_destroy(stream);
    device_close(device);
}

static int run_group_here(const char *backend, const struct group *group, struct progress *progress)
{
    struct rig rig = {.progress = progress};
    struct error error;
    if (find_backend(backend, &rig.backend, &error) != STATUS_OK) {
        printf("SKIPPED: no %s device: %s\n", backend, error.message);
        return EXIT_SKIPPED;
    }
    if (rig_open(&rig, &error) != STATUS_OK) {
        printf("%s\n", error.message);
        return EXIT_FAILURE;
    }
    int failures = group->run(&rig);
    if (rig.second_stream != rig.stream) {
        close_stream(rig.second_stream);
    }
    close_stream(rig.stream);
    return failures > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_group(const char *backend, const struct group *group, struct progress *progress)
{
    *progress = (struct progress){0};
    for (int attempt = 0; attempt < MOST_PROCESSES; attempt++) {
        size_t resumed_after = progress->case_number;
        pid_t child = fork();
        if (child == 0) {
            exit(run_group_here(backend, group, progress));
        }
        int outcome = 0;
        if (child < 0 || waitpid(child, &outcome, 0) < 0) {
            perror("cannot run a group");
            break;
        }
        if (WIFSIGNALED(outcome)) {
            printf("FAILED %s\n    %s\n", progress->description, strsignal(WTERMSIG(outcome)));
        } else if (WEXITSTATUS(outcome) != EXIT_FAULTED) {
            return attempt == 0 ? WEXITSTATUS(outcome) : EXIT_FAILURE;
        }
        if (progress->case_number == resumed_after) {
            break;
        }
    }
    printf("The rest of %s was not run.\n", group->name);
    return EXIT_FAILURE;
}

int main(int argument_count, char **arguments)
{
    const char *backend = argument_count > 1 ? arguments[1] : "cpu";
    struct progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED) {
        perror("cannot share memory");
        return EXIT_FAILURE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    int chosen_count = 0;
    bool has_failed[COUNT_OF(groups)] = {false};
    for (size_t index = 0; index < COUNT_OF(groups); index++) {
        bool is_chosen = argument_count <= 2;
        for (int argument = 2; argument < argument_count; argument++) {
            is_chosen |= string_equal(arguments[argument], groups[index].name);
        }
        int outcome = is_chosen ? run_group(backend, &groups[index], progress) : EXIT_SUCCESS;
        if (outcome == EXIT_SKIPPED && chosen_count == 0) {
            return EXIT_SKIPPED;
        }
        chosen_count += is_chosen;
        has_failed[index] = outcome != EXIT_SUCCESS;
    }
    int status = EXIT_SUCCESS;
    for (size_t index = 0; index < COUNT_OF(groups); index++) {
        if (has_failed[index]) {
            printf("FAILED group: %s\n", groups[index].name);
            status = EXIT_FAILURE;
        }
    }
    if (chosen_count < argument_count - 2) {
        printf("A group that was named does not exist.\n");
        status = EXIT_FAILURE;
    }
    return status;
}
