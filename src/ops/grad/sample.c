/* Gradients of the ops that read a tensor at given places: gathers and resizing. */
#include "ops/grad/rule.h"
#include "ops/sampling.h"

static ak_value *indices_of(ak_grad *g)
{
    return ak_g_cast(g, ak_op_arg(g->op, "indices"), ANEKIT_INT32);
}

static bool has_batch_dims(const ak_grad *g)
{
    return ak_op_arg(g->op, "batch_dims") && ak_op_int(g->op, "batch_dims") != 0;
}

static void scatter_back(ak_grad *g, const char *op, ak_value *indices, ak_value *updates)
{
    if (has_batch_dims(g)) {
        ak_g_refuse(g, "has no gradient with batch_dims");
        return;
    }
    ak_value *zeros = ak_g_zeros(g, ak_g_type(g->x));
    ak_g_give(g, g->x,
              AK_G_LIKE(g, op, {"x", NULL}, {"batch_dims", NULL}, {"data", zeros},
                        {"indices", indices}, {"updates", updates},
                        {"mode", anekit_builder_string(g->builder, "add")}));
}

void ak_grad_gather(ak_grad *g)
{
    anekit_type shape = *ak_g_type(g->x);
    int axis = 0;
    if (!ak_g_ok(g, ak_call_axis(&g->call, ak_op_int(g->op, "axis"), shape.rank, &axis)))
        return;
    ak_value *indices = indices_of(g), *updates = g->dy;
    if (indices && !has_batch_dims(g)) {
        shape.dims[axis] = (int64_t)ak_count(&indices->tensor);
        indices = AK_G_RESHAPE(g, indices, shape.dims[axis]);
        updates = ak_g_reshape(g, updates, &shape);
    }
    scatter_back(g, "scatter", indices, updates);
}

void ak_grad_gather_along_axis(ak_grad *g)
{
    scatter_back(g, "scatter_along_axis", indices_of(g), g->dy);
}

void ak_grad_gather_nd(ak_grad *g)
{
    scatter_back(g, "scatter_nd", indices_of(g), g->dy);
}

/* Whether each element is simply repeated, as many times as any other. */
static bool only_repeats(const ak_resize *resize, int64_t in, int64_t out)
{
    for (int64_t i = 0; out % in == 0 && i < out; i++) {
        ak_resize_tap tap = ak_resize_tap_at(resize, in, out, i);
        if (tap.weight != 0 || tap.low != i / (out / in))
            return false;
    }
    return out % in == 0;
}

/* [out, in] */
static ak_value *sampling_matrix(ak_grad *g, const ak_resize *resize, int64_t in, int64_t out)
{
    const double most_elements = 1 << 26;
    if ((double)in * (double)out > most_elements) {
        ak_g_refuse(g, "has an axis that is too long");
        return NULL;
    }
    double *weights = ak_g_alloc(g, (size_t)(in * out), sizeof *weights);
    for (int64_t i = 0; weights && i < out; i++) {
        ak_resize_tap tap = ak_resize_tap_at(resize, in, out, i);
        weights[i * in + tap.low] += 1 - tap.weight;
        if (tap.weight != 0)
            weights[i * in + tap.high] += tap.weight;
    }
    return ak_g_table(g, &(anekit_type){ak_g_type(g->y)->dtype, 2, {out, in}}, weights);
}

void ak_grad_resize(ak_grad *g)
{
    ak_resize resize;
    if (!ak_g_ok(g, ak_resize_geometry(&g->call, &resize)))
        return;
    anekit_type shape = *ak_g_type(g->y);
    ak_value *dx = g->dy;
    for (int axis = shape.rank - resize.axis_count; axis < shape.rank; axis++) {
        int64_t in = ak_g_type(g->x)->dims[axis], out = shape.dims[axis];
        int64_t outer = ak_dims_product(&shape, 0, axis);
        int64_t inner = ak_dims_product(&shape, axis + 1, shape.rank);
        shape.dims[axis] = in;
        if (only_repeats(&resize, in, out)) {
            dx = AK_G_RESHAPE(g, dx, outer, in, out / in, inner);
            dx = ak_g_reduce(g, "reduce_sum", dx, 1U << 2);
        } else if (inner == 1) {
            ak_g_factor rows = {AK_G_RESHAPE(g, dx, outer, out)};
            dx = ak_g_matmul(g, rows, (ak_g_factor){sampling_matrix(g, &resize, in, out)});
        } else {
            ak_g_factor columns = {AK_G_RESHAPE(g, dx, outer, out, inner)};
            dx = ak_g_matmul(g, (ak_g_factor){sampling_matrix(g, &resize, in, out), true}, columns);
        }
    }
    ak_g_give(g, g->x, ak_g_reshape(g, dx, &shape));
}
