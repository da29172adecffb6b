#include "passes/schedule.h"

#include "chip/patterns.h"
#include "passes/partition.h"

/* For the visitors of ak_op_each_use. */
typedef struct visit {
    ak_schedule *schedule;
    const ak_op *op;
    size_t bound;
    bool found;
} visit;

static ak_seat *seat_at(const ak_schedule *schedule, size_t position)
{
    return &schedule->seats[schedule->order[position]->id];
}

static bool is_state(const ak_value *value)
{
    return value->tensor.kind == AK_KIND_STATE;
}

/* The seat behind a value that is computed at run time. */
static ak_seat *computing_seat(const ak_schedule *schedule, const ak_value *value)
{
    ak_seat *seat = ak_schedule_maker(schedule, value);
    return seat && seat->side != AK_SIDE_CONSTANT ? seat : NULL;
}

bool ak_schedule_to_cpu(ak_schedule *schedule, const ak_op *op, ak_rule_id rule, const char *reason)
{
    ak_seat *seat = &schedule->seats[op->id];
    if (seat->reason)
        return false;
    seat->side = seat->side == AK_SIDE_CONSTANT ? AK_SIDE_CONSTANT : AK_SIDE_CPU;
    seat->rule = rule;
    seat->reason = reason;
    return true;
}

static ak_side natural_side(const ak_op *op)
{
    ak_op_class op_class = op->def->op_class;
    if (ak_op_folds(op))
        return AK_SIDE_CONSTANT;
    bool only_moves =
        op_class == AK_CLASS_VIEW || op_class == AK_CLASS_MOVE || op_class == AK_CLASS_READ_STATE ||
        op_class == AK_CLASS_WRITE_STATE ||
        ak_op_among(op, "cast identity pad concat split stack tensor_buffer_to_tensor "
                        "tensor_to_tensor_buffer");
    return only_moves ? AK_SIDE_EITHER : AK_SIDE_ENGINE;
}

typedef struct flop_count {
    double total;
    ak_arena scratch;
} flop_count;

static anekit_status add_flops(void *context, const ak_op *op)
{
    flop_count *count = context;
    if (natural_side(op) != AK_SIDE_ENGINE || op->result_count == 0 || op->block_count > 0)
        return ANEKIT_OK;
    double flops = (double)ak_count(&op->results[0]->tensor);
    if (op->def->flops && !op->is_dynamic) {
        ak_call call;
        ak_arena_reset(&count->scratch);
        AK_TRY(ak_op_call(op, &count->scratch, &call, NULL));
        flops = op->def->flops(&call);
    }
    count->total += AK_MAX(flops, 0);
    return ANEKIT_OK;
}

static anekit_status seat_ops(ak_schedule *schedule, anekit_diags *diags)
{
    flop_count count = {0};
    anekit_status status = ANEKIT_OK;
    for (size_t i = 0; i < schedule->op_count && status == ANEKIT_OK; i++) {
        const ak_op *op = schedule->order[i] = schedule->func->body->ops[i];
        count.total = 0;
        status = add_flops(&count, op);
        for (size_t j = 0; j < op->block_count && status == ANEKIT_OK; j++)
            status = ak_block_walk(op->blocks[j], add_flops, &count);
        schedule->seats[op->id] = (ak_seat){natural_side(op), .flops = count.total};
    }
    ak_arena_free(&count.scratch);
    return status == ANEKIT_OK ? status : ak_fail_memory(diags);
}

/* Lists and sizes that depend on data cannot pass through a port. So the ops that they link share
 * a piece, with every op on a path from one of those to another. */

static bool is_confined(const ak_schedule *schedule, const ak_value *value)
{
    const ak_tensor *tensor = &value->tensor;
    return computing_seat(schedule, value) &&
           (tensor->kind == AK_KIND_LIST || tensor->type.dtype == ANEKIT_STRING ||
            !ak_type_is_static(&tensor->type));
}

enum {
    SEED = 1,    /* touches a confined value, or a state, whose accesses keep their order */
    FOLLOWS = 2, /* is a seed, or depends on one */
    LEADS = 4,   /* is a seed, or one depends on it */
};

typedef struct span_visit {
    const ak_schedule *schedule;
    uint8_t *marks; /* by op id; 0 outside the span */
    uint8_t found;
} span_visit;

static void inherit_marks(void *context, const ak_value *value)
{
    span_visit *span = context;
    if (is_confined(span->schedule, value) || is_state(value))
        span->found |= SEED | FOLLOWS | LEADS;
    else if (computing_seat(span->schedule, value))
        span->found |= span->marks[value->op->id] & FOLLOWS;
}

static void mark_leader(void *context, const ak_value *value)
{
    span_visit *span = context;
    if (computing_seat(span->schedule, value) && span->marks[value->op->id])
        span->marks[value->op->id] |= LEADS;
}

/* Orders the span as the ops that the group waits for, the group, and those that wait for it. */
static void gather_group(ak_schedule *schedule, uint8_t *marks, size_t begin, size_t end)
{
    ak_op *const *ops = schedule->func->body->ops;
    span_visit span = {schedule, marks};
    for (size_t i = begin; i < end; i++) {
        span.found = 0;
        ak_op_each_use(ops[i], inherit_marks, &span);
        for (size_t j = 0; j < ops[i]->result_count; j++)
            inherit_marks(&span, ops[i]->results[j]);
        marks[ops[i]->id] = span.found;
    }
    for (size_t i = end; i-- > begin;)
        if (marks[ops[i]->id] & LEADS)
            ak_op_each_use(ops[i], mark_leader, &span);
    static const uint8_t turns[] = {0, FOLLOWS | LEADS, FOLLOWS};
    for (size_t turn = 0, next = begin, members = 0; turn < AK_COUNT(turns); turn++) {
        for (size_t i = begin; i < end; i++) {
            if ((marks[ops[i]->id] & (FOLLOWS | LEADS)) != turns[turn])
                continue;
            schedule->order[next++] = ops[i];
            if (turn != 1)
                continue;
            schedule->seats[ops[i]->id].joins_previous = members++ > 0;
            if (ak_op_is(ops[i], "classify"))
                ak_schedule_to_cpu(schedule, ops[i], AK_RULE_OP_UNSUPPORTED,
                                   "a port of the engine cannot hold a label");
            else
                ak_schedule_to_cpu(schedule, ops[i], AK_RULE_STATIC_SHAPE,
                                   "it works with a list, or with a size that depends on data");
        }
    }
    for (size_t i = begin; i < end; i++)
        marks[ops[i]->id] = 0;
}

static void note_last_use(void *context, const ak_value *value)
{
    const visit *use = context;
    if (value->block)
        use->schedule->bounds[value->id] = use->bound;
}

static void gather_groups(ak_schedule *schedule, uint8_t *marks)
{
    ak_op *const *ops = schedule->func->body->ops;
    for (size_t i = 0; i < schedule->op_count; i++)
        ak_op_each_use(ops[i], note_last_use, &(visit){schedule, .bound = i});
    for (size_t i = 0, begin = 0, end = 0; i < schedule->op_count; i++) {
        begin = i < end ? begin : i;
        for (size_t j = 0; j < ops[i]->result_count; j++)
            if (is_confined(schedule, ops[i]->results[j]))
                end = AK_MAX(end, AK_MAX(schedule->bounds[ops[i]->results[j]->id], i) + 1);
        if (i + 1 == end)
            gather_group(schedule, marks, begin, end);
    }
}

anekit_status ak_schedule_init(ak_schedule *schedule, const ak_func *func, uint32_t unportable,
                               ak_arena *arena, anekit_diags *diags)
{
    *schedule = (ak_schedule){func, .op_count = func->body->op_count, .unportable = unportable};
    schedule->order = AK_NEW(arena, const ak_op *, schedule->op_count + 1);
    schedule->seats = AK_NEW(arena, ak_seat, func->info.op_count + 1);
    schedule->bounds = AK_NEW(arena, size_t, func->value_count + 1);
    schedule->write_bounds = AK_NEW(arena, size_t, func->value_count + 1);
    uint8_t *marks = AK_NEW(arena, uint8_t, func->info.op_count + 1);
    if (!schedule->order || !schedule->seats || !schedule->bounds || !schedule->write_bounds ||
        !marks)
        return ak_fail_memory(diags);
    AK_TRY(seat_ops(schedule, diags));
    gather_groups(schedule, marks);
    return ANEKIT_OK;
}

static bool is_unportable(const ak_schedule *schedule, const ak_value *value)
{
    return (AK_DTYPE(value->tensor.type.dtype) & schedule->unportable) != 0;
}

static void follow_operand(void *context, const ak_value *value)
{
    const visit *use = context;
    const ak_seat *maker = ak_schedule_maker(use->schedule, value);
    if (!maker || !maker->reason)
        return;
    if (maker->side == AK_SIDE_CONSTANT)
        ak_schedule_to_cpu(use->schedule, use->op, maker->rule, maker->reason);
    else if (is_unportable(use->schedule, value) && !ak_op_folds(use->op))
        ak_schedule_to_cpu(use->schedule, use->op, AK_RULE_NONE,
                           "it reads a type from the CPU that the engine's ports do not take");
}

static void pull_operand(void *context, const ak_value *value)
{
    const visit *use = context;
    if (computing_seat(use->schedule, value) && is_unportable(use->schedule, value) &&
        !ak_op_among(value->op, "reduce_argmax reduce_argmin topk argsort"))
        ak_schedule_to_cpu(use->schedule, value->op, AK_RULE_NONE,
                           "it stays with the op on the CPU that it feeds");
}

static void spread_forwards(ak_schedule *schedule)
{
    for (size_t i = 0; i < schedule->op_count; i++)
        ak_op_each_use(schedule->order[i], follow_operand, &(visit){schedule, schedule->order[i]});
}

static void spread_backwards(ak_schedule *schedule)
{
    for (size_t i = schedule->op_count; i-- > 0;)
        if (seat_at(schedule, i)->side == AK_SIDE_CPU)
            ak_op_each_use(schedule->order[i], pull_operand, &(visit){schedule});
}

/* For a state, `bounds` holds the piece of its latest access and `write_bounds` that of a write. */
static void raise_bound(void *context, const ak_value *value)
{
    visit *use = context;
    const ak_schedule *schedule = use->schedule;
    const ak_seat *maker = computing_seat(schedule, value);
    size_t bound = maker ? maker->piece : 0;
    if (is_state(value))
        bound = (ak_op_has_effects(use->op) ? schedule->bounds : schedule->write_bounds)[value->id];
    use->bound = AK_MAX(use->bound, bound);
    use->found |= maker && maker->is_anchored;
}

static void note_state_access(void *context, const ak_value *value)
{
    const visit *use = context;
    if (!is_state(value))
        return;
    use->schedule->bounds[value->id] = AK_MAX(use->schedule->bounds[value->id], use->bound);
    if (ak_op_has_effects(use->op))
        use->schedule->write_bounds[value->id] = use->bound;
}

/* Each op goes to the first piece that can have it, which for a given start gives the fewest. */
static size_t place_early(ak_schedule *schedule, bool starts_on_engine)
{
    memset(schedule->bounds, 0, schedule->func->value_count * sizeof(size_t));
    memset(schedule->write_bounds, 0, schedule->func->value_count * sizeof(size_t));
    schedule->starts_on_engine = starts_on_engine;
    schedule->piece_count = schedule->needs_cpu_piece && starts_on_engine ? 2 : 1;
    for (size_t begin = 0, end = 0; begin < schedule->op_count; begin = end) {
        ak_side side = seat_at(schedule, begin)->side;
        visit use = {schedule};
        do {
            seat_at(schedule, end)->piece = 0;
            use.op = schedule->order[end++];
            ak_op_each_use(use.op, raise_bound, &use);
        } while (end < schedule->op_count && seat_at(schedule, end)->joins_previous);
        if (side == AK_SIDE_CONSTANT)
            continue;
        use.bound += side != AK_SIDE_EITHER &&
                     ak_schedule_is_engine(schedule, use.bound) != (side == AK_SIDE_ENGINE);
        for (size_t i = begin; i < end; i++) {
            seat_at(schedule, i)->piece = use.bound;
            seat_at(schedule, i)->is_anchored = use.found || side != AK_SIDE_EITHER;
            use.op = schedule->order[i];
            ak_op_each_use(use.op, note_state_access, &use);
        }
        schedule->piece_count = AK_MAX(schedule->piece_count, use.bound + 1);
    }
    return schedule->piece_count;
}

/* `bounds` holds the first piece that reads a value, or that next writes a state. */
static void note_reader(void *context, const ak_value *value)
{
    const visit *use = context;
    if (value->block && (!is_state(value) || ak_op_has_effects(use->op)))
        use->schedule->bounds[value->id] = AK_MIN(use->schedule->bounds[value->id], use->bound);
}

static void stay_before_write(void *context, const ak_value *value)
{
    visit *use = context;
    if (is_state(value))
        use->bound = AK_MIN(use->bound, use->schedule->bounds[value->id]);
}

static bool may_wait(const ak_schedule *schedule, size_t position)
{
    const ak_op *op = schedule->order[position];
    const ak_seat *seat = seat_at(schedule, position);
    if (ak_op_has_effects(op) || op->result_count == 0 || seat->joins_previous ||
        (position + 1 < schedule->op_count && seat_at(schedule, position + 1)->joins_previous))
        return false;
    return seat->side == AK_SIDE_CPU ? !ak_value_is_float(op->results[0]) : !seat->is_anchored;
}

/* Casts and reshapes of the inputs, and index arithmetic, move to the piece that reads them. */
static void place_late(ak_schedule *schedule)
{
    memset(schedule->bounds, 0xff, schedule->func->value_count * sizeof(size_t));
    for (size_t i = schedule->op_count; i-- > 0;) {
        const ak_op *op = schedule->order[i];
        ak_seat *seat = seat_at(schedule, i);
        if (seat->side == AK_SIDE_CONSTANT)
            continue;
        visit use = {schedule, op, SIZE_MAX};
        for (size_t j = 0; j < op->result_count; j++)
            use.bound = AK_MIN(use.bound, schedule->bounds[op->results[j]->id]);
        if (use.bound != SIZE_MAX && may_wait(schedule, i)) {
            ak_op_each_use(op, stay_before_write, &use);
            seat->piece = use.bound -
                          (seat->side == AK_SIDE_CPU && ak_schedule_is_engine(schedule, use.bound));
        }
        use.bound = seat->piece;
        ak_op_each_use(op, note_reader, &use);
    }
}

static void place(ak_schedule *schedule)
{
    bool has_cpu_work = schedule->needs_cpu_piece;
    for (size_t i = 0; i < schedule->op_count; i++)
        has_cpu_work |= seat_at(schedule, i)->side == AK_SIDE_CPU;
    size_t from_engine = place_early(schedule, true);
    if (has_cpu_work && place_early(schedule, false) > from_engine)
        place_early(schedule, true);
    place_late(schedule);
}

typedef struct piece_size {
    size_t piece;
    size_t flops;
} piece_size;

static bool is_among(const piece_size *pieces, size_t piece)
{
    for (size_t i = 0; i < AK_MAX_ENGINE_PIECES; i++)
        if (pieces[i].piece == piece)
            return true;
    return false;
}

static void keep_largest_pieces(ak_schedule *schedule)
{
    /* Each of the engine's pieces makes a value, so there is room for one total per piece. */
    size_t *flops = memset(schedule->bounds, 0, (schedule->func->value_count + 1) * sizeof(size_t));
    for (size_t i = 0; i < schedule->op_count; i++)
        if (seat_at(schedule, i)->side == AK_SIDE_ENGINE)
            flops[seat_at(schedule, i)->piece / 2] +=
                (size_t)AK_MIN(seat_at(schedule, i)->flops, 0x1p48) + 1;
    piece_size kept[AK_MAX_ENGINE_PIECES] = {0};
    for (size_t piece = !schedule->starts_on_engine; piece < schedule->piece_count; piece += 2) {
        piece_size *least = kept;
        for (size_t i = 1; i < AK_COUNT(kept); i++)
            least = kept[i].flops < least->flops ? &kept[i] : least;
        if (flops[piece / 2] > least->flops)
            *least = (piece_size){piece, flops[piece / 2]};
    }
    for (size_t i = 0; i < schedule->op_count; i++)
        if (seat_at(schedule, i)->side == AK_SIDE_ENGINE &&
            !is_among(kept, seat_at(schedule, i)->piece))
            ak_schedule_to_cpu(
                schedule, schedule->order[i], AK_RULE_PROGRAM_COUNT,
                "the engine holds only so many programs, and larger pieces came first");
}

void ak_schedule_solve(ak_schedule *schedule)
{
    spread_forwards(schedule);
    spread_backwards(schedule);
    spread_forwards(schedule);
    place(schedule);
    if ((schedule->piece_count + schedule->starts_on_engine) / 2 > AK_MAX_ENGINE_PIECES) {
        keep_largest_pieces(schedule);
        place(schedule);
    }
}
