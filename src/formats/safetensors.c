#include "formats/safetensors.h"

#include "base/map.h"
#include "base/reader.h"
#include "formats/json.h"
#include "formats/json_read.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_HEADER_BYTES 100000000 /* the format's own limit */

struct ak_safetensors {
    ak_arena arena;
    ak_stored_tensor *tensors;
    size_t count;
    ak_storage **files;
    size_t file_count;
    ak_map by_name, metadata;
};

static const struct stored_dtype {
    const char *name;
    anekit_dtype dtype;
    size_t bits;
} dtypes[] = {
    {"F32", ANEKIT_FP32, 32},
    {"F16", ANEKIT_FP16, 16},
    {"BF16", ANEKIT_BF16, 16},
    {"F64", ANEKIT_FP64, 64},
    {"BOOL", ANEKIT_BOOL, 8},
    {"I8", ANEKIT_INT8, 8},
    {"I16", ANEKIT_INT16, 16},
    {"I32", ANEKIT_INT32, 32},
    {"I64", ANEKIT_INT64, 64},
    {"U8", ANEKIT_UINT8, 8},
    {"U16", ANEKIT_UINT16, 16},
    {"U32", ANEKIT_UINT32, 32},
    {"U64", ANEKIT_UINT64, 64},
    {"F8_E4M3", ANEKIT_DTYPE_INVALID, 8},
    {"F8_E5M2", ANEKIT_DTYPE_INVALID, 8},
    {"F8_E8M0", ANEKIT_DTYPE_INVALID, 8},
    {"C64", ANEKIT_DTYPE_INVALID, 64},
};

#define fail_damaged(diags, path, ...)                                                             \
    ak_fail((diags), ANEKIT_ERROR_INVALID, "bad-safetensors", AK_IN_FILE(path), __VA_ARGS__)

const char *ak_safetensors_dtype_name(anekit_dtype dtype)
{
    for (size_t i = 0; i < AK_COUNT(dtypes) && dtype != ANEKIT_DTYPE_INVALID; i++)
        if (dtypes[i].dtype == dtype)
            return dtypes[i].name;
    return NULL;
}

static bool is_size(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

/* Sets the type, and the size that it implies. */
static anekit_status read_type(const json_t *entry, ak_stored_tensor *tensor, anekit_diags *diags)
{
    const char *name = ak_json_text(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape");
    if (!name || !json_is_array(shape))
        return fail_damaged(diags, tensor->path, "it lacks a dtype or a shape");
    const struct stored_dtype *stored = NULL;
    for (size_t i = 0; i < AK_COUNT(dtypes); i++)
        stored = ak_streq(dtypes[i].name, name) ? &dtypes[i] : stored;
    if (!stored)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-safetensors", AK_IN_FILE(tensor->path),
                       "the dtype '%.40s' is unknown", name);
    if (json_array_size(shape) > ANEKIT_MAX_RANK)
        return fail_damaged(diags, tensor->path, "its rank is above %d", ANEKIT_MAX_RANK);
    anekit_type type = {stored->dtype ? stored->dtype : ANEKIT_UINT8,
                        (int32_t)json_array_size(shape)};
    for (int32_t i = 0; i < type.rank; i++) {
        if (!is_size(json_array_get(shape, (size_t)i)))
            return fail_damaged(diags, tensor->path,
                                "its shape must hold whole numbers of 0 or more");
        type.dims[i] = json_integer_value(json_array_get(shape, (size_t)i));
    }
    AK_TRY(ak_type_check(&type, AK_IN_FILE(tensor->path), diags));
    tensor->size_bytes = anekit_type_count(&type) * (stored->bits / 8);
    tensor->dtype_name = stored->name;
    tensor->type = type;
    tensor->type.dtype = stored->dtype;
    return ANEKIT_OK;
}

static anekit_status read_tensor(const json_t *entry, ak_reader data, ak_stored_tensor *tensor,
                                 anekit_diags *diags)
{
    AK_TRY(read_type(entry, tensor, diags));
    const json_t *offsets = json_object_get(entry, "data_offsets");
    if (json_array_size(offsets) != 2 || !is_size(json_array_get(offsets, 0)) ||
        !is_size(json_array_get(offsets, 1)))
        return fail_damaged(diags, tensor->path, "data_offsets must be two whole numbers");
    int64_t begin = json_integer_value(json_array_get(offsets, 0));
    int64_t end = json_integer_value(json_array_get(offsets, 1));
    if (end - begin != (int64_t)tensor->size_bytes)
        return fail_damaged(
            diags, tensor->path, "%s %s takes %zu bytes, but data_offsets give it %" PRId64,
            tensor->dtype_name, ak_shape_text(&tensor->type).text, tensor->size_bytes, end - begin);
    size_t available = ak_reader_left(&data);
    ak_read_bytes(&data, (uint64_t)begin);
    tensor->bytes = ak_read_bytes(&data, tensor->size_bytes);
    if (!tensor->bytes)
        return fail_damaged(diags, tensor->path,
                            "it ends at byte %" PRId64 " of the data, of which there are %zu; "
                            "the file is cut short",
                            end, available);
    return ANEKIT_OK;
}

static anekit_status read_metadata(ak_safetensors *set, json_t *metadata, const char *path,
                                   anekit_diags *diags)
{
    if (!json_is_object(metadata) && !json_is_null(metadata))
        return fail_damaged(diags, path, "__metadata__ is %s, not an object",
                            ak_json_kind(metadata));
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        if (!json_is_string(value))
            return fail_damaged(diags, path, "the metadata '%s' is %s, not a string", key,
                                ak_json_kind(value));
        char *name = ak_arena_strdup(&set->arena, key);
        char *text = ak_arena_strdup(&set->arena, json_string_value(value));
        if (!name || !text || !ak_map_put_name(&set->metadata, name, text))
            return ak_fail_memory(diags);
    }
    return ANEKIT_OK;
}

static int compare_places(const void *left, const void *right)
{
    const ak_stored_tensor *a = left, *b = right;
    if (a->bytes != b->bytes)
        return (const char *)a->bytes < (const char *)b->bytes ? -1 : 1;
    if (a->size_bytes != b->size_bytes)
        return a->size_bytes < b->size_bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Sorts one file's tensors. The format allows no overlap and no unused byte. */
static anekit_status check_tiling(ak_stored_tensor *tensors, size_t count, ak_reader data,
                                  const char *path, anekit_diags *diags)
{
    if (count > 1)
        qsort(tensors, count, sizeof *tensors, compare_places);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *expected = data.data + data.offset, *found = tensors[i].bytes;
        if (found < expected)
            return fail_damaged(diags, path, "the tensors '%s' and '%s' overlap",
                                tensors[i - 1].name, tensors[i].name);
        if (found > expected)
            return fail_damaged(diags, path, "%td bytes before the tensor '%s' belong to none",
                                found - expected, tensors[i].name);
        ak_read_bytes(&data, tensors[i].size_bytes);
    }
    if (ak_reader_left(&data) > 0)
        return fail_damaged(diags, path, "the last %zu bytes belong to no tensor",
                            ak_reader_left(&data));
    return ANEKIT_OK;
}

static anekit_status read_header(ak_safetensors *set, json_t *header, ak_storage *file,
                                 ak_reader data, const char *path, anekit_diags *diags)
{
    size_t first = set->count;
    const char *key;
    json_t *entry;
    json_object_foreach (header, key, entry) {
        if (ak_streq(key, "__metadata__")) {
            AK_TRY(read_metadata(set, entry, path, diags));
            continue;
        }
        ak_stored_tensor tensor = {ak_arena_strdup(&set->arena, key), path, .storage = file};
        anekit_status status = read_tensor(entry, data, &tensor, diags);
        if (status != ANEKIT_OK) {
            ak_diags_add_context(diags, NULL, "tensor '%.200s'", key);
            return status;
        }
        if (!tensor.name || !AK_PUSH(&set->arena, set->tensors, set->count, tensor))
            return ak_fail_memory(diags);
    }
    size_t count = set->count - first;
    return check_tiling(count ? set->tensors + first : NULL, count, data, path, diags);
}

static anekit_status fail_format(const ak_storage *file, const char *path, anekit_diags *diags)
{
    static const char *const signs[][2] = {
        {"version https://git-lfs",
         "this is a Git LFS pointer; fetch the file with `git lfs pull`"},
        {"PK\3\4", "this is a zip archive, as PyTorch saves, and not a safetensors file"},
        {"GGUF", "this is a GGUF file, and not a safetensors file"},
    };
    for (size_t i = 0; i < AK_COUNT(signs); i++) {
        size_t length = strlen(signs[i][0]);
        if (file->size_bytes >= length && memcmp(file->data, signs[i][0], length) == 0)
            return fail_damaged(diags, path, "%s", signs[i][1]);
    }
    return fail_damaged(diags, path,
                        "not a safetensors file, or one cut short: its %zu bytes hold no header",
                        file->size_bytes);
}

static anekit_status add_file(ak_safetensors *set, ak_storage *file, const char *path,
                              anekit_diags *diags)
{
    path = ak_arena_strdup(&set->arena, path);
    if (!path || !AK_PUSH(&set->arena, set->files, set->file_count, file))
        return ak_fail_memory(diags);
    ak_storage_retain(file);
    ak_reader reader = ak_reader_make(file->data, file->size_bytes);
    uint64_t header_bytes = ak_read_u64(&reader);
    const char *text = (const char *)ak_read_bytes(&reader, header_bytes);
    if (!text || header_bytes < 2 || header_bytes > MAX_HEADER_BYTES || text[0] != '{')
        return fail_format(file, path, diags);
    ak_json_error error;
    json_t *header;
    anekit_status status =
        ak_json_read(text, (size_t)header_bytes, AK_JSON_UNIQUE_KEYS, &header, &error);
    if (status == ANEKIT_ERROR_MEMORY)
        return ak_fail_memory(diags);
    if (status != ANEKIT_OK)
        return fail_damaged(diags, path, "the header is not valid JSON at byte %zu: %s",
                            error.offset + 8, error.cause);
    status = read_header(set, header, file, reader, path, diags);
    json_decref(header);
    return status;
}

static anekit_status add_path(ak_safetensors *set, const char *path, anekit_diags *diags)
{
    if (!path)
        return ak_fail_memory(diags);
    ak_storage *file;
    AK_TRY(ak_storage_map_file(path, &file, diags));
    anekit_status status = add_file(set, file, path, diags);
    ak_storage_release(file);
    return status;
}

static anekit_status index_names(ak_safetensors *set, anekit_diags *diags)
{
    for (size_t i = 0; i < set->count; i++) {
        ak_stored_tensor *tensor = &set->tensors[i];
        const ak_stored_tensor *twin = ak_safetensors_find(set, tensor->name);
        if (twin)
            return fail_damaged(diags, tensor->path, "the tensor '%s' is also in %s", tensor->name,
                                twin->path);
        if (!ak_map_put_name(&set->by_name, tensor->name, tensor))
            return ak_fail_memory(diags);
    }
    return ANEKIT_OK;
}

static anekit_status add_shards(ak_safetensors *set, json_t *map, const char *index, ak_map *paths,
                                anekit_diags *diags)
{
    if (json_object_size(map) == 0)
        return fail_damaged(diags, index, "the index has no weight_map");
    const char *folder = ak_path_parent(&set->arena, index), *name;
    json_t *value;
    json_object_foreach (map, name, value) {
        const char *shard = ak_json_text(value);
        /* No "..": after a link to a folder, it would lead anywhere. */
        if (!shard || !shard[0] || shard[0] == '/' || strstr(shard, "../"))
            return fail_damaged(diags, index, "the shard of '%s' must be a file in this folder",
                                name);
        if (ak_map_get_name(paths, shard))
            continue;
        char *path = ak_path_join(&set->arena, folder, shard);
        AK_TRY(add_path(set, path, diags));
        if (!ak_map_put_name(paths, shard, path))
            return ak_fail_memory(diags);
    }
    AK_TRY(index_names(set, diags));
    json_object_foreach (map, name, value) {
        const ak_stored_tensor *tensor = ak_safetensors_find(set, name);
        if (!tensor || !ak_streq(tensor->path, ak_map_get_name(paths, json_string_value(value))))
            return fail_damaged(diags, index, "the index puts '%s' in %s, which lacks it", name,
                                json_string_value(value));
    }
    return ANEKIT_OK;
}

static anekit_status add_index(ak_safetensors *set, const char *path, anekit_diags *diags)
{
    json_t *index;
    AK_TRY(ak_json_load_object(path, &index, diags));
    ak_map paths = {0};
    anekit_status status =
        add_shards(set, json_object_get(index, "weight_map"), path, &paths, diags);
    ak_map_free(&paths);
    json_decref(index);
    return status;
}

static anekit_status add_any(ak_safetensors *set, const char *path, anekit_diags *diags)
{
    if (ak_path_kind_of(path) == AK_PATH_FOLDER) {
        const char *single = ak_path_join(&set->arena, path, "model.safetensors");
        const char *index = ak_path_join(&set->arena, path, "model.safetensors.index.json");
        const char *pickle = ak_path_join(&set->arena, path, "pytorch_model.bin");
        if (!single || !index || !pickle)
            return ak_fail_memory(diags);
        bool is_single = ak_path_kind_of(single) != AK_PATH_MISSING;
        if (!is_single && ak_path_kind_of(index) == AK_PATH_MISSING)
            return ak_fail(diags, ANEKIT_ERROR_IO, "no-weights", AK_IN_FILE(path),
                           "the folder has no model.safetensors or model.safetensors.index.json%s",
                           ak_path_kind_of(pickle) == AK_PATH_FILE
                               ? "; convert pytorch_model.bin with transformers' save_pretrained"
                               : "");
        path = is_single ? single : index;
    }
    if (ak_path_ends_with(path, ".json"))
        return add_index(set, path, diags);
    AK_TRY(add_path(set, path, diags));
    return index_names(set, diags);
}

static anekit_status keep_if_whole(anekit_status status, ak_safetensors **set)
{
    if (status != ANEKIT_OK) {
        ak_safetensors_close(*set);
        *set = NULL;
    }
    return status;
}

anekit_status ak_safetensors_open(const char *path, ak_safetensors **out, anekit_diags *diags)
{
    *out = calloc(1, sizeof **out);
    return *out ? keep_if_whole(add_any(*out, path, diags), out) : ak_fail_memory(diags);
}

anekit_status ak_safetensors_parse(ak_storage *file, const char *path, ak_safetensors **out,
                                   anekit_diags *diags)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return ak_fail_memory(diags);
    anekit_status status = add_file(*out, file, path, diags);
    return keep_if_whole(status == ANEKIT_OK ? index_names(*out, diags) : status, out);
}

void ak_safetensors_close(ak_safetensors *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->file_count; i++)
        ak_storage_release(set->files[i]);
    ak_map_free(&set->by_name);
    ak_map_free(&set->metadata);
    ak_arena_free(&set->arena);
    free(set);
}

size_t ak_safetensors_count(const ak_safetensors *set)
{
    return set->count;
}

const ak_stored_tensor *ak_safetensors_at(const ak_safetensors *set, size_t index)
{
    return index < set->count ? &set->tensors[index] : NULL;
}

const ak_stored_tensor *ak_safetensors_find(const ak_safetensors *set, const char *name)
{
    return ak_map_get_name(&set->by_name, name);
}

const char *ak_safetensors_metadata(const ak_safetensors *set, const char *key)
{
    return ak_map_get_name(&set->metadata, key);
}

static bool is_aligned(const ak_stored_tensor *tensor)
{
    return (uintptr_t)tensor->bytes % AK_MAX(anekit_dtype_bits(tensor->type.dtype) / 8, 1) == 0;
}

anekit_status ak_stored_borrow(const ak_stored_tensor *tensor, ak_storage **storage,
                               const void **data, anekit_diags *diags)
{
    if (is_aligned(tensor)) {
        *storage = ak_storage_retain(tensor->storage);
        *data = tensor->bytes;
        return ANEKIT_OK;
    }
    AK_TRY(ak_storage_alloc(tensor->size_bytes, tensor->name, storage, diags));
    *data = memcpy((*storage)->data, tensor->bytes, tensor->size_bytes);
    ak_storage_drop_pages(tensor->storage, tensor->bytes, tensor->size_bytes);
    return ANEKIT_OK;
}

void ak_stored_read(const ak_stored_tensor *tensor, size_t first, size_t count, anekit_dtype dtype,
                    void *to)
{
    size_t width = anekit_dtype_bits(tensor->type.dtype) / 8;
    const char *from = (const char *)tensor->bytes + first * width;
    if (is_aligned(tensor)) {
        ak_convert(dtype, to, tensor->type.dtype, from, count);
        return;
    }
    _Alignas(8) char aligned[8192];
    for (size_t done = 0, part; done < count; done += part) {
        part = AK_MIN(count - done, sizeof aligned / width);
        memcpy(aligned, from + done * width, part * width);
        ak_convert(dtype, (char *)to + done * anekit_dtype_bits(dtype) / 8, tensor->type.dtype,
                   aligned, part);
    }
}
