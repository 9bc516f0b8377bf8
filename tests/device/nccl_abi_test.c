/* Holds src/device/cuda/nccl.h to NVIDIA's own header and library. It needs no GPU. */
#include "support/testing.h"

#include <stdio.h>

#ifdef HAS_NCCL_HEADER

#include <nccl.h>

#include "device/cuda/nccl.h"

/* A parameter list is written once, and must fit both NVIDIA's types and those that we pass. */
#define JOIN(Type, Sum, Handle, Id) (__typeof__(Handle) *, int, Id, int)
#define REDUCE(Type, Sum, Handle, Id)                                                              \
    (const void *, void *, size_t, Type, Sum, Handle, cudaStream_t)
#define GATHER(Type, Sum, Handle, Id) (const void *, void *, size_t, Type, Handle, cudaStream_t)
#define BROADCAST(Type, Sum, Handle, Id) REDUCE(Type, int, Handle, Id)
#define SEND(Type, Sum, Handle, Id) (const void *, size_t, Type, int, Handle, cudaStream_t)
#define RECEIVE(Type, Sum, Handle, Id) (void *, size_t, Type, int, Handle, cudaStream_t)

#define assert_same_call(ours, theirs, PARAMETERS)                                                 \
    assert_true(__builtin_types_compatible_p(__typeof__(*(struct nccl){0}.ours),                   \
                                             int PARAMETERS(int, int, void *, struct nccl_id)) &&  \
                __builtin_types_compatible_p(__typeof__(theirs),                                   \
                                             ncclResult_t PARAMETERS(ncclDataType_t, ncclRedOp_t,  \
                                                                     ncclComm_t, ncclUniqueId)))

TEST(numbers_and_sizes_agree)
{
    assert_int_equal(0, ncclSuccess);
    assert_int_equal(NCCL_IN_PROGRESS, ncclInProgress);
    assert_int_equal(sizeof(int), sizeof(ncclResult_t));
    assert_int_equal(NCCL_SUM, ncclSum);
    assert_int_equal(NCCL_INT8, ncclInt8);
    assert_int_equal(NCCL_INT32, ncclInt32);
    assert_int_equal(NCCL_FLOAT16, ncclFloat16);
    assert_int_equal(NCCL_FLOAT32, ncclFloat32);
    assert_int_equal(NCCL_FLOAT64, ncclFloat64);
    assert_int_equal(NCCL_BFLOAT16, ncclBfloat16);
    assert_int_equal(sizeof(struct nccl_id), sizeof(ncclUniqueId));
    assert_int_equal(sizeof(int), sizeof(ncclDataType_t));
    assert_int_equal(sizeof(int), sizeof(ncclRedOp_t));
}

TEST(parameters_agree)
{
    assert_same_call(init_rank, ncclCommInitRank, JOIN);
    assert_same_call(all_reduce, ncclAllReduce, REDUCE);
    assert_same_call(reduce_scatter, ncclReduceScatter, REDUCE);
    assert_same_call(all_gather, ncclAllGather, GATHER);
    assert_same_call(broadcast, ncclBroadcast, BROADCAST);
    assert_same_call(send, ncclSend, SEND);
    assert_same_call(receive, ncclRecv, RECEIVE);
    assert_true(__builtin_types_compatible_p(__typeof__(ncclCommGetAsyncError),
                                             ncclResult_t(ncclComm_t, ncclResult_t *)));
}

/* The stand-in's handle is the state that it reports. */
static int report_state(void *handle, int *outcome)
{
    *outcome = *(const int *)handle;
    return ncclSuccess;
}

static const char *name_outcome(int outcome)
{
    return outcome == ncclRemoteError ? "remote error" : "another";
}

TEST(an_asynchronous_error_is_a_failure_and_work_in_progress_is_none)
{
    struct nccl nccl = {.async_error = report_state, .error_string = name_outcome};
    struct error error;
    assert_ok(nccl_check_links(&nccl, &(int){ncclSuccess}, &error));
    assert_ok(nccl_check_links(&nccl, &(int){ncclInProgress}, &error));
    assert_int_equal(nccl_check_links(&nccl, &(int){ncclRemoteError}, &error), STATUS_DEVICE);
    assert_string_equal(error.message, "NCCL cannot finish a collective: remote error");
}

TEST(the_library_has_each_function_and_its_refusals_are_quoted)
{
    struct nccl nccl;
    struct error error;
    if (nccl_load(&nccl, &error) != STATUS_OK) {
        assert_contains(error.message, "install NCCL");
        puts("SKIPPED: device/nccl_abi: libnccl.so.2 is not installed");
        skip();
    }
    int version = 0;
    assert_int_equal(nccl.get_version(&version), ncclSuccess);
    assert_int_equal(version / 10000, NCCL_MAJOR);
    assert_int_equal(nccl_check(&nccl, nccl.group_end(), "end", &error), STATUS_DEVICE);
    assert_contains(error.message, "NCCL cannot end: invalid usage");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_and_sizes_agree),
        cmocka_unit_test(parameters_agree),
        cmocka_unit_test(an_asynchronous_error_is_a_failure_and_work_in_progress_is_none),
        cmocka_unit_test(the_library_has_each_function_and_its_refusals_are_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    puts("SKIPPED: device/nccl_abi: it needs the CUDA toolkit, and NVIDIA's nccl.h");
    return EXIT_SKIPPED;
}

#endif
