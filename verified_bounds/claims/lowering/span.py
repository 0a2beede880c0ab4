"""The range of a formula over some of its inputs, as formulas of the others."""

from collections.abc import Mapping

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import maximum, minimum


def span(graph: Graph, root: int, free: Mapping[int, tuple[int, int]]) -> tuple[int, int] | None:
    """Formulas for ends that hold `root` while each free node moves between its own two.

    None unless the free nodes enter only through + − × min max, and division by something else.
    """
    spans = dict(free)
    for node in graph.ancestors([root]):
        op, operands, _ = graph[node]
        if node in spans or not any(operand in spans for operand in operands):
            continue
        (low, high), (other_low, other_high) = (spans.get(i, (i, i)) for i in (operands[0], operands[-1]))
        if op is Op.NEG:
            spans[node] = graph.add(op, high), graph.add(op, low)
        elif op in (Op.ADD, Op.MIN, Op.MAX):
            spans[node] = graph.add(op, low, other_low), graph.add(op, high, other_high)
        elif op is Op.SUB:
            spans[node] = graph.add(op, low, other_high), graph.add(op, high, other_low)
        elif op is Op.MUL or (op is Op.DIV and operands[1] not in spans):
            corners = [graph.add(op, x, y) for x in (low, high) for y in (other_low, other_high)]
            spans[node] = minimum(graph, corners), maximum(graph, corners)
        else:
            return None
    return spans.get(root, (root, root))
