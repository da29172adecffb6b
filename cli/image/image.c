#include "image.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIF_ORIENTATION = 0x112,
    EXIF_ENTRY_BYTES = 12
};

const char *cli_image_format(const uint8_t *bytes, size_t size_bytes)
{
    static const struct {
        const char *name, *mark;
        size_t offset;
    } formats[] = {{"PNG", "\x89PNG"},      {"JPEG", "\xff\xd8\xff"},
                   {"GIF", "GIF8"},         {"WebP", "WEBP", 8},
                   {"HEIC", "ftyphei", 4},  {"HEIC", "ftypmif1", 4},
                   {"AVIF", "ftypavif", 4}, {"TIFF", "II*"},
                   {"TIFF", "MM"},          {"BMP", "BM"}};
    for (size_t i = 0; i < sizeof formats / sizeof formats[0]; i++) {
        size_t length = strlen(formats[i].mark);
        if (size_bytes >= formats[i].offset + length &&
            memcmp(bytes + formats[i].offset, formats[i].mark, length) == 0)
            return formats[i].name;
    }
    return NULL;
}

bool cli_decoded_fail(cli_decoded *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(out->problem, sizeof out->problem, format, args);
    va_end(args);
    return false;
}

bool cli_image_decode(const uint8_t *bytes, size_t size_bytes, cli_decoded *out)
{
    *out = (cli_decoded){0};
    const char *format = cli_image_format(bytes, size_bytes);
    if (!format)
        return cli_decoded_fail(out, "it is neither a PNG nor a JPEG");
    if (strcmp(format, "PNG") == 0)
        return cli_png_decode(bytes, size_bytes, out);
    if (strcmp(format, "JPEG") == 0)
        return cli_jpeg_decode(bytes, size_bytes, out);
    return cli_decoded_fail(out, "it is a %s image; save it as PNG or JPEG", format);
}

cli_image cli_image_dense(const void *data, int64_t width, int64_t height, int channels)
{
    return (cli_image){width, height, channels, false, data, 0, width * channels, channels};
}

bool cli_decoded_reserve(cli_decoded *out, uint32_t width, uint32_t height, int channels)
{
    if ((uint64_t)width * height > CLI_MOST_PIXELS)
        return cli_decoded_fail(out, "%u x %u pixels are more than the limit of %u million",
                                (unsigned)width, (unsigned)height,
                                (unsigned)(CLI_MOST_PIXELS / 1000000));
    out->memory = calloc((size_t)width * height, (size_t)channels);
    out->image = cli_image_dense(out->memory, width, height, channels);
    return out->memory || cli_decoded_fail(out, "out of memory");
}

/* 0 beyond the end. */
static uint32_t exif_number(const uint8_t *exif, size_t size_bytes, uint64_t at, unsigned length)
{
    uint32_t value = 0;
    for (unsigned i = 0; i < length && at + length <= size_bytes; i++)
        value = value << 8 | exif[at + (exif[0] == 'M' ? i : length - 1 - i)];
    return value;
}

void cli_image_orient(cli_image *image, const uint8_t *exif, size_t size_bytes)
{
    uint64_t directory = exif_number(exif, size_bytes, 4, 4);
    uint32_t orientation = 1, count = exif_number(exif, size_bytes, directory, 2);
    for (uint64_t i = 0, at = directory + 2; i < count; i++, at += EXIF_ENTRY_BYTES) {
        if (exif_number(exif, size_bytes, at, 2) == EXIF_ORIENTATION)
            orientation = exif_number(exif, size_bytes, at + 8, 2);
    }
    if (orientation < 2 || orientation > 8)
        return;
    /* 5 to 8 are 1 to 4 after a transpose: as is, mirrored, both, and upside down. */
    if (orientation >= 5) {
        cli_image stored = *image;
        image->width = stored.height;
        image->height = stored.width;
        image->row_step = stored.column_step;
        image->column_step = stored.row_step;
        orientation -= 4;
    }
    if (orientation == 2 || orientation == 3) {
        image->first += (image->width - 1) * image->column_step;
        image->column_step = -image->column_step;
    }
    if (orientation >= 3) {
        image->first += (image->height - 1) * image->row_step;
        image->row_step = -image->row_step;
    }
}

/* How one axis of the result lies over the source. */
typedef struct axis_map {
    double offset, scale;
    int64_t extent;
} axis_map;

typedef struct taps {
    int64_t begin, end;
    double centre, radius;
} taps;

static taps taps_at(const axis_map *map, int64_t position)
{
    double centre = map->offset + ((double)position + 0.5) * map->scale;
    double radius = fmax(map->scale, 1);
    return (taps){(int64_t)fmax(centre - radius + 0.5, 0),
                  (int64_t)fmin(centre + radius + 0.5, (double)map->extent), centre, radius};
}

static double tap_weight(const taps *t, int64_t source)
{
    return fmax(1 - fabs((double)source + 0.5 - t->centre) / t->radius, 0);
}

static void blend_rows(const cli_image *image, const taps *rows, float *line)
{
    double total = 0;
    for (int64_t row = rows->begin; row < rows->end; row++)
        total += tap_weight(rows, row);
    memset(line, 0, (size_t)(image->width * image->channels) * sizeof *line);
    for (int64_t row = rows->begin; row < rows->end; row++) {
        float weight = (float)(tap_weight(rows, row) / total), *to = line;
        for (int64_t column = 0; column < image->width && weight > 0; column++)
            for (int channel = 0; channel < image->channels; channel++)
                *to++ += weight * cli_image_at(image, row, column, channel);
    }
}

static float blend_columns(const float *line, int step, const taps *columns)
{
    double sum = 0, total = 0;
    for (int64_t column = columns->begin; column < columns->end; column++) {
        double weight = tap_weight(columns, column);
        sum += weight > 0 ? weight * line[column * step] : 0;
        total += weight;
    }
    return (float)(sum / total);
}

bool cli_image_resize(const cli_image *image, int64_t width, int64_t height, bool crops, float *out)
{
    axis_map across = {0, (double)image->width / (double)width, image->width};
    axis_map down = {0, (double)image->height / (double)height, image->height};
    if (crops) {
        across.scale = down.scale = fmin(across.scale, down.scale);
        across.offset = ((double)image->width - across.scale * (double)width) / 2;
        down.offset = ((double)image->height - down.scale * (double)height) / 2;
    }
    float *line = calloc((size_t)(image->width * image->channels), sizeof *line);
    if (!line)
        return false;
    for (int64_t row = 0; row < height; row++) {
        taps rows = taps_at(&down, row);
        blend_rows(image, &rows, line);
        for (int64_t column = 0; column < width; column++) {
            taps columns = taps_at(&across, column);
            for (int channel = 0; channel < image->channels; channel++)
                *out++ = blend_columns(line + channel, image->channels, &columns);
        }
    }
    free(line);
    return true;
}
