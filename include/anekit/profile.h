/* Measuring the time of each op on `cpu`. A profile never changes, and refers to nothing else. */
#ifndef ANEKIT_PROFILE_H
#define ANEKIT_PROFILE_H

#include <anekit/device.h>

/* An op's time includes that of the ops fused into it, which are not listed. */
typedef struct anekit_op_time {
    const char *name;    /* of its result; "" for the copying of results to outputs */
    const char *op;      /* such as "conv"; "output" for that copying */
    const char *kernels; /* what ran, such as "copy+conv"; "eval" and "interpret" are slow paths */
    anekit_type type;    /* of its first result */
    uint32_t line;       /* 0 where the model has no lines */
    double ms;           /* the median over the runs; in a loop, all turns together */
    double flops;        /* of one turn of a product, convolution or the like; else 0 */
} anekit_op_time;

typedef struct anekit_profile {
    double ms;                        /* the sum over the ops */
    const anekit_op_time *const *ops; /* in the order that they run */
    size_t op_count;
} anekit_profile;

typedef struct anekit_profile_options {
    size_t size;
    size_t runs; /* 0: one */
} anekit_profile_options;

/* Runs the request as anekit_request_run does, so its outputs and states change. A device other
 * than `cpu` gives ANEKIT_ERROR_UNSUPPORTED and runs nothing; see anekit/estimate.h. */
ANEKIT_API anekit_status anekit_request_profile(anekit_request *request,
                                                const anekit_profile_options *options,
                                                anekit_profile **out, anekit_diags *diags);
ANEKIT_API void anekit_profile_destroy(anekit_profile *profile);

#endif
