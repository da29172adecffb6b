#include "formats/pipeline.h"

#include "base/file.h"
#include "ir/rewrite.h"
#include "ops/registry.h"

#define MAX_STAGES 1000

typedef struct joiner {
    ak_builder *builder;
    ak_arena arena;
    ak_map features;   /* the latest value of each name */
    ak_map unread;     /* outputs that no later stage has read */
    ak_value **mapped; /* by id in the current stage */
} joiner;

static void *allocate(joiner *j, size_t count, size_t size_bytes)
{
    void *memory = ak_builder_ok(j->builder) ? ak_arena_alloc(&j->arena, count, size_bytes) : NULL;
    return memory ? memory : ak_builder_fail_memory(j->builder);
}

static void put(joiner *j, ak_map *map, const char *name, const void *value)
{
    if (!ak_map_put_name(map, name, (void *)value))
        ak_builder_fail_memory(j->builder);
}

/* Core ML converts the element type between stages. */
static ak_value *connect_input(joiner *j, const ak_value *input, size_t stage)
{
    ak_value *value = ak_map_get_name(&j->features, input->name);
    const ak_tensor *wanted = &input->tensor;
    if (value->tensor.kind != wanted->kind ||
        !ak_shape_compatible(&value->tensor.type, &wanted->type))
        return ak_builder_fail(j->builder, ANEKIT_ERROR_INVALID, "bad-pipeline",
                               "stage %zu of the pipeline takes '%s' as %s, but it is %s", stage,
                               input->name, ak_tensor_text(wanted).text,
                               ak_tensor_text(&value->tensor).text);
    put(j, &j->unread, input->name, NULL);
    if (value->tensor.type.dtype == wanted->type.dtype)
        return value;
    return ANEKIT_OP(
        j->builder, "cast", {"x", value},
        {"dtype", anekit_builder_string(j->builder, anekit_dtype_name(wanted->type.dtype))});
}

static void inline_stage(joiner *j, const ak_func *func, size_t stage)
{
    const ak_block *body = func->body;
    j->mapped = allocate(j, func->value_count, sizeof(ak_value *));
    for (size_t i = 0; i < body->param_count && ak_builder_ok(j->builder); i++)
        j->mapped[body->params[i]->id] = connect_input(j, body->params[i], stage);
    ak_rewrite_inline(j->builder, func, j->mapped);
    for (size_t i = 0; i < body->result_count && ak_builder_ok(j->builder); i++) {
        put(j, &j->features, body->results[i]->name, j->mapped[body->results[i]->id]);
        put(j, &j->unread, body->results[i]->name, body->results[i]);
    }
}

/* Inputs come first, so that no inner value takes their names. */
static void declare_inputs(joiner *j, const ak_func *const *funcs, size_t count)
{
    ak_builder *builder = j->builder;
    ak_map produced = {0};
    for (size_t stage = 0; stage < count && ak_builder_ok(builder); stage++) {
        const ak_func *func = funcs[stage];
        for (size_t i = 0; i < func->flexible_count; i++) {
            ak_flexible_input shapes = func->flexible[i];
            if (ak_map_get_name(&produced, shapes.name) ||
                ak_map_get_name(&j->features, shapes.name))
                continue;
            shapes.name = ak_builder_strdup(builder, shapes.name);
            if (shapes.enumerated_count > 0)
                shapes.enumerated = ak_arena_copy(&builder->module->arena, shapes.enumerated,
                                                  shapes.enumerated_count * sizeof(anekit_type));
            if ((shapes.enumerated_count > 0 && !shapes.enumerated) ||
                !AK_PUSH(&builder->module->arena, builder->func->flexible,
                         builder->func->flexible_count, shapes))
                ak_builder_fail_memory(builder);
        }
        for (size_t i = 0; i < func->body->param_count; i++) {
            const ak_value *input = func->body->params[i];
            if (!ak_map_get_name(&produced, input->name) &&
                !ak_map_get_name(&j->features, input->name))
                put(j, &j->features, input->name,
                    ak_builder_param(builder,
                                     &(ak_decl){input->name, input->tensor, input->layout}));
        }
        for (size_t i = 0; i < func->body->result_count; i++)
            put(j, &produced, func->body->results[i]->name, func);
    }
    ak_map_free(&produced);
}

static void declare_output(joiner *j, const char *name)
{
    ak_value *value = ak_map_get_name(&j->features, name);
    if (value)
        ak_builder_return_as(j->builder, name, value);
    else
        ak_builder_fail(j->builder, ANEKIT_ERROR_INVALID, "bad-pipeline",
                        "no stage of the pipeline makes its output '%s'", name);
}

static void join_functions(joiner *j, const ak_func *const *funcs, size_t count,
                           const ak_signature *signature)
{
    declare_inputs(j, funcs, count);
    for (size_t stage = 0; stage < count && ak_builder_ok(j->builder); stage++)
        inline_stage(j, funcs[stage], stage);
    size_t named = signature ? signature->counts[ANEKIT_PORT_OUTPUT] : 0;
    for (size_t i = 0; i < named; i++)
        declare_output(j, signature->features[ANEKIT_PORT_OUTPUT][i].shapes.name);
    for (size_t stage = 0; named == 0 && stage < count; stage++) {
        const ak_block *body = funcs[stage]->body;
        for (size_t i = 0; i < body->result_count; i++) {
            if (ak_map_get_name(&j->unread, body->results[i]->name) == body->results[i])
                declare_output(j, body->results[i]->name);
        }
    }
}

static void join(ak_builder *builder, ak_module *const *stages, size_t count,
                 const ak_signature *signature)
{
    joiner j = {builder};
    const ak_func **funcs = allocate(&j, count, sizeof(ak_func *));
    int opset = AK_OPSET_FIRST;
    for (size_t i = 0; funcs && i < count; i++) {
        if (!ak_builder_note(builder, ak_module_find(stages[i], NULL, &funcs[i], builder->diags)))
            break;
        builder->module->missing_weight_count += stages[i]->missing_weight_count;
        opset = AK_MAX(opset, funcs[i]->opset);
    }
    ak_builder_begin_function(builder, "main", opset);
    if (funcs && ak_builder_ok(builder)) {
        builder->module->version = opset >= 18 ? "1.3" : "1.0";
        join_functions(&j, funcs, count, signature);
    }
    ak_map_free(&j.features);
    ak_map_free(&j.unread);
    ak_arena_free(&j.arena);
}

void ak_pipeline_build(ak_builder *builder, ak_stage_loader *load, void *context,
                       const ak_signature *signature)
{
    ak_module *stages[MAX_STAGES + 1] = {0};
    size_t count = 0;
    for (; ak_builder_ok(builder); count++) {
        if (!ak_builder_note(builder, load(context, count, &stages[count], builder->diags)))
            ak_diags_add_context(builder->diags, &builder->loc, "stage %zu of the pipeline", count);
        if (!stages[count])
            break;
        if (count == MAX_STAGES)
            ak_builder_fail(builder, ANEKIT_ERROR_UNSUPPORTED, "bad-pipeline",
                            "the pipeline has more than the limit of %d stages", MAX_STAGES);
    }
    if (count == 0)
        ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "bad-pipeline", "the pipeline has no stage");
    if (ak_builder_ok(builder))
        join(builder, stages, count, signature);
    for (size_t i = 0; i < count; i++)
        anekit_module_destroy(stages[i]);
}

typedef struct bundle {
    const char *folder;
    const anekit_load_options *options;
    ak_arena arena;
} bundle;

static anekit_status load_bundle_stage(void *context, size_t index, ak_module **out,
                                       anekit_diags *diags)
{
    bundle *b = context;
    const char *path =
        ak_path_join(&b->arena, b->folder, ak_arena_format(&b->arena, "model%zu", index));
    const char *text = ak_path_join(&b->arena, path, "model.mil");
    if (!text)
        return ak_fail_memory(diags);
    if (ak_path_kind_of(path) == AK_PATH_MISSING)
        return ANEKIT_OK;
    if (ak_path_kind_of(text) == AK_PATH_MISSING)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-pipeline", AK_IN_FILE(path),
                       "it has no model.mil, so it is not an ML program");
    return anekit_module_load(text, b->options, out, diags);
}

anekit_status ak_pipeline_load_bundle(const char *folder, const anekit_load_options *options,
                                      ak_module **out, anekit_diags *diags)
{
    ak_builder *builder = ak_builder_create(ak_op_find);
    if (!builder)
        return ak_fail_memory(diags);
    bundle b = {folder, options};
    ak_builder_set_source(builder, folder, NULL);
    ak_pipeline_build(builder, load_bundle_stage, &b, NULL);
    anekit_status status = anekit_builder_finish(builder, out, diags);
    anekit_builder_destroy(builder);
    ak_arena_free(&b.arena);
    return status;
}
