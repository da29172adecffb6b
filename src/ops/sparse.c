/* Sparse weights, the checks that compressed weights share, and constexpr_cast. */
#include "ir/ir.h"
#include "ops/compressed.h"
#include "ops/operands.h"
#include "ops/registry.h"

#define CHUNK 512

enum {
    NONZERO_DATA,
    MASK,
    SHAPE
};
enum {
    SOURCE_VAL,
    OUTPUT_DTYPE
};

anekit_status ak_require_grid(const ak_call *call, int param, const anekit_type *shape)
{
    const anekit_type *grid = &call->args[param]->type;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (grid->dims[axis] < 1 || shape->dims[axis] < 0 ||
            shape->dims[axis] % grid->dims[axis] != 0)
            return ak_call_invalid(call, "%s has shape %s, but its axis %d must divide that of %s",
                                   call->def->params[param].name, ak_shape_text(grid).text, axis,
                                   ak_shape_text(shape).text);
    }
    return ANEKIT_OK;
}

anekit_status ak_packed_shape(const ak_call *call, int shape_param, int bytes_param, unsigned bits,
                              anekit_type *type)
{
    size_t rank = ak_count(call->args[shape_param]);
    if (rank > ANEKIT_MAX_RANK)
        return ak_call_invalid(call, "shape has %zu entries, but the greatest rank is %d", rank,
                               ANEKIT_MAX_RANK);
    type->rank = (int)rank;
    AK_TRY(ak_dims_from_argument(call, shape_param, 0, type));
    AK_TRY(ak_type_check(type, call->op ? &call->op->loc : NULL, call->diags));
    int64_t bytes = (int64_t)((anekit_type_count(type) * bits + 7) / 8);
    return ak_require_shape(call, bytes_param, AK_SHAPE(1, bytes));
}

static size_t count_set_bits(const uint8_t *mask, size_t count)
{
    size_t set = 0, i = 0;
    for (uint64_t word; i + 64 <= count; i += 64) {
        memcpy(&word, mask + i / 8, sizeof word);
        set += (size_t)__builtin_popcountll(word);
    }
    for (; i < count; i++)
        set += ak_packed_field(mask, i, 1);
    return set;
}

anekit_status ak_require_mask(const ak_call *call, int mask_param, int values_param,
                              const anekit_type *shape)
{
    AK_TRY(ak_require_rank(call, values_param, 1, 1));
    const ak_tensor *mask = call->args[mask_param], *values = call->args[values_param];
    const char *mask_name = call->def->params[mask_param].name;
    const char *values_name = call->def->params[values_param].name;
    if (!ak_type_is_static(shape) || !ak_type_is_static(&values->type))
        return ANEKIT_OK;
    size_t size = anekit_type_count(shape), count = ak_count(values);
    if (count > size)
        return ak_call_invalid(call, "%s has %zu elements, but %s has only %zu", values_name, count,
                               mask_name, size);
    size_t set = mask->data ? count_set_bits(mask->data, size) : count;
    if (set != count)
        return ak_call_invalid(call, "%s has %zu bits set, but %s has %zu elements", mask_name, set,
                               values_name, count);
    return ANEKIT_OK;
}

static anekit_status sparse_infer(ak_call *call)
{
    anekit_type *type = &call->results[0].type;
    *type = call->args[MASK]->type;
    type->dtype = call->args[NONZERO_DATA]->type.dtype;
    if (call->def->since < 18) {
        *type = (anekit_type){type->dtype};
        AK_TRY(ak_packed_shape(call, SHAPE, MASK, 1, type));
    }
    return ak_require_mask(call, MASK, NONZERO_DATA, type);
}

static anekit_status sparse_eval(ak_call *call)
{
    ak_tensor *result = &call->results[0];
    AK_TRY(ak_require_mask(call, MASK, NONZERO_DATA, &result->type));
    const uint8_t *mask = call->args[MASK]->data;
    size_t total = ak_count(result), taken = 0;
    double values[CHUNK + 1] = {0}, dense[CHUNK];
    for (size_t first = 0; first < total; first += CHUNK) {
        size_t count = AK_MIN(CHUNK, total - first);
        size_t set = count_set_bits(mask + first / 8, count);
        ak_read_doubles(call->args[NONZERO_DATA], taken, set, values + 1);
        taken += set;
        /* values[0] stays 0, which saves a branch that no processor could predict. */
        for (size_t i = 0, seen = 0; i < count; i++) {
            size_t bit = ak_packed_field(mask, first + i, 1);
            seen += bit;
            dense[i] = values[seen * bit];
        }
        ak_write_doubles(result, first, count, dense);
    }
    return ANEKIT_OK;
}

static anekit_status cast_infer(ak_call *call)
{
    static const char *const dtypes[] = {"fp32", NULL};
    int choice;
    call->results[0].type = call->args[SOURCE_VAL]->type;
    call->results[0].type.dtype = ANEKIT_FP32;
    return ak_call_choice(call, OUTPUT_DTYPE, dtypes, &choice);
}

static anekit_status cast_eval(ak_call *call)
{
    ak_copy_elements(&call->results[0], 0, call->args[SOURCE_VAL], 0, ak_count(&call->results[0]));
    return ANEKIT_OK;
}

static const ak_param sparse_params[] = {
    {"nonzero_data", AK_FLOATS | AK_BYTES, AK_CONST | AK_ATTRIBUTE},
    {"mask", AK_DTYPE(ANEKIT_UINT8), AK_CONST | AK_ATTRIBUTE},
    {"shape", AK_DTYPE(ANEKIT_UINT32), AK_KNOWN | AK_ATTRIBUTE},
    {0},
};

static const ak_param sparse_params_18[] = {
    {"nonzero_data", AK_FLOATS | AK_BYTES | AK_NIBBLES, AK_CONST},
    {"mask", AK_MASK, AK_CONST},
    {0},
};

static const ak_param cast_params[] = {
    {"source_val", AK_DTYPE(ANEKIT_FP16), AK_CONST | AK_ATTRIBUTE},
    {"output_dtype", AK_STRING, AK_SETTING | AK_ATTRIBUTE},
    {0},
};

static const ak_param cast_params_18[] = {
    {"source_val", AK_DTYPE(ANEKIT_FP16), AK_CONST},
    {"output_dtype", AK_STRING, AK_SETTING},
    {0},
};

const ak_op_def ak_ops_sparse[] = {
    {"constexpr_sparse_to_dense", 16, AK_CLASS_CONSTEXPR, sparse_params, sparse_infer, sparse_eval},
    {"constexpr_sparse_to_dense", 18, AK_CLASS_CONSTEXPR, sparse_params_18, sparse_infer,
     sparse_eval},
    {"constexpr_cast", 16, AK_CLASS_CONSTEXPR, cast_params, cast_infer, cast_eval},
    {"constexpr_cast", 18, AK_CLASS_CONSTEXPR, cast_params_18, cast_infer, cast_eval},
    {0},
};
