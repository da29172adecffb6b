#include "support/random_graph.h"

#include "base/common.h"
#include "base/random.h"
#include "ir/tensor.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_VALUES = 1024,
    MOST_STATES = 2
};

typedef struct graph {
    anekit_builder *b;
    uint64_t random;
    anekit_dtype dtype;
    int64_t largest;
    anekit_value *values[MOST_VALUES];
    int count, depth, port_count;
    anekit_value *states[MOST_STATES];
    anekit_value *position; /* an int32 input that holds 0 or 1 */
} graph;

typedef anekit_value *move_fn(graph *g, anekit_value *x, const anekit_type *type);
static void grow(graph *g, int op_count);

static int64_t below(graph *g, int64_t limit)
{
    return (int64_t)(ak_random_next(&g->random) % (uint64_t)limit);
}

static anekit_value *integer(graph *g, int64_t value)
{
    return anekit_builder_int(g->b, value);
}

static anekit_value *ints(graph *g, const int64_t *values, int count)
{
    return anekit_builder_ints(g->b, values, (size_t)count);
}

static anekit_value *text(graph *g, const char *value)
{
    return anekit_builder_string(g->b, value);
}

static anekit_value *constant(graph *g, anekit_type type, double scale)
{
    type.dtype = g->dtype;
    void *data = malloc(anekit_type_bytes(&type) + 1);
    for (size_t i = 0; data && i < anekit_type_count(&type); i++)
        ak_store(g->dtype, data, i, scale * (2 * ak_random_uniform(&g->random) - 1));
    anekit_value *value = data ? anekit_builder_constant(g->b, NULL, &type, data) : NULL;
    free(data);
    return value;
}

/* Mostly a recent value, which makes chains; sometimes any, which makes diamonds. */
static anekit_value *pick(graph *g)
{
    return g->values[g->count - 1 - below(g, below(g, 3) ? AK_MIN(g->count, 2) : g->count)];
}

static anekit_value *reshape(graph *g, anekit_value *x, const anekit_type *type)
{
    return ANEKIT_OP(g->b, "reshape", {"x", x}, {"shape", ints(g, type->dims, type->rank)});
}

/* A value of that shape: one of the program's own if any has as many elements. */
static anekit_value *shaped(graph *g, const anekit_type *type)
{
    for (int tries = 0; tries < 12; tries++) {
        anekit_value *value = pick(g);
        const anekit_type *found = anekit_value_type(value);
        if (found && anekit_type_count(found) == anekit_type_count(type))
            return ak_shape_equal(found, type) ? value : reshape(g, value, type);
    }
    return constant(g, *type, 1);
}

static anekit_value *unary(graph *g, anekit_value *x, const anekit_type *type)
{
    (void)type;
    static const char *const ops[] = {"tanh", "sigmoid", "relu", "abs",
                                      "silu", "gelu",    "sin",  "identity"};
    return ANEKIT_OP(g->b, ops[below(g, AK_COUNT(ops))], {"x", x});
}

static anekit_value *binary(graph *g, anekit_value *x, const anekit_type *type)
{
    static const char *const ops[] = {"add", "sub", "mul", "maximum", "minimum"};
    anekit_type other = *type;
    for (int axis = below(g, 2) ? 0 : other.rank; axis < other.rank; axis++)
        other.dims[axis] = below(g, 2) ? 1 : other.dims[axis];
    anekit_value *y = shaped(g, &other);
    int64_t op = below(g, AK_COUNT(ops));
    if (ak_streq(ops[op], "mul"))
        y = ANEKIT_OP(g->b, "tanh", {"x", y});
    bool swaps = below(g, 2);
    return ANEKIT_OP(g->b, ops[op], {"x", swaps ? y : x}, {"y", swaps ? x : y});
}

static anekit_value *choose(graph *g, anekit_value *x, const anekit_type *type)
{
    anekit_value *y = shaped(g, type);
    anekit_value *less = ANEKIT_OP(g->b, "less", {"x", x}, {"y", y});
    return ANEKIT_OP(g->b, "select", {"cond", less}, {"a", x}, {"b", y});
}

static anekit_value *round_trip(graph *g, anekit_value *x, const anekit_type *type)
{
    (void)type;
    x = ANEKIT_OP(g->b, "cast", {"x", x}, {"dtype", text(g, "fp32")});
    return ANEKIT_OP(g->b, "cast", {"x", x}, {"dtype", text(g, anekit_dtype_name(g->dtype))});
}

static anekit_value *transpose(graph *g, anekit_value *x, const anekit_type *type)
{
    int64_t perm[ANEKIT_MAX_RANK] = {0};
    for (int i = 0; i < type->rank; i++) {
        int64_t j = below(g, i + 1);
        perm[i] = perm[j];
        perm[j] = i;
    }
    return ANEKIT_OP(g->b, "transpose", {"x", x}, {"perm", ints(g, perm, type->rank)});
}

static anekit_value *refactor(graph *g, anekit_value *x, const anekit_type *type)
{
    anekit_type shape = {g->dtype, 1 + (int)below(g, 4), {1, 1, 1, 1}};
    int64_t rest = (int64_t)anekit_type_count(type);
    for (int64_t factor = 2; rest > 1; factor++)
        for (; rest % factor == 0; rest /= factor)
            shape.dims[below(g, shape.rank)] *= factor;
    return reshape(g, x, &shape);
}

static anekit_value *slice(graph *g, anekit_value *x, const anekit_type *type)
{
    int64_t begin[4] = {0}, end[4] = {0}, stride[4] = {1, 1, 1, 1};
    memcpy(end, type->dims, sizeof end);
    int64_t axis = below(g, type->rank);
    begin[axis] = below(g, (type->dims[axis] + 2) / 3);
    stride[axis] = 1 + below(g, 2);
    if (below(g, 4) == 0)
        return ANEKIT_OP(g->b, "reverse", {"x", x}, {"axes", ints(g, &axis, 1)});
    return ANEKIT_OP(g->b, "slice_by_index", {"x", x}, {"begin", ints(g, begin, type->rank)},
                     {"end", ints(g, end, type->rank)}, {"stride", ints(g, stride, type->rank)});
}

static anekit_value *enlarge(graph *g, anekit_value *x, const anekit_type *type)
{
    static const char *const modes[] = {"constant", "replicate", "reflect"};
    int64_t axis = below(g, type->rank);
    int64_t amounts[8] = {0}, reps[4] = {1, 1, 1, 1};
    for (int i = 0; i < 2 * type->rank; i++)
        amounts[i] = below(g, AK_MIN(type->dims[i / 2], 2));
    reps[axis] = 2;
    int64_t kind = (int64_t)anekit_type_count(type) > g->largest ? -1 : below(g, 3);
    if (kind == 0)
        return ANEKIT_OP(g->b, "pad", {"x", x}, {"pad", ints(g, amounts, 2 * type->rank)},
                         {"mode", text(g, modes[below(g, 3)])});
    if (kind == 1 && type->rank < 4 && below(g, 2))
        return ANEKIT_OP(g->b, "stack", {"values", x}, {"values", shaped(g, type)},
                         {"axis", integer(g, axis + 1)});
    if (kind == 1)
        return ANEKIT_OP(g->b, "tile", {"x", x}, {"reps", ints(g, reps, type->rank)});
    if (kind == 2)
        return ANEKIT_OP(g->b, "concat", {"values", x}, {"values", shaped(g, type)},
                         {"axis", integer(g, axis)},
                         {"interleave", anekit_builder_bool(g->b, below(g, 4) == 0)});
    return slice(g, x, type);
}

static anekit_value *reduce(graph *g, anekit_value *x, const anekit_type *type)
{
    static const char *const ops[] = {"reduce_mean", "reduce_max", "reduce_min",
                                      "reduce_log_sum_exp"};
    int64_t axes[4] = {0};
    int count = 0;
    for (int axis = 0; axis < type->rank; axis++)
        if (below(g, 2) || (count == 0 && axis == type->rank - 1))
            axes[count++] = axis;
    if (below(g, 4) == 0)
        return ANEKIT_OP(g->b, "softmax", {"x", x}, {"axis", integer(g, axes[0])});
    if (below(g, 4) == 0)
        return ANEKIT_OP(g->b, "layer_norm", {"x", x}, {"axes", ints(g, axes, count)},
                         {"epsilon", anekit_builder_scalar(g->b, g->dtype, 0.5)});
    anekit_value *total =
        ANEKIT_OP(g->b, ops[below(g, AK_COUNT(ops))], {"x", x}, {"axes", ints(g, axes, count)},
                  {"keep_dims", anekit_builder_bool(g->b, true)});
    return ANEKIT_OP(g->b, "sub", {"x", x}, {"y", total});
}

static anekit_value *product(graph *g, anekit_value *x, const anekit_type *type)
{
    int64_t k = type->dims[type->rank - 1];
    if (k > 256 || type->rank < 2)
        return refactor(g, x, type);
    if (type->dims[type->rank - 2] <= 2 * k && below(g, 2)) {
        anekit_value *scores = ANEKIT_OP(g->b, "matmul", {"x", x}, {"y", shaped(g, type)},
                                         {"transpose_y", anekit_builder_bool(g->b, true)});
        return ANEKIT_OP(g->b, "mul", {"x", scores},
                         {"y", anekit_builder_scalar(g->b, g->dtype, 0.5 / (double)k)});
    }
    int64_t n = below(g, 2) ? k : 1 + below(g, k + 2);
    return ANEKIT_OP(g->b, "linear", {"x", x},
                     {"weight", constant(g, (anekit_type){0, 2, {n, k}}, 2 / (double)(k + 1))},
                     {"bias", constant(g, (anekit_type){0, 1, {n}}, 1)});
}

static anekit_value *attend(graph *g, anekit_value *x, const anekit_type *type)
{
    int rows = type->rank - 2;
    if (rows < 0 || type->dims[rows] > 256 || type->dims[rows + 1] > 256)
        return refactor(g, x, type);
    anekit_type other = *type;
    other.dims[0] = rows > 0 && below(g, 3) == 0 ? 1 : other.dims[0];
    anekit_value *y = ANEKIT_OP(g->b, "matmul", {"x", x},
                                {"y", ANEKIT_OP(g->b, "tanh", {"x", shaped(g, &other)})},
                                {"transpose_y", anekit_builder_bool(g->b, true)});
    y = ANEKIT_OP(g->b, "real_div", {"x", y},
                  {"y", anekit_builder_scalar(g->b, g->dtype, (double)type->dims[rows + 1])});
    anekit_type mask = {g->dtype, 1 + (int)below(g, 2), {type->dims[rows], type->dims[rows]}};
    if (below(g, 3) == 0)
        y = ANEKIT_OP(g->b, "add", {"x", shaped(g, &mask)}, {"y", y});
    else if (below(g, 2))
        y = ANEKIT_OP(g->b, "select", {"a", anekit_builder_scalar(g->b, g->dtype, -2)}, {"b", y},
                      {"cond", ANEKIT_OP(g->b, "less", {"x", constant(g, mask, 1)},
                                         {"y", constant(g, mask, 1)})});
    y = ANEKIT_OP(g->b, "softmax", {"x", y});
    if (below(g, 2))
        grow(g, 1);
    return ANEKIT_OP(g->b, "matmul", {"x", y}, {"y", shaped(g, type)});
}

static anekit_value *window(graph *g, anekit_value *x, const anekit_type *type)
{
    int64_t channels = type->dims[1];
    if (type->rank < 3 || channels > 48)
        return refactor(g, x, type);
    int64_t sizes[2] = {1 + below(g, 3), 1 + below(g, 3)}, ones[2] = {1, 1};
    if (below(g, 3) == 0)
        return ANEKIT_OP(g->b, below(g, 2) ? "max_pool" : "avg_pool", {"x", x},
                         {"kernel_sizes", ints(g, sizes, type->rank - 2)},
                         {"strides", ints(g, ones, type->rank - 2)}, {"pad_type", text(g, "same")});
    int64_t groups = below(g, 2) ? 1 : channels;
    anekit_type weight = {0,
                          type->rank,
                          {groups == 1 && below(g, 2) ? 1 + below(g, 3) : channels,
                           channels / groups, sizes[0], sizes[1]}};
    return ANEKIT_OP(g->b, "conv", {"x", x},
                     {"weight", constant(g, weight, 0.5 / (double)weight.dims[1])},
                     {"groups", integer(g, groups)}, {"pad_type", text(g, "same")});
}

/* Replaces row 0 or 1, as the run's input says. */
static anekit_value *update(graph *g, anekit_value *x, const anekit_type *type)
{
    if (type->dims[0] < 2)
        return x;
    anekit_type row = *type;
    row.dims[0] = 1;
    int64_t first_axis[4] = {1};
    anekit_value *fresh =
        below(g, 2) ? shaped(g, &row)
                    : ANEKIT_OP(g->b, "gather", {"x", shaped(g, type)}, {"indices", g->position});
    if (below(g, 2))
        return ANEKIT_OP(g->b, "scatter", {"data", x}, {"indices", g->position}, {"updates", fresh},
                         {"mode", text(g, below(g, 2) ? "update" : "add")});
    anekit_value *begin =
        ANEKIT_OP(g->b, "mul", {"x", g->position}, {"y", ints(g, first_axis, type->rank)});
    anekit_value *end = ANEKIT_OP(g->b, "add", {"x", begin}, {"y", ints(g, row.dims, row.rank)});
    return ANEKIT_OP(g->b, "slice_update", {"x", x}, {"update", fresh}, {"begin", begin},
                     {"end", end});
}

static void keep(graph *g, anekit_value *value)
{
    if (value && g->count < MOST_VALUES)
        g->values[g->count++] = value;
}

static anekit_value *use_state(graph *g, anekit_value *x, const anekit_type *type)
{
    (void)x;
    anekit_value *state = g->states[below(g, MOST_STATES)];
    anekit_value *value = ANEKIT_OP(g->b, "read_state", {"input", state});
    type = anekit_value_type(value);
    if (!type || below(g, 4) == 0)
        return value;
    if (below(g, 2))
        keep(g, value);
    for (int64_t i = below(g, 3); i > 0; i--)
        value = update(g, value, type);
    if (below(g, 4) == 0)
        value = shaped(g, type);
    if (below(g, 4) == 0)
        grow(g, 1);
    ANEKIT_OP(g->b, "write_state", {"input", state}, {"data", value});
    return value;
}

static void fill_block(graph *g, anekit_value **results, size_t first, size_t count)
{
    int outer_count = g->count;
    for (size_t i = first; i < count; i++)
        keep(g, results[i]);
    g->depth++;
    grow(g, (int)below(g, 6));
    g->depth--;
    for (size_t i = first; i < count && results[i]; i++)
        results[i] = shaped(g, anekit_value_type(results[i]));
    anekit_builder_end_block(g->b, results, count);
    g->count = outer_count;
}

static anekit_value *branch(graph *g, anekit_value *x, const anekit_type *type)
{
    if (g->depth > 1)
        return unary(g, x, type);
    anekit_value *index = ANEKIT_OP(g->b, "reduce_sum", {"x", g->position});
    anekit_value *pred = ANEKIT_OP(g->b, "equal", {"x", index}, {"y", integer(g, below(g, 2))});
    for (int side = 0; side < 2; side++) {
        anekit_value *result = x;
        anekit_builder_begin_block(g->b, NULL, 0, NULL);
        fill_block(g, &result, 0, 1);
    }
    return ANEKIT_OP(g->b, "cond", {"pred", pred});
}

static anekit_value *loop(graph *g, anekit_value *x, const anekit_type *type)
{
    if (g->depth > 1)
        return unary(g, x, type);
    anekit_value *start[3] = {integer(g, 0), x, shaped(g, type)};
    anekit_value *params[3] = {0};
    anekit_builder_begin_block(g->b, start, 3, params);
    /* A loop with a known count would be unrolled. */
    anekit_value *turns =
        ANEKIT_OP(g->b, "add", {"x", ANEKIT_OP(g->b, "reduce_sum", {"x", g->position})},
                  {"y", integer(g, below(g, 3))});
    anekit_value *goes_on = ANEKIT_OP(g->b, "less", {"x", params[0]}, {"y", turns});
    anekit_builder_end_block(g->b, &goes_on, 1);
    anekit_builder_begin_block(g->b, start, 3, params);
    params[0] = ANEKIT_OP(g->b, "add", {"x", params[0]}, {"y", integer(g, 1)});
    fill_block(g, params, 1, 3);
    anekit_value *counter = ANEKIT_OP(g->b, "while_loop", {"loop_vars", start[0]},
                                      {"loop_vars", start[1]}, {"loop_vars", start[2]});
    keep(g, anekit_value_result(counter, 1));
    return anekit_value_result(counter, 2);
}

static void grow(graph *g, int op_count)
{
    static move_fn *const moves[] = {unary,     unary,      binary,    binary,    binary,   binary,
                                     choose,    round_trip, transpose, transpose, refactor, slice,
                                     enlarge,   reduce,     product,   product,   window,   update,
                                     use_state, attend,     branch,    loop};
    for (int i = 0; i < op_count; i++) {
        anekit_value *x = pick(g);
        const anekit_type *type = anekit_value_type(x);
        if (type)
            keep(g, moves[below(g, AK_COUNT(moves))](g, x, type));
    }
}

static const char *port_name(graph *g, char name[16])
{
    (void)snprintf(name, 16, "port%d", g->port_count++);
    return name;
}

anekit_module *random_graph(uint64_t seed, anekit_dtype dtype, int op_count, int64_t largest)
{
    graph g = {.b = anekit_builder_create(), .random = seed, .dtype = dtype, .largest = largest};
    anekit_type type = {dtype, 1 + (int)below(&g, 4)};
    for (int64_t axis = 0, room = largest; axis < type.rank; axis++) {
        type.dims[axis] = 1 + below(&g, axis + 1 < type.rank ? AK_MIN(room, 24) : room);
        room /= type.dims[axis];
    }
    char name[16];
    g.position = anekit_builder_input(g.b, "position", &(anekit_type){ANEKIT_INT32, 1, {1}});
    for (int i = 0; i < MOST_STATES; i++) {
        g.states[i] = anekit_builder_state(g.b, port_name(&g, name), &type);
        keep(&g, anekit_builder_input(g.b, port_name(&g, name), &type));
    }
    if (g.count > 0) {
        grow(&g, op_count);
        anekit_builder_output(g.b, port_name(&g, name), g.values[g.count - 1]);
        for (int64_t i = below(&g, 4); i > 0; i--)
            anekit_builder_output(g.b, port_name(&g, name), g.values[below(&g, g.count)]);
    }
    anekit_module *module = NULL;
    anekit_diags *diags = anekit_diags_create();
    if (anekit_builder_finish(g.b, &module, diags) != ANEKIT_OK)
        (void)fprintf(stderr, "%s\n", anekit_diags_text(diags));
    anekit_diags_destroy(diags);
    anekit_builder_destroy(g.b);
    return module;
}
