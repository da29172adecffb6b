#include "backend/ane/surface.h"

#include "backend/ane/notes.h"
#include "backend/ane/objects.h"

#include <stdlib.h>

enum {
    LOCK_TO_WRITE = 0,
    LOCK_TO_READ = 1,
    /* One project reports failures below this size. Others ran less, but it is only three pages. */
    LEAST_BYTES = 49152,
};

/* One row of bytes: the program's strides apply whatever the geometry. */
static IOSurfaceRef create(size_t size_bytes)
{
    static const char *const keys[] = {"IOSurfaceWidth",           "IOSurfaceBytesPerRow",
                                       "IOSurfaceAllocSize",       "IOSurfaceHeight",
                                       "IOSurfaceBytesPerElement", "IOSurfacePixelFormat"};
    id numbers[] = {ak_ns_number((int64_t)size_bytes), ak_ns_number(1), ak_ns_number(0)};
    id values[] = {numbers[0], numbers[0], numbers[0], numbers[1], numbers[1], numbers[2]};
    NSDictionary *properties = ak_ns_dictionary(keys, values, AK_COUNT(keys));
    IOSurfaceRef ref = properties ? ak_apple.IOSurfaceCreate(properties) : NULL;
    ak_ns_release(properties);
    ak_ns_release_all(numbers, AK_COUNT(numbers));
    return ref;
}

static anekit_status lock(IOSurfaceRef ref, bool writes, anekit_diags *diags)
{
    int32_t result = ak_apple.IOSurfaceLock(ref, writes ? LOCK_TO_WRITE : LOCK_TO_READ, NULL);
    if (result != 0)
        return ak_fail(diags, ANEKIT_ERROR_RUN, "ane-surface-failed", NULL,
                       "IOSurfaceLock failed with 0x%x", (unsigned)result);
    return ANEKIT_OK;
}

static void unlock(IOSurfaceRef ref, bool writes)
{
    ak_apple.IOSurfaceUnlock(ref, writes ? LOCK_TO_WRITE : LOCK_TO_READ, NULL);
}

/* Makes `ref` the memory's surface, and takes a reference to it. */
static anekit_status attach(ak_memory *memory, IOSurfaceRef ref, bool clears, anekit_diags *diags)
{
    static atomic_uint_fast64_t last_serial;
    size_t size_bytes = ak_apple.IOSurfaceGetAllocSize(ref);
    if (size_bytes < memory->layout.size_bytes)
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "surface-too-small", NULL,
                       "the surface has %zu bytes, but with the engine's strides %s needs %zu",
                       size_bytes, ak_type_text(&memory->layout.type).text,
                       memory->layout.size_bytes);
    AK_TRY(lock(ref, clears, diags));
    void *data = ak_apple.IOSurfaceGetBaseAddress(ref);
    if (data && clears)
        memset(data, 0, size_bytes);
    unlock(ref, clears);
    if (!data)
        return ak_fail(diags, ANEKIT_ERROR_RUN, "ane-surface-failed", NULL,
                       "IOSurfaceGetBaseAddress returned NULL");
    ak_surface *surface = memory->native;
    ak_apple.CFRetain(ref);
    ak_ns_release(surface->ref);
    surface->ref = ref;
    surface->serial = atomic_fetch_add(&last_serial, 1) + 1;
    memory->data = data;
    memory->capacity_bytes = size_bytes;
    return ANEKIT_OK;
}

anekit_status ak_surface_adopt(ak_memory *memory, IOSurfaceRef ref, anekit_diags *diags)
{
    void *pool = ak_pool_push();
    anekit_status status = attach(memory, ref, false, diags);
    ak_pool_pop(pool);
    return status;
}

static void surface_dealloc(void *device, ak_memory *memory)
{
    (void)device;
    ak_surface *surface = memory->native;
    if (!surface || ak_apple_is_inherited())
        return;
    void *pool = ak_pool_push();
    ak_fence_set(&surface->wait, NULL, 0);
    ak_fence_set(&surface->signal, NULL, 0);
    ak_objc_release(surface->metal_buffer);
    ak_objc_release(surface->metal_device);
    ak_ns_release(surface->ref);
    ak_pool_pop(pool);
    free(surface);
    memory->native = memory->data = NULL;
}

static anekit_status surface_alloc(void *device, const ak_layout *layout, ak_memory *out,
                                   anekit_diags *diags)
{
    uint64_t least = ak_setting("ANEKIT_ANE_SURFACE_BYTES", LEAST_BYTES);
    least = AK_MAX(AK_MIN(least, ANEKIT_MAX_TENSOR_BYTES), 1);
    /* Metal takes only whole pages. */
    size_t size_bytes = ak_align_up(AK_MAX(layout->size_bytes, least), AK_SURFACE_PAGE_BYTES);
    *out = (ak_memory){*layout};
    AK_TRY(ak_apple_require_own_process(diags));
    AK_TRY(ak_memory_check(size_bytes, "a buffer", diags));
    out->native = calloc(1, sizeof(ak_surface));
    if (!out->native)
        return ak_fail_memory(diags);
    void *pool = ak_pool_push();
    IOSurfaceRef ref = create(size_bytes);
    anekit_status status = ref ? attach(out, ref, true, diags)
                               : ak_fail(diags, ANEKIT_ERROR_MEMORY, "ane-surface-failed", NULL,
                                         "IOSurfaceCreate failed for %zu bytes", size_bytes);
    ak_ns_release(ref);
    ak_pool_pop(pool);
    if (status != ANEKIT_OK)
        surface_dealloc(device, out);
    return status;
}

static void surface_end_write(ak_memory *memory)
{
    if (!ak_apple_is_inherited())
        ak_fence_signal(&((ak_surface *)memory->native)->signal);
}

static anekit_status surface_lock(void *device, ak_memory *memory, bool writes, anekit_diags *diags)
{
    (void)device;
    ak_surface *surface = memory->native;
    AK_TRY(ak_apple_require_own_process(diags));
    anekit_status status = ak_fence_wait(&surface->wait, diags);
    if (status == ANEKIT_OK)
        status = lock(surface->ref, writes, diags);
    if (status != ANEKIT_OK && writes)
        surface_end_write(memory);
    return status;
}

static void surface_unlock(void *device, ak_memory *memory, bool writes)
{
    (void)device;
    ak_surface *surface = memory->native;
    if (!ak_apple_is_inherited())
        unlock(surface->ref, writes);
    if (writes)
        surface_end_write(memory);
}

const ak_allocator ak_surface_allocator = {surface_alloc, surface_dealloc, surface_lock,
                                           surface_unlock, surface_end_write};
