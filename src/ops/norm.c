/* Normalizations. */
#include "ops/norm.h"

#include "ops/operands.h"
#include "ops/registry.h"

#include <math.h>

enum {
    X
};
enum {
    LRN_SIZE = 1,
    LRN_ALPHA,
    LRN_BETA,
    LRN_K
};

#define CHANNEL_AXIS (1U << 1)

typedef enum norm_kind {
    BATCH,
    INSTANCE,
    LAYER,
    L2
} norm_kind;
static const norm_kind kinds[] = {BATCH, INSTANCE, LAYER, L2};

/* A bit for each axis from `begin` on. */
static uint32_t axes_from(int begin, int rank)
{
    return (1U << rank) - (1U << begin);
}

static anekit_status resolve_axes(const ak_call *call, norm_kind kind, ak_norm *norm)
{
    static const int least_ranks[] = {[BATCH] = 2, [INSTANCE] = 3, [LAYER] = 1, [L2] = 3};
    AK_TRY(ak_require_rank(call, X, least_ranks[kind], ANEKIT_MAX_RANK));
    int rank = call->args[X]->type.rank;
    if (kind == LAYER)
        AK_TRY(ak_call_axes(call, ak_param_index(call->def, "axes"), rank, axes_from(0, rank),
                            &norm->axes));
    else if (kind != BATCH)
        norm->axes = axes_from(kind == L2 ? rank - 3 : 2, rank);
    if (kind == LAYER && norm->axes == 0)
        return ak_call_invalid(call, "axes is empty, but must name at least one axis");
    norm->affine_axes = kind == BATCH || kind == INSTANCE ? CHANNEL_AXIS : norm->axes;
    return ANEKIT_OK;
}

/* Finds a parameter that this norm may lack, and checks its shape. */
static anekit_status find_vector(const ak_call *call, const char *name, const anekit_type *shape,
                                 const ak_tensor **out)
{
    int param = ak_param_index(call->def, name);
    if (param < 0)
        return ANEKIT_OK;
    *out = call->args[param];
    return ak_require_shape_if_given(call, param, shape);
}

anekit_status ak_norm_geometry(const ak_call *call, ak_norm *norm)
{
    norm_kind kind = *(const norm_kind *)call->def->variant;
    const anekit_type *x = &call->args[X]->type;
    *norm = (ak_norm){.is_l2 = kind == L2,
                      .epsilon = ak_call_float(call, ak_param_index(call->def, "epsilon"))};
    AK_TRY(resolve_axes(call, kind, norm));
    anekit_type affine = {x->dtype};
    for (int axis = 0; axis < x->rank; axis++) {
        if (norm->affine_axes >> axis & 1U)
            affine.dims[affine.rank++] = x->dims[axis];
    }
    AK_TRY(find_vector(call, "gamma", &affine, &norm->gamma));
    AK_TRY(find_vector(call, "beta", &affine, &norm->beta));
    AK_TRY(find_vector(call, "mean", &affine, &norm->mean));
    AK_TRY(find_vector(call, "variance", &affine, &norm->variance));

    uint32_t middle = kind == BATCH ? CHANNEL_AXIS : norm->axes;
    int begin = __builtin_ctz(middle), end = begin + __builtin_popcount(middle);
    norm->is_adjacent = middle == axes_from(begin, end);
    if (norm->is_adjacent) {
        norm->outer = ak_dims_product(x, 0, begin);
        norm->size = ak_dims_product(x, begin, end);
        norm->inner = ak_dims_product(x, end, x->rank);
    }
    return ANEKIT_OK;
}

static anekit_status norm_infer(ak_call *call)
{
    ak_norm norm;
    AK_TRY(ak_norm_geometry(call, &norm));
    call->results[0].type = call->args[X]->type;
    return ANEKIT_OK;
}

/* Subtracts each group's mean from x and leaves its variance in `spread`, which starts as zeros. */
static void centre(const ak_norm *norm, ak_block_cursor *groups, size_t group_count, double *x,
                   size_t count, double *mean, double *spread)
{
    double size = (double)count / (double)group_count;
    if (norm->mean) {
        ak_read_doubles(norm->mean, 0, group_count, mean);
    } else if (!norm->is_l2) {
        for (size_t i = 0; i < count; i++)
            mean[ak_block_cursor_next(groups)] += x[i];
        for (size_t g = 0; g < group_count; g++)
            mean[g] /= size;
    }
    for (size_t i = 0; i < count; i++) {
        size_t g = ak_block_cursor_next(groups);
        x[i] -= mean[g];
        spread[g] += x[i] * x[i];
    }
    if (norm->variance) {
        ak_read_doubles(norm->variance, 0, group_count, spread);
    } else if (!norm->is_l2) {
        for (size_t g = 0; g < group_count; g++)
            spread[g] /= size;
    }
}

static anekit_status norm_eval(ak_call *call)
{
    ak_norm norm;
    AK_TRY(ak_norm_geometry(call, &norm));
    const anekit_type *shape = &call->args[X]->type;
    uint32_t group_axes = norm.mean ? CHANNEL_AXIS : ~norm.axes;
    size_t count = ak_count(call->args[X]), group_count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        group_count *= group_axes >> axis & 1U ? (size_t)shape->dims[axis] : 1;
    double *x = ak_call_doubles(call, call->args[X]);
    double *mean = ak_call_scratch(call, group_count, sizeof(double));
    double *spread = ak_call_scratch(call, group_count, sizeof(double));
    const double *gamma = norm.gamma ? ak_call_doubles(call, norm.gamma) : NULL;
    const double *beta = norm.beta ? ak_call_doubles(call, norm.beta) : NULL;
    if (!x || !mean || !spread || (norm.gamma && !gamma) || (norm.beta && !beta))
        return ANEKIT_ERROR_MEMORY;

    ak_block_cursor groups, affine;
    ak_block_cursor_start_axes(&groups, shape, group_axes);
    ak_block_cursor_start_axes(&affine, shape, norm.affine_axes);
    centre(&norm, &groups, group_count, x, count, mean, spread);
    for (size_t g = 0; g < group_count; g++)
        spread[g] = sqrt(spread[g] + norm.epsilon);
    for (size_t i = 0; i < count; i++) {
        size_t a = ak_block_cursor_next(&affine);
        x[i] /= spread[ak_block_cursor_next(&groups)];
        x[i] = x[i] * (gamma ? gamma[a] : 1) + (beta ? beta[a] : 0);
    }
    ak_write_doubles(&call->results[0], 0, count, x);
    return ANEKIT_OK;
}

static double norm_flops(const ak_call *call)
{
    static const double per_element[] = {[BATCH] = 2, [INSTANCE] = 7, [LAYER] = 7, [L2] = 3};
    const anekit_type *x = &call->args[X]->type;
    return per_element[*(const norm_kind *)call->def->variant] * ak_nominal_count(x, 0, x->rank);
}

static anekit_status lrn_infer(ak_call *call)
{
    int64_t size;
    AK_TRY(ak_require_rank(call, X, 3, ANEKIT_MAX_RANK));
    call->results[0].type = call->args[X]->type;
    return ak_require_positive(call, LRN_SIZE, &size);
}

static anekit_status lrn_eval(ak_call *call)
{
    const anekit_type *shape = &call->args[X]->type;
    const double *x = ak_call_doubles(call, call->args[X]);
    if (!x)
        return ANEKIT_ERROR_MEMORY;
    int64_t size = ak_call_int(call, LRN_SIZE), channels = shape->dims[1];
    int64_t plane = ak_dims_product(shape, 2, shape->rank);
    double alpha = ak_call_float(call, LRN_ALPHA) / (double)size;
    double beta = ak_call_float(call, LRN_BETA), k = ak_call_float(call, LRN_K);
    for (int64_t p = 0; p < shape->dims[0] * channels; p++) {
        /* An even window reaches further back than forward, as in PyTorch, which coremltools
         * maps to this op unchanged. */
        int64_t back = AK_MIN(size / 2, p % channels);
        int64_t forward = AK_MIN((size - 1) / 2, channels - 1 - p % channels);
        for (int64_t i = p * plane; i < (p + 1) * plane; i++) {
            double sum = 0;
            for (int64_t c = -back; c <= forward; c++)
                sum += x[i + c * plane] * x[i + c * plane];
            ak_set(&call->results[0], (size_t)i, x[i] / pow(k + alpha * sum, beta));
        }
    }
    return ANEKIT_OK;
}

static double lrn_flops(const ak_call *call)
{
    const anekit_type *x = &call->args[X]->type;
    return (2 * ak_call_float(call, LRN_SIZE) + 4) * ak_nominal_count(x, 0, x->rank);
}

/* Until ios17, x has the dtype of the other parameters: `x_flags` is AK_SAME. */
/* clang-format off */
#define AFFINE_PARAMS \
    {"gamma", AK_FLOATS, AK_SAME | AK_CONST | AK_OPTIONAL}, \
    {"beta", AK_FLOATS, AK_SAME | AK_CONST | AK_OPTIONAL}, \
    {"epsilon", AK_FLOATS, AK_SAME | AK_SETTING, "1e-5"}
#define BATCH_PARAMS(x_flags) { \
    {"x", AK_FLOATS, (x_flags)}, \
    {"mean", AK_FLOATS, AK_SAME | AK_CONST}, \
    {"variance", AK_FLOATS, AK_SAME | AK_CONST}, \
    AFFINE_PARAMS, {0}}
#define INSTANCE_PARAMS(x_flags) {{"x", AK_FLOATS, (x_flags)}, AFFINE_PARAMS, {0}}
#define LAYER_PARAMS(x_flags) { \
    {"x", AK_FLOATS, (x_flags)}, \
    {"axes", AK_INT32, AK_KNOWN | AK_OPTIONAL}, \
    AFFINE_PARAMS, {0}}
#define L2_PARAMS(x_flags) { \
    {"x", AK_FLOATS, (x_flags)}, \
    {"epsilon", AK_FLOATS, AK_SAME | AK_SETTING, "1e-6"}, {0}}
#define LRN_PARAMS(x_flags) { \
    {"x", AK_FLOATS, (x_flags)}, \
    {"size", AK_INT32, AK_SETTING}, \
    {"alpha", AK_FLOATS, AK_SAME | AK_SETTING, "1e-4"}, \
    {"beta", AK_FLOATS, AK_SAME | AK_SETTING, "0.75"}, \
    {"k", AK_FLOATS, AK_SAME | AK_SETTING, "1"}, {0}}
/* clang-format on */

static const ak_param batch_params[] = BATCH_PARAMS(AK_SAME);
static const ak_param batch_params_17[] = BATCH_PARAMS(0);
static const ak_param instance_params[] = INSTANCE_PARAMS(AK_SAME);
static const ak_param instance_params_17[] = INSTANCE_PARAMS(0);
static const ak_param layer_params[] = LAYER_PARAMS(AK_SAME);
static const ak_param layer_params_17[] = LAYER_PARAMS(0);
static const ak_param l2_params[] = L2_PARAMS(AK_SAME);
static const ak_param l2_params_17[] = L2_PARAMS(0);
static const ak_param lrn_params[] = LRN_PARAMS(AK_SAME);
static const ak_param lrn_params_17[] = LRN_PARAMS(0);

#define NORM(kind) norm_infer, norm_eval, .flops = norm_flops, .variant = &kinds[kind]

const ak_op_def ak_ops_norm[] = {
    {"batch_norm", 0, AK_CLASS_OTHER, batch_params, NORM(BATCH), .grad = ak_grad_batch_norm},
    {"batch_norm", 17, AK_CLASS_OTHER, batch_params_17, NORM(BATCH), .grad = ak_grad_batch_norm},
    {"instance_norm", 0, AK_CLASS_OTHER, instance_params, NORM(INSTANCE), .grad = ak_grad_norm},
    {"instance_norm", 17, AK_CLASS_OTHER, instance_params_17, NORM(INSTANCE), .grad = ak_grad_norm},
    {"layer_norm", 0, AK_CLASS_OTHER, layer_params, NORM(LAYER), .grad = ak_grad_norm},
    {"layer_norm", 17, AK_CLASS_OTHER, layer_params_17, NORM(LAYER), .grad = ak_grad_norm},
    {"l2_norm", 0, AK_CLASS_OTHER, l2_params, NORM(L2), .grad = ak_grad_norm},
    {"l2_norm", 17, AK_CLASS_OTHER, l2_params_17, NORM(L2), .grad = ak_grad_norm},
    {"local_response_norm", 0, AK_CLASS_OTHER, lrn_params, lrn_infer, lrn_eval, .flops = lrn_flops},
    {"local_response_norm", 17, AK_CLASS_OTHER, lrn_params_17, lrn_infer, lrn_eval,
     .flops = lrn_flops},
    {0},
};
