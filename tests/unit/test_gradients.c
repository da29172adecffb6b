/* Autodiff: finite differences, the forms that it emits, the split, and its errors. PyTorch judges
 * each rule in tests/conformance/test_gradients.py. */
#include "ir/interpreter.h"
#include "passes/autodiff.h"
#include "support/compiled.h"

#include <math.h>

enum {
    TOKENS = 4,
    WIDTH = 6,
    HIDDEN = 10,
    MOST_VALUES = 32,
    MOST_ELEMENTS = 128
};

/* Values by port name. Inputs that it lacks are drawn at random. */
typedef struct bank {
    size_t count;
    char names[MOST_VALUES][64];
    float data[MOST_VALUES][MOST_ELEMENTS];
} bank;

static float *slot(bank *values, const char *name)
{
    for (size_t i = 0; i < values->count; i++)
        if (ak_streq(values->names[i], name))
            return values->data[i];
    assert_true(values->count < MOST_VALUES && strlen(name) < sizeof values->names[0]);
    memcpy(values->names[values->count], name, strlen(name) + 1);
    float *data = values->data[values->count++];
    for (size_t i = 0; i < MOST_ELEMENTS; i++)
        data[i] = (float)sin((double)(i * i + 31 * values->count) * 1.7);
    return data;
}

static void evaluate(const ak_module *module, bank *values)
{
    const ak_func *func = module->funcs[0];
    ak_tensor inputs[MOST_VALUES];
    for (size_t i = 0; i < func->info.input_count; i++) {
        inputs[i] = func->body->params[i]->tensor;
        inputs[i].data = slot(values, func->body->params[i]->name);
    }
    ak_interpreter *interpreter;
    assert_int_equal(ak_interpreter_create(func, NULL, &interpreter, NULL), ANEKIT_OK);
    assert_int_equal(ak_interpreter_run(interpreter, inputs, NULL), ANEKIT_OK);
    for (size_t i = 0; i < func->info.output_count; i++) {
        const ak_tensor *output = ak_interpreter_get(interpreter, func->outputs[i]);
        assert_true(output->type.dtype == ANEKIT_FP32 && ak_count(output) <= MOST_ELEMENTS);
        memcpy(slot(values, func->outputs[i]->name), output->data, ak_bytes(output));
    }
    ak_interpreter_destroy(interpreter);
}

static ak_module *finished(ak_builder *b)
{
    ak_module *module;
    anekit_diags *diags = anekit_diags_create();
    if (anekit_builder_finish(b, &module, diags) != ANEKIT_OK)
        fail_msg("%s", anekit_diags_text(diags));
    anekit_diags_destroy(diags);
    anekit_builder_destroy(b);
    return module;
}

static size_t count_ops(const ak_module *module, const char *name)
{
    const ak_block *body = module->funcs[0]->body;
    size_t count = 0;
    for (size_t i = 0; i < body->op_count; i++)
        count += ak_op_is(body->ops[i], name);
    return count;
}

static ak_value *matrix(ak_builder *b, const char *name, int64_t rows, int64_t columns)
{
    return anekit_builder_input(b, name, &(anekit_type){ANEKIT_FP32, 2, {rows, columns}});
}

static ak_value *apply(ak_builder *b, const char *op, ak_value *x, ak_value *y)
{
    return ANEKIT_OP(b, op, {"x", x}, {"y", y});
}

static ak_value *times_transposed(ak_builder *b, ak_value *x, ak_value *y)
{
    return ANEKIT_OP(b, "matmul", {"x", x}, {"y", y},
                     {"transpose_y", anekit_builder_bool(b, true)});
}

static ak_value *rms_norm(ak_builder *b, ak_value *x)
{
    ak_value *mean =
        ANEKIT_OP(b, "reduce_mean", {"x", apply(b, "mul", x, x)}, {"axes", ANEKIT_INTS(b, -1)},
                  {"keep_dims", anekit_builder_bool(b, true)});
    mean = apply(b, "add", mean, anekit_builder_scalar(b, ANEKIT_FP32, 1e-5));
    return apply(b, "mul", x, apply(b, "pow", mean, anekit_builder_scalar(b, ANEKIT_FP32, -0.5)));
}

static const char *const names[] = {"x", "gain", "query", "gate", "up", "down"};
static const char *const gradient_names[] = {"dx", "dgain", "dquery", "dgate", "dup", "ddown"};

/* A transformer layer with `y`, its seed `dy`, and gradients by the inputs from `first` on. */
static ak_module *layer(size_t first)
{
    static const int64_t shapes[][2] = {{TOKENS, WIDTH}, {1, WIDTH},      {WIDTH, WIDTH},
                                        {HIDDEN, WIDTH}, {HIDDEN, WIDTH}, {WIDTH, HIDDEN}};
    ak_builder *b = anekit_builder_create();
    ak_value *in[AK_COUNT(names)], *gradients[AK_COUNT(names)];
    for (size_t i = 0; i < AK_COUNT(names); i++)
        in[i] = matrix(b, names[i], shapes[i][0], shapes[i][1]);
    ak_value *n = apply(b, "mul", rms_norm(b, in[0]), in[1]);
    ak_value *scores = times_transposed(b, times_transposed(b, n, in[2]), n);
    ak_value *h =
        apply(b, "add", in[0], apply(b, "matmul", ANEKIT_OP(b, "softmax", {"x", scores}), n));
    n = rms_norm(b, h);
    ak_value *gate = ANEKIT_OP(b, "silu", {"x", times_transposed(b, n, in[3])});
    ak_value *inner = apply(b, "mul", gate, times_transposed(b, n, in[4]));
    ak_value *y = apply(b, "add", h, times_transposed(b, inner, in[5]));
    anekit_builder_output(b, "y", y);
    ak_value *dy = matrix(b, "dy", TOKENS, WIDTH);
    anekit_builder_gradients(b, &y, &dy, 1, in + first, gradients + first, AK_COUNT(names) - first);
    for (size_t i = first; i < AK_COUNT(names); i++)
        anekit_builder_output(b, gradient_names[i], gradients[i]);
    return finished(b);
}

static double loss_with(const ak_module *module, bank values, const char *name, size_t i,
                        float step)
{
    slot(&values, name)[i] += step;
    evaluate(module, &values);
    double loss = 0;
    for (int k = 0; k < TOKENS * WIDTH; k++)
        loss += (double)slot(&values, "y")[k] * (double)slot(&values, "dy")[k];
    return loss;
}

static void gradients_are_the_finite_differences(void **state)
{
    (void)state;
    const float step = 1.0F / 512;
    ak_module *module = layer(0);
    bank values = {0};
    evaluate(module, &values);
    for (size_t k = 0; k < AK_COUNT(names); k++) {
        double error = 0, size = 0;
        for (size_t i = 0; i < ak_count(&module->funcs[0]->body->params[k]->tensor); i++) {
            double slope = (loss_with(module, values, names[k], i, step) -
                            loss_with(module, values, names[k], i, -step)) /
                           (2 * (double)step);
            error = hypot(error, slope - (double)slot(&values, gradient_names[k])[i]);
            size = hypot(size, slope);
        }
        /* fp32's rounding over the step, and the step squared, are each near 1e-4. */
        assert_true(size > 0.1 && error < 2e-3 * size);
    }
    anekit_module_destroy(module);
}

static void nothing_is_emitted_that_is_not_needed(void **state)
{
    (void)state;
    ak_module *all = layer(0), *last = layer(AK_COUNT(names) - 1);
    assert_int_equal(count_ops(all, "matmul"), 3 * 6);
    assert_int_equal(count_ops(all, "transpose") + count_ops(all, "tile"), 0);
    assert_int_equal(count_ops(all, "pow") + count_ops(all, "real_div"), 2);
    assert_int_equal(count_ops(last, "matmul"), 6 + 1);
    anekit_module_destroy(all);
    anekit_module_destroy(last);
}

static void expect_same_gradients(bank *found, bank *expected, const ak_module *joint)
{
    for (size_t i = 0; i < joint->funcs[0]->info.output_count; i++) {
        const ak_value *output = joint->funcs[0]->outputs[i];
        assert_memory_equal(slot(found, output->name), slot(expected, output->name),
                            ak_bytes(&output->tensor));
    }
}

/* The inputs that `joint` would draw, and none of its outputs. */
static bank inputs_of(const ak_module *joint)
{
    bank values = {0};
    for (size_t i = 0; i < joint->funcs[0]->info.input_count; i++)
        slot(&values, joint->funcs[0]->info.inputs[i]->name);
    return values;
}

static void a_split_gives_the_same_gradients(void **state)
{
    (void)state;
    /* The query, the probabilities, the second norm and its factor, the gate and `up`. */
    static const size_t saved[] = {[AK_SAVE_COSTLY] = 6, [AK_SAVE_NOTHING] = 0};
    ak_module *joint = layer(0), *forward, *backward;
    bank expected = inputs_of(joint);
    evaluate(joint, &expected);
    for (size_t saving = 0; saving < AK_COUNT(saved); saving++) {
        assert_int_equal(
            ak_split_backward(joint->funcs[0], 1, (ak_saving)saving, &forward, &backward, NULL),
            ANEKIT_OK);
        assert_int_equal(forward->funcs[0]->info.input_count, AK_COUNT(names));
        assert_int_equal(forward->funcs[0]->info.output_count, 1 + saved[saving]);
        assert_int_equal(count_ops(backward, "matmul"), saving == AK_SAVE_NOTHING ? 12 + 5 : 12);
        bank found = inputs_of(joint);
        evaluate(forward, &found);
        evaluate(backward, &found);
        expect_same_gradients(&found, &expected, joint);
        anekit_module_destroy(forward);
        anekit_module_destroy(backward);
    }
    anekit_module_destroy(joint);
}

static void a_random_mask_is_saved_and_not_drawn_again(void **state)
{
    (void)state;
    ak_builder *b = anekit_builder_create();
    ak_value *x = matrix(b, "x", TOKENS, WIDTH), *dx;
    ak_value *mask = ANEKIT_OP(b, "random_bernoulli", {"shape", ANEKIT_INTS(b, TOKENS, WIDTH)});
    ak_value *y = apply(b, "mul", x, mask), *dy = matrix(b, "dy", TOKENS, WIDTH);
    anekit_builder_output(b, "y", y);
    anekit_builder_gradients(b, &y, &dy, 1, &x, &dx, 1);
    anekit_builder_output(b, "dx", dx);
    ak_module *joint = finished(b), *forward, *backward;
    assert_int_equal(
        ak_split_backward(joint->funcs[0], 1, AK_SAVE_NOTHING, &forward, &backward, NULL),
        ANEKIT_OK);
    assert_int_equal(forward->funcs[0]->info.output_count, 2);
    assert_int_equal(count_ops(backward, "random_bernoulli"), 0);
    anekit_module_destroy(joint);
    anekit_module_destroy(forward);
    anekit_module_destroy(backward);
}

static void gradients_have_gradients_and_unused_values_get_zeros(void **state)
{
    (void)state;
    ak_builder *b = anekit_builder_create();
    ak_value *by[] = {matrix(b, "x", 1, 1), matrix(b, "unused", 1, 2)}, *first[2], *second;
    ak_value *y = apply(b, "pow", by[0], anekit_builder_scalar(b, ANEKIT_FP32, 4));
    anekit_builder_gradients(b, &y, NULL, 1, by, first, 2);
    anekit_builder_gradients(b, first, NULL, 1, by, &second, 1);
    anekit_builder_output(b, "zeros", first[1]);
    anekit_builder_output(b, "curvature", second);
    compiled run = compile_module("cpu", finished(b));
    put_floats(&run, "x", FLOATS(3));
    put_floats(&run, "unused", FLOATS(1, 1));
    run_once(&run);
    expect_floats(&run, "zeros", FLOATS(0, 0));
    expect_floats(&run, "curvature", FLOATS(12 * 3 * 3));
    compiled_destroy(&run);
}

static void expect_refusal(ak_builder *b, anekit_status expected, const char *words)
{
    ak_module *module;
    anekit_diags *diags = anekit_diags_create();
    expect_failure(diags, anekit_builder_finish(b, &module, diags), expected, words);
    anekit_diags_destroy(diags);
    anekit_builder_destroy(b);
}

static void bad_requests_are_refused(void **state)
{
    (void)state;
    static const char *const messages[] = {"needs a seed", "its seed is", "needs floats",
                                           "a value is NULL", "a place for the results"};
    for (size_t i = 0; i < AK_COUNT(messages); i++) {
        ak_builder *b = anekit_builder_create();
        ak_value *x = matrix(b, "x", 2, 3), *gradient = x;
        ak_value *seeds[] = {NULL, matrix(b, "seed", 3, 2), x, x, x};
        ak_value *by[] = {x, x, anekit_builder_int(b, 1), NULL, x};
        anekit_builder_gradients(b, &x, &seeds[i], 1, &by[i], i == 4 ? NULL : &gradient, 1);
        assert_true(i == 4 || !gradient);
        expect_refusal(b, ANEKIT_ERROR_ARGUMENT, messages[i]);
    }
    ak_value *nothing = NULL;
    anekit_builder_gradients(NULL, &nothing, NULL, 1, &nothing, &nothing, 1);
    assert_int_equal(anekit_module_gradients(NULL, NULL, NULL, NULL), ANEKIT_ERROR_ARGUMENT);
}

static void a_path_through_a_state_is_not_taken_for_zero(void **state)
{
    (void)state;
    ak_builder *b = anekit_builder_create();
    ak_value *x = matrix(b, "x", 1, 1), *gradient;
    ak_value *memory = anekit_builder_state(b, "memory", anekit_value_type(x));
    ANEKIT_OP(b, "write_state", {"input", memory}, {"data", x});
    ak_value *y = ANEKIT_OP(b, "read_state", {"input", memory});
    anekit_builder_gradients(b, &y, NULL, 1, &x, &gradient, 1);
    expect_refusal(b, ANEKIT_ERROR_UNSUPPORTED, "read_state has no gradient");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_are_the_finite_differences),
        cmocka_unit_test(nothing_is_emitted_that_is_not_needed),
        cmocka_unit_test(a_split_gives_the_same_gradients),
        cmocka_unit_test(a_random_mask_is_saved_and_not_drawn_again),
        cmocka_unit_test(gradients_have_gradients_and_unused_values_get_zeros),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(a_path_through_a_state_is_not_taken_for_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
