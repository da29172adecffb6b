/* anekit probe device. Whatever talks to the daemon runs in a child, which answers in messages. */
#include "child.h"
#include "probe.h"

#include <fcntl.h>
#include <string.h>

#define DESCRIBE "describe"

static const char *const features[] = {"client", "memory", "e5rt", "queue", "metal", "events"};
static const char *const tries[] = {"chaining", "performance-stats"};

static json_t *known_number(int64_t value)
{
    return value < 0 ? json_null() : json_integer(value);
}

static json_t *known_text(const char *text)
{
    return cli_json_string(*text ? text : NULL);
}

/* The latest message, which it takes off the list. */
static json_t *take_message(cli_context *cli)
{
    const anekit_diag *last = anekit_diags_at(cli->diags, anekit_diags_count(cli->diags) - 1);
    json_t *text = cli_json_string(last ? last->message : NULL);
    anekit_diags_clear(cli->diags);
    return text;
}

static void send_step(void *context, const char *step)
{
    (void)context;
    cli_tell_parent(json_pack("{ss}", "step", step));
}

static int describe_as_child(cli_context *cli)
{
    anekit_probe_device device = {sizeof device};
    CLI_TRY(cli_status(anekit_probe_describe(&device, cli->diags)));
    cli_tell_parent(json_pack(
        "{so so so so so}", "engines", known_number(device.engine_count), "board_type",
        known_number(device.board_type), "subtype", known_text(device.subtype), "subtype_variant",
        known_text(device.subtype_variant), "virtual_client",
        device.has_virtual_client < 0 ? json_null() : json_boolean(device.has_virtual_client)));
    return CLI_OK;
}

static int be_child(cli_context *cli, const char *job)
{
    if (strcmp(job, DESCRIBE) == 0)
        return describe_as_child(cli);
    anekit_probe_experiment experiment = {sizeof experiment, job, .on_step = send_step};
    anekit_status status = anekit_probe_try(&experiment, cli->diags);
    if (status == ANEKIT_ERROR_ARGUMENT)
        return CLI_USAGE;
    const char *result = status == ANEKIT_OK                  ? "answered"
                         : status == ANEKIT_ERROR_UNSUPPORTED ? "refused"
                         : status == ANEKIT_ERROR_NO_DEVICE   ? "unavailable"
                                                              : "not tried";
    cli_tell_parent(json_pack("{ss so}", "result", result, "detail", take_message(cli)));
    return CLI_OK;
}

static void merge_message(void *into, json_t *message)
{
    json_object_update(into, message);
}

static cli_child run_job(cli_context *cli, const char *job, double seconds, json_t *answers)
{
    cli_child child = {.step_seconds = seconds, .on_message = merge_message, .context = answers};
    cli_run_child(cli, (const char *[]){"anekit", "probe", "device", "--child", job, NULL}, &child);
    return child;
}

/* An uncaught exception prints its reason there before the process ends. */
static const char *exception_in(cli_context *cli, const char *log)
{
    const char *found = strstr(log, "ncaught exception");
    if (!found)
        return "";
    while (found > log && found[-1] != '\n')
        found--;
    return cli_format(cli, ": %.*s", (int)strcspn(found, "\n"), found);
}

static json_t *try_feature(cli_context *cli, const char *name, double seconds)
{
    json_t *entry = json_pack("{ss}", "name", name);
    cli_child child = run_job(cli, name, seconds, entry);
    if (child.mishap) {
        const char *step = probe_text(entry, "step");
        const char *detail = cli_format(cli, "%s at the step '%s'%s", child.mishap,
                                        *step ? step : "start", exception_in(cli, child.log));
        json_object_set_new(entry, "detail", cli_json_string(detail));
        json_object_set_new(
            entry, "result",
            json_string(strstr(child.mishap, "timed out") ? "timed out" : "crashed"));
        json_object_set_new(entry, "log", cli_json_string(child.log));
    } else {
        json_object_del(entry, "step");
    }
    return entry;
}

static int describe(cli_context *cli, double seconds, json_t *report)
{
    const anekit_ane_machine *machine;
    CLI_TRY(cli_status(anekit_ane_describe(&machine, cli->diags)));
    json_t *facts =
        json_pack("{sb sb so so so sn sn sn sn sn}", "has_engine", machine->has_engine,
                  "virtual_machine", machine->is_virtual, "generation",
                  cli_json_string(machine->chip_is_known ? machine->chip->generation : NULL),
                  "architecture", known_text(machine->architecture), "cores",
                  known_number(machine->core_count ? (int64_t)machine->core_count : -1), "engines",
                  "subtype", "subtype_variant", "board_type", "virtual_client");
    cli_child child = run_job(cli, DESCRIBE, seconds, facts);
    if (child.mishap)
        cli_note(cli, "some facts are unknown: the process that asked for them %s%s", child.mishap,
                 exception_in(cli, child.log));
    return json_object_set_new(report, "device", facts) == 0 ? CLI_OK
                                                             : cli_fail(cli, "out of memory");
}

static const char *fact_text(cli_context *cli, const json_t *value)
{
    if (json_is_integer(value))
        return cli_format(cli, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_boolean(value))
        return json_is_true(value) ? "yes" : "no";
    return json_is_string(value) ? json_string_value(value) : "unknown";
}

static void print_results(cli_context *cli, const char *heading, const json_t *entries)
{
    cli_table table = {cli, "lll"};
    cli_cells(&table, heading);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        cli_cell(&table, "%s", probe_text(entry, "name"));
        cli_cell(&table, "%s", probe_text(entry, "result"));
        cli_cell(&table, "%s", probe_text(entry, "detail"));
    }
    putchar('\n');
    cli_print_table(&table);
}

static void print_report(cli_context *cli, json_t *report)
{
    printf("%s\n\n", probe_text(report, "source"));
    cli_table table = {cli, "ll"};
    cli_cells(&table, "fact\tvalue");
    json_t *facts = json_object_get(report, "device"), *value;
    const char *key;
    json_object_foreach (facts, key, value) {
        cli_cell(&table, "%s", key);
        cli_cell(&table, "%s", fact_text(cli, value));
    }
    cli_print_table(&table);
    print_results(cli, "interface\tresult\t", json_object_get(report, "features"));
    print_results(cli, "try\tresult\t", json_object_get(report, "tries"));
}

int probe_device(cli_context *cli)
{
    double seconds = 60;
    json_t *report;
    CLI_TRY(cli_number(cli, "timeout", 0.1, 3600, &seconds));
    /* Before anything can open a file under that number. */
    if (cli_has(cli, "child") && fcntl(CLI_CHILD_CHANNEL, F_SETFD, FD_CLOEXEC) != 0)
        return cli_usage(cli, "--child is for the probe's own use");
    CLI_TRY(probe_origin(cli, &report));
    if (cli_has(cli, "child"))
        return be_child(cli, cli_value(cli, "child"));
    CLI_TRY(describe(cli, seconds, report));
    json_t *found = json_array(), *tried = json_array();
    for (size_t i = 0; i < CLI_COUNT(features); i++) {
        bool is_there = anekit_ane_available(features[i], cli->diags) == ANEKIT_OK;
        cli_json_append(&found, json_pack("{ss ss so}", "name", features[i], "result",
                                          is_there ? "present" : "unavailable", "detail",
                                          take_message(cli)));
    }
    for (size_t i = 0; i < CLI_COUNT(tries); i++)
        cli_json_append(&tried, try_feature(cli, tries[i], seconds));
    if (json_object_update_new(report, json_pack("{so so}", "features", found, "tries", tried)))
        return cli_fail(cli, "out of memory");
    if (cli->json)
        return cli_print_json(cli, json_incref(report));
    print_report(cli, report);
    return CLI_OK;
}
