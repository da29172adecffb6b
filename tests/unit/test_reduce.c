/* The reducer finds exactly the ops at fault, in few failures. */
#include "ir/ir.h"
#include "support/mil_text.h"
#include "support/random_graph.h"

#include <anekit/reduce.h>
#include <stdio.h>

/* Fails when all of the named values are computed. */
typedef struct fault {
    const char *names[4];
    size_t failures, passes;
    size_t most_failures; /* 0: no limit */
} fault;

static bool computes(const anekit_module *module, const char *name)
{
    const ak_block *body = module->funcs[0]->body;
    for (size_t i = 0; i < body->op_count; i++)
        if (ak_streq(ak_op_label(body->ops[i]), name))
            return true;
    return false;
}

static anekit_verdict judge(void *context, const anekit_candidate *candidate)
{
    fault *f = context;
    assert_in_range(candidate->op_count, 1, candidate->best_op_count - 1);
    if (f->most_failures && f->failures == f->most_failures)
        return ANEKIT_VERDICT_STOP;
    bool fails = true;
    for (size_t i = 0; f->names[i]; i++)
        fails &= computes(candidate->module, f->names[i]);
    ++*(fails ? &f->failures : &f->passes);
    return fails ? ANEKIT_VERDICT_FAILS : ANEKIT_VERDICT_PASSES;
}

static anekit_reduction *reduce(anekit_module *module, fault *f)
{
    anekit_reduction *reduction;
    assert_int_equal(anekit_module_reduce(module, judge, f, NULL, &reduction, NULL), ANEKIT_OK);
    anekit_module_destroy(module);
    return reduction;
}

/* Value vN is on line N + 3. */
static anekit_module *chain(int count)
{
    ak_text text = {0};
    ak_text_printf(&text, "program(1.3)\n{\nfunc main<ios18>(tensor<fp16, [4]> v0) {\n");
    for (int i = 1; i <= count; i++)
        ak_text_printf(&text, "tensor<fp16, [4]> v%d = relu(x = v%d);\n", i, i - 1);
    ak_text_printf(&text, "} -> (v%d);\n}\n", count);
    anekit_module *module = mil_parse(ak_text_string(&text), NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    ak_text_free(&text);
    return module;
}

static void finds_the_ops_in_few_failures(void **state)
{
    (void)state;
    static const struct {
        fault fault;
        size_t count, most_failures, most_passes;
    } cases[] = {
        {{{"v1"}}, 1, 2, 100},
        {{{"v500"}}, 1, 2, 100},
        {{{"v1000"}}, 1, 2, 100},
        {{{"v32", "v33"}}, 2, 2, 130},
        {{{"v700", "v701", "v703"}}, 3, 5, 200},
        {{{"v3", "v998"}}, 2, 10, 300},
        {{{"v200", "v600"}}, 2, 10, 400},
        {{{"v10", "v500", "v990"}}, 3, 10, 400},
    };
    for (size_t i = 0; i < AK_COUNT(cases); i++) {
        fault f = cases[i].fault;
        anekit_reduction *reduction = reduce(chain(1000), &f);
        assert_true(reduction->is_complete);
        assert_int_equal(reduction->original_op_count, 1000);
        assert_int_equal(reduction->op_count, cases[i].count);
        for (size_t j = 0; j < cases[i].count; j++) {
            char name[16];
            snprintf(name, sizeof name, "v%u", reduction->ops[j]->line - 3);
            assert_string_equal(name, f.names[j]);
            assert_string_equal(reduction->ops[j]->name, f.names[j]);
        }
        assert_in_range(f.failures, 1, cases[i].most_failures);
        assert_in_range(f.passes, 0, cases[i].most_passes);
        anekit_reduction_destroy(reduction);
    }
}

static void keeps_the_best_when_stopped(void **state)
{
    (void)state;
    fault f = {{"v500"}, .most_failures = 1};
    anekit_reduction *reduction = reduce(chain(1000), &f);
    assert_false(reduction->is_complete);
    assert_int_equal(reduction->op_count, 32);
    assert_true(computes(reduction->module, "v500"));
    anekit_reduction_destroy(reduction);
}

static void cut_values_become_ports_and_weights_go(void **state)
{
    (void)state;
    static const char text[] = MIL_PROGRAM(
        "tensor<fp16, [17]> x, tensor<fp16, [17]> other",
        MIL_OP("tensor<fp16, [17]> w = const()[val = tensor<fp16, [17]>([1, 2, 3, 4, 5, 6, 7, 8, "
               "9, 1, 2, 3, 4, 5, 6, 7, 8])]")
            MIL_OP("tensor<fp16, [17]> a = add(x = x, y = other)")
                MIL_OP("tensor<fp16, [17]> b = mul(x = a, y = w)")
                    MIL_OP("tensor<fp16, [17]> y = sub(x = b, y = a)"),
        "y");
    fault f = {{"b"}};
    anekit_reduction *reduction = reduce(mil_parse(text, NULL, ANEKIT_MISSING_WEIGHTS_FAIL), &f);
    assert_mil_prints(
        reduction->module, NULL,
        MIL_PROGRAM("tensor<fp16, [17]> a",
                    MIL_OP("tensor<fp16, [17]> w = const()[val = tensor<fp16, [17]>(BLOBFILE(path "
                           "= string(\"@model_path/weights/left-out.bin\"), offset = uint64(64)))]")
                        MIL_OP("tensor<fp16, [17]> b = mul(x = a, y = w)"),
                    "b"));
    assert_int_equal(anekit_module_missing_weight_count(reduction->module), 1);
    anekit_reduction_destroy(reduction);
}

static void isolates_any_op_of_a_random_graph(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        anekit_module *module = random_graph(seed, ANEKIT_FP16, 20, 64);
        const ak_block *body = module->funcs[0]->body;
        size_t at = seed * 7 % body->op_count;
        while (body->ops[at]->results[0]->is_constant)
            at = (at + 1) % body->op_count;
        char name[64];
        snprintf(name, sizeof name, "%s", ak_op_label(body->ops[at]));
        anekit_reduction *reduction = reduce(module, &(fault){{name}});
        assert_int_equal(reduction->op_count, 1);
        assert_string_equal(reduction->ops[0]->name, name);
        anekit_reduction_destroy(reduction);
    }
}

static void refuses_bad_arguments(void **state)
{
    (void)state;
    anekit_module *module = chain(2), *refused;
    anekit_reduction *reduction;
    anekit_reduce_options options = {sizeof options, "absent"};
    assert_int_equal(anekit_module_reduce(module, NULL, NULL, NULL, &reduction, NULL),
                     ANEKIT_ERROR_ARGUMENT);
    assert_int_equal(anekit_module_reduce(module, judge, NULL, &options, &reduction, NULL),
                     ANEKIT_ERROR_ARGUMENT);
    assert_null(reduction);
    assert_int_equal(anekit_device_find_refused(NULL, module, NULL, &refused, NULL),
                     ANEKIT_ERROR_ARGUMENT);
    anekit_module_destroy(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_ops_in_few_failures),
        cmocka_unit_test(keeps_the_best_when_stopped),
        cmocka_unit_test(cut_values_become_ports_and_weights_go),
        cmocka_unit_test(isolates_any_op_of_a_random_graph),
        cmocka_unit_test(refuses_bad_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
