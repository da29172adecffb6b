/* Strided views of dense tensors, and the one loop that walks several of them together. */
#ifndef AK_OPS_WALK_H
#define AK_OPS_WALK_H

#include "ir/tensor.h"

#define AK_WALK_VIEWS 4

/* Maps an index to the element offset + sum(index[axis] * strides[axis]). */
typedef struct ak_view {
    int64_t offset;
    int64_t strides[ANEKIT_MAX_RANK];
} ak_view;

ak_view ak_view_dense(const anekit_type *type);
/* `operand` as seen from `shape`, to which it broadcasts. */
ak_view ak_view_broadcast(const anekit_type *operand, const anekit_type *shape);
/* Axis i of the view, and of *shape, is axis order[i] of `type`. */
ak_view ak_view_permuted(const anekit_type *type, const int *order, anekit_type *shape);

/* Visits a shape in row-major order, a run at a time. Axes of size 1 are dropped and neighbours
 * that every view holds together are merged, so runs are as long as they can be:
 *
 *     for (bool more = ak_walk_begin(&w, shape, views, 2); more; more = ak_walk_next(&w))
 *         for (int64_t i = 0; i < w.length; i++)
 *             to[ak_walk_at(&w, 0, i)] = from[ak_walk_at(&w, 1, i)];
 */
typedef struct ak_walk {
    int64_t length;               /* of every run */
    int64_t start[AK_WALK_VIEWS]; /* of this run, in each view */
    int64_t step[AK_WALK_VIEWS];  /* within a run */

    /* The merged axes outside the run, outermost first. */
    int rank;
    int view_count;
    int64_t dims[ANEKIT_MAX_RANK];
    int64_t index[ANEKIT_MAX_RANK];
    int64_t strides[AK_WALK_VIEWS][ANEKIT_MAX_RANK];
} ak_walk;

/* False if the shape is empty. */
bool ak_walk_begin(ak_walk *walk, const anekit_type *shape, const ak_view *views, int view_count);
bool ak_walk_next(ak_walk *walk);

static inline size_t ak_walk_at(const ak_walk *walk, int view, int64_t i)
{
    return (size_t)(walk->start[view] + i * walk->step[view]);
}

/* Copies the elements of `shape`, converting if the dtypes differ. A NULL view is dense. */
void ak_copy_view(ak_tensor *to, const ak_view *to_view, const ak_tensor *from,
                  const ak_view *from_view, const anekit_type *shape);
void ak_fill(ak_tensor *to, size_t index, size_t count, double value);

/* A tensor seen as [outer, length, inner] around one axis: outer * inner lanes of `length`. */
typedef struct ak_lanes {
    size_t outer, length, inner;
} ak_lanes;

ak_lanes ak_lanes_of(const anekit_type *type, int axis);

static inline size_t ak_lane_at(const ak_lanes *lanes, size_t lane, size_t position)
{
    return (lane / lanes->inner * lanes->length + position) * lanes->inner + lane % lanes->inner;
}

#endif
