"""Interval operations on all the lanes of a register at once.

A register is three runs of doubles: each lane's low end, high end and status (DEFINED and so on). A primitive
with a `lanes` rule has a loop that vectorises. It marks the lanes that it cannot serve with NaN, and those go
through `enclose` one by one, as do all lanes of the other primitives. Both ways give the same numbers.
"""

from collections.abc import Callable

import numpy as np

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import Floats, inlined, named_after, routine
from verified_bounds.arithmetic.compiled.switch import call_with, switch
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import EVERYWHERE, UNKNOWN, Domain, unknown
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.arithmetic.rounding import mul_down, mul_up

LANES = 256
_HIGH = LANES + 8  # the padding keeps registers from competing for the same cache sets
STATUS = 2 * _HIGH
REGISTER = 3 * _HIGH

# Operations besides those of Op.
SQUARE = -2
SCALE = -3  # a product whose second factor does not change sign


@inlined
def read(registers: Floats, at: int) -> Range:
    return registers[np.uint64(at)], registers[np.uint64(at + _HIGH)]


@inlined
def write(registers: Floats, at: int, ends: Range) -> None:
    registers[np.uint64(at)], registers[np.uint64(at + _HIGH)] = ends


def _vectorised(rule: Callable[..., Range], domain: Domain = EVERYWHERE) -> Callable[..., bool]:
    """A loop that applies a rule to each lane, and says whether any was deferred."""
    test = domain.test

    def loop(registers: Floats, target: int, a: int, b: int, count: int) -> bool:
        deferred = False
        for lane in range(count):
            operands = read(registers, a + lane) + read(registers, b + lane)
            ends = call_with(rule, operands)
            ends = ends if call_with(test, operands)[0] else UNKNOWN
            write(registers, target + lane, ends)
            deferred |= ends[0] != ends[0]
        return deferred

    return routine(named_after(rule, loop))


@inlined
def _scaled(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    if b_high <= 0.0:
        a_low, a_high, b_low, b_high = -a_high, -a_low, -b_high, -b_low
    low = mul_down(a_low, b_low if a_low >= 0.0 else b_high)
    return low, mul_up(a_high, b_high if a_high >= 0.0 else b_low)


@inlined
def _slack(low: float, high: float, _: float, bound: float) -> Range:
    return intervals.add(low, high, -max(bound, 0.0), max(bound, 0.0))


_LOOPS: dict[int, Callable[..., bool]] = {
    **{op: _vectorised(record.lanes, record.domain) for op, record in PRIMITIVES.items() if record.lanes},
    Op.SLACK: _vectorised(_slack),
    SCALE: _vectorised(_scaled),
    SQUARE: _vectorised(intervals.square),
}
# sweep(op, (registers, target, a, b, count)) runs the operation's loop.
sweep = switch(_LOOPS, _vectorised(unknown))
