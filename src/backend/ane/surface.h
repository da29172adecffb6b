/* The engine's memory: IOSurfaces, and the events that order their use. */
#ifndef AK_BACKEND_ANE_SURFACE_H
#define AK_BACKEND_ANE_SURFACE_H

#include "backend/ane/apple.h"
#include "backend/backend.h"

#include <anekit/ane.h>

#define AK_SURFACE_PAGE_BYTES 16384

/* A value of an id<MTLSharedEvent>, which it retains. Empty while `event` is NULL. */
typedef struct ak_fence {
    id event;
    uint64_t value;
} ak_fence;

/* The `native` of an ak_memory from ak_surface_allocator. */
typedef struct ak_surface {
    IOSurfaceRef ref;
    uint64_t serial; /* never used twice, unlike an address */
    id metal_buffer, metal_device;
    ak_fence wait, signal; /* for the next use */
} ak_surface;

/* It ignores its `device`: any program of the process can use any surface. */
extern const ak_allocator ak_surface_allocator;

/* Puts the caller's surface in place of the memory's own. */
anekit_status ak_surface_adopt(ak_memory *memory, IOSurfaceRef ref, anekit_diags *diags);
anekit_status ak_surface_metal(ak_memory *memory, id metal_device, id *out, anekit_diags *diags);

/* A NULL event empties it. */
void ak_fence_set(ak_fence *fence, const anekit_ane_event *event, uint64_t value);
/* Both work on the CPU, leave the fence empty, and accept an empty one. */
anekit_status ak_fence_wait(ak_fence *fence, anekit_diags *diags);
void ak_fence_signal(ak_fence *fence);

#endif
