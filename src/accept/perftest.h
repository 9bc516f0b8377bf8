/* Running perftest's programs, next to the port that they test. What they print goes to standard
 * output, which is the check's log. For a worker with one thread. */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "probe/network.h"

struct perftest_test {
    const char *program; /* NULL ends the list */
    const char *name;    /* of its measurement */
    bool is_latency;
    bool uses_gpu_memory;
    size_t size_bytes;
};

/* The first stands for them all where time is short. */
extern const struct perftest_test perftest_tests[];

struct perftest_end {
    const struct perftest_test *test;
    const struct rdma_port *port;
    const char *sysroot;
    int gpu_ordinal;    /* whose memory, if the test uses a GPU's */
    int tcp_port;       /* where the two ends meet */
    const char *server; /* its host, for the client; NULL for the server itself */
    size_t message_count;
};

struct perftest_process {
    pid_t pid;
    int output; /* a file in memory, like the next */
    int errors;
};

/* Fails with STATUS_MISSING if the program is not installed, and with STATUS_UNSUPPORTED if the
 * test needs a GPU's memory and the program was built without CUDA. */
enum status perftest_probe(const struct perftest_test *test, struct error *error);

enum status perftest_start_server(const struct perftest_end *end, struct perftest_process *server,
                                  struct error *error);

/* Waits for the server to end by itself for at most `patience_s`, and kills it if it has not. */
enum status perftest_stop_server(struct perftest_process *server, double patience_s,
                                 struct error *error);

/* Tries for a while to reach the server. Gives the average, in Gb/s or microseconds. */
enum status perftest_run_client(const struct perftest_end *end, double *average,
                                struct error *error);

/* The longest that one end may take, the wait for the other included. */
double perftest_patience_s(const struct perftest_end *end);
