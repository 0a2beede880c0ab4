"""Small pieces of graph that the knowledge layer builds."""

from collections.abc import Iterable, Mapping, Sequence

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph


def choose(graph: Graph, condition: int, if_true: int, if_false: int) -> int:
    known = graph.value(condition)
    if known is not None:
        return if_true if known else if_false
    return graph.add(Op.SELECT, condition, if_true, if_false)


def all_of(graph: Graph, conditions: Iterable[int]) -> int:
    """Each condition need only be defined where those before it hold."""
    true = result = graph.constant(1)
    for condition in conditions:
        if condition != true:
            result = choose(graph, result, condition, graph.constant(0))
    return result


def lookup(graph: Graph, key: int, entries: Sequence[tuple[int, int]]) -> int:
    """From pairs (whole number, node) in rising order: the node of the last number that is at most `key`."""
    if len(entries) == 1:
        return entries[0][1]
    middle = len(entries) // 2
    before = graph.add(Op.LT, key, graph.constant(entries[middle][0]))
    return choose(graph, before, lookup(graph, key, entries[:middle]), lookup(graph, key, entries[middle:]))


def ceiling(graph: Graph, node: int) -> int:
    return graph.add(Op.NEG, graph.add(Op.FLOOR, graph.add(Op.NEG, node)))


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
            a, b, c, d = (graph.add(op, x, y) for x in (low, high) for y in (other_low, other_high))
            least, most = (
                graph.add(end, graph.add(end, a, b), graph.add(end, c, d)) for end in (Op.MIN, Op.MAX)
            )
            spans[node] = least, most
        else:
            return None
    return spans.get(root, (root, root))
