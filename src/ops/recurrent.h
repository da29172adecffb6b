/* The geometry of lstm, gru and rnn. */
#ifndef AK_OPS_RECURRENT_H
#define AK_OPS_RECURRENT_H

#include "ir/op_def.h"

typedef enum ak_gate_activation {
    AK_GATE_SIGMOID,
    AK_GATE_TANH,
    AK_GATE_RELU,
    AK_GATE_LINEAR,
    AK_GATE_SCALED_TANH,
    AK_GATE_HARD_SIGMOID,
} ak_gate_activation;

/* One direction. Rows come in blocks of hidden_size, a block per gate:
 * lstm: input, forget, output, cell (peepholes: the first three); gru: reset, output, update. */
typedef struct ak_recurrent_weights {
    const ak_tensor *weight_ih, *weight_hh;
    const ak_tensor *bias, *peephole, *input_bias; /* NULL where omitted */
    bool is_reverse;
} ak_recurrent_weights;

/* x is [steps, batch, input_size]. States are [batch, direction_count * hidden_size]. The results
 * are h at each step (or only the final one), the final h and, in lstm, the final c. The backward
 * half of a bidirectional lstm lines its steps up with x's, but a layer that runs only in reverse
 * gives them in the order in which it computes them. */
typedef struct ak_recurrent {
    int64_t steps, batch, input_size, hidden_size;
    int gate_count; /* 4 in lstm, 3 in gru, 1 in rnn */
    int direction_count;
    const ak_tensor *x, *initial_h, *initial_c;
    ak_recurrent_weights directions[2];
    bool output_sequence;
    bool reset_after; /* gru: the reset gate also scales the output gate's `bias` */
    ak_gate_activation recurrent_activation, cell_activation, activation;
    double clip; /* lstm: the bound of the cell state, or infinity */
} ak_recurrent;

/* This cannot fail on a call that has passed `infer`. */
anekit_status ak_recurrent_geometry(const ak_call *call, ak_recurrent *layer);

double ak_gate_activate(ak_gate_activation activation, double x);

#endif
