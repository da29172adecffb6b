/* Files of arrays, and the conversion of what they hold. */
#include "fuzz.h"

#include "formats/safetensors.h"

#include <stdlib.h>

static void convert(const anekit_array *array, anekit_dtype dtype, anekit_diags *diags)
{
    anekit_type type = array->type;
    type.dtype = dtype;
    anekit_array *copy = NULL;
    if (fuzz_succeeded(anekit_array_create(&type, &copy, diags), diags))
        fuzz_succeeded(anekit_array_copy(copy, array, diags), diags);
    anekit_array_destroy(copy);
}

void fuzz_npy(const uint8_t *data, size_t size, anekit_diags *diags)
{
    anekit_array *array = NULL;
    fuzz_write("input.npy", data, size);
    if (fuzz_succeeded(anekit_npy_load("input.npy", &array, diags), diags)) {
        convert(array, ANEKIT_FP16, diags);
        convert(array, ANEKIT_INT32, diags);
        convert(array, ANEKIT_BOOL, diags);
    }
    anekit_array_destroy(array);
}

static void read_tensor(const ak_stored_tensor *tensor, anekit_diags *diags)
{
    fuzz_touch_text(tensor->dtype_name);
    fuzz_touch(tensor->bytes, tensor->size_bytes);
    if (tensor->type.dtype == ANEKIT_DTYPE_INVALID)
        return;
    fuzz_require(anekit_type_bytes(&tensor->type) == tensor->size_bytes, "a tensor fills its bytes",
                 NULL);
    size_t count = anekit_type_count(&tensor->type);
    float *values = calloc(count + 1, sizeof *values);
    if (values)
        ak_stored_read(tensor, 0, count, ANEKIT_FP32, values);
    free(values);
    ak_storage *storage = NULL;
    const void *elements = NULL;
    if (fuzz_succeeded(ak_stored_borrow(tensor, &storage, &elements, diags), diags))
        fuzz_touch(elements, tensor->size_bytes);
    ak_storage_release(storage);
}

static void read_and_close(ak_safetensors *set, anekit_diags *diags)
{
    fuzz_touch_text(ak_safetensors_metadata(set, "format"));
    for (size_t i = 0; i < ak_safetensors_count(set); i++) {
        const ak_stored_tensor *tensor = ak_safetensors_at(set, i);
        fuzz_require(ak_safetensors_find(set, tensor->name) == tensor, "a name finds its tensor",
                     NULL);
        read_tensor(tensor, diags);
    }
    ak_safetensors_close(set);
}

void fuzz_safetensors(const uint8_t *data, size_t size, anekit_diags *diags)
{
    ak_storage *file = ak_storage_wrap(data, size, NULL, NULL);
    ak_safetensors *set = NULL;
    if (file && fuzz_succeeded(ak_safetensors_parse(file, "input", &set, diags), diags))
        read_and_close(set, diags);
    ak_storage_release(file);
}

static void write_shard(const char *path, char first, char second)
{
    char file[256] = {0};
    int length = snprintf(file + 8, sizeof file - 8,
                          "{\"%c\":{\"dtype\":\"F16\",\"shape\":[2],\"data_offsets\":[0,4]},"
                          "\"%c\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[4,5]}}",
                          first, second);
    file[0] = (char)length;
    if (ak_path_kind_of(path) == AK_PATH_MISSING)
        fuzz_write(path, file, 8 + (size_t)length + 5);
}

/* The index of three shards, of which the last repeats a tensor of the first. */
void fuzz_shards(const uint8_t *data, size_t size, anekit_diags *diags)
{
    write_shard("1.safetensors", 'a', 'b');
    write_shard("2.safetensors", 'c', 'd');
    write_shard("3.safetensors", 'a', 'e');
    fuzz_write("index.json", data, size);
    ak_safetensors *set = NULL;
    if (fuzz_succeeded(ak_safetensors_open("index.json", &set, diags), diags))
        read_and_close(set, diags);
}
