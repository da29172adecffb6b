#include "backend/cpu/plan/fusion.h"

static void run_block(void *context, const ak_dense_block *block, int worker)
{
    (void)worker;
    const ak_tail *tail = context;
    bool is_one_run = block->columns == block->row_stride;
    int64_t length = is_one_run ? block->rows * block->columns : block->columns;
    for (int64_t row = 0; row < (is_one_run ? 1 : block->rows); row++)
        tail->kernels->program(&tail->program, (size_t)(block->offset + row * block->row_stride),
                               (size_t)length);
}

ak_epilogue ak_tail_epilogue(ak_tail *tail)
{
    ak_epilogue epilogue = tail->native;
    epilogue.bias = ak_at(tail->bias);
    epilogue.residual = ak_at(tail->residual);
    epilogue.on_block = tail->program.instruction_count ? run_block : NULL;
    epilogue.context = tail;
    return epilogue;
}

/* The stages of an ak_epilogue, in their order. */
typedef enum stage {
    SCALE,
    BIAS,
    RESIDUAL,
    ACTIVATION,
    CLAMP,
    NO_STAGE
} stage;

static stage absorb_addend(ak_tail *tail, const ak_node *addend, stage next)
{
    const ak_operand *memory = &addend->instruction.memory;
    if (addend->instruction.opcode != AK_LOAD || memory->dtype != ANEKIT_FP32)
        return NO_STAGE;
    ak_ref address = {addend->buffer, memory->offset_bytes};
    if (next <= RESIDUAL && ak_operand_is_contiguous(memory)) {
        tail->residual = address;
        return ACTIVATION;
    }
    if (next > BIAS || memory->rank != 2 || memory->axes[0].stride != 0 ||
        memory->axes[1].stride != 1 || memory->axes[1].count != tail->bias_length)
        return NO_STAGE;
    tail->bias = address;
    return RESIDUAL;
}

static stage absorb_clamp(ak_epilogue *native, float low, float high)
{
    if (native->has_clamp) {
        low = AK_MAX(low, native->low);
        high = AK_MIN(high, native->high);
    }
    if (low > high)
        return NO_STAGE;
    native->has_clamp = true;
    native->low = low;
    native->high = high;
    return CLAMP;
}

/* Moves one instruction on node `sum` into the tail, and returns the next stage that is free. */
static stage absorb(const ak_fusion *fusion, const ak_instruction *instruction, size_t sum,
                    stage next)
{
    static const ak_dense_activation activations[AK_OPCODE_COUNT] = {
        [AK_GELU] = AK_DENSE_GELU, [AK_GELU_TANH_FORM] = AK_DENSE_GELU_TANH,
        [AK_SILU] = AK_DENSE_SILU, [AK_SIGMOID] = AK_DENSE_SIGMOID,
        [AK_TANH] = AK_DENSE_TANH,
    };
    ak_epilogue *native = &fusion->tail->native;
    size_t other = instruction->operands[instruction->operands[0] == sum];
    if (instruction->opcode == AK_ADD && other != sum)
        return absorb_addend(fusion->tail, &fusion->nodes[other], next);
    if (instruction->opcode == AK_CLAMP)
        return absorb_clamp(native, instruction->k[0], instruction->k[1]);
    if (instruction->opcode == AK_AFFINE && instruction->k[1] == 0 && next == SCALE) {
        native->has_scale = true;
        native->scale = instruction->k[0];
        return BIAS;
    }
    if (activations[instruction->opcode] == AK_DENSE_IDENTITY || next > ACTIVATION)
        return NO_STAGE;
    native->activation = activations[instruction->opcode];
    return CLAMP;
}

/* The one live node that reads node `index`, or 0. */
static size_t only_reader(const ak_fusion *fusion, size_t index)
{
    size_t last = fusion->nodes[index].last_reader;
    for (size_t i = index + 1; i < last; i++) {
        const ak_instruction *instruction = &fusion->nodes[i].instruction;
        for (int j = 0; fusion->nodes[i].is_live && j < ak_operand_count(instruction); j++)
            if (instruction->operands[j] == index)
                return 0;
    }
    return last;
}

void ak_absorb_into_tail(ak_fusion *fusion)
{
    if (fusion->source->reader_count != 1 || fusion->source->kind != AK_BUFFER_PLANNED)
        return;
    size_t sum = 0;
    while (sum < fusion->node_count && fusion->nodes[sum].buffer != fusion->source)
        sum++;
    stage next = fusion->tail->bias.buffer ? RESIDUAL : SCALE;
    while (sum < fusion->node_count) {
        size_t reader = only_reader(fusion, sum);
        next = reader ? absorb(fusion, &fusion->nodes[reader].instruction, sum, next) : NO_STAGE;
        if (next == NO_STAGE)
            return;
        /* The product's memory now holds the reader's result. */
        fusion->nodes[reader].instruction = fusion->nodes[sum].instruction;
        fusion->nodes[reader].buffer = fusion->source;
        fusion->nodes[sum].is_live = false;
        sum = reader;
    }
}
