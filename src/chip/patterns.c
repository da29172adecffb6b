#include "chip/patterns.h"

bool ak_op_among(const ak_op *op, const char *names)
{
    if (!op)
        return false;
    const char *name = op->def->name;
    size_t length = strlen(name);
    for (const char *at = strstr(names, name); at; at = strstr(at + 1, name)) {
        if ((at == names || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    }
    return false;
}

bool ak_op_folds(const ak_op *op)
{
    for (size_t i = 0; i < op->result_count; i++) {
        if (!op->results[i]->is_constant && !op->results[i]->tensor.data)
            return false;
    }
    return op->result_count > 0 && !ak_op_has_effects(op);
}

static bool keeps_values(const ak_op *op)
{
    if (!op)
        return false;
    if (ak_op_is(op, "cast"))
        return ak_value_is_float(ak_operand(op, 0)) && ak_value_is_float(op->results[0]);
    return op->def->op_class == AK_CLASS_VIEW;
}

/* No real program has a longer run of reshapes, and the limit keeps every search constant. */
#define MAX_STEPS 16

const ak_value *ak_value_source(const ak_value *value)
{
    for (int step = 0; step < MAX_STEPS && keeps_values(value->op); step++)
        value = ak_operand(value->op, 0);
    return value;
}

bool ak_value_scalar(const ak_value *value, double *out)
{
    const ak_tensor *tensor = &value->tensor;
    if (!tensor->data || tensor->type.dtype == ANEKIT_STRING || ak_count(tensor) != 1)
        return false;
    *out = ak_get(tensor, 0);
    return true;
}

static int64_t conv_transpose_terms(const ak_op *op, const anekit_type *weight)
{
    const ak_value *strides = ak_op_arg(op, "strides");
    if (!ak_type_is_static(weight))
        return ANEKIT_DIM_UNKNOWN;
    int64_t terms = weight->dims[0] / AK_MAX(ak_op_int(op, "groups"), 1);
    for (int axis = 2; axis < weight->rank; axis++) {
        int64_t stride = strides ? AK_MAX(ak_get_int(&strides->tensor, (size_t)axis - 2), 1) : 1;
        /* Dilated taps may coincide whatever the stride. */
        const ak_value *dilations = ak_op_arg(op, "dilations");
        if (dilations && ak_get_int(&dilations->tensor, (size_t)axis - 2) > 1)
            stride = 1;
        terms *= (weight->dims[axis] + stride - 1) / stride;
    }
    return terms;
}

bool ak_match_mac(const ak_op *op, ak_mac *out)
{
    if (!ak_op_among(op, "conv linear matmul einsum conv_transpose"))
        return false;
    bool is_einsum = ak_op_is(op, "einsum");
    *out = (ak_mac){.x = ak_operand(op, 0),
                    .weight = is_einsum ? op->args[0].values[1] : ak_operand(op, 1),
                    .bias = ak_op_arg(op, "bias"),
                    .saturates = true};
    const anekit_type *x = &out->x->tensor.type, *weight = &out->weight->tensor.type;
    if (ak_op_is(op, "conv")) {
        out->terms = ak_dims_product(weight, 1, weight->rank);
        out->saturates = out->terms != 1;
    } else if (ak_op_is(op, "conv_transpose")) {
        out->terms = conv_transpose_terms(op, weight);
        out->saturates = out->terms != 1;
    } else {
        bool transposed = ak_op_is(op, "matmul") && x->rank > 1 && ak_op_int(op, "transpose_x");
        out->terms = x->dims[x->rank - 1 - transposed];
    }
    return true;
}

/* Element `index` of an argument whose data is at hand; else `fallback`. */
static int64_t element(const ak_op *op, const char *param, int index, int64_t fallback)
{
    const ak_value *value = ak_op_arg(op, param);
    if (!value || !value->tensor.data || (size_t)index >= ak_count(&value->tensor))
        return fallback;
    return ak_get_int(&value->tensor, (size_t)index);
}

bool ak_match_width_offset(const ak_op *op, size_t result)
{
    if (!ak_op_among(op, "slice_by_index slice_by_size crop split"))
        return false;
    const anekit_type *type = &ak_operand(op, 0)->tensor.type;
    int last = type->rank - 1;
    if (last < 0 || !ak_value_is_float(ak_operand(op, 0)))
        return false;
    if (ak_op_is(op, "crop"))
        return element(op, "crop_width", 0, 0) > 0;
    if (ak_op_is(op, "split")) {
        int64_t axis = ak_op_int(op, "axis");
        return result > 0 && (axis == -1 || axis == last);
    }
    int64_t begin = element(op, "begin", last, 0), width = type->dims[last];
    if (element(op, "begin_mask", last, 0))
        return element(op, "stride", last, 1) < 0 && width != 1;
    return begin < 0 ? width == ANEKIT_DIM_UNKNOWN || begin + width > 0 : begin > 0;
}

/* The parameter of a `mul` whose partner is a one-element constant, or -1. */
static int scaled_param(const ak_op *op, double *scale)
{
    for (int param = 0; param < 2 && ak_op_is(op, "mul"); param++) {
        if (!ak_operand(op, param)->is_constant &&
            ak_value_scalar(ak_operand(op, 1 - param), scale))
            return param;
    }
    return -1;
}

int ak_match_dropped_scale(const ak_op *op)
{
    double scale;
    int param = scaled_param(op, &scale);
    if (param < 0 || scale == 1)
        return -1;
    return ak_op_among(ak_value_source(ak_operand(op, param))->op, "floor ceil round") ? param : -1;
}

int ak_match_reduce_times_zero(const ak_op *op)
{
    double scale;
    int param = scaled_param(op, &scale);
    if (param < 0 || scale != 0)
        return -1;
    const ak_op *source = ak_value_source(ak_operand(op, param))->op;
    return source && source->def->op_class == AK_CLASS_REDUCE ? param : -1;
}

bool ak_match_masked_attention(const ak_op *op)
{
    return ak_op_is(op, "scaled_dot_product_attention") && ak_op_arg(op, "attn_mask");
}

const ak_value *ak_match_square(const ak_op *op)
{
    double power;
    if (ak_op_is(op, "square") || (ak_op_is(op, "mul") && ak_operand(op, 0) == ak_operand(op, 1)) ||
        (ak_op_is(op, "pow") && ak_value_scalar(ak_operand(op, 1), &power) && power == 2))
        return ak_operand(op, 0);
    return NULL;
}

static bool is_negligible(const ak_value *value)
{
    double scalar;
    return ak_value_scalar(value, &scalar) && scalar >= 0 && scalar <= 0x1p-25;
}

const ak_value *ak_match_lost_floor(const ak_op *op)
{
    if (ak_op_is(op, "clip"))
        return is_negligible(ak_op_arg(op, "alpha")) && ak_op_float(op, "beta") >= 1
                   ? ak_operand(op, 0)
                   : NULL;
    for (int param = 0; param < 2 && ak_op_among(op, "add maximum"); param++) {
        const ak_value *kept = ak_operand(op, param);
        if (is_negligible(ak_operand(op, 1 - param)) &&
            kept->tensor.type.rank == op->results[0]->tensor.type.rank)
            return kept;
    }
    return NULL;
}

const ak_op *ak_match_log_of_softmax(const ak_op *op)
{
    if (!ak_op_is(op, "log"))
        return NULL;
    const ak_op *source = ak_operand(op, 0)->op;
    for (int step = 0; step < MAX_STEPS && source; step++) {
        const ak_value *floored = ak_match_lost_floor(source);
        if (!floored && !keeps_values(source) && source->def->op_class != AK_CLASS_MOVE)
            break;
        source = (floored ? floored : ak_operand(source, 0))->op;
    }
    return ak_op_is(source, "softmax") ? source : NULL;
}

static uint32_t axis_bit(int64_t axis, int rank)
{
    axis += axis < 0 ? rank : 0;
    return axis >= 0 && axis < rank ? 1U << axis : 0;
}

uint32_t ak_op_reduced_axes(const ak_op *op)
{
    int rank = ak_operand(op, 0)->tensor.type.rank;
    uint32_t all = (1U << rank) - 1, axes = 0;
    if (ak_op_is(op, "instance_norm"))
        return all & ~3U;
    if (ak_op_is(op, "l2_norm"))
        return rank > 3 ? all & ~(all >> 3) : all;
    if (ak_param_index(op->def, "axis") >= 0)
        return axis_bit(ak_op_int(op, "axis"), rank);
    const ak_value *list = ak_op_arg(op, "axes");
    if (!list || !list->tensor.data)
        return all;
    for (size_t i = 0; i < ak_count(&list->tensor); i++)
        axes |= axis_bit(ak_get_int(&list->tensor, i), rank);
    return axes;
}

int64_t ak_op_reduced_count(const ak_op *op)
{
    const anekit_type *type = &ak_operand(op, 0)->tensor.type;
    uint32_t axes = ak_op_reduced_axes(op);
    int64_t count = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        if (!(axes >> axis & 1U))
            continue;
        if (type->dims[axis] == ANEKIT_DIM_UNKNOWN)
            return ANEKIT_DIM_UNKNOWN;
        count *= type->dims[axis];
    }
    return count;
}
