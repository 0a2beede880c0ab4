"""Whether exact values fit affine rows, in fractions."""

import math
from fractions import Fraction
from itertools import combinations

import numpy as np
from oracles.exact_formulas import ends, within

from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.rounding import float_down, float_up


def _dot(doubles, fractions):
    """Reduced to lowest terms only once, which is most of the cost."""
    terms = [
        (a * x.numerator, b * x.denominator)
        for (a, b), x in zip(map(float.as_integer_ratio, doubles.tolist()), fractions, strict=True)
    ]
    common = math.lcm(*(below for _, below in terms))
    return Fraction(sum(above * (common // below) for above, below in terms), common)


def _spread(row):
    return _dot(abs(row[FIRST:-1]), [1] * len(row[FIRST:-1]))


def is_well_formed(row):
    """As layout.py says, and with a spread that covers the coefficients."""
    if np.isnan(row).any() or not np.isfinite(row[FIRST:-1]).all() or not np.isfinite(row[CENTRE]):
        return False
    spread = _spread(row)
    return row[LOW] < np.inf and row[HIGH] > -np.inf and row[ERROR] >= 0 and spread <= float(row[-1])


def _equation(row, value):
    """(r, e, c) for |r − c·ε| ≤ e."""
    low, high = ends(value)
    rest, error = (
        Fraction(low + high) / 2 - Fraction(row[CENTRE]),
        Fraction(row[ERROR]) + Fraction(high - low) / 2,
    )
    return rest, error, [Fraction(coefficient) for coefficient in row[FIRST:-1]]


def _without(symbol, equation, pivot):
    factor = equation[2][symbol] / pivot[2][symbol]
    coefficients = [a - factor * b if b else a for a, b in zip(equation[2], pivot[2], strict=True)]
    return equation[0] - factor * pivot[0], equation[1] + abs(factor) * pivot[1], coefficients


def fits(rows, values, inputs=0):
    """False only if no one choice of the symbols gives these values to all the rows.

    The first `inputs` rows have a symbol each, which they pin down. Then each pair of rows cancels the others.
    """
    pairs = list(zip(rows, values, strict=True))
    if not all(
        float(row[LOW]) <= ends(value)[1] and ends(value)[0] <= float(row[HIGH]) for row, value in pairs
    ):
        return False
    equations = [_equation(row, value) for row, value in pairs if row[ERROR] < np.inf]
    pivots = [_equation(row, value) for row, value in pairs[:inputs] if row[ERROR] < np.inf]
    pinned = equations[len(pivots) :]
    for pivot in pivots:
        for symbol in np.flatnonzero(pivot[2])[:1]:
            pinned = [_without(symbol, equation, pivot) for equation in pinned]
    shared = [
        _without(symbol, a, b)
        for a, b in combinations(pinned, 2)
        for symbol, c in enumerate(b[2])
        if c and a[2][symbol]
    ]
    return all(abs(rest) <= error + sum(map(abs, c)) for rest, error, c in equations + pinned + shared)


def holds_at(row, choice, value):
    """Whether the row allows the value, for this choice of its symbols."""
    if not within(float(row[LOW]), value, float(row[HIGH])):
        return False
    if row[ERROR] == np.inf:
        return True
    rest, error, coefficients = _equation(row, value)
    return abs(rest - sum(c * symbol for c, symbol in zip(coefficients, choice, strict=True))) <= error


def random_rows(rng, count, symbols):
    """Rows that are as tight as doubles allow, and some points of theirs, as (symbols, values)."""
    forms = np.zeros((count, FIRST + symbols + 1))
    usual = rng.choice([1, 1, 1, 1, 1e-310, 1e-160, 1e155, 8e307])
    for row in forms:
        size = rng.choice([usual, usual, 1])
        width = size * rng.choice([1, 1, 0.1, 1e-8, 1e-16])
        row[CENTRE] = size * rng.choice([0, 1, rng.uniform(-2, 2), rng.uniform(-2, 2)])
        row[ERROR] = width * rng.choice([0, 0, rng.random()])
        row[FIRST:-1] = [
            width * rng.choice([0, 1, rng.uniform(-1, 1), rng.uniform(-1, 1)]) for _ in range(symbols)
        ]
        spread = _spread(row)
        centre, radius = Fraction(row[CENTRE]), spread + Fraction(row[ERROR])
        row[[LOW, HIGH, -1]] = float_down(centre - radius), float_up(centre + radius), float_up(spread)

    def unit():
        return rng.choice([-1, 1, -1, 1, 0, Fraction(rng.randint(-999, 999), 1000)])

    def value(row, choice):
        return _dot(row[CENTRE:-1], [1, unit(), *choice])

    choices = [[unit() for _ in range(symbols)] for _ in range(6)]
    return forms, [(choice, [value(row, choice) for row in forms]) for choice in choices]
