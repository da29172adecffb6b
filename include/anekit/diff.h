/* Finding the first op that goes wrong on a device, by running a program as written there and in
 * fp32. docs/diff.md gives the method.
 *
 * Errors are relative, and infinite where only one side of an element is finite. */
#ifndef ANEKIT_DIFF_H
#define ANEKIT_DIFF_H

#include <anekit/check.h>

#define ANEKIT_DIFF_TOLERANCE 0.05

typedef struct anekit_diff_options {
    size_t size;
    /* May be NULL. Its `as_written` and samples are ignored. The route "coreml" implies the
     * fallback, for the ops that Core ML would leave on the CPU. */
    const anekit_compile_options *compile;
    double tolerance; /* for the outputs and states; 0: ANEKIT_DIFF_TOLERANCE */
} anekit_diff_options;

typedef struct anekit_diff_value {
    const char *name;
    const char *op;
    uint32_t line; /* 0 where the model has no lines */
    bool is_output;
    double error;     /* against the whole program in fp32 */
    double own_error; /* against this op alone in fp32, on the device's own inputs */
} anekit_diff_value;

/* An input of the op at fault, as the device had it. */
typedef struct anekit_diff_operand {
    const char *param;
    const char *name; /* NULL for a literal */
    /* Of an elementwise op, both are the one element behind the worst result. */
    double least, greatest;
} anekit_diff_operand;

typedef struct anekit_diff_fault {
    const char *file; /* NULL for a module that was built */
    const anekit_place *place;
    const char *message;
    const char *rule, *fix, *evidence; /* all NULL where no known rule explains it */
    double own_error;
    /* The worst element of the op's result. */
    const int64_t *index;
    size_t rank;
    double wanted, got;
    const anekit_diff_operand *const *operands;
    size_t operand_count;
} anekit_diff_fault;

/* It describes one sample: the first with an op at fault, else the one with the largest error. */
typedef struct anekit_diff_result {
    bool ok; /* the error is within the tolerance */
    double tolerance;
    size_t sample;
    double error;
    const char *worst_port;                 /* the output or state with that error; may be NULL */
    const anekit_diff_fault *first;         /* NULL where it is ok, and where no op is at fault */
    const char *explanation;                /* where it fails with no op at fault, why; else NULL */
    const anekit_diff_value *const *values; /* in program order */
    size_t value_count;
} anekit_diff_result;

/* It needs at least one sample, and each fixes the flexible shapes that `compile` leaves open.
 * Succeeds whatever it finds: look at the result, which refers to neither the module nor the
 * device. Notes on what fell back go to `diags`. */
ANEKIT_API anekit_status anekit_device_diff(anekit_device *device, const anekit_module *module,
                                            const anekit_sample *samples, size_t sample_count,
                                            const anekit_diff_options *options,
                                            anekit_diff_result **out, anekit_diags *diags);
ANEKIT_API void anekit_diff_result_destroy(anekit_diff_result *result);

#endif
