/* Sharing with the GPU: Metal buffers over surfaces, and shared events. An anekit_ane_event is the
 * id<MTLSharedEvent> itself. */
#include "backend/ane/objects.h"
#include "backend/ane/surface.h"

#include <inttypes.h>

enum {
    STORAGE_MODE_SHARED = 0,
    FENCE_TIMEOUT_MS = 10000,
};

#define fail_metal(diags, ...)                                                                     \
    ak_fail((diags), ANEKIT_ERROR_UNSUPPORTED, "metal-failed", NULL, __VA_ARGS__)

/* The caller's device or the default one, retained, if it answers the message. */
static anekit_status take_device(id given, ak_message message, id *out, anekit_diags *diags)
{
    id device = given ? ak_objc_retain(given) : ak_apple.MTLCreateSystemDefaultDevice();
    if (!device)
        return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "metal-failed", NULL,
                       "MTLCreateSystemDefaultDevice found no GPU");
    if (!AK_SEND(responds_to, device, ak_apple.selectors[message])) {
        ak_objc_release(device);
        return fail_metal(diags, "the Metal device has no %s", ak_message_text(message).text);
    }
    *out = device;
    return ANEKIT_OK;
}

static anekit_status share(ak_memory *memory, id given, anekit_diags *diags)
{
    ak_surface *surface = memory->native;
    if (surface->metal_buffer)
        return !given || given == surface->metal_device
                   ? ANEKIT_OK
                   : ak_fail_argument(diags, "the buffer is shared with another Metal device");
    size_t size_bytes = memory->capacity_bytes / AK_SURFACE_PAGE_BYTES * AK_SURFACE_PAGE_BYTES;
    if ((uintptr_t)memory->data % AK_SURFACE_PAGE_BYTES || size_bytes < memory->layout.size_bytes)
        return fail_metal(diags,
                          "Metal takes whole pages of %d bytes, and this surface of %zu bytes "
                          "does not begin and end on one",
                          AK_SURFACE_PAGE_BYTES, memory->capacity_bytes);
    id device;
    AK_TRY(take_device(given, ak_message_metal_buffer, &device, diags));
    surface->metal_buffer =
        AK_SEND(metal_buffer, device, memory->data, size_bytes, STORAGE_MODE_SHARED, NULL);
    if (!surface->metal_buffer) {
        ak_objc_release(device);
        return ak_fail_nil(diags, metal_buffer);
    }
    surface->metal_device = device;
    return ANEKIT_OK;
}

anekit_status ak_surface_metal(ak_memory *memory, id metal_device, id *out, anekit_diags *diags)
{
    AK_TRY(ak_apple_require(AK_PART_METAL, diags));
    void *pool = ak_pool_push();
    anekit_status status = share(memory, metal_device, diags);
    ak_pool_pop(pool);
    *out = status == ANEKIT_OK ? ((ak_surface *)memory->native)->metal_buffer : NULL;
    return status;
}

static anekit_status create_event(id given, anekit_ane_event **out, anekit_diags *diags)
{
    id device;
    AK_TRY(take_device(given, ak_message_metal_event, &device, diags));
    id event = AK_GET(metal_event, device);
    ak_objc_release(device);
    if (!event)
        return ak_fail_nil(diags, metal_event);
    if (!AK_ANSWERS(event_value, event) || !AK_ANSWERS(event_set, event) ||
        !AK_ANSWERS(event_wait, event)) {
        ak_objc_release(event);
        return fail_metal(diags, "this system's shared events cannot be waited for on the CPU");
    }
    *out = event;
    return ANEKIT_OK;
}

anekit_status anekit_ane_event_create(void *metal_device, anekit_ane_event **out,
                                      anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the event");
    *out = NULL;
    AK_TRY(ak_apple_require(AK_PART_METAL, diags));
    void *pool = ak_pool_push();
    anekit_status status = create_event(metal_device, out, diags);
    ak_pool_pop(pool);
    return status;
}

void anekit_ane_event_destroy(anekit_ane_event *event)
{
    if (!event)
        return;
    void *pool = ak_pool_push();
    ak_objc_release(event);
    ak_pool_pop(pool);
}

void *anekit_ane_event_metal(const anekit_ane_event *event)
{
    return (void *)event;
}

void anekit_ane_event_signal(anekit_ane_event *event, uint64_t value)
{
    if (!event)
        return;
    void *pool = ak_pool_push();
    if (AK_GET(event_value, event) < value)
        AK_SEND(event_set, event, value);
    ak_pool_pop(pool);
}

anekit_status anekit_ane_event_wait(anekit_ane_event *event, uint64_t value, uint64_t timeout_ms,
                                    anekit_diags *diags)
{
    if (!event)
        return ak_fail_argument(diags, "the event is NULL");
    void *pool = ak_pool_push();
    anekit_status status = ANEKIT_OK;
    if (!AK_SEND(event_wait, event, value, timeout_ms))
        status = ak_fail(diags, ANEKIT_ERROR_TIMEOUT, "event-timeout", NULL,
                         "a shared event stood at %" PRIu64 " after %" PRIu64
                         " ms of waiting for %" PRIu64,
                         AK_GET(event_value, event), timeout_ms, value);
    ak_pool_pop(pool);
    return status;
}

void ak_fence_set(ak_fence *fence, const anekit_ane_event *event, uint64_t value)
{
    anekit_ane_event *old = fence->event;
    *fence = (ak_fence){ak_objc_retain((id)event), value};
    anekit_ane_event_destroy(old);
}

anekit_status ak_fence_wait(ak_fence *fence, anekit_diags *diags)
{
    if (!fence->event)
        return ANEKIT_OK;
    anekit_status status =
        anekit_ane_event_wait(fence->event, fence->value, FENCE_TIMEOUT_MS, diags);
    ak_fence_set(fence, NULL, 0);
    return status;
}

void ak_fence_signal(ak_fence *fence)
{
    if (!fence->event)
        return;
    anekit_ane_event_signal(fence->event, fence->value);
    ak_fence_set(fence, NULL, 0);
}
