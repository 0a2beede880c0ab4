"""The named laws in Arb, before they are scaled, shifted and truncated.

Arb's comparisons are true only if they surely hold. A ball that is not finite says nothing, which is sound.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from math import inf
from typing import NamedTuple

from flint import arb

from ..control import tick

SMALL_SHAPE, ENOUGH = 20, 2.0**-160


class Split(NamedTuple):
    """An integral up to a point, and beyond it. Both are kept, so that neither tail is lost by cancellation."""

    below: arb
    above: arb

    def times(self, factor: arb) -> "Split":
        return Split(self.below * factor, self.above * factor)

    def until(self, later: "Split") -> arb:
        """The integral between the two points."""
        return min(later.below - self.below, self.above - later.above, key=lambda x: x.rad())


NONE, ALL = Split(arb(0), arb(1)), Split(arb(1), arb(0))


def _below(share: arb) -> Split:
    return Split(share, 1 - share)


def _above(share: arb) -> Split:
    return Split(1 - share, share)


def _supported(inside: Callable[..., Split], top: float = inf) -> Callable[..., Split]:
    """A distribution function on the whole line, from that between 0 and `top`."""

    def extended(y: arb, *constants: arb) -> Split:
        if y > 0 and y < top:
            return inside(y, *constants)
        if y <= 0 or y >= top:
            return NONE if y <= 0 else ALL
        if not y.is_finite():
            return _below(y)
        first, last = extended(y.lower(), *constants), extended(y.upper(), *constants)
        return Split(first.below.union(last.below), first.above.union(last.above))

    return extended


def _normal(y: arb) -> Split:
    tail = (abs(y) / arb(2).sqrt()).erfc() / 2
    return _above(tail) if y >= 0 else _below(tail) if y < 0 else _below((-y / arb(2).sqrt()).erfc() / 2)


def _normal_moment(y: arb) -> Split:
    density = (-y * y / 2).exp() / (2 * arb.pi()).sqrt()
    return Split(-density, density)


def _gamma_inside(y: arb, shape: arb) -> Split:
    """By series whose terms fall geometrically. Arb's own functions cancel where the shape is large."""
    term, total = (shape * y.log() - y - (shape + 1).lgamma()).exp(), arb(0)
    while y < shape + 1:  # P(s, y) is the term for s, plus P(s + 1, y)
        tick()
        total, shape = total + term, shape + 1
        term *= y / shape
        if not (rest := term * (shape + 1) / (shape + 1 - y)) > total * ENOUGH:
            return _below(total + rest.union(0))
    while y > shape > SMALL_SHAPE:  # Q(s, y) is the term for s - 1, plus Q(s - 1, y)
        tick()
        term, shape = term * shape / y, shape - 1
        total += term
        if not (rest := term * shape / (y - shape)) > total * ENOUGH:
            return _above(total + rest.union(0))
    return _above(total + y.gamma_upper(shape, regularized=1))


def _beta_inside(y: arb, a: arb, b: arb) -> Split:
    if y * (a + b + 2) < a + 1:
        return _below(y.beta_lower(a, b, regularized=1))
    return _above((1 - y).beta_lower(b, a, regularized=1))


_gamma, _beta = _supported(_gamma_inside), _supported(_beta_inside, 1)
_uniform = _supported(_below, 1)
_lognormal = _supported(lambda y, mu, sigma: _normal((y.log() - mu) / sigma))
_weibull = _supported(lambda y, shape: _above((-(y**shape)).exp()))
_weibull_biased = _supported(lambda y, shape: _gamma(y**shape, 1 + 1 / shape))


def _triangle(y: arb, mode: arb) -> Split:
    if y < mode or y > mode:
        return _below(y * y / mode) if y < mode else _above((1 - y) ** 2 / (1 - mode))
    return _below(mode + arb(0, 2) * (y - mode))  # the density is at most 2


def _triangle_biased(y: arb, mode: arb) -> Split:
    mean = (1 + mode) / 3
    if y < mode:
        return _below(2 * y**3 / (3 * mode * mean))
    if y > mode:
        return _above((1 - y) ** 2 * (1 + 2 * y) / (3 * (1 - mode) * mean))
    return _below((2 * mode * mode / 3 + arb(0, 2) * (y - mode)) / mean)


def _student(y: arb, df: arb) -> Split:
    tail = _beta(df / (df + y * y), df / 2, arb(0.5)).below / 2
    return _above(tail) if y >= 0 else _below(tail) if y < 0 else _below(tail.union(1 - tail))


def _student_moment(y: arb, df: arb) -> Split:
    peak = (((df + 1) / 2).lgamma() - (df / 2).lgamma()).exp() / (df * arb.pi()).sqrt()
    spread = 1 + y * y / df
    primitive = peak * (spread.log() / 2 if df == 1 else spread ** ((1 - df) / 2) * df / (1 - df))
    return Split(primitive, -primitive)


def _poisson(k: arb, mean: arb) -> Split:
    return NONE if k < 0 else Split(*reversed(_gamma(mean, k + 1)))


def _binomial(k: arb, n: arb, p: arb) -> Split:
    if k < 0 or k >= n or p == 0 or p == 1:
        return NONE if k < 0 or (p == 1 and k < n) else ALL
    return _binomial_table(int(float(n)), p.mid().man_exp(), p.rad().man_exp())[int(float(k))]


@lru_cache(maxsize=8)
def _binomial_table(n: int, *ball: tuple[int, int]) -> list[Split]:
    """A ball is no key for a cache, so p comes as its middle and its radius."""
    p = arb(*map(arb, ball))
    masses = [(1 - p) ** n]
    for k in range(n):
        tick()
        masses.append(masses[-1] * p * (n - k) / ((1 - p) * (k + 1)))
    return list(map(Split, accumulate(masses), [*accumulate(masses[:0:-1])][::-1]))


def _beta_turns(a: arb, b: arb) -> list[arb]:
    return [arb(0), arb(1)] + ([] if (a - 1) * (b - 1) <= 0 else [(a - 1) / (a + b - 2)])


class Family(NamedTuple):
    shapes: tuple[str, ...]  # the constants that the functions take
    mass: Callable[..., Split]  # of Y ≤ y, and of Y > y
    moment: Callable[..., Split]  # the integrals of Y there, but for a constant
    turns: Callable[..., list[arb]]  # where the density may turn, besides the ends of the range


def _unknown(*_: arb) -> Split:
    """A whole law's parts are single numbers on a whole axis, so it needs no moments."""
    return _below(arb("nan"))


def _peak(shape: arb) -> arb:
    return (shape - 1).max(0)


# Most moments are the mean times the distribution function of the law whose density is y times this one's.
STANDARD = {
    "normal": Family((), _normal, _normal_moment, lambda: [arb(0)]),
    "uniform": Family((), _uniform, lambda y: _beta(y, arb(2), arb(1)).times(arb(0.5)), lambda: []),
    "triangular": Family(
        ("mode",),
        _supported(_triangle, 1),
        lambda y, mode: _supported(_triangle_biased, 1)(y, mode).times((1 + mode) / 3),
        lambda mode: [mode],
    ),
    "lognormal": Family(
        ("mu", "sigma"),
        _lognormal,
        lambda y, mu, s: _lognormal(y, mu + s * s, s).times((mu + s * s / 2).exp()),
        lambda mu, s: [(mu - s * s).exp()],
    ),
    "exponential": Family((), lambda y: _weibull(y, arb(1)), lambda y: _gamma(y, arb(2)), lambda: [arb(0)]),
    "gamma": Family(("shape",), _gamma, lambda y, s: _gamma(y, s + 1).times(s), lambda s: [_peak(s)]),
    "beta": Family(("a", "b"), _beta, lambda y, a, b: _beta(y, a + 1, b).times(a / (a + b)), _beta_turns),
    "weibull": Family(
        ("shape",),
        _weibull,
        lambda y, s: _weibull_biased(y, s).times((1 + 1 / s).gamma()),
        lambda s: [arb(0) if s <= 1 else (_peak(s) / s) ** (1 / s)],
    ),
    "student_t": Family(("df",), _student, _student_moment, lambda df: [arb(0)]),
    "poisson": Family(("mean",), _poisson, _unknown, lambda mean: []),
    "binomial": Family(("n", "p"), _binomial, _unknown, lambda n, p: []),
}
