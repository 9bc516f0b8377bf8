/* Each plain composition against the fused operation, which the other groups hold to references.
 *
 * Both run on the same pinned memory from the same start, and then every tensor must agree, inputs
 * too. The scratch is so small that each composition takes several bands and a short last one. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "device/rig.h"
#include "model/compute.h"

#define ROWS ((size_t)150)
#define WIDTH ((size_t)72)
#define HEAD ((size_t)32)
#define VOCABULARY ((size_t)101)
#define MEMORY_BYTES MIB
#define SPARE_BYTES (4 * KIB)

enum {
    MOST_TENSORS = 12,
    FORM_COUNT = 4,
};

struct tensor {
    size_t offset_bytes;
    enum element_type type;
    size_t count;
};

struct scene {
    struct compute compute;
    enum element_type type;
    unsigned form; /* two bits, which each operation reads in its own way */
    struct arena arena;
    struct tensor tensors[MOST_TENSORS];
    size_t tensor_count;
    struct error error;
};

static void *tensor_of(struct scene *scene, enum element_type type, size_t count, double mean)
{
    assert_true(scene->tensor_count < MOST_TENSORS);
    scene->tensors[scene->tensor_count++] = (struct tensor){scene->arena.used_bytes, type, count};
    void *elements = arena_take(&scene->arena, ARENA_SCRATCH, count, element_size(type));
    assert_true(scene->arena.used_bytes <= MEMORY_BYTES);
    for (size_t index = 0; index < count; index++) {
        reference_store(elements, type, index, mean + random_bell(scene->tensor_count, index));
    }
    return elements;
}

static void *elements(struct scene *scene, size_t count)
{
    return tensor_of(scene, scene->type, count, 0);
}

static float *floats(struct scene *scene, size_t count)
{
    return tensor_of(scene, ELEMENT_FP32, count, 0);
}

/* One for each row, from `least` and below `limit`. */
static int32_t *numbers(struct scene *scene, int32_t least, size_t limit)
{
    int32_t *drawn = tensor_of(scene, ELEMENT_INT32, ROWS, 0);
    for (size_t row = 0; row < ROWS; row++) {
        drawn[row] = row % 7 == 0 ? least : (int32_t)(random_word(limit, row) % limit);
    }
    return drawn;
}

static bool has_bit(const struct scene *scene, unsigned bit)
{
    return (scene->form >> bit & 1) != 0;
}

static struct dropout dropout_of(struct scene *scene)
{
    uint64_t *key = arena_take(&scene->arena, ARENA_SCRATCH, 1, sizeof *key);
    *key = 7;
    return (struct dropout){has_bit(scene, 0) ? 0 : 0.3F, key, 5};
}

#define RUN(scene, family, operation, args)                                                        \
    (scene)->compute.family->operation((scene)->compute.stream, args, &(scene)->error)

static enum status norm_forward(struct scene *scene)
{
    struct norm_forward_args args = {scene->type, ROWS, WIDTH, .epsilon = 1e-6F};
    args.weight = floats(scene, WIDTH);
    args.sum = floats(scene, ROWS * WIDTH);
    args.residual = has_bit(scene, 0) ? args.sum : floats(scene, ROWS * WIDTH);
    args.sum = has_bit(scene, 1) ? NULL : args.sum;
    args.branch = elements(scene, ROWS * WIDTH);
    args.normalised = elements(scene, ROWS * WIDTH);
    args.scales = floats(scene, ROWS);
    args.output = elements(scene, ROWS * WIDTH);
    return RUN(scene, layer, norm_forward, &args);
}

static enum status norm_backward(struct scene *scene)
{
    struct norm_backward_args args = {scene->type, ROWS, WIDTH, .is_first = has_bit(scene, 0)};
    args.weight = floats(scene, WIDTH);
    args.normalised = elements(scene, ROWS * WIDTH);
    args.scales = floats(scene, ROWS);
    args.residual_gradient = floats(scene, ROWS * WIDTH);
    args.branch_gradient = elements(scene, ROWS * WIDTH);
    args.output_gradient = has_bit(scene, 1) ? args.branch_gradient : elements(scene, ROWS * WIDTH);
    args.output = elements(scene, ROWS * WIDTH);
    args.weight_gradient = floats(scene, WIDTH);
    return RUN(scene, layer, norm_backward, &args);
}

/* Two query heads and a key head, in rows that hold a value head too. */
static struct rotary_shape rotary_shape(struct scene *scene)
{
    struct rotary_shape shape = {scene->type, ROWS, 2, 1, HEAD, .epsilon = 1e-6F};
    if (!has_bit(scene, 0)) {
        shape.query_weight = floats(scene, HEAD);
        shape.key_weight = floats(scene, HEAD);
    }
    shape.positions = numbers(scene, 0, 20);
    shape.angles = floats(scene, 20 * HEAD);
    scene->compute.fusion.scratch_bytes = SPARE_BYTES + 64 * sizeof *shape.positions;
    return shape;
}

static enum status rotary_forward(struct scene *scene)
{
    struct rotary_forward_args args = {rotary_shape(scene), .input_stride = 4 * HEAD};
    args.output = elements(scene, ROWS * 4 * HEAD);
    args.output_stride = has_bit(scene, 1) ? 4 * HEAD : 3 * HEAD;
    args.input = has_bit(scene, 1) ? args.output : elements(scene, ROWS * 4 * HEAD);
    return RUN(scene, layer, rotary_forward, &args);
}

static enum status rotary_backward(struct scene *scene)
{
    struct rotary_backward_args args = {rotary_shape(scene), .stride = 4 * HEAD};
    args.input = elements(scene, ROWS * 4 * HEAD);
    args.gradient = elements(scene, ROWS * 4 * HEAD);
    if (scene->form == 0) {
        args.query_weight_gradient = floats(scene, HEAD);
        args.key_weight_gradient = floats(scene, HEAD);
    }
    return RUN(scene, layer, rotary_backward, &args);
}

static enum status swiglu_forward(struct scene *scene)
{
    struct swiglu_forward_args args = {scene->type, ROWS, .width = WIDTH};
    args.input = elements(scene, 2 * ROWS * WIDTH);
    args.output = elements(scene, ROWS * WIDTH);
    return RUN(scene, layer, swiglu_forward, &args);
}

static enum status swiglu_backward(struct scene *scene)
{
    struct swiglu_backward_args args = {scene->type, ROWS, .width = WIDTH};
    args.input = elements(scene, 2 * ROWS * WIDTH);
    args.output_gradient = elements(scene, ROWS * WIDTH);
    return RUN(scene, layer, swiglu_backward, &args);
}

static enum status cross_entropy(struct scene *scene)
{
    struct cross_entropy_args args = {scene->type, ROWS, VOCABULARY,
                                      .smoothing = has_bit(scene, 0) ? 0 : 0.1F};
    args.logits = elements(scene, ROWS * VOCABULARY);
    args.targets = numbers(scene, -1, VOCABULARY);
    args.weights = has_bit(scene, 1) ? NULL : floats(scene, ROWS);
    args.losses = floats(scene, ROWS);
    args.smoothed_losses = floats(scene, ROWS);
    return RUN(scene, layer, cross_entropy, &args);
}

/* One form starts off a pack's edge, and the other has nothing to clip. */
static enum status adamw(struct scene *scene)
{
    size_t count = ROWS * WIDTH;
    size_t start = has_bit(scene, 0) ? 1 : 0;
    struct adamw_step *step = arena_take(&scene->arena, ARENA_SCRATCH, 1, sizeof *step);
    *step = (struct adamw_step){16, 0.5F, 0.1F, 0.2F, has_bit(scene, 1) ? INFINITY : 1, 0.5F};
    struct adamw_args args = {
        .working_type = scene->type, .count = count - start, step, 0.5, 0.5, 1e-8F, 0.1F};
    args.master = floats(scene, count) + start;
    args.gradient = floats(scene, count) + start;
    args.first_moment = floats(scene, count) + start;
    args.second_moment = (float *)tensor_of(scene, ELEMENT_FP32, count, 10) + start;
    if (scene->type != ELEMENT_FP32) {
        args.working = (uint16_t *)elements(scene, count) + start;
    }
    return RUN(scene, optimizer, adamw, &args);
}

static enum status embed_forward(struct scene *scene)
{
    struct embed_forward_args args = {scene->type, ROWS, WIDTH, 3, .dropout = dropout_of(scene)};
    args.table_type = has_bit(scene, 1) ? ELEMENT_FP32 : scene->type;
    args.table = tensor_of(scene, args.table_type, VOCABULARY * WIDTH, 0);
    args.ids = numbers(scene, 0, VOCABULARY);
    args.position_table = floats(scene, 20 * WIDTH);
    args.positions = numbers(scene, 0, 20);
    args.stream = floats(scene, ROWS * WIDTH);
    args.output = elements(scene, ROWS * WIDTH);
    return RUN(scene, sublayer, embed_forward, &args);
}

static enum status embed_backward(struct scene *scene)
{
    struct embed_backward_args args = {scene->type, ROWS, WIDTH, 3, .dropout = dropout_of(scene)};
    args.stream_gradient = floats(scene, ROWS * WIDTH);
    args.output_gradient = elements(scene, ROWS * WIDTH);
    return RUN(scene, sublayer, embed_backward, &args);
}

static enum status layer_norm_forward(struct scene *scene)
{
    struct layer_norm_forward_args args = {scene->type, ROWS, WIDTH, 1e-5F,
                                           .dropout = dropout_of(scene)};
    args.weight = floats(scene, WIDTH);
    args.bias = floats(scene, WIDTH);
    args.stream = floats(scene, ROWS * WIDTH);
    args.output = elements(scene, ROWS * WIDTH);
    args.branch = has_bit(scene, 1) ? args.output : elements(scene, ROWS * WIDTH);
    args.normalised = elements(scene, ROWS * WIDTH);
    args.scales = floats(scene, ROWS);
    return RUN(scene, sublayer, layer_norm_forward, &args);
}

static enum status layer_norm_backward(struct scene *scene)
{
    struct layer_norm_backward_args args = {scene->type, ROWS, WIDTH, dropout_of(scene),
                                            .is_first = scene->form == 2};
    args.weight = floats(scene, WIDTH);
    args.normalised = elements(scene, ROWS * WIDTH);
    args.scales = floats(scene, ROWS);
    args.stream_gradient = floats(scene, ROWS * WIDTH);
    args.branch_gradient = elements(scene, ROWS * WIDTH);
    args.output_gradient = scene->form == 3 ? NULL : args.branch_gradient;
    args.part_count = 1; /* since how a sum is shared among several is not fixed */
    args.weight_parts = floats(scene, WIDTH);
    args.bias_parts = floats(scene, WIDTH);
    args.branch_parts = floats(scene, WIDTH);
    return RUN(scene, sublayer, layer_norm_backward, &args);
}

static enum status relu_both_ways(struct scene *scene)
{
    struct relu_args args = {scene->type, ROWS, WIDTH, .dropout = dropout_of(scene)};
    args.activations = elements(scene, ROWS * WIDTH);
    args.gradient = elements(scene, ROWS * WIDTH);
    args.part_count = 1;
    args.parts = floats(scene, WIDTH);
    TRY(RUN(scene, sublayer, relu_forward, &args));
    return RUN(scene, sublayer, relu_backward, &args);
}

static const struct operation {
    const char *fuse;
    enum status (*run)(struct scene *scene);
    bool takes_fp16;
} operations[] = {
    {"no-norm", norm_forward, false},
    {"no-norm", norm_backward, false},
    {"no-rotary", rotary_forward, false},
    {"no-rotary", rotary_backward, false},
    {"no-swiglu", swiglu_forward, false},
    {"no-swiglu", swiglu_backward, false},
    {"no-cross-entropy", cross_entropy, true},
    {"no-adamw", adamw, true},
    {"no-embed", embed_forward, true},
    {"no-embed", embed_backward, true},
    {"no-layer-norm", layer_norm_forward, true},
    {"no-layer-norm", layer_norm_backward, true},
    {"no-relu", relu_both_ways, true},
};

static void play(struct scene *scene, const struct operation *operation, const char *fuse,
                 const struct buffer *scratch)
{
    assert_int_equal(fusion_apply(&scene->compute, fuse, &scene->error), STATUS_OK);
    scene->compute.fusion.scratch = scratch->device;
    scene->compute.fusion.scratch_bytes = scratch->size_bytes;
    scene->arena = (struct arena){.base = scene->arena.base};
    scene->tensor_count = 0;
    if (operation->run(scene) != STATUS_OK ||
        compute_wait(&scene->compute, &scene->error) != STATUS_OK) {
        fail_msg("--fuse %s: %s", fuse, scene->error.message);
    }
}

/* A composition rounds to the model's type at most three times where the fused operation does so
 * once, and sums of some hundred terms come in another order. */
static void assert_agreement(const struct scene *scene, const struct operation *operation,
                             const char *fused)
{
    double tolerance = 2 * reference_epsilon(scene->type) + sum_error(ROWS);
    for (size_t number = 0; number < scene->tensor_count; number++) {
        const struct tensor *tensor = &scene->tensors[number];
        double largest = 0;
        for (size_t index = 0; index < tensor->count; index++) {
            largest = fmax(largest,
                           fabs(reference_load(fused + tensor->offset_bytes, tensor->type, index)));
        }
        for (size_t index = 0; index < tensor->count; index++) {
            double expected = reference_load(fused + tensor->offset_bytes, tensor->type, index);
            double found =
                reference_load(scene->arena.base + tensor->offset_bytes, tensor->type, index);
            if (!(fabs(found - expected) <= tolerance * largest)) {
                fail_msg("operation %td (%s), %s, form %u: element %zu of tensor %zu is %g, not %g",
                         operation - operations, operation->fuse, type_name(scene->type),
                         scene->form, index, number, found, expected);
            }
        }
    }
}

static void each_composition_gives_the_fused_numbers(void **state)
{
    struct rig *rig = *state;
    struct device *device = rig->device;
    struct scene scene = {0};
    struct buffer scratch = buffer_create(rig, SPARE_BYTES + 64 * WIDTH * sizeof(float));
    char *fused = memory_allocate(MEMORY_BYTES, 1);
    void *memory = NULL;
    assert_int_equal(compute_open(&scene.compute, device, PRECISION_FP32, &scene.error), STATUS_OK);
    assert_int_equal(
        device->runtime.allocate(device, MEMORY_HOST, MEMORY_BYTES, &memory, &scene.error),
        STATUS_OK);
    scene.arena.base = memory;
    for (size_t index = 0; index < COUNT_OF(operations) * COUNT_OF(sublayer_types); index++) {
        const struct operation *operation = &operations[index / COUNT_OF(sublayer_types)];
        scene.type = sublayer_types[index % COUNT_OF(sublayer_types)];
        bool is_taken = scene.type != ELEMENT_FP16 || operation->takes_fp16;
        for (scene.form = 0; is_taken && scene.form < FORM_COUNT; scene.form++) {
            play(&scene, operation, "all", &scratch);
            memcpy(fused, memory, scene.arena.used_bytes);
            play(&scene, operation, operation->fuse, &scratch);
            assert_agreement(&scene, operation, fused);
        }
    }
    device->runtime.release(device, MEMORY_HOST, memory);
    compute_close(&scene.compute);
    buffer_destroy(rig, &scratch);
    free(fused);
}

int run_plain_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(each_composition_gives_the_fused_numbers, rig),
    };
    return cmocka_run_group_tests_name("plain", tests, NULL, NULL);
}
