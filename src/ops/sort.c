/* topk and argsort. Equal values keep their order, and NaN is the greatest, as in PyTorch. */
#include "ops/registry.h"
#include "ops/shapes.h"
#include "ops/walk.h"

#include <math.h>
#include <stdlib.h>

enum {
    X,
    AXIS,
    ASCENDING,
    K,
    SORT,
    RETURN_INDICES,
    OUTPUT_INDICES_DTYPE
};

typedef struct entry {
    double value;
    size_t position;
} entry;

static int compare_values(double a, double b)
{
    if (isnan(a) || isnan(b))
        return (isnan(a) != 0) - (isnan(b) != 0);
    return (a > b) - (a < b);
}

static int compare_entries(const entry *a, const entry *b, int sign)
{
    int order = sign * compare_values(a->value, b->value);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static int ascending(const void *a, const void *b)
{
    return compare_entries(a, b, 1);
}

static int descending(const void *a, const void *b)
{
    return compare_entries(a, b, -1);
}

/* Fills the results, either of which may be NULL, with the start of each sorted lane. */
static anekit_status sort_lanes(ak_call *call, ak_tensor *values, ak_tensor *positions)
{
    const ak_tensor *x = call->args[X];
    int axis = 0;
    AK_TRY(ak_axis_argument(call, AXIS, &axis));
    ak_lanes from = ak_lanes_of(&x->type, axis);
    ak_lanes to = ak_lanes_of(&call->results[0].type, axis);
    /* The best so far are in front. When candidates have filled the rest, all are sorted again. */
    size_t room = AK_MIN(from.length, 2 * to.length + 16);
    entry *entries = ak_call_scratch(call, room, sizeof *entries);
    if (!entries)
        return ANEKIT_ERROR_MEMORY;
    int (*compare)(const void *, const void *) =
        ak_call_bool(call, ASCENDING) ? ascending : descending;
    for (size_t lane = 0; lane < from.outer * from.inner; lane++) {
        size_t first = ak_lane_at(&from, lane, 0);
        size_t held = 0;
        for (size_t i = 0; i < from.length; i++) {
            entry next = {ak_get(x, first + i * from.inner), i};
            if (held == room) {
                qsort(entries, held, sizeof *entries, compare);
                held = to.length;
            }
            if (i < room || compare(&next, &entries[to.length - 1]) < 0)
                entries[held++] = next;
        }
        qsort(entries, held, sizeof *entries, compare);
        for (size_t i = 0; i < to.length; i++) {
            if (values)
                ak_set(values, ak_lane_at(&to, lane, i), entries[i].value);
            if (positions)
                ak_set_int(positions, ak_lane_at(&to, lane, i), (int64_t)entries[i].position);
        }
    }
    return ANEKIT_OK;
}

static anekit_status argsort_infer(ak_call *call)
{
    int axis = 0;
    AK_TRY(ak_axis_argument(call, AXIS, &axis));
    anekit_type *type = &call->results[0].type;
    *type = call->args[X]->type;
    return ak_index_dtype_argument(call, -1, type->dims[axis], &type->dtype);
}

static anekit_status argsort_eval(ak_call *call)
{
    return sort_lanes(call, NULL, &call->results[0]);
}

static anekit_status topk_infer(ak_call *call)
{
    anekit_type type = call->args[X]->type;
    int axis = 0;
    AK_TRY(ak_axis_argument(call, AXIS, &axis));
    int64_t length = type.dims[axis];
    int64_t k = ak_call_int(call, K);
    if (k < 0 || (length != ANEKIT_DIM_UNKNOWN && k > length))
        return ak_call_invalid(
            call, "'k' is %" PRId64 ", but must be from 0 to the size of axis %d of %s", k, axis,
            ak_shape_text(&type).text);
    type.dims[axis] = k;
    if (ak_call_bool(call, RETURN_INDICES)) {
        AK_TRY(ak_call_set_result_count(call, 2));
        call->results[1].type = type;
        AK_TRY(ak_index_dtype_argument(call, OUTPUT_INDICES_DTYPE, length,
                                       &call->results[1].type.dtype));
    }
    call->results[0].type = type;
    return ANEKIT_OK;
}

/* With `sort` false any order is allowed, so this one is too. */
static anekit_status topk_eval(ak_call *call)
{
    return sort_lanes(call, &call->results[0], call->result_count > 1 ? &call->results[1] : NULL);
}

static const ak_param argsort_params[] = {
    {"x", AK_NUMBERS},
    {"axis", AK_INT32, AK_SETTING, "-1"},
    {"ascending", AK_BOOL, AK_SETTING, "false"},
    {0},
};

static const ak_param topk_params[] = {
    {"x", AK_NUMBERS},
    {"axis", AK_INT32, AK_SETTING, "-1"},
    {"ascending", AK_BOOL, AK_SETTING, "false"},
    {"k", AK_INTS, AK_SETTING, "1"},
    {"sort", AK_BOOL, AK_SETTING, "true", 16},
    {"return_indices", AK_BOOL, AK_SETTING, "true", 16},
    /* No written default: Core ML refuses this parameter where there are no indices. */
    {"output_indices_dtype", AK_STRING, AK_SETTING | AK_OPTIONAL, NULL, 17},
    {0},
};

const ak_op_def ak_ops_sort[] = {
    {"argsort", 0, AK_CLASS_OTHER, argsort_params, argsort_infer, argsort_eval},
    {"topk", 0, AK_CLASS_OTHER, topk_params, topk_infer, topk_eval},
    {0},
};
