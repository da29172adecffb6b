#include "backend/sim/sim.h"

#include "backend/cpu/isa.h"
#include "backend/sim/arithmetic.h"
#include "chip/check.h"
#include "ir/interpreter.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct sim_device {
    const ak_chip *chip;
    ak_pool *pool;
    ak_weight_cache *weights;
} sim_device;

typedef struct sim_executable {
    const sim_device *device;
    ak_module *module;
    const ak_func *func;
    ak_arithmetic *arithmetic;
    ak_interpreter *interpreter;
    pthread_mutex_t lock;
    ak_tensor *inputs;
    void **unpadded; /* by input: room for a dense copy, or NULL where the port is dense */
    ak_arena arena;
} sim_executable;

/* The hardware's limit is on a process, however many devices it opens. */
static atomic_size_t loaded_programs[AK_GENERATION_COUNT];

static void sim_close(void *context)
{
    sim_device *device = context;
    ak_pool_destroy(device->pool);
    ak_weight_cache_destroy(device->weights);
    free(device);
}

static anekit_status sim_open(const char *variant, const anekit_device_options *options, void **out,
                              ak_device_info *info, anekit_diags *diags)
{
    const ak_chip *chip = ak_chip_of(AK_M4);
    ak_isa isa;
    if (variant && ak_chip_find(variant, &chip, diags) != ANEKIT_OK)
        return ANEKIT_ERROR_NO_DEVICE;
    AK_TRY(ak_isa_select(&isa, diags));
    sim_device *device = malloc(sizeof *device);
    if (!device)
        return ak_fail_memory(diags);
    *device = (sim_device){chip, ak_pool_create((int)options->threads), ak_weight_cache_create()};
    if (!device->pool || !device->weights) {
        sim_close(device);
        return ak_fail_memory(diags);
    }
    int threads = ak_pool_threads(device->pool);
    (void)snprintf(info->name, sizeof info->name, "sim:%s", chip->info.name);
    (void)snprintf(info->detail, sizeof info->detail, "simulated %s; %s, %d thread%s",
                   chip->info.label, ak_isa_name(isa), threads, threads == 1 ? "" : "s");
    info->chip = chip;
    *out = device;
    return ANEKIT_OK;
}

ak_layout ak_sim_layout(const anekit_type *type)
{
    ak_layout layout = ak_layout_dense(type);
    if (layout.size_bytes == 0 || anekit_dtype_bits(type->dtype) < 8)
        return layout;
    size_t width = type->rank > 0 ? (size_t)type->dims[type->rank - 1] : 1;
    layout.size_bytes = ak_align_up(width * anekit_dtype_bits(type->dtype) / 8, AK_CHIP_ROW_BYTES);
    for (int axis = type->rank - 2; axis >= 0; axis--) {
        layout.strides_bytes[axis] = (int64_t)layout.size_bytes;
        layout.size_bytes *= (size_t)type->dims[axis];
    }
    return layout;
}

static bool is_padded(const ak_layout *layout)
{
    return layout->size_bytes != anekit_type_bytes(&layout->type);
}

static void sim_unload(void *context)
{
    sim_executable *executable = context;
    for (size_t i = 0; executable->unpadded && i < executable->func->info.input_count; i++)
        ak_memory_free(executable->unpadded[i]);
    ak_interpreter_destroy(executable->interpreter);
    ak_arithmetic_destroy(executable->arithmetic);
    anekit_module_destroy(executable->module);
    ak_arena_free(&executable->arena);
    pthread_mutex_destroy(&executable->lock);
    atomic_fetch_sub(&loaded_programs[executable->device->chip->generation], 1);
    free(executable);
}

static anekit_status load(sim_executable *executable, const ak_func *written, ak_target target,
                          anekit_diags *diags)
{
    AK_TRY(ak_sim_bake(written, &executable->module, diags));
    const ak_func *func = executable->func = executable->module->funcs[0];
    ak_arithmetic_options options = {target, executable->device->pool, executable->device->weights};
    AK_TRY(ak_arithmetic_create(&options, &executable->arithmetic, diags));
    ak_interpreter_options hooks = {.eval = ak_arithmetic_eval, .context = executable->arithmetic};
    AK_TRY(ak_interpreter_create(func, &hooks, &executable->interpreter, diags));
    executable->inputs = AK_NEW(&executable->arena, ak_tensor, func->info.input_count);
    executable->unpadded = AK_NEW(&executable->arena, void *, func->info.input_count);
    if (!executable->inputs || !executable->unpadded)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < func->info.input_count; i++) {
        const ak_value *input = func->body->params[i];
        ak_layout layout = ak_sim_layout(&input->tensor.type);
        if (is_padded(&layout))
            AK_TRY(ak_memory_alloc(ak_bytes(&input->tensor), input->name, &executable->unpadded[i],
                                   diags));
    }
    return ANEKIT_OK;
}

static anekit_status refuse_another_program(const ak_func *func, const ak_chip *chip,
                                            anekit_diags *diags)
{
    const ak_rule *rule = ak_rule_get(AK_RULE_PROGRAM_COUNT);
    return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, rule->id, &func->loc,
                   "the %s loads about %d programs in one process, and this one has that many; "
                   "destroy one first, or %s",
                   chip->info.label, AK_CHIP_MAX_LOADED_PROGRAMS, rule->rewrite);
}

static anekit_status sim_compile(void *context, const ak_func *func,
                                 const anekit_compile_options *options, void **out,
                                 anekit_diags *diags)
{
    const sim_device *device = context;
    ak_target target = {device->chip};
    AK_TRY(ak_route_find(options->route, &target.route, diags));
    if (!options->no_check)
        AK_TRY(ak_check_require(func, target, diags));
    sim_executable *executable = malloc(sizeof *executable);
    if (!executable)
        return ak_fail_memory(diags);
    *executable = (sim_executable){device, .lock = PTHREAD_MUTEX_INITIALIZER};
    size_t loaded = atomic_fetch_add(&loaded_programs[device->chip->generation], 1);
    anekit_status status = loaded >= AK_CHIP_MAX_LOADED_PROGRAMS && !options->no_check
                               ? refuse_another_program(func, device->chip, diags)
                               : load(executable, func, target, diags);
    if (status == ANEKIT_OK)
        *out = executable;
    else
        sim_unload(executable);
    return status;
}

static void sim_port(void *context, size_t index, ak_port_memory *out)
{
    const sim_executable *executable = context;
    *out = (ak_port_memory){ak_sim_layout(&ak_port_value(executable->func, index)->tensor.type),
                            &ak_host_allocator};
}

static anekit_status store(ak_memory *port, const ak_tensor *tensor, anekit_diags *diags)
{
    if (!is_padded(&port->layout))
        return ak_host_store(port, tensor, diags);
    anekit_array to = ak_memory_array(port);
    return anekit_array_copy(&to, &(anekit_array){tensor->type, tensor->data}, diags);
}

static anekit_status run_locked(sim_executable *executable, ak_memory *const *ports,
                                anekit_diags *diags)
{
    const ak_func *func = executable->func;
    size_t input_count = func->info.input_count;
    for (size_t i = 0; i < input_count; i++) {
        anekit_array port = ak_memory_array(ports[i]), dense = {port.type, executable->unpadded[i]};
        if (dense.data)
            AK_TRY(anekit_array_copy(&dense, &port, diags));
        executable->inputs[i] = (ak_tensor){port.type, .data = dense.data ? dense.data : port.data};
    }
    AK_TRY(ak_interpreter_run(executable->interpreter, executable->inputs, diags));
    for (size_t i = 0; i < input_count; i++)
        if (executable->unpadded[i] && func->body->params[i]->tensor.kind == AK_KIND_STATE)
            AK_TRY(store(ports[i], &executable->inputs[i], diags));
    for (size_t i = 0; i < func->info.output_count; i++)
        AK_TRY(store(ports[input_count + i],
                     ak_interpreter_get(executable->interpreter, func->outputs[i]), diags));
    return ANEKIT_OK;
}

static anekit_status sim_run(void *context, ak_memory *const *ports, anekit_diags *diags)
{
    sim_executable *executable = context;
    pthread_mutex_lock(&executable->lock);
    anekit_status status = run_locked(executable, ports, diags);
    pthread_mutex_unlock(&executable->lock);
    return status;
}

const ak_backend ak_sim_backend = {
    .name = "sim",
    .open = sim_open,
    .close = sim_close,
    .compile = sim_compile,
    .unload = sim_unload,
    .port = sim_port,
    .run = sim_run,
};
