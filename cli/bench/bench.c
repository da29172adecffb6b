/* anekit bench */
#include "../model.h"
#include "lab.h"
#include "page.h"

#include <string.h>
#include <strings.h>

static const cli_flag bench_flags[] = {
    {"quick", NULL, "fewer sizes and samples: all suites in under a minute"},
    {"html", "FILE", "write one self-contained page with plots"},
    {"svg", "FILE", "write the roofline alone"},
    {"compare", "RUN.json", "show a saved --json run beside this one (repeatable)"},
    {"route", "NAME", "how to reach the ANE: client, memory or e5rt"},
    {"call-limit", "MS", "leave out programs with slower calls (default: 3000; quick: 500)"},
    {0},
};

static const struct output {
    const char *flag;
    bench_writer *write;
} outputs[] = {{"html", bench_write_page}, {"svg", bench_write_roofline}};

static const char *suite_names(cli_context *cli)
{
    const char *names = "all";
    for (const bench_suite *suite = bench_suites; suite->name; suite++)
        names = cli_format(cli, "%s, %s", names, suite->name);
    return names;
}

/* A bit for each suite. */
static int choose_suites(cli_context *cli, uint32_t *chosen, size_t *count)
{
    for (size_t i = 0; i < cli->operand_count; i++) {
        const char *name = cli->operands[i];
        uint32_t matches = 0;
        for (size_t s = 0; bench_suites[s].name; s++)
            if (strcasecmp(name, "all") == 0 || strcasecmp(name, bench_suites[s].name) == 0)
                matches |= 1U << s;
        if (!matches)
            return cli_usage(cli, "there is no suite '%s'; there are %s", name, suite_names(cli));
        *chosen |= matches;
    }
    if (!*chosen && (cli->json || !cli_has(cli, "compare")))
        return cli_usage(cli, "name a suite: %s", suite_names(cli));
    *count = (size_t)__builtin_popcount(*chosen);
    return CLI_OK;
}

static int run_suites(cli_context *cli, uint32_t chosen, size_t count, bench_record *record)
{
    bench_lab lab = {.suite_count = count};
    CLI_TRY(bench_open_lab(cli, record, &lab));
    if (!cli->json)
        bench_print_heading(cli, record);
    for (size_t s = 0; bench_suites[s].name; s++) {
        if (!(chosen >> s & 1))
            continue;
        lab.suite = &bench_suites[s];
        if (lab.chip && lab.suite->unpredictable)
            bench_skip_suite(&lab, lab.suite->unpredictable);
        else
            lab.suite->run(&lab);
        lab.suites_done++;
        bench_show_progress(&lab, NULL);
        if (!cli->json)
            bench_print_suite(cli, record, lab.suite);
    }
    return cli->json ? cli_print_json(cli, bench_record_json(record)) : CLI_OK;
}

static int report_failures(cli_context *cli, const bench_record *record)
{
    int code = CLI_OK;
    for (size_t i = 0; i < record->gap_count; i++) {
        const bench_gap *gap = &record->gaps[i];
        if (gap->failed)
            code = cli_fail(cli, "%s: %s", gap->suite, bench_gap_text(cli, gap));
    }
    return code;
}

/* Whatever can be refused is refused before the suites take their time. */
static int bench(cli_context *cli)
{
    uint32_t chosen = 0;
    size_t suite_count = 0;
    CLI_TRY(choose_suites(cli, &chosen, &suite_count));
    bench_record records[BENCH_MOST_RUNS] = {0};
    size_t count = chosen != 0;
    if (count + cli_value_count(cli, "compare") > BENCH_MOST_RUNS)
        return cli_usage(cli, "at most %d runs can be shown together", BENCH_MOST_RUNS);
    const char *path;
    for (size_t i = 0; (path = cli_value_at(cli, "compare", i)); i++)
        CLI_TRY(bench_read_record(cli, path, &records[count++]));
    for (size_t i = 0; i < CLI_COUNT(outputs); i++)
        if ((path = cli_value(cli, outputs[i].flag)))
            CLI_TRY(bench_save(cli, path, NULL, records, count));

    if (chosen)
        CLI_TRY(run_suites(cli, chosen, suite_count, &records[0]));
    if (!cli->json)
        bench_print_figures(cli, records, count);
    for (size_t i = 0; i < CLI_COUNT(outputs); i++)
        if ((path = cli_value(cli, outputs[i].flag)))
            CLI_TRY(bench_save(cli, path, outputs[i].write, records, count));
    return chosen ? report_failures(cli, &records[0]) : CLI_OK;
}

const cli_command cli_bench_command = {
    .name = "bench",
    .operands = "all|dispatch|matmul|conv|sram|depth|channels|peak|queue|compile|power|coreml...",
    .least_operands = 0,
    .most_operands = SIZE_MAX,
    .summary = "Measure a device: dispatch cost, peak, bandwidth, caches and power",
    .example = "anekit bench all --quick --html bench.html",
    .flags = {bench_flags, cli_device_flags, cli_cache_flags},
    .run = bench,
};
