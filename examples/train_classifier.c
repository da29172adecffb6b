/* Builds a small CNN and trains it to tell horizontal, vertical and diagonal strokes apart.
 *
 *     train_classifier [DEVICE]        such as cpu or sim:m4
 *
 * One program computes the loss and every gradient. The weights are its inputs, so nothing is
 * compiled in the loop, and the host keeps them in fp32 and applies the updates. */
#include <anekit/anekit.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    BATCH = 16,
    SIDE = 8,
    CLASSES = 4,
    FILTERS = 8,
    FEATURES = FILTERS * (SIDE / 2) * (SIDE / 2),
    PARAMETERS = 3,
    MOST_ELEMENTS = CLASSES * FEATURES,
    STEPS = 60,
    TEST_BATCHES = 8,
    LOSS_SCALE = 256, /* keeps small gradients alive in fp16 */
};

typedef struct parameter {
    const char *name, *gradient_name;
    anekit_type type;
    float spread; /* of the first values */
    float values[MOST_ELEMENTS], velocity[MOST_ELEMENTS];
} parameter;

static parameter parameters[PARAMETERS] = {
    {"filters", "filters_grad", {ANEKIT_FP16, 4, {FILTERS, 1, 3, 3}}, 0.5F},
    {"bias", "bias_grad", {ANEKIT_FP16, 4, {1, FILTERS, 1, 1}}, 0},
    {"head", "head_grad", {ANEKIT_FP16, 2, {CLASSES, FEATURES}}, 0.1F},
};

static uint32_t draw(uint32_t limit)
{
    static uint32_t state = 1;
    state = state * 1664525U + 1013904223U;
    return (state >> 8) % limit;
}

static float noise(float spread)
{
    return spread * ((float)draw(2001) / 1000 - 1);
}

static anekit_value *logits_of(anekit_builder *b, anekit_value *x, anekit_value *const *weights)
{
    x = ANEKIT_OP(b, "conv", {"x", x}, {"weight", weights[0]},
                  {"pad_type", anekit_builder_string(b, "same")});
    x = ANEKIT_OP(b, "relu", {"x", ANEKIT_OP(b, "add", {"x", x}, {"y", weights[1]})});
    anekit_value *two = ANEKIT_INTS(b, 2, 2);
    x = ANEKIT_OP(b, "max_pool", {"x", x}, {"kernel_sizes", two}, {"strides", two},
                  {"pad_type", anekit_builder_string(b, "valid")});
    x = ANEKIT_OP(b, "reshape", {"x", x}, {"shape", ANEKIT_INTS(b, BATCH, FEATURES)});
    return ANEKIT_OP(b, "matmul", {"x", x}, {"y", weights[2]},
                     {"transpose_y", anekit_builder_bool(b, true)});
}

/* The targets are one-hot, because the Neural Engine cannot index. */
static anekit_value *cross_entropy(anekit_builder *b, anekit_value *logits, anekit_value *targets)
{
    anekit_value *classes = ANEKIT_INTS(b, 1);
    anekit_value *all = ANEKIT_OP(b, "reduce_log_sum_exp", {"x", logits}, {"axes", classes});
    anekit_value *right = ANEKIT_OP(b, "mul", {"x", logits}, {"y", targets});
    right = ANEKIT_OP(b, "reduce_sum", {"x", right}, {"axes", classes});
    return ANEKIT_OP(b, "reduce_mean", {"x", ANEKIT_OP(b, "sub", {"x", all}, {"y", right})});
}

static anekit_status build(anekit_module **module, anekit_diags *diags)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *images =
        anekit_builder_input(b, "images", &(anekit_type){ANEKIT_FP16, 4, {BATCH, 1, SIDE, SIDE}});
    anekit_value *targets =
        anekit_builder_input(b, "targets", &(anekit_type){ANEKIT_FP16, 2, {BATCH, CLASSES}});
    anekit_value *weights[PARAMETERS], *gradients[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        weights[i] = anekit_builder_input(b, parameters[i].name, &parameters[i].type);
    anekit_value *logits = logits_of(b, images, weights), *loss = cross_entropy(b, logits, targets);
    anekit_value *seed = anekit_builder_scalar(b, ANEKIT_FP16, LOSS_SCALE);
    anekit_builder_gradients(b, &loss, &seed, 1, weights, gradients, PARAMETERS);
    anekit_builder_output(b, "logits", logits);
    anekit_builder_output(b, "loss", loss);
    for (int i = 0; i < PARAMETERS; i++)
        anekit_builder_output(b, parameters[i].gradient_name, gradients[i]);
    anekit_status status = anekit_builder_finish(b, module, diags);
    anekit_builder_destroy(b);
    return status;
}

static bool put(anekit_request *request, const char *port, const float *from, anekit_diags *diags)
{
    anekit_buffer *buffer = anekit_request_buffer(request, port, diags);
    return buffer && anekit_buffer_write_floats(
                         buffer, from, (size_t)anekit_type_count(anekit_buffer_type(buffer)),
                         diags) == ANEKIT_OK;
}

static bool get(anekit_request *request, const char *port, float *to, anekit_diags *diags)
{
    anekit_buffer *buffer = anekit_request_buffer(request, port, diags);
    return buffer && anekit_buffer_read_floats(
                         buffer, to, (size_t)anekit_type_count(anekit_buffer_type(buffer)),
                         diags) == ANEKIT_OK;
}

/* Runs the program on a fresh batch: strokes of five pixels, anywhere, on noise. */
static bool run_batch(anekit_request *request, int *labels, anekit_diags *diags)
{
    static const int steps[CLASSES] = {1, SIDE, SIDE + 1, SIDE - 1};
    float images[BATCH * SIDE * SIDE], targets[BATCH * CLASSES] = {0};
    for (int i = 0; i < BATCH * SIDE * SIDE; i++)
        images[i] = noise(0.3F);
    for (int i = 0; i < BATCH; i++) {
        labels[i] = (int)draw(CLASSES);
        targets[i * CLASSES + labels[i]] = 1;
        int row = 2 + (int)draw(SIDE - 4), column = 2 + (int)draw(SIDE - 4);
        for (int k = -2; k <= 2; k++)
            images[(i * SIDE + row) * SIDE + column + k * steps[labels[i]]] += 1;
    }
    bool ok = put(request, "images", images, diags) && put(request, "targets", targets, diags);
    for (int i = 0; ok && i < PARAMETERS; i++)
        ok = put(request, parameters[i].name, parameters[i].values, diags);
    return ok && anekit_request_run(request, diags) == ANEKIT_OK;
}

/* Gradient descent with momentum. */
static bool train(anekit_request *request, anekit_diags *diags)
{
    for (parameter *p = parameters; p < parameters + PARAMETERS; p++)
        for (size_t i = 0; i < (size_t)anekit_type_count(&p->type); i++)
            p->values[i] = noise(p->spread);
    for (int step = 1; step <= STEPS; step++) {
        int labels[BATCH];
        float loss, gradient[MOST_ELEMENTS];
        if (!run_batch(request, labels, diags) || !get(request, "loss", &loss, diags))
            return false;
        if (step == 1 || step % 10 == 0)
            printf("step %2d: loss %.3f\n", step, (double)loss);
        for (parameter *p = parameters; p < parameters + PARAMETERS; p++) {
            if (!get(request, p->gradient_name, gradient, diags))
                return false;
            for (size_t i = 0; i < (size_t)anekit_type_count(&p->type); i++) {
                p->velocity[i] = 0.9F * p->velocity[i] + gradient[i] / LOSS_SCALE;
                p->values[i] -= 0.05F * p->velocity[i];
            }
        }
    }
    return true;
}

static bool test(anekit_request *request, const char *device, anekit_diags *diags)
{
    int right = 0;
    for (int batch = 0; batch < TEST_BATCHES; batch++) {
        int labels[BATCH];
        float logits[BATCH][CLASSES];
        if (!run_batch(request, labels, diags) || !get(request, "logits", (float *)logits, diags))
            return false;
        for (int i = 0; i < BATCH; i++) {
            int best = 0;
            for (int k = 1; k < CLASSES; k++)
                best = logits[i][k] > logits[i][best] ? k : best;
            right += best == labels[i];
        }
    }
    printf("%d of %d new images are right, on %s\n", right, TEST_BATCHES * BATCH, device);
    return true;
}

int main(int argc, char **argv)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_module *module = NULL;
    anekit_device *device = NULL;
    anekit_program *program = NULL;
    anekit_request *request = NULL;
    bool ok = build(&module, diags) == ANEKIT_OK &&
              anekit_device_open(argc > 1 ? argv[1] : "auto", NULL, &device, diags) == ANEKIT_OK &&
              anekit_device_compile(device, module, NULL, &program, diags) == ANEKIT_OK &&
              anekit_request_create(program, &request, diags) == ANEKIT_OK &&
              train(request, diags) && test(request, anekit_device_name(device), diags);
    if (!ok)
        (void)fputs(anekit_diags_text(diags), stderr);
    anekit_request_destroy(request);
    anekit_program_destroy(program);
    anekit_device_destroy(device);
    anekit_module_destroy(module);
    anekit_diags_destroy(diags);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
