/* anekit probe */
#include "probe.h"

#include <string.h>

CLI_RELEASER(release_json, json_decref)

json_t *probe_hold(cli_context *cli, json_t *value)
{
    cli_defer(cli, release_json, value);
    return value;
}

const char *probe_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int probe_origin(cli_context *cli, json_t **out)
{
    const anekit_ane_machine *machine;
    anekit_status status = anekit_ane_describe(&machine, cli->diags);
    if (status != ANEKIT_OK) {
        cli_note(cli,
                 "'%s' looks inside Apple's framework for the Neural Engine, so it needs a Mac",
                 cli->command->name);
        return cli_status(status);
    }
    bool is_hardware = anekit_probe_is_hardware();
    const char *source = cli_format(
        cli, is_hardware ? "%s, macOS %s (%s)" : PROBE_DOUBLE_LABEL " (it plays %s, macOS %s, %s)",
        machine->brand, machine->os_version, machine->os_build);
    *out =
        probe_hold(cli, json_pack("{sb so so so so}", "hardware", is_hardware, "source",
                                  cli_json_string(source), "chip", cli_json_string(machine->brand),
                                  "os_version", cli_json_string(machine->os_version), "os_build",
                                  cli_json_string(machine->os_build)));
    return *out ? CLI_OK : cli_fail(cli, "out of memory");
}

static const cli_flag classes_flags[] = {
    {"compare", "FILE", "classes: show what changed since this saved listing"},
    {0},
};

static const cli_flag device_flags[] = {
    {"timeout", "SECONDS", "device: how long each step of a try may take (60)"},
    {"child", "JOB", "device: how it starts each try in a process of its own"},
    {0},
};

static const cli_flag power_flags[] = {
    {"seconds", "X", "power: the length of a sample (1)"},
    {"count", "N", "power: how many samples to take (1)"},
    {0},
};

static const struct probe {
    const char *name;
    int (*run)(cli_context *cli);
    const cli_flag *flags;
    size_t most_operands;
} probes[] = {
    {"classes", probe_classes, classes_flags, 2},
    {"device", probe_device, device_flags, 1},
    {"power", probe_power, power_flags, 1},
};

static int run_probe(cli_context *cli)
{
    const struct probe *chosen = NULL;
    for (size_t i = 0; i < CLI_COUNT(probes); i++)
        chosen = strcmp(cli->operands[0], probes[i].name) == 0 ? &probes[i] : chosen;
    if (!chosen)
        return cli_usage(cli, "'probe' takes classes, device or power, not '%s'", cli->operands[0]);
    if (cli->operand_count > chosen->most_operands)
        return cli_usage(cli, "'probe %s' does not expect '%s'", chosen->name, cli->operands[1]);
    for (const struct probe *other = probes; other < probes + CLI_COUNT(probes); other++)
        for (const cli_flag *flag = other->flags; other != chosen && flag->name; flag++)
            if (cli_has(cli, flag->name))
                return cli_usage(cli, "--%s is for 'probe %s'", flag->name, other->name);
    return chosen->run(cli);
}

const cli_command cli_probe_command = {
    .name = "probe",
    .operands = "classes [LISTING.json] | device | power",
    .least_operands = 1,
    .most_operands = 2,
    .summary = "Look inside the Neural Engine: its classes, its features and its power",
    .example = "anekit probe classes --json > before.json\n"
               "  anekit probe classes --compare before.json",
    .flags = {classes_flags, device_flags, power_flags},
    .run = run_probe,
};
