#include "support/backend_suite.h"

#include "support/mil_text.h"

#include <anekit/anekit.h>
#include <pthread.h>

enum {
    MAX_ELEMENTS = 4096,
    CHANNELS = 24
};

static const char *suite_device, *suite_route;

typedef struct fixture {
    anekit_device *device;
    anekit_diags *diags;
} fixture;

#define REQUIRE(f, call)                                                                           \
    do {                                                                                           \
        if ((call) != ANEKIT_OK)                                                                   \
            fail_msg("%s: %s", suite_device, anekit_diags_text((f)->diags));                       \
    } while (0)

static int set_up(void **state)
{
    static fixture f;
    f.diags = anekit_diags_create();
    *state = &f;
    return anekit_device_open(suite_device, NULL, &f.device, f.diags) != ANEKIT_OK;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    anekit_device_destroy(f->device);
    anekit_diags_destroy(f->diags);
    return 0;
}

/* From -6 to 6, with a period that no row's width shares. */
static float pattern(size_t index, size_t salt)
{
    return (float)((index * (salt % 12 + 1) + salt) % 13) - 6;
}

static anekit_value *input(anekit_builder *b, const char *name, int64_t channels, int64_t width)
{
    return anekit_builder_input(b, name, &(anekit_type){ANEKIT_FP16, 4, {1, channels, 1, width}});
}

static anekit_value *with_scalar(anekit_builder *b, const char *op, anekit_value *x, double y)
{
    return ANEKIT_OP(b, op, {"x", x}, {"y", anekit_builder_scalar(b, ANEKIT_FP16, y)});
}

static anekit_module *finish(fixture *f, anekit_builder *b)
{
    anekit_module *module = NULL;
    REQUIRE(f, anekit_builder_finish(b, &module, f->diags));
    anekit_builder_destroy(b);
    return module;
}

static anekit_program *compile(fixture *f, anekit_device *device, const anekit_module *module,
                               const char *function)
{
    anekit_program *program = NULL;
    anekit_compile_options options = {sizeof options, .function = function, .route = suite_route};
    REQUIRE(f, anekit_device_compile(device, module, &options, &program, f->diags));
    return program;
}

/* The request is then the program's only owner. */
static anekit_request *request_for(fixture *f, anekit_program *program)
{
    anekit_request *request = NULL;
    REQUIRE(f, anekit_request_create(program, &request, f->diags));
    anekit_program_destroy(program);
    return request;
}

static anekit_request *build(fixture *f, anekit_device *device, anekit_builder *b)
{
    anekit_module *module = finish(f, b);
    anekit_program *program = compile(f, device, module, NULL);
    anekit_module_destroy(module);
    return request_for(f, program);
}

/* y = op(x, scalar) */
static anekit_request *scalar_program(fixture *f, anekit_device *device, const char *op,
                                      double scalar, int64_t width)
{
    anekit_builder *b = anekit_builder_create();
    anekit_builder_output(b, "y", with_scalar(b, op, input(b, "x", 3, width), scalar));
    return build(f, device, b);
}

static anekit_status write_pattern(anekit_request *request, const char *port, size_t salt,
                                   anekit_diags *diags)
{
    float values[MAX_ELEMENTS];
    anekit_buffer *buffer = anekit_request_buffer(request, port, diags);
    size_t count = buffer ? anekit_type_count(anekit_buffer_type(buffer)) : 0;
    for (size_t i = 0; i < count; i++)
        values[i] = pattern(i, salt);
    return anekit_buffer_write_floats(buffer, values, count, diags);
}

/* Whether the port holds `scale` times the pattern, plus `offset`. */
static bool holds(anekit_request *request, const char *port, size_t salt, float scale, float offset)
{
    float values[MAX_ELEMENTS];
    anekit_buffer *buffer = anekit_request_buffer(request, port, NULL);
    size_t count = buffer ? anekit_type_count(anekit_buffer_type(buffer)) : 0;
    bool is_right =
        count > 0 && anekit_buffer_read_floats(buffer, values, count, NULL) == ANEKIT_OK;
    for (size_t i = 0; is_right && i < count; i++)
        is_right = values[i] == pattern(i, salt) * scale + offset;
    return is_right;
}

static void test_any_width(void **state)
{
    fixture *f = *state;
    static const int64_t widths[] = {1, 7, 31, 32, 33, 100};
    for (size_t i = 0; i < AK_COUNT(widths); i++) {
        anekit_request *request = scalar_program(f, f->device, "mul", 3, widths[i]);
        for (size_t salt = 0; salt < 2; salt++) {
            REQUIRE(f, write_pattern(request, "x", salt, f->diags));
            REQUIRE(f, anekit_request_run(request, f->diags));
            assert_true(holds(request, "y", salt, 3, 0));
            assert_true(holds(request, "x", salt, 1, 0));
        }
        anekit_request_destroy(request);
    }
}

/* Neither the names nor the sizes are in order. */
static void test_several_ports(void **state)
{
    fixture *f = *state;
    static const char *const inputs[] = {"z", "a10", "a2", "M"}, *const outputs[] = {"y", "B", "q",
                                                                                     "c"};
    static const int64_t widths[] = {40, 5, 64, 5};
    anekit_builder *b = anekit_builder_create();
    for (size_t i = 0; i < AK_COUNT(inputs); i++)
        anekit_builder_output(
            b, outputs[i], with_scalar(b, "add", input(b, inputs[i], 2, widths[i]), (double)i + 1));
    anekit_request *request = build(f, f->device, b);
    for (size_t i = 0; i < AK_COUNT(inputs); i++)
        REQUIRE(f, write_pattern(request, inputs[i], i, f->diags));
    REQUIRE(f, anekit_request_run(request, f->diags));
    for (size_t i = 0; i < AK_COUNT(outputs); i++)
        assert_true(holds(request, outputs[i], i, 1, (float)i + 1));
    anekit_request_destroy(request);
}

static void test_several_functions(void **state)
{
    fixture *f = *state;
    static const char *const names[] = {"main", "wide", "narrow"};
    static const int64_t widths[] = {9, 70, 2};
    anekit_request *requests[AK_COUNT(names)];
    anekit_builder *b = anekit_builder_create();
    for (size_t i = 0; i < AK_COUNT(names); i++) {
        anekit_builder_function(b, names[i], NULL);
        anekit_builder_output(b, "y",
                              with_scalar(b, "mul", input(b, "x", 2, widths[i]), (double)i + 2));
    }
    anekit_module *module = finish(f, b);
    for (size_t i = 0; i < AK_COUNT(names); i++)
        requests[i] = request_for(f, compile(f, f->device, module, names[i]));
    anekit_module_destroy(module);
    for (size_t i = 0; i < AK_COUNT(names); i++) {
        REQUIRE(f, write_pattern(requests[i], "x", i, f->diags));
        REQUIRE(f, anekit_request_run(requests[i], f->diags));
        assert_true(holds(requests[i], "y", i, (float)i + 2, 0));
        anekit_request_destroy(requests[i]);
    }
}

/* On the device, on it again, on `ref`, and back. */
static void test_chained_buffers(void **state)
{
    fixture *f = *state;
    anekit_device *ref = NULL;
    REQUIRE(f, anekit_device_open("ref", NULL, &ref, f->diags));
    anekit_request *chain[] = {
        scalar_program(f, f->device, "mul", 2, 19), scalar_program(f, f->device, "add", 1, 19),
        scalar_program(f, ref, "mul", 3, 19), scalar_program(f, f->device, "sub", 5, 19)};
    anekit_device_destroy(ref);
    for (size_t i = 1; i < AK_COUNT(chain); i++)
        REQUIRE(f,
                anekit_request_bind(chain[i], "x",
                                    anekit_request_buffer(chain[i - 1], "y", f->diags), f->diags));
    for (size_t salt = 0; salt < 2; salt++) {
        REQUIRE(f, write_pattern(chain[0], "x", salt, f->diags));
        for (size_t i = 0; i < AK_COUNT(chain); i++)
            REQUIRE(f, anekit_request_run(chain[i], f->diags));
        assert_true(holds(chain[3], "y", salt, 6, -2));
    }
    for (size_t i = 0; i < AK_COUNT(chain); i++)
        anekit_request_destroy(chain[i]);
}

static void test_an_output_fed_back(void **state)
{
    fixture *f = *state;
    anekit_request *request = scalar_program(f, f->device, "add", 1, 45);
    REQUIRE(f, write_pattern(request, "x", 4, f->diags));
    REQUIRE(f, anekit_request_bind(request, "y", anekit_request_buffer(request, "x", f->diags),
                                   f->diags));
    for (int turn = 0; turn < 3; turn++)
        REQUIRE(f, anekit_request_run(request, f->diags));
    assert_true(holds(request, "x", 4, 1, 3));
    anekit_request_destroy(request);
}

/* A 1x1 convolution by `scale` times the identity. */
static anekit_module *scaling_conv(fixture *f, float scale)
{
    uint16_t weight[CHANNELS * CHANNELS] = {0};
    for (size_t c = 0; c < CHANNELS; c++)
        ak_store(ANEKIT_FP16, weight, c * CHANNELS + c, scale);
    anekit_builder *b = anekit_builder_create();
    anekit_type type = {ANEKIT_FP16, 4, {CHANNELS, CHANNELS, 1, 1}};
    anekit_value *x = input(b, "x", CHANNELS, 21);
    anekit_builder_output(
        b, "y",
        ANEKIT_OP(b, "conv", {"x", x}, {"weight", anekit_builder_constant(b, "w", &type, weight)},
                  {"strides", ANEKIT_INTS(b, 1, 1)}, {"dilations", ANEKIT_INTS(b, 1, 1)},
                  {"pad", ANEKIT_INTS(b, 0, 0, 0, 0)}, {"groups", anekit_builder_int(b, 1)},
                  {"pad_type", anekit_builder_string(b, "valid")}));
    return finish(f, b);
}

static void test_programs_that_differ_only_in_weights(void **state)
{
    fixture *f = *state;
    for (int scale = 2; scale < 5; scale++) {
        anekit_module *module = scaling_conv(f, (float)scale);
        anekit_request *request = request_for(f, compile(f, f->device, module, NULL));
        anekit_module_destroy(module);
        REQUIRE(f, write_pattern(request, "x", 1, f->diags));
        REQUIRE(f, anekit_request_run(request, f->diags));
        assert_true(holds(request, "y", 1, (float)scale, 0));
        anekit_request_destroy(request);
    }
}

typedef struct runner {
    anekit_program *program;
    size_t salt;
    bool is_right;
} runner;

static void *run_repeatedly(void *context)
{
    runner *self = context;
    anekit_request *request = NULL;
    self->is_right = anekit_request_create(self->program, &request, NULL) == ANEKIT_OK;
    for (size_t salt = self->salt; self->is_right && salt < self->salt + 20; salt++)
        self->is_right = write_pattern(request, "x", salt, NULL) == ANEKIT_OK &&
                         anekit_request_run(request, NULL) == ANEKIT_OK &&
                         holds(request, "y", salt, 2, 0);
    anekit_request_destroy(request);
    return NULL;
}

static void test_threads_share_programs(void **state)
{
    fixture *f = *state;
    anekit_module *module = scaling_conv(f, 2);
    anekit_program *programs[] = {compile(f, f->device, module, NULL),
                                  compile(f, f->device, module, NULL)};
    anekit_module_destroy(module);
    runner runners[4];
    pthread_t threads[AK_COUNT(runners)];
    for (size_t i = 0; i < AK_COUNT(runners); i++) {
        runners[i] = (runner){programs[i % 2], i * 5};
        assert_int_equal(pthread_create(&threads[i], NULL, run_repeatedly, &runners[i]), 0);
    }
    for (size_t i = 0; i < AK_COUNT(runners); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < AK_COUNT(runners); i++)
        assert_true(runners[i].is_right);
    anekit_program_destroy(programs[0]);
    anekit_program_destroy(programs[1]);
}

int run_backend_suite(const char *device_name)
{
    return run_backend_suite_by_route(device_name, NULL);
}

int run_backend_suite_by_route(const char *device_name, const char *route)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_width),
        cmocka_unit_test(test_several_ports),
        cmocka_unit_test(test_several_functions),
        cmocka_unit_test(test_chained_buffers),
        cmocka_unit_test(test_an_output_fed_back),
        cmocka_unit_test(test_programs_that_differ_only_in_weights),
        cmocka_unit_test(test_threads_share_programs),
    };
    suite_device = device_name;
    suite_route = route;
    return cmocka_run_group_tests_name(device_name, tests, set_up, tear_down);
}
