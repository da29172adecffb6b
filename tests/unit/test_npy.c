/* What the command cannot reach. tests/cli/test_npy.py compares with NumPy. */
#include "support/workspace.h"

#include <anekit/npy.h>

static void assert_saved_as(workspace *space, anekit_array array, anekit_dtype dtype,
                            const double expected[6])
{
    const char *path = workspace_path(space, "a.npy");
    workspace_expect(space, anekit_npy_save(&array, path, space->diags), ANEKIT_OK, "");
    anekit_array *loaded;
    workspace_expect(space, anekit_npy_load(path, &loaded, space->diags), ANEKIT_OK, "");
    assert_int_equal(loaded->type.dtype, dtype);
    assert_true(ak_shape_equal(&loaded->type, &array.type));
    for (size_t i = 0; i < anekit_type_count(&array.type) && i < 6; i++)
        assert_true(ak_load(dtype, loaded->data, i) == expected[i]);
    anekit_array_destroy(loaded);
}

static void strides_are_followed_and_rare_types_widened(void **state)
{
    int16_t rows[] = {1, 2, 3, 4, 5, 6};
    assert_saved_as(*state, (anekit_array){{ANEKIT_INT16, 2, {3, 2}}, &rows[2], (int64_t[]){-2, 6}},
                    ANEKIT_INT16, (double[6]){3, 6, 2, 5, 1, 4});
    assert_saved_as(*state, (anekit_array){{ANEKIT_INT4, 1, {3}}, (uint8_t[]){0x7f, 0x08}},
                    ANEKIT_INT8, (double[6]){-1, 7, -8});
    assert_saved_as(*state, (anekit_array){{ANEKIT_BF16}, (uint16_t[]){0xbfc0}}, ANEKIT_FP32,
                    (double[6]){-1.5});
}

static void strings_are_saved_as_utf32(void **state)
{
    workspace *space = *state;
    const char *strings[] = {"é€", "\xff"};
    anekit_array array = {{ANEKIT_STRING, 1, {2}}, (void *)strings};
    assert_int_equal(anekit_npy_save(&array, workspace_path(space, "a.npy"), NULL), ANEKIT_OK);
    size_t size_bytes;
    const char *file = workspace_read(space, "a.npy", &size_bytes);
    const uint32_t expected[] = {0xe9, 0x20ac, 0xfffd, 0};
    assert_non_null(strstr(file + 10, "'<U2'"));
    assert_int_equal(size_bytes, 128 + sizeof expected);
    assert_memory_equal(file + 128, expected, sizeof expected);
}

static anekit_status load(workspace *space)
{
    anekit_array *array;
    anekit_status status = anekit_npy_load(workspace_path(space, "a.npy"), &array, space->diags);
    assert_true((array != NULL) == (status == ANEKIT_OK));
    anekit_array_destroy(array);
    return status;
}

static void damage_gives_a_message(void **state)
{
    assert_saved_as(*state, (anekit_array){{ANEKIT_FP32, 2, {2, 1}}, (float[]){1, 2}}, ANEKIT_FP32,
                    (double[6]){1, 2});
    workspace_damage(*state, "a.npy", 3000, load);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(strides_are_followed_and_rare_types_widened),
        WORKSPACE_TEST(strings_are_saved_as_utf32),
        WORKSPACE_TEST(damage_gives_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
