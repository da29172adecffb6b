/* The ModelDescription message: a model's interface, as an app sees it. */
#ifndef AK_FORMATS_MODEL_DESCRIPTION_H
#define AK_FORMATS_MODEL_DESCRIPTION_H

#include "formats/protobuf.h"
#include "ir/builder.h"

#include <anekit/description.h>

#define AK_PORT_KINDS 3

typedef struct ak_feature {
    ak_proto message;
    const char *text;
    anekit_dtype dtype; /* of an array or a state, else ANEKIT_DTYPE_INVALID */
    anekit_color_space color_space;
    bool is_optional;
    double default_value;
    ak_flexible_input shapes; /* also holds the name; all its shapes have one rank */
} ak_feature;

/* The interface of one function. */
typedef struct ak_signature {
    const char *name;
    ak_feature *features[AK_PORT_KINDS]; /* by anekit_port_kind */
    size_t counts[AK_PORT_KINDS];
    const char *label, *probabilities; /* a classifier's two outputs, else "" */
} ak_signature;

/* Where a signature's parts lie: in the description itself, or in one of its `functions`. */
typedef struct ak_signature_fields {
    uint32_t features[AK_PORT_KINDS], label, probabilities;
} ak_signature_fields;
extern const ak_signature_fields ak_single_function_fields, ak_multifunction_fields;

/* It points into the serialized message and into itself, so it must stay where it is. */
typedef struct ak_model_description {
    ak_arena arena;
    ak_proto_fault fault;
    ak_proto message;
    bool is_multifunction;
    const char *default_function; /* or "" */
    ak_signature *signatures;
    size_t signature_count;
    ak_map by_name;
} ak_model_description;

/* NULL data gives an empty description. Free it even after a failure. */
anekit_status ak_model_description_parse(ak_model_description *description, const void *data,
                                         size_t size_bytes, const ak_loc *loc, anekit_diags *diags);
void ak_model_description_free(ak_model_description *description);

/* The signature of a function; an empty one where the description has none. */
const ak_signature *ak_model_description_find(const ak_model_description *description,
                                              const char *function);

/* Gives the open function's inputs that have unknown dimensions the signature's shapes. */
void ak_signature_set_flexible(const ak_signature *signature, ak_builder *builder);

/* The function's `classify` op, or NULL. */
const ak_op *ak_func_classifier(const ak_func *func);

/* Appends the fields of the module's description: whatever its source said that still holds, and
 * the rest from its ports. */
anekit_status ak_model_description_write(ak_text *out, const ak_module *module,
                                         bool *is_multifunction, anekit_diags *diags);

#endif
