/* anekit doctor */
#include "doctor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_REPORT "anekit-doctor.json"

enum {
    DEFAULT_STEP_SECONDS = 60,
    MOST_STEP_SECONDS = 86400,
};

static const cli_flag doctor_flags[] = {
    {"report", "FILE", "where to write the report (default: " DEFAULT_REPORT ")", 'o'},
    {"no-report", NULL, "write no file"},
    {"only", "CHECK", "run this check and `machine` alone; may be repeated"},
    {"refusals", NULL, "also try programs that should not compile, which stalls Apple's compiler"},
    {"route", "NAME", "the route for the checks after the routes' own"},
    {"timeout", "SECONDS", "how long one step may take (default: 60)"},
    {"child", "JOB", "how doctor starts each check in a process of its own"},
    {0},
};

typedef struct visit {
    cli_context *cli;
    doctor_settings settings;
    json_t *checks, *machine;
    const char *obstacles[DOCTOR_NEEDS_ROUTE + 1]; /* by need: why it is not met, or NULL */
    size_t passed, failed, skipped;
} visit;

CLI_RELEASER(release_json, json_decref)

/* JOB is CHECK,ROUND,NONCE. */
static int be_child(cli_context *cli, const doctor_settings *settings)
{
    char *job = cli_format(cli, "%s", cli_value(cli, "child")), *rest = strchr(job, ',');
    if (rest)
        *rest++ = '\0';
    const doctor_check *check = doctor_find_check(job);
    if (!check || !rest || fcntl(CLI_CHILD_CHANNEL, F_SETFD, FD_CLOEXEC) != 0)
        return cli_usage(cli, "--child is for doctor's own use; --only runs one check");
    exam e = {cli, check->variant, settings->route, (unsigned)strtoul(rest, &rest, 10)};
    e.nonce = *rest ? strtoull(rest + 1, NULL, 10) : 0;
    e.step_seconds = (unsigned)settings->step_seconds;
    exam_run(&e, check->run);
    return CLI_OK;
}

static int read_settings(cli_context *cli, doctor_settings *settings)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const char *route = cli_value(cli, "route"), *name;
    *settings = (doctor_settings){route, (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
                                  DEFAULT_STEP_SECONDS};
    if (route && !doctor_find_check(cli_format(cli, "route-%s", route)))
        return cli_usage(cli, "--route is '%s', but must be client, memory or e5rt", route);
    for (size_t i = 0; (name = cli_value_at(cli, "only", i)); i++) {
        if (doctor_find_check(name))
            continue;
        const char *names = "";
        for (size_t j = 0; doctor_check_at(j); j++)
            names = cli_format(cli, "%s%s%s", names, j ? ", " : "", doctor_check_at(j)->name);
        return cli_usage(cli, "there is no check '%s'; there are: %s", name, names);
    }
    return cli_integer(cli, "timeout", 1, MOST_STEP_SECONDS, &settings->step_seconds);
}

static bool is_named(const cli_context *cli, const doctor_check *check)
{
    const char *name;
    for (size_t i = 0; (name = cli_value_at(cli, "only", i)); i++)
        if (doctor_find_check(name) == check)
            return true;
    return false;
}

/* Two checks decide what the later ones can do. */
static void learn(visit *v, const doctor_check *check, const json_t *entry, bool has_passed)
{
    json_t *facts = json_object_get(entry, "facts");
    if (check->run == exam_machine) {
        v->machine = facts;
        if (!has_passed)
            v->obstacles[DOCTOR_NEEDS_ENGINE] = v->obstacles[DOCTOR_NEEDS_ROUTE] =
                "needs a Neural Engine";
    } else if (check->run == exam_default_route && has_passed) {
        v->settings.route = doctor_text(facts, "route");
    } else if (check->run == exam_default_route && !v->obstacles[DOCTOR_NEEDS_ROUTE]) {
        v->obstacles[DOCTOR_NEEDS_ROUTE] = "needs a route that works";
    }
}

static int run_check(visit *v, const doctor_check *check)
{
    cli_context *cli = v->cli;
    const char *obstacle = v->obstacles[check->need];
    if (!obstacle && check->run == exam_refusals && !cli_has(cli, "refusals") &&
        !is_named(cli, check))
        obstacle = "only with --refusals, since failed compiles stall Apple's compiler service";
    bool shows_progress = !obstacle && isatty(STDERR_FILENO);
    if (shows_progress)
        fprintf(stderr, "  ....  %s\r", check->name);
    json_t *entry =
        obstacle ? doctor_skipped(check, obstacle) : doctor_examine(cli, check, &v->settings);
    if (shows_progress)
        fputs("\033[K", stderr);
    if (json_array_append_new(v->checks, entry) != 0)
        return cli_fail(cli, "out of memory");

    const char *status = doctor_text(entry, "status");
    bool has_passed = strcmp(status, "pass") == 0;
    ++*(has_passed ? &v->passed : strcmp(status, "skip") == 0 ? &v->skipped : &v->failed);
    learn(v, check, entry, has_passed);
    if (!cli->json)
        doctor_print_check(cli, entry);
    return CLI_OK;
}

static json_t *make_report(const visit *v)
{
    /* Not its release or version, which a kernel's builder may have signed. */
    struct utsname system = {0};
    uname(&system);
    const char *engine = v->obstacles[DOCTOR_NEEDS_ENGINE] ? "none"
                         : EXAM_IS_DOUBLE                  ? "double"
                                                           : "hardware";
    return json_pack("{sb ss so ss sO? sO}", "ok", v->failed == 0, "version", anekit_version(),
                     "system",
                     cli_json_string(cli_format(v->cli, "%s %s", system.sysname, system.machine)),
                     "engine", engine, "machine", v->machine, "checks", v->checks);
}

static int conclude(const visit *v)
{
    cli_context *cli = v->cli;
    json_t *report = make_report(v);
    if (!report)
        return cli_fail(cli, "out of memory");
    const char *path = cli_has(cli, "report") ? cli_value(cli, "report") : DEFAULT_REPORT;
    bool is_wanted = !cli_has(cli, "no-report");
    int error = is_wanted ? doctor_save(cli, report, path) : 0;
    path = cli_printable(cli_format(cli, "%s", path));
    if (cli->json) {
        CLI_TRY(cli_print_json(cli, report));
    } else {
        json_decref(report);
        printf("\n%zu passed, %zu failed, %zu skipped%s\n", v->passed, v->failed, v->skipped,
               EXAM_IS_DOUBLE ? ", on the test double, not on hardware" : "");
    }
    if (error && cli_has(cli, "report"))
        return cli_fail(cli, "cannot write %s: %s", path, strerror(error));
    if (error)
        cli_note(cli, "cannot write %s: %s; --report names another file", path, strerror(error));
    else if (is_wanted)
        fprintf(cli->json ? stderr : stdout,
                "The report is in %s. It holds no personal data, so it can go with a bug report.\n",
                path);
    return v->failed ? CLI_FAILED : CLI_OK;
}

static int run_doctor(cli_context *cli)
{
    visit v = {cli};
    CLI_TRY(read_settings(cli, &v.settings));
    if (cli_has(cli, "child"))
        return be_child(cli, &v.settings);
    v.checks = json_array();
    cli_defer(cli, release_json, v.checks);
    const doctor_check *check;
    for (size_t i = 0; (check = doctor_check_at(i)); i++)
        if (!cli_has(cli, "only") || is_named(cli, check) || check->run == exam_machine)
            CLI_TRY(run_check(&v, check));
    return conclude(&v);
}

const cli_command cli_doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Test this machine's Neural Engine step by step, and the cpu and sim devices",
    .example = "anekit doctor --report report.json",
    .flags = {doctor_flags, cli_cache_flags},
    .run = run_doctor,
};
