/* The device, and the running of a plan. */
#include "backend/cpu/cpu.h"
#include "backend/cpu/plan/patterns.h"
#include "backend/cpu/plan/plan.h"
#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>

/* In the units of an item's cost. Handing over less than this to a thread costs more than it saves.
 */
enum {
    LEAST_SHARE = 1 << 15,
    SHARES_PER_THREAD = 4
};

typedef struct ranges {
    ak_range_fn *work;
    const void *context;
    size_t count, share;
} ranges;

static void run_share(void *context, size_t task, int worker)
{
    const ranges *r = context;
    r->work(r->context, task * r->share, AK_MIN(r->count, (task + 1) * r->share), (size_t)worker);
}

void ak_run_ranges(const ak_cpu *cpu, size_t count, size_t item_cost, ak_range_fn *work,
                   const void *context)
{
    size_t shares = AK_MIN(count * item_cost / LEAST_SHARE, cpu->threads * SHARES_PER_THREAD);
    if (cpu->threads == 1 || shares < 2 || count < 2) {
        work(context, 0, count, 0);
        return;
    }
    ranges r = {work, context, count, (count + shares - 1) / shares};
    ak_pool_for(cpu->pool, (count + r.share - 1) / r.share, run_share, &r);
}

static anekit_status cpu_open(const char *variant, const anekit_device_options *options,
                              void **device, ak_device_info *info, anekit_diags *diags)
{
    static const ak_kernels *const tables[AK_ISA_COUNT] = AK_ISA_TABLES(ak_kernels);
    if (variant)
        return ak_fail_argument(diags, "the cpu device has no variant '%s'; call it \"cpu\"",
                                variant);
    ak_isa isa = AK_ISA_SCALAR;
    AK_TRY(ak_isa_select(&isa, diags));
    ak_cpu *cpu = calloc(1, sizeof *cpu);
    ak_pool *pool = cpu ? ak_pool_create((int)AK_MIN(options->threads, AK_POOL_MAX_THREADS)) : NULL;
    if (!pool || !ak_weight_cache_init(&cpu->weights)) {
        ak_pool_destroy(pool);
        free(cpu);
        return ak_fail_memory(diags);
    }
    cpu->isa = isa;
    cpu->kernels = tables[isa];
    cpu->pool = pool;
    cpu->threads = (size_t)ak_pool_threads(pool);
    (void)snprintf(info->name, sizeof info->name, "cpu");
    (void)snprintf(info->detail, sizeof info->detail, "%s, %zu thread%s", ak_isa_name(isa),
                   cpu->threads, cpu->threads == 1 ? "" : "s");
    *device = cpu;
    return ANEKIT_OK;
}

static void cpu_close(void *device)
{
    ak_cpu *cpu = device;
    ak_weight_cache_free(&cpu->weights);
    ak_pool_destroy(cpu->pool);
    free(cpu);
}

static anekit_status cpu_compile(void *device, const ak_func *func,
                                 const anekit_compile_options *options, void **executable,
                                 anekit_diags *diags)
{
    (void)options;
    ak_plan *plan = NULL;
    AK_TRY(ak_plan_create(device, func, &plan, diags));
    *executable = plan;
    return ANEKIT_OK;
}

static void cpu_unload(void *executable)
{
    ak_plan_destroy(executable);
}

static void cpu_port(void *executable, size_t index, ak_port_memory *out)
{
    *out = ((const ak_plan *)executable)->ports[index];
}

anekit_status ak_cpu_run_timed(void *executable, ak_memory *const *ports, double *seconds,
                               anekit_diags *diags)
{
    ak_plan *plan = executable;
    ak_run run = {.cpu = plan->cpu, .plan = plan, .ports = ports, .diags = diags};
    anekit_status status = ANEKIT_OK;
    pthread_mutex_lock(&plan->lock);
    for (size_t i = 0; i < plan->port_buffer_count; i++)
        plan->port_buffers[i]->data = ports[plan->port_buffers[i]->port]->data;
    while (run.next_step < plan->step_count && status == ANEKIT_OK) {
        size_t index = run.next_step++;
        double start_ms = seconds ? ak_now_ms() : 0;
        status = ak_check_cancelled(diags);
        if (status == ANEKIT_OK)
            status = plan->steps[index].run(plan->steps[index].data, &run);
        if (seconds)
            seconds[index] += (ak_now_ms() - start_ms) / 1e3;
    }
    pthread_mutex_unlock(&plan->lock);
    return status;
}

static anekit_status cpu_run(void *executable, ak_memory *const *ports, anekit_diags *diags)
{
    return ak_cpu_run_timed(executable, ports, NULL, diags);
}

size_t ak_cpu_step_count(const void *executable)
{
    return ((const ak_plan *)executable)->step_count;
}

ak_cpu_step_info ak_cpu_step(const void *executable, size_t index)
{
    const ak_step *step = &((const ak_plan *)executable)->steps[index];
    return (ak_cpu_step_info){step->name, step->op};
}

anekit_status ak_cpu_op_flops(const ak_op *op, double *flops, anekit_diags *diags)
{
    *flops = 0;
    ak_attention_pattern pattern;
    if (ak_match_attention(op, &pattern))
        AK_TRY(ak_cpu_op_flops(pattern.scores, flops, diags));
    if (!op->def->flops || op->is_dynamic)
        return ANEKIT_OK;
    ak_arena scratch = {0};
    ak_call call;
    anekit_status status = ak_op_call(op, &scratch, &call, diags);
    if (status == ANEKIT_OK)
        *flops += op->def->flops(&call);
    ak_arena_free(&scratch);
    return status;
}

size_t ak_cpu_working_bytes(const void *executable)
{
    return ((const ak_plan *)executable)->memory_bytes;
}

size_t ak_cpu_weight_bytes(void *device)
{
    ak_weight_cache *cache = &((ak_cpu *)device)->weights;
    pthread_mutex_lock(&cache->lock);
    size_t size_bytes = cache->size_bytes;
    pthread_mutex_unlock(&cache->lock);
    return size_bytes;
}

const ak_backend ak_cpu_backend = {
    .name = "cpu",
    .open = cpu_open,
    .close = cpu_close,
    .compile = cpu_compile,
    .unload = cpu_unload,
    .port = cpu_port,
    .run = cpu_run,
};
