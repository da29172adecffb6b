#include "core/object.h"

#include <objc/runtime.h>

/* How many dead objects keep their memory, and so can still tell of a use. */
#define GRAVE_COUNT (1 << 16)

@interface DoubleZombie : NSObject
@end

static intptr_t haunt(id self, SEL selector)
{
    return dbl_violation("-%s was sent to the freed object %p: it was released too often, or not "
                         "retained beyond its pool",
                         sel_getName(selector), (void *)self);
}

@implementation DoubleZombie

+ (void)initialize
{
    const char *inherited[] = {"retain",      "release", "autorelease",    "respondsToSelector:",
                               "description", "hash",    "isKindOfClass:", "isEqual:"};
    for (size_t i = 0; i < sizeof inherited / sizeof *inherited; i++)
        [self resolveInstanceMethod:sel_registerName(inherited[i])];
}

+ (BOOL)resolveInstanceMethod:(SEL)selector
{
    class_addMethod(self, selector, (IMP)(void (*)(void))haunt, "q16@0:8");
    return YES;
}

@end

@implementation DoubleObject
DBL_COUNTED

/* As on a Mac, only the factories make these objects. */
- (id)init
{
    return nil;
}

- (void)dispose
{
}

@end

id dbl_new(Class kind)
{
    dbl_count_object(class_getName(kind), 1);
    return dbl_need(NSAllocateObject(kind, 0, NSDefaultMallocZone()));
}

void dbl_release(id object)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static id graves[GRAVE_COUNT];
    static size_t next;
    if (!NSDecrementExtraRefCountWasZero(object))
        return;
    [object dispose];
    dbl_count_object(class_getName(object_setClass(object, [DoubleZombie class])), -1);
    pthread_mutex_lock(&lock);
    id oldest = graves[next];
    graves[next] = object;
    next = (next + 1) % GRAVE_COUNT;
    pthread_mutex_unlock(&lock);
    if (oldest)
        NSDeallocateObject(oldest);
}

id dbl_autorelease(id object)
{
    if ([NSAutoreleasePool currentPool])
        [NSAutoreleasePool addObject:object];
    else
        dbl_violation("a %s was autoreleased outside any pool", object_getClassName(object));
    return object;
}

bool dbl_check_class(id object, Class kind, const char *what)
{
    return [object isKindOfClass:kind] ||
           dbl_violation("`%s` must be of class %s, but is %s", what, class_getName(kind),
                         object ? object_getClassName(object) : "nil");
}

bool dbl_check_array(id array, Class element, const char *what)
{
    bool is_right = dbl_check_class(array, [NSArray class], what);
    for (NSUInteger i = 0; is_right && i < [(NSArray *)array count]; i++)
        is_right = dbl_check_class([array objectAtIndex:i], element, what);
    return is_right;
}

static bool names(dbl_setting setting, id receiver, SEL selector)
{
    const char *name = dbl_text(setting);
    return *name && (strcmp(name, sel_getName(selector)) == 0 ||
                     strcmp(name, object_getClassName(receiver)) == 0);
}

bool dbl_enter(id receiver, SEL selector)
{
    if (names(DBL_MISSING, receiver, selector) || names(DBL_CHANGED, receiver, selector))
        return dbl_violation("%s was sent, though it is missing or has changed",
                             sel_getName(selector));
    return [NSAutoreleasePool currentPool] ||
           dbl_violation("%s was sent outside any autorelease pool", sel_getName(selector));
}

id dbl_lend(id plain)
{
    return [dbl_counted(plain) autorelease];
}

static NSError *make_error(NSString *domain, long code, const char *text, NSError *underlying)
{
    NSString *description = [NSString stringWithCString:text encoding:NSISOLatin1StringEncoding];
    NSDictionary *info =
        [NSDictionary dictionaryWithObjectsAndKeys:description, NSLocalizedDescriptionKey,
                                                   underlying, NSUnderlyingErrorKey, nil];
    return dbl_lend([NSError errorWithDomain:domain code:code userInfo:info]);
}

NSError *dbl_error(const dbl_failure *failure)
{
    if (!failure->domain)
        return nil;
    NSString *domain = [NSString stringWithUTF8String:failure->domain];
    NSError *cause = failure->underlying[0] ? make_error(domain, 1, failure->underlying, nil) : nil;
    return make_error(domain, failure->code, failure->text, cause);
}

bool dbl_report(const dbl_failure *failure, NSError **slot)
{
    if (slot && failure->domain)
        *slot = dbl_error(failure);
    return false;
}
