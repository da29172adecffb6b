/* Seeded products, convolutions and row operations, which show how a device rounds. */
#include "exam.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS = 64,
    TERMS = 512,
    INPUT_SEED = 1,
    WEIGHT_SEED = 2,
};

/* Two devices that each round once to fp16 differ by one unit in the last place at most. */
#define CPU_TOLERANCE 1e-3
/* Twice the worst that was published for the chip's tables and sums (docs/simulation.md). */
#define UNKNOWN_SILICON 1.2e-2
/* ANEForge, bench/results at 14105bf: the error of a product of 512 terms, on M1 to M5. */
#define PUBLISHED_ERROR 0.00257800397023792
/* Our inputs are another draw than theirs. Plain fp16 rounding gives a seventh of that error. */
#define SAMPLING_TOLERANCE 0.02

typedef struct workload {
    const char *name, *op;
    anekit_type x, weight;
    double tolerance; /* of the chip against sim; 0 where silicon has shown sim to be exact */
    bool weight_is_input;
} workload;

#define MATRIX(rows, columns)                                                                      \
    {                                                                                              \
        ANEKIT_FP16, 2,                                                                            \
        {                                                                                          \
            rows, columns                                                                          \
        }                                                                                          \
    }
#define IMAGES(n, c, h, w)                                                                         \
    {                                                                                              \
        ANEKIT_FP16, 4,                                                                            \
        {                                                                                          \
            n, c, h, w                                                                             \
        }                                                                                          \
    }

static const workload workloads[] = {
    {"matmul, baked weights", "matmul", MATRIX(ROWS, TERMS), MATRIX(TERMS, TERMS)},
    {"matmul of two inputs", "matmul", MATRIX(37, 200), MATRIX(75, 200), UNKNOWN_SILICON, true},
    {"conv 1x1", "conv", IMAGES(1, 128, 1, 72), IMAGES(96, 128, 1, 1), UNKNOWN_SILICON},
    {"conv 3x3", "conv", IMAGES(1, 64, 16, 24), IMAGES(64, 64, 3, 3)},
    {"relu", "relu", MATRIX(8, 4096)},
    {"gelu", "gelu", MATRIX(8, 4096), .tolerance = UNKNOWN_SILICON},
    {"sigmoid", "sigmoid", MATRIX(8, 4096), .tolerance = UNKNOWN_SILICON},
    {"tanh", "tanh", MATRIX(8, 4096), .tolerance = UNKNOWN_SILICON},
    {"softmax", "softmax", MATRIX(8, 4096), .tolerance = UNKNOWN_SILICON},
    {"reduce_sum", "reduce_sum", MATRIX(64, 4096), .tolerance = UNKNOWN_SILICON},
};

/* Scaled as in the published recipes. A product's operands are small, where the chip is noisy. */
static void draw(exam *e, const workload *w, exam_values operands[2])
{
    size_t count = w->weight.rank ? anekit_type_count(&w->weight) : 0;
    double terms = count ? (double)count / (double)w->weight.dims[0] : 1;
    bool is_matmul = strcmp(w->op, "matmul") == 0;
    operands[0] =
        exam_normal(e, anekit_type_count(&w->x), is_matmul ? 1 / sqrt(terms) : 1, INPUT_SEED);
    operands[1] = exam_normal(e, count, sqrt((is_matmul ? 1 : 2) / terms), WEIGHT_SEED);
}

static exam_values compute(exam *e, anekit_device *device, const workload *w,
                           const exam_values operands[2])
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = anekit_builder_input(b, "x", &w->x), *y;
    if (w->weight.rank == 0) {
        y = exam_unary(b, w->op, x);
    } else {
        anekit_value *weight = w->weight_is_input ? anekit_builder_input(b, "w", &w->weight)
                                                  : exam_constant(e, b, w->weight, operands[1]);
        y = w->weight.rank == 2 ? exam_matmul(b, x, weight, true)
                                : exam_conv(b, x, weight, w->weight.dims[3] / 2);
    }
    anekit_builder_output(b, "y", y);
    return exam_evaluate(e, exam_compile(e, device, exam_finish(e, b)), operands);
}

static void compare(exam *e, const workload *w, anekit_device *device, anekit_device *reference,
                    double tolerance)
{
    exam_values operands[2];
    draw(e, w, operands);
    exam_values wanted = compute(e, reference, w, operands);
    if (wanted.data)
        exam_agree(e, compute(e, device, w, operands), wanted, anekit_device_name(reference),
                   tolerance);
}

static void compare_engine(exam *e, const void *item)
{
    const workload *w = item;
    exam_step(e, "%s", w->name);
    /* The M5 is known to convolve in some other way than sim. */
    bool is_unknown = w->weight.rank == 4 && strcmp(e->chip->generation, "m5") == 0;
    compare(e, w, e->engine, e->sim, is_unknown ? UNKNOWN_SILICON : w->tolerance);
}

void exam_fingerprints(exam *e)
{
    if (!exam_open(e))
        return;
    EXAM_EACH(e, workloads, compare_engine);
    exam_summary(e, "%zu seeded products, convolutions and row operations agree with %s",
                 CLI_COUNT(workloads), anekit_device_name(e->sim));
}

void exam_sim_fingerprint(exam *e)
{
    exam_step(e, "error norm of a product");
    exam_values operands[2], exact = exam_zeros(e, (size_t)ROWS * TERMS);
    draw(e, &workloads[0], operands);
    for (size_t i = 0; i < exact.count; i++) {
        const float *x = operands[0].data + i / TERMS * TERMS;
        const float *weight = operands[1].data + i % TERMS * TERMS;
        double sum = 0;
        for (size_t k = 0; k < TERMS; k++)
            sum += (double)x[k] * weight[k];
        exact.data[i] = (float)sum;
    }
    exam_values found = compute(e, exam_device(e, "sim:m4"), &workloads[0], operands);
    if (!found.data)
        return;
    double error = exam_compare(found, exact).error;
    if (fabs(error / PUBLISHED_ERROR - 1) <= SAMPLING_TOLERANCE)
        exam_note(e, "%.6f, where silicon gave %.6f", error, PUBLISHED_ERROR);
    else
        exam_fault(e, "it is %.6f, where silicon gave %.6f", error, PUBLISHED_ERROR);
}

static void compare_cpu(exam *e, const void *item)
{
    const workload *w = item;
    exam_step(e, "%s", w->name);
    anekit_device *cpu = exam_device(e, "cpu");
    if (cpu)
        compare(e, w, cpu, exam_device(e, "ref"), CPU_TOLERANCE);
}

void exam_cpu(exam *e)
{
    exam_step(e, "open");
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): this process has no other thread yet. */
    if (setenv("ANEKIT_ISA", e->variant, 1) != 0) {
        exam_fault(e, "cannot set ANEKIT_ISA");
        return;
    }
    anekit_device *device;
    anekit_status status = anekit_device_open("cpu", NULL, &device, NULL);
    anekit_device_destroy(device);
    if (status == ANEKIT_ERROR_UNSUPPORTED) {
        exam_skip(e, cli_format(e->cli, "this CPU has no %s", e->variant));
        return;
    }
    EXAM_EACH(e, workloads, compare_cpu);
    exam_summary(e, "%zu seeded products, convolutions and row operations agree with ref",
                 CLI_COUNT(workloads));
}
