/* The progress bar and the tables. */
#include "lab.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BAR_WIDTH = 22
};

void bench_show_progress(const bench_lab *lab, const char *step)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return;
    fputs("\r\033[K", stderr);
    if (!step)
        return;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', BAR_WIDTH * lab->suites_done / lab->suite_count);
    fprintf(stderr, "[%s] %zu/%zu %s: %.36s", bar, lab->suites_done, lab->suite_count,
            lab->suite->name, step);
}

static void print_field(cli_context *cli, const char *name, const char *value, const char *aside)
{
    if (value)
        puts(cli_printable(aside ? cli_format(cli, "%-7s %s (%s)", name, value, aside)
                                 : cli_format(cli, "%-7s %s", name, value)));
}

void bench_print_heading(cli_context *cli, const bench_record *record)
{
    print_field(cli, "device", record->device, record->detail);
    print_field(cli, "chip", record->chip, NULL);
    print_field(cli, "system", record->os, record->os_build);
    print_field(cli, "route", record->route, NULL);
    puts(bench_kind_caveat(record->kind));
    fflush(stdout);
}

static void print_rows(cli_context *cli, const bench_record *record, const bench_suite *suite)
{
    bool has_rate = suite->metric != BENCH_MS, is_timed = record->kind != BENCH_PREDICTED;
    cli_table table = {cli, "llrrrrr"};
    cli_cells(&table, "series\tprogram");
    cli_cell(&table, "%s", suite->x_label ? suite->x_name : "");
    cli_cell(&table, "%s", is_timed ? "median ms" : "predicted ms");
    cli_cell(&table, "%s", has_rate ? bench_metric_unit(suite->metric) : "");
    cli_cells(&table, is_timed ? "spread\terror" : "\t");
    size_t heading_cells = table.count;
    for (size_t i = 0; i < record->row_count; i++) {
        const bench_row *row = &record->rows[i];
        if (strcmp(row->suite, suite->name) != 0)
            continue;
        double rate = bench_metric_value(suite->metric, row, row->ms);
        double spread = 100 * (row->p90_ms - row->p10_ms) / row->ms;
        cli_cell(&table, "%s", row->series);
        cli_cell(&table, "%s", row->shape);
        cli_cell(&table, "%s", isnan(row->x) ? "" : cli_format(cli, "%g", row->x));
        cli_cell(&table, "%s", bench_number(cli, row->ms));
        cli_cell(&table, "%s", has_rate ? bench_number(cli, rate) : "");
        cli_cell(&table, "%s", isnan(spread) ? "" : cli_format(cli, "%.0f%%", spread));
        cli_cell(&table, "%s", isnan(row->error) ? "" : cli_format(cli, "%.0e", row->error));
    }
    if (table.count > heading_cells)
        cli_print_table(&table);
}

void bench_print_suite(cli_context *cli, const bench_record *record, const bench_suite *suite)
{
    printf("\n%s [%s]: %s\n", suite->name, bench_kind_name(record->kind), suite->question);
    print_rows(cli, record, suite);
    for (size_t i = 0; i < record->gap_count; i++) {
        const bench_gap *gap = &record->gaps[i];
        if (strcmp(gap->suite, suite->name) == 0)
            printf("  %s\n", cli_printable(bench_gap_text(cli, gap)));
    }
    fflush(stdout);
}

void bench_print_figures(cli_context *cli, const bench_record *records, size_t count)
{
    cli_table table = {cli, cli_format(cli, "l%.*sl", (int)count, "rrrrrrrrrrrrrr")};
    cli_cell(&table, "derived");
    for (size_t i = 0; i < count; i++)
        cli_cell(&table, "%s", bench_record_label(cli, &records[i]));
    cli_cells(&table, "");
    size_t heading_cells = table.count;
    for (const bench_figure *figure = bench_figures; figure->key; figure++) {
        if (!bench_any_has(figure, records, count))
            continue;
        cli_cell(&table, "%s", figure->title);
        for (size_t i = 0; i < count; i++)
            cli_cell(&table, "%s", bench_number(cli, figure->derive(&records[i])));
        cli_cell(&table, "%s", figure->unit);
    }
    if (table.count > heading_cells) {
        putchar('\n');
        cli_print_table(&table);
    }
}
