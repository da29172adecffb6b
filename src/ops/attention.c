/* scaled_dot_product_attention. */
#include "ops/matmul.h"
#include "ops/operands.h"
#include "ops/registry.h"

#include <math.h>

static anekit_type with_matrix(anekit_type batch, int64_t rows, int64_t columns)
{
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

static anekit_status locate_mask(const ak_call *call, ak_attention *attention)
{
    const anekit_type *mask = &call->args[AK_ATTENTION_MASK]->type;
    anekit_type scores = with_matrix(attention->batch, attention->queries, attention->keys);
    bool fits = mask->rank <= scores.rank;
    for (int i = 1; fits && i <= mask->rank; i++) {
        int64_t size = mask->dims[mask->rank - i];
        fits = size == 1 || ak_dims_agree(size, scores.dims[scores.rank - i]);
    }
    if (!fits)
        return ak_call_invalid(call, "attn_mask has shape %s, but must broadcast to %s",
                               ak_shape_text(mask).text, ak_shape_text(&scores).text);
    if (!ak_type_is_static(mask))
        return ANEKIT_OK;
    int64_t columns = mask->rank < 1 ? 1 : mask->dims[mask->rank - 1];
    int64_t rows = mask->rank < 2 ? 1 : mask->dims[mask->rank - 2];
    attention->mask = (ak_matrices){rows == 1 ? 0 : columns, columns == 1 ? 0 : 1};
    ak_locate_batch(&attention->batch, mask, &attention->mask);
    return ANEKIT_OK;
}

anekit_status ak_attention_geometry(const ak_call *call, ak_attention *attention)
{
    const anekit_type *query = &call->args[AK_ATTENTION_QUERY]->type;
    const anekit_type *key = &call->args[AK_ATTENTION_KEY]->type;
    const anekit_type *value = &call->args[AK_ATTENTION_VALUE]->type;
    int rank = query->rank;
    AK_TRY(ak_require_rank(call, AK_ATTENTION_QUERY, 3, ANEKIT_MAX_RANK));
    AK_TRY(ak_require_rank(call, AK_ATTENTION_KEY, rank, rank));
    AK_TRY(ak_require_rank(call, AK_ATTENTION_VALUE, rank, rank));
    *attention = (ak_attention){
        .queries = query->dims[rank - 2],
        .keys = ak_known_dim(key->dims[rank - 2], value->dims[rank - 2]),
        .depth = ak_known_dim(query->dims[rank - 1], key->dims[rank - 1]),
        .value_depth = value->dims[rank - 1],
        .batch = ak_batch_of(query),
        .batch_count = ak_dims_product(query, 0, rank - 2),
    };
    anekit_type expected = with_matrix(attention->batch, attention->keys, attention->depth);
    AK_TRY(ak_require_shape(call, AK_ATTENTION_KEY, &expected));
    expected.dims[rank - 1] = attention->value_depth;
    AK_TRY(ak_require_shape(call, AK_ATTENTION_VALUE, &expected));
    if (attention->keys == 0 || attention->depth == 0)
        return ak_call_invalid(call, "key has shape %s, but its last two axes cannot be empty",
                               ak_shape_text(key).text);
    return call->args[AK_ATTENTION_MASK] ? locate_mask(call, attention) : ANEKIT_OK;
}

static anekit_status attention_infer(ak_call *call)
{
    ak_attention attention;
    AK_TRY(ak_attention_geometry(call, &attention));
    call->results[0].type = with_matrix(attention.batch, attention.queries, attention.value_depth);
    return ANEKIT_OK;
}

/* Turns one query's dot products into weights that sum to 1. */
static void weigh_keys(const ak_attention *attention, const ak_tensor *mask, int64_t mask_offset,
                       double *scores)
{
    double scale = 1 / sqrt((double)attention->depth), greatest = -INFINITY, total = 0;
    for (int64_t s = 0; s < attention->keys; s++) {
        scores[s] *= scale;
        if (mask) {
            double entry = ak_get(mask, (size_t)(mask_offset + s * attention->mask.column_stride));
            if (mask->type.dtype == ANEKIT_BOOL)
                entry = entry != 0 ? 0 : -INFINITY;
            scores[s] += entry;
        }
        greatest = AK_MAX(greatest, scores[s]);
    }
    for (int64_t s = 0; s < attention->keys; s++)
        total += scores[s] = exp(scores[s] - greatest);
    for (int64_t s = 0; s < attention->keys; s++)
        scores[s] /= total;
}

static anekit_status attention_eval(ak_call *call)
{
    ak_attention a;
    AK_TRY(ak_attention_geometry(call, &a));
    size_t keys = (size_t)a.keys, depth = (size_t)a.depth, width = (size_t)a.value_depth;
    double *key = ak_call_scratch(call, keys * depth, sizeof(double));
    double *value = ak_call_scratch(call, width * keys, sizeof(double)); /* transposed */
    double *scores = ak_call_scratch(call, keys, sizeof(double));
    double *row = ak_call_scratch(call, AK_MAX(depth, width), sizeof(double));
    if (!key || !value || !scores || !row)
        return ANEKIT_ERROR_MEMORY;
    for (size_t b = 0; b < (size_t)a.batch_count; b++) {
        ak_read_doubles(call->args[AK_ATTENTION_KEY], b * keys * depth, keys * depth, key);
        for (size_t s = 0; s < keys; s++) {
            ak_read_doubles(call->args[AK_ATTENTION_VALUE], (b * keys + s) * width, width, row);
            for (size_t i = 0; i < width; i++)
                value[i * keys + s] = row[i];
        }
        int64_t mask_offset = ak_matrix_offset(&a.batch, &a.mask, (int64_t)b);
        for (int64_t q = 0; q < a.queries; q++) {
            size_t index = b * (size_t)a.queries + (size_t)q;
            ak_read_doubles(call->args[AK_ATTENTION_QUERY], index * depth, depth, row);
            ak_dot_rows(key, keys, depth, row, scores);
            weigh_keys(&a, call->args[AK_ATTENTION_MASK], mask_offset + q * a.mask.row_stride,
                       scores);
            ak_dot_rows(value, width, keys, scores, row);
            ak_write_doubles(&call->results[0], index * width, width, row);
        }
    }
    return ANEKIT_OK;
}

static double attention_flops(const ak_call *call)
{
    const anekit_type *query = &call->args[AK_ATTENTION_QUERY]->type;
    const anekit_type *result = &call->results[0].type;
    int rank = query->rank;
    return 2 * (ak_nominal_count(query, 0, rank) + ak_nominal_count(result, 0, rank)) *
           ak_nominal_count(&call->args[AK_ATTENTION_KEY]->type, rank - 2, rank - 1);
}

static const ak_param attention_params[] = {
    {"query", AK_FLOATS, AK_SAME},
    {"key", AK_FLOATS, AK_SAME},
    {"value", AK_FLOATS, AK_SAME},
    {"attn_mask", AK_FLOATS | AK_BOOL, AK_OPTIONAL},
    {0},
};

const ak_op_def ak_ops_attention[] = {
    {"scaled_dot_product_attention", 18, AK_CLASS_OTHER, attention_params, attention_infer,
     attention_eval, .flops = attention_flops, .grad = ak_grad_attention},
    {0},
};
