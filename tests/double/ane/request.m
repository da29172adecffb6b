/* Requests, and the wrappers of their surfaces. */
#include "ane/classes.h"

#define MAX_PROCEDURE 128
#define MAX_EVENTS 64

@implementation _ANEIOSurfaceObject

+ (id)objectWithIOSurface:(IOSurfaceRef)reference startOffset:(NSNumber *)start
{
    if (!DBL_ENTER() || !DBL_IS((id)reference, DoubleSurface) || !DBL_IS(start, NSNumber))
        return nil;
    _ANEIOSurfaceObject *made = dbl_new(self);
    made->surface = [(id)reference retain];
    made->offset = [start longLongValue];
    return [made autorelease];
}

+ (id)objectWithIOSurface:(IOSurfaceRef)reference
{
    return DBL_ENTER() ? [self objectWithIOSurface:reference startOffset:[NSNumber numberWithInt:0]]
                       : nil;
}

- (IOSurfaceRef)ioSurface
{
    return (IOSurfaceRef)surface;
}

- (void)dispose
{
    [surface release];
}

@end

static id make_request(NSArray *inputs, NSArray *inputIndices, NSArray *outputs,
                       NSArray *outputIndices, id weights, NSArray *stats, NSNumber *procedureIndex,
                       _ANESharedEvents *sharedEvents)
{
    if (!DBL_ARE(inputs, _ANEIOSurfaceObject) || !DBL_ARE(inputIndices, NSNumber) ||
        !DBL_ARE(outputs, _ANEIOSurfaceObject) || !DBL_ARE(outputIndices, NSNumber) ||
        !DBL_IS_OR_NIL(weights, _ANEIOSurfaceObject) ||
        (stats && !DBL_ARE(stats, _ANEPerformanceStatsIOSurface)) ||
        !DBL_IS(procedureIndex, NSNumber) || !DBL_IS_OR_NIL(sharedEvents, _ANESharedEvents))
        return nil;
    _ANERequest *made = dbl_new([_ANERequest class]);
    made->surfaces[0] = [inputs retain];
    made->symbols[0] = [inputIndices retain];
    made->surfaces[1] = [outputs retain];
    made->symbols[1] = [outputIndices retain];
    made->procedure = [procedureIndex retain];
    made->events = [sharedEvents retain];
    return [made autorelease];
}

@implementation _ANERequest

+ (id)requestWithInputs:(NSArray *)inputs
           inputIndices:(NSArray *)inputIndices
                outputs:(NSArray *)outputs
          outputIndices:(NSArray *)outputIndices
          weightsBuffer:(_ANEIOSurfaceObject *)weights
              perfStats:(NSArray *)stats
         procedureIndex:(NSNumber *)procedureIndex
           sharedEvents:(_ANESharedEvents *)sharedEvents
      transactionHandle:(NSNumber *)handle
{
    if (!DBL_ENTER() || !DBL_IS_OR_NIL(handle, NSNumber))
        return nil;
    return make_request(inputs, inputIndices, outputs, outputIndices, weights, stats,
                        procedureIndex, sharedEvents);
}

+ (id)requestWithInputs:(NSArray *)inputs
           inputIndices:(NSArray *)inputIndices
                outputs:(NSArray *)outputs
          outputIndices:(NSArray *)outputIndices
          weightsBuffer:(_ANEIOSurfaceObject *)weights
              perfStats:(NSArray *)stats
         procedureIndex:(NSNumber *)procedureIndex
{
    if (!DBL_ENTER())
        return nil;
    return make_request(inputs, inputIndices, outputs, outputIndices, weights, stats,
                        procedureIndex, nil);
}

+ (id)requestWithInputs:(NSArray *)inputs
           inputIndices:(NSArray *)inputIndices
                outputs:(NSArray *)outputs
          outputIndices:(NSArray *)outputIndices
         procedureIndex:(NSNumber *)procedureIndex
{
    if (!DBL_ENTER())
        return nil;
    return make_request(inputs, inputIndices, outputs, outputIndices, nil, nil, procedureIndex,
                        nil);
}

- (void)dispose
{
    for (int side = 0; side < 2; side++) {
        [surfaces[side] release];
        [symbols[side] release];
    }
    [procedure release];
    [events release];
    _Block_release(handler);
}

- (bool)validate
{
    for (int side = 0; side < 2; side++) {
        NSUInteger count = [symbols[side] count];
        if (count < 1 || count > DBL_MAX_SYMBOLS || count != [surfaces[side] count])
            return false;
        for (NSUInteger i = 0; i < count; i++)
            if ((uint64_t)[[symbols[side] objectAtIndex:i] longLongValue] >= DBL_MAX_SYMBOLS)
                return false;
    }
    if (events && ([events->signals count] > MAX_EVENTS || [events->waits count] > MAX_EVENTS))
        return false;
    return (uint64_t)[procedure longLongValue] <= MAX_PROCEDURE;
}

- (void)setCompletionHandler:(dbl_block *)block
{
    if (!DBL_ENTER() || (block && !dbl_check_block(block, "v20@?0B8@12")))
        return;
    if (__atomic_load_n(&is_in_flight, __ATOMIC_ACQUIRE))
        dbl_violation("a request got another completion handler while it was in flight");
    dbl_block *old = handler;
    handler = block ? _Block_copy(block) : NULL;
    _Block_release(old);
}

- (void)setSharedEvents:(_ANESharedEvents *)sharedEvents
{
    dbl_violation("setSharedEvents: has stalled on hardware; pass them to the factory");
}

- (id)perfStats
{
    return nil;
}

- (NSArray *)inputArray
{
    return surfaces[0];
}

- (NSArray *)outputArray
{
    return surfaces[1];
}

- (NSArray *)inputIndexArray
{
    return symbols[0];
}

- (NSArray *)outputIndexArray
{
    return symbols[1];
}

- (NSNumber *)procedureIndex
{
    return procedure;
}

@end
