"""Affine forms: sums, products, kinks and conditions. See layout.py for what a row says.

A rule is given the result's interval already written, adds the form, and leaves the two to be reconciled by
`settle`. The last column of a settled row bounds the sum of its coefficients' sizes: its *spread*.
"""

import numpy as np

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import Floats, inlined, routine
from verified_bounds.arithmetic.compiled.vectors import LANES, copies, fused, lane_sum, load, size_of, store
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.rounding import INF, UNIT, add_down, add_up, fma, mul_down, mul_up

SPREAD = -1
_UNDERFLOW = 1e-300  # more than a million underflows can lose


@inlined
def padded(size: float) -> float:
    """An upper bound on a sum of non-negative products that was computed with at most 14 roundings."""
    return fma(size, 1.0 + 16 * UNIT, _UNDERFLOW)


@inlined
def padded_sum(size: float, terms: int) -> float:
    """An upper bound on a computed sum of non-negative doubles. Zero stays zero."""
    return size * (1.0 + 2 * UNIT * (terms + 4))


@inlined
def centre_and_radius(low: float, high: float) -> tuple[float, float]:
    if not -INF < low <= high < INF:
        return 0.0, INF
    if low == high:
        return low, 0.0
    centre = 0.5 * low + 0.5 * high
    return centre, max(add_up(high, -centre), add_up(centre, -low))


@inlined
def blocks(symbols: int) -> range:
    """The columns at which a whole vector of coefficients starts."""
    return range(FIRST, FIRST + (symbols & -LANES), LANES)


@inlined
def tail(symbols: int) -> range:
    """The columns left over. Their number is plainly small, so the compiler leaves their loops simple."""
    return range(
        np.uint64(FIRST + (symbols & -LANES)),
        np.uint64(FIRST + (symbols & -LANES)) + np.uint64(symbols & (LANES - 1)),
    )


@inlined
def flatten(forms: Floats, row: int, symbols: int) -> None:
    """Give a row the form that says no more than its interval."""
    forms[row, CENTRE], forms[row, ERROR] = centre_and_radius(forms[row, LOW], forms[row, HIGH])
    for column in blocks(symbols):
        store(forms, row, column, 0.0)
    for column in tail(symbols):
        forms[row, column] = 0.0
    forms[row, SPREAD] = 0.0


@routine
def write_range(forms: Floats, row: int, low: float, high: float, symbols: int) -> None:
    forms[row, LOW], forms[row, HIGH] = low, high
    flatten(forms, row, symbols)


@inlined
def clamp(forms: Floats, row: int, low: float, high: float) -> None:
    """Cut a row's range by another. Where the two do not meet there is no value, and any range will do."""
    for end in (LOW, HIGH):
        forms[row, end] = min(max(forms[row, end], low), high)


@inlined
def name_error(forms: Floats, row: int, symbol: int) -> None:
    """Move a row's error to an unused symbol, so that it cancels where the row is used twice."""
    error = forms[row, ERROR]
    if error < INF:
        forms[row, FIRST + symbol], forms[row, ERROR] = error, 0.0
        forms[row, SPREAD] = add_up(forms[row, SPREAD], error)


@inlined
def copy_row(target: Floats, to: int, source: Floats, row: int, symbols: int) -> None:
    for column in range(FIRST):
        target[to, column] = source[row, column]
    for column in blocks(symbols):
        store(target, to, column, load(source, row, column))
    for column in tail(symbols):
        target[to, column] = source[row, column]
    target[to, SPREAD] = source[row, SPREAD]


@routine
def settle(forms: Floats, row: int, symbols: int, useless: float) -> bool:
    """Tighten the interval by the form. False if nothing satisfies both.

    A form whose error spans more than `useless` times its interval is flattened.
    """
    spread, sizes = 0.0, copies(0.0)
    for column in blocks(symbols):
        sizes = sizes + size_of(load(forms, row, column))
    for column in tail(symbols):
        spread += abs(forms[row, column])
    spread = padded_sum(spread + lane_sum(sizes) if symbols >= LANES else spread, symbols)
    centre, radius = forms[row, CENTRE], padded(spread + forms[row, ERROR])
    if not radius + abs(centre) < INF:
        write_range(forms, row, forms[row, LOW], forms[row, HIGH], symbols)
        return True
    forms[row, SPREAD] = spread
    forms[row, LOW] = max(forms[row, LOW], add_down(centre, -radius))
    forms[row, HIGH] = min(forms[row, HIGH], add_up(centre, radius))
    if 2.0 * forms[row, ERROR] > useless * (forms[row, HIGH] - forms[row, LOW]):
        write_range(forms, row, forms[row, LOW], forms[row, HIGH], symbols)
    return forms[row, LOW] <= forms[row, HIGH]


@inlined
def combine(
    forms: Floats, row: int, p: float, a: int, q: float, b: int, low: float, high: float, symbols: int
) -> None:
    """The form of p·a + q·b + (something in [low, high])."""
    shift, slack = _about_middle(low, high)
    _combine_about(forms, row, p, a, q, b, shift, slack, symbols)


@inlined
def _about_middle(low: float, high: float) -> tuple[float, float]:
    """A centre, and a radius that is one rounding short at most. Neither is finite if the range is not."""
    centre = 0.5 * low + 0.5 * high
    return centre, max(high - centre, centre - low)


@routine
def _combine_about(
    forms: Floats, row: int, p: float, a: int, q: float, b: int, shift: float, slack: float, symbols: int
) -> None:
    """p·a + q·b + shift ± slack. The shift may be off by one rounding, and the slack short by four."""
    size = abs(p) * (abs(forms[a, CENTRE]) + forms[a, SPREAD]) + abs(shift)
    size += abs(q) * (abs(forms[b, CENTRE]) + forms[b, SPREAD])
    carried = abs(p) * forms[a, ERROR] + abs(q) * forms[b, ERROR]
    forms[row, ERROR] = padded(carried + slack + 4 * UNIT * size)
    forms[row, CENTRE] = fma(p, forms[a, CENTRE], fma(q, forms[b, CENTRE], shift))
    for column in blocks(symbols):
        store(forms, row, column, fused(p, load(forms, a, column), q * load(forms, b, column)))
    for column in tail(symbols):
        forms[row, column] = fma(p, forms[a, column], q * forms[b, column])


@routine
def multiply(forms: Floats, row: int, a: int, b: int, symbols: int) -> None:
    """ab = qa + pb − pq + (a − p)(b − q), about the midpoints p and q."""
    p, a_radius = _about_middle(forms[a, LOW], forms[a, HIGH])
    q, b_radius = _about_middle(forms[b, LOW], forms[b, HIGH])
    _combine_about(forms, row, q, a, p, b, -p * q, a_radius * b_radius, symbols)


@inlined
def scale(forms: Floats, row: int, a: int, low: float, high: float, symbols: int) -> None:
    """The interval and the form of a times a constant in [low, high]."""
    a_low, a_high = forms[a, LOW], forms[a, HIGH]
    if low >= 0.0:
        forms[row, LOW] = mul_down(a_low, low if a_low >= 0.0 else high)
        forms[row, HIGH] = mul_up(a_high, high if a_high >= 0.0 else low)
    else:
        forms[row, LOW], forms[row, HIGH] = intervals.multiply(a_low, a_high, low, high)
    factor, doubt = _about_middle(low, high)
    _combine_about(forms, row, factor, a, 0.0, a, 0.0, doubt * max(-a_low, a_high), symbols)


@routine
def subtract(forms: Floats, row: int, a: int, b: int, symbols: int, useless: float) -> bool:
    """A complete, settled row for a − b."""
    forms[row, LOW] = add_down(forms[a, LOW], -forms[b, HIGH])
    forms[row, HIGH] = add_up(forms[a, HIGH], -forms[b, LOW])
    combine(forms, row, 1.0, a, -1.0, b, 0.0, 0.0, symbols)
    return settle(forms, row, symbols, useless)


@routine
def sum_of(forms: Floats, row: int, p: float, a: int, q: float, b: int, shift: float, symbols: int) -> None:
    """A complete, settled row for p·a + q·b + shift, for finite numbers. It keeps its form, and may be a or b."""
    a_low, a_high = intervals.multiply(p, p, forms[a, LOW], forms[a, HIGH])
    b_low, b_high = intervals.multiply(q, q, forms[b, LOW], forms[b, HIGH])
    forms[row, LOW] = add_down(add_down(a_low, b_low), shift)
    forms[row, HIGH] = add_up(add_up(a_high, b_high), shift)
    combine(forms, row, p, a, q, b, shift, shift, symbols)
    settle(forms, row, symbols, INF)


@inlined
def kink_weights(low: float, high: float, tilt: float) -> tuple[float, float, float]:
    """For d in [low, high] ∋ 0: weights s + t = 1, exactly, and a gap with 0 ≤ max(d, 0) − s·d ≤ gap.

    A `tilt` of 1 gives the chord.
    """
    share = tilt * high / (tilt * high - low)
    t = 1.0 - share if 0.0 <= share <= 1.0 else 0.5
    s = 1.0 - t
    return s, 1.0 - s, max(mul_up(1.0 - s, high), mul_up(-s, low))


@routine
def absolute(forms: Floats, row: int, a: int, tilt: float, symbols: int) -> None:
    low, high = forms[a, LOW], forms[a, HIGH]
    forms[row, LOW], forms[row, HIGH] = max(low, -high, 0.0), max(-low, high)
    if low >= 0.0 or high <= 0.0:
        combine(forms, row, 1.0 if low >= 0.0 else -1.0, a, 0.0, a, 0.0, 0.0, symbols)
    else:
        s, t, gap = kink_weights(low, high, tilt)
        combine(forms, row, s - t, a, 0.0, a, 0.0, 2.0 * gap, symbols)


@routine
def extreme(forms: Floats, row: int, a: int, b: int, sign: float, tilt: float, symbols: int) -> None:
    """max(a, b) for sign 1, min(a, b) for sign −1. The row must hold the range of a − b."""
    low, high = forms[row, LOW], forms[row, HIGH]
    if sign < 0.0:
        low, high = -high, -low
    if low >= 0.0 or high <= 0.0:
        copy_row(forms, row, forms, a if low >= 0.0 else b, symbols)
    else:
        s, t, gap = kink_weights(low, high, tilt)
        combine(forms, row, s, a, t, b, min(0.0, sign * gap), max(0.0, sign * gap), symbols)
    for end in (LOW, HIGH):
        forms[row, end] = sign * max(sign * forms[a, end], sign * forms[b, end])


@routine
def _rescale(forms: Floats, rows: int, symbol: int, low: float, high: float) -> None:
    """Substitute ε = m + r·ε′ in each row, so that the symbol's part [low, high] becomes all of [−1, 1]."""
    middle, radius = centre_and_radius(low, high)
    for row in range(rows):
        coefficient = forms[row, FIRST + symbol]
        if coefficient != 0.0:
            forms[row, CENTRE] = fma(coefficient, middle, forms[row, CENTRE])
            forms[row, FIRST + symbol] = coefficient * radius
            forms[row, ERROR] = padded(
                forms[row, ERROR] + 2 * UNIT * (abs(forms[row, CENTRE]) + abs(coefficient))
            )


@routine
def narrow_symbols(
    forms: Floats, rows: int, condition: int, limit: float, symbols: int, useless: float
) -> bool:
    """Restrict the first `rows` rows to the symbol values at which a later row, `condition`, can be ≤ limit.

    False if there are none.
    """
    lowest = add_down(forms[condition, CENTRE], -padded(forms[condition, SPREAD] + forms[condition, ERROR]))
    room = padded(add_up(limit, -lowest))
    if not room >= 0.0:
        return limit >= lowest
    narrowed = False
    for symbol in range(symbols):
        coefficient = forms[condition, FIRST + symbol]
        if room < 2.0 * abs(coefficient):
            reach = add_up(-1.0, padded(room / abs(coefficient)))
            low, high = (-1.0, reach) if coefficient > 0.0 else (-reach, 1.0)
            _rescale(forms, rows, symbol, low, high)
            narrowed = True
    feasible = True
    for row in range(rows if narrowed else 0):
        feasible &= settle(forms, row, symbols, useless)
    return feasible
