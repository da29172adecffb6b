/* Elementwise functions of tensors that broadcast: arithmetic, comparisons, logic and select. */
#include "ops/elementwise.h"
#include "ops/registry.h"
#include "ops/walk.h"

/* The variant of an op whose `scalar` is not exact on integers. Operands have 32 bits at most, so
 * none of these overflows; the store wraps. Division by zero gives 0, as in NumPy. */
typedef struct integer_form {
    int64_t (*apply)(int64_t x, int64_t y);
} integer_form;

static int64_t integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint32_t result = 1;
    uint32_t factor = (uint32_t)base;
    for (uint64_t bits = (uint64_t)(exponent < 0 ? -exponent : exponent); bits; bits >>= 1) {
        if (bits & 1)
            result *= factor;
        factor *= factor;
    }
    return result;
}

/* The remainder takes the sign of the divisor, as Python's does. */
static int64_t integer_modulo(int64_t x, int64_t y)
{
    int64_t rest = y == 0 ? 0 : x % y;
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static double modulo(double x, double y)
{
    double rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

#define ARITHMETIC(op, real, integer)                                                              \
    AK_SCALAR_FUNCTION(op##_scalar, real)                                                          \
    static int64_t op##_integer(int64_t x, int64_t y)                                              \
    {                                                                                              \
        return integer;                                                                            \
    }                                                                                              \
    static const integer_form op##_form = {op##_integer};

ARITHMETIC(add, x + y, x + y)
ARITHMETIC(sub, x - y, x - y)
ARITHMETIC(mul, (x * y), (x * y))
ARITHMETIC(real_div, x / y, y == 0 ? 0 : x / y)
ARITHMETIC(floor_div, floor(x / y), y == 0 ? 0 : (x - integer_modulo(x, y)) / y)
ARITHMETIC(mod, modulo(x, y), integer_modulo(x, y))
ARITHMETIC(pow, pow(x, y), integer_power(x, y))
ARITHMETIC(maximum, ak_maximum(x, y), AK_MAX(x, y))
ARITHMETIC(minimum, ak_minimum(x, y), AK_MIN(x, y))
AK_SCALAR_FUNCTION(equal_scalar, x == y)
AK_SCALAR_FUNCTION(not_equal_scalar, x != y)
AK_SCALAR_FUNCTION(greater_scalar, x > y)
AK_SCALAR_FUNCTION(greater_equal_scalar, x >= y)
AK_SCALAR_FUNCTION(less_scalar, x < y)
AK_SCALAR_FUNCTION(less_equal_scalar, x <= y)
AK_SCALAR_FUNCTION(logical_and_scalar, x != 0 && y != 0)
AK_SCALAR_FUNCTION(logical_or_scalar, x != 0 || y != 0)
AK_SCALAR_FUNCTION(logical_xor_scalar, (x != 0) != (y != 0))

static anekit_status arithmetic_infer(ak_call *call)
{
    call->results[0].type = call->args[0]->type;
    return ak_call_broadcast(call, &call->results[0].type, &call->args[1]->type);
}

static anekit_status predicate_infer(ak_call *call)
{
    AK_TRY(arithmetic_infer(call));
    call->results[0].type.dtype = ANEKIT_BOOL;
    return ANEKIT_OK;
}

/* View i is argument i, and the last view is the result. */
static bool begin_broadcast(ak_walk *walk, const ak_call *call, int arg_count)
{
    const anekit_type *shape = &call->results[0].type;
    ak_view views[AK_WALK_VIEWS];
    for (int i = 0; i < arg_count; i++)
        views[i] = ak_view_broadcast(&call->args[i]->type, shape);
    views[arg_count] = ak_view_dense(shape);
    return ak_walk_begin(walk, shape, views, arg_count + 1);
}

static anekit_status binary_eval(ak_call *call)
{
    const ak_tensor *x = call->args[0];
    const ak_tensor *y = call->args[1];
    ak_tensor *result = &call->results[0];
    const integer_form *exact = anekit_dtype_is_float(x->type.dtype) ? NULL : call->def->variant;
    ak_walk walk;
    for (bool more = begin_broadcast(&walk, call, 2); more; more = ak_walk_next(&walk)) {
        for (int64_t i = 0; i < walk.length; i++) {
            size_t at_x = ak_walk_at(&walk, 0, i);
            size_t at_y = ak_walk_at(&walk, 1, i);
            size_t at = ak_walk_at(&walk, 2, i);
            if (exact)
                ak_set_int(result, at, exact->apply(ak_get_int(x, at_x), ak_get_int(y, at_y)));
            else
                ak_set(result, at, call->def->scalar(ak_get(x, at_x), ak_get(y, at_y), 0));
        }
    }
    return ANEKIT_OK;
}

enum {
    COND,
    A,
    B
};

static anekit_status select_infer(ak_call *call)
{
    anekit_type *type = &call->results[0].type;
    *type = call->args[A]->type;
    AK_TRY(ak_call_broadcast(call, type, &call->args[B]->type));
    return ak_call_broadcast(call, type, &call->args[COND]->type);
}

static anekit_status select_eval(ak_call *call)
{
    ak_walk walk;
    for (bool more = begin_broadcast(&walk, call, 3); more; more = ak_walk_next(&walk)) {
        for (int64_t i = 0; i < walk.length; i++) {
            int side = ak_get_int(call->args[COND], ak_walk_at(&walk, COND, i)) ? A : B;
            ak_set(&call->results[0], ak_walk_at(&walk, 3, i),
                   ak_get(call->args[side], ak_walk_at(&walk, side, i)));
        }
    }
    return ANEKIT_OK;
}

static const ak_param of_numbers[] = {{"x", AK_NUMBERS, AK_SAME}, {"y", AK_NUMBERS, AK_SAME}, {0}};
static const ak_param of_bools[] = {{"x", AK_BOOL}, {"y", AK_BOOL}, {0}};
static const ak_param select_params[] = {
    {"cond", AK_BOOL}, {"a", AK_VALUES, AK_SAME}, {"b", AK_VALUES, AK_SAME}, {0}};

#define BINARY_OP(op, parameters, inference, form, rule)                                           \
    {                                                                                              \
        .name = #op, .op_class = AK_CLASS_BINARY, .params = (parameters), .infer = (inference),    \
        .eval = binary_eval, .scalar = op##_scalar, .variant = (form), .grad = (rule)              \
    }
#define ARITHMETIC_OP(op) BINARY_OP(op, of_numbers, arithmetic_infer, &op##_form, ak_grad_##op)
#define PREDICATE_OP(op, parameters) BINARY_OP(op, parameters, predicate_infer, NULL, ak_grad_zero)

const ak_op_def ak_ops_binary[] = {
    ARITHMETIC_OP(add),
    ARITHMETIC_OP(sub),
    ARITHMETIC_OP(mul),
    ARITHMETIC_OP(real_div),
    BINARY_OP(floor_div, of_numbers, arithmetic_infer, &floor_div_form, ak_grad_zero),
    ARITHMETIC_OP(mod),
    ARITHMETIC_OP(pow),
    ARITHMETIC_OP(maximum),
    ARITHMETIC_OP(minimum),
    PREDICATE_OP(equal, of_numbers),
    PREDICATE_OP(not_equal, of_numbers),
    PREDICATE_OP(greater, of_numbers),
    PREDICATE_OP(greater_equal, of_numbers),
    PREDICATE_OP(less, of_numbers),
    PREDICATE_OP(less_equal, of_numbers),
    PREDICATE_OP(logical_and, of_bools),
    PREDICATE_OP(logical_or, of_bools),
    PREDICATE_OP(logical_xor, of_bools),
    {"select", 0, AK_CLASS_OTHER, select_params, select_infer, select_eval, .grad = ak_grad_select},
    {0},
};
