/* Catches what a chip's compiler refuses, by standing between the stages and the chip's backend. So
 * it is the very function that an ordinary compile hands over. */
#include "backend/staged/staged.h"
#include "runtime/runtime.h"

#include <anekit/reduce.h>

typedef struct witness {
    const anekit_device *device;
    ak_module *refused;
} witness;

static anekit_status watch_compile(void *context, const ak_func *func,
                                   const anekit_compile_options *options, void **out,
                                   anekit_diags *diags)
{
    witness *seen = context;
    const anekit_device *device = seen->device;
    anekit_status status =
        device->inner_backend->compile(device->inner_state, func, options, out, diags);
    if (status == ANEKIT_ERROR_UNSUPPORTED && !seen->refused)
        seen->refused = ak_module_retain(func->module);
    return status;
}

static void leave_open(void *context)
{
    (void)context;
}

anekit_status anekit_device_find_refused(anekit_device *device, const anekit_module *module,
                                         const anekit_compile_options *options,
                                         anekit_module **refused, anekit_diags *diags)
{
    if (!refused)
        return ak_fail_argument(diags, "there is no place for the module");
    *refused = NULL;
    if (!device || !device->info.chip)
        return ak_fail_argument(diags, "only ane and sim:CHIP have a compiler that refuses");
    witness seen = {device};
    ak_backend watched = *device->inner_backend;
    watched.compile = watch_compile;
    watched.close = leave_open;
    anekit_device_options one_thread = {sizeof one_thread, .threads = 1};
    anekit_device stand_in = {1, &ak_staged_backend, .info = device->info};
    if (ak_staged_open(&watched, &seen, &device->info, &one_thread, &stand_in.state, NULL) !=
        ANEKIT_OK)
        return ak_fail_memory(diags);

    anekit_program *program;
    anekit_status status = anekit_device_compile(&stand_in, module, options, &program, diags);
    anekit_program_destroy(program);
    ak_staged_backend.close(stand_in.state);
    *refused = seen.refused;
    return status;
}
