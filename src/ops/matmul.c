/* Matrix products: matmul, linear and einsum. */
#include "ops/matmul.h"

#include "ir/ir.h"
#include "ops/operands.h"
#include "ops/registry.h"

#define PANEL_COLUMNS 32

anekit_type ak_batch_of(const anekit_type *type)
{
    anekit_type batch = {type->dtype, AK_MAX(type->rank - 2, 0)};
    memcpy(batch.dims, type->dims, (size_t)batch.rank * sizeof(int64_t));
    return batch;
}

void ak_locate_batch(const anekit_type *batch, const anekit_type *type, ak_matrices *matrices)
{
    int64_t strides[ANEKIT_MAX_RANK];
    ak_type_strides(type, strides);
    int own_rank = AK_MAX(type->rank - 2, 0);
    for (int axis = 0; axis < own_rank; axis++)
        matrices->batch_strides[batch->rank - own_rank + axis] =
            type->dims[axis] == 1 ? 0 : strides[axis];
}

int64_t ak_matrix_offset(const anekit_type *batch, const ak_matrices *matrices, int64_t index)
{
    int64_t offset = 0;
    for (int axis = batch->rank - 1; axis >= 0; axis--) {
        offset += index % batch->dims[axis] * matrices->batch_strides[axis];
        index /= batch->dims[axis];
    }
    return offset;
}

static ak_matrices dense_matrix(int64_t rows, int64_t columns, bool is_transposed)
{
    return is_transposed ? (ak_matrices){1, rows} : (ak_matrices){columns, 1};
}

static void set_dense_strides(ak_matmul_shape *product)
{
    product->x = dense_matrix(product->m, product->k, product->transpose_x);
    product->y = dense_matrix(product->k, product->n, product->transpose_y);
    product->out = dense_matrix(product->m, product->n, false);
}

static anekit_status join_depths(const ak_call *call, const anekit_type *x, int x_axis,
                                 const anekit_type *y, int y_axis, ak_matmul_shape *product)
{
    if (!ak_dims_agree(x->dims[x_axis], y->dims[y_axis]))
        return ak_call_invalid(call,
                               "cannot multiply %s by %s: axis %d of the first has %" PRId64
                               " elements and axis %d of the second %" PRId64
                               ", but they must be equal",
                               ak_shape_text(x).text, ak_shape_text(y).text, x_axis,
                               x->dims[x_axis], y_axis, y->dims[y_axis]);
    product->k = ak_known_dim(x->dims[x_axis], y->dims[y_axis]);
    return ANEKIT_OK;
}

/* Broadcasting can make a result far larger than its operands, so it is checked before its
 * dimensions are multiplied. */
static anekit_status count_batch(const ak_call *call, ak_matmul_shape *product)
{
    AK_TRY(ak_type_check(&product->result, call->op ? &call->op->loc : NULL, call->diags));
    product->batch_count = ak_dims_product(&product->batch, 0, product->batch.rank);
    return ANEKIT_OK;
}

anekit_status ak_matmul_geometry(const ak_call *call, ak_matmul_shape *product)
{
    const anekit_type *x = &call->args[AK_MATMUL_X]->type, *y = &call->args[AK_MATMUL_Y]->type;
    *product = (ak_matmul_shape){.transpose_x = ak_call_bool(call, AK_MATMUL_TRANSPOSE_X),
                                 .transpose_y = ak_call_bool(call, AK_MATMUL_TRANSPOSE_Y),
                                 .batch = ak_batch_of(x)};
    AK_TRY(ak_require_rank(call, AK_MATMUL_X, product->transpose_x ? 2 : 1, ANEKIT_MAX_RANK));
    AK_TRY(ak_require_rank(call, AK_MATMUL_Y, product->transpose_y ? 2 : 1, ANEKIT_MAX_RANK));
    int x_depth = x->rank - (product->transpose_x ? 2 : 1);
    int y_depth = y->rank - (product->transpose_y || y->rank == 1 ? 1 : 2);
    AK_TRY(join_depths(call, x, x_depth, y, y_depth, product));
    product->m = x->rank == 1 ? 1 : x->dims[x->rank - (product->transpose_x ? 1 : 2)];
    product->n = y->rank == 1 ? 1 : y->dims[y->rank - (product->transpose_y ? 2 : 1)];
    anekit_type y_batch = ak_batch_of(y);
    AK_TRY(ak_call_broadcast(call, &product->batch, &y_batch));

    /* As in NumPy, a vector contributes no axis to the result. */
    anekit_type *result = &product->result;
    *result = product->batch;
    if (x->rank > 1)
        result->dims[result->rank++] = product->m;
    if (y->rank > 1)
        result->dims[result->rank++] = product->n;
    AK_TRY(count_batch(call, product));
    if (!ak_type_is_static(x) || !ak_type_is_static(y))
        return ANEKIT_OK;
    set_dense_strides(product);
    ak_locate_batch(&product->batch, x, &product->x);
    ak_locate_batch(&product->batch, y, &product->y);
    ak_type_strides(result, product->out.batch_strides);
    return ANEKIT_OK;
}

anekit_status ak_linear_geometry(const ak_call *call, ak_matmul_shape *product)
{
    const anekit_type *x = &call->args[AK_LINEAR_X]->type;
    const anekit_type *weight = &call->args[AK_LINEAR_WEIGHT]->type;
    *product =
        (ak_matmul_shape){.transpose_y = true, .batch = {x->dtype}, .batch_count = 1, .result = *x};
    AK_TRY(ak_require_rank(call, AK_LINEAR_X, 1, ANEKIT_MAX_RANK));
    AK_TRY(ak_require_rank(call, AK_LINEAR_WEIGHT, 2, 2));
    AK_TRY(join_depths(call, x, x->rank - 1, weight, 1, product));
    product->m = ak_dims_product(x, 0, x->rank - 1);
    product->n = product->result.dims[x->rank - 1] = weight->dims[0];
    set_dense_strides(product);
    return ak_require_shape_if_given(call, AK_LINEAR_BIAS, AK_SHAPE(1, product->n));
}

/* Whether two equations differ only in their choice of letters and in spaces. */
static bool is_same_equation(const char *equation, const char *model)
{
    char renamed[256] = {0};
    char next = 'a';
    for (; *equation; equation++) {
        unsigned char c = (unsigned char)*equation;
        if (c == ' ')
            continue;
        bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
        if (is_letter && !renamed[c])
            renamed[c] = next++;
        if (is_letter ? renamed[c] != *model : *equation != *model)
            return false;
        model++;
    }
    return *model == '\0';
}

/* The batch of an einsum is axes n and h of [n, rows, h, columns]. */
static ak_matrices interleaved_matrices(const anekit_type *type)
{
    int64_t strides[ANEKIT_MAX_RANK];
    ak_type_strides(type, strides);
    int h = type->rank - 2;
    ak_matrices matrices = {strides[h - 1], 1};
    matrices.batch_strides[0] = type->dims[0] == 1 ? 0 : strides[0];
    matrices.batch_strides[h - 1] = type->dims[h] == 1 ? 0 : strides[h];
    return matrices;
}

static anekit_type interleaved_batch(const anekit_type *type)
{
    anekit_type batch = ak_batch_of(type);
    batch.dims[batch.rank - 1] = type->dims[batch.rank];
    return batch;
}

anekit_status ak_einsum_geometry(const ak_call *call, ak_matmul_shape *product)
{
    if (call->counts[AK_EINSUM_VALUES] != 2)
        return ak_call_invalid(call, "values holds %zu tensors, but must hold 2",
                               call->counts[AK_EINSUM_VALUES]);
    const anekit_type *x = &call->args[AK_EINSUM_VALUES][0].type;
    const anekit_type *y = &call->args[AK_EINSUM_VALUES][1].type;
    const char *equation = ak_call_string(call, AK_EINSUM_EQUATION);
    int rank = is_same_equation(equation, "abcd,adce->abce") ? 4 : 3;
    if (rank == 3 && !is_same_equation(equation, "abc,cbd->abd"))
        return ak_call_invalid(call,
                               "equation is \"%.60s\", but MIL has only \"nchw,nwhu->nchu\" and "
                               "\"chw,whu->chu\"; write others with transpose and matmul",
                               equation);
    if (x->rank != rank || y->rank != rank)
        return ak_call_invalid(call, "values have shapes %s and %s, but the equation needs rank %d",
                               ak_shape_text(x).text, ak_shape_text(y).text, rank);
    *product = (ak_matmul_shape){
        .m = x->dims[rank - 3], .n = y->dims[rank - 1], .batch = interleaved_batch(x)};
    AK_TRY(join_depths(call, x, rank - 1, y, rank - 3, product));
    anekit_type y_batch = interleaved_batch(y);
    AK_TRY(ak_call_broadcast(call, &product->batch, &y_batch));
    product->result = (anekit_type){x->dtype, rank, {product->batch.dims[0]}};
    product->result.dims[rank - 3] = product->m;
    product->result.dims[rank - 2] = product->batch.dims[rank - 3];
    product->result.dims[rank - 1] = product->n;
    AK_TRY(count_batch(call, product));
    if (ak_type_is_static(x) && ak_type_is_static(y)) {
        product->x = interleaved_matrices(x);
        product->y = interleaved_matrices(y);
        product->out = interleaved_matrices(&product->result);
    }
    return ANEKIT_OK;
}

/* Copies `count` lines of `length` elements into dense rows. One of the two steps is 1. */
static void load_lines(const ak_tensor *tensor, size_t offset, size_t count, size_t line_step,
                       size_t length, size_t step, double *rows)
{
    if (step == 1) {
        for (size_t r = 0; r < count; r++)
            ak_read_doubles(tensor, offset + r * line_step, length, rows + r * length);
        return;
    }
    for (size_t first = 0; first < count; first += PANEL_COLUMNS) {
        size_t width = AK_MIN(PANEL_COLUMNS, count - first);
        for (size_t i = 0; i < length; i++) {
            double across[PANEL_COLUMNS];
            ak_read_doubles(tensor, offset + i * step + first, width, across);
            for (size_t r = 0; r < width; r++)
                rows[(first + r) * length + i] = across[r];
        }
    }
}

static anekit_status multiply(ak_call *call, const ak_matmul_shape *p, const ak_tensor *x,
                              const ak_tensor *y, const ak_tensor *bias)
{
    size_t m = (size_t)p->m, n = (size_t)p->n, k = (size_t)p->k;
    double *rows = ak_call_scratch(call, m * k, sizeof(double));
    double *panel = ak_call_scratch(call, AK_MIN(n, PANEL_COLUMNS) * k, sizeof(double));
    if (!rows || !panel)
        return ANEKIT_ERROR_MEMORY;
    double sums[PANEL_COLUMNS], biases[PANEL_COLUMNS] = {0};
    for (int64_t b = 0; b < p->batch_count; b++) {
        size_t y_offset = (size_t)ak_matrix_offset(&p->batch, &p->y, b);
        size_t out_offset = (size_t)ak_matrix_offset(&p->batch, &p->out, b);
        load_lines(x, (size_t)ak_matrix_offset(&p->batch, &p->x, b), m, (size_t)p->x.row_stride, k,
                   (size_t)p->x.column_stride, rows);
        for (size_t first = 0; first < n; first += PANEL_COLUMNS) {
            size_t width = AK_MIN(PANEL_COLUMNS, n - first), step = (size_t)p->y.column_stride;
            load_lines(y, y_offset + first * step, width, step, k, (size_t)p->y.row_stride, panel);
            if (bias)
                ak_read_doubles(bias, first, width, biases);
            for (size_t r = 0; r < m; r++) {
                ak_dot_rows(panel, width, k, rows + r * k, sums);
                for (size_t c = 0; c < width; c++)
                    sums[c] += biases[c];
                ak_write_doubles(&call->results[0],
                                 out_offset + r * (size_t)p->out.row_stride + first, width, sums);
            }
        }
    }
    return ANEKIT_OK;
}

typedef struct product_kind {
    anekit_status (*geometry)(const ak_call *call, ak_matmul_shape *product);
} product_kind;

static const product_kind matmul_kind = {ak_matmul_geometry}, linear_kind = {ak_linear_geometry},
                          einsum_kind = {ak_einsum_geometry};

static anekit_status geometry_of(const ak_call *call, ak_matmul_shape *product)
{
    return ((const product_kind *)call->def->variant)->geometry(call, product);
}

static anekit_status product_infer(ak_call *call)
{
    ak_matmul_shape product;
    AK_TRY(geometry_of(call, &product));
    call->results[0].type = product.result;
    return ANEKIT_OK;
}

/* From ios17 a constant may have another dtype than the other operand, which the result follows. */
static anekit_status mixed_matmul_infer(ak_call *call)
{
    AK_TRY(product_infer(call));
    const ak_op *op = call->op;
    if (!op || !op->args)
        return ANEKIT_OK;
    const ak_value *x = op->args[AK_MATMUL_X].values[0], *y = op->args[AK_MATMUL_Y].values[0];
    if (x->tensor.type.dtype == y->tensor.type.dtype)
        return ANEKIT_OK;
    if (!x->is_constant && !y->is_constant)
        return ak_call_invalid(call, "x is %s and y is %s, but only a constant may differ in dtype",
                               anekit_dtype_name(x->tensor.type.dtype),
                               anekit_dtype_name(y->tensor.type.dtype));
    if (!y->is_constant)
        call->results[0].type.dtype = call->args[AK_MATMUL_Y]->type.dtype;
    return ANEKIT_OK;
}

static anekit_status product_eval(ak_call *call)
{
    ak_matmul_shape product;
    AK_TRY(geometry_of(call, &product));
    const ak_tensor *y = call->def->variant == &einsum_kind ? &call->args[0][1] : call->args[1];
    const ak_tensor *bias = call->def->variant == &linear_kind ? call->args[AK_LINEAR_BIAS] : NULL;
    return multiply(call, &product, call->args[0], y, bias);
}

static double product_flops(const ak_call *call)
{
    ak_matmul_shape product;
    if (geometry_of(call, &product) != ANEKIT_OK)
        return 0;
    return 2 * ak_nominal_count(&product.result, 0, product.result.rank) *
           (double)ak_known_dim(product.k, 1);
}

#define OPERANDS (AK_FLOATS | AK_INT32)

static const ak_param matmul_params[] = {
    {"x", OPERANDS, AK_SAME},
    {"y", OPERANDS, AK_SAME},
    {"transpose_x", AK_BOOL, AK_SETTING, "false"},
    {"transpose_y", AK_BOOL, AK_SETTING, "false"},
    {0},
};

static const ak_param matmul_params_17[] = {
    {"x", OPERANDS},
    {"y", OPERANDS},
    {"transpose_x", AK_BOOL, AK_SETTING, "false"},
    {"transpose_y", AK_BOOL, AK_SETTING, "false"},
    {0},
};

static const ak_param linear_params[] = {
    {"x", OPERANDS, AK_SAME},
    {"weight", OPERANDS, AK_SAME | AK_CONST},
    {"bias", OPERANDS, AK_SAME | AK_CONST | AK_OPTIONAL},
    {0},
};

static const ak_param linear_params_17[] = {
    {"x", OPERANDS},
    {"weight", OPERANDS, AK_SAME | AK_CONST},
    {"bias", OPERANDS, AK_SAME | AK_CONST | AK_OPTIONAL},
    {0},
};

static const ak_param einsum_params[] = {
    {"values", OPERANDS, AK_VARIADIC | AK_SAME},
    {"equation", AK_STRING, AK_SETTING},
    {0},
};

#define PRODUCT(kind) .eval = product_eval, .flops = product_flops, .variant = &(kind)

const ak_op_def ak_ops_matmul[] = {
    {"matmul", 0, AK_CLASS_OTHER, matmul_params, product_infer, PRODUCT(matmul_kind),
     .grad = ak_grad_matmul},
    {"matmul", 17, AK_CLASS_OTHER, matmul_params_17, mixed_matmul_infer, PRODUCT(matmul_kind),
     .grad = ak_grad_matmul},
    {"linear", 0, AK_CLASS_OTHER, linear_params, product_infer, PRODUCT(linear_kind),
     .grad = ak_grad_linear},
    {"linear", 17, AK_CLASS_OTHER, linear_params_17, product_infer, PRODUCT(linear_kind),
     .grad = ak_grad_linear},
    {"einsum", 0, AK_CLASS_OTHER, einsum_params, product_infer, PRODUCT(einsum_kind),
     .grad = ak_grad_einsum},
    {0},
};
