"""Graphs built in Python, judged by NumPy."""

import numpy as np
import pytest
from python_support import anekit

RNG = np.random.default_rng(0)
X = RNG.uniform(0.5, 2, (3, 4, 5)).astype(np.float32)
W = RNG.standard_normal((5, 2))
REF = anekit.Device("ref")
EXPRESSIONS = """
    x+1 1-x x*X X/x 2/x x**2 2**x x//0.3 x%0.3 -x abs(1-x) x@W W.T@x[0].T np.float64(2)*x
    x<1 1<x X<=x x>=X[0] x==X x!=1 (x>1)&(x<1.5) ~(x>1)|(X>1.5)
    x.sum() x.mean(1) x.max((0,2),keepdims=True) x.min(-1) x.T x.transpose(1,0,2)
    x.reshape(-1,5) x.reshape((60,)) x.astype(np.int32)/2 x.astype('int32')*3
    x[-1] x[1,2,3] x[::-1] x[...,1:-1:2] x[None,:,None,2] x[:,9:1:-2] x[5:]
    x[[2,0]] x[1:,np.array([[0,-1],[1,1]])] x[:10**12] x[...] x[np.int64(1)]
    (x*3).astype(int).mean(1) (x>1).sum() (x>1).mean(0) (x>1).astype(float)*x
"""


def compute(build, x=X):
    b = anekit.Builder()
    y = build(b, b.input("x", x.shape, x.dtype))
    result = REF.compile(b.finish(y=y)).run({"x": x})["y"]
    assert y.shape == result.shape
    return result


@pytest.mark.parametrize("expression", EXPRESSIONS.split())
def test_operators_mean_what_they_do_in_numpy(expression):
    wanted = eval(expression, globals(), {"x": X})
    got = compute(lambda _, x: eval(expression, globals(), {"x": x}))
    assert (got.shape, got.dtype.kind) == (wanted.shape, wanted.dtype.kind)
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("build", "wanted"),
    [
        (lambda b, x: b.clip(x, alpha=1, beta=1.5), X.clip(1, 1.5)),
        (lambda b, x: b.select(x > 1, a=0, b=x), np.where(X > 1, 0, X)),
        (lambda b, x: b.select(x > 1, a=1, b=0.5), np.where(X > 1, 1, 0.5)),
        (lambda b, x: b.concat([X, x], axis=1), np.concatenate([X, X], 1)),
        (lambda b, x: b.split(x, num_splits=2, axis=1)[1], X[:, 2:]),
        (lambda b, x: b.linear(x, weight=W.T, bias=None), X @ W),
        (lambda b, x: b.pad(x, pad=[1, 0], mode="constant"), np.pad(X, [(0, 0), (0, 0), (1, 0)])),
        (lambda b, x: b.fill(b.shape(x), value=0.5), np.full(X.shape, 0.5)),
        (lambda b, x: b.op("topk", x=x, k=2)[0], -np.sort(-X)[..., :2]),
        (lambda b, x: x[b.constant([1, 1])], X[[1, 1]]),
        (lambda b, x: b.cond(x.sum() > 0, lambda: x + 1, lambda: x), X + 1),
        (
            lambda b, x: b.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * 2), [0, x])[1],
            8 * X,
        ),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_ops_by_name_take_python_values(build, wanted, dtype):
    tolerance = 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(compute(build, X.astype(dtype)), wanted, tolerance, tolerance)


def test_numpys_default_types_are_narrowed_but_mils_are_kept():
    b = anekit.Builder()
    kinds = {float: "fp32", "float64": "fp32", np.dtype(int): "int32", "int64": "int64"}
    assert {kind: b.input(f"x{i}", (), kind).dtype for i, kind in enumerate(kinds)} == kinds


def test_gradients_of_graphs_and_of_modules():
    wanted = (1 - np.tanh(X @ W) ** 2) @ W.T
    got = compute(lambda b, x: b.gradients(b.tanh(x @ W).sum(), [x])[0])
    np.testing.assert_allclose(got, wanted, atol=1e-5)
    b = anekit.Builder()
    module = anekit.gradients(b.finish(y=b.tanh(b.input("x", X.shape) @ W)), by="x")
    got = anekit.load(module, "cpu").predict({"x": X, "y_seed": np.ones((3, 4, 2))})["x_grad"]
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_slips_of_the_pen_leave_the_builder_usable():
    b = anekit.Builder()
    x = b.input("x", X.shape, "int32")
    for error, words, slip in [
        (AttributeError, "did you mean 'softmax'", lambda: b.softmx),
        (TypeError, "no parameter 'dim'; it has: x, axis", lambda: b.softmax(x, dim=1)),
        (TypeError, "needs 'y'", lambda: b.add(x)),
        (TypeError, "no data", lambda: bool(x > 1)),
        (IndexError, "out of range", lambda: x[3]),
        (IndexError, "too many", lambda: x[0, 0, 0, 0]),
        (IndexError, "of integers", lambda: x[X > 1]),
        (anekit.ArgumentError, "0.5", lambda: x * 0.5),
        (anekit.ArgumentError, "another builder", lambda: x + anekit.Builder().input("x", ())),
        (anekit.ArgumentError, "NUL", lambda: b.input("a\0b", ())),
    ]:
        with pytest.raises(error, match=words):
            slip()
    assert b.finish(y=x + 1).describe().outputs["y"].shape == X.shape
    with pytest.raises(anekit.ArgumentError, match="closed"):
        x + 1
    with pytest.raises(anekit.ArgumentError, match="another builder"):
        anekit.Builder().relu(x)


def test_a_refused_op_raises_on_its_own_line():
    b = anekit.Builder()
    x = b.input("x", (2,))
    for refused in (lambda: x + np.ones(3), lambda: b.finish(y=x)):
        with pytest.raises(anekit.InvalidError, match="do not broadcast"):
            refused()
