/* Element types, tensor types, ports and arrays in ordinary memory. */
#ifndef ANEKIT_TYPES_H
#define ANEKIT_TYPES_H

#include <anekit/status.h>

#define ANEKIT_MAX_RANK 16
#define ANEKIT_MAX_TENSOR_BYTES ((uint64_t)1 << 36)
#define ANEKIT_DIM_UNKNOWN ((int64_t)(-1))

/* A bool takes a byte. A string, such as a classifier's label, is a `const char *` that lasts as
 * long as the buffer that it came from. Types under 8 bits are packed as in weight files: one bit
 * stream, least significant bit first. */
typedef enum anekit_dtype {
    ANEKIT_DTYPE_INVALID = 0,
    ANEKIT_BOOL = 1,
    ANEKIT_STRING = 2,
    ANEKIT_FP16 = 3,
    ANEKIT_BF16 = 4,
    ANEKIT_FP32 = 5,
    ANEKIT_FP64 = 6,
    ANEKIT_INT4 = 7,
    ANEKIT_INT8 = 8,
    ANEKIT_INT16 = 9,
    ANEKIT_INT32 = 10,
    ANEKIT_INT64 = 11,
    ANEKIT_UINT1 = 12,
    ANEKIT_UINT2 = 13,
    ANEKIT_UINT3 = 14,
    ANEKIT_UINT4 = 15,
    ANEKIT_UINT6 = 16,
    ANEKIT_UINT8 = 17,
    ANEKIT_UINT16 = 18,
    ANEKIT_UINT32 = 19,
    ANEKIT_UINT64 = 20,
} anekit_dtype;

/* MIL's name, such as "fp16". */
ANEKIT_API const char *anekit_dtype_name(anekit_dtype dtype);
/* ANEKIT_DTYPE_INVALID for an unknown name. */
ANEKIT_API anekit_dtype anekit_dtype_from_name(const char *name);
ANEKIT_API size_t anekit_dtype_bits(anekit_dtype dtype);
ANEKIT_API bool anekit_dtype_is_float(anekit_dtype dtype);

/* A 2 x 3 matrix is (anekit_type){ANEKIT_FP32, 2, {2, 3}}. A scalar has rank 0. */
typedef struct anekit_type {
    anekit_dtype dtype;
    int32_t rank;
    int64_t dims[ANEKIT_MAX_RANK];
} anekit_type;

/* Elements, and bytes when stored densely. Both are 0 while a dimension is unknown, and for a type
 * beyond the limits above. */
ANEKIT_API size_t anekit_type_count(const anekit_type *type);
ANEKIT_API size_t anekit_type_bytes(const anekit_type *type);

typedef enum anekit_port_kind {
    ANEKIT_PORT_INPUT = 0,
    ANEKIT_PORT_OUTPUT = 1,
    ANEKIT_PORT_STATE = 2, /* read and written in place, so it lasts from run to run */
} anekit_port_kind;

typedef struct anekit_port {
    const char *name;
    anekit_port_kind kind;
    anekit_type type;
} anekit_port;

/* A view of a tensor in ordinary memory. It owns nothing. */
typedef struct anekit_array {
    anekit_type type;
    void *data;                   /* the element whose indices are all 0 */
    const int64_t *strides_bytes; /* one per axis, of any sign; NULL for dense row-major */
} anekit_array;

/* A zeroed dense array that owns its memory. A size that the machine cannot hold is refused. */
ANEKIT_API anekit_status anekit_array_create(const anekit_type *type, anekit_array **out,
                                             anekit_diags *diags);
/* Only for an array that anekit made. */
ANEKIT_API void anekit_array_destroy(anekit_array *array);

/* Copies between arrays of one shape that do not overlap, converting the elements. Floats round to
 * nearest. A value that an integer or bool destination cannot hold exactly is an error, and leaves
 * the destination as it was. */
ANEKIT_API anekit_status anekit_array_copy(const anekit_array *to, const anekit_array *from,
                                           anekit_diags *diags);

#endif
