/* A task computes a rectangle of c. For each block of depth it brings a block of b into L2, in
 * fp32 panels, and passes its rows of a over that block, a strip of AK_TILE_ROWS at a time. */
#include "backend/cpu/dense/gemm.h"

#include "base/common.h"

/* A task whose sums wait in scratch between blocks of depth has at most this many rows. */
#define BUFFERED_ROWS (5 * AK_GEMM_BAND_ROWS)
#define FEW_ROWS_COLUMNS 1024
/* Rows of a strided b that are read side by side: few enough for the prefetcher and the TLB. */
#define STRIDED_DEPTH 16
/* Keeps rows of scratch from being a power of two apart, and so from sharing cache sets. */
#define SKEW 16

typedef struct workspace {
    float *a, *b, *sums, *turned;
    ak_span *spans;
    size_t bytes;
} workspace;

typedef struct job {
    const ak_gemm *gemm;
    const ak_gemm_batch *batch;
    char *scratch;
    size_t thread_bytes;
    int64_t row_parts, column_parts, column_unit;
} job;

typedef struct task {
    ak_gemm g;
    const ak_dense_kernels *kernels;
    workspace space;
    int64_t row, rows, column, columns;
    int worker;
} task;

static void *take(char *scratch, size_t *used, int64_t floats)
{
    size_t start = *used;
    *used += ak_align_up(floats * sizeof(float), 64);
    return scratch ? scratch + start : NULL;
}

static workspace lay_out(const ak_dense_kernels *kernels, int64_t m, int64_t n, int64_t k,
                         char *scratch)
{
    int64_t depth = AK_MIN(k, kernels->block_depth);
    int64_t padded = ak_round_up(n, AK_MAX(kernels->panel_width, SKEW));
    int64_t block_columns = AK_MIN(padded, kernels->block_columns);
    int64_t few_rows = AK_MIN(m, AK_GEMM_FEW_ROWS);
    int64_t few_sums = few_rows * AK_MIN(padded, FEW_ROWS_COLUMNS);
    int64_t band = m > AK_GEMM_FEW_ROWS ? AK_GEMM_BAND_ROWS : 0;
    int64_t buffered = band ? AK_MIN(m, BUFFERED_ROWS) * (block_columns + SKEW) : 0;
    workspace w = {0};
    w.a = take(scratch, &w.bytes, AK_MAX(few_rows * k, band * (depth + 2 * SKEW)));
    w.b = take(scratch, &w.bytes, (depth + 1) * (band ? block_columns : kernels->panel_width));
    w.sums = take(scratch, &w.bytes, AK_MAX(few_sums, buffered));
    w.turned = take(scratch, &w.bytes, AK_MAX(few_sums, band * block_columns));
    w.spans = take(scratch, &w.bytes, (depth + 1) * (int64_t)(sizeof(ak_span) / sizeof(float)));
    return w;
}

size_t ak_gemm_scratch_bytes(const ak_dense_kernels *kernels, int64_t m, int64_t n, int64_t k)
{
    return lay_out(kernels, m, n, k, NULL).bytes;
}

/* Moves rows of sums, which may be in c already, to their place through the output's epilogue. */
static void deliver(const task *t, ak_output output, const float *sums, int64_t stride, int64_t row,
                    int64_t rows)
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

static int64_t first_panel(const task *t)
{
    return t->g.group * t->g.packed->group_panels + t->column / t->kernels->panel_width;
}

/* Copies columns of an unpacked b into fp32 panels of full width. */
static void stage_panels(const task *t, int64_t column, int64_t columns, int64_t first,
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

static void gather_few_rows(const task *t, ak_few_rows *f)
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
static void stream_unpacked(const task *t, const ak_few_rows *f)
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

static void run_few_rows(const task *t)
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

static void prepare_b(const task *t, int64_t first, int64_t depth, ak_strip *s)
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

static void prepare_spans(const task *t, int64_t first, int64_t depth, ak_strip *s)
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
static const float *prepare_a(const task *t, int64_t row, int64_t rows, int64_t first,
                              int64_t depth, int64_t *offsets)
{
    const ak_matrix *a = &t->g.a;
    if (t->g.patches) {
        ak_row_map_offsets(&t->g.patches->rows, row, rows, offsets);
        return a->data;
    }
    bool in_place = reads_in_place(a);
    int64_t stride = in_place ? a->row_stride : ak_round_up(depth, SKEW) | SKEW;
    for (int64_t r = 0; r < rows; r++)
        offsets[r] = r * stride;
    if (in_place)
        return (const float *)a->data + row * stride + first;
    ak_matrix_copy(t->kernels, a, row, first, rows, depth, t->space.a, stride);
    return t->space.a;
}

static bool writes_in_place(const ak_gemm *g)
{
    const ak_epilogue *e = &g->output.epilogue;
    return !g->c_transposed && !g->c_rows && !(e->bias && e->bias_per_row);
}

/* Whether the tile kernel can scale, add and clamp, leaving only ak_epilogue_remainder(). */
static bool fuses_epilogue(const ak_gemm *g)
{
    const ak_epilogue *e = &g->output.epilogue;
    return writes_in_place(g) || (!e->residual && !(e->bias && e->bias_per_row));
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
static void plan_fetch(const task *t, ak_strip *s, int64_t rows_left, int64_t first, int64_t depth)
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

static void fetch_transposed(const task *t, int64_t row, int64_t first, int64_t depth, int64_t r,
                             int64_t end)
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

static void run_band(const task *t, ak_strip s, int64_t row, int64_t rows, int64_t first,
                     int64_t depth)
{
    const ak_gemm *g = &t->g;
    const float *residual = writes_in_place(g) ? g->output.epilogue.residual : NULL;
    int64_t offset = g->c_offset + row * g->c_stride + t->column;
    float *sums = t->space.sums;
    if (writes_in_place(g))
        sums = g->output.origin + offset;
    else if (depth < g->k)
        sums += (row - t->row) * s.c_stride;

    int64_t offsets[AK_GEMM_BAND_ROWS];
    const float *a = prepare_a(t, row, rows, first, depth, offsets);
    for (int64_t r = 0; r < rows; r += s.rows) {
        s.rows = strip_rows(rows - r);
        for (int i = 0; i < s.rows; i++)
            s.a[i] = a + offsets[r + i];
        s.c = sums + r * s.c_stride;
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

static void run_blocked(const task *t)
{
    const ak_gemm *g = &t->g;
    const ak_epilogue *e = fuses_epilogue(g) ? &g->output.epilogue : &(ak_epilogue){0};
    ak_strip s = {.columns = t->columns, .low = e->low, .high = e->high};
    s.scale = e->has_scale ? e->scale : 1;
    s.c_stride = writes_in_place(g) ? g->c_stride : ak_round_up(t->columns, SKEW) | SKEW;
    s.add_stride = s.c_stride;
    const int64_t blocks = AK_MAX(1, ak_ceil_div(g->k, t->kernels->block_depth));
    const int64_t block_depth = ak_round_up(ak_ceil_div(g->k, blocks), 16);
    int64_t first = 0;
    do {
        int64_t depth = AK_MIN(block_depth, g->k - first);
        s.bias = first == 0 && e->bias ? e->bias + t->column : NULL;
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

/* Part `index` of `parts` of an axis, cut at multiples of `unit`; gives its length. */
static int64_t part_of(int64_t size, int64_t unit, int64_t index, int64_t parts, int64_t *start)
{
    if (parts == 1) {
        *start = 0;
        return size;
    }
    int64_t units = ak_ceil_div(size, unit);
    *start = units * index / parts * unit;
    return AK_MIN(units * (index + 1) / parts * unit, size) - *start;
}

static void run_task(void *context, size_t index, int worker)
{
    const job *j = context;
    task t = {.g = *j->gemm, .kernels = j->gemm->output.kernels, .worker = worker};
    int64_t parts = j->row_parts * j->column_parts;
    int64_t part = (int64_t)index % parts;
    if (j->batch->count > 1)
        j->batch->locate(j->batch->context, (int64_t)index / parts, &t.g);
    t.space = lay_out(t.kernels, t.g.m, t.g.n, t.g.k, j->scratch + worker * j->thread_bytes);
    /* Neighbouring tasks, which one thread takes, share the larger operand's part. */
    bool by_rows = t.g.m > t.g.n;
    int64_t row_part = by_rows ? part / j->column_parts : part % j->row_parts;
    int64_t column_part = by_rows ? part % j->column_parts : part / j->row_parts;
    t.rows = part_of(t.g.m, AK_TILE_ROWS, row_part, j->row_parts, &t.row);
    t.columns = part_of(t.g.n, j->column_unit, column_part, j->column_parts, &t.column);
    if (t.g.m <= AK_GEMM_FEW_ROWS)
        run_few_rows(&t);
    else
        run_blocked(&t);
}

/* Cuts further until each thread has an equal number of tasks, and several if they are large. */
static void share_out(job *j, int64_t threads)
{
    const ak_gemm *g = j->gemm;
    const int64_t row_units = g->m <= AK_GEMM_FEW_ROWS ? 1 : ak_ceil_div(g->m, 2 * AK_TILE_ROWS);
    const int64_t column_units = ak_ceil_div(g->n, j->column_unit);
    for (;;) {
        int64_t tasks = j->batch->count * j->row_parts * j->column_parts;
        int64_t rows = g->m / j->row_parts;
        int64_t columns = g->n / j->column_parts;
        bool even = tasks % threads == 0;
        if (tasks >= 12 * threads || (even && (tasks >= 4 * threads || rows <= 2 * BUFFERED_ROWS)))
            return;
        bool can_cut_rows = j->row_parts < row_units;
        bool can_cut_columns = j->column_parts < column_units;
        if (can_cut_rows && (rows > 2 * columns || !can_cut_columns))
            j->row_parts++;
        else if (can_cut_columns)
            j->column_parts++;
        else
            return;
    }
}

void ak_gemm_run(const ak_gemm *gemm, const ak_gemm_batch *batch, char *scratch,
                 size_t thread_bytes, ak_pool *pool)
{
    if (gemm->m == 0 || gemm->n == 0 || batch->count == 0)
        return;
    const ak_dense_kernels *kernels = gemm->output.kernels;
    job j = {gemm, batch, scratch, thread_bytes, .row_parts = 1};
    if (gemm->m <= AK_GEMM_FEW_ROWS) {
        j.column_unit = AK_MAX(kernels->panel_width, 8 * kernels->lanes);
        j.column_parts = ak_ceil_div(gemm->n, FEW_ROWS_COLUMNS);
    } else {
        j.column_unit = kernels->panel_width;
        int64_t columns = kernels->block_columns / (2 * gemm->k > kernels->block_depth ? 2 : 1);
        j.column_parts = ak_ceil_div(gemm->n, columns);
        if (!writes_in_place(gemm) && gemm->k > kernels->block_depth)
            j.row_parts = ak_ceil_div(gemm->m, BUFFERED_ROWS);
    }
    /* Reading a weight costs as much as several multiply-adds, and so does writing an output. */
    double work = (double)batch->count * (double)gemm->n * (double)(gemm->m + 3) * (gemm->k + 8);
    int64_t threads = ak_dense_threads(pool, work);
    if (threads > 1)
        share_out(&j, threads);
    ak_pool_for(threads > 1 ? pool : NULL, batch->count * j.row_parts * j.column_parts, run_task,
                &j);
}
