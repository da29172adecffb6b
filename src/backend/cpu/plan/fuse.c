#include "backend/cpu/plan/copy.h"
#include "backend/cpu/plan/fusion.h"

#include <stdlib.h>

/* Above this many elements, a transposed argument is worth a blocked copy of its own. */
enum {
    LARGEST_GATHER = 4096
};

bool ak_lanes_are_ints(anekit_dtype dtype)
{
    return (AK_DTYPE(dtype) & AK_INTS) != 0;
}

bool ak_lanes_hold(anekit_dtype dtype)
{
    return (AK_DTYPE(dtype) & AK_VALUES) != 0;
}

static void run_blocks(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const ak_task *task = context;
    const ak_program *program = task->step;
    size_t first = begin * AK_BLOCK;
    task->kernels->program(program, first, AK_MIN(end * AK_BLOCK, program->count) - first);
}

static anekit_status run_program(void *data, ak_run *run)
{
    const ak_program *program = data;
    ak_run_ranges(run->cpu, (program->count + AK_BLOCK - 1) / AK_BLOCK, program->cost * AK_BLOCK,
                  run_blocks, &(ak_task){program, run->cpu->kernels});
    return ANEKIT_OK;
}

static ak_fusion *open_fusion(ak_compiler *c, ak_program *program, size_t count)
{
    ak_fusion *fusion = AK_NEW(&c->arena, ak_fusion, 1);
    if (!ak_compiler_check(c, fusion && program))
        return NULL;
    *fusion = (ak_fusion){.program = program, .step_index = c->step_count - 1};
    program->count = count;
    c->steps[fusion->step_index].fusion = fusion;
    return fusion;
}

void ak_accept_epilogue(ak_compiler *c, const ak_cpu_view *result, ak_tail *tail)
{
    ak_fusion *fusion = open_fusion(c, &tail->program, ak_view_count(result));
    tail->kernels = c->cpu->kernels;
    if (fusion) {
        fusion->source = result->buffer;
        fusion->tail = tail;
    }
}

/* The fusion of step number `step`, counting from 1, if it can take more work of this size. */
static ak_fusion *fusion_at(const ak_compiler *c, size_t step, size_t count, size_t room)
{
    ak_fusion *fusion = step > c->barrier && ak_compiler_ok(c) ? c->steps[step - 1].fusion : NULL;
    bool fits = fusion && fusion->program->count == count &&
                fusion->node_count + room <= AK_MAX_INSTRUCTIONS;
    return fits ? fusion : NULL;
}

bool ak_fusion_has(const ak_compiler *c, const ak_cpu_view *view)
{
    ak_order order = ak_view_order(view);
    return ak_view_is_whole(view, &order) &&
           fusion_at(c, view->buffer->written_by, ak_view_count(view), 3);
}

static bool is_repeated(const ak_cpu_view *view)
{
    for (int i = 0; i < view->type.rank; i++)
        if (view->strides[i] == 0 && view->type.dims[i] > 1)
            return true;
    return false;
}

/* The order of the latest full-size input. */
static ak_order choose_order(const ak_cpu_view *views, size_t count)
{
    const ak_cpu_view *leader = NULL;
    for (size_t i = 0; i < count; i++)
        if (!is_repeated(&views[i]) &&
            (!leader || views[i].buffer->written_by > leader->buffer->written_by))
            leader = &views[i];
    return leader ? ak_view_order(leader) : ak_order_natural();
}

static ak_cpu_view walk_of(const ak_cpu_view *view, const ak_order *order)
{
    ak_cpu_view permuted = ak_view_permute(view, order);
    return ak_view_coalesce(&permuted);
}

static bool is_costly_transpose(const ak_cpu_view *view, const ak_order *order)
{
    ak_cpu_view walk = walk_of(view, order);
    return ak_view_count(view) > LARGEST_GATHER && !is_repeated(view) &&
           llabs(walk.strides[walk.type.rank - 1]) > 4;
}

/* A step can use its own results only element for element, since it works a block at a time. */
static ak_fusion *choose_fusion(const ak_expression *e, const ak_cpu_view *views, size_t view_count,
                                size_t room)
{
    const ak_compiler *c = e->compiler;
    size_t count = anekit_type_count(&e->shape);
    size_t latest = 0;
    for (size_t i = 0; i < view_count; i++)
        latest = AK_MAX(latest, views[i].buffer->written_by);
    ak_fusion *fusion = fusion_at(c, latest, count, room);
    for (size_t i = 0; fusion && i < view_count; i++)
        if (views[i].buffer->written_by == latest && !ak_view_is_whole(&views[i], &e->order))
            fusion = NULL;
    if (fusion || latest == c->step_count)
        return fusion;
    /* Independent branches that are about to meet, as the squares in x * x + y * y are. */
    fusion = fusion_at(c, c->step_count, count, room);
    return fusion && !fusion->source ? fusion : NULL;
}

static ak_register add_node(ak_expression *e, const ak_instruction *instruction, ak_buffer *buffer)
{
    ak_compiler *c = e->compiler;
    ak_fusion *fusion = e->fusion;
    ak_node node = {*instruction, buffer};
    if (!fusion ||
        !ak_compiler_check(c, AK_PUSH(&c->arena, fusion->nodes, fusion->node_count, node)))
        return 0;
    return (ak_register)fusion->node_count - 1;
}

static bool reads_the_same(const ak_operand *memory, const ak_cpu_view *walk)
{
    bool same = memory->rank == walk->type.rank &&
                memory->offset_bytes == walk->offset * (int64_t)ak_dtype_bytes(walk->type.dtype);
    for (int i = 0; same && i < memory->rank; i++)
        same = memory->axes[i].stride == walk->strides[i] &&
               memory->axes[i].count == (size_t)walk->type.dims[i];
    return same;
}

static ak_operand operand_of(ak_compiler *c, const ak_cpu_view *walk)
{
    ak_axis *axes = ak_plan_alloc(c, (size_t)walk->type.rank, sizeof *axes);
    for (int i = 0; axes && i < walk->type.rank; i++)
        axes[i] = (ak_axis){(size_t)walk->type.dims[i], walk->strides[i]};
    return (ak_operand){&walk->buffer->data, ak_view_ref(c, walk).offset_bytes, walk->type.dtype,
                        axes ? walk->type.rank : 0, axes};
}

static ak_register load(ak_expression *e, const ak_cpu_view *view)
{
    ak_cpu_view walk = walk_of(view, &e->order);
    for (size_t i = 0; e->fusion && i < e->fusion->node_count; i++) {
        const ak_node *node = &e->fusion->nodes[i];
        if (node->buffer != view->buffer)
            continue;
        if (node->instruction.opcode == AK_STORE)
            return node->instruction.operands[0];
        if (reads_the_same(&node->instruction.memory, &walk))
            return (ak_register)i;
    }
    /* An epilogue finds its step's result in memory, so that one is stored in any case. */
    view->buffer->reader_count++;
    return add_node(e, &(ak_instruction){AK_LOAD, .memory = operand_of(e->compiler, &walk)},
                    view->buffer);
}

/* A constant that is read many times over is widened once. */
static ak_cpu_view repeated_input(ak_compiler *c, const ak_cpu_view *input,
                                  const anekit_type *shape)
{
    bool widens = input->buffer->origin && anekit_dtype_is_float(input->type.dtype) &&
                  !is_repeated(input) && ak_view_count(input) > 1 &&
                  4 * ak_view_count(input) <= anekit_type_count(shape);
    ak_cpu_view view = widens ? ak_require(c, input, ANEKIT_FP32, NULL) : *input;
    return ak_view_repeat(&view, shape);
}

ak_expression ak_expression_begin(ak_compiler *c, const anekit_type *shape,
                                  const ak_cpu_view *inputs, size_t input_count,
                                  size_t instruction_count)
{
    ak_cpu_view views[AK_MAX_EXPRESSION_INPUTS];
    for (size_t i = 0; i < input_count; i++)
        views[i] = repeated_input(c, &inputs[i], shape);
    ak_expression e = {.compiler = c, .shape = *shape, .order = choose_order(views, input_count)};
    for (size_t i = 0; i < input_count; i++)
        if (is_costly_transpose(&views[i], &e.order) && !ak_view_is_dense(&views[i], &e.order)) {
            ak_order own = ak_view_order(&views[i]);
            if (memcmp(&own, &e.order, sizeof own) != 0)
                views[i] = ak_require(c, &views[i], views[i].type.dtype, &e.order);
        }

    e.fusion = choose_fusion(&e, views, input_count, input_count + instruction_count + 1);
    if (!e.fusion) {
        ak_program empty = {0};
        e.fusion =
            open_fusion(c, AK_EMIT(c, "elementwise", run_program, empty), anekit_type_count(shape));
    }
    for (size_t i = 0; i < input_count; i++)
        e.inputs[i] = load(&e, &views[i]);
    return e;
}

ak_register ak_expression_add(ak_expression *e, const ak_instruction *instruction)
{
    return add_node(e, instruction, NULL);
}

ak_cpu_view ak_expression_end(ak_expression *e, ak_register result, anekit_dtype dtype)
{
    anekit_type type = e->shape;
    type.dtype = dtype;
    ak_cpu_view view = ak_new_view(e->compiler, &type, &e->order);
    if (!e->fusion)
        return view;
    ak_cpu_view walk = walk_of(&view, &e->order);
    view.buffer->written_by = e->fusion->step_index + 1;
    add_node(
        e, &(ak_instruction){AK_STORE, {(uint8_t)result}, .memory = operand_of(e->compiler, &walk)},
        view.buffer);
    return view;
}

ak_register ak_ternary(ak_expression *e, ak_opcode opcode, ak_register a, ak_register b,
                       ak_register third)
{
    return ak_expression_add(e,
                             &(ak_instruction){opcode, {(uint8_t)a, (uint8_t)b, (uint8_t)third}});
}

ak_register ak_binary(ak_expression *e, ak_opcode opcode, ak_register a, ak_register b)
{
    return ak_ternary(e, opcode, a, b, b);
}

ak_register ak_unary(ak_expression *e, ak_opcode opcode, ak_register a)
{
    return ak_ternary(e, opcode, a, a, a);
}

ak_register ak_with_constants(ak_expression *e, ak_opcode opcode, ak_register a, double k0,
                              double k1)
{
    uint8_t operand = (uint8_t)a;
    return ak_expression_add(
        e, &(ak_instruction){opcode, {operand, operand, operand}, .k = {(float)k0, (float)k1}});
}

ak_register ak_splat(ak_expression *e, double value)
{
    return ak_with_constants(e, AK_FILL, 0, value, 0);
}

ak_register ak_scale(ak_expression *e, ak_register a, double factor)
{
    /* Adding -0 changes nothing, not even the sign of a zero. */
    return ak_with_constants(e, AK_AFFINE, a, factor, -0.0);
}
