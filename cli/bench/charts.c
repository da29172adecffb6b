/* What each plot shows. A run has a colour, a series a marker, and published figures are grey. */
#include "lab.h"
#include "page.h"
#include "plot.h"

#include <math.h>
#include <string.h>

#define GREY "#98a1ab"
/* The roofline's range of FLOPs per byte. */
#define LEAST_INTENSITY 0.5
#define MOST_INTENSITY 10000.0

static const char *const colours[BENCH_MOST_RUNS] = {"#0b62c4", "#d55e00", "#008a63", "#a23ea5",
                                                     "#a67c00", "#1597b8", "#c2254b", "#44403c"};

/* NULL once the plot is full. */
static plot_series *add_series(cli_context *cli, plot *figure, plot_series series, size_t room)
{
    if (figure->count == PLOT_MOST_SERIES)
        return NULL;
    series.points = cli_alloc(cli, room, sizeof *series.points);
    figure->series[figure->count] = series;
    return &figure->series[figure->count++];
}

static plot_point row_point(cli_context *cli, const bench_row *row, bench_metric metric, double x)
{
    double y = bench_metric_value(metric, row, row->ms);
    return (plot_point){
        x, y, bench_metric_value(metric, row, row->p10_ms),
        bench_metric_value(metric, row, row->p90_ms),
        cli_format(cli, "%s: %s %s", row->shape, bench_number(cli, y), bench_metric_unit(metric))};
}

/* Alone, a run's series differ in colour too. */
static void add_run(cli_context *cli, plot *figure, const bench_suite *suite,
                    const bench_record *record, size_t index, bool is_alone)
{
    const char *names[PLOT_MOST_SERIES];
    size_t first = figure->count, name_count = 0;
    for (size_t i = 0; i < record->row_count; i++) {
        const bench_row *row = &record->rows[i];
        if (strcmp(row->suite, suite->name) != 0)
            continue;
        size_t s = 0;
        while (s < name_count && strcmp(names[s], row->series) != 0)
            s++;
        if (s == name_count) {
            plot_series fresh = {
                cli_format(cli, "%s: %s", row->series, bench_record_label(cli, record)),
                colours[is_alone && suite->x_label ? s % BENCH_MOST_RUNS : index],
                .marker = s,
                .has_line = true,
                .has_markers = true,
                .is_dashed = record->kind != BENCH_MEASURED};
            if (!add_series(cli, figure, fresh, record->row_count))
                continue;
            names[name_count++] = row->series;
        }
        plot_series *series = &figure->series[first + s];
        series->points[series->count++] = row_point(cli, row, suite->metric, row->x);
    }
}

static void add_published(cli_context *cli, plot *figure, const bench_suite *suite)
{
    size_t marker = 2;
    for (const bench_published *p = bench_published_series; p->suite; p++) {
        if (strcmp(p->suite, suite->name) != 0)
            continue;
        const char *label = cli_format(cli, "%s: published by %s", p->label, p->source->tag);
        plot_series *series =
            add_series(cli, figure, (plot_series){label, GREY, marker++, true, true}, p->count);
        for (size_t i = 0; series && i < p->count; i++)
            series->points[series->count++] =
                (plot_point){p->points[i][0], p->points[i][1], NAN, NAN,
                             cli_format(cli, "%s: %s", label, bench_number(cli, p->points[i][1]))};
    }
}

void bench_write_chart(cli_context *cli, FILE *out, const bench_suite *suite,
                       const bench_record *records, size_t count)
{
    plot figure = {
        suite->question, NULL,          suite->x_label,  bench_metric_unit(suite->metric),
        .width = 400,    .height = 250, .x_tick_base = 2};
    for (size_t i = 0; i < count; i++)
        add_run(cli, &figure, suite, &records[i], i, count == 1);
    add_published(cli, &figure, suite);
    if (suite->x_label)
        plot_lines(out, &figure);
    else
        plot_bars(cli, out, &figure);
}

static void add_roof(cli_context *cli, plot *figure, plot_series roof, double peak_gflops,
                     double gb_per_s)
{
    roof.has_line = true;
    roof.label = cli_format(cli, "%s: %s GFLOP/s, %s GB/s", roof.label,
                            bench_number(cli, peak_gflops), bench_number(cli, gb_per_s));
    double ridge = fmin(MOST_INTENSITY, fmax(LEAST_INTENSITY, peak_gflops / gb_per_s));
    const double corners[] = {LEAST_INTENSITY, ridge, MOST_INTENSITY};
    plot_series *series = add_series(cli, figure, roof, CLI_COUNT(corners));
    /* Half a roof would mislead. */
    for (size_t i = 0; series && !isnan(peak_gflops * gb_per_s) && i < CLI_COUNT(corners); i++)
        series->points[series->count++] =
            (plot_point){corners[i], fmin(peak_gflops, gb_per_s * corners[i]), NAN, NAN};
}

static void add_programs(cli_context *cli, plot *figure, plot_series dots,
                         const bench_record *record)
{
    dots.label = NULL;
    dots.has_markers = true;
    plot_series *series = add_series(cli, figure, dots, record->row_count);
    for (size_t i = 0; series && i < record->row_count; i++) {
        const bench_row *row = &record->rows[i];
        const bench_suite *suite = bench_suites;
        while (suite->name && strcmp(suite->name, row->suite) != 0)
            suite++;
        if (!suite->name || suite->unpredictable || strcmp(row->dtype, "fp16") != 0)
            continue;
        plot_point point = row_point(cli, row, BENCH_GFLOPS, row->flops / row->bytes);
        point.low = point.high = NAN;
        series->points[series->count++] = point;
    }
}

void bench_draw_roofline(cli_context *cli, FILE *out, const bench_record *records, size_t count,
                         int width, const char *caption)
{
    static const char *const greys[] = {"#c5cbd2", GREY, "#5f6871"};
    plot figure = {"Roofline",       caption,        "FLOPs per byte of weights, input and output",
                   "GFLOP/s",        .width = width, .height = 160 + width / 3,
                   .x_tick_base = 10};
    for (size_t i = 0; i < count; i++) {
        const bench_record *record = &records[i];
        plot_series style = {bench_record_label(cli, record), colours[i],
                             .is_dashed = record->kind != BENCH_MEASURED};
        add_roof(cli, &figure, style, bench_peak_gflops(record), bench_bandwidth_gb_s(record));
        add_programs(cli, &figure, style, record);
    }
    size_t shade = 0;
    for (const bench_published_chip *p = bench_published_chips; p->chip; p++)
        add_roof(cli, &figure,
                 (plot_series){cli_format(cli, "%s, published", p->chip),
                               greys[shade++ % CLI_COUNT(greys)]},
                 p->peak_gflops, p->bandwidth_gb_s);
    add_series(cli, &figure, (plot_series){"From maderix, ANEForge, ane-guide and anemll-bench"},
               0);
    plot_lines(out, &figure);
}

void bench_write_roofline(cli_context *cli, FILE *out, const bench_record *records, size_t count)
{
    bench_draw_roofline(cli, out, records, count, 720, "Roofline: each dot is one fp16 program");
}
