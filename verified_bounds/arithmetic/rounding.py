"""Directed rounding of + × ÷ √ while the processor rounds to nearest. Exact results stay exact."""

import math
import sys
from fractions import Fraction
from typing import Any

from numba import types
from numba.extending import intrinsic

from verified_bounds.arithmetic.compiled.jit import inlined
from verified_bounds.arithmetic.environment import require_safe_arithmetic

INF = math.inf
LARGEST = sys.float_info.max
SMALLEST = 5e-324
UNIT = 2.0**-53  # the largest relative error of one rounding
_RESIDUAL_EXACT = 2.0**-960  # above this size, the residual of a product cannot underflow


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding, whether or not the processor has the instruction."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, _, values: builder.fma(*values)


def _reinterpret(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


@intrinsic
def to_bits(typing_context: Any, x: Any) -> Any:
    return types.int64(types.float64), _reinterpret


@intrinsic
def from_bits(typing_context: Any, bits: Any) -> Any:
    return types.float64(types.int64), _reinterpret


@inlined
def above(x: float) -> float:
    """The next double up. +∞ and NaN stay."""
    stepped = from_bits(to_bits(x + 0.0) + (1 if x >= 0.0 else -1))
    return stepped if x < INF else x


@inlined
def below(x: float) -> float:
    return -above(-x)


@inlined
def _raised(x: float, short: bool) -> float:
    """`above(x)` if short, for x other than −0 and +∞. Fewer steps than `above`."""
    bits = to_bits(x)
    return from_bits(bits + ((bits >> 63) | 1)) if short else x


@inlined
def add_up(a: float, b: float) -> float:
    total = a + b
    # Taking the larger term off the sum is exact. Rounding is monotone, so the other test cannot misfire.
    return _raised(total, (total - a < b) | (total - b < a))


@inlined
def add_down(a: float, b: float) -> float:
    return -add_up(-a, -b)


@inlined
def mul_up(a: float, b: float) -> float:
    """Zero times anything, an infinite end included, is zero."""
    product = a * b
    underflowed = (abs(product) < _RESIDUAL_EXACT) & ((product != 0.0) | ((a > 0.0) == (b > 0.0)))
    rounded = _raised(product, (fma(a, b, -product) > 0.0) | underflowed)
    return 0.0 if (a == 0.0) | (b == 0.0) else rounded


@inlined
def mul_down(a: float, b: float) -> float:
    return -mul_up(-a, b)


@inlined
def div_up(a: float, b: float) -> float:
    """Not for 0/0 or ∞/∞. A positive number over +0 is +∞."""
    quotient = a / b
    residual = fma(-quotient, b, a)
    short = ((residual > 0.0) & (b > 0.0)) | ((residual < 0.0) & (b < 0.0))
    tiny = (abs(a) < _RESIDUAL_EXACT) | (abs(quotient) < _RESIDUAL_EXACT)
    underflowed = tiny & (a != 0.0) & (abs(b) < INF) & ((quotient != 0.0) | ((a > 0.0) == (b > 0.0)))
    return _raised(quotient, (short | underflowed) & (quotient < INF))


@inlined
def div_down(a: float, b: float) -> float:
    return -div_up(-a, b)


@inlined
def sqrt_up(x: float) -> float:
    root = math.sqrt(x)
    return _raised(root, (fma(root, root, -x) < 0.0) | (0.0 < x < _RESIDUAL_EXACT))


@inlined
def sqrt_down(x: float) -> float:
    root = math.sqrt(x)
    return -_raised(-root, (fma(root, root, -x) > 0.0) | (0.0 < x < _RESIDUAL_EXACT))


def _ratio_up(top: int, bottom: int) -> float:
    require_safe_arithmetic()
    try:
        nearest = top / bottom
    except OverflowError:
        return INF if top > 0 else -LARGEST
    near_top, near_bottom = nearest.as_integer_ratio()
    return nearest if near_top * bottom >= top * near_bottom else math.nextafter(nearest, INF)


def float_up(value: Fraction | int) -> float:
    """The least double that is at least `value`."""
    return _ratio_up(value.numerator, value.denominator)


def float_down(value: Fraction | int) -> float:
    return 0.0 - _ratio_up(-value.numerator, value.denominator)
