/* The route through Espresso's C functions. Their prototypes cannot be checked at run time, so it
 * is taken only on request. What it compiles loads in no other process, so nothing is cached. */
#include "backend/ane/model.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ENGINE_ONLY = 4 /* with more devices, a failed compile falls back to them silently */
};

typedef struct e5_port {
    ak_e5 port, buffer;
    uint64_t serial; /* of the surface behind the buffer */
    IOSurfaceRef surface;
} e5_port;

typedef struct e5_program {
    ak_e5 config, compiler, options, library, function, operation_options, operation, stream;
    bool was_encoded; /* so it must be reset before it is encoded again */
    bool is_bound;    /* the stream is encoded with exactly these buffers */
    e5_port ports[];
} e5_program;

/* Two streams at once can hang. */
static pthread_mutex_t stream_lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct failure {
    anekit_status status;
    const char *code;
    anekit_diags *diags;
} failure;

static anekit_status check(const failure *as, const char *function, int32_t result)
{
    if (result == 0)
        return ANEKIT_OK;
    const char *message = ak_apple.e5rt_get_last_error_message();
    return ak_fail(as->diags, as->status, as->code, NULL, "%s failed with code %d: %s", function,
                   (int)result, message && *message ? message : "no message");
}

#define CALL(as, name, ...) check(&(as), "e5rt_" #name, ak_apple.e5rt_##name(__VA_ARGS__))
#define TRY(as, name, ...) AK_TRY(CALL(as, name, __VA_ARGS__))
#define RELEASE(kind, handle) release(ak_apple.e5rt_##kind##_release, &(handle))

static void release(int32_t (*function)(ak_e5 *), ak_e5 *handle)
{
    if (*handle)
        function(handle);
    *handle = NULL;
}

static anekit_status prepare(ak_ane_model *model, anekit_diags *diags)
{
    model->handle = calloc(1, sizeof(e5_program) + model->source.port_count * sizeof(e5_port));
    if (!model->handle)
        return ak_fail_memory(diags);
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char *folder = model->entry.path;
    snprintf(folder, sizeof model->entry.path, "%s/anekit-e5rt-XXXXXX", parent);
    if (!mkdtemp(folder)) {
        folder[0] = '\0';
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", AK_IN_FILE(parent),
                       "cannot make a temporary folder: %s", strerror(errno));
    }
    return ak_ane_source_save(&model->source, folder, diags);
}

static anekit_status compile(ak_ane_model *model, anekit_diags *diags)
{
    e5_program *program = model->handle;
    const char *folder = model->entry.path;
    char text[sizeof model->entry.path + 16], temporary[sizeof text];
    snprintf(text, sizeof text, "%s/" AK_ANE_TEXT_FILE, folder);
    snprintf(temporary, sizeof temporary, "%s/bundles", folder);
    const char *bundles = model->kept_bundles ? model->kept_bundles : temporary;
    AK_TRY(ak_folder_create(bundles, diags));

    failure setup = {ANEKIT_ERROR_RUN, "ane-call-failed", diags};
    TRY(setup, e5_compiler_config_options_create, &program->config);
    TRY(setup, e5_compiler_config_options_set_cache_bundle_location, program->config, bundles);
    TRY(setup, e5_compiler_create_with_config, &program->compiler, program->config);
    TRY(setup, e5_compiler_options_create, &program->options);
    TRY(setup, e5_compiler_options_set_compute_device_types_mask, program->options, ENGINE_ONLY);
    TRY(setup, e5_compiler_options_set_force_recompilation, program->options, 1);
    TRY(setup, e5_compiler_options_set_segmenter, program->options, "graph");
    failure refusal = {ANEKIT_ERROR_UNSUPPORTED, "ane-compile-failed", diags};
    return CALL(refusal, e5_compiler_compile, program->compiler, text, program->options,
                &program->library);
}

static void release_compiler(e5_program *program)
{
    RELEASE(e5_compiler_options, program->options);
    RELEASE(e5_compiler, program->compiler);
    RELEASE(e5_compiler_config_options, program->config);
}

static anekit_status load(ak_ane_model *model, bool *is_transient, anekit_diags *diags)
{
    e5_program *program = model->handle;
    failure as = {ANEKIT_ERROR_RUN, "ane-load-failed", diags};
    RELEASE(precompiled_compute_op_create_options, program->operation_options);
    RELEASE(program_function, program->function);
    TRY(as, program_library_retain_program_function, program->library, AK_ANE_FUNCTION,
        &program->function);
    TRY(as, precompiled_compute_op_create_options_create_with_program_function,
        &program->operation_options, program->function);
    ak_e5 options = program->operation_options;
    TRY(as, precompiled_compute_op_create_options_set_operation_name, options, AK_ANE_FUNCTION);
    TRY(as, precompiled_compute_op_create_options_set_allocate_intermediate_buffers, options, 1);
    anekit_status status =
        CALL(as, execution_stream_operation_create_precompiled_compute_operation_with_options,
             &program->operation, options);
    const char *message = status == ANEKIT_OK ? NULL : ak_apple.e5rt_get_last_error_message();
    *is_transient = message && strstr(message, "transient");
    if (status == ANEKIT_OK)
        release_compiler(program);
    return status;
}

static anekit_status read_layout(ak_e5 descriptor, const ak_ane_port *port, ak_layout *out,
                                 const failure *as)
{
    size_t rank = 0, stride_count = 0;
    const size_t *dims = NULL, *strides = NULL;
    TRY(*as, tensor_desc_get_shape, descriptor, &rank, &dims);
    TRY(*as, tensor_desc_get_strides, descriptor, &stride_count, &strides);
    if (rank > ANEKIT_MAX_RANK || stride_count != rank || (rank > 0 && (!dims || !strides)))
        return ak_fail(as->diags, as->status, as->code, NULL,
                       "the descriptor of '%s' has %zu sizes and %zu strides", port->name, rank,
                       stride_count);
    ak_layout found = {{port->type.dtype, (int32_t)rank}};
    for (size_t axis = 0; axis < rank; axis++) {
        found.type.dims[axis] = (int64_t)dims[axis];
        found.strides_bytes[axis] = (int64_t)strides[axis];
        size_t span_bytes;
        if (__builtin_mul_overflow(dims[axis], strides[axis], &span_bytes))
            span_bytes = SIZE_MAX;
        found.size_bytes = AK_MAX(found.size_bytes, span_bytes);
    }
    return ak_ane_fit_layout(port, &found, out, as->diags);
}

static anekit_status read_ports(ak_ane_model *model, ak_ane_slot *slots, anekit_diags *diags)
{
    e5_program *program = model->handle;
    failure as = {ANEKIT_ERROR_UNSUPPORTED, "ane-bad-ports", diags};
    for (size_t i = 0; i < model->source.port_count; i++) {
        const ak_ane_port *port = &model->source.ports[i];
        ak_e5 *handle = &program->ports[i].port, descriptor = NULL;
        if (port->kind == ANEKIT_PORT_OUTPUT)
            TRY(as, execution_stream_operation_retain_output_port, program->operation, port->name,
                handle);
        else
            TRY(as, execution_stream_operation_retain_input_port, program->operation, port->name,
                handle);
        TRY(as, io_port_retain_tensor_desc, *handle, &descriptor);
        slots[i].symbol = -1;
        anekit_status status = read_layout(descriptor, port, &slots[i].layout, &as);
        RELEASE(tensor_desc, descriptor);
        AK_TRY(status);
    }
    return ANEKIT_OK;
}

static void release_buffer(e5_port *port)
{
    RELEASE(buffer_object, port->buffer);
    if (port->surface)
        ak_apple.CFRelease(port->surface);
    *port = (e5_port){port->port};
}

static anekit_status close_model(ak_ane_model *model, anekit_diags *diags)
{
    (void)diags;
    e5_program *program = model->handle;
    if (program) {
        RELEASE(execution_stream, program->stream);
        for (size_t i = 0; i < model->source.port_count; i++)
            release_buffer(&program->ports[i]);
        for (size_t i = 0; i < model->source.port_count; i++)
            RELEASE(io_port, program->ports[i].port);
        RELEASE(execution_stream_operation, program->operation);
        RELEASE(precompiled_compute_op_create_options, program->operation_options);
        RELEASE(program_function, program->function);
        RELEASE(program_library, program->library);
        release_compiler(program);
        free(program);
    }
    if (model->entry.path[0])
        ak_path_remove(model->entry.path);
    ak_ane_model_forget(model);
    return ANEKIT_OK;
}

/* The old buffer goes only once the port no longer refers to it. */
static anekit_status bind_port(e5_port *port, const ak_surface *surface, const failure *as)
{
    if (port->serial == surface->serial)
        return CALL(*as, io_port_bind_buffer_object, port->port, port->buffer);
    ak_e5 buffer = NULL;
    TRY(*as, buffer_object_create_from_iosurface, &buffer, surface->ref);
    anekit_status status = CALL(*as, io_port_bind_buffer_object, port->port, buffer);
    if (status != ANEKIT_OK) {
        RELEASE(buffer_object, buffer);
        return status;
    }
    release_buffer(port);
    ak_apple.CFRetain(surface->ref);
    *port = (e5_port){port->port, buffer, surface->serial, surface->ref};
    return ANEKIT_OK;
}

/* Encoding freezes the bindings, so other surfaces mean encoding again. */
static anekit_status encode(e5_program *program, ak_surface *const *surfaces, size_t count,
                            const failure *as)
{
    for (size_t i = 0; i < count; i++)
        program->is_bound &= program->ports[i].serial == surfaces[i]->serial;
    if (program->is_bound)
        return ANEKIT_OK;
    if (program->was_encoded) {
        TRY(*as, execution_stream_reset, program->stream);
        TRY(*as, execution_stream_operation_prepare_op_for_encode, program->operation);
        program->was_encoded = false;
    }
    for (size_t i = 0; i < count; i++)
        AK_TRY(bind_port(&program->ports[i], surfaces[i], as));
    if (!program->stream)
        TRY(*as, execution_stream_create, &program->stream);
    TRY(*as, execution_stream_encode_operation, program->stream, program->operation);
    program->was_encoded = program->is_bound = true;
    return ANEKIT_OK;
}

static anekit_status execute(ak_ane_model *model, ak_surface *const *surfaces, anekit_diags *diags)
{
    e5_program *program = model->handle;
    failure as = {ANEKIT_ERROR_RUN, "ane-evaluate-failed", diags};
    pthread_mutex_lock(&stream_lock);
    anekit_status status = encode(program, surfaces, model->source.port_count, &as);
    if (status == ANEKIT_OK)
        status = CALL(as, execution_stream_execute_sync, program->stream);
    pthread_mutex_unlock(&stream_lock);
    return status;
}

const ak_ane_route ak_ane_e5rt_route = {.prepare = prepare,
                                        .compile = compile,
                                        .load = load,
                                        .read_ports = read_ports,
                                        .close = close_model,
                                        .execute = execute};
