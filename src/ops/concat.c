#include "ops/concat.h"

#include "ops/registry.h"
#include "ops/shapes.h"
#include "ops/walk.h"

enum {
    VALUES,
    X = VALUES,
    AXIS,
    INTERLEAVE,
    NUM_SPLITS = INTERLEAVE,
    SPLIT_SIZES
};

anekit_status ak_concat_axis(const ak_call *call, int *axis)
{
    int rank = call->args[VALUES]->type.rank;
    /* concat stacks scalars. */
    if (ak_streq(call->def->name, "stack") || (rank == 0 && ak_streq(call->def->name, "concat")))
        rank++;
    return ak_call_axis(call, ak_call_int(call, AXIS), rank, axis);
}

/* Makes the result's shape what all values have in common, apart from `free_axis`. */
static anekit_status common_shape(ak_call *call, int free_axis)
{
    const ak_tensor *values = call->args[VALUES];
    anekit_type *type = &call->results[0].type;
    *type = values[0].type;
    for (size_t i = 1; i < call->counts[VALUES]; i++) {
        anekit_type other = values[i].type;
        if (free_axis >= 0)
            other.dims[free_axis] = ANEKIT_DIM_UNKNOWN;
        if (!ak_shape_merge(type, &other))
            return ak_call_invalid(call, "value %zu has the shape %s, but must match %s%s", i + 1,
                                   ak_shape_text(&values[i].type).text, ak_shape_text(type).text,
                                   free_axis >= 0 ? " on every axis but 'axis'" : "");
    }
    return ANEKIT_OK;
}

static anekit_status stack_infer(ak_call *call)
{
    int axis = 0;
    AK_TRY(ak_concat_axis(call, &axis));
    AK_TRY(common_shape(call, -1));
    return ak_shape_insert(call, &call->results[0].type, axis, (int64_t)call->counts[VALUES]);
}

static anekit_status concat_infer(ak_call *call)
{
    if (call->args[VALUES]->type.rank == 0)
        return stack_infer(call);
    int axis = 0;
    AK_TRY(ak_concat_axis(call, &axis));
    AK_TRY(common_shape(call, ak_call_bool(call, INTERLEAVE) ? -1 : axis));
    int64_t total = 0;
    for (size_t i = 0; i < call->counts[VALUES]; i++)
        total = ak_dim_add(total, call->args[VALUES][i].type.dims[axis]);
    call->results[0].type.dims[axis] = total;
    return ANEKIT_OK;
}

/* Cuts each value into `rows` rows, and lays them side by side. */
static void join(ak_call *call, size_t rows)
{
    size_t width = ak_count(&call->results[0]) / rows;
    size_t column = 0;
    for (size_t i = 0; i < call->counts[VALUES]; i++) {
        const ak_tensor *value = &call->args[VALUES][i];
        size_t run = ak_count(value) / rows;
        for (size_t row = 0; row < rows && run > 0; row++)
            ak_copy_elements(&call->results[0], row * width + column, value, row * run, run);
        column += run;
    }
}

static anekit_status stack_eval(ak_call *call)
{
    int axis = 0;
    AK_TRY(ak_concat_axis(call, &axis));
    join(call, ak_lanes_of(&call->results[0].type, axis).outer);
    return ANEKIT_OK;
}

static anekit_status concat_eval(ak_call *call)
{
    int axis = 0;
    AK_TRY(ak_concat_axis(call, &axis));
    ak_lanes lanes = ak_lanes_of(&call->results[0].type, axis);
    bool interleave = ak_call_bool(call, INTERLEAVE);
    join(call, lanes.outer * (interleave ? lanes.length / call->counts[VALUES] : 1));
    return ANEKIT_OK;
}

static anekit_status split_count(const ak_call *call, int64_t *count)
{
    const ak_tensor *sizes = call->args[SPLIT_SIZES];
    if (!sizes && !call->args[NUM_SPLITS])
        return ak_call_invalid(call, "it needs 'num_splits' or 'split_sizes'");
    if (sizes)
        AK_TRY(ak_require_rank(call, SPLIT_SIZES, 1, 1));
    *count = sizes ? sizes->type.dims[0] : ak_call_int(call, NUM_SPLITS);
    if (call->args[NUM_SPLITS] && ak_call_int(call, NUM_SPLITS) != *count)
        return ak_call_invalid(
            call, "'num_splits' is %" PRId64 ", but 'split_sizes' has %" PRId64 " values",
            ak_call_int(call, NUM_SPLITS), *count);
    if (*count < 1)
        return ak_call_invalid(call, "it asks for %" PRId64 " parts, but needs at least one",
                               *count);
    return ANEKIT_OK;
}

static anekit_status split_infer(ak_call *call)
{
    const anekit_type *x = &call->args[X]->type;
    const ak_tensor *sizes = call->args[SPLIT_SIZES];
    int axis = 0;
    int64_t count = 1;
    AK_TRY(ak_concat_axis(call, &axis));
    AK_TRY(split_count(call, &count));
    AK_TRY(ak_call_set_result_count(call, (size_t)count));
    int64_t length = x->dims[axis];
    int64_t total = 0;
    for (size_t i = 0; i < (size_t)count; i++) {
        int64_t size = length == ANEKIT_DIM_UNKNOWN ? length : length / count;
        if (sizes)
            size = ak_get_int(sizes, i);
        if (sizes && size < 0)
            return ak_call_invalid(call, "'split_sizes' holds %" PRId64 ", which is negative",
                                   size);
        call->results[i].type = *x;
        call->results[i].type.dims[axis] = size;
        total = ak_dim_add(total, size);
    }
    if (length == ANEKIT_DIM_UNKNOWN || total == length)
        return ANEKIT_OK;
    if (sizes)
        return ak_call_invalid(
            call, "'split_sizes' adds up to %" PRId64 ", but axis %d has %" PRId64 " elements",
            total, axis, length);
    return ak_call_invalid(call,
                           "the %" PRId64 " elements of axis %d do not make %" PRId64
                           " equal parts; give 'split_sizes'",
                           length, axis, count);
}

static anekit_status split_eval(ak_call *call)
{
    int axis = 0;
    AK_TRY(ak_concat_axis(call, &axis));
    ak_view view = ak_view_dense(&call->args[X]->type);
    for (size_t i = 0; i < call->result_count; i++) {
        ak_tensor *part = &call->results[i];
        ak_copy_view(part, NULL, call->args[X], &view, &part->type);
        view.offset += part->type.dims[axis] * view.strides[axis];
    }
    return ANEKIT_OK;
}

static const ak_param concat_params[] = {
    {"values", AK_VALUES, AK_VARIADIC | AK_SAME},
    {"axis", AK_INT32, AK_SETTING},
    {"interleave", AK_BOOL, AK_SETTING, "false"},
    {0},
};
static const ak_param stack_params[] = {
    {"values", AK_VALUES, AK_VARIADIC | AK_SAME}, {"axis", AK_INT32, AK_SETTING}, {0}};
static const ak_param split_params[] = {
    {"x", AK_VALUES},
    {"axis", AK_INT32, AK_SETTING},
    {"num_splits", AK_INT32, AK_SETTING | AK_OPTIONAL},
    {"split_sizes", AK_INT32, AK_KNOWN | AK_OPTIONAL},
    {0},
};

const ak_op_def ak_ops_concat[] = {
    {"concat", 0, AK_CLASS_MOVE, concat_params, concat_infer, concat_eval, .grad = ak_grad_concat},
    {"stack", 0, AK_CLASS_MOVE, stack_params, stack_infer, stack_eval, .grad = ak_grad_concat},
    {"split", 0, AK_CLASS_MOVE, split_params, split_infer, split_eval, .grad = ak_grad_split},
    {0},
};
