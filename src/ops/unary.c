/* Elementwise functions of one tensor. */
#include "ops/elementwise.h"
#include "ops/registry.h"

enum {
    X,
    ALPHA,
    BETA
};

anekit_status ak_unary_operands(const ak_call *call, double *y, double *z)
{
    static const char *const modes[] = {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION",
                                        NULL};
    size_t count = ak_param_count(call->def);
    *y = 0;
    *z = count > BETA ? ak_call_float(call, BETA) : 0;
    if (ak_streq(call->def->name, "gelu")) {
        int mode = 0;
        AK_TRY(ak_call_choice(call, ALPHA, modes, &mode));
        *y = mode;
    } else if (count > ALPHA && call->def->params[ALPHA].dtypes != AK_STRING) {
        *y = ak_call_float(call, ALPHA);
        if (!call->args[ALPHA]) {
            /* A default epsilon has the dtype of x, so the smallest ones vanish in fp16. */
            uint64_t element = 0;
            ak_store(call->args[X]->type.dtype, &element, 0, *y);
            *y = ak_load(call->args[X]->type.dtype, &element, 0);
        }
    }
    return ANEKIT_OK;
}

anekit_status ak_unary_infer(ak_call *call)
{
    double y = 0;
    double z = 0;
    AK_TRY(ak_unary_operands(call, &y, &z));
    return ak_infer_like_input(call);
}

/* The low bits of a value's integer part, which a wrapping store narrows further. */
static int64_t low_bits(double value)
{
    return isfinite(value) ? (int64_t)fmod(value, 0x1p32) : 0;
}

anekit_status ak_unary_eval(ak_call *call)
{
    const ak_tensor *x = call->args[X];
    ak_tensor *result = &call->results[0];
    double y = 0;
    double z = 0;
    AK_TRY(ak_unary_operands(call, &y, &z));
    bool wraps = AK_DTYPE(result->type.dtype) & AK_INTS;
    for (size_t i = 0, count = ak_count(result); i < count; i++) {
        double value = call->def->scalar(ak_get(x, i), y, z);
        if (wraps)
            ak_set_int(result, i, low_bits(value));
        else
            ak_set(result, i, value);
    }
    return ANEKIT_OK;
}

/* The square of an int32 has more bits than a double. */
static anekit_status square_eval(ak_call *call)
{
    const ak_tensor *x = call->args[X];
    if (anekit_dtype_is_float(x->type.dtype))
        return ak_unary_eval(call);
    for (size_t i = 0, count = ak_count(x); i < count; i++)
        ak_set_int(&call->results[0], i, ak_get_int(x, i) * ak_get_int(x, i));
    return ANEKIT_OK;
}

static anekit_status clip_infer(ak_call *call)
{
    double alpha = ak_call_float(call, ALPHA);
    double beta = ak_call_float(call, BETA);
    if (call->opset >= 17 && alpha >= beta)
        return ak_call_invalid(call, "'alpha' is %g, but from ios17 on it must be below 'beta', %g",
                               alpha, beta);
    return ak_infer_like_input(call);
}

static anekit_status cast_infer(ak_call *call)
{
    call->results[0].type = call->args[X]->type;
    return ak_dtype_argument(call, 1, AK_VALUES, &call->results[0].type.dtype);
}

/* Between integers a cast wraps round, as in NumPy. From a float it truncates and saturates. */
static anekit_status cast_eval(ak_call *call)
{
    const ak_tensor *x = call->args[X];
    ak_tensor *result = &call->results[0];
    if (!(AK_DTYPE(x->type.dtype) & AK_INTS) || !(AK_DTYPE(result->type.dtype) & AK_INTS))
        return ak_eval_copy(call);
    for (size_t i = 0, count = ak_count(x); i < count; i++)
        ak_set_int(result, i, ak_get_int(x, i));
    return ANEKIT_OK;
}

AK_SCALAR_FUNCTION(abs_scalar, fabs(x))
AK_SCALAR_FUNCTION(acos_scalar, acos(x))
AK_SCALAR_FUNCTION(asin_scalar, asin(x))
AK_SCALAR_FUNCTION(atan_scalar, atan(x))
AK_SCALAR_FUNCTION(atanh_scalar, atanh(x))
AK_SCALAR_FUNCTION(cast_scalar, x)
AK_SCALAR_FUNCTION(ceil_scalar, ceil(x))
AK_SCALAR_FUNCTION(clip_scalar, ak_minimum(ak_maximum(x, y), z))
AK_SCALAR_FUNCTION(cos_scalar, cos(x))
AK_SCALAR_FUNCTION(cosh_scalar, cosh(x))
AK_SCALAR_FUNCTION(erf_scalar, erf(x))
AK_SCALAR_FUNCTION(exp_scalar, exp(x))
AK_SCALAR_FUNCTION(exp2_scalar, exp2(x))
AK_SCALAR_FUNCTION(floor_scalar, floor(x))
AK_SCALAR_FUNCTION(inverse_scalar, 1 / (x + y))
AK_SCALAR_FUNCTION(log_scalar, log(x + y))
AK_SCALAR_FUNCTION(logical_not_scalar, x == 0)
AK_SCALAR_FUNCTION(round_scalar, nearbyint(x)) /* ties to even */
AK_SCALAR_FUNCTION(rsqrt_scalar, 1 / sqrt(x + y))
AK_SCALAR_FUNCTION(sign_scalar, isnan(x) ? x : (x > 0) - (x < 0))
AK_SCALAR_FUNCTION(sin_scalar, sin(x))
AK_SCALAR_FUNCTION(sinh_scalar, sinh(x))
AK_SCALAR_FUNCTION(sqrt_scalar, sqrt(x))
AK_SCALAR_FUNCTION(square_scalar, (x * x))
AK_SCALAR_FUNCTION(tan_scalar, tan(x))
AK_SCALAR_FUNCTION(tanh_scalar, tanh(x))
AK_SCALAR_FUNCTION(threshold_scalar, ak_maximum(x, y))

static const ak_param of_floats[] = {{"x", AK_FLOATS}, {0}};
static const ak_param of_numbers[] = {{"x", AK_FLOATS | AK_INT32}, {0}};
static const ak_param of_bools[] = {{"x", AK_BOOL}, {0}};
static const ak_param cast_params[] = {{"x", AK_VALUES}, {"dtype", AK_STRING, AK_SETTING}, {0}};
static const ak_param clip_params[] = {
    {"x", AK_FLOATS}, {"alpha", AK_FLOATS, AK_SETTING}, {"beta", AK_FLOATS, AK_SETTING}, {0}};
static const ak_param inverse_params[] = {
    {"x", AK_FLOATS}, {"epsilon", AK_FLOATS, AK_SETTING, "1e-4"}, {0}};
static const ak_param log_params[] = {
    {"x", AK_FLOATS}, {"epsilon", AK_FLOATS, AK_SETTING, "1e-45"}, {0}};
static const ak_param rsqrt_params[] = {
    {"x", AK_FLOATS}, {"epsilon", AK_FLOATS, AK_SETTING, "1e-12"}, {0}};
static const ak_param threshold_params[] = {
    {"x", AK_FLOATS | AK_INT32}, {"alpha", AK_FLOATS | AK_INT32, AK_SETTING}, {0}};

const ak_op_def ak_ops_unary[] = {
    AK_UNARY_OP(abs, of_numbers),
    AK_UNARY_OP(acos, of_floats),
    AK_UNARY_OP(asin, of_floats),
    AK_UNARY_OP(atan, of_floats),
    AK_UNARY_OP(atanh, of_floats),
    {"cast", 0, AK_CLASS_UNARY, cast_params, cast_infer, cast_eval, cast_scalar,
     .grad = ak_grad_cast},
    AK_UNARY_OP_WITH(ceil, of_floats, ak_grad_zero),
    {"clip", 0, AK_CLASS_UNARY, clip_params, clip_infer, ak_unary_eval, clip_scalar,
     .grad = ak_grad_clip},
    AK_UNARY_OP(cos, of_floats),
    AK_UNARY_OP(cosh, of_floats),
    AK_UNARY_OP(erf, of_floats),
    AK_UNARY_OP(exp, of_floats),
    AK_UNARY_OP(exp2, of_numbers),
    AK_UNARY_OP_WITH(floor, of_floats, ak_grad_zero),
    AK_UNARY_OP(inverse, inverse_params),
    AK_UNARY_OP(log, log_params),
    AK_UNARY_OP_WITH(logical_not, of_bools, ak_grad_zero),
    AK_UNARY_OP_WITH(round, of_floats, ak_grad_zero),
    AK_UNARY_OP(rsqrt, rsqrt_params),
    AK_UNARY_OP_WITH(sign, of_numbers, ak_grad_zero),
    AK_UNARY_OP(sin, of_floats),
    AK_UNARY_OP(sinh, of_floats),
    AK_UNARY_OP(sqrt, of_floats),
    {"square", 0, AK_CLASS_UNARY, of_numbers, ak_unary_infer, square_eval, square_scalar,
     .grad = ak_grad_square},
    AK_UNARY_OP(tan, of_floats),
    AK_UNARY_OP(tanh, of_floats),
    AK_UNARY_OP(threshold, threshold_params),
    {0},
};
