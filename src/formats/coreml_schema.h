/* Field numbers and codes of Core ML's messages, from the descriptors in coremltools 9.0
 * (Model_pb2, FeatureTypes_pb2 and MIL_pb2). */
#ifndef AK_FORMATS_COREML_SCHEMA_H
#define AK_FORMATS_COREML_SCHEMA_H

#include "ir/tensor.h"

/* Opset ios18 is named CoreML8, and needs specification version 9. */
#define AK_OPSET_MINUS_COREML 10
#define AK_OPSET_MINUS_SPECIFICATION 9
#define AK_SPECIFICATION_IOS18 9

/* clang-format off */
enum {
    PB_ONLY = 1, /* the field of a message that has just one */
    PB_KEY = 1, PB_MAPPED = 2, /* of a map's entry, a dictionary's pair and a dictionary's type */

    PB_MODEL_VERSION = 1, PB_MODEL_DESCRIPTION = 2, PB_MODEL_PIPELINE_CLASSIFIER = 200,
    PB_MODEL_PIPELINE_REGRESSOR = 201, PB_MODEL_PIPELINE = 202, PB_MODEL_NETWORK_REGRESSOR = 303,
    PB_MODEL_NETWORK_CLASSIFIER = 403, PB_MODEL_NETWORK = 500, PB_MODEL_PROGRAM = 502,
    PB_PIPELINE_MODELS = 1,

    PB_DESCRIPTION_FUNCTIONS = 20, PB_DESCRIPTION_DEFAULT = 21, PB_DESCRIPTION_METADATA = 100,
    PB_SIGNATURE_NAME = 1,
    PB_METADATA_TEXT = 1, PB_METADATA_VERSION = 2, PB_METADATA_AUTHOR = 3, PB_METADATA_LICENSE = 4,
    PB_METADATA_USER = 100,
    PB_FEATURE_NAME = 1, PB_FEATURE_TEXT = 2, PB_FEATURE_TYPE = 3,
    PB_FEATURE_INT64 = 1, PB_FEATURE_STRING = 3, PB_FEATURE_IMAGE = 4, PB_FEATURE_ARRAY = 5,
    PB_FEATURE_DICT = 6, PB_FEATURE_STATE = 8, PB_FEATURE_OPTIONAL = 1000,
    PB_DICT_INT64_KEYS = 1, PB_DICT_STRING_KEYS = 2,
    PB_ARRAY_SHAPE = 1, PB_ARRAY_DTYPE = 2,
    PB_ARRAY_DEFAULT_INT = 41, PB_ARRAY_DEFAULT_FLOAT = 51, PB_ARRAY_DEFAULT_DOUBLE = 61,
    PB_IMAGE_WIDTH = 1, PB_IMAGE_HEIGHT = 2, PB_IMAGE_COLORS = 3,
    PB_SHAPES_ENUMERATED = 21, PB_SHAPES_RANGE = 31, /* of an array or an image */
    PB_RANGE_LEAST = 1, PB_RANGE_GREATEST = 2,

    PB_PROGRAM_VERSION = 1, PB_PROGRAM_FUNCTIONS = 2, PB_PROGRAM_ATTRIBUTES = 4,
    PB_FUNCTION_INPUTS = 1, PB_FUNCTION_OPSET = 2, PB_FUNCTION_BLOCKS = 3,
    PB_FUNCTION_ATTRIBUTES = 4,
    PB_BLOCK_INPUTS = 1, PB_BLOCK_OUTPUTS = 2, PB_BLOCK_OPS = 3,
    PB_OP_TYPE = 1, PB_OP_INPUTS = 2, PB_OP_OUTPUTS = 3, PB_OP_BLOCKS = 4, PB_OP_ATTRIBUTES = 5,
    PB_BINDING_NAME = 1, PB_BINDING_VALUE = 2,
    PB_DECL_NAME = 1, PB_DECL_TYPE = 2,

    PB_TYPE_TENSOR = 1, PB_TYPE_LIST = 2, PB_TYPE_TUPLE = 3, PB_TYPE_DICT = 4, PB_TYPE_STATE = 5,
    PB_TENSOR_DTYPE = 1, PB_TENSOR_RANK = 2, PB_TENSOR_DIMS = 3,
    PB_LIST_ELEMENT = 1, PB_LIST_LENGTH = 2,
    PB_DIM_CONSTANT = 1, PB_DIM_UNKNOWN = 2,

    PB_VALUE_TYPE = 2, PB_VALUE_IMMEDIATE = 3, PB_VALUE_BLOB = 5,
    PB_BLOB_PATH = 1, PB_BLOB_OFFSET = 2,
    PB_IMMEDIATE_TENSOR = 1, PB_IMMEDIATE_TUPLE = 2, PB_IMMEDIATE_LIST = 3, PB_IMMEDIATE_DICT = 4,
    PB_DATA_FLOATS = 1, PB_DATA_INTS = 2, PB_DATA_BOOLS = 3, PB_DATA_STRINGS = 4,
    PB_DATA_LONGS = 5, PB_DATA_DOUBLES = 6, PB_DATA_BYTES = 7,
};
/* clang-format on */

typedef struct ak_coreml_dtype {
    uint32_t mil;   /* MIL's DataType */
    uint32_t field; /* where coremltools puts immediate elements */
    uint32_t array; /* a feature's ArrayDataType, or 0 */
} ak_coreml_dtype;

extern const ak_coreml_dtype ak_coreml_dtypes[AK_DTYPE_COUNT];

/* ANEKIT_DTYPE_INVALID for an unknown code. */
anekit_dtype ak_dtype_from_mil_code(uint64_t code);
anekit_dtype ak_dtype_from_array_code(uint64_t code);

#endif
