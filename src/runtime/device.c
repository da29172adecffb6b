/* Opening devices by name. */
#include "backend/ane/ane.h"
#include "backend/cpu/cpu.h"
#include "backend/ref/ref.h"
#include "backend/sim/sim.h"
#include "backend/staged/staged.h"
#include "runtime/runtime.h"

#include <stdlib.h>
#include <strings.h>

enum {
    MAX_THREADS = 1024
};

static const ak_backend *const backends[] = {
    &ak_cpu_backend,
    &ak_ref_backend,
    &ak_sim_backend,
    &ak_ane_backend,
};

static anekit_status open_named(anekit_device *device, const char *name,
                                const anekit_device_options *options, anekit_diags *diags)
{
    size_t length = strcspn(name, ":");
    for (size_t i = 0; i < AK_COUNT(backends); i++) {
        device->backend = backends[i];
        if (strlen(backends[i]->name) == length &&
            strncasecmp(name, backends[i]->name, length) == 0)
            return backends[i]->open(name[length] ? name + length + 1 : NULL, options,
                                     &device->state, &device->info, diags);
    }
    return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "no-such-device", NULL,
                   "there is no device '%s' here; use auto, ane, cpu, ref or sim:CHIP", name);
}

static anekit_status open_best(anekit_device *device, const anekit_device_options *options,
                               anekit_diags *diags)
{
    return open_named(device, ak_ane_works(options, diags) ? "ane" : "cpu", options, diags);
}

static anekit_status stage_if_chip(anekit_device *device, const anekit_device_options *options,
                                   anekit_diags *diags)
{
    device->inner_backend = device->backend;
    device->inner_state = device->state;
    if (!device->info.chip)
        return ANEKIT_OK;
    device->backend = &ak_staged_backend;
    return ak_staged_open(device->inner_backend, device->inner_state, &device->info, options,
                          &device->state, diags);
}

anekit_status anekit_device_open(const char *name, const anekit_device_options *given,
                                 anekit_device **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the device");
    *out = NULL;
    anekit_device_options options;
    AK_TRY(ak_options_read(&options, sizeof options, given, diags));
    if (options.threads > MAX_THREADS)
        return ak_fail_argument(diags, "%zu threads are more than the limit of %d", options.threads,
                                MAX_THREADS);
    anekit_device *device = malloc(sizeof *device);
    if (!device)
        return ak_fail_memory(diags);
    *device =
        (anekit_device){.references = 1, .queue = ak_queue_create(), .threads = options.threads};
    anekit_status status = !device->queue ? ak_fail_memory(diags)
                           : !name || strcasecmp(name, "auto") == 0
                               ? open_best(device, &options, diags)
                               : open_named(device, name, &options, diags);
    if (status == ANEKIT_OK)
        status = stage_if_chip(device, &options, diags);
    if (status == ANEKIT_OK) {
        *out = device;
    } else {
        ak_queue_destroy(device->queue);
        free(device);
    }
    return status;
}

anekit_device *ak_device_retain(anekit_device *device)
{
    atomic_fetch_add(&device->references, 1);
    return device;
}

void anekit_device_destroy(anekit_device *device)
{
    if (!device || atomic_fetch_sub(&device->references, 1) != 1)
        return;
    ak_queue_destroy(device->queue);
    device->backend->close(device->state);
    free(device);
}

const char *anekit_device_name(const anekit_device *device)
{
    return device ? device->info.name : "";
}

const char *anekit_device_detail(const anekit_device *device)
{
    return device ? device->info.detail : "";
}
