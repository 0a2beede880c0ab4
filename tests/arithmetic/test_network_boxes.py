from fractions import Fraction

import numpy as np
import pytest
from oracles.network_truth import exact_outputs, precise, random_network

from verified_bounds.arithmetic.network_boxes import bound_boxes
from verified_bounds.arithmetic.network_layer import Layer
from verified_bounds.errors import InputError
from verified_bounds.model.network import Network

SUM = Network([Layer([[1.0, -2.0]], [3.0])])


@precise
def test_boxes_contain_their_points_with_any_number_of_threads(monkeypatch):
    random = np.random.default_rng(0)
    for _ in range(5):
        network = random_network(random)
        low, point, high = np.sort(random.normal(size=(3, 1500, network.inputs)), axis=0)
        monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "3")
        lower, upper = bound_boxes(network, low, high)
        for box in range(0, 1500, 149):
            values = exact_outputs(network, point[box].tolist())
            assert all(
                a <= v <= b for a, v, b in zip(lower[box].tolist(), values, upper[box].tolist(), strict=True)
            )
        monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "1")
        assert np.array_equal((lower, upper), bound_boxes(network, low, high))


def test_a_linear_network_is_tight_and_an_infinite_box_is_unbounded():
    lower, upper = bound_boxes(SUM, [[0, 0], [0, -np.inf]], [[1, 1], [1, 1]])
    assert lower[:, 0] == pytest.approx([1, -np.inf]) and upper[:, 0] == pytest.approx([4, np.inf])


@pytest.mark.parametrize(
    ("low", "high", "cause"),
    [([[0]], [[1]], "shapes"), ([[0, 2]], [[1, 1]], "box 0 .* reversed"), ([[0, np.nan]], [[1, 1]], "NaN")],
)
def test_bad_boxes_are_refused(low, high, cause):
    with pytest.raises(InputError, match=cause):
        bound_boxes(SUM, low, high)


def test_ends_that_are_no_doubles_are_rounded_outward():
    difference = Network([Layer([[1.0, -1.0]], [0.0])])
    point = [[Fraction(2**60 + 1), Fraction(2**60)]]
    lower, upper = bound_boxes(difference, point, point)
    assert lower[0, 0] <= 1 <= upper[0, 0] and upper[0, 0] >= 256
