#include "ops/walk.h"

#include "base/common.h"

ak_view ak_view_dense(const anekit_type *type)
{
    ak_view view = {0};
    ak_type_strides(type, view.strides);
    return view;
}

ak_view ak_view_broadcast(const anekit_type *operand, const anekit_type *shape)
{
    ak_view dense = ak_view_dense(operand);
    ak_view view = {0};
    for (int axis = 0; axis < operand->rank; axis++)
        if (operand->dims[axis] != 1)
            view.strides[axis + shape->rank - operand->rank] = dense.strides[axis];
    return view;
}

ak_view ak_view_permuted(const anekit_type *type, const int *order, anekit_type *shape)
{
    ak_view dense = ak_view_dense(type);
    ak_view view = {0};
    *shape = *type;
    for (int axis = 0; axis < type->rank; axis++) {
        shape->dims[axis] = type->dims[order[axis]];
        view.strides[axis] = dense.strides[order[axis]];
    }
    return view;
}

/* Whether `axis` carries on the walk's last axis in every view. */
static bool continues(const ak_walk *walk, const ak_view *views, int axis, int64_t size)
{
    if (walk->rank == 0)
        return false;
    for (int v = 0; v < walk->view_count; v++)
        if (walk->strides[v][walk->rank - 1] != views[v].strides[axis] * size)
            return false;
    return true;
}

bool ak_walk_begin(ak_walk *walk, const anekit_type *shape, const ak_view *views, int view_count)
{
    *walk = (ak_walk){.length = 1, .view_count = view_count};
    if (anekit_type_count(shape) == 0)
        return false;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        if (size == 1)
            continue;
        if (continues(walk, views, axis, size))
            walk->dims[walk->rank - 1] *= size;
        else
            walk->dims[walk->rank++] = size;
        for (int v = 0; v < view_count; v++)
            walk->strides[v][walk->rank - 1] = views[v].strides[axis];
    }
    if (walk->rank > 0)
        walk->length = walk->dims[--walk->rank];
    for (int v = 0; v < view_count; v++) {
        walk->start[v] = views[v].offset;
        walk->step[v] = walk->strides[v][walk->rank];
    }
    return true;
}

bool ak_walk_next(ak_walk *walk)
{
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        bool wraps = walk->index[axis] + 1 == walk->dims[axis];
        int64_t move = wraps ? -walk->index[axis] : 1;
        walk->index[axis] += move;
        for (int v = 0; v < walk->view_count; v++)
            walk->start[v] += move * walk->strides[v][axis];
        if (!wraps)
            return true;
    }
    return false;
}

static inline void copy_spaced(char *to, const char *from, const ak_walk *walk, size_t size_bytes)
{
    for (int64_t i = 0; i < walk->length; i++)
        memcpy(to + ak_walk_at(walk, 0, i) * size_bytes, from + ak_walk_at(walk, 1, i) * size_bytes,
               size_bytes);
}

void ak_copy_view(ak_tensor *to, const ak_view *to_view, const ak_tensor *from,
                  const ak_view *from_view, const anekit_type *shape)
{
    ak_view dense = ak_view_dense(shape);
    ak_view views[] = {to_view ? *to_view : dense, from_view ? *from_view : dense};
    size_t bits = to->type.dtype == from->type.dtype ? anekit_dtype_bits(to->type.dtype) : 0;
    ak_walk walk;
    for (bool more = ak_walk_begin(&walk, shape, views, 2); more; more = ak_walk_next(&walk)) {
        if (walk.step[0] == 1 && walk.step[1] == 1)
            ak_copy_elements(to, (size_t)walk.start[0], from, (size_t)walk.start[1],
                             (size_t)walk.length);
        else if (bits == 16)
            copy_spaced(to->data, from->data, &walk, 2);
        else if (bits == 32)
            copy_spaced(to->data, from->data, &walk, 4);
        else
            for (int64_t i = 0; i < walk.length; i++)
                ak_copy_elements(to, ak_walk_at(&walk, 0, i), from, ak_walk_at(&walk, 1, i), 1);
    }
}

void ak_fill(ak_tensor *to, size_t index, size_t count, double value)
{
    if (count == 0)
        return;
    ak_set(to, index, value);
    for (size_t done = 1; done < count; done *= 2)
        ak_copy_elements(to, index + done, to, index, AK_MIN(done, count - done));
}

ak_lanes ak_lanes_of(const anekit_type *type, int axis)
{
    return (ak_lanes){(size_t)ak_dims_product(type, 0, axis), (size_t)type->dims[axis],
                      (size_t)ak_dims_product(type, axis + 1, type->rank)};
}
