/* Replaces the methods that compile, load and evaluate, as the library is loaded. */
#include "base/clock.h"
#include "probe/tracer/tracer.h"

#include <anekit/probe.h>

#include <errno.h>
#include <stdlib.h>

static ak_function *originals[AK_MESSAGE_COUNT];

/* Defines hook_NAME. Declaring it with the table's prototype first makes the compiler compare the
 * two. The arguments after `passed` initialize the ak_trace_call. */
/* NOLINTBEGIN(bugprone-macro-parentheses): two arguments are lists in brackets. */
#define HOOK(name, parameters, passed, ...)                                                        \
    static ak_prototype_##name hook_##name;                                                        \
    static bool hook_##name parameters                                                             \
    {                                                                                              \
        NSError *unwanted = NULL;                                                                  \
        error = error ? error : &unwanted;                                                         \
        ak_trace_call call = {ak_message_##name, __VA_ARGS__, .error = error};                     \
        ak_trace_begin(&call);                                                                     \
        return ak_trace_end(&call, ((ak_prototype_##name *)originals[ak_message_##name])passed);   \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
#define CLIENT_HOOK(name, step)                                                                    \
    HOOK(name, (id self, SEL sel, _ANEModel *model, NSDictionary *options, uint32_t qos,           \
                NSError **error),                                                                  \
         (self, sel, model, options, qos, error), step, model, options, NULL, &qos)
#define EVALUATE_HOOK(name)                                                                        \
    HOOK(name, (id self, SEL sel, _ANEModel *model, NSDictionary *options, _ANERequest *request,   \
                uint32_t qos, NSError **error),                                                    \
         (self, sel, model, options, request, qos, error), "evaluate", model, options, request, &qos)
#define MEMORY_HOOK(name, step)                                                                    \
    HOOK(name, (id self, SEL sel, uint32_t qos, NSDictionary *options, NSError **error),           \
         (self, sel, qos, options, error), step, self, options, NULL, &qos)

CLIENT_HOOK(client_compile, "compile")
CLIENT_HOOK(client_load, "load")
CLIENT_HOOK(client_unload, "unload")
EVALUATE_HOOK(client_evaluate)
EVALUATE_HOOK(client_evaluate_direct)
HOOK(client_evaluate_real_time,
     (id self, SEL sel, _ANEModel *model, NSDictionary *options, _ANERequest *request,
      NSError **error),
     (self, sel, model, options, request, error), "evaluate", model, options, request)
HOOK(chain_prepare,
     (id self, SEL sel, _ANEModel *model, NSDictionary *options, _ANEChainingRequest *request,
      uint32_t qos, NSError **error),
     (self, sel, model, options, request, qos, error), "chain", model, options, NULL, &qos)

MEMORY_HOOK(memory_compile, "compile")
MEMORY_HOOK(memory_load, "load")
HOOK(memory_evaluate,
     (id self, SEL sel, uint32_t qos, NSDictionary *options, _ANERequest *request, NSError **error),
     (self, sel, qos, options, request, error), "evaluate", self, options, request, &qos)
HOOK(memory_unload, (id self, SEL sel, uint32_t qos, NSError **error),
     (self, sel, qos, error), "unload", self, NULL, NULL, &qos)

HOOK(process_request,
     (id self, SEL sel, _ANERequest *request, _ANEModel *model, uint32_t qos, uint64_t queue,
      uint64_t model_id, NSDictionary *options, uint32_t *value, NSError **error),
     (self, sel, request, model, qos, queue, model_id, options, value, error),
     "evaluate", model, options, request, &qos)

#define ROW(name) {ak_message_##name, (ak_function *)hook_##name}
static const struct hook {
    ak_message message;
    ak_function *replacement;
} hooks[] = {
    ROW(client_compile), ROW(client_load), ROW(client_unload), ROW(client_evaluate),
    ROW(client_evaluate_direct), ROW(client_evaluate_real_time), ROW(chain_prepare),
    ROW(memory_compile), ROW(memory_load), ROW(memory_evaluate), ROW(memory_unload),
    ROW(process_request),
};
/* clang-format on */

/* A method whose encoding has changed is left alone: forwarding it would garble its arguments. */
static bool replace(const struct hook *hook, anekit_diags *diags)
{
    if (ak_apple_require_message(hook->message, diags) != ANEKIT_OK)
        return false;
    Method method = ak_apple.class_getInstanceMethod(ak_apple.classes[hook->message],
                                                     ak_apple.selectors[hook->message]);
    originals[hook->message] = ak_apple.method_getImplementation(method);
    ak_apple.method_setImplementation(method, hook->replacement);
    return true;
}

static const char *program_name(void)
{
#ifdef __APPLE__
    return getprogname();
#else
    return program_invocation_short_name;
#endif
}

/* It loads the framework itself, so that a program which does so later finds the methods replaced.
 * Waiting for that moment would mean working inside the loader's or the runtime's lock. */
__attribute__((constructor)) static void start(void)
{
    int saved_errno = errno;
    if (ak_trace_open_log()) {
        ak_trace_keep_in(getenv(ANEKIT_TRACE_MIL_VARIABLE));
        anekit_diags *diags = anekit_diags_create();
        int replaced = 0;
        if (ak_apple_require(AK_PART_REFLECTION, diags) == ANEKIT_OK) {
            ak_trace_prepare();
            for (size_t i = 0; i < AK_COUNT(hooks); i++)
                replaced += replace(&hooks[i], diags);
        }
        json_t *faults = json_array();
        for (size_t i = 0; i < anekit_diags_count(diags); i++)
            json_array_append_new(faults, ak_trace_text(anekit_diags_at(diags, i)->message));
        anekit_diags_destroy(diags);
        ak_trace_write(json_pack("{ss so si so}", "event", "start", "program",
                                 ak_trace_text(program_name()), "replaced", replaced, "faults",
                                 faults),
                       ak_now_ms());
    }
    errno = saved_errno;
}
