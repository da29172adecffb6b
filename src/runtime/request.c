/* Binding buffers to ports, and running. */
#include "runtime/runtime.h"

#include <stdlib.h>

typedef struct ak_binding {
    anekit_buffer *buffer;
    /* Stands in for a buffer that the device cannot use as it is. Made on first need. */
    anekit_buffer *staging;
    bool is_shared; /* it is written, and its buffer is bound to another port too */
    bool is_staged;
} binding;

anekit_status anekit_request_create(anekit_program *program, anekit_request **out,
                                    anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the request");
    *out = NULL;
    if (!program)
        return ak_fail_argument(diags, "the program is NULL");
    anekit_request *request = calloc(1, sizeof *request);
    if (!request)
        return ak_fail_memory(diags);
    request->program = ak_program_retain(program);
    request->bindings = calloc(program->port_count + 1, sizeof(binding));
    request->memories = calloc(program->port_count + 1, sizeof(ak_memory *));
    request->by_buffer = calloc(program->port_count + 1, sizeof(binding *));
    if (!request->bindings || !request->memories || !request->by_buffer) {
        ak_request_free(request);
        return ak_fail_memory(diags);
    }
    *out = request;
    return ANEKIT_OK;
}

static void forget_prepared(anekit_request *request)
{
    if (request->prepared)
        request->program->device->backend->release(request->prepared);
    request->prepared = NULL;
}

void ak_request_free(anekit_request *request)
{
    forget_prepared(request);
    anekit_diags_destroy(request->diags);
    anekit_diags_destroy(request->pending_diags);
    for (size_t i = 0; request->bindings && i < request->program->port_count; i++) {
        anekit_buffer_destroy(request->bindings[i].buffer);
        anekit_buffer_destroy(request->bindings[i].staging);
    }
    anekit_program_destroy(request->program);
    free(request->bindings);
    free(request->memories);
    free(request->by_buffer);
    free(request);
}

static binding *binding_of(const anekit_request *request, const ak_program_port *port)
{
    return &request->bindings[port - request->program->ports];
}

static void bind(anekit_request *request, const ak_program_port *port, anekit_buffer *buffer)
{
    if (binding_of(request, port)->buffer == buffer)
        return;
    forget_prepared(request);
    for (; port; port = port->twin) {
        binding *bound = binding_of(request, port);
        anekit_buffer *previous = bound->buffer;
        bound->buffer = ak_buffer_retain(buffer);
        anekit_buffer_destroy(previous);
    }
    request->is_checked = false;
}

static anekit_status require_idle(const anekit_request *request, anekit_diags *diags)
{
    if (!request)
        return ak_fail_argument(diags, "the request is NULL");
    if (atomic_load(&request->is_in_flight))
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "in-flight", NULL,
                       "the request is in flight; wait for it first");
    return ANEKIT_OK;
}

static anekit_status find_port(const anekit_request *request, const char *name,
                               const ak_program_port **out, anekit_diags *diags)
{
    if (!request)
        return ak_fail_argument(diags, "the request is NULL");
    return ak_program_find(request->program, name, out, diags);
}

anekit_status anekit_request_bind(anekit_request *request, const char *name, anekit_buffer *buffer,
                                  anekit_diags *diags)
{
    const ak_program_port *port = NULL;
    AK_TRY(require_idle(request, diags));
    AK_TRY(find_port(request, name, &port, diags));
    if (!buffer)
        return ak_fail_argument(diags, "the buffer for '%s' is NULL", name);
    const anekit_type *wanted = &port->port.type;
    bool will_resize = buffer->is_resizable && port->port.kind == ANEKIT_PORT_OUTPUT;
    if (buffer->type.dtype != wanted->dtype ||
        !(will_resize || ak_shape_compatible(&buffer->type, wanted)))
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "type-mismatch", NULL,
                       "port '%s' is a %s, but the buffer is a %s", name, ak_type_text(wanted).text,
                       ak_type_text(&buffer->type).text);
    bind(request, port, buffer);
    return ANEKIT_OK;
}

static anekit_status bind_new_if_unbound(anekit_request *request, const ak_program_port *port,
                                         anekit_diags *diags)
{
    if (binding_of(request, port)->buffer)
        return ANEKIT_OK;
    anekit_buffer *buffer;
    AK_TRY(ak_buffer_create(request->program->device, port, &buffer, diags));
    bind(request, port, buffer);
    anekit_buffer_destroy(buffer);
    return ANEKIT_OK;
}

anekit_buffer *anekit_request_buffer(anekit_request *request, const char *name, anekit_diags *diags)
{
    const ak_program_port *port = NULL;
    if (find_port(request, name, &port, diags) != ANEKIT_OK ||
        bind_new_if_unbound(request, port, diags) != ANEKIT_OK)
        return NULL;
    return binding_of(request, port)->buffer;
}

static int compare_buffers(const void *left, const void *right)
{
    const binding *a = *(binding *const *)left, *b = *(binding *const *)right;
    uintptr_t x = (uintptr_t)a->buffer, y = (uintptr_t)b->buffer;
    return x != y ? (x > y) - (x < y) : (a > b) - (a < b);
}

static anekit_status find_shared_buffers(anekit_request *request, anekit_diags *diags)
{
    const anekit_program *program = request->program;
    binding **sorted = request->by_buffer;
    for (size_t i = 0; i < program->port_count; i++)
        sorted[i] = &request->bindings[i];
    qsort(sorted, program->port_count, sizeof(binding *), compare_buffers);
    const anekit_port *writer = NULL;
    for (size_t i = 0; i < program->port_count; i++) {
        const anekit_port *port = &program->ports[sorted[i] - request->bindings].port;
        bool follows = i > 0 && sorted[i - 1]->buffer == sorted[i]->buffer;
        bool leads = i + 1 < program->port_count && sorted[i + 1]->buffer == sorted[i]->buffer;
        bool writes = port->kind != ANEKIT_PORT_INPUT;
        if (follows && writes && writer)
            return ak_fail_argument(diags, "'%s' and '%s' are both written, but share one buffer",
                                    writer->name, port->name);
        writer = writes ? port : follows ? writer : NULL;
        sorted[i]->is_shared = writes && (follows || leads);
    }
    return ANEKIT_OK;
}

static anekit_status check_bindings(anekit_request *request, anekit_diags *diags)
{
    const anekit_program *program = request->program;
    for (size_t i = 0; i < program->port_count; i++) {
        const ak_program_port *port = &program->ports[i];
        if (port->port.kind == ANEKIT_PORT_INPUT && !request->bindings[i].buffer)
            return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "unbound-input", NULL,
                           "input '%s' has no buffer", port->port.name);
        AK_TRY(bind_new_if_unbound(request, port, diags));
    }
    AK_TRY(find_shared_buffers(request, diags));
    request->is_checked = true;
    return ANEKIT_OK;
}

static void set_strings_owner(anekit_buffer *buffer, anekit_program *program)
{
    if (buffer->type.dtype != ANEKIT_STRING || buffer->strings_owner == program)
        return;
    memset(buffer->memory.data, 0, buffer->memory.layout.size_bytes);
    anekit_program_destroy(buffer->strings_owner);
    buffer->strings_owner = ak_program_retain(program);
}

static anekit_status stage_in(anekit_request *request, size_t index, anekit_diags *diags)
{
    const ak_program_port *port = &request->program->ports[index];
    binding *bound = &request->bindings[index];
    if (bound->buffer->is_mapped)
        return ak_fail_argument(diags, "the buffer of '%s' is still mapped", port->port.name);
    set_strings_owner(bound->buffer, request->program);
    bound->is_staged = bound->is_shared || !ak_buffer_suits(bound->buffer, port);
    if (bound->is_staged && !bound->staging)
        AK_TRY(ak_buffer_create(request->program->device, port, &bound->staging, diags));
    ak_memory *memory = &(bound->is_staged ? bound->staging : bound->buffer)->memory;
    if (request->memories[index] != memory)
        forget_prepared(request);
    request->memories[index] = memory;
    if (bound->is_staged && port->port.kind != ANEKIT_PORT_OUTPUT)
        return ak_buffer_copy(bound->staging, bound->buffer, diags);
    return ANEKIT_OK;
}

static anekit_status stage_out(anekit_request *request, size_t index, anekit_diags *diags)
{
    binding *bound = &request->bindings[index];
    if (request->program->ports[index].port.kind == ANEKIT_PORT_INPUT)
        return ANEKIT_OK;
    return bound->is_staged ? ak_buffer_copy(bound->buffer, bound->staging, diags) : ANEKIT_OK;
}

/* Even a run that failed may have resized some outputs. */
static void note_new_shapes(anekit_request *request)
{
    for (size_t i = 0; i < request->program->port_count; i++) {
        const binding *bound = &request->bindings[i];
        anekit_buffer *used = bound->is_staged ? bound->staging : bound->buffer;
        if (used->is_resizable && request->program->ports[i].port.kind == ANEKIT_PORT_OUTPUT)
            used->type = used->memory.layout.type;
    }
}

/* Others, such as the GPU, may be waiting for the outputs. */
static void give_up_writes(anekit_request *request)
{
    for (size_t i = 0; i < request->program->port_count; i++) {
        anekit_buffer *buffer = request->bindings[i].buffer;
        if (buffer && buffer->allocator->give_up_write &&
            request->program->ports[i].port.kind != ANEKIT_PORT_INPUT)
            buffer->allocator->give_up_write(&buffer->memory);
    }
}

static anekit_status make_ready(anekit_request *request, anekit_diags *diags)
{
    const anekit_program *program = request->program;
    const ak_backend *backend = program->device->backend;
    if (!request->is_checked)
        AK_TRY(check_bindings(request, diags));
    for (size_t i = 0; i < program->port_count; i++)
        AK_TRY(stage_in(request, i, diags));
    if (!backend->prepare || request->prepared)
        return ANEKIT_OK;
    void *prepared = NULL;
    AK_TRY(backend->prepare(program->executable, request->memories, &prepared, diags));
    request->prepared = prepared;
    return ANEKIT_OK;
}

anekit_status ak_request_begin(anekit_request *request, anekit_diags *diags)
{
    AK_TRY(require_idle(request, diags));
    anekit_status status = make_ready(request, diags);
    /* A call that is refused as wrong is no run. */
    if (status != ANEKIT_OK && status != ANEKIT_ERROR_ARGUMENT)
        give_up_writes(request);
    return status;
}

anekit_status ak_request_evaluate(anekit_request *request, anekit_diags *diags)
{
    const anekit_program *program = request->program;
    const ak_backend *backend = program->device->backend;
    return request->prepared ? backend->evaluate(request->prepared, diags)
                             : backend->run(program->executable, request->memories, diags);
}

anekit_status ak_request_end(anekit_request *request, anekit_status status, anekit_diags *diags)
{
    note_new_shapes(request);
    for (size_t i = 0; status == ANEKIT_OK && i < request->program->port_count; i++)
        status = stage_out(request, i, diags);
    if (status != ANEKIT_OK)
        give_up_writes(request);
    return status;
}

anekit_status anekit_request_run(anekit_request *request, anekit_diags *diags)
{
    AK_TRY(ak_request_begin(request, diags));
    return ak_request_end(request, ak_request_evaluate(request, diags), diags);
}

anekit_status anekit_request_run_all(anekit_request *const *requests, size_t count,
                                     anekit_diags *diags)
{
    if (count > 0 && !requests)
        return ak_fail_argument(diags, "the list of requests is NULL");
    for (size_t i = 0; i < count; i++) {
        anekit_status status = anekit_request_run(requests[i], diags);
        if (status != ANEKIT_OK) {
            ak_diags_add_context(diags, NULL, "request %zu of %zu", i + 1, count);
            return status;
        }
    }
    return ANEKIT_OK;
}
