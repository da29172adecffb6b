/* The machine, and the library's known program on each route. */
#include "exam.h"

#include <string.h>

#if defined(__APPLE__) && defined(__aarch64__)
#define EXPECTS_FRAMEWORKS true
#else
#define EXPECTS_FRAMEWORKS EXAM_IS_DOUBLE
#endif

void exam_machine(exam *e)
{
    const anekit_ane_machine *machine;
    exam_step(e, "interfaces");
    anekit_status status = anekit_ane_describe(&machine, e->cli->diags);
    if (status != ANEKIT_OK) {
        const anekit_diag *cause = anekit_diags_at(e->cli->diags, 0);
        bool is_left_out = cause && strcmp(cause->code, "no-such-device") == 0;
        if (EXPECTS_FRAMEWORKS && !is_left_out)
            exam_ok(e, status);
        else
            exam_skip(e, is_left_out ? "" : "there is no Neural Engine here");
        return;
    }
    e->facts = json_pack(
        "{so so ss sb so so sI sb sb}", "brand", cli_json_string(machine->brand), "architecture",
        cli_json_string(machine->architecture), "chip", machine->chip->name, "chip_is_known",
        machine->chip_is_known, "os_version", cli_json_string(machine->os_version), "os_build",
        cli_json_string(machine->os_build), "cores", (json_int_t)machine->core_count, "has_engine",
        machine->has_engine, "is_virtual", machine->is_virtual);
    const char *state = "";
    if (!machine->has_engine)
        state = machine->is_virtual ? "; this virtual machine has no Neural Engine"
                                    : "; macOS reports no Neural Engine";
    else if (!machine->chip_is_known)
        state = cli_format(e->cli, "; new to anekit, and taken for an %s", machine->chip->label);
    exam_summary(e, "%s%s (%s), macOS %s, build %s%s",
                 EXAM_IS_DOUBLE ? "the test double, not hardware, playing " : "", machine->brand,
                 *machine->architecture ? machine->architecture : "no architecture",
                 machine->os_version, machine->os_build, state);
    e->is_skipped = !machine->has_engine;
}

typedef struct trial_log {
    exam *e;
    const char *prefix; /* of the steps' names */
    const char *passed;
    int64_t row_bytes;
} trial_log;

static void note_ports(trial_log *log, const anekit_ane_step *step)
{
    cli_context *cli = log->e->cli;
    const char *text = "";
    for (size_t i = 0; i < step->port_count; i++) {
        const anekit_ane_port *port = &step->ports[i];
        text = cli_format(cli, "%s%s%s: %s, symbol %d, %zu bytes, strides", text, i ? "; " : "",
                          port->name, cli_shape_text(cli, &port->type), (int)port->symbol,
                          port->size_bytes);
        for (int axis = 0; axis < port->type.rank; axis++)
            text = cli_format(cli, "%s %lld", text, (long long)port->strides_bytes[axis]);
    }
    exam_note(log->e, "%s", text);
    log->row_bytes = step->ports[0].strides_bytes[1];
}

static void log_step(void *context, const anekit_ane_step *step)
{
    trial_log *log = context;
    if (step->outcome == ANEKIT_ANE_STARTED) {
        exam_step(log->e, "%s%s", log->prefix, step->name);
    } else if (step->outcome == ANEKIT_ANE_FAILED) {
        exam_stumble();
    } else {
        log->passed =
            cli_format(log->e->cli, "%s%s%s", log->passed, *log->passed ? ", " : "", step->name);
        if (step->port_count > 0 && log->row_bytes == 0)
            note_ports(log, step);
    }
}

static bool run_trial(trial_log *log, const char *route, size_t width)
{
    cli_context *cli = log->e->cli;
    anekit_ane_trial trial = {sizeof trial, route, width, 0, cli_value(cli, "cache-dir"),
                              log_step,     log};
    return exam_ok(log->e, anekit_ane_try_route(&trial, cli->diags));
}

void exam_route(exam *e)
{
    trial_log log = {e, "", ""};
    if (run_trial(&log, e->variant, 0))
        e->summary = log.passed;
}

/* The trial's values differ along both axes, so they are right only if the strides are. */
void exam_strides(exam *e)
{
    static const size_t widths[] = {1, 40, 4082};
    const char *rows = "";
    for (size_t i = 0; i < CLI_COUNT(widths); i++) {
        trial_log log = {e, cli_format(e->cli, "width %zu: ", widths[i]), ""};
        if (!run_trial(&log, e->route, widths[i]))
            return;
        rows = cli_format(e->cli, "%s%s%lld", rows, i ? ", " : "", (long long)log.row_bytes);
    }
    exam_summary(e, "rows of 1, 40 and 4082 elements take %s bytes, with the right values", rows);
}
