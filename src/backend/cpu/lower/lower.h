/* From ops to steps. */
#ifndef AK_CPU_LOWER_LOWER_H
#define AK_CPU_LOWER_LOWER_H

#include "backend/cpu/plan/copy.h"
#include "backend/cpu/plan/fuse.h"
#include "ops/pad.h"

/* Emits the steps of c->op and binds its results. Every argument and result is planned, and none is
 * empty. It may decline by returning false, which leaves the op to its descriptor's `eval`. */
typedef bool ak_lower_fn(ak_compiler *c, const ak_call *call, int variant);

typedef struct ak_lowering {
    const char *op;
    ak_lower_fn *lower;
    int variant;
} ak_lowering;

/* Each ends with {0}. */
extern const ak_lowering ak_elementwise_lowerings[], ak_movement_lowerings[], ak_slice_lowerings[],
    ak_gather_lowerings[], ak_product_lowerings[], ak_filter_lowerings[],
    ak_convolution_lowerings[], ak_reduction_lowerings[], ak_spatial_lowerings[],
    ak_recurrent_lowerings[], ak_attention_lowerings[], ak_sort_lowerings[], ak_scan_lowerings[],
    ak_shift_lowerings[], ak_warp_lowerings[];

void ak_lower_block(ak_compiler *c, const ak_block *block);

/* By class, for the ops that the tables do not name. */
ak_lower_fn ak_lower_view, ak_lower_scalar_function;
void ak_lower_read_state(ak_compiler *c);
void ak_lower_write_state(ak_compiler *c);
void ak_lower_cond(ak_compiler *c);
void ak_lower_loop(ak_compiler *c);

/* The two ways in which any op can run: `eval` on planned memory, and the interpreter. */
void ak_lower_to_eval(ak_compiler *c, const ak_call *call);
void ak_lower_to_interpreter(ak_compiler *c);

/* As ak_lower_to_eval, but with other code, for which argument 0 and the results are fp32. */
typedef anekit_status ak_float_eval_fn(ak_call *call, const ak_cpu *cpu);
void ak_lower_to_floats(ak_compiler *c, const ak_call *call, const char *name,
                        ak_float_eval_fn *eval);

/* The view itself, or a copy in a dtype that holds its values: from an integer to another or to a
 * float, or between floats. */
ak_cpu_view ak_cast(ak_compiler *c, const ak_cpu_view *view, anekit_dtype dtype);
/* An argument as dense, row-major fp32 or int32. */
ak_cpu_view ak_in_lanes(ak_compiler *c, int param);
/* The op's `axis`, counted from the start. */
int ak_op_axis(const ak_op *op, int rank);

/* The memory in which the op is to update its argument 0: that value's own, its state's, or else a
 * copy. */
ak_cpu_view ak_updatable(ak_compiler *c, bool needs_dense, bool needs_working_type);

/* A padded copy in the working type, dense in `order`. */
ak_cpu_view ak_padded(ak_compiler *c, const ak_cpu_view *x, const ak_pad *pad,
                      const ak_order *order);

/* Whether each argument from parameter `first` on is omitted or has data. */
bool ak_known_from(const ak_call *call, int first);

static inline const anekit_type *ak_result_type(const ak_compiler *c)
{
    return &c->op->results[0]->tensor.type;
}

static inline bool ak_is_float(const ak_tensor *tensor)
{
    return (AK_DTYPE(tensor->type.dtype) & AK_FLOATS) != 0;
}

/* The value behind one of a call's tensors, such as those that the ops' geometry points to. */
const ak_value *ak_value_of(const ak_call *call, const ak_tensor *tensor);
/* That value as dense, row-major floats. NULL gives a zeroed view. */
ak_cpu_view ak_dense_floats(ak_compiler *c, const ak_call *call, const ak_tensor *tensor);

#endif
