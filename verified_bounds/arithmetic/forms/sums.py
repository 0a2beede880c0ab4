"""Long sums of forms and of their products, about their centres. The symbols must fill whole vectors.

While a sum is open, its last column bounds the size of its terms so far. A weight may be 24 roundings off.
"""

from verified_bounds.arithmetic.compiled.jit import Floats, inlined, routine
from verified_bounds.arithmetic.compiled.vectors import LANES, copies, fused, lane_sum, load, size_of, store
from verified_bounds.arithmetic.forms.affine import SPREAD, blocks, padded, padded_sum
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, HIGH, LOW
from verified_bounds.arithmetic.rounding import INF, UNIT, add_down, add_up, fma


@inlined
def whole_vectors(symbols: int) -> int:
    return (symbols + LANES - 1) & -LANES


@inlined
def radius_of(forms: Floats, row: int) -> float:
    return forms[row, SPREAD] + forms[row, ERROR]


@inlined
def magnitude(forms: Floats, row: int) -> float:
    """Two roundings short at most, and 0 only for a form that is exactly 0."""
    return abs(forms[row, CENTRE]) + radius_of(forms, row)


@inlined
def begin_sum(forms: Floats, row: int, symbols: int) -> None:
    forms[row, CENTRE] = forms[row, ERROR] = forms[row, SPREAD] = 0.0
    for column in blocks(symbols):
        store(forms, row, column, 0.0)


@inlined
def _account(forms: Floats, row: int, weight: float, size: float, error: float) -> None:
    forms[row, SPREAD] = total = padded(forms[row, SPREAD] + abs(weight) * size)
    rounding = (32 * UNIT * abs(weight) + 1e-300) * size + 2 * UNIT * total
    forms[row, ERROR] = padded(forms[row, ERROR] + abs(weight) * error + rounding)


@inlined
def add_scaled(forms: Floats, row: int, weight: float, source: Floats, a: int, symbols: int) -> None:
    size = magnitude(source, a)
    if size != 0.0:
        _account(forms, row, weight, size, source[a, ERROR])
        forms[row, CENTRE] = fma(weight, source[a, CENTRE], forms[row, CENTRE])
        for column in blocks(symbols):
            store(forms, row, column, fused(weight, load(source, a, column), load(forms, row, column)))


@inlined
def add_product(forms: Floats, row: int, weight: float, a: int, b: int, symbols: int) -> None:
    """Zero times anything, even a form without a bound, is zero."""
    a_size, b_size = magnitude(forms, a), magnitude(forms, b)
    if a_size != 0.0 and b_size != 0.0:
        p, q = forms[a, CENTRE], forms[b, CENTRE]
        error = (
            radius_of(forms, a) * radius_of(forms, b) + abs(p) * forms[b, ERROR] + abs(q) * forms[a, ERROR]
        )
        _account(forms, row, weight, a_size * b_size, error)
        forms[row, CENTRE] = fma(weight * p, q, forms[row, CENTRE])
        for column in blocks(symbols):
            partial = fused(weight * q, load(forms, a, column), load(forms, row, column))
            store(forms, row, column, fused(weight * p, load(forms, b, column), partial))


@inlined
def add_range(forms: Floats, row: int, low: float, high: float) -> None:
    centre = 0.5 * low + 0.5 * high
    _account(forms, row, 1.0, max(-low, high), max(high - centre, centre - low))
    forms[row, CENTRE] += centre


@inlined
def end_sum(forms: Floats, row: int, symbols: int) -> None:
    """Leaves the range unwritten. A sum that overflowed gets an infinite error."""
    sizes = copies(0.0)
    for column in blocks(symbols):
        sizes = sizes + size_of(load(forms, row, column))
    forms[row, SPREAD] = padded_sum(lane_sum(sizes), symbols)
    if not magnitude(forms, row) < INF:
        begin_sum(forms, row, symbols)
        forms[row, ERROR] = INF


@routine
def end_with_range(forms: Floats, row: int, symbols: int) -> None:
    end_sum(forms, row, symbols)
    radius = add_up(forms[row, SPREAD], forms[row, ERROR])
    forms[row, LOW], forms[row, HIGH] = (
        add_down(forms[row, CENTRE], -radius),
        add_up(forms[row, CENTRE], radius),
    )
