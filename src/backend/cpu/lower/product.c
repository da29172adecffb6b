/* matmul, linear and einsum. Transposes are only strides here. */
#include "backend/cpu/lower/dense.h"

static bool is_one_matrix(const ak_cpu_view *view)
{
    for (int axis = 0; axis < view->type.rank - 2; axis++)
        if (view->type.dims[axis] > 1 && view->strides[axis] != 0)
            return false;
    return true;
}

static ak_cpu_view first_matrix(const ak_cpu_view *view)
{
    int at = view->type.rank - 2;
    return (ak_cpu_view){view->buffer,
                         view->offset,
                         {view->type.dtype, 2, {view->type.dims[at], view->type.dims[at + 1]}},
                         {view->strides[at], view->strides[at + 1]}};
}

typedef struct packing {
    const ak_cpu *cpu;
    const ak_cpu_view *matrix;
} packing;

static void destroy_packed(void *packed)
{
    ak_packed_destroy(packed);
}

static anekit_status make_packed(const ak_recipe *recipe, ak_prepared *out, anekit_diags *diags)
{
    const packing *job = recipe->context;
    ak_weight_source source;
    anekit_status status = ak_weight_source_open(job->matrix, &source, diags);
    source.weights.pool = job->cpu->pool;
    ak_packed *packed =
        status == ANEKIT_OK ? ak_packed_create(job->cpu->isa, &source.weights) : NULL;
    ak_weight_source_close(&source);
    AK_TRY(status);
    if (!packed)
        return ak_fail_memory(diags);
    *out = (ak_prepared){packed, destroy_packed, ak_packed_bytes(packed)};
    return ANEKIT_OK;
}

/* `view` is [outputs, inputs] in its last two axes. NULL unless it is one constant matrix. */
static const ak_packed *pack(ak_compiler *c, const ak_cpu_view *view)
{
    if (!view->buffer->origin || !is_one_matrix(view))
        return NULL;
    ak_cpu_view matrix = first_matrix(view);
    const int64_t *dims = matrix.type.dims;
    int64_t key[] = {matrix.offset, dims[0], dims[1], dims[0] > 1 ? matrix.strides[0] : 0,
                     dims[1] > 1 ? matrix.strides[1] : 0};
    return ak_prepare(c, &(ak_recipe){view->buffer->origin, "pack", key, sizeof key, make_packed,
                                      &(packing){c->cpu, &matrix}});
}

static bool suits_matmul(const ak_cpu_view *view)
{
    bool has_unit_stride = false;
    for (int axis = 0; axis < view->type.rank; axis++) {
        if (view->type.dims[axis] > 1 && view->strides[axis] < 0)
            return false;
        has_unit_stride |= axis >= view->type.rank - 2 && view->strides[axis] == 1;
    }
    return has_unit_stride;
}

static ak_matmul_operand operand_for(ak_compiler *c, ak_cpu_view *view, const ak_packed *packed)
{
    if (packed) {
        *view = (ak_cpu_view){0};
        return (ak_matmul_operand){packed};
    }
    int rows = view->type.rank - 2;
    for (int i = 0; i < 2; i++)
        if (view->type.dims[rows + i] == 1)
            view->strides[rows + i] =
                view->strides[rows + 1 - i] == 1 ? view->type.dims[rows + 1 - i] : 1;
    if (!suits_matmul(view))
        *view = ak_require(c, view, ANEKIT_FP32, NULL);
    ak_matmul_operand operand = {NULL, view->type.dtype, view->strides[rows],
                                 view->strides[rows + 1]};
    for (int axis = 0; axis < rows; axis++)
        operand.batch_strides[axis] = view->type.dims[axis] > 1 ? view->strides[axis] : 0;
    return operand;
}

static void destroy_matmul(void *plan)
{
    ak_matmul_destroy(plan);
}

/* Whether the program declares both factors as bf16, whatever their views hold. */
static bool computes_in_bf16(const ak_op *op)
{
    return (ak_op_is(op, "matmul") || ak_op_is(op, "linear")) &&
           op->args[0].values[0]->tensor.type.dtype == ANEKIT_BF16 &&
           op->args[1].values[0]->tensor.type.dtype == ANEKIT_BF16;
}

ak_product ak_plan_product(ak_compiler *c, ak_cpu_view *a, ak_cpu_view *b, const ak_cpu_view *out)
{
    int rows = out->type.rank - 2;
    ak_matmul_desc desc = {.isa = c->cpu->isa,
                           .threads = (int)c->cpu->threads,
                           .m = out->type.dims[rows],
                           .n = out->type.dims[rows + 1],
                           .k = a->type.dims[rows + 1],
                           .c_row_stride = out->strides[rows],
                           .batch_rank = rows,
                           .in_bf16 = computes_in_bf16(c->op)};
    memcpy(desc.batch_dims, out->type.dims, (size_t)rows * sizeof(int64_t));
    memcpy(desc.c_batch_strides, out->strides, (size_t)rows * sizeof(int64_t));
    ak_cpu_view columns = ak_view_transposed(b);
    desc.b = operand_for(c, b, pack(c, &columns));
    desc.a = operand_for(c, a, desc.b.packed ? NULL : pack(c, a));
    ak_matmul *plan = ak_compiler_ok(c) ? ak_matmul_create(&desc) : NULL;
    if (!ak_plan_own(c, plan, destroy_matmul))
        return (ak_product){0};
    return (ak_product){plan, ak_new_floats(c, ak_matmul_scratch_bytes(plan) / sizeof(float) + 1)};
}

typedef struct product_step {
    const ak_matmul *plan;
    ak_ref a, b, out, scratch;
    ak_tail tail;
} product_step;

static anekit_status run_product(void *data, ak_run *run)
{
    product_step *step = data;
    ak_matmul_args args = {ak_at(step->a), ak_at(step->b), ak_at(step->out),
                           .epilogue = ak_tail_epilogue(&step->tail)};
    ak_matmul_run(step->plan, &args, ak_at(step->scratch), run->cpu->pool);
    return ANEKIT_OK;
}

ak_cpu_view ak_emit_product(ak_compiler *c, ak_cpu_view a, ak_cpu_view b, const ak_cpu_view *bias,
                            bool by_columns)
{
    if (by_columns) {
        ak_cpu_view other = ak_view_transposed(&a);
        a = ak_view_transposed(&b);
        b = other;
    }
    anekit_type type = a.type;
    type.dtype = ANEKIT_FP32;
    type.dims[type.rank - 1] = b.type.dims[type.rank - 1];
    ak_cpu_view out = ak_new_view(c, &type, NULL);
    ak_product product = ak_plan_product(c, &a, &b, &out);
    if (product.plan) {
        product_step step = {product.plan,
                             ak_reads(c, &a),
                             ak_reads(c, &b),
                             ak_writes(c, &out),
                             ak_writes(c, &product.scratch),
                             {.native.bias_per_row = by_columns && bias->buffer,
                              .bias = ak_reads(c, bias),
                              .bias_length = (size_t)type.dims[type.rank - 1]}};
        product_step *emitted = AK_EMIT(c, "matmul", run_product, step);
        if (emitted)
            ak_accept_epilogue(c, &out, &emitted->tail);
    }
    return by_columns ? ak_view_transposed(&out) : out;
}

ak_cpu_view ak_emit_linear(ak_compiler *c, const ak_cpu_view *x, const ak_cpu_view *weight,
                           const ak_cpu_view *bias)
{
    /* The rows are taken in the order that they lie in memory. */
    int last = x->type.rank - 1;
    ak_cpu_view leading = *x;
    leading.type.rank = last;
    ak_order order = ak_view_order(&leading);
    ak_cpu_view rows = ak_view_permute(x, &order);
    anekit_type shape = rows.type;
    anekit_type matrix = {x->type.dtype, 2, {ak_dims_product(&shape, 0, last), shape.dims[last]}};
    rows = ak_reshaped(c, &rows, &matrix);
    ak_cpu_view out = ak_emit_product(c, rows, ak_view_transposed(weight), bias, false);
    shape.dims[last] = weight->type.dims[0];
    out = ak_reshaped(c, &out, &shape);
    order = ak_order_inverse(&order, shape.rank);
    return ak_view_permute(&out, &order);
}

/* An integer operand of a product of floats is widened. */
static ak_cpu_view float_argument(ak_compiler *c, int param)
{
    ak_cpu_view view = ak_argument(c, param);
    return ak_lanes_are_ints(view.type.dtype) ? ak_cast(c, &view, ANEKIT_FP32) : view;
}

static bool lower_linear(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    if (!ak_is_float(&call->results[0]) || (call->args[2] && !ak_is_float(call->args[2])))
        return false;
    ak_cpu_view x = float_argument(c, 0);
    ak_cpu_view weight = float_argument(c, 1);
    ak_cpu_view bias = ak_dense_floats(c, call, call->args[2]);
    ak_cpu_view out = ak_emit_linear(c, &x, &weight, &bias);
    return ak_yield(c, &out);
}

/* Broadcasts the batches of two stacks of matrices, and multiplies them. */
static ak_cpu_view multiply(ak_compiler *c, const ak_cpu_view *a, const ak_cpu_view *b)
{
    static const ak_cpu_view no_bias;
    if (b->type.rank <= a->type.rank && ak_dims_product(&b->type, 0, b->type.rank - 2) == 1 &&
        b->buffer->origin) {
        ak_cpu_view matrix = first_matrix(b);
        ak_cpu_view weight = ak_view_transposed(&matrix);
        return ak_emit_linear(c, a, &weight, &no_bias);
    }
    const ak_cpu_view *sides[] = {a, b};
    anekit_type shape = {ANEKIT_FP32, AK_MAX(a->type.rank, b->type.rank)};
    for (int side = 0; side < 2; side++) {
        const anekit_type *type = &sides[side]->type;
        for (int axis = 0; axis < type->rank; axis++) {
            int64_t *dim = &shape.dims[axis + shape.rank - type->rank];
            *dim = AK_MAX(*dim, type->dims[axis]);
        }
    }
    ak_cpu_view repeated[2];
    for (int side = 0; side < 2; side++) {
        const anekit_type *type = &sides[side]->type;
        memcpy(&shape.dims[shape.rank - 2], &type->dims[type->rank - 2], 2 * sizeof(int64_t));
        repeated[side] = ak_view_repeat(sides[side], &shape);
    }
    return ak_emit_product(c, repeated[0], repeated[1], &no_bias, false);
}

static bool lower_matmul(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    if (!ak_is_float(&call->results[0]))
        return false;
    ak_cpu_view sides[2];
    for (int side = 0; side < 2; side++) {
        ak_cpu_view view = float_argument(c, side);
        if (view.type.rank == 1) {
            anekit_type matrix = {view.type.dtype, 2, {1, 1}};
            matrix.dims[1 - side] = view.type.dims[0];
            view = ak_reshaped(c, &view, &matrix);
        }
        sides[side] = ak_call_bool(call, 2 + side) ? ak_view_transposed(&view) : view;
    }
    ak_cpu_view out = multiply(c, &sides[0], &sides[1]);
    out = ak_reshaped(c, &out, ak_result_type(c));
    return ak_yield(c, &out);
}

/* MIL's einsum is a batch of products whose batch axis lies between the rows and the columns. */
static bool lower_einsum(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    int rows = call->results[0].type.rank - 3;
    ak_cpu_view sides[2];
    for (int side = 0; side < 2; side++) {
        ak_cpu_view view = ak_view_get(c, c->op->args[0].values[side]);
        sides[side] = ak_view_swap(&view, rows, rows + 1);
    }
    if (!ak_is_float(&call->results[0]) ||
        sides[0].type.dims[rows + 2] != sides[1].type.dims[rows + 1])
        return false;
    ak_cpu_view out = multiply(c, &sides[0], &sides[1]);
    out = ak_view_swap(&out, rows, rows + 1);
    return ak_yield(c, &out);
}

const ak_lowering ak_product_lowerings[] = {
    {"linear", lower_linear},
    {"matmul", lower_matmul},
    {"einsum", lower_einsum},
    {0},
};
