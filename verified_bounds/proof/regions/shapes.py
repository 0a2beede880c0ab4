"""Convex functions, each with the planes that lie under it: f(z) ≥ λ·z − f*(λ). Numbers are Arb's balls."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from flint import arb, fmpq

Real = Any  # an `arb`, whose comparisons are true only if they surely hold
Plane = tuple[list[Real], Real] | None  # the slopes λ and f*(λ), if that is finite


def real(value: Fraction | int) -> Real:
    return arb(fmpq(value.numerator, value.denominator))


def plane_under(shape: str, exponent: Fraction, multipliers: Sequence[float]) -> Plane:
    """Multipliers just outside the conjugate's domain are moved into it, since a solver's are never exact."""
    return _PLANES[shape](multipliers, exponent)


def norm(sizes: Sequence[Real], exponent: Fraction) -> Real:
    """Of exact numbers that are not negative."""
    return _raised(sum((_raised(size, exponent) for size in sizes), arb(0)), 1 / exponent)


def _raised(base: Real, exponent: Fraction) -> Real:
    return base if base.is_zero() else base ** real(exponent)


def _x_log_x(x: Real) -> Real:
    return x if x.is_zero() else x * x.log()


def _max(multipliers: Sequence[float], _: Fraction) -> Plane:
    share = arb(min(max(multipliers[0], 0.0), 1.0))
    return [share, 1 - share], arb(0)


def _exp(multipliers: Sequence[float], _: Fraction) -> Plane:
    slope = arb(max(multipliers[0], 0.0))
    return [slope], _x_log_x(slope) - slope


def _logsumexp(multipliers: Sequence[float], _: Fraction) -> Plane:
    sizes = [arb(max(multiplier, 0.0)) for multiplier in multipliers]
    total = sum(sizes)
    if not total > 0:
        return None
    shares = [size / total for size in sizes]
    return shares, sum(map(_x_log_x, shares))


def _neglog(multipliers: Sequence[float], _: Fraction) -> Plane:
    slope = arb(multipliers[0])
    return ([slope], -1 - (-slope).log()) if slope < 0 else None


def _entropy(multipliers: Sequence[float], _: Fraction) -> Plane:
    slope = arb(multipliers[0])
    return [slope], (slope - 1).exp()


def _cosh(multipliers: Sequence[float], _: Fraction) -> Plane:
    slope = arb(multipliers[0])
    return [slope], slope * slope.asinh() - (1 + slope * slope).sqrt()


def _squares(multipliers: Sequence[float], _: Fraction) -> Plane:
    slopes = [arb(multiplier) for multiplier in multipliers[1:]]
    return [arb(1), *slopes], sum((slope * slope for slope in slopes), arb(0)) / 4


def _norm(multipliers: Sequence[float], q: Fraction) -> Plane:
    length = norm([arb(abs(multiplier)) for multiplier in multipliers], q / (q - 1)).max(arb(1))
    return [multiplier / length for multiplier in multipliers], arb(0)


def _power(multipliers: Sequence[float], a: Fraction) -> Plane:
    slope = arb(multipliers[0])
    return [slope], real(a - 1) * _raised(abs(slope) / real(abs(a)), a / (a - 1))


def _inverse(multipliers: Sequence[float], a: Fraction) -> Plane:
    return _power([min(multipliers[0], 0.0)], a)


def _root(multipliers: Sequence[float], a: Fraction) -> Plane:
    slope = arb(multipliers[0])
    return ([slope], real(1 - a) * _raised(-slope / real(a), a / (a - 1))) if slope < 0 else None


_PLANES: dict[str, Callable[[Sequence[float], Fraction], Plane]] = {
    "max": _max,
    "exp": _exp,
    "logsumexp": _logsumexp,
    "neglog": _neglog,
    "entropy": _entropy,
    "cosh": _cosh,
    "squares": _squares,
    "norm": _norm,
    "power": _power,
    "inverse": _inverse,
    "root": _root,
}
