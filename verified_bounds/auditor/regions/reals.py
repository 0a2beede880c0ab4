"""The numbers of these proofs: FLINT's rationals while they stay short, and otherwise Arb's balls.

Their operators mix. A comparison is true only if it surely holds. A ball that is not finite stays so, and gives −∞.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from flint import arb, fmpq

from ..certificate import exact

Real = Any  # fmpq or arb
ZERO, ONE = fmpq(0), fmpq(1)
BITS = 1024


class Unmet(Exception):
    """A requirement of the proof fails, so it gives −∞."""


def require(condition: object) -> None:
    if not condition:
        raise Unmet


def real(value: exact.Number | float | None) -> Real:
    if value is None:
        raise Unmet
    if isinstance(value, arb) or (isinstance(value, float) and not math.isfinite(value)):
        return arb(value)
    return fmpq(*value.as_integer_ratio())


def short(x: Real) -> Real:
    return arb(x) if isinstance(x, fmpq) and x.height_bits() > BITS else x


def ends(x: Real) -> tuple[float, float]:
    if isinstance(x, fmpq):
        return exact.ends(Fraction(int(x.p), int(x.q)))
    return exact.ends(x)


def raised(x: Real, p: fmpq) -> Real:
    """xᵖ for x ≥ 0."""
    if x == 0 and p > 0:
        return ZERO
    if isinstance(x, fmpq) and x > 0 and p.q == 2 and x.p.is_square() and x.q.is_square():
        x, p = fmpq(x.p.isqrt(), x.q.isqrt()), 2 * p
    if isinstance(x, fmpq) and x > 0 and p.q == 1 and x.height_bits() * abs(p) <= BITS:
        return x ** int(p.p)
    if p > 0 and not x > 0:  # a ball around 0
        return arb(0).union(arb(x).abs_upper() ** arb(p))
    return arb(x) ** arb(p)


def norm(kind: str, entries: Iterable[Real]) -> Real:
    sizes = [abs(entry) for entry in entries]
    if kind == "l1" or len(sizes) < 2:
        return sum(sizes, ZERO)
    if kind == "l2":
        return raised(sum(size * size for size in sizes), fmpq(1, 2))
    if all(isinstance(size, fmpq) for size in sizes):
        return max(sizes)
    largest = arb(0)
    for size in sizes:
        largest = largest.max(arb(size))
    return largest


def least(c: Real, low: float, high: float) -> Real:
    """At most c·x, for every x from low to high."""
    if c == 0:
        return ZERO
    if c > 0 or c < 0:
        return c * real(low if c > 0 else high)
    return -abs(c) * real(max(-low, high))
