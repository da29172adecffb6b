/* Fixing the shapes of flexible inputs. */
#include "base/text.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

#include <inttypes.h>

typedef struct shape_list {
    const anekit_shape *items;
    size_t count;
} shape_list;

static const ak_flexible_input *flexible_input(const ak_func *func, const char *name)
{
    for (size_t i = 0; i < func->flexible_count; i++)
        if (ak_streq(func->flexible[i].name, name))
            return &func->flexible[i];
    return NULL;
}

static const anekit_type *given_shape(const shape_list *shapes, const char *name)
{
    for (size_t i = shapes->count; i-- > 0;)
        if (ak_streq(shapes->items[i].name, name))
            return &shapes->items[i].type;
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
    const anekit_type *given = given_shape(rewriter->context, input->name);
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

static anekit_status check_name(const ak_func *func, const char *name, anekit_diags *diags)
{
    for (size_t i = 0; name && i < func->info.input_count; i++)
        if (ak_streq(func->info.inputs[i]->name, name))
            return ANEKIT_OK;
    return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "no-such-port", &(ak_loc){func->module->source},
                   "a shape is given for '%s', which is not an input of '%s'", name ? name : "",
                   func->info.name);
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
    for (size_t i = 0; i < shape_count; i++)
        AK_TRY(check_name(func, shapes[i].name, diags));
    anekit_status status =
        ak_rewrite_func(func, &pass, &(shape_list){shapes, shape_count}, out, diags);
    if (status == ANEKIT_OK)
        forget_flexibility((*out)->funcs[0]);
    else if (status == ANEKIT_ERROR_INVALID && has_flexible_input(func))
        ak_report(diags, ANEKIT_SEVERITY_NOTE, "shape-needed", NULL, "%s",
                  shape_count ? "this follows from the shapes of the flexible inputs"
                              : "the flexible inputs have their default shapes; give others");
    return status;
}
