"""The range and the form of an instruction that neither forks nor calls."""

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import Floats, inlined
from verified_bounds.arithmetic.forms.affine import absolute, combine, copy_row, multiply, scale
from verified_bounds.arithmetic.forms.curves import follow_angle, follow_curve
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.arithmetic.ops import DEFINED, Op
from verified_bounds.arithmetic.rounding import add_down, add_up
from verified_bounds.step.tape import SCALE, SHIFT

# An instruction's op, detail and constant, then its tape's `enclose_at` and `flatten`.
Rule = tuple[int, int, intervals.Range, int, float]


@inlined
def compute(
    rule: Rule, forms: Floats, row: int, a: int, b: int, c: int, symbols: int, mode: int, scratch: Floats
) -> int:
    """Write the row of an arithmetic instruction, and say whether it is defined."""
    op, detail, (low, high), enclose, flatten = rule
    a_low, a_high, b_low, b_high = forms[a, LOW], forms[a, HIGH], forms[b, LOW], forms[b, HIGH]
    if op == SCALE:
        scale(forms, row, a, low, high, symbols)
    elif op == SHIFT:
        sign = float(detail)
        a_low, a_high = (a_low, a_high) if sign > 0.0 else (-a_high, -a_low)
        forms[row, LOW], forms[row, HIGH] = intervals.add(a_low, a_high, low, high)
        combine(forms, row, sign, a, 0.0, a, low, high, symbols)
    elif op == Op.ADD or op == Op.SUB:
        sign = 1.0
        if op == Op.SUB:
            sign, b_low, b_high = -1.0, -b_high, -b_low
        forms[row, LOW], forms[row, HIGH] = intervals.add(a_low, a_high, b_low, b_high)
        combine(forms, row, 1.0, a, sign, b, 0.0, 0.0, symbols)
    elif op == Op.MUL:
        forms[row, LOW], forms[row, HIGH] = intervals.multiply(a_low, a_high, b_low, b_high)
        multiply(forms, row, a, b, symbols)
    elif op == Op.DIV:
        forms[row, LOW], forms[row, HIGH] = intervals.divide(a_low, a_high, b_low, b_high)
        multiply(forms, row, a, c, symbols)
    elif op == Op.ABS:
        absolute(forms, row, a, low or 1.0, symbols)
    elif op == Op.WITHIN:
        # Between its ends in either order: sources that conflict must not empty the set.
        copy_row(forms, row, forms, a, symbols)
        forms[row, LOW] = max(a_low, min(b_low, forms[c, LOW]))
        forms[row, HIGH] = min(a_high, max(b_high, forms[c, HIGH]))
    elif op == Op.SLACK:
        slack = max(b_high, 0.0) if mode == AS_RUN else 0.0
        forms[row, LOW], forms[row, HIGH] = add_down(a_low, -slack), add_up(a_high, slack)
        combine(forms, row, 1.0, a, 0.0, a, -slack, slack, symbols)
    elif op == Op.ATAN2:
        return follow_angle(enclose, forms, row, a, b, symbols, flatten, scratch)
    else:
        power = (low, high) if op == Op.POWI else (b_low, b_high)
        return follow_curve(enclose, op, forms, row, a, power, symbols, flatten, scratch)
    return DEFINED
