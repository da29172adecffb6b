/* non_maximum_suppression. */
#include "ops/operands.h"
#include "ops/registry.h"

#include <math.h>
#include <stdlib.h>

enum {
    BOXES,
    SCORES,
    IOU_THRESHOLD,
    MAX_BOXES,
    PER_CLASS_SUPPRESSION,
    SCORE_THRESHOLD
};

/* Boxes run along axis 1 up to ios16, and along axis 2 from ios17. */
static int box_axis(const ak_call *call)
{
    return call->def->since >= 17 ? 2 : 1;
}

static anekit_status suppression_infer(ak_call *call)
{
    int axis = box_axis(call);
    int64_t most;
    AK_TRY(ak_require_rank(call, SCORES, 3, 3));
    anekit_type scores = call->args[SCORES]->type, boxes = scores;
    if (scores.dims[3 - axis] == 0)
        return ak_call_invalid(call, "scores has shape %s, but needs at least one class",
                               ak_shape_text(&scores).text);
    boxes.dims[3 - axis] = 4;
    boxes.dtype = call->args[BOXES]->type.dtype;
    AK_TRY(ak_require_shape(call, BOXES, &boxes));
    AK_TRY(ak_require_positive(call, MAX_BOXES, &most));
    AK_TRY(ak_call_set_result_count(call, axis == 1 ? 4 : 3));
    boxes.dims[axis] = scores.dims[axis] = most;
    call->results[0].type = boxes;
    call->results[1].type = scores;
    call->results[2].type = (anekit_type){ANEKIT_INT32, 2, {scores.dims[0], most}};
    if (axis == 1)
        call->results[3].type = (anekit_type){ANEKIT_INT32, 1, {scores.dims[0]}};
    return ANEKIT_OK;
}

/* Where a box's coordinate or class score lies in one of the rank-3 tensors. */
static size_t field_index(const ak_tensor *tensor, int axis, int64_t image, int64_t box,
                          int64_t field)
{
    const int64_t *dims = tensor->type.dims;
    return (size_t)((image * dims[1] + (axis == 1 ? box : field)) * dims[2] +
                    (axis == 1 ? field : box));
}

typedef struct candidate {
    int64_t index, best_class;
    double score;
    double centre[2], size[2];
} candidate;

static candidate load_candidate(const ak_call *call, int64_t image, int64_t box)
{
    const ak_tensor *boxes = call->args[BOXES], *scores = call->args[SCORES];
    int axis = box_axis(call);
    candidate c = {.index = box, .score = -INFINITY};
    for (int64_t k = 0; k < scores->type.dims[3 - axis]; k++) {
        double score = ak_get(scores, field_index(scores, axis, image, box, k));
        if (score > c.score) {
            c.score = score;
            c.best_class = k;
        }
    }
    for (int i = 0; i < 2; i++) {
        c.centre[i] = ak_get(boxes, field_index(boxes, axis, image, box, i));
        c.size[i] = fabs(ak_get(boxes, field_index(boxes, axis, image, box, 2 + i)));
    }
    return c;
}

static int by_falling_score(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static double intersection_over_union(const candidate *a, const candidate *b)
{
    double shared = 1;
    for (int i = 0; i < 2; i++) {
        double low = fmax(a->centre[i] - a->size[i] / 2, b->centre[i] - b->size[i] / 2);
        double high = fmin(a->centre[i] + a->size[i] / 2, b->centre[i] + b->size[i] / 2);
        if (!(high > low))
            return 0;
        shared *= high - low;
    }
    return shared / (a->size[0] * a->size[1] + b->size[0] * b->size[1] - shared);
}

/* Moves the survivors to the front, best first, and counts them. The best box stays whatever its
 * score: coremltools' tests expect that of Core ML. */
static int64_t suppress(const ak_call *call, candidate *boxes, int64_t count)
{
    double overlap = ak_call_float(call, IOU_THRESHOLD);
    double least = call->args[SCORE_THRESHOLD] ? ak_call_float(call, SCORE_THRESHOLD) : -INFINITY;
    bool is_per_class = ak_call_bool(call, PER_CLASS_SUPPRESSION);
    int64_t most = ak_call_int(call, MAX_BOXES), kept = AK_MIN(count, 1);
    qsort(boxes, (size_t)count, sizeof *boxes, by_falling_score);
    for (int64_t i = 1; i < count && kept < most && boxes[i].score >= least; i++) {
        bool survives = true;
        for (int64_t j = 0; j < kept && survives; j++) {
            if (!is_per_class || boxes[i].best_class == boxes[j].best_class)
                survives = !(intersection_over_union(&boxes[i], &boxes[j]) > overlap);
        }
        if (survives)
            boxes[kept++] = boxes[i];
    }
    return kept;
}

/* Fills one place of the results with a box, or with zeros for box -1. */
static void write_box(ak_call *call, int64_t image, int64_t place, int64_t box)
{
    int axis = box_axis(call);
    for (int param = BOXES; param <= SCORES; param++) {
        const ak_tensor *from = call->args[param];
        ak_tensor *to = &call->results[param];
        for (int64_t field = 0; field < from->type.dims[3 - axis]; field++)
            ak_set(to, field_index(to, axis, image, place, field),
                   box < 0 ? 0 : ak_get(from, field_index(from, axis, image, box, field)));
    }
    ak_set_int(&call->results[2], (size_t)(image * call->results[2].type.dims[1] + place), box);
}

static anekit_status suppression_eval(ak_call *call)
{
    const anekit_type *shape = &call->args[BOXES]->type;
    int64_t count = shape->dims[box_axis(call)], most = ak_call_int(call, MAX_BOXES);
    candidate *boxes = ak_call_scratch(call, (size_t)count, sizeof *boxes);
    if (!boxes)
        return ANEKIT_ERROR_MEMORY;
    for (int64_t image = 0; image < shape->dims[0]; image++) {
        for (int64_t box = 0; box < count; box++)
            boxes[box] = load_candidate(call, image, box);
        int64_t kept = suppress(call, boxes, count);
        for (int64_t place = 0; place < most; place++)
            write_box(call, image, place, place < kept ? boxes[place].index : -1);
        if (call->result_count > 3)
            ak_set_int(&call->results[3], (size_t)image, kept);
    }
    return ANEKIT_OK;
}

/* clang-format off */
#define SUPPRESSION_PARAMS \
    {"boxes", AK_FLOATS, AK_SAME}, \
    {"scores", AK_FLOATS, AK_SAME}, \
    {"iou_threshold", AK_FLOATS, AK_SAME | AK_SETTING}, \
    {"max_boxes", AK_INT32, AK_SETTING}, \
    {"per_class_suppression", AK_BOOL, AK_SETTING, "false"}
/* clang-format on */

static const ak_param suppression_params[] = {
    SUPPRESSION_PARAMS,
    {"score_threshold", AK_FLOATS, AK_SAME | AK_SETTING},
    {0},
};
static const ak_param suppression_params_17[] = {SUPPRESSION_PARAMS, {0}};

const ak_op_def ak_ops_suppression[] = {
    {"non_maximum_suppression", 0, AK_CLASS_OTHER, suppression_params, suppression_infer,
     suppression_eval},
    {"non_maximum_suppression", 17, AK_CLASS_OTHER, suppression_params_17, suppression_infer,
     suppression_eval},
    {0},
};
