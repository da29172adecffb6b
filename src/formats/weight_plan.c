#include "formats/weight_plan.h"

#include "formats/bundle.h"
#include "formats/weights.h"

#include <stdlib.h>
#include <sys/stat.h>

/* Keeping an offset is not worth more zeros than this. */
#define LONGEST_GAP_BYTES (1 << 20)

typedef struct ak_planned_blob {
    const ak_value *literal;
    uint64_t offset;
} planned_blob;

static ak_planned_file *file_for(ak_weight_plan *plan, const char *path)
{
    const char *relative = ak_weights_relative_path(&plan->arena, path);
    ak_planned_file *file = relative ? ak_map_get_name(&plan->by_path, relative) : NULL;
    if (file || !relative)
        return file;
    file = AK_NEW(&plan->arena, ak_planned_file, 1);
    if (!file || !ak_map_put_name(&plan->by_path, relative, file))
        return NULL;
    file->relative = relative;
    return file;
}

static bool add_blob(ak_weight_plan *plan, ak_planned_file *file, planned_blob blob)
{
    return (file->blob_count > 0 || AK_PUSH(&plan->arena, plan->files, plan->file_count, file)) &&
           AK_PUSH(&plan->arena, file->blobs, file->blob_count, blob);
}

typedef struct collector {
    ak_weight_plan *plan;
    ak_planned_file *repacked; /* NULL: each blob goes where it came from */
} collector;

static bool collect_literal(const collector *state, const ak_op *op, const ak_value *literal)
{
    ak_weight_plan *plan = state->plan;
    if (!ak_mil_wants_blob(op, literal))
        return !literal->blob_path || file_for(plan, literal->blob_path);
    if (state->repacked) {
        uint64_t offset = ak_blob_writer_add(&state->repacked->writer, &literal->tensor);
        return offset && add_blob(plan, state->repacked, (planned_blob){literal, offset});
    }
    if (!literal->blob_path) {
        plan->must_repack = true;
        return true;
    }
    ak_planned_file *file = file_for(plan, literal->blob_path);
    return file && add_blob(plan, file, (planned_blob){literal, literal->blob_offset});
}

static anekit_status collect_op(void *state, const ak_op *op)
{
    for (size_t param = 0; op->def->params[param].name; param++) {
        for (size_t i = 0; i < op->args[param].count; i++) {
            const ak_value *literal = ak_mil_printed_literal(op, param, i);
            if (literal && !collect_literal(state, op, literal))
                return ANEKIT_ERROR_MEMORY;
        }
    }
    return ANEKIT_OK;
}

static bool collect(ak_weight_plan *plan, const ak_module *module, ak_planned_file *repacked)
{
    for (size_t i = 0; i < module->func_count; i++) {
        collector state = {plan, repacked};
        if (ak_block_walk(module->funcs[i]->body, collect_op, &state) != ANEKIT_OK)
            return false;
    }
    return true;
}

static bool holds_blobs(const ak_storage *storage, const ak_planned_file *file)
{
    for (size_t i = 0; i < file->blob_count; i++) {
        const ak_tensor *tensor = &file->blobs[i].literal->tensor;
        const void *data = NULL;
        if (ak_blob_find(storage, "", file->blobs[i].offset, &tensor->type, &data, NULL, NULL) !=
                ANEKIT_OK ||
            (data != tensor->data && memcmp(data, tensor->data, ak_bytes(tensor)) != 0))
            return false;
    }
    return true;
}

static int compare_offsets(const void *left, const void *right)
{
    uint64_t a = ((const planned_blob *)left)->offset;
    uint64_t b = ((const planned_blob *)right)->offset;
    return (a > b) - (a < b);
}

static bool is_repeat(const planned_blob *blob, const planned_blob *before)
{
    const ak_tensor *a = &blob->literal->tensor;
    const ak_tensor *b = &before->literal->tensor;
    return blob->offset == before->offset && a->data == b->data && a->type.dtype == b->type.dtype &&
           ak_count(a) == ak_count(b);
}

/* Arranges for the file to keep its offsets, or sets must_repack. False without memory. */
static bool keep_offsets(ak_weight_plan *plan, ak_planned_file *file)
{
    const ak_storage *storage = file->blobs[0].literal->storage;
    if (storage && storage->is_mapped_file && holds_blobs(storage, file)) {
        file->original = storage;
        return true;
    }
    qsort(file->blobs, file->blob_count, sizeof *file->blobs, compare_offsets);
    for (size_t i = 0; i < file->blob_count && !plan->must_repack; i++) {
        const planned_blob *blob = &file->blobs[i];
        if (i > 0 && is_repeat(blob, blob - 1))
            continue;
        if (!ak_blob_writer_has_room(&file->writer, blob->offset) ||
            blob->offset - file->writer.size_bytes > LONGEST_GAP_BYTES)
            plan->must_repack = true;
        else if (!ak_blob_writer_add_at(&file->writer, &blob->literal->tensor, blob->offset))
            return false;
    }
    return true;
}

static void forget_files(ak_weight_plan *plan)
{
    for (size_t i = 0; i < plan->file_count; i++)
        ak_blob_writer_free(&plan->files[i]->writer);
    ak_map_free(&plan->by_path);
    plan->by_path = (ak_map){0};
    plan->files = NULL;
    plan->file_count = 0;
}

/* A model from a stranger must not choose to create any file it likes in the user's folder. */
static bool is_weight_name(const char *relative)
{
    if (relative[0] == '.' || strstr(relative, "/.") || ak_path_ends_with(relative, ".mil"))
        return false;
    return strncmp(relative, "weights/", strlen("weights/")) == 0 ||
           (ak_path_ends_with(relative, ".bin") && !ak_streq(relative, AK_BUNDLE_DESCRIPTION));
}

/* Whether the file can have its present name in the folder. */
static anekit_status try_name(ak_weight_plan *plan, ak_planned_file *file, const char *folder,
                              bool *fits)
{
    const ak_planned_file *owner = ak_map_get_name(&plan->by_path, file->relative);
    *fits = (!owner || owner == file) && is_weight_name(file->relative);
    if (!*fits || !folder)
        return ANEKIT_OK;
    const char *path = ak_path_join(&plan->arena, folder, file->relative);
    if (!path)
        return ANEKIT_ERROR_MEMORY;
    struct stat entry;
    if (lstat(path, &entry) != 0)
        return ANEKIT_OK;
    ak_storage *existing = NULL;
    *fits = file->is_in_place =
        ak_storage_map_file(path, &existing, NULL) == ANEKIT_OK && holds_blobs(existing, file);
    ak_storage_release(existing);
    return ANEKIT_OK;
}

static bool name_file(ak_weight_plan *plan, ak_planned_file *file, const char *folder,
                      anekit_diags *diags)
{
    const char *wanted = file->relative;
    for (bool fits = false;;) {
        if (!file->relative || try_name(plan, file, folder, &fits) != ANEKIT_OK)
            return false;
        if (fits)
            break;
        file->relative =
            ak_arena_format(&plan->arena, "weights/weight-%u.bin", ++plan->last_number);
    }
    if (file->relative == wanted)
        return true;
    ak_report(diags, ANEKIT_SEVERITY_NOTE, "weights-renamed", NULL,
              "the name %s is taken or unsuitable, so these weights are in %s", wanted,
              file->relative);
    char *path = ak_arena_format(&plan->arena, "@model_path/%s", file->relative);
    if (plan->must_repack)
        plan->print_options.blob_path = path;
    for (size_t i = 0; path && !plan->must_repack && i < file->blob_count; i++) {
        if (!ak_map_put_name(&plan->moved_paths, file->blobs[i].literal->blob_path, path))
            return false;
    }
    return path != NULL;
}

static bool repack(ak_weight_plan *plan, const ak_module *module)
{
    forget_files(plan);
    ak_planned_file *file = AK_NEW(&plan->arena, ak_planned_file, 1);
    if (!file)
        return false;
    file->relative = strchr(AK_BLOB_DEFAULT_PATH, '/') + 1;
    plan->print_options.blobs = &file->writer;
    return collect(plan, module, file);
}

anekit_status ak_weight_plan_make(ak_weight_plan *plan, const ak_module *module, const char *folder,
                                  anekit_diags *diags)
{
    *plan = (ak_weight_plan){.print_options.moved_paths = &plan->moved_paths, .last_number = 1};
    bool ok = collect(plan, module, NULL);
    for (size_t i = 0; ok && i < plan->file_count; i++)
        ok = keep_offsets(plan, plan->files[i]);
    if (ok && plan->must_repack)
        ok = repack(plan, module);
    for (size_t i = 0; ok && i < plan->file_count; i++)
        ok = name_file(plan, plan->files[i], folder, diags);
    return ok ? ANEKIT_OK : ak_fail_memory(diags);
}

void ak_weight_plan_free(ak_weight_plan *plan)
{
    if (plan->print_options.blobs)
        ak_blob_writer_free(plan->print_options.blobs);
    forget_files(plan);
    ak_map_free(&plan->moved_paths);
    ak_arena_free(&plan->arena);
}

anekit_status ak_planned_file_write(const ak_planned_file *file, ak_draft *draft,
                                    const char *relative, anekit_diags *diags)
{
    if (file->original)
        return ak_draft_put(draft, relative, file->original->data, file->original->size_bytes,
                            diags);
    return ak_blob_writer_save(&file->writer, draft, relative, diags);
}
