/* Resizing, upsampling and cropping by whole pixels. */
#include "ops/operands.h"
#include "ops/registry.h"
#include "ops/sampling.h"

#include <math.h>

enum {
    X,
    HEIGHT,
    WIDTH
};
enum {
    SAMPLING_MODE = WIDTH + 1
};
enum {
    ALIGN_CORNERS = WIDTH + 1,
    HALF_PIXEL_CENTERS
};
enum {
    SHAPE = X + 1,
    RESIZED_DIMS,
    RESIZE_SAMPLING_MODE,
    INTERPOLATION_MODE
};

typedef enum resize_kind {
    NEAREST,
    BILINEAR,
    UPSAMPLE_BILINEAR,
    GENERAL
} resize_kind;
static const resize_kind kinds[] = {NEAREST, BILINEAR, UPSAMPLE_BILINEAR, GENERAL};

anekit_status ak_call_sampling(const ak_call *call, int param, ak_sampling *out)
{
    static const char *const names[] = {"DEFAULT",        "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS",
                                        "OFFSET_CORNERS", "UNALIGN_CORNERS",      NULL};
    int choice;
    AK_TRY(ak_call_choice(call, param, names, &choice));
    *out = (ak_sampling)choice;
    return ANEKIT_OK;
}

/* Each divides last, so that a sample that falls on a pixel does so exactly. */
double ak_sample_position(ak_sampling sampling, double extent, int64_t index, int64_t count)
{
    double i = (double)index, n = (double)count, pixels = extent + 1;
    switch (sampling) {
    case AK_SAMPLING_STRICT_ALIGN_CORNERS:
        return count == 1 ? 0 : i * extent / (n - 1);
    case AK_SAMPLING_ALIGN_CORNERS:
        return count == 1 ? extent / 2 : i * extent / (n - 1);
    case AK_SAMPLING_OFFSET_CORNERS:
        return (i + 0.5) * fmax(1, extent) / n;
    case AK_SAMPLING_UNALIGN_CORNERS:
        return (i + 0.5) * pixels / n - 0.5;
    case AK_SAMPLING_DEFAULT:
        break;
    }
    return i * pixels / n;
}

ak_resize_tap ak_resize_tap_at(const ak_resize *resize, int64_t in_size, int64_t out_size,
                               int64_t index)
{
    double last = (double)(in_size - 1);
    double position = ak_sample_position(resize->sampling, last, index, out_size);
    /* DEFAULT measures from a pixel's edge and the other modes from its centre. */
    if (resize->is_nearest)
        position = floor(position + (resize->sampling == AK_SAMPLING_DEFAULT ? 0 : 0.5));
    position = fmin(fmax(position, 0), last);
    int64_t low = (int64_t)position;
    return (ak_resize_tap){low, AK_MIN(low + 1, in_size - 1), position - (double)low};
}

static anekit_status upsample_sampling(const ak_call *call, ak_sampling *out)
{
    bool aligns = ak_call_bool(call, ALIGN_CORNERS);
    bool is_centred =
        call->args[HALF_PIXEL_CENTERS] ? ak_call_bool(call, HALF_PIXEL_CENTERS) : !aligns;
    if (aligns && is_centred)
        return ak_call_invalid(call, "align_corners and half_pixel_centers cannot both be true");
    if (aligns)
        *out = AK_SAMPLING_STRICT_ALIGN_CORNERS;
    else
        *out = is_centred ? AK_SAMPLING_UNALIGN_CORNERS : AK_SAMPLING_DEFAULT;
    return ANEKIT_OK;
}

static anekit_status general_geometry(const ak_call *call, ak_resize *resize)
{
    static const char *const modes[] = {"LINEAR", "NEAREST_NEIGHBOR", NULL};
    AK_TRY(ak_require_rank(call, SHAPE, 1, 1));
    int64_t count = ak_call_int(call, RESIZED_DIMS), sizes = call->args[SHAPE]->type.dims[0];
    int rank = call->args[X]->type.rank, mode;
    if (count > ak_known_dim(sizes, rank) || sizes > rank)
        return ak_call_invalid(call,
                               "resized_dims (%" PRId64 "), the length of shape (%" PRId64
                               ") and the rank of x (%d) must each be at most the next",
                               count, sizes, rank);
    AK_TRY(ak_call_choice(call, INTERPOLATION_MODE, modes, &mode));
    resize->axis_count = (int)count;
    resize->is_nearest = mode == 1;
    return ak_call_sampling(call, RESIZE_SAMPLING_MODE, &resize->sampling);
}

anekit_status ak_resize_geometry(const ak_call *call, ak_resize *resize)
{
    resize_kind kind = *(const resize_kind *)call->def->variant;
    *resize = (ak_resize){.axis_count = 2, .is_nearest = kind == NEAREST};
    if (kind == GENERAL)
        return general_geometry(call, resize);
    AK_TRY(ak_require_rank(call, X, 3, ANEKIT_MAX_RANK));
    if (kind == BILINEAR)
        return ak_call_sampling(call, SAMPLING_MODE, &resize->sampling);
    return kind == UPSAMPLE_BILINEAR ? upsample_sampling(call, &resize->sampling) : ANEKIT_OK;
}

/* Leaves the result with x's type, for the caller to resize. */
static anekit_status start_infer(ak_call *call, ak_resize *resize)
{
    AK_TRY(ak_resize_geometry(call, resize));
    const anekit_type *x = &call->args[X]->type;
    for (int axis = x->rank - resize->axis_count; axis < x->rank; axis++) {
        if (x->dims[axis] == 0)
            return ak_call_invalid(call, "x has shape %s, but an empty axis cannot be resized",
                                   ak_shape_text(x).text);
    }
    call->results[0].type = *x;
    return ANEKIT_OK;
}

static anekit_status target_infer(ak_call *call)
{
    ak_resize resize;
    AK_TRY(start_infer(call, &resize));
    anekit_type *type = &call->results[0].type;
    AK_TRY(ak_require_positive(call, HEIGHT, &type->dims[type->rank - 2]));
    return ak_require_positive(call, WIDTH, &type->dims[type->rank - 1]);
}

static anekit_status scale_axis(const ak_call *call, int param, int64_t *size)
{
    double factor = ak_call_float(call, param);
    bool is_known = *size != ANEKIT_DIM_UNKNOWN;
    double scaled = is_known ? factor * (double)*size : 1;
    /* In fp32, as coremltools multiplies: 0.7 is stored a little short, yet makes 7 pixels of 10.
     */
    scaled = factor == floor(factor) ? scaled : floor((double)(float)scaled);
    if (!(factor > 0 && scaled >= 1 && scaled <= (double)ANEKIT_MAX_TENSOR_BYTES))
        return ak_call_invalid(call, "%s is %g, which leaves no pixel or too many",
                               call->def->params[param].name, factor);
    if (is_known)
        *size = (int64_t)scaled;
    return ANEKIT_OK;
}

static anekit_status upsample_infer(ak_call *call)
{
    ak_resize resize;
    AK_TRY(start_infer(call, &resize));
    anekit_type *type = &call->results[0].type;
    AK_TRY(scale_axis(call, HEIGHT, &type->dims[type->rank - 2]));
    return scale_axis(call, WIDTH, &type->dims[type->rank - 1]);
}

static anekit_status general_infer(ak_call *call)
{
    ak_resize resize;
    AK_TRY(start_infer(call, &resize));
    anekit_type *type = &call->results[0].type;
    AK_TRY(ak_dims_from_argument(call, SHAPE, type->rank - resize.axis_count, type));
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->dims[axis] == 0)
            type->dims[axis] = call->args[X]->type.dims[axis];
    }
    return ANEKIT_OK;
}

/* Exact between equal values, and infinite beside an infinite one. */
static double blend(double low, double high, double weight)
{
    if (weight == 0)
        return low;
    return isinf(low) ? low + high : low + weight * (high - low);
}

/* Resizes one axis of `from`, whose shape is `shape`, and updates that. */
static void resize_axis(const ak_resize *resize, anekit_type *shape, int axis, int64_t size,
                        const double *from, double *to)
{
    int64_t outer = ak_dims_product(shape, 0, axis), old_size = shape->dims[axis];
    int64_t inner = ak_dims_product(shape, axis + 1, shape->rank);
    for (int64_t i = 0; i < size; i++) {
        ak_resize_tap tap = ak_resize_tap_at(resize, old_size, size, i);
        for (int64_t o = 0; o < outer; o++) {
            const double *low = from + (o * old_size + tap.low) * inner;
            const double *high = from + (o * old_size + tap.high) * inner;
            double *out = to + (o * size + i) * inner;
            for (int64_t j = 0; j < inner; j++)
                out[j] = blend(low[j], high[j], tap.weight);
        }
    }
    shape->dims[axis] = size;
}

static anekit_status resize_eval(ak_call *call)
{
    ak_resize resize;
    AK_TRY(ak_resize_geometry(call, &resize));
    const anekit_type *x = &call->args[X]->type, *result = &call->results[0].type;
    int first = x->rank - resize.axis_count;
    size_t in_size = (size_t)ak_dims_product(x, first, x->rank);
    size_t out_size = (size_t)ak_dims_product(result, first, x->rank);
    double *buffers[2] = {ak_call_scratch(call, AK_MAX(in_size, out_size), sizeof(double)),
                          ak_call_scratch(call, AK_MAX(in_size, out_size), sizeof(double))};
    if (!buffers[0] || !buffers[1])
        return ANEKIT_ERROR_MEMORY;
    for (size_t image = 0; image < (size_t)ak_dims_product(x, 0, first); image++) {
        anekit_type shape = {x->dtype, resize.axis_count};
        memcpy(shape.dims, x->dims + first, (size_t)shape.rank * sizeof(int64_t));
        ak_read_doubles(call->args[X], image * in_size, in_size, buffers[0]);
        /* Axes that shrink go first, so that no stage outgrows both the input and the result. */
        int current = 0;
        for (int grows = 0; grows < 2; grows++) {
            for (int axis = shape.rank - 1; axis >= 0; axis--) {
                int64_t size = result->dims[first + axis];
                if ((size > x->dims[first + axis]) != grows)
                    continue;
                resize_axis(&resize, &shape, axis, size, buffers[current], buffers[1 - current]);
                current = 1 - current;
            }
        }
        ak_write_doubles(&call->results[0], image * out_size, out_size, buffers[current]);
    }
    return ANEKIT_OK;
}

static double linear_flops(const ak_call *call)
{
    const anekit_type *result = &call->results[0].type;
    return 6 * ak_nominal_count(result, 0, result->rank);
}

static anekit_status crop_infer(ak_call *call)
{
    AK_TRY(ak_require_rank(call, X, 3, ANEKIT_MAX_RANK));
    anekit_type *type = &call->results[0].type;
    *type = call->args[X]->type;
    for (int param = HEIGHT; param <= WIDTH; param++) {
        int64_t cut[2], *size = &type->dims[type->rank - 2 + param - HEIGHT];
        AK_TRY(ak_call_ints(call, param, 2, 0, cut));
        bool is_known = *size != ANEKIT_DIM_UNKNOWN;
        if (cut[0] < 0 || cut[1] < 0 || (is_known && cut[0] + cut[1] > *size))
            return ak_call_invalid(call,
                                   "%s is [%" PRId64 ", %" PRId64
                                   "], but must be 0 or more and fit in x's shape %s",
                                   call->def->params[param].name, cut[0], cut[1],
                                   ak_shape_text(&call->args[X]->type).text);
        if (is_known)
            *size -= cut[0] + cut[1];
    }
    return ANEKIT_OK;
}

static anekit_status crop_eval(ak_call *call)
{
    const anekit_type *x = &call->args[X]->type, *result = &call->results[0].type;
    int last = x->rank - 1;
    int64_t top = ak_get_int(call->args[HEIGHT], 0), left = ak_get_int(call->args[WIDTH], 0);
    int64_t rows = ak_dims_product(result, 0, last), height = result->dims[last - 1];
    for (int64_t row = 0; row < rows; row++) {
        int64_t source = row / height * x->dims[last - 1] + top + row % height;
        ak_copy_elements(&call->results[0], (size_t)(row * result->dims[last]), call->args[X],
                         (size_t)(source * x->dims[last] + left), (size_t)result->dims[last]);
    }
    return ANEKIT_OK;
}

#define FACTORS (AK_INT32 | AK_DTYPE(ANEKIT_FP32))

static const ak_param upsample_nearest_params[] = {
    {"x", AK_FLOATS},
    {"scale_factor_height", FACTORS, AK_SETTING, "1"},
    {"scale_factor_width", FACTORS, AK_SETTING, "1"},
    {0},
};

static const ak_param upsample_bilinear_params[] = {
    {"x", AK_FLOATS},
    {"scale_factor_height", FACTORS, AK_SETTING, "1"},
    {"scale_factor_width", FACTORS, AK_SETTING, "1"},
    {"align_corners", AK_BOOL, AK_SETTING, "true"},
    {"half_pixel_centers", AK_BOOL, AK_SETTING | AK_OPTIONAL, NULL, 16},
    {0},
};

static const ak_param nearest_params[] = {
    {"x", AK_FLOATS},
    {"target_size_height", AK_INT32, AK_SETTING},
    {"target_size_width", AK_INT32, AK_SETTING},
    {0},
};

static const ak_param bilinear_params[] = {
    {"x", AK_FLOATS},
    {"target_size_height", AK_INT32, AK_SETTING, "1"},
    {"target_size_width", AK_INT32, AK_SETTING, "1"},
    {"sampling_mode", AK_STRING, AK_SETTING, "DEFAULT"},
    {0},
};

static const ak_param general_params[] = {
    {"x", AK_FLOATS | AK_INT32},
    {"shape", AK_INT32 | AK_SHORTS | AK_DTYPE(ANEKIT_UINT32)},
    {"resized_dims", AK_DTYPE(ANEKIT_UINT32), AK_SETTING},
    {"sampling_mode", AK_STRING, AK_SETTING, "DEFAULT"},
    {"interpolation_mode", AK_STRING, AK_SETTING, "LINEAR"},
    {0},
};

static const ak_param crop_params[] = {
    {"x", AK_FLOATS},
    {"crop_height", AK_INT32, AK_KNOWN},
    {"crop_width", AK_INT32, AK_KNOWN},
    {0},
};

const ak_op_def ak_ops_resize[] = {
    {"upsample_nearest_neighbor", 0, AK_CLASS_MOVE, upsample_nearest_params, upsample_infer,
     resize_eval, .variant = &kinds[NEAREST], .grad = ak_grad_resize},
    {"resize_nearest_neighbor", 0, AK_CLASS_MOVE, nearest_params, target_infer, resize_eval,
     .variant = &kinds[NEAREST], .grad = ak_grad_resize},
    {"upsample_bilinear", 0, AK_CLASS_OTHER, upsample_bilinear_params, upsample_infer, resize_eval,
     .flops = linear_flops, .variant = &kinds[UPSAMPLE_BILINEAR], .grad = ak_grad_resize},
    {"resize_bilinear", 0, AK_CLASS_OTHER, bilinear_params, target_infer, resize_eval,
     .flops = linear_flops, .variant = &kinds[BILINEAR], .grad = ak_grad_resize},
    {"resize", 17, AK_CLASS_OTHER, general_params, general_infer, resize_eval,
     .flops = linear_flops, .variant = &kinds[GENERAL], .grad = ak_grad_resize},
    {"crop", 0, AK_CLASS_MOVE, crop_params, crop_infer, crop_eval, .grad = ak_grad_crop},
    {0},
};
