/* Attention over blocks of keys, with a running softmax, so that no full score matrix exists. Keys
 * that the mask hides from every query of a group are not read.
 *
 * With many queries each lane is a query: the scores are [key][query], both products broadcast
 * single elements of the keys and values, and the softmax needs no sums across lanes. With few,
 * the lanes run along the depth. */

enum {
    PANEL = 2 * VF_LANES,
    STRIP = 6,
    GROUP = 3,
    KEYS_AHEAD = 8,
    FEW_QUERIES = VF_LANES > 4 ? VF_LANES + 1 : 4
};

/* Rows of floats or, for few queries, of fp16s too. */
typedef struct staged_rows {
    const void *data;
    ptrdiff_t stride;
    bool is_half;
} staged_rows;

typedef struct attention_state {
    const ak_attention_block *block;
    size_t depth, value_depth; /* rounded up to whole vectors */
    float *queries, *sums, *scores, *mask, *keys, *values;
    float *greatest, *total, *rescale; /* by query */

    /* By group: a bit for each query that has met a key which the mask leaves in sight. */
    uint32_t sighted[AK_QUERY_BLOCK / AK_QUERY_GROUP];

    /* The current group of queries and block of keys. */
    size_t first_query, query_count, key_count;
    bool has_mask;
    staged_rows key, value;
} attention_state;

static void stage_into(float *to, size_t to_stride, const ak_matrix *matrix, const char *first,
                       size_t rows, size_t columns)
{
    copy_tile(&(ak_tile){ANEKIT_FP32,
                         matrix->dtype,
                         rows,
                         columns,
                         {(ptrdiff_t)to_stride, 1},
                         {matrix->row_stride, matrix->column_stride}},
              to, first);
}

/* Rows from `first` on: where they lie if the kernels can read them there, else in `space`. */
static staged_rows stage(const ak_matrix *matrix, size_t first, size_t rows, size_t columns,
                         float *space, bool in_panels)
{
    const char *data = (const char *)matrix->data +
                       (ptrdiff_t)first * matrix->row_stride * forms[matrix->dtype].size_bytes;
    bool is_half = matrix->dtype == ANEKIT_FP16 && !in_panels;
    /* Panels read each row many times, and rows far apart would crowd into a few cache sets. */
    if ((is_half || matrix->dtype == ANEKIT_FP32) && matrix->column_stride == 1 &&
        (!in_panels || matrix->row_stride == (ptrdiff_t)columns))
        return (staged_rows){data, matrix->row_stride, is_half};
    size_t stride = ak_align_up(columns, 16);
    stage_into(space, stride, matrix, data, rows, columns);
    return (staged_rows){space, (ptrdiff_t)stride};
}

/* Converters hide a key with the least float. Beside a key in sight, no real score makes up for it;
 * but a query that sees no key at all attends to the hidden ones, as it does in `ref`. */
#define OUT_OF_SIGHT (-1e30F)
#define IN_SIGHT (-1e20F)

/* Loads the group's mask as [query][key] numbers, or one row if the queries share it, and drops the
 * trailing keys that it wholly hides. */
static void stage_mask(attention_state *s, size_t first_key)
{
    const ak_matrix *mask = &s->block->mask;
    const element_form *form = &forms[mask->dtype];
    const size_t count = s->key_count, rows = mask->row_stride ? s->query_count : 1;
    uint32_t *sighted = &s->sighted[s->first_query / AK_QUERY_GROUP];
    float highest[AK_KEY_BLOCK], magnitude[AK_KEY_BLOCK] = {0};
    fill_lanes(highest, ak_float_bits(-INFINITY), AK_KEY_BLOCK);
    vf if_true = vf_splat(s->block->hidden_score);
    vf if_false = vf_splat(s->block->hidden_score == 0 ? -INFINITY : 0);
    for (size_t query = 0; query < rows; query++) {
        ptrdiff_t at = (ptrdiff_t)(s->first_query + query) * mask->row_stride +
                       (ptrdiff_t)first_key * mask->column_stride;
        float *row = s->mask + query * AK_KEY_BLOCK;
        load_run(form, row, (const char *)mask->data + at * form->size_bytes, mask->column_stride,
                 count);
        for (size_t i = 0; i < count; i += VF_LANES) {
            vf addend = load_up_to(row + i, count - i);
            if (mask->dtype == ANEKIT_BOOL)
                addend = vf_select(vf_eq(addend, vf_zero()), if_false, if_true);
            vf_store(row + i, addend);
            vf_store(highest + i, greater_of(addend, vf_load(highest + i)));
            vf_store(magnitude + i, vf_add(vf_load(magnitude + i), vf_abs(addend)));
        }
        for (size_t i = 0; i < count && !(*sighted >> query & 1); i++)
            *sighted |= (uint32_t)(row[i] > IN_SIGHT) << query;
    }
    float hidden = *sighted == (uint32_t)((UINT64_C(1) << rows) - 1) ? OUT_OF_SIGHT : -INFINITY;
    while (s->key_count > 0 && highest[s->key_count - 1] <= hidden)
        s->key_count--;
    s->has_mask = reduce_row(AK_REDUCE_SUM, magnitude, s->key_count, false, 0) != 0;
}

static inline vf masked(const attention_state *s, vf scores, vf mask)
{
    if (s->block->hidden_score == 0)
        return vf_add(scores, mask);
    return vf_select(vf_eq(mask, vf_zero()), scores, mask);
}

#include "backend/cpu/kernels/attention_panels.inc"
#include "backend/cpu/kernels/attention_rows.inc"

static attention_state begin_attention(const ak_attention_block *block, bool in_panels)
{
    attention_state s = {block, ak_align_up(block->depth, 16), ak_align_up(block->value_depth, 16)};
    s.queries = block->scratch;
    s.sums = s.queries + AK_QUERY_BLOCK * s.depth;
    s.keys = s.sums + AK_QUERY_BLOCK * s.value_depth;
    s.values = s.keys + AK_KEY_BLOCK * s.depth;
    s.scores = s.values + AK_KEY_BLOCK * s.value_depth;
    s.mask = s.scores + (size_t)2 * AK_KEY_BLOCK * AK_QUERY_GROUP;
    s.greatest = s.mask + (size_t)AK_KEY_BLOCK * AK_QUERY_GROUP;
    s.total = s.greatest + AK_QUERY_BLOCK;
    s.rescale = s.total + AK_QUERY_BLOCK;
    size_t count = in_panels ? ak_align_up(block->queries, PANEL) : block->queries;
    fill_lanes(s.greatest, ak_float_bits(-INFINITY), count);
    fill_lanes(s.total, 0, count);
    fill_lanes(s.sums, 0, count * s.value_depth);

    const size_t step = in_panels ? PANEL : count;
    const ptrdiff_t row_bytes = block->query.row_stride * forms[block->query.dtype].size_bytes;
    float *rows = in_panels ? s.keys : s.queries;
    for (size_t query = 0; query < count; query += step) {
        fill_lanes(rows, 0, step * s.depth);
        stage_into(rows, s.depth, &block->query,
                   (const char *)block->query.data + (ptrdiff_t)query * row_bytes,
                   AK_MIN(step, block->queries - query), block->depth);
        affine_lanes(rows, rows, rows, rows, (const float[]){block->scale, 0}, step * s.depth);
        if (in_panels)
            transpose_lanes(s.queries + query * s.depth, PANEL, rows, (ptrdiff_t)s.depth,
                            block->depth, PANEL);
    }
    return s;
}

/* Moves to a group of queries and a block of keys. Gives the place of their summary, if any. */
static ak_mask_summary *enter(attention_state *s, size_t first_query, size_t first_key)
{
    const ak_attention_block *block = s->block;
    s->first_query = first_query;
    s->query_count = AK_MIN(AK_QUERY_GROUP, block->queries - first_query);
    s->key_count = AK_MIN(AK_KEY_BLOCK, block->keys - first_key);
    s->has_mask = block->mask.data != NULL;
    size_t key_blocks = (block->keys + AK_KEY_BLOCK - 1) / AK_KEY_BLOCK;
    size_t index = first_query / AK_QUERY_GROUP * key_blocks + first_key / AK_KEY_BLOCK;
    return block->summaries ? block->summaries + index : NULL;
}

static void summarize_mask(const ak_attention_block *block)
{
    attention_state s = {block, .mask = block->scratch};
    for (size_t query = 0; query < block->queries; query += AK_QUERY_GROUP) {
        for (size_t key = 0; key < block->keys; key += AK_KEY_BLOCK) {
            ak_mask_summary *summary = enter(&s, query, key);
            stage_mask(&s, key);
            *summary = (ak_mask_summary){(uint16_t)s.key_count, s.has_mask};
        }
    }
}

/* The last group goes first: under a causal mask it sees the most keys, so one copy serves all. */
static void attend_keys(attention_state *s, size_t first_key, bool in_panels)
{
    const ak_attention_block *block = s->block;
    size_t staged = 0;
    for (size_t group = (block->queries + AK_QUERY_GROUP - 1) / AK_QUERY_GROUP; group-- > 0;) {
        const ak_mask_summary *summary = enter(s, group * AK_QUERY_GROUP, first_key);
        if (summary) {
            s->key_count = summary->key_count;
            s->has_mask = summary->changes_scores;
        }
        if (s->has_mask && s->key_count > 0)
            stage_mask(s, first_key);
        if (s->key_count > staged) {
            staged = s->key_count;
            s->key = stage(&block->key, first_key, staged, block->depth, s->keys, in_panels);
            s->value =
                stage(&block->value, first_key, staged, block->value_depth, s->values, in_panels);
        }
        if (s->key_count > 0)
            (in_panels ? attend_panels : attend_rows)(s);
    }
}

static void attend(const ak_attention_block *block)
{
    bool in_panels = block->queries > FEW_QUERIES;
    attention_state s = begin_attention(block, in_panels);
    for (size_t first = 0; first < block->keys; first += AK_KEY_BLOCK)
        attend_keys(&s, first, in_panels);
    for (size_t query = 0; query < block->queries; query++) {
        float *out = block->out + (ptrdiff_t)query * block->out_stride;
        const float *sums = in_panels ? out : s.sums + query * s.value_depth;
        if (in_panels && query % PANEL == 0)
            transpose_lanes(out, block->out_stride, s.sums + query * s.value_depth, PANEL,
                            AK_MIN(PANEL, block->queries - query), block->value_depth);
        affine_lanes(out, sums, sums, sums, (const float[]){1 / s.total[query], 0},
                     block->value_depth);
    }
}
