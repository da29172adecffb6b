#include "pictures.h"

#include "files.h"
#include "image/image.h"
#include "model.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define MOST_FILE_BYTES ((off_t)1 << 30)
/* The usual normalizations stay below this. */
#define NORMALIZED_PIXEL_LIMIT 3

/* Where a port has its channels, rows and columns, and what a pixel's value becomes. */
typedef struct port_form {
    int channels, row_axis; /* the columns follow the rows */
    bool is_interleaved, is_bgr;
    double mean[3], spread[3]; /* of values from 0 to 255 */
} port_form;

/* 0 unless it is an ordinary file, since looking into a pipe would use its bytes up. */
static off_t file_size(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) ? info.st_size : 0;
}

static size_t read_start(const char *path, uint8_t *bytes, size_t size_bytes)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return 0;
    size_t count = fread(bytes, 1, size_bytes, file);
    fclose(file);
    return count;
}

bool cli_is_picture_file(const char *path)
{
    uint8_t start[16];
    return file_size(path) > 0 && cli_image_format(start, read_start(path, start, sizeof start));
}

bool cli_is_picture_array(const anekit_type *type)
{
    bool has_channels = type->rank == 3 || (type->rank == 4 && type->dims[0] == 1);
    return anekit_type_count(type) > 0 &&
           (type->rank == 2 || (has_channels && type->dims[type->rank - 1] <= 4));
}

static bool is_channel_count(int64_t extent)
{
    return extent == 1 || extent == 3;
}

static bool find_axes(const anekit_type *type, port_form *form)
{
    int rank = type->rank;
    if (rank < 2 || rank > 4 || (rank == 4 && type->dims[0] > 1))
        return false;
    form->is_interleaved = rank > 2 && !is_channel_count(type->dims[rank - 3]);
    form->row_axis = rank - 2 - form->is_interleaved;
    int64_t channels = rank == 2 ? 1 : type->dims[form->is_interleaved ? rank - 1 : rank - 3];
    form->channels = (int)channels;
    return is_channel_count(channels);
}

/* One number for all channels, or three. Returns what follows, or NULL. */
static const char *parse_channels(const char *text, double values[3])
{
    for (int i = 0; i < 3; i++) {
        char *end;
        values[i] = 255 * strtod(text, &end);
        if (end == text || !isfinite(values[i]))
            return NULL;
        if (i == 2 || *end != ',') {
            for (int rest = i + 1; rest < 3; rest++)
                values[rest] = values[i];
            return i == 1 ? NULL : end;
        }
        text = end + 1;
    }
    return NULL;
}

static int read_normalization(cli_context *cli, const char *given, port_form *form)
{
    static const char *const names[][2] = {{"unit", "0/1"},
                                           {"signed", "0.5/0.5"},
                                           {"imagenet", "0.485,0.456,0.406/0.229,0.224,0.225"}};
    const char *text = given;
    for (size_t i = 0; i < CLI_COUNT(names); i++)
        text = strcasecmp(given, names[i][0]) == 0 ? names[i][1] : text;
    if (strcasecmp(given, "none") == 0)
        return CLI_OK;
    text = parse_channels(text, form->mean);
    text = text && *text == '/' ? parse_channels(text + 1, form->spread) : NULL;
    if (!text || *text || !(form->spread[0] > 0 && form->spread[1] > 0 && form->spread[2] > 0))
        return cli_usage(cli,
                         "--normalize is '%s', but must be none, unit, signed, imagenet, or "
                         "MEAN/STD as in 0.5,0.4,0.4/0.25",
                         given);
    return CLI_OK;
}

static int find_form(cli_context *cli, const cli_picture_request *request, port_form *form)
{
    const anekit_port *port = request->feature->port;
    anekit_color_space colors = request->feature->color_space;
    const char *normalize = cli_value(cli, "normalize");
    *form = (port_form){.is_bgr = colors == ANEKIT_COLOR_BGR, .spread = {1, 1, 1}};
    if (!find_axes(request->shape ? request->shape : &port->type, form))
        return cli_fail(cli, "%s is a picture, but input '%s' has the shape %s, which holds none",
                        request->path, port->name, cli_shape_text(cli, &port->type));
    if (colors != ANEKIT_COLOR_NONE && colors != ANEKIT_COLOR_GRAY_FP16) {
        if (normalize && !request->is_quiet)
            cli_note(cli, "image input '%s' scales its own pixels, so --normalize is not applied",
                     port->name);
        return CLI_OK;
    }
    if (!normalize && colors == ANEKIT_COLOR_NONE && anekit_dtype_is_float(port->type.dtype))
        return cli_fail(cli,
                        "%s is a picture, but input '%s' is a plain tensor, and the model does not "
                        "say how to scale pixels; give --normalize imagenet, unit (0 to 1), signed "
                        "(-1 to 1), none or MEAN/STD",
                        request->path, port->name);
    return normalize ? read_normalization(cli, normalize, form) : CLI_OK;
}

static const anekit_type *nearest_listed(const anekit_feature *feature, int row_axis,
                                         const int64_t size[2])
{
    const anekit_type *best = NULL;
    double least = INFINITY;
    for (size_t i = 0; i < feature->enumerated_count; i++) {
        const int64_t *dims = feature->enumerated[i].dims;
        double distance = hypot(log((double)dims[row_axis] / (double)size[0]),
                                log((double)dims[row_axis + 1] / (double)size[1]));
        if (distance < least && (feature->enumerated[i].rank < 4 || dims[0] == 1)) {
            least = distance;
            best = &feature->enumerated[i];
        }
    }
    return best;
}

/* Keeps the proportions as far as the ranges allow. */
static void scale_into_range(const int64_t *least, const int64_t *greatest, int64_t size[2])
{
    double factor =
        fmax(1, fmax((double)least[0] / (double)size[0], (double)least[1] / (double)size[1]));
    for (int i = 0; i < 2; i++)
        factor = greatest[i] < 0 ? factor : fmin(factor, (double)greatest[i] / (double)size[i]);
    for (int i = 0; i < 2; i++) {
        double scaled = fmin(round((double)size[i] * factor), (double)CLI_MOST_PIXELS);
        size[i] = (int64_t)fmax(scaled, fmax((double)least[i], 1));
    }
}

static anekit_type choose_shape(const cli_picture_request *request, const cli_image *image,
                                int row_axis)
{
    const anekit_feature *feature = request->feature;
    int64_t size[2] = {image->height, image->width};
    const anekit_type *chosen =
        request->shape ? request->shape : nearest_listed(feature, row_axis, size);
    if (feature->least)
        scale_into_range(feature->least + row_axis, feature->greatest + row_axis, size);
    anekit_type type = chosen ? *chosen : feature->port->type;
    for (int axis = 0; axis < type.rank; axis++) {
        if (type.dims[axis] < 0)
            type.dims[axis] = axis == row_axis || axis == row_axis + 1 ? size[axis - row_axis] : 1;
    }
    type.dtype = ANEKIT_FP32;
    return type;
}

/* Colours turn grey by the weights of ITU-R 601. */
static double channel_of(const float *pixel, int channels, const port_form *form, int channel)
{
    if (channels < 3)
        return pixel[0];
    if (form->channels == 1)
        return 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];
    return pixel[form->is_bgr ? 2 - channel : channel];
}

static void fill_port(const cli_image *image, const float *pixels, int64_t count,
                      const port_form *form, float *out)
{
    for (int64_t i = 0; i < count; i++, pixels += image->channels) {
        for (int channel = 0; channel < form->channels; channel++) {
            double value = channel_of(pixels, image->channels, form, channel);
            value = image->is_float ? value : round(value);
            out[form->is_interleaved ? i * form->channels + channel : channel * count + i] =
                (float)((value - form->mean[channel]) / form->spread[channel]);
        }
    }
}

static bool has_transparency(const cli_image *image)
{
    for (int64_t row = 0; row < image->height && image->channels % 2 == 0; row++)
        for (int64_t column = 0; column < image->width; column++)
            if (cli_image_at(image, row, column, image->channels - 1) < 255)
                return true;
    return false;
}

static int fit_picture(cli_context *cli, const cli_picture_request *request, const cli_image *image,
                       anekit_array *out)
{
    const char *mode = cli_has(cli, "resize") ? cli_value(cli, "resize") : "stretch";
    bool crops = strcasecmp(mode, "crop") == 0;
    if (!crops && strcasecmp(mode, "stretch") != 0)
        return cli_usage(cli, "--resize is '%s', but must be stretch or crop", mode);
    port_form form;
    CLI_TRY(find_form(cli, request, &form));
    anekit_type type = choose_shape(request, image, form.row_axis);
    int64_t height = type.dims[form.row_axis], width = type.dims[form.row_axis + 1];
    anekit_array resized;
    CLI_TRY(cli_new_array(cli, &type, out));
    CLI_TRY(cli_new_array(cli, &(anekit_type){ANEKIT_FP32, 3, {height, width, image->channels}},
                          &resized));
    if (!cli_image_resize(image, width, height, crops, resized.data))
        return cli_fail(cli, "cannot resize %s: out of memory", request->path);
    fill_port(image, resized.data, height * width, &form, out->data);
    if (request->is_quiet)
        return CLI_OK;
    if (width != image->width || height != image->height)
        cli_note(cli, "%s is %lld x %lld pixels, and is %s to %lld x %lld for input '%s'",
                 request->path, (long long)image->width, (long long)image->height,
                 crops ? "cropped and resized" : "resized", (long long)width, (long long)height,
                 request->feature->port->name);
    if (has_transparency(image))
        cli_note(cli, "the transparency of %s is ignored", request->path);
    return CLI_OK;
}

int cli_load_picture(cli_context *cli, const cli_picture_request *request, anekit_array *out)
{
    off_t size_bytes = file_size(request->path);
    if (size_bytes > MOST_FILE_BYTES)
        return cli_fail(cli, "cannot read %s: it is larger than the limit of 1 GB", request->path);
    uint8_t *bytes = malloc((size_t)size_bytes + 1);
    if (!bytes)
        return cli_fail(cli, "cannot read %s: out of memory", request->path);
    cli_decoded file;
    bool is_read =
        cli_image_decode(bytes, read_start(request->path, bytes, (size_t)size_bytes), &file);
    free(bytes);
    int code = is_read ? fit_picture(cli, request, &file.image, out)
                       : cli_fail(cli, "cannot read %s: %s", request->path, file.problem);
    free(file.memory);
    return code;
}

int cli_picture_from_array(cli_context *cli, const cli_picture_request *request,
                           const anekit_array *array, anekit_array *out)
{
    anekit_type type = array->type;
    const int64_t *dims = type.dims + (type.rank == 4);
    bool is_float = anekit_dtype_is_float(type.dtype);
    type.dtype = is_float ? ANEKIT_FP32 : ANEKIT_UINT8;
    anekit_array dense;
    CLI_TRY(cli_new_array(cli, &type, &dense));
    if (anekit_array_copy(&dense, array, NULL) != ANEKIT_OK)
        return cli_fail(cli, "%s has pixels outside 0 to 255", request->path);
    cli_image image =
        cli_image_dense(dense.data, dims[1], dims[0], type.rank == 2 ? 1 : (int)dims[2]);
    image.is_float = is_float;
    return fit_picture(cli, request, &image, out);
}

void cli_check_pixel_scale(cli_context *cli, const cli_picture_request *request,
                           const anekit_array *array)
{
    anekit_color_space colors = request->feature->color_space;
    anekit_type type = array->type;
    type.dtype = ANEKIT_FP32;
    anekit_array *copy = NULL;
    if (request->is_quiet || colors == ANEKIT_COLOR_NONE || colors == ANEKIT_COLOR_GRAY_FP16 ||
        !anekit_dtype_is_float(array->type.dtype) ||
        anekit_array_create(&type, &copy, NULL) != ANEKIT_OK)
        return;
    float greatest = 0;
    size_t count = anekit_array_copy(copy, array, NULL) == ANEKIT_OK ? anekit_type_count(&type) : 0;
    for (size_t i = 0; i < count; i++)
        greatest = fmaxf(greatest, ((const float *)copy->data)[i]);
    anekit_array_destroy(copy);
    if (greatest > 0 && greatest < NORMALIZED_PIXEL_LIMIT)
        cli_note(cli, "%s reaches only %.3g, but image input '%s' takes pixels from 0 to 255",
                 request->path, greatest, request->feature->port->name);
}

int cli_save_picture(cli_context *cli, const anekit_feature *feature, const anekit_array *array,
                     const char *path)
{
    port_form form = {0};
    if (!cli_has_png || !feature || feature->color_space == ANEKIT_COLOR_NONE ||
        feature->color_space == ANEKIT_COLOR_GRAY_FP16 || !find_axes(&array->type, &form) ||
        form.is_interleaved || anekit_type_count(&array->type) == 0)
        return CLI_OK;
    anekit_type type = array->type;
    type.dtype = ANEKIT_FP32;
    anekit_array planes;
    CLI_TRY(cli_new_array(cli, &type, &planes));
    CLI_TRY(cli_status(anekit_array_copy(&planes, array, cli->diags)));
    int64_t height = type.dims[form.row_axis], width = type.dims[form.row_axis + 1];
    uint8_t *pixels = cli_alloc(cli, anekit_type_count(&type), 1), *to = pixels;
    for (int64_t i = 0; i < height * width; i++) {
        for (int channel = 0; channel < form.channels; channel++) {
            int plane =
                feature->color_space == ANEKIT_COLOR_BGR ? form.channels - 1 - channel : channel;
            float value = ((const float *)planes.data)[plane * height * width + i];
            *to++ = (uint8_t)fminf(fmaxf(roundf(value), 0), 255);
        }
    }
    cli_image image = cli_image_dense(pixels, width, height, form.channels);
    cli_draft *draft;
    int cause = cli_draft_open(cli, path, &draft);
    if (!cause)
        cause = cli_png_write(&image, draft->stream) ? cli_draft_publish(draft) : EIO;
    return cause ? cli_fail(cli, "cannot write %s: %s", path, strerror(cause)) : CLI_OK;
}
