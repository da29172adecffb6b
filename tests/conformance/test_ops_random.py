"""The random ops against their distributions, and classify."""

import numpy as np
import pytest
import torch
from op_harness import FLOATS, Case, Input, Program, check_refused, program_text, run_text

COUNT = 20000
# Kolmogorov and Smirnov: a true sample strays further from its distribution once in 100,000 seeds.
DISTANCE = 2.5 / np.sqrt(COUNT)


def draw(engine, folder, cases):
    program = Program()
    names = [program.add(case)[0] for case in cases]
    text = program_text(program.parameters, program.statements, names)
    _, output = run_text(engine, folder, text, program.inputs)
    return [output(name) for name in names]


def distance(sample, distribution):
    values = np.sort(sample.astype(np.float64).ravel())
    shares = np.arange(1, len(values) + 1) / len(values)
    return np.abs(distribution.cdf(torch.from_numpy(values)).numpy() - shares).max()


@pytest.mark.parametrize("dtype", FLOATS)
def test_distributions(engine, tmp_path, dtype):
    shape, args = np.zeros((4, COUNT // 4), dtype), {"shape": [4, COUNT // 4], "seed": 3}
    shares = np.array([[0.5, 0, 0.125, 0.375], [0, 0.25, 0.75, 0]])
    logits = torch.from_numpy(shares).log().numpy() + 2
    rows, sizes = np.zeros((2, COUNT), dtype), {"size": COUNT, "seed": 4}
    cases = [
        Case("random_uniform", args | {"low": dtype(-1), "high": dtype(3)}, shape),
        Case("random_normal", args | {"mean": dtype(1), "stddev": dtype(2)}, shape),
        Case("random_bernoulli", args | {"prob": dtype(0.25)}, shape),
        Case("random_categorical", sizes | {"x": Input(logits.astype(dtype))}, rows),
        Case("random_categorical", sizes | {"x": Input(dtype(2 * shares)), "mode": "probs"}, rows),
    ]
    uniform, normal, coins, *categories = draw(engine, tmp_path, cases)
    assert -1 <= uniform.min() <= uniform.max() < 3
    assert distance(uniform, torch.distributions.Uniform(-1, 3)) < DISTANCE
    assert distance(normal, torch.distributions.Normal(1, 2)) < DISTANCE
    assert set(np.unique(coins)) == {0, 1}
    assert abs(coins.mean(dtype=float) - 0.25) < DISTANCE
    for sample in categories:
        found = np.array([np.bincount(row.astype(int), minlength=4) / COUNT for row in sample])
        np.testing.assert_allclose(found, shares, atol=DISTANCE)
        assert not found[shares == 0].any()


def test_only_a_seed_repeats(engine, tmp_path):
    cases = [
        Case("random_uniform", {"shape": [64], "seed": seed}, np.zeros(64))
        for seed in (7, 8, None, None)
    ]
    first, second = (draw(engine, tmp_path / run, cases) for run in "ab")
    np.testing.assert_array_equal(first[0], second[0])
    assert len({values.tobytes() for values in (*first, *second[2:])}) == 6


def test_classify(engine, tmp_path):
    probabilities = np.float32([[0.125, 0.5, 0.375]])
    statement = (
        "int64 label, tensor<fp32, [3]> shares = "
        "classify(classes = tensor<int64, [3]>([7, 40, 9]), probabilities = x);"
    )
    text = program_text(["tensor<fp32, [1, 3]> x"], [statement], ["label", "shares"])
    _, output = run_text(engine, tmp_path, text, {"x": probabilities})
    assert output("label") == 40
    np.testing.assert_array_equal(output("shares"), probabilities[0])


@pytest.mark.parametrize(
    ("op", "args", "words"),
    [
        ("random_normal", {"shape": [-2]}, "negative"),
        ("random_normal", {"shape": [2**30] * 3}, "result of random_normal"),
        ("random_uniform", {"shape": [2], "low": np.float16(0), "high": np.float32(1)}, "fp16"),
        ("random_categorical", {"x": [0.0], "size": 0}, "at least 1"),
        ("random_categorical", {"x": [0.0], "mode": "odds"}, "logits"),
        ("classify", {"probabilities": [0.5, 0.5], "classes": ["cat"]}, "1 labels"),
    ],
)
def test_refusals(anekit, tmp_path, op, args, words):
    check_refused(anekit, tmp_path, Case(op, args, np.zeros(2)), words)
