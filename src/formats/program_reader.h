/* Reads the Program message, which is MIL as protobuf. Failures are recorded in the builder, and
 * damage in the message's fault. */
#ifndef AK_FORMATS_PROGRAM_READER_H
#define AK_FORMATS_PROGRAM_READER_H

#include "formats/model_description.h"
#include "formats/weights.h"

typedef struct ak_program_reader {
    ak_builder *builder;
    ak_weights *weights;
    const ak_model_description *description;
    ak_arena scratch; /* lasts for one op */
    bool has_context; /* the error already says where it is */
} ak_program_reader;

/* Adds the program's functions to the builder. */
void ak_program_read(ak_builder *builder, ak_weights *weights,
                     const ak_model_description *description, ak_proto program);

/* Records that the program is ill-formed, and yields false. */
#define ak_program_invalid(reader, ...)                                                            \
    (ak_builder_fail((reader)->builder, ANEKIT_ERROR_INVALID, "bad-program", __VA_ARGS__), false)
#define ak_program_unsupported(reader, ...)                                                        \
    (ak_builder_fail((reader)->builder, ANEKIT_ERROR_UNSUPPORTED, "unsupported", __VA_ARGS__),     \
     false)

/* A ValueType that a variable can have. */
bool ak_program_read_type(ak_program_reader *reader, ak_proto type, ak_tensor *out);
/* A Value as an operand. A list of scalars becomes a vector. */
ak_value *ak_program_read_literal(ak_program_reader *reader, ak_proto value);
/* A Value as an attribute's type and value, in the scratch arena. */
bool ak_program_read_attribute(ak_program_reader *reader, ak_proto value, ak_attribute *out);

#endif
