#include "image.h"

#ifdef CLI_WITH_PNG

#include <png.h>
#include <string.h>

const bool cli_has_png = true;

typedef struct source {
    const uint8_t *bytes;
    size_t left;
} source;

static void read_bytes(png_structp png, png_bytep to, size_t count)
{
    source *from = png_get_io_ptr(png);
    if (count > from->left)
        png_error(png, "the file ends too soon");
    memcpy(to, from->bytes, count);
    from->bytes += count;
    from->left -= count;
}

static void give_up(png_structp png, png_const_charp message)
{
    cli_decoded_fail(png_get_error_ptr(png), "the PNG is damaged: %s", message);
    png_longjmp(png, 1);
}

/* Warnings are about chunks that do not hold pixels. */
static void ignore(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static bool read_pixels(png_structp png, png_infop info, cli_decoded *out)
{
    png_read_info(png, info);
    png_set_expand(png);
    png_set_scale_16(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    if (!cli_decoded_reserve(out, png_get_image_width(png, info), png_get_image_height(png, info),
                             png_get_channels(png, info)))
        return false;
    for (int pass = 0; pass < passes; pass++)
        for (int64_t row = 0; row < out->image.height; row++)
            png_read_row(png, out->memory + row * out->image.row_step, NULL);
    png_read_end(png, info);
    png_bytep exif;
    png_uint_32 exif_bytes;
    if (png_get_eXIf_1(png, info, &exif_bytes, &exif))
        cli_image_orient(&out->image, exif, exif_bytes);
    return true;
}

static bool read_guarded(png_structp png, png_infop info, cli_decoded *out)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    return read_pixels(png, info, out);
}

bool cli_png_decode(const uint8_t *bytes, size_t size_bytes, cli_decoded *out)
{
    source from = {bytes, size_bytes};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, out, give_up, ignore);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &from, read_bytes);
    bool is_read = info ? read_guarded(png, info, out) : cli_decoded_fail(out, "out of memory");
    png_destroy_read_struct(&png, &info, NULL);
    return is_read;
}

bool cli_png_write(const cli_image *image, FILE *to)
{
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)image->width,
                     .height = (png_uint_32)image->height,
                     .format = image->channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB};
    return png_image_write_to_stdio(&png, to, 0, image->data, 0, NULL) != 0;
}

#else

const bool cli_has_png = false;

bool cli_png_decode(const uint8_t *bytes, size_t size_bytes, cli_decoded *out)
{
    (void)bytes;
    (void)size_bytes;
    return cli_decoded_fail(out, "this build has no libpng; run `make setup all`, or give a .npy");
}

bool cli_png_write(const cli_image *image, FILE *to)
{
    (void)image;
    (void)to;
    return false;
}

#endif
