"""Sheared coordinates, in which a box can lie close around a slanted set.

A state is xᵢ = yᵢ + Σ shear[i, j]·yⱼ over j < i. That is one to one whatever the shear, so no inverse is rounded.
"""

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import Floats, routine
from verified_bounds.arithmetic.forms.affine import combine, settle
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.rounding import INF


@routine
def add_sheared(forms: Floats, first: int, shear: Floats, sign: float, symbols: int, flatten: float) -> None:
    """To each row i in turn, add sign·Σ shear[i, j]·(row first + j) over j < i."""
    for i in range(len(shear)):
        low, high, changed = forms[i, LOW], forms[i, HIGH], False
        for j in range(i):
            factor, other = sign * shear[i, j], first + j
            if factor != 0.0:
                least, most = intervals.multiply(forms[other, LOW], forms[other, HIGH], factor, factor)
                low, high = intervals.add(low, high, least, most)
                # The sum is one operation, so its parts are neither cut nor flattened.
                forms[i, LOW], forms[i, HIGH], changed = -INF, INF, True
                combine(forms, i, 1.0, i, factor, other, 0.0, 0.0, symbols)
                settle(forms, i, symbols, INF)
        if changed:
            forms[i, LOW], forms[i, HIGH] = low, high
            settle(forms, i, symbols, flatten)
