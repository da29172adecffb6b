/* Classes that exist, but that nobody has seen work from an ordinary process. */
#include "ane/classes.h"

@interface _ANEChainingRequest : DoubleObject
@end

@implementation _ANEChainingRequest

+ (id)chainingRequestWithInputs:(NSArray *)inputs
                     outputSets:(NSArray *)outputSets
                lbInputSymbolId:(NSArray *)loopInputs
               lbOutputSymbolId:(NSArray *)loopOutputs
                 procedureIndex:(NSNumber *)procedure
                   signalEvents:(NSArray *)signals
              transactionHandle:(NSNumber *)handle
                 fwEnqueueDelay:(NSNumber *)delay
                   memoryPoolId:(NSNumber *)pool
{
    if (!DBL_ENTER() || !DBL_IS(inputs, NSArray) || !DBL_IS(outputSets, NSArray) ||
        !DBL_IS_OR_NIL(loopInputs, NSArray) || !DBL_IS_OR_NIL(loopOutputs, NSArray) ||
        !DBL_IS_OR_NIL(procedure, NSNumber) || !DBL_IS(signals, NSArray) ||
        !DBL_IS(handle, NSNumber) || !DBL_IS(delay, NSNumber) || !DBL_IS(pool, NSNumber))
        return nil;
    return [dbl_new(self) autorelease];
}

- (bool)validate
{
    return true;
}

@end

@interface _ANEPerformanceStats : DoubleObject
@end

@implementation _ANEPerformanceStats

+ (uint32_t)driverMaskForANEFMask:(uint32_t)mask
{
    return 0;
}

- (uint64_t)hwExecutionTime
{
    return 0;
}

- (NSData *)perfCounterData
{
    return nil;
}

@end

@implementation _ANEPerformanceStatsIOSurface

+ (id)objectWithIOSurface:(_ANEIOSurfaceObject *)object statType:(int64_t)type
{
    return DBL_ENTER() && DBL_IS(object, _ANEIOSurfaceObject) ? [dbl_new(self) autorelease] : nil;
}

@end

@interface _ANEVirtualClient : DoubleObject
@end

@implementation _ANEVirtualClient

+ (id)sharedConnection
{
    return nil;
}

@end
