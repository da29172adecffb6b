/* Pictures as a model's inputs and outputs. */
#ifndef ANEKIT_CLI_PICTURES_H
#define ANEKIT_CLI_PICTURES_H

#include "cli.h"

#include <anekit/description.h>

typedef struct cli_picture_request {
    const char *path;
    const anekit_feature *feature;
    const anekit_type *shape; /* NULL: the accepted shape that is nearest to the picture's */
    bool is_quiet;            /* the notes have been given for another sample */
} cli_picture_request;

/* Whether the file begins as an image of any format does. */
bool cli_is_picture_file(const char *path);
/* Whether the array is H x W, H x W x C or 1 x H x W x C. */
bool cli_is_picture_array(const anekit_type *type);

/* Each gives fp32 in a shape of the port's, under --resize and --normalize. */
int cli_load_picture(cli_context *cli, const cli_picture_request *request, anekit_array *out);
int cli_picture_from_array(cli_context *cli, const cli_picture_request *request,
                           const anekit_array *array, anekit_array *out);

/* Notes that the values for an image input look scaled already, if they do. */
void cli_check_pixel_scale(cli_context *cli, const cli_picture_request *request,
                           const anekit_array *array);

/* Writes an image output of 8 bits as a PNG, if this build can. Does nothing for another output. */
int cli_save_picture(cli_context *cli, const anekit_feature *feature, const anekit_array *array,
                     const char *path);

#endif
