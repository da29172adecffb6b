/* Tries chaining and performance stats on the backend's known program, on the client route.
 * docs/probes.md says where each recipe comes from. */
#include "backend/ane/binding.h"
#include "backend/ane/machine.h"
#include "backend/ane/objects.h"
#include "backend/ane/trial.h"

#include <anekit/probe.h>

#include <inttypes.h>

enum {
    PORT_COUNT = 4,
    STATS_BYTES = 65536,
    STATS_MASK = 15,
    STATS_TYPE = 2,
    SOURCE_INPUT = 0,
    SOURCE_OUTPUT = 1,
};

typedef struct attempt {
    anekit_probe_experiment options;
    const struct recipe *recipe;
    ak_ane_model *model;
    ak_memory ports[PORT_COUNT], stats;
    ak_ane_binding *binding;
} attempt;

struct recipe {
    const char *feature;
    ak_message needs[5];
    size_t need_count;
    void (*before_load)(attempt *run);
    anekit_status (*run)(attempt *run, anekit_diags *diags);
};

#define REFUSE(...) ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "ane-refused", NULL, __VA_ARGS__)
#define REFUSE_NIL(name) REFUSE("%s returned nil", ak_message_text(ak_message_##name).text)
#define NOTE(...) ak_report(diags, ANEKIT_SEVERITY_NOTE, "ane-answered", NULL, __VA_ARGS__)

static void step(const attempt *run, const char *name)
{
    if (run->options.on_step)
        run->options.on_step(run->options.context, name);
}

static IOSurfaceRef stats_surface_of(const attempt *run)
{
    return ((const ak_surface *)run->stats.native)->ref;
}

/* Ours to release, or NULL. */
static NSArray *chain_buffers(const ak_ane_binding *binding, int64_t source)
{
    id buffers[PORT_COUNT];
    size_t count = AK_MIN(ak_ns_count(binding->objects[source]), PORT_COUNT);
    for (size_t i = 0; i < count; i++)
        buffers[i] =
            AK_SEND(chain_buffer, AK_CLASS(chain_buffer), ak_ns_at(binding->objects[source], i),
                    ak_ns_at(binding->indices[source], i), source);
    return ak_ns_array(buffers, count);
}

static anekit_status make_chain(attempt *run, _ANEChainingRequest **out, anekit_diags *diags)
{
    NSArray *inputs = chain_buffers(run->binding, SOURCE_INPUT);
    NSArray *outputs = chain_buffers(run->binding, SOURCE_OUTPUT);
    id set = outputs
                 ? AK_SEND(chain_outputs, AK_CLASS(chain_outputs), stats_surface_of(run), outputs)
                 : NULL;
    NSArray *sets = ak_ns_array(&set, 1), *no_events = ak_ns_array(NULL, 0);
    NSNumber *zero = ak_ns_number(0);
    *out = inputs && sets && no_events && zero
               ? AK_SEND(chain_request, AK_CLASS(chain_request), inputs, sets, NULL, NULL,
                         run->binding->procedure, no_events, zero, zero, zero)
               : NULL;
    ak_ns_release_all((id[]){inputs, outputs, sets, no_events, zero}, 5);
    if (!inputs || !outputs)
        return REFUSE_NIL(chain_buffer);
    return !set ? REFUSE_NIL(chain_outputs) : !*out ? REFUSE_NIL(chain_request) : ANEKIT_OK;
}

static anekit_status try_chaining(attempt *run, anekit_diags *diags)
{
    step(run, "request");
    _ANEChainingRequest *request;
    AK_TRY(make_chain(run, &request, diags));
    step(run, "validate");
    if (!AK_GET(chain_validate, request))
        return REFUSE("the chaining request does not validate");
    step(run, "prepare chaining");
    const ak_ane_model *model = run->model;
    NSError *error = NULL;
    if (!AK_SEND(chain_prepare, model->client, model->handle, model->no_options, request,
                 AK_QOS_DEFAULT, &error))
        return ak_fail_send(diags, ANEKIT_ERROR_UNSUPPORTED, "ane-refused", chain_prepare, error);
    NOTE("the request was prepared; no chain was run");
    return ANEKIT_OK;
}

/* Both ways that sources ask for them. The route passes these options to load and evaluate. */
static void ask_for_stats(attempt *run)
{
    id mask = ak_ns_number(STATS_MASK);
    NSDictionary *options =
        ak_ns_dictionary((const char *[]){"kANEFPerformanceStatsMask"}, &mask, 1);
    ak_ns_release(mask);
    if (options) {
        ak_ns_release(run->model->no_options);
        run->model->no_options = options;
    }
    AK_SEND(set_stats_mask, run->model->handle, STATS_MASK);
}

static anekit_status read_stats(attempt *run, _ANERequest *request, anekit_diags *diags)
{
    size_t written = 0;
    AK_TRY(ak_surface_allocator.lock(NULL, &run->stats, false, diags));
    for (size_t i = 0; i < STATS_BYTES; i++)
        written += ((const uint8_t *)run->stats.data)[i] != 0;
    ak_surface_allocator.unlock(NULL, &run->stats, false);
    _ANEPerformanceStats *stats = AK_GET(request_stats, request);
    uint64_t time = ak_ns_is(stats, "_ANEPerformanceStats") ? AK_GET(stats_time, stats) : 0;
    if (written == 0 && time == 0)
        return REFUSE("the program ran, but no time and no counters came back");
    NOTE("hwExecutionTime is %" PRIu64 ", and %zu bytes of counters are not zero", time, written);
    return ANEKIT_OK;
}

static anekit_status try_stats(attempt *run, anekit_diags *diags)
{
    step(run, "request");
    _ANEIOSurfaceObject *wrapped =
        AK_SEND(wrap_surface, AK_CLASS(wrap_surface), stats_surface_of(run));
    id item = wrapped ? AK_SEND(stats_surface, AK_CLASS(stats_surface), wrapped, STATS_TYPE) : NULL;
    NSArray *items = ak_ns_array(&item, 1);
    if (!items)
        return REFUSE_NIL(stats_surface);
    const ak_ane_binding *b = run->binding;
    _ANERequest *request = AK_SEND(request, AK_CLASS(request), b->objects[0], b->indices[0],
                                   b->objects[1], b->indices[1], NULL, items, b->procedure);
    ak_ns_release(items);
    if (!request)
        return REFUSE_NIL(request);
    step(run, "evaluate with stats");
    if (run->model->route->send(run->model, request, diags) != ANEKIT_OK)
        return ANEKIT_ERROR_UNSUPPORTED;
    step(run, "read stats");
    return read_stats(run, request, diags);
}

static const struct recipe recipes[] = {
    {"chaining",
     {ak_message_chain_buffer, ak_message_chain_outputs, ak_message_chain_request,
      ak_message_chain_validate, ak_message_chain_prepare},
     5,
     NULL,
     try_chaining},
    {"performance-stats",
     {ak_message_set_stats_mask, ak_message_stats_surface, ak_message_request_stats,
      ak_message_stats_time},
     4,
     ask_for_stats,
     try_stats},
};

static void on_backend_step(void *context, const char *name, bool previous_failed)
{
    (void)previous_failed;
    attempt *run = context;
    step(run, name);
    if (run->recipe->before_load && ak_streq(name, "load"))
        run->recipe->before_load(run);
}

static anekit_status bring_up(attempt *run, anekit_diags *diags)
{
    ak_cache cache;
    ak_module *module;
    AK_TRY(ak_ane_open_cache(&cache, run->options.cache_folder, 0, diags));
    AK_TRY(ak_ane_trial_program(AK_TRIAL_WIDTH, &module, diags));
    ak_ane_way way = ak_ane_way_of(&cache, AK_ROUTE_CLIENT);
    anekit_status status =
        ak_ane_model_create(module->funcs[0], way.route, way.header, &cache, &run->model, diags);
    anekit_module_destroy(module);
    AK_TRY(status);
    return ak_ane_model_enter(run->model, &(ak_ane_wait){NULL, on_backend_step, run}, diags);
}

static anekit_status bind_surfaces(attempt *run, anekit_diags *diags)
{
    step(run, "surfaces");
    ak_memory *ports[PORT_COUNT];
    for (size_t i = 0; i < PORT_COUNT; i++) {
        ports[i] = &run->ports[i];
        AK_TRY(ak_surface_allocator.alloc(NULL, &run->model->slots[i].layout, ports[i], diags));
    }
    ak_layout bytes = {{ANEKIT_UINT8, 1, {STATS_BYTES}}, {1}, STATS_BYTES};
    AK_TRY(ak_surface_allocator.alloc(NULL, &bytes, &run->stats, diags));
    void *binding;
    AK_TRY(ak_ane_prepare(run->model, ports, &binding, diags));
    run->binding = binding;
    /* For the wrappers and indices that it leaves in the binding. */
    _ANERequest *plain;
    return ak_ane_make_request(run->binding, NULL, &plain, diags);
}

static anekit_status conduct(attempt *run, anekit_diags *diags)
{
    /* A program that does not compile says nothing of the feature. */
    if (bring_up(run, diags) != ANEKIT_OK)
        return ANEKIT_ERROR_RUN;
    void *pool = ak_pool_push();
    anekit_status status = bind_surfaces(run, diags);
    if (status == ANEKIT_OK)
        status = run->recipe->run(run, diags);
    ak_pool_pop(pool);
    ak_ane_model_leave(run->model, false);
    return status;
}

anekit_status anekit_probe_try(const anekit_probe_experiment *experiment, anekit_diags *diags)
{
    attempt run = {0};
    AK_TRY(ak_options_read(&run.options, sizeof run.options, experiment, diags));
    for (size_t i = 0; run.options.feature && i < AK_COUNT(recipes); i++)
        run.recipe = ak_streq(recipes[i].feature, run.options.feature) ? &recipes[i] : run.recipe;
    if (!run.recipe)
        return ak_fail_argument(diags, "the feature must be chaining or performance-stats");
    step(&run, "interfaces");
    AK_TRY(ak_ane_require_engine(diags));
    AK_TRY(ak_ane_require_route(AK_ROUTE_CLIENT, diags));
    for (size_t i = 0; i < run.recipe->need_count; i++)
        AK_TRY(ak_apple_require_message(run.recipe->needs[i], diags));
    anekit_status status = conduct(&run, diags);
    step(&run, "unload");
    ak_ane_release(run.binding);
    ak_ane_model_destroy(run.model, NULL);
    for (size_t i = 0; i < PORT_COUNT; i++)
        ak_surface_allocator.dealloc(NULL, &run.ports[i]);
    ak_surface_allocator.dealloc(NULL, &run.stats);
    return status;
}
