"""Affine forms of a comparison and of an `if` that the region does not decide, so that no fork is needed."""

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import Floats, routine
from verified_bounds.arithmetic.forms.affine import combine, kink_weights, multiply, settle, subtract, sum_of
from verified_bounds.arithmetic.forms.layout import FIRST, HIGH, LOW
from verified_bounds.arithmetic.rounding import INF, add_down, add_up, mul_down, mul_up

SPARE_ROWS = 3  # that `bridge` needs after its own


@routine
def relay(forms: Floats, row: int, steepest: float, symbols: int) -> None:
    """Turn the row of d into that of d < 0: a gain, plus a bounded disturbance.

    Up to a slope of 1/|d|, the disturbance is no wider than the comparison itself.
    """
    low, high = forms[row, LOW], forms[row, HIGH]
    slope = min(steepest, 1.0 / max(-low, high))
    least, most = min(0.0, add_down(1.0, mul_down(slope, low))), max(1.0, mul_up(slope, high))
    combine(forms, row, -slope, row, 0.0, row, least, most, symbols)
    forms[row, LOW], forms[row, HIGH] = 0.0, 1.0


@routine
def _projection(forms: Floats, row: int, onto: int, symbols: int) -> float:
    along, length = 0.0, 0.0
    for column in range(FIRST, FIRST + symbols):
        along += forms[row, column] * forms[onto, column]
        length += forms[onto, column] * forms[onto, column]
    return along / length if abs(along / length) < INF else 0.0


@routine
def bridge(
    forms: Floats, row: int, choice: tuple[int, int, int], sides: tuple[int, int], tilt: float, symbols: int
) -> None:
    """`u if c else v`, where c is 1 if d = a − b is positive and 0 if it is negative.

    For any s it is v + s·max(d, 0) + c·jump, where jump = u − v − s·d. If the `if` is continuous, the right s
    leaves no jump. Where a is b, s is 0, and c may be any condition.
    """
    (c, u, v), (a, b), d, jump, term = choice, sides, row + 1, row + 2, row + 3
    subtract(forms, d, a, b, symbols, INF)
    subtract(forms, jump, u, v, symbols, INF)
    s = _projection(forms, jump, d, symbols)
    sum_of(forms, jump, 1.0, jump, -s, d, 0.0, symbols)
    d_low, d_high = min(forms[d, LOW], 0.0), max(forms[d, HIGH], 0.0)
    least, most = min(forms[jump, LOW], 0.0), max(forms[jump, HIGH], 0.0)

    share, _, gap = kink_weights(d_low, d_high, tilt)
    combine(forms, d, share, d, 0.0, d, 0.0, gap, symbols)
    forms[d, LOW], forms[d, HIGH] = 0.0, d_high
    settle(forms, d, symbols, INF)
    multiply(forms, term, c, jump, symbols)
    forms[term, LOW], forms[term, HIGH] = least, most
    settle(forms, term, symbols, INF)
    sum_of(forms, term, 1.0, term, s, d, 0.0, symbols)
    sum_of(forms, row, 1.0, v, 1.0, term, 0.0, symbols)

    # Seen from the other side, it is u + s·max(−d, 0) − (1 − c)·jump.
    low, high = intervals.multiply(s, s, 0.0, -d_low)
    low, high = add_down(forms[u, LOW], add_down(low, -most)), add_up(forms[u, HIGH], add_up(high, -least))
    forms[row, LOW] = max(forms[row, LOW], low, min(forms[u, LOW], forms[v, LOW]))
    forms[row, HIGH] = min(forms[row, HIGH], high, max(forms[u, HIGH], forms[v, HIGH]))
