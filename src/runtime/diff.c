/* The public `diff`: goes through the samples, compiling again where their shapes change. */
#include "runtime/diff.h"

#include "chip/samples.h"

typedef struct session {
    anekit_device *device;
    const anekit_module *module;
    const anekit_sample *samples;
    size_t sample_count;
    anekit_diff_options options;
    anekit_compile_options compile;
    ak_diff_subject subject;
    anekit_diff_result *worst;
    ak_arena arena;
} session;

static bool suits(const ak_func *func, const anekit_sample *sample)
{
    for (size_t i = 0, index; i < sample->input_count; i++) {
        if (ak_find_input(func, sample->inputs[i].name, &index, NULL) != ANEKIT_OK ||
            !ak_shape_equal(&func->body->params[index]->tensor.type, &sample->inputs[i].array.type))
            return false;
    }
    return true;
}

static bool has_shape(const anekit_compile_options *options, const char *name)
{
    for (size_t i = 0; i < options->shape_count; i++)
        if (options->shapes[i].name && ak_streq(options->shapes[i].name, name))
            return true;
    return false;
}

static anekit_status compile_for(session *s, const anekit_sample *sample, anekit_diags *diags)
{
    if (s->subject.func && suits(s->subject.func, sample))
        return ANEKIT_OK;
    ak_diff_close(&s->subject);
    anekit_compile_options options = s->compile;
    anekit_shape *shapes =
        AK_NEW(&s->arena, anekit_shape, options.shape_count + sample->input_count + 1);
    if (!shapes)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < options.shape_count; i++)
        shapes[i] = options.shapes[i];
    options.shapes = shapes;
    for (size_t i = 0; i < sample->input_count; i++) {
        const anekit_sample_input *input = &sample->inputs[i];
        if (input->name && !has_shape(&s->compile, input->name))
            shapes[options.shape_count++] = (anekit_shape){input->name, input->array.type};
    }
    return ak_diff_open(&s->subject, s->device, s->module, &options, diags);
}

static anekit_status try_sample(session *s, size_t index, anekit_diags *diags)
{
    const anekit_sample *sample = &s->samples[index];
    AK_TRY(compile_for(s, sample, diags));
    ak_diff_verdict verdict;
    anekit_status status =
        ak_diff_judge(&s->subject, sample, s->options.tolerance, &verdict, diags);
    if (status == ANEKIT_OK && (!s->worst || verdict.culprit || verdict.error > s->worst->error)) {
        anekit_diff_result_destroy(s->worst);
        status =
            ak_diff_report(&s->subject, sample, &verdict, s->options.tolerance, &s->worst, diags);
        if (s->worst)
            s->worst->sample = index;
    }
    ak_arena_free(&verdict.arena);
    return status;
}

static anekit_status read_options(session *s, const anekit_diff_options *given, anekit_diags *diags)
{
    anekit_diff_options *options = &s->options;
    AK_TRY(ak_options_read(options, sizeof *options, given, diags));
    AK_TRY(ak_options_read(&s->compile, sizeof s->compile, options->compile, diags));
    AK_TRY(ak_samples_check(s->samples, s->sample_count, diags));
    if (s->sample_count == 0)
        return ak_fail_argument(diags, "comparing needs at least one sample");
    if (s->compile.shape_count && !s->compile.shapes)
        return ak_fail_argument(diags, "the shapes are NULL");
    if (!(options->tolerance >= 0))
        return ak_fail_argument(diags, "the tolerance is %g, but must be 0 or more",
                                options->tolerance);
    if (options->tolerance == 0)
        options->tolerance = ANEKIT_DIFF_TOLERANCE;
    return ANEKIT_OK;
}

anekit_status anekit_device_diff(anekit_device *device, const anekit_module *module,
                                 const anekit_sample *samples, size_t sample_count,
                                 const anekit_diff_options *options, anekit_diff_result **out,
                                 anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !device)
        return ak_fail_argument(diags, "comparing needs a device and a place for the result");
    session s = {device, module, samples, sample_count};
    anekit_status status = read_options(&s, options, diags);
    for (size_t i = 0; status == ANEKIT_OK && i < sample_count && !(s.worst && s.worst->first); i++)
        status = try_sample(&s, i, diags);
    ak_diff_close(&s.subject);
    ak_arena_free(&s.arena);
    if (status == ANEKIT_OK)
        *out = s.worst;
    else
        anekit_diff_result_destroy(s.worst);
    return status;
}
