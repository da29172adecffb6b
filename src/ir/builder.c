/* The builder's life, its functions, ports and blocks. */
#include "ir/builder_private.h"

#include <stdlib.h>

ak_builder *ak_builder_create(ak_op_lookup *lookup)
{
    ak_builder *builder = calloc(1, sizeof *builder);
    if (!builder)
        return NULL;
    builder->diags = anekit_diags_create();
    builder->module = malloc(sizeof *builder->module);
    if (builder->module)
        *builder->module = (ak_module){.references = 1, .lookup = lookup, .version = "1.3"};
    if (builder->diags && builder->module)
        return builder;
    anekit_builder_destroy(builder);
    return NULL;
}

void anekit_builder_destroy(anekit_builder *builder)
{
    if (!builder)
        return;
    anekit_module_destroy(builder->module);
    anekit_diags_destroy(builder->diags);
    ak_map_free(&builder->names);
    ak_map_free(&builder->outputs);
    ak_map_free(&builder->functions);
    ak_map_free(&builder->storages);
    ak_arena_free(&builder->scratch);
    free(builder);
}

void *ak_builder_fail(ak_builder *builder, anekit_status status, const char *code,
                      const char *format, ...)
{
    if (!ak_builder_ok(builder))
        return NULL;
    va_list args;
    va_start(args, format);
    ak_vreport(builder->diags, ANEKIT_SEVERITY_ERROR, code, &builder->loc, format, args);
    va_end(args);
    builder->status = status;
    return NULL;
}

void *ak_builder_fail_memory(ak_builder *builder)
{
    return ak_builder_fail(builder, ANEKIT_ERROR_MEMORY, "out-of-memory", "out of memory");
}

bool ak_builder_note(ak_builder *builder, anekit_status status)
{
    if (ak_builder_ok(builder))
        builder->status = status;
    return ak_builder_ok(builder);
}

void *ak_builder_alloc(ak_builder *builder, size_t count, size_t size_bytes)
{
    if (!ak_builder_ok(builder))
        return NULL;
    void *memory = ak_arena_alloc(&builder->module->arena, count, size_bytes);
    return memory ? memory : ak_builder_fail_memory(builder);
}

const char *ak_builder_strdup(ak_builder *builder, const char *text)
{
    size_t size_bytes = text ? strlen(text) + 1 : 0;
    char *copy = text ? ak_builder_alloc(builder, size_bytes, 1) : NULL;
    return copy ? memcpy(copy, text, size_bytes) : NULL;
}

bool ak_builder_keep(ak_builder *builder, ak_storage *storage)
{
    if (!ak_builder_ok(builder))
        return false;
    if (!storage || ak_map_get(&builder->storages, &storage, sizeof(ak_storage *)))
        return true;
    ak_module *module = builder->module;
    if (!AK_BUILDER_PUSH(builder, module->storages, module->storage_count, storage))
        return false;
    ak_storage_retain(storage);
    /* The key stays put: an arena keeps an array's old copy when the array grows. */
    ak_storage **key = &module->storages[module->storage_count - 1];
    return ak_map_put(&builder->storages, key, sizeof(ak_storage *), storage) ||
           ak_builder_fail_memory(builder);
}

typedef struct owned_source {
    ak_source source;
    ak_storage *text;
    char path[];
} owned_source;

static void release_source(void *context)
{
    ak_storage_release(((owned_source *)context)->text);
    ak_memory_free(context);
}

void ak_builder_set_source(ak_builder *builder, const char *path, ak_storage *text)
{
    size_t path_bytes = path ? strlen(path) + 1 : 0;
    ak_storage *storage = NULL;
    if (ak_builder_ok(builder) &&
        ak_builder_note(builder, ak_storage_alloc(sizeof(owned_source) + path_bytes, "a path",
                                                  &storage, builder->diags)) &&
        ak_builder_keep(builder, storage)) {
        owned_source *owned = storage->data;
        owned->source = (ak_source){path ? memcpy(owned->path, path, path_bytes) : NULL,
                                    text ? text->data : NULL, text ? text->size_bytes : 0};
        owned->text = ak_storage_retain(text);
        storage->release = release_source;
        builder->module->source = &owned->source;
        builder->module->source_storage = storage;
        builder->loc = (ak_loc){&owned->source};
    }
    ak_storage_release(storage);
}

static void enter_block(ak_builder *builder, ak_block *parent)
{
    ak_block *block = ak_builder_alloc(builder, 1, sizeof *block);
    if (!block)
        return;
    block->parent = parent;
    block->depth = parent ? parent->depth + 1 : 0;
    builder->block = builder->open_blocks[block->depth] = block;
    builder->ended[block->depth].count = 0;
}

static const anekit_port *const *list_ports(ak_builder *builder, ak_value *const *values,
                                            size_t count, anekit_port_kind kind)
{
    const anekit_port **list = ak_builder_alloc(builder, count, sizeof(anekit_port *));
    anekit_port *ports = ak_builder_alloc(builder, count, sizeof *ports);
    for (size_t i = 0; list && ports && i < count; i++) {
        bool is_state = kind == ANEKIT_PORT_INPUT && values[i]->tensor.kind == AK_KIND_STATE;
        ports[i] = (anekit_port){values[i]->name, is_state ? ANEKIT_PORT_STATE : kind,
                                 values[i]->tensor.type};
        list[i] = &ports[i];
    }
    return list;
}

static bool check_blocks_taken(ak_builder *builder)
{
    if (builder->ended[builder->block->depth].count > 0)
        ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "bad-block",
                        "a block belongs to no op; only cond and while_loop take blocks");
    return ak_builder_ok(builder);
}

static void end_function(ak_builder *builder)
{
    ak_func *func = builder->func;
    if (!func || !ak_builder_ok(builder))
        return;
    if (builder->block != func->body)
        ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "bad-block",
                        "a block of function '%s' was never ended", func->info.name);
    if (!check_blocks_taken(builder))
        return;
    anekit_function_info *info = &func->info;
    info->input_count = func->body->param_count;
    info->inputs = list_ports(builder, func->body->params, info->input_count, ANEKIT_PORT_INPUT);
    info->outputs = list_ports(builder, func->outputs, info->output_count, ANEKIT_PORT_OUTPUT);
    ak_map_free(&builder->names);
    ak_map_free(&builder->outputs);
    builder->func = NULL;
}

void ak_builder_begin_function(ak_builder *builder, const char *name, int opset)
{
    if (!ak_builder_ok(builder))
        return;
    end_function(builder);
    if (ak_map_get_name(&builder->functions, name))
        ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "duplicate-name",
                        "there are two functions named '%s'", name);
    ak_func *func = ak_builder_alloc(builder, 1, sizeof *func);
    const char *kept_name = ak_builder_strdup(builder, name);
    enter_block(builder, NULL);
    if (!func || !kept_name || !ak_builder_ok(builder))
        return;
    ak_module *module = builder->module;
    *func = (ak_func){{kept_name, ak_opset_name(opset)}, opset, builder->block};
    func->loc = builder->loc;
    func->module = module;
    builder->func = func;
    if (!ak_map_put_name(&builder->functions, kept_name, func) ||
        !AK_PUSH(&module->arena, module->funcs, module->func_count, func))
        ak_builder_fail_memory(builder);
}

static bool check_identifier(ak_builder *builder, const char *name)
{
    if (!name || !ak_is_identifier(name))
        ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-name",
                        "'%s' cannot be a name: use letters, digits and underscores, no digit "
                        "first, and no word of MIL's own",
                        name ? name : "");
    return ak_builder_ok(builder);
}

void anekit_builder_function(anekit_builder *builder, const char *name, const char *opset)
{
    int number = opset ? ak_opset_from_name(opset) : AK_OPSET_DEFAULT;
    if (number == 0)
        ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "unknown-opset",
                        "'%s' is not an opset; use %s to %s", opset, ak_opset_name(AK_OPSET_FIRST),
                        ak_opset_name(AK_OPSET_LAST));
    if (check_identifier(builder, name))
        ak_builder_begin_function(builder, name, number);
}

bool ak_builder_ready(ak_builder *builder)
{
    if (ak_builder_ok(builder) && !builder->func)
        ak_builder_begin_function(builder, "main", AK_OPSET_DEFAULT);
    return ak_builder_ok(builder);
}

anekit_status anekit_builder_status(const anekit_builder *builder, anekit_diags *diags)
{
    if (!builder)
        return ak_fail_memory(diags);
    if (!builder->module)
        return ak_fail_argument(diags, "the builder is finished already");
    for (size_t i = 0; builder->status && i < anekit_diags_count(builder->diags); i++) {
        const anekit_diag *diag = anekit_diags_at(builder->diags, i);
        ak_report(diags, diag->severity, diag->code, NULL, "%s", diag->message);
    }
    return builder->status;
}

anekit_status anekit_builder_finish(anekit_builder *builder, anekit_module **out,
                                    anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the module");
    *out = NULL;
    if (!builder)
        return ak_fail_memory(diags);
    if (!builder->module)
        return ak_fail_argument(diags, "the builder is finished already");
    end_function(builder);
    if (builder->module->func_count == 0)
        ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "no-function",
                        "the program has no function");
    ak_diags_move(diags, builder->diags);
    AK_TRY(builder->status);
    *out = builder->module;
    builder->module = NULL;
    builder->status = ANEKIT_ERROR_ARGUMENT;
    return ANEKIT_OK;
}

static ak_value *add_param(ak_builder *builder, ak_block *block, const ak_decl *decl)
{
    ak_value *value = ak_builder_new_value(builder, &decl->tensor);
    if (!value || !ak_builder_describe(builder, value, decl))
        return NULL;
    value->block = block;
    if (!ak_builder_note(builder, ak_tensor_check(&value->tensor, &value->loc, builder->diags)))
        return NULL;
    bool is_named = decl->name ? ak_builder_declare(builder, value, decl->name)
                               : ak_builder_name_after(builder, value, "param");
    return is_named && AK_BUILDER_PUSH(builder, block->params, block->param_count, value) ? value
                                                                                          : NULL;
}

ak_value *ak_builder_param(ak_builder *builder, const ak_decl *decl)
{
    return ak_builder_ready(builder) ? add_param(builder, builder->block, decl) : NULL;
}

static bool is_port(const ak_builder *builder, const ak_value *value)
{
    return (!value->op && value->block == builder->func->body) ||
           ak_map_get_name(&builder->outputs, value->name) == value;
}

/* A port's name comes first, so an inner value that has it gives it up. */
static bool free_port_name(ak_builder *builder, const char *name)
{
    ak_value *holder = ak_map_get_name(&builder->names, name);
    if (holder && is_port(builder, holder))
        ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "duplicate-name",
                        "there are two ports named '%s'", name);
    else if (holder)
        ak_builder_name_after(builder, holder, name);
    return ak_builder_ok(builder);
}

static ak_value *add_input(ak_builder *builder, const char *name, const anekit_type *type,
                           ak_kind kind)
{
    if (!ak_builder_ready(builder) || !check_identifier(builder, name))
        return NULL;
    if (!type)
        return ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument",
                               "the type of '%s' is NULL", name);
    if (!free_port_name(builder, name))
        return NULL;
    return add_param(builder, builder->func->body, &(ak_decl){name, {*type, kind}});
}

anekit_value *anekit_builder_input(anekit_builder *builder, const char *name,
                                   const anekit_type *type)
{
    return add_input(builder, name, type, AK_KIND_TENSOR);
}

anekit_value *anekit_builder_state(anekit_builder *builder, const char *name,
                                   const anekit_type *type)
{
    return add_input(builder, name, type, AK_KIND_STATE);
}

void ak_builder_return(ak_builder *builder, ak_value *value)
{
    if (value && !value->name)
        value = ak_builder_const(builder, NULL, value);
    if (!ak_builder_ready(builder) || !ak_builder_use(builder, value) || !value)
        return;
    ak_func *func = builder->func;
    if (builder->block != func->body) {
        ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-block",
                        "an output cannot be declared inside a block");
        return;
    }
    if (!AK_BUILDER_PUSH(builder, func->body->results, func->body->result_count, value) ||
        ak_map_get_name(&builder->outputs, value->name))
        return;
    if (!ak_map_put_name(&builder->outputs, value->name, value) ||
        !AK_PUSH(&builder->module->arena, func->outputs, func->info.output_count, value))
        ak_builder_fail_memory(builder);
}

void ak_builder_return_as(ak_builder *builder, const char *name, ak_value *value)
{
    if (value && !value->name)
        value = ak_builder_const(builder, NULL, value);
    if (!ak_builder_ready(builder))
        return;
    if (value && ak_builder_sees(builder, value) && !ak_streq(value->name, name)) {
        if (is_port(builder, value))
            value = ANEKIT_OP(builder, "identity", {"x", value});
        if (value && free_port_name(builder, name))
            ak_builder_rename(builder, value, name);
    }
    ak_builder_return(builder, value);
}

void anekit_builder_output(anekit_builder *builder, const char *name, anekit_value *value)
{
    if (check_identifier(builder, name))
        ak_builder_return_as(builder, name, value);
}

void ak_builder_open_block(ak_builder *builder)
{
    if (!ak_builder_ready(builder))
        return;
    int depth = builder->block->depth;
    if (depth == AK_MAX_NESTING)
        ak_builder_fail(builder, ANEKIT_ERROR_UNSUPPORTED, "nesting-too-deep",
                        "blocks are nested deeper than the limit of %d", AK_MAX_NESTING);
    else if (builder->ended[depth].count == AK_COUNT(builder->ended[depth].blocks))
        ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "bad-block",
                        "no op takes more than two blocks");
    else
        enter_block(builder, builder->block);
}

void anekit_builder_begin_block(anekit_builder *builder, anekit_value *const *like, size_t count,
                                anekit_value **params)
{
    ak_builder_open_block(builder);
    if (count > 0 && (!like || !params)) {
        ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument",
                        "a block's parameter list is NULL");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (!like[i])
            ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument", "a value is NULL");
        params[i] = like[i] && ak_builder_ok(builder)
                        ? ak_builder_param(builder, &(ak_decl){NULL, like[i]->tensor})
                        : NULL;
    }
}

void anekit_builder_end_block(anekit_builder *builder, anekit_value *const *results, size_t count)
{
    if (!ak_builder_ready(builder))
        return;
    ak_block *block = builder->block;
    if (!block->parent) {
        ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-block", "no block is open");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        ak_value *value = results ? results[i] : NULL;
        if (value && !value->name)
            value = ak_builder_const(builder, NULL, value);
        if (!ak_builder_use(builder, value) ||
            !AK_BUILDER_PUSH(builder, block->results, block->result_count, value))
            return;
    }
    if (!check_blocks_taken(builder))
        return;
    builder->block = block->parent;
    struct ak_ended_blocks *ended = &builder->ended[builder->block->depth];
    ended->blocks[ended->count++] = block;
}
