/* Describes a call as it begins and as it ends. The program may pass any object or nil, so each
 * one's class is checked before it is asked anything. */
#include "base/clock.h"
#include "probe/tracer/tracer.h"

#include <errno.h>
#include <stdatomic.h>

#define MAX_OPTION_BYTES 200

/* NULL unless the getter is as expected and the object is of its class. */
#define GET(name, object, class_name)                                                              \
    (AK_HAS(name) && ak_ns_is((object), (class_name)) ? AK_GET(name, (object)) : NULL)

void ak_trace_prepare(void)
{
    static const ak_message getters[] = {
        ak_message_model_url,         ak_message_url_path,
        ak_message_memory_path,       ak_message_request_inputs,
        ak_message_request_outputs,   ak_message_request_input_indices,
        ak_message_request_procedure, ak_message_request_output_indices,
        ak_message_wrapped_surface,
    };
    for (size_t i = 0; i < AK_COUNT(getters); i++)
        ak_apple_require_message(getters[i], NULL);
}

static const char *folder_of(id model)
{
    NSURL *url = GET(model_url, model, "_ANEModel");
    return ak_ns_text(url ? GET(url_path, url, "NSURL")
                          : GET(memory_path, model, "_ANEInMemoryModel"));
}

static json_t *number(id object)
{
    int64_t value;
    return ak_ns_integer(object, &value) ? json_integer(value) : json_null();
}

static json_t *describe_options(NSDictionary *options)
{
    json_t *described = json_object();
    NSArray *keys = GET(all_keys, options, "NSDictionary");
    for (size_t i = 0, count = ak_ns_count(keys); i < count; i++) {
        id key = ak_ns_at(keys, i);
        char text[MAX_OPTION_BYTES];
        snprintf(text, sizeof text, "%s",
                 ak_ns_describe(ak_apple.CFDictionaryGetValue(options, key)));
        json_object_set_new(described, ak_ns_describe(key), ak_trace_text(text));
    }
    return described;
}

static json_t *describe_ports(NSArray *objects, NSArray *indices)
{
    json_t *ports = json_array();
    for (size_t i = 0, count = ak_ns_count(objects); i < count; i++) {
        id object = ak_ns_at(objects, i);
        IOSurfaceRef surface = GET(wrapped_surface, object, "_ANEIOSurfaceObject");
        json_t *bytes = surface ? json_integer((json_int_t)ak_apple.IOSurfaceGetAllocSize(surface))
                                : json_null();
        json_array_append_new(
            ports, json_pack("{so so}", "symbol", number(ak_ns_at(indices, i)), "bytes", bytes));
    }
    return ports;
}

static void describe_request(_ANERequest *request, json_t *args)
{
    const char *kind = "_ANERequest";
    json_object_set_new(args, "procedure", number(GET(request_procedure, request, kind)));
    json_object_set_new(args, "inputs",
                        describe_ports(GET(request_inputs, request, kind),
                                       GET(request_input_indices, request, kind)));
    json_object_set_new(args, "outputs",
                        describe_ports(GET(request_outputs, request, kind),
                                       GET(request_output_indices, request, kind)));
}

static json_t *describe_arguments(const ak_trace_call *call)
{
    char address[32];
    snprintf(address, sizeof address, "%p", call->model);
    json_t *args = json_pack("{ss}", "model", call->model ? address : "nil");
    bool is_compile = ak_streq(call->step, "compile");
    const char *folder = is_compile || ak_streq(call->step, "load") ? folder_of(call->model) : NULL;
    if (folder)
        json_object_set_new(args, "path", ak_trace_text(folder));
    if (call->qos)
        json_object_set_new(args, "qos", json_integer(*call->qos));
    if (call->options)
        json_object_set_new(args, "options", describe_options(call->options));
    if (call->request)
        describe_request(call->request, args);
    /* Before the call, which may crash; and on a load too, as a cached program is not compiled. */
    const char *file = ak_ns_text(ak_ns_get(call->options, "kANEFNetPlistFilenameKey"));
    if (folder)
        ak_trace_keep(folder, file ? file : "model.mil", args);
    return args;
}

void ak_trace_begin(ak_trace_call *call)
{
    static atomic_uint_fast64_t last_serial;
    int saved_errno = errno;
    void *pool = ak_pool_push();
    call->serial = ++last_serial;
    call->earlier_error = *call->error;
    json_t *record = json_pack("{ss sI ss ss so}", "event", "begin", "id", (json_int_t)call->serial,
                               "step", call->step, "method", ak_message_text(call->message).text,
                               "args", describe_arguments(call));
    ak_trace_write(record, ak_now_ms());
    ak_pool_pop(pool);
    call->began_ms = ak_now_ms();
    errno = saved_errno;
}

/* A call can fail and leave the slot alone, and what the program had in it may be no object. */
static json_t *describe_error(const ak_trace_call *call)
{
    if (!*call->error || *call->error == call->earlier_error)
        return json_null();
    void *pool = ak_pool_push();
    anekit_diags *diags = anekit_diags_create();
    ak_ns_report(diags, "ane-call-failed", call->step, *call->error);
    const anekit_diag *report = anekit_diags_at(diags, 0);
    json_t *text = ak_trace_text(report ? report->message : NULL);
    anekit_diags_destroy(diags);
    ak_pool_pop(pool);
    return text;
}

bool ak_trace_end(const ak_trace_call *call, bool result)
{
    double ended_ms = ak_now_ms();
    int saved_errno = errno;
    ak_trace_write(json_pack("{ss sI sf sb so}", "event", "end", "id", (json_int_t)call->serial,
                             "elapsed_ms", ended_ms - call->began_ms, "ok", result, "error",
                             result ? json_null() : describe_error(call)),
                   ended_ms);
    errno = saved_errno;
    return result;
}
