/* Elementwise ops, as instructions of a fused program. */
#include "ops/elementwise.h"

#include "backend/cpu/lower/lower.h"

#include <stdlib.h>

/* The most that any op here adds to a program, its rounding included. */
enum {
    ROOM = 9
};

static bool has_int_lanes(const ak_tensor *tensor)
{
    return ak_lanes_are_ints(tensor->type.dtype);
}

/* Loads the first `count` arguments. */
static ak_expression begin(ak_compiler *c, int count)
{
    ak_cpu_view views[3];
    for (int i = 0; i < count; i++)
        views[i] = ak_argument(c, i);
    return ak_expression_begin(c, ak_result_type(c), views, (size_t)count, ROOM);
}

static bool finish(ak_expression *e, ak_register result)
{
    ak_compiler *c = e->compiler;
    const anekit_type *type = ak_result_type(c);
    ak_rounding rounding = c->values[c->op->results[0]->id].rounding;
    bool is_cast = ak_op_is(c->op, "cast");
    if (type->dtype == ANEKIT_FP16 && rounding >= (is_cast ? AK_ROUND_CASTS : AK_ROUND_EVERYTHING))
        result = ak_unary(e, AK_ROUND_FP16, result);
    ak_cpu_view view = ak_expression_end(e, result, ak_working_type(type).dtype);
    return ak_yield(c, &view);
}

/* Only its store wraps a narrow integer round, so readers must load it again. */
static bool finish_wrapping(ak_expression *e, ak_register result)
{
    ak_compiler *c = e->compiler;
    finish(e, result);
    if (AK_DTYPE(ak_result_type(c)->dtype) & (AK_BYTES | AK_SHORTS))
        c->barrier = c->step_count;
    return true;
}

static bool is_known_scalar(const ak_tensor *tensor, double *value)
{
    bool known = tensor->data && ak_count(tensor) == 1 && ak_is_float(tensor);
    *value = known ? ak_get(tensor, 0) : 0;
    return known && !isnan(*value);
}

static ak_register offset(ak_expression *e, ak_register x, double amount)
{
    return amount == 0 ? x : ak_with_constants(e, AK_AFFINE, x, 1, amount);
}

static ak_register clamp(ak_expression *e, ak_register x, double least, double greatest)
{
    return ak_with_constants(e, AK_CLAMP, x, least, greatest);
}

/* ---- Two arguments ---- */

/* x + k and its like need no register for k. */
static bool lower_with_scalar(ak_compiler *c, const ak_call *call, ak_opcode opcode)
{
    double k = 0;
    int side = is_known_scalar(call->args[1], &k) ? 0 : 1;
    if (side == 1 && !is_known_scalar(call->args[0], &k))
        return false;
    int exponent = 0;
    bool divides_exactly = side == 0 && fabs(frexp(k, &exponent)) == 0.5 && abs(exponent) < 100;
    if (opcode > AK_MAXIMUM || (opcode == AK_DIV && !divides_exactly))
        return false;
    ak_cpu_view x = ak_argument(c, side);
    ak_expression e = ak_expression_begin(c, ak_result_type(c), &x, 1, ROOM);
    ak_register a = e.inputs[0];
    if (opcode == AK_MINIMUM || opcode == AK_MAXIMUM)
        return finish(&e, opcode == AK_MINIMUM ? clamp(&e, a, -INFINITY, k)
                                               : clamp(&e, a, k, INFINITY));
    if (opcode == AK_MUL || opcode == AK_DIV)
        return finish(&e, ak_scale(&e, a, opcode == AK_MUL ? k : 1 / k));
    bool negates = opcode == AK_SUB && side == 1;
    return finish(&e, ak_with_constants(&e, AK_AFFINE, a, negates ? -1 : 1,
                                        opcode == AK_SUB && !negates ? -k : k));
}

enum {
    SWAPPED = 1 << 8
};

static bool lower_binary(ak_compiler *c, const ak_call *call, int variant)
{
    static const ak_opcode on_ints[AK_OPCODE_COUNT] = {
        [AK_ADD] = AK_INT_ADD,
        [AK_SUB] = AK_INT_SUB,
        [AK_MUL] = AK_INT_MUL,
        [AK_DIV] = AK_INT_DIV,
        [AK_MINIMUM] = AK_INT_MINIMUM,
        [AK_MAXIMUM] = AK_INT_MAXIMUM,
        [AK_EQUAL] = AK_INT_EQUAL,
        [AK_LESS] = AK_INT_LESS,
        [AK_NOT_EQUAL] = AK_INT_NOT_EQUAL,
        [AK_LESS_EQUAL] = AK_INT_LESS_EQUAL,
    };
    ak_opcode opcode = (ak_opcode)(variant & ~SWAPPED);
    if (has_int_lanes(call->args[0])) {
        opcode = on_ints[opcode] ? on_ints[opcode] : opcode;
    } else if (opcode >= AK_INT_DIV) {
        return false;
    } else if (lower_with_scalar(c, call, opcode)) {
        return true;
    }
    ak_expression e = begin(c, 2);
    int first = variant & SWAPPED ? 1 : 0;
    return finish_wrapping(&e, ak_binary(&e, opcode, e.inputs[first], e.inputs[1 - first]));
}

/* x times its own sigmoid or hard sigmoid. The gate's own result is dropped unless it is read. */
static bool lower_gated(ak_compiler *c, const ak_call *call, int side)
{
    (void)call;
    const ak_value *gate = c->op->args[1 - side].values[0];
    bool is_hard = ak_op_is(gate->op, "sigmoid_hard");
    if ((!is_hard && !ak_op_is(gate->op, "sigmoid")) ||
        gate->op->args[0].values[0] != c->op->args[side].values[0] ||
        c->values[gate->id].rounding == AK_ROUND_EVERYTHING)
        return false;
    ak_cpu_view x = ak_argument(c, side);
    ak_expression e = ak_expression_begin(c, ak_result_type(c), &x, 1, ROOM);
    return finish(&e, is_hard ? ak_with_constants(&e, AK_HARD_SWISH, e.inputs[0],
                                                  ak_op_float(gate->op, "alpha"),
                                                  ak_op_float(gate->op, "beta"))
                              : ak_unary(&e, AK_SILU, e.inputs[0]));
}

static bool lower_pow(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    double exponent = 0;
    if (!is_known_scalar(call->args[1], &exponent))
        return false;
    double size = fabs(exponent);
    if (size != 0.5 && (size != floor(size) || size < 1 || size > 8))
        return false;
    ak_expression e = begin(c, 1);
    ak_register x = e.inputs[0];
    ak_register power = x;
    if (size == 0.5) {
        /* pow takes -0 and -inf to be positive, as sqrt does not. */
        ak_register is_lowest = ak_binary(&e, AK_EQUAL, x, ak_splat(&e, -INFINITY));
        x = ak_ternary(&e, AK_SELECT, is_lowest, ak_splat(&e, INFINITY), x);
        power = ak_unary(&e, AK_ABS, ak_unary(&e, AK_SQRT, x));
    } else if (exponent < 0) {
        /* First, since the power might overflow where its reciprocal would not vanish. */
        power = x = ak_unary(&e, AK_RECIPROCAL, x);
    }
    for (int bit = size < 2 ? -1 : ilogb(size) - 1; bit >= 0; bit--) {
        power = ak_binary(&e, AK_MUL, power, power);
        if ((int)size >> bit & 1)
            power = ak_binary(&e, AK_MUL, power, x);
    }
    return finish(&e, exponent == -0.5 ? ak_unary(&e, AK_RECIPROCAL, power) : power);
}

static bool lower_select(ak_compiler *c, const ak_call *call, int variant)
{
    (void)call, (void)variant;
    ak_expression e = begin(c, 3);
    return finish(&e, ak_ternary(&e, AK_SELECT, e.inputs[0], e.inputs[1], e.inputs[2]));
}

/* ---- One argument ---- */

static bool lower_cast(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    anekit_dtype from = call->args[0]->type.dtype;
    anekit_dtype to = call->results[0].type.dtype;
    ak_cpu_view view = ak_argument(c, 0);
    bool shows = c->values[c->op->results[0]->id].rounding != AK_ROUND_NEVER;
    if (to == ANEKIT_BF16 && shows)
        return false;
    if (ak_is_float(call->args[0]) && ak_is_float(&call->results[0])
            ? to != ANEKIT_FP16 || !shows || view.type.dtype == ANEKIT_FP16
            : from == to)
        return ak_yield(c, &view);

    ak_expression e = begin(c, 1);
    ak_register x = e.inputs[0];
    if (ak_lanes_are_ints(from) && ak_lanes_are_ints(to))
        return finish_wrapping(&e, x);
    if (ak_lanes_are_ints(from))
        x = ak_unary(&e, AK_TO_FLOAT, x);
    if (to == ANEKIT_BOOL)
        return finish(&e, ak_binary(&e, AK_NOT_EQUAL, x, ak_splat(&e, 0)));
    if (!ak_lanes_are_ints(to))
        return finish(&e, x);
    double least = 0;
    double greatest = 0;
    ak_dtype_range(to, &least, &greatest);
    return finish(&e,
                  ak_unary(&e, AK_TO_INT, to == ANEKIT_INT32 ? x : clamp(&e, x, least, greatest)));
}

static bool lower_opcode(ak_compiler *c, const ak_call *call, int opcode)
{
    double epsilon = 0;
    double unused = 0;
    if (has_int_lanes(call->args[0]) || ak_unary_operands(call, &epsilon, &unused) != ANEKIT_OK)
        return false;
    ak_expression e = begin(c, 1);
    return finish(&e, ak_unary(&e, (ak_opcode)opcode, offset(&e, e.inputs[0], epsilon)));
}

/* Defines a lowering from an expression in x and in the op's settings y and z. */
#define FORMULA(op, expression)                                                                    \
    static bool lower_##op(ak_compiler *c, const ak_call *call, int variant)                       \
    {                                                                                              \
        (void)variant;                                                                             \
        double y = 0;                                                                              \
        double z = 0;                                                                              \
        if (has_int_lanes(call->args[0]) || ak_unary_operands(call, &y, &z) != ANEKIT_OK ||        \
            isnan(y) || isnan(z))                                                                  \
            return false;                                                                          \
        ak_expression program = begin(c, 1);                                                       \
        ak_expression *e = &program;                                                               \
        ak_register x = e->inputs[0];                                                              \
        return finish(e, expression);                                                              \
    }

static ak_register gelu(ak_expression *e, ak_register x, ak_gelu_mode mode)
{
    if (mode == AK_GELU_SIGMOID)
        return ak_binary(e, AK_MUL, x, ak_unary(e, AK_SIGMOID, ak_scale(e, x, 1.702)));
    return ak_unary(e, mode == AK_GELU_TANH ? AK_GELU_TANH_FORM : AK_GELU, x);
}

static ak_register leaky(ak_expression *e, ak_register x, double slope)
{
    return ak_binary(e, AK_LEAKY, x, ak_splat(e, slope));
}

static ak_register below(ak_expression *e, ak_register x, double limit, ak_register instead)
{
    return ak_ternary(e, AK_SELECT, ak_binary(e, AK_LESS, x, ak_splat(e, limit)), instead, x);
}

static ak_register sign(ak_expression *e, ak_register x)
{
    /* Two scalings lift even the least subnormal to 1. */
    return clamp(e, ak_scale(e, ak_scale(e, x, 0x1p100), 0x1p100), -1, 1);
}

FORMULA(clamped_relu, clamp(e, leaky(e, x, y), -INFINITY, z))
FORMULA(clip, clamp(e, x, y, z))
FORMULA(elu, below(e, x, 0, ak_scale(e, ak_unary(e, AK_EXPM1, x), y)))
FORMULA(gelu, gelu(e, x, (ak_gelu_mode)y))
FORMULA(leaky_relu, leaky(e, x, y))
FORMULA(linear_activation, ak_with_constants(e, AK_AFFINE, x, y, z))
FORMULA(logical_not, ak_with_constants(e, AK_AFFINE, x, -1, 1))
FORMULA(relu, clamp(e, x, 0, INFINITY))
FORMULA(relu6, clamp(e, x, 0, 6))
FORMULA(rsqrt, ak_unary(e, AK_RECIPROCAL, ak_unary(e, AK_SQRT, offset(e, x, y))))
FORMULA(scaled_tanh, ak_scale(e, ak_unary(e, AK_TANH, ak_scale(e, x, z)), y))
FORMULA(sigmoid_hard, clamp(e, ak_with_constants(e, AK_AFFINE, x, y, z), 0, 1))
FORMULA(sign, sign(e, x))
FORMULA(softsign, ak_binary(e, AK_DIV, x, offset(e, ak_unary(e, AK_ABS, x), 1)))
FORMULA(square, ak_binary(e, AK_MUL, x, x))
FORMULA(threshold, clamp(e, x, y, INFINITY))
FORMULA(thresholded_relu, ak_with_constants(e, AK_ZERO_BELOW, x, y, 0))

/* abs, square and sign, which the variant names by an opcode of theirs. */
static bool lower_of_integer(ak_compiler *c, const ak_call *call, int opcode)
{
    if (!has_int_lanes(call->args[0]))
        return false;
    ak_expression e = begin(c, 1);
    ak_register x = e.inputs[0];
    if (opcode == AK_CLAMP)
        return finish(&e, ak_unary(&e, AK_TO_INT, clamp(&e, ak_unary(&e, AK_TO_FLOAT, x), -1, 1)));
    ak_register other = opcode == AK_INT_MUL ? x : ak_binary(&e, AK_INT_SUB, ak_splat(&e, 0), x);
    return finish_wrapping(&e, ak_binary(&e, (ak_opcode)opcode, x, other));
}

static bool lower_per_channel(ak_compiler *c, const ak_call *call, int count)
{
    (void)call;
    ak_cpu_view views[3] = {ak_argument(c, 0)};
    for (int i = 1; i < count; i++) {
        ak_cpu_view vector = ak_argument(c, i);
        views[i] = ak_view_along(&vector, ak_result_type(c), 1);
    }
    ak_expression e = ak_expression_begin(c, ak_result_type(c), views, (size_t)count, ROOM);
    if (count == 2)
        return finish(&e, ak_binary(&e, AK_LEAKY, e.inputs[0], e.inputs[1]));
    ak_register soft = ak_unary(&e, AK_SOFTPLUS, ak_binary(&e, AK_MUL, e.inputs[0], e.inputs[2]));
    return finish(&e, ak_binary(&e, AK_MUL, soft, e.inputs[1]));
}

bool ak_lower_scalar_function(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    bool is_binary = call->def->op_class == AK_CLASS_BINARY;
    double y = 0;
    double z = 0;
    if (!ak_is_float(call->args[0]) || !ak_is_float(&call->results[0]) || ak_op_is(c->op, "cast") ||
        (!is_binary && ak_unary_operands(call, &y, &z) != ANEKIT_OK))
        return false;
    ak_expression e = begin(c, 1 + is_binary);
    uint8_t last = (uint8_t)e.inputs[is_binary];
    ak_instruction instruction = {.opcode = AK_SCALAR_CALL,
                                  .operands = {(uint8_t)e.inputs[0], last, last},
                                  .k = {(float)y, (float)z},
                                  .scalar = call->def->scalar,
                                  .is_binary = is_binary};
    return finish(&e, ak_expression_add(&e, &instruction));
}

/* ---- Quantization ---- */

static bool lower_quantization(ak_compiler *c, const ak_call *call, int quantizes)
{
    const anekit_type *type = ak_result_type(c);
    const ak_value *zero_point = ak_op_arg(c->op, "zero_point");
    const ak_value *operands[] = {ak_op_arg(c->op, "scale"), zero_point};
    int axis = (int)ak_op_int(c->op, "axis");
    ak_cpu_view views[3] = {ak_argument(c, 0)};
    size_t count = zero_point ? 3 : 2;
    for (size_t i = 1; i < count; i++) {
        ak_cpu_view vector = ak_view_get(c, operands[i - 1]);
        views[i] = ak_view_along(&vector, type, axis < 0 ? axis + type->rank : axis);
    }
    if (!has_int_lanes(quantizes ? &call->results[0] : call->args[0]))
        return false;
    ak_expression e = ak_expression_begin(c, type, views, count, ROOM);
    ak_register x = e.inputs[0];
    if (!quantizes) {
        x = ak_unary(&e, AK_TO_FLOAT, zero_point ? ak_binary(&e, AK_INT_SUB, x, e.inputs[2]) : x);
        return finish(&e, ak_binary(&e, AK_MUL, x, e.inputs[1]));
    }
    x = ak_unary(&e, AK_ROUND_EVEN, ak_binary(&e, AK_DIV, x, e.inputs[1]));
    if (zero_point)
        x = ak_binary(&e, AK_ADD, x, ak_unary(&e, AK_TO_FLOAT, e.inputs[2]));
    double least = 0;
    double greatest = 0;
    ak_dtype_range(type->dtype, &least, &greatest);
    return finish(&e, ak_unary(&e, AK_TO_INT, clamp(&e, x, least, greatest)));
}

const ak_lowering ak_elementwise_lowerings[] = {
    {"add", lower_binary, AK_ADD},
    {"sub", lower_binary, AK_SUB},
    {"mul", lower_gated, 0},
    {"mul", lower_gated, 1},
    {"mul", lower_binary, AK_MUL},
    {"real_div", lower_binary, AK_DIV},
    {"floor_div", lower_binary, AK_INT_FLOOR_DIV},
    {"mod", lower_binary, AK_INT_MOD},
    {"minimum", lower_binary, AK_MINIMUM},
    {"maximum", lower_binary, AK_MAXIMUM},
    {"equal", lower_binary, AK_EQUAL},
    {"not_equal", lower_binary, AK_NOT_EQUAL},
    {"less", lower_binary, AK_LESS},
    {"less_equal", lower_binary, AK_LESS_EQUAL},
    {"greater", lower_binary, AK_LESS | SWAPPED},
    {"greater_equal", lower_binary, AK_LESS_EQUAL | SWAPPED},
    {"logical_and", lower_binary, AK_MUL},
    {"logical_or", lower_binary, AK_MAXIMUM},
    {"logical_xor", lower_binary, AK_NOT_EQUAL},
    {"pow", lower_pow},
    {"select", lower_select},
    {"cast", lower_cast},
    {"abs", lower_opcode, AK_ABS},
    {"ceil", lower_opcode, AK_CEIL},
    {"cos", lower_opcode, AK_COS},
    {"erf", lower_opcode, AK_ERF},
    {"exp", lower_opcode, AK_EXP},
    {"floor", lower_opcode, AK_FLOOR},
    {"inverse", lower_opcode, AK_RECIPROCAL},
    {"log", lower_opcode, AK_LOG},
    {"round", lower_opcode, AK_ROUND_EVEN},
    {"sigmoid", lower_opcode, AK_SIGMOID},
    {"silu", lower_opcode, AK_SILU},
    {"sin", lower_opcode, AK_SIN},
    {"softplus", lower_opcode, AK_SOFTPLUS},
    {"sqrt", lower_opcode, AK_SQRT},
    {"tanh", lower_opcode, AK_TANH},
    {"clamped_relu", lower_clamped_relu},
    {"clip", lower_clip},
    {"elu", lower_elu},
    {"gelu", lower_gelu},
    {"leaky_relu", lower_leaky_relu},
    {"linear_activation", lower_linear_activation},
    {"logical_not", lower_logical_not},
    {"relu", lower_relu},
    {"relu6", lower_relu6},
    {"rsqrt", lower_rsqrt},
    {"scaled_tanh", lower_scaled_tanh},
    {"sigmoid_hard", lower_sigmoid_hard},
    {"sign", lower_sign},
    {"softsign", lower_softsign},
    {"square", lower_square},
    {"threshold", lower_threshold},
    {"thresholded_relu", lower_thresholded_relu},
    {"abs", lower_of_integer, AK_INT_MAXIMUM},
    {"sign", lower_of_integer, AK_CLAMP},
    {"square", lower_of_integer, AK_INT_MUL},
    {"prelu", lower_per_channel, 2},
    {"softplus_parametric", lower_per_channel, 3},
    {"quantize", lower_quantization, true},
    {"dequantize", lower_quantization, false},
    {0},
};
