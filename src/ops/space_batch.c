/* space_to_batch and its inverse, which express a dilated convolution. The batch side has the shape
 * [block rows * block columns * n, channels, rows, columns]. */
#include "ops/registry.h"
#include "ops/shapes.h"
#include "ops/walk.h"

enum {
    X,
    BLOCK_SHAPE,
    MARGINS
};

typedef struct blocks {
    int64_t size[2];
    int64_t margins[4]; /* the paddings or the crops: top, bottom, left, right */
} blocks;

static anekit_status read_blocks(const ak_call *call, blocks *out)
{
    AK_TRY(ak_require_rank(call, X, 4, 4));
    AK_TRY(ak_call_ints(call, BLOCK_SHAPE, 2, 1, out->size));
    AK_TRY(ak_require_shape(call, MARGINS, &(anekit_type){.rank = 2, .dims = {2, 2}}));
    for (size_t i = 0; i < 4; i++) {
        out->margins[i] = ak_get_int(call->args[MARGINS], i);
        if (out->margins[i] < 0 || out->size[i / 2] < 1)
            return ak_call_invalid(call, "'block_shape' must be positive, and '%s' not negative",
                                   call->def->params[MARGINS].name);
    }
    return ANEKIT_OK;
}

static anekit_status divide(const ak_call *call, int axis, int64_t *dim, int64_t divisor)
{
    if (*dim == ANEKIT_DIM_UNKNOWN)
        return ANEKIT_OK;
    if (*dim % divisor != 0)
        return ak_call_invalid(
            call, "axis %d comes to %" PRId64 " elements, but must be a multiple of %" PRId64, axis,
            *dim, divisor);
    *dim /= divisor;
    return ANEKIT_OK;
}

static anekit_status to_batch_infer(ak_call *call)
{
    blocks b;
    AK_TRY(read_blocks(call, &b));
    AK_TRY(ak_infer_like_input(call));
    int64_t *dims = call->results[0].type.dims;
    dims[0] = ak_dim_mul(dims[0], b.size[0] * b.size[1]);
    for (size_t i = 0; i < 2; i++) {
        dims[2 + i] = ak_dim_add(dims[2 + i], b.margins[2 * i] + b.margins[2 * i + 1]);
        AK_TRY(divide(call, 2 + (int)i, &dims[2 + i], b.size[i]));
    }
    return ANEKIT_OK;
}

static anekit_status to_space_infer(ak_call *call)
{
    blocks b;
    AK_TRY(read_blocks(call, &b));
    AK_TRY(ak_infer_like_input(call));
    int64_t *dims = call->results[0].type.dims;
    AK_TRY(divide(call, 0, &dims[0], b.size[0] * b.size[1]));
    for (size_t i = 0; i < 2; i++) {
        int64_t whole = ak_dim_mul(dims[2 + i], b.size[i]);
        int64_t cropped = b.margins[2 * i] + b.margins[2 * i + 1];
        if (whole == ANEKIT_DIM_UNKNOWN)
            continue;
        if (cropped > whole)
            return ak_call_invalid(call,
                                   "'crops' takes %" PRId64 " from axis %zu, which has %" PRId64,
                                   cropped, 2 + i, whole);
        dims[2 + i] = whole - cropped;
    }
    return ANEKIT_OK;
}

/* For each place in a block, finds the part of the space side that has that place, and copies it.
 */
static anekit_status copy_blocks(ak_call *call, bool to_batch)
{
    blocks b;
    AK_TRY(read_blocks(call, &b));
    const ak_tensor *x = call->args[X];
    ak_tensor *result = &call->results[0];
    const anekit_type *space = to_batch ? &x->type : &result->type;
    const anekit_type *batch = to_batch ? &result->type : &x->type;
    for (int64_t place = 0; place < b.size[0] * b.size[1]; place++) {
        anekit_type part = *space;
        ak_view in_space = ak_view_dense(space);
        ak_view in_batch = ak_view_dense(batch);
        in_batch.offset = place * space->dims[0] * in_batch.strides[0];
        for (size_t i = 0; i < 2; i++) {
            int64_t size = b.size[i];
            int64_t first = (i == 0 ? place / b.size[1] : place % size) - b.margins[2 * i];
            int64_t skipped = first < 0 ? (size - 1 - first) / size : 0;
            first = AK_MIN(first + skipped * size, space->dims[2 + i]);
            part.dims[2 + i] = (space->dims[2 + i] - first + size - 1) / size;
            in_batch.offset += skipped * in_batch.strides[2 + i];
            in_space.offset += first * in_space.strides[2 + i];
            in_space.strides[2 + i] *= part.dims[2 + i] > 1 ? size : 1;
        }
        ak_copy_view(result, to_batch ? &in_batch : &in_space, x, to_batch ? &in_space : &in_batch,
                     &part);
    }
    return ANEKIT_OK;
}

static anekit_status to_batch_eval(ak_call *call)
{
    ak_fill(&call->results[0], 0, ak_count(&call->results[0]), 0);
    return copy_blocks(call, true);
}

static anekit_status to_space_eval(ak_call *call)
{
    return copy_blocks(call, false);
}

static const ak_param to_batch_params[] = {
    {"x", AK_VALUES}, {"block_shape", AK_INT32, AK_KNOWN}, {"paddings", AK_INT32, AK_KNOWN}, {0}};
static const ak_param to_space_params[] = {
    {"x", AK_VALUES}, {"block_shape", AK_INT32, AK_KNOWN}, {"crops", AK_INT32, AK_KNOWN}, {0}};

const ak_op_def ak_ops_space_batch[] = {
    {"space_to_batch", 0, AK_CLASS_OTHER, to_batch_params, to_batch_infer, to_batch_eval},
    {"batch_to_space", 0, AK_CLASS_MOVE, to_space_params, to_space_infer, to_space_eval},
    {0},
};
