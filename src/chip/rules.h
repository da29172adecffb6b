/* The one table of rules, and of which ops each chip has. The checker, the legalizer, `sim` and
 * docs/rules.md all read it. */
#ifndef AK_CHIP_RULES_H
#define AK_CHIP_RULES_H

#include "base/arena.h"
#include "chip/chip.h"

/* A rule's value is its number in the manual. */
typedef enum ak_rule_id {
    AK_RULE_NONE,
    AK_RULE_OP_UNSUPPORTED,
    AK_RULE_EXPLICIT_PARAMS,
    AK_RULE_NAMED_PARAMS,
    AK_RULE_DEAD_OUTPUT,
    AK_RULE_EMPTY_PROGRAM,
    AK_RULE_STATIC_SHAPE,
    AK_RULE_RANK_LIMIT,
    AK_RULE_EXTENT_LIMIT,
    AK_RULE_DTYPE,
    AK_RULE_FP32_IO,
    AK_RULE_BLOB_HEADER,
    AK_RULE_CONV_BIAS,
    AK_RULE_CONV_KERNEL,
    AK_RULE_CONV_GROUPS,
    AK_RULE_CONV_WIDE_INPUT,
    AK_RULE_CONV_DYNAMIC_WEIGHT,
    AK_RULE_MATMUL_RANK,
    AK_RULE_PAD_AXES,
    AK_RULE_ARG_AXIS,
    AK_RULE_GATHER,
    AK_RULE_STATE_OPS,
    AK_RULE_SQUARE_FUSION,
    AK_RULE_REDUCE_TIMES_ZERO,
    AK_RULE_SQRT_FUSION,
    AK_RULE_SOFTMAX_CHANNEL,
    AK_RULE_PROGRAM_SIZE,
    AK_RULE_ROW_STRIDE,
    AK_RULE_IO_ORDER,
    AK_RULE_IO_UNIFORM_SIZE,
    AK_RULE_PROGRAM_COUNT,
    AK_RULE_WEIGHTS_BAKED,
    AK_RULE_SDPA_MASK,
    AK_RULE_SDPA_LONG,
    AK_RULE_MAC_SATURATION,
    AK_RULE_MAC_UNDERFLOW,
    AK_RULE_SLICE_WIDTH_SATURATION,
    AK_RULE_WIDTH_GATHER,
    AK_RULE_TRANSPOSE_MATMUL_INF,
    AK_RULE_ROUND_SCALE_DROPPED,
    AK_RULE_ROUND_LARGE,
    AK_RULE_SOFTPLUS_COLLAPSE,
    AK_RULE_EXP_OVERFLOW,
    AK_RULE_SQUARE_OVERFLOW,
    AK_RULE_NAN_LOST,
    AK_RULE_TRIG_ACCURACY,
    AK_RULE_DISPATCH_BOUND,
    AK_RULE_WORKING_SET,
    AK_RULE_NARROW_WIDTH,
    AK_RULE_ATTENTION_TILE,
    AK_RULE_COMPILE_BLOWUP,
    AK_RULE_COMPILE_BACKOFF,
    AK_RULE_MASK_INFINITE,
    AK_RULE_LOGSUMEXP_OVERFLOW,
    AK_RULE_LOG_OF_SOFTMAX,
    AK_RULE_FP16_OVERFLOW,
    AK_RULE_END,
} ak_rule_id;

typedef enum ak_effect {
    AK_EFFECT_COMPILE, /* the compile fails; Core ML runs the op on the CPU instead */
    AK_EFFECT_RUN,     /* the evaluation fails */
    AK_EFFECT_WRONG,   /* silently wrong values */
    AK_EFFECT_SLOW,
} ak_effect;

typedef enum ak_strength {
    AK_MEASURED,  /* a source saw it on silicon */
    AK_PREDICTED, /* a source read it from the compiler's tables */
    AK_INFERRED,  /* our inference from published data */
    AK_DISPUTED,  /* sources conflict */
} ak_strength;

/* Who looks after a rule. */
typedef enum ak_keeper {
    AK_KEPT_BY_CHECKER,
    AK_KEPT_BY_READER,  /* such a program does not load */
    AK_KEPT_BY_RUNTIME, /* it is about buffers or the process, not about the program */
    AK_KEPT_BY_NOBODY,  /* MIL cannot express it */
} ak_keeper;

typedef struct ak_rule {
    const char *id; /* such as "mac-saturation" */
    ak_effect effect;
    unsigned chips;     /* generations on which it holds */
    unsigned suspected; /* others, on which nobody has tested it: a note, and `sim` is right */
    unsigned ran;       /* of a disputed rule: those on which someone ran that form */
    unsigned routes;
    ak_strength strength;
    ak_keeper keeper;
    const char *trigger;
    const char *rewrite;
    const char *evidence; /* where it was seen, and by whom */
} ak_rule;

const ak_rule *ak_rule_get(ak_rule_id rule);
/* In any letter case. AK_RULE_NONE for an unknown id. */
ak_rule_id ak_rule_find(const char *id, size_t length);
/* Whether the rule holds there. False where it is only suspected. */
bool ak_rule_applies(ak_rule_id rule, ak_target target);
/* Whether it holds or is suspected there. */
bool ak_rule_may_apply(ak_rule_id rule, ak_target target);

const char *ak_effect_name(ak_effect effect);
/* Such as "measured on M5 (source)". NULL without memory. */
char *ak_rule_evidence(ak_arena *arena, const ak_rule *rule);

/* Where the numerical rules begin. */
#define AK_MAC_LIMIT 32768.0    /* a running sum this large is infinite */
#define AK_MAC_NOISE 4.4e-6     /* times the root of the number of terms: the absolute error */
#define AK_MAC_NOISE_SHARE 1e-3 /* of the output's RMS, above which that error is a fault */
#define AK_SLICE_LIMIT 4094.0   /* the largest magnitude that survives an offset in W */
#define AK_ROUND_LIMIT 1024.0   /* `round` is off by one from here */
#define AK_SOFTPLUS_LIMIT 10.0  /* the largest safe input */
#define AK_EXP_LIMIT 11.09      /* `exp` overflows above this */
#define AK_SQUARE_LIMIT 256.0   /* its square overflows */
#define AK_LOG_OF_ZERO (-45440.0)
#define AK_MAX_ARG_AXIS 2048      /* of argmax and argmin on M1 */
#define AK_SAFE_CONV_INPUTS 16384 /* input channels, to split a wider conv at */

typedef enum ak_support {
    AK_SUPPORT_UNKNOWN,    /* no usable evidence */
    AK_SUPPORT_NATIVE,     /* compiles and runs */
    AK_SUPPORT_DECOMPOSED, /* accepted, but lowered to something else */
    AK_SUPPORT_REJECTED,
} ak_support;

/* What the direct routes make of one MIL op. */
typedef struct ak_op_support {
    const char *op;
    ak_support on[AK_GENERATION_COUNT];
    unsigned measured; /* generations on which someone tried it; the others are predicted */
    bool disputed;
    const char *rewrite; /* or NULL */
    const char *remark;  /* or NULL */
} ak_op_support;

/* Never NULL: an op without a row is unknown on every chip. */
const ak_op_support *ak_op_support_find(const char *op);
/* Sorted by name. NULL past the end. */
const ak_op_support *ak_op_support_at(size_t index);
const char *ak_support_name(ak_support support);

#endif
