"""The auditor's networks hold the real function and a float32 run, and are as tight as the kernel."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest
from flint import arb, ctx
from oracles.network_truth import bound_rows, exact_outputs, precise, random_network, read_out, rows_around

from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.network_layer import Layer
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.auditor import network as audited
from verified_bounds.auditor.archive import Arrays
from verified_bounds.auditor.forms import ZERO, flat, settled
from verified_bounds.auditor.ranges import EVERYTHING, PRECISION
from verified_bounds.model.network import Network


def bound(network, given, readouts):
    description, arrays = network.to_data()
    return audited.Network(description, Arrays(arrays)).bound(
        given, [(i, None if j < 0 else j) for i, j in readouts]
    )


@pytest.mark.parametrize("arithmetic", ["real", "float32", "float64"])
@precise
@ctx.workprec(PRECISION)
def test_readouts_hold_the_real_function_and_match_the_kernel(arithmetic):
    random = np.random.default_rng(0)
    for _ in range(60):
        network = random_network(random, arithmetic)
        layers = [replace(layer, folds=int(random.integers(2))) for layer in network.layers]
        network = Network(layers, arithmetic)
        centres = random.normal(size=network.inputs)
        terms = random.normal(size=(network.inputs, 3)) * random.choice([1e-4, 0.05, 1])
        given = [
            settled(EVERYTHING, arb(c), dict(enumerate(map(arb, t))), ZERO)
            for c, t in zip(centres, terms, strict=True)
        ]
        readouts = [(0, -1)] + [(0, network.outputs - 1)] * (network.outputs > 1)
        forms = bound(network, given, readouts)
        for form, row in zip(
            forms, bound_rows(network, rows_around(centres, terms), AS_RUN, readouts), strict=True
        ):
            room = 1e-13 * max(abs(row[LOW]), abs(row[HIGH]))
            assert row[LOW] - room <= form.range[0] and form.range[1] <= row[HIGH] + room
        for symbols in np.clip(random.normal(size=(3, 3)), -1, 1).tolist():
            point = [
                c + mpmath.fdot(t, symbols) for c, t in zip(centres.tolist(), terms.tolist(), strict=True)
            ]
            for form, value in zip(forms, read_out(exact_outputs(network, point), readouts), strict=True):
                assert form.range[0] <= value <= form.range[1]
                miss = sum((term * symbols[s] for s, term in form.terms.items()), form.centre) - arb(value)
                assert not abs(miss) > form.error


@ctx.workprec(PRECISION)
def test_a_float32_run_is_covered_where_it_leaves_the_real_function():
    weights, point = np.float32([[2.0**24, 1, -(2.0**24)]]), np.float32([1, 1, 1])
    run = (weights[0, 0] * point[0] + weights[0, 1] * point[1]) + weights[0, 2] * point[2]
    extents = {
        arithmetic: bound(Network([Layer(weights, [[0]])], arithmetic), [flat((1.0, 1.0))] * 3, [(0, -1)])[
            0
        ].range
        for arithmetic in ("real", "float32")
    }
    assert extents["real"] == (1, 1) and extents["float32"][0] <= run == 0


@ctx.workprec(PRECISION)
def test_a_run_that_might_overflow_is_unbounded():
    network = Network([Layer([[2.0**100]], [[0]], "tanh")], "float32")
    assert bound(network, [flat((0.0, 2.0**30))], [(0, -1)])[0].range == EVERYTHING
