/* What Apple's runtime can tell of a framework and the GNU runtime cannot: its file, its classes
 * and their properties. A class or a method that is set to be missing is not listed. */
#include "core/ledger.h"

#include <dlfcn.h>
#include <objc/runtime.h>
#include <stdlib.h>
#include <string.h>

#define IMAGE "libane_double.so"

static const struct objc_property {
    const char *owner, *name, *attributes;
} properties[] = {
    {"_ANEModel", "modelURL", "T@\"NSURL\",R,N"},
    {"_ANEModel", "perfStatsMask", "TI,N"},
    {"_ANERequest", "inputArray", "T@\"NSArray\",R,N"},
    {"_ANEIOSurfaceObject", "ioSurface", "T^{__IOSurface=},R,N"},
};

static bool is_missing(const char *name)
{
    return strcmp(dbl_text(DBL_MISSING), name) == 0;
}

const char *class_getImageName(Class owner)
{
    return strncmp(class_getName(owner), "_ANE", 4) == 0 ? IMAGE : "";
}

const char **objc_copyClassNamesForImage(const char *image, unsigned *count)
{
    int total = objc_getClassList(NULL, 0);
    Class *classes = dbl_need(calloc(total, sizeof *classes));
    const char **names = dbl_need(calloc(total + 1, sizeof *names));
    total = objc_getClassList(classes, total);
    *count = 0;
    for (int i = 0; i < total; i++) {
        const char *name = class_getName(classes[i]);
        if (strcmp(class_getImageName(classes[i]), image) == 0 && !is_missing(name))
            names[(*count)++] = name;
    }
    free(classes);
    return names;
}

Method *class_copyMethodList(Class owner, unsigned *count)
{
    Method *(*next)(Class, unsigned *) = dlsym(RTLD_NEXT, "class_copyMethodList");
    unsigned total = 0, kept = 0;
    Method *methods = next(owner, &total);
    for (unsigned i = 0; i < total; i++)
        if (!is_missing(sel_getName(method_getName(methods[i]))))
            methods[kept++] = methods[i];
    if (methods)
        methods[kept] = NULL;
    if (count)
        *count = kept;
    return methods;
}

Property *class_copyPropertyList(Class owner, unsigned *count)
{
    size_t total = sizeof properties / sizeof *properties;
    Property *found = dbl_need(calloc(total + 1, sizeof *found));
    unsigned kept = 0;
    for (size_t i = 0; i < total; i++)
        if (strcmp(properties[i].owner, class_getName(owner)) == 0)
            found[kept++] = (Property)&properties[i];
    if (count)
        *count = kept;
    return found;
}

const char *property_getName(Property property)
{
    return property->name;
}

const char *property_getAttributes(Property property)
{
    return property->attributes;
}
