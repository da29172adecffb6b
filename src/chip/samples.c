#include "chip/samples.h"

anekit_status ak_find_input(const ak_func *func, const char *name, size_t *out, anekit_diags *diags)
{
    for (*out = 0; name && *out < func->body->param_count; ++*out) {
        if (ak_streq(func->body->params[*out]->name, name))
            return ANEKIT_OK;
    }
    return ak_fail_argument(diags, "function '%s' has no input '%s'", func->info.name,
                            name ? name : "");
}

anekit_status ak_samples_check(const anekit_sample *samples, size_t count, anekit_diags *diags)
{
    for (size_t i = 0; i < count; i++) {
        if (!samples || (samples[i].input_count && !samples[i].inputs))
            return ak_fail_argument(diags, "a sample is NULL");
    }
    return ANEKIT_OK;
}

/* Gives `tensor`, which has the input's declared type, the array's shape and elements. */
static anekit_status load_input(ak_arena *arena, const char *name, const anekit_array *array,
                                ak_tensor *tensor, anekit_diags *diags)
{
    if (array) {
        AK_TRY(ak_type_check(&array->type, NULL, diags));
        if (!ak_type_is_static(&array->type) || !ak_shape_compatible(&array->type, &tensor->type))
            return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "shape-mismatch", NULL,
                           "input '%s' takes the shape %s, but its sample has %s", name,
                           ak_shape_text(&tensor->type).text, ak_shape_text(&array->type).text);
        memcpy(tensor->type.dims, array->type.dims, sizeof tensor->type.dims);
    }
    AK_TRY(ak_memory_check(ak_bytes(tensor), "a sample", diags));
    tensor->data = ak_arena_alloc(arena, ak_bytes(tensor) + 1, 1);
    if (!tensor->data)
        return ak_fail_memory(diags);
    anekit_status status =
        array ? anekit_array_copy(&(anekit_array){tensor->type, tensor->data}, array, diags)
              : ANEKIT_OK;
    if (status != ANEKIT_OK)
        ak_diags_add_context(diags, NULL, "input '%s'", name);
    return status;
}

anekit_status ak_sample_load(ak_arena *arena, const ak_func *func, const anekit_sample *sample,
                             ak_tensor **out, anekit_diags *diags)
{
    size_t count = func->body->param_count, index;
    ak_tensor *inputs = *out = AK_NEW(arena, ak_tensor, count + 1);
    const anekit_array **arrays = AK_NEW(arena, const anekit_array *, count + 1);
    if (!inputs || !arrays)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < sample->input_count; i++) {
        AK_TRY(ak_find_input(func, sample->inputs[i].name, &index, diags));
        arrays[index] = &sample->inputs[i].array;
    }
    for (size_t i = 0; i < count; i++) {
        const ak_value *input = func->body->params[i];
        inputs[i] = input->tensor;
        if (!arrays[i] && input->tensor.kind != AK_KIND_STATE)
            return ak_fail_argument(diags, "a sample lacks input '%s', a %s", input->name,
                                    ak_type_text(&input->tensor.type).text);
        AK_TRY(load_input(arena, input->name, arrays[i], &inputs[i], diags));
    }
    return ANEKIT_OK;
}

anekit_status ak_samples_measure(const ak_func *func, const anekit_sample *samples, size_t count,
                                 ak_ranges **out, anekit_diags *diags)
{
    *out = NULL;
    AK_TRY(ak_samples_check(samples, count, diags));
    ak_arena arena = {0};
    anekit_status status = ak_ranges_create(func, out, diags);
    for (size_t i = 0; i < count && status == ANEKIT_OK; i++) {
        ak_tensor *inputs;
        status = ak_sample_load(&arena, func, &samples[i], &inputs, diags);
        if (status == ANEKIT_OK)
            status = ak_ranges_measure(*out, inputs, diags);
        ak_arena_reset(&arena);
    }
    ak_arena_free(&arena);
    if (status != ANEKIT_OK) {
        ak_ranges_destroy(*out);
        *out = NULL;
    }
    return status;
}
