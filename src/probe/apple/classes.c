/* Lists the framework's classes from the Objective-C runtime. It sends none of them a message. */
#include "backend/ane/apple.h"
#include "base/arena.h"

#include <anekit/probe.h>

#include <stdlib.h>

/* The texts are the runtime's, and last as long as the process. */
typedef struct listing {
    anekit_probe_listing public;
    ak_arena arena;
} listing;

typedef struct member_list {
    ak_arena *arena;
    anekit_probe_member *items;
    size_t count;
    bool lacks_memory;
} member_list;

/* By several classes, since the listing matters most when one of them has gone. */
static const char *find_image(void)
{
    static const char *const landmarks[] = {"_ANEClient", "_ANEModel", "_ANERequest",
                                            "_ANEDeviceInfo"};
    for (size_t i = 0; i < AK_COUNT(landmarks); i++) {
        Class found = ak_apple.objc_getClass(landmarks[i]);
        if (found)
            return ak_apple.class_getImageName(found);
    }
    return NULL;
}

static void add(member_list *to, char kind, const char *name, const char *encoding)
{
    anekit_probe_member member = {kind, name, encoding ? encoding : ""};
    to->lacks_memory |= name && !AK_PUSH(to->arena, to->items, to->count, member);
}

static void add_methods(member_list *to, Class owner, char kind)
{
    unsigned count = 0;
    Method *methods = owner ? ak_apple.class_copyMethodList(owner, &count) : NULL;
    for (unsigned i = 0; methods && i < count; i++)
        add(to, kind, ak_apple.sel_getName(ak_apple.method_getName(methods[i])),
            ak_apple.method_getTypeEncoding(methods[i]));
    free(methods);
}

static void add_properties(member_list *to, Class owner)
{
    unsigned count = 0;
    objc_property_t *properties = owner ? ak_apple.class_copyPropertyList(owner, &count) : NULL;
    for (unsigned i = 0; properties && i < count; i++)
        add(to, '@', ak_apple.property_getName(properties[i]),
            ak_apple.property_getAttributes(properties[i]));
    free(properties);
}

static int compare_members(const void *left, const void *right)
{
    const anekit_probe_member *a = left, *b = right;
    int order = a->kind != b->kind ? a->kind - b->kind : strcmp(a->name, b->name);
    return order ? order : strcmp(a->encoding, b->encoding);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool describe(ak_arena *arena, const char *name, anekit_probe_class *out)
{
    Class owner = ak_apple.objc_getClass(name);
    Class parent = owner ? ak_apple.class_getSuperclass(owner) : NULL;
    member_list members = {arena};
    add_methods(&members, owner ? ak_apple.objc_getMetaClass(name) : NULL, '+');
    add_methods(&members, owner, '-');
    add_properties(&members, owner);
    if (members.count > 0)
        qsort(members.items, members.count, sizeof *members.items, compare_members);
    *out = (anekit_probe_class){name, parent ? ak_apple.class_getName(parent) : "", members.items};
    /* A category or a protocol can declare a member a second time. */
    for (size_t i = 0; i < members.count; i++) {
        const anekit_probe_member *member = &members.items[i];
        if (i == 0 || member[-1].kind != member->kind || !ak_streq(member[-1].name, member->name))
            members.items[out->member_count++] = *member;
    }
    return !members.lacks_memory;
}

anekit_status anekit_probe_list_classes(anekit_probe_listing **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the listing");
    *out = NULL;
    AK_TRY(ak_apple_require(AK_PART_REFLECTION, diags));
    const char *image = find_image();
    unsigned count = 0;
    const char **names = image ? ak_apple.objc_copyClassNamesForImage(image, &count) : NULL;
    if (!names)
        return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "ane-unavailable", NULL,
                       "%s did not load, or has none of the classes that anekit knows",
                       ak_library_path(AK_LIBRARY_ANE));
    qsort(names, count, sizeof *names, compare_names);
    listing *made = calloc(1, sizeof *made);
    anekit_probe_class *classes = made ? AK_NEW(&made->arena, anekit_probe_class, count) : NULL;
    bool is_whole = classes != NULL;
    for (unsigned i = 0; is_whole && i < count; i++)
        is_whole = describe(&made->arena, names[i], &classes[i]);
    free(names);
    if (!is_whole) {
        anekit_probe_listing_destroy((anekit_probe_listing *)made);
        return ak_fail_memory(diags);
    }
    made->public = (anekit_probe_listing){image, classes, count};
    *out = &made->public;
    return ANEKIT_OK;
}

void anekit_probe_listing_destroy(anekit_probe_listing *given)
{
    if (given)
        ak_arena_free(&((listing *)given)->arena);
    free(given);
}
