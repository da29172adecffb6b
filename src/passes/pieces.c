#include "passes/pieces.h"

#include "ir/rewrite.h"

typedef struct cutter {
    const ak_schedule *schedule;
    ak_partition *partition;
    size_t piece;
    /* By value id. */
    size_t *wire_after; /* its wire's index plus 1, or 0 while it needs none */
    size_t *read_by;    /* the latest piece that reads it, plus 1 */
    bool out_of_memory;
    ak_arena scratch;
} cutter;

static bool add_port_wires(const ak_func *func, ak_partition *partition)
{
    partition->wires = NULL;
    partition->wire_count = 0;
    const anekit_function_info *info = &func->info;
    for (size_t i = 0; i < info->input_count + info->output_count; i++) {
        const anekit_port *port =
            i < info->input_count ? info->inputs[i] : info->outputs[i - info->input_count];
        if (!AK_PUSH(&partition->arena, partition->wires, partition->wire_count, port->type))
            return false;
    }
    return true;
}

/* An output that no piece computes: an input or a constant. */
static bool is_loose(const ak_schedule *schedule, const ak_value *output)
{
    const ak_seat *maker = ak_schedule_maker(schedule, output);
    return !maker || maker->side == AK_SIDE_CONSTANT;
}

static size_t piece_for_loose_outputs(const ak_schedule *schedule)
{
    size_t last = schedule->piece_count - 1;
    return last - (last > 0 && ak_schedule_is_engine(schedule, last));
}

/* Its result is known, so the piece need not be given the operand. */
static bool is_known_shape(const ak_op *op)
{
    return op->def->op_class == AK_CLASS_TYPE_ONLY && op->result_count == 1 &&
           op->results[0]->tensor.data;
}

static void add_wire_if_crossing(void *context, const ak_value *value)
{
    cutter *cut = context;
    ak_partition *partition = cut->partition;
    if (is_loose(cut->schedule, value) || cut->wire_after[value->id] ||
        ak_schedule_maker(cut->schedule, value)->piece == cut->piece)
        return;
    cut->out_of_memory |=
        !AK_PUSH(&partition->arena, partition->wires, partition->wire_count, value->tensor.type);
    cut->wire_after[value->id] = partition->wire_count;
}

static void find_wires(cutter *cut)
{
    const ak_schedule *schedule = cut->schedule;
    const ak_func *func = schedule->func;
    for (size_t i = 0; i < func->info.input_count; i++)
        cut->wire_after[func->body->params[i]->id] = i + 1;
    for (size_t i = 0; i < func->info.output_count; i++)
        if (!is_loose(schedule, func->outputs[i]))
            cut->wire_after[func->outputs[i]->id] = func->info.input_count + i + 1;
    for (size_t i = 0; i < schedule->op_count; i++) {
        const ak_seat *seat = &schedule->seats[schedule->order[i]->id];
        cut->piece = seat->piece;
        if (seat->side != AK_SIDE_CONSTANT)
            ak_op_each_use(schedule->order[i], add_wire_if_crossing, cut);
    }
}

static void mark_read(void *context, const ak_value *value)
{
    cutter *cut = context;
    if (value->block)
        cut->read_by[value->id] = cut->piece + 1;
}

static bool is_read(const cutter *cut, const ak_value *value)
{
    return cut->read_by[value->id] == cut->piece + 1;
}

static bool is_in_piece(const cutter *cut, const ak_op *op)
{
    const ak_seat *seat = &cut->schedule->seats[op->id];
    if (seat->side != AK_SIDE_CONSTANT)
        return seat->piece == cut->piece;
    for (size_t i = 0; i < op->result_count; i++)
        if (is_read(cut, op->results[i]))
            return true;
    return false;
}

#define PUSH(cut, items, count, item)                                                              \
    ((cut)->out_of_memory |= !AK_PUSH(&(cut)->scratch, items, count, item))

/* A block that borrows the function's own values and ops. */
static ak_block outline_piece(cutter *cut, bool takes_loose)
{
    const ak_schedule *schedule = cut->schedule;
    const ak_func *func = schedule->func;
    ak_block body = {0};
    for (size_t i = 0; takes_loose && i < func->info.output_count; i++) {
        if (is_loose(schedule, func->outputs[i])) {
            mark_read(cut, func->outputs[i]);
            PUSH(cut, body.results, body.result_count, func->outputs[i]);
        }
    }
    for (size_t i = schedule->op_count; i-- > 0;)
        if (is_in_piece(cut, schedule->order[i]) && !is_known_shape(schedule->order[i]))
            ak_op_each_use(schedule->order[i], mark_read, cut);
    for (size_t i = 0; i < func->info.input_count; i++)
        if (is_read(cut, func->body->params[i]))
            PUSH(cut, body.params, body.param_count, func->body->params[i]);
    for (size_t i = 0; i < schedule->op_count; i++) {
        ak_op *op = (ak_op *)schedule->order[i];
        bool is_inside = is_in_piece(cut, op);
        if (is_inside)
            PUSH(cut, body.ops, body.op_count, op);
        for (size_t j = 0; j < op->result_count; j++) {
            ak_value *result = op->results[j];
            if (cut->wire_after[result->id] && is_inside)
                PUSH(cut, body.results, body.result_count, result);
            else if (cut->wire_after[result->id] && is_read(cut, result))
                PUSH(cut, body.params, body.param_count, result);
        }
    }
    return body;
}

static void copy_op(ak_rewriter *rewriter, const ak_op *op)
{
    if (!is_known_shape(op)) {
        ak_rewrite_copy(rewriter, op);
        return;
    }
    const ak_tensor *shape = &op->results[0]->tensor;
    ak_value *literal = ak_builder_literal(rewriter->builder, &shape->type, shape->data, NULL);
    ak_rewrite_map(rewriter, op->results[0], ak_builder_const(rewriter->builder, NULL, literal));
}

static anekit_status build_piece(cutter *cut, ak_piece *piece, anekit_diags *diags)
{
    static const ak_pass pass = {.op = copy_op};
    const ak_func *func = cut->schedule->func;
    bool takes_loose = cut->piece == piece_for_loose_outputs(cut->schedule);
    ak_block body = outline_piece(cut, takes_loose);
    size_t *wires =
        AK_NEW(&cut->partition->arena, size_t, body.param_count + body.result_count + 1);
    if (!wires || cut->out_of_memory)
        return ak_fail_memory(diags);
    *piece = (ak_piece){ak_schedule_is_engine(cut->schedule, cut->piece), NULL, wires,
                        body.param_count, body.result_count};
    for (size_t i = 0; i < body.param_count; i++)
        *wires++ = cut->wire_after[body.params[i]->id] - 1;
    for (size_t i = 0; takes_loose && i < func->info.output_count; i++)
        if (is_loose(cut->schedule, func->outputs[i]))
            *wires++ = func->info.input_count + i;
    for (size_t i = 0; i < body.result_count; i++)
        if (!is_loose(cut->schedule, body.results[i]))
            *wires++ = cut->wire_after[body.results[i]->id] - 1;

    ak_func outline = {
        {func->info.name}, func->opset,           &body, .value_count = func->value_count,
        .loc = func->loc,  .module = func->module};
    return ak_rewrite_func(&outline, &pass, NULL, &piece->module, diags);
}

static bool start_over(const ak_func *func, ak_partition *partition, size_t piece_count)
{
    ak_pieces_release(partition);
    partition->pieces = AK_NEW(&partition->arena, ak_piece, piece_count);
    partition->piece_count = partition->pieces ? piece_count : 0;
    return partition->pieces && add_port_wires(func, partition);
}

anekit_status ak_pieces_build(const ak_schedule *schedule, ak_partition *partition,
                              anekit_diags *diags)
{
    cutter cut = {schedule, partition};
    cut.wire_after = AK_NEW(&cut.scratch, size_t, schedule->func->value_count + 1);
    cut.read_by = AK_NEW(&cut.scratch, size_t, schedule->func->value_count + 1);
    anekit_status status = ANEKIT_OK;
    if (cut.wire_after && cut.read_by &&
        start_over(schedule->func, partition, schedule->piece_count))
        find_wires(&cut);
    else
        status = ak_fail_memory(diags);
    for (cut.piece = 0; cut.piece < schedule->piece_count && status == ANEKIT_OK; cut.piece++)
        status = build_piece(&cut, &partition->pieces[cut.piece], diags);
    ak_arena_free(&cut.scratch);
    return status;
}

anekit_status ak_pieces_build_whole(const ak_func *func, ak_partition *partition,
                                    anekit_diags *diags)
{
    size_t count = func->info.input_count + func->info.output_count;
    size_t *wires = AK_NEW(&partition->arena, size_t, count + 1);
    if (!wires || !start_over(func, partition, 1))
        return ak_fail_memory(diags);
    for (size_t i = 0; i < count; i++)
        wires[i] = i;
    ak_piece *piece = partition->pieces;
    *piece = (ak_piece){true, NULL, wires, func->info.input_count, func->info.output_count};
    if (func->module->func_count > 1)
        return ak_rewrite_func(func, &(ak_pass){0}, NULL, &piece->module, diags);
    piece->module = ak_module_retain(func->module);
    return ANEKIT_OK;
}

void ak_pieces_release(ak_partition *partition)
{
    for (size_t i = 0; i < partition->piece_count; i++)
        anekit_module_destroy(partition->pieces[i].module);
    partition->piece_count = 0;
}
