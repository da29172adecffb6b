/* The register tile of large products. Rows of a are read in place and stay in L1, while the
 * panels of b stream past them from L2. */

#define TILE_AHEAD_STEPS 8

typedef vf tile_sums[AK_TILE_ROWS][TILE_VECTORS];

VF_INLINE void tile_multiply(int rows, int vectors, const ak_strip *s, const float *b,
                             uintptr_t upcoming, int64_t upcoming_step, tile_sums sums)
{
    const int64_t step = s->b_step;

    for (const ak_span *span = s->spans; span < s->spans + s->span_count; span++) {
        const int64_t end = span->offset + span->length;
#pragma GCC unroll 2
        for (int64_t k = span->offset; k < end; k++, b += step, upcoming += upcoming_step) {
            vf columns[TILE_VECTORS];
            VF_UNROLL
            for (int v = 0; v < vectors; v++) {
                columns[v] = vf_load(b + v * VF_LANES);
                if (v * VF_LANES * sizeof(float) % CACHE_LINE == 0)
                    prefetch(b, (TILE_AHEAD_STEPS * PANEL_WIDTH + v * VF_LANES) *
                                    (int64_t)sizeof(float));
            }

            __builtin_prefetch((const void *)upcoming, 0, 2); // NOLINT(*-int-to-ptr)
            VF_UNROLL
            for (int r = 0; r < rows; r++) {
                vf x = vf_splat(s->a[r][k]);
                VF_UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = vf_fma(x, columns[v], sums[r][v]);
            }
        }
    }
}

/* `last` is the number of lanes in use in the last vector. */
VF_INLINE void tile_store(int rows, int vectors, int64_t last, const ak_strip *s, int64_t column,
                          tile_sums sums)
{
    const vf scale = vf_splat(s->scale);
    const float *add = s->add;
    const bool has_clamp = s->has_clamp;

    const int64_t add_stride = s->add_stride;
    const int64_t c_stride = s->c_stride;
    float *c = s->c;
    VF_UNROLL
    for (int v = 0; v < vectors; v++, column += VF_LANES) {
        int64_t n = v == vectors - 1 ? last : VF_LANES;
        vf bias = s->bias ? load_up_to(s->bias + column, n) : vf_zero();
        VF_UNROLL
        for (int r = 0; r < AK_TILE_ROWS; r++) {
            if (r >= rows)
                break;
            vf y = vf_fma(sums[r][v], scale, bias);
            if (add)
                y = vf_add(y, load_up_to(add + r * add_stride + column, n));
            if (has_clamp)
                y = vf_clamp(y, vf_splat(s->low), vf_splat(s->high));
            store_up_to(c + r * c_stride + column, y, n);
        }
    }
}

VF_INLINE void tile(int rows, int vectors, int64_t last, const ak_strip *s, int64_t panel)
{
    const int64_t column = panel * PANEL_WIDTH;
    const float *b = s->b + panel * s->panel_stride;
    tile_sums sums;
    VF_UNROLL
    for (int r = 0; r < rows; r++) {
        VF_UNROLL
        for (int v = 0; v < vectors; v++) {
            sums[r][v] = s->row_bias ? vf_splat(s->row_bias[r]) : vf_zero();
            if (v * VF_LANES * sizeof(float) % CACHE_LINE == 0)
                prefetch(s->c + r * s->c_stride + column, v * VF_LANES * sizeof(float));
        }
    }
    const bool fetches = panel < s->upcoming_panels;
    tile_multiply(rows, vectors, s, b,
                  fetches ? s->upcoming + panel * s->upcoming_stride : (uintptr_t)s,
                  fetches ? s->upcoming_step : 0, sums);
    tile_store(rows, vectors, last, s, column, sums);
}

VF_INLINE void strip_of(int rows, const ak_strip *s)
{
    const int64_t whole = s->columns / PANEL_WIDTH;
    for (int64_t panel = 0; panel < whole; panel++)
        tile(rows, TILE_VECTORS, VF_LANES, s, panel);
    const int64_t left = s->columns % PANEL_WIDTH;
    const int64_t last = (left + VF_LANES - 1) % VF_LANES + 1;
    VF_UNROLL
    for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        if (ak_ceil_div(left, VF_LANES) == vectors)
            tile(rows, vectors, last, s, whole);
    }
}

#define DEFINE_STRIP(rows)                                                                         \
    static void strip_##rows(const ak_strip *s)                                                    \
    {                                                                                              \
        strip_of(rows, s);                                                                         \
    }
DEFINE_STRIP(1)
DEFINE_STRIP(2)
DEFINE_STRIP(3)
DEFINE_STRIP(4)
DEFINE_STRIP(5)
DEFINE_STRIP(6)

static void strip(const ak_strip *s)
{
    static void (*const by_rows[AK_TILE_ROWS])(const ak_strip *) = {strip_1, strip_2, strip_3,
                                                                    strip_4, strip_5, strip_6};
    by_rows[s->rows - 1](s);
}
