/* topk and argsort, on integer keys that order as `ref` orders the values. */
#include "backend/cpu/lower/lower.h"
#include "base/fp16.h"
#include "ops/walk.h"

#include <math.h>

/* Up to here, inserting each entry in its place beats counting digits. */
enum {
    FEW_ENTRIES = 48
};

/* The key in the high half and the position in the low one, so no two are equal. */
typedef uint64_t entry;

typedef struct sort_step {
    ak_ref x, values, positions, scratch;
    ak_lanes lanes;
    size_t kept, room; /* entries in the result, and the most that are held */
    bool is_float;
    uint32_t flip; /* all ones for a descending order */
} sort_step;

static inline uint32_t key_of(uint32_t bits, bool is_float)
{
    const uint32_t sign = 0x80000000U, magnitude = bits & ~sign;
    if (!is_float)
        return bits ^ sign;
    if (magnitude > ak_float_bits(INFINITY))
        return UINT32_MAX;
    return bits & sign ? sign - magnitude : sign + magnitude;
}

static inline void insert(entry *sorted, size_t count, entry next)
{
    for (; count > 0 && sorted[count - 1] > next; count--)
        sorted[count] = sorted[count - 1];
    sorted[count] = next;
}

/* By the keys alone, which leaves equal ones in the order of their positions. */
static void sort_by_digits(entry *entries, entry *spare, size_t count)
{
    uint32_t starts[4][256] = {0};
    for (size_t i = 0; i < count; i++)
        for (int digit = 0; digit < 4; digit++)
            starts[digit][entries[i] >> (32 + 8 * digit) & 255]++;
    for (int digit = 0; digit < 4; digit++) {
        uint32_t *start = starts[digit], total = 0;
        for (int value = 0; value < 256; value++) {
            total += start[value];
            start[value] = total - start[value];
        }
        const entry *from = digit % 2 ? spare : entries;
        entry *to = digit % 2 ? entries : spare;
        for (size_t i = 0; i < count; i++)
            to[start[from[i] >> (32 + 8 * digit) & 255]++] = from[i];
    }
}

/* Leaves the best entries in front, in order. Only one that beats the worst of them is held. */
static void select_best(const sort_step *step, const uint32_t *x, entry *entries)
{
    const size_t kept = step->kept;
    size_t held = 0;
    entry worst = UINT64_MAX;
    for (size_t i = 0; i < step->lanes.length; i++) {
        entry next =
            (entry)(key_of(x[i * step->lanes.inner], step->is_float) ^ step->flip) << 32 | i;
        if (next > worst)
            continue;
        if (kept <= FEW_ENTRIES) {
            held = AK_MIN(held + 1, kept);
            insert(entries, held - 1, next);
            worst = held == kept ? entries[kept - 1] : worst;
            continue;
        }
        if (held == step->room) {
            sort_by_digits(entries, entries + step->room, held);
            held = kept;
            worst = entries[kept - 1];
        }
        entries[held++] = next;
    }
    if (kept > FEW_ENTRIES)
        sort_by_digits(entries, entries + step->room, held);
}

static void sort_lanes(const void *context, size_t begin, size_t end, size_t thread)
{
    const sort_step *step = context;
    const ak_lanes results = {step->lanes.outer, step->kept, step->lanes.inner};
    const size_t inner = results.inner;
    entry *entries = (entry *)ak_at(step->scratch) + thread * 2 * step->room;
    uint32_t *values = ak_at(step->values), *positions = ak_at(step->positions);
    for (size_t lane = begin; lane < end; lane++) {
        const uint32_t *x = (const uint32_t *)ak_at(step->x) + ak_lane_at(&step->lanes, lane, 0);
        select_best(step, x, entries);
        for (size_t i = 0, at = ak_lane_at(&results, lane, 0); i < step->kept; i++, at += inner) {
            positions[at] = (uint32_t)entries[i];
            if (values)
                values[at] = x[positions[at] * inner];
        }
    }
}

static anekit_status run_sort(void *data, ak_run *run)
{
    const sort_step *step = data;
    ak_run_ranges(run->cpu, step->lanes.outer * step->lanes.inner,
                  8 * step->lanes.length + 64 * step->kept, sort_lanes, step);
    return ANEKIT_OK;
}

static bool lower_sort(ak_compiler *c, const ak_call *call, int gives_values)
{
    int axis = ak_op_axis(c->op, call->args[0]->type.rank);
    ak_cpu_view x = ak_in_lanes(c, 0);
    sort_step step = {.lanes = ak_lanes_of(&x.type, axis),
                      .kept = (size_t)ak_result_type(c)->dims[axis],
                      .is_float = x.type.dtype == ANEKIT_FP32,
                      .flip = ak_op_int(c->op, "ascending") ? 0 : UINT32_MAX};
    if (step.lanes.length > INT32_MAX)
        return false;
    step.room = AK_MIN(step.lanes.length, 2 * step.kept + 256);
    anekit_type type = *ak_result_type(c);
    type.dtype = x.type.dtype;
    ak_cpu_view results[2];
    if (gives_values) {
        results[0] = ak_new_view(c, &type, NULL);
        step.values = ak_writes(c, &results[0]);
    }
    type.dtype = ANEKIT_INT32;
    results[gives_values] = ak_new_view(c, &type, NULL);
    ak_cpu_view scratch = ak_new_thread_floats(c, 2 * step.room * sizeof(entry) / sizeof(float));
    step.x = ak_reads(c, &x);
    step.positions = ak_writes(c, &results[gives_values]);
    step.scratch = ak_writes(c, &scratch);
    AK_EMIT(c, "sort", run_sort, step);
    for (size_t i = 0; i < call->result_count && i <= (size_t)gives_values; i++) {
        ak_cpu_view out = ak_cast(c, &results[i], ak_working_type(&call->results[i].type).dtype);
        ak_bind(c, c->op->results[i], &out);
    }
    return true;
}

const ak_lowering ak_sort_lowerings[] = {
    {"argsort", lower_sort, false},
    {"topk", lower_sort, true},
    {0},
};
