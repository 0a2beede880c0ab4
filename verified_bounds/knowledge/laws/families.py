"""Each family's law in standard form, in Arb's balls: a variable is shift + scale·Y."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from flint import arb

from verified_bounds.model.evaluation.exact import Real, as_ball

Ball = Any  # an `arb`


class Standard(NamedTuple):
    """The functions are for arguments strictly between `first` and `last`, or at a whole law's values below `last`."""

    cdf: Callable[[Ball], Ball]
    moment: Callable[[Ball], Ball] | None = None  # E[Y; Y ≤ y], up to a constant
    turn: Ball | None = None  # the density is monotone on either side of this
    first: int | None = None
    last: int | None = None
    moment_at_ends: tuple[Ball, Ball] = (0, 0)  # at `first` and `last`


class Placed(NamedTuple):
    law: Standard
    shift: Real
    scale: Real


def placed(family: str, given: Mapping[str, Real], low: Real, high: Real) -> Placed:
    """`low` and `high` are the ends of the variable's range."""
    shift, scale = given.get("shift", Fraction(0)), given.get("scale", Fraction(1))
    balls = {key: as_ball(value) for key, value in given.items()}
    match family:
        case "normal":
            return Placed(_normal(), given["mean"], given["sd"])
        case "uniform":
            return Placed(_beta(arb(1), arb(1))._replace(cdf=lambda y: y), low, less(high, low))
        case "triangular":
            return Placed(_triangular(ratio(less(given["mode"], low), less(high, low))), low, less(high, low))
        case "lognormal":
            return Placed(_lognormal(balls["sigma"]), shift, balls["mu"].exp())
        case "exponential":
            return Placed(_weibull(arb(1)), shift, given["mean"])
        case "gamma":
            return Placed(_gamma(balls["shape"]), shift, scale)
        case "beta":
            return Placed(_beta(balls["a"], balls["b"]), shift, scale)
        case "weibull":
            return Placed(_weibull(balls["shape"]), shift, scale)
        case "student_t":
            return Placed(_student(balls["df"]), shift, scale)
        case "poisson":
            return Placed(
                Standard(lambda k: balls["mean"].gamma_upper(k + 1, regularized=1), first=-1), shift, scale
            )
    return Placed(_binomial(int(given["n"]), given["p"]), shift, scale)


def less(a: Real, b: Real) -> Real:
    """Rationals stay exact, so that the end of a support is met exactly."""
    return a - b if type(a) is type(b) else as_ball(a) - as_ball(b)


def ratio(a: Real, b: Real) -> Real:
    return a / b if type(a) is type(b) else as_ball(a) / as_ball(b)


def _phi(y: Ball) -> Ball:
    return (-y / arb(2).sqrt()).erfc() / 2


def _normal() -> Standard:
    return Standard(_phi, lambda y: -(-y * y / 2).exp() / (2 * arb.pi()).sqrt(), arb(0))


def _triangular(mode: Real) -> Standard:
    peak = as_ball(mode)

    def either(y: Ball, rising: Ball, falling: Ball) -> Ball:
        return (
            rising if mode == 1 or y <= peak else falling if mode == 0 or y >= peak else rising.union(falling)
        )

    mean = (1 + peak) / 3
    return Standard(
        lambda y: either(y, y * y / peak, 1 - (1 - y) * (1 - y) / (1 - peak)),
        lambda y: either(y, 2 * y * y * y / (3 * peak), mean - (1 - y) * (1 - y) * (1 + 2 * y) / (3 * (1 - peak))),
        peak, 0, 1, (0, mean),
    )  # fmt: skip


def _lognormal(sigma: Ball) -> Standard:
    return Standard(
        lambda y: _phi(y.log() / sigma),
        lambda y: (sigma * sigma / 2).exp() * _phi(y.log() / sigma - sigma),
        (-sigma * sigma).exp(),
        first=0,
    )


def _gamma(shape: Ball) -> Standard:
    return Standard(
        lambda y: _incomplete_gamma(y, shape),
        lambda y: shape * _incomplete_gamma(y, shape + 1),
        shape - 1,
        first=0,
    )


def _incomplete_gamma(y: Ball, shape: Ball) -> Ball:
    """Below a large shape, Arb's lower function is slow and says nothing."""
    return 1 - y.gamma_upper(shape, regularized=1) if shape > 30 else y.gamma_lower(shape, regularized=1)


def _beta(a: Ball, b: Ball) -> Standard:
    return Standard(
        lambda y: _incomplete_beta(y, a, b),
        lambda y: a / (a + b) * _incomplete_beta(y, a + 1, b),
        None if a + b == 2 else (a - 1) / (a + b - 2),
        0, 1, (0, a / (a + b)),
    )  # fmt: skip


def _incomplete_beta(y: Ball, a: Ball, b: Ball) -> Ball:
    """Arb's series is quickest on the near side of the mean."""
    return (
        y.beta_lower(a, b, regularized=1) if y * (a + b) < a else 1 - (1 - y).beta_lower(b, a, regularized=1)
    )


def _weibull(shape: Ball) -> Standard:
    return Standard(
        lambda y: -(-(y**shape)).expm1(),
        lambda y: (y**shape).gamma_lower(1 + 1 / shape),
        None if shape <= 1 else (1 - 1 / shape) ** (1 / shape),
        first=0,
    )


def _student(df: Ball) -> Standard:
    half = arb(1) / 2
    height = ((df / 2 + half).lgamma() - (df / 2).lgamma()).exp() / (df * arb.pi()).sqrt()

    def cdf(y: Ball) -> Ball:
        if y.contains(0):
            return half + y * height * arb(0).union(1)
        tail = _incomplete_beta(df / (df + y * y), df / 2, half) / 2
        return tail if y < 0 else 1 - tail

    def moment(y: Ball) -> Ball:
        base = 1 + y * y / df
        return height * base.log() / 2 if df == 1 else height * df / (1 - df) * base ** ((1 - df) / 2)

    return Standard(cdf, moment, arb(0))


def _binomial(trials: int, chance: Real) -> Standard:
    def cdf(k: Ball) -> Ball:
        return (
            arb(int(chance == 0))
            if chance in (0, 1)
            else _incomplete_beta(1 - as_ball(chance), trials - k, k + 1)
        )

    return Standard(cdf, first=-1, last=trials)
