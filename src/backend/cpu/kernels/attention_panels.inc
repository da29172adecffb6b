/* Attention for many queries: each lane is a query. */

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
    const size_t count = s->key_count;
    vf other = vf_load(scores + (count - 1) * PANEL);
    for (size_t key = 0; key + 1 < count; key += 2) {
        greatest = vf_max(greatest, vf_load(scores + key * PANEL));
        other = vf_max(other, vf_load(scores + (key + 1) * PANEL));
    }
    greatest = vf_max(other, greatest);
    vf shift = finite_shift(greatest), sum = vf_zero();
    for (size_t key = 0; key < count; key++) {
        vf weight = vf_exp_negative(vf_sub(vf_load(scores + key * PANEL), shift));
        vf_store(scores + key * PANEL, weight);
        sum = vf_add(sum, weight);
    }
    vf rescale = vf_exp_negative(vf_sub(before, shift));
    vf_store(s->greatest + query, greatest);
    vf_store(s->rescale + query, rescale);
    vf_store(s->total + query, vf_fma(vf_load(s->total + query), rescale, sum));
}

static void mask_panel(const attention_state *s, size_t query)
{
    float *turned = s->scores + AK_KEY_BLOCK * PANEL;
    bool is_shared = s->block->mask.row_stride == 0;
    size_t count = AK_MIN(PANEL, s->block->queries - query);
    if (!is_shared && count < PANEL)
        fill_lanes(turned, 0, s->key_count * PANEL);
    if (!is_shared)
        transpose_lanes(turned, PANEL, s->mask + (query - s->first_query) * AK_KEY_BLOCK,
                        AK_KEY_BLOCK, s->key_count, count);
    for (size_t i = 0; i < s->key_count * PANEL; i += VF_LANES) {
        vf mask = is_shared ? vf_splat(s->mask[i / PANEL]) : vf_load(turned + i);
        vf_store(s->scores + i, masked(s, vf_load(s->scores + i), mask));
    }
}

static void attend_panels(attention_state *s)
{
    const ak_attention_block *block = s->block;
    for (size_t query = s->first_query; query < s->first_query + s->query_count; query += PANEL) {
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
