/* The gathers and the scatters. Each scatter writes to the places that its gather reads, so the two
 * share one addressing: a shape rule, and a loop over runs of elements. */
#include "ops/elementwise.h"
#include "ops/registry.h"
#include "ops/walk.h"

enum {
    X,
    INDICES,
    UPDATES
};

typedef enum transfer_mode {
    UPDATE,
    ADD,
    SUB,
    MUL,
    DIV,
    MAX,
    MIN,
    GATHER
} transfer_mode;

typedef struct transfer {
    ak_call *call;
    transfer_mode mode;
    int axis;
    int batch_dims;
    bool wraps;  /* negative indices count from the end */
    size_t done; /* elements of the gathered tensor, or of the updates */
} transfer;

typedef struct addressing {
    /* The shape of what the indices pick. */
    anekit_status (*shape)(const transfer *t, anekit_type *picked);
    anekit_status (*run)(transfer *t);
} addressing;

static anekit_status transfer_begin(ak_call *call, transfer *t)
{
    static const char *const modes[] = {"update", "add", "sub", "mul", "div", "max", "min", NULL};
    int axis = ak_param_index(call->def, "axis");
    int batch_dims = ak_param_index(call->def, "batch_dims");
    int mode_param = ak_param_index(call->def, "mode");
    int mode = GATHER;
    if (mode_param >= 0)
        AK_TRY(ak_call_choice(call, mode_param, modes, &mode));
    /* From ios17 on a negative index is an error if validated, and undefined otherwise. */
    *t = (transfer){.call = call,
                    .mode = (transfer_mode)mode,
                    .batch_dims = batch_dims < 0 ? 0 : (int)ak_call_int(call, batch_dims),
                    .wraps = !ak_call_bool(call, ak_param_index(call->def, "validate_indices"))};
    return axis < 0 ? ANEKIT_OK : ak_axis_argument(call, axis, &t->axis);
}

static anekit_status read_index(const transfer *t, size_t position, int axis, size_t *out)
{
    int64_t size = t->call->args[X]->type.dims[axis];
    int64_t index = ak_get_int(t->call->args[INDICES], position);
    if (index >= size || index < (t->wraps ? -size : 0))
        return ak_call_run_error(t->call,
                                 "the index %" PRId64
                                 " is out of range for axis %d, which has %" PRId64 " elements",
                                 index, axis, size);
    *out = (size_t)(index < 0 ? index + size : index);
    return ANEKIT_OK;
}

static double combine(transfer_mode mode, double old, double update)
{
    switch (mode) {
    case ADD:
        return old + update;
    case SUB:
        return old - update;
    case MUL:
        return old * update;
    case DIV:
        return old / update;
    case MAX:
        return ak_maximum(old, update);
    default:
        return ak_minimum(old, update);
    }
}

static int64_t combine_integers(transfer_mode mode, int64_t old, int64_t update)
{
    if (mode == MUL)
        return old * update;
    if (mode == DIV)
        return update == 0 ? 0 : old / update;
    return (int64_t)combine(mode, (double)old, (double)update);
}

/* Moves the next `count` elements from or to `place` in x. */
static void move_run(transfer *t, size_t place, size_t count)
{
    ak_tensor *result = &t->call->results[0];
    size_t done = t->done;
    t->done += count;
    if (t->mode == GATHER) {
        ak_copy_elements(result, done, t->call->args[X], place, count);
        return;
    }
    const ak_tensor *updates = t->call->args[UPDATES];
    if (t->mode == UPDATE)
        ak_copy_elements(result, place, updates, done, count);
    else if (anekit_dtype_is_float(result->type.dtype))
        for (size_t i = 0; i < count; i++)
            ak_set(result, place + i,
                   combine(t->mode, ak_get(result, place + i), ak_get(updates, done + i)));
    else
        for (size_t i = 0; i < count; i++)
            ak_set_int(result, place + i,
                       combine_integers(t->mode, ak_get_int(result, place + i),
                                        ak_get_int(updates, done + i)));
}

/* Starts `picked` with the leading axes that x and the indices share. */
static anekit_status batch_shape(const transfer *t, int most, anekit_type *picked)
{
    const anekit_type *x = &t->call->args[X]->type;
    const anekit_type *indices = &t->call->args[INDICES]->type;
    if (t->batch_dims < 0 || t->batch_dims > most)
        return ak_call_invalid(t->call, "'batch_dims' is %d, but here must be from 0 to %d",
                               t->batch_dims, most);
    *picked = (anekit_type){x->dtype};
    AK_TRY(ak_shape_append(t->call, picked, x, 0, t->batch_dims));
    for (int axis = 0; axis < t->batch_dims; axis++)
        if (!ak_dim_merge(&picked->dims[axis], indices->dims[axis]))
            return ak_call_invalid(t->call, "the shapes %s and %s must share their first %d axes",
                                   ak_shape_text(x).text, ak_shape_text(indices).text,
                                   t->batch_dims);
    return ANEKIT_OK;
}

static anekit_status slices_shape(const transfer *t, anekit_type *picked)
{
    const anekit_type *x = &t->call->args[X]->type;
    const anekit_type *indices = &t->call->args[INDICES]->type;
    AK_TRY(batch_shape(t, AK_MIN(t->axis, indices->rank), picked));
    AK_TRY(ak_shape_append(t->call, picked, x, t->batch_dims, t->axis));
    AK_TRY(ak_shape_append(t->call, picked, indices, t->batch_dims, indices->rank));
    return ak_shape_append(t->call, picked, x, t->axis + 1, x->rank);
}

static anekit_status slices_run(transfer *t)
{
    const anekit_type *x = &t->call->args[X]->type;
    const anekit_type *indices = &t->call->args[INDICES]->type;
    ak_lanes lanes = ak_lanes_of(x, t->axis);
    size_t rows_per_batch = (size_t)ak_dims_product(x, t->batch_dims, t->axis);
    size_t per_batch = (size_t)ak_dims_product(indices, t->batch_dims, indices->rank);
    for (size_t row = 0; row < lanes.outer; row++) {
        for (size_t i = 0; i < per_batch; i++) {
            size_t index = 0;
            AK_TRY(read_index(t, row / rows_per_batch * per_batch + i, t->axis, &index));
            move_run(t, (row * lanes.length + index) * lanes.inner, lanes.inner);
        }
    }
    return ANEKIT_OK;
}

static anekit_status elements_shape(const transfer *t, anekit_type *picked)
{
    *picked = t->call->args[X]->type;
    picked->dims[t->axis] = ANEKIT_DIM_UNKNOWN;
    AK_TRY(ak_require_shape(t->call, INDICES, picked));
    ak_shape_merge(picked, &t->call->args[INDICES]->type);
    return ANEKIT_OK;
}

static anekit_status elements_run(transfer *t)
{
    size_t length = (size_t)t->call->args[X]->type.dims[t->axis];
    ak_lanes lanes = ak_lanes_of(&t->call->args[INDICES]->type, t->axis);
    for (size_t row = 0; row < lanes.outer * lanes.length; row++) {
        for (size_t i = 0; i < lanes.inner; i++) {
            size_t index = 0;
            AK_TRY(read_index(t, t->done, t->axis, &index));
            move_run(t, (row / lanes.length * length + index) * lanes.inner + i, 1);
        }
    }
    return ANEKIT_OK;
}

/* The last axis of the indices holds coordinates in x. */
static anekit_status points_shape(const transfer *t, anekit_type *picked)
{
    const anekit_type *x = &t->call->args[X]->type;
    const anekit_type *indices = &t->call->args[INDICES]->type;
    AK_TRY(ak_require_rank(t->call, INDICES, 1, ANEKIT_MAX_RANK));
    AK_TRY(batch_shape(t, AK_MIN(x->rank, indices->rank - 1), picked));
    int64_t depth = indices->dims[indices->rank - 1];
    if (depth == ANEKIT_DIM_UNKNOWN || depth > x->rank - t->batch_dims)
        return ak_call_invalid(
            t->call,
            "'indices' has the shape %s, but its last axis needs a fixed size of %d or less",
            ak_shape_text(indices).text, x->rank - t->batch_dims);
    AK_TRY(ak_shape_append(t->call, picked, indices, t->batch_dims, indices->rank - 1));
    return ak_shape_append(t->call, picked, x, t->batch_dims + (int)depth, x->rank);
}

static anekit_status points_run(transfer *t)
{
    const anekit_type *x = &t->call->args[X]->type;
    const anekit_type *indices = &t->call->args[INDICES]->type;
    int end = t->batch_dims + (int)indices->dims[indices->rank - 1];
    size_t run = (size_t)ak_dims_product(x, end, x->rank);
    size_t point_count = (size_t)ak_dims_product(indices, 0, indices->rank - 1);
    size_t per_batch = (size_t)ak_dims_product(indices, t->batch_dims, indices->rank - 1);
    size_t position = 0;
    for (size_t point = 0; point < point_count; point++) {
        size_t place = point / per_batch;
        for (int axis = t->batch_dims; axis < end; axis++) {
            size_t index = 0;
            AK_TRY(read_index(t, position++, axis, &index));
            place = place * (size_t)x->dims[axis] + index;
        }
        move_run(t, place * run, run);
    }
    return ANEKIT_OK;
}

static anekit_status transfer_infer(ak_call *call)
{
    const addressing *rule = call->def->variant;
    transfer t;
    AK_TRY(transfer_begin(call, &t));
    AK_TRY(rule->shape(&t, &call->results[0].type));
    if (t.mode == GATHER)
        return ANEKIT_OK;
    AK_TRY(ak_require_shape(call, UPDATES, &call->results[0].type));
    return ak_infer_like_input(call);
}

/* Updates to one place apply in order, each rounded to the dtype. */
static anekit_status transfer_eval(ak_call *call)
{
    const addressing *rule = call->def->variant;
    transfer t;
    AK_TRY(transfer_begin(call, &t));
    if (t.mode != GATHER)
        AK_TRY(ak_eval_copy(call));
    return rule->run(&t);
}

static const addressing slices = {slices_shape, slices_run};
static const addressing elements = {elements_shape, elements_run};
static const addressing points = {points_shape, points_run};

/* clang-format off */
#define AXIS {"axis", AK_INT32, AK_SETTING, "0"}
#define BATCH_DIMS {"batch_dims", AK_INT32, AK_SETTING, "0", 16}
#define VALIDATE {"validate_indices", AK_BOOL, AK_SETTING, "false", 17}
#define GATHER_OPERANDS {"x", AK_VALUES}, {"indices", AK_INTS}
#define SCATTER_OPERANDS                                                                           \
    {"data", AK_NUMBERS, AK_SAME}, {"indices", AK_INT32}, {"updates", AK_NUMBERS, AK_SAME},        \
    {"mode", AK_STRING, AK_SETTING, "add"}
#define TRANSFER_OP(op, class, parameters, rule, gradient)                                                   \
    {op, 0, class, parameters, transfer_infer, transfer_eval, .variant = &(rule), .grad = (gradient)}
/* clang-format on */

static const ak_param gather_params[] = {GATHER_OPERANDS, AXIS, BATCH_DIMS, VALIDATE, {0}};
static const ak_param gather_along_params[] = {GATHER_OPERANDS, AXIS, VALIDATE, {0}};
static const ak_param gather_nd_params[] = {GATHER_OPERANDS, BATCH_DIMS, VALIDATE, {0}};
static const ak_param scatter_params[] = {SCATTER_OPERANDS, AXIS, VALIDATE, {0}};
static const ak_param scatter_nd_params[] = {SCATTER_OPERANDS, VALIDATE, {0}};

const ak_op_def ak_ops_gather[] = {
    TRANSFER_OP("gather", AK_CLASS_MOVE, gather_params, slices, ak_grad_gather),
    TRANSFER_OP("gather_along_axis", AK_CLASS_MOVE, gather_along_params, elements,
                ak_grad_gather_along_axis),
    TRANSFER_OP("gather_nd", AK_CLASS_MOVE, gather_nd_params, points, ak_grad_gather_nd),
    TRANSFER_OP("scatter", AK_CLASS_OTHER, scatter_params, slices, NULL),
    TRANSFER_OP("scatter_along_axis", AK_CLASS_OTHER, scatter_params, elements, NULL),
    TRANSFER_OP("scatter_nd", AK_CLASS_OTHER, scatter_nd_params, points, NULL),
    {0},
};
