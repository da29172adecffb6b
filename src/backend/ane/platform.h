/* All that differs between macOS and a build with AK_ANE_DOUBLE, which talks to the test double on
 * the GNU Objective-C runtime. */
#ifndef AK_BACKEND_ANE_PLATFORM_H
#define AK_BACKEND_ANE_PLATFORM_H

#include "base/common.h"

/* Ends the device's description, so that no result from the double passes for hardware's. */
#ifdef AK_ANE_DOUBLE
#define AK_ANE_LABEL "; test double, not hardware"
#else
#define AK_ANE_LABEL ""
#endif

typedef void *id;
typedef struct objc_class *Class;
typedef struct objc_selector *SEL;
typedef struct objc_method *Method;
typedef struct objc_property *objc_property_t;
typedef void ak_function(void);

typedef enum ak_library {
    AK_LIBRARY_SYSTEM,
    AK_LIBRARY_OBJC,
    AK_LIBRARY_CORE_FOUNDATION,
    AK_LIBRARY_FOUNDATION,
    AK_LIBRARY_IOSURFACE,
    AK_LIBRARY_ANE,
    AK_LIBRARY_ESPRESSO,
    AK_LIBRARY_CORE_ML,
    AK_LIBRARY_IOREPORT,
    AK_LIBRARY_CORE_GRAPHICS,
    AK_LIBRARY_METAL,
} ak_library;

/* NULL on a system that has no Neural Engine. */
const char *ak_library_path(ak_library library);

/* Finds what the calls below need in the runtime. Returns the name of what is missing, or NULL. */
const char *ak_objc_start(void *runtime);

/* What to call, cast to the method's exact type, in order to send a message. */
ak_function *ak_objc_sender(id receiver, SEL selector);
/* Both accept NULL. */
id ak_objc_retain(id object);
void ak_objc_release(id object);
/* Every use of Apple's objects lies between these two, on one thread. */
void *ak_pool_push(void);
void ak_pool_pop(void *pool);

/* Compares a method's type encoding with one in Apple's spelling, without the digits. */
bool ak_encoding_matches(const char *found, const char *expected);

#endif
