/* The cost of the heavy ops, against counts worked out by hand: two per multiply-add. */
#include "ir/ir.h"

#include <anekit/module.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define INPUTS                                                                                     \
    "tensor<fp32, [2, 6, 8, 8]> image, tensor<fp32, [6, 3, 3, 3]> filters, "                       \
    "tensor<fp32, [2, 5, 3]> a, tensor<fp32, [2, 7, 3]> b, tensor<fp32, [2, 7, 4]> c, "            \
    "tensor<fp32, [?, 3]> open, tensor<fp32, [5, 1]> h"

static const struct {
    const char *statement;
    int flops;
} cases[] = {
    {"tensor<fp32, [2, 6, 6, 6]> y = conv(x = image, weight = filters, groups = int32(2))",
     2 * (2 * 6 * 6 * 6) * (3 * 3 * 3)},
    {"tensor<fp32, [2, 3, 10, 10]> y = conv_transpose(x = image, weight = filters)",
     2 * (2 * 6 * 8 * 8) * (3 * 3 * 3)},
    {"tensor<fp32, [2, 6, 7, 6]> y = max_pool(x = image, pad_type = string(\"valid\"), "
     "kernel_sizes = tensor<int32, [2]>([2, 3]))",
     (2 * 6 * 7 * 6) * (2 * 3)},
    {"tensor<fp32, [2, 5, 7]> y = matmul(x = a, y = b, transpose_y = bool(true))",
     2 * (2 * 5 * 7) * 3},
    {"tensor<fp32, [?, 2]> y = linear(x = open, "
     "weight = tensor<fp32, [2, 3]>([[1, 2, 3], [4, 5, 6]]))",
     2 * 2 * 3},
    {"tensor<fp32, [2, 5, 4]> y = scaled_dot_product_attention(query = a, key = b, value = c)",
     2 * (2 * 5 * 7) * (3 + 4)},
    {"tensor<fp32, [1, 5, 1]> y, tensor<fp32, [5, 1]> last = rnn(x = a, initial_h = h, "
     "weight_ih = tensor<fp32, [1, 3]>([[1, 2, 3]]), weight_hh = tensor<fp32, [1, 1]>([[1]]))",
     2 * (2 * 5) * (3 + 1)},
};

static void test_flops(void **state)
{
    (void)state;
    for (size_t i = 0; i < AK_COUNT(cases); i++) {
        char text[1024];
        int length =
            snprintf(text, sizeof text, "program(1.3) { func main<ios18>(%s) { %s; } -> (y); }",
                     INPUTS, cases[i].statement);
        anekit_module *module = NULL;
        assert_int_equal(anekit_module_parse(text, (size_t)length, NULL, NULL, &module, NULL),
                         ANEKIT_OK);
        const ak_op *op = module->funcs[0]->body->results[0]->op;
        ak_arena scratch = {0};
        ak_call call;
        assert_int_equal(ak_op_call(op, &scratch, &call, NULL), ANEKIT_OK);
        assert_int_equal((int)op->def->flops(&call), cases[i].flops);
        ak_arena_free(&scratch);
        anekit_module_destroy(module);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_flops)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
