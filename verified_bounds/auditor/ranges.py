"""Ranges of real numbers, and the range of each primitive.

A range's ends are doubles, which stand for exact numbers. The processor only compares and negates them:
Arb does the arithmetic, and confirms each rounding. Plain float arithmetic elsewhere only makes choices
that are sound however they come out, such as a slope or a place to cut.
"""

import math
import sys
from collections.abc import Callable
from fractions import Fraction

from flint import arb, ctx

INF, LARGEST = math.inf, sys.float_info.max
Range = tuple[float, float]  # the low end is never +∞, and the high end never −∞
Box = tuple[Range, ...]
EVERYTHING = (-INF, INF)
PRECISION = 128
_FINEST = 2400  # bits that span all doubles
_SATURATED = 1000.0  # past this, exp and its relatives round to the same ends


class Undefined(Exception):
    """A formula may have no value somewhere in the region."""


def down(x: arb) -> float:
    """A double that is at most every number in the ball. Arb's comparisons are true only if certain."""
    if x >= (guess := float(x)) or x >= (guess := math.nextafter(guess, -INF)):
        return guess
    guess = math.nextafter(float(x.lower()), -INF)
    return guess if x >= guess else -INF


def up(x: arb) -> float:
    return -down(-x)


def ball(value: Fraction) -> arb:
    return arb(value.numerator) / value.denominator


def around(value: Fraction) -> Range:
    x = ball(value)
    return down(x), up(x)


def middle(a: Range) -> tuple[arb, arb]:
    """The midpoint and the radius."""
    if a[0] == -INF or a[1] == INF:
        return arb(0), arb(INF)
    radius = (arb(a[1]) - a[0]) / 2
    return radius + a[0], radius


def floor(x: float) -> float:
    return float(math.floor(x)) if math.isfinite(x) else x


def ceil(x: float) -> float:
    return -floor(-x)


def add_down(a: float, b: float) -> float:
    low = down(arb(a) + b)
    # A tiny term can vanish in the ball's radius, but its sign still counts.
    return a if low < a and b >= 0 else b if low < b and a >= 0 else low


def add_up(a: float, b: float) -> float:
    return -add_down(-a, -b)


def mul_down(a: float, b: float) -> float:
    """Zero times anything, an infinite end included, is zero."""
    return down(arb(a) * b) if a and b else 0.0


def negative(a: Range) -> Range:
    return -a[1], -a[0]


def plus(a: Range, b: Range) -> Range:
    return add_down(a[0], b[0]), -add_down(-a[1], -b[1])


def minus(a: Range, b: Range) -> Range:
    return add_down(a[0], -b[1]), -add_down(-a[1], b[0])


def least_product(a: Range, b: Range) -> float:
    if a[0] >= 0:
        return mul_down(a[b[0] < 0], b[0])
    if a[1] <= 0:
        return mul_down(a[b[1] <= 0], b[1])
    return min(mul_down(a[0], b[1]), mul_down(a[1], b[0]))


def times(a: Range, b: Range) -> Range:
    return least_product(a, b), -least_product((-a[1], -a[0]), b)


def over(a: Range, b: Range) -> Range:
    """The quotients by every b but zero."""
    if b[1] <= 0:
        a, b = negative(a), negative(b)
    if b[0] < 0 or b[1] == 0:
        return EVERYTHING

    def least(x: float) -> float:
        return down(arb(x) / b[1]) if x >= 0 else down(arb(x) / b[0]) if b[0] else -INF

    return least(a[0]), -least(-a[1])


def size(a: Range) -> Range:
    return max(a[0], -a[1], 0.0), max(-a[0], a[1])


def square(a: Range) -> Range:
    least, most = size(a)
    return mul_down(least, least), -mul_down(-most, most)


def hull(*ranges: Range) -> Range:
    return min(a[0] for a in ranges), max(a[1] for a in ranges)


def meet(a: Range, b: Range) -> Range:
    return max(a[0], b[0]), min(a[1], b[1])


def _at(function: Callable[..., arb], *point: float) -> Range:
    """The doubles around a function's value."""
    value = function(*map(arb, point))
    if value.is_exact() or not value.contains(float(value)):
        return down(value), up(value)
    with ctx.workprec(_FINEST):
        value = function(*map(arb, point))
        return down(value), up(value)


# Each function that rises or falls throughout, and its values.
_MONOTONE: dict[str, tuple[Callable[[arb], arb], Range]] = {
    "SQRT": (arb.sqrt, (0.0, INF)),
    "LOG": (arb.log, EVERYTHING),
    "ASIN": (arb.asin, EVERYTHING),
    "ACOS": (arb.acos, (0.0, INF)),
    "ATAN": (arb.atan, EVERYTHING),
    "EXP": (arb.exp, (0.0, INF)),
    "SINH": (arb.sinh, EVERYTHING),
    "COSH": (arb.cosh, (1.0, INF)),  # of |x|
    "TANH": (arb.tanh, (-1.0, 1.0)),
    "SIGMOID": (lambda x: 1 / (1 + (-x).exp()), (0.0, 1.0)),
}
_DOMAINS = {"SQRT": (0.0, INF), "LOG": (math.ulp(0.0), INF), "ASIN": (-1.0, 1.0), "ACOS": (-1.0, 1.0)}


def _monotone(op: str, a: Range) -> Range:
    function, values = _MONOTONE[op]
    _require(meet(a, _DOMAINS.get(op, EVERYTHING)) == a)
    ends = set(size(a) if op == "COSH" else a)
    if op in ("EXP", "SINH", "COSH", "TANH", "SIGMOID"):
        ends = {min(max(end, -_SATURATED), _SATURATED) for end in ends}
    return meet(hull(*(_at(function, end) for end in ends)), values)


def _circular(op: str, a: Range) -> Range:
    """The ends, and any crest, trough or pole between them. Those lie at whole numbers of half turns."""
    function = getattr(arb, op.lower())
    turns = [0, 1]
    if a[0] == a[1]:
        return meet(_at(function, a[0]), EVERYTHING if op == "TAN" else (-1.0, 1.0))
    if a[1] - a[0] < 7:
        first, last = (arb(end) / arb.pi() - (0 if op == "COS" else 0.5) for end in a)
        turns = list(range(int(first.lower().ceil().fmpz()), int(last.upper().floor().fmpz()) + 1))
    if op == "TAN":
        _require(not turns)
        return _at(function, a[0])[0], _at(function, a[1])[1]
    if len(turns) > 1:
        return -1.0, 1.0
    peaks = [(-1.0, -1.0) if turn % 2 else (1.0, 1.0) for turn in turns]
    return meet(hull(_at(function, a[0]), _at(function, a[1]), *peaks), (-1.0, 1.0))


def _angle(y: Range, x: Range) -> Range:
    _require(size(y)[0] > 0 or size(x)[0] > 0)
    circle = (-up(arb.pi()), up(arb.pi()))
    if y[0] < 0 <= y[1] and x[0] < 0:
        return circle
    # A corner at infinity lies between its neighbours' angles.
    corners = {(b, a) for b in y for a in x if min(abs(a), abs(b)) < INF}
    return meet(hull(*(_at(arb.atan2, *corner) for corner in corners)), circle)


def _power(base: Range, exponent: Range) -> Range:
    """For base ≥ 0. The extremes lie at corners, or at their limits."""

    def at(x: float, y: float) -> Range:
        if x == 1 or y == 0:
            return 1.0, 1.0
        if x in (0, INF) or math.isinf(y):
            return (LARGEST, INF) if (x > 1) == (y > 0) else (0.0, 0.0)
        return meet(_at(pow, x, y), (0.0, INF))

    return hull(*(at(x, y) for x in set(base) for y in set(exponent)))


def _whole_power(a: Range, n: Range) -> Range:
    if n == (2, 2):
        return square(a)
    _require(n[0] == n[1] and (n[0] >= 0 or size(a)[0] > 0))
    if int(n[0]) % 2 == 0:
        return _power(size(a), n)
    return hull(*(_power((x, x), n) if x >= 0 else negative(_power((-x, -x), n)) for x in a))


def _require(defined: bool) -> None:
    if not defined:
        raise Undefined


def enclose(op: str, a: Range, b: Range = EVERYTHING) -> Range:
    """The range of a primitive. Raises `Undefined` unless it is defined throughout."""
    match op:
        case "POWI":
            return _whole_power(a, b)
        case "SIN" | "COS" | "TAN":
            return _circular(op, a)
        case "NEG":
            return negative(a)
        case "ABS":
            return size(a)
        case "FLOOR":
            return floor(a[0]), floor(a[1])
        case "ADD":
            return plus(a, b)
        case "SUB":
            return minus(a, b)
        case "MUL":
            return times(a, b)
        case "DIV":
            _require(size(b)[0] > 0)
            return over(a, b)
        case "MOD":
            return meet(minus(a, times(b, enclose("FLOOR", enclose("DIV", a, b)))), hull((0.0, 0.0), b))
        case "POW":
            _require(a[0] > 0 or (a[0] == 0 and b[0] > 0))
            return _power(a, b)
        case "ATAN2":
            return _angle(a, b)
        case "MIN":
            return min(a[0], b[0]), min(a[1], b[1])
        case "MAX":
            return max(a[0], b[0]), max(a[1], b[1])
        case "LT":
            return float(a[1] < b[0]), float(a[0] < b[1])
        case "LE":
            return float(a[1] <= b[0]), float(a[0] <= b[1])
        case "EQ":
            return float(a[1] <= b[0] and b[1] <= a[0]), float(a[0] <= b[1] and b[0] <= a[1])
    return _monotone(op, a)
