"""Each primitive's range and affine form holds its true values."""

import math
from fractions import Fraction

import mpmath
import pytest
from flint import arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles.exact_formulas import ends
from oracles.interval_truth import BINARY, UNARY, doubles, enclosure, true_value

from verified_bounds.arithmetic.ops import DEFINED, Op
from verified_bounds.auditor.graph import Graph
from verified_bounds.auditor.objective import symbols_for
from verified_bounds.auditor.ranges import PRECISION, Undefined, around, down, enclose, up
from verified_bounds.auditor.step import take_step
from verified_bounds.auditor.tape import Tape

OPS = [*UNARY, *BINARY]


@pytest.fixture(autouse=True)
def precision():
    with ctx.workprec(PRECISION):
        yield


def holds(low, value, high):
    kind = Fraction if isinstance(value, Fraction) else mpmath.mpf
    return (low == -math.inf or kind(low) <= value) and (high == math.inf or value <= kind(high))


def triples(numbers):
    """A range's ends, with a point between them."""
    return st.lists(numbers, min_size=3, max_size=3).map(sorted)


@settings(max_examples=700)
@given(st.sampled_from(OPS), triples(doubles), triples(doubles), st.integers(-3, 5))
def test_a_range_holds_the_true_values_and_is_as_tight_as_the_products(op, a, b, exponent):
    b = [float(exponent)] * 3 if op is Op.POWI else b
    low, high, status = enclosure(op, a[::2], b[::2])
    try:
        found = enclose(op.name, tuple(a[::2]), tuple(b[::2]))
    except Undefined:
        assert status != DEFINED
        return
    assert all(holds(found[0], true_value(op, x, y), found[1]) for x in a for y in b)
    if op is not Op.MOD and max(map(abs, a + b)) < 1e15:  # a step never encloses a remainder in one piece
        assert low <= found[0] and found[1] <= high


@pytest.mark.parametrize("value", [Fraction(1, 10), Fraction(-1, 3), Fraction(1, 10**400), Fraction(3)])
def test_a_rational_lies_between_neighbouring_doubles(value):
    low, high = around(value)
    assert low <= value <= high <= math.nextafter(low, math.inf) and (low == high) == (value == 3)


def test_a_ball_that_says_nothing_rounds_to_infinity():
    assert (down(arb("nan")), up(arb("nan")), up(arb(2) ** 2000)) == (-math.inf, math.inf, math.inf)


@settings(max_examples=500)
@given(
    st.sampled_from(OPS),
    triples(st.floats(-4, 4, width=16)),
    triples(st.floats(-4, 4, width=16)),
    st.integers(-3, 5),
)
def test_some_branch_of_a_step_holds_the_true_value(op, a, b, exponent):
    graph = Graph()
    x, y = graph.variable("x"), graph.constant(exponent) if op is Op.POWI else graph.variable("y")
    result = graph.add(op.name, *([x] if op in UNARY else [x, y]))
    tape = Tape(graph, ["x", "y"], [], [graph.constant(1), graph.constant(0), result], states=0)
    try:
        branches = take_step(tape, symbols_for([tuple(a[::2]), tuple(b[::2])], 0), 2, True, False)
    except Undefined:
        return
    value = true_value(op, a[1], exponent if op is Op.POWI else b[1])
    symbols = [
        (2 * Fraction(p) - Fraction(low + high)) / Fraction(high - low or 1) for low, p, high in (a, b)
    ]

    def fits(form):
        if not form.radius.is_finite():
            return holds(form.range[0], value, form.range[1])
        centre, error = form.centre, form.error
        for symbol, term in form.terms.items():
            if symbol < 2:
                centre += term * symbols[symbol].numerator / symbols[symbol].denominator
            else:
                error += abs(term)
        least, most = ends(centre - error)[0], ends(centre + error)[1]
        exact = value if isinstance(value, Fraction) else Fraction(*mpmath.libmp.to_rational(value._mpf_))
        return holds(form.range[0], value, form.range[1]) and least <= exact <= most

    assert any(fits(branch.rest[0]) for branch in branches)
