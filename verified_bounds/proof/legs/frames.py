"""Slanted coordinates, in which a box can lie close around a slanted set.

The states are x = (I + L)(I + U)·y, where L is the part of a `shear` below its diagonal and U the part above.
That is one to one whatever the shear, and is undone by substitution, so no inverse is rounded.
"""

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import Floats, routine
from verified_bounds.arithmetic.forms.affine import combine, settle
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.rounding import INF


@routine
def _add_rows(
    forms: Floats, row: int, factors: Floats, sign: float, begin: int, end: int, symbols: int, flatten: float
) -> None:
    """Add sign·factors[j] times each row j from `begin` up to `end`."""
    low, high, changed = forms[row, LOW], forms[row, HIGH], False
    for j in range(begin, end):
        if factors[j] != 0.0:
            factor = sign * factors[j]
            least, most = intervals.multiply(forms[j, LOW], forms[j, HIGH], factor, factor)
            low, high = intervals.add(low, high, least, most)
            # The sum is one operation, so its parts are neither cut nor flattened.
            forms[row, LOW], forms[row, HIGH], changed = -INF, INF, True
            combine(forms, row, 1.0, row, factor, j, 0.0, 0.0, symbols)
            settle(forms, row, symbols, INF)
    if changed:
        forms[row, LOW], forms[row, HIGH] = low, high
        settle(forms, row, symbols, flatten)


@routine
def to_states(forms: Floats, shear: Floats, symbols: int, flatten: float) -> None:
    """Turn the first rows from y into x. Each sum reads only rows that its pass has not yet changed."""
    states = len(shear)
    for i in range(states):
        _add_rows(forms, i, shear[i], 1.0, i + 1, states, symbols, flatten)
    for i in range(states - 1, -1, -1):
        _add_rows(forms, i, shear[i], 1.0, 0, i, symbols, flatten)


@routine
def to_frame(forms: Floats, shear: Floats, symbols: int, flatten: float) -> None:
    """Turn the first rows from x into y, by undoing the sums of `to_states` from the last to the first."""
    states = len(shear)
    for i in range(states):
        _add_rows(forms, i, shear[i], -1.0, 0, i, symbols, flatten)
    for i in range(states - 1, -1, -1):
        _add_rows(forms, i, shear[i], -1.0, i + 1, states, symbols, flatten)
