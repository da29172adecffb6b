/* Pictures: decoding PNG and JPEG from memory, turning and resizing. Nothing here prints. */
#ifndef ANEKIT_CLI_IMAGE_H
#define ANEKIT_CLI_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* A header may claim any size. This one admits the photographs of a 108-megapixel camera. */
#define CLI_MOST_PIXELS ((uint64_t)1 << 27)

/* A view of bytes, or of floats on the same scale, with each pixel's channels side by side. */
typedef struct cli_image {
    int64_t width, height;
    int channels; /* grey, grey and alpha, RGB, or RGB and alpha */
    bool is_float;
    const void *data;
    int64_t first, row_step, column_step; /* in elements */
} cli_image;

typedef struct cli_decoded {
    cli_image image; /* upright */
    uint8_t *memory; /* to free, also after a failure */
    char problem[256];
} cli_decoded;

/* image.c. "PNG", "JPEG", the name of a format that cannot be decoded, or NULL. */
const char *cli_image_format(const uint8_t *bytes, size_t size_bytes);
/* Samples of 16 bits are rounded to 8, and colour profiles are ignored. */
bool cli_image_decode(const uint8_t *bytes, size_t size_bytes, cli_decoded *out);
cli_image cli_image_dense(const void *data, int64_t width, int64_t height, int channels);
/* Fills height x width x channels floats by a triangle filter, which widens when it shrinks. With
 * `crops`, only the middle that has those proportions is used. False when memory runs out. */
bool cli_image_resize(const cli_image *image, int64_t width, int64_t height, bool crops,
                      float *out);

static inline float cli_image_at(const cli_image *image, int64_t row, int64_t column, int channel)
{
    int64_t at = image->first + row * image->row_step + column * image->column_step + channel;
    return image->is_float ? ((const float *)image->data)[at]
                           : (float)((const uint8_t *)image->data)[at];
}

/* For the decoders. Each that returns false has set the problem. */
bool cli_decoded_fail(cli_decoded *out, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
bool cli_decoded_reserve(cli_decoded *out, uint32_t width, uint32_t height, int channels);
/* Turns the view as the TIFF structure of an EXIF block says. A damaged block says nothing. */
void cli_image_orient(cli_image *image, const uint8_t *exif, size_t size_bytes);

/* png.c and jpeg.c. In a build without the library, these fail and say so. */
bool cli_png_decode(const uint8_t *bytes, size_t size_bytes, cli_decoded *out);
bool cli_jpeg_decode(const uint8_t *bytes, size_t size_bytes, cli_decoded *out);
extern const bool cli_has_png;
/* Takes dense bytes, grey or RGB. */
bool cli_png_write(const cli_image *image, FILE *to);

#endif
