/* Types, and tensors whose contents may be known. */
#ifndef AK_IR_TENSOR_H
#define AK_IR_TENSOR_H

#include "base/diag.h"

#include <anekit/types.h>

typedef enum ak_kind {
    AK_KIND_TENSOR = 0,
    AK_KIND_STATE,
    AK_KIND_LIST,
    AK_KIND_BUFFER, /* tensor_buffer: a port with an explicit layout, dense in our memory */
} ak_kind;

/* The one description of a value, for type inference and for evaluation alike. */
typedef struct ak_tensor {
    anekit_type type; /* of a list: its elements' type */
    ak_kind kind;
    int64_t list_length; /* or ANEKIT_DIM_UNKNOWN */
    /* Dense, row-major and aligned; NULL while unknown. Strings are `const char *`. A list holds
     * its elements one after another. */
    void *data;
} ak_tensor;

#define AK_DTYPE_COUNT (ANEKIT_UINT64 + 1)

/* Sets of dtypes. */
#define AK_DTYPE(dtype) (1U << (dtype))
#define AK_FLOATS (AK_DTYPE(ANEKIT_FP16) | AK_DTYPE(ANEKIT_BF16) | AK_DTYPE(ANEKIT_FP32))
#define AK_INT32 AK_DTYPE(ANEKIT_INT32)
#define AK_BYTES (AK_DTYPE(ANEKIT_INT8) | AK_DTYPE(ANEKIT_UINT8))
#define AK_SHORTS (AK_DTYPE(ANEKIT_INT16) | AK_DTYPE(ANEKIT_UINT16))
#define AK_INTS (AK_INT32 | AK_SHORTS | AK_BYTES)
#define AK_BOOL AK_DTYPE(ANEKIT_BOOL)
#define AK_STRING AK_DTYPE(ANEKIT_STRING)
#define AK_NUMBERS (AK_FLOATS | AK_INTS)
#define AK_VALUES (AK_NUMBERS | AK_BOOL)
#define AK_ANY_DTYPE (~1U)

bool ak_dtype_is_signed(anekit_dtype dtype);
/* The least and the greatest finite value. */
void ak_dtype_range(anekit_dtype dtype, double *least, double *greatest);

bool ak_type_is_static(const anekit_type *type);
bool ak_shape_equal(const anekit_type *a, const anekit_type *b);
bool ak_type_equal(const anekit_type *a, const anekit_type *b);
/* Equal, except where either has an unknown dimension. */
bool ak_shape_compatible(const anekit_type *a, const anekit_type *b);
/* The same, for kind, dtype and shape. */
bool ak_tensor_compatible(const ak_tensor *a, const ak_tensor *b);
/* Refuses a bad dtype, rank or dimension, and a size beyond ANEKIT_MAX_TENSOR_BYTES. After it, no
 * product of the known dimensions overflows, even where one of them is 0. */
anekit_status ak_type_check(const anekit_type *type, const ak_loc *loc, anekit_diags *diags);
/* The same, with a list's length. */
anekit_status ak_tensor_check(const ak_tensor *tensor, const ak_loc *loc, anekit_diags *diags);
bool ak_tensor_is_static(const ak_tensor *tensor);
/* The product of dims[begin] to dims[end - 1]; ANEKIT_DIM_UNKNOWN if one of them is. */
int64_t ak_dims_product(const anekit_type *type, int begin, int end);
/* Dense row-major strides, in elements. */
void ak_type_strides(const anekit_type *type, int64_t strides[ANEKIT_MAX_RANK]);
/* Steps a row-major index. False when it wraps round to all zeros. */
bool ak_index_next(const anekit_type *type, int64_t index[ANEKIT_MAX_RANK]);

/* For messages: ak_type_text(&type).text is "tensor<fp16, [1, ?]>", ak_shape_text "[1, ?]". */
typedef struct ak_label {
    char text[400];
} ak_label;
ak_label ak_shape_text(const anekit_type *type);
ak_label ak_type_text(const anekit_type *type);
ak_label ak_tensor_text(const ak_tensor *tensor);

/* One element of any numeric dtype, packed ones included. Stores round floats to nearest even.
 * Integers truncate towards zero and saturate, NaN becomes 0, and a bool is "not zero". */
double ak_load(anekit_dtype dtype, const void *data, size_t index);
void ak_store(anekit_dtype dtype, void *data, size_t index, double value);
/* The same for integers, exactly. A store wraps round. */
int64_t ak_load_int(anekit_dtype dtype, const void *data, size_t index);
void ak_store_int(anekit_dtype dtype, void *data, size_t index, int64_t value);

/* `count` dense elements, converted as by ak_store. */
void ak_convert(anekit_dtype to_dtype, void *to, anekit_dtype from_dtype, const void *from,
                size_t count);

/* Elements and bytes of `data`, all of a list's elements included. */
size_t ak_count(const ak_tensor *tensor);
size_t ak_bytes(const ak_tensor *tensor);

static inline double ak_get(const ak_tensor *tensor, size_t index)
{
    return ak_load(tensor->type.dtype, tensor->data, index);
}

static inline int64_t ak_get_int(const ak_tensor *tensor, size_t index)
{
    return ak_load_int(tensor->type.dtype, tensor->data, index);
}

static inline void ak_set(ak_tensor *tensor, size_t index, double value)
{
    ak_store(tensor->type.dtype, tensor->data, index, value);
}

static inline void ak_set_int(ak_tensor *tensor, size_t index, int64_t value)
{
    ak_store_int(tensor->type.dtype, tensor->data, index, value);
}

/* Copies a run of elements, converting if the dtypes differ. */
void ak_copy_elements(ak_tensor *to, size_t to_index, const ak_tensor *from, size_t from_index,
                      size_t count);

/* anekit_array_copy for arrays with equal element counts but perhaps different shapes: both are
 * walked in row-major order. */
anekit_status ak_array_copy_reshaped(const anekit_array *to, const anekit_array *from,
                                     anekit_diags *diags);

#endif
