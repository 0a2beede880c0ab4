"""A sub-step by Taylor's theorem, for rates that are smooth all around the path.

While the path is inside a box, its remainder is sᵖ times coefficient p somewhere in that box. If the polynomial
with that remainder stays strictly inside, the path never leaves. proofs/Taylor.v has the argument.
"""

from typing import NamedTuple

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel, routine
from verified_bounds.arithmetic.compiled.parcels import Parcels
from verified_bounds.arithmetic.forms.affine import padded, write_range
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, HIGH, LOW
from verified_bounds.arithmetic.forms.sums import magnitude, radius_of
from verified_bounds.arithmetic.intervals import Range, plus, times
from verified_bounds.arithmetic.rounding import add_down, add_up, mul_down, mul_up
from verified_bounds.step.flows.path import (
    END_REST,
    MOST_ORDER,
    REST,
    ROUGH,
    TOO_LONG,
    Accuracy,
    Path,
    put,
    put_reach,
)
from verified_bounds.step.flows.series import Series, begin_series, extend_series

_UNSEEN = 1e30  # tolerances: the remainder is the first sign that a value moves at all
_FINE = 1 / 16  # in steps. A value that starts from nothing has only late errors, however short the sub-step
_PROMISING = 10.0  # tolerances: after a term this small, the remainder is worth a look
_ENCLOSING_PRICE, _TERM_PRICE = 60, 4  # nanoseconds


class Taylor(NamedTuple):
    series: Series
    boxes: Floats  # as `Path.rows`, over the box and without symbols
    sides: Ints  # [on the forms or on the box, instruction]
    known: Ints  # the coefficients of the forms that are written: 0 at a new point, −1 if there are none


@inlined
def _range_of(rows: Floats, row: int) -> Range:
    radius = add_up(rows[row, -1], rows[row, ERROR])
    return add_down(rows[row, CENTRE], -radius), add_up(rows[row, CENTRE], radius)


@routine
def _swept(path: Path, i: int, order: int, h: float, last: Range) -> Range:
    """The range of Σ cₖ·sᵏ + last·s^order over the sub-step."""
    total = last
    for k in range(order - 1, 0, -1):
        total = plus(_range_of(path.rows, k * path.stride + i), times((0.0, h), total))
    return plus((path.rows[i, LOW], path.rows[i, HIGH]), times((0.0, h), total))


@routine
def _excess(path: Path, last: Floats, order: int, h: float, accuracy: Accuracy) -> float:
    """The term of this order from `last`, as a multiple of what may be lost."""
    rows, worst = path.rows, 0.0
    for i in range(path.moving):
        error, width, size, power = 0.0, radius_of(rows, i), magnitude(rows, i), h
        for row in range(path.stride + i, order * path.stride, path.stride):
            error, width = error + power * rows[row, ERROR], width + power * radius_of(rows, row)
            size, power = size + power * magnitude(rows, row), power * h
        allowed = accuracy.of_error * error + accuracy.of_width * h * width + accuracy.of_size * size
        worst = max(worst, power * magnitude(last, order * path.stride + i) / (allowed + 1e-200))
    return worst


@routine
def _errors_compound(path: Path, order: int, h: float, accuracy: Accuracy) -> bool:
    """Errors do not cancel between coefficients, so a long sub-step inflates those of a wide set."""
    rows, early, late = path.rows, 0.0, 0.0
    for i in range(path.moving):
        width, size, power, first, later = radius_of(rows, i), magnitude(rows, i), 1.0, 0.0, 0.0
        for k in range(1, order):
            row, power = k * path.stride + i, power * h
            width, size = width + power * radius_of(rows, row), size + power * magnitude(rows, row)
            first, later = (
                first + power * rows[row, ERROR] * (k < 3),
                later + power * rows[row, ERROR] * (k >= 3),
            )
        width += 1e-6 * size + 1e-200
        early, late = early + first / width, late + later / width
    return h > _FINE and late > accuracy.compounding * early + 100 * accuracy.of_width * h


@routine
def _extend(taylor: Taylor, path: Path, order: int, symbols: int) -> bool:
    """Have this many coefficients of the forms."""
    series, sides, known = taylor.series, taylor.sides[0], taylor.known
    if known[0] == 0:
        begin_series(series, path.rows, sides, sides, symbols)
        known[0], path.work[0] = 1, path.work[0] + len(series.code) * (_ENCLOSING_PRICE + symbols // 4)
    while 0 < known[0] < order:
        path.work[0] += len(series.code) * (known[0] + 2) * (_TERM_PRICE * (16 + symbols) >> 5)
        is_bounded = extend_series(series, path.rows, sides, known[0], path.inputs, symbols)
        known[0] = known[0] + 1 if is_bounded else -1
    return known[0] > 0


@routine
def _enclose_remainder(taylor: Taylor, path: Path, order: int, h: float) -> bool:
    """Pick a box around the polynomial. Says whether the rates are smooth on it."""
    for i in range(path.inputs):
        low, high = path.rows[i, LOW], path.rows[i, HIGH]
        if i < path.moving:
            width = high - low
            low, high = _swept(path, i, order, h, (0.0, 0.0))
            last = h ** (order - 1) * magnitude(path.rows, (order - 1) * path.stride + i)
            room = padded(
                0.05 * (high - low - width) + 0.01 * width + 0.5 * last + 1e-12 * max(-low, high) + 1e-200
            )
            low, high = low - abs(room), high + abs(room)
        write_range(taylor.boxes, i, low, high, 0)
    begin_series(taylor.series, taylor.boxes, taylor.sides[1], taylor.sides[0], 0)
    path.work[0] += len(taylor.series.code) * (_ENCLOSING_PRICE + order * order * _TERM_PRICE // 2)
    for k in range(1, order + 1):
        if not extend_series(taylor.series, taylor.boxes, taylor.sides[1], k, path.inputs, 0):
            return False
    return True


@routine
def _stays_inside(taylor: Taylor, path: Path, order: int, h: float) -> bool:
    least, most, is_inside = 1.0, 1.0, True
    for _ in range(order):
        least, most = mul_down(least, h), mul_up(most, h)
    for i in range(path.moving):
        last = _range_of(taylor.boxes, order * path.stride + i)
        reach = _swept(path, i, order, h, last)
        is_inside &= taylor.boxes[i, LOW] < reach[0] and reach[1] < taylor.boxes[i, HIGH]
        rate = taylor.series.rates[i]
        put_reach(path, i, h, reach, (taylor.boxes[rate, LOW], taylor.boxes[rate, HIGH]))
        put(path.ranges, REST, i, times((0.0, most), last))
        put(path.ranges, END_REST, i, times((least, most), last))
    return is_inside


PARCELS = Parcels()  # of a `Taylor` and its `Path`
_unpack = PARCELS.unpacker()


@kernel
def taylor_step(parcel: int, h: float, symbols: int, accuracy: Accuracy) -> int:
    taylor, path = _unpack(parcel)
    order = 3
    while (
        _extend(taylor, path, order, symbols)
        and _excess(path, path.rows, order - 1, h, accuracy) > _PROMISING
    ):
        order += 1
        if order == MOST_ORDER or (symbols and _errors_compound(path, order - 1, h, accuracy)):
            return TOO_LONG
    for k in range(order, MOST_ORDER + 1):
        if not (_extend(taylor, path, k, symbols) and _enclose_remainder(taylor, path, k, h)):
            return ROUGH
        if symbols and _errors_compound(path, k, h, accuracy):
            break
        excess = _excess(path, taylor.boxes, k, h, accuracy)
        if excess <= 1.0 and _stays_inside(taylor, path, k, h):
            return k
        if k >= order + 2 and excess < _UNSEEN:
            break
    return TOO_LONG
