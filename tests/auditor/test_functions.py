"""The primitives hold the true values, within a few ulps, and are exact where those are."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from flint import arb

from verified_bounds.auditor.numbers.functions import binary, series
from verified_bounds.auditor.numbers.functions.balls import above, below
from verified_bounds.auditor.numbers.functions.table import PRIMITIVES, power, primitive
from verified_bounds.auditor.numbers.ranges import Range

mp = mpmath.mp.clone()
mp.prec = 200
TRUTH = {op: getattr(mp, op.lower(), None) for op in PRIMITIVES} | {"SILU": lambda x: x * mp.sigmoid(x)}
POWERS = [(n, True) for n in (-3, -2, -1, 0, 1, 2, 3, 7, 40)] + [
    (p, False) for p in ("3/2", "-1/2", "3/10", "2")
]
CASES = {op: (primitive(op), truth) for op, truth in TRUTH.items()} | {
    f"{'POWI' if whole else 'POW'} {p}": (power(Fraction(p), whole), lambda x, p=p: x ** mp.mpf(p))
    for p, whole in POWERS
}


def points(f, count=240):
    rng = np.random.default_rng(1)
    x = np.concatenate([rng.uniform(-4, 4, count), rng.normal(size=count) * 10 ** rng.uniform(-9, 3, count)])
    x = np.concatenate([x, np.arange(-31, 32, 2) / 64])  # where two pieces meet
    return x[f.image(Range.of(x)).defined]


def holds(found, value):
    return mp.mpf(float(found.low)) <= value <= mp.mpf(float(found.high))


@pytest.mark.parametrize("name", CASES)
def test_points_are_held_tightly(name):
    f, truth = CASES[name]
    x = points(f)
    many = f.image(Range.of(x)).range
    for i, point in enumerate(x):
        value = truth(mp.mpf(point))
        for found in [many[i], *([f.image(Range.of(point)).range] if i % 16 == 0 else [])]:
            assert holds(found, value), point
            if 1e-290 < abs(value) < 1e290:
                assert found.high - found.low <= (2e-14 if "POW" in name else 4e-15) * abs(value), point


@pytest.mark.parametrize("name", CASES)
def test_ranges_and_curvatures_hold_their_points(name):
    f, truth = CASES[name]
    rng = np.random.default_rng(2)
    low = rng.uniform(-4, 4, 30) * rng.choice([0.2, 1], 30)
    x = Range(low, low + rng.exponential(size=30) * rng.choice([0.01, 2], 30))
    image = f.image(x)
    curvature = f.curvature(x, image.range)
    for i in np.flatnonzero(image.defined):
        values = [truth(mp.mpf(point)) for point in np.linspace(x.low[i], x.high[i], 40)]
        assert all(holds(image.range[i], value) for value in values)
        assert holds(image.at_low[i], values[0]) and holds(image.at_high[i], values[-1])
        assert image.range.high[i] - image.range.low[i] <= 1.02 * (max(values) - min(values))
        bend = mp.diff(truth, mp.mpf(rng.uniform(x.low[i], x.high[i])), 2)
        assert curvature.low[i] - 1e-40 <= bend <= curvature.high[i] + 1e-40


@pytest.mark.parametrize("op", PRIMITIVES)
def test_each_primitive_is_known_to_arb(op):
    assert float(primitive(op).on_ball(arb(0.375))) == pytest.approx(float(TRUTH[op](0.375)), rel=1e-15)


def test_a_coarse_grid_is_still_sound():
    x = np.random.default_rng(3).uniform(-2, 2, 200)
    found = series.Series(lambda x: (3 * x).exp(), steps=1)(x)
    assert all(holds(found[i], mp.exp(3 * mp.mpf(point))) for i, point in enumerate(x))


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize(
    ("name", "x", "expected", "defined"),
    [
        ("EXP", (-np.inf, 0), (0, 1), True),
        ("LOG", (0, 1), (-np.inf, 0), False),
        ("LOG", (1, np.inf), (0, np.inf), True),
        ("SQRT", (0, 4), (0, 2), True),
        ("SQRT", (-1e-300, 4), (0, 2), False),
        ("SIN", (0, 2), (0, 1), True),
        ("SIN", (-np.inf, 0), (-1, 1), True),
        ("COS", (0, 0), (1, 1), True),
        ("TAN", (1, 2), (-np.inf, np.inf), False),
        ("ACOS", (1, 1.5), (0, 0), False),
        ("COSH", (-800, 1), (1, np.inf), True),
        ("TANH", (0, np.inf), (0, 1), True),
        ("SIGMOID", (-1e9, 0), (0, 0.5), True),
        ("POWI 3", (-2, 3), (-8, 27), True),
        ("POWI 2", (-2, 3), (0, 9), True),
        ("POWI 0", (-2, 0), (1, 1), True),
        ("POWI -1", (-2, 0), (-np.inf, -0.5), False),
        ("POWI -1", (-2, 1), (-np.inf, np.inf), False),
        ("POWI -2", (-2, 1), (0.25, np.inf), False),
        ("POW 3/2", (0, 4), (0, 8), True),
        ("POW 3/10", (0, 1), (0, 1), True),
        ("POW 2", (-1, 3), (0, 9), False),
    ],
)
def test_exact_results_and_domains(name, x, expected, defined, count):
    image = CASES[name][0].image(Range(np.full(count, x[0]), np.full(count, x[1])))
    assert (image.range.low[0], image.range.high[0], image.defined[0]) == (*expected, defined)


def test_a_pole_between_neighbouring_doubles_is_seen():
    nearest = np.array([float((k + mp.mpf(0.5)) * mp.pi) for k in range(-300, 300)])
    x = Range(np.nextafter(nearest, -np.inf), np.nextafter(nearest, np.inf))
    assert not primitive("TAN").image(x).defined.any()


def test_the_least_silu():
    assert holds(primitive("SILU").image(Range(-1.3, -1.2)).range, -mp.lambertw(1 / mp.e))


def test_an_unknown_operation_is_unbounded():
    image = primitive("GAMMA").image(Range([1.0], [2.0]))
    assert (image.range.low[0], image.range.high[0], image.defined[0]) == (-np.inf, np.inf, False)


def test_balls_round_outward():
    assert Fraction(below(arb(1) / 10)) < Fraction(1, 10) < Fraction(above(arb(1) / 10))
    assert (below(arb(0.5)), above(arb(0.5)), below(arb.nan())) == (0.5, 0.5, -np.inf)
    assert -1.001 < below(arb(1, 2)) <= -1


@pytest.mark.parametrize(
    ("function", "truth"),
    [
        (binary.real_power, mp.power),
        (binary.atan2, mp.atan2),
        (binary.mod, lambda a, b: a - b * mp.floor(a / b)),
    ],
)
def test_two_arguments(function, truth):
    rng = np.random.default_rng(4)
    ends = np.sort(rng.choice([-3, -1, -0.3, 0, 0.1, 0.5, 1, 2, 7.7], (2, 2, 300)), axis=1)
    found, defined = function(Range(*ends[0]), Range(*ends[1]))
    assert defined.sum() > 50
    for i in np.flatnonzero(defined):
        for a in np.linspace(*ends[0, :, i], 4):
            for b in np.linspace(*ends[1, :, i], 4):
                assert holds(found[i], truth(mp.mpf(a), mp.mpf(b))), (a, b)


@pytest.mark.parametrize(
    ("function", "a", "b", "expected"),
    [
        (binary.real_power, (2, 2), (3, 20), (8, 2**20, True)),
        (binary.real_power, (0, 4), (0, 0.5), (0, 2, False)),
        (binary.mod, (7, 7), (2, 2), (1, 1, True)),
        (binary.mod, (7, 7), (0, 2), (0, 2, False)),
        (binary.atan2, (0, 0), (1, 2), (0, 0, True)),
    ],
)
def test_exact_results_of_two_arguments(function, a, b, expected):
    found, defined = function(Range(*a), Range(*b))
    assert (found.low, found.high, defined) == expected
