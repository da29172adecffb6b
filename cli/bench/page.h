/* Runs as an HTML page or an SVG picture. Neither has a script or refers to another file. */
#ifndef ANEKIT_CLI_BENCH_PAGE_H
#define ANEKIT_CLI_BENCH_PAGE_H

#include "record.h"

#define BENCH_MOST_RUNS 8

typedef void bench_writer(cli_context *cli, FILE *out, const bench_record *records, size_t count);
bench_writer bench_write_page;     /* page.c */
bench_writer bench_write_roofline; /* charts.c */

/* save.c. Writes the file whole or not at all. Without a writer, it only tests that it could. */
int bench_save(cli_context *cli, const char *path, bench_writer *write, const bench_record *records,
               size_t count);

/* charts.c */
void bench_draw_roofline(cli_context *cli, FILE *out, const bench_record *records, size_t count,
                         int width, const char *caption);
struct bench_suite;
void bench_write_chart(cli_context *cli, FILE *out, const struct bench_suite *suite,
                       const bench_record *records, size_t count);

#endif
