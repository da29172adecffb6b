/* Attention for few queries: the lanes run along the depth. */

VF_INLINE vf load_staged(bool is_half, const staged_rows *rows, ptrdiff_t at, size_t count)
{
    if (!is_half)
        return load_up_to((const float *)rows->data + at, count);
    const uint16_t *halves = (const uint16_t *)rows->data + at;
    return count >= VF_LANES ? vf_load_fp16(halves) : vf_load_fp16_n(halves, count);
}

/* A cache comes from memory, in runs too short for the hardware to get ahead of. The row may lie
 * outside it, so its address is not formed as a pointer. */
VF_INLINE void fetch_row(const staged_rows *rows, size_t row, size_t length)
{
    const size_t size = rows->is_half ? sizeof(uint16_t) : sizeof(float);
    const uintptr_t start = (uintptr_t)rows->data + row * (size_t)rows->stride * size;
    for (size_t at = 0; at < length * size; at += 64)
        __builtin_prefetch((const void *)(start + at)); // NOLINT(*-int-to-ptr)
}

/* The scores of a group of queries, as [query][key]. */
VF_INLINE void score_keys(size_t group, bool is_half, const attention_state *s,
                          const float *queries)
{
    size_t depth = s->block->depth, whole = depth / VF_LANES * VF_LANES;
    size_t width = group == 1 ? 8 : group == 2 ? 4 : 3;
    for (size_t key = 0; key < s->key_count; key += width) {
        ptrdiff_t rows[8];
        vf sums[GROUP][8];
        VF_UNROLL
        for (size_t j = 0; j < width; j++) {
            rows[j] = (ptrdiff_t)AK_MIN(key + j, s->key_count - 1) * s->key.stride;
            fetch_row(&s->key, key + j + KEYS_AHEAD, depth);
            fetch_row(&s->value, key + j, s->block->value_depth);
            VF_UNROLL
            for (size_t q = 0; q < group; q++)
                sums[q][j] = whole == depth
                                 ? vf_zero()
                                 : vf_mul(load_staged(is_half, &s->key, rows[j] + (ptrdiff_t)whole,
                                                      depth - whole),
                                          vf_load(queries + q * s->depth + whole));
        }
        for (size_t i = 0; i < whole; i += VF_LANES) {
            VF_UNROLL
            for (size_t j = 0; j < width; j++) {
                vf part = load_staged(is_half, &s->key, rows[j] + (ptrdiff_t)i, VF_LANES);
                VF_UNROLL
                for (size_t q = 0; q < group; q++)
                    sums[q][j] = vf_fma(part, vf_load(queries + q * s->depth + i), sums[q][j]);
            }
        }
        VF_UNROLL
        for (size_t q = 0; q < group; q++)
            VF_UNROLL
        for (size_t j = 0; j < width; j++)
            s->scores[q * AK_KEY_BLOCK + key + j] = vf_reduce_add(sums[q][j]);
    }
}

/* `width` vectors of a group's sums, of which only a lone one may be cut short. */
VF_INLINE void add_values(size_t group, size_t width, bool is_half, const attention_state *s,
                          size_t query, size_t column)
{
    size_t left = width > 1 ? VF_LANES : s->block->value_depth - column;
    float *sums = s->sums + query * s->value_depth + column;
    vf parts[GROUP][8];
    VF_UNROLL
    for (size_t q = 0; q < group; q++)
        VF_UNROLL
    for (size_t j = 0; j < width; j++)
        parts[q][j] = vf_mul(vf_load(sums + q * s->value_depth + j * VF_LANES),
                             vf_splat(s->rescale[query + q]));
    for (size_t key = 0; key < s->key_count; key++) {
        ptrdiff_t row = (ptrdiff_t)key * s->value.stride + (ptrdiff_t)column;
        VF_UNROLL
        for (size_t j = 0; j < width; j++) {
            vf part = load_staged(is_half, &s->value, row + (ptrdiff_t)j * VF_LANES, left);
            VF_UNROLL
            for (size_t q = 0; q < group; q++)
                parts[q][j] =
                    vf_fma(vf_splat(s->scores[q * AK_KEY_BLOCK + key]), part, parts[q][j]);
        }
    }
    VF_UNROLL
    for (size_t q = 0; q < group; q++)
        VF_UNROLL
    for (size_t j = 0; j < width; j++)
        vf_store(sums + q * s->value_depth + j * VF_LANES, parts[q][j]);
}

VF_INLINE void add_all_values(size_t group, bool is_half, const attention_state *s, size_t query)
{
    size_t width = group == 1 && VF_LANES < 16 ? 8 : 4, column = 0;
    for (; column + width * VF_LANES <= s->block->value_depth; column += width * VF_LANES)
        add_values(group, width, is_half, s, query, column);
    for (; column < s->block->value_depth; column += VF_LANES)
        add_values(group, 1, is_half, s, query, column);
}

static void weigh_row(attention_state *s, float *scores, size_t query)
{
    const float *mask = s->mask + (s->block->mask.row_stride ? query * AK_KEY_BLOCK : 0);
    for (size_t i = 0; s->has_mask && i < s->key_count; i += VF_LANES)
        vf_store(scores + i, masked(s, vf_load(scores + i), vf_load(mask + i)));
    float before = s->greatest[query], greatest = rough_max(scores, s->key_count);
    greatest = AK_MAX(greatest, before);
    float shift = greatest == -INFINITY ? 0 : greatest;
    s->rescale[query] = before == shift ? 1 : expf(before - shift);
    s->total[query] =
        s->total[query] * s->rescale[query] + sum_exp(scores, scores, s->key_count, shift);
    s->greatest[query] = greatest;
}

VF_INLINE void attend_group(size_t group, attention_state *s, size_t query)
{
    if (s->key.is_half)
        score_keys(group, true, s, s->queries + query * s->depth);
    else
        score_keys(group, false, s, s->queries + query * s->depth);
    for (size_t q = 0; q < group; q++)
        weigh_row(s, s->scores + q * AK_KEY_BLOCK, query + q);
    if (s->value.is_half)
        add_all_values(group, true, s, query);
    else
        add_all_values(group, false, s, query);
}

static void attend_rows(attention_state *s)
{
    for (size_t query = 0, left = s->block->queries; left > 0;) {
        size_t group = left == 4 ? 2 : AK_MIN(left, GROUP);
        if (group == GROUP)
            attend_group(GROUP, s, query);
        else if (group == 2)
            attend_group(2, s, query);
        else
            attend_group(1, s, query);
        query += group;
        left -= group;
    }
}
