/* Cutting a program down to the few ops that still show a fault.
 *
 * Any thread may call these, and callbacks run on the calling thread. */
#ifndef ANEKIT_REDUCE_H
#define ANEKIT_REDUCE_H

#include <anekit/check.h>

/* Compiles as anekit_device_compile does, with the same status and diagnostics, but keeps no
 * program. If `sim` or `ane` refuses, *refused is the function that the chip's compiler was given:
 * rewritten for the chip, with fixed shapes and the source's line numbers. Compile that as written.
 * Otherwise *refused is NULL. The caller destroys it. */
ANEKIT_API anekit_status anekit_device_find_refused(anekit_device *device,
                                                    const anekit_module *module,
                                                    const anekit_compile_options *options,
                                                    anekit_module **refused, anekit_diags *diags);

typedef enum anekit_verdict {
    ANEKIT_VERDICT_PASSES = 0, /* or fails in another way */
    ANEKIT_VERDICT_FAILS = 1,
    ANEKIT_VERDICT_STOP = 2, /* end now, with the best so far */
} anekit_verdict;

/* Valid during the callback. Counts leave out constants, and an op with blocks counts once. */
typedef struct anekit_candidate {
    const anekit_module *module; /* of one function */
    size_t op_count;
    size_t best_op_count; /* of the smallest that has failed */
} anekit_candidate;

typedef anekit_verdict (*anekit_judge)(void *context, const anekit_candidate *candidate);

typedef struct anekit_reduce_options {
    size_t size;
    const char *function; /* NULL: the module's default. It is taken to fail, and is not tried. */
    /* 0: in the result, weights refer to a file that does not exist. Those are the constants from
     * weight files, but for scalars, and any other of over 16 elements that is not an index. */
    uint64_t keep_weights;
} anekit_reduce_options;

typedef struct anekit_reduction {
    const anekit_module *module;
    const anekit_place *const *ops; /* those left, with their lines in the source; no excerpts */
    size_t op_count;
    size_t original_op_count;
    bool is_complete; /* false: the judge stopped the search */
} anekit_reduction;

/* A candidate is a subset of the ops. What they read from the others becomes inputs, and what the
 * others read from them becomes outputs. The search takes a failure to cost far more than a pass:
 * for neighbouring ops, it needs about one failure and 64 passes for each factor of 32. */
ANEKIT_API anekit_status anekit_module_reduce(const anekit_module *module, anekit_judge judge,
                                              void *context, const anekit_reduce_options *options,
                                              anekit_reduction **out, anekit_diags *diags);
ANEKIT_API void anekit_reduction_destroy(anekit_reduction *reduction);

#endif
