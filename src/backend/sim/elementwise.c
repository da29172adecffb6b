/* Unary and binary ops, and select. */
#include "ops/elementwise.h"

#include "backend/sim/families.h"
#include "base/fp16.h"

#define HALF_VALUES 65536
/* From this many elements on, a table is filled within 256 runs. */
#define TABLE_PAYS_FROM (HALF_VALUES / 256)
#define MAX_TABLES 32
#define RUN 256

/* Where M5's softplus falls to 0. Only 10, which works, and 11 were measured exactly. */
#define SOFTPLUS_EDGE 10.4

/* A function of one fp16 value. It has no padding, so that it compares as bytes. */
typedef struct function {
    const ak_op_def *def;
    double y, z;
} function;

typedef struct unary_work {
    function function;
    double (*apply)(const struct unary_work *work, double x);
    double softplus_edge;
    bool rounds_large_up;
    const uint16_t *table, *x;
    uint16_t *out;
    size_t count;
} unary_work;

static double apply_plain(const unary_work *work, double x)
{
    return work->function.def->scalar(x, work->function.y, work->function.z);
}

static double apply_log(const unary_work *work, double x)
{
    /* An fp32 epsilon may be too small for fp16. */
    bool is_zero = ak_half_enter(ak_fp16_from_double(x + work->function.y)) == 0;
    return is_zero ? AK_LOG_OF_ZERO : apply_plain(work, x);
}

static double apply_round(const unary_work *work, double x)
{
    bool is_off =
        work->rounds_large_up && fabs(x) >= AK_ROUND_LIMIT && fabs(x) < 2 * AK_ROUND_LIMIT;
    return is_off ? x + copysign(1, x) : round(x);
}

static double apply_softplus(const unary_work *work, double x)
{
    return x > work->softplus_edge ? 0 : apply_plain(work, x);
}

static uint16_t apply_to_half(const unary_work *work, uint16_t x)
{
    double result = work->apply(work, ak_fp16_to_float(ak_half_enter(x)));
    return ak_half_leave(ak_fp16_from_double(result));
}

typedef struct lookup {
    function key;
    size_t applied;   /* elements computed without it */
    uint16_t *values; /* filled once those have cost as much, so a single run never pays */
} lookup;

/* NULL where there is none, which only costs time. */
static const uint16_t *table_for(ak_arithmetic *arithmetic, const unary_work *work)
{
    lookup *entry = ak_map_get(&arithmetic->tables, &work->function, sizeof(function));
    if (!entry) {
        if (work->count < TABLE_PAYS_FROM || arithmetic->tables.count >= MAX_TABLES)
            return NULL;
        entry = ak_arena_copy(&arithmetic->arena, &(lookup){work->function}, sizeof(lookup));
        if (!entry || !ak_map_put(&arithmetic->tables, &entry->key, sizeof entry->key, entry))
            return NULL;
    }
    if (entry->values)
        return entry->values;
    entry->applied += work->count;
    if (entry->applied >= HALF_VALUES)
        entry->values = AK_NEW(&arithmetic->arena, uint16_t, HALF_VALUES);
    for (size_t x = 0; entry->values && x < HALF_VALUES; x++)
        entry->values[x] = apply_to_half(work, (uint16_t)x);
    return entry->values;
}

static void unary_task(void *context, size_t task, int worker)
{
    (void)worker;
    const unary_work *work = context;
    size_t end = AK_MIN((task + 1) * AK_SIM_TASK_ELEMENTS, work->count);
    for (size_t i = task * AK_SIM_TASK_ELEMENTS; i < end; i++)
        work->out[i] = work->table ? work->table[work->x[i]] : apply_to_half(work, work->x[i]);
}

static void map_function(ak_arithmetic *arithmetic, ak_call *call, double y, double z)
{
    unary_work work = {
        .function = {call->def, y, z},
        .apply = ak_call_is(call, "log")        ? apply_log
                 : ak_call_is(call, "round")    ? apply_round
                 : ak_call_is(call, "softplus") ? apply_softplus
                                                : apply_plain,
        .softplus_edge = ak_sim_has(arithmetic, AK_RULE_SOFTPLUS_COLLAPSE) ? SOFTPLUS_EDGE
                         : ak_sim_has(arithmetic, AK_RULE_NAN_LOST)        ? AK_FP16_MAX
                                                                           : INFINITY,
        .rounds_large_up = ak_sim_has(arithmetic, AK_RULE_ROUND_LARGE),
        .x = call->args[0]->data,
        .out = call->results[0].data,
        .count = ak_count(&call->results[0]),
    };
    work.table = table_for(arithmetic, &work);
    ak_pool_for(arithmetic->pool, ak_sim_parts(work.count, AK_SIM_TASK_ELEMENTS), unary_task,
                &work);
}

anekit_status ak_sim_unary(ak_arithmetic *arithmetic, ak_call *call)
{
    double y, z;
    AK_TRY(ak_unary_operands(call, &y, &z));
    map_function(arithmetic, call, y, z);
    return ANEKIT_OK;
}

/* Views 0 to count - 1 are the arguments. The result is dense, so its runs follow each other. */
static bool begin_broadcast(ak_walk *walk, const ak_call *call, int count)
{
    ak_view views[AK_WALK_VIEWS];
    for (int i = 0; i < count; i++)
        views[i] = ak_view_broadcast(&call->args[i]->type, &call->results[0].type);
    return ak_walk_begin(walk, &call->results[0].type, views, count);
}

static const uint16_t *run_of(const ak_call *call, const ak_walk *walk, int param, size_t position)
{
    return (const uint16_t *)call->args[param]->data + ak_walk_at(walk, param, (int64_t)position);
}

/* One run of an op that has no kernel: a power, a remainder or a comparison. */
static void apply_scalar(const ak_sim_kernels *kernels, ak_call *call, const ak_walk *walk,
                         size_t done)
{
    ak_tensor *result = &call->results[0];
    size_t length = (size_t)walk->length, steps[] = {(size_t)walk->step[0], (size_t)walk->step[1]};
    double operands[2][RUN], results[RUN];
    for (size_t first = 0; first < length; first += RUN) {
        size_t count = AK_MIN(RUN, length - first);
        for (int param = 0; param < 2; param++)
            kernels->widen(operands[param], run_of(call, walk, param, first),
                           steps[param] ? count : 1);
        for (size_t i = 0; i < count; i++)
            results[i] = call->def->scalar(operands[0][i * steps[0]], operands[1][i * steps[1]], 0);
        if (result->type.dtype == ANEKIT_FP16)
            kernels->narrow((uint16_t *)result->data + done + first, results, count);
        else
            for (size_t i = 0; i < count; i++)
                ((uint8_t *)result->data)[done + first + i] = results[i] != 0;
    }
}

static ak_sim_operator operator_of(const ak_call *call)
{
    static const char *const names[] = {"add", "sub", "mul", "real_div", "maximum", "minimum"};
    size_t kind = 0;
    while (kind < AK_COUNT(names) && !ak_call_is(call, names[kind]))
        kind++;
    return (ak_sim_operator)kind;
}

anekit_status ak_sim_binary(ak_arithmetic *arithmetic, ak_call *call)
{
    ak_tensor *result = &call->results[0];
    int unscaled = call->op && ak_sim_has(arithmetic, AK_RULE_ROUND_SCALE_DROPPED)
                       ? ak_match_dropped_scale(call->op)
                       : -1;
    if (unscaled >= 0) {
        arithmetic->kernels->copy(result->data, call->args[unscaled]->data, ak_count(result));
        return ANEKIT_OK;
    }
    const ak_value *y = call->op ? ak_operand(call->op, 1) : NULL;
    if (ak_call_is(call, "pow") && y && y->is_constant && ak_count(call->args[1]) == 1) {
        double exponent;
        arithmetic->kernels->widen(&exponent, call->args[1]->data, 1);
        map_function(arithmetic, call, exponent, 0);
        return ANEKIT_OK;
    }
    ak_sim_operator kind = operator_of(call);
    size_t done = 0;
    ak_walk walk;
    for (bool more = begin_broadcast(&walk, call, 2); more; more = ak_walk_next(&walk)) {
        if (kind == AK_SIM_OPERATOR_COUNT)
            apply_scalar(arithmetic->kernels, call, &walk, done);
        else
            arithmetic->kernels->binary(kind, (uint16_t *)result->data + done,
                                        run_of(call, &walk, 0, 0), (size_t)walk.step[0],
                                        run_of(call, &walk, 1, 0), (size_t)walk.step[1],
                                        (size_t)walk.length);
        done += (size_t)walk.length;
    }
    return ANEKIT_OK;
}

anekit_status ak_sim_select(ak_arithmetic *arithmetic, ak_call *call)
{
    const uint8_t *conditions = call->args[0]->data;
    uint16_t *out = call->results[0].data;
    ak_walk walk;
    for (bool more = begin_broadcast(&walk, call, 3); more; more = ak_walk_next(&walk)) {
        for (int64_t i = 0; i < walk.length; i++) {
            uint16_t a = *run_of(call, &walk, 1, (size_t)i), b = *run_of(call, &walk, 2, (size_t)i);
            *out++ = conditions[ak_walk_at(&walk, 0, i)] ? a : b;
        }
    }
    out = call->results[0].data;
    arithmetic->kernels->copy(out, out, ak_count(&call->results[0]));
    return ANEKIT_OK;
}
