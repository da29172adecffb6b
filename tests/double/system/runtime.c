/* Stands before the runtime's look-ups, so that a class or a method can be missing or changed. */
#include "core/ledger.h"

#include <dlfcn.h>
#include <string.h>

typedef struct objc_class *Class;
typedef struct objc_method *Method;
typedef const struct objc_selector *SEL;

const char *sel_getName(SEL selector);
SEL method_getName(Method method);

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool is_named(dbl_setting setting, const char *name)
{
    return name && strcmp(dbl_text(setting), name) == 0;
}

Class objc_getClass(const char *name)
{
    /* The runtime's own calls come here too, and must find every class. */
    Dl_info caller;
    if (is_named(DBL_MISSING, name) && dladdr(__builtin_return_address(0), &caller) &&
        !strstr(caller.dli_fname, "libobjc"))
        return NULL;
    return NEXT(objc_getClass)(name);
}

Method class_getInstanceMethod(Class owner, SEL selector)
{
    return is_named(DBL_MISSING, sel_getName(selector))
               ? NULL
               : NEXT(class_getInstanceMethod)(owner, selector);
}

Method class_getClassMethod(Class owner, SEL selector)
{
    return is_named(DBL_MISSING, sel_getName(selector))
               ? NULL
               : NEXT(class_getClassMethod)(owner, selector);
}

const char *method_getTypeEncoding(Method method)
{
    const char *name = method ? sel_getName(method_getName(method)) : "";
    if (method && is_named(DBL_CHANGED, name))
        return "d32@0:8d16d24";
    /* GCC has no block type to declare it with. */
    if (strcmp(name, "setCompletionHandler:") == 0)
        return "v24@0:8@?16";
    return NEXT(method_getTypeEncoding)(method);
}
