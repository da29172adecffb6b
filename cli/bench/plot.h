/* Plots as SVG: lines on logarithmic axes, or bars. */
#ifndef ANEKIT_CLI_BENCH_PLOT_H
#define ANEKIT_CLI_BENCH_PLOT_H

#include "../cli.h"

#define PLOT_MOST_SERIES 40

/* One that is not positive in x and y is left out of a line. */
typedef struct plot_point {
    double x, y;
    double low, high; /* of a whisker; NAN for none */
    const char *tip;
} plot_point;

typedef struct plot_series {
    const char *label; /* NULL: not in the legend */
    const char *colour;
    size_t marker; /* which shape */
    bool has_line, has_markers;
    bool is_dashed; /* and hollow: for what was not measured */
    plot_point *points;
    size_t count;
} plot_series;

typedef struct plot {
    const char *title;   /* for screen readers */
    const char *caption; /* drawn above the plot, unless it is NULL */
    const char *x_label, *y_label;
    int width, height;  /* without the legend */
    double x_tick_base; /* 2 or 10 */
    plot_series series[PLOT_MOST_SERIES];
    size_t count;
} plot;

void plot_lines(FILE *out, const plot *figure);
/* One bar for the first point of each series, with `y_label` as its unit. */
void plot_bars(cli_context *cli, FILE *out, const plot *figure);

/* fprintf with only %s, whose text is escaped for HTML and XML. */
void plot_markup(FILE *out, const char *format, ...) CLI_PRINTF(2, 3);

#endif
