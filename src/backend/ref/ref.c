#include "backend/ref/ref.h"

#include "ir/interpreter.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct ref_executable {
    const ak_func *func;
    ak_interpreter *interpreter;
    pthread_mutex_t lock;
    ak_tensor inputs[];
} ref_executable;

static anekit_status ref_open(const char *variant, const anekit_device_options *options,
                              void **device, ak_device_info *info, anekit_diags *diags)
{
    (void)options;
    if (variant)
        return ak_fail_argument(diags, "the ref device has no variant '%s'", variant);
    *device = NULL;
    *info = (ak_device_info){"ref", "plain loops, 1 thread"};
    return ANEKIT_OK;
}

static void ref_close(void *device)
{
    (void)device;
}

static anekit_status ref_compile(void *device, const ak_func *func,
                                 const anekit_compile_options *options, void **out,
                                 anekit_diags *diags)
{
    (void)device;
    (void)options;
    ref_executable *executable =
        malloc(sizeof *executable + func->info.input_count * sizeof(ak_tensor));
    if (!executable)
        return ak_fail_memory(diags);
    *executable = (ref_executable){func, NULL, PTHREAD_MUTEX_INITIALIZER};
    anekit_status status = ak_interpreter_create(func, NULL, &executable->interpreter, diags);
    if (status == ANEKIT_OK)
        *out = executable;
    else
        free(executable);
    return status;
}

static void ref_unload(void *context)
{
    ref_executable *executable = context;
    ak_interpreter_destroy(executable->interpreter);
    pthread_mutex_destroy(&executable->lock);
    free(executable);
}

static void ref_port(void *context, size_t index, ak_port_memory *out)
{
    ak_host_port(((ref_executable *)context)->func, index, out);
}

static anekit_status ref_run(void *context, ak_memory *const *ports, anekit_diags *diags)
{
    ref_executable *executable = context;
    const ak_func *func = executable->func;
    pthread_mutex_lock(&executable->lock);
    for (size_t i = 0; i < func->info.input_count; i++)
        executable->inputs[i] = (ak_tensor){ports[i]->layout.type, .data = ports[i]->data};
    anekit_status status = ak_interpreter_run(executable->interpreter, executable->inputs, diags);
    for (size_t i = 0; status == ANEKIT_OK && i < func->info.output_count; i++)
        status =
            ak_host_store(ports[func->info.input_count + i],
                          ak_interpreter_get(executable->interpreter, func->outputs[i]), diags);
    pthread_mutex_unlock(&executable->lock);
    return status;
}

const ak_backend ak_ref_backend = {
    .name = "ref",
    .open = ref_open,
    .close = ref_close,
    .compile = ref_compile,
    .unload = ref_unload,
    .port = ref_port,
    .run = ref_run,
};
