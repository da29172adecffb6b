/* What the cpu compiler promises beyond right answers: fusion, memory, sharing and rounding. */
#include "support/cpu_trial.h"
#include "support/random_graph.h"

#include <math.h>
#include <stdlib.h>

static atomic_size_t allocation_count;

/* glibc lets a program stand in for its allocator, unless a sanitizer has done so. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif
#if defined(__GLIBC__) && !defined(SANITIZED) && !defined(__SANITIZE_ADDRESS__) &&                 \
    !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

void *malloc(size_t size)
{
    allocation_count++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocation_count++;
    return __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    allocation_count++;
    return __libc_realloc(memory, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    allocation_count++;
    return __libc_memalign(alignment, size);
}
#endif

static int open_device(void **state)
{
    *state = open_cpu(AK_ISA_COUNT, 2);
    return 0;
}

static int close_device(void **state)
{
    ak_cpu_backend.close(*state);
    return 0;
}

/* Small positive values, whatever the dtype. */
static anekit_value *weight(anekit_builder *b, anekit_type type)
{
    void *data = malloc(anekit_type_bytes(&type));
    assert_non_null(data);
    for (size_t i = 0; i < anekit_type_count(&type); i++)
        ak_store(type.dtype, data, i,
                 (double)(i * 7 % 5 + 1) / (type.dtype == ANEKIT_INT8 ? 1 : 64));
    anekit_value *value = anekit_builder_constant(b, NULL, &type, data);
    free(data);
    return value;
}

static anekit_value *cast(anekit_builder *b, anekit_value *x, const char *dtype)
{
    return ANEKIT_OP(b, "cast", {"x", x}, {"dtype", anekit_builder_string(b, dtype)});
}

static void finish(cpu_trial *trial, const char *steps, double tolerance)
{
    assert_steps(trial, steps);
    trial_fill(trial, 1);
    trial_compare(trial, tolerance, steps);
    trial_end(trial);
}

static void runs_allocate_nothing(void **state)
{
#ifndef COUNTS_ALLOCATIONS
    skip();
#endif
    for (uint64_t seed = 0; seed < 40; seed++) {
        cpu_trial trial;
        size_t before = allocation_count;
        trial_begin(&trial, *state, random_graph(seed, ANEKIT_FP16, 40, 4000));
        assert_true(allocation_count > before);
        trial_fill(&trial, seed);
        before = allocation_count;
        assert_int_equal(ak_cpu_backend.run(trial.executable, trial.ports, NULL), ANEKIT_OK);
        assert_int_equal(allocation_count, before);
        trial_end(&trial);
    }
}

static void a_chain_is_one_step_between_the_ports(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP16, 2, {30, 40}});
    anekit_value *gate = ANEKIT_OP(b, "sigmoid", {"x", cast(b, x, "fp32")});
    anekit_value *y = ANEKIT_OP(b, "mul", {"x", cast(b, gate, "fp16")}, {"y", x});
    y = ANEKIT_OP(b, "reshape", {"x", y}, {"shape", ANEKIT_INTS(b, 4, 300)});
    y = ANEKIT_OP(b, "add", {"x", y}, {"y", weight(b, (anekit_type){ANEKIT_FP16, 2, {4, 1}})});
    cpu_trial trial;
    trial_build(&trial, *state, b, y);
    assert_int_equal(ak_cpu_working_bytes(trial.executable), 0);
    finish(&trial, "elementwise", 2e-3);
}

static void a_residual_block_is_its_convolutions(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP32, 4, {1, 8, 9, 9}});
    anekit_value *channels = weight(b, (anekit_type){ANEKIT_FP32, 1, {8}});
    anekit_value *y = x;
    for (int64_t i = 0; i < 3; i++) {
        int64_t size = i == 1 ? 1 : 3;
        anekit_value *skipped = y;
        y = ANEKIT_OP(b, "conv", {"x", y}, {"pad_type", anekit_builder_string(b, "same")},
                      {"weight", weight(b, (anekit_type){ANEKIT_FP32, 4, {8, 8, size, size}})});
        if (i != 1)
            y = ANEKIT_OP(b, "batch_norm", {"x", y}, {"mean", channels}, {"variance", channels});
        y = ANEKIT_OP(b, "relu", {"x", ANEKIT_OP(b, "add", {"x", y}, {"y", skipped})});
    }
    cpu_trial trial;
    trial_build(&trial, *state, b, y);
    finish(&trial, "conv matmul conv", 1e-4);
}

static void few_output_channels_have_their_own_kernel(void **state)
{
    for (int rank = 3; rank <= 5; rank++) {
        anekit_builder *b = anekit_builder_create();
        anekit_type type = {ANEKIT_FP32, rank, {2, 7, 5, 6}};
        type.dims[rank - 1] = 300;
        const int64_t strides[] = {2, 1, 2}, dilations[] = {2, 2, 1};
        size_t count = (size_t)rank - 2;
        anekit_value *y =
            ANEKIT_OP(b, "conv", {"x", trial_input(b, "x", type)},
                      {"weight", weight(b, (anekit_type){ANEKIT_FP32, rank, {3, 7, 3, 3, 3}})},
                      {"bias", weight(b, (anekit_type){ANEKIT_FP32, 1, {3}})},
                      {"strides", anekit_builder_ints(b, strides + 3 - count, count)},
                      {"dilations", anekit_builder_ints(b, dilations + 3 - count, count)},
                      {"pad_type", anekit_builder_string(b, "same")});
        cpu_trial trial;
        trial_build(&trial, *state, b, y);
        assert_string_equal(
            ak_cpu_step(trial.executable, ak_cpu_step_count(trial.executable) - 1).name, "filter");
        trial_fill(&trial, 1);
        trial_compare(&trial, 1e-5, "filter");
        trial_end(&trial);
    }
}

static void transposes_fold_into_products(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP32, 3, {10, 4, 16}});
    anekit_value *q = ANEKIT_OP(b, "transpose", {"x", x}, {"perm", ANEKIT_INTS(b, 1, 0, 2)});
    anekit_value *k = ANEKIT_OP(b, "transpose", {"x", x}, {"perm", ANEKIT_INTS(b, 1, 2, 0)});
    anekit_value *y = ANEKIT_OP(b, "mul", {"x", ANEKIT_OP(b, "matmul", {"x", q}, {"y", k})},
                                {"y", anekit_builder_scalar(b, ANEKIT_FP32, 0.25)});
    cpu_trial trial;
    trial_build(&trial, *state, b, y);
    finish(&trial, "matmul", 1e-5);
}

/* Each product between two softmaxes could end one attention and begin the next. */
static void chained_softmaxes_share_no_product(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP32, 2, {5, 6}});
    anekit_value *w = trial_input(b, "w", (anekit_type){ANEKIT_FP32, 2, {6, 6}});
    x = ANEKIT_OP(b, "matmul", {"x", x}, {"y", w});
    for (int i = 0; i < 2; i++)
        x = ANEKIT_OP(b, "matmul", {"x", ANEKIT_OP(b, "softmax", {"x", x})}, {"y", w});
    cpu_trial trial;
    trial_build(&trial, *state, b, x);
    finish(&trial, "attention softmax matmul", 1e-5);
}

static void memory_is_reused(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_type type = {ANEKIT_FP32, 2, {16, 64}};
    anekit_value *x = trial_input(b, "x", type);
    for (int64_t i = 0; i < 200; i++)
        x = ANEKIT_OP(b, "softmax", {"x", x}, {"axis", anekit_builder_int(b, i % 2)});
    cpu_trial trial;
    trial_build(&trial, *state, b, x);
    assert_int_equal(ak_cpu_working_bytes(trial.executable), 2 * anekit_type_bytes(&type));
    trial_end(&trial);
}

static void a_resize_shrinks_first_and_keeps_infinities(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP32, 3, {1, 200, 2}});
    x = ANEKIT_OP(b, "resize_bilinear", {"x", x}, {"target_size_height", anekit_builder_int(b, 2)},
                  {"target_size_width", anekit_builder_int(b, 200)});
    cpu_trial trial;
    trial_build(&trial, *state, b, x);
    assert_true(ak_cpu_working_bytes(trial.executable) < 400 * sizeof(float));
    trial_fill(&trial, 1);
    *(float *)trial_port(&trial, 0).data = -INFINITY;
    trial_compare(&trial, 1e-5, "resize");
    assert_true(((const float *)trial_port(&trial, 1).data)[1] == -INFINITY);
    trial_end(&trial);
}

static void a_cache_is_updated_and_read_in_place(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_type type = {ANEKIT_FP16, 3, {2, 4096, 32}};
    anekit_value *cache = anekit_builder_state(b, "cache", &type);
    anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP16, 3, {2, 1, 32}});
    anekit_value *begin =
        ANEKIT_OP(b, "mul", {"x", trial_input(b, "at", (anekit_type){ANEKIT_INT32})},
                  {"y", ANEKIT_INTS(b, 0, 1, 0)});
    anekit_value *end = ANEKIT_OP(b, "add", {"x", begin}, {"y", ANEKIT_INTS(b, 2, 1, 32)});
    anekit_value *keys =
        ANEKIT_OP(b, "slice_update", {"x", ANEKIT_OP(b, "read_state", {"input", cache})},
                  {"update", x}, {"begin", begin}, {"end", end});
    ANEKIT_OP(b, "write_state", {"input", cache}, {"data", keys});
    cpu_trial trial;
    trial_build(
        &trial, *state, b,
        ANEKIT_OP(b, "scaled_dot_product_attention", {"query", x}, {"key", keys}, {"value", keys}));
    assert_true(ak_cpu_working_bytes(trial.executable) < anekit_type_bytes(&type) / 2);
    finish(&trial, "elementwise update attention copy", 1e-3);
}

static void weights_are_shared_in_their_stored_width(void **state)
{
    enum {
        SIZE = 256
    };
    for (size_t width = 1; width <= 2; width++) {
        anekit_builder *b = anekit_builder_create();
        anekit_value *matrix =
            weight(b, (anekit_type){width == 1 ? ANEKIT_INT8 : ANEKIT_FP16, 2, {SIZE, SIZE}});
        if (width == 1)
            matrix = ANEKIT_OP(b, "constexpr_blockwise_shift_scale", {"data", matrix},
                               {"scale", weight(b, (anekit_type){ANEKIT_FP16, 2, {SIZE, 1}})});
        anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP16, 2, {3, SIZE}});
        cpu_trial first, second;
        trial_build(&first, *state, b, ANEKIT_OP(b, "linear", {"x", x}, {"weight", matrix}));
        size_t size_bytes = ak_cpu_weight_bytes(*state);
        assert_in_range(size_bytes, width * SIZE * SIZE, width * SIZE * SIZE * 5 / 4);
        trial_begin(&second, *state, ak_module_retain(first.func->module));
        trial_end(&first);
        assert_int_equal(ak_cpu_weight_bytes(*state), size_bytes);
        finish(&second, "matmul", 2e-3);
        assert_int_equal(ak_cpu_weight_bytes(*state), 0);
    }
}

static void a_quantized_embedding_is_never_expanded(void **state)
{
    for (int64_t form = 0; form < 4; form++) {
        anekit_builder *b = anekit_builder_create();
        anekit_type grid = {ANEKIT_FP16, 2, {form & 1 ? 100 : 1, form & 2 ? 3 : 1}};
        anekit_value *table =
            ANEKIT_OP(b, "constexpr_blockwise_shift_scale",
                      {"data", weight(b, (anekit_type){ANEKIT_INT8, 2, {100, 48}})},
                      {"scale", weight(b, grid)}, {"offset", weight(b, grid)});
        anekit_value *ids = trial_input(b, "ids", (anekit_type){ANEKIT_INT32, 2, {1, 7}});
        cpu_trial trial;
        trial_build(&trial, *state, b, ANEKIT_OP(b, "gather", {"x", table}, {"indices", ids}));
        assert_true(ak_cpu_weight_bytes(*state) < 100);
        finish(&trial, form & 1 ? "gather gather gather elementwise" : "gather elementwise", 1e-3);
    }
}

/* In fp32, 3 times fp16's nearest to a third is just below 1. */
static void a_step_function_sees_rounded_values(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP16});
    x = ANEKIT_OP(b, "mul", {"x", x}, {"y", anekit_builder_scalar(b, ANEKIT_FP16, 1.0 / 3)});
    cpu_trial trial;
    trial_build(&trial, *state, b, ANEKIT_OP(b, "floor", {"x", x}));
    ak_tensor input = trial_port(&trial, 0), output = trial_port(&trial, 1);
    ak_set(&input, 0, 3);
    trial_compare(&trial, 0, "floor");
    assert_true(ak_get(&output, 0) == 1);
    trial_end(&trial);
}

static void sizes_may_depend_on_data(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x =
        ANEKIT_OP(b, "relu", {"x", trial_input(b, "x", (anekit_type){ANEKIT_FP32, 1, {50}})});
    anekit_value *places = ANEKIT_OP(b, "non_zero", {"x", x});
    anekit_builder_output(b, "places", places);
    anekit_value *total =
        ANEKIT_OP(b, "reduce_sum", {"x", ANEKIT_OP(b, "gather", {"x", x}, {"indices", places})});
    cpu_trial trial;
    trial_build(&trial, *state, b, ANEKIT_OP(b, "add", {"x", x}, {"y", total}));
    for (uint64_t seed = 0; seed < 4; seed++) {
        trial_fill(&trial, seed);
        trial_compare(&trial, 1e-6, "non_zero");
    }
    trial_end(&trial);
}

static void an_open_output_stays_open_when_folding_settles_it(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP16, 1, {500}});
    for (int side = 0; side < 2; side++) {
        anekit_builder_begin_block(b, NULL, 0, NULL);
        anekit_value *size = ANEKIT_INTS(b, 400 + side);
        anekit_value *y =
            ANEKIT_OP(b, "slice_by_size", {"x", x}, {"begin", ANEKIT_INTS(b, 1)}, {"size", size});
        anekit_builder_end_block(b, &y, 1);
    }
    cpu_trial trial;
    trial_build(&trial, *state, b, ANEKIT_OP(b, "cond", {"pred", anekit_builder_bool(b, true)}));
    assert_false(ak_type_is_static(&trial.ports[1]->layout.type));
    finish(&trial, "store", 0);
}

static void expect_run_error(cpu_trial *trial, const char *words)
{
    anekit_diags *diags = anekit_diags_create();
    assert_int_equal(ak_cpu_backend.run(trial->executable, trial->ports, diags), ANEKIT_ERROR_RUN);
    assert_non_null(strstr(anekit_diags_text(diags), words));
    anekit_diags_destroy(diags);
    trial_end(trial);
}

static void a_bad_index_and_an_endless_loop_are_errors(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *index = trial_input(b, "index", (anekit_type){ANEKIT_INT32, 1, {1}});
    cpu_trial trial;
    trial_build(&trial, *state, b,
                ANEKIT_OP(b, "gather", {"x", weight(b, (anekit_type){ANEKIT_FP16, 2, {5, 3}})},
                          {"indices", index}));
    *(int32_t *)trial.ports[0]->data = 5;
    expect_run_error(&trial, "index 5 is out of range");

    b = anekit_builder_create();
    anekit_value *start = trial_input(b, "goes_on", (anekit_type){ANEKIT_BOOL}), *param = NULL;
    for (int block = 0; block < 2; block++) {
        anekit_builder_begin_block(b, &start, 1, &param);
        anekit_builder_end_block(b, &param, 1);
    }
    trial_build(&trial, *state, b, ANEKIT_OP(b, "while_loop", {"loop_vars", start}));
    *(bool *)trial.ports[0]->data = true;
    expect_run_error(&trial, "has not ended");
}

static void steps_can_be_timed(void **state)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP32, 2, {64, 512}});
    cpu_trial trial;
    trial_build(&trial, *state, b, ANEKIT_OP(b, "softmax", {"x", x}));
    double seconds = 0;
    assert_steps(&trial, "softmax");
    assert_true(ak_op_is(ak_cpu_step(trial.executable, 0).op, "softmax"));
    assert_int_equal(ak_cpu_run_timed(trial.executable, trial.ports, &seconds, NULL), ANEKIT_OK);
    assert_true(seconds > 0 && isfinite(seconds));
    trial_end(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_are_shared_in_their_stored_width),
        cmocka_unit_test(a_quantized_embedding_is_never_expanded),
        cmocka_unit_test(runs_allocate_nothing),
        cmocka_unit_test(a_chain_is_one_step_between_the_ports),
        cmocka_unit_test(a_residual_block_is_its_convolutions),
        cmocka_unit_test(few_output_channels_have_their_own_kernel),
        cmocka_unit_test(transposes_fold_into_products),
        cmocka_unit_test(chained_softmaxes_share_no_product),
        cmocka_unit_test(memory_is_reused),
        cmocka_unit_test(a_resize_shrinks_first_and_keeps_infinities),
        cmocka_unit_test(a_cache_is_updated_and_read_in_place),
        cmocka_unit_test(a_step_function_sees_rounded_values),
        cmocka_unit_test(sizes_may_depend_on_data),
        cmocka_unit_test(an_open_output_stays_open_when_folding_settles_it),
        cmocka_unit_test(a_bad_index_and_an_endless_loop_are_errors),
        cmocka_unit_test(steps_can_be_timed),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
