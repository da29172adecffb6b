/* The Core Foundation functions, over the classes that they are bridged to. */
#include "ane/daemon.h"
#include "core/object.h"

#define UTF8 0x08000100
#define SINT64 4

const char kCFTypeArrayCallBacks[40], kCFTypeDictionaryKeyCallBacks[48],
    kCFTypeDictionaryValueCallBacks[40];

/* These functions need no pool of the caller's. */
#define CREATE(expression)                                                                         \
    ({                                                                                             \
        NSAutoreleasePool *pool = [NSAutoreleasePool new];                                         \
        id created = dbl_counted(expression);                                                      \
        [pool release];                                                                            \
        created;                                                                                   \
    })

#define REQUIRE(condition) ((condition) || dbl_violation("%s needs %s", __func__, #condition))

static bool are_objects(const id *objects, long count)
{
    bool is_right = true;
    for (long i = 0; is_right && i < count; i++)
        is_right = DBL_IS(objects[i], NSObject);
    return is_right;
}

id CFRetain(id object)
{
    return REQUIRE(object != nil) ? [object retain] : nil;
}

void CFRelease(id object)
{
    if (REQUIRE(object != nil))
        [object release];
}

id CFStringCreateWithCString(void *allocator, const char *text, uint32_t encoding)
{
    if (!REQUIRE(!allocator && text && encoding == UTF8))
        return nil;
    return CREATE([NSString stringWithUTF8String:text]);
}

id CFDataCreate(void *allocator, const uint8_t *bytes, long size)
{
    if (!REQUIRE(!allocator && size >= 0 && (bytes || !size)))
        return nil;
    return CREATE([NSData dataWithBytes:bytes length:size]);
}

id CFNumberCreate(void *allocator, long type, const int64_t *value)
{
    if (!REQUIRE(!allocator && type == SINT64 && value))
        return nil;
    return CREATE([NSNumber numberWithLongLong:*value]);
}

id CFArrayCreate(void *allocator, const id *values, long count, const void *callbacks)
{
    if (!REQUIRE(!allocator && count >= 0 && callbacks == kCFTypeArrayCallBacks) ||
        !are_objects(values, count))
        return nil;
    return CREATE([NSArray arrayWithObjects:values count:count]);
}

id CFDictionaryCreate(void *allocator, const id *keys, const id *values, long count,
                      const void *key_callbacks, const void *value_callbacks)
{
    if (!REQUIRE(!allocator && count >= 0 && key_callbacks == kCFTypeDictionaryKeyCallBacks) ||
        !REQUIRE(value_callbacks == kCFTypeDictionaryValueCallBacks) || !are_objects(keys, count) ||
        !are_objects(values, count))
        return nil;
    return CREATE([NSDictionary dictionaryWithObjects:values forKeys:(void *)keys count:count]);
}

id CFURLCreateFromFileSystemRepresentation(void *allocator, const char *path, long length,
                                           uint8_t is_folder)
{
    if (!REQUIRE(!allocator && path && length > 0 && !memchr(path, 0, length)))
        return nil;
    return CREATE([NSURL
        fileURLWithPath:[[[NSString alloc] initWithBytes:path
                                                  length:length
                                                encoding:NSUTF8StringEncoding] autorelease]
            isDirectory:is_folder]);
}

uint8_t CFNumberGetValue(NSNumber *number, long type, int64_t *value)
{
    if (!DBL_IS(number, NSNumber) || !REQUIRE(type == SINT64))
        return false;
    *value = [number longLongValue];
    return true;
}

uint8_t CFStringGetCString(NSString *string, char *text, long size, uint32_t encoding)
{
    if (!DBL_IS(string, NSString) || !REQUIRE(encoding == UTF8))
        return false;
    NSAutoreleasePool *pool = [NSAutoreleasePool new];
    bool fits = snprintf(text, size, "%s", [string UTF8String]) < size;
    [pool release];
    return fits;
}

long CFArrayGetCount(NSArray *array)
{
    return DBL_IS(array, NSArray) ? (long)[array count] : 0;
}

id CFArrayGetValueAtIndex(NSArray *array, long index)
{
    return REQUIRE(index >= 0 && index < CFArrayGetCount(array)) ? [array objectAtIndex:index]
                                                                 : nil;
}

id CFDictionaryGetValue(NSDictionary *dictionary, id key)
{
    return DBL_IS(dictionary, NSDictionary) && DBL_IS(key, NSObject) ? [dictionary objectForKey:key]
                                                                     : nil;
}

#define TYPE_ID(name, kind)                                                                        \
    unsigned long name(void)                                                                       \
    {                                                                                              \
        return (unsigned long)[kind class];                                                        \
    }
TYPE_ID(CFStringGetTypeID, NSString)
TYPE_ID(CFNumberGetTypeID, NSNumber)
TYPE_ID(CFArrayGetTypeID, NSArray)
TYPE_ID(CFDictionaryGetTypeID, NSDictionary)

unsigned long CFGetTypeID(id object)
{
    unsigned long known[] = {CFStringGetTypeID(), CFNumberGetTypeID(), CFArrayGetTypeID(),
                             CFDictionaryGetTypeID()};
    for (size_t i = 0; i < sizeof known / sizeof *known && REQUIRE(object != nil); i++)
        if ([object isKindOfClass:(Class)known[i]])
            return known[i];
    return 1;
}

/* In place of GNUstep's, so that each test has a folder of its own. */
NSString *NSTemporaryDirectory(void)
{
    return dbl_lend([NSString stringWithFormat:@"%s/", dbl_folder("temporary").text]);
}
