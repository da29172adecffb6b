"""cond, while_loop, lists, states and tensor buffers, against the same steps in NumPy."""

import numpy as np
import pytest
from op_harness import program_text, run_text

ROW = "tensor<fp32, [19]>"
ROWS = np.random.default_rng(0).integers(-9, 9, (5, 19)).astype(np.float32)


def run(engine, folder, parameters, body, results, *flags, check=True, **inputs):
    text = program_text(parameters, [body], results)
    process, output = run_text(engine, folder, text, inputs, *flags, check=check)
    return [output(name) for name in results] if check else process


@pytest.mark.parametrize("taken", [True, False])
def test_cond_runs_only_the_chosen_block(engine, tmp_path, taken):
    body = f"""{ROW} y, tensor<fp32, [?]> z = cond(pred = p)
        () {{
            {ROW} doubled = add(x = x, y = x);
            tensor<fp32, [1]> picked = gather(x = x, indices = i);
        }} -> (doubled, picked)
        () {{ {ROW} positive = relu(x = x); }} -> (positive, x);"""
    x = ROWS[0]
    inputs = {"p": np.bool_(taken), "x": x, "i": np.int32([3 if taken else 99])}
    parameters = ["bool p", f"{ROW} x", "tensor<int32, [1]> i"]
    y, z = run(engine, tmp_path, parameters, body, ["y", "z"], **inputs)
    np.testing.assert_array_equal(y, 2 * x if taken else np.maximum(x, 0))
    np.testing.assert_array_equal(z, x[3:4] if taken else x)


def loop(carried, starts, statements, next_values):
    """Repeats `statements` n times. `carried` has types by name; results end in _end."""
    carried = {"i": "int32", **carried}

    def declared(suffix):
        return ", ".join(f"{kind} {name}{suffix}" for name, kind in carried.items())

    return f"""int32 zero = const()[val = int32(0)];
        {declared("_end")} = while_loop(loop_vars = (zero, {starts}))
        ({declared("_test")}) {{ bool more = less(x = i_test, y = n); }} -> (more)
        ({declared("")}) {{
            int32 next = add(x = i, y = int32(1));
            {statements}
        }} -> (next, {next_values});"""


@pytest.mark.parametrize("turns", [0, 1, 6])
def test_loop_variables_swap_and_grow(engine, tmp_path, turns):
    carried = {"a": ROW, "b": ROW, "log": "tensor<fp32, [?]>"}
    statements = f"""{ROW} sum = add(x = a, y = b);
        tensor<fp32, [?]> longer = concat(values = (log, sum), axis = int32(0));"""
    body = loop(carried, "x, y, x", statements, "sum, a, longer")
    inputs = {"n": np.int32(turns), "x": ROWS[0], "y": ROWS[1]}
    parameters = ["int32 n", f"{ROW} x", f"{ROW} y"]
    found = run(engine, tmp_path, parameters, body, ["a_end", "b_end", "log_end"], **inputs)
    a, b, log = ROWS[0], ROWS[1], ROWS[0]
    for _ in range(turns):
        a, b, log = a + b, a, np.append(log, a + b)
    for value, expected in zip(found, (a, b, log), strict=True):
        np.testing.assert_array_equal(value, expected)


# coremltools declares a list with its first length, however it grows, and names open dimensions.
@pytest.mark.parametrize(
    ("length", "declared", "size"),
    [(5, "5", "19"), (1, "?", "19"), (1, "1", "19"), (5, "5", "?"), (0, "?", "?")],
)
def test_lists_carry_a_recurrence(engine, tmp_path, length, declared, size):
    kind = f"list<tensor<fp32, [{size}]>, {declared}>"
    dim = 'string("width")' if size == "?" else f"int32({size})"
    statements = f"""{ROW} row = list_read(ls = rows, index = i);
        {ROW} sum = add(x = total, y = row);
        {kind} written = list_write(ls = sums, index = i, value = sum);"""
    body = f"""{kind} empty = make_list(elem_shape = ({dim}), init_length = int32({length}));
        {kind} rows = list_scatter(ls = empty, indices = order, value = x);
        {loop({"total": ROW, "sums": kind}, "start, empty", statements, "sum, written")}
        tensor<fp32, [5, 19]> y = list_gather(ls = sums_end, indices = order);
        int32 count = list_length(ls = sums_end);"""
    order = np.int32([3, 0, 4, 1, 2])
    inputs = {"n": np.int32(5), "x": ROWS, "order": order, "start": ROWS[0]}
    parameters = ["int32 n", "tensor<fp32, [5, 19]> x", "tensor<int32, [5]> order", f"{ROW} start"]
    y, count = run(engine, tmp_path, parameters, body, ["y", "count"], **inputs)
    np.testing.assert_array_equal(y, (ROWS[0] + ROWS[order.argsort()].cumsum(0))[order])
    assert count == 5


LIST_BODY = f"""list<{ROW}, 2> empty = make_list(elem_shape = (int32(19)), init_length = int32(2));
    list<{ROW}, ?> written = list_write(ls = empty, index = to, value = x);
    {ROW} before = list_read(ls = empty, index = int32(1));
    {ROW} after = list_read(ls = written, index = at);"""


def run_list(engine, folder, to, at, check=True):
    parameters, inputs = (
        ["int32 to", "int32 at", f"{ROW} x"],
        {"to": np.int32(to), "at": np.int32(at)},
    )
    results = ["before", "after"]
    return run(engine, folder, parameters, LIST_BODY, results, check=check, x=ROWS[0], **inputs)


def test_a_write_leaves_the_old_list_alone(engine, tmp_path):
    before, after = run_list(engine, tmp_path, 1, 1)
    assert not before.any()
    np.testing.assert_array_equal(after, ROWS[0])


@pytest.mark.parametrize(
    ("to", "at", "words"),
    [
        (-1, 0, "index -1 is out of range"),
        (0, 2, "index 2 is out of range"),
        (2**31 - 1, 0, "limit"),
    ],
)
def test_bad_list_index(engine, tmp_path, to, at, words):
    process = run_list(engine, tmp_path, to, at, check=False)
    assert process.returncode == 1
    assert words in process.stderr


def test_a_read_keeps_what_the_state_held(engine, tmp_path):
    row = "tensor<fp16, [19]>"
    body = f"""write_state(input = s, data = x);
        {row} first = read_state(input = s);
        {row} doubled = add(x = first, y = first);
        write_state(input = s, data = doubled);
        {row} second = read_state(input = s);
        {row} y = add(x = first, y = second);"""
    x = ROWS[0].astype(np.float16)
    first, y = run(engine, tmp_path, [f"state<{row}> s", f"{row} x"], body, ["first", "y"], x=x)
    np.testing.assert_array_equal(first, x)
    np.testing.assert_array_equal(y, 3 * x)


def test_a_state_lasts_through_a_loop(engine, tmp_path):
    statements = f"""{ROW} held = read_state(input = s);
        {ROW} sum = add(x = held, y = step);
        write_state(input = s, data = sum);"""
    body = f"""write_state(input = s, data = x);
        {loop({"step": ROW}, "x", statements, "step")}
        {ROW} y = read_state(input = s);"""
    parameters = ["int32 n", f"state<{ROW}> s", f"{ROW} x"]
    (y,) = run(engine, tmp_path, parameters, body, ["y"], n=np.int32(4), x=ROWS[0])
    np.testing.assert_array_equal(y, 5 * ROWS[0])


def test_tensor_buffers(engine, tmp_path):
    buffer = "tensor_buffer<fp32, shape=[5, 19], strides=[32, 1], interleave_factors=[1, 1]>"
    body = f"""tensor<fp32, [5, 19]> plain = tensor_buffer_to_tensor<ios17>(input = x);
        tensor<fp32, [5, 19]> positive = relu(x = plain);
        {buffer} y = tensor_to_tensor_buffer<ios17>(input = positive,
            interleave_factors = tensor<uint8, [2]>([1, 1]),
            strides = tensor<int64, [2]>([32, 1]));"""
    (y,) = run(engine, tmp_path, [f"{buffer} x"], body, ["y"], x=ROWS)
    np.testing.assert_array_equal(y, np.maximum(ROWS, 0))
