/* Turns the tracer's records into text or a Perfetto trace, as they arrive. */
#ifndef ANEKIT_CLI_TRACE_REPORT_H
#define ANEKIT_CLI_TRACE_REPORT_H

#include "probe.h"

typedef struct trace_report {
    FILE *out;
    bool is_perfetto;
    json_t *summary; /* starts as the origin; gains methods, saved, faults and counts */
    double began_ms;

    json_t *open_calls, *methods, *saved, *faults;
    size_t process_count, call_count, unfinished_count, event_count;
} trace_report;

/* The caller fills the first four fields. */
void trace_report_begin(cli_context *cli, trace_report *report);
void trace_report_add(trace_report *report, const char *line, size_t length);
/* Reports the calls that never returned, and completes the summary. */
void trace_report_end(trace_report *report);

#endif
