#include "ir/rewrite.h"

#include "ir/builder_private.h"

#include <stdlib.h>

static ak_value *copy_literal(const ak_rewriter *rewriter, const ak_value *old)
{
    ak_builder *builder = rewriter->builder;
    ak_value *literal =
        ak_builder_literal(builder, &old->tensor.type, old->tensor.data, old->storage);
    if (literal && !(rewriter->is_inlining && old->tensor.data)) {
        literal->blob_path = ak_builder_strdup(builder, old->blob_path);
        literal->blob_offset = old->blob_offset;
    }
    if (literal && !rewriter->is_inlining)
        literal->loc = old->loc;
    return literal;
}

ak_value *ak_rewrite_value(ak_rewriter *rewriter, const ak_value *old)
{
    if (!old || !ak_builder_ok(rewriter->builder))
        return NULL;
    if (!old->name)
        return copy_literal(rewriter, old);
    if (!rewriter->mapped[old->id])
        ak_builder_fail(rewriter->builder, ANEKIT_ERROR_INVALID, "internal",
                        "a pass dropped '%s', which is still in use", old->name);
    return rewriter->mapped[old->id];
}

ak_value *ak_rewrite_arg(ak_rewriter *rewriter, const ak_op *op, const char *param)
{
    return ak_rewrite_value(rewriter, ak_op_arg(op, param));
}

/* The old name, unless a copy of the value has it already. */
static const char *free_name(const ak_rewriter *rewriter, const ak_value *old)
{
    return ak_map_get_name(&rewriter->builder->names, old->name) ? NULL : old->name;
}

void ak_rewrite_map(ak_rewriter *rewriter, const ak_value *old, ak_value *value)
{
    rewriter->mapped[old->id] = value;
    if (value && ak_builder_ok(rewriter->builder) && value->op && old->op &&
        value->id >= rewriter->first_new_id && free_name(rewriter, old) &&
        !ak_map_get_name(&rewriter->old_names, value->name))
        ak_builder_rename(rewriter->builder, value, old->name);
}

static ak_decl declare_like(const ak_rewriter *rewriter, const ak_value *old)
{
    if (rewriter->is_inlining)
        return (ak_decl){.tensor = old->tensor, .layout = old->layout};
    return (ak_decl){free_name(rewriter, old), old->tensor, old->layout, old->loc};
}

ak_value *ak_rewrite_copy_input(ak_rewriter *rewriter, const ak_value *input,
                                const anekit_type *type)
{
    ak_decl decl = declare_like(rewriter, input);
    if (type)
        decl.tensor.type = *type;
    return ak_builder_param(rewriter->builder, &decl);
}

void ak_rewrite_ops(ak_rewriter *rewriter, const ak_block *block)
{
    ak_builder *builder = rewriter->builder;
    ak_loc outer_loc = builder->loc;
    const char *outer_hint = builder->name_hint;
    for (size_t i = 0; i < block->op_count && ak_builder_ok(builder); i++) {
        const ak_op *op = block->ops[i];
        builder->loc = rewriter->is_inlining ? outer_loc : op->loc;
        builder->name_hint = ak_op_label(op);
        rewriter->first_new_id = builder->func->value_count;
        if (rewriter->pass->op)
            rewriter->pass->op(rewriter, op);
        else
            ak_rewrite_copy(rewriter, op);
    }
    builder->loc = outer_loc;
    builder->name_hint = outer_hint;
}

void ak_rewrite_inline(ak_builder *builder, const ak_func *func, ak_value **mapped)
{
    static const ak_pass copying = {0};
    ak_rewriter rewriter = {builder, func, &copying, .mapped = mapped, .is_inlining = true};
    ak_rewrite_ops(&rewriter, func->body);
    ak_arena_free(&rewriter.scratch);
}

static void *allocate(ak_rewriter *rewriter, size_t count, size_t size_bytes)
{
    void *memory = ak_arena_alloc(&rewriter->scratch, count, size_bytes);
    return memory ? memory : ak_builder_fail_memory(rewriter->builder);
}

static bool same_size(const ak_tensor *a, const ak_tensor *b)
{
    return ak_shape_equal(&a->type, &b->type) &&
           (a->kind != AK_KIND_LIST || a->list_length == b->list_length);
}

/* `starts` holds a loop's first values, and is not read for a block without parameters. */
static void copy_block(ak_rewriter *rewriter, const ak_block *old, const anekit_arg *starts,
                       bool is_loop_body)
{
    ak_builder *builder = rewriter->builder;
    ak_builder_open_block(builder);
    for (size_t i = 0; i < old->param_count && ak_builder_ok(builder); i++) {
        ak_decl decl = declare_like(rewriter, old->params[i]);
        if (rewriter->assumes_steady_loops)
            decl.tensor = starts[i].value->tensor;
        else if (rewriter->pass->refine)
            decl.tensor.list_length = ANEKIT_DIM_UNKNOWN;
        rewriter->mapped[old->params[i]->id] = ak_builder_param(builder, &decl);
        rewriter->met_loop = true;
    }
    ak_rewrite_ops(rewriter, old);
    ak_value **results = allocate(rewriter, old->result_count, sizeof(ak_value *));
    for (size_t i = 0; results && i < old->result_count; i++) {
        results[i] = ak_rewrite_value(rewriter, old->results[i]);
        if (results[i] && is_loop_body && rewriter->assumes_steady_loops &&
            !same_size(&results[i]->tensor, &starts[i].value->tensor))
            ak_builder_fail(builder, ANEKIT_ERROR_UNSUPPORTED, "internal", "a loop is not steady");
    }
    anekit_builder_end_block(builder, results, old->result_count);
}

static bool is_changed(const char *param, const anekit_arg *changes, size_t change_count)
{
    for (size_t i = 0; i < change_count; i++)
        if (ak_streq(changes[i].name, param))
            return true;
    return false;
}

static void copy_args(ak_rewriter *rewriter, const ak_op *op, const anekit_arg *changes,
                      size_t change_count, ak_op_spec *spec)
{
    size_t capacity = change_count;
    for (size_t i = 0; op->def->params[i].name; i++)
        capacity += op->args[i].count;
    anekit_arg *args = allocate(rewriter, capacity, sizeof *args);
    if (!args)
        return;
    spec->args = args;
    for (size_t i = 0; op->def->params[i].name; i++) {
        const char *param = op->def->params[i].name;
        size_t count = is_changed(param, changes, change_count) ? 0 : op->args[i].count;
        for (size_t j = 0; j < count; j++)
            args[spec->arg_count++] =
                (anekit_arg){param, ak_rewrite_value(rewriter, op->args[i].values[j])};
    }
    for (size_t i = 0; i < change_count; i++)
        if (changes[i].value)
            args[spec->arg_count++] = changes[i];
}

static ak_op *copy_op(ak_rewriter *rewriter, const ak_op *op, const anekit_arg *changes,
                      size_t change_count)
{
    ak_op_spec spec = {op->def->name, .has_results = true, .refine = rewriter->pass->refine,
                       .name = op->name, .attributes = op->attributes};
    bool has_tag =
        rewriter->is_inlining ? op->opset != rewriter->builder->func->opset : op->has_opset_tag;
    spec.opset = has_tag ? op->opset : 0;
    copy_args(rewriter, op, changes, change_count, &spec);
    for (size_t i = 0; i < op->block_count && ak_builder_ok(rewriter->builder); i++)
        copy_block(rewriter, op->blocks[i], spec.args,
                   op->def->op_class == AK_CLASS_LOOP && i == 1);
    ak_decl *results = allocate(rewriter, op->result_count, sizeof *results);
    if (!results)
        return NULL;
    for (size_t i = 0; i < op->result_count; i++) {
        results[i] = declare_like(rewriter, op->results[i]);
        /* Changed arguments may change the type. */
        if (change_count > 0)
            results[i].tensor.type.dtype = ANEKIT_DTYPE_INVALID;
    }
    spec.results = results;
    spec.result_count = op->result_count;
    ak_op *copy = ak_builder_append(rewriter->builder, &spec);
    for (size_t i = 0; copy && i < op->result_count; i++)
        rewriter->mapped[op->results[i]->id] = copy->results[i];
    return copy;
}

ak_op *ak_rewrite_copy_with(ak_rewriter *rewriter, const ak_op *op, const anekit_arg *changes,
                            size_t change_count)
{
    rewriter->copy_depth++;
    ak_op *copy = copy_op(rewriter, op, changes, change_count);
    if (--rewriter->copy_depth == 0)
        ak_arena_reset(&rewriter->scratch);
    return copy;
}

ak_op *ak_rewrite_copy(ak_rewriter *rewriter, const ak_op *op)
{
    return ak_rewrite_copy_with(rewriter, op, NULL, 0);
}

static void copy_outputs(ak_rewriter *rewriter)
{
    ak_builder *builder = rewriter->builder;
    const ak_block *body = rewriter->from->body;
    for (size_t i = 0; i < body->result_count; i++) {
        const ak_value *old = body->results[i];
        builder->loc = old->loc;
        ak_value *earlier = ak_map_get_name(&builder->outputs, old->name);
        ak_builder_return_as(builder, old->name,
                             earlier ? earlier : ak_rewrite_value(rewriter, old));
    }
}

static bool reserve_names(ak_map *names, ak_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!ak_map_put_name(names, values[i]->name, values[i]))
            return false;
    return true;
}

static bool reserve_block_names(ak_map *names, const ak_block *block)
{
    bool ok = reserve_names(names, block->params, block->param_count);
    for (size_t i = 0; ok && i < block->op_count; i++) {
        const ak_op *op = block->ops[i];
        ok = reserve_names(names, op->results, op->result_count);
        for (size_t j = 0; ok && j < op->block_count; j++)
            ok = reserve_block_names(names, op->blocks[j]);
    }
    return ok;
}

static void *copy_bytes(ak_builder *builder, const void *data, size_t size_bytes)
{
    void *copy = data ? ak_builder_alloc(builder, size_bytes, 1) : NULL;
    return copy ? memcpy(copy, data, size_bytes) : NULL;
}

static void copy_func_description(ak_builder *builder, const ak_func *from)
{
    ak_func *func = builder->func;
    if (!ak_attributes_copy(&builder->module->arena, &func->attributes, &from->attributes))
        ak_builder_fail_memory(builder);
    func->flexible =
        copy_bytes(builder, from->flexible, from->flexible_count * sizeof *from->flexible);
    func->flexible_count = func->flexible ? from->flexible_count : 0;
    for (size_t i = 0; i < func->flexible_count; i++) {
        ak_flexible_input *input = &func->flexible[i];
        input->name = ak_builder_strdup(builder, input->name);
        input->enumerated =
            copy_bytes(builder, input->enumerated, input->enumerated_count * sizeof(anekit_type));
    }
}

static void copy_module_description(ak_builder *builder, const ak_module *from)
{
    ak_module *module = builder->module;
    module->default_function = ak_builder_strdup(builder, from->default_function);
    module->version = ak_builder_strdup(builder, from->version);
    module->description = copy_bytes(builder, from->description, from->description_bytes);
    module->description_bytes = from->description_bytes;
    module->specification_version = from->specification_version;
    module->missing_weight_count = from->missing_weight_count;
    if (!ak_attributes_copy(&module->arena, &module->attributes, &from->attributes))
        ak_builder_fail_memory(builder);
    if (ak_builder_keep(builder, from->source_storage)) {
        module->source = from->source;
        module->source_storage = from->source_storage;
    }
}

static void rewrite_function(ak_rewriter *rewriter)
{
    ak_builder *builder = rewriter->builder;
    const ak_func *from = rewriter->from;
    const ak_pass *pass = rewriter->pass;
    builder->loc = from->loc;
    ak_builder_begin_function(builder, from->info.name, pass->opset ? pass->opset : from->opset);
    if (!ak_builder_ok(builder))
        return;
    copy_func_description(builder, from);
    for (size_t i = 0; i < from->body->param_count && ak_builder_ok(builder); i++) {
        const ak_value *input = from->body->params[i];
        builder->loc = input->loc;
        builder->name_hint = input->name;
        rewriter->mapped[input->id] = pass->input ? pass->input(rewriter, input)
                                                  : ak_rewrite_copy_input(rewriter, input, NULL);
    }
    builder->name_hint = NULL;
    ak_rewrite_ops(rewriter, from->body);
    if (ak_builder_ok(builder))
        (pass->outputs ? pass->outputs : copy_outputs)(rewriter);
}

static anekit_status attempt(ak_rewriter *rewriter, const ak_func *const *funcs, size_t count,
                             ak_module **out, anekit_diags *diags)
{
    ak_builder *builder = ak_builder_create(funcs[0]->module->lookup);
    if (!builder)
        return ak_fail_memory(diags);
    rewriter->builder = builder;
    builder->reserved_names = &rewriter->old_names;
    copy_module_description(builder, funcs[0]->module);
    for (size_t i = 0; i < count && ak_builder_ok(builder); i++) {
        rewriter->from = funcs[i];
        rewriter->mapped = calloc((size_t)funcs[i]->value_count + 1, sizeof(ak_value *));
        if (rewriter->mapped && reserve_block_names(&rewriter->old_names, funcs[i]->body))
            rewrite_function(rewriter);
        else
            ak_builder_fail_memory(builder);
        free(rewriter->mapped);
        ak_map_free(&rewriter->old_names);
    }
    ak_arena_free(&rewriter->scratch);
    bool will_retry = !ak_builder_ok(builder) && rewriter->assumes_steady_loops &&
                      rewriter->met_loop && builder->status != ANEKIT_ERROR_MEMORY;
    anekit_status status = anekit_builder_finish(builder, out, will_retry ? NULL : diags);
    anekit_builder_destroy(builder);
    rewriter->met_loop = will_retry;
    return status;
}

/* Refining first supposes that each loop variable keeps the size that it starts with, which gives
 * loops static types. If that proves wrong, it goes by the declared types. */
static anekit_status rewrite(const ak_func *const *funcs, size_t count, const ak_pass *pass,
                             void *context, ak_module **out, anekit_diags *diags)
{
    *out = NULL;
    ak_rewriter rewriter = {.pass = pass, .context = context, .assumes_steady_loops = pass->refine};
    anekit_status status = attempt(&rewriter, funcs, count, out, diags);
    if (status == ANEKIT_OK || !rewriter.met_loop)
        return status;
    rewriter = (ak_rewriter){.pass = pass, .context = context};
    return attempt(&rewriter, funcs, count, out, diags);
}

anekit_status ak_rewrite_func(const ak_func *func, const ak_pass *pass, void *context,
                              ak_module **out, anekit_diags *diags)
{
    return rewrite(&func, 1, pass, context, out, diags);
}

anekit_status ak_rewrite_module(const ak_module *module, const ak_pass *pass, void *context,
                                ak_module **out, anekit_diags *diags)
{
    return rewrite((const ak_func *const *)module->funcs, module->func_count, pass, context, out,
                   diags);
}
