/* Activation functions. */
#include "ops/elementwise.h"
#include "ops/registry.h"
#include "ops/walk.h"

enum {
    X,
    ALPHA,
    BETA
};

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
    return log1p(exp(-fabs(x))) + ak_maximum(x, 0);
}

static double gelu(double x, ak_gelu_mode mode)
{
    if (mode == AK_GELU_TANH) /* (1 + tanh(a)) / 2, without the cancellation below zero */
        return x * logistic(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
    if (mode == AK_GELU_SIGMOID)
        return x * logistic(1.702 * x);
    return 0.5 * x * erfc(-x * M_SQRT1_2);
}

AK_SCALAR_FUNCTION(clamped_relu_scalar, ak_minimum(x < 0 ? y * x : x, z))
AK_SCALAR_FUNCTION(elu_scalar, x < 0 ? y * expm1(x) : x)
AK_SCALAR_FUNCTION(gelu_scalar, gelu(x, (ak_gelu_mode)y))
AK_SCALAR_FUNCTION(leaky_relu_scalar, x < 0 ? y * x : x)
AK_SCALAR_FUNCTION(linear_activation_scalar, (y * x) + z)
AK_SCALAR_FUNCTION(relu_scalar, ak_maximum(x, 0))
AK_SCALAR_FUNCTION(relu6_scalar, ak_minimum(ak_maximum(x, 0), 6))
AK_SCALAR_FUNCTION(scaled_tanh_scalar, (y * tanh(z * x)))
AK_SCALAR_FUNCTION(sigmoid_scalar, logistic(x))
AK_SCALAR_FUNCTION(sigmoid_hard_scalar, ak_minimum(ak_maximum(y *x + z, 0), 1))
AK_SCALAR_FUNCTION(silu_scalar, (x * logistic(x)))
AK_SCALAR_FUNCTION(softplus_scalar, softplus(x))
AK_SCALAR_FUNCTION(softplus_parametric_scalar, (y * softplus(z * x)))
AK_SCALAR_FUNCTION(softsign_scalar, x / (1 + fabs(x)))
AK_SCALAR_FUNCTION(thresholded_relu_scalar, x < y ? 0 : x)

/* prelu and softplus_parametric: alpha and beta have one value for each channel, on axis 1. */
static anekit_status per_channel_infer(ak_call *call)
{
    AK_TRY(ak_require_rank(call, X, 2, ANEKIT_MAX_RANK));
    anekit_type channels = {.rank = 1, .dims = {call->args[X]->type.dims[1]}};
    for (int param = ALPHA; call->def->params[param].name; param++)
        AK_TRY(ak_require_shape(call, param, &channels));
    return ak_infer_like_input(call);
}

static anekit_status per_channel_eval(ak_call *call)
{
    const ak_tensor *x = call->args[X];
    const ak_tensor *betas = call->def->params[BETA].name ? call->args[BETA] : NULL;
    ak_lanes lanes = ak_lanes_of(&x->type, 1);
    for (size_t plane = 0; plane < lanes.outer * lanes.length; plane++) {
        double alpha = ak_get(call->args[ALPHA], plane % lanes.length);
        double beta = betas ? ak_get(betas, plane % lanes.length) : 0;
        for (size_t i = plane * lanes.inner; i < (plane + 1) * lanes.inner; i++)
            ak_set(&call->results[0], i, call->def->scalar(ak_get(x, i), alpha, beta));
    }
    return ANEKIT_OK;
}

static anekit_status softmax_infer(ak_call *call)
{
    int axis = 0;
    AK_TRY(ak_axis_argument(call, 1, &axis));
    return ak_infer_like_input(call);
}

static anekit_status softmax_eval(ak_call *call)
{
    const ak_tensor *x = call->args[X];
    int axis = 0;
    AK_TRY(ak_axis_argument(call, 1, &axis));
    ak_lanes lanes = ak_lanes_of(&x->type, axis);
    double *values = ak_call_scratch(call, lanes.length, sizeof *values);
    if (!values)
        return ANEKIT_ERROR_MEMORY;
    for (size_t lane = 0; lane < lanes.outer * lanes.inner; lane++) {
        size_t first = ak_lane_at(&lanes, lane, 0);
        double greatest = -INFINITY;
        double sum = 0;
        for (size_t i = 0; i < lanes.length; i++) {
            values[i] = ak_get(x, first + i * lanes.inner);
            greatest = ak_maximum(greatest, values[i]);
        }
        for (size_t i = 0; i < lanes.length; i++) {
            values[i] = exp(values[i] - greatest);
            sum += values[i];
        }
        for (size_t i = 0; i < lanes.length; i++)
            ak_set(&call->results[0], first + i * lanes.inner, values[i] / sum);
    }
    return ANEKIT_OK;
}

static const ak_param plain[] = {{"x", AK_FLOATS}, {0}};
static const ak_param with_alpha[] = {{"x", AK_FLOATS}, {"alpha", AK_FLOATS, AK_SETTING}, {0}};
static const ak_param with_alpha_beta[] = {
    {"x", AK_FLOATS}, {"alpha", AK_FLOATS, AK_SETTING}, {"beta", AK_FLOATS, AK_SETTING}, {0}};
static const ak_param gelu_params[] = {
    {"x", AK_FLOATS}, {"mode", AK_STRING, AK_SETTING, "EXACT"}, {0}};
static const ak_param prelu_params[] = {{"x", AK_FLOATS}, {"alpha", AK_FLOATS, AK_CONST}, {0}};
static const ak_param softplus_parametric_params[] = {
    {"x", AK_FLOATS}, {"alpha", AK_FLOATS, AK_CONST}, {"beta", AK_FLOATS, AK_CONST}, {0}};
static const ak_param softmax_params[] = {
    {"x", AK_FLOATS}, {"axis", AK_INT32, AK_SETTING, "-1"}, {0}};

const ak_op_def ak_ops_activation[] = {
    AK_UNARY_OP(clamped_relu, with_alpha_beta),
    AK_UNARY_OP(elu, with_alpha),
    AK_UNARY_OP(gelu, gelu_params),
    AK_UNARY_OP(leaky_relu, with_alpha),
    AK_UNARY_OP(linear_activation, with_alpha_beta),
    {"prelu", 0, AK_CLASS_OTHER, prelu_params, per_channel_infer, per_channel_eval,
     leaky_relu_scalar, .grad = ak_grad_prelu},
    AK_UNARY_OP(relu, plain),
    AK_UNARY_OP(relu6, plain),
    AK_UNARY_OP(scaled_tanh, with_alpha_beta),
    AK_UNARY_OP(sigmoid, plain),
    AK_UNARY_OP(sigmoid_hard, with_alpha_beta),
    AK_UNARY_OP(silu, plain),
    {"softmax", 0, AK_CLASS_OTHER, softmax_params, softmax_infer, softmax_eval,
     .grad = ak_grad_softmax},
    AK_UNARY_OP(softplus, plain),
    {"softplus_parametric", 0, AK_CLASS_OTHER, softplus_parametric_params, per_channel_infer,
     per_channel_eval, softplus_parametric_scalar},
    AK_UNARY_OP(softsign, plain),
    AK_UNARY_OP(thresholded_relu, with_alpha),
    {0},
};
