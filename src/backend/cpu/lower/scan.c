/* cumsum. Floats are summed in double, as in `ref`, since an error here is carried to the end. */
#include "backend/cpu/lower/lower.h"
#include "ops/walk.h"

enum {
    COLUMN_BLOCK = 256
};

typedef struct scan_step {
    ak_ref y, x;
    ak_lanes lanes;
    bool is_float, is_exclusive, is_reversed;
} scan_step;

/* Scans `count` adjacent columns, whose rows are `stride` apart. */
#define DEFINE_SCAN(name, element, sum)                                                            \
    static void name(const scan_step *step, size_t first, ptrdiff_t stride, size_t count)          \
    {                                                                                              \
        element *y = (element *)ak_at(step->y) + first; /* NOLINT(*-macro-parentheses) */          \
        const element *x = (const element *)ak_at(step->x) + first;                                \
        const ptrdiff_t length = (ptrdiff_t)step->lanes.length;                                    \
        const bool is_exclusive = step->is_exclusive;                                              \
        sum totals[COLUMN_BLOCK], total = 0;                                                       \
        for (ptrdiff_t row = 0; count == 1 && row < length; row++) {                               \
            sum before = total;                                                                    \
            total += x[row * stride];                                                              \
            y[row * stride] = (element)(is_exclusive ? before : total);                            \
        }                                                                                          \
        memset(totals, 0, count * sizeof *totals);                                                 \
        for (ptrdiff_t row = 0; count > 1 && row < length; row++) {                                \
            for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {                                     \
                sum before = totals[i];                                                            \
                totals[i] += x[row * stride + i];                                                  \
                y[row * stride + i] = (element)(is_exclusive ? before : totals[i]);                \
            }                                                                                      \
        }                                                                                          \
    }

DEFINE_SCAN(scan_floats, float, double)
DEFINE_SCAN(scan_ints, uint32_t, uint32_t)

static size_t column_blocks(const ak_lanes *lanes)
{
    return (lanes->inner + COLUMN_BLOCK - 1) / COLUMN_BLOCK;
}

static void scan_blocks(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const scan_step *step = context;
    const ak_lanes *lanes = &step->lanes;
    for (size_t item = begin; item < end; item++) {
        size_t column = item % column_blocks(lanes) * COLUMN_BLOCK;
        size_t row = item / column_blocks(lanes) * lanes->length;
        row += step->is_reversed ? lanes->length - 1 : 0;
        (step->is_float ? scan_floats
                        : scan_ints)(step, row * lanes->inner + column,
                                     (ptrdiff_t)lanes->inner * (step->is_reversed ? -1 : 1),
                                     AK_MIN(COLUMN_BLOCK, lanes->inner - column));
    }
}

static anekit_status run_scan(void *data, ak_run *run)
{
    const ak_lanes *lanes = &((const scan_step *)data)->lanes;
    ak_run_ranges(run->cpu, lanes->outer * column_blocks(lanes),
                  8 * lanes->length * AK_MIN(lanes->inner, COLUMN_BLOCK), scan_blocks, data);
    return ANEKIT_OK;
}

static bool lower_cumsum(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    bool is_float = ak_is_float(call->args[0]);
    /* Only the reference code rounds its result for a step function that follows. */
    if (call->results[0].type.dtype == ANEKIT_FP16 &&
        c->values[c->op->results[0]->id].rounding == AK_ROUND_EVERYTHING)
        return false;
    ak_cpu_view x = ak_in_lanes(c, 0);
    ak_cpu_view y = ak_new_view(c, &x.type, NULL);
    scan_step step = {ak_writes(c, &y),
                      ak_reads(c, &x),
                      ak_lanes_of(&x.type, ak_op_axis(c->op, x.type.rank)),
                      is_float,
                      ak_op_int(c->op, "exclusive"),
                      ak_op_int(c->op, "reverse")};
    AK_EMIT(c, "scan", run_scan, step);
    return ak_yield(c, &y);
}

const ak_lowering ak_scan_lowerings[] = {
    {"cumsum", lower_cumsum},
    {0},
};
