/* tests/conformance/test_packages.py compares with coremltools. */
#include "formats/coreml_schema.h"
#include "formats/protobuf.h"
#include "support/workspace.h"

#include <anekit/description.h>

#define MODEL "a.mlpackage/Data/com.apple.CoreML/model.mlmodel"
#define CONSTANT(type, name, value)                                                                \
    MIL_OP(type " " name " = const()[name = string(\"" name "\"), val = " type "(" value ")]")

/* clang-format off */
static const char sampler[] =
    "program(1.3)\n[buildInfo = dict<string, string>({{\"made\", \"here\"}})]\n{\n"
    "    func main<ios18>(state<tensor<fp16, [2]>> s, tensor<fp32, [?]> x) [FlexibleShapeInformation"
    " = tuple<tuple<string, dict<string, tensor<int32, [?]>>>, tuple<string, dict<string, list<"
    "tensor<int32, [2]>, ?>>>>(((\"DefaultShapes\", {{\"x\", [2]}}), (\"RangeDims\", {{\"x\", "
    "[[1, 5]]}})))] {\n"
    CONSTANT("tensor<fp16, [2]>", "a", "[0x1p-24, -inf]")
    CONSTANT("fp64", "b", "0x1.0000000000001p+0")
    CONSTANT("tensor<int4, [3]>", "c", "[-8, 7, 1]")
    CONSTANT("tensor<int16, [2]>", "d", "[-32768, 1]")
    CONSTANT("int64", "e", "-9007199254740993")
    CONSTANT("uint32", "f", "4294967295")
    CONSTANT("tensor<fp32, [0]>", "g", "[]")
    CONSTANT("tensor<string, [2]>", "h", "[\"\", \"é\"]")
    CONSTANT("bool", "i", "true")
    MIL_OP("write_state(data = a, input = s)[name = string(\"w\"), note = tuple<int32, list<bool, 1>>((-1, [false]))]")
    "            tensor<fp32, [?]> y = cond(pred = i)[name = string(\"y\")]\n"
    "                () {\n"
    "        " MIL_OP("tensor<fp32, [?]> j = concat(axis = int32(0), values = (x, x))[name = string(\"j\")]")
    "                } -> (j)\n"
    "                () {\n"
    "                } -> (x);\n"
    "        } -> (y);\n}";
/* clang-format on */

static void save_text(workspace *space, const char *text)
{
    ak_module *module = mil_parse(text, NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    const char *path = workspace_path(space, "a.mlpackage");
    workspace_expect(space, anekit_module_save(module, path, NULL, space->diags), ANEKIT_OK, "");
    anekit_module_destroy(module);
}

static anekit_status load(workspace *space, ak_module **out)
{
    return anekit_module_load(workspace_path(space, "a.mlpackage"), NULL, out, space->diags);
}

static void every_kind_of_value_comes_back(void **state)
{
    ak_module *module;
    save_text(*state, sampler);
    workspace_expect(*state, load(*state, &module), ANEKIT_OK, "");
    assert_mil_prints(module, NULL, sampler);
    anekit_module_destroy(module);
}

/* Whatever loads must also print and be described, or say why not. */
static anekit_status load_and_use(workspace *space)
{
    ak_module *module;
    AK_TRY(load(space, &module));
    ak_text text = {0};
    anekit_description *description = NULL;
    anekit_status status = ak_mil_print(module, NULL, &text, space->diags);
    if (status == ANEKIT_OK)
        status = anekit_module_describe(module, NULL, &description, space->diags);
    anekit_description_destroy(description);
    ak_text_free(&text);
    anekit_module_destroy(module);
    return status;
}

static void damage_gives_a_message(void **state)
{
    save_text(*state, sampler);
    workspace_damage(*state, MODEL, 8000, load_and_use);
}

static void an_empty_range_is_refused(void **state)
{
    save_text(*state, sampler);
    size_t size_bytes;
    char *model = (char *)workspace_read(*state, MODEL, &size_bytes);
    char *one_to_five = memmem(model, size_bytes, "\x08\x01\x10\x05", 4);
    assert_non_null(one_to_five);
    one_to_five[1] = 6;
    assert_int_equal(ak_file_save(workspace_path(*state, MODEL), model, size_bytes, true, NULL),
                     ANEKIT_OK);
    workspace_expect(*state, load_and_use(*state), ANEKIT_ERROR_INVALID,
                     "axis 0 of 'x' the empty range from 6 to 5");
}

static void expect_refusal(workspace *space, ak_text *model, const char *words)
{
    const char *path = workspace_path(space, "a.mlmodel");
    ak_module *module;
    assert_int_equal(ak_file_save(path, model->data, model->length, true, NULL), ANEKIT_OK);
    workspace_expect(space, anekit_module_load(path, NULL, &module, space->diags),
                     ANEKIT_ERROR_UNSUPPORTED, words);
    ak_text_free(model);
}

/* Fields `outer` and `inner` within each other, a thousand times over. */
static void nest(ak_text *out, uint32_t outer, uint32_t inner)
{
    size_t begun[2000];
    for (size_t i = 0; i < AK_COUNT(begun); i++)
        begun[i] = ak_proto_begin(out, i % 2 ? inner : outer);
    for (size_t i = AK_COUNT(begun); i-- > 0;)
        ak_proto_end(out, begun[i]);
}

static void nesting_is_limited(void **state)
{
    ak_text out = {0};
    nest(&out, PB_MODEL_PIPELINE, PB_PIPELINE_MODELS);
    expect_refusal(*state, &out, "nested more than 8 deep");

    size_t begun[5] = {ak_proto_begin(&out, PB_MODEL_PROGRAM)};
    begun[1] = ak_proto_begin(&out, PB_PROGRAM_FUNCTIONS);
    begun[2] = ak_proto_begin(&out, PB_MAPPED);
    ak_proto_put_string(&out, PB_FUNCTION_OPSET, "CoreML8");
    begun[3] = ak_proto_begin(&out, PB_FUNCTION_BLOCKS);
    ak_proto_put_string(&out, PB_KEY, "CoreML8");
    begun[4] = ak_proto_begin(&out, PB_MAPPED);
    nest(&out, PB_BLOCK_OPS, PB_OP_BLOCKS);
    for (size_t i = AK_COUNT(begun); i-- > 0;)
        ak_proto_end(&out, begun[i]);
    expect_refusal(*state, &out, "limit of 64");
}

static void numbers_may_be_packed_or_not(void **state)
{
    (void)state;
    ak_proto_fault fault = {0};
    ak_proto_numbers numbers = {ak_proto_open("\x08\x05\x10\x09\x0a\x03\x96\x01\x07", 9, &fault),
                                1};
    const uint64_t expected[] = {5, 150, 7};
    uint64_t value;
    for (size_t i = 0; i < AK_COUNT(expected); i++) {
        assert_true(ak_proto_next_number(&numbers, &value));
        assert_int_equal(value, expected[i]);
    }
    assert_false(ak_proto_next_number(&numbers, &value) || fault.cause);
}

static anekit_description *describe(workspace *space, ak_module *module)
{
    anekit_description *description;
    workspace_expect(space, anekit_module_describe(module, NULL, &description, space->diags),
                     ANEKIT_OK, "");
    anekit_module_destroy(module);
    return description;
}

static void flexible_inputs_are_described(void **state)
{
    ak_module *module;
    save_text(*state, sampler);
    workspace_expect(*state, load(*state, &module), ANEKIT_OK, "");
    anekit_description *description = describe(*state, module);
    const anekit_feature *x = anekit_description_find(description, "x");
    assert_true(x->default_shape->dims[0] == 2 && x->least[0] == 1 && x->greatest[0] == 5);
    assert_null(anekit_description_find(description, "y")->default_shape);
    assert_null(anekit_description_find(description, "z"));
    assert_int_equal(description->feature_count, 3);
    assert_int_equal(description->label_count, 0);
    anekit_description_destroy(description);
}

static void an_image_classifier_is_described(void **state)
{
    ak_module *module = mil_parse(
        MIL_PROGRAM("tensor<fp32, [1, 3, 1, 1]> x",
                    MIL_OP("int64 label, dict<int64, fp64> scores = classify(classes = list<int64, "
                           "3>([7, -8, 9]), probabilities = x)"),
                    "label, scores"),
        NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    /* input {name: "x" shortDescription: "pic" type {imageType {width: 1 height: 1 colorSpace:
     * BGR}}} metadata {author: "me" userDefined {key: "k" value: "v"}} */
    static const char message[] =
        "\x0a\x12\x0a\x01x\x12\x03pic\x1a\x08\x22\x06\x08\x01\x10\x01\x18\x1e"
        "\xa2\x06\x0d\x1a\x02me\xa2\x06\x06\x0a\x01k\x12\x01v";
    module->description = message;
    module->description_bytes = sizeof message - 1;
    anekit_description *description = describe(*state, module);
    assert_int_equal(description->features[0]->color_space, ANEKIT_COLOR_BGR);
    assert_string_equal(description->features[0]->text, "pic");
    assert_string_equal(description->author, "me");
    assert_string_equal(description->license, "");
    assert_int_equal(description->user_defined_count, 1);
    assert_string_equal(description->user_defined[0].value, "v");
    assert_int_equal(description->label_count, 3);
    assert_string_equal(description->labels[1], "-8");
    assert_string_equal(description->probabilities, "scores");
    anekit_description_destroy(description);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(every_kind_of_value_comes_back),
        WORKSPACE_TEST(damage_gives_a_message),
        WORKSPACE_TEST(an_empty_range_is_refused),
        WORKSPACE_TEST(nesting_is_limited),
        cmocka_unit_test(numbers_may_be_packed_or_not),
        WORKSPACE_TEST(flexible_inputs_are_described),
        WORKSPACE_TEST(an_image_classifier_is_described),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
