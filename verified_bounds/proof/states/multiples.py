"""Formulas that are whole multiples of a fraction. Their ties can be decided although doubles cannot hold them."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.model.whole import whole_nodes

MOST_DENOMINATOR = 2**30
_COMMON = {Op.NEG, Op.ABS, Op.ADD, Op.SUB, Op.MIN, Op.MAX, Op.MOD}


def denominators(graph: Graph, roots: Sequence[int], variables: Mapping[str, int]) -> dict[int, int]:
    """For the roots and all that they read, a number that makes the node whole, or 0 if its form shows none."""
    nodes, found = graph.ancestors(roots), dict[int, int]()
    whole = whole_nodes(graph, {name for name, given in variables.items() if given == 1}, nodes)
    for node in nodes:
        denominator = 1 if node in whole else _denominator(graph, node, found, variables)
        found[node] = denominator if denominator <= MOST_DENOMINATOR else 0
    return found


def _denominator(graph: Graph, node: int, found: Mapping[int, int], variables: Mapping[str, int]) -> int:
    op, operands, payload = graph[node]
    own = [found[operand] for operand in operands]
    match op:
        case Op.CONST:
            return payload.denominator
        case Op.INPUT:
            return variables.get(payload, 0)
        case Op.SELECT:
            return math.lcm(*own[1:])
        case Op.WITHIN:
            return own[0]
        case Op.MUL:
            return own[0] * own[1]
        case Op.DIV if divisor := graph.value(operands[1]):
            return own[0] * abs(divisor.numerator)
        case Op.POWI if (power := graph[operands[1]].payload) > 0:
            return own[0] ** min(int(power), MOST_DENOMINATOR.bit_length())  # any more is too large as well
    return math.lcm(*own) if op in _COMMON else 0


def numerator(graph: Graph, node: int, denominator: int) -> int:
    """The whole number that a multiple of 1/denominator is made of."""
    scaled = graph.add(Op.MUL, graph.constant(denominator), node)
    return graph.add(Op.FLOOR, graph.add(Op.ADD, scaled, graph.constant(Fraction(1, 2))))


def without_ties(graph: Graph, roots: Sequence[int], found: Mapping[int, int]) -> list[int]:
    """The same values, with each jump moved to halfway between two multiples."""
    new: dict[int, int] = {}
    for node in graph.ancestors(roots):
        op, operands, payload = graph[node]
        jumps = op in COMPARISONS or op in (Op.FLOOR, Op.MOD)
        common = math.lcm(*(found[operand] for operand in operands)) if jumps else 0
        parts = [new[operand] for operand in operands]
        new[node] = (
            _moved(graph, op, parts, common)
            if 1 < common <= MOST_DENOMINATOR
            else graph.add(op, *parts, payload=payload)
        )
    return [new[root] for root in roots]


def _moved(graph: Graph, op: Op, operands: Sequence[int], denominator: int) -> int:
    half = Fraction(1, 2 * denominator)
    if op is Op.FLOOR:
        return graph.add(op, graph.add(Op.ADD, operands[0], graph.constant(half)))
    if op is Op.MOD:
        remainder = graph.add(op, *(numerator(graph, operand, denominator) for operand in operands))
        return graph.add(Op.DIV, remainder, graph.constant(denominator))
    difference = graph.add(Op.SUB, *operands)
    if op is Op.EQ:
        difference = graph.add(Op.ABS, difference)
    return graph.add(Op.LT, difference, graph.constant(-half if op is Op.LT else half))
