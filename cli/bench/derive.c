/* The figures that follow from a run's rows. docs/lab.md defines each. */
#include "record.h"

#include <math.h>
#include <string.h>

/* A knee is a lasting fall to this share of the best rate. */
#define KNEE_SHARE 0.75
/* Anything smaller may well come from a cache. */
#define LEAST_STREAM_BYTES 64e6
#define MOST_RATIOS 64

const char *bench_metric_unit(bench_metric metric)
{
    static const char *const units[] = {"ms", "GFLOP/s", "GB/s", "calls/s", "W"};
    return units[metric];
}

double bench_metric_value(bench_metric metric, const bench_row *row, double ms)
{
    switch (metric) {
    case BENCH_GFLOPS:
        return row->flops / ms / 1e6;
    case BENCH_GB_PER_S:
        return row->layer_bytes / ms / 1e6;
    case BENCH_CALLS_PER_S:
        return 1e3 / ms;
    case BENCH_WATTS:
        return row->watts;
    default:
        return ms;
    }
}

const char *bench_number(cli_context *cli, double value)
{
    if (!isfinite(value))
        return "-";
    if (fabs(value) < 1e-6 || fabs(value) >= 1e9)
        return cli_format(cli, "%.3g", value);
    return cli_format(cli, "%.*f", (int)fmax(0, 2 - floor(log10(fabs(value) * 1.0005))), value);
}

/* The series' next row after `previous`, which is NULL for the first. */
static const bench_row *next_row(const bench_record *record, const char *suite, const char *series,
                                 const bench_row *previous)
{
    for (size_t i = previous ? (size_t)(previous - record->rows) + 1 : 0; i < record->row_count;
         i++) {
        const bench_row *row = &record->rows[i];
        if (strcmp(row->suite, suite) == 0 && strcmp(row->series, series) == 0)
            return row;
    }
    return NULL;
}

static double first_ms(const bench_record *record, const char *suite, const char *series)
{
    const bench_row *row = next_row(record, suite, series, NULL);
    return row ? row->ms : NAN;
}

static double dispatch_floor_ms(const bench_record *record)
{
    return first_ms(record, "dispatch", "run");
}

static double best_gflops(const bench_record *record, const char *dtype)
{
    static const char *const suites[] = {"matmul", "conv", "depth", "channels", "peak"};
    double best = NAN;
    for (size_t i = 0; i < record->row_count; i++) {
        const bench_row *row = &record->rows[i];
        for (size_t s = 0; s < CLI_COUNT(suites); s++)
            if (strcmp(row->suite, suites[s]) == 0 && strcmp(row->dtype, dtype) == 0)
                best = fmax(best, bench_metric_value(BENCH_GFLOPS, row, row->ms));
    }
    return best;
}

double bench_peak_gflops(const bench_record *record)
{
    return best_gflops(record, "fp16");
}

static double peak_int8_gops(const bench_record *record)
{
    return best_gflops(record, "int8");
}

/* The slope from the smallest matrix to the largest, in which the cost of a call cancels. */
double bench_bandwidth_gb_s(const bench_record *record)
{
    const bench_row *first = next_row(record, "sram", "weights", NULL), *last = first;
    for (const bench_row *row = first; row; row = next_row(record, "sram", "weights", row))
        last = row;
    if (!first || last->ms <= first->ms || !(last->bytes - first->bytes >= LEAST_STREAM_BYTES))
        return NAN;
    return (last->bytes - first->bytes) / (last->ms - first->ms) / 1e6;
}

/* The last size that is still near the best rate, if a larger and slower one was tried. */
static double knee_mb(const bench_record *record, const char *series)
{
    double best = 0, knee = NAN;
    bool has_fallen = false;
    for (const bench_row *row = NULL; (row = next_row(record, "sram", series, row));) {
        /* A size has fallen only if its fast samples have too, which noise rarely does. */
        double fast_rate = bench_metric_value(BENCH_GB_PER_S, row, fmin(row->ms, row->p10_ms));
        best = fmax(best, bench_metric_value(BENCH_GB_PER_S, row, row->ms));
        has_fallen = fast_rate < KNEE_SHARE * best;
        knee = has_fallen ? knee : row->x;
    }
    return has_fallen ? knee : NAN;
}

static double weight_knee_mb(const bench_record *record)
{
    return knee_mb(record, "weights");
}

static double activation_knee_mb(const bench_record *record)
{
    return knee_mb(record, "activations");
}

/* The median, over the sizes that both have, of one series' time over the other's. */
static double time_ratio(const bench_record *record, const char *suite, const char *above,
                         const char *below)
{
    double ratios[MOST_RATIOS];
    size_t count = 0;
    for (const bench_row *a = NULL; (a = next_row(record, suite, above, a));)
        for (const bench_row *b = NULL; (b = next_row(record, suite, below, b));)
            if (a->x == b->x && count < MOST_RATIOS)
                ratios[count++] = a->ms / b->ms;
    return count ? cli_median(ratios, count) : NAN;
}

static double conv_speedup(const bench_record *record)
{
    return time_ratio(record, "conv", "matmul", "1x1 conv");
}

static double cache_speedup(const bench_record *record)
{
    return time_ratio(record, "compile", "cold", "cached");
}

static double coreml_overhead_ms(const bench_record *record)
{
    return first_ms(record, "coreml", "Core ML") - first_ms(record, "coreml", "direct");
}

static double tflops_per_watt(const bench_record *record)
{
    const bench_row *busy = next_row(record, "power", "busy", NULL);
    return busy && busy->watts > 0 ? busy->flops / busy->ms / 1e9 / busy->watts : NAN;
}

const bench_figure bench_figures[] = {
    {"dispatch_floor_ms", "Dispatch floor", "ms", dispatch_floor_ms},
    {"peak_gflops", "Peak, fp16", "GFLOP/s", bench_peak_gflops},
    {"peak_int8_gops", "Peak, int8", "GOP/s", peak_int8_gops},
    {"bandwidth_gb_s", "Bandwidth", "GB/s", bench_bandwidth_gb_s},
    {"weight_knee_mb", "Knee, weights", "MB", weight_knee_mb},
    {"activation_knee_mb", "Knee, activations", "MB", activation_knee_mb},
    {"conv_speedup", "1x1 conv over matmul", "x", conv_speedup},
    {"cache_speedup", "Cached over cold compile", "x", cache_speedup},
    {"tflops_per_watt", "Efficiency", "TFLOP/s per W", tflops_per_watt},
    {"coreml_overhead_ms", "Core ML overhead", "ms", coreml_overhead_ms},
    {0},
};

bool bench_any_has(const bench_figure *figure, const bench_record *records, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (isfinite(figure->derive(&records[i])))
            return true;
    return false;
}
