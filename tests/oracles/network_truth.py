"""Random networks, their values to 200 bits, and the kernel's rows for them."""

import hashlib
from itertools import pairwise

import mpmath
import numpy as np
from mpmath import mpf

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

precise = mpmath.workprec(200)

FUNCTIONS = {
    "identity": lambda x: x,
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x, slope: x if x > 0 else slope * x,
    "clip": lambda x, low, high: min(max(x, low), high),
    "tanh": mpmath.tanh,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "elu": lambda x, alpha, gamma: gamma * (x if x > 0 else alpha * mpmath.expm1(x)),
    "softplus": lambda x: max(x, 0) + mpmath.log1p(mpmath.exp(-abs(x))),
}
ACTIVATIONS = [
    ("identity", ()),
    ("relu", ()),
    ("leaky_relu", (0.125,)),
    ("leaky_relu", (float(np.float32(1.3)),)),
    ("clip", (-0.5, 1.0)),
    ("clip", (-np.inf, 0.25)),
    ("tanh", ()),
    ("sigmoid", ()),
    ("elu", (1.0, 1.0)),
    ("elu", (0.25, 1.0)),
    ("elu", (float(np.float32(1.6732632)), float(np.float32(1.050701)))),
    ("softplus", ()),
]


def exact_outputs(network, inputs):
    values = [mpf(value) for value in inputs]
    for layer in network.layers:
        function, parameters = FUNCTIONS[layer.activation], [mpf(p) for p in layer.parameters]
        sums = [
            mpmath.fdot(row, values) + mpmath.fsum(biases)
            for row, biases in zip(layer.weights.tolist(), layer.biases.T.tolist(), strict=True)
        ]
        values = [mpf(function(z, *parameters)) if k < layer.activated else z for k, z in enumerate(sums)]
    return values


def random_network(random, arithmetic="float32", activations=ACTIVATIONS, deep=False):
    """Small, with tied, dead and saturated neurons."""
    widths = [random.integers(1, 7), *random.choice([1, 2, 5, 9, 18], size=random.integers(1, 5))]
    if deep:
        widths[1:] = [5, 9, *random.integers(17, 26, size=random.integers(1, 3)), 2]
    layers = []
    for inputs, outputs in pairwise(widths):
        weights = random.normal(size=(outputs, inputs)) * random.choice([0.3, 1, 1, 20]) / np.sqrt(inputs)
        biases = random.normal(size=(random.integers(0, 3), outputs)) * random.choice([0, 1, 1, 30])
        weights *= random.random(weights.shape) > random.choice([0, 0.5])
        if random.random() < 0.3:
            weights, biases = np.round(weights), np.round(biases)
        if random.random() < 0.3:
            weights[-1], biases[:, -1] = weights[0], biases[:, 0]
        passed = int(random.integers(0, outputs + 1)) if random.random() < 0.25 else 0
        name, parameters = activations[random.integers(len(activations))]
        layers.append(Layer(weights.astype(np.float32), biases.astype(np.float32), name, parameters, passed))
    return Network(layers, arithmetic)


def rows_around(centres, coefficients=None, errors=0.0):
    """Input rows with no range of their own."""
    coefficients = np.zeros((len(centres), 0)) if coefficients is None else np.asarray(coefficients)
    rows = np.zeros((len(centres), FIRST + coefficients.shape[1]))
    rows[:, LOW], rows[:, HIGH], rows[:, CENTRE], rows[:, ERROR] = -np.inf, np.inf, centres, errors
    rows[:, FIRST:] = coefficients
    return rows


def bound_rows(network, rows, mode, readouts=None, traced=0):
    """The kernel's rows. NaN surrounds all that it may touch, to show a stray read or write."""
    readouts = [(k, -1) for k in range(network.outputs)] if readouts is None else readouts
    packed, (inputs, width) = pack_networks([(network, readouts)], traced), rows.shape
    forms = np.full((inputs + len(readouts) + 1, width + 3), np.nan)
    forms[:inputs, :width] = rows[::-1]
    size = scratch_size(packed, width - FIRST)
    scratch = np.full(size + 64, np.nan)
    bound_network(
        packed, 0, forms, np.arange(inputs)[::-1].copy(), inputs, width - FIRST, mode, scratch[:size]
    )
    assert np.isnan(scratch[size:]).all() and np.isnan(forms[-1]).all() and np.isnan(forms[:, width:]).all()
    results = forms[inputs:-1, :width]
    assert np.isfinite(results[:, CENTRE]).all() and np.isfinite(results[:, FIRST:]).all()
    assert (results[:, LOW] <= results[:, HIGH]).all() and (results[:, ERROR] >= 0).all()
    return results


def form_at(row, symbols):
    return mpf(row[CENTRE]) + mpmath.fdot(row[FIRST:].tolist(), symbols)


def assert_contains(row, symbols, value):
    assert mpf(row[LOW]) <= value <= mpf(row[HIGH])
    assert abs(value - form_at(row, symbols)) <= mpf(row[ERROR])


def read_out(values, readouts):
    return [values[i] - (values[j] if j >= 0 else 0) for i, j in readouts]


def digest_of_results():
    """Of the kernel's exact bits, for every activation and mode."""
    random, digest = np.random.default_rng(0), hashlib.sha256()

    def numbers(*shape):
        return random.uniform(-0.3, 0.3, shape).astype(np.float32)

    for name, parameters in ACTIVATIONS:
        layers = [Layer(numbers(m, n), numbers(m), name, parameters) for n, m in pairwise([6, 75, 70, 3])]
        rows = rows_around(numbers(6), numbers(6, 11) / 8, 0.001)
        for mode in (AS_RUN, REAL, ESTIMATE):
            digest.update(bound_rows(Network(layers, "float32"), rows, mode, [(0, -1), (1, 2)]).tobytes())
    return digest.hexdigest()


if __name__ == "__main__":
    print(digest_of_results())
