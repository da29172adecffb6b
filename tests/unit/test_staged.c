/* Ports through the staged backend, over a `sim` that has memory and a queue of its own, as the
 * hardware has. */
#include "backend/sim/sim.h"
#include "backend/staged/staged.h"
#include "runtime/runtime.h"
#include "support/compiled.h"

#include <stdlib.h>

static struct {
    int allocations, live, locks, held, prepares, submits;
    ak_memory *const *ports; /* of the latest binding */
} seen;

static anekit_status own_alloc(void *device, const ak_layout *layout, ak_memory *out,
                               anekit_diags *diags)
{
    seen.allocations++;
    seen.live++;
    return ak_host_allocator.alloc(device, layout, out, diags);
}

static void own_dealloc(void *device, ak_memory *memory)
{
    seen.live--;
    ak_host_allocator.dealloc(device, memory);
}

static anekit_status own_lock(void *device, ak_memory *memory, bool writes, anekit_diags *diags)
{
    (void)device, (void)memory, (void)writes, (void)diags;
    seen.locks++;
    seen.held++;
    return ANEKIT_OK;
}

static void own_unlock(void *device, ak_memory *memory, bool writes)
{
    (void)device, (void)memory, (void)writes;
    seen.held--;
}

static const ak_allocator own_allocator = {own_alloc, own_dealloc, own_lock, own_unlock};

static void own_port(void *executable, size_t index, ak_port_memory *out)
{
    ak_sim_backend.port(executable, index, out);
    out->allocator = &own_allocator;
}

typedef struct own_binding {
    void *executable;
    ak_memory *const *ports;
} own_binding;

static anekit_status own_prepare(void *executable, ak_memory *const *ports, void **out,
                                 anekit_diags *diags)
{
    own_binding *binding = *out = malloc(sizeof *binding);
    if (!binding)
        return ak_fail_memory(diags);
    *binding = (own_binding){executable, ports};
    seen.prepares++;
    seen.ports = ports;
    return ANEKIT_OK;
}

static anekit_status own_evaluate(void *context, anekit_diags *diags)
{
    const own_binding *binding = context;
    if (seen.held != 0)
        return ak_fail_argument(diags, "the host still holds a lock");
    return ak_sim_backend.run(binding->executable, binding->ports, diags);
}

static void own_submit(void *binding, ak_done_fn *done, void *context)
{
    seen.submits++;
    done(context, own_evaluate(binding, NULL), NULL);
}

static anekit_device *open_device(void)
{
    static ak_backend inner;
    inner = ak_sim_backend;
    inner.port = own_port;
    inner.prepare = own_prepare;
    inner.release = free;
    inner.evaluate = own_evaluate;
    inner.submit = own_submit;
    anekit_device *device;
    anekit_device_options options = {sizeof options, .threads = 1};
    assert_int_equal(anekit_device_open("sim:m1", &options, &device, NULL), ANEKIT_OK);
    ak_staged_backend.close(device->state);
    assert_int_equal(inner.open("m1", &options, &device->inner_state, &device->info, NULL),
                     ANEKIT_OK);
    assert_int_equal(
        ak_staged_open(&inner, device->inner_state, &device->info, &options, &device->state, NULL),
        ANEKIT_OK);
    memset(&seen, 0, sizeof seen);
    return device;
}

static compiled compile_on(anekit_device *device, const char *text, anekit_compile_options options)
{
    compiled run = {.diags = anekit_diags_create()};
    ak_module *module = mil_parse(text, NULL, ANEKIT_MISSING_WEIGHTS_FAIL);
    options.size = sizeof options;
    if (anekit_device_compile(device, module, &options, &run.program, run.diags) != ANEKIT_OK ||
        anekit_request_create(run.program, &run.request, run.diags) != ANEKIT_OK)
        fail_msg("%s", anekit_diags_text(run.diags));
    anekit_module_destroy(module);
    return run;
}

static anekit_buffer *buffer_of(const compiled *run, const char *port)
{
    return anekit_request_buffer(run->request, port, NULL);
}

static void submit_once(const compiled *run)
{
    assert_int_equal(anekit_request_submit(run->request, NULL, NULL), ANEKIT_OK);
    assert_int_equal(anekit_request_wait(run->request, 10000, NULL), ANEKIT_OK);
}

static void finish(anekit_device *device, compiled *run)
{
    compiled_destroy(run);
    anekit_device_destroy(device);
    assert_int_equal(seen.live, 0);
    assert_int_equal(seen.held, 0);
}

static void test_retyped_and_reshaped_ports_are_the_engines_own(void **state)
{
    (void)state;
#define DEEP "tensor<fp32, [1, 1, 1, 1, 2, 2]> "
    const char *text = MIL_PROGRAM(DEEP "x", MIL_OP(DEEP "y = add(x = x, y = x)"), "y");
    anekit_device *device = open_device();
    compiled first = compile_on(device, text, (anekit_compile_options){0});
    compiled second = compile_on(device, text, (anekit_compile_options){.fallback = "cpu"});
    const anekit_type *type = anekit_buffer_type(buffer_of(&first, "y"));
    assert_true(type->dtype == ANEKIT_FP32 && type->rank == 6);
    put_floats(&first, "x", FLOATS(1, 2, 3, 4));
    assert_int_equal(anekit_request_bind(second.request, "x", buffer_of(&first, "y"), NULL),
                     ANEKIT_OK);
    int locks = seen.locks;
    for (int turn = 0; turn < 3; turn++) {
        run_once(&first);
        submit_once(&second);
    }
    assert_ptr_equal(seen.ports[0], &buffer_of(&first, "y")->memory);
    assert_int_equal(seen.allocations, 3);
    assert_int_equal(seen.locks, locks);
    assert_int_equal(seen.prepares, 2);
    assert_int_equal(seen.submits, 3);
    expect_floats(&second, "y", FLOATS(4, 8, 12, 16));
    compiled_destroy(&second);
    finish(device, &first);
}

static void test_a_split_port_looks_whole(void **state)
{
    (void)state;
    enum {
        COUNT = 2 * 20000
    };
    anekit_device *device = open_device();
    compiled run =
        compile_on(device,
                   MIL_PROGRAM("tensor<fp32, [2, 20000]> x",
                               MIL_OP("tensor<fp32, [2, 20000]> y = add(x = x, y = fp32(1))"), "y"),
                   (anekit_compile_options){0});
    static float values[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        values[i] = (float)(i % 1999);
    put_floats(&run, "x", values, COUNT);
    run_once(&run);
    int allocations = seen.allocations;
    submit_once(&run);
    assert_int_equal(anekit_buffer_read_floats(buffer_of(&run, "y"), values, COUNT, NULL),
                     ANEKIT_OK);
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal((size_t)values[i], i % 1999 + 1);
    assert_int_equal(anekit_program_port_count(run.program), 2);
    assert_int_equal(anekit_program_dispatch_count(run.program), 1);
    assert_int_equal(seen.allocations, allocations);
    assert_int_equal(seen.submits, 0);
    finish(device, &run);
}

/* clang-format off */
static void test_a_port_of_which_one_piece_is_read(void **state)
{
    (void)state;
    anekit_device *device = open_device();
    compiled run = compile_on(device, MIL_PROGRAM("tensor<fp16, [20000]> x",
        MIL_OP("tensor<fp16, [2]> end = slice_by_size(x = x, begin = tensor<int32, [1]>([19998]), "
               "size = tensor<int32, [1]>([2]))")
        MIL_OP("tensor<fp16, [2]> y = add(x = end, y = end)"), "y"), (anekit_compile_options){0});
    static float values[20000]; /* an initializer this long costs the analyzer minutes */
    values[19998] = 3;
    values[19999] = 4;
    put_floats(&run, "x", values, AK_COUNT(values));
    run_once(&run);
    expect_floats(&run, "y", FLOATS(6, 8));
    finish(device, &run);
}

static void test_pieces_share_memory_where_layouts_agree(void **state)
{
    (void)state;
#define ROW "tensor<fp16, [1, 32]> "
    anekit_device *device = open_device();
    compiled run = compile_on(device, MIL_PROGRAM(ROW "x",
        MIL_OP(ROW "a = relu(x = x)") MIL_OP(ROW "b = cos(x = a)") MIL_OP(ROW "y = add(x = b, y = x)"), "y"),
        (anekit_compile_options){.fallback = "cpu", .as_written = true});
    assert_non_null(strstr(anekit_diags_text(run.diags), "cos 'b' runs on the CPU"));
    float values[32], wanted[32];
    for (int i = 0; i < 32; i++) {
        values[i] = (float)-i;
        wanted[i] = (float)(1 - i);
    }
    put_floats(&run, "x", values, 32);
    int locks = seen.locks;
    submit_once(&run);
    assert_int_equal(seen.allocations, 4);   /* x, a, b and y */
    assert_int_equal(seen.locks, locks + 2); /* a and b, while the CPU works in them */
    expect_floats(&run, "y", wanted, 32);

    const anekit_placement *placement = anekit_program_placement(run.program);
    assert_int_equal(anekit_program_dispatch_count(run.program), 3);
    assert_true(placement->engine_flops == 64 && placement->cpu_flops == 32);
    assert_int_equal(placement->fallback_count, 1);
    assert_string_equal(placement->fallbacks[0]->rule, "op-unsupported");
    assert_int_equal(placement->fallbacks[0]->line, 5);
    finish(device, &run);
}

static void test_an_input_that_the_cpu_reads_too_is_not_rounded(void **state)
{
    (void)state;
    anekit_device *device = open_device();
    compiled run = compile_on(device, MIL_PROGRAM("tensor<fp32, [2]> x, tensor<int32, [2]> i",
        MIL_OP("tensor<fp32, [2]> y = relu(x = x)")
        MIL_OP("tensor<int32, [2]> whole = cast(x = x, dtype = string(\"int32\"))")
        MIL_OP("tensor<int32, [2]> z = add(x = whole, y = i)"), "y, z"),
        (anekit_compile_options){.fallback = "cpu"});
    put_floats(&run, "x", FLOATS(4097, 2));
    put_floats(&run, "i", FLOATS(100000, 1));
    run_once(&run);
    expect_floats(&run, "y", FLOATS(4096, 2));
    expect_floats(&run, "z", FLOATS(104097, 3));
    finish(device, &run);
}
/* clang-format on */

static void test_bad_options(void **state)
{
    (void)state;
    ak_module *module = mil_parse(MIL_PROGRAM("fp16 x", MIL_OP("fp16 y = relu(x = x)"), "y"), NULL,
                                  ANEKIT_MISSING_WEIGHTS_FAIL);
    anekit_device *device = open_device();
    anekit_diags *diags = anekit_diags_create();
    const struct {
        anekit_compile_options options;
        const char *words;
    } cases[] = {
        {{sizeof(anekit_compile_options), .fallback = "gpu"}, "can only be cpu"},
        {{sizeof(anekit_compile_options), .sample_count = 1}, "a sample is NULL"},
        {{sizeof(anekit_compile_options), .samples = &(anekit_sample){0}, .sample_count = 1},
         "lacks input 'x'"},
    };
    for (size_t i = 0; i < AK_COUNT(cases); i++) {
        anekit_program *program;
        expect_failure(diags,
                       anekit_device_compile(device, module, &cases[i].options, &program, diags),
                       ANEKIT_ERROR_ARGUMENT, cases[i].words);
    }
    anekit_diff_result *result;
    expect_failure(diags, anekit_device_diff(device, module, NULL, 0, NULL, &result, diags),
                   ANEKIT_ERROR_ARGUMENT, "at least one sample");
    anekit_diags_destroy(diags);
    anekit_device_destroy(device);
    anekit_module_destroy(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_retyped_and_reshaped_ports_are_the_engines_own),
        cmocka_unit_test(test_a_split_port_looks_whole),
        cmocka_unit_test(test_a_port_of_which_one_piece_is_read),
        cmocka_unit_test(test_pieces_share_memory_where_layouts_agree),
        cmocka_unit_test(test_an_input_that_the_cpu_reads_too_is_not_rounded),
        cmocka_unit_test(test_bad_options),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
