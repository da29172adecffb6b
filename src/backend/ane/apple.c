/* Fills the table of calls, and checks each class, selector and type encoding. */
#include "backend/ane/apple.h"

#include "base/thread.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

ak_apple_table ak_apple;

static const struct symbol {
    ak_part part;
    ak_library library;
    const char *name;
    size_t offset;
} symbols[] = {
#define VARIABLE(part, library, type, name)                                                        \
    {AK_PART_##part, AK_LIBRARY_##library, #name, offsetof(ak_apple_table, name)},
#define FUNCTION(part, library, result, name, ...) VARIABLE(part, library, result, name)
#include "backend/ane/functions.inc"
#undef FUNCTION
#undef VARIABLE
};

static const struct method {
    ak_part part;
    const char *owner;
    char kind;
    const char *selector, *encoding;
} methods[] = {
#define MESSAGE(part, name, owner, kind, selector, encoding, ...)                                  \
    {AK_PART_##part, owner, kind, selector, encoding},
#include "backend/ane/messages.inc"
#undef MESSAGE
};

typedef struct verdict {
    bool is_known;
    char fault[512]; /* the first; empty where the part works */
} verdict;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static verdict verdicts[AK_PART_COUNT];
static atomic_uint loaded_in; /* the process generation that opened the libraries, or 0 */

static AK_PRINTF(2, 3) void blame(verdict *on, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!on->fault[0])
        vsnprintf(on->fault, sizeof on->fault, format, args);
    va_end(args);
}

/* Libraries stay open for good: their classes cannot be unloaded. */
static void *open_library(ak_library library, verdict *on)
{
    const char *path = ak_library_path(library);
    void *handle = path ? dlopen(path, RTLD_NOW) : NULL;
    if (!path)
        blame(on, "this is not macOS on Apple silicon");
    else if (!handle)
        blame(on, "%s does not load: %s", path, dlerror());
    return handle;
}

static void find_symbols(ak_part part, verdict *on)
{
    for (size_t i = 0; i < AK_COUNT(symbols) && !on->fault[0]; i++) {
        const struct symbol *symbol = &symbols[i];
        void *library = symbol->part == part ? open_library(symbol->library, on) : NULL;
        if (!library)
            continue;
        void *address = dlsym(library, symbol->name);
        if (!address)
            blame(on, "%s has no symbol %s", ak_library_path(symbol->library), symbol->name);
        memcpy((char *)&ak_apple + symbol->offset, &address, sizeof address);
    }
}

ak_message_label ak_message_text(ak_message message)
{
    const struct method *method = &methods[message];
    ak_message_label label;
    snprintf(label.text, sizeof label.text, "%c[%s %s]", method->kind, method->owner,
             method->selector);
    return label;
}

static void find_method(ak_message message, verdict *on)
{
    const struct method *wanted = &methods[message];
    SEL selector = ak_apple.selectors[message] = ak_apple.sel_registerName(wanted->selector);
    if (wanted->part == AK_PART_OBJECT)
        return;
    Class owner = ak_apple.objc_getClass(wanted->owner);
    if (!owner) {
        blame(on, "the class %s is missing", wanted->owner);
        return;
    }
    Method method = wanted->kind == '+' ? ak_apple.class_getClassMethod(owner, selector)
                                        : ak_apple.class_getInstanceMethod(owner, selector);
    const char *encoding = method ? ak_apple.method_getTypeEncoding(method) : NULL;
    if (!encoding)
        blame(on, "the method %s is missing", ak_message_text(message).text);
    else if (wanted->encoding && !ak_encoding_matches(encoding, wanted->encoding))
        blame(on, "the signature of %s has changed: its type encoding is %s, where %s is expected",
              ak_message_text(message).text, encoding, wanted->encoding);
    else
        ak_apple.classes[message] = owner;
}

static void find_methods(ak_part part, verdict *on)
{
    for (size_t i = 0; i < AK_COUNT(methods); i++) {
        if (methods[i].part == part)
            find_method((ak_message)i, on);
    }
}

static void start_base(verdict *on)
{
    if (ak_library_path(AK_LIBRARY_OBJC))
        loaded_in = ak_process_generation();
    find_symbols(AK_PART_BASE, on);
    void *runtime = on->fault[0] ? NULL : open_library(AK_LIBRARY_OBJC, on);
    const char *missing = runtime ? ak_objc_start(runtime) : NULL;
    if (missing)
        blame(on, "the Objective-C runtime has no %s", missing);
    if (on->fault[0])
        return;
    void *pool = ak_pool_push();
    verdict ignored = {0};
    find_methods(AK_PART_BASE, on);
    find_methods(AK_PART_OBJECT, on);
    if (open_library(AK_LIBRARY_ANE, &ignored))
        find_methods(AK_PART_OPTIONAL, &ignored);
    ak_pool_pop(pool);
}

static const verdict *judge(ak_part part)
{
    verdict *on = &verdicts[part];
    if (on->is_known)
        return on;
    on->is_known = true;
    if (part == AK_PART_BASE) {
        start_base(on);
        return on;
    }
    bool sends_requests = part == AK_PART_CLIENT || part == AK_PART_MEMORY;
    *on = *judge(sends_requests           ? AK_PART_REQUEST
                 : part == AK_PART_EVENTS ? AK_PART_CLIENT
                                          : AK_PART_BASE);
    if (on->fault[0])
        return on;
    void *pool = ak_pool_push();
    if (part == AK_PART_REQUEST)
        open_library(AK_LIBRARY_ANE, on);
    if (part == AK_PART_COREML)
        open_library(AK_LIBRARY_CORE_ML, on);
    /* Apple documents that a process without Core Graphics gets no default Metal device. */
    if (part == AK_PART_METAL)
        open_library(AK_LIBRARY_CORE_GRAPHICS, &(verdict){0});
    find_symbols(part, on);
    find_methods(part, on);
    ak_pool_pop(pool);
    return on;
}

bool ak_apple_is_inherited(void)
{
    return loaded_in && loaded_in != ak_process_generation();
}

anekit_status ak_apple_require_own_process(anekit_diags *diags)
{
    if (ak_apple_is_inherited())
        return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "forked", NULL,
                       "Apple's frameworks do not survive fork(); start this process with "
                       "posix_spawn or exec, or with Python's 'spawn' method");
    return ANEKIT_OK;
}

anekit_status ak_apple_require(ak_part part, anekit_diags *diags)
{
    AK_TRY(ak_apple_require_own_process(diags));
    pthread_mutex_lock(&lock);
    const verdict *on = judge(part);
    pthread_mutex_unlock(&lock);
    if (on->fault[0])
        return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "ane-unavailable", NULL, "%s", on->fault);
    return ANEKIT_OK;
}

anekit_status ak_apple_require_message(ak_message message, anekit_diags *diags)
{
    AK_TRY(ak_apple_require(AK_PART_BASE, diags));
    verdict on = {0};
    pthread_mutex_lock(&lock);
    void *pool = ak_pool_push();
    if (!ak_apple.classes[message])
        find_method(message, &on);
    ak_pool_pop(pool);
    pthread_mutex_unlock(&lock);
    if (on.fault[0])
        return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "ane-unavailable", NULL, "%s", on.fault);
    return ANEKIT_OK;
}
