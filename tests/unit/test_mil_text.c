#include "support/mil_text.h"

#include "base/random.h"

#define CONSTANT(type, value)                                                                      \
    MIL_PROGRAM("", MIL_OP(type " c = const()[val = " type value "]"), "c")

#define RANGES                                                                                     \
    "program(1.3)\n{\n    func main<ios18>(tensor<fp32, [2, ?]> x) [FlexibleShapeInformation = "   \
    "tuple<tuple<string, dict<string, tensor<int32, [?]>>>, tuple<string, dict<string, "           \
    "list<tensor<int32, [2]>, ?>>>>(((\"DefaultShapes\", {{\"x\", [2, 4]}}), (\"RangeDims\", "     \
    "{{\"x\", [[2, 2], [1, -1]]}})))] {\n        } -> (x);\n}"
#define ENUMERATED                                                                                 \
    "program(1.3)\n{\n    func main<ios18>(tensor<fp32, [?]> x) [FlexibleShapeInformation = "      \
    "tuple<tuple<string, dict<string, tensor<int32, [?]>>>, tuple<string, dict<string, "           \
    "dict<string, tensor<int32, [?]>>>>>(((\"DefaultShapes\", {{\"x\", [4]}}), "                   \
    "(\"EnumeratedShapes\", {{\"00000000\", {{\"x\", [4]}}}, {\"00000001\", {{\"x\", [9]}}}})))] " \
    "{\n        } -> (x);\n}"

static const char branches[] = MIL_PROGRAM(
    "bool p, state<tensor<fp16, [2]>> s, tensor<int4, [1, 3]> x",
    "            tensor<int4, [1, 3]> y = cond(pred = p)[name = string(\"choice\"), note = "
    "list<string, 2>([\"a\", \"b\"])]\n"
    "                () {\n"
    "                    tensor<int4, [1, 3]> a = const()[val = tensor<int4, [1, 3]>([[-8, 0, "
    "7]])];\n"
    "                } -> (a)\n"
    "                () {\n"
    "                } -> (x);\n",
    "y");

static void assert_becomes(const char *text, const char *expected)
{
    ak_module *module = mil_parse(text, NULL, ANEKIT_MISSING_WEIGHTS_ALLOW);
    assert_mil_prints(module, NULL, expected);
    anekit_module_destroy(module);
}

static void canonical_text_comes_back(void **state)
{
    (void)state;
    const char *const programs[] = {
        branches,
        RANGES,
        ENUMERATED,
        CONSTANT("tensor<fp16, [2, 0]>", "([])"),
        CONSTANT("tensor<uint3, [5]>", "([1, 7, 0, 5, 6])"),
        CONSTANT("tensor<bool, [1, 2]>", "([[true, false]])"),
        CONSTANT("tensor<string, [2]>", "([\"C:\\dir\", \"\xc3\xa9\"])"),
        CONSTANT("tensor<fp32, [3]>", "(BLOBFILE(path = string(\"@model_path/w.bin\"), offset = "
                                      "uint64(64)))"),
        MIL_PROGRAM("list<tensor<fp32, [?]>, 3> l, tensor_buffer<fp16, shape=[1, 3], "
                    "strides=[32, 1], interleave_factors=[1, 1]> x",
                    MIL_OP("list<tensor<fp32, [?]>, 3> y = identity<ios17>(x = l)"), "y"),
    };
    for (size_t i = 0; i < AK_COUNT(programs); i++)
        assert_becomes(programs[i], programs[i]);
}

static void loose_text_becomes_canonical(void **state)
{
    (void)state;
    assert_becomes("\xef\xbb\xbf// by hand\r\nprogram(1.3){/* one\r\nfunction */\tfunc main<ios18>("
                   "fp16 z,tensor<fp16,[]> a){\r\n\r\ntensor<fp16,[2,1]> c=const()[val="
                   "tensor<fp16,[2,1]>([1,0.125]),name=string(\"c\")];}->(c);}\r\n",
                   MIL_PROGRAM("fp16 a, fp16 z",
                               MIL_OP("tensor<fp16, [2, 1]> c = const()[name = string(\"c\"), val "
                                      "= tensor<fp16, [2, 1]>([[0x1p+0], [0x1p-3]])]"),
                               "c"));
}

#define INT_OP(name, value) MIL_OP("int32 " name " = const()[val = int32(" value ")]")

static void a_constant_may_only_be_repeated_unchanged(void **state)
{
    (void)state;
    assert_becomes(MIL_PROGRAM("", INT_OP("c", "1") INT_OP("c", "1"), "c"),
                   MIL_PROGRAM("", INT_OP("c", "1") INT_OP("c__1", "1"), "c"));
    assert_mil_refused(MIL_PROGRAM("", INT_OP("c", "1") INT_OP("c", "2"), "c"), NULL,
                       "'c' is already defined, on line 4");
}

static void any_string_stays_text(void **state)
{
    (void)state;
    static const char alphabet[] = "\"\\\n\r\tnx2a)];\xe9";
    uint64_t random = 3;
    for (int round = 0; round < 500; round++) {
        char string[9] = {0};
        for (int i = 0; i < round % 9; i++)
            string[i] = alphabet[ak_random_next(&random) % (sizeof alphabet - 1)];
        anekit_builder *builder = anekit_builder_create();
        anekit_builder_output(builder, "s", anekit_builder_string(builder, string));
        ak_module *built = NULL;
        assert_int_equal(anekit_builder_finish(builder, &built, NULL), ANEKIT_OK);
        ak_text text = {0};
        assert_int_equal(ak_mil_print(built, NULL, &text, NULL), ANEKIT_OK);
        const char *opening = strchr(text.data, '"');
        assert_ptr_equal(strpbrk(opening + 1, "\"\n"), strrchr(text.data, '"'));
        ak_module *parsed = mil_parse(text.data, NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
        assert_string_equal(*(const char **)mil_output(parsed, 0)->data, string);
        anekit_module_destroy(parsed);
        anekit_module_destroy(built);
        anekit_builder_destroy(builder);
        ak_text_free(&text);
    }
    assert_becomes(CONSTANT("string", "(\"a\\\"b\\\\\")"),
                   CONSTANT("string", "(\"a\\x22b\\x5c\")"));
}

static void options_set_the_header_and_names(void **state)
{
    (void)state;
    ak_module *module = mil_parse(CONSTANT("int32", "(1)"), NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    assert_mil_prints(module, &(ak_mil_print_options){AK_MIL_HEADER_D, .name_every_op = true},
                      "program(1.0)\n[buildInfo = dict<tensor<string, []>, tensor<string, []>>({{"
                      "\"coremlc-version\", \"3505.4.1\"}})]\n{\n    func main<ios18>() {\n"
                      "            tensor<int32, []> c = const()[name = tensor<string, []>(\"c\"), "
                      "val = tensor<int32, []>(1)];\n        } -> (c);\n}");
    anekit_module_destroy(module);
}

static void flexible_shapes_go_both_ways(void **state)
{
    (void)state;
    ak_module *module = mil_parse(RANGES, NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    const ak_flexible_input *input = module->funcs[0]->flexible;
    assert_true(input->has_range && input->least[1] == 1 && input->greatest[1] == -1);
    assert_true(ak_type_equal(&input->default_shape, &(anekit_type){ANEKIT_FP32, 2, {2, 4}}));
    module->funcs[0]->attributes.count = 0;
    assert_mil_prints(module, NULL, RANGES);
    anekit_module_destroy(module);

    module = mil_parse(ENUMERATED, NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    input = module->funcs[0]->flexible;
    assert_true(input->enumerated_count == 2 && input->enumerated[1].dims[0] == 9);
    module->funcs[0]->attributes.count = 0;
    assert_mil_prints(module, NULL, ENUMERATED);
    anekit_module_destroy(module);
}

static void errors_give_the_place_and_the_cause(void **state)
{
    (void)state;
    const char *const cases[][3] = {
        {"", ":1:1:", "begins with 'program'"},
        {"\xff\xfep", "<text>", "UTF-16"},
        {MIL_PROGRAM("fp16 x", "", "x, y"), ":4:18:", "'y' is not defined"},
        {MIL_PROGRAM("fp17 x", "", "x"), ":3:22:", "expected a type, found 'fp17'"},
        {MIL_PROGRAM("fp16 x, fp16 x", "", "x"), ":3:30:", "already defined"},
        {MIL_PROGRAM("fp16 x", MIL_OP("fp16 y = identity(x = z)"), "y"), ":4:35:", "'z'"},
        {MIL_PROGRAM("fp16 x", MIL_OP("fp16 y = frobnicate(x = x)"), "y"), ":4:13:", "frobnicate"},
        {MIL_PROGRAM("fp16 x", "fp16 y = identity(x = x)\n", "y"), ":5:9:", "expected ';'"},
        {CONSTANT("tensor<int32, [3]>", "([1, 2])"), ":4:69:", "has the shape [2]"},
        {CONSTANT("tensor<int32, [2, 2]>", "([[1, 2], [3]])"), ":4:84:", "this row has 1"},
        {CONSTANT("tensor<fp32, [65536, 65536]>", "([0])"), ":4:", "has the shape [1]"},
        {CONSTANT("int8", "(300)"), ":4:41:", "'300' is not a value of type int8"},
        {CONSTANT("string", "(\"open)"), ":4:45:", "ends inside this string"},
        {CONSTANT("string", "(\"\\x00\")"), ":4:45:", "zero byte"},
        {"program(1.3) /* open", ":1:14:", "ends inside this comment"},
        {"program(1.3){func f<ios9>(){}->();}", ":1:21:", "unknown opset 'ios9'"},
        {CONSTANT("int32", "(1)") " }", ":6:3:", "expected the end of the file"},
    };
    for (size_t i = 0; i < AK_COUNT(cases); i++) {
        assert_mil_refused(cases[i][0], NULL, cases[i][1]);
        assert_mil_refused(cases[i][0], NULL, cases[i][2]);
    }
}

static void assert_handled(const char *text, size_t length, bool must_fail)
{
    anekit_diags *diags = anekit_diags_create();
    ak_module *module = NULL;
    if (anekit_module_parse(text, length, NULL, NULL, &module, diags) == ANEKIT_OK) {
        assert_false(must_fail);
        ak_text printed = {0};
        assert_int_equal(ak_mil_print(module, NULL, &printed, NULL), ANEKIT_OK);
        assert_becomes(printed.data, printed.data);
        ak_text_free(&printed);
    } else {
        assert_int_equal(anekit_diags_count(diags), 1);
        assert_true(anekit_diags_at(diags, 0)->line > 0);
    }
    anekit_module_destroy(module);
    anekit_diags_destroy(diags);
}

static void damaged_text_is_refused_or_round_trips(void **state)
{
    (void)state;
    static const char noise[] = "(){}[]<>,;=?\"\\-019x \n/*\0\x80";
    const char *const programs[] = {branches, RANGES, ENUMERATED};
    uint64_t random = 4;
    for (size_t i = 0; i < AK_COUNT(programs); i++) {
        size_t length = strlen(programs[i]);
        for (size_t cut = 0; cut < length; cut++)
            assert_handled(programs[i], cut, true);
        for (int round = 0; round < 5000; round++) {
            char text[1024];
            memcpy(text, programs[i], length + 1);
            for (int edit = 0; edit <= round % 2; edit++) {
                size_t at = (size_t)(ak_random_uniform(&random) * (double)length);
                text[at] = noise[ak_random_next(&random) % sizeof noise];
            }
            assert_handled(text, length, false);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(canonical_text_comes_back),
        cmocka_unit_test(loose_text_becomes_canonical),
        cmocka_unit_test(a_constant_may_only_be_repeated_unchanged),
        cmocka_unit_test(any_string_stays_text),
        cmocka_unit_test(options_set_the_header_and_names),
        cmocka_unit_test(flexible_shapes_go_both_ways),
        cmocka_unit_test(errors_give_the_place_and_the_cause),
        cmocka_unit_test(damaged_text_is_refused_or_round_trips),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
