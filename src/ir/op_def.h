/* The op descriptor: the one place where an op is defined. */
#ifndef AK_IR_OP_DEF_H
#define AK_IR_OP_DEF_H

#include "base/arena.h"
#include "ir/tensor.h"

#define AK_MAX_PARAMS 24

/* An opset is the number in its name: 18 for ios18. */
#define AK_OPSET_FIRST 15
#define AK_OPSET_DEFAULT 18
#define AK_OPSET_LAST 19

enum {
    AK_OPTIONAL = 1 << 0,  /* may be omitted; implied by a default */
    AK_VARIADIC = 1 << 1,  /* one value or more */
    AK_CONST = 1 << 2,     /* must not depend on an input; a weight, which may be absent */
    AK_KNOWN = 1 << 3,     /* must be a constant whose data `infer` can read */
    AK_SCALAR = 1 << 4,    /* exactly one element */
    AK_SAME = 1 << 5,      /* all parameters so marked have one dtype */
    AK_ATTRIBUTE = 1 << 6, /* written among the attributes, as const's `val` is */
};

typedef struct ak_param {
    const char *name;
    uint32_t dtypes; /* a set, such as AK_FLOATS */
    uint32_t flags;
    /* The value of an omitted scalar, as text: "-1", "1e-5", "false", "valid". Accessors return it,
     * and passes write it out. A default that depends on the rank is left to the op. */
    const char *fallback;
    int since;      /* the first opset with this parameter; 0: the op's */
    uint32_t kinds; /* a set of 1 << ak_kind; 0: tensors only */
} ak_param;

/* What passes and backends may assume about an op without knowing it by name. */
typedef enum ak_op_class {
    AK_CLASS_OTHER = 0,
    AK_CLASS_CONST,
    AK_CLASS_CONSTEXPR, /* a compressed weight: constant, but folding would widen it */
    AK_CLASS_UNARY,     /* element by element over parameter 0; `scalar` is set */
    AK_CLASS_BINARY,    /* the same over parameters 0 and 1, broadcast */
    AK_CLASS_VIEW,      /* parameter 0's elements in the same order, in another shape */
    AK_CLASS_MOVE,      /* only moves, repeats or drops the elements of parameter 0 */
    AK_CLASS_REDUCE,
    AK_CLASS_TYPE_ONLY, /* reads its arguments' types and never their data, as `shape` does */
    AK_CLASS_IMPURE,    /* random: never folded or merged */
    AK_CLASS_READ_STATE,
    AK_CLASS_WRITE_STATE, /* `eval` writes to the state argument's data */
    AK_CLASS_COND,        /* the interpreter runs the blocks of these two; there is no `eval` */
    AK_CLASS_LOOP,
} ak_op_class;

typedef struct ak_op ak_op;
typedef struct ak_op_def ak_op_def;
typedef struct ak_grad ak_grad;

/* One application of an op, as `infer` and `eval` see it. */
typedef struct ak_call {
    const ak_op *op;
    const ak_op_def *def;
    int opset;
    /* By parameter index: counts[i] tensors, or NULL where the parameter is omitted. */
    const ak_tensor *args[AK_MAX_PARAMS];
    size_t counts[AK_MAX_PARAMS];
    ak_tensor *results;
    size_t result_count;
    ak_arena *scratch; /* lasts for the call */
    anekit_diags *diags;
} ak_call;

struct ak_op_def {
    const char *name;
    int since; /* the first opset; 0: all. Of two descriptors with one name, the later wins. */
    ak_op_class op_class;
    const ak_param *params; /* ends with {0} */

    /* Checks the arguments, whose dtypes, kinds and flags are checked already, and sets each
     * result's type. It starts with one zeroed result; ak_call_set_result_count changes that.
     * Dimensions may be unknown, and only AK_KNOWN arguments are sure to have data. Where a size
     * depends on data that is absent, leave it unknown: `infer` runs again on the real tensors. */
    anekit_status (*infer)(ak_call *call);

    /* The reference: plain loops that compute in double and round once, to each result's dtype.
     * All shapes are known and have passed `infer`; results are allocated, not zeroed, and overlap
     * nothing. Any fp16 tensor may be given as fp32, so go by each tensor's own dtype. It is not
     * called when every result is empty. Whatever the data, it stays within bounds or fails. */
    anekit_status (*eval)(ak_call *call);

    /* For AK_CLASS_UNARY and AK_CLASS_BINARY: one element. In a unary op, y and z are parameters 1
     * and 2, where those are numbers; gelu's y is its mode. ak_unary_operands gives both. */
    double (*scalar)(double x, double y, double z);

    /* Optional: the cost in floating-point operations, where that is not one per element. */
    double (*flops)(const ak_call *call);

    const void *variant; /* for descriptors that share `infer` or `eval` */

    /* Optional: emits the gradients of the arguments that need one (ops/grad/rule.h). */
    void (*grad)(ak_grad *g);
};

/* Finds a descriptor, or NULL. src/ops provides the one implementation. */
typedef const ak_op_def *ak_op_lookup(const char *name, int opset);

size_t ak_param_count(const ak_op_def *def);
/* -1 where there is no such parameter. */
int ak_param_index(const ak_op_def *def, const char *name);

/* The default of a numeric or bool parameter; 0 where it has none. */
double ak_param_default(const ak_param *param);

/* Reports an error at the op, with its name before the message. */
void ak_call_report(const ak_call *call, const char *code, const char *format, ...) AK_PRINTF(3, 4);
#define ak_call_invalid(call, ...)                                                                 \
    (ak_call_report((call), "invalid-op", __VA_ARGS__), ANEKIT_ERROR_INVALID)
#define ak_call_run_error(call, ...)                                                               \
    (ak_call_report((call), "run-failed", __VA_ARGS__), ANEKIT_ERROR_RUN)

anekit_status ak_call_set_result_count(ak_call *call, size_t count);

/* Scalar arguments, which must have data. An omitted one gives its default, else 0 or "". */
double ak_call_float(const ak_call *call, int param);
int64_t ak_call_int(const ak_call *call, int param);
bool ak_call_bool(const ak_call *call, int param);
const char *ak_call_string(const ak_call *call, int param);

/* The position of a string argument, in any letter case, in `choices`, which ends with NULL. */
anekit_status ak_call_choice(const ak_call *call, int param, const char *const *choices, int *out);
/* An argument of exactly `count` integers or bools; each is `fallback` if it is omitted. */
anekit_status ak_call_ints(const ak_call *call, int param, int count, int64_t fallback,
                           int64_t *out);
/* Checks an axis that may count from the end, and makes it count from the start. */
anekit_status ak_call_axis(const ak_call *call, int64_t axis, int rank, int *out);
/* An argument of distinct axes, as a bit per axis; `fallback` if it is omitted. */
anekit_status ak_call_axes(const ak_call *call, int param, int rank, uint32_t fallback,
                           uint32_t *out);
/* Broadcasts `shape` with `other` as NumPy does, keeping its dtype. */
anekit_status ak_call_broadcast(const ak_call *call, anekit_type *shape, const anekit_type *other);

/* Zeroed scratch memory, and a tensor's elements in it. NULL after reporting a lack of memory. */
void *ak_call_scratch(const ak_call *call, size_t count, size_t size_bytes);
double *ak_call_doubles(const ak_call *call, const ak_tensor *tensor);

/* Runs `infer` and checks the results against the limits. */
anekit_status ak_call_infer(ak_call *call);
/* Runs `eval`, unless every result is empty. */
anekit_status ak_call_eval(ak_call *call);

#endif
