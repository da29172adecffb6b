/* Products whose left operand is staged too. A block of it streams from L2, strip by strip, past
 * one panel of b in L1, which asks less of L2 than the other way round. */

/* Steps of depth between fetches, which in a burst would stall the multiplying. */
#define SEGMENT 32

VF_INLINE void stage_by_depth(ak_format format, ak_strips to, const char *from, int64_t stride)
{
    const int64_t size = ak_format_bytes(format);
    for (int64_t k = 0; k < to.depth; k++, from += stride * size) {
        float *step = to.data + k * AK_TILE_ROWS;
        for (int64_t r = 0; r < to.rows; r += AK_TILE_ROWS, step += AK_STRIP_FLOATS) {
            prefetch(from, (4 * stride + r) * size);
            /* What a vector writes too much, the next step of depth replaces. */
            VF_UNROLL
            for (int i = 0; i < AK_TILE_ROWS; i += VF_LANES) {
                int64_t left = to.rows - r - i;
                vf_store(step + i,
                         left > 0 ? load_format_n(format, from + (r + i) * size, left) : vf_zero());
            }
        }
    }
}

static void stage_strips(const ak_strips *to, ak_format format, const void *from, int64_t stride)
{
    if (to->by_depth) {
        FOR_FLOAT_FORMAT(stage_by_depth, format, *to, from, stride);
        return;
    }
    copy(format, from, stride, to->data, AK_STRIP_ROW_FLOATS, to->rows, to->depth);
    for (int64_t r = to->rows; r % AK_TILE_ROWS != 0; r++)
        memset(to->data + r * AK_STRIP_ROW_FLOATS, 0, (size_t)to->depth * sizeof(float));
}

#ifdef VF_HAS_BF16_DOT
VF_INLINE vf paired(vf first, vf second)
{
    return vf_from_bits(vi_or(vi_bf16_bits(first), vi_shl(vi_bf16_bits(second), 16)));
}

/* For steps of depth that are `width` floats each. `to` may be `from`. */
VF_INLINE void pair_steps(int64_t width, const float *from, int64_t depth, float *to)
{
    for (int64_t k = 0; k < depth; k += 2, from += 2 * width, to += width) {
        for (int64_t i = 0; i < width; i += VF_LANES) {
            vf second = k + 1 < depth ? load_up_to(from + width + i, width - i) : vf_zero();
            store_up_to(to + i, paired(load_up_to(from + i, width - i), second), width - i);
        }
    }
}

static void pair_panel(const float *from, int64_t depth, float *to)
{
    pair_steps(PANEL_WIDTH, from, depth, to);
}

static void pair_row(float *row, int64_t depth)
{
    row[depth] = 0;
    for (int64_t k = 0; k < depth; k += 2 * VF_LANES) {
        vf pairs = paired(vf_load_even(row + k), vf_load_even(row + k + 1));
        vf_store(row + k / 2, pairs);
    }
}

static void pair_strips(ak_strips *a)
{
    for (int64_t row = 0; row < a->rows; row += AK_TILE_ROWS) {
        float *strip = a->data + row * AK_STRIP_ROW_FLOATS;
        if (a->by_depth)
            pair_steps(AK_TILE_ROWS, strip, a->depth, strip);
        for (int r = 0; !a->by_depth && r < AK_TILE_ROWS; r++)
            pair_row(strip + r * AK_STRIP_ROW_FLOATS, a->depth);
    }
    a->depth = ak_ceil_div(a->depth, 2);
    a->in_pairs = true;
}
#define MULTIPLY_ADD(in_pairs, a, b, c) ((in_pairs) ? vf_dot_bf16(a, b, c) : vf_fma(a, b, c))
#else
#define MULTIPLY_ADD(in_pairs, a, b, c) ((void)(in_pairs), vf_fma(a, b, c))
#endif

VF_INLINE void staged_multiply(bool by_depth, bool in_pairs, const float *a, const float *b,
                               int64_t depth, tile_sums sums)
{
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; k++, a += by_depth ? AK_TILE_ROWS : 1, b += PANEL_WIDTH) {
        vf columns[TILE_VECTORS];
        VF_UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            columns[v] = vf_load(b + v * VF_LANES);
        VF_UNROLL
        for (int r = 0; r < AK_TILE_ROWS; r++) {
            vf x = vf_splat(a[by_depth ? r : r * AK_STRIP_ROW_FLOATS]);
            VF_UNROLL
            for (int v = 0; v < TILE_VECTORS; v++)
                sums[r][v] = MULTIPLY_ADD(in_pairs, x, columns[v], sums[r][v]);
        }
    }
}

VF_INLINE void fetch_line(ak_lines *upcoming)
{
    if (upcoming->runs == 0)
        return;
    __builtin_prefetch((const void *)(upcoming->start + upcoming->done_bytes), 0, // NOLINT(*-ptr)
                       2);
    upcoming->done_bytes += CACHE_LINE;
    if (upcoming->done_bytes >= upcoming->run_bytes) {
        upcoming->start += upcoming->stride_bytes;
        upcoming->done_bytes = 0;
        upcoming->runs--;
    }
}

VF_INLINE void start_tile(const ak_strip *s, tile_sums sums)
{
    VF_UNROLL
    for (int r = 0; r < AK_TILE_ROWS; r++) {
        VF_UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) {
            sums[r][v] = s->row_bias && r < s->rows ? vf_splat(s->row_bias[r]) : vf_zero();
            /* By each line's last float: where rows are not aligned, the first was just used. */
            const int64_t last = (v + 1) * VF_LANES - 1, size = sizeof(float);
            if ((last + 1) * size % CACHE_LINE != 0 && v + 1 < TILE_VECTORS)
                continue;
            prefetch(s->c, (r * s->c_stride + last) * size);
            if (s->add && s->add != s->c)
                prefetch(s->add, (r * s->add_stride + last) * size);
        }
    }
}

VF_INLINE void finish_tile(const ak_strip *s, tile_sums sums)
{
    if (s->columns == PANEL_WIDTH && s->rows == AK_TILE_ROWS && !s->has_clamp) {
        tile_store(AK_TILE_ROWS, TILE_VECTORS, VF_LANES, s, 0, sums);
        return;
    }
    VF_UNROLL
    for (int vectors = 1; vectors <= TILE_VECTORS; vectors++)
        if (ak_ceil_div(s->columns, VF_LANES) == vectors)
            tile_store(s->rows, vectors, s->columns - (vectors - 1) * VF_LANES, s, 0, sums);
}

VF_INLINE void next_tile(ak_strip *s)
{
    s->c += AK_TILE_ROWS * s->c_stride;
    s->add = s->add ? s->add + AK_TILE_ROWS * s->add_stride : NULL;
    s->row_bias = s->row_bias ? s->row_bias + AK_TILE_ROWS : NULL;
}

VF_INLINE void column_as(bool by_depth, bool in_pairs, ak_strips a, ak_strip s, ak_lines upcoming)
{
    const bool hurries = upcoming.runs * ak_ceil_div(upcoming.run_bytes, CACHE_LINE) >
                         ak_ceil_div(a.rows, AK_TILE_ROWS) * ak_ceil_div(a.depth, SEGMENT);
    for (int64_t row = 0; row < a.rows; row += AK_TILE_ROWS, a.data += AK_STRIP_FLOATS) {
        tile_sums sums;
        if (row > 0)
            next_tile(&s);
        s.rows = (int)AK_MIN(AK_TILE_ROWS, a.rows - row);
        start_tile(&s, sums);
        for (int64_t k = 0; k < a.depth; k += SEGMENT) {
            const float *part = a.data + k * (by_depth ? AK_TILE_ROWS : 1);
            fetch_line(&upcoming);
            if (hurries)
                fetch_line(&upcoming);
            staged_multiply(by_depth, in_pairs, part, s.b + k * PANEL_WIDTH,
                            AK_MIN(SEGMENT, a.depth - k), sums);
        }
        finish_tile(&s, sums);
    }
}

static void column(const ak_strips *a, const ak_strip *first, const ak_lines *upcoming)
{
#ifdef VF_HAS_BF16_DOT
    if (a->in_pairs) {
        if (a->by_depth)
            column_as(true, true, *a, *first, *upcoming);
        else
            column_as(false, true, *a, *first, *upcoming);
        return;
    }
#endif
    if (a->by_depth)
        column_as(true, false, *a, *first, *upcoming);
    else
        column_as(false, false, *a, *first, *upcoming);
}
