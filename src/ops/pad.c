/* Ops that surround, repeat or blank parts of x. */
#include "ops/pad.h"

#include "ops/registry.h"
#include "ops/shapes.h"
#include "ops/walk.h"

enum {
    X,
    PAD,
    MODE,
    CONSTANT_VAL
};

static anekit_status check_amount(const ak_call *call, ak_pad_mode mode, int axis, int64_t amount)
{
    int64_t size = call->args[X]->type.dims[axis];
    if (amount < 0)
        return ak_call_invalid(call, "'pad' is %" PRId64 " on axis %d, but must not be negative",
                               amount, axis);
    if (amount == 0 || size == ANEKIT_DIM_UNKNOWN || mode == AK_PAD_CONSTANT)
        return ANEKIT_OK;
    if (size == 0)
        return ak_call_invalid(call, "axis %d is empty, so only a constant can pad it", axis);
    if (mode == AK_PAD_REFLECT && amount >= size)
        return ak_call_invalid(
            call, "'pad' is %" PRId64 " on axis %d, but at most %" PRId64 " can be reflected there",
            amount, axis, size - 1);
    return ANEKIT_OK;
}

anekit_status ak_pad_resolve(const ak_call *call, ak_pad *pad)
{
    static const char *const modes[] = {"constant", "reflect", "replicate", NULL};
    int mode = 0;
    AK_TRY(ak_call_choice(call, MODE, modes, &mode));
    AK_TRY(ak_require_rank(call, PAD, 1, 1));
    const ak_tensor *amounts = call->args[PAD];
    int rank = call->args[X]->type.rank;
    int64_t count = amounts->type.dims[0];
    if (count == ANEKIT_DIM_UNKNOWN)
        count = 2 * (int64_t)rank;
    if (count % 2 != 0 || count / 2 > rank)
        return ak_call_invalid(call,
                               "'pad' has %" PRId64
                               " values, but needs two for each of the last %d axes or fewer",
                               count, rank);
    *pad = (ak_pad){.mode = (ak_pad_mode)mode,
                    .value = ak_call_float(call, CONSTANT_VAL),
                    .is_known = amounts->data || count == 0};
    for (int i = 0; i < count; i++) {
        int axis = rank - (int)count / 2 + i / 2;
        int64_t amount = ANEKIT_DIM_UNKNOWN;
        if (amounts->data) {
            amount = ak_get_int(amounts, (size_t)i);
            AK_TRY(check_amount(call, pad->mode, axis, amount));
        }
        (i % 2 ? pad->after : pad->before)[axis] = amount;
    }
    return ANEKIT_OK;
}

int64_t ak_pad_source(const ak_pad *pad, int axis, int64_t size, int64_t index)
{
    int64_t source = index - pad->before[axis];
    if (source >= 0 && source < size)
        return source;
    if (pad->mode == AK_PAD_REFLECT)
        return source < 0 ? -source : 2 * (size - 1) - source;
    if (pad->mode == AK_PAD_REPLICATE)
        return source < 0 ? 0 : size - 1;
    return -1;
}

static anekit_status pad_infer(ak_call *call)
{
    ak_pad pad;
    AK_TRY(ak_pad_resolve(call, &pad));
    anekit_type *type = &call->results[0].type;
    *type = call->args[X]->type;
    for (int axis = 0; axis < type->rank; axis++)
        type->dims[axis] =
            ak_dim_add(type->dims[axis], ak_dim_add(pad.before[axis], pad.after[axis]));
    return ANEKIT_OK;
}

/* Pads the row of x that starts at `from` into the row of the result that starts at `to`. */
static void pad_row(ak_call *call, const ak_pad *pad, size_t to, size_t from)
{
    const ak_tensor *x = call->args[X];
    ak_tensor *result = &call->results[0];
    int last = x->type.rank - 1;
    int64_t size = x->type.dims[last];
    ak_copy_elements(result, to + (size_t)pad->before[last], x, from, (size_t)size);
    for (int64_t i = 0; i < pad->before[last] + pad->after[last]; i++) {
        int64_t column = i < pad->before[last] ? i : i + size;
        int64_t source = ak_pad_source(pad, last, size, column);
        ak_set(result, to + (size_t)column,
               source < 0 ? pad->value : ak_get(x, from + (size_t)source));
    }
}

static anekit_status pad_eval(ak_call *call)
{
    const anekit_type *x = &call->args[X]->type;
    if (x->rank == 0)
        return ak_eval_copy(call);
    ak_pad pad;
    AK_TRY(ak_pad_resolve(call, &pad));
    ak_view dense = ak_view_dense(x);
    anekit_type rows = call->results[0].type;
    size_t width = (size_t)rows.dims[--rows.rank];
    int64_t index[ANEKIT_MAX_RANK] = {0};
    size_t to = 0;
    do {
        int64_t from = 0;
        for (int axis = 0; axis < rows.rank && from >= 0; axis++) {
            int64_t source = ak_pad_source(&pad, axis, x->dims[axis], index[axis]);
            from = source < 0 ? -1 : from + source * dense.strides[axis];
        }
        if (from < 0)
            ak_fill(&call->results[0], to, width, pad.value);
        else
            pad_row(call, &pad, to, (size_t)from);
        to += width;
    } while (ak_index_next(&rows, index));
    return ANEKIT_OK;
}

static anekit_status tile_infer(ak_call *call)
{
    anekit_type *type = &call->results[0].type;
    *type = call->args[X]->type;
    int64_t reps[ANEKIT_MAX_RANK];
    bool known = false;
    AK_TRY(ak_require_rank(call, X, 1, ANEKIT_MAX_RANK));
    AK_TRY(ak_computed_ints(call, 1, type->rank, reps, &known));
    for (int axis = 0; axis < type->rank; axis++) {
        if (known && reps[axis] < 1)
            return ak_call_invalid(call, "'reps' is %" PRId64 " on axis %d, but must be positive",
                                   reps[axis], axis);
        type->dims[axis] = known ? ak_dim_mul(type->dims[axis], reps[axis]) : ANEKIT_DIM_UNKNOWN;
    }
    return ANEKIT_OK;
}

static anekit_status tile_eval(ak_call *call)
{
    const ak_tensor *x = call->args[X];
    ak_view dense = ak_view_dense(&x->type);
    anekit_type rows = call->results[0].type;
    size_t width = (size_t)rows.dims[--rows.rank];
    size_t run = (size_t)x->type.dims[rows.rank];
    int64_t index[ANEKIT_MAX_RANK] = {0};
    size_t to = 0;
    do {
        int64_t from = 0;
        for (int axis = 0; axis < rows.rank; axis++)
            from += index[axis] % x->type.dims[axis] * dense.strides[axis];
        for (size_t end = to + width; to < end; to += run)
            ak_copy_elements(&call->results[0], to, x, (size_t)from, run);
    } while (ak_index_next(&rows, index));
    return ANEKIT_OK;
}

static anekit_status band_part_infer(ak_call *call)
{
    AK_TRY(ak_require_rank(call, X, 2, ANEKIT_MAX_RANK));
    return ak_infer_like_input(call);
}

static anekit_status band_part_eval(ak_call *call)
{
    ak_tensor *result = &call->results[0];
    int64_t lower = ak_call_int(call, 1);
    int64_t upper = ak_call_int(call, 2);
    int64_t height = result->type.dims[result->type.rank - 2];
    int64_t width = result->type.dims[result->type.rank - 1];
    AK_TRY(ak_eval_copy(call));
    for (int64_t row = 0, rows = (int64_t)ak_count(result) / width; row < rows; row++) {
        int64_t diagonal = row % height;
        int64_t begin = lower < 0 ? 0 : AK_MIN(AK_MAX(diagonal - lower, 0), width);
        int64_t end = upper < 0 ? width : AK_MIN(diagonal + upper + 1, width);
        ak_fill(result, (size_t)(row * width), (size_t)begin, 0);
        ak_fill(result, (size_t)(row * width + end), (size_t)(width - end), 0);
    }
    return ANEKIT_OK;
}

static const ak_param pad_params[] = {
    {"x", AK_VALUES},
    {"pad", AK_INT32},
    {"mode", AK_STRING, AK_SETTING, "constant"},
    {"constant_val", AK_VALUES, AK_SETTING, "0"},
    {0},
};
static const ak_param tile_params[] = {{"x", AK_VALUES}, {"reps", AK_INT32}, {0}};
static const ak_param band_part_params[] = {
    {"x", AK_VALUES},
    {"lower", AK_INT32, AK_SETTING, "-1"},
    {"upper", AK_INT32, AK_SETTING, "-1"},
    {0},
};

const ak_op_def ak_ops_pad[] = {
    {"pad", 0, AK_CLASS_OTHER, pad_params, pad_infer, pad_eval, .grad = ak_grad_pad},
    {"tile", 0, AK_CLASS_MOVE, tile_params, tile_infer, tile_eval, .grad = ak_grad_tile},
    {"band_part", 0, AK_CLASS_OTHER, band_part_params, band_part_infer, band_part_eval,
     .grad = ak_grad_same_op},
    {0},
};
