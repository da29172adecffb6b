/* lstm, gru and rnn, unrolled. Each gate has a product of its own, so that no activation is sliced
 * at an offset in W. */
#include "ops/recurrent.h"
#include "passes/legalize/legalizer.h"

#include <math.h>

/* A longer sequence would make a program that takes minutes to compile. */
#define MOST_STEPS 512
#define MOST_GATES 4

enum {
    LSTM_INPUT,
    LSTM_FORGET,
    LSTM_OUTPUT,
    LSTM_CELL
};
enum {
    GRU_RESET,
    GRU_OUTPUT,
    GRU_UPDATE
};

typedef struct gate {
    ak_value *from_x; /* [steps, batch, hidden], with the bias */
    ak_value *weight, *inner_bias, *peephole;
} gate;

typedef struct cell {
    ak_emitter *e;
    const ak_recurrent *layer;
    gate gates[MOST_GATES];
    ak_value *h, *c;
    int64_t step;
} cell;

static ak_value *activate(ak_emitter *e, ak_gate_activation activation, ak_value *x)
{
    anekit_dtype dtype = ak_type_of(x)->dtype;
    if (activation == AK_GATE_LINEAR)
        return x;
    if (activation != AK_GATE_HARD_SIGMOID)
        return ak_emit_unary(e,
                             activation == AK_GATE_SIGMOID ? "sigmoid"
                             : activation == AK_GATE_RELU  ? "relu"
                                                           : "tanh",
                             x);
    ak_value *slope = ak_emit_number(e, dtype, 0.2), *offset = ak_emit_number(e, dtype, 0.5);
    return AK_EMIT(e, "sigmoid_hard", {"x", x}, {"alpha", slope}, {"beta", offset});
}

/* One gate's rows of a parameter, which for the backward direction has a name of its own. */
static ak_value *gate_rows(const cell *s, const ak_op *op, const char *param, int index)
{
    ak_value *whole = ak_new_arg(s->e, op, param);
    int64_t hidden = s->layer->hidden_size;
    return whole ? ak_emit_slice(s->e, whole, 0, index * hidden, hidden) : NULL;
}

static void prepare_gate(cell *s, const ak_op *op, bool is_back, int index)
{
    ak_emitter *e = s->e;
    gate *g = &s->gates[index];
    ak_value *weight = gate_rows(s, op, is_back ? "weight_ih_back" : "weight_ih", index);
    ak_value *bias = gate_rows(s, op, is_back ? "bias_back" : "bias", index);
    g->weight = gate_rows(s, op, is_back ? "weight_hh_back" : "weight_hh", index);
    if (index != LSTM_CELL)
        g->peephole = gate_rows(s, op, is_back ? "peephole_back" : "peephole", index);
    if (s->layer->reset_after && index == GRU_OUTPUT)
        g->inner_bias = bias, bias = NULL;
    bias = ak_emit_sum(e, bias, gate_rows(s, op, "input_bias", index));
    g->from_x = ak_emit_sum(e, ak_emit_matmul(e, ak_new_arg(e, op, "x"), weight, true), bias);
}

static ak_value *from_x(const cell *s, int index)
{
    return ak_emit_slice(s->e, s->gates[index].from_x, 0, s->step, 1);
}

static ak_value *from_h(const cell *s, int index, ak_value *h)
{
    return ak_emit_sum(s->e, ak_emit_matmul(s->e, h, s->gates[index].weight, true),
                       s->gates[index].inner_bias);
}

static ak_value *open_gate(const cell *s, int index, ak_gate_activation activation)
{
    ak_emitter *e = s->e;
    ak_value *sum = from_x(s, index);
    sum = ak_emit_sum(e, sum, from_h(s, index, s->h));
    if (s->gates[index].peephole)
        sum = ak_emit_sum(e, sum, ak_emit_binary(e, "mul", s->c, s->gates[index].peephole));
    return activate(e, activation, sum);
}

static void lstm_step(cell *s)
{
    ak_emitter *e = s->e;
    const ak_recurrent *layer = s->layer;
    ak_value *input = open_gate(s, LSTM_INPUT, layer->recurrent_activation);
    ak_value *added =
        ak_emit_binary(e, "mul", input, open_gate(s, LSTM_CELL, layer->cell_activation));
    ak_value *kept =
        ak_emit_binary(e, "mul", open_gate(s, LSTM_FORGET, layer->recurrent_activation), s->c);
    s->c = ak_emit_sum(e, kept, added);
    if (isfinite(layer->clip))
        s->c =
            ak_emit_with(e, "maximum", ak_emit_with(e, "minimum", s->c, layer->clip), -layer->clip);
    ak_value *output = open_gate(s, LSTM_OUTPUT, layer->recurrent_activation);
    s->h = ak_emit_binary(e, "mul", output, activate(e, layer->activation, s->c));
}

static void gru_step(cell *s)
{
    ak_emitter *e = s->e;
    const ak_recurrent *layer = s->layer;
    ak_value *reset = open_gate(s, GRU_RESET, layer->recurrent_activation);
    ak_value *update = open_gate(s, GRU_UPDATE, layer->recurrent_activation);
    ak_value *carried = layer->reset_after
                            ? ak_emit_binary(e, "mul", reset, from_h(s, GRU_OUTPUT, s->h))
                            : from_h(s, GRU_OUTPUT, ak_emit_binary(e, "mul", reset, s->h));
    ak_value *output =
        activate(e, layer->activation, ak_emit_sum(e, from_x(s, GRU_OUTPUT), carried));
    s->h = ak_emit_sum(e, output,
                       ak_emit_binary(e, "mul", update, ak_emit_binary(e, "sub", s->h, output)));
}

/* A direction's part of a first state, as [1, batch, hidden]. */
static ak_value *first_state(const cell *s, const ak_op *op, const char *param, int direction)
{
    ak_value *whole = ak_new_arg(s->e, op, param);
    int64_t hidden = s->layer->hidden_size;
    return whole ? AK_RESHAPE(s->e, ak_emit_slice(s->e, whole, 1, direction * hidden, hidden), 1,
                              s->layer->batch, hidden)
                 : NULL;
}

/* Gives the direction's part of each of the op's results. */
static void run_direction(ak_emitter *e, const ak_op *op, const ak_recurrent *layer, int direction,
                          ak_pieces results[3])
{
    cell s = {e, layer};
    for (int index = 0; index < layer->gate_count; index++)
        prepare_gate(&s, op, direction == 1, index);
    s.h = first_state(&s, op, "initial_h", direction);
    s.c = first_state(&s, op, "initial_c", direction);
    ak_value **sequence = ak_emitter_alloc(e, (size_t)layer->steps, sizeof(ak_value *));
    for (int64_t i = 0; sequence && i < layer->steps; i++) {
        s.step = layer->directions[direction].is_reverse ? layer->steps - 1 - i : i;
        if (ak_op_is(op, "lstm"))
            lstm_step(&s);
        else if (ak_op_is(op, "gru"))
            gru_step(&s);
        else
            s.h = open_gate(&s, 0, layer->activation);
        sequence[direction == 1 ? s.step : i] = s.h;
    }
    ak_pieces_add(e, &results[0],
                  layer->output_sequence && sequence
                      ? ak_emit_concat(e, sequence, (size_t)layer->steps, 0)
                      : s.h);
    ak_pieces_add(e, &results[1], s.h);
    ak_pieces_add(e, &results[2], s.c);
}

static ak_value *unroll(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_call call;
    ak_recurrent layer;
    if (!ak_emitter_call(e, op, &call) || ak_recurrent_geometry(&call, &layer) != ANEKIT_OK ||
        layer.steps > MOST_STEPS)
        return NULL;
    ak_pieces results[3] = {0};
    for (int direction = 0; direction < layer.direction_count; direction++)
        run_direction(e, op, &layer, direction, results);
    for (size_t i = 1; i < op->result_count; i++)
        ak_rewrite_map(
            e->rewriter, op->results[i],
            ak_emit_reshape(e, ak_pieces_join(e, &results[i], 2), ak_type_of(op->results[i])));
    return ak_pieces_join(e, &results[0], 2);
}

const ak_rewrite ak_recurrent_rewrites[] = {
    {AK_RULE_OP_UNSUPPORTED, "lstm gru rnn", unroll, "unrolled the steps"},
    {0},
};
