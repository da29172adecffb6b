""".npy files, judged by NumPy."""

import io

import numpy as np
import pytest

MIL_TYPES = {
    "float32": "fp32",
    "float16": "fp16",
    "int32": "int32",
    "uint8": "uint8",
    "bool": "bool",
}
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def saved(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


@pytest.fixture
def echo(anekit, tmp_path):
    """Gives a file to a program that returns its input; yields the result and the output file."""

    def run(data, shape, dtype="float32"):
        port = f"tensor<{MIL_TYPES[dtype]}, {list(shape)}>"
        body = f"{port} y = identity(x = x);"
        model = tmp_path / "echo.mil"
        model.write_text(f"program(1.3) {{ func main<ios18>({port} x) {{ {body} }} -> (y); }}")
        (tmp_path / "given.npy").write_bytes(data)
        flags = ["--device", "ref", "--input", f"x={tmp_path}/given.npy"]
        result = anekit("run", model, *flags, "--output-dir", tmp_path / "out")
        return result, tmp_path / "out" / "y.npy"

    return run


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("byte_order", "order"), [("<", "C"), (">", "F")])
def test_every_dtype_in_every_order(echo, dtype, byte_order, order):
    numbers = np.arange(24).reshape(2, 3, 4) * 5 - (0 if dtype[0] == "u" else 50)
    array = numbers.astype(byte_order + dtype, order=order)
    result, output = echo(saved(array), array.shape)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(np.load(output), array.astype(np.float32))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version(echo, version):
    result, output = echo(saved(np.float32([1.5, -2]), version=version), (2,))
    assert result.returncode == 0, result.stderr
    assert np.load(output).tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("float32", ()),
        ("float32", (0, 3)),
        ("float16", (1000,)),
        ("int32", (2, 3, 4)),
        ("bool", (5, 1)),
        ("float32", (1,) * 15 + (2,)),
    ],
)
def test_written_files_are_numpys_byte_for_byte(echo, dtype, shape):
    data = saved(np.random.default_rng(1).integers(0, 3, shape).astype(dtype))
    result, output = echo(data, shape, dtype)
    assert result.returncode == 0, result.stderr
    assert output.read_bytes() == data


def archive():
    file = io.BytesIO()
    np.savez(file, x=np.zeros(2))
    return file.getvalue()


GOOD = saved(np.zeros(2, np.float32))
REFUSED = {
    "objects": (saved(np.array([1, None])), "Python objects"),
    "structured": (saved(np.zeros(2, [("a", "f4"), ("b", "i2")])), "structured"),
    "complex": (saved(np.zeros(2, np.complex64)), "complex"),
    "strings": (saved(np.array(["a", "b"])), "strings"),
    "npz": (archive(), ".npz"),
    "empty": (b"", "empty"),
    "text": (b"1.0, 2.0\n", "not a .npy file"),
    "cut-header": (GOOD[:40], "truncated"),
    "cut-data": (GOOD[:-1], "needs 8 bytes after the header, and the file has 7"),
    "huge-shape": (GOOD.replace(b"(2,), }" + b" " * 9, b"(8000000000,), }"), "truncated"),
    "negative-shape": (GOOD.replace(b"(2,), } ", b"(-2,), }"), "damaged at byte"),
    "rank": (saved(np.zeros((1,) * 17, np.float32)), "rank"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_the_file_and_the_cause(echo, name):
    data, cause = REFUSED[name]
    result, output = echo(data, (2,))
    assert result.returncode == 1
    assert cause in result.stderr.partition("given.npy")[2]
    assert not output.exists()


@pytest.mark.parametrize(("large", "count"), [(65504, 0), (-1e5, 2)])
def test_values_that_fp16_cannot_hold_get_a_note(echo, large, count):
    result, output = echo(saved(np.array([1, np.inf, large, large])), [4], "float16")
    assert np.isinf(np.load(output)).sum() == 1 + count
    assert ("2 of the values in" in result.stderr) == bool(count)
