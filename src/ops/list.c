/* Lists of tensors of one shape. A list is a value: a write makes a new one, longer if need be.
 * Elements that were never written are zeros. make_list may leave dimensions open, and then the
 * list holds no data until its first write fixes them. */
#include "ops/registry.h"
#include "ops/shapes.h"
#include "ops/walk.h"

enum {
    ELEM_SHAPE,
    INIT_LENGTH,
    DYNAMIC_LENGTH,
    DTYPE
};

static anekit_status make_list_infer(ak_call *call)
{
    ak_tensor *list = &call->results[0];
    list->kind = AK_KIND_LIST;
    AK_TRY(ak_dtype_argument(call, DTYPE, AK_VALUES, &list->type.dtype));
    for (size_t i = 0; i < call->counts[ELEM_SHAPE]; i++) {
        const ak_tensor *dims = &call->args[ELEM_SHAPE][i];
        bool is_symbol = dims->type.dtype == ANEKIT_STRING;
        for (size_t j = 0; j < ak_count(dims); j++) {
            int64_t dim = is_symbol ? ANEKIT_DIM_UNKNOWN : ak_get_int(dims, j);
            if (!is_symbol && dim < 0)
                return ak_call_invalid(
                    call, "'elem_shape' holds %" PRId64 ", but takes sizes and names", dim);
            AK_TRY(ak_shape_insert(call, &list->type, list->type.rank, dim));
        }
    }
    list->list_length = ANEKIT_DIM_UNKNOWN;
    if (call->args[INIT_LENGTH] && !call->args[INIT_LENGTH]->data)
        return ANEKIT_OK;
    list->list_length = ak_call_int(call, INIT_LENGTH);
    if (list->list_length < 0)
        return ak_call_invalid(call, "'init_length' is %" PRId64 ", but must not be negative",
                               list->list_length);
    return ANEKIT_OK;
}

static anekit_status make_list_eval(ak_call *call)
{
    ak_fill(&call->results[0], 0, ak_count(&call->results[0]), 0);
    return ANEKIT_OK;
}

enum {
    LIST,
    INDICES,
    VALUE
};

static anekit_status length_infer(ak_call *call)
{
    call->results[0].type = (anekit_type){ANEKIT_INT32};
    return ANEKIT_OK;
}

static anekit_status length_eval(ak_call *call)
{
    ak_set_int(&call->results[0], 0, call->args[LIST]->list_length);
    return ANEKIT_OK;
}

/* list_gather and list_scatter take a vector of indices; list_read and list_write take one. */
static bool takes_many(const ak_call *call)
{
    return !(call->def->params[INDICES].flags & AK_SCALAR);
}

static anekit_status element_at(const ak_call *call, size_t i, const ak_tensor *list, size_t *out)
{
    int64_t index = ak_get_int(call->args[INDICES], i);
    if (index < 0 || index >= list->list_length)
        return ak_call_run_error(call,
                                 "the index %" PRId64 " is out of range for a list of %" PRId64,
                                 index, list->list_length);
    *out = (size_t)index * anekit_type_count(&list->type);
    return ANEKIT_OK;
}

static anekit_status read_infer(ak_call *call)
{
    anekit_type *type = &call->results[0].type;
    *type = call->args[LIST]->type;
    if (!takes_many(call))
        return ANEKIT_OK;
    AK_TRY(ak_require_rank(call, INDICES, 1, 1));
    return ak_shape_insert(call, type, 0, call->args[INDICES]->type.dims[0]);
}

static anekit_status read_eval(ak_call *call)
{
    const ak_tensor *list = call->args[LIST];
    if (!ak_type_is_static(&list->type))
        return ak_call_run_error(call, "the list is read before anything is written to it");
    size_t run = anekit_type_count(&list->type);
    for (size_t i = 0, count = ak_count(call->args[INDICES]); i < count; i++) {
        size_t at = 0;
        AK_TRY(element_at(call, i, list, &at));
        ak_copy_elements(&call->results[0], i * run, list, at, run);
    }
    return ANEKIT_OK;
}

static anekit_status write_infer(ak_call *call)
{
    const ak_tensor *indices = call->args[INDICES];
    ak_tensor *list = &call->results[0];
    AK_TRY(read_infer(call));
    AK_TRY(ak_require_shape(call, VALUE, &list->type));
    ak_shape_merge(&list->type, &call->args[VALUE]->type);
    if (takes_many(call))
        ak_shape_remove(&list->type, 0);
    list->kind = AK_KIND_LIST;
    list->list_length = call->args[LIST]->list_length;
    if (!indices->data && (!ak_type_is_static(&indices->type) || ak_count(indices) > 0))
        list->list_length = ANEKIT_DIM_UNKNOWN;
    for (size_t i = 0; list->list_length != ANEKIT_DIM_UNKNOWN && i < ak_count(indices); i++)
        list->list_length = AK_MAX(list->list_length, ak_get_int(indices, i) + 1);
    return ANEKIT_OK;
}

static anekit_status write_eval(ak_call *call)
{
    ak_tensor *list = &call->results[0];
    size_t kept = AK_MIN(ak_count(call->args[LIST]), ak_count(list));
    ak_copy_elements(list, 0, call->args[LIST], 0, kept);
    ak_fill(list, kept, ak_count(list) - kept, 0);
    size_t run = anekit_type_count(&list->type);
    for (size_t i = 0, count = ak_count(call->args[INDICES]); i < count; i++) {
        size_t at = 0;
        AK_TRY(element_at(call, i, list, &at));
        ak_copy_elements(list, at, call->args[VALUE], i * run, run);
    }
    return ANEKIT_OK;
}

static const ak_param make_list_params[] = {
    {"elem_shape", AK_INT32 | AK_STRING, AK_VARIADIC | AK_KNOWN},
    {"init_length", AK_INT32, AK_SCALAR, "1"},
    {"dynamic_length", AK_BOOL, AK_SETTING, "true"},
    {"dtype", AK_STRING, AK_SETTING, "fp32"},
    {0},
};

/* clang-format off */
#define LS {"ls", AK_VALUES, AK_SAME, .kinds = 1U << AK_KIND_LIST}
/* clang-format on */

static const ak_param length_params[] = {LS, {0}};
static const ak_param read_params[] = {LS, {"index", AK_INT32, AK_SCALAR}, {0}};
static const ak_param gather_params[] = {LS, {"indices", AK_INT32}, {0}};
static const ak_param write_params[] = {
    LS, {"index", AK_INT32, AK_SCALAR}, {"value", AK_VALUES, AK_SAME}, {0}};
static const ak_param scatter_params[] = {
    LS, {"indices", AK_INT32}, {"value", AK_VALUES, AK_SAME}, {0}};

const ak_op_def ak_ops_list[] = {
    {"make_list", 0, AK_CLASS_OTHER, make_list_params, make_list_infer, make_list_eval},
    /* Not AK_CLASS_TYPE_ONLY: a list may outgrow the length that the program declares. */
    {"list_length", 0, AK_CLASS_OTHER, length_params, length_infer, length_eval},
    {"list_read", 0, AK_CLASS_OTHER, read_params, read_infer, read_eval},
    {"list_gather", 0, AK_CLASS_OTHER, gather_params, read_infer, read_eval},
    {"list_write", 0, AK_CLASS_OTHER, write_params, write_infer, write_eval},
    {"list_scatter", 0, AK_CLASS_OTHER, scatter_params, write_infer, write_eval},
    {0},
};
