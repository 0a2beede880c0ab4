"""The doubles on either side of any real numbers."""

import math
import numbers
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.arithmetic.rounding import float_down, float_up
from verified_bounds.errors import InputError

_WHOLE_DOUBLES = 2**53
_OUT_OF_RANGE = 400  # a decimal exponent past that of every double


def doubles_around(values: Any) -> tuple[Floats, Floats]:
    """Each value rounded down and rounded up. An array of doubles is returned as it is, twice."""
    require_safe_arithmetic()
    # NumPy would round the large whole numbers in a list that also holds a float.
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    kind = array.dtype.kind
    if (kind in "fb" and array.itemsize <= 8) or (
        kind in "iu" and ((array >= -_WHOLE_DOUBLES) & (array <= _WHOLE_DOUBLES)).all()
    ):
        exact = array.astype(np.float64, copy=False)
        return exact, exact
    ends = np.array([_around(value) for value in array.flat], np.float64).reshape(*array.shape, 2)
    return ends[..., 0], ends[..., 1]


def _around(value: Any) -> tuple[float, float]:
    if isinstance(value, float | np.bool_):
        return float(value), float(value)
    if isinstance(value, numbers.Rational) and not isinstance(value, np.timedelta64):
        exact = Fraction(int(value.numerator), int(value.denominator))
    elif not isinstance(value, Decimal | np.floating):
        raise InputError(
            f"{value!r:.60} is not a real number: give floats, ints, Fractions or Decimals, "
            "in rows of equal length"
        )
    elif isinstance(value, Decimal) and value.is_nan():
        return math.nan, math.nan
    elif not (value.is_finite() if isinstance(value, Decimal) else np.isfinite(value)):
        return float(value), float(value)
    elif isinstance(value, Decimal) and value and abs(value.adjusted()) > _OUT_OF_RANGE:
        exact = (1 if value > 0 else -1) * Fraction(10) ** int(math.copysign(_OUT_OF_RANGE, value.adjusted()))
    else:
        exact = Fraction(*value.as_integer_ratio())
    return float_down(exact), float_up(exact)
