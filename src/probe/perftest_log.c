#include "probe/perftest_log.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"

#define COPY_TEXT(field, string)                                                                   \
    snprintf((field), sizeof(field), "%.*s", (int)sizeof(field) - 1, (string))

static const struct {
    const char *name;
    const char *title;
} verbs[] = {
    {"write", "RDMA_Write"}, {"read", "RDMA_Read"}, {"send", "Send"}, {"atomic", "Atomic"}};

static bool contains(const char *line, const char *part)
{
    return strstr(line, part) != NULL;
}

static bool starts_with_any(const char *line, const char *const *prefixes)
{
    while (*prefixes != NULL && !string_starts_with(line, *prefixes)) {
        prefixes++;
    }
    return *prefixes != NULL;
}

static const char *verb_of_title(const char *title)
{
    for (size_t index = 0; index < COUNT_OF(verbs); index++) {
        if (string_starts_with(title, verbs[index].title)) {
            return verbs[index].name;
        }
    }
    return NULL;
}

static bool is_title(const char *line)
{
    return verb_of_title(line) != NULL &&
           (contains(line, " BW Test") || contains(line, " Latency Test") ||
            contains(line, " Multicast Test"));
}

static bool is_header(const char *line)
{
    return string_starts_with(line, "#bytes") && contains(line, "#iterations");
}

/* A run that prints one of these never closes its table. */
static bool is_early_failure(const char *line)
{
    static const char *const failures[] = {"Parser function exited with Error",
                                           "Unable to find the Infiniband/RoCE device",
                                           "Couldn't get context for the device",
                                           "Unable to init the socket connection",
                                           "Unable to set up socket connection",
                                           "Unable to perform rdma_client function",
                                           "Unable to create RDMA_CM resources",
                                           "Failed to negotiate parameters",
                                           "Found Incompatibility issue with GID types",
                                           "Couldn't create IB resources",
                                           "Unable to Connect the HCA's",
                                           "Failed to post receive recv_wqes",
                                           "Problems with warm up",
                                           "Completion with error",
                                           "Failed status ",
                                           "Failed to complete run_iter",
                                           "Failed to sync between server and client",
                                           "Error occurred in run_iter",
                                           "Error occurred while running infinitely",
                                           "Error occurred while running! aborting",
                                           NULL};
    return starts_with_any(line, failures);
}

/* After corrupt data under --data_validation, perftest prints a whole table and exits with 0. */
static bool is_failure(const char *line)
{
    static const char *const failures[] = {"Failed to exchange data between server and clients",
                                           "Error: BW ",
                                           "Error: Msg rate",
                                           "VALIDATION: FAILED (",
                                           "VALIDATION: FAILED - ",
                                           "VALIDATION: ERROR - ",
                                           NULL};
    return is_early_failure(line) || starts_with_any(line, failures);
}

bool perftest_line_is_distinctive(const char *line)
{
    line += strspn(line, " \t");
    return is_title(line) || is_header(line) || is_failure(line) ||
           string_starts_with(line, "* Waiting for client to connect");
}

void perftest_read_title(const char *title, struct perftest_run *run)
{
    const char *verb = verb_of_title(title);
    COPY_TEXT(run->verb, verb != NULL ? verb : "");
    run->is_latency = contains(title, "Latency");
    run->is_bidirectional = contains(title, "Bidirectional");
    run->has_title = true;
}

static struct perftest_run *start_run(struct perftest_log *log, size_t number)
{
    log->announced.line = number;
    log->announced.port = log->announced.port > 0 ? log->announced.port : 1;
    APPEND(log->runs, log->run_count, log->announced);
    log->announced = (struct perftest_run){0};
    return &log->runs[log->run_count - 1];
}

static void copy_word_after(const char *line, const char *mark, char *word, size_t size)
{
    const char *found = strstr(line, mark);
    if (found != NULL) {
        found += strlen(mark);
        found += strspn(found, " \t:=");
        snprintf(word, size, "%.*s", (int)strcspn(found, " \t"), found);
    }
}

/* A command that a shell or script echoed, which is all that names the test in an excerpt. */
static void read_command(const char *line, struct perftest_run *announced)
{
    for (size_t index = 0; index < COUNT_OF(verbs); index++) {
        char program[32];
        snprintf(program, sizeof program, "ib_%s_", verbs[index].name);
        if (!contains(line, program)) {
            continue;
        }
        char port[8] = "";
        uint64_t number = 0;
        COPY_TEXT(announced->verb, verbs[index].name);
        copy_word_after(line, "' for ", announced->device, sizeof announced->device);
        copy_word_after(line, " -d ", announced->device, sizeof announced->device);
        copy_word_after(line, " --ib-dev", announced->device, sizeof announced->device);
        copy_word_after(line, " -i ", port, sizeof port);
        copy_word_after(line, " --ib-port", port, sizeof port);
        announced->port = number_parse_unsigned(port, &number) ? (int)number : 1;
        announced->is_endless = contains(line, "--run_infinitely");
        announced->uses_gpu_memory = contains(line, "--use_cuda") || contains(line, "--use_rocm");
    }
}

/* Names such as "BW peak[Gb/sec]" hold spaces, so a column ends at its unit, or is a #name. */
static void read_header(struct perftest_run *run, const char *line)
{
    static const struct {
        const char *word;
        enum perftest_column column;
    } names[] = {{"#bytes", PERFTEST_SIZE},
                 {"average[", PERFTEST_AVERAGE},
                 {"t_avg[", PERFTEST_AVERAGE},
                 {"peak[", PERFTEST_PEAK},
                 {"99%", PERFTEST_P99},
                 {"99.9%", PERFTEST_P999},
                 {"MsgRate[", PERFTEST_MESSAGE_RATE}};
    struct strings words = {0};
    strings_split(&words, line, " \t");
    for (size_t column = 0; column < PERFTEST_COLUMN_COUNT; column++) {
        run->positions[column] = -1;
    }
    for (size_t index = 0; index < words.count; index++) {
        const char *word = words.items[index];
        for (size_t name = 0; name < COUNT_OF(names); name++) {
            if (string_starts_with(word, names[name].word)) {
                run->positions[names[name].column] = (int)run->cell_count;
            }
        }
        run->cell_count += *word == '#' || contains(word, "[") || string_equal(word, "tps");
    }
    run->is_latency = contains(line, "[usec]");
    run->scale = run->is_latency || contains(line, "[Gb/sec]") ? 1 : NAN;
    if (contains(line, "[MB/sec]") || contains(line, "[MiB/sec]")) {
        run->scale = PERFTEST_GBPS_PER_MIBPS;
    }
    strings_destroy(&words);
}

static void read_row(struct perftest_run *run, const char *line)
{
    struct strings words = {0};
    strings_split(&words, line, " \t");
    struct perftest_row row;
    bool is_whole = words.count == run->cell_count;
    for (size_t column = 0; is_whole && column < PERFTEST_COLUMN_COUNT; column++) {
        int position = run->positions[column];
        row.cells[column] = NAN;
        is_whole = position < 0 || ((size_t)position < words.count &&
                                    number_parse(words.items[position], &row.cells[column]));
    }
    if (is_whole && !isnan(row.cells[PERFTEST_AVERAGE] * run->scale)) {
        row.cells[PERFTEST_AVERAGE] *= run->scale;
        row.cells[PERFTEST_PEAK] *= run->scale;
        APPEND(run->rows, run->row_count, row);
    } else {
        run->damaged_row_count++;
    }
    strings_destroy(&words);
}

static void read_setting(struct perftest_run *run, const char *line)
{
    if (string_starts_with(line, "Dual-port")) {
        copy_word_after(line, "Device", run->device, sizeof run->device);
    } else if (string_starts_with(line, "local address") && contains(line, "QPN")) {
        COPY_TEXT(run->local_address, strstr(line, "QPN"));
    } else if (string_starts_with(line, "remote address") && contains(line, "QPN")) {
        COPY_TEXT(run->remote_address, strstr(line, "QPN"));
    }
}

/* NULL if the last run has ended, or there is none. */
static struct perftest_run *open_run(const struct perftest_log *log)
{
    struct perftest_run *run = log->run_count > 0 ? &log->runs[log->run_count - 1] : NULL;
    return run != NULL && !run->is_closed ? run : NULL;
}

/* In a redirected log, errors come before the banner of their own run, which is buffered. */
static void read_failure(struct perftest_log *log, const char *line, size_t number)
{
    bool is_of_next_run = log->announced.verb[0] != '\0' || is_early_failure(line);
    bool is_new = log->run_count == 0 || (open_run(log) == NULL && is_of_next_run);
    struct perftest_run *run = is_new ? start_run(log, number) : &log->runs[log->run_count - 1];
    if (run->failure[0] == '\0') {
        COPY_TEXT(run->failure, line);
    }
}

static void read_other(struct perftest_log *log, const char *line)
{
    static const char *const gpu_signs[] = {"allocated GPU buffer", "using DMA-BUF for GPU",
                                            "Picking device No.",   "Using ROCm Device",
                                            "Use ROCm memory : ON", NULL};
    struct perftest_run *run = open_run(log);
    bool is_starting = run != NULL && run->cell_count == 0;
    if (is_starting) {
        read_setting(run, line);
    }
    if (starts_with_any(line, gpu_signs)) {
        (is_starting ? run : &log->announced)->uses_gpu_memory = true;
    }
    if (contains(line, "ib_") && (contains(line, "_bw") || contains(line, "_lat"))) {
        read_command(line, &log->announced);
    }
}

void perftest_log_add_line(struct perftest_log *log, const char *line, size_t number)
{
    line += strspn(line, " \t");
    if (*line == '\0') {
        return;
    }
    struct perftest_run *run = open_run(log);
    bool was_just_closed = log->was_just_closed;
    log->was_just_closed = false;
    if (is_title(line)) {
        /* A rule right above a title opens the new run: it does not close the old one. */
        if (was_just_closed) {
            log->runs[log->run_count - 1].is_closed = false;
        }
        perftest_read_title(line, start_run(log, number));
    } else if (is_header(line)) {
        read_header(run != NULL && run->cell_count == 0 ? run : start_run(log, number), line);
    } else if (is_failure(line)) {
        read_failure(log, line, number);
    } else if (run != NULL && run->row_count > 0 && string_starts_with(line, "----------")) {
        run->is_closed = true;
        log->was_just_closed = true;
    } else if (run != NULL && run->cell_count > 0 && isdigit((unsigned char)*line) &&
               strchr(" \t", line[strspn(line, "0123456789")]) != NULL) {
        read_row(run, line);
    } else {
        read_other(log, line);
    }
}

const char *perftest_run_problem(const struct perftest_run *run)
{
    if (run->failure[0] != '\0') {
        return run->failure;
    }
    if (run->damaged_row_count > 0) {
        return "a row of its table is damaged or cut short";
    }
    if (run->row_count == 0) {
        return "it holds no result";
    }
    /* Only an endless run repeats a size. It has no end to print. */
    bool repeats = run->row_count > 1 &&
                   run->rows[0].cells[PERFTEST_SIZE] == run->rows[1].cells[PERFTEST_SIZE];
    return run->is_closed || run->is_endless || repeats ? NULL : "it ends inside its table";
}

void perftest_log_destroy(struct perftest_log *log)
{
    for (size_t index = 0; index < log->run_count; index++) {
        free(log->runs[index].rows);
    }
    free(log->runs);
    *log = (struct perftest_log){0};
}
