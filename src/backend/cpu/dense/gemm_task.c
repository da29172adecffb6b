/* A task computes a rectangle of c. For each block of depth it brings a block of b into L2, in
 * fp32 panels, and passes its rows of a over that block, a strip of AK_TILE_ROWS at a time. */
#include "backend/cpu/dense/gemm_task.h"

#include "base/common.h"

/* Rows of a strided b that are read side by side: few enough for the prefetcher and the TLB. */
#define STRIDED_DEPTH 8
/* Moves rows of sums, which may be in c already, to their place through the output's epilogue. */
static void deliver(const ak_gemm_task *t, ak_output output, const float *sums, int64_t stride,
                    int64_t row, int64_t rows)
{
    const ak_gemm *g = &t->g;
    int64_t bias_index = output.epilogue.bias_per_row ? row : t->column;
    if (g->c_rows) {
        int64_t offsets[AK_GEMM_BAND_ROWS];
        ak_row_map_offsets(g->c_rows, row, rows, offsets);
        for (int64_t r = 0; r < rows; r++)
            memcpy(output.origin + g->c_offset + offsets[r] + t->column, sums + r * stride,
                   t->columns * sizeof(float));
        return;
    }
    if (!g->c_transposed) {
        int64_t offset = g->c_offset + row * g->c_stride + t->column;
        ak_dense_block block = {NULL, offset, rows, t->columns, g->c_stride};
        ak_output_finish(&output, sums, stride, block, bias_index, t->worker);
        return;
    }
    int64_t offset = g->c_offset + t->column * g->c_stride + row;
    ak_dense_block block = {NULL, offset, t->columns, rows, g->c_stride};
    /* The residual may be the output itself, and must be read first. */
    bool aside = output.epilogue.residual != NULL;
    float *turned = aside ? t->space.turned : output.origin + offset;
    int64_t turned_stride = aside ? rows : g->c_stride;
    t->kernels->transpose(AK_FORMAT_FP32, sums, stride, turned, turned_stride, rows, t->columns);
    output.epilogue.bias_per_row = !output.epilogue.bias_per_row;
    ak_output_finish(&output, turned, turned_stride, block, bias_index, t->worker);
}

static int64_t first_panel(const ak_gemm_task *t)
{
    return t->g.group * t->g.packed->group_panels + t->column / t->kernels->panel_width;
}

/* Copies columns of an unpacked b into fp32 panels of full width. */
static void stage_panels(const ak_gemm_task *t, int64_t column, int64_t columns, int64_t first,
                         int64_t depth, int64_t panel_stride)
{
    const int64_t width = t->kernels->panel_width;
    const int64_t step = t->g.b.column_stride == 1 ? STRIDED_DEPTH : depth;
    if (columns % width)
        memset(t->space.b + columns / width * panel_stride, 0, depth * width * sizeof(float));
    for (int64_t k = 0; k < depth; k += step) {
        float *to = t->space.b + k * width;
        for (int64_t j = 0; j < columns; j += width, to += panel_stride)
            ak_matrix_copy(t->kernels, &t->g.b, first + k, column + j, AK_MIN(step, depth - k),
                           AK_MIN(width, columns - j), to, width);
    }
}

static bool reads_in_place(const ak_matrix *a)
{
    return a->format == AK_FORMAT_FP32 && a->column_stride == 1;
}

static void gather_few_rows(const ak_gemm_task *t, ak_few_rows *f)
{
    const ak_gemm *g = &t->g;
    if (!g->patches && reads_in_place(&g->a)) {
        f->a = g->a.data;
        f->a_stride = g->a.row_stride;
        return;
    }
    f->a = t->space.a;
    f->a_stride = g->k;
    if (!g->patches) {
        ak_matrix_copy(t->kernels, &g->a, 0, 0, g->m, g->k, t->space.a, g->k);
        return;
    }
    int64_t offsets[AK_GEMM_FEW_ROWS];
    ak_row_map_offsets(&g->patches->rows, 0, g->m, offsets);
    const int64_t length = g->patches->piece_length;
    for (int64_t r = 0; r < g->m; r++) {
        const float *patch = (const float *)g->a.data + offsets[r];
        for (int64_t piece = 0; piece * length < g->k; piece++)
            memcpy(t->space.a + r * g->k + piece * length, patch + g->patches->piece_offsets[piece],
                   length * sizeof(float));
    }
}

/* Whole panels of a row-major b are read in place; anything else is staged a panel at a time. */
static void stream_unpacked(const ak_gemm_task *t, const ak_few_rows *f)
{
    const ak_matrix *b = &t->g.b;
    const int64_t width = t->kernels->panel_width;
    const int64_t size = ak_format_bytes(b->format);
    const int64_t whole = b->column_stride == 1 ? t->columns / width : 0;
    const int64_t step = b->row_stride * size > 512 ? STRIDED_DEPTH : t->kernels->block_depth;
    for (int64_t k = 0; k < f->depth; k += step) {
        ak_few_rows part = *f;
        part.a += k;
        part.depth = AK_MIN(step, f->depth - k);
        if (whole) {
            const char *data = (const char *)b->data + (k * b->row_stride + t->column) * size;
            ak_panels panels = {b->format, data, width, width * size, b->row_stride * size};
            t->kernels->stream(&part, &panels, 0, whole);
        }
        for (int64_t j = whole * width; j < t->columns; j += width) {
            stage_panels(t, t->column + j, AK_MIN(width, t->columns - j), k, part.depth, 0);
            ak_panels panel = {AK_FORMAT_FP32, (const char *)t->space.b, width, 0,
                               width * (int64_t)sizeof(float)};
            part.c = f->c + j;
            t->kernels->stream(&part, &panel, 0, 1);
        }
    }
}

static void run_few_rows(const ak_gemm_task *t)
{
    const ak_gemm *g = &t->g;
    ak_few_rows f = {.rows = g->m, .depth = g->k, .c = t->space.sums};
    f.c_stride = ak_round_up(t->columns, t->kernels->panel_width);
    gather_few_rows(t, &f);
    memset(f.c, 0, f.rows * f.c_stride * sizeof(float));
    if (g->packed) {
        t->kernels->stream(&f, &g->packed->panels, first_panel(t),
                           ak_ceil_div(t->columns, t->kernels->panel_width));
    } else if (g->b.row_stride == 1) {
        int64_t start = t->column * g->b.column_stride * ak_format_bytes(g->b.format);
        t->kernels->dot(&f, g->b.format, (const char *)g->b.data + start, g->b.column_stride,
                        t->columns);
    } else {
        stream_unpacked(t, &f);
    }
    deliver(t, g->output, f.c, f.c_stride, 0, g->m);
}

static void prepare_b(const ak_gemm_task *t, int64_t first, int64_t depth, ak_strip *s)
{
    const ak_packed *packed = t->g.packed;
    s->b_step = packed ? packed->panels.width : t->kernels->panel_width;
    if (packed && packed->panels.format == AK_FORMAT_FP32) {
        s->panel_stride = packed->panels.panel_bytes / (int64_t)sizeof(float);
        s->b = (const float *)packed->panels.data + first_panel(t) * s->panel_stride +
               first * s->b_step;
        return;
    }
    s->b = t->space.b;
    s->panel_stride = (depth + 1) * s->b_step;
    if (!packed) {
        stage_panels(t, t->column, t->columns, first, depth, s->panel_stride);
        return;
    }
    for (int64_t panel = 0; panel * s->b_step < t->columns; panel++)
        t->kernels->widen_panel(&packed->panels, first_panel(t) + panel, first, depth,
                                t->space.b + panel * s->panel_stride);
}

static void prepare_spans(const ak_gemm_task *t, int64_t first, int64_t depth, ak_strip *s)
{
    const ak_patches *patches = t->g.patches;
    s->spans = t->space.spans;
    s->span_count = 0;
    if (!patches) {
        t->space.spans[s->span_count++] = (ak_span){0, depth};
        return;
    }
    for (int64_t k = first; k < first + depth;) {
        int64_t within = k % patches->piece_length;
        int64_t length = AK_MIN(patches->piece_length - within, first + depth - k);
        int64_t offset = patches->piece_offsets[k / patches->piece_length] + within;
        t->space.spans[s->span_count++] = (ak_span){offset, length};
        k += length;
    }
}

/* Gives the base of a band's rows of a, and the offset of each from it. */
static const float *prepare_a(const ak_gemm_task *t, int64_t row, int64_t rows, int64_t first,
                              int64_t depth, int64_t *offsets)
{
    const ak_matrix *a = &t->g.a;
    if (t->g.patches) {
        ak_row_map_offsets(&t->g.patches->rows, row, rows, offsets);
        return a->data;
    }
    bool in_place = reads_in_place(a);
    int64_t stride = in_place ? a->row_stride : ak_round_up(depth, AK_GEMM_SKEW) | AK_GEMM_SKEW;
    for (int64_t r = 0; r < rows; r++)
        offsets[r] = r * stride;
    if (in_place)
        return (const float *)a->data + row * stride + first;
    ak_matrix_copy(t->kernels, a, row, first, rows, depth, t->space.a, stride);
    return t->space.a;
}

/* Whether the tile kernel can scale, add and clamp, leaving only ak_epilogue_remainder(). */
static bool fuses_epilogue(const ak_gemm *g)
{
    const ak_epilogue *e = &g->output.epilogue;
    return ak_gemm_writes_in_place(g) || (!e->residual && !(e->bias && e->bias_per_row));
}

/* Strips of 6 and then a short one would leave that one waiting on its few sums. */
static int strip_rows(int64_t left)
{
    if (left >= 4 * AK_TILE_ROWS)
        return AK_TILE_ROWS;
    return (int)((unsigned)left / (unsigned)ak_ceil_div(left, AK_TILE_ROWS));
}

/* A task's last strips each fetch a share of the next block of packed weights, which is further
 * down these panels or at the top of the next ones. The others fetch the next strip of a. */
static void plan_fetch(const ak_gemm_task *t, ak_strip *s, int64_t rows_left, int64_t first,
                       int64_t depth)
{
    const ak_gemm *g = &t->g;
    const int64_t strips_left = rows_left / AK_TILE_ROWS;
    const int64_t shares = t->rows >= 8 * AK_TILE_ROWS ? 8 : t->rows >= 4 * AK_TILE_ROWS ? 4 : 2;
    s->upcoming_panels = 0;
    if (g->packed && strips_left < shares && g->packed->panels.format != AK_FORMAT_INT4) {
        const ak_panels *b = &g->packed->panels;
        const int64_t panels = ak_ceil_div(t->columns, b->width);
        int64_t start =
            first + depth < g->k ? (first + depth) * b->step_bytes : panels * b->panel_bytes;
        s->upcoming_step = b->step_bytes / shares;
        s->upcoming = (uintptr_t)b->data + first_panel(t) * b->panel_bytes + start +
                      (shares - 1 - strips_left) * depth * s->upcoming_step;
        s->upcoming_stride = b->panel_bytes;
        s->upcoming_panels = panels;
    } else if (!g->patches && reads_in_place(&g->a)) {
        s->upcoming_step = sizeof(float);
        s->upcoming_stride = g->a.row_stride * (int64_t)sizeof(float);
        s->upcoming = (uintptr_t)s->a[s->rows - 1] + s->upcoming_stride;
        s->upcoming_panels = AK_TILE_ROWS;
    }
}

/* A band of a transposed matrix is a short run in each of many rows, which the hardware does not
 * foresee. Fetches the share of them that falls to the band's rows from `first` to `end`. */
static void fetch_runs(uintptr_t start, int64_t stride_bytes, int64_t count, int64_t first,
                       int64_t end)
{
    for (int64_t i = count * first / AK_GEMM_BAND_ROWS; i < count * end / AK_GEMM_BAND_ROWS; i++) {
        for (size_t at = 0; at < AK_GEMM_BAND_ROWS * sizeof(float); at += 64)
            __builtin_prefetch((const void *)(start + i * stride_bytes + at), 0,
                               2); // NOLINT(*-int-to-ptr)
    }
}

static void fetch_transposed(const ak_gemm_task *t, int64_t row, int64_t first, int64_t depth,
                             int64_t r, int64_t end)
{
    const ak_gemm *g = &t->g;
    const int64_t size = sizeof(float);
    if (g->c_transposed && first + depth == g->k)
        fetch_runs((uintptr_t)(g->output.origin + g->c_offset + t->column * g->c_stride + row),
                   g->c_stride * size, t->columns, r, end);
    if (!g->patches && g->a.row_stride == 1 && g->a.format == AK_FORMAT_FP32)
        fetch_runs((uintptr_t)g->a.data +
                       (first * g->a.column_stride + row + AK_GEMM_BAND_ROWS) * size,
                   g->a.column_stride * size, depth, r, end);
}

static void run_band(const ak_gemm_task *t, ak_strip s, int64_t row, int64_t rows, int64_t first,
                     int64_t depth)
{
    const ak_gemm *g = &t->g;
    const float *residual = ak_gemm_writes_in_place(g) ? g->output.epilogue.residual : NULL;
    int64_t offset = g->c_offset + row * g->c_stride + t->column;
    float *sums = t->space.sums;
    if (ak_gemm_writes_in_place(g))
        sums = g->output.origin + offset;
    else if (depth < g->k)
        sums += (row - t->row) * s.c_stride;

    const float *row_bias = s.row_bias;
    int64_t offsets[AK_GEMM_BAND_ROWS];
    const float *a = prepare_a(t, row, rows, first, depth, offsets);
    for (int64_t r = 0; r < rows; r += s.rows) {
        s.rows = strip_rows(rows - r);
        for (int i = 0; i < s.rows; i++)
            s.a[i] = a + offsets[r + i];
        s.c = sums + r * s.c_stride;
        s.row_bias = row_bias ? row_bias + row + r : NULL;
        s.add = first > 0 ? s.c : residual ? residual + offset + r * s.c_stride : NULL;
        plan_fetch(t, &s, t->row + t->rows - (row + r + s.rows), first, depth);
        fetch_transposed(t, row, first, depth, r, r + s.rows);

        t->kernels->strip(&s);
    }
    if (first + depth < g->k)
        return;
    ak_output output = g->output;
    if (fuses_epilogue(g))
        output.epilogue = ak_epilogue_remainder(&output.epilogue);
    deliver(t, output, sums, s.c_stride, row, rows);
}

static void run_blocked(const ak_gemm_task *t)
{
    const ak_gemm *g = &t->g;
    const ak_epilogue *e = fuses_epilogue(g) ? &g->output.epilogue : &(ak_epilogue){0};
    ak_strip s = {.columns = t->columns, .low = e->low, .high = e->high};
    s.scale = e->has_scale ? e->scale : 1;
    s.c_stride = ak_gemm_writes_in_place(g) ? g->c_stride
                                            : ak_round_up(t->columns, AK_GEMM_SKEW) | AK_GEMM_SKEW;
    s.add_stride = s.c_stride;
    const int64_t blocks = AK_MAX(1, ak_ceil_div(g->k, t->kernels->block_depth));
    const int64_t block_depth = ak_round_up(ak_ceil_div(g->k, blocks), 16);
    int64_t first = 0;
    do {
        int64_t depth = AK_MIN(block_depth, g->k - first);
        s.row_bias = first == 0 && e->bias_per_row ? e->bias : NULL;
        s.bias = first == 0 && e->bias && !e->bias_per_row ? e->bias + t->column : NULL;
        s.has_clamp = first + depth == g->k && ak_epilogue_clamps_first(e);
        prepare_b(t, first, depth, &s);
        prepare_spans(t, first, depth, &s);
        for (int64_t done = 0, rows = 0; done < t->rows; done += rows) {
            /* The last band is not left with a row or two. */
            int64_t left = t->rows - done;
            rows = AK_MIN(left, AK_GEMM_BAND_ROWS);
            if (left > rows && left < rows + 4)
                rows /= 2;
            run_band(t, s, t->row + done, rows, first, depth);
        }
        first += depth;
    } while (first < g->k);
}

void ak_gemm_task_run(const ak_gemm_task *t)
{
    if (t->g.m <= AK_GEMM_FEW_ROWS)
        run_few_rows(t);
    else
        run_blocked(t);
}
