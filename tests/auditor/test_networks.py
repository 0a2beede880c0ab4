"""A network's bounds hold its real function and its runs in floats, and follow the specified method."""

from itertools import pairwise

import mpmath
import numpy as np
import pytest

from verified_bounds.auditor.numbers.network.bounds import Batch, bound
from verified_bounds.auditor.numbers.network.layers import Layer, Network

mp = mpmath.mp.clone()
mp.prec = 160
ACTIVATIONS = {
    "identity": ((), lambda z: z),
    "relu": ((), lambda z: max(z, 0)),
    "clip": ((-0.5, 0.75), lambda z: min(max(z, -0.5), 0.75)),
    "leaky_relu": ((0.125,), lambda z: z if z > 0 else z / 8),
    "tanh": ((), mp.tanh),
    "sigmoid": ((), mp.sigmoid),
    "elu": ((1.75, 1.25), lambda z: 1.25 * (z if z > 0 else 1.75 * mp.expm1(z))),
    "softplus": ((), lambda z: mp.log1p(mp.exp(z))),
}
READOUTS = [(0, None), (1, None), (0, 1)]


def layer(activation, weights, biases, passed=0, folds=0):
    return Layer(
        activation,
        ACTIVATIONS[activation][0],
        passed,
        folds,
        np.array(weights, float),
        np.array([biases], float),
    )


def random_network(rng, activation, arithmetic, widths=(2, 18, 5, 4, 2)):
    layers = []
    for k, (inputs, neurons) in enumerate(pairwise(widths)):
        weights, biases = (
            rng.normal(size=shape).astype(np.float32) for shape in ((neurons, inputs), neurons)
        )
        layers.append(layer(activation, weights, biases, passed=int(k == 1)))
    return Network(arithmetic, tuple(layers))


def boxes(low, high):
    low, high = np.array(low, float), np.array(high, float)
    return Batch(low, high, np.zeros_like(low), np.zeros((*low.shape, 0)), np.full(low.shape, np.inf))


def run(network, x, rounded=lambda value: value):
    values = [rounded(entry) for entry in x]
    for dense in network.layers:
        f, sums = ACTIVATIONS[dense.activation][1], []
        for row, total in zip(dense.weights.tolist(), dense.biases[0].tolist(), strict=True):
            for weight, value in zip(row, values, strict=True):
                total = rounded(total + rounded(weight * mp.mpf(value)))
            sums.append(total)
        active = len(sums) - dense.passed
        values = [rounded(f(z)) for z in sums[:active]] + sums[active:]
    return values


def single(value):
    return mp.mpf(float(np.float32(float(value))))


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_forms_and_ranges_hold_every_run(activation, arithmetic):
    rng = np.random.default_rng(0)
    network = random_network(rng, activation, arithmetic)
    sizes = np.array([0, 1e-15, 1e-9, 1e-3, 0.05, 0.3, 1, 30])[:, None]
    centre, error = rng.normal(size=(8, 2)), rng.uniform(0, 0.2, (8, 2)) * sizes
    slopes = rng.normal(size=(8, 2, 3)) * sizes[:, :, None]
    found = bound(
        network, Batch(np.full((8, 2), -np.inf), np.full((8, 2), np.inf), centre, slopes, error), READOUTS
    )
    for i in list(range(8)) * 5:
        symbols, signs = rng.choice([-1, -0.25, 1], 3).tolist(), rng.choice([-1, 1], 2)
        x = [
            mp.fdot(slopes[i, j].tolist(), symbols) + centre[i, j] + signs[j] * error[i, j] for j in range(2)
        ]
        a, b = run(network, x) if arithmetic == "real" else run(network, x, single)
        for j, value in enumerate([a, b, a - b]):
            assert found.low[i, j].item() <= value <= found.high[i, j].item()
            form = mp.fdot(found.slopes[i, j].tolist(), symbols) + found.centre[i, j]
            assert abs(value - form) <= found.error[i, j].item()
    assert (found.high - found.low)[0].max() < (2e-11 if arithmetic == "real" else 5e-3)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_chord_has_the_exact_range_of_its_remainder(activation):
    f, network = ACTIVATIONS[activation][1], Network("real", (layer(activation, [[1]], [0]),))
    for low, high in (-3, -1), (-0.125, 2), (-2, 2), (-4, 0.25), (0.5, 1.5), (-50, 60):
        middle, radius = np.array([[(low + high) / 2]]), (high - low) / 2
        inputs = Batch(middle - radius, middle + radius, middle, np.array([[[radius]]]), np.zeros((1, 1)))
        least, most, centre, slope, error = (array.item() for array in bound(network, inputs, [(0, None)]))
        assert (least, most) == pytest.approx((float(f(low)), float(f(high))), abs=1e-12)
        zs = [*np.linspace(low, high, 201), *np.clip([0, -0.5, 0.75], low, high)]
        gaps = [f(mp.mpf(z)) - centre - slope * (mp.mpf(z) - middle.item()) / radius for z in zs]
        assert -error <= min(gaps) and max(gaps) <= error
        assert 2 * error <= 1.02 * (max(gaps) - min(gaps)) + 1e-12


def test_a_long_sum_pays_for_its_own_rounding():
    # Each small term is lost against the first, if they are summed in order.
    biases = np.array([[1.0, 1.0]] + [[2.0**-53, 0.0]] * 500)
    network = Network("real", (Layer("identity", (), 0, 0, np.zeros((2, 1)), biases),))
    assert bound(network, boxes([[0]], [[0]]), [(0, None)]).high >= 1 + 500 * 2.0**-53


def test_errors_along_paths_of_opposite_sign_cancel():
    layers = (
        layer("tanh", [[1]], [0]),
        layer("identity", [[1], [1]], [0, 0]),
        layer("identity", [[1, -1]], [0]),
    )
    found = bound(Network("real", layers), boxes([[-2]], [[1]]), [(0, None)])
    assert -1e-13 < found.low <= 0 <= found.high < 1e-13


@pytest.mark.parametrize("activation", ["relu", "clip", "leaky_relu"])
def test_tracing_narrows_the_neurons_that_may_cross_a_kink(activation):
    rng = np.random.default_rng(1)
    network, middles = (
        random_network(rng, activation, "real", (2, 18, 18, 18, 18, 2)),
        rng.normal(size=(6, 2)),
    )
    inputs = boxes(middles - 0.02, middles + 0.02)
    none, early, some, every = (bound(network, inputs, READOUTS, traced) for traced in (0, 2, 3, 16))
    assert np.array_equal(none.error, early.error) and every.error.sum() < some.error.sum() < none.error.sum()
    for i in list(range(6)) * 4:
        a, b = run(network, middles[i] + rng.choice([-0.0199, 0, 0.0199], 2))
        for low, value, high in zip(
            every.low[i].tolist(), [a, b, a - b], every.high[i].tolist(), strict=True
        ):
            assert low <= value <= high
        alone = bound(network, Batch(*(array[i : i + 1] for array in inputs)), READOUTS, 16)
        assert alone.error[0] == pytest.approx(every.error[i])


@pytest.mark.parametrize("folds", [0, 3])
def test_the_rounding_of_a_run_is_as_specified(folds):
    network = Network("float32", (layer("identity", [[3, -1, 0]], [0.5], folds=folds),))
    found = bound(network, boxes([[1, 2, 5]], [[1, 2, 5]]), [(0, None)])
    u, total = 2.0**-24, 5.5
    partial = (total + 1.5) / 2 if folds else 2
    assert found.high - 1.5 == pytest.approx(u * (5 + (folds + 1) * total + 2 * partial), rel=1e-5)


def test_a_runtime_may_approximate_tanh():
    found = bound(Network("float64", (layer("tanh", [[1]], [0]),)), boxes([[0]], [[0]]), [(0, None)])
    assert 2.0**-20 <= min(found.high, found.error) < 2.0**-20 + 1e-14


@pytest.mark.parametrize(
    ("arithmetic", "size", "reach"),
    [("float32", 1e38, np.inf), ("float64", np.inf, np.inf), ("real", 1e200, 1), ("real", np.inf, 1)],
)
def test_overflow(arithmetic, size, reach):
    network = Network(arithmetic, (layer("tanh", [[4]], [0]),))
    found = bound(network, boxes([[0], [0]], [[size], [1]]), [(0, None)])
    assert (found.low[0], found.high[0], found.error[0]) == (-reach, reach, np.inf)
    assert found.high[1] < 1
