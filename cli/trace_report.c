#include "trace_report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define JSON_STYLE (JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

void trace_report_begin(cli_context *cli, trace_report *report)
{
    report->open_calls = probe_hold(cli, json_object());
    report->methods = probe_hold(cli, json_object());
    report->saved = probe_hold(cli, json_object());
    report->faults = probe_hold(cli, json_object());
    if (report->is_perfetto)
        fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[", report->out);
    else
        fprintf(report->out, "trace on %s\n%10s  %-15s  %-8s  %10s  %-14s  %s\n",
                probe_text(report->summary, "source"), "at ms", "process/thread", "step", "took ms",
                "result", "method and arguments");
}

static void put_event(trace_report *report, json_t *event)
{
    if (event) {
        fputs(report->event_count++ ? ",\n" : "\n", report->out);
        json_dumpf(event, report->out, JSON_STYLE);
    }
    json_decref(event);
}

static void put_place(trace_report *report, const json_t *record, double at_ms)
{
    char place[64];
    snprintf(place, sizeof place, "%.0f/%.0f", number(record, "pid"), number(record, "tid"));
    fprintf(report->out, "%10.3f  %-15s  ", at_ms - report->began_ms, place);
}

/* As JSON, which keeps a path or an error with a line break on its line. */
static void put_value(trace_report *report, const char *key, const json_t *value)
{
    fprintf(report->out, " %s=", key);
    json_dumpf(value, report->out, JSON_STYLE);
}

static void add_process(trace_report *report, const json_t *record)
{
    report->process_count++;
    const json_t *faults = json_object_get(record, "faults");
    for (size_t i = 0; i < json_array_size(faults); i++)
        json_object_set(report->faults, json_string_value(json_array_get(faults, i)), json_true());
    if (report->is_perfetto) {
        bool is_hardware = json_is_true(json_object_get(report->summary, "hardware"));
        put_event(report, json_pack("{ss ss sO s{ss+}}", "name", "process_name", "ph", "M", "pid",
                                    json_object_get(record, "pid"), "args", "name",
                                    probe_text(record, "program"),
                                    is_hardware ? "" : " (" PROBE_DOUBLE_LABEL ")"));
        return;
    }
    put_place(report, record, number(record, "ms"));
    fprintf(report->out, "%-8s  %10s  %-14s ", "start", "", "");
    put_value(report, "program", json_object_get(record, "program"));
    fputc('\n', report->out);
}

static void add_to(json_t *totals, const char *key, json_int_t amount)
{
    json_object_set_new(totals, key, json_integer((json_int_t)number(totals, key) + amount));
}

static void count_call(trace_report *report, const char *method, bool is_ok, double elapsed_ms)
{
    if (!json_object_get(report->methods, method))
        json_object_set_new(report->methods, method, json_object());
    json_t *totals = json_object_get(report->methods, method);
    add_to(totals, "calls", 1);
    add_to(totals, "failed", !is_ok);
    json_object_set_new(totals, "total_ms", json_real(number(totals, "total_ms") + elapsed_ms));
    json_object_set_new(totals, "max_ms", json_real(fmax(number(totals, "max_ms"), elapsed_ms)));
}

/* `end` is NULL for a call that never returned, which is drawn up to the present. */
static void add_call(trace_report *report, const json_t *begin, const json_t *end)
{
    json_t *args = json_object_get(begin, "args"), *error = json_object_get(end, "error");
    const char *method = probe_text(begin, "method"), *step = probe_text(begin, "step");
    bool is_ok = json_is_true(json_object_get(end, "ok"));
    const char *result = !end ? "never returned" : is_ok ? "ok" : "failed";
    double elapsed_ms = end ? number(end, "elapsed_ms") : cli_now_ms() - number(begin, "ms");
    double at_ms = end ? number(end, "ms") - elapsed_ms : number(begin, "ms");
    report->call_count++;
    report->unfinished_count += !end;
    if (end)
        count_call(report, method, is_ok, elapsed_ms);
    if (json_is_string(error))
        json_object_set(args, "error", error);
    if (report->is_perfetto) {
        json_object_update_new(args, json_pack("{ss ss}", "method", method, "result", result));
        put_event(report, json_pack("{ss ss ss sf sf sO sO sO}", "name", step, "cat", "ane", "ph",
                                    "X", "ts", (at_ms - report->began_ms) * 1e3, "dur",
                                    elapsed_ms * 1e3, "pid", json_object_get(begin, "pid"), "tid",
                                    json_object_get(begin, "tid"), "args", args));
        return;
    }
    char took[32] = "?";
    if (end)
        snprintf(took, sizeof took, "%.3f", elapsed_ms);
    put_place(report, begin, at_ms);
    fprintf(report->out, "%-8s  %10s  %-14s  %s", step, took, result, method);
    const char *key;
    json_t *value;
    json_object_foreach (args, key, value) {
        if (!json_is_object(value) || json_object_size(value) > 0)
            put_value(report, key, value);
    }
    fputc('\n', report->out);
}

static void note_saving(trace_report *report, const json_t *args)
{
    if (*probe_text(args, "saved"))
        json_object_set(report->saved, probe_text(args, "saved"), json_true());
    if (*probe_text(args, "save_error")) {
        json_t *text = json_sprintf("a program was not saved: %s", probe_text(args, "save_error"));
        json_object_set(report->faults, json_string_value(text), json_true());
        json_decref(text);
    }
}

void trace_report_add(trace_report *report, const char *line, size_t length)
{
    json_t *record = json_loadb(line, length, 0, NULL);
    const char *event = probe_text(record, "event");
    char key[64];
    snprintf(key, sizeof key, "%.0f/%.0f", number(record, "pid"), number(record, "id"));
    const json_t *open = json_object_get(report->open_calls, key);
    if (strcmp(event, "start") == 0) {
        add_process(report, record);
    } else if (strcmp(event, "begin") == 0) {
        /* A process that calls exec keeps its number, and counts its calls afresh. */
        if (open)
            add_call(report, open, NULL);
        note_saving(report, json_object_get(record, "args"));
        json_object_set(report->open_calls, key, record);
    } else if (strcmp(event, "end") == 0 && open) {
        add_call(report, open, record);
        json_object_del(report->open_calls, key);
    } else {
        json_object_set(report->faults, "records were lost; the disk may be full", json_true());
    }
    json_decref(record);
}

static json_t *keys_of(json_t *set)
{
    json_t *keys = json_array(), *value;
    const char *key;
    json_object_foreach (set, key, value) {
        cli_json_append(&keys, json_string(key));
    }
    return keys;
}

static void put_totals(trace_report *report)
{
    if (json_object_size(report->methods) > 0)
        fprintf(report->out, "\n%8s  %6s  %10s  %10s  %10s  %s\n", "calls", "failed", "total ms",
                "mean ms", "max ms", "method");
    const char *method;
    json_t *totals;
    json_object_foreach (report->methods, method, totals) {
        double calls = number(totals, "calls"), total_ms = number(totals, "total_ms");
        fprintf(report->out, "%8.0f  %6.0f  %10.3f  %10.3f  %10.3f  %s\n", calls,
                number(totals, "failed"), total_ms, total_ms / calls, number(totals, "max_ms"),
                method);
    }
}

void trace_report_end(trace_report *report)
{
    const char *key;
    json_t *begin;
    json_object_foreach (report->open_calls, key, begin) {
        add_call(report, begin, NULL);
    }
    json_object_update_new(
        report->summary,
        json_pack("{sI sI sI sO so so}", "processes", (json_int_t)report->process_count, "calls",
                  (json_int_t)report->call_count, "never_returned",
                  (json_int_t)report->unfinished_count, "methods", report->methods, "saved",
                  keys_of(report->saved), "faults", keys_of(report->faults)));
    if (!report->is_perfetto) {
        put_totals(report);
        return;
    }
    fputs("\n],\"otherData\":", report->out);
    json_dumpf(report->summary, report->out, JSON_STYLE);
    fputs("}\n", report->out);
}
