"""Comparisons, and the kinks and jumps that rest on them.

Arb's comparisons are true only where they are certain. A ball is known to equal itself, and no other.
"""

import math
import operator
from typing import Any

import numpy as np

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import inlined
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import EVERYWHERE, Primitive
from verified_bounds.arithmetic.primitives.operators import binary


@inlined
def _floor(low: float, high: float) -> Range:
    return np.floor(low), np.floor(high)


@inlined
def _clearly_positive(low: float, high: float) -> bool:
    """With a margin, so that every checker reads a range that ends at a kink alike."""
    return low > (2.0**-30 * high if 0.0 < high < math.inf else 0.0)


@inlined
def _abs_slope(x: Range) -> Range:
    return 1.0 if _clearly_positive(x[0], x[1]) else -1.0, -1.0 if _clearly_positive(-x[1], -x[0]) else 1.0


def _smaller(a: Any, b: Any) -> Any:
    return a if a is b or a <= b else b if a >= b else a.min(b)


def _larger(a: Any, b: Any) -> Any:
    return a if a is b or a >= b else b if a <= b else a.max(b)


def _less(a: Any, b: Any) -> bool | None:
    return True if a < b else False if a is b or a >= b else None


def _at_most(a: Any, b: Any) -> bool | None:
    return True if a is b or a <= b else False if a > b else None


def _equal(a: Any, b: Any) -> bool | None:
    return True if a is b or a == b else False if a < b or a > b else None


ABS = Primitive(
    Op.ABS,
    ufuncs=("abs", "absolute", "fabs"),
    whole="if its operands are",
    domain=EVERYWHERE,
    range=intervals.absolute,
    lanes=intervals.absolute,
    slope=_abs_slope,
    rational=abs,
    ball=abs,
    floats=np.abs,
)
FLOOR = Primitive(
    Op.FLOOR,
    ufuncs=("floor",),
    whole="always",
    domain=EVERYWHERE,
    range=_floor,
    lanes=_floor,
    rational=math.floor,
    ball=lambda x: x.floor(),
    floats=np.floor,
)
MIN = binary(Op.MIN, np.minimum, intervals.minimum, min, _smaller)
MAX = binary(Op.MAX, np.maximum, intervals.maximum, max, _larger)
LT = binary(Op.LT, np.less, intervals.less, operator.lt, _less, whole="always")
LE = binary(Op.LE, np.less_equal, intervals.at_most, operator.le, _at_most, whole="always")
EQ = binary(Op.EQ, np.equal, intervals.equal, operator.eq, _equal, whole="always")
