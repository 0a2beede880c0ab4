"""The range of any primitive over intervals. Points outside its domain are ignored, and reported."""

import functools

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, address_of, inlined, kernel
from verified_bounds.arithmetic.compiled.switch import switch
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.ops import DEFINED, NEVER_DEFINED, PERHAPS_UNDEFINED
from verified_bounds.arithmetic.primitive import UNKNOWN, UNKNOWN_DOMAIN, unknown
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.arithmetic.rounding import INF

_domain = switch({op: record.domain.test for op, record in PRIMITIVES.items()}, UNKNOWN_DOMAIN.test)
_range = switch({op: record.range for op, record in PRIMITIVES.items()}, unknown)
_curvature = switch({op: record.curvature for op, record in PRIMITIVES.items()}, unknown)


@inlined
def _write(out: Floats, ends: Range) -> bool:
    """Say whether the rule had an answer. If not, the range is everything."""
    if ends[0] <= ends[1]:
        out[0], out[1] = ends
        return True
    out[0], out[1] = -INF, INF
    return False


@kernel
def enclose(op: int, a_low: float, a_high: float, b_low: float, b_high: float, out: Floats) -> int:
    """Write the range to out[:2], and say whether it is defined. If so, f″ goes to out[2:4], given room."""
    a, b = (a_low, a_high), (b_low, b_high)
    everywhere, somewhere = _domain(op, a + b)
    ends = _range(op, a + b) if everywhere or somewhere else UNKNOWN
    if not _write(out, ends):
        return PERHAPS_UNDEFINED if everywhere or somewhere else NEVER_DEFINED
    if everywhere and len(out) >= 4:
        _write(out[2:], _curvature(op, (a, ends, b)))
    return DEFINED if everywhere else PERHAPS_UNDEFINED


@functools.cache
def enclose_address() -> int:
    return address_of(enclose, 0, 0.0, 0.0, 0.0, 0.0, np.empty(2))
