/* Ops that only move elements. */
#include "backend/sim/families.h"
#include "base/fp16.h"
#include "ops/transpose.h"

#define TILE 32

static void transpose_plane(uint16_t *to, size_t to_stride, const uint16_t *from,
                            ptrdiff_t from_stride, size_t rows, size_t columns)
{
    /* Through a buffer, so that strides of a power of two do not thrash the cache. */
    uint16_t tile[TILE][TILE];
    for (size_t r0 = 0; r0 < rows; r0 += TILE) {
        size_t height = AK_MIN(TILE, rows - r0);
        for (size_t c0 = 0; c0 < columns; c0 += TILE) {
            size_t width = AK_MIN(TILE, columns - c0);
            for (size_t c = 0; c < width; c++)
                memcpy(tile[c], from + (ptrdiff_t)(c0 + c) * from_stride + r0, height * sizeof *to);
            for (size_t r = 0; r < height; r++)
                for (size_t c = 0; c < width; c++)
                    to[(r0 + r) * to_stride + c0 + c] = tile[c][r];
        }
    }
}

void ak_sim_copy_view(ak_tensor *to, const ak_tensor *from, const ak_view *view,
                      const anekit_type *shape)
{
    ak_view views[] = {ak_view_dense(shape), *view};
    ak_walk walk;
    if (!ak_walk_begin(&walk, shape, views, 2))
        return;
    int across = walk.rank - 1;
    while (across >= 0 && walk.strides[1][across] != 1)
        across--;
    if (walk.step[1] == 1 || across < 0) {
        ak_copy_view(to, NULL, from, view, shape);
        return;
    }
    /* The plane takes that axis over from the walk. */
    size_t rows = (size_t)walk.dims[across];
    walk.dims[across] = 1;
    do
        transpose_plane((uint16_t *)to->data + walk.start[0], (size_t)walk.strides[0][across],
                        (const uint16_t *)from->data + walk.start[1], walk.step[1], rows,
                        (size_t)walk.length);
    while (ak_walk_next(&walk));
}

static void saturate(uint16_t *values, size_t count)
{
    uint16_t limit = ak_fp16_from_double(AK_SLICE_LIMIT);
    for (size_t i = 0; i < count; i++)
        if ((values[i] & ~AK_HALF_SIGN) > limit)
            values[i] = (values[i] & AK_HALF_SIGN) | AK_HALF_INFINITY;
}

anekit_status ak_sim_move(ak_arithmetic *arithmetic, ak_call *call)
{
    ak_tensor *results = call->results;
    if (call->def->op_class == AK_CLASS_VIEW || ak_call_is(call, "cast")) {
        arithmetic->kernels->copy(results->data, call->args[0]->data, ak_count(results));
        return ANEKIT_OK;
    }
    if (ak_is_rearrangement(call->def)) {
        ak_rearrangement plan;
        AK_TRY(ak_rearrangement_resolve(call, &plan));
        ak_sim_copy_view(results, call->args[0], &plan.view, &plan.shape);
    } else {
        AK_TRY(ak_call_eval(call));
    }
    bool saturates = call->op && ak_sim_has(arithmetic, AK_RULE_SLICE_WIDTH_SATURATION);
    for (size_t i = 0; i < call->result_count; i++) {
        arithmetic->kernels->copy(results[i].data, results[i].data, ak_count(&results[i]));
        if (saturates && ak_match_width_offset(call->op, i))
            saturate(results[i].data, ak_count(&results[i]));
    }
    return ANEKIT_OK;
}
