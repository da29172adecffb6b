/* The public builder, and the passes that every device uses. */
#include "passes/passes.h"
#include "support/compiled.h"

static const anekit_type pair = {ANEKIT_FP32, 1, {2}};

static anekit_module *finish(anekit_builder *b)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_module *module;
    if (anekit_builder_finish(b, &module, diags) != ANEKIT_OK)
        fail_msg("%s", anekit_diags_text(diags));
    anekit_builder_destroy(b);
    anekit_diags_destroy(diags);
    return module;
}

static void expect_refusal(anekit_builder *b, anekit_status expected, const char *words)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_module *module;
    anekit_status status = anekit_builder_finish(b, &module, diags);
    assert_null(module);
    assert_int_equal(anekit_diags_count(diags), 1);
    expect_failure(diags, status, expected, words);
    anekit_builder_destroy(b);
    anekit_diags_destroy(diags);
}

static void the_first_error_is_kept(void **state)
{
    (void)state;
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = anekit_builder_input(b, "x", &pair);
    anekit_value *y = anekit_builder_input(b, "y", &(anekit_type){ANEKIT_FP32, 1, {3}});
    anekit_value *sum = ANEKIT_OP(b, "add", {"x", x}, {"y", y});
    assert_null(sum);
    anekit_builder_output(b, "z", ANEKIT_OP(b, "no_such_op", {"x", sum}));
    expect_refusal(b, ANEKIT_ERROR_INVALID, "[2] and [3] do not broadcast");

    b = anekit_builder_create();
    ANEKIT_OP(b, "relu", {"input", anekit_builder_input(b, "x", &pair)});
    expect_refusal(b, ANEKIT_ERROR_INVALID, "no parameter 'input' in ios18; it takes: x");

    b = anekit_builder_create();
    anekit_builder_scalar(b, ANEKIT_INT8, 300);
    expect_refusal(b, ANEKIT_ERROR_ARGUMENT, "300, which int8 cannot hold");

    b = anekit_builder_create();
    anekit_builder_input(b, "a\"b", &pair);
    expect_refusal(b, ANEKIT_ERROR_ARGUMENT, "cannot be a name");

    b = anekit_builder_create();
    anekit_builder_input(b, "x", &(anekit_type){ANEKIT_FP32, 3, {1LL << 40, 0, 1LL << 40}});
    expect_refusal(b, ANEKIT_ERROR_UNSUPPORTED, "larger than the limit");

    b = anekit_builder_create();
    x = anekit_builder_input(b, "x", &pair);
    anekit_builder_function(b, "second", NULL);
    ANEKIT_OP(b, "relu", {"x", x});
    expect_refusal(b, ANEKIT_ERROR_INVALID, "another function");
}

static void the_error_can_be_asked_for_early(void **state)
{
    (void)state;
    anekit_diags *diags = anekit_diags_create();
    anekit_builder *b = anekit_builder_create();
    assert_int_equal(anekit_builder_status(b, diags), ANEKIT_OK);
    anekit_builder_scalar(b, ANEKIT_INT8, 300);
    expect_failure(diags, anekit_builder_status(b, diags), ANEKIT_ERROR_ARGUMENT, "cannot hold");
    expect_refusal(b, ANEKIT_ERROR_ARGUMENT, "cannot hold");
    anekit_diags_destroy(diags);
}

static void ops_describe_their_parameters(void **state)
{
    (void)state;
    assert_string_equal(anekit_op_at(0), "abs");
    for (size_t i = 1; anekit_op_at(i); i++)
        assert_true(strcmp(anekit_op_at(i - 1), anekit_op_at(i)) < 0);
    anekit_param param;
    assert_true(anekit_op_param("concat", NULL, 0, &param));
    assert_true(param.is_variadic && param.shares_dtype && !param.is_optional);
    assert_true(anekit_op_param("gather", "ios16", 3, &param));
    assert_string_equal(param.name, "batch_dims");
    assert_true(param.is_optional && param.is_constant && param.dtypes == 1U << ANEKIT_INT32);
    assert_false(anekit_op_param("gather", "ios15", 3, &param));
    assert_false(anekit_op_param("read_state", "ios17", 0, &param));
    assert_false(anekit_op_param(NULL, NULL, 0, &param));
}

static void ports_get_the_names_asked_for(void **state)
{
    (void)state;
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = anekit_builder_input(b, "x", &pair);
    anekit_value *positive = ANEKIT_OP(b, "relu", {"x", x});
    anekit_value *squared = ANEKIT_OP(b, "square", {"x", positive});
    anekit_builder_output(b, "relu", squared);
    anekit_builder_output(b, "again", squared);
    anekit_builder_output(b, "copy", x);
    compiled run = compile_module("cpu", finish(b));
    put_floats(&run, "x", FLOATS(-2, 3));
    run_once(&run);
    expect_floats(&run, "relu", FLOATS(0, 9));
    expect_floats(&run, "again", FLOATS(0, 9));
    expect_floats(&run, "copy", FLOATS(-2, 3));
    compiled_destroy(&run);
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static void borrowed_memory_is_released_once(void **state)
{
    (void)state;
    static const float weights[2] = {10, 20};
    int releases = 0;
    anekit_builder *b = anekit_builder_create();
    anekit_value *w = anekit_builder_borrow(b, "w", &pair, weights, count_release, &releases);
    anekit_builder_output(
        b, "y", ANEKIT_OP(b, "mul", {"x", anekit_builder_input(b, "x", &pair)}, {"y", w}));
    assert_ptr_equal(w->tensor.data, weights);
    compiled run = compile_module("ref", finish(b));
    put_floats(&run, "x", FLOATS(1, 2));
    run_once(&run);
    expect_floats(&run, "y", FLOATS(10, 40));
    assert_int_equal(releases, 0);
    compiled_destroy(&run);
    assert_int_equal(releases, 1);

    assert_null(anekit_builder_borrow(NULL, "w", &pair, weights, count_release, &releases));
    assert_int_equal(releases, 2);
}

/* Swaps a and b, and doubles the new b, `turns` times; a negative count is an input. */
static anekit_module *build_loop(int turns)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *limit = turns < 0 ? anekit_builder_input(b, "n", &(anekit_type){ANEKIT_INT32})
                                    : anekit_builder_int(b, turns);
    anekit_value *starts[] = {anekit_builder_int(b, 0), anekit_builder_input(b, "a", &pair),
                              anekit_builder_input(b, "b", &pair)},
                 *v[3];
    anekit_builder_begin_block(b, starts, 3, v);
    anekit_builder_end_block(b, (anekit_value *[]){ANEKIT_OP(b, "less", {"x", v[0]}, {"y", limit})},
                             1);
    anekit_builder_begin_block(b, starts, 3, v);
    anekit_value *next[] = {ANEKIT_OP(b, "add", {"x", v[0]}, {"y", anekit_builder_int(b, 1)}), v[2],
                            ANEKIT_OP(b, "add", {"x", v[1]}, {"y", v[1]})};
    anekit_builder_end_block(b, next, 3);
    anekit_value *loop = ANEKIT_OP(b, "while_loop", {"loop_vars", starts[0]},
                                   {"loop_vars", starts[1]}, {"loop_vars", starts[2]});
    anekit_builder_output(b, "p", anekit_value_result(loop, 1));
    anekit_builder_output(b, "q", anekit_value_result(loop, 2));
    return finish(b);
}

static size_t count_ops(const anekit_module *module, const char *name)
{
    size_t count = 0;
    const ak_block *body = module->funcs[0]->body;
    for (size_t i = 0; i < body->op_count; i++)
        count += ak_op_is(body->ops[i], name);
    return count;
}

static anekit_module *folded(anekit_module *module)
{
    anekit_module *result;
    assert_int_equal(ak_fold(module->funcs[0], &result, NULL), ANEKIT_OK);
    anekit_module_destroy(module);
    return result;
}

static void loops_keep_their_values_when_unrolled(void **state)
{
    (void)state;
    anekit_module *modules[] = {build_loop(3), folded(build_loop(3)), folded(build_loop(-1))};
    assert_int_equal(count_ops(modules[1], "while_loop"), 0);
    assert_int_equal(count_ops(modules[1], "add"), 3);
    assert_int_equal(count_ops(modules[2], "while_loop"), 1);
    for (size_t i = 0; i < AK_COUNT(modules); i++) {
        compiled run = compile_module("ref", modules[i]);
        put_floats(&run, "a", FLOATS(1, 2));
        put_floats(&run, "b", FLOATS(10, 20));
        if (i == 2)
            put_floats(&run, "n", FLOATS(3));
        run_once(&run);
        expect_floats(&run, "p", FLOATS(20, 40));
        expect_floats(&run, "q", FLOATS(4, 8));
        compiled_destroy(&run);
    }
    anekit_module *long_loop = folded(build_loop(1000000));
    assert_int_equal(count_ops(long_loop, "while_loop"), 1);
    anekit_module_destroy(long_loop);
}

static void a_loop_variable_can_grow(void **state)
{
    (void)state;
    compiled run = compile_text(
        "cpu", MIL_PROGRAM(
                   "tensor<fp32, [1]> x, int32 n",
                   "int32 count, tensor<fp32, [?]> y = while_loop(loop_vars = (int32(0), x))\n"
                   "(int32 i, tensor<fp32, [?]> a) { bool more = less(x = i, y = n); } -> (more)\n"
                   "(int32 i, tensor<fp32, [?]> a) { int32 j = add(x = i, y = int32(1));\n"
                   "tensor<fp32, [?]> b = concat(values = (a, a), axis = int32(0)); } -> (j, b);\n",
                   "y"));
    put_floats(&run, "x", FLOATS(7));
    put_floats(&run, "n", FLOATS(2));
    run_once(&run);
    expect_floats(&run, "y", FLOATS(7, 7, 7, 7));
    compiled_destroy(&run);
}

static void folding_computes_constants_and_keeps_compressed_weights(void **state)
{
    (void)state;
    anekit_module *module = folded(mil_parse(
        MIL_PROGRAM("tensor<fp32, [2]> x",
                    MIL_OP("tensor<fp32, [2]> c = sqrt(x = tensor<fp32, [2]>([4, 9]))")
                        MIL_OP("tensor<fp32, [2]> unused = exp(x = x)")
                            MIL_OP("tensor<fp32, [2]> w = constexpr_blockwise_shift_scale(data = "
                                   "tensor<int8, [2]>([1, 2]), scale = tensor<fp32, [1]>([0.5]))")
                                MIL_OP("tensor<fp32, [2]> y = mul(x = x, y = w)"),
                    "c, y"),
        NULL, ANEKIT_MISSING_WEIGHTS_FAIL));
    assert_mil_prints(
        module, NULL,
        MIL_PROGRAM(
            "tensor<fp32, [2]> x",
            MIL_OP("tensor<fp32, [2]> c = const()[val = tensor<fp32, [2]>([0x1p+1, 0x1.8p+1])]")
                MIL_OP("tensor<fp32, [2]> w = constexpr_blockwise_shift_scale(data = tensor<int8, "
                       "[2]>([1, 2]), scale = tensor<fp32, [1]>([0x1p-1]))")
                    MIL_OP("tensor<fp32, [2]> y = mul(x = x, y = w)"),
            "c, y"));
    anekit_module_destroy(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_error_is_kept),
        cmocka_unit_test(the_error_can_be_asked_for_early),
        cmocka_unit_test(ops_describe_their_parameters),
        cmocka_unit_test(ports_get_the_names_asked_for),
        cmocka_unit_test(borrowed_memory_is_released_once),
        cmocka_unit_test(loops_keep_their_values_when_unrolled),
        cmocka_unit_test(a_loop_variable_can_grow),
        cmocka_unit_test(folding_computes_constants_and_keeps_compressed_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
