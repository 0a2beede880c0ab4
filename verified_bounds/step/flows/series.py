"""The Taylor coefficients in time of every instruction of the rates, as forms.

Coefficient 0 is the instruction's own enclosure. A later one with no bound says that it may not be smooth there.
"""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, routine
from verified_bounds.arithmetic.forms.affine import (
    centre_and_radius,
    copy_row,
    extreme,
    settle,
    subtract,
    write_range,
)
from verified_bounds.arithmetic.forms.layout import ERROR, HIGH, LOW
from verified_bounds.arithmetic.forms.sums import (
    add_product,
    add_range,
    add_scaled,
    begin_sum,
    end_sum,
    magnitude,
)
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.arithmetic.ops import DEFINED, Op
from verified_bounds.arithmetic.rounding import INF
from verified_bounds.step.operations import compute
from verified_bounds.step.tape import SCALE, SHIFT

# Columns of `Series.code`. An operand that is missing repeats the first.
AT, OP, A, B, C, SIGN, MOVES, DERIVATIVE = range(8)

# What is known of an instruction throughout a region. A kink or an `if` may also stay on its side 1 or 2.
_SMOOTH, _ROUGH, _UNDEFINED = 0, -1, -2


class Series(NamedTuple):
    code: Ints  # the instructions that the rates and their derivatives need, in order
    constants: Floats  # by instruction
    rates: Ints
    enclose_at: int
    flatten: float
    scratch: Floats


@inlined
def _side(low: float, high: float) -> int:
    return 1 if low >= 0.0 else 2 if high <= 0.0 else _ROUGH


@inlined
def _enclose(series: Series, rows: Floats, sides: Ints, line: int, symbols: int) -> int:
    code = series.code
    at, op, a, b, c = code[line, AT], code[line, OP], code[line, A], code[line, B], code[line, C]
    constant, side = (series.constants[at, 0], series.constants[at, 1]), _SMOOTH
    if op == Op.CONST:
        write_range(rows, at, constant[0], constant[1], symbols)
        return _SMOOTH
    if op == Op.UNDEFINED or op == Op.NETWORK or sides[a] == _UNDEFINED:
        return _UNDEFINED
    if op == Op.SELECT:
        side = 1 if rows[a, LOW] > 0.0 else 2 if rows[a, HIGH] < 1.0 else _ROUGH
        if side == _ROUGH or sides[b if side == 1 else c] == _UNDEFINED:
            return _UNDEFINED
        copy_row(rows, at, rows, b if side == 1 else c, symbols)
        return side
    if sides[b] == _UNDEFINED or sides[c] == _UNDEFINED:
        return _UNDEFINED
    if op == Op.LT or op == Op.FLOOR:
        low, high = np.floor(rows[a, LOW]), np.floor(rows[a, HIGH])
        if op == Op.LT:
            subtract(rows, at, a, b, symbols, series.flatten)
            low, high = 1.0 * (rows[at, HIGH] < 0.0), 1.0 * (rows[at, LOW] < 0.0)
        write_range(rows, at, low, high, symbols)
        return _SMOOTH if low == high else _ROUGH
    if op == Op.MIN or op == Op.MAX:
        subtract(rows, at, a, b, symbols, series.flatten)
        side = (
            _side(rows[at, LOW], rows[at, HIGH]) if op == Op.MAX else _side(-rows[at, HIGH], -rows[at, LOW])
        )
        extreme(rows, at, a, b, 1.0 if op == Op.MAX else -1.0, 1.0, symbols)
    else:
        side = _side(rows[a, LOW], rows[a, HIGH]) if op == Op.ABS else _SMOOTH
        rule = (op, code[line, SIGN], constant, series.enclose_at, series.flatten)
        if compute(rule, rows, at, a, b, c, symbols, AS_RUN, series.scratch) != DEFINED:
            return _UNDEFINED
    return side if settle(rows, at, symbols, series.flatten) else _UNDEFINED


@routine
def begin_series(series: Series, rows: Floats, sides: Ints, others: Ints, symbols: int) -> None:
    """Write coefficient 0 from the inputs' rows. A side counts only if `others` has the same one."""
    for line in range(len(series.code)):
        at = series.code[line, AT]
        sides[at] = _enclose(series, rows, sides, line, symbols)
        if sides[at] == _UNDEFINED:
            write_range(rows, at, -INF, INF, symbols)
        elif sides[at] != others[at]:
            sides[at] = _ROUGH


@inlined
def _raise(series: Series, rows: Floats, side: int, line: int, k: int, stride: int, symbols: int) -> None:
    code, level = series.code, k * stride
    op, row, a, b = code[line, OP], level + code[line, AT], code[line, A], code[line, B]
    if op == Op.MUL or op == Op.DIV:
        b = b if op == Op.MUL else code[line, C]
        for j in range(k + 1):
            add_product(rows, row, 1.0, j * stride + a, (k - j) * stride + b, symbols)
    elif op == SCALE:
        factor, doubt = centre_and_radius(
            series.constants[code[line, AT], 0], series.constants[code[line, AT], 1]
        )
        add_scaled(rows, row, factor, rows, level + a, symbols)
        if doubt * magnitude(rows, level + a) != 0.0:
            doubt *= magnitude(rows, level + a)
            add_range(rows, row, -doubt, doubt)
    elif op == Op.ADD or op == Op.SUB:
        add_scaled(rows, row, 1.0, rows, level + a, symbols)
        add_scaled(rows, row, 1.0 if op == Op.ADD else -1.0, rows, level + b, symbols)
    elif op == SHIFT or op == Op.WITHIN or op == Op.ABS:
        add_scaled(rows, row, -1.0 if code[line, SIGN] < 0 or side == 2 else 1.0, rows, level + a, symbols)
    elif op == Op.MIN or op == Op.MAX:
        add_scaled(rows, row, 1.0, rows, level + (a if side == 1 else b), symbols)
    elif op == Op.SELECT:
        add_scaled(rows, row, 1.0, rows, level + (b if side == 1 else code[line, C]), symbols)
    elif code[line, DERIVATIVE] >= 0:
        for j in range(1, k + 1):
            add_product(rows, row, j / k, j * stride + a, (k - j) * stride + code[line, DERIVATIVE], symbols)
    elif op != Op.LT and op != Op.FLOOR:
        rows[row, ERROR] = INF


@routine
def extend_series(series: Series, rows: Floats, sides: Ints, k: int, inputs: int, symbols: int) -> bool:
    """Write coefficient k − 1 of the instructions, and k of the inputs. Say whether those have bounds."""
    stride, is_bounded = len(sides), True
    for line in range(len(series.code) if k > 1 else 0):
        at = series.code[line, AT]
        begin_sum(rows, (k - 1) * stride + at, symbols if series.code[line, MOVES] else 0)
        if series.code[line, MOVES]:
            if sides[at] < 0:
                rows[(k - 1) * stride + at, ERROR] = INF
            else:
                _raise(series, rows, sides[at], line, k - 1, stride, symbols)
            end_sum(rows, (k - 1) * stride + at, symbols)
    for i in range(inputs):
        begin_sum(rows, k * stride + i, symbols)
        if i < len(series.rates):
            add_scaled(rows, k * stride + i, 1.0 / k, rows, (k - 1) * stride + series.rates[i], symbols)
            end_sum(rows, k * stride + i, symbols)
            is_bounded &= rows[k * stride + i, ERROR] < INF
    return is_bounded
