"""A system's primitives over the real numbers: in rationals while those are short, and else in Arb's balls."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from flint import arb, arb_mat, fmpq

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.network import Network

Real = Any  # an `fmpq`, or an `arb` that holds the number

_RATIONAL_BITS = 4096
_ZERO, _ONE = fmpq(0), fmpq(1)


class NotReal(ArithmeticError):
    """A formula is undefined, or this precision cannot tell its value."""


def exactly(value: Any) -> Real:
    """For a double, a whole number or a Fraction."""
    return fmpq(*value.as_integer_ratio())


def tidy(value: Real) -> Real:
    """A rational if it is known to be a short one, and otherwise a finite ball."""
    if isinstance(value, fmpq):
        return value if value.height_bits() <= _RATIONAL_BITS else arb(value)
    if not value.is_finite():
        raise NotReal
    if value.is_exact():
        mantissa, exponent = value.man_exp()
        if mantissa.bit_length() + abs(exponent) <= _RATIONAL_BITS:
            return fmpq(mantissa) * fmpq(2) ** int(exponent)
    return value


def ends(value: Real) -> tuple[float, float]:
    """Doubles on both sides, which Arb confirms."""
    low = high = float(arb(value).mid())
    if not math.isfinite(low):
        raise NotReal
    step = max(math.ulp(low), float(arb(value).rad()))
    low, high = (low, high) if exactly(low) == value else (low - step, high + step)
    if not (math.isfinite(high - low) and exactly(low) <= value <= exactly(high)):
        low, high = low - 2 * step, high + 2 * step
    if not (math.isfinite(high - low) and exactly(low) <= value <= exactly(high)):
        raise NotReal
    return low, high


def _less(a: Real, b: Real) -> bool:
    """Arb's comparisons hold only where they are certain."""
    if a is b or a >= b:
        return False
    if a < b:
        return True
    raise NotReal


def _larger(a: Real, b: Real) -> Real:
    return a if a is b or a >= b else b if a <= b else arb(a).max(b)


def _smaller(a: Real, b: Real) -> Real:
    return a if a is b or a <= b else b if a >= b else arb(a).min(b)


def _floor(a: Real) -> Real:
    whole = tidy(fmpq(a.floor()) if isinstance(a, fmpq) else a.floor())
    if not isinstance(whole, fmpq):
        raise NotReal
    return whole


def _power(base: Real, exponent: Real) -> Real:
    """To a whole exponent, of any base."""
    short = isinstance(base, fmpq) and abs(exponent) * base.height_bits() <= _RATIONAL_BITS
    return base ** int(exponent.p) if short else arb(base) ** arb(exponent.p)


def _real_power(base: Real, exponent: Real) -> Real:
    if base == 0 and exponent > 0:
        return _ZERO
    if not base > 0:
        raise NotReal
    return _power(base, exponent) if isinstance(exponent, fmpq) and exponent.q == 1 else arb(base) ** exponent


def _root(a: Real) -> Real:
    if isinstance(a, fmpq) and a >= 0 and (root := fmpq(a.p.isqrt(), a.q.isqrt())) ** 2 == a:
        return root
    return arb(a).sqrt()


def _angle(y: Real, x: Real) -> Real:
    if not (abs(y) > 0 or abs(x) > 0):
        raise NotReal
    return arb.atan2(arb(y), arb(x))


def _within(value: Real, low: Real, high: Real) -> Real:
    if value < low or value > high or low > high:
        raise NotReal
    return value


def _sigmoid(a: Real) -> Real:
    return 1 / (1 + arb(-a).exp())


# These give one of their operands, or its negative, which may be infinite.
_CHOICES: dict[Op, Any] = {
    Op.BOTTOM: arb.neg_inf,
    Op.NEG: operator.neg,
    Op.MIN: _smaller,
    Op.MAX: _larger,
    Op.WITHIN: _within,
    Op.SLACK: lambda value, _: value,
}
_METHODS = ("exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")  # of `arb`
_RULES: dict[Op, Any] = {
    **{Op[name.upper()]: lambda a, name=name: getattr(arb(a), name)() for name in _METHODS},
    Op.PI: arb.pi,
    Op.ABS: abs,
    Op.FLOOR: _floor,
    Op.SQRT: _root,
    Op.SIGMOID: _sigmoid,
    Op.ADD: operator.add,
    Op.SUB: lambda a, b: _ZERO if a is b and arb(a).is_finite() else a - b,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.POWI: _power,
    Op.POW: _real_power,
    Op.MOD: lambda a, b: a - b * _floor(a / b),
    Op.ATAN2: _angle,
    Op.LT: lambda a, b: _ONE if _less(a, b) else _ZERO,
    Op.LE: lambda a, b: _ZERO if _less(b, a) else _ONE,
    Op.EQ: lambda a, b: _ZERO if _less(a, b) or _less(b, a) else _ONE,
}
_ACTIVATIONS: dict[str, Any] = {
    "relu": lambda z: _larger(z, _ZERO),
    "leaky_relu": lambda z, slope: _larger(z, _ZERO) + slope * _smaller(z, _ZERO),
    "clip": lambda z, low, high: _smaller(_larger(z, low), high),
    "tanh": arb.tanh,
    "sigmoid": _sigmoid,
    "elu": lambda z, alpha, gain: gain * (_larger(z, _ZERO) + alpha * arb(_smaller(z, _ZERO)).expm1()),
    "softplus": lambda z: z.exp().log1p(),
}


def apply(op: Op, operands: Sequence[Any], payload: Any) -> Any:
    """Any primitive but an input or a SELECT. A network gives a list."""
    if op is Op.CONST:
        return exactly(payload)
    if op is Op.NETWORK:
        return _through(payload, operands)
    if op is Op.OUTPUT:
        return operands[0][payload]
    if op in _CHOICES:
        return _CHOICES[op](*operands)
    try:
        return tidy(_RULES[op](*operands))
    except (KeyError, ZeroDivisionError):
        raise NotReal from None


def _through(network: Network, values: Sequence[Real]) -> list[Real]:
    for layer, matrix in zip(network.layers, _matrices(network), strict=True):
        sums = (matrix * arb_mat([[value] for value in [*values, *[1] * len(layer.biases)]])).entries()
        if layer.activated and layer.activation not in _ACTIVATIONS:
            raise NotReal
        parameters = [arb(parameter) for parameter in layer.parameters]
        values = [_ACTIVATIONS[layer.activation](z, *parameters) for z in sums[: layer.activated]]
        values += sums[layer.activated :]
    return [tidy(value) for value in values]


@lru_cache(maxsize=4)
def _matrices(network: Network) -> list[Any]:
    """Each layer's weights, with its biases as further columns. Doubles are exact at any precision."""
    return [
        arb_mat(
            [
                [*row, *biases]
                for row, biases in zip(layer.weights.tolist(), layer.biases.T.tolist(), strict=True)
            ]
        )
        for layer in network.layers
    ]
