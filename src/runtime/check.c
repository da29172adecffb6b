/* The public checker: fixes shapes, measures the samples, and checks each chip. */
#include "chip/report.h"
#include "chip/samples.h"
#include "passes/passes.h"

/* Samples run on the function as written, so that each may have shapes of its own. */
static anekit_status measure(const ak_func *written, const anekit_check_options *options,
                             ak_ranges *ranges, anekit_diags *diags)
{
    ak_ranges *measured;
    AK_TRY(ak_samples_measure(written, options->samples, options->sample_count, &measured, diags));
    anekit_status status = ak_ranges_adopt(ranges, measured, diags);
    ak_ranges_destroy(measured);
    return status;
}

static bool has_shape(const anekit_check_options *options, const char *name)
{
    for (size_t i = 0; i < options->shape_count; i++) {
        if (options->shapes[i].name && ak_streq(options->shapes[i].name, name))
            return true;
    }
    return false;
}

/* The last shape that the model lists, or the top of its range. False if it has neither. */
static bool find_largest_shape(const ak_func *func, const ak_flexible_input *input,
                               anekit_shape *out)
{
    size_t index;
    if (ak_find_input(func, input->name, &index, NULL) != ANEKIT_OK)
        return false;
    *out = (anekit_shape){input->name, func->body->params[index]->tensor.type};
    if (input->enumerated_count > 0)
        out->type = input->enumerated[input->enumerated_count - 1];
    else if (input->has_range)
        memcpy(out->type.dims, input->greatest, sizeof out->type.dims);
    return ak_type_is_static(&out->type);
}

/* Converters often record the least shape as the default, and it may be too small to work. */
static void guess_shapes(const ak_func *func, anekit_shape *shapes, ak_module **fixed)
{
    if (ak_specialize(func, NULL, 0, fixed, NULL) == ANEKIT_OK)
        return;
    size_t count = 0;
    for (size_t i = 0; i < func->flexible_count; i++)
        count += find_largest_shape(func, &func->flexible[i], &shapes[count]);
    (void)ak_specialize(func, shapes, count, fixed, NULL);
}

/* *fixed stays NULL where there is nothing to fix, or nothing to fix it to. */
static anekit_status fix_shapes(const ak_func *func, const anekit_check_options *options,
                                ak_module **fixed, anekit_diags *diags)
{
    bool is_flexible = false;
    for (size_t i = 0; i < func->body->param_count; i++)
        is_flexible |= !ak_type_is_static(&func->body->params[i]->tensor.type);
    if (!is_flexible && options->shape_count == 0)
        return ANEKIT_OK;

    ak_arena arena = {0};
    const anekit_sample *sample = options->sample_count ? options->samples : &(anekit_sample){0};
    anekit_shape *shapes =
        AK_NEW(&arena, anekit_shape,
               options->shape_count + sample->input_count + func->flexible_count + 1);
    if (!shapes)
        return ak_fail_memory(diags);
    size_t count = 0;
    for (; count < options->shape_count; count++)
        shapes[count] = options->shapes[count];
    for (size_t i = 0; i < sample->input_count; i++) {
        if (sample->inputs[i].name && !has_shape(options, sample->inputs[i].name))
            shapes[count++] = (anekit_shape){sample->inputs[i].name, sample->inputs[i].array.type};
    }
    anekit_status status = count ? ak_specialize(func, shapes, count, fixed, diags) : ANEKIT_OK;
    if (count == 0)
        guess_shapes(func, shapes, fixed);
    ak_arena_free(&arena);
    return status;
}

/* coremltools applies an image's scale and bias in fp32, whatever the model's author asks for. */
static bool is_image_preprocessing(const ak_finding *finding, ak_target target)
{
    if (target.route != AK_ROUTE_COREML || finding->rule != AK_RULE_DTYPE || !finding->op)
        return false;
    const char *name = ak_op_label(finding->op);
    return ak_op_among(finding->op, "mul add") &&
           (strstr(name, "__scaled__") || strstr(name, "__biased__"));
}

/* With `ranges` NULL, adds only that inputs are flexible, where the caller has not fixed them. */
static anekit_status add_findings(anekit_report *report, const ak_func *func, ak_ranges *ranges,
                                  const anekit_check_options *options, anekit_diags *diags)
{
    anekit_status status = ANEKIT_OK;
    for (size_t target = 0; target < ak_report_target_count(report) && status == ANEKIT_OK;
         target++) {
        ak_findings findings;
        status = ak_check(func, ranges, ak_report_target(report, target), &findings, diags);
        for (size_t i = 0; i < findings.count; i++) {
            const ak_finding *finding = &findings.items[i];
            if (is_image_preprocessing(finding, ak_report_target(report, target)))
                continue;
            if (ranges || (finding->rule == AK_RULE_STATIC_SHAPE && !finding->op &&
                           !has_shape(options, finding->value->name)))
                ak_report_add(report, func, target, finding);
        }
        ak_findings_free(&findings);
    }
    return status;
}

static anekit_status check_function(anekit_report *report, const ak_func *written,
                                    const anekit_check_options *options, anekit_diags *diags)
{
    ak_module *fixed = NULL;
    ak_ranges *ranges = NULL;
    AK_TRY(fix_shapes(written, options, &fixed, diags));
    const ak_func *func = fixed ? fixed->funcs[0] : written;
    anekit_status status = ak_ranges_create(func, &ranges, diags);
    if (status == ANEKIT_OK && options->sample_count > 0)
        status = measure(written, options, ranges, diags);
    if (status == ANEKIT_OK && fixed)
        status = add_findings(report, written, NULL, options, diags);
    if (status == ANEKIT_OK)
        status = add_findings(report, func, ranges, options, diags);
    ak_ranges_destroy(ranges);
    anekit_module_destroy(fixed);
    return status;
}

static anekit_status check_module(anekit_report *report, const ak_module *module,
                                  const anekit_check_options *options, anekit_diags *diags)
{
    AK_TRY(ak_samples_check(options->samples, options->sample_count, diags));
    if (options->shape_count && !options->shapes)
        return ak_fail_argument(diags, "the shapes are NULL");
    if (options->function || options->shape_count || options->sample_count) {
        const ak_func *func;
        AK_TRY(ak_module_find(module, options->function, &func, diags));
        return check_function(report, func, options, diags);
    }
    for (size_t i = 0; i < module->func_count; i++)
        AK_TRY(check_function(report, module->funcs[i], options, diags));
    return ANEKIT_OK;
}

/* Either `module` or `load_diags` is given. */
static anekit_status make_report(const ak_module *module, const anekit_diags *load_diags,
                                 const anekit_check_options *given, anekit_report **out,
                                 anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || (!module && !load_diags))
        return ak_fail_argument(diags, "checking needs a program and a place for the report");
    anekit_check_options options;
    anekit_report *report;
    AK_TRY(ak_options_read(&options, sizeof options, given, diags));
    AK_TRY(ak_report_create(&options, &report, diags));
    for (size_t i = 0; i < anekit_diags_count(load_diags); i++) {
        if (anekit_diags_at(load_diags, i)->severity == ANEKIT_SEVERITY_ERROR)
            ak_report_add_invalid(report, anekit_diags_at(load_diags, i));
    }
    anekit_status status = module ? check_module(report, module, &options, diags) : ANEKIT_OK;
    if (status == ANEKIT_OK)
        status = ak_report_finish(report, diags);
    if (status == ANEKIT_OK)
        *out = report;
    else
        anekit_report_destroy(report);
    return status;
}

anekit_status anekit_module_check(const anekit_module *module, const anekit_check_options *options,
                                  anekit_report **out, anekit_diags *diags)
{
    return make_report(module, NULL, options, out, diags);
}

anekit_status anekit_report_from_diags(const anekit_diags *load_diags,
                                       const anekit_check_options *options, anekit_report **out,
                                       anekit_diags *diags)
{
    return make_report(NULL, load_diags, options, out, diags);
}
