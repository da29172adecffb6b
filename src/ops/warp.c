/* Images sampled at computed places: resample, affine and crop_resize. */
#include "ops/warp.h"

#include "ops/operands.h"
#include "ops/registry.h"
#include "ops/sampling.h"

#include <math.h>

enum {
    X,
    PLACES,
    SAMPLING_MODE,
    PADDING_MODE,
    PADDING_VALUE,
    COORDINATES_MODE,
    ALIGN_CORNERS
};
enum {
    OUTPUT_HEIGHT = ALIGN_CORNERS + 1,
    OUTPUT_WIDTH
};
enum {
    TARGET_HEIGHT = SAMPLING_MODE + 1,
    TARGET_WIDTH,
    NORMALIZED_COORDINATES,
    SPATIAL_SCALE,
    BOX_COORDINATE_MODE,
    PAD_VALUE,
    BOX_INDICES,
};

enum {
    PAD_CONSTANT,
    PAD_BORDER,
    PAD_REFLECTION,
    PAD_SYMMETRIC
};
enum {
    MINUS_ONE_TO_ONE,
    ZERO_TO_ONE,
    UNNORMALIZED
};

/* Further out than any image reaches, yet safe to convert to an integer. */
#define FAR_AWAY 0x1p50

/* How x [images, channels, height, width] is read between and beyond its pixels. */
typedef struct sampler {
    const ak_tensor *x;
    int64_t channels, height, width;
    bool is_nearest, aligns_corners;
    int padding, coordinates;
    double padding_value;
    ak_warp_fn *visit;
    void *context;
} sampler;

static anekit_status start_sampler(const ak_call *call, sampler *s)
{
    AK_TRY(ak_require_rank(call, X, 4, 4));
    const anekit_type *x = &call->args[X]->type;
    *s = (sampler){call->args[X], x->dims[1], x->dims[2], x->dims[3]};
    if (s->height == 0 || s->width == 0)
        return ak_call_invalid(call, "x has shape %s, but an image needs at least one pixel",
                               ak_shape_text(x).text);
    return ANEKIT_OK;
}

/* The pixel that stands at `index` of the padded axis; -1 for the constant. */
static inline int64_t padded_index(int padding, int64_t index, int64_t size)
{
    if (index >= 0 && index < size)
        return index;
    if (padding == PAD_CONSTANT)
        return -1;
    if (padding == PAD_BORDER || size == 1)
        return index < 0 ? 0 : size - 1;
    int64_t period = padding == PAD_SYMMETRIC ? 2 * size : 2 * size - 2;
    index = (index % period + period) % period;
    return index < size ? index : period - index - (padding == PAD_SYMMETRIC);
}

/* Splits a coordinate into the two pixels around it, and gives the weight of the second. */
static inline double straddle(const sampler *s, double place, int64_t size, int64_t *pixels)
{
    place = s->is_nearest ? rint(place) : place;
    place = place > -FAR_AWAY ? AK_MIN(place, FAR_AWAY) : -FAR_AWAY;
    int64_t low = (int64_t)place - ((double)(int64_t)place > place);
    pixels[0] = padded_index(s->padding, low, size);
    pixels[1] = padded_index(s->padding, low + 1, size);
    return place - (double)low;
}

static void sample(const sampler *s, int64_t image, double y, double x, int64_t to, int64_t step)
{
    int64_t rows[2], columns[2];
    double down = straddle(s, y, s->height, rows), right = straddle(s, x, s->width, columns);
    ak_warp_sample found = {image, to, step, .padding_value = s->padding_value};
    for (int corner = 0; corner < 4; corner++) {
        int64_t row = rows[corner / 2], column = columns[corner % 2];
        found.pixels[corner] = row < 0 || column < 0 ? -1 : row * s->width + column;
        found.weights[corner] = (corner / 2 ? down : 1 - down) * (corner % 2 ? right : 1 - right);
    }
    s->visit(s->context, &found);
}

static anekit_status start_resampler(const ak_call *call, sampler *s)
{
    static const char *const samplings[] = {"bilinear", "nearest", NULL};
    static const char *const paddings[] = {"constant", "border", "reflection", "symmetric", NULL};
    static const char *const coordinates[] = {"normalized_minus_one_to_one",
                                              "normalized_zero_to_one", "unnormalized", NULL};
    int sampling;
    AK_TRY(start_sampler(call, s));
    AK_TRY(ak_call_choice(call, SAMPLING_MODE, samplings, &sampling));
    s->is_nearest = sampling == 1;
    s->aligns_corners = ak_call_bool(call, ALIGN_CORNERS);
    s->padding_value = ak_call_float(call, PADDING_VALUE);
    AK_TRY(ak_call_choice(call, PADDING_MODE, paddings, &s->padding));
    return ak_call_choice(call, COORDINATES_MODE, coordinates, &s->coordinates);
}

static double to_pixels(const sampler *s, double coordinate, int64_t size)
{
    if (s->coordinates == UNNORMALIZED)
        return coordinate;
    double fraction = s->coordinates == ZERO_TO_ONE ? coordinate : (coordinate + 1) / 2;
    return s->aligns_corners ? fraction * (double)(size - 1) : fraction * (double)size - 0.5;
}

static anekit_status resample_infer(ak_call *call)
{
    sampler s;
    AK_TRY(start_resampler(call, &s));
    anekit_type *type = &call->results[0].type;
    *type = s.x->type;
    AK_TRY(ak_require_shape(call, PLACES,
                            AK_SHAPE(4, type->dims[0], ANEKIT_DIM_UNKNOWN, ANEKIT_DIM_UNKNOWN, 2)));
    type->dims[2] = call->args[PLACES]->type.dims[1];
    type->dims[3] = call->args[PLACES]->type.dims[2];
    return ANEKIT_OK;
}

static void resample_samples(const ak_call *call, const sampler *s)
{
    const ak_tensor *result = &call->results[0];
    int64_t plane = result->type.dims[2] * result->type.dims[3];
    for (int64_t image = 0; image < result->type.dims[0]; image++) {
        for (int64_t i = 0; i < plane; i++) {
            size_t at = 2 * (size_t)(image * plane + i);
            double x = to_pixels(s, ak_get(call->args[PLACES], at), s->width);
            double y = to_pixels(s, ak_get(call->args[PLACES], at + 1), s->height);
            sample(s, image, y, x, image * s->channels * plane + i, plane);
        }
    }
}

static anekit_status affine_infer(ak_call *call)
{
    sampler s;
    AK_TRY(start_resampler(call, &s));
    if (s.is_nearest || s.padding != PAD_CONSTANT || s.padding_value != 0 ||
        s.coordinates != MINUS_ONE_TO_ONE)
        return ak_call_invalid(call,
                               "the only modes are \"bilinear\" sampling, \"constant\" padding "
                               "with 0 and \"normalized_minus_one_to_one\" coordinates");
    anekit_type *type = &call->results[0].type;
    *type = s.x->type;
    if (!ak_shape_equal(&call->args[PLACES]->type, AK_SHAPE(2, 1, 6)))
        AK_TRY(ak_require_shape(call, PLACES, AK_SHAPE(2, type->dims[0], 6)));
    AK_TRY(ak_require_positive(call, OUTPUT_HEIGHT, &type->dims[2]));
    return ak_require_positive(call, OUTPUT_WIDTH, &type->dims[3]);
}

/* The centre of a pixel, between -1 and 1. */
static double from_pixels(const sampler *s, int64_t index, int64_t size)
{
    return size == 1 ? 0 : (double)(2 * index + 1 - size) / (double)(size - s->aligns_corners);
}

static void affine_samples(const ak_call *call, const sampler *s)
{
    const ak_tensor *result = &call->results[0];
    int64_t height = result->type.dims[2], width = result->type.dims[3], plane = height * width;
    for (int64_t image = 0; image < result->type.dims[0]; image++) {
        double m[6];
        ak_read_doubles(call->args[PLACES], 6 * (size_t)image % ak_count(call->args[PLACES]), 6, m);
        for (int64_t row = 0, to = image * s->channels * plane; row < height; row++) {
            double y = from_pixels(s, row, height);
            for (int64_t column = 0; column < width; column++) {
                double x = from_pixels(s, column, width);
                sample(s, image, to_pixels(s, m[3] * x + m[4] * y + m[5], s->height),
                       to_pixels(s, m[0] * x + m[1] * y + m[2], s->width), to++, plane);
            }
        }
    }
}

typedef struct cropper {
    sampler sampler;
    ak_sampling sampling;
    bool is_width_first, is_centred;
    int64_t height, width; /* of each crop */
} cropper;

static anekit_status start_cropper(const ak_call *call, cropper *c)
{
    static const char *const modes[] = {"CORNERS_HEIGHT_FIRST", "CORNERS_WIDTH_FIRST",
                                        "CENTER_SIZE_HEIGHT_FIRST", "CENTER_SIZE_WIDTH_FIRST",
                                        NULL};
    int mode;
    AK_TRY(start_sampler(call, &c->sampler));
    c->sampler.padding_value = ak_call_float(call, PAD_VALUE);
    AK_TRY(ak_call_choice(call, BOX_COORDINATE_MODE, modes, &mode));
    c->is_width_first = mode % 2 == 1;
    c->is_centred = mode >= 2;
    AK_TRY(ak_require_positive(call, TARGET_HEIGHT, &c->height));
    AK_TRY(ak_require_positive(call, TARGET_WIDTH, &c->width));
    return ak_call_sampling(call, SAMPLING_MODE, &c->sampling);
}

/* Up to ios16 a box of 4 numbers applies to every image, and one of 5 begins with its image. */
static anekit_status crop_roi_infer(ak_call *call)
{
    cropper c;
    AK_TRY(start_cropper(call, &c));
    const anekit_type *x = &call->args[X]->type, *roi = &call->args[PLACES]->type;
    bool fits_4 = ak_shape_compatible(roi, AK_SHAPE(5, ANEKIT_DIM_UNKNOWN, 1, 4, 1, 1));
    bool fits_5 = ak_shape_compatible(roi, AK_SHAPE(5, ANEKIT_DIM_UNKNOWN, 1, 5, 1, 1));
    if (!fits_4 && !fits_5)
        return ak_call_invalid(call, "roi has shape %s, but must have shape [N, 1, 4 or 5, 1, 1]",
                               ak_shape_text(roi).text);
    int64_t images = fits_5 ? 1 : x->dims[0];
    if (fits_4 && fits_5)
        images = ANEKIT_DIM_UNKNOWN;
    call->results[0].type =
        (anekit_type){x->dtype, 5, {roi->dims[0], images, x->dims[1], c.height, c.width}};
    return ANEKIT_OK;
}

static anekit_status crop_boxes_infer(ak_call *call)
{
    cropper c;
    AK_TRY(start_cropper(call, &c));
    const anekit_type *x = &call->args[X]->type, *boxes = &call->args[PLACES]->type;
    AK_TRY(ak_require_shape(call, PLACES, AK_SHAPE(2, ANEKIT_DIM_UNKNOWN, 4)));
    AK_TRY(ak_require_shape_if_given(call, BOX_INDICES, AK_SHAPE(1, boxes->dims[0])));
    if (ak_call_bool(call, NORMALIZED_COORDINATES) && !anekit_dtype_is_float(boxes->dtype))
        return ak_call_invalid(call, "boxes is %s, but normalized coordinates must be floats",
                               anekit_dtype_name(boxes->dtype));
    call->results[0].type =
        (anekit_type){x->dtype, 4, {boxes->dims[0], x->dims[1], c.height, c.width}};
    return ANEKIT_OK;
}

/* Sample `index` of `count` along one axis of a box, whose two numbers are `box[0]` and `box[2]`.
 * The box is sampled as resize_bilinear samples a whole image; it may run backwards. A sample
 * beyond the image is all padding, as in TensorFlow. */
static double box_position(const cropper *c, const double *box, double scale, int64_t index,
                           int64_t count, int64_t size)
{
    double start = scale * (c->is_centred ? box[0] - box[2] / 2 : box[0]);
    double end = scale * (c->is_centred ? box[0] + box[2] / 2 : box[2]);
    double extent = fabs(end - start);
    double offset = fmax(ak_sample_position(c->sampling, extent, index, count), 0);
    double position = offset >= extent ? end : start + copysign(offset, end - start);
    return position >= 0 && position <= (double)(size - 1) ? position : -FAR_AWAY;
}

static void crop_box(const ak_call *call, const cropper *c, const double *box, int64_t image,
                     int64_t crop)
{
    const sampler *s = &c->sampler;
    bool is_normalized = ak_call_bool(call, NORMALIZED_COORDINATES);
    double scale = ak_call_float(call, SPATIAL_SCALE);
    double y_scale = is_normalized ? scale * (double)(s->height - 1) : scale;
    double x_scale = is_normalized ? scale * (double)(s->width - 1) : scale;
    int64_t plane = c->height * c->width;
    for (int64_t row = 0; row < c->height; row++) {
        double y = box_position(c, box + c->is_width_first, y_scale, row, c->height, s->height);
        for (int64_t column = 0; column < c->width; column++) {
            double x =
                box_position(c, box + !c->is_width_first, x_scale, column, c->width, s->width);
            sample(s, image, y, x, crop * s->channels * plane + row * c->width + column, plane);
        }
    }
}

static anekit_status crop_samples(const ak_call *call, const cropper *c)
{
    const ak_tensor *boxes = call->args[PLACES], *indices = call->args[BOX_INDICES];
    const anekit_type *result = &call->results[0].type;
    bool is_roi = result->rank == 5;
    size_t length = is_roi ? (size_t)boxes->type.dims[2] : 4;
    int64_t copies = is_roi ? result->dims[1] : 1, images = call->args[X]->type.dims[0];
    for (int64_t crop = 0; crop < result->dims[0] * copies; crop++) {
        double box[5], image = (double)(is_roi ? crop % copies : crop);
        ak_read_doubles(boxes, (size_t)(crop / copies) * length, length, box);
        if (length == 5)
            image = box[0];
        else if (indices)
            image = ak_get(indices, (size_t)crop);
        if (!(image >= 0 && image < (double)images))
            return ak_call_run_error(call,
                                     "box %" PRId64 " is for image %g, but x has only %" PRId64,
                                     crop / copies, image, images);
        crop_box(call, c, box + length - 4, (int64_t)image, crop);
    }
    return ANEKIT_OK;
}

anekit_status ak_warp_samples(const ak_call *call, ak_warp_fn *visit, void *context)
{
    bool crops = ak_streq(call->def->name, "crop_resize");
    cropper c;
    AK_TRY(crops ? start_cropper(call, &c) : start_resampler(call, &c.sampler));
    c.sampler.visit = visit;
    c.sampler.context = context;
    if (crops)
        return crop_samples(call, &c);
    (ak_streq(call->def->name, "affine") ? affine_samples : resample_samples)(call, &c.sampler);
    return ANEKIT_OK;
}

static void write_sample(void *context, const ak_warp_sample *found)
{
    ak_call *call = context;
    const ak_tensor *x = call->args[X];
    for (int64_t c = 0; c < x->type.dims[1]; c++) {
        int64_t plane = (found->image * x->type.dims[1] + c) * x->type.dims[2] * x->type.dims[3];
        double sum = 0;
        for (int corner = 0; corner < 4; corner++) {
            int64_t pixel = found->pixels[corner];
            if (found->weights[corner] != 0)
                sum += found->weights[corner] *
                       (pixel < 0 ? found->padding_value : ak_get(x, (size_t)(plane + pixel)));
        }
        ak_set(&call->results[0], (size_t)(found->to + c * found->step), sum);
    }
}

static anekit_status warp_eval(ak_call *call)
{
    return ak_warp_samples(call, write_sample, call);
}

static double warp_flops(const ak_call *call)
{
    const anekit_type *result = &call->results[0].type;
    return 8 * ak_nominal_count(result, 0, result->rank);
}

#define FP32 AK_DTYPE(ANEKIT_FP32)
#define UINT16 AK_DTYPE(ANEKIT_UINT16)

/* clang-format off */
#define SAMPLER_PARAMS(places, dtypes, flags) \
    {"x", AK_FLOATS, AK_SAME}, \
    {(places), (dtypes), (flags)}, \
    {"sampling_mode", AK_STRING, AK_SETTING}, \
    {"padding_mode", AK_STRING, AK_SETTING}, \
    {"padding_value", AK_FLOATS, AK_SETTING | AK_SAME}, \
    {"coordinates_mode", AK_STRING, AK_SETTING}, \
    {"align_corners", AK_BOOL, AK_SETTING}
#define CROPPER_PARAMS(boxes, dtypes, flags) \
    {"x", AK_FLOATS, AK_SAME}, \
    {(boxes), (dtypes), (flags)}, \
    {"sampling_mode", AK_STRING, AK_SETTING, "DEFAULT"}, \
    {"target_height", AK_INT32, AK_SETTING, "1"}, \
    {"target_width", AK_INT32, AK_SETTING, "1"}, \
    {"normalized_coordinates", AK_BOOL, AK_SETTING, "false"}, \
    {"spatial_scale", FP32, AK_SETTING, "1"}, \
    {"box_coordinate_mode", AK_STRING, AK_SETTING, "CORNERS_HEIGHT_FIRST"}, \
    {"pad_value", AK_FLOATS, AK_SETTING | AK_SAME, "0", 16}
/* clang-format on */

static const ak_param resample_params[] = {SAMPLER_PARAMS("coordinates", AK_INT32 | FP32, 0), {0}};
static const ak_param resample_params_16[] = {
    SAMPLER_PARAMS("coordinates", AK_INT32 | AK_FLOATS, 0), {0}};
static const ak_param resample_params_17[] = {SAMPLER_PARAMS("coordinates", AK_NUMBERS, 0), {0}};

static const ak_param affine_params[] = {
    SAMPLER_PARAMS("transform_matrix", AK_FLOATS, AK_SAME),
    {"output_height", AK_INT32, AK_SETTING},
    {"output_width", AK_INT32, AK_SETTING},
    {0},
};

static const ak_param crop_params[] = {CROPPER_PARAMS("roi", AK_FLOATS, AK_SAME), {0}};
static const ak_param crop_params_17[] = {
    CROPPER_PARAMS("boxes", AK_FLOATS | UINT16, 0),
    {"box_indices", AK_INT32 | UINT16, AK_OPTIONAL},
    {0},
};

#define RESAMPLE resample_infer, warp_eval, .flops = warp_flops

const ak_op_def ak_ops_warp[] = {
    {"resample", 0, AK_CLASS_OTHER, resample_params, RESAMPLE},
    {"resample", 16, AK_CLASS_OTHER, resample_params_16, RESAMPLE},
    {"resample", 17, AK_CLASS_OTHER, resample_params_17, RESAMPLE},
    {"affine", 0, AK_CLASS_OTHER, affine_params, affine_infer, warp_eval, .flops = warp_flops},
    {"crop_resize", 0, AK_CLASS_OTHER, crop_params, crop_roi_infer, warp_eval, .flops = warp_flops},
    {"crop_resize", 17, AK_CLASS_OTHER, crop_params_17, crop_boxes_infer, warp_eval,
     .flops = warp_flops},
    {0},
};
