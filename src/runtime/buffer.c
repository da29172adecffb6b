/* Buffers, and copies into and out of them. */
#include "runtime/runtime.h"

#include <stdlib.h>

anekit_status ak_buffer_create(anekit_device *device, const ak_program_port *port,
                               anekit_buffer **out, anekit_diags *diags)
{
    *out = NULL;
    anekit_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return ak_fail_memory(diags);
    *buffer = (anekit_buffer){1, device, port->memory.allocator, port->port.type};
    buffer->is_resizable = !ak_type_is_static(&buffer->type);
    for (int axis = 0; axis < buffer->type.rank; axis++)
        buffer->type.dims[axis] = AK_MAX(buffer->type.dims[axis], 0);
    ak_layout layout = buffer->is_resizable ? ak_layout_dense(&buffer->type) : port->memory.layout;
    anekit_status status =
        buffer->allocator->alloc(device->inner_state, &layout, &buffer->memory, diags);
    if (status != ANEKIT_OK) {
        ak_diags_add_context(diags, NULL, "port '%s'", port->port.name);
        free(buffer);
        return status;
    }
    ak_device_retain(device);
    *out = buffer;
    return ANEKIT_OK;
}

anekit_status anekit_buffer_create(anekit_program *program, const char *name, anekit_buffer **out,
                                   anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the buffer");
    *out = NULL;
    const ak_program_port *port;
    AK_TRY(ak_program_find(program, name, &port, diags));
    return ak_buffer_create(program->device, port, out, diags);
}

anekit_status ak_buffer_borrow(anekit_program *program, const char *name, void *data,
                               anekit_buffer **out, anekit_diags *diags)
{
    *out = NULL;
    const ak_program_port *port;
    AK_TRY(ak_program_find(program, name, &port, diags));
    ak_layout dense = ak_layout_dense(&port->port.type);
    if (port->memory.allocator != &ak_host_allocator ||
        !ak_layout_equal(&dense, &port->memory.layout))
        return ak_fail_argument(diags, "port '%s' needs the device's own memory", name);
    anekit_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return ak_fail_memory(diags);
    *buffer = (anekit_buffer){1,
                              ak_device_retain(program->device),
                              &ak_host_allocator,
                              port->port.type,
                              .is_borrowed = true,
                              .memory = {dense, data, dense.size_bytes}};
    *out = buffer;
    return ANEKIT_OK;
}

anekit_buffer *ak_buffer_retain(anekit_buffer *buffer)
{
    atomic_fetch_add(&buffer->references, 1);
    return buffer;
}

void anekit_buffer_destroy(anekit_buffer *buffer)
{
    if (!buffer || atomic_fetch_sub(&buffer->references, 1) != 1)
        return;
    anekit_buffer_unmap(buffer);
    if (!buffer->is_borrowed)
        buffer->allocator->dealloc(buffer->device->inner_state, &buffer->memory);
    anekit_program_destroy(buffer->strings_owner);
    anekit_device_destroy(buffer->device);
    free(buffer);
}

const anekit_type *anekit_buffer_type(const anekit_buffer *buffer)
{
    return buffer ? &buffer->type : NULL;
}

bool ak_buffer_suits(const anekit_buffer *buffer, const ak_program_port *port)
{
    if (buffer->allocator != port->memory.allocator)
        return false;
    if (!ak_type_is_static(&port->port.type))
        return buffer->is_resizable;
    return ak_layout_equal(&buffer->memory.layout, &port->memory.layout);
}

static anekit_status lock(anekit_buffer *buffer, bool writes, anekit_diags *diags)
{
    if (!buffer)
        return ak_fail_argument(diags, "the buffer is NULL");
    if (!buffer->allocator->lock)
        return ANEKIT_OK;
    return buffer->allocator->lock(buffer->device->inner_state, &buffer->memory, writes, diags);
}

static void unlock(anekit_buffer *buffer, bool writes)
{
    if (buffer->allocator->unlock)
        buffer->allocator->unlock(buffer->device->inner_state, &buffer->memory, writes);
}

/* The array has as many elements as the buffer, in any shape. */
static anekit_status transfer(anekit_buffer *buffer, const anekit_array *array, bool writes,
                              anekit_diags *diags)
{
    AK_TRY(lock(buffer, writes, diags));
    anekit_array stored = ak_memory_array(&buffer->memory);
    anekit_status status = writes ? ak_array_copy_reshaped(&stored, array, diags)
                                  : ak_array_copy_reshaped(array, &stored, diags);
    unlock(buffer, writes);
    return status;
}

static anekit_status transfer_array(anekit_buffer *buffer, const anekit_array *array, bool writes,
                                    anekit_diags *diags)
{
    if (!buffer || !array)
        return ak_fail_argument(diags, "the %s is NULL", buffer ? "array" : "buffer");
    if (!ak_shape_equal(&buffer->type, &array->type))
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "shape-mismatch", NULL,
                       "the array has the shape %s, but the buffer has %s",
                       ak_shape_text(&array->type).text, ak_shape_text(&buffer->type).text);
    return transfer(buffer, array, writes, diags);
}

static anekit_status transfer_floats(anekit_buffer *buffer, float *values, size_t count,
                                     bool writes, anekit_diags *diags)
{
    if (buffer && count != anekit_type_count(&buffer->type))
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "shape-mismatch", NULL,
                       "there are %zu floats, but the buffer's shape %s has %zu elements", count,
                       ak_shape_text(&buffer->type).text, anekit_type_count(&buffer->type));
    return transfer(buffer, &(anekit_array){{ANEKIT_FP32, 1, {(int64_t)count}}, values}, writes,
                    diags);
}

anekit_status anekit_buffer_write(anekit_buffer *buffer, const anekit_array *from,
                                  anekit_diags *diags)
{
    return transfer_array(buffer, from, true, diags);
}

anekit_status anekit_buffer_read(anekit_buffer *buffer, const anekit_array *to, anekit_diags *diags)
{
    return transfer_array(buffer, to, false, diags);
}

anekit_status anekit_buffer_write_floats(anekit_buffer *buffer, const float *from, size_t count,
                                         anekit_diags *diags)
{
    return transfer_floats(buffer, (float *)from, count, true, diags);
}

anekit_status anekit_buffer_read_floats(anekit_buffer *buffer, float *to, size_t count,
                                        anekit_diags *diags)
{
    return transfer_floats(buffer, to, count, false, diags);
}

anekit_status ak_buffer_copy(anekit_buffer *to, anekit_buffer *from, anekit_diags *diags)
{
    if (to->is_resizable) {
        AK_TRY(ak_host_reshape(&to->memory, &from->type, diags));
        to->type = from->type;
    }
    if (!ak_shape_equal(&to->type, &from->type))
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "shape-mismatch", NULL,
                       "the shape %s does not fit a buffer of the shape %s",
                       ak_shape_text(&from->type).text, ak_shape_text(&to->type).text);
    AK_TRY(lock(from, false, diags));
    anekit_array source = ak_memory_array(&from->memory);
    anekit_status status = transfer(to, &source, true, diags);
    unlock(from, false);
    return status;
}

anekit_status anekit_buffer_map(anekit_buffer *buffer, anekit_array *view, anekit_diags *diags)
{
    if (!buffer || !view)
        return ak_fail_argument(diags, "the %s is NULL", buffer ? "view" : "buffer");
    if (!buffer->is_mapped)
        AK_TRY(lock(buffer, true, diags));
    buffer->is_mapped = true;
    *view = ak_memory_array(&buffer->memory);
    return ANEKIT_OK;
}

void anekit_buffer_unmap(anekit_buffer *buffer)
{
    if (buffer && buffer->is_mapped) {
        unlock(buffer, true);
        buffer->is_mapped = false;
    }
}
