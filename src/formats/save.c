/* Writes a module in the format that a path's ending names. */
#include "formats/bundle.h"
#include "formats/package.h"
#include "formats/weight_plan.h"

static anekit_status write_text(const ak_module *module, const ak_weight_plan *plan,
                                ak_draft *draft, const char *relative, anekit_diags *diags)
{
    ak_text text = {0};
    anekit_status status = ak_mil_print(module, &plan->print_options, &text, diags);
    if (status == ANEKIT_OK)
        status = ak_draft_put(draft, relative, text.data, text.length, diags);
    ak_text_free(&text);
    return status;
}

static anekit_status write_bundle(const ak_module *module, ak_weight_plan *plan, ak_draft *draft,
                                  anekit_diags *diags)
{
    AK_TRY(ak_weight_plan_make(plan, module, NULL, diags));
    AK_TRY(write_text(module, plan, draft, AK_BUNDLE_TEXT, diags));
    for (size_t i = 0; i < plan->file_count; i++)
        AK_TRY(ak_planned_file_write(plan->files[i], draft, plan->files[i]->relative, diags));
    return ak_bundle_write_description(module, draft, diags);
}

static anekit_status save_bundle(const ak_module *module, const char *path, bool overwrite,
                                 anekit_diags *diags)
{
    ak_weight_plan plan = {0};
    ak_draft draft;
    anekit_status status = ak_draft_begin(&draft, path, overwrite, diags);
    if (status == ANEKIT_OK)
        status = write_bundle(module, &plan, &draft, diags);
    ak_weight_plan_free(&plan);
    AK_TRY(ak_draft_end(&draft, status, diags));
    ak_report(
        diags, ANEKIT_SEVERITY_NOTE, "not-for-core-ml", AK_IN_FILE(path),
        "this bundle is for anekit and the direct route; it is not proven to load in Core ML");
    return ANEKIT_OK;
}

/* What has been put beside a .mil file, to be taken back if the whole does not succeed. */
typedef struct created {
    ak_arena arena;
    const char **paths;
    size_t count;
} created;

static anekit_status create_folder(created *made, const char *path, anekit_diags *diags)
{
    if (!path)
        return ak_fail_memory(diags);
    if (ak_path_kind_of(path) == AK_PATH_FOLDER)
        return ANEKIT_OK;
    const char *parent = ak_path_parent(&made->arena, path);
    if (!parent || !ak_streq(parent, path))
        AK_TRY(create_folder(made, parent, diags));
    AK_TRY(ak_folder_create(path, diags));
    return AK_PUSH(&made->arena, made->paths, made->count, path) ? ANEKIT_OK
                                                                 : ak_fail_memory(diags);
}

static anekit_status write_beside(created *made, const char *folder, const ak_planned_file *file,
                                  anekit_diags *diags)
{
    const char *path = ak_path_join(&made->arena, folder, file->relative);
    AK_TRY(create_folder(made, ak_path_parent(&made->arena, path), diags));
    ak_draft draft;
    anekit_status status = ak_draft_begin(&draft, path, false, diags);
    if (status == ANEKIT_OK)
        status = ak_planned_file_write(file, &draft, NULL, diags);
    AK_TRY(ak_draft_end(&draft, status, diags));
    return AK_PUSH(&made->arena, made->paths, made->count, path) ? ANEKIT_OK
                                                                 : ak_fail_memory(diags);
}

static anekit_status write_mil(const ak_module *module, ak_weight_plan *plan, ak_draft *draft,
                               created *made, anekit_diags *diags)
{
    const char *folder = ak_path_parent(&made->arena, draft->path);
    if (!folder)
        return ak_fail_memory(diags);
    AK_TRY(ak_weight_plan_make(plan, module, folder, diags));
    AK_TRY(write_text(module, plan, draft, NULL, diags));
    for (size_t i = 0; i < plan->file_count; i++) {
        if (!plan->files[i]->is_in_place)
            AK_TRY(write_beside(made, folder, plan->files[i], diags));
    }
    return ANEKIT_OK;
}

/* The text appears last, so it never refers to weights that are still to come. */
static anekit_status save_mil(const ak_module *module, const char *path, bool overwrite,
                              anekit_diags *diags)
{
    ak_weight_plan plan = {0};
    created made = {0};
    ak_draft draft;
    anekit_status status = ak_draft_begin(&draft, path, overwrite, diags);
    if (status == ANEKIT_OK)
        status = write_mil(module, &plan, &draft, &made, diags);
    status = ak_draft_end(&draft, status, diags);
    while (status != ANEKIT_OK && made.count > 0)
        (void)remove(made.paths[--made.count]);
    ak_weight_plan_free(&plan);
    ak_arena_free(&made.arena);
    return status;
}

anekit_status anekit_module_save(const anekit_module *module, const char *path,
                                 const anekit_save_options *options, anekit_diags *diags)
{
    if (!module || !path || !*path)
        return ak_fail_argument(diags, "saving needs a module and a path");
    anekit_save_options complete;
    AK_TRY(ak_options_read(&complete, sizeof complete, options, diags));
    bool overwrite = complete.overwrite != 0;
    if (ak_path_ends_with(path, ".mil"))
        return save_mil(module, path, overwrite, diags);
    if (ak_path_ends_with(path, ".mlmodelc"))
        return save_bundle(module, path, overwrite, diags);
    if (ak_path_ends_with(path, ".mlpackage"))
        return ak_package_save(module, path, overwrite, diags);
    return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "unknown-format", AK_IN_FILE(path),
                   "the name must end in .mil, .mlmodelc or .mlpackage, which picks the format");
}
