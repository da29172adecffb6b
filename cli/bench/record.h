/* What a run of `anekit bench` found. The terminal and the page show only this, so a saved run
 * looks like a fresh one. Its memory lasts until the command ends. */
#ifndef ANEKIT_CLI_BENCH_RECORD_H
#define ANEKIT_CLI_BENCH_RECORD_H

#include "../cli.h"

typedef enum bench_kind {
    BENCH_MEASURED,
    BENCH_PREDICTED,
    BENCH_DOUBLE, /* timed against the test double, which says nothing about hardware */
} bench_kind;

/* A figure that does not apply is NAN. */
typedef struct bench_row {
    const char *suite, *series, *shape;
    const char *dtype; /* of the arithmetic: "fp16" or "int8" */
    double x;          /* what the suite varies */
    double flops;
    double bytes;       /* weights, input and output: the least that must cross to memory */
    double layer_bytes; /* what the layers read and write in all */
    double ms, p10_ms, p90_ms;
    const double *samples_ms; /* per call, in the order taken */
    size_t sample_count, calls_per_sample;
    double error; /* of the output, relative to the reference */
    double watts;
    double compiles; /* calls of Apple's compiler over all samples */
} bench_row;

/* A suite or a row that has no figure. */
typedef struct bench_gap {
    const char *suite, *reason;
    const char *row; /* NULL for the whole suite */
    bool failed;
} bench_gap;

typedef struct bench_record {
    const char *file; /* NULL unless it was read from one */
    bench_kind kind;
    const char *version, *date, *device, *detail, *chip;
    const char *os, *os_build, *route; /* NULL where they do not apply */
    bool quick;
    bench_row *rows;
    size_t row_count;
    bench_gap *gaps;
    size_t gap_count;
} bench_record;

/* record.c */
void bench_add_row(cli_context *cli, bench_record *record, const bench_row *row);
void bench_add_gap(cli_context *cli, bench_record *record, const bench_gap *gap);
json_t *bench_record_json(const bench_record *record);
int bench_read_record(cli_context *cli, const char *path, bench_record *record);
/* "measured", "predicted" or "test double". */
const char *bench_kind_name(bench_kind kind);
/* A sentence on how far the figures can be trusted. */
const char *bench_kind_caveat(bench_kind kind);
/* Such as "sim:m4, predicted". */
const char *bench_record_label(cli_context *cli, const bench_record *record);
/* Such as "skipped: the reason". */
char *bench_gap_text(cli_context *cli, const bench_gap *gap);

/* derive.c */
typedef enum bench_metric {
    BENCH_MS,
    BENCH_GFLOPS,
    BENCH_GB_PER_S,
    BENCH_CALLS_PER_S,
    BENCH_WATTS,
} bench_metric;

const char *bench_metric_unit(bench_metric metric);
/* What the row's figure is when a call takes `ms`. */
double bench_metric_value(bench_metric metric, const bench_row *row, double ms);

typedef struct bench_figure {
    const char *key, *title, *unit;
    double (*derive)(const bench_record *record); /* NAN where the rows do not show it */
} bench_figure;

/* Ends with {0}. */
extern const bench_figure bench_figures[];
bool bench_any_has(const bench_figure *figure, const bench_record *records, size_t count);
double bench_peak_gflops(const bench_record *record);
double bench_bandwidth_gb_s(const bench_record *record);

/* Three significant digits, or "-" for NAN. */
const char *bench_number(cli_context *cli, double value);

/* published.c: what others measured on silicon. */
typedef struct bench_source {
    const char *tag, *credit;
} bench_source;

typedef struct bench_published {
    const char *suite, *label;
    const bench_source *source;
    size_t count;
    double points[6][2]; /* x and the suite's figure; a bar has one point */
} bench_published;

typedef struct bench_published_chip {
    const char *chip, *floor_ms;
    double peak_gflops, bandwidth_gb_s;
} bench_published_chip;

/* Each ends with {0}. */
extern const bench_source bench_sources[];
extern const bench_published bench_published_series[];
extern const bench_published_chip bench_published_chips[];

#endif
