/* Products and convolutions in fp32, many times as fast as the reference ops. Each sum is taken in
 * index order, so the same pass shows how far it swings on the way. */
#ifndef AK_CHIP_RUNNING_SUMS_H
#define AK_CHIP_RUNNING_SUMS_H

#include "ir/op_def.h"

/* As ak_call_eval. For a conv, linear, matmul or einsum it also raises *peak to the largest
 * magnitude of a running sum, without the bias. */
anekit_status ak_eval_with_running_sums(ak_call *call, double *peak);

#endif
