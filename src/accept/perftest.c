#include "accept/perftest.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "probe/nccl_settings.h"
#include "probe/pci.h"
#include "probe/perftest_log.h"

enum {
    EXIT_NOT_FOUND = 127,
    QUOTED_LINES = 4, /* it gives a cause, and then a line for each function that gives up */
};

#define POLL_S 0.01
#define RETRY_S 0.1
#define START_UP_S 20.0
#define SLOW_BYTES_PER_S 1e9

/* perftest has no write latency from a GPU's memory: it would have to poll that memory. */
const struct perftest_test perftest_tests[] = {
    {"ib_write_bw", "rdma.write.bandwidth", false, false, MIB},
    {"ib_read_bw", "rdma.read.bandwidth", false, false, MIB},
    {"ib_write_lat", "rdma.write.latency", true, false, 2},
    {"ib_read_lat", "rdma.read.latency", true, false, 2},
    {"ib_write_bw", "rdma.write.bandwidth", false, true, MIB},
    {"ib_read_bw", "rdma.read.bandwidth", false, true, MIB},
    {"ib_read_lat", "rdma.read.latency", true, true, 2},
    {0},
};

/* posix_spawn cannot make a child die with its parent, and a server that outlived a killed run
 * would hold its TCP port for ever. Memory is placed on the NUMA node of the `cpus`. */
static enum status start(struct strings *words, const cpu_set_t *cpus,
                         struct perftest_process *process, struct error *error)
{
    char **arguments = memory_allocate(words->count + 1, sizeof *arguments);
    memcpy(arguments, words->items, words->count * sizeof *arguments);
    process->output = memfd_create("perftest", MFD_CLOEXEC);
    process->errors = memfd_create("perftest", MFD_CLOEXEC);
    process->pid = process->output >= 0 && process->errors >= 0 ? fork() : -1;
    if (process->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (cpus != NULL) {
            sched_setaffinity(0, sizeof *cpus, cpus);
        }
        dup2(process->output, STDOUT_FILENO);
        dup2(process->errors, STDERR_FILENO);
        execvp(arguments[0], arguments);
        _exit(EXIT_NOT_FOUND);
    }
    free(arguments);
    if (process->pid < 0) {
        enum status status = FAIL_ERRNO(error, STATUS_SYSTEM, "cannot start %s", words->items[0]);
        close(process->output);
        close(process->errors);
        return status;
    }
    return STATUS_OK;
}

static void take_file(int descriptor, struct text *output)
{
    struct text contents = {0};
    struct error ignored;
    file_read(path_format("/proc/self/fd/%d", descriptor).text, 16 * MIB, &contents, &ignored);
    text_append(output, text_string(&contents));
    text_destroy(&contents);
    close(descriptor);
}

/* Returns the exit status, or -1 if it had to be killed or died of a signal. Its errors go last:
 * in one file they would come before the banner, which stays in a buffer until it exits. */
static int finish(struct perftest_process *process, double patience_s, struct text *output)
{
    double give_up_s = clock_now_s() + patience_s;
    int status = 0;
    while (waitpid(process->pid, &status, WNOHANG) == 0) {
        if (clock_now_s() > give_up_s) {
            kill(process->pid, SIGKILL);
        }
        clock_sleep_s(POLL_S);
    }
    take_file(process->output, output);
    take_file(process->errors, output);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static enum status read_help(const char *program, struct text *help, struct error *error)
{
    struct strings words = {0};
    struct perftest_process process;
    strings_add(&words, program);
    strings_add(&words, "--help");
    enum status status = start(&words, NULL, &process, error);
    strings_destroy(&words);
    if (status == STATUS_OK && finish(&process, START_UP_S, help) == EXIT_NOT_FOUND) {
        status = FAIL(error, STATUS_MISSING,
                      "%s is not on the PATH; install perftest, or use --skip rdma", program);
    }
    return status;
}

static bool help_offers(const char *program, const char *flag)
{
    struct text help = {0};
    struct error ignored;
    read_help(program, &help, &ignored);
    bool is_offered = strstr(text_string(&help), flag) != NULL;
    text_destroy(&help);
    return is_offered;
}

enum status perftest_probe(const struct perftest_test *test, struct error *error)
{
    struct text help = {0};
    enum status status = read_help(test->program, &help, error);
    if (status == STATUS_OK && test->uses_gpu_memory &&
        strstr(text_string(&help), "--use_cuda") == NULL) {
        status = FAIL(error, STATUS_UNSUPPORTED, "%s was built without CUDA", test->program);
    }
    text_destroy(&help);
    return status;
}

static bool has_peer_memory_module(const char *root)
{
    return file_is_folder(path_format("%s/sys/module/nvidia_peermem", root).text) ||
           file_is_folder(path_format("%s/sys/module/nv_peer_mem", root).text);
}

static struct strings command_for(const struct perftest_end *end)
{
    const struct perftest_test *test = end->test;
    struct text line = {0};
    text_format(&line, "%s -d %s -i %d -p %d -s %zu -n %zu -F", test->program, end->port->device,
                end->port->number, end->tcp_port, test->size_bytes, end->message_count);
    text_append(&line, test->is_latency ? "" : " --report_gbits");
    uint64_t gid_index = 0;
    if (number_parse_unsigned(nccl_setting(end->sysroot, "NCCL_IB_GID_INDEX").text, &gid_index)) {
        text_format(&line, " -x %zu", (size_t)gid_index);
    }
    if (test->uses_gpu_memory) {
        text_format(&line, " --use_cuda=%d", end->gpu_ordinal);
        if (!has_peer_memory_module(end->sysroot) &&
            help_offers(test->program, "--use_cuda_dmabuf")) {
            text_append(&line, " --use_cuda_dmabuf");
        }
    }
    text_format(&line, " %s", end->server != NULL ? end->server : "");
    struct strings words = {0};
    strings_split(&words, text_string(&line), " ");
    printf("$ %s\n", text_string(&line));
    fflush(stdout);
    text_destroy(&line);
    return words;
}

static enum status start_end(const struct perftest_end *end, struct perftest_process *process,
                             struct error *error)
{
    cpu_set_t near;
    bool is_placed = pci_local_cpus(end->sysroot, end->port->pci_address, &near);
    struct strings words = command_for(end);
    enum status status = start(&words, is_placed ? &near : NULL, process, error);
    strings_destroy(&words);
    return status;
}

static enum status explain_exit(int exit_status, const struct text *output, struct error *error)
{
    if (exit_status == 0) {
        return STATUS_OK;
    }
    struct strings lines = {0};
    strings_split(&lines, text_string(output), "\n");
    size_t first = lines.count;
    while (first > 0 && lines.count - first < QUOTED_LINES &&
           !string_starts_with(lines.items[first - 1], "-----")) {
        first--;
    }
    struct text last = {0};
    for (size_t index = first; index < lines.count; index++) {
        text_separate(&last, " / ");
        text_append(&last, lines.items[index]);
    }
    error_format(error, "perftest %s, saying last: %s", exit_status < 0 ? "hung or died" : "failed",
                 last.length > 0 ? last.data : "nothing");
    text_destroy(&last);
    strings_destroy(&lines);
    return STATUS_DEVICE;
}

static void log_and_destroy(struct text *output)
{
    fputs(text_string(output), stdout);
    fflush(stdout);
    text_destroy(output);
}

static enum status read_average(const struct text *output, double *average, struct error *error)
{
    struct perftest_log log = {0};
    struct strings lines = {0};
    strings_split(&lines, text_string(output), "\n");
    for (size_t index = 0; index < lines.count; index++) {
        perftest_log_add_line(&log, lines.items[index], index + 1);
    }
    const struct perftest_run *run = log.run_count > 0 ? &log.runs[0] : NULL;
    const char *problem = run != NULL ? perftest_run_problem(run) : "it printed no table";
    enum status status = STATUS_OK;
    if (run == NULL || problem != NULL) {
        status = FAIL(error, STATUS_DEVICE, "perftest gave no figure: %s", problem);
    } else {
        *average = run->rows[run->row_count - 1].cells[PERFTEST_AVERAGE];
    }
    strings_destroy(&lines);
    perftest_log_destroy(&log);
    return status;
}

double perftest_patience_s(const struct perftest_end *end)
{
    return START_UP_S + (double)(end->message_count * end->test->size_bytes) / SLOW_BYTES_PER_S;
}

enum status perftest_start_server(const struct perftest_end *end, struct perftest_process *server,
                                  struct error *error)
{
    return start_end(end, server, error);
}

enum status perftest_stop_server(struct perftest_process *server, double patience_s,
                                 struct error *error)
{
    struct text output = {0};
    enum status status = explain_exit(finish(server, patience_s, &output), &output, error);
    log_and_destroy(&output);
    return status;
}

enum status perftest_run_client(const struct perftest_end *end, double *average,
                                struct error *error)
{
    double give_up_s = clock_now_s() + START_UP_S / 2;
    struct text output = {0};
    int exit_status = 0;
    do {
        struct perftest_process client;
        text_destroy(&output);
        clock_sleep_s(RETRY_S);
        TRY(start_end(end, &client, error));
        exit_status = finish(&client, perftest_patience_s(end), &output);
    } while (strstr(text_string(&output), "Couldn't connect to") != NULL &&
             clock_now_s() < give_up_s);
    enum status status = explain_exit(exit_status, &output, error);
    if (status == STATUS_OK) {
        status = read_average(&output, average, error);
    }
    log_and_destroy(&output);
    return status;
}
