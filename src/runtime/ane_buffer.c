/* The calls of anekit/ane.h that take a buffer. */
#include "backend/ane/surface.h"
#include "runtime/runtime.h"

static anekit_status surface_of(anekit_buffer *buffer, ak_surface **out, anekit_diags *diags)
{
    if (!buffer)
        return ak_fail_argument(diags, "the buffer is NULL");
    if (buffer->allocator != &ak_surface_allocator)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "not-a-surface", NULL,
                       "the port is in ordinary memory on the device '%s'; only those that the "
                       "Neural Engine itself reads or writes are IOSurfaces",
                       buffer->device->info.name);
    *out = buffer->memory.native;
    return ANEKIT_OK;
}

anekit_status anekit_ane_buffer_surface(anekit_buffer *buffer, void **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the surface");
    *out = NULL;
    ak_surface *surface;
    AK_TRY(surface_of(buffer, &surface, diags));
    *out = surface->ref;
    return ANEKIT_OK;
}

anekit_status anekit_ane_buffer_import(anekit_program *program, const char *port, void *given,
                                       anekit_buffer **out, anekit_diags *diags)
{
    AK_TRY(anekit_buffer_create(program, port, out, diags));
    ak_surface *surface;
    anekit_status status =
        given ? surface_of(*out, &surface, diags) : ak_fail_argument(diags, "the surface is NULL");
    if (status == ANEKIT_OK)
        status = ak_surface_adopt(&(*out)->memory, given, diags);
    if (status != ANEKIT_OK) {
        ak_diags_add_context(diags, NULL, "port '%s'", port);
        anekit_buffer_destroy(*out);
        *out = NULL;
    }
    return status;
}

anekit_status anekit_ane_buffer_metal(anekit_buffer *buffer, void *metal_device, void **out,
                                      anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the Metal buffer");
    *out = NULL;
    ak_surface *surface;
    AK_TRY(surface_of(buffer, &surface, diags));
    return ak_surface_metal(&buffer->memory, metal_device, out, diags);
}

anekit_status anekit_ane_buffer_wait_for(anekit_buffer *buffer, anekit_ane_event *event,
                                         uint64_t value, anekit_diags *diags)
{
    ak_surface *surface;
    AK_TRY(surface_of(buffer, &surface, diags));
    ak_fence_set(&surface->wait, event, value);
    return ANEKIT_OK;
}

anekit_status anekit_ane_buffer_then_signal(anekit_buffer *buffer, anekit_ane_event *event,
                                            uint64_t value, anekit_diags *diags)
{
    ak_surface *surface;
    AK_TRY(surface_of(buffer, &surface, diags));
    ak_fence_set(&surface->signal, event, value);
    return ANEKIT_OK;
}
