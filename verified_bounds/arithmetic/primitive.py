"""The record in which a primitive states its local facts. A rule that it leaves out says nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from verified_bounds.arithmetic.compiled.jit import inlined, named_after, routine
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.ops import Op

UNKNOWN = (math.nan, math.nan)  # what a compiled rule gives where it has no answer
ONE, TWO = Fraction(1), Fraction(2)
FOLDED_BITS = 4096  # longer results stay as formulas, so that 9**9**9 costs nothing to read


class Domain(NamedTuple):
    """`test` says whether the operands' ranges lie wholly inside, and if not, whether they may reach inside.

    It is also run uncompiled, on ends of any precision, so it may only compare them.
    """

    test: Any
    outside: str = ""  # for messages


@inlined
def _everywhere() -> tuple[bool, bool]:
    return True, True


@inlined
def _perhaps() -> tuple[bool, bool]:
    return False, True


@inlined
def unknown() -> Range:
    return UNKNOWN


EVERYWHERE, UNKNOWN_DOMAIN = Domain(_everywhere), Domain(_perhaps)


@dataclass(frozen=True)
class Primitive:
    """`op.name` is its stored name. A compiled rule may leave off the trailing arguments that it does not read."""

    op: Op
    parameters: tuple[str, ...] = ("x",)
    in_formulas: bool = True  # whether they call it, by its stored name in lower case
    ufuncs: tuple[str, ...] = ()  # its names in NumPy or `scipy.special`
    whole: Literal["never", "if its operands are", "always"] = "never"
    domain: Domain = UNKNOWN_DOMAIN

    # Compiled: (a_low, a_high, b_low, b_high) → the range over those points that are in the domain.
    range: Callable[..., Range] = unknown
    # The same numbers inside the domain, in a form that vectorises. `range` takes over where it has no answer.
    lanes: Callable[..., Range] | None = None
    # Compiled: the ranges (a, f(a, b), b), inside the domain → one that holds the difference quotients in a.
    slope: Callable[..., Range] = unknown
    # Likewise → the range of the second derivative in a.
    curvature: Callable[..., Range] = unknown

    # Of (emit, y, a, b): its derivative in a, built by emit(op, *operands). A Fraction stands for a constant.
    derivative: Callable[..., int] | None = None

    # Of Fractions: the value if it is defined and known to be rational, or else None.
    rational: Callable[..., Fraction | int | None] = lambda *_: None
    # Of Fractions: a floor under that value's length, where working it out could take long.
    least_bits: Callable[..., Fraction | int] = lambda *_: 0
    # Of Arb's balls inside the domain: a ball or a whole number, or None if they are too wide to tell.
    ball: Callable[..., Any] = lambda *_: None
    # Of NumPy's arrays, rounded anyhow.
    floats: Callable[..., Any] = lambda *_: math.nan

    def fold(self, *operands: Fraction, most_bits: int = FOLDED_BITS) -> Fraction | None:
        """The exact result, or None if it is undefined, too long, or not known to be rational."""
        if self.least_bits(*operands) > most_bits or (result := self.rational(*operands)) is None:
            return None
        result = result if type(result) is Fraction else Fraction(result)
        return result if bits(result) <= most_bits else None


def bits(value: Fraction) -> int:
    top, bottom = value.as_integer_ratio()
    return max(top.bit_length(), bottom.bit_length())


def only_at(point: int, value: Fraction | int) -> Callable[[Fraction], Fraction | int | None]:
    """The `rational` rule of a function with one known value."""
    return lambda x: value if x == point else None


def rising(at: Callable[[float], Range]) -> Callable[..., Range]:
    """The `range` rule of a rising function, from its enclosure at a point."""

    def over(low: float, high: float) -> Range:
        start = at(low)
        return start if low == high else (start[0], at(high)[1])

    return routine(named_after(at, over))


def rising_lanes(at: Callable[[float], Range]) -> Callable[..., Range]:
    """Its `lanes` rule, if `at` is inlined."""

    def over_lanes(low: float, high: float) -> Range:
        return at(low)[0], at(high)[1]

    return inlined(named_after(at, over_lanes))
