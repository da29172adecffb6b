/* Predicting how long a program takes on a chip, on any machine and without weight files.
 *
 * Every figure is a prediction, from a physical model fitted to timings that others published
 * (docs/estimate.md). An estimate never changes, and does not refer to the module. */
#ifndef ANEKIT_ESTIMATE_H
#define ANEKIT_ESTIMATE_H

#include <anekit/chip.h>
#include <anekit/device.h>

typedef struct anekit_op_estimate {
    const char *name; /* of its result */
    const char *op;
    uint32_t line; /* 0 where the model has no lines */
    double ms;
    /* What takes longest: "compute" (multiply-accumulate), "vector" (other arithmetic), "weights"
     * or "activations" (memory traffic); or "none" for an op that costs nothing, as a fused one. */
    const char *bound;
    double flops;
    double mac_flops;    /* on the multipliers, counting int8 work at its fp16 equivalent */
    double vector_steps; /* elements times passes over them */
    double weight_bytes, activation_bytes; /* to and from main memory */
} anekit_op_estimate;

typedef struct anekit_estimate {
    const anekit_chip *chip;
    const anekit_chip *calibrated_on; /* the chip itself, or the nearest with published timings */
    double device_ms;                 /* one run on resident buffers: dispatch_ms plus every op */
    double dispatch_ms;
    double copy_ms; /* the extra for copying all ports from and to ordinary memory */
    double input_bytes, output_bytes;
    double flops;
    /* The model's relative error on timings that it was not fitted to. */
    double median_error, p90_error;
    bool has_loops; /* then each block that could not be unrolled is counted once */
    const anekit_op_estimate *const *ops; /* in program order, without constants */
    size_t op_count;
} anekit_estimate;

typedef struct anekit_estimate_options {
    size_t size;
    const char *function; /* NULL: the module's default */
    const anekit_shape *shapes;
    size_t shape_count;
} anekit_estimate_options;

/* It supposes that the chip runs every op as written; anekit_module_check says whether it would. */
ANEKIT_API anekit_status anekit_module_estimate(const anekit_module *module, const char *chip,
                                                const anekit_estimate_options *options,
                                                anekit_estimate **out, anekit_diags *diags);
ANEKIT_API void anekit_estimate_destroy(anekit_estimate *estimate);

#endif
