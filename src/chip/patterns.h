/* The forms that rules are about. The checker, the legalizer and `sim` recognise them here, so that
 * they agree. None knows a chip: ask ak_rule_applies. */
#ifndef AK_CHIP_PATTERNS_H
#define AK_CHIP_PATTERNS_H

#include "ir/ir.h"

/* The first value of a parameter that is not omitted. */
static inline const ak_value *ak_operand(const ak_op *op, int param)
{
    return op->args[param].values[0];
}

static inline bool ak_value_is_float(const ak_value *value)
{
    return anekit_dtype_is_float(value->tensor.type.dtype);
}

/* Whether the op's kind is among `names`, which are separated by single spaces. False for NULL. */
bool ak_op_among(const ak_op *op, const char *names);

/* Whether the op is computed while compiling, so that the chip never sees it. */
bool ak_op_folds(const ak_op *op);

/* The value that this one is, before reshapes and casts between floats. */
const ak_value *ak_value_source(const ak_value *value);

/* Whether the value is a constant of one element whose data is at hand. */
bool ak_value_scalar(const ak_value *value, double *out);

/* A multiply-accumulate: matmul, linear, einsum, conv or conv_transpose. */
typedef struct ak_mac {
    const ak_value *x, *weight;
    const ak_value *bias; /* or NULL */
    int64_t terms;        /* products in one sum, or ANEKIT_DIM_UNKNOWN */
    bool saturates;       /* false for a 1x1 conv with one input channel (mac-saturation) */
} ak_mac;
bool ak_match_mac(const ak_op *op, ak_mac *out);

/* slice-width-saturation: a slice, crop or split whose result number `result` starts above 0 on the
 * last axis. */
bool ak_match_width_offset(const ak_op *op, size_t result);

/* round-scale-dropped: a `mul` of a floor, ceil or round by a one-element constant other than 1.
 * Returns the parameter, 0 or 1, that comes out unscaled; else -1. */
int ak_match_dropped_scale(const ak_op *op);

/* reduce-times-zero: a `mul` of a reduction by a scalar 0. Returns the reduction's parameter, or
 * -1. */
int ak_match_reduce_times_zero(const ak_op *op);

/* sdpa-mask: attention with a mask, which the chip ignores. */
bool ak_match_masked_attention(const ak_op *op);

/* square-overflow: `square`, mul(x, x) or pow(x, 2). Returns x, or NULL. */
const ak_value *ak_match_square(const ak_op *op);

/* log-of-softmax: a `log` of a softmax, perhaps reshaped, moved or cast. Returns the softmax, or
 * NULL. */
const ak_op *ak_match_log_of_softmax(const ak_op *op);
/* The p of p + 1e-9 or clip(p, 1e-9, 1): a floor for a probability that fp16 rounds to 0. */
const ak_value *ak_match_lost_floor(const ak_op *op);

/* The axes over which a reduction, a softmax or a norm works, as a bit per axis of `x`. */
uint32_t ak_op_reduced_axes(const ak_op *op);
/* How many elements those axes hold, or ANEKIT_DIM_UNKNOWN. */
int64_t ak_op_reduced_count(const ak_op *op);

#endif
