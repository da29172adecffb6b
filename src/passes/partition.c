/* Only the checker knows what a chip takes, and a cut makes ports that it may refuse in turn. So
 * the pieces are built and checked, the ops at fault go to the CPU, and that is repeated. */
#include "base/map.h"
#include "chip/check.h"
#include "passes/passes.h"
#include "passes/pieces.h"

enum {
    /* Two or three are usual. After these a piece at fault goes whole, and after twice as many, all
     * of them do. */
    CAREFUL_ROUNDS = 8
};

typedef struct partitioner {
    const ak_partition_options *options;
    ak_partition *partition;
    ak_schedule schedule;
    ak_map makers; /* from a value's name to the op of the body that makes it, or holds it */
    const ak_op *holder;
    size_t round;
    bool has_changed;
    anekit_diags *diags;
} partitioner;

static anekit_status note_maker(void *context, const ak_op *op)
{
    partitioner *p = context;
    for (size_t i = 0; i < op->result_count; i++)
        if (!ak_map_put_name(&p->makers, op->results[i]->name, (void *)p->holder))
            return ak_fail_memory(p->diags);
    return ANEKIT_OK;
}

static void find_state(void *context, const ak_value *value)
{
    *(bool *)context |= value->tensor.kind == AK_KIND_STATE;
}

/* Lowering their ports would fail before the checker could speak. */
static void move_blocks_with_states(ak_schedule *schedule)
{
    for (size_t i = 0; i < schedule->op_count; i++) {
        bool has_state = false;
        ak_op_each_use(schedule->order[i], find_state, &has_state);
        if (has_state && schedule->order[i]->block_count > 0)
            ak_schedule_to_cpu(schedule, schedule->order[i], AK_RULE_STATE_OPS,
                               "a state that is used inside a block cannot become a port");
    }
}

static anekit_status list_makers(partitioner *p)
{
    for (size_t i = 0; i < p->schedule.op_count; i++) {
        p->holder = p->schedule.order[i];
        AK_TRY(note_maker(p, p->holder));
        for (size_t j = 0; j < p->holder->block_count; j++)
            AK_TRY(ak_block_walk(p->holder->blocks[j], note_maker, p));
    }
    return ANEKIT_OK;
}

/* The verdict on one piece. */
typedef struct trial {
    partitioner *p;
    size_t piece;
    ak_map bad_inputs; /* from a name to its finding */
    const ak_finding *first, *state_refusal, *input_refusal;
    bool has_moved, out_of_memory;
} trial;

static void move(trial *t, const ak_op *op, const ak_finding *finding)
{
    const ak_seat *seat = op ? &t->p->schedule.seats[op->id] : NULL;
    if (!seat || seat->reason || (seat->side != AK_SIDE_CONSTANT && seat->piece != t->piece))
        return;
    const char *reason = ak_arena_strdup(&t->p->partition->arena, finding->message);
    t->out_of_memory |= !reason;
    t->has_moved |= reason && ak_schedule_to_cpu(&t->p->schedule, op, finding->rule, reason);
}

static void note_refusal(trial *t, const ak_finding *finding)
{
    const ak_op *op = finding->op ? finding->op : finding->value ? finding->value->op : NULL;
    t->first = t->first ? t->first : finding;
    if (finding->rule == AK_RULE_STATE_OPS)
        t->state_refusal = finding;
    else if (!op && finding->value && finding->value->name)
        t->out_of_memory |= !ak_map_put_name(&t->bad_inputs, finding->value->name, (void *)finding);
    for (size_t i = 0; op && finding != t->state_refusal && i < op->result_count; i++)
        move(t, ak_map_get_name(&t->p->makers, op->results[i]->name), finding);
}

static void find_bad_input(void *context, const ak_value *value)
{
    trial *t = context;
    if (!t->input_refusal && value->tensor.kind == AK_KIND_STATE && !t->p->options->lowers_ports)
        t->input_refusal = t->state_refusal;
    if (!t->input_refusal && value->name)
        t->input_refusal = ak_map_get_name(&t->bad_inputs, value->name);
}

static void move_refused_ops(trial *t, const ak_findings *findings)
{
    ak_schedule *schedule = &t->p->schedule;
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].refused)
            note_refusal(t, &findings->items[i]);
    for (size_t i = 0; t->first && i < schedule->op_count; i++) {
        t->input_refusal = NULL;
        ak_op_each_use(schedule->order[i], find_bad_input, t);
        if (t->input_refusal && !ak_op_folds(schedule->order[i]))
            move(t, schedule->order[i], t->input_refusal);
    }
    /* No op is at fault where an input or a constant is returned. */
    if (t->first && !t->has_moved && schedule->piece_count == 1 && !schedule->needs_cpu_piece) {
        schedule->needs_cpu_piece = true;
    } else if (t->first && (!t->has_moved || t->p->round >= CAREFUL_ROUNDS)) {
        for (size_t i = 0; i < schedule->op_count; i++)
            if (!ak_op_folds(schedule->order[i]))
                move(t, schedule->order[i], t->first);
    }
    t->p->has_changed |= t->first != NULL;
}

static anekit_status check_piece(partitioner *p, size_t index, ak_route route)
{
    const ak_func *func = p->partition->pieces[index].module->funcs[0];
    trial t = {p, index};
    ak_findings findings;
    anekit_status status =
        ak_check(func, NULL, (ak_target){p->options->target.chip, route}, &findings, p->diags);
    if (status == ANEKIT_OK)
        move_refused_ops(&t, &findings);
    ak_map_free(&t.bad_inputs);
    ak_findings_free(&findings);
    return t.out_of_memory ? ak_fail_memory(p->diags) : status;
}

static anekit_status lower_ports(const partitioner *p, ak_piece *piece)
{
    if (!p->options->lowers_ports)
        return ANEKIT_OK;
    ak_module *lowered;
    AK_TRY(ak_legalize_ports(piece->module->funcs[0], &(ak_legalize_options){p->options->target},
                             &lowered, &piece->map, p->diags));
    anekit_module_destroy(piece->module);
    piece->module = lowered;
    return ANEKIT_OK;
}

static anekit_status try_pieces(partitioner *p)
{
    ak_schedule *schedule = &p->schedule;
    for (size_t i = 0; p->round == (size_t)2 * CAREFUL_ROUNDS && i < schedule->op_count; i++) {
        schedule->needs_cpu_piece = true;
        ak_schedule_to_cpu(schedule, schedule->order[i], AK_RULE_NONE,
                           "no cut was found that the engine takes");
    }
    ak_schedule_solve(schedule);
    AK_TRY(ak_pieces_build(schedule, p->partition, p->diags));
    p->has_changed = false;
    for (size_t i = 0; i < p->partition->piece_count; i++) {
        if (!p->partition->pieces[i].is_on_engine)
            continue;
        AK_TRY(lower_ports(p, &p->partition->pieces[i]));
        AK_TRY(check_piece(p, i, p->options->target.route));
        if (p->options->has_second_route)
            AK_TRY(check_piece(p, i, p->options->second_route));
    }
    return ANEKIT_OK;
}

static anekit_status describe(partitioner *p)
{
    ak_partition *partition = p->partition;
    anekit_placement *placement = &partition->placement;
    for (size_t i = 0; i < partition->piece_count; i++)
        ++*(partition->pieces[i].is_on_engine ? &placement->engine_pieces : &placement->cpu_pieces);
    const ak_block *body = p->schedule.func->body;
    size_t room = placement->cpu_pieces ? body->op_count + 1 : 1;
    const anekit_fallback **fallbacks = AK_NEW(&partition->arena, const anekit_fallback *, room);
    partition->fallback_ops = AK_NEW(&partition->arena, const ak_op *, room);
    if (!fallbacks || !partition->fallback_ops)
        return ak_fail_memory(p->diags);
    placement->fallbacks = fallbacks;
    for (size_t i = 0; i < body->op_count; i++) {
        const ak_op *op = body->ops[i];
        const ak_seat *seat = &p->schedule.seats[op->id];
        if (seat->side == AK_SIDE_CONSTANT || partition->pieces[seat->piece].is_on_engine) {
            placement->engine_flops += seat->flops;
            continue;
        }
        placement->cpu_flops += seat->flops;
        anekit_fallback fallback = {
            ak_op_label(op), op->def->name, seat->rule ? ak_rule_get(seat->rule)->id : NULL,
            seat->reason ? seat->reason : "it only moves or converts data for its neighbours",
            op->loc.line};
        partition->fallback_ops[placement->fallback_count] = op;
        fallbacks[placement->fallback_count] =
            ak_arena_copy(&partition->arena, &fallback, sizeof fallback);
        if (!fallbacks[placement->fallback_count++])
            return ak_fail_memory(p->diags);
    }
    return ANEKIT_OK;
}

static uint32_t unportable_dtypes(const ak_partition_options *options)
{
    uint32_t dtypes = AK_INT32 | AK_SHORTS;
    ak_target target = options->target;
    target.route = options->has_second_route ? options->second_route : target.route;
    if (options->lowers_ports || target.route == AK_ROUTE_COREML)
        return dtypes;
    return dtypes | AK_BOOL |
           (ak_rule_applies(AK_RULE_FP32_IO, target) ? AK_DTYPE(ANEKIT_FP32) : 0);
}

static anekit_status partition(partitioner *p, const ak_func *func, ak_arena *scratch)
{
    AK_TRY(ak_schedule_init(&p->schedule, func, unportable_dtypes(p->options), scratch, p->diags));
    if (!p->options->falls_back) {
        AK_TRY(ak_pieces_build_whole(func, p->partition, p->diags));
        AK_TRY(lower_ports(p, p->partition->pieces));
        return describe(p);
    }
    AK_TRY(list_makers(p));
    move_blocks_with_states(&p->schedule);
    do {
        AK_TRY(try_pieces(p));
        p->round++;
    } while (p->has_changed);
    return describe(p);
}

anekit_status ak_partition_func(const ak_func *func, const ak_partition_options *options,
                                ak_partition *out, anekit_diags *diags)
{
    *out = (ak_partition){0};
    /* The checker passes over dead ops, so none may hold a piece together. */
    if (options->falls_back) {
        AK_TRY(ak_prune(func, &out->source, diags));
        func = out->source->funcs[0];
    }
    partitioner p = {options, out, .diags = diags};
    ak_arena scratch = {0};
    anekit_status status = partition(&p, func, &scratch);
    ak_map_free(&p.makers);
    ak_arena_free(&scratch);
    return status;
}

void ak_partition_free(ak_partition *partition)
{
    ak_pieces_release(partition);
    anekit_module_destroy(partition->source);
    ak_arena_free(&partition->arena);
    *partition = (ak_partition){0};
}
