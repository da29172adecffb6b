/* The classes and methods that only the probes and the tracer meet. */
#include "ane/classes.h"

@interface _ANEModel (Location)
@end

@implementation _ANEModel (Location)

- (NSURL *)modelURL
{
    if (!DBL_ENTER())
        return nil;
    return dbl_lend([NSURL fileURLWithPath:[NSString stringWithUTF8String:folder] isDirectory:YES]);
}

@end

@interface _ANEBuffer : DoubleObject
@end

@implementation _ANEBuffer

+ (id)bufferWithIOSurfaceObject:(_ANEIOSurfaceObject *)object
                    symbolIndex:(NSNumber *)symbol
                         source:(int64_t)source
{
    if (dbl_strikes(DBL_CHAINING_THROWS))
        [NSException raise:NSInvalidArgumentException format:@"unrecognized selector symbolIndex"];
    if (!DBL_ENTER() || !DBL_IS(object, _ANEIOSurfaceObject) || !DBL_IS(symbol, NSNumber))
        return nil;
    return [dbl_new(self) autorelease];
}

@end

@interface _ANEIOSurfaceOutputSets : DoubleObject
@end

@implementation _ANEIOSurfaceOutputSets

/* Nil without a surface for the stats, as on a Mac. */
+ (id)objectWithstatsSurRef:(IOSurfaceRef)stats outputBuffer:(NSArray *)buffers
{
    if (!DBL_ENTER() || !stats || !DBL_IS((id)stats, DoubleSurface) ||
        !DBL_ARE(buffers, _ANEBuffer))
        return nil;
    return [dbl_new(self) autorelease];
}

@end

/* On a Mac every evaluation ends here. In the double only a direct call does. */
@interface _ANEProgramForEvaluation : NSObject
@end

@implementation _ANEProgramForEvaluation

- (bool)processRequest:(_ANERequest *)request
                 model:(_ANEModel *)model
                   qos:(uint32_t)qos
                qIndex:(uint64_t)queue
         modelStringID:(uint64_t)identifier
               options:(NSDictionary *)options
           returnValue:(uint32_t *)value
                 error:(NSError **)error
{
    /* So that a test sees whether these two arrived. */
    *value = (uint32_t)(queue + identifier);
    return DBL_ENTER() && DBL_IS(model, _ANEModel) && dbl_check_call(options, qos, error) &&
           dbl_evaluate(model, request, error);
}

@end
