/* Buffers, bindings and lifetimes, on `ref` and on `cpu`. */
#include "support/compiled.h"

#define VECTOR "tensor<fp32, [3]>"

static const char doubler[] =
    MIL_PROGRAM(VECTOR " x", MIL_OP(VECTOR " y = add(x = x, y = x)"), "y");

static void copies_take_strides_and_convert(void **device)
{
    compiled run =
        compile_text(*device, MIL_PROGRAM("tensor<fp16, [2, 3]> x",
                                          MIL_OP("tensor<fp16, [2, 3]> y = abs(x = x)"), "y"));
    double transposed[3][2] = {{-1, -4}, {2, 5}, {-3, -6}};
    anekit_array from = {{ANEKIT_FP64, 2, {2, 3}}, transposed, (const int64_t[]){8, 16}};
    assert_int_equal(
        anekit_buffer_write(anekit_request_buffer(run.request, "x", NULL), &from, NULL), 0);
    run_once(&run);
    expect_floats(&run, "y", FLOATS(1, 2, 3, 4, 5, 6));

    int32_t reversed[6];
    anekit_array to = {{ANEKIT_INT32, 2, {2, 3}}, &reversed[5], (const int64_t[]){-12, -4}};
    anekit_buffer *y = anekit_request_buffer(run.request, "y", NULL);
    assert_int_equal(anekit_buffer_read(y, &to, NULL), ANEKIT_OK);
    assert_memory_equal(reversed, ((int32_t[]){6, 5, 4, 3, 2, 1}), sizeof reversed);
    to.type.dims[0] = 3;
    expect_failure(run.diags, anekit_buffer_read(y, &to, run.diags), ANEKIT_ERROR_ARGUMENT,
                   "[3, 3]");
    compiled_destroy(&run);
}

static void an_inexact_integer_changes_nothing(void **device)
{
    compiled run = compile_text(*device, MIL_PROGRAM("tensor<int32, [2]> x", "", "x"));
    put_floats(&run, "x", FLOATS(7, 8));
    anekit_buffer *x = anekit_request_buffer(run.request, "x", NULL);
    expect_failure(run.diags, anekit_buffer_write_floats(x, FLOATS(1, 2.5F), run.diags),
                   ANEKIT_ERROR_ARGUMENT, "element 1 is 2.5");
    anekit_array wide = {{ANEKIT_INT64, 1, {2}}, (int64_t[]){1, 1LL << 31}};
    expect_failure(run.diags, anekit_buffer_write(x, &wide, run.diags), ANEKIT_ERROR_ARGUMENT,
                   "2147483648");
    run_once(&run);
    expect_floats(&run, "x", FLOATS(7, 8));
    compiled_destroy(&run);
}

static void one_buffer_can_be_input_and_output(void **device)
{
    compiled run = compile_text(*device, MIL_PROGRAM(VECTOR " x",
                                                     MIL_OP(VECTOR " r = reverse(x = x)")
                                                         MIL_OP(VECTOR " y = sub(x = r, y = x)"),
                                                     "r, y, y"));
    assert_int_equal(anekit_program_port_count(run.program), 3);
    put_floats(&run, "x", FLOATS(1, 2, 4));
    anekit_buffer *x = anekit_request_buffer(run.request, "x", NULL);
    assert_int_equal(anekit_request_bind(run.request, "r", x, NULL), ANEKIT_OK);
    run_once(&run);
    expect_floats(&run, "y", FLOATS(3, 0, -3));
    run_once(&run);
    expect_floats(&run, "y", FLOATS(-3, 0, 3));
    expect_floats(&run, "x", FLOATS(1, 2, 4));

    assert_int_equal(anekit_request_bind(run.request, "y", x, NULL), ANEKIT_OK);
    expect_failure(run.diags, anekit_request_run(run.request, run.diags), ANEKIT_ERROR_ARGUMENT,
                   "'r' and 'y' are both written");
    compiled_destroy(&run);
}

static void a_cancelled_list_stops_a_run(void **device)
{
    compiled run = compile_text(*device, doubler);
    put_floats(&run, "x", FLOATS(1, 2, 3));
    anekit_diags *cancelled = anekit_diags_create();
    anekit_diags_cancel(cancelled);
    anekit_diags_clear(cancelled);
    expect_failure(cancelled, anekit_request_run(run.request, cancelled), ANEKIT_ERROR_CANCELLED,
                   "cancelled");
    anekit_diags_destroy(cancelled);
    run_once(&run);
    expect_floats(&run, "y", FLOATS(2, 4, 6));
    compiled_destroy(&run);
}

static void programs_chain_through_buffers(void **device)
{
    compiled first = compile_text(*device, doubler), second = compile_text("ref", doubler);
    put_floats(&first, "x", FLOATS(1, 2, 3));
    anekit_buffer *link = anekit_request_buffer(first.request, "y", NULL);
    assert_int_equal(anekit_request_bind(second.request, "x", link, NULL), ANEKIT_OK);
    anekit_request *both[] = {first.request, second.request};
    assert_int_equal(anekit_request_run_all(both, 2, NULL), ANEKIT_OK);
    compiled_destroy(&first);
    expect_floats(&second, "x", FLOATS(2, 4, 6));
    expect_floats(&second, "y", FLOATS(4, 8, 12));
    compiled_destroy(&second);
}

static void an_output_can_depend_on_data_for_its_size(void **device)
{
    compiled run = compile_text(
        *device,
        MIL_PROGRAM(
            "fp32 n",
            MIL_OP("tensor<fp32, [?]> y = range_1d(start = fp32(0), end = n, step = fp32(1))"),
            "y"));
    put_floats(&run, "n", FLOATS(2));
    run_once(&run);
    expect_floats(&run, "y", FLOATS(0, 1));
    put_floats(&run, "n", FLOATS(5));
    run_once(&run);
    expect_floats(&run, "y", FLOATS(0, 1, 2, 3, 4));
    compiled_destroy(&run);
}

static void a_declared_size_is_kept_and_checked(void **device)
{
    compiled run =
        compile_text(*device, MIL_PROGRAM(VECTOR " x, tensor<int32, [1]> from",
                                          MIL_OP("tensor<fp32, [2]> y = slice_by_index(x = x, "
                                                 "begin = from, end = tensor<int32, [1]>([3]))"),
                                          "y"));
    assert_int_equal(anekit_program_find_port(run.program, "y")->type.dims[0], 2);
    put_floats(&run, "x", FLOATS(5, 6, 7));
    put_floats(&run, "from", FLOATS(1));
    run_once(&run);
    expect_floats(&run, "y", FLOATS(6, 7));
    put_floats(&run, "from", FLOATS(2));
    expect_failure(run.diags, anekit_request_run(run.request, run.diags), ANEKIT_ERROR_RUN,
                   "declared as");
    compiled_destroy(&run);
}

static void mistakes_are_named(void **device)
{
    compiled run = compile_text(*device, doubler);
    anekit_diags *diags = run.diags;
    expect_failure(diags, anekit_request_run(run.request, diags), ANEKIT_ERROR_ARGUMENT,
                   "input 'x' has no buffer");
    anekit_buffer *buffer;
    expect_failure(diags, anekit_buffer_create(run.program, "z", &buffer, diags),
                   ANEKIT_ERROR_ARGUMENT, "no port 'z'; the program has: x, y");
    assert_null(buffer);

    anekit_array view;
    buffer = anekit_request_buffer(run.request, "x", diags);
    assert_int_equal(anekit_buffer_map(buffer, &view, diags), ANEKIT_OK);
    ((float *)view.data)[1] = 4;
    expect_failure(diags, anekit_request_run(run.request, diags), ANEKIT_ERROR_ARGUMENT,
                   "still mapped");
    anekit_buffer_unmap(buffer);
    run_once(&run);
    expect_floats(&run, "y", FLOATS(0, 8, 0));

    compiled other = compile_text(*device, MIL_PROGRAM("tensor<fp32, [4]> x", "", "x"));
    expect_failure(diags, anekit_request_bind(other.request, "x", buffer, diags),
                   ANEKIT_ERROR_ARGUMENT,
                   "tensor<fp32, [4]>, but the buffer is a tensor<fp32, [3]>");
    compiled_destroy(&other);
    compiled_destroy(&run);
}

static void options_may_be_older_or_newer(void **name)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_device *device;
    struct {
        anekit_device_options known;
        uint64_t later;
    } options = {{sizeof(size_t), .threads = SIZE_MAX}};
    assert_int_equal(anekit_device_open(*name, &options.known, &device, diags), ANEKIT_OK);
    anekit_device_destroy(device);
    options.known = (anekit_device_options){sizeof options};
    assert_int_equal(anekit_device_open(*name, &options.known, &device, diags), ANEKIT_OK);
    anekit_device_destroy(device);
    options.later = 1;
    expect_failure(diags, anekit_device_open(*name, &options.known, &device, diags),
                   ANEKIT_ERROR_UNSUPPORTED, "does not have");
    options.known.size = 0;
    expect_failure(diags, anekit_device_open(*name, &options.known, &device, diags),
                   ANEKIT_ERROR_ARGUMENT, "sizeof");
    anekit_diags_destroy(diags);
}

#define ON_BOTH(test) cmocka_unit_test_prestate(test, "ref"), cmocka_unit_test_prestate(test, "cpu")

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(copies_take_strides_and_convert),
        ON_BOTH(an_inexact_integer_changes_nothing),
        ON_BOTH(one_buffer_can_be_input_and_output),
        ON_BOTH(a_cancelled_list_stops_a_run),
        ON_BOTH(programs_chain_through_buffers),
        ON_BOTH(an_output_can_depend_on_data_for_its_size),
        ON_BOTH(a_declared_size_is_kept_and_checked),
        ON_BOTH(mistakes_are_named),
        ON_BOTH(options_may_be_older_or_newer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
