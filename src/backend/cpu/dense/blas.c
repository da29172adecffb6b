#include "backend/cpu/dense/blas.h"

#include "base/common.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>

/* Below these, widening b and the separate pass for the epilogue would outweigh the gain. They are
 * estimates: nothing here has been timed on a Mac. */
#define MIN_SIDE 64
#define MIN_WORK (1 << 22)
/* The side of a block of b that is widened at a time: 1 MB, well inside the L2 of Apple's cores. */
#define BLOCK 512
#define PANEL_FLOATS (BLOCK * 64)

static ak_sgemm_fn system_sgemm;
static pthread_once_t system_sgemm_once = PTHREAD_ONCE_INIT;

static void find_system_sgemm(void)
{
#ifdef __APPLE__
    void *library = dlopen("/System/Library/Frameworks/Accelerate.framework/Accelerate",
                           RTLD_LAZY | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, "cblas_sgemm") : NULL;
    memcpy(&system_sgemm, &symbol, sizeof symbol);
#endif
}

ak_sgemm_fn ak_blas_sgemm(void)
{
    pthread_once(&system_sgemm_once, find_system_sgemm);
    return system_sgemm;
}

void ak_blas_replace_sgemm(ak_sgemm_fn sgemm)
{
    pthread_once(&system_sgemm_once, find_system_sgemm);
    system_sgemm = sgemm;
}

size_t ak_blas_scratch_bytes(int64_t m, int64_t n, int64_t k)
{
    if (AK_MIN(m, AK_MIN(n, k)) < MIN_SIDE || (double)m * (double)n * (double)k < MIN_WORK)
        return 0;
    return (BLOCK * BLOCK + PANEL_FLOATS) * sizeof(float);
}

typedef struct operand {
    const float *data;
    bool transposed;
    int stride;
} operand;

static bool describe(const ak_matrix *matrix, int64_t rows, int64_t columns, operand *out)
{
    bool transposed = matrix->column_stride != 1;
    int64_t stride = transposed ? matrix->column_stride : matrix->row_stride;
    *out = (operand){matrix->data, transposed, (int)AK_MIN(stride, INT_MAX)};
    return matrix->format == AK_FORMAT_FP32 && (!transposed || matrix->row_stride == 1) &&
           stride >= (transposed ? rows : columns) && stride <= INT_MAX;
}

/* Adds to c, unless beta is 0. A transposed c is the product of the transposes in reverse. */
static void multiply(ak_sgemm_fn sgemm, const ak_gemm *g, operand a, operand b, int64_t column,
                     int64_t columns, int64_t depth, float beta)
{
    const ak_epilogue *e = &g->output.epilogue;
    const bool flip = g->c_transposed;
    operand left = flip ? b : a;
    operand right = flip ? a : b;
    float *c = g->output.origin + g->c_offset + column * (flip ? g->c_stride : 1);
    sgemm(AK_BLAS_ROW_MAJOR, left.transposed != flip ? AK_BLAS_TRANSPOSED : AK_BLAS_AS_IS,
          right.transposed != flip ? AK_BLAS_TRANSPOSED : AK_BLAS_AS_IS,
          (int)(flip ? columns : g->m), (int)(flip ? g->m : columns), (int)depth,
          e->has_scale ? e->scale : 1, left.data, left.stride, right.data, right.stride, beta, c,
          (int)g->c_stride);
}

static void widen_block(const ak_gemm *g, int64_t first, int64_t depth, int64_t column,
                        int64_t columns, float *block)
{
    const ak_dense_kernels *kernels = g->output.kernels;
    if (!g->packed) {
        ak_matrix_copy(kernels, &g->b, first, column, depth, columns, block, BLOCK);
        return;
    }
    const int64_t width = g->packed->panels.width;
    float *panel = block + BLOCK * BLOCK;
    for (int64_t j = 0; j < columns; j += width) {
        kernels->widen_panel(&g->packed->panels, (column + j) / width, first, depth, panel);
        kernels->copy(AK_FORMAT_FP32, panel, width, block + j, BLOCK, depth, width);
    }
}

static void finish_band(void *context, size_t index, int worker)
{
    const ak_gemm *g = context;
    ak_output output = g->output;
    ak_epilogue *e = &output.epilogue;
    e->has_scale = false;
    e->bias_per_row = e->bias_per_row != g->c_transposed;
    if (e->residual == output.origin)
        e->residual = NULL;
    int64_t row = (int64_t)index * AK_TILE_ROWS;
    ak_dense_block block = {NULL, g->c_offset + row * g->c_stride,
                            AK_MIN(AK_TILE_ROWS, (g->c_transposed ? g->n : g->m) - row),
                            g->c_transposed ? g->m : g->n, g->c_stride};
    ak_output_finish(&output, output.origin + block.offset, g->c_stride, block,
                     e->bias_per_row ? row : 0, worker);
}

bool ak_blas_run(ak_sgemm_fn sgemm, const ak_gemm *gemm, float *scratch, ak_pool *pool)
{
    ak_gemm g = *gemm;
    operand a;
    operand b;
    if (!ak_blas_scratch_bytes(g.m, g.n, g.k) || !describe(&g.a, g.m, g.k, &a) ||
        AK_MAX(AK_MAX(g.m, g.n), AK_MAX(g.k, g.c_stride)) > INT_MAX)
        return false;
    float beta = g.output.epilogue.residual == g.output.origin ? 1 : 0;
    if (!g.packed && describe(&g.b, g.k, g.n, &b)) {
        multiply(sgemm, &g, a, b, 0, g.n, g.k, beta);
    } else {
        for (int64_t column = 0; column < g.n; column += BLOCK) {
            for (int64_t first = 0; first < g.k; first += BLOCK) {
                int64_t columns = AK_MIN(BLOCK, g.n - column);
                int64_t depth = AK_MIN(BLOCK, g.k - first);
                widen_block(&g, first, depth, column, columns, scratch);
                operand part = {a.data + first * g.a.column_stride, a.transposed, a.stride};
                multiply(sgemm, &g, part, (operand){scratch, false, BLOCK}, column, columns, depth,
                         first ? 1 : beta);
            }
        }
    }
    ak_pool_for(pool, ak_ceil_div(g.c_transposed ? g.n : g.m, AK_TILE_ROWS), finish_band, &g);
    return true;
}
