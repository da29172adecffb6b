/* Cutting a function down to some of its ops. Each pass returns a module of one function. */
#ifndef AK_PASSES_SUBSET_H
#define AK_PASSES_SUBSET_H

#include "ir/ir.h"

/* Whether an op of the function's body does work at run time. The others only make constants. */
bool ak_op_is_work(const ak_op *op);

/* Keeps the given ops of the body, with the constants and inputs that they read. Values that cross
 * the cut become inputs and outputs. It fails where such a value must be a constant. */
anekit_status ak_subset(const ak_func *func, const ak_op *const *ops, size_t op_count,
                        ak_module **out, anekit_diags *diags);

/* Parts the weights from their files, so that saving writes only those in use. Without `keeps_data`
 * they become absent. */
anekit_status ak_detach_weights(const ak_func *func, bool keeps_data, ak_module **out,
                                anekit_diags *diags);

#endif
