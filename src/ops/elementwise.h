/* What the elementwise families share, and what a backend needs to call a descriptor's `scalar`.
 *
 * `scalar` is the op on real numbers; a bool is 0 or 1, and storing the value in the result's dtype
 * completes a cast. Integer results wrap round, so for them only `eval` is exact. */
#ifndef AK_OPS_ELEMENTWISE_H
#define AK_OPS_ELEMENTWISE_H

#include "ops/shapes.h"

#include <math.h>

typedef enum ak_gelu_mode {
    AK_GELU_EXACT,
    AK_GELU_TANH,
    AK_GELU_SIGMOID
} ak_gelu_mode;

/* The y and z of a unary op's `scalar`: alpha or epsilon, and beta. For gelu, y is its mode. */
anekit_status ak_unary_operands(const ak_call *call, double *y, double *z);

anekit_status ak_unary_infer(ak_call *call);
anekit_status ak_unary_eval(ak_call *call);

/* Unlike fmax and fmin, these pass a NaN on, as NumPy and PyTorch do. */
static inline double ak_maximum(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

static inline double ak_minimum(double a, double b)
{
    return a < b || isnan(a) ? a : b;
}

/* Defines a `scalar` function from an expression in x, y and z. */
#define AK_SCALAR_FUNCTION(function, expression)                                                   \
    static double function(double x, double y, double z)                                           \
    {                                                                                              \
        (void)y;                                                                                   \
        (void)z;                                                                                   \
        return expression;                                                                         \
    }

#define AK_UNARY_OP(op, parameters) AK_UNARY_OP_WITH(op, parameters, ak_grad_##op)
#define AK_UNARY_OP_WITH(op, parameters, rule)                                                     \
    {                                                                                              \
        .name = #op, .op_class = AK_CLASS_UNARY, .params = (parameters), .infer = ak_unary_infer,  \
        .eval = ak_unary_eval, .scalar = op##_scalar, .grad = (rule)                               \
    }

#endif
