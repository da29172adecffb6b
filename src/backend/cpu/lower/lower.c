#include "backend/cpu/lower/lower.h"

/* The first that accepts an op gets it. */
static const ak_lowering *const families[] = {
    ak_elementwise_lowerings, ak_movement_lowerings,    ak_slice_lowerings,
    ak_gather_lowerings,      ak_attention_lowerings,   ak_product_lowerings,
    ak_filter_lowerings,      ak_convolution_lowerings, ak_reduction_lowerings,
    ak_shift_lowerings,       ak_spatial_lowerings,     ak_sort_lowerings,
    ak_scan_lowerings,        ak_warp_lowerings,        ak_recurrent_lowerings,
};

bool ak_known_from(const ak_call *call, int first)
{
    for (int param = first; param < AK_MAX_PARAMS; param++)
        for (size_t i = 0; i < call->counts[param]; i++)
            if (!call->args[param][i].data)
                return false;
    return true;
}

const ak_value *ak_value_of(const ak_call *call, const ak_tensor *tensor)
{
    int param = 0;
    while (call->args[param] != tensor)
        param++;
    return call->op->args[param].values[0];
}

ak_cpu_view ak_dense_floats(ak_compiler *c, const ak_call *call, const ak_tensor *tensor)
{
    if (!tensor)
        return (ak_cpu_view){0};
    return ak_require_value(c, ak_value_of(call, tensor), ANEKIT_FP32, NULL);
}

ak_cpu_view ak_cast(ak_compiler *c, const ak_cpu_view *view, anekit_dtype dtype)
{
    if (view->type.dtype == dtype)
        return *view;
    ak_expression e = ak_expression_begin(c, &view->type, view, 1, 1);
    bool to_float = ak_lanes_are_ints(view->type.dtype) && !ak_lanes_are_ints(dtype);
    return ak_expression_end(&e, to_float ? ak_unary(&e, AK_TO_FLOAT, e.inputs[0]) : e.inputs[0],
                             dtype);
}

ak_cpu_view ak_in_lanes(ak_compiler *c, int param)
{
    ak_cpu_view view = ak_argument(c, param);
    if (!ak_lanes_are_ints(view.type.dtype))
        return ak_require_value(c, c->op->args[param].values[0], ANEKIT_FP32, NULL);
    view = ak_cast(c, &view, ANEKIT_INT32);
    return ak_require(c, &view, ANEKIT_INT32, NULL);
}

int ak_op_axis(const ak_op *op, int rank)
{
    int axis = (int)ak_op_int(op, "axis");
    return axis < 0 ? axis + rank : axis;
}

typedef struct survey {
    const ak_op *op;
    bool is_planned;
} survey;

static void survey_use(void *context, const ak_value *value)
{
    survey *s = context;
    if (!value->block || value->block->depth <= s->op->block->depth)
        s->is_planned &= ak_is_planned(value);
}

/* An op's blocks may use the interpreter, but not for what enters or leaves them. */
static bool is_planned(const ak_op *op)
{
    survey s = {op, true};
    for (size_t i = 0; op->def->params[i].name; i++)
        for (size_t j = 0; j < op->args[i].count; j++)
            survey_use(&s, op->args[i].values[j]);
    for (size_t i = 0; i < op->result_count; i++)
        s.is_planned &= ak_is_planned(op->results[i]);
    for (size_t i = 0; i < op->block_count; i++) {
        const ak_block *block = op->blocks[i];
        for (size_t j = 0; j < block->param_count; j++)
            s.is_planned &= ak_is_planned(block->params[j]);
        for (size_t j = 0; j < block->result_count; j++) {
            const ak_tensor *tensor = &block->results[j]->tensor;
            s.is_planned &= ak_is_planned(block->results[j]) && tensor->kind != AK_KIND_STATE &&
                            ak_lanes_hold(tensor->type.dtype);
        }
    }
    return s.is_planned;
}

/* The data of such results is taken, or computed, when a step first reads it. */
static bool is_constant(const ak_op *op)
{
    bool is_compressed = op->def->op_class == AK_CLASS_CONSTEXPR || ak_op_is(op, "dequantize");
    bool constant = op->result_count > 0 && !ak_op_has_effects(op);
    for (size_t i = 0; i < op->result_count; i++)
        constant &= ak_is_planned(op->results[i]) &&
                    (op->results[i]->tensor.data || op->def->op_class == AK_CLASS_CONST ||
                     (is_compressed && op->results[i]->is_constant));
    return constant;
}

/* Kernels need not think of empty tensors, nor of elements that have no address. */
static bool suits_kernels(const ak_call *call)
{
    for (size_t i = 0; i < call->result_count; i++)
        if (ak_count(&call->results[i]) == 0)
            return false;
    for (int param = 0; param < AK_MAX_PARAMS; param++) {
        for (size_t i = 0; i < call->counts[param]; i++) {
            const ak_tensor *tensor = &call->args[param][i];
            bool is_setting = param > 0 && tensor->data && tensor->type.dtype == ANEKIT_INT32;
            if (anekit_dtype_bits(tensor->type.dtype) % 8 || (ak_count(tensor) == 0 && !is_setting))
                return false;
        }
    }
    return true;
}

static bool lower_to_kernels(ak_compiler *c, const ak_call *call)
{
    for (size_t i = 0; i < AK_COUNT(families); i++)
        for (const ak_lowering *row = families[i]; row->op; row++)
            if (ak_streq(row->op, call->def->name) && row->lower(c, call, row->variant))
                return true;
    ak_op_class kind = call->def->op_class;
    if (kind == AK_CLASS_UNARY || kind == AK_CLASS_BINARY)
        return ak_lower_scalar_function(c, call, 0);
    return kind == AK_CLASS_VIEW && ak_lower_view(c, call, 0);
}

static void lower_call(ak_compiler *c)
{
    ak_call call;
    ak_arena_reset(&c->call_arena);
    if (!ak_compiler_note(c, ak_op_call(c->op, &c->call_arena, &call, c->diags)))
        return;
    if (c->op->is_dynamic || !suits_kernels(&call) || !lower_to_kernels(c, &call))
        ak_lower_to_eval(c, &call);
}

static void lower_op(ak_compiler *c, const ak_op *op)
{
    if (is_constant(op) || (op->result_count && c->values[op->results[0]->id].is_inner))
        return;
    c->op = op;
    ak_op_class kind = op->def->op_class;
    bool planned = is_planned(op);
    if ((op->block_count || !planned) && ak_op_has_effects(op)) {
        const ak_block *body = c->plan->func->body;
        for (size_t i = 0; i < body->param_count; i++)
            if (body->params[i]->tensor.kind == AK_KIND_STATE)
                ak_detach_viewers(c, ak_view_get(c, body->params[i]).buffer, op->id);
    }
    if (!planned)
        ak_lower_to_interpreter(c);
    else if (kind == AK_CLASS_READ_STATE)
        ak_lower_read_state(c);
    else if (kind == AK_CLASS_WRITE_STATE)
        ak_lower_write_state(c);
    else if (kind == AK_CLASS_COND)
        ak_lower_cond(c);
    else if (kind == AK_CLASS_LOOP)
        ak_lower_loop(c);
    else
        lower_call(c);
}

void ak_lower_block(ak_compiler *c, const ak_block *block)
{
    const ak_op *outer = c->op;
    c->block = block;
    c->barrier = c->step_count;
    for (size_t i = 0; i < block->op_count && ak_compiler_ok(c); i++)
        lower_op(c, block->ops[i]);
    c->op = outer;
}
