/* Matmul against plain loops, on each instruction set that this CPU has, at 1 and 3 threads. */
#include "backend/cpu/dense/blas.h"
#include "base/common.h"
#include "support/dense_checks.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

typedef struct operand {
    dense_array array;
    ak_weights weights; /* data is NULL unless it is to be packed */
} operand;

/* Bounds for m, n and k, between which each case picks its own. */
typedef struct family {
    int64_t low[3], high[3];
    int cases;
    bool batched, in_bf16;
} family;

/* Picks strides for `rows` by `columns` and the batch axes; gives the elements spanned. */
static int64_t pick_strides(uint64_t *seed, const ak_matmul_desc *d, ak_matmul_operand *o,
                            int64_t rows, int64_t columns, bool constant)
{
    int64_t inner = dense_one_in(seed, 10) ? dense_pick(seed, 2, 3) : 1;
    int64_t gap = dense_one_in(seed, 3) ? dense_pick(seed, 1, 9) : 0;
    bool transposed = dense_one_in(seed, 2);
    o->row_stride = transposed ? inner : columns * inner + gap;
    o->column_stride = transposed ? rows * inner + gap : inner;
    int64_t span = (rows - 1) * o->row_stride + (columns - 1) * o->column_stride + 1;
    for (int axis = d->batch_rank - 1; axis >= 0 && !constant; axis--) {
        o->batch_strides[axis] = dense_one_in(seed, 3) ? 0 : span;
        span += (d->batch_dims[axis] - 1) * o->batch_strides[axis];
    }
    return span;
}

static operand make_operand(uint64_t *seed, ak_matmul_desc *d, bool is_a, bool constant)
{
    ak_matmul_operand *o = is_a ? &d->a : &d->b;
    int64_t span = pick_strides(seed, d, o, is_a ? d->m : d->k, is_a ? d->k : d->n, constant);
    o->dtype = dense_one_in(seed, 3) ? ANEKIT_FP32 : dense_pick_dtype(seed, constant);
    if (d->in_bf16)
        o->dtype = ANEKIT_BF16;
    operand result = {dense_array_random(seed, o->dtype, span)};
    if (!constant)
        return result;
    result.weights = (ak_weights){result.array.data,
                                  o->dtype,
                                  is_a ? d->m : d->n,
                                  d->k,
                                  is_a ? o->row_stride : o->column_stride,
                                  is_a ? o->column_stride : o->row_stride};
    dense_array_quantize(seed, &result.array, &result.weights);
    result.weights.quantization = result.array.quantization;
    return result;
}

static void expect(const ak_matmul_desc *d, const ak_matmul_args *args, const double *a,
                   const double *b, dense_output *c, int axis, int64_t c_start)
{
    for (int64_t i = 0; axis < d->batch_rank && i < d->batch_dims[axis]; i++)
        expect(d, args, a + i * d->a.batch_strides[axis], b + i * d->b.batch_strides[axis], c,
               axis + 1, c_start + i * d->c_batch_strides[axis]);
    for (int64_t i = 0; axis == d->batch_rank && i < args->m; i++) {
        for (int64_t j = 0; j < args->n; j++) {
            double sum = 0;
            for (int64_t k = 0; k < args->k; k++)
                sum += a[i * d->a.row_stride + k * d->a.column_stride] *
                       b[k * d->b.row_stride + j * d->b.column_stride];
            dense_output_expect(c, c_start + i * d->c_row_stride + j,
                                c->epilogue.bias_per_row ? i : j, sum);
        }
    }
}

static void assert_reads_back(const ak_packed *packed, const operand *o)
{
    const ak_weights *w = &o->weights;
    float *row = dense_allocate(w->inputs * sizeof(float));
    ak_packed_read(packed, w->outputs - 1, row);
    for (int64_t i = 0; i < w->inputs; i++) {
        double value = o->array.values[(w->outputs - 1) * w->output_stride + i * w->input_stride];
        assert_true(row[i] == (float)value);
    }
    free(row);
}

static double run(ak_matmul_desc d, const ak_matmul_args *args, const operand *a, const operand *b,
                  dense_output *c, ak_pool *pool)
{
    const operand *constant = a->weights.data ? a : b->weights.data ? b : NULL;
    ak_packed *packed = constant ? ak_packed_create(d.isa, &constant->weights) : NULL;
    if (constant)
        assert_reads_back(packed, constant);
    (constant == a ? &d.a : &d.b)->packed = packed;
    d.threads = ak_pool_threads(pool);
    ak_matmul *plan = ak_matmul_create(&d);
    assert_non_null(plan);
    void *scratch = dense_allocate(ak_matmul_scratch_bytes(plan));
    dense_output_reset(c);
    ak_matmul_run(plan, args, scratch, pool);
    free(scratch);
    ak_matmul_destroy(plan);
    ak_packed_destroy(packed);
    return dense_output_error(c);
}

static void check_case(const family *f, uint64_t first_seed, ak_pool *pool)
{
    uint64_t seed = first_seed;
    ak_matmul_desc d = {.m = dense_pick(&seed, f->low[0], f->high[0])};
    d.in_bf16 = f->in_bf16;
    d.n = dense_pick(&seed, f->low[1], f->high[1]);
    d.k = dense_pick(&seed, f->low[2], f->high[2]);
    d.c_row_stride = d.n + (dense_one_in(&seed, 3) ? 5 : 0);
    d.batch_rank = f->batched ? (int)dense_pick(&seed, 1, 2) : 0;
    int64_t count = d.m * d.c_row_stride;
    for (int axis = d.batch_rank - 1; axis >= 0; axis--) {
        d.batch_dims[axis] = dense_pick(&seed, 1, 4);
        d.c_batch_strides[axis] = count;
        count *= d.batch_dims[axis];
    }
    int64_t constant = dense_pick(&seed, 0, 2);
    operand a = make_operand(&seed, &d, true, constant == 0);
    operand b = make_operand(&seed, &d, false, constant == 1);
    dense_output c;
    dense_output_init(&c, &seed, count, AK_MAX(d.m, d.n), true);
    c.epilogue.bias_per_row = dense_one_in(&seed, 3);
    ak_matmul_args args = {a.array.data, b.array.data, c.data, d.m, d.n, d.k, c.epilogue};
    if (dense_one_in(&seed, 5)) {
        args.m = dense_pick(&seed, 1, d.m);
        args.n = dense_pick(&seed, 1, d.n);
        args.k = dense_pick(&seed, 1, d.k);
    }
    expect(&d, &args, a.array.values, b.array.values, &c, 0, 0);
    /* Sums grow as the root of k, and so does the number of their roundings that add up. */
    const double tolerance = 2e-7 * (double)(d.k + 16);
    for (int i = 0; i < 2 * AK_ISA_COUNT; i++) {
        d.isa = (ak_isa)(i / 2);
        double error = ak_isa_supported(d.isa) ? run(d, &args, &a, &b, &c, i % 2 ? pool : NULL) : 0;
        if (error > tolerance)
            fail_msg("seed %d, %s, %d x %d x %d: error %g", (int)first_seed, ak_isa_name(d.isa),
                     (int)d.m, (int)d.n, (int)d.k, error);
    }
    dense_array_free(&a.array);
    dense_array_free(&b.array);
    dense_output_free(&c);
}

static void check_family(void **state)
{
    const family *f = *state;
    ak_pool *pool = ak_pool_create(DENSE_THREADS);
    for (int i = 0; i < f->cases; i++)
        check_case(f, f->high[0] * 1000 + i, pool);
    ak_pool_destroy(pool);
}

static int sgemm_calls;

static void plain_sgemm(int order, int transpose_a, int transpose_b, int m, int n, int k,
                        float alpha, const float *a, int lda, const float *b, int ldb, float beta,
                        float *c, int ldc)
{
    const bool ta = transpose_a == AK_BLAS_TRANSPOSED;
    const bool tb = transpose_b == AK_BLAS_TRANSPOSED;
    assert_true(order == AK_BLAS_ROW_MAJOR && lda >= (ta ? m : k) && ldb >= (tb ? k : n));
    assert_true(ldc >= n);
    sgemm_calls++;
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int p = 0; p < k; p++)
                sum += a[ta ? p * lda + i : i * lda + p] * b[tb ? j * ldb + p : p * ldb + j];
            c[i * ldc + j] = alpha * sum + (beta != 0 ? beta * c[i * ldc + j] : 0);
        }
    }
}

static void large_products_go_to_blas(void **state)
{
    ak_sgemm_fn system = ak_blas_sgemm();
    ak_blas_replace_sgemm(plain_sgemm);
    check_family(state);
    ak_blas_replace_sgemm(system);
    assert_true(sgemm_calls > 0);
}

static void weights_keep_their_width(void **state)
{
    (void)state;
    static const anekit_dtype dtypes[] = {ANEKIT_FP32, ANEKIT_FP16, ANEKIT_INT8, ANEKIT_INT4};
    static const float zeros[256 * 512];
    for (size_t i = 0; i < AK_COUNT(dtypes); i++) {
        ak_weights weights = {zeros, dtypes[i], 256, 512, 512, 1, {zeros, NULL, 1, 0}};
        ak_packed *packed = ak_packed_create(AK_ISA_SCALAR, &weights);
        assert_in_range(ak_packed_bytes(packed), sizeof zeros >> i, (sizeof zeros >> i) * 21 / 20);
        ak_packed_destroy(packed);
    }
}

static void an_empty_sum_leaves_the_bias(void **state)
{
    (void)state;
    const float bias[2] = {3, -4};
    for (int64_t m = 1; m <= 20; m += 19) {
        ak_matmul_desc d = {
            AK_ISA_SCALAR, 1, m, 2, 0, {NULL, ANEKIT_FP32, 0, 1}, {NULL, ANEKIT_FP32, 2, 1}, 2};
        ak_matmul *plan = ak_matmul_create(&d);
        void *scratch = dense_allocate(ak_matmul_scratch_bytes(plan));
        float c[20][2] = {0};
        ak_matmul_run(plan, &(ak_matmul_args){bias, bias, c[0], .epilogue.bias = bias}, scratch,
                      NULL);
        assert_memory_equal(c[m - 1], bias, sizeof bias);
        free(scratch);
        ak_matmul_destroy(plan);
    }
}

static void only_bf16_instructions_round_the_operands(void **state)
{
    (void)state;
    enum {
        SIDE = 256,
        DEPTH = 65
    };
    static float a[SIDE * DEPTH], c[SIDE * SIDE];
    for (size_t i = 0; i < AK_COUNT(a); i++)
        a[i] = 1 + 0x3p-9F; /* nearest to 1 + 2^-7 */
    for (ak_isa isa = 0; isa < AK_ISA_COUNT; isa++) {
        if (!ak_isa_supported(isa))
            continue;
        ak_matmul_operand rows = {NULL, ANEKIT_FP32, DEPTH, 1},
                          columns = {NULL, ANEKIT_FP32, SIDE, 1};
        ak_matmul *plan = ak_matmul_create(
            &(ak_matmul_desc){isa, 1, SIDE, SIDE, DEPTH, rows, columns, SIDE, .in_bf16 = true});
        void *scratch = dense_allocate(ak_matmul_scratch_bytes(plan));
        ak_matmul_run(plan, &(ak_matmul_args){a, a, c}, scratch, NULL);
        float factor = ak_isa_multiplies_bf16(isa) && !ak_blas_sgemm() ? 1 + 0x1p-7F : a[0];
        assert_true(fabsf(c[SIDE * SIDE - 1] - DEPTH * factor * factor) < 1e-3F);
        free(scratch);
        ak_matmul_destroy(plan);
    }
}

#define FAMILY(name, function, ...)                                                                \
    {                                                                                              \
        name, function, NULL, NULL, &(family)                                                      \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAMILY("tiny", check_family, {1, 1, 1}, {3, 5, 4}, 100, true),
        FAMILY("small", check_family, {1, 1, 1}, {60, 80, 50}, 300, false),
        FAMILY("batched", check_family, {1, 1, 1}, {20, 40, 40}, 150, true),
        FAMILY("few rows", check_family, {1, 60, 1}, {12, 300, 200}, 100, false),
        FAMILY("few long rows", check_family, {1, 1000, 20}, {2, 1200, 60}, 20, false),
        FAMILY("few columns", check_family, {20, 1, 1}, {200, 8, 600}, 60, false),
        FAMILY("deep", check_family, {13, 9, 520}, {30, 70, 1100}, 20, false),
        FAMILY("tall and deep", check_family, {250, 9, 520}, {270, 20, 540}, 8, false),
        FAMILY("wide", check_family, {50, 260, 10}, {100, 400, 30}, 16, false),
        FAMILY("both staged", check_family, {48, 256, 64}, {61, 290, 300}, 12, false),
        FAMILY("staged and deep", check_family, {48, 520, 515}, {50, 530, 530}, 6, false),
        FAMILY("staged and tall", check_family, {265, 256, 64}, {275, 260, 70}, 8, false),
        FAMILY("bf16", check_family, {48, 256, 64}, {62, 290, 300}, 12, false, true),
        cmocka_unit_test(only_bf16_instructions_round_the_operands),
        FAMILY("blas", large_products_go_to_blas, {90, 90, 520}, {101, 100, 530}, 10, false),
        cmocka_unit_test(weights_keep_their_width),
        cmocka_unit_test(an_empty_sum_leaves_the_bias),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
