#include "formats/package.h"

#include "base/file.h"
#include "formats/coreml_schema.h"
#include "formats/json_read.h"
#include "formats/pipeline.h"
#include "formats/program_reader.h"
#include "ops/registry.h"

#define MAX_MANIFEST_BYTES ((size_t)1 << 20)
#define MAX_PIPELINE_NESTING 8

static bool starts_with(const ak_storage *file, const char *prefix)
{
    return file->size_bytes >= strlen(prefix) && memcmp(file->data, prefix, strlen(prefix)) == 0;
}

static anekit_status parse_manifest(const ak_storage *file, const ak_loc *loc, json_t **out,
                                    anekit_diags *diags)
{
    if (file->size_bytes == 0 || file->size_bytes > MAX_MANIFEST_BYTES)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-manifest", loc, "the manifest is %s",
                       file->size_bytes ? "larger than the limit of 1 MB" : "empty");
    size_t skip = starts_with(file, "\xef\xbb\xbf") ? 3 : 0;
    ak_json_error error;
    anekit_status status =
        ak_json_read((const char *)file->data + skip, file->size_bytes - skip, 0, out, &error);
    if (status != ANEKIT_ERROR_INVALID)
        return status == ANEKIT_OK ? status : ak_fail_memory(diags);
    ak_loc place = {loc->source, error.line, error.column};
    return ak_fail(diags, status, "bad-manifest", &place, "not valid JSON: %s", error.cause);
}

/* The model's path within the package. */
static anekit_status find_root(const json_t *manifest, const ak_loc *loc, ak_arena *arena,
                               const char **out, anekit_diags *diags)
{
    const char *id = json_string_value(json_object_get(manifest, "rootModelIdentifier"));
    if (!id)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-manifest", loc,
                       "there is no rootModelIdentifier");
    const json_t *item = json_object_get(json_object_get(manifest, "itemInfoEntries"), id);
    const char *path = json_string_value(json_object_get(item, "path"));
    if (!path)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-manifest", loc,
                       "itemInfoEntries has no path for the root model '%s'", id);
    if (!ak_path_stays_inside(path))
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-manifest", loc,
                       "the path '%s' leaves the package's Data folder", path);
    *out = ak_path_join(arena, "Data", path);
    return ANEKIT_OK;
}

static anekit_status find_model_file(const char *package, ak_arena *arena, const char **out,
                                     anekit_diags *diags)
{
    const char *path = ak_path_join(arena, package, "Manifest.json");
    if (!path)
        return ak_fail_memory(diags);
    ak_storage *file;
    AK_TRY(ak_storage_map_file(path, &file, diags));
    json_t *manifest = NULL;
    const char *root = NULL;
    anekit_status status = parse_manifest(file, AK_IN_FILE(path), &manifest, diags);
    if (status == ANEKIT_OK)
        status = find_root(manifest, AK_IN_FILE(path), arena, &root, diags);
    json_decref(manifest);
    ak_storage_release(file);
    AK_TRY(status);
    *out = ak_path_join(arena, package, root);
    return *out ? ANEKIT_OK : ak_fail_memory(diags);
}

typedef struct model_file {
    const char *path, *folder;
    const char *name; /* as the caller gave it, which is where ops are said to be */
    const anekit_load_options *options;
    anekit_diags *diags;
} model_file;

/* Gives the builder's module what the Model message says beside its program. */
static void read_description(const model_file *file, ak_proto model, ak_builder *builder,
                             ak_model_description *description)
{
    ak_builder_set_source(builder, file->name, NULL);
    ak_reader bytes = ak_proto_get(model, PB_MODEL_DESCRIPTION).bytes;
    size_t size_bytes = ak_reader_left(&bytes);
    void *copy = ak_builder_alloc(builder, size_bytes, 1);
    if (!copy || !ak_builder_ok(builder))
        return;
    ak_module *module = builder->module;
    module->description = memcpy(copy, bytes.data + bytes.offset, size_bytes);
    module->description_bytes = size_bytes;
    module->specification_version = (int)(ak_proto_uint(model, PB_MODEL_VERSION) & INT32_MAX);
    if (ak_builder_note(builder, ak_model_description_parse(description, copy, size_bytes,
                                                            &builder->loc, builder->diags)) &&
        description->default_function[0])
        module->default_function = ak_builder_strdup(builder, description->default_function);
}

static anekit_status read_model(const model_file *file, ak_proto model, int depth, ak_module **out);

typedef struct pipeline {
    model_file file;
    ak_proto stages;
    int depth;
} pipeline;

static anekit_status read_stage(void *context, size_t index, ak_module **out, anekit_diags *diags)
{
    (void)index;
    pipeline *p = context;
    p->file.diags = diags;
    if (p->depth > MAX_PIPELINE_NESTING)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-pipeline", AK_IN_FILE(p->file.path),
                       "pipelines are nested more than %d deep", MAX_PIPELINE_NESTING);
    ak_proto stage;
    if (!ak_proto_each(&p->stages, PB_PIPELINE_MODELS, &stage))
        return ANEKIT_OK;
    return read_model(&p->file, stage, p->depth, out);
}

static anekit_status refuse_kind(const model_file *file, uint32_t kind)
{
    const ak_loc *loc = AK_IN_FILE(file->path);
    if (kind == PB_MODEL_NETWORK || kind == PB_MODEL_NETWORK_CLASSIFIER ||
        kind == PB_MODEL_NETWORK_REGRESSOR)
        return ak_fail(file->diags, ANEKIT_ERROR_UNSUPPORTED, "neural-network", loc,
                       "this model is in Core ML's older neural-network format; convert its source "
                       "again with coremltools and convert_to=\"mlprogram\"");
    if (kind < PB_MODEL_PIPELINE_CLASSIFIER)
        return ak_fail(file->diags, ANEKIT_ERROR_INVALID, "bad-program", loc,
                       "there is no ML program: the file is truncated, or is not a Core ML model");
    return ak_fail(file->diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported", loc,
                   "this kind of Core ML model (field %u of Model) is not an ML program", kind);
}

/* The member of Model's oneof, whose numbers start at 200. */
static uint32_t find_kind(ak_proto model, ak_proto *body)
{
    uint32_t kind = 0;
    for (ak_proto_field field; ak_proto_next(&model, &field);) {
        if (field.wire == AK_WIRE_BYTES && field.number >= PB_MODEL_PIPELINE_CLASSIFIER) {
            kind = field.number;
            *body = field.message;
        }
    }
    return kind;
}

static anekit_status read_model(const model_file *file, ak_proto model, int depth, ak_module **out)
{
    ak_proto body = model;
    uint32_t kind = find_kind(model, &body);
    AK_TRY(ak_proto_check(model.fault, "the model", AK_IN_FILE(file->path), file->diags));
    bool is_pipeline = kind >= PB_MODEL_PIPELINE_CLASSIFIER && kind <= PB_MODEL_PIPELINE;
    if (kind != PB_MODEL_PROGRAM && !is_pipeline)
        return refuse_kind(file, kind);
    ak_builder *builder = ak_builder_create(ak_op_find);
    if (!builder)
        return ak_fail_memory(file->diags);
    ak_model_description description = {0};
    read_description(file, model, builder, &description);
    if (ak_builder_ok(builder) && is_pipeline) {
        pipeline p = {*file, kind == PB_MODEL_PIPELINE ? body : ak_proto_get(body, PB_ONLY),
                      depth + 1};
        ak_pipeline_build(builder, read_stage, &p, ak_model_description_find(&description, "main"));
    } else if (ak_builder_ok(builder)) {
        ak_weights *weights = ak_weights_create(builder, file->folder, file->options);
        ak_program_read(builder, weights, &description, body);
        ak_weights_finish(weights);
    }
    anekit_status status =
        ak_proto_check(model.fault, "the model", AK_IN_FILE(file->path), file->diags);
    if (status == ANEKIT_OK)
        status = anekit_builder_finish(builder, out, file->diags);
    ak_model_description_free(&description);
    anekit_builder_destroy(builder);
    return status;
}

static anekit_status read_file(const model_file *file, ak_module **out)
{
    ak_storage *storage;
    AK_TRY(ak_storage_map_file(file->path, &storage, file->diags));
    ak_proto_fault fault = {0};
    anekit_status status =
        starts_with(storage, "version https://git-lfs")
            ? ak_fail(file->diags, ANEKIT_ERROR_INVALID, "bad-program", AK_IN_FILE(file->path),
                      "this is a Git LFS pointer and not the model; run `git lfs pull`")
            : read_model(file, ak_proto_open(storage->data, storage->size_bytes, &fault), 0, out);
    ak_storage_release(storage);
    return status;
}

anekit_status ak_package_load(const char *path, const anekit_load_options *options, ak_module **out,
                              anekit_diags *diags)
{
    *out = NULL;
    ak_arena arena = {0};
    model_file file = {.path = path, .name = path, .options = options, .diags = diags};
    anekit_status status = ANEKIT_OK;
    if (ak_path_kind_of(path) == AK_PATH_FOLDER)
        status = find_model_file(path, &arena, &file.path, diags);
    if (status == ANEKIT_OK) {
        file.folder = ak_path_parent(&arena, file.path);
        status = file.folder ? read_file(&file, out) : ak_fail_memory(diags);
    }
    ak_arena_free(&arena);
    return status;
}
