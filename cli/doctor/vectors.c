/* Inputs whose outputs on silicon others have published. The M1 rows are from chapters 3 and 12 of
 * sbryngelson/ane-guide at 9eb1afe (CC BY 4.0). The others are from sbryngelson/ANEForge:
 * bench/numeric_cliffs.py at 7ec4a50, tests/test_espresso_workarounds.py at 5979658,
 * aneforge/_compile.py at 8314337, issues 112 and 115, and pull request 116. */
#include "exam.h"

#include <math.h>
#include <string.h>

#define INF INFINITY
#define LIST(...)                                                                                  \
    {                                                                                              \
        (const float[]){__VA_ARGS__}, CLI_COUNT(((const float[]){__VA_ARGS__}))                    \
    }

enum {
    COLUMNS = 16 /* of the matrix of ones */
};

typedef struct list {
    const float *items;
    size_t count;
} list;

typedef struct vector {
    const char *name;
    const char *chip; /* where it was seen */
    const char *op;
    list x, seen;   /* `seen` repeats to fill the output */
    size_t repeats; /* of x; 0: once */
    list y;
    double tolerance; /* on other chips, where the value comes from a table that is not known */
} vector;

static const vector vectors[] = {
    {"matmul just below 32768", "m4", "matmul", LIST(8188), LIST(32752), 4},
    {"matmul at 32768", "m4", "matmul", LIST(256), LIST(INF), 128},
    {"matmul of 32 thousands", "m5", "matmul", LIST(1000), LIST(32000), 32},
    {"matmul of 33 thousands", "m5", "matmul", LIST(1000), LIST(INF), 33},
    {"matmul with cancelling terms", "m1", "matmul", LIST(3000, -3000, 1), LIST(16), 16},
    {"conv at 32768", "m1", "conv", LIST(16384), LIST(INF), 2},
    {"conv of one channel", "m1", "conv", LIST(60000), LIST(60000)},
    {"reduce_sum of a tie", "m4", "reduce_sum", LIST(257, 256, 256, 256, 256, 256, 256, 256),
     LIST(2050)},
    {"reduce_sum of 16000 ones", "m1", "reduce_sum", LIST(1), LIST(16000), 16000},
    {"slice of large values", "m1", "slice_by_size", LIST(0, 4094, 4096, 4100),
     LIST(4094, INF, INF)},
    {"add of NaN, -0 and a subnormal", "m1", "add", LIST(NAN, -0.0F, 0x1p-24F),
     LIST(INF, 0, 0x1p-24F), .y = LIST(0, 0, 0)},
    {"inf - inf", "m1", "sub", LIST(INF), LIST(0), .y = LIST(INF)},
    {"mul of inf and a subnormal", "m1", "mul", LIST(0, 0x1p-24F), LIST(0, 0x1p-24F),
     .y = LIST(INF, 1)},
    {"maximum of NaN", "m1", "maximum", LIST(NAN), LIST(INF), .y = LIST(3)},
    {"relu of NaN", "m1", "relu", LIST(NAN), LIST(INF)},
    {"sigmoid of NaN", "m1", "sigmoid", LIST(NAN), LIST(1)},
    {"tanh of NaN", "m1", "tanh", LIST(NAN), LIST(1)},
    {"exp of NaN and 11.094", "m1", "exp", LIST(NAN, 11.094F), LIST(INF)},
    {"sqrt of -1 and -0", "m1", "sqrt", LIST(-1, -0.0F), LIST(0)},
    {"rsqrt of -1 and -0", "m1", "rsqrt", LIST(-1, -0.0F), LIST(0, INF)},
    {"log of -1 and 0", "m1", "log", LIST(-1, 0), LIST(0, -45440)},
    {"square of 256", "m1", "square", LIST(256), LIST(INF)},
    {"softmax of a large value", "m1", "softmax", LIST(1000, 1, 2, 3), LIST(1, 0, 0, 0)},
    {"round of ties", "m5", "round", LIST(1023, 3.4F, -2.6F, 2.5F), LIST(1023, 3, -3, 3)},
    {"round of large values", "m5", "round", LIST(1024, 1025, -2047), LIST(1025, 1026, -2048)},
    {"softplus above 10", "m5", "softplus", LIST(10, 11), LIST(10, 0), .tolerance = 1e-2},
    {"floor, then a scale", "m5", "floor", LIST(11.2265625F, -3.7F, 2.5F, -11.226F),
     LIST(11, -4, 2, -12), .tolerance = 1e-3},
};

static exam_values repeated(exam *e, list from, size_t count)
{
    exam_values values = exam_zeros(e, count);
    for (size_t i = 0; from.count > 0 && i < count; i++)
        values.data[i] = from.items[i % from.count];
    return values;
}

static anekit_value *ones(exam *e, anekit_builder *b, anekit_type type)
{
    return exam_constant(e, b, type, repeated(e, (list)LIST(1), anekit_type_count(&type)));
}

static anekit_value *emit(exam *e, anekit_builder *b, const vector *v, int64_t count)
{
    anekit_type type = {ANEKIT_FP16, 2, {1, count}};
    if (strcmp(v->op, "conv") == 0) {
        type = (anekit_type){ANEKIT_FP16, 4, {1, count, 1, 1}};
        anekit_value *channels = anekit_builder_input(b, "x", &type);
        return exam_conv(b, channels, ones(e, b, type), 0);
    }
    if (strcmp(v->op, "slice_by_size") == 0) {
        type = (anekit_type){ANEKIT_FP16, 4, {1, 1, 1, count}};
        anekit_value *row = anekit_builder_input(b, "x", &type);
        anekit_value *begin = ANEKIT_INTS(b, 0, 0, 0, 1);
        return ANEKIT_OP(b, v->op, {"x", row}, {"begin", begin},
                         {"size", ANEKIT_INTS(b, 1, 1, 1, count - 1)});
    }
    anekit_value *x = anekit_builder_input(b, "x", &type);
    if (v->y.count > 0)
        return ANEKIT_OP(b, v->op, {"x", x}, {"y", anekit_builder_input(b, "y", &type)});
    if (strcmp(v->op, "matmul") == 0)
        return exam_matmul(b, x, ones(e, b, (anekit_type){ANEKIT_FP16, 2, {count, COLUMNS}}),
                           false);
    anekit_value *y = exam_unary(b, v->op, x);
    if (strcmp(v->op, "floor") == 0)
        y = ANEKIT_OP(b, "mul", {"x", y}, {"y", anekit_builder_scalar(b, ANEKIT_FP16, -1.206)});
    return y;
}

static exam_values compute(exam *e, anekit_device *device, const vector *v)
{
    size_t count = v->x.count * (v->repeats ? v->repeats : 1);
    anekit_builder *b = anekit_builder_create();
    anekit_builder_output(b, "result", emit(e, b, v, (int64_t)count));
    exam_values inputs[] = {repeated(e, v->x, count), repeated(e, v->y, count)};
    return exam_evaluate(e, exam_compile(e, device, exam_finish(e, b)), inputs);
}

static void compare_with_sim(exam *e, const void *item)
{
    const vector *v = item;
    exam_step(e, "%s", v->name);
    exam_values wanted = compute(e, e->sim, v);
    if (wanted.data)
        exam_agree(e, compute(e, e->engine, v), wanted, anekit_device_name(e->sim), v->tolerance);
}

void exam_vectors(exam *e)
{
    if (!exam_open(e))
        return;
    EXAM_EACH(e, vectors, compare_with_sim);
    exam_summary(e, "%zu edge cases of the arithmetic agree with %s", CLI_COUNT(vectors),
                 anekit_device_name(e->sim));
}

static void compare_with_record(exam *e, const void *item)
{
    const vector *v = item;
    exam_step(e, "%s", v->name);
    exam_values found = compute(e, exam_device(e, cli_format(e->cli, "sim:%s", v->chip)), v);
    exam_agree(e, found, repeated(e, v->seen, found.count),
               cli_format(e->cli, "what was seen on %s", v->chip), 0);
}

void exam_sim_vectors(exam *e)
{
    EXAM_EACH(e, vectors, compare_with_record);
    exam_sim_fingerprint(e);
    exam_summary(e, "%zu results and a product's error norm are as published for silicon",
                 CLI_COUNT(vectors));
}
