/* lstm, gru and rnn. Where coremltools' documentation is silent or differs from its own tests,
 * which run on Core ML, the tests decide: the order of a reversed layer's outputs, the place of
 * lstm's clip and peepholes, and the place of gru's reset gate. */
#include "ops/recurrent.h"

#include "ops/operands.h"
#include "ops/registry.h"

#include <math.h>

enum {
    RNN_GATES = 1,
    GRU_GATES = 3,
    LSTM_GATES = 4
};
static const int rnn_gates = RNN_GATES, gru_gates = GRU_GATES, lstm_gates = LSTM_GATES;

/* The ops give no coefficients for the last two, so they take the defaults of the ops scaled_tanh
 * and sigmoid_hard. */
double ak_gate_activate(ak_gate_activation activation, double x)
{
    switch (activation) {
    case AK_GATE_SIGMOID:
        return 1 / (1 + exp(-x));
    case AK_GATE_RELU:
        return x < 0 ? 0 : x;
    case AK_GATE_LINEAR:
        return x;
    case AK_GATE_HARD_SIGMOID:
        x = 0.2 * x + 0.5;
        return x < 0 ? 0 : AK_MIN(1, x);
    case AK_GATE_TANH:
    case AK_GATE_SCALED_TANH:
        break;
    }
    return tanh(x);
}

/* The three ops share parameters by name. One that an op lacks counts as omitted. */
static anekit_status find_tensor(const ak_call *call, const char *name, const anekit_type *shape,
                                 const ak_tensor **out)
{
    int param = ak_param_index(call->def, name);
    *out = param < 0 ? NULL : call->args[param];
    return *out ? ak_require_shape(call, param, shape) : ANEKIT_OK;
}

static anekit_status find_activation(const ak_call *call, const char *name, ak_gate_activation *out)
{
    static const char *const names[] = {"sigmoid",     "tanh",         "relu",         "linear",
                                        "scaled_tanh", "hard_sigmoid", "sigmoid_hard", NULL};
    int param = ak_param_index(call->def, name), choice = AK_GATE_LINEAR;
    if (param >= 0)
        AK_TRY(ak_call_choice(call, param, names, &choice));
    *out = (ak_gate_activation)AK_MIN(choice, AK_GATE_HARD_SIGMOID);
    return ANEKIT_OK;
}

static anekit_status find_weights(const ak_call *call, ak_recurrent *layer, int direction)
{
    static const char *const names[2][4] = {
        {"weight_ih", "weight_hh", "bias", "peephole"},
        {"weight_ih_back", "weight_hh_back", "bias_back", "peephole_back"},
    };
    const char *const *name = names[direction];
    ak_recurrent_weights *weights = &layer->directions[direction];
    int64_t hidden = layer->hidden_size, rows = layer->gate_count * hidden;
    AK_TRY(find_tensor(call, name[0], AK_SHAPE(2, rows, layer->input_size), &weights->weight_ih));
    AK_TRY(find_tensor(call, name[1], AK_SHAPE(2, rows, hidden), &weights->weight_hh));
    AK_TRY(find_tensor(call, name[2], AK_SHAPE(1, rows), &weights->bias));
    AK_TRY(find_tensor(call, name[3], AK_SHAPE(1, 3 * hidden), &weights->peephole));
    AK_TRY(find_tensor(call, "input_bias", AK_SHAPE(1, rows), &weights->input_bias));
    if (!weights->weight_ih || !weights->weight_hh)
        return ak_call_invalid(call, "a bidirectional layer needs %s and %s", name[0], name[1]);
    return ANEKIT_OK;
}

static anekit_status find_settings(const ak_call *call, ak_recurrent *layer)
{
    static const char *const one_way[] = {"forward", "reverse", NULL};
    static const char *const two_way[] = {"forward", "reverse", "bidirectional", NULL};
    int direction;
    AK_TRY(ak_call_choice(call, ak_param_index(call->def, "direction"),
                          layer->gate_count == LSTM_GATES ? two_way : one_way, &direction));
    layer->direction_count = direction == 2 ? 2 : 1;
    layer->directions[0].is_reverse = direction == 1;
    layer->directions[1].is_reverse = true;
    layer->output_sequence = ak_call_bool(call, ak_param_index(call->def, "output_sequence"));
    int reset = ak_param_index(call->def, "reset_after"), clip = ak_param_index(call->def, "clip");
    layer->reset_after = reset >= 0 && ak_call_bool(call, reset);
    layer->clip = clip >= 0 && call->args[clip] ? ak_call_float(call, clip) : INFINITY;
    if (!(layer->clip >= 0))
        return ak_call_invalid(call, "clip is %g, but must be 0 or more", layer->clip);
    AK_TRY(find_activation(call, "recurrent_activation", &layer->recurrent_activation));
    AK_TRY(find_activation(call, "cell_activation", &layer->cell_activation));
    return find_activation(call, "activation", &layer->activation);
}

anekit_status ak_recurrent_geometry(const ak_call *call, ak_recurrent *layer)
{
    int weight_hh = ak_param_index(call->def, "weight_hh");
    AK_TRY(ak_require_rank(call, 0, 3, 3));
    AK_TRY(ak_require_rank(call, weight_hh, 2, 2));
    const anekit_type *x = &call->args[0]->type;
    *layer = (ak_recurrent){.steps = x->dims[0],
                            .batch = x->dims[1],
                            .input_size = x->dims[2],
                            .hidden_size = call->args[weight_hh]->type.dims[1],
                            .gate_count = *(const int *)call->def->variant,
                            .x = call->args[0]};
    if (layer->hidden_size < 1 || layer->input_size == 0)
        return ak_call_invalid(call, "x has shape %s and weight_hh %s, but neither may end with 0",
                               ak_shape_text(x).text,
                               ak_shape_text(&call->args[weight_hh]->type).text);
    AK_TRY(find_settings(call, layer));
    for (int direction = 0; direction < layer->direction_count; direction++)
        AK_TRY(find_weights(call, layer, direction));
    const anekit_type *state =
        AK_SHAPE(2, layer->batch, layer->direction_count * layer->hidden_size);
    AK_TRY(find_tensor(call, "initial_h", state, &layer->initial_h));
    return find_tensor(call, "initial_c", state, &layer->initial_c);
}

static anekit_status recurrent_infer(ak_call *call)
{
    ak_recurrent layer;
    AK_TRY(ak_recurrent_geometry(call, &layer));
    AK_TRY(ak_call_set_result_count(call, layer.initial_c ? 3 : 2));
    anekit_dtype dtype = layer.x->type.dtype;
    int64_t width = layer.direction_count * layer.hidden_size;
    call->results[0].type =
        (anekit_type){dtype, 3, {layer.output_sequence ? layer.steps : 1, layer.batch, width}};
    for (size_t i = 1; i < call->result_count; i++)
        call->results[i].type = (anekit_type){dtype, 2, {layer.batch, width}};
    return ANEKIT_OK;
}

/* One direction's weights, and the state of one sequence. */
typedef struct cell {
    const ak_recurrent *layer;
    size_t hidden, rows;
    double *weight_ih, *weight_hh, *bias, *input_bias, *peephole;
    double *x, *from_x, *from_h; /* the step's input, and the gates' two halves */
    double *h, *c;               /* a gru keeps its reset h in `c` */
} cell;

static double *doubles_or_zeros(const ak_call *call, const ak_tensor *tensor, size_t count)
{
    return tensor ? ak_call_doubles(call, tensor) : ak_call_scratch(call, count, sizeof(double));
}

static anekit_status load_cell(const ak_call *call, const ak_recurrent *layer, int direction,
                               cell *out)
{
    const ak_recurrent_weights *weights = &layer->directions[direction];
    size_t hidden = (size_t)layer->hidden_size, rows = (size_t)layer->gate_count * hidden;
    double *work =
        ak_call_scratch(call, 2 * rows + 2 * hidden + (size_t)layer->input_size, sizeof(double));
    if (!work)
        return ANEKIT_ERROR_MEMORY;
    *out = (cell){
        .layer = layer,
        .hidden = hidden,
        .rows = rows,
        .weight_ih = ak_call_doubles(call, weights->weight_ih),
        .weight_hh = ak_call_doubles(call, weights->weight_hh),
        .bias = doubles_or_zeros(call, weights->bias, rows),
        .input_bias = doubles_or_zeros(call, weights->input_bias, rows),
        .peephole = weights->peephole ? ak_call_doubles(call, weights->peephole) : NULL,
        .from_x = work,
        .from_h = work + rows,
        .h = work + 2 * rows,
        .c = work + 2 * rows + hidden,
        .x = work + 2 * rows + 2 * hidden,
    };
    bool has_all = out->weight_ih && out->weight_hh && out->bias && out->input_bias &&
                   (out->peephole || !weights->peephole);
    return has_all ? ANEKIT_OK : ANEKIT_ERROR_MEMORY;
}

static double gate_input(const cell *s, size_t gate, size_t i)
{
    size_t row = gate * s->hidden + i;
    double sum = s->from_x[row] + s->input_bias[row] + s->from_h[row] + s->bias[row];
    return s->peephole && gate < 3 ? sum + s->peephole[row] * s->c[i] : sum;
}

static void lstm_step(cell *s)
{
    const ak_recurrent *layer = s->layer;
    for (size_t i = 0; i < s->hidden; i++) {
        double input = ak_gate_activate(layer->recurrent_activation, gate_input(s, 0, i));
        double forget = ak_gate_activate(layer->recurrent_activation, gate_input(s, 1, i));
        double candidate = ak_gate_activate(layer->cell_activation, gate_input(s, 3, i));
        double c = forget * s->c[i] + input * candidate;
        s->c[i] = fabs(c) > layer->clip ? copysign(layer->clip, c) : c;
        double output = ak_gate_activate(layer->recurrent_activation, gate_input(s, 2, i));
        s->h[i] = output * ak_gate_activate(layer->activation, s->c[i]);
    }
}

static void gru_step(cell *s)
{
    const ak_recurrent *layer = s->layer;
    size_t n = s->hidden;
    for (size_t i = 0; i < n; i++) {
        double reset = ak_gate_activate(layer->recurrent_activation, gate_input(s, 0, i));
        s->c[i] = reset * s->h[i];
        /* gate_input adds the bias, of which only a part must remain. */
        s->from_h[n + i] = reset * (s->from_h[n + i] + s->bias[n + i]) - s->bias[n + i];
    }
    if (!layer->reset_after)
        ak_dot_rows(s->weight_hh + n * n, n, n, s->c, s->from_h + n);
    for (size_t i = 0; i < n; i++) {
        double update = ak_gate_activate(layer->recurrent_activation, gate_input(s, 2, i));
        double output = ak_gate_activate(layer->activation, gate_input(s, 1, i));
        s->h[i] = (1 - update) * output + update * s->h[i];
    }
}

static void step(cell *s)
{
    ak_dot_rows(s->weight_ih, s->rows, (size_t)s->layer->input_size, s->x, s->from_x);
    ak_dot_rows(s->weight_hh, s->rows, s->hidden, s->h, s->from_h);
    if (s->layer->gate_count == LSTM_GATES) {
        lstm_step(s);
    } else if (s->layer->gate_count == GRU_GATES) {
        gru_step(s);
    } else {
        for (size_t i = 0; i < s->hidden; i++)
            s->h[i] = ak_gate_activate(s->layer->activation, gate_input(s, 0, i));
    }
}

static void run_sequence(ak_call *call, cell *s, int direction, size_t sequence)
{
    const ak_recurrent *layer = s->layer;
    size_t steps = (size_t)layer->steps, batch = (size_t)layer->batch;
    size_t inputs = (size_t)layer->input_size, width = (size_t)layer->direction_count * s->hidden;
    size_t state = sequence * width + (size_t)direction * s->hidden;
    ak_read_doubles(layer->initial_h, state, s->hidden, s->h);
    if (layer->initial_c)
        ak_read_doubles(layer->initial_c, state, s->hidden, s->c);
    for (size_t i = 0; i < steps; i++) {
        size_t t = layer->directions[direction].is_reverse ? steps - 1 - i : i;
        ak_read_doubles(layer->x, (t * batch + sequence) * inputs, inputs, s->x);
        step(s);
        if (layer->output_sequence)
            ak_write_doubles(&call->results[0], (direction == 1 ? t : i) * batch * width + state,
                             s->hidden, s->h);
    }
    if (!layer->output_sequence)
        ak_write_doubles(&call->results[0], state, s->hidden, s->h);
    ak_write_doubles(&call->results[1], state, s->hidden, s->h);
    if (layer->initial_c)
        ak_write_doubles(&call->results[2], state, s->hidden, s->c);
}

static anekit_status recurrent_eval(ak_call *call)
{
    ak_recurrent layer;
    AK_TRY(ak_recurrent_geometry(call, &layer));
    for (int direction = 0; direction < layer.direction_count; direction++) {
        cell state;
        AK_TRY(load_cell(call, &layer, direction, &state));
        for (size_t sequence = 0; sequence < (size_t)layer.batch; sequence++)
            run_sequence(call, &state, direction, sequence);
    }
    return ANEKIT_OK;
}

static double recurrent_flops(const ak_call *call)
{
    ak_recurrent layer;
    if (ak_recurrent_geometry(call, &layer) != ANEKIT_OK)
        return 0;
    double weights = ak_nominal_count(&layer.directions[0].weight_ih->type, 0, 2) +
                     ak_nominal_count(&layer.directions[0].weight_hh->type, 0, 2);
    return 2 * weights * layer.direction_count * ak_nominal_count(&layer.x->type, 0, 2);
}

#define WEIGHT (AK_SAME | AK_CONST)
#define FP32 AK_DTYPE(ANEKIT_FP32)

/* clang-format off */
#define RNN_PARAMS(floats) \
    {"x", (floats), AK_SAME}, \
    {"initial_h", (floats), AK_SAME}, \
    {"weight_ih", (floats), WEIGHT}, \
    {"weight_hh", (floats), WEIGHT}, \
    {"bias", (floats), WEIGHT | AK_OPTIONAL}, \
    {"direction", AK_STRING, AK_SETTING, "forward"}, \
    {"output_sequence", AK_BOOL, AK_SETTING, "false"}, \
    {"activation", AK_STRING, AK_SETTING, "tanh"}
#define GRU_PARAMS(floats) \
    RNN_PARAMS(floats), \
    {"recurrent_activation", AK_STRING, AK_SETTING, "sigmoid"}
#define LSTM_PARAMS(floats) \
    GRU_PARAMS(floats), \
    {"cell_activation", AK_STRING, AK_SETTING, "tanh"}, \
    {"initial_c", (floats), AK_SAME}, \
    {"peephole", (floats), WEIGHT | AK_OPTIONAL}, \
    {"weight_ih_back", (floats), WEIGHT | AK_OPTIONAL}, \
    {"weight_hh_back", (floats), WEIGHT | AK_OPTIONAL}, \
    {"bias_back", (floats), WEIGHT | AK_OPTIONAL}, \
    {"peephole_back", (floats), WEIGHT | AK_OPTIONAL}, \
    {"clip", (floats), AK_SAME | AK_SETTING | AK_OPTIONAL}
/* clang-format on */

static const ak_param rnn_params[] = {RNN_PARAMS(FP32), {0}};
static const ak_param rnn_params_17[] = {RNN_PARAMS(AK_FLOATS), {0}};
static const ak_param lstm_params[] = {LSTM_PARAMS(FP32), {0}};
static const ak_param lstm_params_17[] = {LSTM_PARAMS(AK_FLOATS), {0}};
static const ak_param gru_params[] = {GRU_PARAMS(FP32), {0}};
static const ak_param gru_params_17[] = {
    GRU_PARAMS(AK_FLOATS),
    {"reset_after", AK_BOOL, AK_SETTING, "false", 18},
    {"input_bias", AK_FLOATS, WEIGHT | AK_OPTIONAL, NULL, 18},
    {0},
};

#define LAYER(gates) recurrent_infer, recurrent_eval, .flops = recurrent_flops, .variant = &(gates)

const ak_op_def ak_ops_recurrent[] = {
    {"rnn", 0, AK_CLASS_OTHER, rnn_params, LAYER(rnn_gates)},
    {"rnn", 17, AK_CLASS_OTHER, rnn_params_17, LAYER(rnn_gates)},
    {"gru", 0, AK_CLASS_OTHER, gru_params, LAYER(gru_gates)},
    {"gru", 17, AK_CLASS_OTHER, gru_params_17, LAYER(gru_gates)},
    {"lstm", 0, AK_CLASS_OTHER, lstm_params, LAYER(lstm_gates)},
    {"lstm", 17, AK_CLASS_OTHER, lstm_params_17, LAYER(lstm_gates)},
    {0},
};
