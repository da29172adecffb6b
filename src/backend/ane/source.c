#include "backend/ane/source.h"

#include "formats/mil_name.h"
#include "ir/rewrite.h"

enum {
    LONG_DIALECT_OPSET = 16
};

static anekit_status hash_bytes(void *hash, const void *data, size_t size_bytes,
                                anekit_diags *diags)
{
    (void)diags;
    ak_sha256_add(hash, data, size_bytes);
    return ANEKIT_OK;
}

static anekit_status find_key(ak_ane_source *source, const char *target, anekit_diags *diags)
{
    ak_sha256 hash;
    ak_sha256_begin(&hash);
    if (source->blobs.count > 0)
        AK_TRY(ak_blob_writer_emit(&source->blobs, hash_bytes, &hash, diags));
    source->weights = ak_sha256_end(&hash);
    /* Every option that changes the result has changed the text by now. The first field stands for
     * the options that Apple's compiler is given, and must change with them. */
    const char *fields[] = {"client 1", target, source->text.data, source->weights.hex};
    ak_sha256_begin(&hash);
    for (size_t i = 0; i < AK_COUNT(fields); i++)
        ak_sha256_add_field(&hash, fields[i], strlen(fields[i]));
    source->key = ak_sha256_end(&hash);
    return ANEKIT_OK;
}

/* Prints the function alone, under the one name that every route is known to take. */
static anekit_status print(ak_ane_source *source, const ak_func *func, ak_mil_header header,
                           anekit_diags *diags)
{
    ak_func renamed = *func;
    renamed.info.name = AK_ANE_FUNCTION;
    ak_module alone = {.funcs = (ak_func *[]){&renamed}, .func_count = 1};
    ak_mil_print_options options = {header, .name_every_op = true, .blobs = &source->blobs};
    return ak_mil_print(&alone, &options, &source->text, diags);
}

static anekit_status list_ports(ak_ane_source *source, const ak_func *func, anekit_diags *diags)
{
    const anekit_function_info *info = &func->info;
    source->port_count = info->input_count + info->output_count;
    source->ports = AK_NEW(&source->arena, ak_ane_port, source->port_count);
    if (!source->ports)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < source->port_count; i++) {
        const ak_value *value = ak_port_value(func, i);
        ak_ane_port *port = &source->ports[i];
        *port = (ak_ane_port){ak_mil_name(&source->arena, value->name),
                              i < info->input_count ? info->inputs[i]->kind : ANEKIT_PORT_OUTPUT,
                              value->tensor.type};
        if (!port->name)
            return ak_fail_memory(diags);
    }
    return ANEKIT_OK;
}

anekit_status ak_ane_source_make(ak_ane_source *source, const ak_func *func, ak_mil_header header,
                                 const char *target, anekit_diags *diags)
{
    *source = (ak_ane_source){0};
    const char *path = func->module->source ? func->module->source->path : NULL;
    source->label = ak_arena_format(&source->arena, "%s%s%s, %zu ops", path ? path : "",
                                    path ? ": " : "", func->info.name, func->info.op_count);
    if (!source->label)
        return ak_fail_memory(diags);
    if (header == AK_MIL_HEADER_D && func->opset > LONG_DIALECT_OPSET) {
        anekit_status status = ak_rewrite_func(func, &(ak_pass){.opset = LONG_DIALECT_OPSET}, NULL,
                                               &source->module, diags);
        if (status != ANEKIT_OK) {
            ak_diags_add_context(diags, NULL, "this Mac's compiler takes only ios16 programs");
            return status;
        }
        func = source->module->funcs[0];
    } else {
        source->module = ak_module_retain(func->module);
    }
    AK_TRY(print(source, func, header, diags));
    AK_TRY(list_ports(source, func, diags));
    return find_key(source, target, diags);
}

void ak_ane_source_free(ak_ane_source *source)
{
    ak_blob_writer_free(&source->blobs);
    ak_text_free(&source->text);
    anekit_module_destroy(source->module);
    ak_arena_free(&source->arena);
}

anekit_status ak_ane_source_draft(void *source, ak_draft *draft, anekit_diags *diags)
{
    const ak_ane_source *from = source;
    if (from->blobs.count > 0)
        AK_TRY(ak_blob_writer_save(&from->blobs, draft, AK_ANE_WEIGHT_FILE, diags));
    return ak_draft_put(draft, AK_ANE_TEXT_FILE, from->text.data, from->text.length, diags);
}

static anekit_status save(const ak_ane_source *source, const char *folder, ak_arena *arena,
                          anekit_diags *diags)
{
    const char *text = ak_path_join(arena, folder, AK_ANE_TEXT_FILE);
    const char *weights = ak_path_join(arena, folder, AK_ANE_WEIGHT_FILE);
    const char *weight_folder = ak_path_parent(arena, weights);
    if (!text || !weight_folder)
        return ak_fail_memory(diags);
    AK_TRY(ak_folder_create(weight_folder, diags));
    if (source->blobs.count > 0) {
        ak_draft draft;
        anekit_status status = ak_draft_begin(&draft, weights, true, diags);
        if (status == ANEKIT_OK)
            status = ak_blob_writer_save(&source->blobs, &draft, NULL, diags);
        AK_TRY(ak_draft_end(&draft, status, diags));
    }
    return ak_file_save(text, source->text.data, source->text.length, true, diags);
}

anekit_status ak_ane_source_save(const ak_ane_source *source, const char *folder,
                                 anekit_diags *diags)
{
    ak_arena arena = {0};
    anekit_status status = save(source, folder, &arena, diags);
    ak_arena_free(&arena);
    return status;
}
