#include "backend/cpu/plan/finish.h"

#include "backend/cpu/plan/fuse.h"
#include "backend/cpu/plan/memory.h"

/* What a loop reads from before it must last until its final turn. */
static void extend_through_loop(const ak_compiler *c, size_t first, size_t last)
{
    for (size_t i = first; i <= last; i++)
        for (size_t j = 0; j < c->steps[i].buffer_count; j++)
            if (c->steps[i].buffers[j]->first_step < first)
                c->steps[i].buffers[j]->last_step = last;
}

static void find_lifetimes(ak_compiler *c)
{
    for (size_t i = 0; i < c->step_count; i++) {
        ak_step_info *step = &c->steps[i];
        if (step->fusion)
            ak_fusion_prune(c, step);
        for (size_t j = 0; j < step->buffer_count; j++) {
            ak_buffer *buffer = step->buffers[j];
            if (!buffer->is_used)
                buffer->first_step = i;
            buffer->is_used = true;
            buffer->last_step = i;
        }
        if (step->loop_start)
            extend_through_loop(c, step->loop_start - 1, i);
    }
}

static void resolve_aliases(ak_compiler *c)
{
    ak_plan *plan = c->plan;
    for (ak_buffer *buffer = c->buffers; buffer; buffer = buffer->next) {
        const ak_buffer *owner = buffer;
        while (owner->alias)
            owner = owner->alias;
        buffer->data = owner->data;
        buffer->port = owner->port;
        if (owner->kind == AK_BUFFER_PORT && buffer->is_used)
            ak_compiler_check(
                c, AK_PUSH(&plan->arena, plan->port_buffers, plan->port_buffer_count, buffer));
    }
}

void ak_finish_plan(ak_compiler *c)
{
    ak_plan *plan = c->plan;
    plan->steps = ak_plan_alloc(c, c->step_count + 1, sizeof(ak_step));
    if (!plan->steps)
        return;
    find_lifetimes(c);
    for (size_t i = 0; i < c->step_count && ak_compiler_ok(c); i++) {
        if (c->steps[i].fusion) {
            ak_fusion_work_in_place(c->steps[i].fusion, i);
            ak_fusion_assemble(c, c->steps[i].fusion);
        }
        plan->steps[plan->step_count++] = c->steps[i].step;
    }
    if (ak_compiler_ok(c) &&
        ak_compiler_note(c, ak_place_buffers(plan, c->buffers, &c->arena, c->diags)))
        resolve_aliases(c);
}
