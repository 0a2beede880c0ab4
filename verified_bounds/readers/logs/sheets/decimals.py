"""A million decimal numerals to their exact values, without a Python object for each."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Ints, kernel, routine
from verified_bounds.model.limits import DECIMAL_EXPONENT
from verified_bounds.model.logs.column import LIMB_DIGITS, MOST_LIMBS, Exact

if TYPE_CHECKING:
    import polars as pl

MOST_DIGITS = MOST_LIMBS * LIMB_DIGITS
_ZERO, _NINE, _PLUS, _MINUS, _POINT, _SMALL_E, _CAPITAL_E = b"09+-.eE"
Bytes = NDArray[np.uint8]


def read_decimals(text: "pl.Series") -> tuple[Exact, NDArray[np.bool_]]:
    """The values, and which cells are not numerals within the limits."""
    text = text.fill_null("")
    joined = np.frombuffer(text.str.join("").item().encode(), np.uint8)
    stops = np.cumsum(text.str.len_bytes().to_numpy(), dtype=np.int64)
    tens, unread = np.zeros(len(text), np.int16), np.zeros(len(text), np.bool_)
    digits = np.zeros((len(text), 1), np.int64)
    if (limbs := _read_all(joined, stops, digits, tens, unread)) > 1:
        digits = np.zeros((len(text), limbs), np.int64)
        _read_all(joined, stops, digits, tens, unread)
    return Exact(digits, np.zeros(len(text), np.int16), tens), unread


@kernel
def _read_all(
    text: Bytes, stops: Ints, digits: Ints, tens: NDArray[np.int16], unread: NDArray[np.bool_]
) -> int:
    """Says how many limbs the longest numeral needs. Those that `digits` has no room for stay zero."""
    limbs = 1
    for row in range(len(stops)):
        start, stop = stops[row - 1] if row else 0, stops[row]
        sign = -1 if start < stop and text[start] == _MINUS else 1
        start += start < stop and (text[start] == _MINUS or text[start] == _PLUS)
        end, point, first, last = start, -1, -1, -1  # `first` and `last` are the outermost nonzero digits
        while end < stop:
            byte = text[np.uint64(end)]  # an unsigned index is not tested for counting from the end
            if _ZERO <= byte <= _NINE:
                last = end if byte != _ZERO else last
                first = last if first < 0 else first
            elif byte == _POINT and point < 0:
                point = end
            else:
                break
            end += 1
        exponent, readable = _exponent(text, end, stop)
        unread[row] = not readable or end - start <= (point >= 0)
        if unread[row] or first < 0:
            continue
        point = end if point < 0 else point
        count = last - first + 1 - (first < point < last)
        exponent += point - last - (last < point)
        unread[row] = count > MOST_DIGITS or abs(exponent + count - 1) > DECIMAL_EXPONENT
        if unread[row]:
            continue
        tens[row], limbs = exponent, max(limbs, (count - 1) // LIMB_DIGITS + 1)
        if count <= digits.shape[1] * LIMB_DIGITS:
            limb, left, value = (count - 1) // LIMB_DIGITS, (count - 1) % LIMB_DIGITS + 1, np.int64(0)
            for at in range(first, last + 1):
                if at != point:
                    value, left = 10 * value + (np.int64(text[np.uint64(at)]) - _ZERO), left - 1
                    if not left:
                        digits[row, limb] = sign * value
                        limb, left, value = limb - 1, LIMB_DIGITS, np.int64(0)
    return limbs


@routine
def _exponent(text: Bytes, start: int, stop: int) -> tuple[int, bool]:
    """What follows the digits must be nothing, or an exponent such as e-05."""
    if start == stop:
        return 0, True
    marked = text[start] == _SMALL_E or text[start] == _CAPITAL_E
    negative = start + 1 < stop and text[start + 1] == _MINUS
    start += 1 + (negative or (start + 1 < stop and text[start + 1] == _PLUS))
    size = 0
    for at in range(start, stop):
        if not _ZERO <= text[at] <= _NINE or size > 100_000:
            return 0, False
        size = 10 * size + int(text[at] - _ZERO)
    return -size if negative else size, marked and start < stop
