/* What a Core ML model says about itself beyond its program: metadata, which ports are images, the
 * shapes that flexible inputs accept, and a classifier's labels. */
#ifndef ANEKIT_DESCRIPTION_H
#define ANEKIT_DESCRIPTION_H

#include <anekit/module.h>

/* An image port is a tensor [1, channels, height, width] with its channels in this order. Eight-bit
 * pixels run from 0 to 255; any scale and bias are ops of the program. */
typedef enum anekit_color_space {
    ANEKIT_COLOR_NONE = 0, /* not an image */
    ANEKIT_COLOR_GRAY = 10,
    ANEKIT_COLOR_RGB = 20,
    ANEKIT_COLOR_BGR = 30,
    ANEKIT_COLOR_GRAY_FP16 = 40,
} anekit_color_space;

typedef struct anekit_feature {
    const anekit_port *port;
    const char *text; /* the author's words, or "" */
    anekit_color_space color_space;
    bool is_optional;
    const anekit_type *default_shape; /* the port's own if that is fixed; NULL without one */
    const int64_t *least, *greatest;  /* per axis, -1 for no upper bound; NULL without a range */
    const anekit_type *enumerated;
    size_t enumerated_count;
    /* Where an app leaves an optional input out, Core ML fills its default shape with this. A
     * request needs every input, so do the same. */
    double default_value;
} anekit_feature;

typedef struct anekit_metadata_entry {
    const char *key, *value;
} anekit_metadata_entry;

typedef struct anekit_description {
    const char *text, *author, *license, *version; /* "" where the model is silent */
    const anekit_metadata_entry *user_defined;     /* sorted by key */
    size_t user_defined_count;

    const anekit_feature *const *features; /* the function's inputs, then its outputs */
    size_t feature_count;

    /* Of a classifier, else 0 and NULL. Element i of the output `probabilities` belongs to label i.
     * Integer labels are given in decimal. */
    const char *const *labels;
    size_t label_count;
    const char *probabilities;
} anekit_description;

/* Describes one function; NULL means the default. Any module has a description, if only of its
 * ports. It never changes, and keeps the module alive. */
ANEKIT_API anekit_status anekit_module_describe(const anekit_module *module, const char *function,
                                                anekit_description **out, anekit_diags *diags);
ANEKIT_API void anekit_description_destroy(anekit_description *description);

/* NULL where there is no such port. */
ANEKIT_API const anekit_feature *anekit_description_find(const anekit_description *description,
                                                         const char *port);

#endif
