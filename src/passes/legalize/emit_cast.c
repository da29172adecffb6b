/* Casts that cancel, so that a run of narrowed ops has none between them. */
#include "passes/legalize/emit.h"

static ak_value *plain_cast(ak_emitter *e, ak_value *x, anekit_dtype dtype)
{
    return AK_EMIT(e, "cast", {"x", x}, {"dtype", ak_emit_string(e, anekit_dtype_name(dtype))});
}

/* Whether a cast from `from` to `through` makes no difference to a further one to `to`. */
static bool can_skip(anekit_dtype from, anekit_dtype through, anekit_dtype to)
{
    if (from == ANEKIT_BOOL || from == through)
        return true;
    if (through == ANEKIT_FP32)
        return anekit_dtype_is_float(from) || anekit_dtype_is_float(to) || to == ANEKIT_BOOL;
    if (through == ANEKIT_INT32)
        return !anekit_dtype_is_float(from);
    return through == ANEKIT_FP16 && anekit_dtype_bits(from) <= 8 && anekit_dtype_is_float(to);
}

static ak_value *emit_truncated(ak_emitter *e, ak_value *x)
{
    ak_value *size = ak_emit_unary(e, "floor", ak_emit_unary(e, "abs", x));
    return ak_emit_binary(e, "mul", size, ak_emit_unary(e, "sign", x));
}

/* The same compressed weight with fp16 scales or tables. */
static ak_value *narrow_compressed(ak_emitter *e, const ak_op *op)
{
    anekit_arg args[AK_MAX_PARAMS];
    size_t count = 0;
    for (int param = 0; op->def->params[param].name; param++) {
        ak_value *arg = op->args[param].count ? op->args[param].values[0] : NULL;
        if (arg && ak_type_of(arg)->dtype == ANEKIT_FP32) {
            if (!arg->tensor.data || !(op->def->params[param].dtypes & AK_DTYPE(ANEKIT_FP16)))
                return NULL;
            arg = plain_cast(e, arg, ANEKIT_FP16);
        }
        args[count++] = (anekit_arg){op->def->params[param].name, arg};
    }
    return ak_emit_op(e, op->def->name, args, count);
}

static ak_value *find_cast(ak_emitter *e, ak_value *x, anekit_dtype dtype)
{
    const ak_op *op = x->op;
    anekit_dtype through = ak_type_of(x)->dtype;
    if (ak_op_among(op, "cast constexpr_cast")) {
        ak_value *source = op->args[0].values[0];
        if (can_skip(ak_type_of(source)->dtype, through, dtype))
            return ak_emit_cast(e, source, dtype);
        if (through == ANEKIT_INT32 && dtype == ANEKIT_FP16)
            return emit_truncated(e, ak_emit_cast(e, source, dtype));
    } else if (op && op->def->op_class == AK_CLASS_CONSTEXPR && op->result_count == 1 &&
               through == ANEKIT_FP32 && dtype == ANEKIT_FP16) {
        ak_value *narrow = narrow_compressed(e, op);
        if (narrow)
            return narrow;
    }
    return plain_cast(e, x, dtype);
}

ak_value *ak_emit_cast(ak_emitter *e, ak_value *x, anekit_dtype dtype)
{
    if (ak_type_of(x)->dtype == dtype)
        return x;
    if (dtype != ANEKIT_FP16)
        return find_cast(e, x, dtype);
    ak_value *twin = ak_emitter_recall(e, &e->twins, x);
    return twin ? twin : ak_emitter_remember(e, &e->twins, x, find_cast(e, x, dtype));
}

ak_value *ak_emit_exact_cast(ak_emitter *e, ak_value *x, anekit_dtype dtype)
{
    if (ak_type_of(x)->dtype == dtype)
        return x;
    ak_value *result = plain_cast(e, x, dtype);
    ak_emitter_remember(e, &e->twins, result, x);
    return result;
}
