/* softmax, reductions and norms: the axes that they work over are moved last, and each row is
 * computed in double and rounded once. */
#include "backend/sim/families.h"
#include "base/fp16.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "ops/shapes.h"

#include <math.h>
#include <pthread.h>

/* The least value that rounds to infinity. */
#define HALF_OVERFLOW 65520.0

typedef struct row_work {
    /* Exactly one: a row becomes one value, or is changed in place. */
    double (*reduce)(double *row, size_t length);
    void (*transform)(const struct row_work *work, size_t index, double *row);
    ak_norm norm;
    const double *gamma, *beta;
    size_t channels; /* 0 where gamma and beta run along the row */

    const ak_sim_kernels *kernels;
    const uint16_t *x;
    uint16_t *out;
    size_t count, length, task_rows;
    double *buffers; /* task_rows rows per worker */
} row_work;

static void row_task(void *context, size_t task, int worker)
{
    const row_work *work = context;
    size_t first = task * work->task_rows, count = AK_MIN(work->task_rows, work->count - first);
    size_t length = work->length;
    double *rows = work->buffers + (size_t)worker * work->task_rows * length;
    work->kernels->widen(rows, work->x + first * length, count * length);
    for (size_t r = 0; r < count; r++) {
        if (work->reduce)
            rows[r] = work->reduce(rows + r * length, length);
        else
            work->transform(work, first + r, rows + r * length);
    }
    size_t width = work->reduce ? 1 : length;
    work->kernels->narrow(work->out + first * width, rows, count * width);
}

/* Puts `axes` last. False if that moves no element. */
static bool order_axes(const anekit_type *type, uint32_t axes, int *order, int *inverse)
{
    int placed = 0, previous = -1;
    bool moves = false;
    for (uint32_t reduced = 0; reduced < 2; reduced++) {
        for (int axis = 0; axis < type->rank; axis++) {
            if ((axes >> axis & 1U) != reduced)
                continue;
            inverse[axis] = placed;
            order[placed++] = axis;
            if (type->dims[axis] != 1) {
                moves |= axis < previous;
                previous = axis;
            }
        }
    }
    return moves;
}

static anekit_status run_rows(ak_arithmetic *arithmetic, ak_call *call, uint32_t axes,
                              row_work *work)
{
    ak_tensor x = *call->args[0];
    int order[ANEKIT_MAX_RANK] = {0}, inverse[ANEKIT_MAX_RANK] = {0};
    work->length = 1;
    for (int axis = 0; axis < x.type.rank; axis++)
        work->length *= axes >> axis & 1U ? (size_t)x.type.dims[axis] : 1;
    work->count = ak_count(&x) / work->length;
    work->task_rows = AK_MIN(ak_sim_parts(AK_SIM_TASK_ELEMENTS / 4, work->length), work->count);
    work->buffers = ak_call_scratch(call, (size_t)ak_pool_threads(arithmetic->pool),
                                    work->task_rows * work->length * sizeof(double));
    bool moves = order_axes(&x.type, axes, order, inverse);
    if (moves)
        x.data = ak_call_scratch(call, ak_count(&x), sizeof(uint16_t));
    if (!work->buffers || !x.data)
        return ANEKIT_ERROR_MEMORY;
    if (moves) {
        ak_view view = ak_view_permuted(&call->args[0]->type, order, &x.type);
        ak_sim_copy_view(&x, call->args[0], &view, &x.type);
    }
    bool moves_back = moves && work->transform;
    work->kernels = arithmetic->kernels;
    work->x = x.data;
    work->out = moves_back ? x.data : call->results[0].data;
    ak_pool_for(arithmetic->pool, ak_sim_parts(work->count, work->task_rows), row_task, work);
    if (moves_back) {
        anekit_type shape;
        ak_view view = ak_view_permuted(&x.type, inverse, &shape);
        ak_sim_copy_view(&call->results[0], &x, &view, &shape);
    }
    return ANEKIT_OK;
}

/* Defines a fold over a row, in four strands so that its steps overlap. */
#define FOLD(function, start, term, join)                                                          \
    static double function(double *row, size_t length)                                             \
    {                                                                                              \
        double strands[4] = {start, start, start, start};                                          \
        size_t i = 0;                                                                              \
        for (; i + 4 <= length; i += 4)                                                            \
            for (size_t s = 0; s < 4; s++)                                                         \
                strands[s] = join(strands[s], term(row[i + s]));                                   \
        for (; i < length; i++)                                                                    \
            strands[0] = join(strands[0], term(row[i]));                                           \
        return join(join(strands[0], strands[1]), join(strands[2], strands[3]));                   \
    }
#define PLUS(a, b) ((a) + (b))
#define SQUARE(x) ((x) * (x))

FOLD(sum, 0, +, PLUS)
FOLD(sum_magnitudes, 0, fabs, PLUS)
FOLD(sum_squares, 0, SQUARE, PLUS)
FOLD(greatest, -INFINITY, +, AK_MAX)
FOLD(least, INFINITY, +, AK_MIN)

/* exp(-i * 2^-24) for i below 2^30, by ten bits of i at a time. */
static double decays[3][1024];

static void fill_decays(void)
{
    for (int part = 0; part < 3; part++)
        for (int i = 0; i < 1024; i++)
            decays[part][i] = exp(-ldexp(i, 10 * part - 24));
}

/* Replaces each x by exp(x - top), and returns their sum. inf - inf is 0, as on the chip. */
static double exponentiate(double *row, size_t length, double top)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_decays);
    for (size_t i = 0; i < length; i++) {
        /* Whole, for fp16 values; the first-order term serves attention's scaled scores. */
        double steps = row[i] == top ? 0 : (top - row[i]) * 0x1p24;
        bool counts = steps < 0x1p30;
        int32_t whole = counts ? (int32_t)steps : 0;
        double decay = decays[2][whole >> 20] * decays[1][whole >> 10 & 1023] *
                       decays[0][whole & 1023] * (1 - (steps - whole) * 0x1p-24);
        row[i] = counts ? decay : 0;
    }
    return sum(row, length);
}

void ak_sim_softmax_row(double *row, size_t length)
{
    double scale = 1 / exponentiate(row, length, greatest(row, length));
    for (size_t i = 0; i < length; i++)
        row[i] *= scale;
}

static void softmax(const row_work *work, size_t index, double *row)
{
    (void)index;
    ak_sim_softmax_row(row, work->length);
}

anekit_status ak_sim_softmax(ak_arithmetic *arithmetic, ak_call *call)
{
    int axis = 0;
    AK_TRY(ak_axis_argument(call, 1, &axis));
    return run_rows(arithmetic, call, 1U << axis, &(row_work){.transform = softmax});
}

/* The next double up in magnitude is on the far side of a tie, and of nothing else. */
static double sum_ties_away(double *row, size_t length)
{
    return sum(row, length) * (1 + 0x1p-52);
}

static double mean(double *row, size_t length)
{
    return sum(row, length) / (double)length;
}

static double overflowing(double value)
{
    return value >= HALF_OVERFLOW ? INFINITY : value;
}

static double l2_norm(double *row, size_t length)
{
    return sqrt(overflowing(sum_squares(row, length)));
}

static double log_sum(double *row, size_t length)
{
    double total = sum(row, length);
    return total == 0 ? AK_LOG_OF_ZERO : log(total);
}

static double log_sum_exp(double *row, size_t length)
{
    double top = greatest(row, length), result = top + log(exponentiate(row, length, top));
    return result == -INFINITY ? AK_LOG_OF_ZERO : result >= log(HALF_OVERFLOW) ? 0 : result;
}

anekit_status ak_sim_reduce(ak_arithmetic *arithmetic, ak_call *call)
{
    static const struct {
        const char *op;
        double (*reduce)(double *row, size_t length);
    } reductions[] = {
        {"reduce_sum", sum_ties_away},
        {"reduce_mean", mean},
        {"reduce_max", greatest},
        {"reduce_min", least},
        {"reduce_sum_square", sum_squares},
        {"reduce_l1_norm", sum_magnitudes},
        {"reduce_l2_norm", l2_norm},
        {"reduce_log_sum", log_sum},
        {"reduce_log_sum_exp", log_sum_exp},
    };
    uint32_t axes = 0;
    AK_TRY(ak_reduce_axes(call, &axes));
    for (size_t i = 0; i < AK_COUNT(reductions); i++)
        if (ak_call_is(call, reductions[i].op))
            return run_rows(arithmetic, call, axes, &(row_work){.reduce = reductions[i].reduce});
    return ak_sim_rounded(arithmetic, call);
}

static void normalize(const row_work *work, size_t index, double *row)
{
    size_t length = work->length;
    double centre = work->norm.is_l2 ? 0 : mean(row, length);
    for (size_t i = 0; i < length; i++)
        row[i] -= centre;
    double squares = overflowing(sum_squares(row, length));
    double scale = 1 / sqrt(squares / (work->norm.is_l2 ? 1 : (double)length) + work->norm.epsilon);
    static const double one = 1, zero = 0;
    size_t first = work->channels ? index % work->channels : 0, step = work->channels ? 0 : 1;
    const double *gamma = work->gamma ? work->gamma + first : &one;
    const double *beta = work->beta ? work->beta + first : &zero;
    size_t gamma_step = work->gamma ? step : 0, beta_step = work->beta ? step : 0;
    for (size_t i = 0; i < length; i++)
        row[i] = row[i] * scale * gamma[i * gamma_step] + beta[i * beta_step];
}

static anekit_status widen_vector(const ak_arithmetic *arithmetic, const ak_call *call,
                                  const ak_tensor *vector, const double **out)
{
    if (!vector)
        return ANEKIT_OK;
    double *values = ak_call_scratch(call, ak_count(vector), sizeof(double));
    if (!values)
        return ANEKIT_ERROR_MEMORY;
    arithmetic->kernels->widen(values, vector->data, ak_count(vector));
    *out = values;
    return ANEKIT_OK;
}

anekit_status ak_sim_norm(ak_arithmetic *arithmetic, ak_call *call)
{
    row_work work = {.transform = normalize};
    AK_TRY(ak_norm_geometry(call, &work.norm));
    AK_TRY(widen_vector(arithmetic, call, work.norm.gamma, &work.gamma));
    AK_TRY(widen_vector(arithmetic, call, work.norm.beta, &work.beta));
    if (work.norm.affine_axes != work.norm.axes)
        work.channels = (size_t)call->args[0]->type.dims[1];
    return run_rows(arithmetic, call, work.norm.axes, &work);
}
