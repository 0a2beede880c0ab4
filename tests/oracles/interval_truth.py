"""What interval results are held against: exact values, awkward doubles and the IEEE 1788 vectors."""

import json
import math
import operator
import sys
from fractions import Fraction

import mpmath
import numpy as np
from hypothesis import strategies as st

from verified_bounds.arithmetic.enclose import enclose
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.registry import PRIMITIVES

LARGEST = sys.float_info.max
UNARY = [op for op, record in PRIMITIVES.items() if len(record.parameters) == 1]
BINARY = [op for op, record in PRIMITIVES.items() if len(record.parameters) == 2]

_EDGES = [0.0, 5e-324, 2.0**-1022, 2.0**-960, 2.0**-537, 2.0**-53, 2.0**-27, 0.1, 0.5, 1.0, 2.0, 3.0, 20.0]
_EDGES += [
    math.log(2) / 4,
    math.log(2) / 2,
    math.sqrt(0.5),
    math.pi / 4,
    math.pi / 2,
    math.pi,
    709.782712893384,
]
_EDGES += [710.4758600739439, 745.1332191019411, 2.0**27, 2.0**53, 2.0**512, LARGEST]
EDGES = sorted(
    {s * y for x in _EDGES for y in (math.nextafter(x, 0), x, math.nextafter(x, LARGEST)) for s in (1, -1)}
)
doubles = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False),
    st.floats(-8, 8),
    st.floats(-800, 800),
    st.sampled_from(EDGES),
    st.integers(-(2**30), 2**30).map(lambda k: k * math.pi / 2),
    st.integers(-9, 9).map(float),
)

_RATIONAL = {
    Op.NEG: lambda a, _: -a,
    Op.ABS: lambda a, _: abs(a),
    Op.FLOOR: lambda a, _: math.floor(a),
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.TIME: operator.mul,
    Op.DIV: operator.truediv,
    Op.MOD: operator.mod,
    Op.MIN: min,
    Op.MAX: max,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
}
_DOMAINS = {
    Op.SQRT: lambda a, _: a >= 0,
    Op.LOG: lambda a, _: a > 0,
    Op.ASIN: lambda a, _: abs(a) <= 1,
    Op.ACOS: lambda a, _: abs(a) <= 1,
    Op.DIV: lambda _, b: b != 0,
    Op.MOD: lambda _, b: b != 0,
    Op.POWI: lambda a, b: a != 0 or b >= 0,
    Op.POW: lambda a, b: a > 0 or (a == 0 and b > 0),
    Op.ATAN2: lambda a, b: a != 0 or b != 0,
}


def true_value(op, a, b=0.0):
    """Exact, or precise enough to be on the right side of every double. None outside the domain."""
    if op in _DOMAINS and not _DOMAINS[op](a, b):
        return None
    if op in _RATIONAL:
        return Fraction(_RATIONAL[op](Fraction(a), Fraction(b)))
    # sin x differs from x by x³/6, so small arguments need more bits.
    with mpmath.workprec(200 + 2 * min(1100, abs(math.frexp(a)[1]) + abs(math.frexp(b)[1]))):
        x, y = mpmath.mpf(a), mpmath.mpf(b)
        if op in (Op.EXP, Op.SINH, Op.COSH, Op.TANH, Op.SIGMOID):
            x = max(-800, min(x, 800))  # no double lies between the values at 800 and beyond
        if op is Op.SIGMOID:
            return 1 / (1 + mpmath.exp(-x))
        if op is Op.SILU:
            return max(x, -800) / (1 + mpmath.exp(-max(-800, min(x, 800))))
        if op in (Op.POW, Op.POWI):
            if a and abs(scale := b * math.log(abs(a))) > 800:
                return mpmath.exp(math.copysign(800, scale)) * (-1 if a < 0 and b % 2 else 1)
            return x**y
        return mpmath.atan2(x, y) if op is Op.ATAN2 else getattr(mpmath, op.name.lower())(x)


def enclosure(op, a, b=(0.0, 0.0)):
    """(low, high, status) from the scalar kernel."""
    out = np.empty(2)
    status = enclose(int(op), *map(float, a), *map(float, b), out)
    return *out.tolist(), status


def ulps(low, high):
    """How many steps from one double to the next lead from low to high."""

    def rank(x):
        return int(np.float64(abs(x)).view(np.int64)) * (-1 if x < 0 else 1)

    return rank(high) - rank(low)


def standard_cases(shared):
    """(name, operands, tightest range, our range) for each IEEE 1788 vector."""
    for line in (shared / "vectors/itf1788.jsonl").read_text().splitlines():
        case = json.loads(line)
        name = case["op"]
        operands = [[*map(float.fromhex, x)] if isinstance(x, list) else [x, x] for x in case["args"]]
        yield name, operands, [*map(float.fromhex, case["expect"])], _standard_range(name, *operands)


def _standard_range(name, a, b=(0.0, 0.0)):
    if name == "sign":
        return enclosure(Op.SUB, enclosure(Op.LT, b, a)[:2], enclosure(Op.LT, a, b)[:2])[:2]
    spelt = {"sqr": (Op.POWI, a, (2, 2)), "recip": (Op.DIV, (1, 1), a), "pown": (Op.POWI, a, b)}
    return enclosure(*(spelt.get(name) or (Op[name.upper()], a, b)))[:2]
