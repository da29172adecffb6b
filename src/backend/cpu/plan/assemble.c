/* Turns a fusion into its program, once it is known who reads what. */
#include "backend/cpu/plan/fusion.h"

static bool fills_lanes(anekit_dtype dtype)
{
    return dtype == ANEKIT_FP32 || dtype == ANEKIT_INT32;
}

static void mark_live(ak_fusion *fusion)
{
    for (size_t i = 0; i < fusion->node_count; i++) {
        fusion->nodes[i].is_live = false;
        fusion->nodes[i].last_reader = 0;
    }
    for (size_t i = fusion->node_count; i-- > 0;) {
        ak_node *node = &fusion->nodes[i];
        const ak_instruction *instruction = &node->instruction;
        if (instruction->opcode == AK_STORE)
            node->is_live = node->buffer->reader_count > 0 || node->buffer->kind == AK_BUFFER_PORT;
        if (!node->is_live)
            continue;
        for (int j = 0; j < ak_operand_count(instruction); j++) {
            ak_node *operand = &fusion->nodes[instruction->operands[j]];
            operand->is_live = true;
            operand->last_reader = (uint8_t)AK_MAX(operand->last_reader, i);
        }
    }
}

void ak_fusion_prune(ak_compiler *c, ak_step_info *step)
{
    ak_fusion *fusion = step->fusion;
    mark_live(fusion);
    for (size_t i = 0; i < fusion->node_count; i++) {
        ak_buffer *buffer = fusion->nodes[i].buffer;
        if (fusion->nodes[i].is_live && buffer)
            ak_compiler_check(c, AK_PUSH(&c->arena, step->buffers, step->buffer_count, buffer));
    }
    if (fusion->tail) {
        ak_absorb_into_tail(fusion);
        mark_live(fusion);
    }
    for (size_t i = 0; i < fusion->node_count; i++) {
        ak_node *node = &fusion->nodes[i];
        if (!node->is_live)
            continue;
        /* The instruction that computes a value can put it in its place at once. */
        ak_node *maker = &fusion->nodes[node->instruction.operands[0]];
        if (node->instruction.opcode == AK_STORE && !maker->buffer &&
            fills_lanes(node->instruction.memory.dtype)) {
            maker->buffer = node->buffer;
            maker->instruction.memory = node->instruction.memory;
            node->is_live = false;
        }
    }
}

static ak_buffer *owner_of(ak_buffer *buffer)
{
    ak_buffer *owner = buffer;
    while (owner->alias)
        owner = owner->alias;
    if (buffer->alias)
        buffer->alias = owner;
    return owner;
}

/* Whether node `writer` may put its result where `memory` is, as far as this program goes. */
static bool is_spent(const ak_fusion *fusion, const ak_buffer *memory, size_t writer)
{
    for (size_t i = 0; i < fusion->node_count; i++) {
        const ak_node *node = &fusion->nodes[i];
        if (!node->is_live || !node->buffer || owner_of(node->buffer) != memory)
            continue;
        const ak_operand *operand = &node->instruction.memory;
        if (node->instruction.opcode != AK_LOAD || node->last_reader > writer ||
            operand->offset_bytes != 0 || !fills_lanes(operand->dtype) ||
            !ak_operand_is_contiguous(operand))
            return false;
    }
    return true;
}

static void take_over(ak_buffer *result, ak_buffer *memory)
{
    if (result->kind == AK_BUFFER_PORT) {
        memory->alias = result;
    } else {
        result->alias = memory;
        memory->last_step = result->last_step;
    }
}

/* A store of the product itself, as it is once the dense kernels have done its whole epilogue. */
static bool is_stored_already(const ak_fusion *fusion, const ak_node *store, size_t step_index)
{
    const ak_node *value = &fusion->nodes[store->instruction.operands[0]];
    const ak_buffer *source = fusion->source;
    return source && value->instruction.opcode == AK_LOAD && value->buffer == source &&
           !source->alias && source->kind == AK_BUFFER_PLANNED && source->last_step == step_index &&
           store->instruction.memory.dtype == ANEKIT_FP32;
}

void ak_fusion_work_in_place(ak_fusion *fusion, size_t step_index)
{
    for (size_t i = 0; i < fusion->node_count; i++) {
        ak_node *node = &fusion->nodes[i];
        ak_opcode opcode = node->instruction.opcode;
        if (node->is_live && opcode == AK_STORE && is_stored_already(fusion, node, step_index)) {
            take_over(node->buffer, fusion->source);
            node->is_live = false;
        }
        if (!node->is_live || !node->buffer || opcode == AK_LOAD || opcode == AK_STORE)
            continue;
        for (size_t j = 0; j < i; j++) {
            const ak_node *load = &fusion->nodes[j];
            if (!load->is_live || load->instruction.opcode != AK_LOAD)
                continue;
            /* A product may still be reading any argument while its epilogue runs. */
            if (fusion->source && load->buffer != fusion->source)
                continue;
            ak_buffer *memory = owner_of(load->buffer);
            if (memory->kind == AK_BUFFER_PLANNED && memory->last_step == step_index &&
                memory->size_bytes == node->buffer->size_bytes && is_spent(fusion, memory, i)) {
                take_over(node->buffer, memory);
                break;
            }
        }
    }
}

static size_t cost_of(ak_opcode opcode)
{
    if (opcode == AK_SCALAR_CALL)
        return 100;
    return opcode >= AK_SQRT ? 8 : 1;
}

void ak_fusion_assemble(ak_compiler *c, ak_fusion *fusion)
{
    size_t live_count = 0;
    bool has_work = false;
    for (size_t i = 0; i < fusion->node_count; i++) {
        live_count += fusion->nodes[i].is_live;
        has_work |= fusion->nodes[i].is_live && fusion->nodes[i].instruction.opcode != AK_LOAD;
    }
    if (!has_work)
        return;
    ak_instruction *instructions = ak_plan_alloc(c, live_count + 1, sizeof *instructions);
    if (!instructions)
        return;
    ak_program *program = fusion->program;
    program->instructions = instructions;
    uint8_t renumbered[AK_MAX_INSTRUCTIONS] = {0};
    size_t busy_until[AK_MAX_INSTRUCTIONS] = {0};
    for (size_t i = 0; i < fusion->node_count; i++) {
        const ak_node *node = &fusion->nodes[i];
        if (!node->is_live)
            continue;
        ak_instruction instruction = node->instruction;
        for (int j = 0; j < 3; j++)
            instruction.operands[j] = renumbered[instruction.operands[j]];
        while (busy_until[instruction.slot] > i)
            instruction.slot++;
        busy_until[instruction.slot] = node->last_reader;
        renumbered[i] = (uint8_t)program->instruction_count;
        instructions[program->instruction_count++] = instruction;
        program->cost += cost_of(instruction.opcode);
    }
}
