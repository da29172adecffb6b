#include "backend/cpu/plan/view.h"

#include <stdlib.h>

ak_order ak_order_natural(void)
{
    ak_order order;
    for (int i = 0; i < ANEKIT_MAX_RANK; i++)
        order.axes[i] = i;
    return order;
}

ak_order ak_order_channels_last(int rank)
{
    ak_order order = ak_order_natural();
    for (int i = 1; i < rank; i++)
        order.axes[i] = i + 1 < rank ? i + 1 : 1;
    return order;
}

ak_order ak_order_inverse(const ak_order *order, int rank)
{
    ak_order inverse = ak_order_natural();
    for (int i = 0; i < rank; i++)
        inverse.axes[order->axes[i]] = i;
    return inverse;
}

ak_cpu_view ak_view_of(ak_buffer *buffer, const anekit_type *type, const ak_order *order)
{
    ak_cpu_view view = {.buffer = buffer, .type = *type};
    int64_t stride = 1;
    for (int i = type->rank; i-- > 0;) {
        int axis = order ? order->axes[i] : i;
        view.strides[axis] = stride;
        stride *= type->dims[axis];
    }
    return view;
}

static bool same_strides(const ak_cpu_view *a, const ak_cpu_view *b)
{
    for (int i = 0; i < a->type.rank; i++)
        if (a->type.dims[i] > 1 && a->strides[i] != b->strides[i])
            return false;
    return true;
}

bool ak_view_is_dense(const ak_cpu_view *view, const ak_order *order)
{
    ak_cpu_view dense = ak_view_of(view->buffer, &view->type, order);
    return ak_view_count(view) == 0 || same_strides(view, &dense);
}

bool ak_view_is_whole(const ak_cpu_view *view, const ak_order *order)
{
    return view->offset == 0 && ak_view_is_dense(view, order) &&
           anekit_type_bytes(&view->type) == view->buffer->size_bytes;
}

bool ak_view_equal(const ak_cpu_view *a, const ak_cpu_view *b)
{
    return a->buffer == b->buffer && a->offset == b->offset && ak_type_equal(&a->type, &b->type) &&
           same_strides(a, b);
}

ak_order ak_view_order(const ak_cpu_view *view)
{
    int places[ANEKIT_MAX_RANK];
    int sorted[ANEKIT_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < view->type.rank; axis++) {
        if (view->type.dims[axis] <= 1 || view->strides[axis] == 0)
            continue;
        int at = count;
        for (; at > 0 && llabs(view->strides[sorted[at - 1]]) < llabs(view->strides[axis]); at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = axis;
        places[count++] = axis;
    }
    ak_order order = ak_order_natural();
    for (int i = 0; i < count; i++)
        order.axes[places[i]] = sorted[i];
    return order;
}

ak_cpu_view ak_view_permute(const ak_cpu_view *view, const ak_order *order)
{
    ak_cpu_view out = *view;
    for (int i = 0; i < view->type.rank; i++) {
        out.type.dims[i] = view->type.dims[order->axes[i]];
        out.strides[i] = view->strides[order->axes[i]];
    }
    return out;
}

ak_cpu_view ak_view_swap(const ak_cpu_view *view, int first, int second)
{
    ak_order order = ak_order_natural();
    order.axes[first] = second;
    order.axes[second] = first;
    return ak_view_permute(view, &order);
}

ak_cpu_view ak_view_transposed(const ak_cpu_view *view)
{
    return ak_view_swap(view, view->type.rank - 2, view->type.rank - 1);
}

ak_cpu_view ak_view_slice(const ak_cpu_view *view, int axis, int64_t begin, int64_t count,
                          int64_t step)
{
    ak_cpu_view out = *view;
    if (count > 0)
        out.offset += begin * view->strides[axis];
    if (count > 1)
        out.strides[axis] *= step;
    out.type.dims[axis] = count;
    return out;
}

ak_cpu_view ak_view_repeat(const ak_cpu_view *view, const anekit_type *shape)
{
    ak_cpu_view out = {.buffer = view->buffer, .offset = view->offset, .type = *shape};
    out.type.dtype = view->type.dtype;
    for (int to = shape->rank, from = view->type.rank; to-- > 0 && from-- > 0;)
        out.strides[to] = view->type.dims[from] == 1 ? 0 : view->strides[from];
    return out;
}

ak_cpu_view ak_view_along(const ak_cpu_view *vector, const anekit_type *shape, int axis)
{
    ak_cpu_view flat = ak_view_coalesce(vector);
    ak_cpu_view out = {.buffer = flat.buffer, .offset = flat.offset, .type = *shape};
    out.type.dtype = flat.type.dtype;
    if (flat.type.dims[0] > 1)
        out.strides[axis] = flat.strides[0];
    return out;
}

ak_cpu_view ak_view_coalesce(const ak_cpu_view *view)
{
    ak_cpu_view out = {.buffer = view->buffer, .offset = view->offset, .type = {view->type.dtype}};
    int rank = 0;
    for (int i = 0; i < view->type.rank; i++) {
        int64_t dim = view->type.dims[i];
        if (dim == 1)
            continue;
        if (rank > 0 && out.strides[rank - 1] == view->strides[i] * dim)
            out.type.dims[rank - 1] *= dim;
        else
            out.type.dims[rank++] = dim;
        out.strides[rank - 1] = view->strides[i];
    }
    if (rank == 0)
        out.type.dims[0] = out.strides[0] = rank = 1;
    out.type.rank = rank;
    return out;
}

bool ak_view_reshape(const ak_cpu_view *view, const anekit_type *shape, ak_cpu_view *out)
{
    ak_cpu_view from = ak_view_coalesce(view);
    ak_cpu_view to = ak_view_of(view->buffer, shape, NULL);
    to.type.dtype = view->type.dtype;
    to.offset = view->offset;
    /* Each new axis must split one of the old ones, since no two of those can merge. */
    int source = from.type.rank - 1;
    int64_t taken = 1;
    for (int axis = ak_view_count(view) ? shape->rank : 0; axis-- > 0;) {
        if (taken == from.type.dims[source] && source > 0) {
            source--;
            taken = 1;
        }
        to.strides[axis] = from.strides[source] * taken;
        taken *= shape->dims[axis];
        if (from.type.dims[source] % taken != 0)
            return false;
    }
    *out = to;
    return true;
}
