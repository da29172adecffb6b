/* The gradient rules that op descriptors name. A rule is called only if the op's result has a
 * gradient and some argument wants one, and every shape is known. */
#ifndef AK_OPS_GRAD_RULES_H
#define AK_OPS_GRAD_RULES_H

#include "ir/op_def.h"

typedef void ak_grad_rule(ak_grad *g);

/* For an op whose result is flat in its arguments wherever it is continuous. */
ak_grad_rule ak_grad_zero;

/* unary.c */
ak_grad_rule ak_grad_abs, ak_grad_acos, ak_grad_asin, ak_grad_atan, ak_grad_atanh, ak_grad_cast,
    ak_grad_clip, ak_grad_cos, ak_grad_cosh, ak_grad_erf, ak_grad_exp, ak_grad_exp2,
    ak_grad_inverse, ak_grad_rsqrt, ak_grad_sin, ak_grad_sinh, ak_grad_sqrt, ak_grad_square,
    ak_grad_tan, ak_grad_tanh, ak_grad_threshold, ak_grad_clamped_relu, ak_grad_elu, ak_grad_gelu,
    ak_grad_leaky_relu, ak_grad_linear_activation, ak_grad_relu, ak_grad_relu6, ak_grad_scaled_tanh,
    ak_grad_sigmoid, ak_grad_sigmoid_hard, ak_grad_silu, ak_grad_softplus, ak_grad_softsign,
    ak_grad_thresholded_relu, ak_grad_prelu, ak_grad_softmax, ak_grad_log;

/* binary.c */
ak_grad_rule ak_grad_add, ak_grad_sub, ak_grad_mul, ak_grad_real_div, ak_grad_mod, ak_grad_pow,
    ak_grad_maximum, ak_grad_minimum, ak_grad_select;

/* reduce.c */
ak_grad_rule ak_grad_reduce_sum, ak_grad_reduce_mean, ak_grad_reduce_sum_square,
    ak_grad_reduce_l1_norm, ak_grad_reduce_l2_norm, ak_grad_reduce_log_sum,
    ak_grad_reduce_log_sum_exp, ak_grad_reduce_extreme, ak_grad_reduce_prod, ak_grad_cumsum;

/* norm.c */
ak_grad_rule ak_grad_norm, ak_grad_batch_norm;

/* matmul.c */
ak_grad_rule ak_grad_matmul, ak_grad_linear, ak_grad_einsum, ak_grad_attention;

/* window.c */
ak_grad_rule ak_grad_conv, ak_grad_conv_transpose, ak_grad_avg_pool, ak_grad_l2_pool,
    ak_grad_max_pool;

/* move.c */
ak_grad_rule ak_grad_view, ak_grad_same_op, ak_grad_transpose, ak_grad_shuffle, ak_grad_concat,
    ak_grad_split, ak_grad_slice, ak_grad_slice_update, ak_grad_crop, ak_grad_pad, ak_grad_tile;

/* sample.c */
ak_grad_rule ak_grad_gather, ak_grad_gather_along_axis, ak_grad_gather_nd, ak_grad_resize;

#endif
