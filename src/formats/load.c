/* Finds out what a path holds, and reads it. */
#include "base/file.h"
#include "formats/bundle.h"
#include "formats/mil_parse.h"
#include "formats/package.h"
#include "formats/pipeline.h"
#include "ops/registry.h"

static anekit_status read_options(const anekit_load_options *given, anekit_load_options *out,
                                  anekit_diags *diags)
{
    AK_TRY(ak_options_read(out, sizeof *out, given, diags));
    if (out->missing_weights > ANEKIT_MISSING_WEIGHTS_RANDOM)
        return ak_fail_argument(diags, "%u is no anekit_missing_weights", out->missing_weights);
    return ANEKIT_OK;
}

/* Text that is to be parsed. */
typedef struct mil_file {
    const char *path, *folder;
    ak_storage *text;
    bool is_in_bundle;
} mil_file;

static anekit_status build(const mil_file *file, const anekit_load_options *options,
                           ak_module **out, anekit_diags *diags)
{
    ak_builder *builder = ak_builder_create(ak_op_find);
    if (!builder)
        return ak_fail_memory(diags);
    ak_builder_set_source(builder, file->path, file->text);
    ak_mil_parse(builder, file->folder, options);
    if (file->is_in_bundle && ak_builder_ok(builder))
        ak_bundle_read_description(builder, file->folder, diags);
    anekit_status status = anekit_builder_finish(builder, out, diags);
    anekit_builder_destroy(builder);
    return status;
}

/* A serialized Model begins with field 1, its version, which no text does. */
static bool looks_like_protobuf(const ak_storage *file)
{
    return file->size_bytes > 0 && *(const uint8_t *)file->data == 0x08;
}

static bool looks_like_zip(const ak_storage *file)
{
    return file->size_bytes >= 4 && memcmp(file->data, "PK\3\4", 4) == 0;
}

static anekit_status load_file(ak_arena *arena, const char *path,
                               const anekit_load_options *options, ak_module **out,
                               anekit_diags *diags)
{
    mil_file file = {path, ak_path_parent(arena, path)};
    if (!path || !file.folder)
        return ak_fail_memory(diags);
    const char *slash = strrchr(path, '/');
    file.is_in_bundle = ak_streq(slash ? slash + 1 : path, AK_BUNDLE_TEXT) &&
                        ak_folder_has(file.folder, AK_BUNDLE_DESCRIPTION);
    AK_TRY(ak_storage_map_file(path, &file.text, diags));
    anekit_status status;
    if (looks_like_zip(file.text))
        status = ak_fail(
            diags, ANEKIT_ERROR_UNSUPPORTED, "not-a-model", AK_IN_FILE(path),
            "this is a zip archive; if it holds an .mlpackage or an .mlmodelc, unpack it first");
    else if (ak_path_ends_with(path, ".mlmodel") || looks_like_protobuf(file.text))
        status = ak_package_load(path, options, out, diags);
    else
        status = build(&file, options, out, diags);
    ak_storage_release(file.text);
    return status;
}

static anekit_status load_folder(ak_arena *arena, const char *path,
                                 const anekit_load_options *options, ak_module **out,
                                 anekit_diags *diags)
{
    if (ak_folder_has(path, AK_BUNDLE_TEXT))
        return load_file(arena, ak_path_join(arena, path, AK_BUNDLE_TEXT), options, out, diags);
    if (ak_folder_has(path, "Manifest.json") || ak_path_ends_with(path, ".mlpackage"))
        return ak_package_load(path, options, out, diags);
    if (ak_folder_has(path, "model.espresso.net")) {
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "neural-network", AK_IN_FILE(path),
                       "this bundle is in the old neural network format (model.espresso.net), not "
                       "an ML program with a model.mil; convert the source model again with "
                       "coremltools and convert_to=\"mlprogram\"");
    }
    if (ak_folder_has(path, "model0"))
        return ak_pipeline_load_bundle(path, options, out, diags);
    return ak_fail(diags, ANEKIT_ERROR_INVALID, "not-a-model", AK_IN_FILE(path),
                   "this folder has neither the model.mil of an .mlmodelc nor the Manifest.json of "
                   "an .mlpackage");
}

/* Pasted paths often end in spaces. A name that really does is tried first. */
static char *find_path(ak_arena *arena, const char *given)
{
    char *path = ak_path_trim(arena, given);
    if (!path || ak_path_kind_of(path) != AK_PATH_MISSING)
        return path;
    size_t length = strlen(path);
    while (length > 1 && strchr(" \t\r\n/", path[length - 1]))
        path[--length] = '\0';
    return path;
}

anekit_status anekit_module_load(const char *path, const anekit_load_options *options,
                                 anekit_module **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !path || !*path)
        return ak_fail_argument(diags, "loading a module needs a path and a place for the result");
    anekit_load_options complete;
    AK_TRY(read_options(options, &complete, diags));
    ak_arena arena = {0};
    const char *found = find_path(&arena, path);
    anekit_status status = found && ak_path_kind_of(found) == AK_PATH_FOLDER
                               ? load_folder(&arena, found, &complete, out, diags)
                               : load_file(&arena, found, &complete, out, diags);
    ak_arena_free(&arena);
    return status;
}

anekit_status anekit_module_parse(const char *text, size_t size_bytes, const char *folder,
                                  const anekit_load_options *options, anekit_module **out,
                                  anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !text)
        return ak_fail_argument(diags, "parsing a module needs text and a place for the result");
    anekit_load_options complete;
    AK_TRY(read_options(options, &complete, diags));
    mil_file file = {"<text>", folder};
    AK_TRY(ak_storage_alloc(size_bytes, "the text", &file.text, diags));
    memcpy(file.text->data, text, size_bytes);
    anekit_status status = build(&file, &complete, out, diags);
    ak_storage_release(file.text);
    return status;
}
