/* Strided, converting copies, and getting a value in the layout that a kernel wants. */
#ifndef AK_CPU_PLAN_COPY_H
#define AK_CPU_PLAN_COPY_H

#include "backend/cpu/plan/compiler.h"

/* Copies now, between views of one shape whose first elements are at the two addresses. The dtypes
 * are equal, or both are floats. */
void ak_copy_views(const ak_cpu *cpu, void *to_data, const ak_cpu_view *to, const void *from_data,
                   const ak_cpu_view *from);

/* The same as a step. */
void ak_emit_copy(ak_compiler *c, const ak_cpu_view *to, const ak_cpu_view *from);

/* Always a new buffer, dense in `order`. */
ak_cpu_view ak_duplicate(ak_compiler *c, const ak_cpu_view *view, anekit_dtype dtype,
                         const ak_order *order);

/* The view itself if it is dense in `order` and of that dtype, else such a copy. A constant is
 * copied once, now. */
ak_cpu_view ak_require(ak_compiler *c, const ak_cpu_view *view, anekit_dtype dtype,
                       const ak_order *order);
/* The same, and the value's next reader gets the same copy. */
ak_cpu_view ak_require_value(ak_compiler *c, const ak_value *value, anekit_dtype dtype,
                             const ak_order *order);

/* A view where the strides allow one, else a copy. */
ak_cpu_view ak_reshaped(ak_compiler *c, const ak_cpu_view *view, const anekit_type *shape);

/* Gives a copy to each value that looks at a state's memory and is needed by op `from_op` or later.
 * Call it before the state changes. */
void ak_detach_viewers(ak_compiler *c, ak_buffer *state, uint32_t from_op);

#endif
