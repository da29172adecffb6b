/* The device, and compiling. */
#include "backend/staged/staged.h"

#include "backend/cpu/cpu.h"
#include "backend/sim/sim.h"
#include "backend/staged/plan.h"
#include "base/map.h"
#include "chip/check.h"
#include "chip/samples.h"
#include "passes/passes.h"

#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

typedef struct staged_device {
    const ak_backend *inner;
    void *inner_device;
    const ak_chip *chip;
    size_t threads;
    pthread_mutex_t lock;
    void *cpu; /* opened when something first falls back, as it starts threads */
} staged_device;

anekit_status ak_staged_open(const ak_backend *inner, void *inner_device,
                             const ak_device_info *info, const anekit_device_options *options,
                             void **out, anekit_diags *diags)
{
    staged_device *device = malloc(sizeof *device);
    if (!device) {
        inner->close(inner_device);
        return ak_fail_memory(diags);
    }
    *device = (staged_device){inner, inner_device, info->chip, options->threads,
                              PTHREAD_MUTEX_INITIALIZER};
    if (info->chip->info.inferred)
        ak_report(
            diags, ANEKIT_SEVERITY_NOTE, "inferred-chip", NULL,
            "nobody has measured the engine of the %s, so it is taken to work as that of the %s",
            info->chip->info.label, ak_chip_of(info->chip->generation)->info.label);
    *out = device;
    return ANEKIT_OK;
}

static void staged_close(void *context)
{
    staged_device *device = context;
    if (device->cpu)
        ak_cpu_backend.close(device->cpu);
    device->inner->close(device->inner_device);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

static anekit_status open_cpu(staged_device *device, void **out, anekit_diags *diags)
{
    anekit_device_options options = {sizeof options, .threads = device->threads};
    ak_device_info info;
    pthread_mutex_lock(&device->lock);
    anekit_status status =
        device->cpu ? ANEKIT_OK : ak_cpu_backend.open(NULL, &options, &device->cpu, &info, diags);
    *out = device->cpu;
    pthread_mutex_unlock(&device->lock);
    return status;
}

static anekit_status read_options(const staged_device *device, anekit_compile_options *options,
                                  ak_partition_options *out, anekit_diags *diags)
{
    if (options->fallback && strcasecmp(options->fallback, "cpu") != 0)
        return ak_fail_argument(diags, "the fallback is '%s', but can only be cpu",
                                options->fallback);
    *out = (ak_partition_options){{device->chip}, options->fallback != NULL};
    AK_TRY(ak_route_find(options->route, &out->target.route, diags));
    bool is_coreml = out->target.route == AK_ROUTE_COREML;
    out->lowers_ports = !options->as_written && !is_coreml;
    /* Only a simulation can stand in for Core ML. Hardware gets its share by a direct route. */
    if (is_coreml && options->as_written && options->fallback && device->inner != &ak_sim_backend) {
        out->has_second_route = true;
        out->second_route = AK_ROUTE_CLIENT;
        options->route = NULL;
    }
    return ANEKIT_OK;
}

static anekit_status legalize(const ak_func *func, const anekit_compile_options *options,
                              ak_target target, ak_module **out, anekit_diags *diags)
{
    ak_module *folded;
    ak_ranges *measured = NULL;
    AK_TRY(ak_fold(func, &folded, diags));
    anekit_status status = ANEKIT_OK;
    if (options->sample_count > 0)
        status = ak_samples_measure(folded->funcs[0], options->samples, options->sample_count,
                                    &measured, diags);
    if (status == ANEKIT_OK)
        status =
            ak_legalize_ops(folded->funcs[0], &(ak_legalize_options){target, measured}, out, diags);
    ak_ranges_destroy(measured);
    anekit_module_destroy(folded);
    return status;
}

static bool gives_labels(const ak_func *func)
{
    for (size_t i = 0; i < func->body->op_count; i++)
        if (ak_op_is(func->body->ops[i], "classify"))
            return true;
    return false;
}

/* Picking a classifier's label is no computing, so the CPU needs no leave for that alone. */
static anekit_status cut_off_labels(const ak_func *func, ak_partition_options how,
                                    ak_partition *out, anekit_diags *diags)
{
    how.falls_back = true;
    AK_TRY(ak_partition_func(func, &how, out, diags));
    for (size_t i = 0; i < out->placement.fallback_count; i++) {
        if (!ak_op_among(out->fallback_ops[i], "classify cast reshape squeeze identity")) {
            ak_partition_free(out);
            how.falls_back = false;
            return ak_partition_func(func, &how, out, diags);
        }
    }
    return ANEKIT_OK;
}

static anekit_status cut(const ak_func *func, const anekit_compile_options *options,
                         const ak_partition_options *how, ak_partition *out, anekit_diags *diags)
{
    ak_module *legal = NULL;
    if (!options->as_written)
        AK_TRY(legalize(func, options, how->target, &legal, diags));
    anekit_status status = legal && !how->falls_back && gives_labels(legal->funcs[0])
                               ? cut_off_labels(legal->funcs[0], *how, out, diags)
                               : ak_partition_func(legal ? legal->funcs[0] : func, how, out, diags);
    anekit_module_destroy(legal);
    return status;
}

/* Says what would work, if it was the chip's rules that stopped the compile. */
static void advise(const ak_func *func, const anekit_compile_options *options, ak_target target,
                   anekit_diags *diags)
{
    if (options->fallback || options->no_check ||
        ak_check_require(func, target, NULL) != ANEKIT_ERROR_UNSUPPORTED)
        return;
    ak_report(diags, ANEKIT_SEVERITY_NOTE, "needs-fallback", NULL,
              "%s; --fallback cpu (the `fallback` option) runs such ops on the CPU",
              options->as_written ? "the program was taken as written" : "no rewrite avoids this");
}

static anekit_status compile_stages(staged_device *device, ak_staged_plan *plan,
                                    const anekit_compile_options *options, ak_target target,
                                    anekit_diags *diags)
{
    plan->stages = AK_NEW(&plan->partition.arena, ak_stage, plan->partition.piece_count);
    if (!plan->stages)
        return ak_fail_memory(diags);
    for (; plan->stage_count < plan->partition.piece_count; plan->stage_count++) {
        const ak_piece *piece = &plan->partition.pieces[plan->stage_count];
        ak_stage *stage = &plan->stages[plan->stage_count];
        void *state = device->inner_device;
        stage->is_on_engine = piece->is_on_engine;
        stage->backend = piece->is_on_engine ? device->inner : &ak_cpu_backend;
        if (!piece->is_on_engine)
            AK_TRY(open_cpu(device, &state, diags));
        const ak_func *func = piece->module->funcs[0];
        anekit_status status =
            stage->backend->compile(state, func, options, &stage->executable, diags);
        if (status == ANEKIT_ERROR_UNSUPPORTED)
            advise(func, options, target, diags);
        AK_TRY(status);
    }
    return ANEKIT_OK;
}

/* One note for each rule; where the chip lacks the op, for each kind of op. */
static anekit_status note_fallbacks(const ak_partition *partition, anekit_diags *diags)
{
    const anekit_placement *placement = &partition->placement;
    ak_arena arena = {0};
    ak_map counts_by_key = {0};
    size_t *counts = AK_NEW(&arena, size_t, placement->fallback_count + 1);
    bool ok = counts != NULL;
    for (size_t i = 0; ok && i < placement->fallback_count; i++) {
        const anekit_fallback *item = placement->fallbacks[i];
        if (!item->rule)
            continue;
        bool is_missing = ak_streq(item->rule, ak_rule_get(AK_RULE_OP_UNSUPPORTED)->id);
        const char *key = ak_arena_format(&arena, "%s %s", item->rule, is_missing ? item->op : "");
        size_t *count = key ? ak_map_get_name(&counts_by_key, key) : NULL;
        ok = count || (key && ak_map_put_name(&counts_by_key, key, &counts[i]));
        ++*(count ? count : &counts[i]);
    }
    for (size_t i = 0; ok && i < placement->fallback_count; i++) {
        const anekit_fallback *item = placement->fallbacks[i];
        const ak_loc *loc = &partition->fallback_ops[i]->loc;
        if (counts[i] == 1)
            ak_report(diags, ANEKIT_SEVERITY_NOTE, item->rule, loc, "%s '%s' runs on the CPU: %s",
                      item->op, item->name, item->reason);
        else if (counts[i] > 1)
            ak_report(diags, ANEKIT_SEVERITY_NOTE, item->rule, loc,
                      "%s '%s' and %zu more like it run on the CPU: %s", item->op, item->name,
                      counts[i] - 1, item->reason);
    }
    ak_map_free(&counts_by_key);
    ak_arena_free(&arena);
    return ok ? ANEKIT_OK : ak_fail_memory(diags);
}

static void staged_unload(void *executable)
{
    ak_staged_plan *plan = executable;
    for (size_t i = 0; i < plan->stage_count; i++)
        plan->stages[i].backend->unload(plan->stages[i].executable);
    ak_partition_free(&plan->partition);
    free(plan);
}

static anekit_status make_plan(staged_device *device, const ak_func *func,
                               anekit_compile_options options, ak_staged_plan *plan,
                               anekit_diags *diags)
{
    ak_partition_options how;
    AK_TRY(read_options(device, &options, &how, diags));
    AK_TRY(cut(func, &options, &how, &plan->partition, diags));
    AK_TRY(compile_stages(device, plan, &options, how.target, diags));
    AK_TRY(ak_staged_link(plan, diags));
    return note_fallbacks(&plan->partition, diags);
}

static anekit_status staged_compile(void *context, const ak_func *func,
                                    const anekit_compile_options *options, void **out,
                                    anekit_diags *diags)
{
    staged_device *device = context;
    ak_staged_plan *plan = malloc(sizeof *plan);
    if (!plan)
        return ak_fail_memory(diags);
    *plan = (ak_staged_plan){device->inner_device,
                             .port_count = func->info.input_count + func->info.output_count};
    anekit_status status = make_plan(device, func, *options, plan, diags);
    if (status == ANEKIT_OK)
        *out = plan;
    else
        staged_unload(plan);
    return status;
}

static void staged_port(void *executable, size_t index, ak_port_memory *out)
{
    *out = ((const ak_staged_plan *)executable)->homes[index];
}

static const anekit_type *staged_port_type(void *executable, size_t index)
{
    return &((const ak_staged_plan *)executable)->partition.wires[index];
}

static size_t staged_dispatch_count(void *executable)
{
    const ak_staged_plan *plan = executable;
    size_t count = 0;
    for (const ak_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        count +=
            stage->backend->dispatch_count ? stage->backend->dispatch_count(stage->executable) : 1;
    return count;
}

static const anekit_placement *staged_placement(void *executable)
{
    return &((const ak_staged_plan *)executable)->partition.placement;
}

static const char *staged_route(void *executable)
{
    const ak_staged_plan *plan = executable;
    for (const ak_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        if (stage->backend->route)
            return stage->backend->route(stage->executable);
    return NULL;
}

const ak_backend ak_staged_backend = {
    .name = "staged",
    .close = staged_close,
    .compile = staged_compile,
    .unload = staged_unload,
    .port = staged_port,
    .port_type = staged_port_type,
    .dispatch_count = staged_dispatch_count,
    .placement = staged_placement,
    .route = staged_route,
    .run = ak_staged_run,
    .prepare = ak_staged_prepare,
    .release = ak_staged_release,
    .evaluate = ak_staged_evaluate,
    .submit = ak_staged_submit,
    .can_submit = ak_staged_can_submit,
};
