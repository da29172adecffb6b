/* lstm, gru and rnn. One product gives the input's share of every step's gates; then each step is a
 * small product and a few passes over the gates. */
#include "ops/recurrent.h"

#include "backend/cpu/lower/dense.h"

#include <math.h>

enum {
    RNN_GATES = 1,
    GRU_GATES = 3,
    LSTM_GATES = 4
};

/* One direction. h and c are its columns of the op's results, and are updated in place. */
typedef struct recurrent_step {
    ak_recurrent layer; /* only its sizes and settings */
    const ak_kernels *kernels;
    bool is_reverse, keeps_time; /* the latter: results are in the input's order */
    const ak_matmul *plan, *reset_plan;
    ak_ref from_x, gates, bias, peephole, h, c, sequence, scratch, reset_scratch;
    size_t hidden, width;
} recurrent_step;

static void apply(const recurrent_step *s, ak_opcode opcode, float *y, const float *a,
                  const float *b, const float *third)
{
    s->kernels->lanes[opcode](y, a, b, third, (const float[]){0, 0}, s->hidden);
}

static void activate(const recurrent_step *s, ak_gate_activation kind, float *y, const float *x,
                     size_t gate_count)
{
    static const struct {
        ak_opcode opcode;
        float k[2];
    } forms[] = {
        [AK_GATE_SIGMOID] = {AK_SIGMOID},
        [AK_GATE_TANH] = {AK_TANH},
        [AK_GATE_RELU] = {AK_CLAMP, {0, INFINITY}},
        [AK_GATE_LINEAR] = {AK_AFFINE, {1, 0}},
        [AK_GATE_SCALED_TANH] = {AK_TANH},
        [AK_GATE_HARD_SIGMOID] = {AK_AFFINE, {0.2F, 0.5F}},
    };
    size_t count = gate_count * s->hidden;
    s->kernels->lanes[forms[kind].opcode](y, x, x, x, forms[kind].k, count);
    if (kind == AK_GATE_HARD_SIGMOID)
        s->kernels->lanes[AK_CLAMP](y, y, y, y, (const float[]){0, 1}, count);
}

static void lstm_cell(const recurrent_step *s, float *gates, float *h, float *c)
{
    size_t n = s->hidden;
    float *input = gates, *forget = gates + n, *output = gates + 2 * n, *candidate = gates + 3 * n;
    const float *peephole = ak_at(s->peephole);
    for (size_t gate = 0; peephole && gate < 2; gate++)
        apply(s, AK_MUL_ADD, gates + gate * n, peephole + gate * n, c, gates + gate * n);
    activate(s, s->layer.recurrent_activation, gates, gates, 2);
    activate(s, s->layer.cell_activation, candidate, candidate, 1);
    apply(s, AK_MUL, candidate, input, candidate, candidate);
    apply(s, AK_MUL_ADD, c, forget, c, candidate);
    float clip = (float)s->layer.clip;
    if (clip < INFINITY)
        s->kernels->lanes[AK_CLAMP](c, c, c, c, (const float[]){-clip, clip}, n);
    if (peephole)
        apply(s, AK_MUL_ADD, output, peephole + 2 * n, c, output);
    activate(s, s->layer.recurrent_activation, output, output, 1);
    activate(s, s->layer.activation, candidate, c, 1);
    apply(s, AK_MUL, h, output, candidate, candidate);
}

/* `gates` holds only h's share, since the reset gate scales a part of that. */
static void gru_cell(const recurrent_step *s, const ak_run *run, float *gates, const float *from_x,
                     float *h)
{
    size_t n = s->hidden;
    float *reset = gates, *output = gates + n, *update = gates + 2 * n;
    for (size_t gate = 0; gate < GRU_GATES; gate += 2) {
        apply(s, AK_ADD, gates + gate * n, gates + gate * n, from_x + gate * n, from_x);
        activate(s, s->layer.recurrent_activation, gates + gate * n, gates + gate * n, 1);
    }
    if (s->layer.reset_after) {
        apply(s, AK_MUL_ADD, output, reset, output, from_x + n);
    } else {
        const float *bias = ak_at(s->bias);
        apply(s, AK_MUL, reset, reset, h, h);
        ak_matmul_args args = {
            reset, NULL, output,
            .epilogue = {.bias = bias ? bias + n : NULL, .residual = from_x + n}};
        ak_matmul_run(s->reset_plan, &args, ak_at(s->reset_scratch), run->cpu->pool);
    }
    activate(s, s->layer.activation, output, output, 1);
    apply(s, AK_SUB, h, h, output, output);
    apply(s, AK_MUL_ADD, h, update, h, output);
}

static anekit_status run_recurrent(void *data, ak_run *run)
{
    const recurrent_step *s = data;
    size_t steps = (size_t)s->layer.steps, batch = (size_t)s->layer.batch;
    size_t rows = (size_t)s->layer.gate_count * s->hidden;
    float *gates = ak_at(s->gates), *h = ak_at(s->h), *sequence = ak_at(s->sequence);
    for (size_t i = 0; i < steps; i++) {
        size_t time = s->is_reverse ? steps - 1 - i : i;
        const float *from_x = (const float *)ak_at(s->from_x) + time * batch * rows;
        ak_matmul_args args = {h, NULL, gates, .epilogue.bias = ak_at(s->bias)};
        args.epilogue.residual = s->layer.gate_count == GRU_GATES ? NULL : from_x;
        ak_matmul_run(s->plan, &args, ak_at(s->scratch), run->cpu->pool);
        for (size_t b = 0; b < batch; b++) {
            float *own = h + b * s->width;
            if (s->layer.gate_count == LSTM_GATES)
                lstm_cell(s, gates + b * rows, own, (float *)ak_at(s->c) + b * s->width);
            else if (s->layer.gate_count == GRU_GATES)
                gru_cell(s, run, gates + b * rows, from_x + b * rows, own);
            else
                activate(s, s->layer.activation, own, gates + b * rows, RNN_GATES);
            if (sequence)
                memcpy(sequence + ((s->keeps_time ? time : i) * batch + b) * s->width, own,
                       s->hidden * sizeof *own);
        }
    }
    return ANEKIT_OK;
}

/* Plans h times the transpose of `count` rows of the weight, from `first`. */
static ak_product plan_rows(ak_compiler *c, ak_cpu_view h, const ak_cpu_view *weight, int64_t first,
                            int64_t count)
{
    ak_cpu_view rows = ak_view_slice(weight, 0, first, count, 1);
    ak_cpu_view columns = ak_view_transposed(&rows);
    ak_cpu_view out =
        ak_view_of(NULL, &(anekit_type){ANEKIT_FP32, 2, {h.type.dims[0], count}}, NULL);
    return ak_plan_product(c, &h, &columns, &out);
}

/* This direction's columns of each of the sequence, h and c that the op has. */
static void own_columns(const ak_cpu_view *results, int64_t hidden, int direction, ak_cpu_view *out)
{
    for (int i = 0; i < 3; i++)
        out[i] = results[i].buffer ? ak_view_slice(&results[i], results[i].type.rank - 1,
                                                   direction * hidden, hidden, 1)
                                   : results[i];
}

static void emit_direction(ak_compiler *c, const ak_call *call, const ak_recurrent *layer,
                           int direction, const ak_cpu_view *results)
{
    const ak_recurrent_weights *weights = &layer->directions[direction];
    int64_t hidden = layer->hidden_size, rows = layer->gate_count * hidden;
    ak_cpu_view x = ak_argument(c, 0);
    ak_cpu_view weight_ih = ak_view_get(c, ak_value_of(call, weights->weight_ih));
    ak_cpu_view weight_hh = ak_view_get(c, ak_value_of(call, weights->weight_hh));
    ak_cpu_view input_bias = ak_dense_floats(c, call, weights->input_bias);
    ak_cpu_view bias = ak_dense_floats(c, call, weights->bias);
    ak_cpu_view peephole = ak_dense_floats(c, call, weights->peephole);
    x = ak_require(c, &x, x.type.dtype, NULL);
    ak_cpu_view from_x = ak_emit_linear(c, &x, &weight_ih, &input_bias);
    ak_cpu_view own[3];
    own_columns(results, hidden, direction, own);
    ak_product all = plan_rows(c, own[1], &weight_hh, 0, rows);
    ak_product reset = all;
    if (layer->gate_count == GRU_GATES && !layer->reset_after)
        reset = plan_rows(c, ak_view_slice(&own[1], 0, 0, 1, 1), &weight_hh, hidden, hidden);
    if (!all.plan || !reset.plan)
        return;
    ak_cpu_view gates = ak_new_floats(c, (size_t)(layer->batch * rows));
    recurrent_step step = {
        .layer = *layer,
        .kernels = c->cpu->kernels,
        .is_reverse = weights->is_reverse,
        .keeps_time = direction == 1,
        .plan = all.plan,
        .reset_plan = reset.plan,
        .from_x = ak_reads(c, &from_x),
        .gates = ak_writes(c, &gates),
        .bias = ak_reads(c, &bias),
        .peephole = ak_reads(c, &peephole),
        .sequence = own[0].buffer ? ak_writes(c, &own[0]) : (ak_ref){0},
        .h = ak_updates(c, &own[1]),
        .c = own[2].buffer ? ak_updates(c, &own[2]) : (ak_ref){0},
        .scratch = ak_writes(c, &all.scratch),
        .reset_scratch = ak_writes(c, &reset.scratch),
        .hidden = (size_t)hidden,
        .width = (size_t)(layer->direction_count * hidden),
    };
    AK_EMIT(c, "recurrent", run_recurrent, step);
}

static bool lower_recurrent(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_recurrent layer;
    if (ak_recurrent_geometry(call, &layer) != ANEKIT_OK)
        return false;
    for (int i = 0; i < layer.direction_count; i++)
        if (!ak_view_get(c, ak_value_of(call, layer.directions[i].weight_hh)).buffer->origin)
            return false;
    anekit_type type = ak_working_type(ak_result_type(c));
    ak_cpu_view results[3] = {0};
    for (size_t i = 1; i < call->result_count; i++) {
        ak_cpu_view initial =
            ak_view_get(c, ak_value_of(call, i == 1 ? layer.initial_h : layer.initial_c));
        results[i] = ak_duplicate(c, &initial, ANEKIT_FP32, NULL);
        ak_bind(c, c->op->results[i], &results[i]);
    }
    if (layer.output_sequence)
        results[0] = ak_new_view(c, &type, NULL);
    for (int direction = 0; direction < layer.direction_count; direction++)
        emit_direction(c, call, &layer, direction, results);
    if (!layer.output_sequence)
        results[0] = ak_reshaped(c, &results[1], &type);
    return ak_yield(c, &results[0]);
}

const ak_lowering ak_recurrent_lowerings[] = {
    {"lstm", lower_recurrent},
    {"gru", lower_recurrent},
    {"rnn", lower_recurrent},
    {0},
};
