import itertools
import math
import operator
from fractions import Fraction

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles.interval_truth import EDGES, LARGEST, doubles, ulps

from verified_bounds.arithmetic import rounding
from verified_bounds.arithmetic.rounding import float_down, float_up


def _directed(a, b):
    return (
        (rounding.add_down(a, b), rounding.add_up(a, b)),
        (rounding.mul_down(a, b), rounding.mul_up(a, b)),
        (rounding.div_down(a, b), rounding.div_up(a, b)),
        (rounding.sqrt_down(abs(a)), rounding.sqrt_up(abs(a))),
        (rounding.below(a), rounding.above(a)),
    )


@pytest.fixture(scope="module")
def directed():
    return numba.njit(_directed)


def check(directed, a, b):
    *results, root, neighbours = directed(a, b)
    for operation, (low, high) in zip((operator.add, operator.mul, operator.truediv), results, strict=True):
        if b or operation is not operator.truediv:
            exact = operation(Fraction(a), Fraction(b))
            tightest = float_down(exact), float_up(exact)
            spare = operation is not operator.add and min(abs(a), abs(exact)) < 2.0**-959
            assert 0 <= ulps(low, tightest[0]) <= spare and 0 <= ulps(tightest[1], high) <= spare, (a, b)
            assert (low >= 0 or exact < 0) and (high <= 0 or exact > 0)
    assert Fraction(root[0]) ** 2 <= abs(a) <= Fraction(root[1]) ** 2
    assert ulps(*root) <= (2 if abs(a) < 2.0**-960 else Fraction(root[0]) ** 2 != abs(a))
    assert neighbours == (math.nextafter(a, -math.inf), math.nextafter(a, math.inf))


@given(doubles, doubles)
def test_results_are_the_nearest_doubles_on_each_side(directed, a, b):
    check(directed, a, b)


def test_through_underflow_and_overflow(directed):
    for a, b in itertools.product(EDGES, EDGES[::2]):
        check(directed, a, b)


def test_across_all_exponents(directed):
    random = np.random.default_rng(0)
    for a, b in np.ldexp(random.uniform(-1, 1, (3000, 2)), random.integers(-1074, 1025, (3000, 2))).tolist():
        check(directed, a, b)


def test_infinite_ends(directed):
    inf = math.inf
    assert directed(inf, 2.0) == ((inf, inf),) * 4 + ((LARGEST, inf),)
    assert directed(-inf, 2.0)[:3] == ((-inf, -inf),) * 3
    assert directed(0.0, inf)[1:3] == ((0, 0), (0, 0))
    assert directed(5e-324, inf)[2] == (0, 0)
    assert directed(5e-324, 0.0)[2][1] == inf


@given(st.fractions(), st.integers(-1200, 1200))
def test_fractions_round_to_their_neighbours(fraction, twos):
    value = fraction * Fraction(2) ** twos
    low, high = float_down(value), float_up(value)
    assert low <= value <= high
    assert ulps(low, high) == (low != value)
