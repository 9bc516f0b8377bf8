/* Plans products with no GPU. The real cuBLASLt fills each descriptor, and refuses an attribute of
 * the wrong size; only its handle and its search for algorithms are stood in for. */
#include "support/testing.h"

#include <stdio.h>

#ifdef HAS_CUDA

#include "base/library.h"
#include "device/cuda/cublas.h"
#include "device/cuda/kernels.h"

static struct cublas cublas;
static __typeof__(cublasLtMatmulPreferenceGetAttribute) *get_preference;
static cublasLtMatmulPreferenceOpaque_t preference; /* of the latest search */

enum status cuda_select(const struct device *device, struct error *error)
{
    (void)device;
    (void)error;
    return STATUS_OK;
}

bool cuda_has_few_rows(const struct matmul_shape *shape)
{
    (void)shape;
    return false;
}

enum status cuda_multiply_few_rows(struct stream *stream, const struct matmul_shape *shape,
                                   const struct matmul_args *args, struct error *error)
{
    (void)stream;
    (void)shape;
    (void)args;
    return FAIL(error, STATUS_UNSUPPORTED, "nothing runs here");
}

static cublasStatus_t search(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                             cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                             cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                             cublasLtMatmulPreference_t asked, int most,
                             cublasLtMatmulHeuristicResult_t *results, int *count)
{
    (void)handle, (void)operation, (void)a, (void)b, (void)c, (void)d, (void)most, (void)results;
    preference = *asked;
    *count = 1;
    return CUBLAS_STATUS_SUCCESS;
}

static void plan(struct matmul_shape shape)
{
    struct device device = {.state = &(struct cuda_device){&cublas}};
    struct matmul_plan *planned = NULL;
    struct error error;
    int variant_count = 0;
    assert_ok(cuda_matmul_ops.plan(&device, &shape, &planned, &variant_count, &error));
    cuda_matmul_ops.plan_destroy(planned);
}

static uint64_t preferred(cublasLtMatmulPreferenceAttributes_t attribute, size_t size)
{
    uint64_t value = 0;
    size_t written = 0;
    assert_int_equal(get_preference(&preference, attribute, &value, size, &written),
                     CUBLAS_STATUS_SUCCESS);
    return value;
}

TEST(the_library_takes_each_precisions_attributes_and_the_workspace)
{
    for (enum precision precision = 0; precision < PRECISION_COUNT; precision++) {
        plan((struct matmul_shape){64, 64, 64, precision, ELEMENT_FP32, .right_transposed = true});
        assert_int_equal(preferred(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, sizeof(uint64_t)),
                         CUDA_WORKSPACE_BYTES);
    }
}

TEST(the_library_takes_an_epilogue_and_a_batch_whose_steps_limit_alignment)
{
    plan((struct matmul_shape){64, 64, 64, PRECISION_FP16, ELEMENT_FP16,
                               .epilogue = EPILOGUE_BIAS_RELU, .batch = {3, 0, 4100, 4096, 64}});
    assert_int_equal(preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, sizeof(uint32_t)), 8);
    assert_int_equal(preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, sizeof(uint32_t)), 16);
}

/* Its A is our right. Rows are of 8, 6 and 12 bytes. */
TEST(no_more_alignment_is_promised_than_any_row_has)
{
    plan((struct matmul_shape){64, 3, 4, PRECISION_BF16, .output_type = ELEMENT_FP32});
    assert_int_equal(preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, sizeof(uint32_t)), 8);
    assert_int_equal(preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, sizeof(uint32_t)), 2);
    assert_int_equal(preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, sizeof(uint32_t)), 4);
    assert_int_equal(preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, sizeof(uint32_t)), 4);
}

TEST(the_library_is_of_the_headers_major_version)
{
    assert_int_equal(cublas.get_version() / 10000, CUBLAS_VER_MAJOR);
}

int main(void)
{
    struct error error;
    void *library = NULL;
    struct path soname = path_format("libcublasLt.so.%d", CUBLAS_VER_MAJOR);
    if (library_open_nvidia(soname.text, &library, &error) != STATUS_OK) {
        printf("SKIPPED: device/cublas: %s\n", error.message);
        return EXIT_SKIPPED;
    }
    assert_ok(cublas_load(&cublas, &error));
    assert_true(library_find(library, "cublasLtMatmulPreferenceGetAttribute", &get_preference));
    cublas.heuristic = search;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_library_takes_each_precisions_attributes_and_the_workspace),
        cmocka_unit_test(the_library_takes_an_epilogue_and_a_batch_whose_steps_limit_alignment),
        cmocka_unit_test(no_more_alignment_is_promised_than_any_row_has),
        cmocka_unit_test(the_library_is_of_the_headers_major_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    puts("SKIPPED: device/cublas: it needs the CUDA toolkit");
    return EXIT_SKIPPED;
}

#endif
