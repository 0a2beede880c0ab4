"""Facts: what an operation's affine form forgets, each as X·Y + Z ≥ 0 or X·Y + Z = 0 for affine X, Y and Z."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, routine
from verified_bounds.arithmetic.forms.affine import sum_of, write_range
from verified_bounds.arithmetic.forms.curves import apply_to, chord
from verified_bounds.arithmetic.forms.layout import CENTRE, HIGH, LOW
from verified_bounds.arithmetic.ops import DEFINED, Op
from verified_bounds.arithmetic.primitive import unknown
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.arithmetic.rounding import INF, mul_up
from verified_bounds.model.graph import Graph
from verified_bounds.step.compiler import Step
from verified_bounds.step.hints import Name

# What a fact says of three values x, y and z.
PRODUCT = 0  # x·y = z
AGREE = 1  # x·y ≥ 0
ROOM = 2  # x ≥ 0, so x·(y's high end − y) ≥ 0
ABOVE = 3  # z = f(x, y) lies above a parabola through the ends of its chord
BELOW = 4

CURVES = {op for op, record in PRIMITIVES.items() if record.curvature is not unknown}
# For each operation that has facts: how many operands it takes, and how many facts it gives.
SIZES = {op: (len(PRIMITIVES[op].parameters), 2) for op in CURVES} | {
    Op.MUL: (2, 1), Op.DIV: (2, 1), Op.SQRT: (1, 1), Op.SELECT: (3, 1),
    Op.ABS: (1, 3), Op.MIN: (2, 3), Op.MAX: (2, 3), Op.LT: (2, 5), Op.LE: (2, 5),
}  # fmt: skip


class Operation(NamedTuple):
    op: Op
    operands: tuple[Name, ...]


class Facts(NamedTuple):
    table: Ints  # [fact]: its kind, its operation, and where x, y and z are among the nodes
    nodes: list[int]

    @classmethod
    def of(cls, step: Step, graph: Graph, operations: Sequence[Operation]) -> "Facts":
        places: dict[int, int] = {}
        table = [
            (kind, op, *(places.setdefault(node, len(places)) for node in values))
            for op, names in operations
            for kind, *values in _facts_of(graph, op, [step.nodes.get(name, -1) for name in names])
        ]
        return cls(np.array(table, np.int64).reshape(-1, 5), list(places))


def _can_apply(graph: Graph, op: Op, operands: list[int]) -> bool:
    if -1 in operands:
        return False
    if op is Op.POWI:
        return (exponent := graph.value(operands[1])) is not None and exponent.denominator == 1
    return op is not Op.SELECT or graph.is_condition(operands[0])


def _facts_of(graph: Graph, op: Op, operands: list[int]) -> list[tuple[int, int, int, int]]:
    zero, one = graph.constant(0), graph.constant(1)
    if not _can_apply(graph, op, operands):
        return [(AGREE, zero, zero, zero)] * SIZES[op][1]
    a, b, result = operands[0], operands[-1], graph.add(op, *operands)

    def less(x: int, y: int) -> int:
        return graph.add(Op.SUB, x, y)

    match op:
        case Op.MUL:
            return [(PRODUCT, a, b, result)]
        case Op.DIV:
            return [(PRODUCT, result, b, a)]
        case Op.SQRT:
            return [(PRODUCT, result, result, a)]
        case Op.SELECT:
            return [(PRODUCT, a, less(operands[1], b), less(result, b))]
        case Op.ABS | Op.MAX | Op.MIN:
            sides = (a, graph.add(Op.NEG, a) if op is Op.ABS else b)
            x, y = (less(side, result) if op is Op.MIN else less(result, side) for side in sides)
            return [(PRODUCT, x, y, zero), (AGREE, x, one, zero), (AGREE, y, one, zero)]
        case Op.LT | Op.LE:
            margins = ((result, less(b, a)), (less(one, result), less(a, b)))
            signs = [(kind, taken, margin, zero) for kind in (AGREE, ROOM) for taken, margin in margins]
            return [(PRODUCT, result, result, result), *signs]
    return [(ABOVE, a, b, result), (BELOW, a, b, result)]


@routine
def write_fact(
    forms: Floats, row: int, fact: Ints, first: int, symbols: int, enclose: int, scratch: Floats
) -> None:
    """Write X, Y and Z from `row` on. The forms of the facts' nodes start at row `first`."""
    kind, x, y, z = fact[0], first + fact[2], first + fact[3], first + fact[4]
    for i in range(3):
        write_range(forms, row + i, 0.0, 0.0, symbols)
    if kind == PRODUCT:
        # About the centres, so that little cancels.
        p, q = forms[x, CENTRE], forms[y, CENTRE]
        sum_of(forms, row, 1.0, x, 0.0, row, -p, symbols)
        sum_of(forms, row + 1, 1.0, y, 0.0, row + 1, -q, symbols)
        sum_of(forms, row + 2, p, y, -1.0, z, 0.0, symbols)
        sum_of(forms, row + 2, 1.0, row + 2, q, row, 0.0, symbols)
    elif kind == AGREE or (kind == ROOM and forms[y, HIGH] < INF):
        sign, shift = (1.0, 0.0) if kind == AGREE else (-1.0, forms[y, HIGH])
        sum_of(forms, row, 1.0, x, 0.0, row, 0.0, symbols)
        sum_of(forms, row + 1, sign, y, 0.0, row + 1, shift, symbols)
    elif kind != ROOM:
        ends, power = (forms[x, LOW], forms[x, HIGH]), (forms[y, LOW], forms[y, HIGH])
        if apply_to(enclose, fact[1], ends, power, scratch[:4])[1] == DEFINED:
            bend = mul_up(0.5, scratch[3] if kind == ABOVE else -scratch[2])
            slope, low, high = chord(enclose, fact[1], ends, power, scratch)
            sign, shift = (1.0, -low) if kind == ABOVE else (-1.0, high)
            if abs(bend) + abs(slope) + abs(shift) + abs(ends[0]) + abs(ends[1]) < INF:
                sum_of(forms, row, 1.0, x, 0.0, row, -ends[0], symbols)
                sum_of(forms, row, bend, row, 0.0, row + 1, 0.0, symbols)
                sum_of(forms, row + 1, -1.0, x, 0.0, row + 1, ends[1], symbols)
                sum_of(forms, row + 2, sign, z, -sign * slope, x, shift, symbols)
