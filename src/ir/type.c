#include "ir/tensor.h"

#include <inttypes.h>
#include <stdio.h>

bool ak_type_is_static(const anekit_type *type)
{
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] < 0)
            return false;
    return true;
}

/* Counts a dimension of 0 as 1, so that every partial product is bounded too. */
static bool is_within_limit(const anekit_type *type)
{
    uint64_t bits = AK_MAX(anekit_dtype_bits(type->dtype), 1);
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] > 0 && __builtin_mul_overflow(bits, (uint64_t)type->dims[i], &bits))
            return false;
    return bits / 8 <= ANEKIT_MAX_TENSOR_BYTES;
}

size_t anekit_type_count(const anekit_type *type)
{
    if (!type || type->rank < 0 || type->rank > ANEKIT_MAX_RANK || !ak_type_is_static(type) ||
        !is_within_limit(type))
        return 0;
    return (size_t)ak_dims_product(type, 0, type->rank);
}

size_t anekit_type_bytes(const anekit_type *type)
{
    return type ? (anekit_type_count(type) * anekit_dtype_bits(type->dtype) + 7) / 8 : 0;
}

anekit_status ak_type_check(const anekit_type *type, const ak_loc *loc, anekit_diags *diags)
{
    if (anekit_dtype_bits(type->dtype) == 0)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-type", loc, "%d is not an element type",
                       (int)type->dtype);
    if (type->rank < 0 || type->rank > ANEKIT_MAX_RANK)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "rank-too-high", loc,
                       "rank %d is outside the limit of 0 to %d", type->rank, ANEKIT_MAX_RANK);
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] < ANEKIT_DIM_UNKNOWN)
            return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-type", loc,
                           "the shape %s has a negative dimension", ak_shape_text(type).text);
    if (!is_within_limit(type))
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "tensor-too-large", loc,
                       "%s is larger than the limit of %d GiB for one tensor",
                       ak_type_text(type).text, (int)(ANEKIT_MAX_TENSOR_BYTES >> 30));
    return ANEKIT_OK;
}

bool ak_shape_equal(const anekit_type *a, const anekit_type *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

bool ak_type_equal(const anekit_type *a, const anekit_type *b)
{
    return a->dtype == b->dtype && ak_shape_equal(a, b);
}

bool ak_shape_compatible(const anekit_type *a, const anekit_type *b)
{
    if (a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i] && a->dims[i] >= 0 && b->dims[i] >= 0)
            return false;
    return true;
}

bool ak_tensor_compatible(const ak_tensor *a, const ak_tensor *b)
{
    return a->kind == b->kind && a->type.dtype == b->type.dtype &&
           ak_shape_compatible(&a->type, &b->type);
}

int64_t ak_dims_product(const anekit_type *type, int begin, int end)
{
    int64_t product = 1;
    for (int i = begin; i < end; i++) {
        if (type->dims[i] < 0)
            return ANEKIT_DIM_UNKNOWN;
        product *= type->dims[i];
    }
    return product;
}

void ak_type_strides(const anekit_type *type, int64_t strides[ANEKIT_MAX_RANK])
{
    int64_t stride = 1;
    for (int i = type->rank - 1; i >= 0; i--) {
        strides[i] = stride;
        stride *= type->dims[i];
    }
}

bool ak_index_next(const anekit_type *type, int64_t index[ANEKIT_MAX_RANK])
{
    for (int i = type->rank - 1; i >= 0; i--) {
        if (++index[i] < type->dims[i])
            return true;
        index[i] = 0;
    }
    return false;
}

size_t ak_count(const ak_tensor *tensor)
{
    int64_t count = ak_dims_product(&tensor->type, 0, tensor->type.rank);
    if (count > 0 && tensor->kind == AK_KIND_LIST)
        count *= tensor->list_length;
    return count > 0 ? (size_t)count : 0;
}

size_t ak_bytes(const ak_tensor *tensor)
{
    return (ak_count(tensor) * anekit_dtype_bits(tensor->type.dtype) + 7) / 8;
}

static void label_add(ak_label *label, const char *text)
{
    size_t length = strlen(label->text);
    (void)snprintf(label->text + length, sizeof label->text - length, "%.*s",
                   (int)(sizeof label->text - length - 1), text);
}

static void label_add_dim(ak_label *label, int64_t dim)
{
    char digits[24] = "?";
    if (dim != ANEKIT_DIM_UNKNOWN)
        (void)snprintf(digits, sizeof digits, "%" PRId64, dim);
    label_add(label, digits);
}

ak_label ak_shape_text(const anekit_type *type)
{
    ak_label label = {"["};
    for (int i = 0; i < AK_MIN(type->rank, ANEKIT_MAX_RANK); i++) {
        label_add(&label, i ? ", " : "");
        label_add_dim(&label, type->dims[i]);
    }
    label_add(&label, "]");
    return label;
}

ak_label ak_type_text(const anekit_type *type)
{
    return ak_tensor_text(&(ak_tensor){*type});
}

ak_label ak_tensor_text(const ak_tensor *tensor)
{
    static const char *const openings[] = {
        [AK_KIND_TENSOR] = "tensor<",
        [AK_KIND_STATE] = "state<tensor<",
        [AK_KIND_LIST] = "list<tensor<",
        [AK_KIND_BUFFER] = "tensor_buffer<",
    };
    ak_label label = {""};
    label_add(&label, openings[tensor->kind]);
    label_add(&label, anekit_dtype_name(tensor->type.dtype));
    label_add(&label, ", ");
    label_add(&label, ak_shape_text(&tensor->type).text);
    if (tensor->kind == AK_KIND_LIST) {
        label_add(&label, ">, ");
        label_add_dim(&label, tensor->list_length);
    }
    label_add(&label, tensor->kind == AK_KIND_STATE ? ">>" : ">");
    return label;
}

anekit_status ak_tensor_check(const ak_tensor *tensor, const ak_loc *loc, anekit_diags *diags)
{
    AK_TRY(ak_type_check(&tensor->type, loc, diags));
    if (tensor->kind != AK_KIND_LIST || tensor->list_length == ANEKIT_DIM_UNKNOWN)
        return ANEKIT_OK;
    uint64_t element_bytes = anekit_type_bytes(&tensor->type);
    if ((uint64_t)tensor->list_length > ANEKIT_MAX_TENSOR_BYTES / AK_MAX(element_bytes, 1))
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "tensor-too-large", loc,
                       "%s is larger than the limit of %d GiB for one list",
                       ak_tensor_text(tensor).text, (int)(ANEKIT_MAX_TENSOR_BYTES >> 30));
    return ANEKIT_OK;
}

bool ak_tensor_is_static(const ak_tensor *tensor)
{
    return ak_type_is_static(&tensor->type) &&
           (tensor->kind != AK_KIND_LIST || tensor->list_length >= 0);
}
