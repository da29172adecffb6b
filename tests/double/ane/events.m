/* The events that a request waits for and signals. */
#include "ane/classes.h"

@interface _ANESharedSignalEvent : DoubleEventUse
@end

@interface _ANESharedWaitEvent : DoubleEventUse
@end

static id use_event(Class kind, id event, uint64_t value, bool is_plain)
{
    if (!is_plain)
        dbl_violation("only the event type 0 and the symbol index 0 are known to work");
    if (!DBL_IS(event, IOSurfaceSharedEvent))
        return nil;
    DoubleEventUse *use = dbl_new(kind);
    use->event = [event retain];
    use->value = value;
    return [use autorelease];
}

@implementation DoubleEventUse

- (void)dispose
{
    [event release];
}

@end

@implementation _ANESharedSignalEvent

+ (id)signalEventWithValue:(uint64_t)reached
               symbolIndex:(uint32_t)symbol
                 eventType:(int64_t)type
               sharedEvent:(id)shared
{
    return DBL_ENTER() ? use_event(self, shared, reached, symbol == 0 && type == 0) : nil;
}

@end

@implementation _ANESharedWaitEvent

+ (id)waitEventWithValue:(uint64_t)awaited sharedEvent:(id)shared eventType:(uint64_t)type
{
    return DBL_ENTER() ? use_event(self, shared, awaited, type == 0) : nil;
}

+ (id)waitEventWithValue:(uint64_t)awaited sharedEvent:(id)shared
{
    return DBL_ENTER() ? use_event(self, shared, awaited, true) : nil;
}

@end

@implementation _ANESharedEvents

+ (id)sharedEventsWithSignalEvents:(NSArray *)signalEvents waitEvents:(NSArray *)waitEvents
{
    if (!DBL_ENTER() || !DBL_ARE(signalEvents, _ANESharedSignalEvent) ||
        !DBL_ARE(waitEvents, _ANESharedWaitEvent))
        return nil;
    _ANESharedEvents *made = dbl_new(self);
    made->signals = [signalEvents retain];
    made->waits = [waitEvents retain];
    return [made autorelease];
}

- (void)dispose
{
    [signals release];
    [waits release];
}

@end
