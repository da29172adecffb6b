/* Products of a few rows, which are bound by reading b: it is widened in registers. */

#define STREAM_VECTORS 8 /* independent sums that hide the latency of two multiply-add units */
#define STREAM_AHEAD_BYTES 2560 /* in flight over all panels: about latency times bandwidth */
#define DOT_ROWS 3
#define DOT_COLUMNS 4

typedef vf stream_sums[AK_TILE_ROWS][STREAM_VECTORS];

VF_INLINE void stream_step(ak_format format, int rows, int panels, const float *a, int64_t a_stride,
                           const char *const *b, int64_t at, bool odd, stream_sums sums)
{
    const int64_t vector_bytes = VF_LANES * ak_format_bytes(format);
    VF_UNROLL
    for (int p = 0; p < panels; p++) {
        vf columns[TILE_VECTORS];
        VF_UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) {
            columns[v] = load_format(format, b[p] + at + v * vector_bytes, odd);
            if (!odd && v * vector_bytes % CACHE_LINE == 0)
                prefetch(b[p] + at, v * vector_bytes + STREAM_AHEAD_BYTES / panels);
        }
        VF_UNROLL
        for (int r = 0; r < rows; r++) {
            vf x = vf_splat(a[r * a_stride]);
            VF_UNROLL
            for (int v = 0; v < TILE_VECTORS; v++)
                sums[r][p * TILE_VECTORS + v] =
                    vf_fma(x, columns[v], sums[r][p * TILE_VECTORS + v]);
        }
    }
}

static float sum_floats(const float *values, int64_t count)
{
    vf sum = vf_zero();
    for (int64_t i = 0; i < count; i += VF_LANES)
        sum = vf_add(sum, load_up_to(values + i, count - i));
    return vf_reduce_add(sum);
}

/* The sum of a * scale * (q - offset) is scale * (sum of a * q - offset * sum of a). */
static void stream_add_offsets(const ak_few_rows *f, const ak_panels *b, int64_t first,
                               int64_t count)
{
    for (int64_t r = 0; r < f->rows; r++) {
        for (int64_t block = 0, k = 0; k < f->depth; block++, k += b->block_depth) {
            const float *a = f->a + r * f->a_stride + k;
            vf sum = vf_splat(-sum_floats(a, AK_MIN(b->block_depth, f->depth - k)));
            for (int64_t i = 0; i < count * PANEL_WIDTH; i += VF_LANES) {
                int64_t at = ((first + i / PANEL_WIDTH) * b->blocks + block) * b->width;
                at += i % PANEL_WIDTH;
                vf shift = vf_mul(vf_load(b->scale + at), vf_load(b->offset + at));
                float *c = f->c + r * f->c_stride + i;
                vf_store(c, vf_fma(shift, sum, vf_load(c)));
            }
        }
    }
}

/* Panels `apart` from each other. Past `last`, the panel is repeated and its sums are dropped. */
VF_INLINE void stream_group(ak_format format, int rows, int panels, const ak_few_rows *f,
                            const ak_panels *b, int64_t first, int64_t apart, int64_t last)
{
    const bool scaled = format >= AK_FORMAT_INT8;
    const int pair = format == AK_FORMAT_INT4 ? 2 : 1;
    const int64_t block_depth = scaled ? b->block_depth : f->depth;
    const char *data[STREAM_VECTORS / TILE_VECTORS];
    const float *scales[STREAM_VECTORS / TILE_VECTORS];
    VF_UNROLL
    for (int p = 0; p < panels; p++) {
        int64_t panel = AK_MIN(first + p * apart, last);
        data[p] = b->data + panel * b->panel_bytes;
        scales[p] = scaled ? b->scale + panel * b->blocks * b->width : NULL;
    }
    for (int64_t block = 0, k = 0, at = 0; k < f->depth; block++) {
        VF_UNROLL
        for (int v = 0; v < panels * TILE_VECTORS; v++)
            if (scaled && v % TILE_VECTORS * VF_LANES * sizeof(float) % CACHE_LINE == 0)
                prefetch(scales[v / TILE_VECTORS],
                         ((block + 1) * b->width + v % TILE_VECTORS * VF_LANES) * 4);
        stream_sums sums;
        VF_UNROLL
        for (int r = 0; r < rows; r++) {
            VF_UNROLL
            for (int v = 0; v < panels * TILE_VECTORS; v++)
                sums[r][v] = vf_zero();
        }
        for (int64_t end = AK_MIN(k + block_depth, f->depth); k < end; k += pair) {
            stream_step(format, rows, panels, f->a + k, f->a_stride, data, at, false, sums);
            if (pair == 2 && k + 1 < end)
                stream_step(format, rows, panels, f->a + k + 1, f->a_stride, data, at, true, sums);
            at += b->step_bytes;
        }
        const int64_t c_stride = f->c_stride;
        VF_UNROLL
        for (int v = 0; v < panels * TILE_VECTORS; v++) {
            const int p = v / TILE_VECTORS, column = v % TILE_VECTORS * VF_LANES;
            if (first + p * apart > last)
                continue;
            float *c = f->c + p * apart * PANEL_WIDTH + column;
            vf scale = scaled ? vf_load(scales[p] + block * b->width + column) : vf_splat(1);
            VF_UNROLL
            for (int r = 0; r < rows; r++)
                vf_store(c + r * c_stride, vf_fma(sums[r][v], scale, vf_load(c + r * c_stride)));
        }
    }
}

VF_INLINE void stream_rows(ak_format format, int rows, ak_few_rows f, const ak_panels *b,
                           int64_t first, int64_t count)
{
    const int panels = AK_MAX(1, STREAM_VECTORS / TILE_VECTORS / rows);
    /* Where each panel follows the last in memory, each stream takes a run of them, so that what it
     * fetches beyond one panel's end is the start of its next. */
    const bool in_runs = b->panel_bytes > b->step_bytes;
    const int64_t groups = ak_ceil_div(count, panels), step = in_runs ? 1 : panels;
    for (int64_t group = 0; group < groups; group++) {
        stream_group(format, rows, panels, &f, b, first + group * step, in_runs ? groups : 1,
                     first + count - 1);
        f.c += step * PANEL_WIDTH;
    }
}

#define DEFINE_STREAM(rows)                                                                        \
    static void stream_##rows(const ak_few_rows *f, const ak_panels *b, int64_t first, int64_t n)  \
    {                                                                                              \
        FOR_ANY_FORMAT(stream_rows, b->format, rows, *f, b, first, n);                             \
    }
DEFINE_STREAM(1)
DEFINE_STREAM(2)
DEFINE_STREAM(3)
DEFINE_STREAM(4)
DEFINE_STREAM(5)
DEFINE_STREAM(6)

static void stream(const ak_few_rows *f, const ak_panels *b, int64_t first, int64_t count)
{
    static void (*const by_rows[AK_TILE_ROWS])(const ak_few_rows *, const ak_panels *, int64_t,
                                               int64_t) = {stream_1, stream_2, stream_3,
                                                           stream_4, stream_5, stream_6};
    /* With more rows than a tile has, each panel serves them all while it is in cache. */
    const int64_t parts = ak_ceil_div(f->rows, AK_TILE_ROWS);
    const int64_t part_rows = ak_ceil_div(f->rows, parts);
    const int64_t panels = parts > 1 ? 1 : count;
    for (int64_t panel = 0; panel < count; panel += panels) {
        for (int64_t row = 0; row < f->rows; row += part_rows) {
            ak_few_rows part = *f;
            part.a += row * f->a_stride;
            part.c += row * f->c_stride + panel * PANEL_WIDTH;
            by_rows[AK_MIN(part_rows, f->rows - row) - 1](&part, b, first + panel, panels);
        }
    }
    if (b->offset)
        stream_add_offsets(f, b, first, count);
}

VF_INLINE void dot_step(ak_format format, int rows, const float *a, int64_t a_stride,
                        const char *const *b, int64_t k, int64_t n, vf sums[][DOT_COLUMNS])
{
    vf x[DOT_ROWS];
    VF_UNROLL
    for (int r = 0; r < rows; r++)
        x[r] = load_up_to(a + r * a_stride + k, n);
    VF_UNROLL
    for (int j = 0; j < DOT_COLUMNS; j++) {
        vf column = load_format_n(format, b[j] + k * ak_format_bytes(format), n);
        VF_UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][j] = vf_fma(x[r], column, sums[r][j]);
    }
}

VF_INLINE void dot_tile(ak_format format, int rows, const ak_few_rows *f, int64_t row,
                        const char *const *b, int64_t next_bytes, float *c, int64_t columns)
{
    const float *a = f->a + row * f->a_stride;
    vf sums[DOT_ROWS][DOT_COLUMNS];
    VF_UNROLL
    for (int i = 0; i < rows * DOT_COLUMNS; i++)
        sums[i / DOT_COLUMNS][i % DOT_COLUMNS] = vf_zero();
    int64_t k = 0;
    for (; k + VF_LANES <= f->depth; k += VF_LANES) {
        dot_step(format, rows, a, f->a_stride, b, k, VF_LANES, sums);
        VF_UNROLL
        for (int j = 0; j < DOT_COLUMNS; j++)
            prefetch(b[j] + k * ak_format_bytes(format), next_bytes);
    }
    if (k < f->depth)
        dot_step(format, rows, a, f->a_stride, b, k, f->depth - k, sums);
    VF_UNROLL
    for (int i = 0; i < rows * DOT_COLUMNS; i++) {
        int r = i / DOT_COLUMNS;
        int j = i % DOT_COLUMNS;
        if (j < columns)
            c[(row + r) * f->c_stride + j] = vf_reduce_add(sums[r][j]);
    }
}

VF_INLINE void dot_as(ak_format format, const ak_few_rows *f, const char *b, int64_t b_stride,
                      int64_t columns)
{
    const int64_t column_bytes = b_stride * ak_format_bytes(format);
    const int64_t next = DOT_COLUMNS * column_bytes;
    for (int64_t first = 0; first < columns; first += DOT_COLUMNS) {
        const char *data[DOT_COLUMNS];
        VF_UNROLL
        for (int j = 0; j < DOT_COLUMNS; j++)
            data[j] = b + AK_MIN(first + j, columns - 1) * column_bytes;
        for (int64_t row = 0; row < f->rows; row += DOT_ROWS) {
            VF_UNROLL
            for (int rows = 1; rows <= DOT_ROWS; rows++) {
                if (AK_MIN(DOT_ROWS, f->rows - row) == rows)
                    dot_tile(format, rows, f, row, data, next, f->c + first, columns - first);
            }
        }
    }
}

static void dot(const ak_few_rows *f, ak_format format, const void *b, int64_t b_stride,
                int64_t columns)
{
    FOR_FLOAT_FORMAT(dot_as, format, f, b, b_stride, columns);
}
