/* Strided copies with conversion. */
#include "base/storage.h"
#include "ir/tensor.h"

#include <math.h>

/* Walks an array in row-major order, one contiguous run at a time. */
typedef struct cursor {
    const anekit_array *array;
    anekit_type outer; /* the axes that are left of the run */
    int64_t index[ANEKIT_MAX_RANK];
    ak_tensor run;
    size_t run_length, position;
} cursor;

static cursor cursor_at_start(const anekit_array *array)
{
    cursor at = {array, array->type, .run = {{array->type.dtype}, .data = array->data}};
    int64_t element_bytes = (int64_t)anekit_dtype_bits(array->type.dtype) / 8, length = 1;
    for (int axis = array->type.rank - 1; axis >= 0; axis--) {
        if (array->strides_bytes && array->type.dims[axis] != 1 &&
            array->strides_bytes[axis] != length * element_bytes)
            break;
        length *= array->type.dims[axis];
        at.outer.rank = axis;
    }
    at.run_length = (size_t)length;
    return at;
}

static void cursor_advance(cursor *at, size_t count)
{
    at->position += count;
    if (at->position < at->run_length || !ak_index_next(&at->outer, at->index))
        return;
    int64_t offset = 0;
    for (int axis = 0; axis < at->outer.rank; axis++)
        offset += at->index[axis] * at->array->strides_bytes[axis];
    at->run.data = (char *)at->array->data + offset;
    at->position = 0;
}

static anekit_status check_array(const anekit_array *array, anekit_diags *diags)
{
    if (!array)
        return ak_fail_argument(diags, "the array is NULL");
    if (ak_type_check(&array->type, NULL, diags) != ANEKIT_OK)
        return ANEKIT_ERROR_ARGUMENT;
    if (!ak_type_is_static(&array->type))
        return ak_fail_argument(diags, "the shape %s has an unknown dimension",
                                ak_shape_text(&array->type).text);
    if (!array->data && anekit_type_count(&array->type) > 0)
        return ak_fail_argument(diags, "the array has no data");
    if (array->strides_bytes && anekit_dtype_bits(array->type.dtype) < 8)
        return ak_fail_argument(diags, "an array of %s is packed, so it cannot have strides",
                                anekit_dtype_name(array->type.dtype));
    return ANEKIT_OK;
}

static anekit_status check_exact(anekit_dtype dtype, const anekit_array *from, anekit_diags *diags)
{
    double least, greatest;
    ak_dtype_range(dtype, &least, &greatest);
    cursor at = cursor_at_start(from);
    for (size_t i = 0, count = anekit_type_count(&from->type); i < count; i++) {
        double value = ak_get(&at.run, at.position);
        if (!(value >= least && value <= greatest && value == floor(value)))
            return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "value-out-of-range", NULL,
                           "element %zu is %.15g, which %s cannot hold", i, value,
                           anekit_dtype_name(dtype));
        cursor_advance(&at, 1);
    }
    return ANEKIT_OK;
}

static anekit_status copy_checked(const anekit_array *to, const anekit_array *from,
                                  anekit_diags *diags)
{
    anekit_dtype to_dtype = to->type.dtype, from_dtype = from->type.dtype;
    if ((to_dtype == ANEKIT_STRING) != (from_dtype == ANEKIT_STRING))
        return ak_fail_argument(diags, "cannot convert %s to %s", anekit_dtype_name(from_dtype),
                                anekit_dtype_name(to_dtype));
    if (to_dtype != from_dtype && !anekit_dtype_is_float(to_dtype))
        AK_TRY(check_exact(to_dtype, from, diags));
    cursor writer = cursor_at_start(to), reader = cursor_at_start(from);
    for (size_t left = anekit_type_count(&to->type); left > 0;) {
        size_t count =
            AK_MIN(writer.run_length - writer.position, reader.run_length - reader.position);
        ak_copy_elements(&writer.run, writer.position, &reader.run, reader.position, count);
        cursor_advance(&writer, count);
        cursor_advance(&reader, count);
        left -= count;
    }
    return ANEKIT_OK;
}

static anekit_status refuse_shapes(const anekit_array *to, const anekit_array *from,
                                   anekit_diags *diags)
{
    return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "shape-mismatch", NULL,
                   "cannot copy the shape %s to the shape %s", ak_shape_text(&from->type).text,
                   ak_shape_text(&to->type).text);
}

anekit_status ak_array_copy_reshaped(const anekit_array *to, const anekit_array *from,
                                     anekit_diags *diags)
{
    AK_TRY(check_array(to, diags));
    AK_TRY(check_array(from, diags));
    if (anekit_type_count(&to->type) != anekit_type_count(&from->type))
        return refuse_shapes(to, from, diags);
    return copy_checked(to, from, diags);
}

anekit_status anekit_array_copy(const anekit_array *to, const anekit_array *from,
                                anekit_diags *diags)
{
    AK_TRY(check_array(to, diags));
    AK_TRY(check_array(from, diags));
    if (!ak_shape_equal(&to->type, &from->type))
        return refuse_shapes(to, from, diags);
    return copy_checked(to, from, diags);
}

anekit_status anekit_array_create(const anekit_type *type, anekit_array **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!type || !out)
        return ak_fail_argument(diags, "the type or the place for the array is NULL");
    AK_TRY(check_array(&(anekit_array){*type, out}, diags));
    size_t header_bytes = ak_align_up(sizeof **out, AK_MEMORY_ALIGNMENT);
    void *memory;
    AK_TRY(ak_memory_alloc(header_bytes + anekit_type_bytes(type), ak_type_text(type).text, &memory,
                           diags));
    *out = memory;
    **out = (anekit_array){*type, (char *)memory + header_bytes};
    return ANEKIT_OK;
}

void anekit_array_destroy(anekit_array *array)
{
    ak_memory_free(array);
}
