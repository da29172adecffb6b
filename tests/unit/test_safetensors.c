#include "formats/json.h"
#include "formats/safetensors.h"
#include "support/workspace.h"

#define TENSOR(name, shape, offsets)                                                               \
    "\"" name "\":{\"dtype\":\"F32\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

static const float values[] = {1, -2, 0.5F, 4, 5, 6, 7};

static anekit_status write_sample(workspace *space, size_t count)
{
    static const ak_safetensors_entry entries[] = {{"a\"", {ANEKIT_FP32, 2, {2, 2}}},
                                                   {"empty", {ANEKIT_FP16, 1}},
                                                   {"b", {ANEKIT_BF16, 1, {2}}}};
    ak_safetensors_layout layout = {entries, 3, (const char *[]){"format", "pt", NULL}};
    ak_draft draft;
    ak_safetensors_writer writer;
    assert_int_equal(ak_draft_begin(&draft, workspace_path(space, "model.safetensors"), true, NULL),
                     0);
    assert_int_equal(ak_safetensors_begin(&writer, &draft, NULL, &layout, NULL), 0);
    ak_safetensors_write(&writer, ANEKIT_FP32, values, 1);
    ak_safetensors_write(&writer, ANEKIT_FP32, values + 1, count - 1);
    return ak_draft_end(&draft, ak_safetensors_end(&writer, space->diags), space->diags);
}

static anekit_status load(workspace *space)
{
    ak_safetensors *set;
    anekit_status status = ak_safetensors_open(space->folder, &set, space->diags);
    ak_safetensors_close(set);
    return status;
}

static void put_file(workspace *space, const char *name, const char *header, size_t data_bytes)
{
    char bytes[512] = {(char)strlen(header)};
    memcpy(bytes + 8, header, strlen(header) + 1);
    memcpy(bytes + 8 + strlen(header), values, data_bytes);
    assert_int_equal(ak_file_save(workspace_path(space, name), bytes,
                                  8 + strlen(header) + data_bytes, true, NULL),
                     0);
}

static void what_is_written_reads_back(void **state)
{
    workspace *space = *state;
    workspace_expect(space, write_sample(space, 5), ANEKIT_ERROR_ARGUMENT, "before its tensor 'b'");
    workspace_expect(space, write_sample(space, 7), ANEKIT_ERROR_ARGUMENT, "more elements");
    assert_int_equal(workspace_entry_count(space), 0);
    assert_int_equal(write_sample(space, 6), ANEKIT_OK);
    ak_safetensors *set;
    assert_int_equal(ak_safetensors_open(space->folder, &set, NULL), ANEKIT_OK);
    assert_string_equal(ak_safetensors_metadata(set, "format"), "pt");
    float read[6];
    ak_stored_read(ak_safetensors_find(set, "a\""), 0, 4, ANEKIT_FP32, read);
    ak_stored_read(ak_safetensors_find(set, "b"), 0, 2, ANEKIT_FP32, read + 4);
    assert_memory_equal(read, values, sizeof read);
    ak_safetensors_close(set);
    workspace_damage(space, "model.safetensors", 200, load);
}

static void unaligned_tensors_outlive_their_file(void **state)
{
    workspace *space = *state;
    put_file(space, "model.safetensors", "{" TENSOR("a", "[2]", "[0,8]") "}", 8);
    ak_safetensors *set;
    assert_int_equal(ak_safetensors_open(space->folder, &set, NULL), ANEKIT_OK);
    const ak_stored_tensor *tensor = ak_safetensors_at(set, 0);
    assert_int_not_equal((uintptr_t)tensor->bytes % 4, 0);
    double second;
    ak_stored_read(tensor, 1, 1, ANEKIT_FP64, &second);
    assert_true(second == -2);
    ak_storage *storage;
    const void *data;
    assert_int_equal(ak_stored_borrow(tensor, &storage, &data, NULL), ANEKIT_OK);
    ak_safetensors_close(set);
    assert_int_equal((uintptr_t)data % 4, 0);
    assert_memory_equal(data, values, 8);
    ak_storage_release(storage);
}

static void faults_are_named(void **state)
{
    static const char *const headers[][2] = {
        {"{" TENSOR("a", "[2]", "[0,8]") "," TENSOR("b", "[1]", "[4,8]") "}", "overlap"},
        {"{" TENSOR("a", "[1]", "[4,8]") "}", "4 bytes before"},
        {"{" TENSOR("a", "[1]", "[0,4]") "}", "the last 4 bytes"},
        {"{" TENSOR("a", "[3]", "[0,12]") "}", "cut short"},
        {"{" TENSOR("a", "[3]", "[0,8]") "}", "takes 12 bytes"},
        {"{" TENSOR("a", "[-2]", "[0,8]") "}", "0 or more"},
        {"{" TENSOR("a", "[2]", "[0,8]") "," TENSOR("a", "[2]", "[0,8]") "}", "duplicate"},
    };
    static const char *const indexes[][2] = {
        {"{\"weight_map\": {\"a\": \"../s\"}}", "in this folder"},
        {"{\"weight_map\": {\"b\": \"s\"}}", "which lacks it"},
        {"\xef\xbb\xbf{\r\n \"x\": NaN, ?}", "index.json:2:12"},
    };
    workspace *space = *state;
    put_file(space, "s", "{" TENSOR("a", "[2]", "[0,8]") "}", 8);
    for (size_t i = 0; i < AK_COUNT(indexes); i++) {
        const char *path = workspace_path(space, "model.safetensors.index.json");
        assert_int_equal(ak_file_save(path, indexes[i][0], strlen(indexes[i][0]), true, NULL), 0);
        workspace_expect(space, load(space), ANEKIT_ERROR_INVALID, indexes[i][1]);
    }
    for (size_t i = 0; i < AK_COUNT(headers); i++) {
        put_file(space, "model.safetensors", headers[i][0], 8);
        workspace_expect(space, load(space), ANEKIT_ERROR_INVALID, headers[i][1]);
    }
}

static void pythons_json_is_read(void **state)
{
    (void)state;
    const char text[] =
        "[-Infinity, \"\\\" NaN\", 1000000000000000019884624838656, 9223372036854775807]";
    json_t *list;
    assert_int_equal(ak_json_parse(text, strlen(text), NULL, 1, &list, NULL), ANEKIT_OK);
    assert_string_equal(ak_json_text(json_array_get(list, 0)), "-Infinity");
    assert_string_equal(ak_json_text(json_array_get(list, 1)), "\" NaN");
    assert_true(json_real_value(json_array_get(list, 2)) == 1e30);
    assert_true(json_integer_value(json_array_get(list, 3)) == INT64_MAX);
    json_decref(list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(what_is_written_reads_back),
        WORKSPACE_TEST(unaligned_tensors_outlive_their_file),
        WORKSPACE_TEST(faults_are_named),
        cmocka_unit_test(pythons_json_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
