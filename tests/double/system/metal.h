/* As much of Metal as sharing memory and events takes. There is no GPU. */
#ifndef DOUBLE_METAL_H
#define DOUBLE_METAL_H

#include "core/object.h"

@interface IOSurfaceSharedEvent : DoubleObject {
    uint64_t value;
}
- (uint64_t)signaledValue;
- (void)setSignaledValue:(uint64_t)newValue;
@end

#endif
