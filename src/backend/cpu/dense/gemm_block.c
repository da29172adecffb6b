/* A task that stages both operands. For each block of depth it brings all its rows of a into L2,
 * and then b into L1 a panel at a time, fetching the next panel's source meanwhile. */
#include "backend/cpu/dense/gemm_task.h"

#include "base/common.h"

/* Columns that are finished together, while they are still in L2. */
#define FINISHED_COLUMNS 256
#define SMALL_OPERAND_FLOATS (1 << 18)

static ak_lines source_lines(const ak_gemm_task *t, int64_t column, int64_t first, int64_t depth)
{
    const ak_matrix *b = &t->g.b;
    const int64_t width = t->kernels->panel_width, size = ak_format_bytes(b->format);
    if (t->g.packed) {
        const ak_panels *p = &t->g.packed->panels;
        const int64_t panel = t->g.group * t->g.packed->group_panels + column / width;
        const int64_t pairs = p->format == AK_FORMAT_INT4 ? 2 : 1;
        return (ak_lines){(uintptr_t)p->data + panel * p->panel_bytes +
                              first / pairs * p->step_bytes,
                          1, depth / pairs * p->step_bytes};
    }
    uintptr_t start =
        (uintptr_t)b->data + (first * b->row_stride + column * b->column_stride) * size;
    /* A run that straddles lines shares its first with the panel before. */
    if (b->column_stride == 1)
        return (ak_lines){start + AK_MIN(width * size, 64) - 1, depth, width * size,
                          b->row_stride * size};
    const int64_t skew = (int64_t)(start % 64);
    return (ak_lines){start - skew, width, skew + depth * size, b->column_stride * size};
}

static const float *stage_panel(const ak_gemm_task *t, int64_t column, int64_t columns,
                                int64_t first, int64_t depth)
{
    const int64_t width = t->kernels->panel_width;
    const ak_packed *packed = t->g.packed;
    float *to = t->space.b;
    if (packed) {
        const ak_panels *p = &packed->panels;
        const int64_t panel = t->g.group * packed->group_panels + column / width;
        if (p->format == AK_FORMAT_FP32)
            return (const float *)(p->data + panel * p->panel_bytes) + first * width;
        t->kernels->widen_panel(p, panel, first, depth, to);
    } else {
        if (columns < width)
            memset(to, 0, depth * width * sizeof(float));
        ak_matrix_copy(t->kernels, &t->g.b, first, column, depth, columns, to, width);
    }
    return to;
}

static void run_depth(const ak_gemm_task *t, const ak_strips *a, int64_t first, int64_t depth)
{
    const ak_gemm *g = &t->g;
    const ak_epilogue *e = &g->output.epilogue;
    const int64_t width = t->kernels->panel_width, end = t->column + t->columns;
    const bool is_first = first == 0, is_last = first + depth == g->k;
    const int64_t row_offset = g->c_offset + t->row * g->c_stride;
    ak_output output = {t->kernels, g->output.origin, ak_epilogue_remainder(e)};
    ak_strip s = {.low = e->low, .high = e->high};
    s.c_stride = is_last ? g->c_stride : width;
    s.add_stride = is_first ? g->c_stride : width;
    s.scale = e->has_scale ? e->scale : 1;
    s.has_clamp = is_last && ak_epilogue_clamps_first(e);
    for (int64_t column = t->column, finished = column; column < end;) {
        s.columns = AK_MIN(width, end - column);
        s.b = stage_panel(t, column, s.columns, first, depth);
        if (a->in_pairs) {
            t->kernels->pair_panel(s.b, depth, t->space.b);
            s.b = t->space.b;
        }
        /* Between blocks of depth the sums wait panel by panel, since the rows of c may be far
         * apart and share cache sets. */
        float *waiting = t->space.sums + (column - t->column) * t->rows;
        s.c = is_last ? output.origin + row_offset + column : waiting;
        s.add = !is_first ? waiting : e->residual ? e->residual + row_offset + column : NULL;
        s.row_bias = is_first && e->bias && e->bias_per_row ? e->bias + t->row : NULL;
        s.bias = is_first && e->bias && !e->bias_per_row ? e->bias + column : NULL;
        column += s.columns;
        ak_lines upcoming = column < end ? source_lines(t, column, first, depth)
                                         : source_lines(t, t->column, first + depth, depth);
        t->kernels->column(a, &s, &upcoming);
        if (is_last && (column == end || column - finished >= FINISHED_COLUMNS)) {
            ak_dense_block block = {NULL, row_offset + finished, t->rows, column - finished,
                                    g->c_stride};
            ak_output_finish(&output, output.origin + block.offset, g->c_stride, block, 0,
                             t->worker);
            finished = column;
        }
    }
}

bool ak_gemm_stages_both(const ak_gemm *g)
{
    const int64_t width = g->output.kernels->panel_width;
    bool has_unit_stride = g->a.row_stride == 1 || g->a.column_stride == 1;
    /* Rows of a that can be read in place are not worth copying for a small b. Against packed
     * weights they are only once they are large. */
    bool repays = g->packed ? g->m * g->k >= 4 * SMALL_OPERAND_FLOATS && g->k > 2 * AK_STRIP_DEPTH
                            : g->k * g->n > SMALL_OPERAND_FLOATS || g->a.column_stride != 1;
    return !g->patches && ak_gemm_writes_in_place(g) && has_unit_stride && (repays || g->in_bf16) &&
           g->m >= AK_GEMM_BAND_ROWS && g->n >= 4 * width && g->k >= 64;
}

void ak_gemm_block_run(const ak_gemm_task *t)
{
    const ak_matrix *from = &t->g.a;
    const int64_t k = t->g.k;
    const int64_t step = ak_round_up(ak_ceil_div(k, ak_ceil_div(k, AK_STRIP_DEPTH)), 16);
    for (int64_t first = 0; first < k; first += step) {
        int64_t start = t->row * from->row_stride + first * from->column_stride;
        int64_t depth = AK_MIN(step, k - first);
        ak_strips a = {t->space.a, t->rows, depth, from->column_stride != 1};
        t->kernels->stage_strips(&a, from->format,
                                 (const char *)from->data + start * ak_format_bytes(from->format),
                                 a.by_depth ? from->column_stride : from->row_stride);
        if (t->g.in_bf16)
            t->kernels->pair_strips(&a);
        run_depth(t, &a, first, depth);
    }
}
