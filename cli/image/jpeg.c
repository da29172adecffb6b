#include "image.h"

#ifdef CLI_WITH_JPEG

#include <setjmp.h>
#include <string.h>

/* It needs stdio.h before it, and jerror.h needs it. */
#include <jpeglib.h>

#include <jerror.h>

/* Encoders write about ten. Each costs a pass over the image, however few bytes it has. */
#define MOST_SCANS 100

typedef struct decoder {
    struct jpeg_decompress_struct jpeg; /* first, so that the callbacks find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    cli_decoded *out;
} decoder;

static void give_up(j_common_ptr common)
{
    decoder *d = (decoder *)common;
    char message[JMSG_LENGTH_MAX];
    d->errors.format_message(common, message);
    cli_decoded_fail(d->out, "the JPEG is damaged or of a rare kind: %s", message);
    longjmp(d->escape, 1);
}

/* After most warnings libjpeg would make up the pixels that it could not read. */
static void hear_warning(j_common_ptr common, int level)
{
    int code = common->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        give_up(common);
}

static void count_scans(j_common_ptr common)
{
    decoder *d = (decoder *)common;
    if (d->jpeg.input_scan_number <= MOST_SCANS)
        return;
    cli_decoded_fail(d->out, "the JPEG has more than %d scans", MOST_SCANS);
    longjmp(d->escape, 1);
}

/* JPEG files store each ink inverted. The fourth channel becomes an opaque alpha. */
static void inks_to_light(uint8_t *pixel, int64_t count)
{
    for (; count > 0; count--, pixel += 4) {
        for (int channel = 0; channel < 3; channel++)
            pixel[channel] = (uint8_t)((pixel[channel] * pixel[3] + 127) / 255);
        pixel[3] = 255;
    }
}

static bool read_pixels(struct jpeg_decompress_struct *jpeg, cli_decoded *out)
{
    static const char exif_mark[6] = "Exif\0";
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return cli_decoded_fail(out, "the JPEG's %d channels are neither grey, RGB nor CMYK",
                                jpeg->num_components);
    if (!cli_decoded_reserve(out, jpeg->image_width, jpeg->image_height, jpeg->num_components))
        return false;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = out->memory + jpeg->output_scanline * out->image.row_step;
        jpeg_read_scanlines(jpeg, &row, 1);
        if (jpeg->out_color_space == JCS_CMYK)
            inks_to_light(row, out->image.width);
    }
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        if (marker->data_length > sizeof exif_mark &&
            memcmp(marker->data, exif_mark, sizeof exif_mark) == 0) {
            cli_image_orient(&out->image, marker->data + sizeof exif_mark,
                             marker->data_length - sizeof exif_mark);
            break;
        }
    }
    return true;
}

static bool read_guarded(decoder *d, const uint8_t *bytes, size_t size_bytes)
{
    if (setjmp(d->escape))
        return false;
    jpeg_create_decompress(&d->jpeg);
    d->jpeg.progress = &d->progress;
    jpeg_mem_src(&d->jpeg, bytes, size_bytes);
    return read_pixels(&d->jpeg, d->out);
}

bool cli_jpeg_decode(const uint8_t *bytes, size_t size_bytes, cli_decoded *out)
{
    decoder d = {.progress = {count_scans}, .out = out};
    d.jpeg.err = jpeg_std_error(&d.errors);
    d.errors.error_exit = give_up;
    d.errors.emit_message = hear_warning;
    bool is_read = read_guarded(&d, bytes, size_bytes);
    jpeg_destroy_decompress(&d.jpeg);
    return is_read;
}

#else

bool cli_jpeg_decode(const uint8_t *bytes, size_t size_bytes, cli_decoded *out)
{
    (void)bytes;
    (void)size_bytes;
    return cli_decoded_fail(out, "this build has no libjpeg; run `make setup all`, or give a .npy");
}

#endif
