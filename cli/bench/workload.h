/* The programs that the suites time, and what they must compute. */
#ifndef ANEKIT_CLI_BENCH_WORKLOAD_H
#define ANEKIT_CLI_BENCH_WORKLOAD_H

#include "record.h"

typedef enum bench_op {
    BENCH_CONV,   /* 1x1, on [1, channels, height, width] */
    BENCH_MATMUL, /* of [height * width, channels] and a constant */
    BENCH_RELU,   /* with the convolution's shape */
} bench_op;

typedef enum bench_precision {
    BENCH_FP16,
    BENCH_INT8_WEIGHTS,
    BENCH_INT8, /* also quantizes what passes between the layers */
} bench_precision;

/* `depth` layers from the fp16 input "x" to the output "y", each with its own square weight. */
typedef struct bench_case {
    bench_op op;
    size_t channels, height, width, depth;
    bench_precision precision;
    uint64_t seed;
} bench_case;

anekit_type bench_case_type(const bench_case *spec, anekit_dtype dtype);
double bench_case_flops(const bench_case *spec);
/* The row without its times. */
bench_row bench_case_row(cli_context *cli, const bench_case *spec, const char *series, double x);

anekit_status bench_case_build(const bench_case *spec, anekit_module **out, anekit_diags *diags);
/* Fills the input with values that fp16 holds exactly. */
void bench_case_input(const bench_case *spec, float *x);

/* The largest relative error among a few positions, against plain loops that use no part of the
 * library. It is infinite if any element is not finite, and NAN if memory runs out. */
double bench_case_error(const bench_case *spec, const float *x, const float *y);
/* What rounding can explain. A wrong answer has an error near 1. */
double bench_case_tolerance(const bench_case *spec);

#endif
