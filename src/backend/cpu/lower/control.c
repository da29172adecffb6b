/* States, and the ops with blocks, which become jumps in the one list of steps. */
#include "backend/cpu/lower/lower.h"

void ak_lower_read_state(ak_compiler *c)
{
    ak_cpu_view state = ak_argument(c, 0);
    ak_yield(c, &state);
}

void ak_lower_write_state(ak_compiler *c)
{
    ak_cpu_view state = ak_argument(c, 0);
    ak_cpu_view data = ak_argument(c, 1);
    if (!ak_view_equal(&state, &data)) {
        if (data.buffer == state.buffer)
            data = ak_duplicate(c, &data, data.type.dtype, NULL);
        ak_detach_viewers(c, state.buffer, c->op->id + 1);
        ak_emit_copy(c, &state, &data);
    }
    if (c->op->result_count)
        ak_yield(c, &state);
}

typedef struct jump {
    ak_ref unless; /* a bool; without one the jump is always taken */
    size_t target;
    size_t *turns; /* of the loop that the jump leaves */
    const ak_op *op;
} jump;

static anekit_status run_jump(void *data, ak_run *run)
{
    const jump *step = data;
    const unsigned char *stays = ak_at(step->unless);
    if (!stays || !*stays)
        run->next_step = step->target;
    else if (step->turns && ++*step->turns > AK_MAX_LOOP_TURNS)
        return ak_fail(run->diags, ANEKIT_ERROR_RUN, "run-failed", &step->op->loc,
                       "while_loop '%s' has not ended after %d turns", ak_op_label(step->op),
                       AK_MAX_LOOP_TURNS);
    return ANEKIT_OK;
}

static jump *emit_jump(ak_compiler *c, const ak_value *unless)
{
    jump step = {.op = c->op};
    if (unless) {
        ak_cpu_view view = ak_view_get(c, unless);
        step.unless = ak_reads(c, &view);
    }
    return AK_EMIT(c, "jump", run_jump, step);
}

static void land(ak_compiler *c, jump *from)
{
    if (from)
        from->target = c->step_count;
    c->barrier = c->step_count;
}

/* A buffer for each result of the op. */
static ak_cpu_view *new_results(ak_compiler *c)
{
    ak_cpu_view *views = AK_NEW(&c->arena, ak_cpu_view, c->op->result_count + 1);
    if (!ak_compiler_check(c, views != NULL))
        return NULL;
    for (size_t i = 0; i < c->op->result_count; i++) {
        anekit_type type = ak_working_type(&c->op->results[i]->tensor.type);
        views[i] = ak_new_view(c, &type, NULL);
    }
    return views;
}

static void assign(ak_compiler *c, const ak_cpu_view *to, ak_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ak_cpu_view from = ak_view_get(c, values[i]);
        ak_emit_copy(c, &to[i], &from);
    }
}

static void bind_all(ak_compiler *c, const ak_block *block, ak_value *const *values,
                     const ak_cpu_view *views, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        views[i].buffer->block = block;
        views[i].buffer->last_op = 0;
        ak_bind(c, values[i], &views[i]);
    }
}

void ak_lower_cond(ak_compiler *c)
{
    const ak_op *op = c->op;
    const ak_cpu_view *results = new_results(c);
    if (!results)
        return;
    jump *to_else = emit_jump(c, op->args[0].values[0]);
    ak_lower_block(c, op->blocks[0]);
    assign(c, results, op->blocks[0]->results, op->result_count);
    jump *to_end = emit_jump(c, NULL);
    land(c, to_else);
    ak_lower_block(c, op->blocks[1]);
    assign(c, results, op->blocks[1]->results, op->result_count);
    land(c, to_end);
    c->block = op->block;
    bind_all(c, op->block, op->results, results, op->result_count);
}

static anekit_status run_loop_start(void *data, ak_run *run)
{
    (void)run;
    **(size_t **)data = 0;
    return ANEKIT_OK;
}

/* The variables all change at once, so a result that looks at one is copied aside first. */
static void carry(ak_compiler *c, const ak_cpu_view *variables, const ak_block *body)
{
    ak_cpu_view *next = AK_NEW(&c->arena, ak_cpu_view, body->result_count + 1);
    if (!ak_compiler_check(c, next != NULL))
        return;
    for (size_t i = 0; i < body->result_count; i++) {
        next[i] = ak_view_get(c, body->results[i]);
        if (next[i].buffer->carried_by == body && !ak_view_equal(&next[i], &variables[i]))
            next[i] = ak_duplicate(c, &next[i], next[i].type.dtype, NULL);
    }
    for (size_t i = 0; i < body->result_count; i++)
        ak_emit_copy(c, &variables[i], &next[i]);
}

void ak_lower_loop(ak_compiler *c)
{
    const ak_op *op = c->op;
    const ak_block *condition = op->blocks[0];
    const ak_block *body = op->blocks[1];
    size_t count = op->result_count;
    const ak_cpu_view *variables = new_results(c);
    size_t *turns = ak_plan_alloc(c, 1, sizeof *turns);
    if (!variables || !turns)
        return;
    for (size_t i = 0; i < count; i++)
        variables[i].buffer->carried_by = body;
    assign(c, variables, op->args[0].values, count);
    ak_emit(c, "loop", run_loop_start, &turns, sizeof(size_t *));

    size_t start = c->step_count;
    bind_all(c, NULL, condition->params, variables, count);
    ak_lower_block(c, condition);
    jump *leave = emit_jump(c, condition->results[0]);
    bind_all(c, body, body->params, variables, count);
    ak_lower_block(c, body);
    carry(c, variables, body);
    jump *again = emit_jump(c, NULL);
    if (leave && again) {
        leave->turns = turns;
        again->target = start;
        c->steps[c->step_count - 1].loop_start = start + 1;
    }
    land(c, leave);
    c->block = op->block;
    bind_all(c, op->block, op->results, variables, count);
}
