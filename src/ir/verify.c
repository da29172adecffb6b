/* Appending an op: its arguments are checked against its descriptor, and its results inferred. */
#include "base/text.h"
#include "ir/builder_private.h"

/* Propagation is for shapes and axes; ops that read more than this are left to the folder. */
enum {
    PROPAGATE_ARGUMENT_LIMIT = 16 * AK_PROPAGATE_LIMIT
};

static anekit_status refuse_param(const ak_call *call, const char *name)
{
    ak_text names = {0};
    for (const ak_param *param = call->def->params; param->name; param++)
        if (param->since <= call->opset)
            ak_text_printf(&names, "%s%s", names.length ? ", " : "", param->name);
    ak_call_report(call, "unknown-parameter", "there is no parameter '%s' in %s; it takes: %s",
                   name ? name : "", ak_opset_name(call->opset), ak_text_string(&names));
    ak_text_free(&names);
    return ANEKIT_ERROR_INVALID;
}

static anekit_status bind_args(ak_builder *builder, ak_op *op, const ak_op_spec *spec,
                               const ak_call *call)
{
    for (size_t i = 0; i < spec->arg_count; i++) {
        const char *name = spec->args[i].name;
        ak_value *value = spec->args[i].value;
        int index = name ? ak_param_index(op->def, name) : -1;
        if (index < 0 || op->def->params[index].since > op->opset)
            return refuse_param(call, name);
        if (!value)
            return ak_call_invalid(call, "the value of '%s' is NULL", name);
        uint32_t flags = op->def->params[index].flags;
        ak_arg *arg = &op->args[index];
        if (arg->count > 0 && !(flags & AK_VARIADIC))
            return ak_call_invalid(call, "'%s' takes one value, but has several", name);
        if (flags & AK_ATTRIBUTE && value->name) {
            if (!ak_op_is(value->op, "const") || !ak_builder_sees(builder, value))
                return ak_call_invalid(call, "'%s' must be a literal or a const", name);
            value = value->op->args[0].values[0];
        }
        if (!ak_builder_use(builder, value) ||
            !AK_BUILDER_PUSH(builder, arg->values, arg->count, value))
            return builder->status;
    }
    return ANEKIT_OK;
}

static anekit_status refuse_dtype(const ak_call *call, const ak_param *param, anekit_dtype found)
{
    ak_text names = {0};
    for (int dtype = 1; dtype < AK_DTYPE_COUNT; dtype++)
        if (param->dtypes & AK_DTYPE(dtype))
            ak_text_printf(&names, "%s%s", names.length ? ", " : "",
                           anekit_dtype_name((anekit_dtype)dtype));
    ak_call_report(call, "type-mismatch", "'%s' is %s, but must be one of: %s", param->name,
                   anekit_dtype_name(found), ak_text_string(&names));
    ak_text_free(&names);
    return ANEKIT_ERROR_INVALID;
}

static anekit_status check_value(const ak_call *call, const ak_param *param, const ak_value *value)
{
    const ak_tensor *tensor = &value->tensor;
    if (!((param->kinds ? param->kinds : 1U << AK_KIND_TENSOR) >> tensor->kind & 1))
        return ak_call_invalid(call, "'%s' cannot be a %s", param->name,
                               ak_tensor_text(tensor).text);
    if (!(param->dtypes & AK_DTYPE(tensor->type.dtype)))
        return refuse_dtype(call, param, tensor->type.dtype);
    if (param->flags & AK_SCALAR && ak_count(tensor) != 1)
        return ak_call_invalid(call, "'%s' must be one value, but has the shape %s", param->name,
                               ak_shape_text(&tensor->type).text);
    if (param->flags & (AK_CONST | AK_KNOWN) && !value->is_constant)
        return ak_call_invalid(call, "'%s' must be a constant, but '%s' depends on an input",
                               param->name, value->name);
    if (param->flags & AK_KNOWN && !tensor->data && value->blob_path)
        return ak_call_invalid(call, "'%s' decides the result's type, but lies in the absent %s",
                               param->name, value->blob_path);
    if (param->flags & AK_KNOWN && !tensor->data)
        return ak_call_invalid(call, "'%s' must be a const, or a small result of consts",
                               param->name);
    return ANEKIT_OK;
}

static anekit_status check_args(const ak_op *op, const ak_call *call)
{
    const ak_param *first_same = NULL;
    anekit_dtype same = ANEKIT_DTYPE_INVALID;
    for (size_t i = 0; op->def->params[i].name; i++) {
        const ak_param *param = &op->def->params[i];
        bool is_required =
            !(param->flags & AK_OPTIONAL) && !param->fallback && param->since <= op->opset;
        if (op->args[i].count == 0 && is_required)
            return ak_call_invalid(call, "the parameter '%s' is missing", param->name);
        for (size_t j = 0; j < op->args[i].count; j++) {
            const ak_value *value = op->args[i].values[j];
            AK_TRY(check_value(call, param, value));
            if (!(param->flags & AK_SAME))
                continue;
            if (first_same && value->tensor.type.dtype != same)
                return ak_call_invalid(call, "'%s' is %s but '%s' is %s; cast one of them",
                                       first_same->name, anekit_dtype_name(same), param->name,
                                       anekit_dtype_name(value->tensor.type.dtype));
            first_same = first_same ? first_same : param;
            same = value->tensor.type.dtype;
        }
    }
    return ANEKIT_OK;
}

static anekit_status take_blocks(ak_builder *builder, ak_op *op, const ak_op_spec *spec,
                                 const ak_call *call)
{
    struct ak_ended_blocks *ended = &builder->ended[builder->block->depth];
    if (op->def->op_class != AK_CLASS_COND && op->def->op_class != AK_CLASS_LOOP)
        return spec->has_results && ended->count > 0 ? ak_call_invalid(call, "it takes no blocks")
                                                     : ANEKIT_OK;
    if (ended->count != AK_COUNT(ended->blocks))
        return ak_call_invalid(call, "it takes two blocks, but has %zu", ended->count);
    op->blocks = ak_arena_copy(&builder->module->arena, ended->blocks, sizeof ended->blocks);
    op->block_count = op->blocks ? ended->count : 0;
    ended->count = 0;
    return op->blocks ? ANEKIT_OK : ak_fail_memory(builder->diags);
}

static anekit_status check_declared(const ak_call *call, const ak_op_spec *spec)
{
    if (spec->result_count != call->result_count)
        return ak_call_invalid(call, "it has %zu result%s, but %zu declared", call->result_count,
                               call->result_count == 1 ? "" : "s", spec->result_count);
    for (size_t i = 0; i < spec->result_count; i++) {
        const ak_decl *decl = &spec->results[i];
        if (decl->tensor.type.dtype == ANEKIT_DTYPE_INVALID)
            continue;
        const ak_loc *loc = decl->loc.source ? &decl->loc : &call->op->loc;
        AK_TRY(ak_tensor_check(&decl->tensor, loc, call->diags));
        if (!ak_tensor_compatible(&decl->tensor, &call->results[i]))
            return ak_fail(call->diags, ANEKIT_ERROR_INVALID, "type-mismatch", loc,
                           "'%s' is declared as %s, but %s gives %s", decl->name ? decl->name : "",
                           ak_tensor_text(&decl->tensor).text, call->def->name,
                           ak_tensor_text(&call->results[i]).text);
    }
    return ANEKIT_OK;
}

static bool name_result(ak_builder *builder, ak_value *value, const ak_op_spec *spec,
                        const ak_decl *decl)
{
    if (decl && decl->name)
        return ak_builder_declare(builder, value, decl->name);
    const char *hint = spec->name ? spec->name : builder->name_hint;
    return ak_builder_name_after(builder, value, hint ? hint : value->op->def->name);
}

/* A declared size that inference cannot confirm is kept, and checked each time the op runs. Not so
 * for a view, which backends take for granted without running anything. */
static ak_tensor refined(const ak_op *op, const ak_tensor *inferred, const ak_tensor *declared)
{
    ak_tensor result = *inferred;
    if (result.kind != AK_KIND_TENSOR || op->def->op_class == AK_CLASS_VIEW || op->block_count > 0)
        return result;
    for (int axis = 0; axis < result.type.rank; axis++)
        if (result.type.dims[axis] == ANEKIT_DIM_UNKNOWN)
            result.type.dims[axis] = declared->type.dims[axis];
    return ak_type_check(&result.type, NULL, NULL) == ANEKIT_OK ? result : *inferred;
}

static void add_results(ak_builder *builder, ak_op *op, const ak_op_spec *spec, const ak_call *call)
{
    op->results = ak_builder_alloc(builder, call->result_count, sizeof(ak_value *));
    for (size_t i = 0; op->results && i < call->result_count; i++) {
        const ak_decl *decl = spec->has_results ? &spec->results[i] : NULL;
        ak_tensor tensor = call->results[i];
        if (decl && decl->tensor.type.dtype != ANEKIT_DTYPE_INVALID)
            tensor = spec->refine ? refined(op, &tensor, &decl->tensor) : decl->tensor;
        ak_value *value = ak_builder_new_value(builder, &tensor);
        if (!value || (decl && !ak_builder_describe(builder, value, decl)))
            return;
        value->op = op;
        value->block = op->block;
        if (!name_result(builder, value, spec, decl))
            return;
        op->results[op->result_count++] = value;
    }
}

static bool has_fixed_size(const ak_tensor *tensor)
{
    return tensor->kind != AK_KIND_LIST && ak_type_is_static(&tensor->type);
}

typedef struct arg_summary {
    bool are_constant, are_small_and_known, have_fixed_size;
} arg_summary;

static arg_summary summarize_args(const ak_op *op)
{
    arg_summary all = {true, true, true};
    for (size_t i = 0; op->def->params[i].name; i++) {
        for (size_t j = 0; j < op->args[i].count; j++) {
            const ak_value *value = op->args[i].values[j];
            all.are_constant &= value->is_constant;
            all.have_fixed_size &= has_fixed_size(&value->tensor);
            all.are_small_and_known &=
                value->tensor.data && ak_count(&value->tensor) <= PROPAGATE_ARGUMENT_LIMIT;
        }
    }
    return all;
}

/* An op that fails here keeps unknown results, and fails with its message if it is ever run. */
static void propagate(ak_builder *builder, ak_op *op, ak_call *call)
{
    for (size_t i = 0; i < op->result_count; i++) {
        ak_tensor *result = &call->results[i];
        if (!has_fixed_size(result) || ak_count(result) > AK_PROPAGATE_LIMIT ||
            !ak_type_equal(&result->type, &op->results[i]->tensor.type))
            return;
        result->data = ak_builder_alloc(builder, ak_bytes(result), 1);
        if (!result->data)
            return;
    }
    call->diags = NULL;
    anekit_status status = ak_call_eval(call);
    if (status == ANEKIT_ERROR_MEMORY)
        ak_builder_fail_memory(builder);
    for (size_t i = 0; status == ANEKIT_OK && i < op->result_count; i++)
        op->results[i]->tensor.data = call->results[i].data;
}

static void share_literal(ak_value *value, const ak_value *literal)
{
    value->tensor = literal->tensor;
    value->storage = literal->storage;
    value->blob_path = literal->blob_path;
    value->blob_offset = literal->blob_offset;
}

static void derive_facts(ak_builder *builder, ak_op *op, ak_call *call)
{
    arg_summary args = summarize_args(op);
    ak_op_class op_class = op->def->op_class;
    bool is_pure = op_class != AK_CLASS_IMPURE && op_class != AK_CLASS_READ_STATE &&
                   op_class != AK_CLASS_WRITE_STATE && op->block_count == 0;
    bool types_suffice = op_class == AK_CLASS_TYPE_ONLY && args.have_fixed_size;
    op->is_dynamic = !args.have_fixed_size;
    for (size_t i = 0; i < op->result_count; i++) {
        op->is_dynamic |= !has_fixed_size(&call->results[i]);
        op->results[i]->is_constant = is_pure && (args.are_constant || types_suffice);
    }
    if (op_class == AK_CLASS_CONST && op->result_count == 1)
        share_literal(op->results[0], op->args[0].values[0]);
    else if (is_pure && op_class != AK_CLASS_CONSTEXPR &&
             (args.are_small_and_known || types_suffice))
        propagate(builder, op, call);
}

static anekit_status verify(ak_builder *builder, ak_op *op, const ak_op_spec *spec)
{
    ak_call call = {op, op->def, op->opset, .diags = builder->diags};
    if (op->def->since > op->opset)
        return ak_call_invalid(&call, "it needs %s or later, but the function is for %s",
                               ak_opset_name(op->def->since), ak_opset_name(op->opset));
    AK_TRY(bind_args(builder, op, spec, &call));
    AK_TRY(check_args(op, &call));
    AK_TRY(take_blocks(builder, op, spec, &call));
    AK_TRY(ak_op_call(op, &builder->scratch, &call, builder->diags));
    AK_TRY(ak_call_infer(&call));
    if (spec->has_results)
        AK_TRY(check_declared(&call, spec));
    add_results(builder, op, spec, &call);
    AK_TRY(builder->status);
    derive_facts(builder, op, &call);
    return builder->status;
}

ak_op *ak_builder_append(ak_builder *builder, const ak_op_spec *spec)
{
    if (!ak_builder_ready(builder))
        return NULL;
    int opset = spec->opset ? spec->opset : builder->func->opset;
    const char *result_name = spec->result_count > 0 ? spec->results[0].name : NULL;
    const ak_op_def *def = spec->op ? builder->module->lookup(spec->op, opset) : NULL;
    if (!def && result_name && builder->loc.line == 0)
        return ak_builder_fail(builder, ANEKIT_ERROR_UNSUPPORTED, "unknown-op",
                               "unknown op '%s', which defines '%s'", spec->op, result_name);
    if (!def)
        return ak_builder_fail(builder, ANEKIT_ERROR_UNSUPPORTED, "unknown-op", "unknown op '%s'",
                               spec->op ? spec->op : "");
    ak_op *op = ak_builder_alloc(builder, 1, sizeof *op);
    if (!op)
        return NULL;
    *op = (ak_op){def, .opset = opset, .has_opset_tag = spec->opset != 0, .loc = builder->loc};
    op->block = builder->block;
    op->args = ak_builder_alloc(builder, ak_param_count(def), sizeof *op->args);
    /* Until it has results, messages call the op by this name. */
    op->name = result_name ? result_name : spec->name;
    if (!op->args || !ak_builder_note(builder, verify(builder, op, spec)))
        return NULL;
    op->name = ak_builder_strdup(builder, spec->name);
    op->id = (uint32_t)builder->func->info.op_count++;
    if (!ak_attributes_copy(&builder->module->arena, &op->attributes, &spec->attributes) ||
        !AK_PUSH(&builder->module->arena, op->block->ops, op->block->op_count, op))
        ak_builder_fail_memory(builder);
    ak_arena_reset(&builder->scratch);
    return ak_builder_ok(builder) ? op : NULL;
}

anekit_value *anekit_builder_op(anekit_builder *builder, const char *op, const anekit_arg *args,
                                size_t arg_count)
{
    const ak_op *made = ak_builder_append(builder, &(ak_op_spec){op, args, args ? arg_count : 0});
    return made && made->result_count > 0 ? made->results[0] : NULL;
}
