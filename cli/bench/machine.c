/* Opening the device, and recording what it is. Nothing recorded identifies a person or a host. */
#include "../model.h"
#include "lab.h"

#include <anekit/ane.h>
#include <anekit/probe.h>

#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>
#include <time.h>

#ifdef __APPLE__
#include <sys/sysctl.h>

static const char *system_text(cli_context *cli, const char *name)
{
    char text[128] = "";
    size_t size_bytes = sizeof text - 1;
    return cli_format(cli, "%s", sysctlbyname(name, text, &size_bytes, NULL, 0) ? "unknown" : text);
}

static void describe_host(cli_context *cli, bench_record *record)
{
    record->chip = system_text(cli, "machdep.cpu.brand_string");
    record->os = cli_format(cli, "macOS %s", system_text(cli, "kern.osproductversion"));
    record->os_build = system_text(cli, "kern.osversion");
}

#else

static void describe_host(cli_context *cli, bench_record *record)
{
    struct utsname system;
    bool is_known = uname(&system) == 0;
    record->os = cli_format(cli, "%s", is_known ? system.sysname : "unknown");
    record->os_build = cli_format(cli, "%s", is_known ? system.release : "unknown");
    record->chip = cli_format(cli, "%s", is_known ? system.machine : "unknown");
    FILE *file = fopen("/proc/cpuinfo", "r");
    if (!file)
        return;
    char line[256], name[128];
    while (fgets(line, sizeof line, file)) {
        if (sscanf(line, "model name : %127[^\n]", name) == 1) {
            record->chip = cli_format(cli, "%s", name);
            break;
        }
    }
    fclose(file);
}

#endif

static int describe_ane(cli_context *cli, bench_record *record)
{
    const anekit_ane_machine *machine;
    CLI_TRY(cli_status(anekit_ane_describe(&machine, cli->diags)));
    record->kind = anekit_probe_is_hardware() ? BENCH_MEASURED : BENCH_DOUBLE;
    const char *prefix = record->kind == BENCH_DOUBLE ? "a stand-in for " : "";
    record->chip = cli_format(cli, "%s%s", prefix, machine->brand);
    record->os = cli_format(cli, "%smacOS %s", prefix, machine->os_version);
    record->os_build = machine->os_build;
    return CLI_OK;
}

static int describe_sim(cli_context *cli, bench_lab *lab)
{
    const anekit_chip *chip;
    CLI_TRY(cli_status(anekit_chip_find(lab->record->device + strlen("sim:"), &chip, cli->diags)));
    lab->chip = chip->name;
    lab->record->kind = BENCH_PREDICTED;
    lab->record->chip = chip->label;
    lab->record->detail = "cost model";
    return CLI_OK;
}

/* Times growing convolutions until one takes a while, to learn roughly how fast the device is.
 * Returns why that failed, or NULL. */
static const char *calibrate(bench_lab *lab)
{
    static const bench_suite suite = {"warm-up"};
    bench_record scratch = {.quick = true};
    bench_lab probe = *lab;
    probe.record = &scratch;
    probe.suite = &suite;
    probe.call_limit_ms = INFINITY;
    probe.flops_per_ms = 1;
    for (size_t height = 1; height <= 256; height *= 16) {
        bench_measure(&probe, &(bench_case){BENCH_CONV, 256, height, 64, 1}, "", NAN,
                      bench_run_once);
        if (scratch.gap_count || scratch.rows[scratch.row_count - 1].ms > 1)
            break;
    }
    bench_show_progress(lab, NULL);
    lab->flops_per_ms = probe.flops_per_ms;
    return scratch.gap_count ? scratch.gaps[0].reason : NULL;
}

/* One route serves every row, so that the record can name it. */
static int start_ane(cli_context *cli, bench_lab *lab)
{
    static const char *const routes[] = {"client", "memory", "e5rt"};
    const char *wanted = cli_value(cli, "route"), *fault = NULL;
    for (size_t i = 0; i < CLI_COUNT(routes); i++) {
        if (wanted && strcasecmp(wanted, routes[i]) != 0)
            continue;
        if (fault)
            cli_note(cli, "the %s route fails: %s", lab->record->route, fault);
        lab->record->route = lab->options.route = routes[i];
        if (!(fault = calibrate(lab)))
            return CLI_OK;
    }
    return fault ? cli_fail(cli, "the %s route fails: %s", lab->record->route, fault)
                 : cli_usage(cli, "--route is '%s', but must be client, memory or e5rt", wanted);
}

static const char *utc_date(cli_context *cli)
{
    char text[32] = "";
    time_t now = time(NULL);
    struct tm parts;
    if (gmtime_r(&now, &parts))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return cli_format(cli, "%s", text);
}

int bench_open_lab(cli_context *cli, bench_record *record, bench_lab *lab)
{
    *record = (bench_record){.version = anekit_version(), .quick = cli_has(cli, "quick")};
    lab->cli = cli;
    lab->record = record;
    lab->options = (anekit_compile_options){sizeof lab->options, .as_written = 1};
    lab->call_limit_ms = record->quick ? 500 : 3000;
    lab->flops_per_ms = INFINITY;
    CLI_TRY(cli_number(cli, "call-limit", 0.001, 1e7, &lab->call_limit_ms));
    CLI_TRY(cli_open_device(cli, NULL, &lab->device));
    record->date = utc_date(cli);
    record->device = anekit_device_name(lab->device);
    record->detail = anekit_device_detail(lab->device);
    lab->is_ane = strcmp(record->device, "ane") == 0;
    if (lab->is_ane) {
        CLI_TRY(describe_ane(cli, record));
        return start_ane(cli, lab);
    }
    if (cli_has(cli, "route"))
        return cli_usage(cli, "--route is for the ane device, not for %s", record->device);
    if (strncmp(record->device, "sim:", strlen("sim:")) == 0)
        return describe_sim(cli, lab);
    describe_host(cli, record);
    const char *fault = calibrate(lab);
    return fault ? cli_fail(cli, "%s cannot run a small convolution: %s", record->device, fault)
                 : CLI_OK;
}
