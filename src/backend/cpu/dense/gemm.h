/* The blocked product that matmul and convolution share. */
#ifndef AK_CPU_DENSE_GEMM_H
#define AK_CPU_DENSE_GEMM_H

#include "backend/cpu/dense/packing.h"
#include "base/pool.h"

/* Up to here a product is bound by reading b, and goes without blocking. */
#define AK_GEMM_FEW_ROWS 12
/* Rows of a that are staged, and rows of c that are finished, at a time. */
#define AK_GEMM_BAND_ROWS 48
#define AK_ROW_MAP_RANK 4

typedef struct ak_matrix {
    const void *data;
    ak_format format;
    int64_t row_stride, column_stride;
} ak_matrix;

/* Rows that are the points of a grid, in row-major order: where each of them starts. */
typedef struct ak_row_map {
    int64_t extents[AK_ROW_MAP_RANK], strides[AK_ROW_MAP_RANK];
} ak_row_map;

/* The patches of a convolution as the rows of a, read in place: each is pieces of one length. */
typedef struct ak_patches {
    ak_row_map rows;
    const int64_t *piece_offsets;
    int64_t piece_length;
} ak_patches;

/* A float tensor that receives finished blocks. */
typedef struct ak_output {
    const ak_dense_kernels *kernels;
    float *origin;
    ak_epilogue epilogue;
} ak_output;

typedef struct ak_gemm {
    int64_t m, n, k;
    ak_matrix a, b;
    const ak_patches *patches; /* replaces a's strides unless NULL */
    const ak_packed *packed;   /* replaces b unless NULL */
    int64_t group;             /* of packed */
    ak_output output;          /* its bias follows this product's rows or columns */
    int64_t c_offset, c_stride;
    bool c_transposed;        /* c_stride joins columns, and rows are neighbours */
    const ak_row_map *c_rows; /* replaces c_stride unless NULL; allows no epilogue */
    bool in_bf16;             /* only where ak_isa_multiplies_bf16 */
} ak_gemm;

/* Products of one shape. `locate` moves a copy of the first to the operands of another. */
typedef struct ak_gemm_batch {
    int64_t count;
    void (*locate)(const void *context, int64_t index, ak_gemm *gemm);
    const void *context;
    bool shares_rows; /* they lie side by side in the same rows, as a convolution's groups do */
} ak_gemm_batch;

/* For one thread, and enough for any smaller product too. */
size_t ak_gemm_scratch_bytes(const ak_dense_kernels *kernels, int64_t m, int64_t n, int64_t k);

/* scratch has thread_bytes for each thread of the pool. */
void ak_gemm_run(const ak_gemm *gemm, const ak_gemm_batch *batch, char *scratch,
                 size_t thread_bytes, ak_pool *pool);

/* How many of the pool's threads repay their start on so many multiply-adds. */
int64_t ak_dense_threads(const ak_pool *pool, double work);

/* Widens `rows` by `columns` of a matrix, from (row, column), into rows to_stride apart. */
void ak_matrix_copy(const ak_dense_kernels *kernels, const ak_matrix *from, int64_t row,
                    int64_t column, int64_t rows, int64_t columns, float *to, int64_t to_stride);

void ak_row_map_offsets(const ak_row_map *map, int64_t first, int64_t count, int64_t *offsets);

/* Whether a kernel that adds the bias and clamps can take that part of an epilogue. */
static inline bool ak_epilogue_clamps_first(const ak_epilogue *epilogue)
{
    return epilogue->has_clamp && epilogue->activation == AK_DENSE_IDENTITY;
}

/* What is left of an epilogue after a kernel has scaled, added and, if it could, clamped. */
ak_epilogue ak_epilogue_remainder(const ak_epilogue *epilogue);

/* Runs the epilogue from sums, which may be the block itself, into the block at block.offset.
 * bias_index belongs to the block's first row or column. */
void ak_output_finish(const ak_output *output, const float *sums, int64_t sums_stride,
                      ak_dense_block block, int64_t bias_index, int worker);

#endif
