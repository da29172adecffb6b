/* The suites, and those of them that only vary a program's shape. */
#include "lab.h"

#include <anekit/queue.h>

#include <math.h>

#define MEGABYTE 1048576.0

/* A sweep's sizes rise, and end with 0. A quick run stops at `quick_most`. */
static bool is_wanted(const bench_lab *lab, size_t size, size_t quick_most)
{
    return size != 0 && (!lab->record->quick || size <= quick_most);
}

static anekit_status submit_and_wait(bench_trial *trial)
{
    anekit_diags *diags = trial->lab->cli->diags;
    anekit_status status = anekit_request_submit(trial->request, NULL, diags);
    return status == ANEKIT_OK ? anekit_request_wait(trial->request, ANEKIT_WAIT_FOREVER, diags)
                               : status;
}

static void dispatch_suite(bench_lab *lab)
{
    const bench_case tiny = {BENCH_RELU, 32, 1, 32, 1};
    bench_measure(lab, &tiny, "run", NAN, bench_run_once);
    bench_measure(lab, &tiny, "write, run and read", NAN, bench_run_with_copies);
    if (!lab->chip)
        bench_measure(lab, &tiny, "submit and wait", NAN, submit_and_wait);
}

static void matmul_suite(bench_lab *lab)
{
    static const size_t sizes[] = {64, 128, 256, 512, 1024, 2048, 4096, 0};
    for (const size_t *n = sizes; is_wanted(lab, *n, 1024); n++)
        bench_measure(lab, &(bench_case){BENCH_MATMUL, *n, 1, *n, 1}, "square", (double)*n,
                      bench_run_once);
}

static void conv_suite(bench_lab *lab)
{
    static const size_t sizes[] = {256, 512, 1024, 2048, 3072, 4096, 0};
    for (const size_t *c = sizes; is_wanted(lab, *c, 2048); c++) {
        bench_measure(lab, &(bench_case){BENCH_CONV, *c, 1, 64, 1}, "1x1 conv", (double)*c,
                      bench_run_once);
        bench_measure(lab, &(bench_case){BENCH_MATMUL, *c, 1, 64, 1}, "matmul", (double)*c,
                      bench_run_once);
    }
}

/* A matrix times one vector does next to no arithmetic, so it shows how fast weights arrive. A
 * chain of narrow layers shows whether what passes between them stays on the chip. A quick run
 * keeps the largest matrix, since a processor's cache holds a good part of the others. */
static void sram_suite(bench_lab *lab)
{
    static const size_t sizes[] = {256, 512, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 0};
    static const size_t heights[] = {16, 32, 64, 128, 192, 256, 512, 1024, 0};
    for (const size_t *n = sizes; *n; n++)
        bench_measure(lab, &(bench_case){BENCH_MATMUL, *n, 1, 1, 1}, "weights",
                      2 * (double)(*n * *n) / MEGABYTE, bench_run_once);
    for (const size_t *h = heights; is_wanted(lab, *h, 512); h++)
        bench_measure(lab, &(bench_case){BENCH_CONV, 32, *h, 256, lab->record->quick ? 16 : 32},
                      "activations", 2 * (double)(32 * *h * 256) / MEGABYTE, bench_run_once);
}

static void depth_suite(bench_lab *lab)
{
    static const size_t depths[] = {1, 2, 4, 8, 16, 32, 64, 128, 0};
    for (const size_t *depth = depths; is_wanted(lab, *depth, 32); depth++)
        bench_measure(lab, &(bench_case){BENCH_CONV, 512, 1, 64, *depth}, "512 channels",
                      (double)*depth, bench_run_once);
}

/* 100 and 500 are there to show what a count that fills no tile costs. */
static void channels_suite(bench_lab *lab)
{
    static const size_t counts[] = {32, 64, 100, 128, 256, 384, 500, 512, 768, 1024, 0};
    for (const size_t *c = counts; is_wanted(lab, *c, 512); c++)
        bench_measure(lab, &(bench_case){BENCH_CONV, *c, 16, 64, 8}, "8 layers", (double)*c,
                      bench_run_once);
}

bench_case bench_peak_case(const bench_lab *lab)
{
    bench_case spec = {BENCH_CONV, 512, 64, 64, lab->record->quick ? 32 : 128};
    double most_flops = lab->flops_per_ms * lab->call_limit_ms / 10;
    while (bench_case_flops(&spec) > most_flops && spec.depth > 4)
        spec.depth /= 2;
    while (bench_case_flops(&spec) > most_flops && spec.height > 1)
        spec.height /= 2;
    return spec;
}

static void peak_suite(bench_lab *lab)
{
    static const char *const names[] = {"fp16", "int8 weights", "int8 weights and activations"};
    bench_case spec = bench_peak_case(lab);
    for (size_t i = 0; i < CLI_COUNT(names); i++) {
        spec.precision = (bench_precision)i;
        bench_measure(lab, &spec, names[i], NAN, bench_run_once);
    }
}

const bench_suite bench_suites[] = {
    {"dispatch", "What does one call cost?", NULL, NULL, BENCH_MS, NULL, dispatch_suite},
    {"matmul", "How does speed scale with size?", "n", "size n of an n x n x n product",
     BENCH_GFLOPS, NULL, matmul_suite},
    {"conv", "Is a 1x1 convolution faster than the same matmul?", "channels", "channels",
     BENCH_GFLOPS, NULL, conv_suite},
    {"sram", "Where does the working set fall off the chip?", "MB", "MB in one operand",
     BENCH_GB_PER_S, NULL, sram_suite},
    {"depth", "How do chained layers fill the cores?", "layers", "layers", BENCH_GFLOPS, NULL,
     depth_suite},
    {"channels", "How do channel counts fill the cores?", "channels", "channels", BENCH_GFLOPS,
     NULL, channels_suite},
    {"peak", "How much faster is int8 than fp16?", NULL, NULL, BENCH_GFLOPS, NULL, peak_suite},
    {"queue", "What do more requests in flight gain?", "in flight", "requests in flight",
     BENCH_CALLS_PER_S, "the cost model knows nothing of requests that overlap", bench_queue_suite},
    {"compile", "How much does the cache save?", "layers", "layers", BENCH_MS,
     "the cost model does not predict Apple's compiler", bench_compile_suite},
    {"power", "How many watts does the engine draw?", NULL, NULL, BENCH_WATTS,
     "the cost model does not predict power", bench_power_suite},
    {"coreml", "What does Core ML add to a call?", "channels", "channels", BENCH_MS,
     "the cost model does not predict Core ML's overhead", bench_coreml_suite},
    {0},
};
