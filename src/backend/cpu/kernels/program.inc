/* Runs an elementwise program, a block at a time. */

static inline char *address_of(const ak_operand *operand, size_t index)
{
    return *operand->base + operand->offset_bytes +
           (ptrdiff_t)index * forms[operand->dtype].size_bytes;
}

/* Returns the operand's own memory where that already has the form of a register. */
static const void *load_operand(const ak_operand *operand, float *lanes_out, size_t first,
                                size_t count)
{
    const element_form *form = &forms[operand->dtype];
    const ak_axis *axes = operand->axes;
    int last = operand->rank - 1;
    size_t index[ANEKIT_MAX_RANK];
    ptrdiff_t place = 0;
    for (int axis = last; axis >= 0; axis--) {
        index[axis] = axis ? first % axes[axis].count : first;
        first = axis ? first / axes[axis].count : 0;
        place += (ptrdiff_t)index[axis] * axes[axis].stride;
    }
    const char *data = address_of(operand, 0);
    ak_axis inner = axes[last];
    if (form->size_bytes == sizeof(float) && inner.stride == 1 &&
        index[last] + count <= inner.count)
        return data + place * form->size_bytes;
    for (size_t done = 0;;) {
        size_t run = AK_MIN(count - done, inner.count - index[last]);
        load_run(form, lanes_out + done, data + place * form->size_bytes, inner.stride, run);
        done += run;
        if (done == count)
            return lanes_out;
        place -= (ptrdiff_t)index[last] * inner.stride;
        index[last] = 0;
        for (int axis = last - 1; axis >= 0; axis--) {
            place += axes[axis].stride;
            if (++index[axis] < axes[axis].count)
                break;
            place -= (ptrdiff_t)index[axis] * axes[axis].stride;
            index[axis] = 0;
        }
    }
}

static void call_scalar(const ak_instruction *instruction, float *y, const float *a, const float *b,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        y[i] = (float)instruction->scalar(a[i], instruction->is_binary ? b[i] : instruction->k[0],
                                          instruction->k[1]);
}

static void run_program(const ak_program *program, size_t first, size_t count)
{
    _Alignas(64) float registers[AK_MAX_INSTRUCTIONS][AK_BLOCK];
    const void *values[AK_MAX_INSTRUCTIONS];
    for (size_t end = first + count; first < end; first += AK_BLOCK) {
        size_t size = AK_MIN(AK_BLOCK, end - first);
        for (size_t i = 0; i < program->instruction_count; i++) {
            const ak_instruction *next = &program->instructions[i];
            const uint8_t *operands = next->operands;
            float *y = registers[next->slot];
            if (next->opcode == AK_LOAD) {
                values[i] = load_operand(&next->memory, y, first, size);
                continue;
            }
            if (next->memory.base)
                y = (float *)address_of(&next->memory, first);
            values[i] = y;
            if (next->opcode > AK_SCALAR_CALL)
                lanes[next->opcode](y, values[operands[0]], values[operands[1]],
                                    values[operands[2]], next->k, size);
            else if (next->opcode == AK_STORE)
                forms[next->memory.dtype].store(y, values[operands[0]], size);
            else if (next->opcode == AK_FILL)
                fill_lanes(y, ak_float_bits(next->k[0]), size);
            else
                call_scalar(next, y, values[operands[0]], values[operands[1]], size);
        }
    }
}
