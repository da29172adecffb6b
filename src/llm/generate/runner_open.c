/* Compiling a runner's programs, and binding their ports. */
#include "base/pages.h"
#include "llm/generate/runner.h"
#include "runtime/runtime.h"

enum {
    /* On the CPU the programs share their weights, so there is one for each of these many times
     * fewer rows than a chunk. A chip holds a copy of the weights for each. */
    CPU_PASS_RATIO = 4,
    CPU_SHORTEST_PASS = 4,
    SCORING_ROWS = 64,
};

typedef struct opener {
    ak_runner *runner;
    anekit_device *device;
    size_t total; /* programs */
    anekit_diags *diags;
} opener;

static bool still_compiling(void *context, const char *step, double elapsed_seconds)
{
    (void)step, (void)elapsed_seconds;
    const opener *o = context;
    return ak_llm_progress(o->runner->plan.source, "compiling", o->runner->program_count, o->total,
                           NULL) == ANEKIT_OK;
}

/* Takes the module. */
static anekit_status add_program(opener *o, ak_llm_pass *pass, anekit_module *module)
{
    ak_runner *runner = o->runner;
    anekit_compile_options options = {sizeof options, .progress = still_compiling,
                                      .progress_context = o};
    anekit_program *program = NULL;
    anekit_status status = ak_llm_progress(runner->plan.source, "compiling", runner->program_count,
                                           o->total, o->diags);
    if (status == ANEKIT_OK)
        status = anekit_device_compile(o->device, module, &options, &program, o->diags);
    if (status == ANEKIT_OK)
        status = anekit_request_create(program, &pass->requests[pass->request_count], o->diags);
    if (status == ANEKIT_OK) {
        pass->request_count++;
        runner->program_count++;
        runner->dispatches_per_token +=
            pass->rows == 1 ? anekit_program_dispatch_count(program) : 0;
    }
    anekit_program_destroy(program);
    anekit_module_destroy(module);
    return status;
}

/* Binds *shared, which the first request to come makes. */
static anekit_status share(anekit_request *request, const char *port, anekit_buffer **shared,
                           anekit_diags *diags)
{
    if (*shared)
        return anekit_request_bind(request, port, *shared, diags);
    *shared = anekit_request_buffer(request, port, diags);
    return *shared ? ANEKIT_OK : ANEKIT_ERROR_MEMORY;
}

static anekit_status bind_body(opener *o, const ak_llm_pass *pass, int64_t index)
{
    const ak_llm_plan *plan = &o->runner->plan;
    anekit_request *request = pass->requests[index];
    for (int64_t i = 2 * index * plan->layers_per_body; i < 2 * ak_llm_body_end(plan, index); i++)
        AK_TRY(share(request, ak_llm_cache_port(i).text, &o->runner->caches[i], o->diags));
    const char *const same[] = {"cos", "sin", "filled"};
    for (size_t i = 0; index > 0 && i <= AK_COUNT(same); i++) {
        bool is_stream = i == AK_COUNT(same);
        const char *port = is_stream ? "x" : same[i];
        anekit_buffer *buffer = NULL;
        if (!anekit_program_find_port(request->program, port))
            continue;
        AK_TRY(share(pass->requests[index - 1], is_stream ? "y" : port, &buffer, o->diags));
        AK_TRY(share(request, port, &buffer, o->diags));
    }
    return ANEKIT_OK;
}

static anekit_status compile_pass(opener *o, ak_llm_pass *pass, bool is_head)
{
    ak_llm_plan *plan = &o->runner->plan;
    int64_t count = is_head ? 1 : plan->body_count, rows = (int64_t)pass->rows;
    pass->requests = AK_NEW(&plan->arena, anekit_request *, (size_t)count);
    if (!pass->requests)
        return ak_fail_memory(o->diags);
    for (int64_t i = 0; i < count; i++) {
        anekit_module *module;
        AK_TRY(is_head ? ak_llm_build_head(plan, rows, &module, o->diags)
                       : ak_llm_build_body(plan, i, rows, &module, o->diags));
        AK_TRY(add_program(o, pass, module));
        if (!is_head)
            AK_TRY(bind_body(o, pass, i));
    }
    ak_return_free_pages(); /* compiling leaves megabytes of holes */
    return ANEKIT_OK;
}

static void choose_passes(ak_runner *runner, unsigned duties)
{
    const ak_llm_plan *plan = &runner->plan;
    size_t chunk = (size_t)plan->chunk;
    bool prefills = duties & AK_DUTY_PREFILL, decodes = duties & AK_DUTY_DECODE;
    /* The CPU cannot pad a pass beyond the cache's end, so it always needs single rows. */
    if (decodes || !plan->chip || chunk == 1)
        runner->bodies[runner->body_count++].rows = 1;
    size_t divisor = 1;
    while (!plan->chip && chunk / (divisor * CPU_PASS_RATIO) >= CPU_SHORTEST_PASS)
        divisor *= CPU_PASS_RATIO;
    for (; prefills && chunk > 1 && divisor > 0; divisor /= CPU_PASS_RATIO)
        runner->bodies[runner->body_count++].rows = chunk / divisor;

    bool scores = prefills && plan->source->options.scoring && chunk > 1;
    if (decodes)
        runner->heads[runner->head_count++].rows = 1;
    if (scores)
        runner->heads[runner->head_count++].rows = AK_MIN(chunk, SCORING_ROWS);
}

anekit_status ak_runner_open(ak_runner *runner, const ak_llm_source *source, anekit_device *device,
                             unsigned duties, const char *folder, anekit_diags *diags)
{
    const ak_llm_config *c = &source->params.config;
    ak_llm_plan *plan = &runner->plan;
    *runner = (ak_runner){0};
    AK_TRY(ak_llm_plan_init(plan, source, device->info.chip, diags));
    if (plan->chip)
        AK_TRY(ak_llm_calibrate(&plan->scales, source, folder, diags));
    AK_TRY(ak_llm_plan_bake(plan, diags));
    size_t row_floats = (size_t)AK_MAX(c->width, AK_MAX(c->kv_heads, 2) * c->head_width);
    runner->caches = AK_NEW(&plan->arena, anekit_buffer *, 2 * (size_t)c->layers);
    runner->rows = AK_NEW(&plan->arena, float, (size_t)(plan->chunk * c->width));
    runner->scratch = AK_NEW(&plan->arena, float,
                             AK_MAX((size_t)plan->chunk * row_floats, source->options.context));
    if (!runner->caches || !runner->rows || !runner->scratch)
        return ak_fail_memory(diags);

    choose_passes(runner, duties);
    opener o = {runner, device, runner->body_count * (size_t)plan->body_count + runner->head_count,
                diags};
    for (size_t i = 0; i < runner->body_count; i++)
        AK_TRY(compile_pass(&o, &runner->bodies[i], false));
    for (size_t i = 0; i < runner->head_count; i++)
        AK_TRY(compile_pass(&o, &runner->heads[i], true));
    ak_baked_free(plan->baked, source->params.count);
    return ANEKIT_OK;
}

static void close_passes(ak_llm_pass *passes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < passes[i].request_count; j++)
            anekit_request_destroy(passes[i].requests[j]);
}

void ak_runner_close(ak_runner *runner)
{
    close_passes(runner->bodies, runner->body_count);
    close_passes(runner->heads, runner->head_count);
    ak_llm_plan_free(&runner->plan);
}
