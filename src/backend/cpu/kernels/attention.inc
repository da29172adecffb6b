/* Attention over blocks of keys, with a running softmax, so that no full score matrix exists. Keys
 * that the mask hides from every query of a block are not read.
 *
 * With many queries each lane is a query: the scores are [key][query], both products broadcast
 * single elements of the keys and values, and the softmax needs no sums across lanes. With few,
 * the lanes run along the depth. */

enum {
    PANEL = 2 * VF_LANES,
    STRIP = 6,
    FEW_QUERIES = VF_LANES > 4 ? VF_LANES - 2 : 3
};

typedef struct float_rows {
    const float *data;
    ptrdiff_t stride;
} float_rows;

typedef struct attention_state {
    const ak_attention_block *block;
    size_t depth, value_depth; /* rounded up to whole vectors */
    float *queries, *sums, *scores, *mask, *keys, *values;
    float *greatest, *total, *rescale; /* by query */

    /* The current block of keys. */
    size_t key_count;
    bool has_mask;
    float_rows key, value;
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

/* Rows from `first` on as floats: where they lie if they have that form, else in `space`. */
static float_rows stage(const ak_matrix *matrix, size_t first, size_t rows, size_t columns,
                        float *space, size_t space_stride)
{
    const char *data = (const char *)matrix->data +
                       (ptrdiff_t)first * matrix->row_stride * forms[matrix->dtype].size_bytes;
    /* Rows that are far apart would crowd into a few sets of the cache. */
    if (matrix->dtype == ANEKIT_FP32 && matrix->column_stride == 1 &&
        matrix->row_stride == (ptrdiff_t)columns)
        return (float_rows){(const float *)data, matrix->row_stride};
    stage_into(space, space_stride, matrix, data, rows, columns);
    return (float_rows){space, (ptrdiff_t)space_stride};
}

/* Loads the mask as [query][key] numbers, or one row if the queries share it, and drops the
 * trailing keys that it wholly hides. */
static void stage_mask(attention_state *s, size_t first_key)
{
    const ak_matrix *mask = &s->block->mask;
    const element_form *form = &forms[mask->dtype];
    size_t count = s->key_count;
    float highest[AK_KEY_BLOCK];
    fill_lanes(highest, ak_float_bits(-INFINITY), AK_KEY_BLOCK);
    vf magnitude = vf_zero(), if_true = vf_splat(s->block->hidden_score);
    vf if_false = vf_splat(s->block->hidden_score == 0 ? -INFINITY : 0);
    for (size_t query = 0; query < (mask->row_stride ? s->block->queries : 1); query++) {
        ptrdiff_t at =
            (ptrdiff_t)query * mask->row_stride + (ptrdiff_t)first_key * mask->column_stride;
        float *row = s->mask + query * AK_KEY_BLOCK;
        load_run(form, row, (const char *)mask->data + at * form->size_bytes, mask->column_stride,
                 count);
        for (size_t i = 0; i < count; i += VF_LANES) {
            vf addend = load_up_to(row + i, count - i);
            if (mask->dtype == ANEKIT_BOOL)
                addend = vf_select(vf_eq(addend, vf_zero()), if_false, if_true);
            vf_store(row + i, addend);
            vf_store(highest + i, greater_of(addend, vf_load(highest + i)));
            magnitude = vf_add(magnitude, vf_abs(addend));
        }
    }
    s->has_mask = vf_reduce_add(magnitude) != 0;
    while (s->key_count > 0 && highest[s->key_count - 1] == -INFINITY)
        s->key_count--;
}

/* out[row] (+)= the sum over i of elements[row][i] * panel[i], for `rows` rows of one panel. */
VF_INLINE void multiply_strip(size_t rows, float *out, const float *rescale, const float *elements,
                              ptrdiff_t row_stride, ptrdiff_t step, const float *panel,
                              size_t length)
{
    vf sums[STRIP][2];
    for (size_t row = 0; row < rows; row++)
        for (size_t half = 0; half < 2; half++)
            sums[row][half] = rescale ? vf_mul(vf_load(out + row * PANEL + half * VF_LANES),
                                               vf_load(rescale + half * VF_LANES))
                                      : vf_zero();
    for (size_t i = 0; i < length; i++, elements += step, panel += PANEL) {
        vf low = vf_load(panel), high = vf_load(panel + VF_LANES);
        for (size_t row = 0; row < rows; row++) {
            vf element = vf_splat(elements[(ptrdiff_t)row * row_stride]);
            sums[row][0] = vf_fma(element, low, sums[row][0]);
            sums[row][1] = vf_fma(element, high, sums[row][1]);
        }
    }
    for (size_t row = 0; row < rows; row++)
        for (size_t half = 0; half < 2; half++)
            vf_store(out + row * PANEL + half * VF_LANES, sums[row][half]);
}

static void multiply_panel(size_t rows, float *out, const float *rescale, const float *elements,
                           ptrdiff_t row_stride, ptrdiff_t step, const float *panel, size_t length)
{
    while (rows > 0) {
        size_t done = rows >= STRIP && rows != 8 ? STRIP : rows >= 4 ? 4 : 1;
        if (done == STRIP)
            multiply_strip(STRIP, out, rescale, elements, row_stride, step, panel, length);
        else if (done == 4)
            multiply_strip(4, out, rescale, elements, row_stride, step, panel, length);
        else
            multiply_strip(1, out, rescale, elements, row_stride, step, panel, length);
        rows -= done;
        out += done * PANEL;
        elements += rows ? (ptrdiff_t)done * row_stride : 0;
    }
}

/* Until a query has met a key that it may see, there is nothing to shift by. */
static inline vf finite_shift(vf greatest)
{
    return vf_select(vf_eq(greatest, vf_splat(-INFINITY)), vf_zero(), greatest);
}

/* Turns the scores of one vector of queries into weights. */
static void weigh_lanes(attention_state *s, float *scores, size_t query)
{
    vf before = vf_load(s->greatest + query), greatest = before;
    for (size_t key = 0; key < s->key_count; key++)
        greatest = vf_max(greatest, vf_load(scores + key * PANEL));
    vf shift = finite_shift(greatest), sum = vf_zero();
    for (size_t key = 0; key < s->key_count; key++) {
        vf weight = vf_exp(vf_sub(vf_load(scores + key * PANEL), shift));
        vf_store(scores + key * PANEL, weight);
        sum = vf_add(sum, weight);
    }
    vf rescale = vf_exp(vf_sub(before, shift));
    vf_store(s->greatest + query, greatest);
    vf_store(s->rescale + query, rescale);
    vf_store(s->total + query, vf_fma(vf_load(s->total + query), rescale, sum));
}

static inline vf masked(const attention_state *s, vf scores, vf mask)
{
    if (s->block->hidden_score == 0)
        return vf_add(scores, mask);
    return vf_select(vf_eq(mask, vf_zero()), scores, mask);
}

static void mask_panel(const attention_state *s, size_t query)
{
    float *turned = s->scores + AK_KEY_BLOCK * PANEL;
    bool is_shared = s->block->mask.row_stride == 0;
    size_t count = AK_MIN(PANEL, s->block->queries - query);
    if (!is_shared && count < PANEL)
        fill_lanes(turned, 0, s->key_count * PANEL);
    if (!is_shared)
        transpose_lanes(turned, PANEL, s->mask + query * AK_KEY_BLOCK, AK_KEY_BLOCK, s->key_count,
                        count);
    for (size_t i = 0; i < s->key_count * PANEL; i += VF_LANES) {
        vf mask = is_shared ? vf_splat(s->mask[i / PANEL]) : vf_load(turned + i);
        vf_store(s->scores + i, masked(s, vf_load(s->scores + i), mask));
    }
}

static void attend_panels(attention_state *s)
{
    const ak_attention_block *block = s->block;
    for (size_t query = 0; query < block->queries; query += PANEL) {
        multiply_panel(s->key_count, s->scores, NULL, s->key.data, s->key.stride, 1,
                       s->queries + query * s->depth, block->depth);
        if (s->has_mask)
            mask_panel(s, query);
        weigh_lanes(s, s->scores, query);
        weigh_lanes(s, s->scores + VF_LANES, query + VF_LANES);
        multiply_panel(block->value_depth, s->sums + query * s->value_depth, s->rescale + query,
                       s->value.data, 1, s->value.stride, s->scores, s->key_count);
    }
}

static void score_keys(const attention_state *s, const float *query)
{
    size_t depth = s->block->depth;
    for (size_t key = 0; key < s->key_count; key += 4) {
        const float *rows[4];
        vf sums[4];
        for (size_t j = 0; j < 4; j++) {
            rows[j] = s->key.data + (ptrdiff_t)AK_MIN(key + j, s->key_count - 1) * s->key.stride;
            sums[j] = vf_zero();
        }
        for (size_t i = 0; i < depth; i += VF_LANES)
            for (size_t j = 0; j < 4; j++)
                sums[j] = vf_fma(load_up_to(query + i, depth - i),
                                 load_up_to(rows[j] + i, depth - i), sums[j]);
        for (size_t j = 0; j < 4; j++)
            s->scores[key + j] = vf_reduce_add(sums[j]);
    }
}

/* `vectors` vectors of one query's sums, of which only a lone one may be cut short. */
VF_INLINE void add_values(size_t vectors, const attention_state *s, float *sums, size_t column,
                          float rescale)
{
    size_t left = vectors > 1 ? VF_LANES : s->block->value_depth - column;
    vf parts[8];
    for (size_t j = 0; j < vectors; j++)
        parts[j] = vf_mul(vf_load(sums + column + j * VF_LANES), vf_splat(rescale));
    for (size_t key = 0; key < s->key_count; key++) {
        const float *row = s->value.data + (ptrdiff_t)key * s->value.stride + column;
        for (size_t j = 0; j < vectors; j++)
            parts[j] =
                vf_fma(vf_splat(s->scores[key]), load_up_to(row + j * VF_LANES, left), parts[j]);
    }
    for (size_t j = 0; j < vectors; j++)
        vf_store(sums + column + j * VF_LANES, parts[j]);
}

static void attend_rows(attention_state *s)
{
    size_t width = s->block->value_depth;
    for (size_t query = 0; query < s->block->queries; query++) {
        float *scores = s->scores;
        score_keys(s, s->queries + query * s->depth);
        const float *mask = s->mask + (s->block->mask.row_stride ? query * AK_KEY_BLOCK : 0);
        for (size_t i = 0; s->has_mask && i < s->key_count; i += VF_LANES)
            vf_store(scores + i, masked(s, vf_load(scores + i), vf_load(mask + i)));
        float greatest = fmaxf(s->greatest[query], rough_max(scores, s->key_count));
        float shift = greatest == -INFINITY ? 0 : greatest;
        float rescale = expf(s->greatest[query] - shift);
        s->total[query] = s->total[query] * rescale + sum_exp(scores, scores, s->key_count, shift);
        s->greatest[query] = greatest;
        float *sums = s->sums + query * s->value_depth;
        size_t column = 0;
        for (; column + (size_t)8 * VF_LANES <= width; column += (size_t)8 * VF_LANES)
            add_values(8, s, sums, column, rescale);
        for (; column + (size_t)4 * VF_LANES <= width; column += (size_t)4 * VF_LANES)
            add_values(4, s, sums, column, rescale);
        for (; column < width; column += VF_LANES)
            add_values(1, s, sums, column, rescale);
    }
}

static attention_state begin_attention(const ak_attention_block *block, bool in_panels)
{
    attention_state s = {block, ak_align_up(block->depth, 16), ak_align_up(block->value_depth, 16)};
    s.queries = block->scratch;
    s.sums = s.queries + AK_QUERY_BLOCK * s.depth;
    s.keys = s.sums + AK_QUERY_BLOCK * s.value_depth;
    s.values = s.keys + AK_KEY_BLOCK * s.depth;
    s.scores = s.values + AK_KEY_BLOCK * s.value_depth;
    s.mask = s.scores + (size_t)AK_KEY_BLOCK * AK_QUERY_BLOCK;
    s.greatest = s.mask + (size_t)AK_KEY_BLOCK * AK_QUERY_BLOCK;
    s.total = s.greatest + AK_QUERY_BLOCK;
    s.rescale = s.total + AK_QUERY_BLOCK;
    size_t count = in_panels ? ak_align_up(block->queries, PANEL) : block->queries;
    fill_lanes(s.greatest, ak_float_bits(-INFINITY), count);
    fill_lanes(s.total, 0, count);
    fill_lanes(s.sums, 0, count * s.value_depth);

    float *rows = in_panels ? s.keys : s.queries;
    fill_lanes(rows, 0, count * s.depth);
    stage_into(rows, s.depth, &block->query, block->query.data, block->queries, block->depth);
    float scale[2] = {block->scale, 0};
    affine_lanes(rows, rows, rows, rows, scale, count * s.depth);
    for (size_t query = 0; in_panels && query < count; query += PANEL)
        transpose_lanes(s.queries + query * s.depth, PANEL, rows + query * s.depth,
                        (ptrdiff_t)s.depth, block->depth, PANEL);
    return s;
}

static void attend(const ak_attention_block *block)
{
    bool in_panels = block->queries > FEW_QUERIES;
    attention_state s = begin_attention(block, in_panels);
    for (size_t first = 0; first < block->keys; first += AK_KEY_BLOCK) {
        s.key_count = AK_MIN(AK_KEY_BLOCK, block->keys - first);
        if (block->mask.data)
            stage_mask(&s, first);
        if (s.key_count == 0)
            continue;
        s.key = stage(&block->key, first, s.key_count, block->depth, s.keys, s.depth);
        s.value =
            stage(&block->value, first, s.key_count, block->value_depth, s.values, s.value_depth);
        (in_panels ? attend_panels : attend_rows)(&s);
    }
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
