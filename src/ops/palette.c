/* Palettized weights: indices into look-up tables. */
#include "ops/compressed.h"
#include "ops/operands.h"
#include "ops/registry.h"

/* Every op here has its parameters in these places. */
enum {
    INDICES,
    LUT,
    VECTOR_AXIS,
    INDICES_MASK
};
enum {
    SHAPE = LUT + 1
};

/* The indices are taken as [rows, row_length], cut after the vector axis. Each row gives
 * `vector_size` rows of the result, one for each component of the entries. */
typedef struct palette {
    const uint8_t *indices;
    unsigned bits;
    size_t vector_size, rows, row_length;
    ak_block_cursor tables;
    const uint8_t *entries; /* [tables, 1 << bits, vector_size], in the result's dtype */
    size_t entry_bytes;
    uint8_t *out;
} palette;

/* Copies the entry for index number `from` to result elements `to`, `to + step` and so on. */
static inline void look_up(const palette *p, size_t table, size_t from, size_t to, size_t step)
{
    size_t entry = (table << p->bits) + ak_packed_field(p->indices, from, p->bits);
    const uint8_t *source = p->entries + entry * p->vector_size * p->entry_bytes;
    for (size_t v = 0; v < p->vector_size; v++, to += step) {
        if (p->entry_bytes == 2)
            memcpy(p->out + to * 2, source + v * 2, 2);
        else if (p->entry_bytes == 4)
            memcpy(p->out + to * 4, source + v * 4, 4);
        else
            memcpy(p->out + to * p->entry_bytes, source + v * p->entry_bytes, p->entry_bytes);
    }
}

static anekit_status load_entries(const ak_call *call, ak_tensor *result, palette *p)
{
    const ak_tensor *lut = call->args[LUT];
    p->indices = call->args[INDICES]->data;
    p->out = result->data;
    p->entry_bytes = anekit_dtype_bits(result->type.dtype) / 8;
    void *entries = ak_call_scratch(call, ak_count(lut), p->entry_bytes);
    if (!entries)
        return ANEKIT_ERROR_MEMORY;
    ak_convert(result->type.dtype, entries, lut->type.dtype, lut->data, ak_count(lut));
    p->entries = entries;
    return ANEKIT_OK;
}

/* 0 for a table of another size. */
static unsigned flat_index_bits(const ak_call *call)
{
    static const unsigned widths[] = {1, 2, 4, 6, 8};
    for (size_t i = 0; i < AK_COUNT(widths); i++) {
        if (ak_count(call->args[LUT]) == 1U << widths[i])
            return widths[i];
    }
    return 0;
}

static anekit_status flat_infer(ak_call *call)
{
    AK_TRY(ak_require_rank(call, LUT, 1, 1));
    unsigned bits = flat_index_bits(call);
    if (bits == 0)
        return ak_call_invalid(call, "lut has %zu entries, but must have 2, 4, 16, 64 or 256",
                               ak_count(call->args[LUT]));
    call->results[0].type.dtype = call->args[LUT]->type.dtype;
    return ak_packed_shape(call, SHAPE, INDICES, bits, &call->results[0].type);
}

static anekit_status flat_eval(ak_call *call)
{
    palette p = {.bits = flat_index_bits(call), .vector_size = 1};
    AK_TRY(load_entries(call, &call->results[0], &p));
    size_t count = ak_count(&call->results[0]);
    for (size_t i = 0; i < count; i++)
        look_up(&p, 0, i, i, 0);
    return ANEKIT_OK;
}

static int64_t vector_size_of(const ak_call *call)
{
    const anekit_type *lut = &call->args[LUT]->type;
    return lut->dims[lut->rank - 1];
}

static anekit_status find_vector_axis(const ak_call *call, int rank, int *axis)
{
    *axis = 0;
    if (call->args[VECTOR_AXIS])
        return ak_call_axis(call, ak_call_int(call, VECTOR_AXIS), rank, axis);
    if (vector_size_of(call) > 1)
        return ak_call_invalid(call, "lut holds vectors of %" PRId64 ", so vector_axis is needed",
                               vector_size_of(call));
    return ANEKIT_OK;
}

/* Checks the tables against the argument that has the indices' shape, and gives the dense shape. */
static anekit_status check_tables(const ak_call *call, int shape_param, anekit_type *dense)
{
    const anekit_type *lut = &call->args[LUT]->type;
    *dense = call->args[shape_param]->type;
    AK_TRY(ak_require_rank(call, shape_param, 1, ANEKIT_MAX_RANK - 2));
    AK_TRY(ak_require_rank(call, LUT, dense->rank + 2, dense->rank + 2));
    AK_TRY(ak_require_grid(call, LUT, dense));
    anekit_dtype index_dtype = call->args[INDICES]->type.dtype;
    int entries = 1 << anekit_dtype_bits(index_dtype), axis;
    if (lut->dims[dense->rank] != entries || vector_size_of(call) < 1)
        return ak_call_invalid(call,
                               "lut has shape %s, but for %s indices must end with [%d, 1 or more]",
                               ak_shape_text(lut).text, anekit_dtype_name(index_dtype), entries);
    AK_TRY(find_vector_axis(call, dense->rank, &axis));
    if (__builtin_mul_overflow(dense->dims[axis], vector_size_of(call), &dense->dims[axis]))
        return ak_call_invalid(call, "lut's vectors make the result too large");
    return ANEKIT_OK;
}

static anekit_status start_palette(const ak_call *call, const anekit_type *shape, ak_tensor *result,
                                   palette *p)
{
    int axis;
    AK_TRY(find_vector_axis(call, shape->rank, &axis));
    *p = (palette){.bits = (unsigned)anekit_dtype_bits(call->args[INDICES]->type.dtype),
                   .vector_size = (size_t)vector_size_of(call),
                   .rows = (size_t)ak_dims_product(shape, 0, axis + 1),
                   .row_length = (size_t)ak_dims_product(shape, axis + 1, shape->rank)};
    ak_block_cursor_start(&p->tables, shape, call->args[LUT]->type.dims);
    return load_entries(call, result, p);
}

static anekit_status dense_infer(ak_call *call)
{
    AK_TRY(check_tables(call, INDICES, &call->results[0].type));
    call->results[0].type.dtype = call->args[LUT]->type.dtype;
    return ANEKIT_OK;
}

static anekit_status dense_eval(ak_call *call)
{
    palette p;
    AK_TRY(start_palette(call, &call->args[INDICES]->type, &call->results[0], &p));
    for (size_t row = 0; row < p.rows; row++) {
        size_t first = row * p.row_length;
        for (size_t i = 0; i < p.row_length; i++)
            look_up(&p, ak_block_cursor_next(&p.tables), first + i, first * p.vector_size + i,
                    p.row_length);
    }
    return ANEKIT_OK;
}

static anekit_status sparse_infer(ak_call *call)
{
    AK_TRY(ak_call_set_result_count(call, 2));
    AK_TRY(check_tables(call, INDICES_MASK, &call->results[0].type));
    AK_TRY(ak_require_mask(call, INDICES_MASK, INDICES, &call->args[INDICES_MASK]->type));
    int64_t count = call->args[INDICES]->type.dims[0];
    if (count < 0 || __builtin_mul_overflow(count, vector_size_of(call), &count))
        return ak_call_invalid(call, "the number of nonzero elements is unknown or too large");
    call->results[1].type = (anekit_type){call->args[LUT]->type.dtype, 1, {count}};
    return ANEKIT_OK;
}

static anekit_status sparse_eval(ak_call *call)
{
    const ak_tensor *mask = call->args[INDICES_MASK];
    AK_TRY(ak_require_mask(call, INDICES_MASK, INDICES, &mask->type));
    palette p;
    AK_TRY(start_palette(call, &mask->type, &call->results[1], &p));
    uint8_t *wide_mask = call->results[0].data;
    memset(wide_mask, 0, ak_bytes(&call->results[0]));
    for (size_t row = 0, taken = 0; row < p.rows; row++) {
        size_t first = row * p.row_length, set = 0, to = taken * p.vector_size;
        for (size_t i = 0; i < p.row_length; i++)
            set += ak_packed_field(mask->data, first + i, 1);
        for (size_t i = 0; i < p.row_length; i++) {
            size_t table = ak_block_cursor_next(&p.tables);
            if (!ak_packed_field(mask->data, first + i, 1))
                continue;
            look_up(&p, table, taken++, to++, set);
            for (size_t v = 0; v < p.vector_size; v++) {
                size_t bit = (row * p.vector_size + v) * p.row_length + i;
                wide_mask[bit / 8] |= (uint8_t)(1U << bit % 8);
            }
        }
    }
    return ANEKIT_OK;
}

#define ENTRIES (AK_FLOATS | AK_BYTES)
#define INDEX_DTYPES                                                                               \
    (AK_DTYPE(ANEKIT_UINT1) | AK_DTYPE(ANEKIT_UINT2) | AK_DTYPE(ANEKIT_UINT3) |                    \
     AK_DTYPE(ANEKIT_UINT4) | AK_DTYPE(ANEKIT_UINT6) | AK_DTYPE(ANEKIT_UINT8))

static const ak_param flat_params[] = {
    {"indices", AK_DTYPE(ANEKIT_UINT8), AK_CONST | AK_ATTRIBUTE},
    {"lut", ENTRIES, AK_CONST | AK_ATTRIBUTE},
    {"shape", AK_DTYPE(ANEKIT_UINT32), AK_KNOWN | AK_ATTRIBUTE},
    {0},
};

static const ak_param dense_params[] = {
    {"indices", INDEX_DTYPES, AK_CONST},
    {"lut", ENTRIES, AK_CONST},
    {"vector_axis", AK_INT32, AK_SETTING | AK_OPTIONAL},
    {0},
};

static const ak_param sparse_params[] = {
    {"indices_nonzero_data", INDEX_DTYPES, AK_CONST},
    {"lut", ENTRIES, AK_CONST},
    {"vector_axis", AK_INT32, AK_SETTING | AK_OPTIONAL},
    {"indices_mask", AK_MASK, AK_CONST},
    {0},
};

const ak_op_def ak_ops_palette[] = {
    {"constexpr_lut_to_dense", 16, AK_CLASS_CONSTEXPR, flat_params, flat_infer, flat_eval},
    {"constexpr_lut_to_dense", 18, AK_CLASS_CONSTEXPR, dense_params, dense_infer, dense_eval},
    {"constexpr_lut_to_sparse", 18, AK_CLASS_CONSTEXPR, sparse_params, sparse_infer, sparse_eval},
    {0},
};
