#include "support/mil_text.h"

#include "formats/weights.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define BLOB(type, offset)                                                                         \
    type "(BLOBFILE(path = string(\"@model_path/weights/weight.bin\"), offset = uint64(" offset    \
         ")))"
#define WEIGHT(type, name, offset) MIL_OP(type " " name " = const()[val = " BLOB(type, offset) "]")

typedef struct fixture {
    ak_arena arena;
    char *folder;
} fixture;

static int set_up(void **state)
{
    static fixture files;
    const char *temporary = getenv("TMPDIR");
    files.folder = ak_path_join(&files.arena, temporary ? temporary : "/tmp", "anekit-XXXXXX");
    *state = &files;
    return mkdtemp(files.folder) ? 0 : -1;
}

static int tear_down(void **state)
{
    fixture *files = *state;
    bool removed = ak_path_remove(files->folder);
    ak_arena_free(&files->arena);
    return removed ? 0 : -1;
}

static const char *in(fixture *files, const char *name)
{
    return ak_path_join(&files->arena, files->folder, name);
}

static ak_module *save_and_load(const ak_module *module, const char *path)
{
    ak_module *loaded = NULL;
    assert_int_equal(anekit_module_save(module, path, NULL, NULL), ANEKIT_OK);
    assert_int_equal(anekit_module_load(path, NULL, &loaded, NULL), ANEKIT_OK);
    for (size_t i = 0; i < module->funcs[0]->body->result_count; i++) {
        const ak_tensor *before = mil_output(module, i);
        assert_true(ak_type_equal(&before->type, &mil_output(loaded, i)->type));
        assert_memory_equal(before->data, mil_output(loaded, i)->data, ak_bytes(before));
    }
    return loaded;
}

static anekit_status append_to_text(void *text, const void *data, size_t size_bytes,
                                    anekit_diags *diags)
{
    (void)diags;
    ak_text_append(text, data, size_bytes);
    return ANEKIT_OK;
}

static void the_writer_uses_apples_layout(void **state)
{
    (void)state;
    uint8_t packed[] = {0x39, 0x01};
    uint16_t half = 0x3c00;
    ak_tensor first = {{ANEKIT_UINT3, 1, {3}}, .data = packed};
    ak_blob_writer writer = {0};
    assert_int_equal(ak_blob_writer_add(&writer, &first), 64);
    assert_int_equal(ak_blob_writer_add(&writer, &(ak_tensor){{ANEKIT_FP16}, .data = &half}), 192);
    assert_int_equal(ak_blob_writer_add(&writer, &first), 64);
    ak_text file = {0};
    assert_int_equal(ak_blob_writer_emit(&writer, append_to_text, &file, NULL), ANEKIT_OK);
    const uint8_t expected[258] = {[0] = 2,      [4] = 2,   [64] = 0xef,  0xbe,       0xad,
                                   0xde,         [68] = 12, [72] = 2,     [80] = 128, [88] = 7,
                                   [128] = 0x39, 0x01,      [192] = 0xef, 0xbe,       0xad,
                                   0xde,         [196] = 1, [200] = 2,    [209] = 1,  [257] = 0x3c};
    assert_int_equal(file.length, sizeof expected);
    assert_int_equal(writer.size_bytes, sizeof expected);
    assert_memory_equal(file.data, expected, sizeof expected);
    ak_text_free(&file);
    ak_blob_writer_free(&writer);
}

static void paths_are_shortened_or_refused(void **state)
{
    fixture *files = *state;
    const char *const cases[][2] = {
        {"@model_path/weights/a.bin", "weights/a.bin"},
        {"@model_path//./x/../a..bin", "a..bin"},
        {"weights/a.bin", "weights/a.bin"},
        {"@model_path/../a.bin", ""},
        {"@model_path/x/../../x/a.bin", ""},
        {"/etc/a.bin", ""},
        {"@model_path/", ""},
    };
    for (size_t i = 0; i < AK_COUNT(cases); i++)
        assert_string_equal(ak_weights_relative_path(&files->arena, cases[i][0]), cases[i][1]);
}

static void unaligned_blobs_are_copied_and_keep_their_offset(void **state)
{
    fixture *files = *state;
    const uint8_t file[133] = {
        [4] = 2, [65] = 0xef, 0xbe, 0xad, 0xde, [69] = 2, [73] = 4, [81] = 129, [131] = 0xc0, 0x3f};
    assert_int_equal(ak_folder_create(in(files, "weights"), NULL), ANEKIT_OK);
    assert_int_equal(ak_file_save(in(files, "weights/weight.bin"), file, sizeof file, false, NULL),
                     ANEKIT_OK);
    const char *text = MIL_PROGRAM("", WEIGHT("fp32", "a", "65") WEIGHT("fp32", "b", "65"), "a, b");
    ak_module *module = mil_parse(text, files->folder, ANEKIT_MISSING_WEIGHTS_FAIL);
    assert_true(*(const float *)mil_output(module, 0)->data == 1.5F);
    assert_int_equal((uintptr_t)mil_output(module, 0)->data % sizeof(float), 0);
    assert_ptr_equal(mil_output(module, 0)->data, mil_output(module, 1)->data);
    ak_module *loaded = save_and_load(module, in(files, "out.mlmodelc"));
    assert_mil_prints(loaded, NULL, text);
    anekit_module_destroy(loaded);
    anekit_module_destroy(module);
}

static ak_module *build_table(float first)
{
    float values[100] = {first, 2, 3};
    anekit_builder *builder = anekit_builder_create();
    anekit_type type = {ANEKIT_FP32, 2, {10, 10}};
    anekit_builder_output(builder, "large", anekit_builder_constant(builder, NULL, &type, values));
    anekit_builder_output(builder, "small", anekit_builder_scalar(builder, ANEKIT_FP32, first));
    ak_module *module = NULL;
    assert_int_equal(anekit_builder_finish(builder, &module, NULL), ANEKIT_OK);
    anekit_builder_destroy(builder);
    return module;
}

static void models_in_one_folder_keep_their_own_weights(void **state)
{
    const char *const names[] = {"a.mil", "b.MIL", "c.mil", "d.mil"};
    const char *const paths[] = {AK_BLOB_DEFAULT_PATH, "@model_path/weights/weight-2.bin"};
    for (size_t i = 0; i < AK_COUNT(names); i++) {
        ak_module *module = build_table((float)(i % 2));
        ak_module *loaded = save_and_load(module, in(*state, names[i]));
        assert_string_equal(loaded->funcs[0]->body->results[0]->blob_path, paths[i % 2]);
        assert_null(loaded->funcs[0]->body->results[1]->blob_path);
        assert_int_not_equal(anekit_module_save(module, in(*state, names[i]), NULL, NULL),
                             ANEKIT_OK);
        anekit_module_destroy(loaded);
        anekit_module_destroy(module);
    }
}

static void a_large_literal_in_the_text_stays_there(void **state)
{
    ak_module *module = build_table(1);
    ak_text text = {0};
    assert_int_equal(ak_mil_print(module, NULL, &text, NULL), ANEKIT_OK);
    ak_module *parsed = mil_parse(text.data, NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    anekit_module_destroy(save_and_load(parsed, in(*state, "a.mil")));
    assert_int_equal(ak_path_kind_of(in(*state, "weights")), AK_PATH_MISSING);
    anekit_module_destroy(parsed);
    anekit_module_destroy(module);
    ak_text_free(&text);
}

static void random_weights_follow_the_blob(void **state)
{
    const char *text = MIL_PROGRAM("",
                                   WEIGHT("tensor<fp32, [64, 256]>", "a", "64")
                                       WEIGHT("tensor<fp32, [64, 256]>", "b", "64")
                                           WEIGHT("tensor<fp32, [64, 256]>", "c", "128"),
                                   "a, b, c");
    assert_mil_refused(text, NULL, "weights/weight.bin is missing");
    ak_module *module = mil_parse(text, NULL, ANEKIT_MISSING_WEIGHTS_RANDOM);
    const ak_tensor *a = mil_output(module, 0);
    assert_int_equal(anekit_module_missing_weight_count(module), 3);
    assert_ptr_equal(a->data, mil_output(module, 1)->data);
    assert_memory_not_equal(a->data, mil_output(module, 2)->data, ak_bytes(a));
    double squares = 0;
    for (size_t i = 0; i < ak_count(a); i++)
        squares += ak_get(a, i) * ak_get(a, i);
    assert_true(fabs(squares / 64 - 1) < 0.05); /* each row has a norm near 1 */
    /* These offsets overlap, so saving has to choose new ones. */
    anekit_module_destroy(save_and_load(module, in(*state, "a.mil")));
    anekit_module_destroy(module);
}

static void a_random_mask_matches_its_values(void **state)
{
    (void)state;
    const char *text =
        MIL_PROGRAM("",
                    MIL_OP("tensor<fp16, [5, 20]> w = constexpr_sparse_to_dense(mask = " BLOB(
                        "tensor<uint1, [5, 20]>",
                        "64") ", nonzero_data = " BLOB("tensor<fp16, [37]>", "192") ")"),
                    "w");
    ak_module *module = mil_parse(text, NULL, ANEKIT_MISSING_WEIGHTS_RANDOM);
    const ak_value *mask = ak_op_arg(module->funcs[0]->body->ops[0], "mask");
    int64_t population = 0;
    for (size_t i = 0; i < 100; i++)
        population += ak_get_int(&mask->tensor, i);
    assert_int_equal(population, 37);
    anekit_module_destroy(module);
}

#define WITH_FOLDER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_writer_uses_apples_layout),
        WITH_FOLDER(paths_are_shortened_or_refused),
        WITH_FOLDER(unaligned_blobs_are_copied_and_keep_their_offset),
        WITH_FOLDER(models_in_one_folder_keep_their_own_weights),
        WITH_FOLDER(a_large_literal_in_the_text_stays_there),
        WITH_FOLDER(random_weights_follow_the_blob),
        cmocka_unit_test(a_random_mask_matches_its_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
