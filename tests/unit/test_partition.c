/* Partitioning keeps the values, and makes as few pieces as it can. M1 has no `sin`, and no
 * rewrite saves a scatter that multiplies. */
#include "base/random.h"
#include "passes/partition.h"
#include "support/compiled.h"

#include <math.h>
#include <stdio.h>

enum {
    WIDTH = 8,
    RANDOM_OPS = 24,
};

#define X "tensor<fp16, [8]> "
#define UNARY(name, op, x) MIL_OP(X name " = " op "(x = " x ")")
#define SCATTER(name, x)                                                                           \
    MIL_OP(X name " = scatter_nd(data = " x ", indices = tensor<int32, [1, 1]>([[1]]), "           \
                  "updates = tensor<fp16, [1]>([0.5]), mode = string(\"mul\"))")
#define ADD(name, x, y) MIL_OP(X name " = add(x = " x ", y = " y ")")

static const anekit_type row = {ANEKIT_FP16, 1, {WIDTH}};

static anekit_request *request_on(const char *name, const anekit_module *module, bool as_written,
                                  anekit_placement *placement)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_compile_options options = {sizeof options, .fallback = "cpu", .as_written = as_written};
    anekit_device *device;
    anekit_program *program = NULL;
    anekit_request *request = NULL;
    if (anekit_device_open(name, NULL, &device, diags) != ANEKIT_OK ||
        anekit_device_compile(device, module, &options, &program, diags) != ANEKIT_OK ||
        anekit_request_create(program, &request, diags) != ANEKIT_OK)
        fail_msg("%s", anekit_diags_text(diags));
    if (placement)
        *placement = *anekit_program_placement(program);
    anekit_program_destroy(program);
    anekit_device_destroy(device);
    anekit_diags_destroy(diags);
    return request;
}

static size_t read_port(anekit_request *request, const char *name, float values[64])
{
    anekit_buffer *buffer = anekit_request_buffer(request, name, NULL);
    size_t count = anekit_type_count(anekit_buffer_type(buffer));
    assert_in_range(count, 1, 64);
    assert_int_equal(anekit_buffer_read_floats(buffer, values, count, NULL), ANEKIT_OK);
    return count;
}

static void fill_inputs(const anekit_function_info *info, anekit_request *request, int turn)
{
    for (size_t i = 0; i < info->input_count; i++) {
        const anekit_port *port = info->inputs[i];
        float values[64];
        for (size_t j = 0; j < AK_COUNT(values); j++)
            values[j] = (float)((j * 3 + i + (size_t)turn) % 4) *
                        (anekit_dtype_is_float(port->type.dtype) ? 0.25F : 1);
        if (port->kind == ANEKIT_PORT_INPUT)
            assert_int_equal(
                anekit_buffer_write_floats(anekit_request_buffer(request, port->name, NULL), values,
                                           anekit_type_count(&port->type), NULL),
                ANEKIT_OK);
    }
}

/* Two runs, so that states are carried over. Only the placement's counts may be read afterwards. */
static anekit_placement compare_with_ref(const anekit_module *module, bool as_written)
{
    anekit_placement placement;
    const anekit_function_info *info = anekit_module_function(module, 0);
    anekit_request *requests[] = {request_on("ref", module, true, NULL),
                                  request_on("sim:m1", module, as_written, &placement)};
    for (int turn = 0; turn < 2; turn++) {
        for (size_t r = 0; r < 2; r++) {
            fill_inputs(info, requests[r], turn);
            assert_int_equal(anekit_request_run(requests[r], NULL), ANEKIT_OK);
        }
        for (size_t i = 0; i < info->input_count + info->output_count; i++) {
            const anekit_port *port =
                i < info->input_count ? info->inputs[i] : info->outputs[i - info->input_count];
            float wanted[64], got[64];
            size_t count = read_port(requests[0], port->name, wanted);
            assert_int_equal(read_port(requests[1], port->name, got), count);
            /* The CPU keeps fp32 between its ops, which moves a value by a few fp16 steps. */
            for (size_t j = 0; j < count; j++)
                if (!(fabsf(got[j] - wanted[j]) <= 0.01F * (1 + fabsf(wanted[j]))))
                    fail_msg("%s[%zu] is %g, not %g", port->name, j, got[j], wanted[j]);
        }
    }
    anekit_request_destroy(requests[0]);
    anekit_request_destroy(requests[1]);
    return placement;
}

/* `expected` lists each piece as its side and its ops, constants left out: "E:relu,add C:sin". */
static void expect_pieces(const char *text, bool lowers_ports, const char *expected)
{
    ak_module *module = mil_parse(text, NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    ak_partition partition;
    ak_partition_options options = {{ak_chip_of(AK_M1)}, true, lowers_ports};
    assert_int_equal(ak_partition_func(module->funcs[0], &options, &partition, NULL), ANEKIT_OK);
    char found[512] = "";
    int length = 0;
    for (size_t i = 0; i < partition.piece_count; i++) {
        const ak_block *body = partition.pieces[i].module->funcs[0]->body;
        length += snprintf(found + length, 8, "%s%c", i ? " " : "",
                           partition.pieces[i].is_on_engine ? 'E' : 'C');
        for (size_t j = 0, shown = 0; j < body->op_count && length < 400; j++)
            if (!ak_op_is(body->ops[j], "const"))
                length += snprintf(found + length, 64, "%c%s", shown++ ? ',' : ':',
                                   body->ops[j]->def->name);
    }
    assert_string_equal(found, expected);
    ak_partition_free(&partition);
    compare_with_ref(module, true);
    compare_with_ref(module, false);
    anekit_module_destroy(module);
}

/* clang-format off */
static void test_independent_ops_are_gathered(void **state)
{
    (void)state;
    expect_pieces(MIL_PROGRAM(X "x",
        UNARY("a", "relu", "x") UNARY("b", "sin", "a") UNARY("c", "tanh", "x") UNARY("d", "sin", "c")
        ADD("y", "b", "d"), "y"), false, "E:relu,tanh C:sin,sin E:add");
    expect_pieces(MIL_PROGRAM(X "x",
        UNARY("a", "relu", "x") UNARY("b", "sin", "x") ADD("y", "a", "b"), "y"),
        false, "C:sin E:relu,add");
}

static void test_no_piece_only_moves_data(void **state)
{
    (void)state;
    expect_pieces(MIL_PROGRAM("tensor<fp16, [2, 4]> x",
        MIL_OP(X "a = reshape(x = x, shape = tensor<int32, [1]>([8]))") SCATTER("b", "a")
        MIL_OP(X "c = reverse(x = b)") SCATTER("d", "c")
        MIL_OP("tensor<fp32, [8]> y = cast(x = d, dtype = string(\"fp32\"))"), "y"),
        true, "C:reshape,scatter_nd,reverse,scatter_nd,cast");
}

static void test_index_arithmetic_stays_with_its_gather(void **state)
{
    (void)state;
    expect_pieces(MIL_PROGRAM(X "x, tensor<int32, [8]> i",
        MIL_OP("tensor<int32, [8]> j = add(x = i, y = int32(2))")
        UNARY("a", "sin", "x") UNARY("b", "relu", "a")
        MIL_OP("tensor<int32, [8]> k = cast(x = b, dtype = string(\"int32\"))")
        MIL_OP("tensor<int32, [8]> l = add(x = j, y = k)")
        MIL_OP(X "y = gather(x = b, indices = l, axis = int32(0))"), "y"),
        false, "C:sin E:relu C:add,cast,add,gather");
}

static void test_sizes_that_depend_on_data_stay_in_one_piece(void **state)
{
    (void)state;
    expect_pieces(MIL_PROGRAM(X "x",
        MIL_OP("tensor<int32, [?, 1]> at = non_zero(x = x)")
        MIL_OP("tensor<fp16, [?]> some = gather_nd(x = x, indices = at)")
        MIL_OP("fp16 top = reduce_max(x = some)")
        MIL_OP("fp16 between = tanh(x = top)")
        MIL_OP(X "after = mul(x = x, y = between)")
        UNARY("before", "relu", "x")
        MIL_OP("fp16 low = reduce_sum(x = before)")
        MIL_OP("tensor<fp16, [?]> scaled = mul(x = some, y = between)")
        MIL_OP("tensor<fp16, [?]> y = add(x = scaled, y = low)"), "y, after"),
        false, "E:relu,reduce_sum C:non_zero,gather_nd,reduce_max,tanh,mul,add E:mul");
}

static void test_states_keep_their_order(void **state)
{
    (void)state;
    const char *text = MIL_PROGRAM(X "x, state<tensor<fp16, [8]>> s",
        MIL_OP(X "old = read_state(input = s)") ADD("a", "x", "x")
        MIL_OP("write_state(input = s, data = a)") SCATTER("b", "a")
        MIL_OP(X "new = read_state(input = s)") ADD("c", "b", "old") ADD("y", "c", "new"), "y");
    ak_module *module = mil_parse(text, NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    assert_int_equal(compare_with_ref(module, false).fallback_count, 1);
    anekit_module_destroy(module);
    expect_pieces(text, false, "E:add C:read_state,write_state,scatter_nd,read_state E:add,add");
}

static void test_a_loop_goes_whole_with_its_state(void **state)
{
    (void)state;
    expect_pieces(MIL_PROGRAM(X "x, int32 n, state<tensor<fp16, [8]>> s",
        UNARY("a", "tanh", "x")
        MIL_OP("int32 count = while_loop(loop_vars = (n)) "
               "(int32 i) { bool more = less(x = i, y = int32(4)); } -> (more) "
               "(int32 j) { " X "old = read_state(input = s); " X "sum = add(x = old, y = a); "
               "write_state(input = s, data = sum); int32 next = add(x = j, y = int32(1)); } -> (next)")
        MIL_OP(X "total = read_state(input = s)") UNARY("y", "tanh", "total"), "y, count"),
        true, "E:tanh C:while_loop E:tanh");
}

static void test_constants_are_copied_not_passed(void **state)
{
    (void)state;
    const char *text = MIL_PROGRAM(X "x",
        MIL_OP(X "w = const()[val = tensor<fp16, [8]>([1, 2, 3, 4, 3, 2, 1, 0])]") UNARY("v", "abs", "w")
        ADD("a", "x", "v") UNARY("b", "sin", "a")
        MIL_OP("tensor<int32, [1]> size = shape(x = a)")
        MIL_OP(X "c = reshape(x = v, shape = size)") ADD("y", "b", "c"), "y, w, x");
    expect_pieces(text, false, "E:abs,add C:sin E:abs,reshape,add");
    ak_module *module = mil_parse(text, NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    ak_partition partition;
    ak_partition_options options = {{ak_chip_of(AK_M1)}, true};
    assert_int_equal(ak_partition_func(module->funcs[0], &options, &partition, NULL), ANEKIT_OK);
    assert_int_equal(partition.wire_count, 4 + 2); /* the ports, a and b */
    ak_partition_free(&partition);
    anekit_module_destroy(module);
}
/* clang-format on */

/* The most pieces that one path needs, if it begins on the engine [0] or on the CPU [1]. */
typedef struct node {
    anekit_value *value;
    int side; /* -1: the input */
    size_t turns[2];
} node;

static node add_node(anekit_builder *b, uint64_t *seed, const node *x, const node *y)
{
    uint64_t choice = ak_random_next(seed) % 3;
    node next = {choice == 2 ? ANEKIT_OP(b, "maximum", {"x", x->value}, {"y", y->value})
                             : ANEKIT_OP(b, choice ? "sin" : "tanh", {"x", x->value}),
                 choice == 1};
    next.turns[next.side] = 1;
    const node *operands[] = {x, choice == 2 ? y : x};
    for (size_t i = 0; i < 4; i++) {
        const node *from = operands[i / 2];
        if (from->turns[i % 2])
            next.turns[i % 2] =
                AK_MAX(next.turns[i % 2], from->turns[i % 2] + (from->side != next.side));
    }
    return next;
}

static void test_random_programs_take_the_fewest_pieces(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < 150; trial++) {
        uint64_t seed = trial;
        anekit_builder *b = anekit_builder_create();
        node nodes[RANDOM_OPS + 1] = {{anekit_builder_input(b, "x", &row), -1}};
        size_t longest[2] = {0};
        for (size_t i = 1; i <= RANDOM_OPS; i++) {
            const node *x = &nodes[ak_random_next(&seed) % i],
                       *y = &nodes[ak_random_next(&seed) % i];
            nodes[i] = add_node(b, &seed, x, y);
            char name[8];
            (void)snprintf(name, sizeof name, "y%zu", i);
            anekit_builder_output(b, name, nodes[i].value);
            for (size_t side = 0; side < 2; side++)
                longest[side] = AK_MAX(longest[side], nodes[i].turns[side]);
        }
        anekit_module *module;
        assert_int_equal(anekit_builder_finish(b, &module, NULL), ANEKIT_OK);
        anekit_placement placement = compare_with_ref(module, true);
        /* Only one side can go first. */
        size_t fewest = AK_MAX(longest[0], longest[1]) + (longest[0] == longest[1]);
        assert_int_equal(placement.engine_pieces + placement.cpu_pieces, fewest);
        anekit_module_destroy(module);
        anekit_builder_destroy(b);
    }
}

static anekit_value *cast(anekit_builder *b, anekit_value *x, const char *dtype)
{
    return ANEKIT_OP(b, "cast", {"x", x}, {"dtype", anekit_builder_string(b, dtype)});
}

static anekit_value *awkward_op(anekit_builder *b, uint64_t choice, anekit_value *const given[3],
                                anekit_value *x, anekit_value *y)
{
    anekit_value *memory = given[0], *indices = given[1], *wide = given[2];
    switch (choice % 10) {
    case 0:
        return ANEKIT_OP(b, "scatter_along_axis", {"data", x}, {"indices", indices}, {"updates", y},
                         {"mode", anekit_builder_string(b, "mul")});
    case 1:
        return ANEKIT_OP(b, "read_state", {"input", memory});
    case 2:
        ANEKIT_OP(b, "write_state", {"input", memory}, {"data", x});
        return y;
    case 3:
        return ANEKIT_OP(b, "reverse", {"x", x});
    case 4:
        return ANEKIT_OP(
            b, "gather", {"x", x}, {"axis", anekit_builder_int(b, 0)},
            {"indices", ANEKIT_OP(b, "add", {"x", indices}, {"y", anekit_builder_int(b, 1)})});
    case 5:
        return ANEKIT_OP(b, "select", {"cond", cast(b, indices, "bool")}, {"a", x}, {"b", y});
    case 6:
        return cast(b, ANEKIT_OP(b, "sin", {"x", cast(b, x, "fp32")}), "fp16");
    case 7:
        return ANEKIT_OP(b, "mul", {"x", x}, {"y", cast(b, wide, "fp16")});
    default:
        return ANEKIT_OP(b, "tanh", {"x", ANEKIT_OP(b, "add", {"x", x}, {"y", y})});
    }
}

static void test_random_programs_with_awkward_types_keep_their_values(void **state)
{
    (void)state;
    size_t mixed_count = 0;
    for (uint64_t trial = 0; trial < 150; trial++) {
        uint64_t seed = trial;
        anekit_builder *b = anekit_builder_create();
        anekit_value *given[] = {
            anekit_builder_state(b, "s", &row),
            anekit_builder_input(b, "i", &(anekit_type){ANEKIT_INT32, 1, {WIDTH}}),
            anekit_builder_input(b, "w", &(anekit_type){ANEKIT_FP32, 1, {WIDTH}})};
        anekit_value *values[RANDOM_OPS + 1] = {anekit_builder_input(b, "x", &row)};
        for (size_t i = 1; i <= RANDOM_OPS; i++) {
            anekit_value *x = values[i - 1 - ak_random_next(&seed) % AK_MIN(i, 3)];
            anekit_value *y = values[ak_random_next(&seed) % i];
            values[i] = awkward_op(b, ak_random_next(&seed), given, x, y);
        }
        anekit_builder_output(b, "y", values[RANDOM_OPS]);
        anekit_builder_output(b, "z", cast(b, values[RANDOM_OPS - 1], "fp32"));
        anekit_module *module;
        assert_int_equal(anekit_builder_finish(b, &module, NULL), ANEKIT_OK);
        for (int as_written = 0; as_written < 2; as_written++) {
            anekit_placement placement = compare_with_ref(module, as_written);
            mixed_count += placement.engine_pieces > 0 && placement.cpu_pieces > 0;
        }
        anekit_module_destroy(module);
        anekit_builder_destroy(b);
    }
    assert_true(mixed_count > 200);
}

static void test_the_engine_gets_only_so_many_pieces(void **state)
{
    (void)state;
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = anekit_builder_input(b, "x", &row);
    for (int i = 0; i < 5000; i++)
        x = ANEKIT_OP(b, "sigmoid", {"x", ANEKIT_OP(b, "sin", {"x", x})});
    anekit_builder_output(b, "y", x);
    anekit_module *module;
    assert_int_equal(anekit_builder_finish(b, &module, NULL), ANEKIT_OK);
    assert_int_equal(compare_with_ref(module, true).engine_pieces, AK_MAX_ENGINE_PIECES);
    anekit_module_destroy(module);
    anekit_builder_destroy(b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_independent_ops_are_gathered),
        cmocka_unit_test(test_no_piece_only_moves_data),
        cmocka_unit_test(test_index_arithmetic_stays_with_its_gather),
        cmocka_unit_test(test_sizes_that_depend_on_data_stay_in_one_piece),
        cmocka_unit_test(test_states_keep_their_order),
        cmocka_unit_test(test_a_loop_goes_whole_with_its_state),
        cmocka_unit_test(test_constants_are_copied_not_passed),
        cmocka_unit_test(test_random_programs_take_the_fewest_pieces),
        cmocka_unit_test(test_random_programs_with_awkward_types_keep_their_values),
        cmocka_unit_test(test_the_engine_gets_only_so_many_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
