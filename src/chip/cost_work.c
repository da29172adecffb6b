/* The arithmetic and the memory traffic of each op on a chip. */
#include "chip/cost.h"
#include "chip/patterns.h"

#include <math.h>

/* Values share their state with the views and fused ops that follow them. */
typedef struct tensor_state {
    double bytes;          /* as stored; for a constant, in its compressed form */
    double share_off_chip; /* of an activation */
    anekit_op_estimate *writer;
    double written_bytes; /* what the writer has been charged for it */
    uint32_t reader_count;
    bool takes_epilogue; /* it comes from the multipliers, which apply simple ops on the way out */
    bool is_int8, was_read;
} tensor_state;

typedef struct work_counter {
    const ak_family *family;
    anekit_estimate *estimate;
    anekit_op_estimate **ops;
    tensor_state **states; /* by value id */
    ak_arena *arena, scratch, call_scratch;
    anekit_diags *diags;
} work_counter;

static bool uses_multipliers(const ak_op *op)
{
    return ak_op_among(op, "conv conv_transpose conv_quantized linear matmul einsum lstm gru rnn "
                           "scaled_dot_product_attention");
}

/* How many elementwise or reducing passes the op's formula takes. */
static double pass_count(const ak_op *op)
{
    if (ak_op_is(op, "softmax")) /* max, subtract, exp, sum, divide */
        return 5;
    if (ak_op_among(op, "layer_norm instance_norm"))
        return 7; /* mean, subtract, square, mean, divide, scale, shift */
    if (ak_op_among(op, "l2_norm reduce_log_sum_exp"))
        return 3;
    return 1;
}

/* The engine holds every float in fp16. */
static double element_bytes(anekit_dtype dtype)
{
    return anekit_dtype_is_float(dtype) ? 2 : (double)anekit_dtype_bits(dtype) / 8;
}

static double engine_bytes(const ak_value *value)
{
    return (double)ak_count(&value->tensor) * element_bytes(value->tensor.type.dtype);
}

static tensor_state *state_of(work_counter *counter, const ak_value *value)
{
    tensor_state **state = &counter->states[value->id];
    if (!*state && (*state = AK_NEW(&counter->scratch, tensor_state, 1))) {
        (*state)->bytes = engine_bytes(value);
        (*state)->is_int8 = anekit_dtype_bits(value->tensor.type.dtype) <= 8;
        (*state)->reader_count = value->use_count;
        double excess = (*state)->bytes - (double)counter->family->operand_bytes;
        (*state)->share_off_chip = excess > 0 ? excess / (*state)->bytes : 0;
    }
    return *state;
}

static void charge_write(tensor_state *state)
{
    double bytes = state->bytes * state->share_off_chip;
    if (state->writer)
        state->writer->activation_bytes += bytes - state->written_bytes;
    state->written_bytes = bytes;
}

typedef struct operands {
    work_counter *counter;
    double constant_bytes; /* stored */
    double unread_bytes;   /* those of them that are not on the chip already */
    double activation_bytes, off_chip_bytes, largest_count;
    tensor_state *first, *second; /* the two largest */
    const ak_value *activation;   /* the last one met */
    size_t activation_count;
    bool failed;
} operands;

static void add_operand(void *context, const ak_value *value)
{
    operands *all = context;
    tensor_state *state = state_of(all->counter, value);
    all->failed |= !state;
    if (!state || value->tensor.type.dtype == ANEKIT_STRING)
        return;
    if (value->is_constant) {
        bool is_resident =
            state->was_read && state->bytes <= (double)all->counter->family->operand_bytes;
        all->constant_bytes += state->bytes;
        all->unread_bytes += is_resident ? 0 : state->bytes;
        state->was_read = true;
    } else if (value != all->activation) {
        all->activation = value;
        all->activation_count++;
        all->activation_bytes += state->bytes;
        all->off_chip_bytes += state->bytes * state->share_off_chip;
        all->largest_count = fmax(all->largest_count, (double)ak_count(&value->tensor));
    }
    if (!all->first || state->bytes > all->first->bytes) {
        all->second = all->first;
        all->first = state;
    } else if (!all->second || state->bytes > all->second->bytes) {
        all->second = state;
    }
}

/* Whether the op leaves its one activation where it is: a view, or work done on the way. */
static bool is_free(const ak_op *op, const operands *all, const tensor_state *source)
{
    ak_op_class kind = op->def->op_class;
    if (all->activation_count != 1 || op->result_count != 1)
        return false;
    if (kind == AK_CLASS_VIEW || kind == AK_CLASS_READ_STATE ||
        ak_op_among(op, "cast dequantize tensor_buffer_to_tensor tensor_to_tensor_buffer"))
        return true;
    bool is_simple = kind == AK_CLASS_UNARY || kind == AK_CLASS_BINARY ||
                     ak_op_among(op, "quantize batch_norm prelu");
    return is_simple && source->takes_epilogue && source->reader_count == 1 &&
           ak_count(&op->results[0]->tensor) == ak_count(&all->activation->tensor);
}

/* A product whose operands both exceed the chip goes tile by tile through one operand and the
 * result, and streams the other operand again for each tile. The compiler may choose which. */
static double restreamed_bytes(const work_counter *counter, const operands *all,
                               double result_bytes)
{
    double room = (double)counter->family->operand_bytes;
    if (!all->second || all->second->bytes <= room)
        return 0;
    double a = all->first->bytes, b = all->second->bytes;
    return fmin(b * (ceil((a + result_bytes) / room) - 1),
                a * (ceil((b + result_bytes) / room) - 1));
}

static anekit_status count_compute(work_counter *counter, const ak_op *op, const operands *all,
                                   anekit_op_estimate *work)
{
    double result_count = 0, result_bytes = 0;
    for (size_t i = 0; i < op->result_count; i++) {
        tensor_state *result = state_of(counter, op->results[i]);
        if (!result)
            return ak_fail_memory(counter->diags);
        result->writer = work;
        result->takes_epilogue = uses_multipliers(op);
        charge_write(result);
        result_count += (double)ak_count(&op->results[i]->tensor);
        result_bytes += result->bytes;
    }
    work->weight_bytes = all->unread_bytes;
    work->activation_bytes += all->off_chip_bytes;
    bool picks = op->def->op_class == AK_CLASS_MOVE || strncmp(op->def->name, "gather", 6) == 0;
    if (uses_multipliers(op)) {
        bool is_int8 = all->second && all->first->is_int8 && all->second->is_int8;
        work->mac_flops = work->flops / (is_int8 ? fmax(counter->family->int8_speedup, 1) : 1);
        *(all->constant_bytes > (double)counter->family->operand_bytes ? &work->weight_bytes
                                                                       : &work->activation_bytes) +=
            restreamed_bytes(counter, all, result_bytes);
    } else if (picks) {
        /* A slice or a lookup reads only what it returns. */
        double share = fmin(1, result_bytes / fmax(all->activation_bytes + all->constant_bytes, 1));
        work->weight_bytes *= share;
        work->activation_bytes -= (1 - share) * all->off_chip_bytes;
        work->vector_steps = result_count;
    } else {
        work->vector_steps = pass_count(op) * fmax(all->largest_count, result_count);
    }
    return ANEKIT_OK;
}

static anekit_status count_flops(work_counter *counter, const ak_op *op, anekit_op_estimate *work)
{
    ak_call call;
    ak_arena_reset(&counter->call_scratch);
    AK_TRY(ak_op_call(op, &counter->call_scratch, &call, counter->diags));
    ak_op_class kind = op->def->op_class;
    if (op->def->flops && !op->is_dynamic)
        work->flops = op->def->flops(&call);
    else if (kind == AK_CLASS_UNARY || kind == AK_CLASS_BINARY)
        work->flops = ak_op_is(op, "cast") ? 0 : (double)ak_count(&call.results[0]);
    return ANEKIT_OK;
}

/* A computed constant weighs what it is stored as. */
static anekit_status count_constant(work_counter *counter, const ak_op *op)
{
    double bytes = 0;
    bool is_int8 = false;
    for (size_t i = 0; op->def->params[i].name; i++) {
        for (size_t j = 0; j < op->args[i].count; j++) {
            const tensor_state *source = state_of(counter, op->args[i].values[j]);
            if (!source)
                return ak_fail_memory(counter->diags);
            is_int8 = source->bytes > bytes ? source->is_int8 : is_int8;
            bytes += source->bytes;
        }
    }
    for (size_t i = 0; i < op->result_count; i++) {
        tensor_state *result = state_of(counter, op->results[i]);
        if (!result)
            return ak_fail_memory(counter->diags);
        result->bytes = fmin(result->bytes, bytes);
        result->is_int8 = is_int8 && !strstr(op->def->name, "lut");
    }
    return ANEKIT_OK;
}

static void pass_through(work_counter *counter, const ak_op *op, tensor_state *source)
{
    const ak_value *result = op->results[0];
    counter->states[result->id] = source;
    source->reader_count += result->use_count - 1;
    if (ak_op_is(op, "quantize")) {
        source->bytes = engine_bytes(result);
        source->is_int8 = true;
        source->share_off_chip =
            fmax(0, 1 - (double)counter->family->operand_bytes / fmax(source->bytes, 1));
        charge_write(source);
    }
}

static anekit_status count_op(void *context, const ak_op *op)
{
    work_counter *counter = context;
    anekit_estimate *estimate = counter->estimate;
    estimate->has_loops |= op->block_count > 0;
    if (op->block_count > 0)
        return ANEKIT_OK;
    if (op->result_count > 0 && op->results[0]->is_constant)
        return count_constant(counter, op);
    anekit_op_estimate *work = AK_NEW(counter->arena, anekit_op_estimate, 1);
    const char *name = ak_arena_strdup(counter->arena, ak_op_label(op));
    operands all = {counter};
    ak_op_each_use(op, add_operand, &all);
    if (!work || !name || all.failed)
        return ak_fail_memory(counter->diags);
    *work = (anekit_op_estimate){name, op->def->name, op->loc.line};
    counter->ops[estimate->op_count++] = work;
    AK_TRY(count_flops(counter, op, work));
    tensor_state *source = all.activation ? counter->states[all.activation->id] : NULL;
    if (!source || !is_free(op, &all, source))
        return count_compute(counter, op, &all, work);
    work->weight_bytes =
        ak_op_is(op, "quantize") || op->def->op_class != AK_CLASS_BINARY ? 0 : all.unread_bytes;
    pass_through(counter, op, source);
    return ANEKIT_OK;
}

/* A port lives in main memory, in padded rows. */
static anekit_status count_port(work_counter *counter, const ak_value *port, double *copied_bytes)
{
    tensor_state *state = state_of(counter, port);
    if (!state)
        return ak_fail_memory(counter->diags);
    const anekit_type *type = &port->tensor.type;
    double row_bytes = (double)(type->rank ? AK_MAX(type->dims[type->rank - 1], 1) : 1) *
                       element_bytes(type->dtype);
    state->bytes =
        engine_bytes(port) / row_bytes * ceil(row_bytes / AK_CHIP_ROW_BYTES) * AK_CHIP_ROW_BYTES;
    state->share_off_chip = 1;
    charge_write(state);
    if (port->tensor.kind != AK_KIND_STATE)
        *copied_bytes += (double)ak_bytes(&port->tensor);
    return ANEKIT_OK;
}

static anekit_status count_function(work_counter *counter, const ak_func *func)
{
    anekit_estimate *estimate = counter->estimate;
    counter->ops = AK_NEW(counter->arena, anekit_op_estimate *, func->info.op_count);
    counter->states = AK_NEW(&counter->scratch, tensor_state *, func->value_count);
    if (!counter->ops || !counter->states)
        return ak_fail_memory(counter->diags);
    estimate->ops = (const anekit_op_estimate *const *)counter->ops;
    for (size_t i = 0; i < func->info.input_count; i++)
        AK_TRY(count_port(counter, func->body->params[i], &estimate->input_bytes));
    AK_TRY(ak_block_walk(func->body, count_op, counter));
    for (size_t i = 0; i < func->info.output_count; i++)
        AK_TRY(count_port(counter, func->outputs[i], &estimate->output_bytes));
    return ANEKIT_OK;
}

anekit_status ak_cost_count_work(const ak_func *func, const ak_chip *chip, ak_arena *arena,
                                 anekit_estimate *out, anekit_diags *diags)
{
    *out = (anekit_estimate){0};
    work_counter counter = {ak_chip_family(chip), out, .arena = arena, .diags = diags};
    anekit_status status = count_function(&counter, func);
    ak_arena_free(&counter.scratch);
    ak_arena_free(&counter.call_scratch);
    return status;
}
