"""Run interval instructions over many boxes, a block of lanes at a time."""

import math

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.batches.sweeps import LANES, STATUS, read, sweep, write
from verified_bounds.arithmetic.compiled.jit import Floats, Ints, call_at, inlined, kernel, routine
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.ops import DEFINED, PERHAPS_UNDEFINED, Op
from verified_bounds.arithmetic.rounding import INF

# An instruction is (op, target, a, b, c), where each register is named by its offset. But INPUT and CONST
# read row a of the inputs or constants, and STORE writes register a to row `target` of the results.
STORE = -1


@inlined
def _status(registers: Floats, at: int) -> float:
    return registers[np.uint64(at + STATUS)]


@routine
def _select(registers: Floats, target: int, a: int, b: int, c: int, count: int) -> None:
    for lane in range(count):
        least, most = read(registers, a + lane)
        then, otherwise = read(registers, b + lane), read(registers, c + lane)
        b_status, c_status = _status(registers, b + lane), _status(registers, c + lane)
        ends = min(then[0], otherwise[0]), max(then[1], otherwise[1])
        status = b_status if b_status == c_status else np.float64(PERHAPS_UNDEFINED)
        if least > 0.0:
            ends, status = then, b_status
        elif most < 1.0:
            ends, status = otherwise, c_status
        write(registers, target + lane, ends)
        registers[np.uint64(target + lane + STATUS)] = max(status, _status(registers, a + lane))


@routine
def _within(registers: Floats, target: int, a: int, b: int, c: int, count: int) -> None:
    """Limits that conflict, with each other or with the value, never empty the set."""
    for lane in range(count):
        x, floor, ceiling = read(registers, a + lane), read(registers, b + lane), read(registers, c + lane)
        low, high = max(x[0], min(floor[0], ceiling[0])), min(x[1], max(floor[1], ceiling[1]))
        write(registers, target + lane, (low, high) if low <= high else x)


@routine
def _finish_deferred(
    enclose: int, op: int, registers: Floats, target: int, a: int, b: int, count: int
) -> None:
    scratch = registers[len(registers) - 2 :]
    for lane in range(count):
        if math.isnan(registers[target + lane]):
            x, y = read(registers, a + lane), read(registers, b + lane)
            status = call_at(enclose, (op, x[0], x[1], y[0], y[1], scratch))
            write(registers, target + lane, (scratch[0], scratch[1]))
            registers[target + lane + STATUS] = max(_status(registers, target + lane), np.float64(status))


@routine
def _inherit_status(registers: Floats, target: int, a: int, b: int, c: int, count: int) -> None:
    for lane in range(count):
        status = max(_status(registers, a + lane), _status(registers, b + lane))
        registers[np.uint64(target + lane + STATUS)] = max(status, _status(registers, c + lane))


@routine
def _fill(registers: Floats, target: int, ends: Range, status: float, count: int) -> None:
    for lane in range(count):
        write(registers, target + lane, ends)
        registers[np.uint64(target + lane + STATUS)] = status


@routine
def _load(registers: Floats, target: int, inputs: Floats, row: int, start: int, count: int) -> bool:
    valid = True
    for lane in range(count):
        low, high = inputs[row, 0, np.uint64(start + lane)], inputs[row, 1, np.uint64(start + lane)]
        valid &= (low <= high) & (low < INF) & (high > -INF)
        write(registers, target + lane, (low, high))
        registers[np.uint64(target + lane + STATUS)] = DEFINED
    return valid


@routine
def _store(
    registers: Floats,
    a: int,
    low: Floats,
    high: Floats,
    status: NDArray[np.int8],
    row: int,
    start: int,
    count: int,
) -> None:
    for lane in range(count):
        box = np.uint64(start + lane)
        low[row, box], high[row, box] = read(registers, a + lane)
    for lane in range(count):
        status[row, np.uint64(start + lane)] = np.int8(_status(registers, a + lane))


@kernel
def run_blocks(
    enclose: int,
    code: Ints,
    constants: Floats,
    inputs: Floats,
    registers: Floats,
    low: Floats,
    high: Floats,
    status: NDArray[np.int8],
    first: int,
) -> int:
    """Fill the results' columns from `first` on. Return the row of an input that is no interval, or else −1.

    `inputs` is [row, low or high, box] and `constants` is [row, low or high or status]. The last two entries
    of `registers` are scratch space. No instruction's target is one of its operands.
    """
    for start in range(0, inputs.shape[2], LANES):
        count = min(LANES, inputs.shape[2] - start)
        for at in range(len(code)):
            op, target, a, b, c = code[at, 0], code[at, 1], code[at, 2], code[at, 3], code[at, 4]
            if op == Op.INPUT:
                if not _load(registers, target, inputs, a, start, count):
                    return a
            elif op == Op.CONST:
                _fill(registers, target, (constants[a, 0], constants[a, 1]), constants[a, 2], count)
            elif op == STORE:
                _store(registers, a, low, high, status, target, first + start, count)
            elif op == Op.SELECT:
                _select(registers, target, a, b, c, count)
            else:
                _inherit_status(registers, target, a, b, c, count)
                if op == Op.WITHIN:
                    _within(registers, target, a, b, c, count)
                elif sweep(op, (registers, target, a, b, count)):
                    _finish_deferred(enclose, op, registers, target, a, b, count)
    return -1
