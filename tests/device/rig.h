/* The conformance suite's hold on one back end: a device, and buffers between guard bands. */
#pragma once

#include "device/device.h"
#include "device/rig_numbers.h"
#include "support/testing.h"

/* The last case begun. It outlives the process that runs a group of tests. */
struct progress {
    size_t case_number;
    bool has_failed;
    char description[256];
};

enum {
    EXIT_FAULTED = 3,
};

struct rig {
    const struct backend *backend;
    struct device *device;
    struct stream *stream;
    struct stream *second_stream; /* on the CPU, of a device with another number of threads */

    /* These are rig_trial.c's. The last two cover the running test. */
    struct progress *progress;
    size_t case_number;
    size_t run_count;
    size_t failed_count;
};

/* Device memory with a copy on the host. Both start as poison: every bit set, which is NaN in each
 * floating-point type. */
struct buffer {
    void *device;
    void *host;
    size_t size_bytes;
};

struct buffer buffer_create(struct rig *rig, size_t size_bytes);
void buffer_upload(struct rig *rig, const struct buffer *buffer);
void buffer_download(struct rig *rig, const struct buffer *buffer);

/* Fails if anything wrote to the guard bands. */
void buffer_destroy(struct rig *rig, struct buffer *buffer);

/* The same, but returns whether they are intact. */
bool buffer_release(struct rig *rig, struct buffer *buffer);

struct buffer mismatches_create(struct rig *rig);

/* Reads the mismatches, and clears them. */
struct mismatches mismatches_take(struct rig *rig, const struct buffer *buffer);

/* Each family's tests. The state of each is the rig. */
int run_runtime_tests(struct rig *rig);
int run_matmul_tests(struct rig *rig);
int run_diagnostic_tests(struct rig *rig);
int run_training_matmul_tests(struct rig *rig);
int run_epilogue_tests(struct rig *rig);
int run_tensor_tests(struct rig *rig);
int run_norm_tests(struct rig *rig);
int run_rotary_tests(struct rig *rig);
int run_swiglu_tests(struct rig *rig);
int run_cross_entropy_tests(struct rig *rig);
int run_fused_product_tests(struct rig *rig);
int run_attention_tests(struct rig *rig);
int run_optimizer_tests(struct rig *rig);
int run_elementary_tests(struct rig *rig);
int run_plain_tests(struct rig *rig);
int run_dropout_tests(struct rig *rig);
int run_sublayer_tests(struct rig *rig);
int run_layer_norm_tests(struct rig *rig);
int run_best_logits_tests(struct rig *rig);
int run_paged_tests(struct rig *rig);
int run_fp8_tests(struct rig *rig);
int run_sample_tests(struct rig *rig);
int run_sentence_attention_tests(struct rig *rig);
