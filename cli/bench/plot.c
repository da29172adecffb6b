#include "plot.h"

#include "record.h"

#include <math.h>
#include <string.h>

enum {
    LEFT = 54,
    RIGHT = 14,
    TOP = 10,
    BOTTOM = 44,
    CAPTION_HEIGHT = 26,
    LEGEND_LINE = 17,
    BAR_LINE = 36,
    MOST_TICKS = 8,
};

/* Of a character at the plots' font size, to cut off a label before it leaves the picture. */
#define CHARACTER_WIDTH 6.1

static void escape(FILE *out, const char *text)
{
    /* A file's name need not be UTF-8, which XML insists on. */
    json_t *repaired = cli_json_string(text);
    for (const char *at = json_string_value(repaired); at && *at; at++) {
        if (strchr("&<>\"'", *at))
            fprintf(out, "&#%d;", *at);
        else
            fputc((unsigned char)*at < ' ' ? ' ' : *at, out);
    }
    json_decref(repaired);
}

void plot_markup(FILE *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    for (const char *at; (at = strstr(format, "%s")); format = at + 2) {
        fwrite(format, 1, (size_t)(at - format), out);
        escape(out, va_arg(args, const char *));
    }
    fputs(format, out);
    va_end(args);
}

static void put_text(FILE *out, double x, double y, const char *anchor, const char *text)
{
    fprintf(out, "<text x='%.1f' y='%.1f' text-anchor='%s'>", x, y, anchor);
    plot_markup(out, "%s</text>\n", text);
}

/* Squeezes a label that would not fit, so that none of it is lost. */
static void put_label(FILE *out, double x, double y, double room, const char *text)
{
    fprintf(out, "<text x='%.1f' y='%.1f'", x, y);
    if ((double)strlen(text) * CHARACTER_WIDTH > room * 1.1)
        fprintf(out, " textLength='%.0f' lengthAdjust='spacingAndGlyphs'", room);
    plot_markup(out, ">%s</text>\n", text);
}

static void begin_picture(FILE *out, const plot *figure, int height)
{
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' width='%d' height='%d' "
            "font-family='system-ui,Helvetica,Arial,sans-serif' font-size='12' fill='#333' ",
            figure->width, height, figure->width, height);
    plot_markup(out, "role='img' aria-label='%s'>\n", figure->title);
    fputs("<rect width='100%' height='100%' fill='#fff'/>\n", out);
}

typedef struct axis {
    double least, most; /* base-10 logarithms */
    double from, to;    /* in the picture */
} axis;

static bool is_drawn(const plot_point *point)
{
    return point->x > 0 && point->y > 0 && isfinite(point->x) && isfinite(point->y);
}

static double place(const axis *on, double value)
{
    double share = (log10(value) - on->least) / (on->most - on->least);
    return on->from + (on->to - on->from) * fmin(1, fmax(0, share));
}

/* At least `least_span` decades, so that noise on a flat line does not look like a trend. */
static void fit_axis(const plot *figure, bool is_x, double least_span, axis *on)
{
    double least = INFINITY, most = -INFINITY;
    for (size_t s = 0; s < figure->count; s++) {
        for (size_t i = 0; i < figure->series[s].count; i++) {
            const plot_point *point = &figure->series[s].points[i];
            double value = is_drawn(point) ? log10(is_x ? point->x : point->y) : NAN;
            least = fmin(least, value);
            most = fmax(most, value);
        }
    }
    if (least > most)
        least = most = 0;
    double margin = fmax((most - least) * 0.05, (least_span - (most - least)) / 2);
    on->least = least - margin;
    on->most = most + margin;
}

static void put_tick(FILE *out, const axis *on, const axis *across, bool is_x, double value)
{
    if (log10(value) < on->least || log10(value) > on->most)
        return;
    double at = place(on, value);
    char text[32];
    if (value >= 1e4 && fmod(value, 1e3) == 0 && value < 1e9)
        snprintf(text, sizeof text, value < 1e6 ? "%gk" : "%gM", value / (value < 1e6 ? 1e3 : 1e6));
    else
        snprintf(text, sizeof text, "%g", value);
    fprintf(out, "<path d='M%.1f %.1f%c%.1f' stroke='#e4e7eb'/>", is_x ? at : across->from,
            is_x ? across->from : at, is_x ? 'V' : 'H', across->to);
    put_text(out, is_x ? at : across->from - 6, is_x ? across->from + 16 : at + 4,
             is_x ? "middle" : "end", text);
}

static void put_ticks(FILE *out, const axis *on, const axis *across, bool is_x, double base)
{
    int first = (int)floor(on->least / log10(base)), last = (int)ceil(on->most / log10(base));
    int step = 1 + (last - first - 1) / (MOST_TICKS + 1);
    for (int power = first; power <= last; power++) {
        if (power % step == 0)
            put_tick(out, on, across, is_x, pow(base, power));
        if (base == 10 && on->most - on->least < 2.6) {
            put_tick(out, on, across, is_x, 2 * pow(base, power));
            put_tick(out, on, across, is_x, 5 * pow(base, power));
        }
    }
}

static void put_marker(FILE *out, const plot_series *series, double x, double y, const char *tip)
{
    static const char *const shapes[] = {
        "m-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0",
        "m0-4.6l4.6 8h-9.2z",
        "m-3-3h6v6h-6z",
        "m0-4l4 4l-4 4l-4-4z",
    };
    fprintf(out, "<path d='M%.1f %.1f%s' stroke='%s' stroke-width='1.3' fill='%s'>", x, y,
            shapes[series->marker % CLI_COUNT(shapes)], series->colour,
            series->is_dashed ? "#fff" : series->colour);
    if (tip)
        plot_markup(out, "<title>%s</title>", tip);
    fputs("</path>\n", out);
}

static void begin_line(FILE *out, const plot_series *series)
{
    fprintf(out, "<polyline fill='none' stroke='%s' stroke-width='1.8'%s points='", series->colour,
            series->is_dashed ? " stroke-dasharray='5 3'" : "");
}

static void put_series(FILE *out, const plot_series *series, const axis *x, const axis *y)
{
    if (series->has_line) {
        begin_line(out, series);
        for (size_t i = 0; i < series->count; i++)
            if (is_drawn(&series->points[i]))
                fprintf(out, "%.1f,%.1f ", place(x, series->points[i].x),
                        place(y, series->points[i].y));
        fputs("'/>\n", out);
    }
    for (size_t i = 0; series->has_markers && i < series->count; i++) {
        const plot_point *point = &series->points[i];
        if (!is_drawn(point))
            continue;
        if (point->low > 0 && point->high > 0)
            fprintf(out, "<path d='M%.1f %.1fV%.1f' stroke='%s' opacity='.5'/>", place(x, point->x),
                    place(y, point->low), place(y, point->high), series->colour);
        put_marker(out, series, place(x, point->x), place(y, point->y), point->tip);
    }
}

static void put_legend(FILE *out, const plot *figure, int y)
{
    for (size_t s = 0; s < figure->count; s++) {
        const plot_series *series = &figure->series[s];
        if (!series->label)
            continue;
        if (series->has_line) {
            begin_line(out, series);
            fprintf(out, "6,%d 32,%d'/>", y, y);
        }
        if (series->has_markers)
            put_marker(out, series, 19, y, NULL);
        put_label(out, 38, y + 4, figure->width - 42, series->label);
        y += LEGEND_LINE;
    }
}

void plot_lines(FILE *out, const plot *figure)
{
    int height = figure->height + 4, top = TOP + (figure->caption ? CAPTION_HEIGHT : 0);
    for (size_t s = 0; s < figure->count; s++)
        height += figure->series[s].label ? LEGEND_LINE : 0;
    axis x = {.from = LEFT, .to = figure->width - RIGHT};
    axis y = {.from = figure->height - BOTTOM, .to = top};
    fit_axis(figure, true, 0.7, &x);
    fit_axis(figure, false, 1, &y);
    begin_picture(out, figure, height);
    if (figure->caption)
        plot_markup(out, "<text x='6' y='22' font-size='15' font-weight='600'>%s</text>\n",
                    figure->caption);
    put_ticks(out, &x, &y, true, figure->x_tick_base);
    put_ticks(out, &y, &x, false, 10);
    fprintf(out, "<path d='M%.0f %.0fV%.0fH%.0f' fill='none' stroke='#888'/>", x.from, y.to, y.from,
            x.to);
    put_text(out, (x.from + x.to) / 2, y.from + 34, "middle", figure->x_label);
    fputs("<g transform='rotate(-90)'>", out);
    put_text(out, -(y.from + y.to) / 2, 13, "middle", figure->y_label);
    fputs("</g>", out);
    for (size_t s = figure->count; s-- > 0;)
        put_series(out, &figure->series[s], &x, &y);
    put_legend(out, figure, figure->height + 8);
    fputs("</svg>\n", out);
}

void plot_bars(cli_context *cli, FILE *out, const plot *figure)
{
    double most = 0, room = figure->width - 110;
    for (size_t s = 0; s < figure->count; s++)
        most = fmax(most, figure->series[s].points[0].y);
    begin_picture(out, figure, (int)figure->count * BAR_LINE + 4);
    for (size_t s = 0; s < figure->count; s++) {
        const plot_series *series = &figure->series[s];
        double y = (double)s * BAR_LINE + 14, value = series->points[0].y;
        double length = fmax(1, room * value / most);
        put_label(out, 1, y, figure->width - 4, series->label);
        fprintf(out, "<rect x='1' y='%.0f' width='%.1f' height='12' fill='%s' stroke='%s'%s/>",
                y + 5, length, series->colour, series->colour,
                series->is_dashed ? " fill-opacity='.2' stroke-dasharray='4 2'" : "");
        put_text(out, length + 7, y + 15, "start",
                 cli_format(cli, "%s %s", bench_number(cli, value), figure->y_label));
    }
    fputs("</svg>\n", out);
}
