#include "backend/ane/trial.h"

#include "backend/ane/binding.h"
#include "backend/ane/machine.h"
#include "base/clock.h"
#include "base/fp16.h"
#include "ir/builder.h"

#include <math.h>
#include <stdlib.h>

enum {
    PORT_Z,
    PORT_A,
    PORT_Y,
    PORT_B,
    PORT_COUNT
};

enum {
    WIDE = 64, /* channels of z and b */
    NARROW = 32,
    QUEUE_TIMEOUT_MS = 15000,
};

/* Small whole numbers, which every chip computes exactly, and which differ along both axes. */
static float expected(int port, size_t channel, size_t column)
{
    switch (port) {
    case PORT_Z:
        return (float)(1 + (channel * 7 + column * 3) % 61);
    case PORT_A:
        return (float)(1 + (channel * 5 + column) % 13);
    case PORT_Y:
        return 2 * expected(PORT_Z, 2 * channel + 1, column) + expected(PORT_A, channel, column);
    default:
        return 2 * expected(PORT_Z, channel, column);
    }
}

static ak_value *ints(ak_builder *builder, const char *name, int64_t count, int32_t value)
{
    const int32_t data[] = {value, value, value, value};
    return anekit_builder_constant(builder, name, &(anekit_type){ANEKIT_INT32, count > 0, {count}},
                                   data);
}

anekit_status ak_ane_trial_program(size_t width, ak_module **out, anekit_diags *diags)
{
    uint16_t weights[NARROW][WIDE] = {{0}};
    for (size_t row = 0; row < NARROW; row++)
        weights[row][2 * row + 1] = ak_fp16_from_float(2);
    ak_builder *b = anekit_builder_create();
    anekit_type type = {ANEKIT_FP16, 4, {1, WIDE, 1, (int64_t)width}};
    ak_value *z = anekit_builder_input(b, "z", &type);
    type.dims[1] = NARROW;
    ak_value *a = anekit_builder_input(b, "a", &type);
    type = (anekit_type){ANEKIT_FP16, 4, {NARROW, WIDE, 1, 1}};
    anekit_arg args[7] = {{"x", z}};
    /* One by one, since the order of the statements is part of the cache's key. */
    args[1] = (anekit_arg){"weight", anekit_builder_constant(b, "w", &type, weights)};
    args[2] = (anekit_arg){"strides", ints(b, "strides", 2, 1)};
    args[3] = (anekit_arg){"pad", ints(b, "pad", 4, 0)};
    args[4] = (anekit_arg){"dilations", ints(b, "dilations", 2, 1)};
    args[5] = (anekit_arg){"groups", ints(b, "groups", 0, 1)};
    args[6] = (anekit_arg){"pad_type", anekit_builder_string(b, "valid")};
    ak_value *product = anekit_builder_op(b, "conv", args, AK_COUNT(args));
    anekit_builder_output(b, "y", ANEKIT_OP(b, "add", {"x", product}, {"y", a}));
    anekit_builder_output(b, "b", ANEKIT_OP(b, "add", {"x", z}, {"y", z}));
    anekit_status status = anekit_builder_finish(b, out, diags);
    anekit_builder_destroy(b);
    return status;
}

typedef struct lane {
    ak_memory memory[PORT_COUNT];
    void *binding;
} lane;

typedef struct trial_run {
    anekit_ane_trial options;
    anekit_ane_step step;
    double step_began_ms;
    anekit_ane_port ports[PORT_COUNT];
    ak_ane_model *model;
    anekit_array *dense; /* room for any port */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t pending;
    anekit_status queue_status;
    anekit_diags *queue_diags;
    lane lanes[]; /* the first for the blocking evaluation */
} trial_run;

/* Ends the current step, and begins the next unless that is NULL. */
static void next_step(void *context, const char *name, bool has_failed)
{
    trial_run *run = context;
    anekit_ane_step *step = &run->step;
    if (!run->options.on_step)
        return;
    if (step->name) {
        step->outcome = has_failed ? ANEKIT_ANE_FAILED : ANEKIT_ANE_PASSED;
        step->elapsed_ms = ak_now_ms() - run->step_began_ms;
        run->options.on_step(run->options.context, step);
    }
    *step = (anekit_ane_step){name, ANEKIT_ANE_STARTED, 0, step->ports, step->port_count};
    if (name)
        run->options.on_step(run->options.context, step);
    run->step_began_ms = ak_now_ms();
}

static void publish_ports(trial_run *run)
{
    static const char *const names[] = {"z", "a", "y", "b"};
    for (size_t i = 0; i < PORT_COUNT; i++) {
        const ak_ane_slot *slot = &run->model->slots[i];
        run->ports[i] = (anekit_ane_port){names[i], run->model->source.ports[i].kind, slot->symbol,
                                          slot->layout.type, .size_bytes = slot->layout.size_bytes};
        memcpy(run->ports[i].strides_bytes, slot->layout.strides_bytes,
               sizeof slot->layout.strides_bytes);
    }
    run->step.ports = run->ports;
    run->step.port_count = PORT_COUNT;
}

/* Writes an input, or compares an output. */
static anekit_status visit_port(trial_run *run, lane *on, int port, anekit_diags *diags)
{
    const ak_ane_port *declared = &run->model->source.ports[port];
    bool writes = declared->kind == ANEKIT_PORT_INPUT;
    size_t count = anekit_type_count(&declared->type), width = run->options.width;
    float *values = run->dense->data;
    for (size_t i = 0; writes && i < count; i++)
        values[i] = expected(port, i / width, i % width);
    anekit_array dense = {{ANEKIT_FP32, 1, {(int64_t)count}}, values};
    anekit_array stored = ak_memory_array(&on->memory[port]);
    AK_TRY(ak_surface_allocator.lock(NULL, &on->memory[port], writes, diags));
    anekit_status status = writes ? ak_array_copy_reshaped(&stored, &dense, diags)
                                  : ak_array_copy_reshaped(&dense, &stored, diags);
    ak_surface_allocator.unlock(NULL, &on->memory[port], writes);
    for (size_t i = 0; !writes && status == ANEKIT_OK && i < count; i++) {
        float wanted = expected(port, i / width, i % width);
        if (!(fabsf(values[i] - wanted) < 0.25F))
            status = ak_fail(diags, ANEKIT_ERROR_RUN, "ane-wrong-values", NULL,
                             "the known program gave %g instead of %g for '%s' at channel %zu, "
                             "column %zu",
                             values[i], wanted, declared->name, i / width, i % width);
    }
    return status;
}

static anekit_status fill_lane(trial_run *run, lane *on, anekit_diags *diags)
{
    ak_memory *ports[PORT_COUNT];
    for (int i = 0; i < PORT_COUNT; i++) {
        ports[i] = &on->memory[i];
        AK_TRY(ak_surface_allocator.alloc(NULL, &run->model->slots[i].layout, ports[i], diags));
    }
    AK_TRY(visit_port(run, on, PORT_Z, diags));
    AK_TRY(visit_port(run, on, PORT_A, diags));
    return ak_ane_prepare(run->model, ports, &on->binding, diags);
}

static anekit_status compare_lane(trial_run *run, lane *on, anekit_diags *diags)
{
    AK_TRY(visit_port(run, on, PORT_Y, diags));
    return visit_port(run, on, PORT_B, diags);
}

static void on_done(void *context, anekit_status status, anekit_diags *diags)
{
    trial_run *run = context;
    pthread_mutex_lock(&run->lock);
    if (run->queue_status == ANEKIT_OK) {
        run->queue_status = status;
        ak_diags_move(run->queue_diags, diags);
    }
    run->pending--;
    pthread_cond_signal(&run->changed);
    pthread_mutex_unlock(&run->lock);
}

/* Sets *is_stuck if requests are still in flight. */
static anekit_status try_queue(trial_run *run, bool *is_stuck, anekit_diags *diags)
{
    size_t count = run->pending = run->options.queued;
    for (size_t i = 1; i <= count; i++)
        ak_ane_submit(run->lanes[i].binding, on_done, run);
    double deadline_ms = ak_now_ms() + QUEUE_TIMEOUT_MS;
    pthread_mutex_lock(&run->lock);
    while (run->pending > 0 && ak_wait_until(&run->changed, &run->lock, deadline_ms))
        continue;
    size_t pending = run->pending;
    pthread_mutex_unlock(&run->lock);
    *is_stuck = pending > 0;
    if (*is_stuck)
        return ak_fail(diags, ANEKIT_ERROR_TIMEOUT, "ane-timeout", NULL,
                       "the completion handlers of %zu of %zu requests were not called in %d s",
                       pending, count, QUEUE_TIMEOUT_MS / 1000);
    ak_diags_move(diags, run->queue_diags);
    AK_TRY(run->queue_status);
    for (size_t i = 1; i <= count; i++)
        AK_TRY(compare_lane(run, &run->lanes[i], diags));
    return ANEKIT_OK;
}

static anekit_status bring_up(trial_run *run, ak_ane_way way, const ak_cache *cache,
                              const ak_ane_wait *wait, anekit_diags *diags)
{
    next_step(run, "interfaces", false);
    AK_TRY(ak_ane_require_route(way.route, diags));
    AK_TRY(ak_ane_require_engine(diags));
    ak_module *module;
    AK_TRY(ak_ane_trial_program(run->options.width, &module, diags));
    anekit_status status =
        ak_ane_model_create(module->funcs[0], way.route, way.header, cache, &run->model, diags);
    anekit_module_destroy(module);
    AK_TRY(status);
    AK_TRY(ak_ane_model_enter(run->model, wait, diags));
    publish_ports(run);
    ak_ane_model_leave(run->model, false);
    return ANEKIT_OK;
}

static anekit_status compute(trial_run *run, bool *is_stuck, anekit_diags *diags)
{
    next_step(run, "surfaces", false);
    anekit_type room = {ANEKIT_FP32, 2, {WIDE, (int64_t)run->options.width}};
    AK_TRY(anekit_array_create(&room, &run->dense, diags));
    for (size_t i = 0; i <= run->options.queued; i++)
        AK_TRY(fill_lane(run, &run->lanes[i], diags));
    next_step(run, "evaluate", false);
    AK_TRY(ak_ane_evaluate(run->lanes[0].binding, diags));
    next_step(run, "values", false);
    AK_TRY(compare_lane(run, &run->lanes[0], diags));
    if (run->options.queued == 0)
        return ANEKIT_OK;
    next_step(run, "queue", false);
    return try_queue(run, is_stuck, diags);
}

static anekit_status clean_up(trial_run *run, anekit_diags *diags)
{
    for (size_t i = 0; i <= run->options.queued; i++) {
        ak_ane_release(run->lanes[i].binding);
        for (int port = 0; port < PORT_COUNT; port++)
            ak_surface_allocator.dealloc(NULL, &run->lanes[i].memory[port]);
    }
    anekit_array_destroy(run->dense);
    anekit_diags_destroy(run->queue_diags);
    pthread_cond_destroy(&run->changed);
    pthread_mutex_destroy(&run->lock);
    return ak_ane_model_destroy(run->model, diags);
}

anekit_status ak_ane_run_trial(ak_ane_way way, const ak_cache *cache,
                               const anekit_compile_options *options, const anekit_ane_trial *trial,
                               anekit_diags *diags)
{
    trial_run *run = calloc(1, sizeof *run + (trial ? trial->queued + 1 : 1) * sizeof(lane));
    if (!run)
        return ak_fail_memory(diags);
    run->options = trial ? *trial : (anekit_ane_trial){0};
    if (run->options.width == 0)
        run->options.width = AK_TRIAL_WIDTH;
    run->queue_diags = anekit_diags_create();
    pthread_mutex_init(&run->lock, NULL);
    pthread_cond_init(&run->changed, NULL);

    bool is_stuck = false;
    ak_ane_wait wait = {options, trial ? next_step : NULL, run};
    anekit_status status = bring_up(run, way, cache, &wait, diags);
    if (status == ANEKIT_OK)
        status = compute(run, &is_stuck, diags);
    next_step(run, status == ANEKIT_OK ? "unload" : NULL, status != ANEKIT_OK);
    /* The engine may yet write to what is in flight, so all of it stays. */
    if (is_stuck)
        return status; /* NOLINT(clang-analyzer-unix.Malloc) */
    if (status == ANEKIT_OK)
        status = clean_up(run, diags);
    else
        clean_up(run, NULL);
    next_step(run, NULL, status != ANEKIT_OK);
    free(run);
    return status;
}
