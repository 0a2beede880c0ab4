"""What onnxruntime fuses, with its optimisations on and off, and what versions up to 1.25 then compute."""

import numpy as np
import pytest
from cases.onnx_cases import Builder, assert_covers_the_runtime, enclose, imported, networks_in, run
from onnx import TensorProto

from verified_bounds.errors import InputError

RANDOM = np.random.default_rng(0)
# Far from zero, mean(x²) − mean(x)² loses most of its digits.
OFFSET = (RANDOM.uniform(50, 300, (60, 1)) + np.arange(4) + RANDOM.uniform(0, 0.5, (60, 4))).astype("f")
SMALL = RANDOM.normal(size=(40, 4)) * 0.03


def normalisation(
    b, *, centred=True, epsilon=1e-5, swapped=False, square=None, divide=None, twice=False, keep=1
):
    def mean(x):
        return (
            b.ReduceMean(x, [-1], keepdims=keep)
            if b.opset >= 18
            else b.ReduceMean(x, axes=[-1], keepdims=keep)
        )

    def centre():
        return centred(b, mean("x")) if callable(centred) else b.Sub("x", mean("x")) if centred else "x"

    x = centre()
    variance = mean((square or (lambda b, x: b.Pow(x, 2.0)))(b, centre() if twice else x))
    epsilon = epsilon(b) if callable(epsilon) else epsilon
    root = b.Sqrt(b.Add(epsilon, variance) if swapped else b.Add(variance, epsilon))
    width = b.inputs[0].type.tensor_type.shape.dim[-1].dim_value
    return b.Add(
        b.Mul((divide or (lambda b, x, y: b.Div(x, y)))(b, x, root), np.full(width, 2.0)), np.ones(width)
    )


def as_fused(points, epsilon, centred=True):
    mean = points.mean(axis=1, keepdims=True) * centred
    variance = (points * points).mean(axis=1, keepdims=True) - mean * mean
    return (points - mean) / np.sqrt(variance + points.dtype.type(epsilon)) * 2 + 1


def assert_within(path, points, values):
    low, high = enclose(*imported(path, points.shape[1]), points.astype(float))
    assert (low <= values).all() and (values <= high).all()


SPELLINGS = {
    "plain": {},
    "centred twice": {"twice": True},
    "epsilon first": {"swapped": True},
    "computed epsilon": {"epsilon": lambda b: b.Mul(0.1, 1e-4)},
    "cast": {"square": lambda b, x: b.Pow(b.Cast(x, to=TensorProto.FLOAT), 2.0)},
    "whole exponent": {"square": lambda b, x: b.Pow(b.Identity(x), 2)},
    "product": {"square": lambda b, x: b.Mul(x, x)},
    "one over": {"divide": lambda b, x, root: b.Mul(b.Div(1.0, root), x)},
    "reciprocal": {"divide": lambda b, x, root: b.Mul(x, b.Reciprocal(root))},
}


@pytest.mark.parametrize("opset", [14, 18])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_layer_norm_in_pieces_covers_the_fused_one(spelling, opset, tmp_path):
    b = Builder(opset=opset)
    path = b.save(tmp_path, normalisation(b, **SPELLINGS[spelling]))
    assert_within(path, OFFSET, as_fused(OFFSET, 1e-5))
    assert_covers_the_runtime(path, OFFSET.astype(float), width=0.05)
    assert_covers_the_runtime(path, SMALL)


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize(("dtype", "swapped"), [("f", True), ("d", False)])
def test_an_epsilon_that_old_runtimes_overlook_is_covered_both_ways(centred, dtype, swapped, tmp_path):
    b = Builder(dtype=dtype, opset=14)
    path = b.save(tmp_path, normalisation(b, centred=centred, epsilon=1e-3, swapped=swapped))
    for epsilon in (1e-3, np.float32(1e-5)):
        assert_within(path, SMALL.astype(dtype), as_fused(SMALL.astype(dtype), epsilon, centred))
    assert_covers_the_runtime(path, SMALL * 100)


def test_an_rms_norm_in_pieces_covers_the_fused_one(tmp_path):
    b = Builder(opset=14)
    path = b.save(tmp_path, normalisation(b, centred=False, epsilon=1e-3))
    assert_covers_the_runtime(path, np.vstack([OFFSET, SMALL]), width=1e-5)


MISTAKEN = {
    "fourth power": {"square": lambda b, x: b.Pow(x, 4.0)},
    "mean less x": {"centred": lambda b, mean: b.Sub(mean, "x")},
    "upside down": {"divide": lambda b, x, root: b.Div(root, x)},
    "several epsilons": {"epsilon": np.array([0.1, 0.2])},
    "means of other rows": {"keep": 0},
}


@pytest.mark.parametrize("name", MISTAKEN)
def test_what_a_runtime_mistakes_for_a_normalisation_is_refused(name, tmp_path):
    b = Builder(shape=(2, 2), opset=14)
    path = b.save(tmp_path, normalisation(b, **MISTAKEN[name]))
    with pytest.raises(InputError, match="computes something else"):
        imported(path)
    low, _ = enclose(*imported(path, real=True), SMALL * 100)
    assert low == pytest.approx(run(path, SMALL * 100, optimise=False), rel=1e-2, abs=1e-3)


def test_a_layer_norm_that_a_runtime_would_narrow_is_refused(tmp_path):
    b = Builder(shape=(1, 2, 2))
    with pytest.raises(InputError, match="last axis alone"):
        imported(b.save(tmp_path, b.LayerNormalization(b.Add("x", b.Tanh("x")), b.positive(2), axis=1)))


@pytest.mark.parametrize(
    ("root", "one", "half"),
    [(2**0.5, 1.0, 0.5), (1.414225, 0.999991, 0.499996), (1.4142, 1.000009, 0.500004)],
)
def test_an_exact_gelu_in_pieces_covers_the_fused_one_and_its_own_constants(root, one, half, tmp_path):
    b = Builder(opset=14)
    x = b.Neg("x")
    path = b.save(tmp_path, b.Neg(b.Mul(b.Mul(x, half), b.Add(b.Erf(b.Div(x, root)), one))))
    assert_covers_the_runtime(path, np.linspace(-4, 4, 400).reshape(-1, 4), width=1e-4)


@pytest.mark.parametrize("factor", [0.7978845608, 0.79788, 0.797892])
def test_a_gelu_in_pieces_covers_the_fused_one_and_its_own_constants(factor, tmp_path):
    b = Builder(opset=14)
    x = b.Neg("x")
    gate = b.Tanh(b.Mul(b.Add(x, b.Mul(b.Pow(x, 3.0), 0.044715)), factor))
    path = b.save(tmp_path, b.Neg(b.Mul(b.Mul(x, 0.5), b.Add(gate, 1.0))))
    assert_covers_the_runtime(path, np.linspace(-4, 4, 400).reshape(-1, 4), width=1e-5)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        *(("Elu", {"alpha": alpha}) for alpha in (8.0, 20.0, 1000.0, 1e12)),
        ("Selu", {"gamma": 50.0}),
        ("Selu", {"alpha": 300.0, "gamma": 0.5}),
        ("Selu", {"alpha": 0.001, "gamma": 1000.0}),
        ("LeakyRelu", {"alpha": 1234.5}),
        ("HardSigmoid", {"alpha": 1234.5, "beta": 3.3}),
        ("Softplus", {}),
    ],
)
def test_a_parameter_or_a_scale_that_amplifies_an_error_is_covered(operator, attributes, tmp_path):
    b = Builder()
    path = b.save(tmp_path, b.Mul(getattr(b, operator)("x", **attributes), 100.0))
    points = -np.geomspace(1e-8, 20, 1000).astype("f").astype(float).reshape(-1, 4)
    for optimise in (False, True):
        assert_within(path, points, run(path, points, optimise))
    low, high = enclose(*imported(path), points)
    assert (high - low).max() <= 1e-4 * np.abs(high).max()


def test_an_ordinary_elu_stays_one_layer(tmp_path):
    b = Builder()
    (network,) = networks_in(*imported(b.save(tmp_path, b.Selu(b.Elu("x", alpha=8.0)))))
    assert [layer.activation for layer in network.layers] == ["elu", "elu"]
