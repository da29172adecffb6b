/* The emitter, and arithmetic. */
#include "passes/legalize/emit.h"

#include <math.h>

/* Both 2^14 and 2^-14 are normal in fp16. */
#define LARGEST_STEP 14
/* In one round. No compiler would finish such a program, and this bounds the memory. */
#define MOST_NEW_OPS 250000

void ak_emitter_attach(ak_emitter *e, ak_rewriter *rewriter)
{
    if (e->rewriter)
        return;
    e->rewriter = rewriter;
    e->placeholder.tensor.type = (anekit_type){ANEKIT_FP16, AK_CHIP_MAX_RANK};
    for (int axis = 0; axis < ANEKIT_MAX_RANK; axis++)
        e->placeholder.tensor.type.dims[axis] = 1;
}

void ak_emitter_release(ak_emitter *e)
{
    ak_map_free(&e->twins);
    ak_map_free(&e->expanded);
    ak_map_free(&e->offsets);
    ak_arena_free(&e->arena);
}

bool ak_emitter_ok(const ak_emitter *e)
{
    return ak_builder_ok(e->rewriter->builder);
}

void *ak_emitter_alloc(ak_emitter *e, size_t count, size_t size_bytes)
{
    void *memory = ak_arena_alloc(&e->arena, count + 1, size_bytes);
    return memory ? memory : ak_builder_fail_memory(e->rewriter->builder);
}

bool ak_emitter_call(ak_emitter *e, const ak_op *op, ak_call *call)
{
    ak_builder *builder = e->rewriter->builder;
    return ak_builder_note(builder, ak_op_call(op, &e->arena, call, builder->diags));
}

ak_value *ak_emitted(ak_emitter *e, ak_value *value)
{
    return value ? value : &e->placeholder;
}

ak_value *ak_emitter_recall(const ak_emitter *e, const ak_map *map, const ak_value *key)
{
    ak_value *value = ak_map_get(map, &key->id, sizeof key->id);
    return value && ak_builder_sees(e->rewriter->builder, value) ? value : NULL;
}

ak_value *ak_emitter_remember(ak_emitter *e, ak_map *map, const ak_value *key, ak_value *value)
{
    if (!ak_map_put(map, &key->id, sizeof key->id, value))
        ak_builder_fail_memory(e->rewriter->builder);
    return value;
}

ak_value *ak_new(ak_emitter *e, const ak_value *old)
{
    return ak_emitted(e, ak_rewrite_value(e->rewriter, old));
}

ak_value *ak_new_arg(ak_emitter *e, const ak_op *op, const char *param)
{
    const ak_value *old = ak_op_arg(op, param);
    return old ? ak_new(e, old) : NULL;
}

ak_value *ak_emit_op(ak_emitter *e, const char *op, const anekit_arg *args, size_t count)
{
    ak_builder *builder = e->rewriter->builder;
    if (ak_builder_ok(builder) &&
        builder->func->info.op_count > e->rewriter->from->info.op_count + MOST_NEW_OPS)
        ak_builder_fail(builder, ANEKIT_ERROR_UNSUPPORTED, "program-size",
                        "rewriting the program for %s adds more than %d ops by here; use smaller "
                        "tensors or shorter sequences",
                        e->target.chip->info.label, MOST_NEW_OPS);
    if (!ak_builder_ok(builder))
        return &e->placeholder;
    anekit_arg *given = ak_emitter_alloc(e, count, sizeof *given);
    size_t given_count = 0;
    bool is_constant = strncmp(op, "constexpr_", strlen("constexpr_")) != 0;
    for (size_t i = 0; given && i < count; i++) {
        if (args[i].value) {
            given[given_count++] = args[i];
            is_constant &= args[i].value->is_constant;
        }
    }
    for (size_t i = 0; is_constant && i < given_count; i++)
        given[i].value = ak_emit_expanded(e, given[i].value);
    ak_value *result = ak_emitted(e, anekit_builder_op(builder, op, given, given_count));
    return is_constant && result->op && result->op->result_count == 1 ? ak_emit_evaluated(e, result)
                                                                      : result;
}

ak_value *ak_emit_like(ak_emitter *e, const ak_op *op, const anekit_arg *changes, size_t count)
{
    size_t capacity = count;
    for (size_t param = 0; op->def->params[param].name; param++)
        capacity += op->args[param].count;
    anekit_arg *args = ak_emitter_alloc(e, capacity, sizeof *args);
    if (!args)
        return &e->placeholder;
    size_t arg_count = 0;
    for (; arg_count < count; arg_count++)
        args[arg_count] = changes[arg_count];
    for (size_t param = 0; op->def->params[param].name; param++) {
        const char *name = op->def->params[param].name;
        bool is_changed = false;
        for (size_t i = 0; i < count && !is_changed; i++)
            is_changed = ak_streq(changes[i].name, name);
        for (size_t i = 0; i < op->args[param].count && !is_changed; i++)
            args[arg_count++] = (anekit_arg){name, ak_new(e, op->args[param].values[i])};
    }
    return ak_emit_op(e, op->def->name, args, arg_count);
}

ak_value *ak_emit_unary(ak_emitter *e, const char *op, ak_value *x)
{
    return AK_EMIT(e, op, {"x", x});
}

ak_value *ak_emit_binary(ak_emitter *e, const char *op, ak_value *x, ak_value *y)
{
    return AK_EMIT(e, op, {"x", x}, {"y", y});
}

ak_value *ak_emit_with(ak_emitter *e, const char *op, ak_value *x, double y)
{
    return ak_emit_binary(e, op, x, ak_emit_number(e, ak_type_of(x)->dtype, y));
}

ak_value *ak_emit_sum(ak_emitter *e, ak_value *x, ak_value *y)
{
    return x && y ? ak_emit_binary(e, "add", x, y) : x ? x : y;
}

ak_value *ak_emit_scale(ak_emitter *e, ak_value *x, int exponent)
{
    while (exponent != 0) {
        int step = AK_MAX(AK_MIN(exponent, LARGEST_STEP), -LARGEST_STEP);
        x = ak_emit_with(e, "mul", x, ldexp(1, step));
        exponent -= step;
    }
    return x;
}

ak_value *ak_emit_log(ak_emitter *e, ak_value *x)
{
    ak_value *epsilon = ak_emit_number(e, ak_type_of(x)->dtype, 0);
    return AK_EMIT(e, "log", {"x", x}, {"epsilon", epsilon});
}

ak_value *ak_emit_select(ak_emitter *e, ak_value *cond, ak_value *a, ak_value *b)
{
    return AK_EMIT(e, "select", {"cond", cond}, {"a", a}, {"b", b});
}

ak_value *ak_emit_matmul(ak_emitter *e, ak_value *x, ak_value *y, bool transpose_y)
{
    ak_value *no = ak_emit_bool(e, false);
    return AK_EMIT(e, "matmul", {"x", x}, {"y", y}, {"transpose_x", no},
                   {"transpose_y", transpose_y ? ak_emit_bool(e, true) : no});
}

ak_value *ak_emit_reduce(ak_emitter *e, const char *op, ak_value *x, uint32_t axes)
{
    ak_value *list = ak_emit_axes(e, axes);
    return AK_EMIT(e, op, {"x", x}, {"axes", list}, {"keep_dims", ak_emit_bool(e, true)});
}

ak_value *ak_emit_bias(ak_emitter *e, ak_value *x, ak_value *bias, int axis)
{
    if (!bias)
        return x;
    anekit_type shape = *ak_type_of(x);
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis ? ak_type_of(bias)->dims[0] : 1;
    bias = ak_emit_reshape(e, ak_emit_cast(e, bias, shape.dtype), &shape);
    return ak_emit_binary(e, "add", x, bias);
}
