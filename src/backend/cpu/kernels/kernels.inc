/* Included by kernels_<isa>.c, after its vector header. */
#include "backend/cpu/kernels/kernels.h"

/* Each builds on those before it. */
#include "backend/cpu/kernels/lanes.inc"

#include "backend/cpu/kernels/convert.inc"

#include "backend/cpu/kernels/copy.inc"
#include "backend/cpu/kernels/filter.inc"
#include "backend/cpu/kernels/program.inc"
#include "backend/cpu/kernels/reduce.inc"

#include "backend/cpu/kernels/attention.inc"

const ak_kernels AK_ISA(ak_kernels) = {
    .program = run_program,
    .lanes = lanes,
    .copy = copy_tile,
    .reducers = reducers,
    .normalize = normalize,
    .pool = pool,
    .filter = filter_row,
    .summarize_mask = summarize_mask,
    .attend = attend,
};
