/* Passes that every device uses. Each returns a new module that holds one function. */
#ifndef AK_PASSES_PASSES_H
#define AK_PASSES_PASSES_H

#include "ir/ir.h"

#include <anekit/device.h>

/* Fixes each flexible input to its given or default shape, which must be one that the model
 * accepts, and carries the dimensions through. Only sizes that depend on data stay unknown. */
anekit_status ak_specialize(const ak_func *func, const anekit_shape *shapes, size_t shape_count,
                            ak_module **out, anekit_diags *diags);

/* Replaces ops on constants by their results, a `cond` on a constant by its block and a short loop
 * with a known count by its turns, then prunes. It leaves compressed weights as they are, and
 * results much larger than their arguments. */
anekit_status ak_fold(const ak_func *func, ak_module **out, anekit_diags *diags);

/* Removes the ops that no output or state depends on. */
anekit_status ak_prune(const ak_func *func, ak_module **out, anekit_diags *diags);

#endif
