"""A column of logged numbers: each one exactly, and between its two nearest doubles."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel
from verified_bounds.arithmetic.rounding import above, below, float_down, float_up, fma

LIMB_DIGITS = 18
LIMB = 10**LIMB_DIGITS
MOST_LIMBS = 6
MOST_TENS = 400 + MOST_LIMBS * LIMB_DIGITS
MOST_TWOS = 1200
_QUICK_TENS = 180  # up to here, no product in `_enclose` overflows or underflows
_EXACT_TENS = 22  # 10²² is the last power of ten that is a double


@dataclass(frozen=True, eq=False)
class Exact:
    """Row i is (Σₖ digits[i, k]·10^(18k)) · 2^twos[i] · 10^tens[i]. A row's limbs share one sign."""

    digits: Ints
    twos: NDArray[np.int16]
    tens: NDArray[np.int16]

    @classmethod
    def of_doubles(cls, values: Floats) -> "Exact":
        fraction, exponent = np.frexp(values)
        digits = np.ldexp(fraction, 53).astype(np.int64)
        return cls(digits[:, None], (exponent - 53).astype(np.int16), np.zeros(len(values), np.int16))

    @classmethod
    def of_decimals(cls, values: Sequence[Decimal | None]) -> "Exact | None":
        """None unless every value is given and fits the layout."""
        parts = [value.as_tuple() for value in values if value is not None]
        limbs = max(((len(part.digits) - 1) // LIMB_DIGITS + 1 for part in parts), default=1)
        if len(parts) < len(values) or limbs > MOST_LIMBS:
            return None
        digits = np.zeros((len(parts), limbs), np.int64)
        for row, part in enumerate(parts):
            whole = int("".join(map(str, part.digits)))
            digits[row] = [(-1) ** part.sign * (whole // LIMB**k % LIMB) for k in range(limbs)]
        return cls(digits, np.zeros(len(parts), np.int16), np.array([p.exponent for p in parts], np.int16))

    def __len__(self) -> int:
        return len(self.digits)

    @property
    def keys(self) -> list[NDArray[Any]]:
        """Rows that agree in all of these have one value."""
        return [*self.digits.T, self.twos, self.tens]

    def take(self, rows: NDArray[Any]) -> "Exact":
        return Exact(self.digits[rows], self.twos[rows], self.tens[rows])

    def value(self, row: int) -> Fraction:
        whole = sum(limb * LIMB**k for k, limb in enumerate(self.digits[row].tolist()))
        return whole * Fraction(2) ** int(self.twos[row]) * Fraction(10) ** int(self.tens[row])

    def distinct(self) -> tuple[list[Fraction], Ints]:
        """The values that occur, in rising order, and each row's place among them."""
        first, spelling = group_rows(self.keys)
        spelt = [self.value(row) for row in first]
        values = sorted(set(spelt))
        place = {value: index for index, value in enumerate(values)}
        return values, np.array([place[value] for value in spelt], np.int64)[spelling]

    @functools.cached_property
    def ends(self) -> tuple[Floats, Floats]:
        low, high = np.empty(len(self)), np.empty(len(self))
        _enclose(np.ascontiguousarray(self.digits), self.tens.astype(np.int64), _powers_of_ten(), low, high)
        if self.twos.any():
            low, high = _scale(low, self.twos), _scale(high, self.twos)
        unsettled = np.flatnonzero(np.isnan(low) | np.isnan(high))
        if len(unsettled):
            values, place = self.take(unsettled).distinct()
            low[unsettled] = np.array([float_down(value) for value in values])[place]
            high[unsettled] = np.array([float_up(value) for value in values])[place]
        return low, high


@dataclass(frozen=True, eq=False)
class Enclosed:
    """A computed column, whose row i is only known to lie in [low[i], high[i]]."""

    low: Floats
    high: Floats

    def __len__(self) -> int:
        return len(self.low)

    @property
    def keys(self) -> list[NDArray[Any]]:
        return [self.low, self.high]

    def take(self, rows: NDArray[Any]) -> "Enclosed":
        return Enclosed(self.low[rows], self.high[rows])

    def value(self, row: int) -> Fraction | None:
        return Fraction(self.low[row]) if self.low[row] == self.high[row] else None

    @property
    def ends(self) -> tuple[Floats, Floats]:
        return self.low, self.high


Column = Exact | Enclosed


def join_columns(parts: Sequence[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    exact = [part for part in parts if isinstance(part, Exact)]
    if len(exact) < len(parts):
        return Enclosed(*(np.concatenate([part.ends[end] for part in parts]) for end in (0, 1)))
    limbs = max(part.digits.shape[1] for part in exact)
    return Exact(
        np.concatenate([np.pad(part.digits, ((0, 0), (0, limbs - part.digits.shape[1]))) for part in exact]),
        np.concatenate([part.twos for part in exact]),
        np.concatenate([part.tens for part in exact]),
    )


def group_rows(keys: Sequence[NDArray[Any]]) -> tuple[Ints, Ints]:
    """The first row of each distinct combination of keys, and each row's place among those."""
    order = np.lexsort(keys)
    opens = np.arange(len(order)) == 0
    for key in keys:
        opens[1:] |= key[order[1:]] != key[order[:-1]]
    place = np.empty(len(order), np.int64)
    place[order] = np.cumsum(opens) - 1
    return order[opens], place


def _scale(values: Floats, twos: NDArray[np.int16]) -> Floats:
    """values·2^twos, or NaN where that is not a double."""
    with np.errstate(all="ignore"):
        scaled = np.ldexp(values, twos)
        return np.where(np.ldexp(scaled, -twos) == values, scaled, np.nan)


@functools.cache
def _powers_of_ten() -> Floats:
    """Each power as the sum of two doubles."""
    powers = [Fraction(10) ** tens for tens in range(-_QUICK_TENS, _QUICK_TENS + 1)]
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in powers])


@kernel
def _enclose(digits: Ints, tens: Ints, powers: Floats, low: Floats, high: Floats) -> None:
    """The doubles on either side of each digits·10^tens, or NaN where twice the precision cannot tell."""
    for row in range(len(tens)):
        low[row] = high[row] = np.nan
        ten = tens[row]
        if abs(ten) > _QUICK_TENS:
            continue
        head = tail = 0.0
        for k in range(digits.shape[1] - 1, -1, -1):
            limb = float(digits[row, k])
            shifted = head * 1e18
            tail = fma(tail, 1e18, fma(head, 1e18, -shifted)) + float(digits[row, k] - np.int64(limb))
            head = shifted + limb
            tail += limb - (head - shifted)  # exact: `shifted` is zero or the larger term
        if tail == 0.0 and abs(head) <= 2.0**53 and abs(ten) <= _EXACT_TENS:
            power = powers[_QUICK_TENS + abs(ten), 0]
            nearest = head * power if ten >= 0 else head / power
            rest = fma(head, power, -nearest) if ten >= 0 else fma(-nearest, power, head)
        else:
            power = powers[_QUICK_TENS + ten, 0]
            product = head * power
            tail = fma(head, power, -product) + (tail * power + head * powers[_QUICK_TENS + ten, 1])
            nearest = product + tail
            rest = tail - (nearest - product)
            # Under fifty roundings, each of at most 2⁻¹⁰² of the value, lie between this sum and the truth.
            if abs(rest) <= 2.0**-90 * abs(nearest):
                continue
        low[row] = below(nearest) if rest < 0.0 else nearest
        high[row] = above(nearest) if rest > 0.0 else nearest
