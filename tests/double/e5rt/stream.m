/* Route C: ports, buffers and streams. A buffer's parent is its surface. */
#include "e5rt/handles.h"

#define MAX_STREAM_LENGTH 64

/* clang-format off */
E5_CLASS(E5Port, size_t index;)
E5_CLASS(E5Description, size_t rank, dims[ANEKIT_MAX_RANK], strides_bytes[ANEKIT_MAX_RANK];)
E5_CLASS(E5Buffer)
/* clang-format on */

@interface E5Stream : E5Handle {
  @public
    E5Operation *operations[MAX_STREAM_LENGTH];
    size_t length;
}
@end

@implementation E5Stream

- (void)dispose
{
    for (; length > 0; length--) {
        operations[length - 1]->streams--;
        [operations[length - 1] release];
    }
}

@end

static int32_t retain_port(E5Operation *operation, const char *name, bool is_output, id *out)
{
    E5_CHECK(operation, E5Operation);
    for (size_t i = 0; i < operation->procedure->port_count; i++) {
        const dbl_port *port = &operation->procedure->ports[i];
        if (port->is_output == is_output && strcmp(port->name, name) == 0) {
            E5Port *handle = *out = e5_new([E5Port class], operation);
            handle->index = i;
            return E5_OK;
        }
    }
    return e5_refuse("the operation has no such port");
}

int32_t e5rt_execution_stream_operation_retain_input_port(id operation, const char *name, id *out)
{
    return retain_port(operation, name, false, out);
}

int32_t e5rt_execution_stream_operation_retain_output_port(id operation, const char *name, id *out)
{
    return retain_port(operation, name, true, out);
}

static const dbl_port *layout_of(const E5Port *port)
{
    return &((E5Operation *)port->parent)->procedure->ports[port->index];
}

int32_t e5rt_io_port_retain_tensor_desc(E5Port *port, id *out)
{
    E5_CHECK(port, E5Port);
    const dbl_port *layout = layout_of(port);
    E5Description *description = *out = e5_new([E5Description class], nil);
    description->rank = layout->type.rank;
    for (size_t axis = 0; axis < description->rank; axis++) {
        description->dims[axis] = layout->type.dims[axis];
        description->strides_bytes[axis] = layout->strides_bytes[axis];
    }
    return E5_OK;
}

int32_t e5rt_tensor_desc_get_shape(E5Description *description, size_t *rank, const size_t **dims)
{
    E5_CHECK(description, E5Description);
    *rank = description->rank;
    *dims = description->dims;
    return E5_OK;
}

int32_t e5rt_tensor_desc_get_strides(E5Description *description, size_t *rank,
                                     const size_t **strides_bytes)
{
    E5_CHECK(description, E5Description);
    *rank = description->rank;
    *strides_bytes = description->strides_bytes;
    return E5_OK;
}

int32_t e5rt_buffer_object_create_from_iosurface(id *out, id surface)
{
    E5_CHECK(surface, DoubleSurface);
    E5_RULE(dbl_count(DBL_LOADED, 0) > 0, "an e5rt buffer was made before any operation");
    *out = e5_new([E5Buffer class], surface);
    return E5_OK;
}

int32_t e5rt_buffer_object_alloc(id *out, uint64_t size_bytes, uint32_t kind)
{
    E5_RULE(size_bytes > 0 && size_bytes % 64 == 0 && kind == 0, "a buffer's size or kind is odd");
    DoubleSurface *surface = dbl_surface_create(size_bytes);
    if (!surface)
        return e5_refuse("out of memory");
    dbl_surface_unprotect(surface);
    int32_t status = e5rt_buffer_object_create_from_iosurface(out, surface);
    [surface release];
    return status;
}

int32_t e5rt_buffer_object_get_data_ptr(E5Buffer *buffer, void **data)
{
    E5_CHECK(buffer, E5Buffer);
    *data = ((DoubleSurface *)buffer->parent)->host;
    return E5_OK;
}

int32_t e5rt_io_port_bind_buffer_object(E5Port *port, E5Buffer *buffer)
{
    E5_CHECK(port, E5Port);
    E5_CHECK(buffer, E5Buffer);
    E5Operation *operation = port->parent;
    E5_RULE(!operation->needs_preparing, "a port was bound again while its binding was frozen");
    if (((DoubleSurface *)buffer->parent)->size_bytes < layout_of(port)->size_bytes)
        return e5_refuse("the buffer is smaller than the port");
    ASSIGN(operation->buffers[port->index], buffer);
    return E5_OK;
}

int32_t e5rt_execution_stream_create(id *out)
{
    *out = e5_new([E5Stream class], nil);
    return E5_OK;
}

int32_t e5rt_execution_stream_encode_operation(E5Stream *stream, E5Operation *operation)
{
    E5_CHECK(stream, E5Stream);
    E5_CHECK(operation, E5Operation);
    if (operation->needs_preparing || stream->length == MAX_STREAM_LENGTH)
        return e5_refuse("the operation is encoded already, or the stream is full");
    for (size_t i = 0; i < operation->procedure->port_count; i++)
        if (!operation->buffers[i])
            return e5_refuse("a port is not bound");
    operation->needs_preparing = operation->was_encoded = true;
    operation->streams++;
    stream->operations[stream->length++] = [operation retain];
    return E5_OK;
}

int32_t e5rt_execution_stream_reset(E5Stream *stream)
{
    E5_CHECK(stream, E5Stream);
    if (stream->length == 0)
        return e5_refuse("nothing is encoded in the stream");
    [stream dispose];
    return E5_OK;
}

int32_t e5rt_execution_stream_operation_prepare_op_for_encode(E5Operation *operation)
{
    E5_CHECK(operation, E5Operation);
    if (!operation->was_encoded || operation->streams)
        return e5_refuse("the operation is fresh, or its stream has not been reset");
    operation->needs_preparing = false;
    return E5_OK;
}

static DoubleSurface *surface_of(const E5Operation *operation, size_t port)
{
    return ((E5Buffer *)operation->buffers[port])->parent;
}

static bool execute(const E5Operation *operation, dbl_failure *failure)
{
    const dbl_procedure *procedure = operation->procedure;
    if (dbl_strikes(DBL_EVALUATE_FAILS))
        return dbl_fail_inference(failure);
    if (dbl_strikes(DBL_EVALUATE_SILENT))
        return dbl_fail(failure, NULL, 0, "");
    char **memory = dbl_need(malloc(procedure->port_count * sizeof *memory));
    for (size_t i = 0; i < procedure->port_count; i++) {
        dbl_surface_begin_use(surface_of(operation, i), procedure->ports[i].is_output);
        memory[i] = surface_of(operation, i)->engine;
    }
    bool is_done = dbl_program_run(operation->program, procedure, memory, failure);
    for (size_t i = 0; i < procedure->port_count; i++)
        dbl_surface_end_use(surface_of(operation, i), procedure->ports[i].is_output);
    free(memory);
    return is_done;
}

int32_t e5rt_execution_stream_execute_sync(E5Stream *stream)
{
    static int executing;
    E5_CHECK(stream, E5Stream);
    if (stream->length == 0)
        return e5_refuse("nothing is encoded in the stream");
    if (__atomic_fetch_add(&executing, 1, __ATOMIC_ACQ_REL) > 0)
        dbl_violation("two e5rt streams overlapped, which can hang");
    dbl_failure failure;
    bool is_done = true;
    for (size_t i = 0; is_done && i < stream->length; i++)
        is_done = execute(stream->operations[i], &failure);
    __atomic_fetch_sub(&executing, 1, __ATOMIC_ACQ_REL);
    return is_done ? E5_OK : e5_fail(&failure);
}

E5_RELEASE(io_port, E5Port)
E5_RELEASE(tensor_desc, E5Description)
E5_RELEASE(buffer_object, E5Buffer)
E5_RELEASE(execution_stream, E5Stream)
