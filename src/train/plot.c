/* The plot of the log's losses. */
#include "train/trainer.h"

#include "formats/json_read.h"

#include <math.h>
#include <stdlib.h>

#define PLOT_FILE "loss.svg"
#define MOST_POINTS 400
#define MOST_DOTS 40

enum {
    WIDTH = 720,
    HEIGHT = 400,
    LEFT = 60,
    RIGHT = WIDTH - 28,
    TOP = 48,
    BOTTOM = HEIGHT - 48
};

/* Neighbouring updates are averaged, so that the size does not grow with the run. */
typedef struct curve {
    struct point {
        double step, loss, count;
    } points[MOST_POINTS + 1];
    size_t count;
} curve;

typedef struct plot {
    curve training, held_out;
    double last_step, least, most;
    ak_text svg;
} plot;

static void add_point(plot *p, curve *c, double step, const json_t *loss)
{
    if (!json_is_number(loss) || !(fabs(json_number_value(loss)) < 1e9) || step < 0 ||
        step > p->last_step)
        return;
    struct point *point = &c->points[(size_t)(step / p->last_step * MOST_POINTS)];
    point->step += step;
    point->loss += json_number_value(loss);
    point->count++;
}

static void average(plot *p, curve *c)
{
    for (size_t i = 0; i <= MOST_POINTS; i++) {
        struct point sum = c->points[i];
        if (sum.count == 0)
            continue;
        c->points[c->count++] = (struct point){sum.step / sum.count, sum.loss / sum.count};
        p->least = fmin(p->least, sum.loss / sum.count);
        p->most = fmax(p->most, sum.loss / sum.count);
    }
}

static void read_log(plot *p, FILE *log)
{
    char line[512];
    while (fgets(line, sizeof line, log)) {
        json_t *entry;
        (void)ak_json_read(line, strlen(line), 0, &entry, NULL);
        double step = json_number_value(json_object_get(entry, "step"));
        add_point(p, &p->training, step, json_object_get(entry, "loss"));
        add_point(p, &p->held_out, step, json_object_get(entry, "eval_loss"));
        add_point(p, &p->held_out, 0, json_object_get(entry, "initial_eval_loss"));
        json_decref(entry);
    }
    average(p, &p->training);
    average(p, &p->held_out);
}

/* Whole pixels and thousandths, because printf's decimal point follows the caller's locale. */
static long x_of(const plot *p, double step)
{
    return lround(LEFT + (RIGHT - LEFT) * step / p->last_step);
}

static long y_of(const plot *p, double loss)
{
    return lround(BOTTOM - (BOTTOM - TOP) * (loss - p->least) / (p->most - p->least));
}

/* 1, 2 or 5 times a power of ten, for about six ticks. */
static double tick_spacing(double range, double least)
{
    double rough = fmax(range / 6, least), power = pow(10, floor(log10(rough)));
    return power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
}

static void draw_axes(plot *p)
{
    double spacing = tick_spacing(p->most - p->least, 0.001);
    long long first = llround(floor(p->least / spacing));
    long long last = AK_MAX(llround(ceil(p->most / spacing)), first + 1);
    p->least = (double)first * spacing;
    p->most = (double)last * spacing;
    int digits = spacing > 0.9 ? 0 : spacing > 0.09 ? 1 : spacing > 0.009 ? 2 : 3;
    long long unit = llround(pow(10, digits));
    for (long long tick = first; tick <= last; tick++) {
        long y = y_of(p, (double)tick * spacing);
        long long value = llround((double)tick * spacing * (double)unit);
        ak_text_printf(&p->svg,
                       "<path d=\"M%d %ldH%d\" stroke=\"#e3e3e3\"/>"
                       "<text x=\"%d\" y=\"%ld\" text-anchor=\"end\">%lld%s%.*lld</text>\n",
                       LEFT, y, RIGHT, LEFT - 8, y + 4, value / unit, digits ? "." : "", digits,
                       llabs(value % unit));
    }
    long long stride = llround(tick_spacing(p->last_step, 1));
    for (long long step = 0; (double)step <= p->last_step; step += stride)
        ak_text_printf(&p->svg, "<text x=\"%ld\" y=\"%d\" text-anchor=\"middle\">%lld</text>\n",
                       x_of(p, (double)step), BOTTOM + 18, step);
    ak_text_printf(&p->svg, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">update</text>\n",
                   (LEFT + RIGHT) / 2, HEIGHT - 10);
}

static void draw_curve(plot *p, const curve *c, const char *name, const char *colour, int legend_x)
{
    if (c->count == 0)
        return;
    ak_text_printf(&p->svg, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"1.6\" points=\"",
                   colour);
    for (size_t i = 0; i < c->count; i++)
        ak_text_printf(&p->svg, "%ld,%ld ", x_of(p, c->points[i].step), y_of(p, c->points[i].loss));
    ak_text_puts(&p->svg, "\"/>\n");
    for (size_t i = 0; i < c->count && c->count <= MOST_DOTS; i++)
        ak_text_printf(&p->svg, "<circle cx=\"%ld\" cy=\"%ld\" r=\"3\" fill=\"%s\"/>\n",
                       x_of(p, c->points[i].step), y_of(p, c->points[i].loss), colour);
    ak_text_printf(&p->svg,
                   "<path d=\"M%d 24h18\" stroke=\"%s\" stroke-width=\"3\"/>"
                   "<text x=\"%d\" y=\"28\">%s</text>\n",
                   legend_x, colour, legend_x + 24, name);
}

static void draw(plot *p)
{
    ak_text_printf(&p->svg,
                   "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
                   "viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"12\" "
                   "fill=\"#444\">\n<rect width=\"%d\" height=\"%d\" fill=\"#fff\"/>\n"
                   "<text x=\"%d\" y=\"28\" font-size=\"15\" fill=\"#111\">"
                   "Loss, in nats per token</text>\n",
                   WIDTH, HEIGHT, WIDTH, HEIGHT, WIDTH, HEIGHT, LEFT);
    draw_axes(p);
    draw_curve(p, &p->training, "training", "#2a6fb8", RIGHT - (p->held_out.count ? 180 : 80));
    draw_curve(p, &p->held_out, "held out", "#d9661f", RIGHT - 80);
    ak_text_puts(&p->svg, "</svg>\n");
}

anekit_status ak_log_plot(anekit_trainer *trainer, anekit_diags *diags)
{
    const char *path = ak_run_path(&trainer->folder, AK_TRAIN_LOG);
    FILE *log = path && trainer->info.step ? fopen(path, "re") : NULL;
    if (!log)
        return ANEKIT_OK;
    plot p = {.last_step = (double)trainer->info.step, .least = INFINITY, .most = -INFINITY};
    read_log(&p, log);
    (void)fclose(log);
    if (p.training.count == 0)
        return ANEKIT_OK;
    draw(&p);
    anekit_status status =
        p.svg.failed ? ak_fail_memory(diags)
                     : ak_run_put(&trainer->folder, PLOT_FILE, p.svg.data, p.svg.length, diags);
    ak_text_free(&p.svg);
    return status;
}
