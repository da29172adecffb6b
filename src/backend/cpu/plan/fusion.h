/* A program under construction, as fuse.c builds it and assemble.c finishes it. */
#ifndef AK_CPU_PLAN_FUSION_H
#define AK_CPU_PLAN_FUSION_H

#include "backend/cpu/plan/fuse.h"

typedef struct ak_node {
    ak_instruction instruction;
    ak_buffer *buffer; /* behind instruction.memory */
    bool is_live;
    uint8_t last_reader;
} ak_node;

struct ak_fusion {
    ak_program *program;
    ak_buffer *source; /* of an epilogue: what its step has computed */
    ak_tail *tail;
    size_t step_index;
    ak_node *nodes;
    size_t node_count;
};

static inline bool ak_operand_is_contiguous(const ak_operand *operand)
{
    return operand->rank == 1 && operand->axes[0].stride == 1;
}

static inline int ak_operand_count(const ak_instruction *instruction)
{
    if (instruction->opcode == AK_LOAD || instruction->opcode == AK_FILL)
        return 0;
    return instruction->opcode == AK_STORE ? 1 : 3;
}

/* Hands the first instructions of an epilogue to the dense kernels. It needs the nodes' liveness,
 * and leaves that out of date. */
void ak_absorb_into_tail(ak_fusion *fusion);

#endif
