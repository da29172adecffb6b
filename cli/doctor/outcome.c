/* From what a child says, and how it ends, to its entry in the report. */
#include "doctor.h"

#include <math.h>
#include <string.h>

typedef struct outcome {
    cli_context *cli;
    json_t *steps, *step; /* the latter is the last of the former */
    double step_began_ms;
    json_t *verdict; /* the child's last message */
    size_t fault_count;
    const char *failed_step, *fault; /* the first */
} outcome;

const char *doctor_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void set_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, cli_json_string(text));
}

/* Our own words, then the library's and Apple's. */
static const char *with_error(cli_context *cli, const json_t *message, const char *key)
{
    const char *words = doctor_text(message, key), *error = doctor_text(message, "error");
    return cli_format(cli, "%s%s%s", words, *words && *error ? ": " : "", doctor_scrub(cli, error));
}

static void end_step(outcome *o)
{
    json_object_set_new(o->step, "ms",
                        json_real(round((cli_now_ms() - o->step_began_ms) * 10) / 10));
}

static void begin_step(outcome *o, const char *name)
{
    end_step(o);
    json_t *step = json_pack("{ss ss}", "name", name, "status", "pass");
    o->step = json_array_append_new(o->steps, step) == 0 ? step : NULL;
    o->step_began_ms = cli_now_ms();
}

static void add_fault(outcome *o, const char *fault)
{
    set_text(o->step, "status", "fail");
    set_text(o->step, "detail", fault);
    if (o->fault_count++ == 0) {
        o->failed_step = doctor_text(o->step, "name");
        o->fault = fault;
    }
}

static void on_message(void *context, json_t *message)
{
    outcome *o = context;
    if (json_object_get(message, "step")) {
        begin_step(o, doctor_text(message, "step"));
    } else if (json_object_get(message, "note")) {
        set_text(o->step, "detail", doctor_text(message, "note"));
    } else if (json_object_get(message, "stumble")) {
        set_text(o->step, "status", "fail");
    } else if (json_object_get(message, "fault")) {
        add_fault(o, with_error(o->cli, message, "fault"));
    } else {
        json_decref(o->verdict);
        o->verdict = json_incref(message);
    }
}

/* Returns what the child printed. */
static const char *run_round(outcome *o, const doctor_check *check, unsigned round,
                             const doctor_settings *settings)
{
    cli_context *cli = o->cli;
    const char *folder = cli_value(cli, "cache-dir");
    const char *arguments[7] = {
        "anekit", "doctor",
        cli_format(cli, "--child=%s,%u,%llu", check->name, round,
                   (unsigned long long)settings->nonce),
        cli_format(cli, "--timeout=%llu", (unsigned long long)settings->step_seconds)};
    size_t count = 4;
    if (settings->route)
        arguments[count++] = cli_format(cli, "--route=%s", settings->route);
    if (folder)
        arguments[count] = cli_format(cli, "--cache-dir=%s", folder);

    json_decref(o->verdict);
    o->verdict = NULL;
    begin_step(o, "start");
    cli_child child = {.step_seconds = (double)settings->step_seconds, on_message, o};
    cli_run_child(cli, arguments, &child);
    if (child.mishap && o->verdict)
        begin_step(o, "clean up");
    if (child.mishap || !o->verdict)
        add_fault(o, child.mishap ? child.mishap : "ended without a result");
    end_step(o);
    return child.log;
}

static void describe_failure(const outcome *o, const doctor_check *check, json_t *entry)
{
    cli_context *cli = o->cli;
    const char *more =
        o->fault_count > 1 ? cli_format(cli, " (and %zu more)", o->fault_count - 1) : "";
    const char *first = doctor_step_advice(o->failed_step);
    set_text(entry, "status", "fail");
    set_text(entry, "detail", cli_format(cli, "step '%s'%s: %s", o->failed_step, more, o->fault));
    set_text(entry, "failed_step", o->failed_step);
    set_text(entry, "advice",
             first ? cli_format(cli, "%s; %s", first, check->advice) : check->advice);
}

json_t *doctor_skipped(const doctor_check *check, const char *reason)
{
    return json_pack("{ss ss so}", "name", check->name, "status", "skip", "detail",
                     cli_json_string(reason));
}

json_t *doctor_examine(cli_context *cli, const doctor_check *check, const doctor_settings *settings)
{
    outcome o = {cli, json_array()};
    const char *log = "";
    bool is_skipped = false;
    for (unsigned i = 0; i <= check->extra_rounds && o.fault_count == 0 && !is_skipped; i++) {
        log = run_round(&o, check, i, settings);
        is_skipped = json_is_true(json_object_get(o.verdict, "skipped"));
    }
    json_t *entry = doctor_skipped(check, with_error(cli, o.verdict, "summary"));
    if (o.fault_count > 0)
        describe_failure(&o, check, entry);
    else if (!is_skipped)
        set_text(entry, "status", "pass");
    if (o.fault_count > 0 && *log)
        set_text(entry, "log", doctor_scrub(cli, log));
    if (json_object_get(o.verdict, "facts"))
        json_object_set(entry, "facts", json_object_get(o.verdict, "facts"));
    json_object_set_new(entry, "steps", o.steps);
    json_decref(o.verdict);
    return entry;
}
