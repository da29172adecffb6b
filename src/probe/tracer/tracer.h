/* The library that runs inside a traced program. It never prints, and starts no thread. */
#ifndef AK_PROBE_TRACER_TRACER_H
#define AK_PROBE_TRACER_TRACER_H

#include "backend/ane/objects.h"

#include <jansson.h>

/* log.c. False where this process is not being traced. */
bool ak_trace_open_log(void);
/* Adds the process, the thread and the time, appends the record and drops it. Accepts NULL. */
void ak_trace_write(json_t *record, double time_ms);
/* null for NULL. What is not UTF-8 is repaired. */
json_t *ak_trace_text(const char *text);

/* call.c. One call of a replaced method. What the method does not take is NULL. */
typedef struct ak_trace_call {
    ak_message message;
    const char *step; /* "compile", "load", "evaluate", "unload" or "chain" */
    id model;
    NSDictionary *options;
    _ANERequest *request;
    const uint32_t *qos;
    NSError **error; /* never NULL */

    NSError *earlier_error;
    uint64_t serial;
    double began_ms;
} ak_trace_call;

/* Finds the getters that describe a call's arguments. */
void ak_trace_prepare(void);
/* These two keep errno, and leave the caller's pool alone. The second returns `result`. */
void ak_trace_begin(ak_trace_call *call);
bool ak_trace_end(const ak_trace_call *call, bool result);

/* keep.c */
void ak_trace_keep_in(const char *folder);
/* Copies `folder`'s MIL `file` and its weights, if that was asked for and there is such a file, and
 * adds "saved" or "save_error" to the record. */
void ak_trace_keep(const char *folder, const char *file, json_t *record);

#endif
