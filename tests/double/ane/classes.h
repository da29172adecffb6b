/* The private classes that know of each other. */
#ifndef DOUBLE_CLASSES_H
#define DOUBLE_CLASSES_H

#include "ane/daemon.h"
#include "system/blocks.h"
#include "system/metal.h"
#include "system/surface.h"

#define DBL_QUEUE_DEPTH 127

@interface _ANEIOSurfaceObject : DoubleObject {
  @public
    DoubleSurface *surface;
    size_t offset;
}
@end

@interface _ANEPerformanceStatsIOSurface : DoubleObject
@end

@interface DoubleEventUse : DoubleObject {
  @public
    IOSurfaceSharedEvent *event;
    uint64_t value;
}
@end

@interface _ANESharedEvents : DoubleObject {
  @public
    NSArray *signals, *waits; /* of DoubleEventUse */
}
@end

@interface _ANERequest : DoubleObject {
  @public
    NSArray *surfaces[2], *symbols[2]; /* the inputs', then the outputs' */
    NSNumber *procedure;
    _ANESharedEvents *events;
    dbl_block *handler;
    bool is_in_flight;
}
- (bool)validate;
@end

typedef enum dbl_state {
    DBL_STATE_NEW = 1,
    DBL_STATE_COMPILED = 2,
    DBL_STATE_LOADED = 3,
    DBL_STATE_FAILED = 5,
} dbl_state;

/* Route A wraps one of these too. */
@interface _ANEModel : DoubleObject {
  @public
    dbl_route route;
    char *folder, *compiled;
    dbl_state state;
    dbl_program *program;
    NSDictionary *attributes;
    uint32_t stats_mask;
}
@end

@interface _ANEClient : DoubleObject
+ (id)sharedConnection;
@end

/* +1. `name` is what the daemon remembers it by. */
_ANEModel *dbl_model_create(dbl_route route, NSString *folder, NSString *name);
bool dbl_model_compile(_ANEModel *model, NSString *file, NSError **error);
bool dbl_model_load(_ANEModel *model, NSError **error);
bool dbl_model_unload(_ANEModel *model, NSError **error);
NSDictionary *dbl_model_attributes(const _ANEModel *model);
/* What the calls above share: the options, the QoS and the error slot. */
bool dbl_check_call(NSDictionary *options, uint32_t qos, NSError **error);

/* Autoreleased. */
NSDictionary *dbl_attributes(const dbl_program *program);

bool dbl_evaluate(_ANEModel *model, _ANERequest *request, NSError **error);
int dbl_in_flight(const dbl_program *program);

#endif
