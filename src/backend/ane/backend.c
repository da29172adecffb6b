#include "backend/ane/ane.h"
#include "backend/ane/binding.h"
#include "backend/ane/machine.h"
#include "backend/ane/trial.h"
#include "chip/check.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    AUTO_TIMEOUT_MS = 60000
};

typedef struct ane_device {
    ak_cache cache;
    pthread_mutex_t lock; /* of the two below */
    bool has_way;
    ak_ane_way way;
} ane_device;

/* Fails only where all three routes are disabled. */
static anekit_status require_any_route(anekit_diags *diags)
{
    for (ak_route route = 0; route < AK_ROUTE_COREML; route++) {
        if (ak_ane_require_route(route, NULL) == ANEKIT_OK)
            return ANEKIT_OK;
    }
    for (ak_route route = 0; route < AK_ROUTE_COREML; route++)
        (void)ak_ane_require_route(route, diags);
    return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "ane-no-route", NULL,
                   "Apple's private interfaces on this system are not those that anekit knows; "
                   "use cpu or sim, and please report what `anekit doctor` finds");
}

static anekit_status require_device(const char *variant, anekit_diags *diags)
{
    if (variant)
        return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "no-such-device", NULL,
                       "`ane` is this machine's engine and takes no ':%s'; sim:CHIP simulates "
                       "another",
                       variant);
    anekit_diags *cause = anekit_diags_create();
    anekit_status status = ak_ane_require_engine(cause);
    if (status != ANEKIT_OK)
        ak_report(diags, ANEKIT_SEVERITY_ERROR, "no-such-device", NULL,
                  "there is no Neural Engine here: %s; the device sim:m4 simulates one",
                  cause ? anekit_diags_at(cause, 0)->message : "out of memory");
    anekit_diags_destroy(cause);
    return status == ANEKIT_OK ? require_any_route(diags) : status;
}

static void describe(const ane_device *device, ak_device_info *info)
{
    const anekit_ane_machine *machine = &ak_ane_this_machine()->info;
    ak_ane_way way;
    bool is_chosen = ak_ane_recall_way(&device->cache, &way);
    snprintf(info->name, sizeof info->name, "ane");
    snprintf(info->detail, sizeof info->detail, "%.40s, build %.16s; default route %s" AK_ANE_LABEL,
             machine->chip_is_known ? machine->chip->label : machine->brand, machine->os_build,
             is_chosen ? ak_route_name(way.route) : "by trial");
    info->chip = ak_ane_this_machine()->chip;
}

static anekit_status ane_open(const char *variant, const anekit_device_options *options, void **out,
                              ak_device_info *info, anekit_diags *diags)
{
    AK_TRY(require_device(variant, diags));
    ak_cache cache;
    AK_TRY(ak_ane_open_cache(&cache, options->cache_folder, options->cache_bytes, diags));
    ane_device *device = malloc(sizeof *device);
    if (!device)
        return ak_fail_memory(diags);
    *device = (ane_device){cache};
    pthread_mutex_init(&device->lock, NULL);
    const anekit_ane_machine *machine = &ak_ane_this_machine()->info;
    if (!machine->chip_is_known)
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "unknown-chip", NULL,
                  "the chip '%s' (%s) is new to anekit, so programs are held to the limits of the "
                  "%s; --no-check lifts them",
                  machine->brand, machine->architecture, machine->chip->label);
    describe(device, info);
    *out = device;
    return ANEKIT_OK;
}

static void ane_close(void *context)
{
    ane_device *device = context;
    pthread_mutex_destroy(&device->lock);
    free(device);
}

static anekit_status find_way(const anekit_device_options *options, anekit_diags *diags)
{
    ak_cache cache;
    ak_ane_way way;
    anekit_compile_options patience = {sizeof patience, .timeout_ms = AUTO_TIMEOUT_MS};
    AK_TRY(ak_ane_require_engine(diags));
    AK_TRY(ak_ane_open_cache(&cache, options->cache_folder, options->cache_bytes, diags));
    /* The first compile warns of routes that were passed over on an earlier occasion. */
    if (ak_ane_recall_way(&cache, &way))
        return ANEKIT_OK;
    return ak_ane_choose_way(&cache, &patience, false, &way, diags);
}

bool ak_ane_works(const anekit_device_options *options, anekit_diags *diags)
{
    /* Only a machine that is known to have no engine gets cpu without a word. */
    if (!ak_library_path(AK_LIBRARY_ANE) || (ak_apple_require(AK_PART_BASE, NULL) == ANEKIT_OK &&
                                             !ak_ane_this_machine()->info.has_engine))
        return false;
    anekit_diags *log = anekit_diags_create();
    bool works = find_way(options, log) == ANEKIT_OK;
    const anekit_diag *cause = anekit_diags_at(log, 0);
    if (works)
        ak_diags_move(diags, log);
    else
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "ane-no-route", NULL,
                  "no route to this Mac's Neural Engine works, so the device is cpu; `anekit "
                  "doctor` tests each step. The first fault: %s",
                  cause ? cause->message : "out of memory");
    anekit_diags_destroy(log);
    return works;
}

static anekit_status default_way(ane_device *device, const anekit_compile_options *options,
                                 ak_ane_way *out, anekit_diags *diags)
{
    pthread_mutex_lock(&device->lock);
    anekit_status status = ANEKIT_OK;
    if (!device->has_way)
        status = ak_ane_choose_way(&device->cache, options, true, &device->way, diags);
    device->has_way = status == ANEKIT_OK;
    *out = device->way;
    pthread_mutex_unlock(&device->lock);
    return status;
}

/* The checker comes before any compile, even a trial's: a failed one stalls the whole machine. */
static anekit_status admit(ane_device *device, const ak_func *func,
                           const anekit_compile_options *options, ak_ane_way *way,
                           anekit_diags *diags)
{
    ak_target target = {ak_ane_this_machine()->chip};
    AK_TRY(ak_route_find(options->route, &target.route, diags));
    if (options->route)
        AK_TRY(ak_ane_require_route(target.route, diags));
    if (!options->no_check)
        AK_TRY(ak_check_require(func, target, diags));
    if (!options->no_check && func->info.input_count == 0)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "ane-bad-ports", &func->loc,
                       "'%s' has no inputs, and a request to the engine needs one; use cpu",
                       func->info.name);
    if (options->route) {
        *way = ak_ane_way_of(&device->cache, target.route);
        return ANEKIT_OK;
    }
    AK_TRY(default_way(device, options, way, diags));
    if (options->no_check || way->route == target.route)
        return ANEKIT_OK;
    return ak_check_require(func, (ak_target){target.chip, way->route}, diags);
}

static void suggest_reducing(const ak_func *func, anekit_diags *diags)
{
    const anekit_diag *last = anekit_diags_at(diags, anekit_diags_count(diags) - 1);
    if (last && ak_streq(last->code, "ane-compile-failed"))
        ak_report(diags, ANEKIT_SEVERITY_NOTE, "ane-reduce", &func->loc,
                  "Apple's compiler refused '%s'; `anekit reduce MODEL` cuts it down to the few "
                  "lines that fail",
                  func->info.name);
}

/* The path is made absolute, since an evicted program compiles again, perhaps after a chdir. */
static anekit_status keep_bundles(ak_ane_model *model, const char *folder, anekit_diags *diags)
{
    if (!folder)
        return ANEKIT_OK;
    AK_TRY(ak_folder_create(folder, diags));
    char absolute[PATH_MAX];
    if (!realpath(folder, absolute))
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", AK_IN_FILE(folder),
                       "cannot keep the bundle here: %s", strerror(errno));
    model->kept_bundles = ak_arena_strdup(&model->source.arena, absolute);
    return model->kept_bundles ? ANEKIT_OK : ak_fail_memory(diags);
}

static anekit_status ane_compile(void *context, const ak_func *func,
                                 const anekit_compile_options *options, void **out,
                                 anekit_diags *diags)
{
    ane_device *device = context;
    ak_ane_way way;
    ak_ane_model *model;
    AK_TRY(admit(device, func, options, &way, diags));
    AK_TRY(ak_ane_model_create(func, way.route, way.header, &device->cache, &model, diags));
    anekit_status status = keep_bundles(model, options->keep_bundle, diags);
    if (status == ANEKIT_OK)
        status = ak_ane_model_enter(model, &(ak_ane_wait){options}, diags);
    if (status != ANEKIT_OK) {
        suggest_reducing(func, diags);
        ak_ane_model_destroy(model, NULL);
        return status;
    }
    ak_ane_model_leave(model, false);
    *out = model;
    return ANEKIT_OK;
}

static void ane_unload(void *executable)
{
    ak_ane_model_destroy(executable, NULL);
}

static void ane_port(void *executable, size_t index, ak_port_memory *out)
{
    const ak_ane_model *model = executable;
    *out = (ak_port_memory){model->slots[index].layout, &ak_surface_allocator};
}

static const char *ane_route(void *executable)
{
    const ak_ane_model *model = executable;
    return ak_route_name(model->route_id);
}

static anekit_status ane_run(void *executable, ak_memory *const *ports, anekit_diags *diags)
{
    void *binding;
    AK_TRY(ak_ane_prepare(executable, ports, &binding, diags));
    anekit_status status = ak_ane_evaluate(binding, diags);
    ak_ane_release(binding);
    return status;
}

const ak_backend ak_ane_backend = {
    .name = "ane",
    .open = ane_open,
    .close = ane_close,
    .compile = ane_compile,
    .unload = ane_unload,
    .port = ane_port,
    .route = ane_route,
    .run = ane_run,
    .prepare = ak_ane_prepare,
    .release = ak_ane_release,
    .evaluate = ak_ane_evaluate,
    .submit = ak_ane_submit,
    .can_submit = ak_ane_can_submit,
};
