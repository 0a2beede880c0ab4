"""Ranges of a step's next states and return over a box, which are exact where a formula is monotone.

Forward differentiation bounds each formula's difference quotients along each variable. By the mean-value theorem,
an end of its range is then within a known loss of its value at any centre. Baumann's centres make the loss least:
where the quotients keep one sign, they are the variable's own ends, and nothing is lost.

The box is larger than the set that a step is given. Where an operation is undefined, it counts as some number.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import (
    Floats,
    Ints,
    address_of,
    call_at,
    inlined,
    kernel,
    routine,
)
from verified_bounds.arithmetic.compiled.switch import switch
from verified_bounds.arithmetic.forms.curves import apply_to
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.intervals import Range, over, plus, times
from verified_bounds.arithmetic.ops import DEFINED, Op
from verified_bounds.arithmetic.primitive import unknown
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.arithmetic.rounding import INF
from verified_bounds.step.interface import SO_FAR_ROW, Workspace
from verified_bounds.step.tape import ARITY, DETAIL, OP, OPERANDS, SCALE, SHIFT, Tape

_slope = switch({op: record.slope for op, record in PRIMITIVES.items()}, unknown)
_abs_slope = PRIMITIVES[Op.ABS].slope

_ALL, _ZERO = (-INF, INF), (0.0, 0.0)
_VALUE_PRICE, _QUOTIENT_PRICE = 20, 8  # nanoseconds


class Ranges(NamedTuple):
    """One thread's memory. The results are the next states, then the return."""

    ends: Floats  # [result, end]
    values: Floats  # [instruction, end]
    quotients: Floats  # [variable, instruction, end]
    needed: NDArray[np.bool_]  # [result, or any in the last row; instruction]
    kernel_at: int  # 0 if the ranges are not wanted


UNUSED = Ranges(np.empty((0, 2)), np.empty((0, 2)), np.empty((0, 0, 2)), np.empty((0, 0), np.bool_), 0)


def ranges_for(tape: Tape, space: Workspace, require_room: Callable[[float], None]) -> Ranges:
    """For a tape whose first result after the next states is the return."""
    results, instructions, variables = tape.states + 1, len(tape.code), tape.inputs - SO_FAR_ROW - 1
    require_room(instructions * (16 * variables + results))
    ranges = Ranges(
        np.empty((results, 2)),
        np.empty((instructions, 2)),
        np.zeros((variables, instructions, 2)),
        np.zeros((results + 1, instructions), np.bool_),
        0,
    )
    ranges.quotients[range(variables), range(variables)] = 1.0
    _mark_needed(tape.code, tape.operands, tape.outputs, ranges.needed)
    if not _address:
        _address.append(address_of(_bound_results, tape, space.frames[0], ranges, space.scratch))
    return ranges._replace(kernel_at=_address[0])


_address: list[int] = []


@inlined
def bound_results(tape: Tape, space: Workspace, ranges: Ranges) -> None:
    """Write `ranges.ends` from the step's inputs. Do so before the step, whose forks narrow them."""
    if ranges.kernel_at:
        space.work[0] += call_at(ranges.kernel_at, (tape, space.frames[0], ranges, space.scratch))


@inlined
def _arity(code: Ints, at: int) -> int:
    """Without a quotient's inverse and the ends of a WITHIN, which hold only where the step's own points are."""
    return 1 if code[at, OP] == Op.WITHIN else 2 if code[at, OP] == Op.DIV else code[at, ARITY]


@kernel
def _mark_needed(code: Ints, operands: Ints, outputs: Ints, needed: NDArray[np.bool_]) -> None:
    for result in range(len(needed) - 1):
        needed[result, outputs[2 + result]] = True
        for at in range(outputs[2 + result], -1, -1):
            if needed[result, at]:
                needed[-1, at] = True
                for i in range(_arity(code, at)):
                    needed[result, operands[code[at, OPERANDS] + i]] = True


@inlined
def _read(table: Floats, at: int) -> Range:
    return table[np.uint64(at), 0], table[np.uint64(at), 1]


@inlined
def _write(table: Floats, at: int, ends: Range) -> None:
    table[np.uint64(at), 0], table[np.uint64(at), 1] = ends


@inlined
def _operands(tape: Tape, at: int, table: Floats, missing: Range) -> tuple[Range, Range, Range]:
    first, arity = tape.code[at, OPERANDS], _arity(tape.code, at)
    a = _read(table, tape.operands[first]) if arity > 0 else missing
    b = _read(table, tape.operands[first + 1]) if arity > 1 else missing
    return a, b, _read(table, tape.operands[first + 2]) if arity > 2 else missing


@inlined
def _negative(a: Range) -> Range:
    return -a[1], -a[0]


@inlined
def _hull(a: Range, b: Range) -> Range:
    return min(a[0], b[0]), max(a[1], b[1])


@inlined
def _jump(quotients: Range) -> Range:
    """The quotients of any function of an operand."""
    return _ZERO if quotients == _ZERO else _ALL


@inlined
def _value(tape: Tape, at: int, values: Floats, scratch: Floats) -> tuple[Range, bool]:
    """An instruction's range, and whether it is a function that has rules and is surely defined."""
    op = tape.code[at, OP]
    a, b, c = _operands(tape, at, values, _read(tape.constants, at))
    if op == Op.CONST or op == Op.WITHIN:
        return a, True
    if op == SHIFT or op == Op.ADD or op == Op.SUB:
        a = _negative(a) if tape.code[at, DETAIL] < 0 else a
        return plus(a, _negative(b) if op == Op.SUB else b), True
    if op == SCALE or op == Op.MUL:
        return times(a, b), True
    if op == Op.SELECT:
        return b if a[0] >= 1.0 else c if a[1] <= 0.0 else _hull(b, c), True
    if op == Op.SLACK:
        return plus(a, (-max(b[1], 0.0), max(b[1], 0.0))), True
    ends, status = apply_to(tape.enclose_at, op, a, b, scratch[:2])
    return ends if status == DEFINED else _ALL, status == DEFINED


@inlined
def _local_slope(op: int, a: Range, y: Range, b: Range) -> Range:
    """In the first operand. Of a minimum or maximum it is that of |a − b|, which shows the side taken."""
    if op == Op.MIN or op == Op.MAX:
        return _abs_slope(intervals.subtract(a[0], a[1], b[0], b[1]))
    if op == Op.LT or op == Op.FLOOR:
        return _ZERO if y[0] == y[1] else _ALL
    slope = _slope(op, (a, y, b))
    return slope if slope[0] <= slope[1] else _ALL


@inlined
def _quotients(tape: Tape, at: int, known: Floats, a: Range, b: Range, y: Range, slope: Range) -> Range:
    """Along one variable, of a defined instruction with the operands a and b and the range y."""
    op = tape.code[at, OP]
    da, db, dc = _operands(tape, at, known, _ZERO)
    if da == _ZERO and db == _ZERO and dc == _ZERO:
        return _ZERO
    if op == SHIFT or op == Op.WITHIN or op == Op.SLACK:
        return plus(_negative(da) if tape.code[at, DETAIL] < 0 else da, _jump(db))
    if op == Op.ADD or op == Op.SUB:
        return plus(da, _negative(db) if op == Op.SUB else db)
    if op == SCALE or op == Op.MUL:
        return plus(times(da, b), times(a, db))
    if op == Op.DIV:
        return over(plus(da, _negative(times(y, db))), b)
    if op == Op.MIN or op == Op.MAX:
        return _hull(da, db) if slope[0] != slope[1] else da if (slope[0] > 0.0) == (op == Op.MAX) else db
    if op == Op.SELECT:
        return db if a[0] >= 1.0 else dc if a[1] <= 0.0 else plus(_hull(db, dc), _jump(da))
    return plus(times(slope, da), times(slope, _jump(db)) if op == Op.LT else _jump(db))


@routine
def _evaluate(tape: Tape, ranges: Ranges, result: int, differentiate: np.bool_, scratch: Floats) -> int:
    """Run the instructions that a result needs, from the inputs' values. Returns their number."""
    count, values = 0, ranges.values
    for at in range(tape.inputs, len(values)):
        if not ranges.needed[result, at]:
            continue
        y, is_known = _value(tape, at, values, scratch)
        _write(values, at, y)
        count += 1
        if differentiate and is_known:
            a, b, _ = _operands(tape, at, values, _read(tape.constants, at))
            slope = _local_slope(tape.code[at, OP], a, y, b)
            for known in ranges.quotients:
                _write(known, at, _quotients(tape, at, known, a, b, y, slope))
        elif differentiate:
            for known in ranges.quotients:
                total = _ZERO
                for i in range(_arity(tape.code, at)):
                    total = _hull(total, _jump(_read(known, tape.operands[tape.code[at, OPERANDS] + i])))
                _write(known, at, total)
    return count


@inlined
def _centre(side: Range, quotients: Range) -> float:
    """Where a variable is fixed to bound a formula from below."""
    (low, high), (least, most) = side, quotients
    share = 0.0 if least >= 0.0 else 1.0 if most <= 0.0 else least / (least - most)
    return min(max((1.0 - share) * low + share * high, low), high)


@kernel
def _bound_results(tape: Tape, inputs: Floats, ranges: Ranges, scratch: Floats) -> int:
    """Returns the nanoseconds of work that it counts for."""
    values, variables, results = ranges.values, len(ranges.quotients), len(ranges.ends)
    for at in range(tape.inputs):
        _write(values, at, (inputs[at, LOW], inputs[at, HIGH]))
    work = _evaluate(tape, ranges, results, np.bool_(True), scratch) * (
        _VALUE_PRICE + variables * _QUOTIENT_PRICE
    )
    for result in range(results):
        root = tape.outputs[2 + result]
        for end in range(2):
            loss = _ZERO
            for at in range(variables):
                side, quotients = (inputs[at, LOW], inputs[at, HIGH]), _read(ranges.quotients[at], root)
                if max(-side[0], side[1], -quotients[0], quotients[1]) < INF:
                    centre = _centre(side, _negative(quotients) if end else quotients)
                    loss = plus(loss, times(quotients, plus(side, (-centre, -centre))))
                    side = (centre, centre)
                _write(values, at, side)
            work += (variables + _evaluate(tape, ranges, result, np.bool_(False), scratch)) * _VALUE_PRICE
            ranges.ends[result, end] = plus(_read(values, root), loss)[end]
    return work
