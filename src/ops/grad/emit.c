/* Arithmetic for gradient rules. */
#include "ops/grad/rule.h"

void ak_g_refuse(ak_grad *g, const char *reason)
{
    ak_builder_fail(g->builder, ANEKIT_ERROR_UNSUPPORTED, "no-gradient",
                    "'%s' cannot be differentiated: %s %s", ak_op_label(g->op), g->op->def->name,
                    reason);
}

bool ak_g_ok(ak_grad *g, anekit_status status)
{
    return ak_builder_note(g->builder, status);
}

void *ak_g_alloc(ak_grad *g, size_t count, size_t size_bytes)
{
    void *memory = ak_arena_alloc(&g->tape->arena, count, size_bytes);
    return memory ? memory : ak_builder_fail_memory(g->builder);
}

ak_value *ak_g_like(ak_grad *g, const char *op, const anekit_arg *changes, size_t count)
{
    anekit_arg args[2 * AK_MAX_PARAMS];
    size_t arg_count = 0;
    for (size_t i = 0; i < count; i++)
        if (changes[i].value)
            args[arg_count++] = changes[i];
    for (const ak_param *param = g->op->def->params; param->name; param++) {
        ak_value *value = ak_op_arg(g->op, param->name);
        for (size_t i = 0; i < count; i++)
            if (ak_streq(changes[i].name, param->name))
                value = NULL;
        if (value)
            args[arg_count++] = (anekit_arg){param->name, value};
    }
    return anekit_builder_op(g->builder, op, args, arg_count);
}

bool ak_g_is_number(const ak_grad *g, const ak_value *value, double *number)
{
    if (!value || !value->tensor.data || ak_count(&value->tensor) != 1 || ak_g_wants(g, value))
        return false;
    *number = ak_get(&value->tensor, 0);
    return true;
}

ak_value *ak_g_table(ak_grad *g, const anekit_type *type, const double *elements)
{
    void *data = ak_g_alloc(g, anekit_type_bytes(type), 1);
    if (!data || !elements)
        return NULL;
    ak_convert(type->dtype, data, ANEKIT_FP64, elements, ak_count(&(ak_tensor){*type}));
    return anekit_builder_constant(g->builder, NULL, type, data);
}

ak_value *ak_g_number(ak_grad *g, const ak_value *like, double number)
{
    return ak_g_table(g, &(anekit_type){ak_g_type(like)->dtype}, &number);
}

ak_value *ak_g_zeros(ak_grad *g, const anekit_type *type)
{
    ak_value *zero = anekit_builder_scalar(g->builder, type->dtype, 0);
    if (type->rank == 0)
        return zero;
    ak_value *shape = anekit_builder_ints(g->builder, type->dims, (size_t)type->rank);
    return ANEKIT_OP(g->builder, "fill", {"shape", shape}, {"value", zero});
}

ak_value *ak_g_cast(ak_grad *g, ak_value *x, anekit_dtype dtype)
{
    if (!x || ak_g_type(x)->dtype == dtype)
        return x;
    return ANEKIT_OP(g->builder, "cast", {"x", x},
                     {"dtype", anekit_builder_string(g->builder, anekit_dtype_name(dtype))});
}

ak_value *ak_g_unary(ak_grad *g, const char *op, ak_value *x)
{
    return ANEKIT_OP(g->builder, op, {"x", x});
}

/* A `tile` that only broadcasts is not needed beside an operand that has the whole shape. */
static ak_value *unexpanded(ak_value *x, const ak_value *other)
{
    if (!x || !ak_op_is(x->op, "tile") || !ak_shape_equal(ak_g_type(x), ak_g_type(other)))
        return x;
    ak_value *source = ak_op_arg(x->op, "x");
    const anekit_type *from = ak_g_type(source), *to = ak_g_type(x);
    for (int axis = 0; axis < to->rank; axis++)
        if (from->dims[axis] != 1 && from->dims[axis] != to->dims[axis])
            return x;
    return source;
}

ak_value *ak_g_binary(ak_grad *g, const char *op, ak_value *x, ak_value *y)
{
    x = unexpanded(x, y);
    return ANEKIT_OP(g->builder, op, {"x", x}, {"y", unexpanded(y, x)});
}

ak_value *ak_g_with(ak_grad *g, const char *op, ak_value *x, double y)
{
    return ak_g_binary(g, op, x, ak_g_number(g, x, y));
}

ak_value *ak_g_add(ak_grad *g, ak_value *x, ak_value *y)
{
    return ak_g_binary(g, "add", x, y);
}

ak_value *ak_g_sub(ak_grad *g, ak_value *x, ak_value *y)
{
    return ak_g_binary(g, "sub", x, y);
}

ak_value *ak_g_mul(ak_grad *g, ak_value *x, ak_value *y)
{
    return ak_g_binary(g, "mul", x, y);
}

ak_value *ak_g_div(ak_grad *g, ak_value *x, ak_value *y)
{
    return ak_g_binary(g, "real_div", x, y);
}

ak_value *ak_g_scale(ak_grad *g, ak_value *x, double factor)
{
    return factor == 1 ? x : ak_g_with(g, "mul", x, factor);
}

ak_value *ak_g_from(ak_grad *g, double number, ak_value *x)
{
    return ak_g_sub(g, ak_g_number(g, x, number), x);
}

ak_value *ak_g_accumulate(ak_grad *g, ak_value *sum, ak_value *term)
{
    return sum ? ak_g_add(g, sum, term) : term;
}

ak_value *ak_g_select(ak_grad *g, ak_value *cond, ak_value *a, ak_value *b)
{
    return ANEKIT_OP(g->builder, "select", {"cond", cond}, {"a", a}, {"b", b});
}

ak_value *ak_g_where(ak_grad *g, ak_value *cond, ak_value *x)
{
    return ak_g_select(g, cond, unexpanded(x, cond), ak_g_number(g, x, 0));
}
