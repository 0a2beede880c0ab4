"""What either rule leaves of a sub-step of length h: each moving value is Σ cₖ·sᵏ + a rest, for s in [0, h].

Time is in steps. The coefficients are forms, so they keep the dependence on where the step began.
"""

from typing import NamedTuple

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, routine
from verified_bounds.arithmetic.forms.affine import sum_of
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.forms.sums import add_range, add_scaled, begin_sum, end_with_range
from verified_bounds.arithmetic.intervals import Range, plus, times

MOST_ORDER = 14
# Ranges, for each moving value: the rest at any s, the rest at s = h, and the value itself at any s.
REST, END_REST, REACH = range(3)

# How a sub-step went. A positive number is the path's number of coefficients.
TOO_LONG = 0
ROUGH = -1  # Taylor's rule does not apply


class Path(NamedTuple):
    """The inputs are the moving values, then the held ones, then those that vary."""

    rows: Floats  # row k·stride + i is coefficient k of instruction i; the last row is spare
    stride: int
    ranges: Floats  # [REST, END_REST or REACH; moving value; end]
    moving: int
    steady: int  # the inputs that do not vary
    inputs: int
    work: Ints


class Accuracy(NamedTuple):
    """What a sub-step may lose. These are choices: any are sound."""

    of_error: float  # as a share of what linearising the set loses anyway
    of_width: float  # in a whole step, as a share of the set's width
    of_size: float  # as a share of the value
    compounding: float  # the errors of the later coefficients, as a multiple of those of the first two


@inlined
def put(ranges: Floats, kind: int, i: int, ends: tuple[float, float]) -> None:
    ranges[kind, i, LOW], ranges[kind, i, HIGH] = ends


@routine
def put_reach(path: Path, i: int, h: float, reach: Range, rate: Range) -> None:
    """The rate's range keeps a value that can only fall from rising, as a form cannot."""
    low, high = plus((path.rows[i, LOW], path.rows[i, HIGH]), times((0.0, h), rate))
    put(path.ranges, REACH, i, (max(low, reach[0]), min(high, reach[1])))


@routine
def move_to_end(path: Path, order: int, h: float, symbols: int) -> None:
    rows, spare = path.rows, len(path.rows) - 1
    for i in range(path.moving):
        begin_sum(rows, spare, symbols)
        power = 1.0
        for k in range(1, order):
            power *= h
            add_scaled(rows, spare, power, rows, k * path.stride + i, symbols)
        add_range(rows, spare, path.ranges[END_REST, i, LOW], path.ranges[END_REST, i, HIGH])
        end_with_range(rows, spare, symbols)
        sum_of(rows, i, 1.0, i, 1.0, spare, 0.0, symbols)
        rows[i, LOW] = max(rows[i, LOW], path.ranges[REACH, i, LOW])
        rows[i, HIGH] = min(rows[i, HIGH], path.ranges[REACH, i, HIGH])
