/* Counted objects. Each is in the ledger while it lives and becomes a zombie afterwards, so a leak,
 * a second release and a use after the pool has drained all show. */
#ifndef DOUBLE_OBJECT_H
#define DOUBLE_OBJECT_H

#import <Foundation/Foundation.h>

#include "core/failure.h"
#include "core/ledger.h"

#include <pthread.h>

/* +1 and zeroed. No initializer runs. */
id dbl_new(Class kind);
void dbl_release(id object);
id dbl_autorelease(id object);

/* For the @implementation of a counted class, which drops what it owns in -dispose. */
#define DBL_COUNTED                                                                                \
    -(oneway void)release                                                                          \
    {                                                                                              \
        dbl_release(self);                                                                         \
    }                                                                                              \
    -(id)autorelease                                                                               \
    {                                                                                              \
        return dbl_autorelease(self);                                                              \
    }

@interface DoubleObject : NSObject
- (void)dispose;
@end

/* Each returns false after a violation. `what` names the argument. */
bool dbl_check_class(id object, Class kind, const char *what);
bool dbl_check_array(id array, Class element, const char *what);
/* The first step of a private method: a pool is in place, and the method is not one that the
 * caller has been told is missing or changed. */
bool dbl_enter(id receiver, SEL selector);

#define DBL_ENTER() dbl_enter(self, _cmd)
#define DBL_IS(object, kind) dbl_check_class((object), [kind class], #object)
#define DBL_IS_OR_NIL(object, kind) (!(object) || DBL_IS(object, kind))
#define DBL_ARE(array, kind) dbl_check_array((array), [kind class], #array)

/* A counted +1 stand-in for a string, data, number, array, dictionary, URL or error. */
id dbl_counted(id plain);
/* The same, autoreleased. */
id dbl_lend(id plain);

/* Nil for a failure without an error. */
NSError *dbl_error(const dbl_failure *failure);
/* Fills the slot, which may be NULL, if there is an error. Returns false. */
bool dbl_report(const dbl_failure *failure, NSError **slot);

#endif
