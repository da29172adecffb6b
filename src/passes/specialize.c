/* Fixing the shapes of flexible inputs. */
#include "base/text.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

#include <inttypes.h>

static const ak_flexible_input *flexible_input(const ak_func *func, const char *name)
{
    for (size_t i = 0; i < func->flexible_count; i++)
        if (ak_streq(func->flexible[i].name, name))
            return &func->flexible[i];
    return NULL;
}

static void check_range(ak_builder *builder, const ak_flexible_input *input,
                        const anekit_type *type)
{
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t dim = type->dims[axis];
        bool is_small = dim < input->least[axis];
        if (is_small || (input->greatest[axis] >= 0 && dim > input->greatest[axis]))
            ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "shape-mismatch",
                            "input '%s' has the shape %s, but the model wants axis %d to be at %s "
                            "%" PRId64,
                            input->name, ak_shape_text(type).text, axis,
                            is_small ? "least" : "most",
                            is_small ? input->least[axis] : input->greatest[axis]);
    }
}

static void check_enumerated(ak_builder *builder, const ak_flexible_input *input,
                             const anekit_type *type)
{
    for (size_t i = 0; i < input->enumerated_count; i++)
        if (ak_shape_equal(&input->enumerated[i], type))
            return;
    ak_text list = {0};
    for (size_t i = 0; i < input->enumerated_count; i++)
        ak_text_printf(&list, "%s%s", i ? ", " : "", ak_shape_text(&input->enumerated[i]).text);
    ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "shape-mismatch",
                    "input '%s' has the shape %s, but the model accepts only: %s", input->name,
                    ak_shape_text(type).text, ak_text_string(&list));
    ak_text_free(&list);
}

static ak_value *fix_input(ak_rewriter *rewriter, const ak_value *input)
{
    ak_builder *builder = rewriter->builder;
    const anekit_type *declared = &input->tensor.type;
    const ak_flexible_input *flexible = flexible_input(rewriter->from, input->name);
    const anekit_type *given = ak_map_get_name(rewriter->context, input->name);
    bool is_flexible = !ak_type_is_static(declared);
    bool has_default = flexible && flexible->default_shape.dtype != ANEKIT_DTYPE_INVALID;
    if (is_flexible && !given && !has_default)
        return ak_builder_fail(
            builder, ANEKIT_ERROR_ARGUMENT, "shape-needed",
            "input '%s' has the flexible shape %s and no default; give its shape", input->name,
            ak_shape_text(declared).text);
    anekit_type type = given ? *given : is_flexible ? flexible->default_shape : *declared;
    type.dtype = declared->dtype;
    if (!ak_shape_compatible(&type, declared) || !ak_type_is_static(&type))
        return ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "shape-mismatch",
                               "input '%s' has the shape %s, but the model wants %s", input->name,
                               ak_shape_text(&type).text, ak_shape_text(declared).text);
    if (given && is_flexible && flexible && flexible->has_range)
        check_range(builder, flexible, &type);
    if (given && is_flexible && flexible && flexible->enumerated_count > 0)
        check_enumerated(builder, flexible, &type);
    return ak_rewrite_copy_input(rewriter, input, &type);
}

/* Maps each input that has a shape to the last one that is given for it. */
static anekit_status index_shapes(const ak_func *func, const anekit_shape *shapes, size_t count,
                                  ak_map *given, anekit_diags *diags)
{
    ak_map inputs = {0};
    anekit_status status = ANEKIT_OK;
    for (size_t i = 0; status == ANEKIT_OK && count > 0 && i < func->info.input_count; i++)
        if (!ak_map_put_name(&inputs, func->info.inputs[i]->name, (void *)func))
            status = ak_fail_memory(diags);
    for (size_t i = 0; status == ANEKIT_OK && i < count; i++) {
        const char *name = shapes[i].name ? shapes[i].name : "";
        if (!ak_map_get_name(&inputs, name))
            status = ak_fail(
                diags, ANEKIT_ERROR_ARGUMENT, "no-such-port", &(ak_loc){func->module->source},
                "a shape is given for '%s', which is not an input of '%s'", name, func->info.name);
        else if (!ak_map_put_name(given, name, (void *)&shapes[i].type))
            status = ak_fail_memory(diags);
    }
    ak_map_free(&inputs);
    return status;
}

static bool has_flexible_input(const ak_func *func)
{
    for (size_t i = 0; i < func->info.input_count; i++)
        if (!ak_type_is_static(&func->info.inputs[i]->type))
            return true;
    return false;
}

static void forget_flexibility(ak_func *func)
{
    func->flexible_count = 0;
    size_t kept = 0;
    for (size_t i = 0; i < func->attributes.count; i++)
        if (!ak_streq(func->attributes.items[i].name, "FlexibleShapeInformation"))
            func->attributes.items[kept++] = func->attributes.items[i];
    func->attributes.count = kept;
}

anekit_status ak_specialize(const ak_func *func, const anekit_shape *shapes, size_t shape_count,
                            ak_module **out, anekit_diags *diags)
{
    static const ak_pass pass = {.input = fix_input, .refine = true};
    *out = NULL;
    if (shape_count > 0 && !shapes)
        return ak_fail_argument(diags, "the list of shapes is NULL");
    ak_map given = {0};
    anekit_status status = index_shapes(func, shapes, shape_count, &given, diags);
    if (status == ANEKIT_OK)
        status = ak_rewrite_func(func, &pass, &given, out, diags);
    ak_map_free(&given);
    if (status == ANEKIT_OK)
        forget_flexibility((*out)->funcs[0]);
    else if (status == ANEKIT_ERROR_INVALID && has_flexible_input(func))
        ak_report(diags, ANEKIT_SEVERITY_NOTE, "shape-needed", NULL, "%s",
                  shape_count ? "this follows from the shapes of the flexible inputs"
                              : "the flexible inputs have their default shapes; give others");
    return status;
}
