/* Counted stand-ins for Foundation's values. Each forwards its class's primitive methods. */
#include "core/object.h"

#define STAND_IN(name, base)                                                                       \
    @interface name : base {                                                                       \
      @public                                                                                      \
        base *plain;                                                                               \
    }                                                                                              \
    @end

#define STAND_IN_METHODS                                                                           \
    DBL_COUNTED                                                                                    \
    -(void)dispose                                                                                 \
    {                                                                                              \
        [plain release];                                                                           \
    }                                                                                              \
    -(id)copyWithZone : (NSZone *)zone                                                             \
    {                                                                                              \
        return [self retain];                                                                      \
    }                                                                                              \
    FORWARD(NSString *, description)                                                               \
    FORWARD(NSUInteger, hash)

#define FORWARD(result, selector)                                                                  \
    -(result)selector                                                                              \
    {                                                                                              \
        return [plain selector];                                                                   \
    }

#define FORWARD_WITH(result, selector, type)                                                       \
    -(result)selector : (type)argument                                                             \
    {                                                                                              \
        return [plain selector:argument];                                                          \
    }

/* clang-format off */
STAND_IN(CountedString, NSString)
@implementation CountedString
STAND_IN_METHODS
FORWARD(NSUInteger, length)
FORWARD_WITH(unichar, characterAtIndex, NSUInteger)
- (const char *)UTF8String
{
    DBL_ENTER();
    return [plain UTF8String];
}
@end

STAND_IN(CountedData, NSData)
@implementation CountedData
STAND_IN_METHODS
FORWARD(NSUInteger, length)
FORWARD(const void *, bytes)
@end

STAND_IN(CountedNumber, NSNumber)
@implementation CountedNumber
STAND_IN_METHODS
FORWARD(const char *, objCType)
FORWARD(long long, longLongValue)
FORWARD(double, doubleValue)
@end

STAND_IN(CountedArray, NSArray)
@implementation CountedArray
STAND_IN_METHODS
FORWARD(NSUInteger, count)
FORWARD_WITH(id, objectAtIndex, NSUInteger)
@end

STAND_IN(CountedDictionary, NSDictionary)
@implementation CountedDictionary
STAND_IN_METHODS
FORWARD(NSUInteger, count)
FORWARD(NSEnumerator *, keyEnumerator)
FORWARD(NSEnumerator *, objectEnumerator)
FORWARD_WITH(id, objectForKey, id)
@end

STAND_IN(CountedURL, NSURL)
@implementation CountedURL
STAND_IN_METHODS
FORWARD(NSString *, path)
FORWARD(BOOL, isFileURL)
@end

STAND_IN(CountedError, NSError)
@implementation CountedError
STAND_IN_METHODS
FORWARD(NSString *, domain)
FORWARD(NSInteger, code)
FORWARD(NSDictionary *, userInfo)
FORWARD(NSString *, localizedDescription)
@end
/* clang-format on */

#define WRAP(name, base)                                                                           \
    if ([plain isKindOfClass:[base class]]) {                                                      \
        name *counted = dbl_new([name class]);                                                     \
        counted->plain = [plain retain];                                                           \
        return counted;                                                                            \
    }

id dbl_counted(id plain)
{
    WRAP(CountedNumber, NSNumber)
    WRAP(CountedArray, NSArray)
    WRAP(CountedString, NSString)
    WRAP(CountedDictionary, NSDictionary)
    WRAP(CountedData, NSData)
    WRAP(CountedURL, NSURL)
    WRAP(CountedError, NSError)
    return nil;
}
