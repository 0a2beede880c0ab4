import math
import os
import platform
import subprocess
import sys

import numba
import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from mpmath import mpf
from oracles import network_truth
from oracles.network_truth import (
    ACTIVATIONS,
    FUNCTIONS,
    assert_contains,
    bound_rows,
    exact_outputs,
    form_at,
    precise,
    random_network,
    read_out,
    rows_around,
)

from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.network_layer import Layer
from verified_bounds.arithmetic.networks.readouts import (
    AS_RUN,
    ESTIMATE,
    REAL,
    bound_network,
    pack_networks,
    scratch_size,
)
from verified_bounds.model.network import Network


def single(name, parameters=(), arithmetic="real"):
    return Network([Layer([[1.0]], [0.0], name, parameters)], arithmetic)


def random_readouts(random, network):
    return [
        (int(random.integers(network.outputs)), int(random.integers(-1, network.outputs))) for _ in range(5)
    ]


def random_region(random, inputs):
    """Rows, and points that they allow as (symbols, inputs). A row's range may hug those points."""
    count, size = random.choice([0, 1, 3, 8, 21]), random.choice([0, 1e-15, 1e-9, 1e-3, 0.1, 1, 30])
    centres = random.normal(size=inputs) * random.choice([0, 1, 1, 50])
    errors = random.random(inputs) * size * random.choice([0, 0.1, 1])
    rows = rows_around(centres, random.normal(size=(inputs, count)) * size / max(count, 1), errors)
    points = []
    for sample in range(5):
        draws = random.uniform(-1, 1, count + inputs)
        draws = (np.sign(draws) if sample < 3 else draws).tolist()
        values = [
            form_at(row, draws[:count]) + mpf(row[ERROR]) * draws[count + i] for i, row in enumerate(rows)
        ]
        points.append((draws[:count], values))
    for i, row in enumerate(rows):
        if random.random() < 0.4:
            reached = [float(values[i]) for _, values in points]
            row[LOW], row[HIGH] = (
                math.nextafter(min(reached), -math.inf),
                math.nextafter(max(reached), math.inf),
            )
            row[ERROR] = random.choice([row[ERROR], row[ERROR], 1e300, math.inf])
    return rows, points


@pytest.mark.parametrize("seed", range(10))
@precise
def test_rows_contain_the_real_function(seed):
    random = np.random.default_rng(seed)
    for _ in range(40):
        network = random_network(random)
        readouts = random_readouts(random, network)
        rows, points = random_region(random, network.inputs)
        bounds = [bound_rows(network, rows, mode, readouts) for mode in (REAL, AS_RUN)]
        assert np.isfinite(bounds).all()
        for symbols, inputs in points:
            for k, value in enumerate(read_out(exact_outputs(network, inputs), readouts)):
                assert_contains(bounds[0][k], symbols, value)
                assert_contains(bounds[1][k], symbols, value)


def run_badly(network, inputs, random):
    """In float32, in a random or sorted order, with each smooth activation nearly as wrong as it may be."""
    values = np.array([float(value) for value in inputs]).astype(np.float32)
    for layer in network.layers:
        terms = np.hstack([layer.weights.astype(np.float32) * values, layer.biases.T.astype(np.float32)])
        terms = np.sort(terms, axis=1) if random.random() < 0.5 else random.permuted(terms, axis=1)
        values = np.cumsum(terms, axis=1, dtype=np.float32)[:, -1].copy()
        smooth = layer.activation in ("tanh", "sigmoid", "elu", "softplus")
        for k in range(layer.activated):
            exact = float(FUNCTIONS[layer.activation](mpf(float(values[k])), *map(mpf, layer.parameters)))
            values[k] = exact + smooth * random.choice([-0.93, 0.93]) * 2.0**-20 * max(1, abs(exact))
    return [mpf(value) for value in values.tolist()]


@pytest.mark.parametrize("seed", range(5))
@precise
def test_rows_contain_a_float32_run(seed):
    random = np.random.default_rng([seed, 1])
    for _ in range(40):
        network = random_network(random)
        readouts = random_readouts(random, network)
        rows, points = random_region(random, network.inputs)
        bounds = bound_rows(network, rows, AS_RUN, readouts)
        for symbols, inputs in points:
            for row, value in zip(
                bounds, read_out(run_badly(network, inputs, random), readouts), strict=True
            ):
                assert_contains(row, symbols, value)


def test_the_worst_order_of_summation_nearly_reaches_the_bound():
    # After a leading 1, each term is half a unit in the last place, and is lost.
    weights = np.array([[1.0] + [2.0**-24] * 200], dtype=np.float32)
    (row,) = bound_rows(Network([Layer(weights, [0.0])], "float32"), rows_around(np.ones(201)), AS_RUN)
    assert np.cumsum(weights, dtype=np.float32)[-1] == 1.0
    assert 1 - 3 * 2.0**-24 < row[LOW] <= 1.0


def test_dead_neurons_cost_no_rounding():
    hidden = Layer(np.ones((200, 1)), [0.0] + [-5.0] * 199, "relu")
    network = Network([hidden, Layer(np.ones((1, 200)), [0.0])], "float32")
    assert bound_rows(network, rows_around([1.0]), AS_RUN)[0, ERROR] < 4 * 2.0**-24


@pytest.mark.parametrize(("name", "parameters"), ACTIVATIONS)
@precise
def test_one_neuron_gets_its_chord_and_exact_error(name, parameters):
    network, steps = single(name, parameters), np.linspace(-1, 1, 65).tolist()
    for centre, radius in [(0, 1), (0.25, 1), (-1, 0.5), (2, 0.5), (-3, 4), (1, 4), (0.5, 2.0**-10), (-9, 1)]:
        (row,) = bound_rows(network, rows_around([centre], [[radius]]), REAL)
        values = [exact_outputs(network, [centre + radius * step])[0] for step in steps]
        for step, value in zip(steps, values, strict=True):
            assert_contains(row, [step], value)
        gaps = [value - form_at(row, [step]) for step, value in zip(steps, values, strict=True)]
        assert row[FIRST] == pytest.approx(float(values[-1] - values[0]) / 2, abs=1e-13)
        assert row[ERROR] <= 1.01 * (max(gaps) - min(gaps)) / 2 + 1e-13
        assert (row[LOW], row[HIGH]) == pytest.approx((float(values[0]), float(values[-1])), abs=1e-13)


@pytest.mark.parametrize(("name", "parameters"), ACTIVATIONS)
@precise
def test_one_neuron_at_every_scale(name, parameters):
    network = single(name, parameters)
    for centre in (0, 1e-300, -1e-20, 0.66, -0.7, 19, -37, 800, -800, 1e30, -1e100):
        for radius in (0, 5e-324, 1e-17, 3e-16, 1e-14, 1e-11, 1e-8, 1e-5, 1, 1e3, 1e100):
            (row,) = bound_rows(network, rows_around([centre], [[radius]]), REAL)
            for step in (-1, -0.4, 0, 0.3, 1):
                assert_contains(
                    row,
                    [step],
                    exact_outputs(network, [form_at(rows_around([centre], [[radius]])[0], [step])])[0],
                )
            if radius <= 1e-8 and abs(centre) > 0.5:
                assert row[ERROR] < 2e-14 * max(1, abs(centre))


@precise
def test_real_mode_is_nearly_exact_at_points_and_the_estimate_agrees():
    random = np.random.default_rng(2)
    for _ in range(60):
        network = random_network(random)
        inputs, readouts = random.normal(size=network.inputs), random_readouts(random, network)
        real = bound_rows(network, rows_around(inputs), REAL, readouts)
        estimate = bound_rows(
            network, rows_around(inputs, np.ones((len(inputs), 2)), 1.0), ESTIMATE, readouts
        )
        scale = math.prod(
            1 + np.abs(np.hstack([a.weights, a.biases.T])).sum(axis=1).max() for a in network.layers
        )
        assert (real[:, HIGH] - real[:, LOW] < 1e-13 * scale).all()
        assert np.abs(estimate[:, :ERROR] - real[:, [CENTRE]]).max() < 1e-13 * scale
        assert not estimate[:, ERROR:].any()


def test_errors_cancel_through_the_signed_jacobian_and_in_differences():
    bend, copy = Layer([[1.0]], [0.0], "relu"), Layer([[1.0], [1.0]], [5.0, 7.0], "relu")
    rows = rows_around([0.0], [[1.0]])
    apart, together = bound_rows(Network([bend, copy]), rows, REAL, [(0, -1), (0, 1)])
    assert apart[ERROR] == pytest.approx(0.25)
    assert (together[LOW], together[HIGH]) == pytest.approx((-2, -2), abs=1e-12)
    (squashed,) = bound_rows(Network([bend, copy, Layer([[1.0, -1.0]], [2.0], "tanh")]), rows, REAL)
    assert squashed[HIGH] - squashed[LOW] < 1e-12


@pytest.mark.parametrize("seed", range(3))
@precise
def test_rows_contain_a_deep_network_however_many_layers_are_traced(seed):
    random, changed = np.random.default_rng([seed, 2]), 0
    for _ in range(20):
        network = random_network(random, activations=ACTIVATIONS[1:7], deep=True)
        readouts = random_readouts(random, network)
        rows, points = random_region(random, network.inputs)
        bounds = [bound_rows(network, rows, AS_RUN, readouts, traced) for traced in (0, 3, 16)]
        changed += not np.array_equal(bounds[0], bounds[2])
        for symbols, inputs in points:
            for outputs in (exact_outputs(network, inputs), run_badly(network, inputs, random)):
                for k, value in enumerate(read_out(outputs, readouts)):
                    for rows in bounds:
                        assert_contains(rows[k], symbols, value)
    assert changed


@pytest.mark.parametrize(("traced", "is_exact"), [(0, False), (2, False), (3, True)])
def test_a_traced_neuron_of_a_wide_layer_is_seen_to_miss_its_kink(traced, is_exact):
    """Neuron 19 sums two copies of one bent value with opposite signs, so it is 0.1 throughout."""
    bend, copy = Layer([[1.0]], [0.0], "relu"), Layer([[1.0], [1.0]], [5.0, 5.0], "relu")
    wide = Layer([[1.0, 0.0]] * 19 + [[1.0, -1.0]], [0.0] * 19 + [0.1], "relu")
    network = Network([bend, copy, wide, Layer(np.eye(20)[-1:], [0.0])])
    (row,) = bound_rows(network, rows_around([0.0], [[1.0]]), REAL, traced=traced)
    assert row[LOW] <= 0.1 <= row[HIGH]
    assert (row[ERROR] < 1e-12) == is_exact


@precise
def test_a_traced_neuron_keeps_its_error_where_those_of_its_neighbours_cancel():
    bend, copy = Layer([[1.0]], [0.0], "relu"), Layer([[1.0], [1.0]], [5.0, 5.0], "relu")
    wide = Layer([[1.0, -1.0]] * 19 + [[1.0, 0.0]], [5.0] * 19 + [-5.5], "relu")
    network = Network([bend, copy, wide, Layer(np.eye(20)[-1:], [0.0])])
    (row,) = bound_rows(network, rows_around([0.0], [[1.0]]), REAL, traced=3)
    for x in (-1.0, 0.0, 0.5, 1.0):
        assert_contains(row, [x], exact_outputs(network, [x])[0])


def test_ranges_use_both_the_correlations_and_the_box():
    network = Network([Layer([[1.0, -1.0]], [0.5], "relu")])
    assert bound_rows(network, rows_around([0, 0], [[1.0], [1.0]]), REAL)[0, ERROR] < 1e-13
    rows = rows_around([0, 0], np.eye(2))
    rows[:, LOW], rows[:, HIGH] = -0.2, 0.2
    (row,) = bound_rows(network, rows, REAL)
    assert row[ERROR] < 1e-13 and (row[LOW], row[HIGH]) == pytest.approx((0.1, 0.9))


def test_saturation_survives_a_rescaling():
    network = Network([Layer([[1.0]], [0.0], "tanh"), Layer([[2.0]], [1.0])])
    (row,) = bound_rows(network, rows_around([0.0], [[50.0]]), REAL)
    assert (row[LOW], row[HIGH]) == pytest.approx((-1, 3))


def test_saturated_outputs_are_exact_and_a_run_may_overshoot():
    rows = rows_around([-100.0], [[1.0]])
    assert not bound_rows(single("relu", (), "float32"), rows, AS_RUN)[0, :ERROR].any()
    assert bound_rows(single("tanh", (), "float32"), rows, REAL)[0, LOW] == -1
    assert -1 - 2.0**-19 < bound_rows(single("tanh", (), "float32"), rows, AS_RUN)[0, LOW] <= -1 - 2.0**-20
    assert bound_rows(single("tanh"), rows, AS_RUN)[0, LOW] == -1


def test_a_flushed_subnormal_is_covered():
    for weight, value in [(2.0**-130, 2.0**100), (2.0**100, 2.0**-130), (2.0**-70, 2.0**-70)]:
        (row,) = bound_rows(Network([Layer([[weight]], [0.0])], "float32"), rows_around([value]), AS_RUN)
        assert row[LOW] <= 0 < weight * value <= row[HIGH]


def test_overflow_is_unbounded():
    network = Network([Layer([[2.0**100, -(2.0**100)]], [0.0], "tanh")], "float32")
    rows = rows_around([2.0**30, 2.0**30], [[0.0], [0.0]])
    assert bound_rows(network, rows, AS_RUN)[0].tolist() == [-math.inf, math.inf, 0, math.inf, 0]
    assert bound_rows(network, rows, REAL)[0, [LOW, HIGH]].tolist() == [-1, 1]
    assert bound_rows(network, rows_around([0, 0], errors=math.inf), REAL)[0].tolist() == [-1, 1, 0, math.inf]


def test_wild_rows_never_give_nan():
    random = np.random.default_rng(3)
    sizes = [0, 5e-324, 1e-200, 1, 1e30, 1e119, 1e200, 1.7e308]
    for _ in range(300):
        layers = random_network(random).layers
        scale = random.choice(sizes[:-1])
        network = Network(
            [Layer(a.weights * scale, a.biases, a.activation, a.parameters) for a in layers], "float64"
        )
        rows = random.choice(sizes, (network.inputs, FIRST + 2)) * random.choice(
            [-1, 1], (network.inputs, FIRST + 2)
        )
        rows[:, [LOW, HIGH]], rows[:, ERROR] = (
            np.sort(rows[:, [LOW, HIGH]]),
            random.choice([*sizes, math.inf]),
        )
        for mode in (AS_RUN, REAL, ESTIMATE):
            assert not np.isnan(bound_rows(network, rows, mode)).any()


def test_calls_are_independent_and_share_their_weights():
    random = np.random.default_rng(4)
    first, second = random_network(random), random_network(random)
    calls = [(first, [(0, -1)]), (second, [(0, -1), (second.outputs - 1, 0)]), (first, [])]
    packed = pack_networks(calls)
    assert numba.typeof(packed) == numba.typeof(pack_networks([]))
    assert len(packed.numbers) - len(pack_networks(calls[:2]).numbers) == 0
    for call, (network, readouts) in enumerate(calls):
        rows = rows_around(random.normal(size=network.inputs), random.normal(size=(network.inputs, 3)))
        forms = np.vstack([rows, np.zeros((len(readouts), FIRST + 3))])
        scratch = np.empty(scratch_size(packed, 3) + 1)[1:]
        bound_network(packed, call, forms, np.arange(len(rows)), len(rows), 3, AS_RUN, scratch)
        assert np.array_equal(forms[len(rows) :], bound_rows(network, rows, AS_RUN, readouts))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("processor", "features"), [("x86-64", ""), ("haswell", "+avx2,+fma")])
def test_other_processors_give_the_same_bits(processor, features):
    if features and not get_host_cpu_features().get("avx2"):
        pytest.skip("needs AVX2")
    settings = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    printed = subprocess.check_output(
        [sys.executable, network_truth.__file__], env=os.environ | settings, text=True
    )
    assert printed.strip() == network_truth.digest_of_results()
