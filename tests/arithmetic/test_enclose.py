import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles.interval_truth import (
    BINARY,
    EDGES,
    LARGEST,
    UNARY,
    doubles,
    enclosure,
    standard_cases,
    true_value,
    ulps,
)

from verified_bounds.arithmetic.functions import constants
from verified_bounds.arithmetic.ops import DEFINED, NEVER_DEFINED, PERHAPS_UNDEFINED, Op

INF = math.inf
WIDEST = {Op.TAN: 16, Op.ASIN: 16, Op.ACOS: 12, Op.ATAN2: 10, Op.TANH: 14, Op.SIGMOID: 9, Op.POWI: 12}
WIDEST[Op.SILU] = 12


def each(ops):
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.name)


def assert_holds(op, a, b, points):
    low, high, status = enclosure(op, a, b)
    assert low <= high and low < INF and high > -INF, (a, b)
    assert status != NEVER_DEFINED or (low, high) == (-INF, INF)
    for x, y in points:
        value = true_value(op, x, y)
        assert status != (DEFINED if value is None else NEVER_DEFINED), (a, b, x, y)
        assert value is None or low <= value <= high, (a, b, x, y)
    return low, high, status


def test_no_standard_vector_is_missed_or_loose(shared):
    cases = list(standard_cases(shared))
    assert len(cases) == 3591
    for name, operands, tightest, ours in cases:
        assert ours[0] <= tightest[0] and tightest[1] <= ours[1], (name, operands)
        assert max(ulps(ours[0], tightest[0]), ulps(tightest[1], ours[1])) <= 8, (name, operands)


@st.composite
def ranges(draw):
    """Ends, perhaps infinite, and finite points between them."""
    points = sorted(draw(st.lists(doubles, min_size=1, max_size=3)))
    low, high = (
        draw(st.sampled_from([points[0]] * 5 + [-INF])),
        draw(st.sampled_from([points[-1]] * 5 + [INF])),
    )
    return (low, high), points


@each(UNARY + BINARY)
@settings(max_examples=60)
@given(ranges(), ranges())
def test_a_range_holds_the_value_at_each_point(op, a, b):
    if op is Op.POWI or op in UNARY:
        whole = float(round(b[1][0])) if op is Op.POWI else 0.0
        b = (whole, whole), [whole]
    assert_holds(op, a[0], b[0], itertools.product(a[1], b[1]))


@each(UNARY)
def test_points_are_enclosed_within_a_few_ulps(op):
    random = np.random.default_rng(op)
    scattered = np.ldexp(random.uniform(-1, 1, 150), random.integers(-1074, 1025, 150))
    for x in [
        *EDGES,
        *scattered.tolist(),
        *(random.normal(size=600) * np.repeat([0.4, 2, 200], 200)).tolist(),
    ]:
        low, high, status = assert_holds(op, (x, x), (0, 0), [(x, 0.0)])
        assert status == NEVER_DEFINED or ulps(low, high) <= WIDEST.get(op, 6), x


@each([Op.POW, Op.POWI, Op.ATAN2, Op.MOD])
def test_pairs_of_points_are_enclosed_within_a_few_ulps(op):
    for x, y in np.random.default_rng(op).normal(0, 4, (500, 2)).tolist():
        y = float(round(y)) if op is Op.POWI else y
        low, high, status = assert_holds(op, (x, x), (y, y), [(x, y)])
        assert status == NEVER_DEFINED or ulps(low, high) <= WIDEST.get(op, 12), (x, y)


@each(BINARY)
def test_every_pairing_of_zero_extreme_and_infinite_ends(op):
    ends = [-INF, -LARGEST, -1.0, -0.0, 0.0, 5e-324, 3.0, INF]
    boxes = [(a, b) for a, b in itertools.combinations_with_replacement(ends, 2) if a < INF and b > -INF]
    exponents = [(n, n) for n in (-LARGEST, -3.0, -2.0, 0.0, 1.0, 2.0, 2.0**53 - 1)]
    for a, b in itertools.product(boxes, exponents if op is Op.POWI else boxes):
        corners = zip(*(np.clip(pair, -LARGEST, LARGEST).tolist() for pair in (a, b)), strict=True)
        assert_holds(op, a, b, corners)


@each([Op.SIN, Op.COS, Op.TAN])
def test_turning_points_and_poles_are_found(op):
    random = np.random.default_rng(op)
    for start, width in zip(
        random.normal(size=400) * np.repeat([9, 1e12], 200), random.uniform(0, 8, 400), strict=True
    ):
        ends = float(start), float(start + width)
        first, last = (math.floor(Fraction(end) / (constants.PI / 2)) for end in ends)
        passed = {(turn + (op is Op.COS)) % 4 for turn in range(first + 1, last + 1)}
        low, high, status = assert_holds(op, ends, (0, 0), [(end, 0.0) for end in ends])
        if op is Op.TAN:
            assert (status == PERHAPS_UNDEFINED) == (high == INF) == bool(passed & {1, 3})
        else:
            assert (high == 1, low == -1) == (1 in passed, 3 in passed)


def last_convergent_denominator(value, limit):
    """Of all m up to the limit, this brings m·value closest to a whole number."""
    (top, bottom), before, last = value.as_integer_ratio(), 0, 1
    while (following := bottom // top * last + before) <= limit:
        top, bottom, before, last = bottom % top, top, last, following
    return last


def test_the_doubles_nearest_to_multiples_of_a_right_angle():
    """The sign of a reduced angle is trusted, which needs every double to keep its distance."""
    closest = []
    for exponent in range(-53, 972):
        turns = Fraction(2) ** exponent / (constants.PI / 2) % 1
        m = last_convergent_denominator(turns, 2**53)
        closest.append((abs(m * turns - round(m * turns)), math.ldexp(m, exponent)))
    closest.sort()
    assert closest[0][0] * constants.PI / 2 > 2.0**-62
    for (_, x), op in itertools.product(closest[:40] + closest[40::40], (Op.SIN, Op.COS, Op.TAN)):
        assert ulps(*assert_holds(op, (x, x), (0, 0), [(x, 0.0)])[:2]) <= 16


def test_constants_agree_with_mpmath():
    with mpmath.workprec(1500):
        pairs = [(constants.PI, mpmath.pi, 1380), (constants.LOG_2, mpmath.log(2), 190)]
        pairs += [(constants.arctangent(Fraction(i, 8)), mpmath.atan(i / 8), 190) for i in range(9)]
        for ours, theirs, bits in pairs:
            assert abs(mpmath.mpf(ours.numerator) / ours.denominator - theirs) < mpmath.ldexp(1, -bits)
        low, high, _ = enclosure(Op.PI, (0, 0))
        assert low < mpmath.pi < high and ulps(low, high) == 1


@pytest.mark.parametrize(
    ("op", "a", "b", "value"),
    [
        *(
            (op, 0, 0, 0)
            for op in (Op.SIN, Op.TAN, Op.ASIN, Op.ATAN, Op.SINH, Op.TANH, Op.SQRT, Op.ERF, Op.SILU)
        ),
        *((op, 0, 0, 1) for op in (Op.EXP, Op.COS, Op.COSH, Op.POWI)),
        (Op.SIGMOID, 0, 0, 0.5),
        (Op.LOG, 1, 0, 0),
        (Op.ACOS, 1, 0, 0),
        (Op.SQRT, 4, 0, 2),
        (Op.POW, 2, 3, 8),
        (Op.POW, 4, -1.5, 0.125),
        (Op.POW, 0, 0.3, 0),
        (Op.POWI, -3, 33, -(3**33)),
        (Op.POWI, 2, -20, 2**-20),
        (Op.POWI, -1, 1e300, 1),
        (Op.MOD, 7, 2, 1),
        (Op.MOD, 7, -2, -1),
        (Op.MOD, -6, 3, 0),
        (Op.MOD, 1, 0.1, 1 % 0.1),
        (Op.ATAN2, 0, 5, 0),
    ],
)
def test_exact_results_stay_exact(op, a, b, value):
    assert enclosure(op, (a, a), (b, b)) == (value, value, DEFINED)


def test_ranges_are_clamped_and_signs_kept():
    for x in (x for x in EDGES if x >= 0):
        for op in (Op.TANH, Op.SINH, Op.ATAN, Op.ERF, *((Op.SIN, Op.TAN, Op.ASIN) if x <= 1 else ())):
            assert enclosure(op, (x, x))[0] >= 0 >= enclosure(op, (-x, -x))[1]
        for op in (Op.SIN, Op.COS, Op.TANH, Op.SIGMOID, Op.ERF):
            assert max(map(abs, enclosure(op, (-x, x))[:2])) <= 1
        assert enclosure(Op.EXP, (-x, x))[0] >= 0 and enclosure(Op.SIGMOID, (-x, x))[0] >= 0
        assert (
            enclosure(Op.EXP, (-x, -x))[1] <= 1 <= min(enclosure(op, (x, x))[0] for op in (Op.EXP, Op.COSH))
        )


def test_erf_where_its_series_are_furthest_from_their_centres():
    for edge, side in itertools.product(np.arange(0.125, 6.2, 0.25).tolist(), (0, INF)):
        for x in (edge, math.nextafter(edge, side)):
            assert ulps(*assert_holds(Op.ERF, (x, x), (0, 0), [(x, 0.0)])[:2]) <= 2


def test_silu_is_exact_about_its_minimum():
    with mpmath.workprec(200):
        least = -mpmath.lambertw(1 / mpmath.e)
        turn = least - 1
    before = float(turn) if float(turn) < turn else math.nextafter(float(turn), -INF)
    for ends in ((before, math.nextafter(before, 0)), (-2, -1), (-INF, INF)):
        low = enclosure(Op.SILU, ends)[0]
        assert low < least < math.nextafter(low, 0)
    for ends in ((-INF, -1.5), (-1.25, INF), (-760, -720)):
        nearest = min(ends, key=lambda end: abs(end - before))
        assert enclosure(Op.SILU, ends)[0] == enclosure(Op.SILU, (nearest, nearest))[0] > least


def test_an_exponent_between_two_doubles_may_be_odd_or_even():
    assert enclosure(Op.POWI, (-1, -1), (2.0**60, 2.0**60 + 256)) == (-1, 1, DEFINED)
