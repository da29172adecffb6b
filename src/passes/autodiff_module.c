/* Gradients of a function that is built already. */
#include "ir/rewrite.h"
#include "passes/autodiff.h"
#include "passes/passes.h"

typedef struct job {
    const anekit_gradient_options *options;
    ak_arena arena;
} job;

typedef struct selection {
    ak_value **values;
    const char **names; /* as the caller knows them; making a port may rename a value */
    size_t count;
} selection;

/* The named values, or else the floating-point ones among `ports`. */
static selection select_values(ak_rewriter *rewriter, const char *const *names, size_t name_count,
                               ak_value *const *ports, size_t port_count)
{
    job *j = rewriter->context;
    size_t most = name_count > 0 ? name_count : port_count;
    selection s = {AK_NEW(&j->arena, ak_value *, most), AK_NEW(&j->arena, const char *, most)};
    if (!s.values || !s.names) {
        ak_builder_fail_memory(rewriter->builder);
        return s;
    }
    for (size_t i = 0; i < most; i++) {
        const char *name = name_count == 0 ? ports[i]->name : names && names[i] ? names[i] : "";
        const ak_value *old = ak_map_get_name(&rewriter->old_names, name);
        if (!old) {
            ak_builder_fail(rewriter->builder, ANEKIT_ERROR_ARGUMENT, "unknown-name",
                            "function '%s' has no value named '%s'", rewriter->from->info.name,
                            name);
        } else if (name_count > 0 || (old->tensor.kind == AK_KIND_TENSOR &&
                                      anekit_dtype_is_float(old->tensor.type.dtype))) {
            s.names[s.count] = name;
            s.values[s.count++] = ak_rewrite_value(rewriter, old);
        }
    }
    return s;
}

static const char *port_name(ak_rewriter *rewriter, const char *name, const char *suffix)
{
    const char *joined = ak_arena_format(&((job *)rewriter->context)->arena, "%s%s", name, suffix);
    if (!joined)
        ak_builder_fail_memory(rewriter->builder);
    return joined ? joined : "";
}

static void append_gradients(ak_rewriter *rewriter)
{
    job *j = rewriter->context;
    ak_builder *builder = rewriter->builder;
    const ak_func *from = rewriter->from;
    builder->loc = from->loc;
    /* It describes the ports that there were. */
    builder->module->description = NULL;
    builder->module->description_bytes = 0;
    for (size_t i = 0; i < from->info.output_count; i++)
        ak_builder_return_as(builder, from->outputs[i]->name,
                             ak_rewrite_value(rewriter, from->outputs[i]));
    selection outputs = select_values(rewriter, j->options->outputs, j->options->output_count,
                                      from->outputs, from->info.output_count);
    selection by = select_values(rewriter, j->options->by, j->options->by_count, from->body->params,
                                 from->body->param_count);
    if (outputs.count == 0 || by.count == 0)
        ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "no-gradient",
                        "function '%s' has no floating-point %s", from->info.name,
                        by.count == 0 ? "input" : "output");
    ak_value **seeds = AK_NEW(&j->arena, ak_value *, outputs.count);
    ak_value **gradients = AK_NEW(&j->arena, ak_value *, by.count);
    if (!seeds || !gradients)
        ak_builder_fail_memory(builder);
    if (!seeds || !gradients || !ak_builder_ok(builder))
        return;
    for (size_t i = 0; i < outputs.count; i++) {
        const anekit_type *type = &outputs.values[i]->tensor.type;
        if (ak_dims_product(type, 0, type->rank) != 1)
            seeds[i] =
                anekit_builder_input(builder, port_name(rewriter, outputs.names[i], "_seed"), type);
    }
    anekit_builder_gradients(builder, outputs.values, seeds, outputs.count, by.values, gradients,
                             by.count);
    for (size_t i = 0; i < by.count; i++)
        ak_builder_return_as(builder, port_name(rewriter, by.names[i], "_grad"), gradients[i]);
}

anekit_status anekit_module_gradients(const anekit_module *module,
                                      const anekit_gradient_options *options, anekit_module **out,
                                      anekit_diags *diags)
{
    static const ak_pass pass = {.outputs = append_gradients};
    if (out)
        *out = NULL;
    if (!module || !out)
        return ak_fail_argument(diags, "gradients need a module and a place for the result");
    anekit_gradient_options given;
    const ak_func *func;
    ak_module *fixed, *joint = NULL;
    AK_TRY(ak_options_read(&given, sizeof given, options, diags));
    AK_TRY(ak_module_find(module, given.function, &func, diags));
    AK_TRY(ak_specialize(func, given.shapes, given.shape_count, &fixed, diags));
    job j = {&given};
    anekit_status status = ak_rewrite_func(fixed->funcs[0], &pass, &j, &joint, diags);
    if (status == ANEKIT_OK)
        status = ak_prune(joint->funcs[0], out, diags);
    anekit_module_destroy(fixed);
    anekit_module_destroy(joint);
    ak_arena_free(&j.arena);
    return status;
}
