#include "system/metal.h"

#include "base/clock.h"
#include "control.h"
#include "system/surface.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t signalled = PTHREAD_COND_INITIALIZER;

@implementation IOSurfaceSharedEvent

- (uint64_t)signaledValue
{
    return __atomic_load_n(&value, __ATOMIC_ACQUIRE);
}

/* An event's value never falls. */
- (void)setSignaledValue:(uint64_t)newValue
{
    pthread_mutex_lock(&lock);
    __atomic_store_n(&value, AK_MAX(value, newValue), __ATOMIC_RELEASE);
    pthread_cond_broadcast(&signalled);
    pthread_mutex_unlock(&lock);
}

- (bool)waitUntilSignaledValue:(uint64_t)wanted timeoutMS:(uint64_t)timeout
{
    double deadline_ms = ak_now_ms() + (double)timeout;
    pthread_mutex_lock(&lock);
    while (value < wanted && ak_wait_until(&signalled, &lock, deadline_ms)) {
    }
    pthread_mutex_unlock(&lock);
    return [self signaledValue] >= wanted;
}

- (uint32_t)eventPort
{
    return 1;
}

@end

@interface DoubleMetalBuffer : DoubleObject {
  @public
    DoubleSurface *surface; /* not retained, as Metal knows only the pages */
    size_t offset, size_bytes;
}
@end

@implementation DoubleMetalBuffer

/* The GPU's view, which takes no lock. */
- (void *)contents
{
    return surface->engine + offset;
}

- (NSUInteger)length
{
    return size_bytes;
}

- (void)dispose
{
    if (DBL_IS(surface, DoubleSurface))
        __atomic_sub_fetch(&surface->metal_buffers, 1, __ATOMIC_RELAXED);
}

@end

void *ane_double_gpu_view(void *metal_buffer)
{
    return [(DoubleMetalBuffer *)metal_buffer contents];
}

@interface DoubleMetalDevice : DoubleObject
@end

@implementation DoubleMetalDevice

- (id)newBufferWithBytesNoCopy:(void *)address
                        length:(uint64_t)size_bytes
                       options:(uint64_t)options
                   deallocator:(void *)deallocator
{
    if (!DBL_ENTER() || ((uintptr_t)address | size_bytes) % DBL_PAGE_BYTES != 0)
        return nil;
    DoubleSurface *surface = dbl_surface_at(address, size_bytes);
    if (!surface || options != 0 || deallocator) {
        dbl_violation("a Metal buffer must lie within a surface, be shared and free nothing");
        return nil;
    }
    DoubleMetalBuffer *buffer = dbl_new([DoubleMetalBuffer class]);
    buffer->surface = surface;
    buffer->offset = (char *)address - surface->host;
    buffer->size_bytes = size_bytes;
    __atomic_add_fetch(&surface->metal_buffers, 1, __ATOMIC_RELAXED);
    return buffer;
}

- (id)newSharedEvent
{
    return DBL_ENTER() ? dbl_new([IOSurfaceSharedEvent class]) : nil;
}

@end

id MTLCreateSystemDefaultDevice(void)
{
    return dbl_number(DBL_HAS_METAL) ? dbl_new([DoubleMetalDevice class]) : nil;
}
