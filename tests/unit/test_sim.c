/* The sim backend by itself: ports, the limit on programs, constants and packed weights. */
#include "backend/sim/arithmetic.h"
#include "backend/sim/sim.h"
#include "ir/interpreter.h"
#include "support/mil_text.h"
#include "support/random_graph.h"

#include <anekit/anekit.h>
#include <math.h>

static const anekit_compile_options as_written = {sizeof as_written, .as_written = 1};
static const anekit_compile_options unchecked = {sizeof unchecked, .as_written = 1, .no_check = 1};

static anekit_device *open_device(const char *name)
{
    anekit_device *device = NULL;
    assert_int_equal(anekit_device_open(name, NULL, &device, NULL), ANEKIT_OK);
    return device;
}

static ak_module *parse(const char *text)
{
    return mil_parse(text, NULL, (anekit_missing_weights)0);
}

static anekit_request *start(const char *device_name, const ak_module *module)
{
    anekit_device *device = open_device(device_name);
    anekit_program *program = NULL;
    anekit_request *request = NULL;
    assert_int_equal(anekit_device_compile(device, module, &unchecked, &program, NULL), ANEKIT_OK);
    assert_int_equal(anekit_request_create(program, &request, NULL), ANEKIT_OK);
    anekit_program_destroy(program);
    anekit_device_destroy(device);
    return request;
}

static const char relu[] = MIL_PROGRAM("tensor<fp16, [2, 3, 33]> x",
                                       MIL_OP("tensor<fp16, [2, 3, 33]> y = relu(x = x)"), "y");

static void test_rows_are_padded(void **state)
{
    (void)state;
    ak_module *module = parse(relu);
    anekit_request *request = start("sim", module);
    anekit_buffer *buffer = anekit_request_buffer(request, "y", NULL);
    anekit_array view;
    assert_int_equal(anekit_buffer_map(buffer, &view, NULL), ANEKIT_OK);
    assert_memory_equal(view.strides_bytes, ((int64_t[]){384, 128, 2}), 3 * sizeof(int64_t));
    anekit_buffer_unmap(buffer);
    assert_int_equal(ak_sim_layout(&(anekit_type){ANEKIT_FP32, 2, {5, 16}}).size_bytes, 320);
    assert_int_equal(ak_sim_layout(&(anekit_type){ANEKIT_FP16}).size_bytes, 64);
    anekit_request_destroy(request);
    anekit_module_destroy(module);
}

static void test_a_padded_state_lasts(void **state)
{
    (void)state;
    ak_module *module =
        parse(MIL_PROGRAM("tensor<fp16, [2, 1]> x, state<tensor<fp16, [2, 1]>> total",
                          MIL_OP("tensor<fp16, [2, 1]> old = read_state(input = total)")
                              MIL_OP("tensor<fp16, [2, 1]> y = add(x = x, y = old)")
                                  MIL_OP("write_state(data = y, input = total)"),
                          "y"));
    anekit_request *request = start("sim", module);
    float values[] = {1, 5};
    anekit_buffer_write_floats(anekit_request_buffer(request, "x", NULL), values, 2, NULL);
    for (int turn = 0; turn < 3; turn++)
        assert_int_equal(anekit_request_run(request, NULL), ANEKIT_OK);
    anekit_buffer_read_floats(anekit_request_buffer(request, "total", NULL), values, 2, NULL);
    assert_true(values[0] == 3 && values[1] == 15);
    anekit_request_destroy(request);
    anekit_module_destroy(module);
}

static void test_the_limit_on_loaded_programs(void **state)
{
    (void)state;
    ak_module *module = parse(relu);
    anekit_device *devices[] = {open_device("sim:m2"), open_device("sim:m2-pro")};
    anekit_program *programs[AK_CHIP_MAX_LOADED_PROGRAMS], *extra = NULL;
    anekit_diags *diags = anekit_diags_create();
    for (size_t i = 0; i < AK_COUNT(programs); i++)
        assert_int_equal(
            anekit_device_compile(devices[i % 2], module, &as_written, &programs[i], NULL),
            ANEKIT_OK);
    assert_int_equal(anekit_device_compile(devices[0], module, &as_written, &extra, diags),
                     ANEKIT_ERROR_UNSUPPORTED);
    assert_non_null(strstr(anekit_diags_text(diags), "128 programs"));
    anekit_program_destroy(programs[0]);
    assert_int_equal(anekit_device_compile(devices[0], module, &as_written, &programs[0], NULL),
                     ANEKIT_OK);
    for (size_t i = 0; i < AK_COUNT(programs); i++)
        anekit_program_destroy(programs[i]);
    anekit_diags_destroy(diags);
    anekit_device_destroy(devices[0]);
    anekit_device_destroy(devices[1]);
    anekit_module_destroy(module);
}

static void test_compressed_weights_are_expanded_once(void **state)
{
    (void)state;
    ak_module *module = parse(MIL_PROGRAM(
        "tensor<fp16, [2]> x",
        MIL_OP("tensor<fp16, [2]> w = constexpr_blockwise_shift_scale(data = tensor<int8, [2]>([3, "
               "-8]), scale = tensor<fp16, [1]>([0.5]))")
            MIL_OP("tensor<fp16, [2]> y = mul(x = x, y = w)"),
        "y"));
    ak_module *baked = NULL;
    assert_int_equal(ak_sim_bake(module->funcs[0], &baked, NULL), ANEKIT_OK);
    const ak_value *weight = ak_op_arg(baked->funcs[0]->outputs[0]->op, "y");
    assert_true(ak_op_is(weight->op, "const"));
    assert_true(ak_get(&weight->tensor, 0) == 1.5 && ak_get(&weight->tensor, 1) == -4);
    anekit_module_destroy(baked);
    anekit_module_destroy(module);
}

static void count_packing(void *count, void *memory)
{
    (void)memory;
    ++*(int *)count;
}

static void test_packed_weights_are_shared_while_held(void **state)
{
    (void)state;
    ak_weight_cache *cache = ak_weight_cache_create();
    ak_weight_key keys[] = {{.depth = 1}, {.depth = 1}, {.depth = 1, .arrangement = {0, 1}}};
    int packings = 0;
    for (int round = 1; round <= 2; round++) {
        ak_packed_weight *held[AK_COUNT(keys)];
        for (size_t i = 0; i < AK_COUNT(keys); i++)
            assert_int_equal(ak_weight_cache_acquire(cache, &keys[i], 8, count_packing, &packings,
                                                     &held[i], NULL),
                             ANEKIT_OK);
        assert_ptr_equal(held[0], held[1]);
        assert_int_equal(packings, 2 * round);
        for (size_t i = 0; i < AK_COUNT(keys); i++)
            ak_weight_cache_release(cache, held[i]);
    }
    ak_weight_cache_destroy(cache);
}

/* Runs an op both ways on the same arguments, so that no error is inherited. */
static anekit_status compare_with_reference(void *arithmetic, ak_call *call)
{
    if (call->result_count == 0)
        return ak_arithmetic_eval(arithmetic, call);
    AK_TRY(ak_call_eval(call));
    const ak_tensor *result = &call->results[0];
    const double *expected = ak_call_doubles(call, result);
    assert_non_null(expected);
    AK_TRY(ak_arithmetic_eval(arithmetic, call));
    for (size_t i = 0; i < ak_count(result); i++) {
        /* One step of fp16 for a tie, and the noise of a few thousand products. */
        if (!(fabs(ak_get(result, i) - expected[i]) <= fabs(expected[i]) * 0x1p-10 + 1e-3))
            fail_msg("%s gave %g, not %g", call->def->name, ak_get(result, i), expected[i]);
    }
    return ANEKIT_OK;
}

static void check_random_program(ak_arithmetic *arithmetic, uint64_t seed)
{
    ak_module *module = random_graph(seed, ANEKIT_FP16, 12, 3000);
    const ak_func *func = module->funcs[0];
    ak_arena arena = {0};
    ak_tensor *inputs = AK_NEW(&arena, ak_tensor, func->info.input_count);
    for (size_t i = 0; i < func->info.input_count; i++) {
        inputs[i] = func->body->params[i]->tensor;
        inputs[i].data = ak_arena_alloc(&arena, ak_bytes(&inputs[i]), 1);
        for (size_t j = 0; j < ak_count(&inputs[i]); j++)
            ak_set(&inputs[i], j, sin((double)(j * j + i)));
    }
    ak_interpreter *interpreter = NULL;
    ak_interpreter_options hooks = {.eval = compare_with_reference, .context = arithmetic};
    assert_int_equal(ak_interpreter_create(func, &hooks, &interpreter, NULL), ANEKIT_OK);
    assert_int_equal(ak_interpreter_run(interpreter, inputs, NULL), ANEKIT_OK);
    ak_interpreter_destroy(interpreter);
    ak_arena_free(&arena);
    anekit_module_destroy(module);
}

static void test_moderate_values_stay_near_the_reference(void **state)
{
    (void)state;
    ak_arithmetic *arithmetic = NULL;
    ak_arithmetic_options options = {{ak_chip_of(AK_M4)}, ak_pool_create(3)};
    assert_int_equal(ak_arithmetic_create(&options, &arithmetic, NULL), ANEKIT_OK);
    for (uint64_t seed = 0; seed < 300; seed++)
        check_random_program(arithmetic, seed);
    ak_arithmetic_destroy(arithmetic);
    ak_pool_destroy(options.pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows_are_padded),
        cmocka_unit_test(test_a_padded_state_lasts),
        cmocka_unit_test(test_the_limit_on_loaded_programs),
        cmocka_unit_test(test_compressed_weights_are_expanded_once),
        cmocka_unit_test(test_packed_weights_are_shared_while_held),
        cmocka_unit_test(test_moderate_values_stay_near_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
