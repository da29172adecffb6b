/* The HTML page. Text that is not a literal passes through plot_markup, which escapes it. */
#include "page.h"

#include "lab.h"
#include "plot.h"

#include <math.h>
#include <string.h>

static const char head[] =
    "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width,initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    "*{box-sizing:border-box}\n"
    "body{font:15px/1.45 system-ui,Helvetica,Arial,sans-serif;color:#1f2328;background:#f4f5f7;"
    "max-width:1360px;margin:0 auto;padding:12px 12px 32px;overflow-wrap:anywhere}\n"
    "h1{font-size:26px;margin:8px 4px}h2{font-size:17px;margin:0}p{margin:4px 0 10px}\n"
    ".grid{display:grid;gap:12px;margin:12px 0;"
    "grid-template-columns:repeat(auto-fill,minmax(min(100%,360px),1fr))}\n"
    ".runs{grid-template-columns:repeat(auto-fit,minmax(min(100%,360px),1fr))}\n"
    ".pair{grid-template-columns:repeat(auto-fit,minmax(min(100%,540px),1fr))}\n"
    "section{background:#fff;border:1px solid #dde1e6;border-radius:8px;padding:14px;min-width:0}\n"
    "svg{display:block;width:100%;height:auto}\n"
    ".note{color:#57606a;font-size:13px}.note:last-child{margin-bottom:0}.failed{color:#b3261e}\n"
    ".caveat{background:#fff3cd;border-left:4px solid #c69500;padding:6px 10px;font-weight:600}\n"
    ".scroll{overflow-x:auto;margin:6px 0 14px}\n"
    "table{border-collapse:collapse;width:100%;font-size:13px;overflow-wrap:normal;"
    "font-variant-numeric:tabular-nums}\n"
    "th,td{padding:4px 0 4px 8px;border-bottom:1px solid #e9ecef;text-align:right}\n"
    "tr>:first-child{text-align:left;padding-left:0;min-width:8.5em}\n"
    "summary{cursor:pointer;color:#0b62c4;font-size:13px;margin-top:6px}\n"
    ".narrow{display:none}@media(max-width:560px){.narrow{display:block}.wide{display:none}}\n"
    "</style>\n";

static void put_run(cli_context *cli, FILE *out, const bench_record *record)
{
    plot_markup(out, "<section><h2>%s</h2>\n<p class='%s'>%s</p>\n<p class='note'>%s (%s)",
                bench_record_label(cli, record), record->kind == BENCH_MEASURED ? "note" : "caveat",
                bench_kind_caveat(record->kind), record->chip, record->detail);
    if (record->os)
        plot_markup(out, "<br>%s, build %s", record->os,
                    record->os_build ? record->os_build : "unknown");
    if (record->route)
        plot_markup(out, ", %s route", record->route);
    plot_markup(out, "<br>anekit %s, %s run, %s</p></section>\n", record->version,
                record->quick ? "quick" : "full", record->date);
}

static void put_figures(cli_context *cli, FILE *out, const bench_record *records, size_t count)
{
    fputs("<section><h2>Derived from the rows</h2>\n<div class='scroll'><table><tr><th>Figure</th>",
          out);
    for (size_t i = 0; i < count; i++)
        plot_markup(out, "<th>%s</th>", bench_record_label(cli, &records[i]));
    for (const bench_figure *figure = bench_figures; figure->key; figure++) {
        if (!bench_any_has(figure, records, count))
            continue;
        plot_markup(out, "</tr>\n<tr><td>%s (%s)</td>", figure->title, figure->unit);
        for (size_t i = 0; i < count; i++)
            plot_markup(out, "<td>%s</td>", bench_number(cli, figure->derive(&records[i])));
    }
    fputs("</tr></table></div>\n<h2>Published for the Neural Engine</h2>\n<div class='scroll'>"
          "<table><tr><th>Chip</th><th>Dispatch floor (ms)</th><th>Peak, fp16 (GFLOP/s)</th>"
          "<th>Bandwidth (GB/s)</th></tr>\n",
          out);
    for (const bench_published_chip *p = bench_published_chips; p->chip; p++)
        plot_markup(out, "<tr><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n", p->chip,
                    p->floor_ms, bench_number(cli, p->peak_gflops),
                    bench_number(cli, p->bandwidth_gb_s));
    fputs("</table></div>\n<p class='note'>The best that the sources below measured on silicon "
          "for each generation.</p></section>\n",
          out);
}

/* A picture scales as a whole, so a phone gets its own, with text that it can read. */
static void put_roofline(cli_context *cli, FILE *out, const bench_record *records, size_t count)
{
    fputs("<section><h2>Roofline</h2>\n<p class='note'>Each dot is one fp16 program. A roof needs "
          "the sram and peak suites; a dot above its slope ran from a cache.</p>\n"
          "<div class='wide'>",
          out);
    bench_draw_roofline(cli, out, records, count, 620, NULL);
    fputs("</div><div class='narrow'>", out);
    bench_draw_roofline(cli, out, records, count, 380, NULL);
    fputs("</div></section>\n", out);
}

static size_t count_rows(const bench_record *record, const bench_suite *suite)
{
    size_t count = 0;
    for (size_t i = 0; i < record->row_count; i++)
        count += strcmp(record->rows[i].suite, suite->name) == 0;
    return count;
}

static void put_rows(cli_context *cli, FILE *out, const bench_record *record,
                     const bench_suite *suite)
{
    if (count_rows(record, suite) == 0)
        return;
    plot_markup(out,
                "<details><summary>Rows of %s</summary><div class='scroll'><table><tr>"
                "<th>Program</th><th>ms</th><th>p10</th><th>p90</th></tr>\n",
                bench_record_label(cli, record));
    for (size_t i = 0; i < record->row_count; i++) {
        const bench_row *row = &record->rows[i];
        if (strcmp(row->suite, suite->name) == 0)
            plot_markup(out, "<tr><td>%s%s: %s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
                        row->series,
                        isnan(row->x) ? "" : cli_format(cli, ", %s %g", suite->x_name, row->x),
                        row->shape, bench_number(cli, row->ms), bench_number(cli, row->p10_ms),
                        bench_number(cli, row->p90_ms));
    }
    fputs("</table></div></details>\n", out);
}

static void put_suite(cli_context *cli, FILE *out, const bench_suite *suite,
                      const bench_record *records, size_t count)
{
    size_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += count_rows(&records[i], suite);
    if (rows == 0)
        return;
    plot_markup(out, "<section id='%s'><h2>%s</h2>\n<p class='note'>%s</p>\n", suite->name,
                suite->name, suite->question);
    bench_write_chart(cli, out, suite, records, count);
    for (size_t i = 0; i < count; i++)
        put_rows(cli, out, &records[i], suite);
    fputs("</section>\n", out);
}

static void put_gaps(cli_context *cli, FILE *out, const bench_record *records, size_t count)
{
    bool has_begun = false;
    for (size_t r = 0; r < count; r++) {
        for (size_t i = 0; i < records[r].gap_count; i++) {
            const bench_gap *gap = &records[r].gaps[i];
            fputs(has_begun ? "" : "<section><h2>What has no figure</h2>\n", out);
            has_begun = true;
            plot_markup(out, "<p class='note%s'><b>%s</b> on %s: %s</p>\n",
                        gap->failed ? " failed" : "", gap->suite,
                        bench_record_label(cli, &records[r]), bench_gap_text(cli, gap));
        }
    }
    fputs(has_begun ? "</section>\n" : "", out);
}

void bench_write_page(cli_context *cli, FILE *out, const bench_record *records, size_t count)
{
    fputs(head, out);
    plot_markup(out,
                "<title>anekit bench: %s</title>\n<h1>anekit bench</h1>\n<div class='grid runs'>\n",
                bench_record_label(cli, &records[0]));
    for (size_t i = 0; i < count; i++)
        put_run(cli, out, &records[i]);
    fputs("</div>\n<div class='grid pair'>\n", out);
    put_figures(cli, out, records, count);
    put_roofline(cli, out, records, count);
    fputs("</div>\n<div class='grid'>\n", out);
    /* Bars are short, so they stand together in a row. */
    for (int wants_lines = 1; wants_lines >= 0; wants_lines--)
        for (const bench_suite *suite = bench_suites; suite->name; suite++)
            if ((suite->x_label != NULL) == wants_lines)
                put_suite(cli, out, suite, records, count);
    fputs("</div>\n<div class='grid pair'>\n", out);
    put_gaps(cli, out, records, count);
    fputs("<section><h2>Reading the plots</h2>\n<p class='note'>Points are medians, and whiskers "
          "run from the 10th to the 90th percentile. Dashed lines and hollow marks were not "
          "measured on hardware. Grey ones were measured on silicon by others:</p>\n",
          out);
    for (const bench_source *source = bench_sources; source->tag; source++)
        plot_markup(out, "<p class='note'><b>%s</b>: %s</p>\n", source->tag, source->credit);
    fputs("</section>\n</div>\n</html>\n", out);
}
