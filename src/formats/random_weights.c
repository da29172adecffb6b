#include "formats/random_weights.h"

#include "base/fp16.h"
#include "base/random.h"

#include <math.h>

/* What the ops that read a value want of it. */
typedef struct demand {
    const ak_op *op; /* NULL: nothing reads it */
    const char *param;
    bool non_negative; /* it is on its way into a logarithm or a root */
} demand;

typedef struct blob_key {
    uint64_t path_hash, offset, count, dtype;
} blob_key;

typedef struct filler {
    ak_builder *builder;
    uint32_t seed;
    ak_arena arena;
    ak_map blobs; /* from blob_key to ak_storage, which the module holds */
    demand *demands;
} filler;

typedef struct interval {
    double least, greatest;
} interval;

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && !ak_streq(name, *names))
        names++;
    return *names != NULL;
}
#define IS_ONE_OF(name, ...) is_one_of((name), (const char *const[]){__VA_ARGS__, NULL})

static bool passes_through(const ak_op *op)
{
    ak_op_class kind = op->def->op_class;
    return kind == AK_CLASS_CONST || kind == AK_CLASS_VIEW || kind == AK_CLASS_MOVE ||
           ak_op_is(op, "cast");
}

/* Whether the op needs arguments that are not negative, to give such a result if that is asked. */
static bool needs_non_negative(const ak_op *op, bool is_asked)
{
    const char *name = op->def->name;
    if (IS_ONE_OF(name, "log", "sqrt", "rsqrt"))
        return true;
    if (!is_asked || (ak_op_is(op, "mul") && ak_op_arg(op, "x") == ak_op_arg(op, "y")))
        return false;
    return passes_through(op) || op->def->op_class == AK_CLASS_CONSTEXPR ||
           IS_ONE_OF(name, "add", "mul", "real_div", "matmul", "linear", "conv", "reduce_sum",
                     "reduce_mean", "concat", "select");
}

static void gather_demands(filler *state, const ak_block *block)
{
    for (size_t i = block->op_count; i-- > 0;) {
        const ak_op *op = block->ops[i];
        for (size_t k = 0; k < op->block_count; k++)
            gather_demands(state, op->blocks[k]);
        demand asked = op->result_count ? state->demands[op->results[0]->id] : (demand){0};
        bool non_negative = needs_non_negative(op, asked.non_negative);
        for (size_t p = 0; op->def->params[p].name; p++) {
            for (size_t k = 0; k < op->args[p].count; k++) {
                demand *given = &state->demands[op->args[p].values[k]->id];
                bool inherits = p == 0 && passes_through(op);
                if (!inherits || asked.op) {
                    given->op = inherits ? asked.op : op;
                    given->param = inherits ? asked.param : op->def->params[p].name;
                }
                given->non_negative |= non_negative;
            }
        }
    }
}

/* How many products are summed into each result when a weight of this type is applied. */
static double fan_in(const anekit_type *type, const demand *use)
{
    if (type->rank == 0 || !ak_type_is_static(type))
        return 1;
    int64_t count = ak_dims_product(type, type->rank > 1, type->rank);
    if (ak_op_is(use->op, "matmul") && type->rank > 1) {
        bool is_right = ak_streq(use->param, "y");
        bool transposed = ak_op_int(use->op, is_right ? "transpose_y" : "transpose_x") != 0;
        count = type->dims[type->rank - 1 - (is_right != transposed)];
    }
    return (double)AK_MAX(count, 1);
}

/* Keeps the variance of a layer's result at that of its input. */
static interval weight_interval(const anekit_type *type, const demand *use)
{
    double count = fan_in(type, use);
    return use->non_negative ? (interval){0, 2 / count}
                             : (interval){-sqrt(3 / count), sqrt(3 / count)};
}

static interval integer_interval(anekit_dtype dtype)
{
    interval range = {0, 1}; /* wide integers are mostly indices, which must stay in bounds */
    if (anekit_dtype_bits(dtype) <= 8)
        ak_dtype_range(dtype, &range.least, &range.greatest);
    return range;
}

/* A part of a compressed weight, such that the expanded weight is plausible. */
static interval compressed_interval(const filler *state, const anekit_type *type, const demand *use)
{
    const ak_value *result = use->op->results[use->op->result_count - 1];
    const anekit_type *dense = &use->op->results[0]->tensor.type;
    interval wanted = weight_interval(dense, &state->demands[result->id]);
    interval stored = {-1, 1};
    static const char *const sources[] = {"quantized_data", "data", "nonzero_data"};
    for (size_t i = 0; i < AK_COUNT(sources); i++) {
        const ak_value *source = ak_op_arg(use->op, sources[i]);
        if (source && !anekit_dtype_is_float(source->tensor.type.dtype))
            stored = integer_interval(source->tensor.type.dtype);
    }
    if (ak_streq(use->param, "scale")) {
        double step = (wanted.greatest - wanted.least) / (stored.greatest - stored.least);
        return (interval){0.75 * step, 1.25 * step};
    }
    if (IS_ONE_OF(use->param, "zero_point", "offset")) {
        double zero = wanted.least < 0 ? ceil((stored.least + stored.greatest) / 2) : stored.least;
        return (interval){zero, zero};
    }
    return anekit_dtype_is_float(type->dtype) ? wanted : integer_interval(type->dtype);
}

static interval choose_interval(const filler *state, const anekit_type *type, const demand *use)
{
    if (use->op && use->op->def->op_class == AK_CLASS_CONSTEXPR)
        return compressed_interval(state, type, use);
    if (!anekit_dtype_is_float(type->dtype))
        return integer_interval(type->dtype);
    const char *op = use->op ? use->op->def->name : "";
    const char *param = use->op ? use->param : "";
    if (IS_ONE_OF(param, "gamma", "variance") || IS_ONE_OF(op, "mul", "real_div", "pow"))
        return (interval){0.75, 1.25};
    if (ak_streq(param, "scale"))
        return (interval){0.02, 0.04};
    if (IS_ONE_OF(param, "bias", "bias_back", "beta", "mean") || IS_ONE_OF(op, "add", "sub"))
        return (interval){use->non_negative ? 0.01 : -0.05, 0.05};
    return weight_interval(type, use);
}

static void fill_uniform(ak_tensor *tensor, interval range, uint64_t random)
{
    size_t count = ak_count(tensor);
    double width = range.greatest - range.least;
    if (tensor->type.dtype == ANEKIT_FP16) {
        /* Most weights of large models, so worth a loop of their own. */
        uint16_t *halves = tensor->data;
        for (size_t i = 0; i < count; i++)
            halves[i] =
                ak_fp16_from_float((float)(range.least + width * ak_random_uniform(&random)));
        return;
    }
    bool is_float = anekit_dtype_is_float(tensor->type.dtype);
    for (size_t i = 0; i < count; i++) {
        double share = ak_random_uniform(&random);
        ak_set(tensor, i, range.least + (is_float ? width * share : floor((width + 1) * share)));
    }
}

/* Sets as many bits as the op has values for, by Knuth's selection sampling. */
static bool fill_mask(ak_tensor *tensor, const demand *use, uint64_t random)
{
    if (!use->op || use->op->def->op_class != AK_CLASS_CONSTEXPR ||
        !IS_ONE_OF(use->param, "mask", "data_mask", "indices_mask"))
        return false;
    const ak_value *values = ak_op_arg(use->op, "nonzero_data");
    values = values ? values : ak_op_arg(use->op, "indices_nonzero_data");
    if (!values)
        return false;
    size_t bits = ak_count(tensor);
    if (tensor->type.dtype != ANEKIT_UINT1)
        bits = AK_MIN(ak_bytes(tensor) * 8, ak_count(&use->op->results[0]->tensor));
    size_t left = ak_count(&values->tensor);
    for (size_t i = 0; i < bits; i++) {
        if (ak_random_uniform(&random) * (double)(bits - i) < (double)left) {
            ak_store_int(ANEKIT_UINT1, tensor->data, i, 1);
            left--;
        }
    }
    return true;
}

static ak_storage *make_blob(filler *state, const ak_value *value, const blob_key *key)
{
    ak_builder *builder = state->builder;
    ak_storage *storage = NULL;
    ak_tensor tensor = value->tensor;
    if (!ak_builder_ok(builder))
        return NULL;
    if (!ak_builder_note(builder, ak_storage_alloc(ak_bytes(&tensor), "a random weight", &storage,
                                                   builder->diags))) {
        ak_diags_add_context(builder->diags, &value->loc, "%s", ak_tensor_text(&tensor).text);
        return NULL;
    }
    tensor.data = storage->data;
    uint64_t random = key->path_hash + state->seed;
    random = ak_random_next(&random) + key->offset;
    random = ak_random_next(&random);
    const demand *use = &state->demands[value->id];
    if (!fill_mask(&tensor, use, random))
        fill_uniform(&tensor, choose_interval(state, &tensor.type, use), random);

    const blob_key *kept_key = ak_arena_copy(&state->arena, key, sizeof *key);
    if (!kept_key || !ak_map_put(&state->blobs, kept_key, sizeof *key, storage))
        ak_builder_fail_memory(builder);
    ak_storage *kept = ak_builder_ok(builder) && ak_builder_keep(builder, storage) ? storage : NULL;
    ak_storage_release(storage);
    return kept;
}

/* A blob that a program names twice is made when something first reads it, or else at the end. */
static void fill_value(filler *state, ak_value *value, bool even_if_unread)
{
    if (!value->blob_path || value->tensor.data || !ak_builder_ok(state->builder) ||
        !(even_if_unread || state->demands[value->id].op))
        return;
    blob_key key = {ak_hash_bytes(value->blob_path, strlen(value->blob_path)), value->blob_offset,
                    ak_count(&value->tensor), value->tensor.type.dtype};
    ak_storage *storage = ak_map_get(&state->blobs, &key, sizeof key);
    value->storage = storage ? storage : make_blob(state, value, &key);
    value->tensor.data = value->storage ? value->storage->data : NULL;
}

static void fill_block(filler *state, const ak_block *block, bool even_if_unread)
{
    for (size_t i = 0; i < block->op_count; i++) {
        const ak_op *op = block->ops[i];
        for (size_t p = 0; op->def->params[p].name; p++) {
            for (size_t k = 0; k < op->args[p].count; k++)
                fill_value(state, op->args[p].values[k], even_if_unread);
        }
        for (size_t k = 0; k < op->result_count; k++)
            fill_value(state, op->results[k], even_if_unread);
        for (size_t k = 0; k < op->block_count; k++)
            fill_block(state, op->blocks[k], even_if_unread);
    }
}

void ak_random_weights_fill(ak_builder *builder, uint32_t seed)
{
    filler state = {builder, seed};
    for (size_t i = 0; i < builder->module->func_count && ak_builder_ok(builder); i++) {
        const ak_func *func = builder->module->funcs[i];
        state.demands = AK_NEW(&state.arena, demand, (size_t)func->value_count + 1);
        if (!state.demands) {
            ak_builder_fail_memory(builder);
            break;
        }
        gather_demands(&state, func->body);
        fill_block(&state, func->body, false);
        fill_block(&state, func->body, true);
    }
    ak_map_free(&state.blobs);
    ak_arena_free(&state.arena);
}
