#include "formats/weights.h"

#include "formats/blob.h"
#include "formats/random_weights.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#define MODEL_PATH "@model_path/"

typedef struct weight_file {
    const char *name;    /* for messages */
    ak_storage *storage; /* the module's; NULL where the file is absent */
} weight_file;

struct ak_weights {
    ak_builder *builder;
    const char *folder;
    anekit_load_options options;
    ak_arena arena;
    ak_map files;   /* by relative path */
    ak_map written; /* the same, by path as written */
    ak_map copies;  /* of unaligned blobs, by their address and size */
};

ak_weights *ak_weights_create(ak_builder *builder, const char *folder,
                              const anekit_load_options *options)
{
    if (!ak_builder_ok(builder))
        return NULL;
    ak_weights *weights = malloc(sizeof *weights);
    if (!weights)
        return ak_builder_fail_memory(builder);
    *weights = (ak_weights){builder, NULL, *options};
    if (folder && !(weights->folder = ak_arena_strdup(&weights->arena, *folder ? folder : ".")))
        ak_builder_fail_memory(builder);
    return weights;
}

char *ak_weights_relative_path(ak_arena *arena, const char *path)
{
    char *relative = ak_arena_alloc(arena, strlen(path) + 1, 1);
    if (!relative || path[0] == '/')
        return relative;
    if (strncmp(path, MODEL_PATH, strlen(MODEL_PATH)) == 0)
        path += strlen(MODEL_PATH);
    size_t length = 0;
    for (size_t part = 0; *path; path += part + (path[part] == '/')) {
        part = strcspn(path, "/");
        if (part == 2 && path[0] == '.' && path[1] == '.') {
            if (length == 0)
                break;
            while (length > 0 && relative[--length] != '/')
                continue;
        } else if (part > 1 || (part == 1 && path[0] != '.')) {
            if (length > 0)
                relative[length++] = '/';
            memcpy(relative + length, path, part);
            length += part;
        }
    }
    relative[length] = '\0';
    return relative;
}

static bool lies_in(const char *path, const char *folder, size_t folder_length, const char *rest)
{
    return strncmp(path, folder, folder_length) == 0 &&
           strncmp(path + folder_length, rest, strlen(rest)) == 0;
}

/* Both paths are free of links. Hugging Face's cache keeps a model in REPO/snapshots/REVISION/, as
 * links into REPO/blobs/, so that folder counts as the model's own. */
static bool belongs_to(const char *file, const char *folder)
{
    if (ak_streq(folder, "/") || lies_in(file, folder, strlen(folder), "/"))
        return true;
    for (const char *at = folder; (at = strstr(at, "/snapshots/")) != NULL; at++) {
        if (lies_in(file, folder, (size_t)(at - folder), "/blobs/"))
            return true;
    }
    return false;
}

static void map_file(ak_weights *weights, weight_file *file)
{
    ak_builder *builder = weights->builder;
    char folder[PATH_MAX];
    char target[PATH_MAX];
    errno = ENOENT;
    if (!weights->folder || !realpath(weights->folder, folder) || !realpath(file->name, target)) {
        if (errno != ENOENT && errno != ENOTDIR) {
            ak_builder_fail(builder, ANEKIT_ERROR_IO, "bad-weights",
                            "cannot read the weight file %s: %s", file->name, strerror(errno));
        } else if (weights->options.missing_weights == ANEKIT_MISSING_WEIGHTS_FAIL) {
            ak_builder_fail(builder, ANEKIT_ERROR_IO, "missing-weights",
                            "the weight file %s is missing", file->name);
        }
        return;
    }
    if (!belongs_to(target, folder)) {
        ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "weight-path",
                        "the weight file %s is a link that leaves the model's folder, to %s; copy "
                        "the file in",
                        file->name, target);
        return;
    }
    ak_storage *storage = NULL;
    if (ak_builder_note(builder, ak_storage_map_file(file->name, &storage, builder->diags)) &&
        ak_builder_keep(builder, storage))
        file->storage = storage;
    ak_storage_release(storage);
}

static weight_file *find_file(ak_weights *weights, const char *path)
{
    ak_builder *builder = weights->builder;
    ak_arena *arena = &weights->arena;
    weight_file *file = ak_map_get_name(&weights->written, path);
    if (file)
        return file;
    const char *relative = ak_weights_relative_path(arena, path);
    if (!relative)
        return ak_builder_fail_memory(builder);
    if (!*relative) {
        return ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "weight-path",
                               "the weight path \"%.200s\" leaves the model's folder or names no "
                               "file in it; use one like \"" AK_BLOB_DEFAULT_PATH "\"",
                               path);
    }
    file = ak_map_get_name(&weights->files, relative);
    if (!file) {
        file = AK_NEW(arena, weight_file, 1);
        const char *name =
            weights->folder ? ak_path_join(arena, weights->folder, relative) : relative;
        if (!file || !name || !ak_map_put_name(&weights->files, relative, file))
            return ak_builder_fail_memory(builder);
        file->name = name;
        map_file(weights, file);
    }
    if (ak_builder_ok(builder) && !ak_map_put_name(&weights->written, path, file))
        ak_builder_fail_memory(builder);
    return ak_builder_ok(builder) ? file : NULL;
}

static ak_storage *aligned_copy(ak_weights *weights, const void *data, size_t size_bytes)
{
    ak_builder *builder = weights->builder;
    uintptr_t key[] = {(uintptr_t)data, size_bytes};
    ak_storage *copy = ak_map_get(&weights->copies, key, sizeof key);
    if (copy)
        return copy;
    if (!ak_builder_ok(builder) ||
        !ak_builder_note(
            builder, ak_storage_alloc(size_bytes, "an unaligned weight", &copy, builder->diags)))
        return NULL;
    memcpy(copy->data, data, size_bytes);
    const void *kept_key = ak_arena_copy(&weights->arena, key, sizeof key);
    if (!kept_key || !ak_map_put(&weights->copies, kept_key, sizeof key, copy))
        ak_builder_fail_memory(builder);
    ak_storage *kept = ak_builder_ok(builder) && ak_builder_keep(builder, copy) ? copy : NULL;
    ak_storage_release(copy);
    return kept;
}

static ak_value *read_blob(ak_weights *weights, const weight_file *file, uint64_t offset,
                           const anekit_type *type)
{
    ak_builder *builder = weights->builder;
    ak_storage *storage = file->storage;
    const void *data = NULL;
    if (!ak_builder_note(builder, ak_blob_find(storage, file->name, offset, type, &data,
                                               &builder->loc, builder->diags)))
        return NULL;
    size_t alignment = AK_MAX(anekit_dtype_bits(type->dtype) / 8, 1);
    if ((uintptr_t)data % alignment != 0) {
        storage = aligned_copy(weights, data, anekit_type_bytes(type));
        if (!storage)
            return NULL;
        data = storage->data;
    }
    return ak_builder_literal(builder, type, data, storage);
}

ak_value *ak_weights_read(ak_weights *weights, const char *path, uint64_t offset,
                          const anekit_type *type)
{
    if (!weights || !ak_builder_ok(weights->builder))
        return NULL;
    ak_builder *builder = weights->builder;
    if (!ak_builder_note(builder, ak_type_check(type, &builder->loc, builder->diags)))
        return NULL;
    if (!ak_type_is_static(type) || !ak_blob_can_hold(type->dtype)) {
        return ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "bad-weights",
                               "a weight file cannot hold a %s", ak_type_text(type).text);
    }
    const char *kept_path = ak_builder_strdup(builder, path);
    const weight_file *file = kept_path ? find_file(weights, kept_path) : NULL;
    if (!file)
        return NULL;
    ak_value *value = file->storage ? read_blob(weights, file, offset, type)
                                    : ak_builder_literal(builder, type, NULL, NULL);
    if (!value)
        return NULL;
    value->blob_path = kept_path;
    value->blob_offset = offset;
    builder->module->missing_weight_count += !file->storage;
    return value;
}

void ak_weights_finish(ak_weights *weights)
{
    if (!weights)
        return;
    ak_builder *builder = weights->builder;
    if (ak_builder_ok(builder) && builder->module->missing_weight_count > 0 &&
        weights->options.missing_weights == ANEKIT_MISSING_WEIGHTS_RANDOM)
        ak_random_weights_fill(builder, weights->options.seed);
    ak_map_free(&weights->files);
    ak_map_free(&weights->written);
    ak_map_free(&weights->copies);
    ak_arena_free(&weights->arena);
    free(weights);
}
