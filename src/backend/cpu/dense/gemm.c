/* Cuts products into tasks that fit the cache and keep every thread busy. */
#include "backend/cpu/dense/gemm_task.h"

#include "base/common.h"

/* A task whose sums wait in scratch between blocks of depth has at most this many rows. */
#define BUFFERED_ROWS (5 * AK_GEMM_BAND_ROWS)
#define FEW_ROWS_COLUMNS 1024
#define SHARING_COST 3
/* The sums of a task that stages both operands stay in the outer cache. */
#define STAGED_COLUMNS 1024
#define LARGE_OPERAND_FLOATS (2 << 20)

/* Where the parts of a task's space start in its thread's scratch. */
typedef struct workspace {
    size_t a, b, sums, turned, spans, bytes;
} workspace;

typedef struct job {
    const ak_gemm *gemm;
    const ak_gemm_batch *batch;
    char *scratch;
    size_t thread_bytes;
    workspace space;
    int64_t row_parts, column_parts, column_unit;
    bool keeps_rows; /* each thread starts on whole rows */
    bool stages_both;
} job;

static size_t take(size_t *used, int64_t floats)
{
    size_t start = *used;
    *used += ak_align_up(floats * sizeof(float), 64);
    return start;
}

static workspace lay_out(const ak_dense_kernels *kernels, int64_t m, int64_t n, int64_t k)
{
    int64_t depth = AK_MIN(k, kernels->block_depth);
    int64_t padded = ak_round_up(n, AK_MAX(kernels->panel_width, AK_GEMM_SKEW));
    int64_t block_columns = AK_MIN(padded, kernels->block_columns);
    int64_t few_rows = AK_MIN(m, AK_GEMM_FEW_ROWS);
    int64_t few_sums = few_rows * AK_MIN(padded, FEW_ROWS_COLUMNS);
    int64_t band = m > AK_GEMM_FEW_ROWS ? AK_GEMM_BAND_ROWS : 0;
    int64_t buffered = band ? AK_MIN(m, BUFFERED_ROWS) * (block_columns + AK_GEMM_SKEW) : 0;
    if (band && k > AK_STRIP_DEPTH)
        buffered =
            AK_MAX(buffered, AK_MIN(m, AK_GEMM_STAGED_ROWS) * AK_MIN(padded, STAGED_COLUMNS));
    workspace w = {0};
    int64_t strips = band ? ak_ceil_div(AK_MIN(m, AK_GEMM_STAGED_ROWS), AK_TILE_ROWS) : 0;
    int64_t staged = AK_MAX(band * (depth + 2 * AK_GEMM_SKEW), strips * AK_STRIP_FLOATS);
    w.a = take(&w.bytes, AK_MAX(few_rows * k, staged));
    w.b = take(&w.bytes, (depth + 1) * (band ? block_columns : kernels->panel_width));
    w.sums = take(&w.bytes, AK_MAX(few_sums, buffered));
    w.turned = take(&w.bytes, AK_MAX(few_sums, band * block_columns));
    w.spans = take(&w.bytes, (depth + 1) * (int64_t)(sizeof(ak_span) / sizeof(float)));
    return w;
}

size_t ak_gemm_scratch_bytes(const ak_dense_kernels *kernels, int64_t m, int64_t n, int64_t k)
{
    return lay_out(kernels, m, n, k).bytes;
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
    ak_gemm_task t = {.g = *j->gemm, .kernels = j->gemm->output.kernels, .worker = worker};
    int64_t parts = j->row_parts * j->column_parts;
    /* Where threads keep to their rows, the products of a batch take turns within those. */
    int64_t span = j->keeps_rows ? j->column_parts : parts, turn = (int64_t)index / span;
    int64_t part = turn / j->batch->count * span + (int64_t)index % span;
    if (j->batch->count > 1)
        j->batch->locate(j->batch->context, turn % j->batch->count, &t.g);
    char *scratch = j->scratch + worker * j->thread_bytes;
    t.space.a = (float *)(scratch + j->space.a);
    t.space.b = (float *)(scratch + j->space.b);
    t.space.sums = (float *)(scratch + j->space.sums);
    t.space.turned = (float *)(scratch + j->space.turned);
    t.space.spans = (ak_span *)(scratch + j->space.spans);
    /* Neighbouring tasks, which one thread takes, share the larger operand's part. */
    bool by_rows = j->keeps_rows || t.g.m > t.g.n;
    int64_t row_part = by_rows ? part / j->column_parts : part % j->row_parts;
    int64_t column_part = by_rows ? part % j->column_parts : part / j->row_parts;
    t.rows = part_of(t.g.m, AK_TILE_ROWS, row_part, j->row_parts, &t.row);
    t.columns = part_of(t.g.n, j->column_unit, column_part, j->column_parts, &t.column);
    (j->stages_both ? ak_gemm_block_run : ak_gemm_task_run)(&t);
}

/* The steps around a product share out its rows, and moving a line between two cores' caches takes
 * several times as long as reading a weight again. */
static bool is_better_by_rows(const job *j, int64_t threads)
{
    const ak_gemm *g = j->gemm;
    return g->packed && (j->batch->count == 1 || j->batch->shares_rows) &&
           g->m >= threads * 4 * AK_TILE_ROWS &&
           (double)g->m * (double)(g->k + g->n) * SHARING_COST > (double)g->k * (double)g->n;
}

/* Cuts further until each thread has an equal number of tasks, and several if they are large. */
static void share_out(job *j, int64_t threads)
{
    const ak_gemm *g = j->gemm;
    const int64_t row_units = g->m <= AK_GEMM_FEW_ROWS ? 1 : ak_ceil_div(g->m, 2 * AK_TILE_ROWS);
    const int64_t column_units = ak_ceil_div(g->n, j->column_unit);
    j->keeps_rows = is_better_by_rows(j, threads);
    if (j->keeps_rows)
        j->row_parts = ak_round_up(AK_MAX(j->row_parts, g->m / (2 * BUFFERED_ROWS)), threads);
    for (;;) {
        int64_t tasks = j->batch->count * j->row_parts * j->column_parts;
        int64_t rows = g->m / j->row_parts;
        int64_t columns = g->n / j->column_parts;
        bool even = tasks % threads == 0;
        if (tasks >= 12 * threads || (even && rows <= 2 * BUFFERED_ROWS))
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
    job j = {
        gemm,          batch, scratch, thread_bytes, lay_out(kernels, gemm->m, gemm->n, gemm->k),
        .row_parts = 1};
    if (gemm->m <= AK_GEMM_FEW_ROWS) {
        j.column_unit = AK_MAX(kernels->panel_width, 8 * kernels->lanes);
        j.column_parts = ak_ceil_div(gemm->n, FEW_ROWS_COLUMNS);
    } else if (ak_gemm_stages_both(gemm)) {
        j.stages_both = true;
        j.column_unit = kernels->panel_width;
        j.row_parts = ak_ceil_div(gemm->m, AK_GEMM_STAGED_ROWS);
        j.column_parts = ak_ceil_div(gemm->n, STAGED_COLUMNS);
    } else {
        j.column_unit = kernels->panel_width;
        /* Each block of columns reads all of a again, so a large one is worth crowding L2 for. */
        bool is_large = gemm->m * gemm->k > LARGE_OPERAND_FLOATS;
        int64_t columns = (is_large ? kernels->block_columns : kernels->usual_columns) /
                          (2 * gemm->k > kernels->block_depth ? 2 : 1);
        j.column_parts = ak_ceil_div(gemm->n, columns);
        if (!ak_gemm_writes_in_place(gemm) && gemm->k > kernels->block_depth)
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
