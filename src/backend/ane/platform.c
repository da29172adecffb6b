#include "backend/ane/platform.h"

#include <dlfcn.h>

#define FIND(library, pointer, name)                                                               \
    if (!(*(void **)&(pointer) = dlsym((library), (name))))                                        \
    return (name)

#ifndef AK_ANE_DOUBLE

#define BOOL_ENCODING 'B'

const char *ak_library_path(ak_library library)
{
#if defined(__APPLE__) && defined(__aarch64__)
    static const char *const paths[] = {
        "/usr/lib/libSystem.B.dylib",
        "/usr/lib/libobjc.A.dylib",
        "/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation",
        "/System/Library/Frameworks/Foundation.framework/Foundation",
        "/System/Library/Frameworks/IOSurface.framework/IOSurface",
        "/System/Library/PrivateFrameworks/AppleNeuralEngine.framework/AppleNeuralEngine",
        "/System/Library/PrivateFrameworks/Espresso.framework/Espresso",
        "/System/Library/Frameworks/CoreML.framework/CoreML",
        "/usr/lib/libIOReport.dylib",
        "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics",
        "/System/Library/Frameworks/Metal.framework/Metal",
    };
    _Static_assert(AK_COUNT(paths) == AK_LIBRARY_METAL + 1, "one path for each library");
    return paths[library];
#else
    (void)library;
    return NULL;
#endif
}

static ak_function *send_message;
static id (*retain)(id);
static void (*release)(id);
static void *(*push_pool)(void);
static void (*pop_pool)(void *);

const char *ak_objc_start(void *runtime)
{
    FIND(runtime, send_message, "objc_msgSend");
    FIND(runtime, retain, "objc_retain");
    FIND(runtime, release, "objc_release");
    FIND(runtime, push_pool, "objc_autoreleasePoolPush");
    FIND(runtime, pop_pool, "objc_autoreleasePoolPop");
    return NULL;
}

ak_function *ak_objc_sender(id receiver, SEL selector)
{
    (void)receiver;
    (void)selector;
    return send_message;
}

id ak_objc_retain(id object)
{
    return object ? retain(object) : NULL;
}

void ak_objc_release(id object)
{
    if (object)
        release(object);
}

void *ak_pool_push(void)
{
    return push_pool();
}

void ak_pool_pop(void *pool)
{
    pop_pool(pool);
}

#else

#define BOOL_ENCODING 'C'

const char *ak_library_path(ak_library library)
{
    (void)library;
    return AK_ANE_DOUBLE_LIBRARY;
}

static ak_function *(*look_up)(id, SEL);
static Class pool_class;
static SEL retain, release, create;

const char *ak_objc_start(void *runtime)
{
    Class (*find_class)(const char *);
    SEL (*find_selector)(const char *);
    FIND(runtime, look_up, "objc_msg_lookup");
    FIND(runtime, find_class, "objc_getClass");
    FIND(runtime, find_selector, "sel_registerName");
    retain = find_selector("retain");
    release = find_selector("release");
    create = find_selector("new");
    pool_class = find_class("NSAutoreleasePool");
    return pool_class ? NULL : "NSAutoreleasePool";
}

ak_function *ak_objc_sender(id receiver, SEL selector)
{
    return look_up(receiver, selector);
}

id ak_objc_retain(id object)
{
    return object ? ((id(*)(id, SEL))look_up(object, retain))(object, retain) : NULL;
}

void ak_objc_release(id object)
{
    if (object)
        ((void (*)(id, SEL))look_up(object, release))(object, release);
}

void *ak_pool_push(void)
{
    return ((id(*)(id, SEL))look_up(pool_class, create))(pool_class, create);
}

void ak_pool_pop(void *pool)
{
    ak_objc_release(pool);
}

#endif

bool ak_encoding_matches(const char *found, const char *expected)
{
    for (; *found; found++) {
        if (*found >= '0' && *found <= '9')
            continue;
        if (*found != *expected && !(*expected == 'B' && *found == BOOL_ENCODING))
            return false;
        expected++;
    }
    return *expected == '\0';
}
