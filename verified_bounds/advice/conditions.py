"""The parts of a requirement's atoms, and their text."""

from typing import NamedTuple

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import logical_not
from verified_bounds.model.requirements import Atom

_OPPOSITE = {Op.LT: Op.LE, Op.LE: Op.LT}


class Split(NamedTuple):
    is_all: bool
    parts: list[Atom]
    is_implication: bool = False  # then the first part is its premise, negated


def split(graph: Graph, atom: Atom) -> Split | None:
    """One level of `and`, `or` or `not`. `max(a, b) <= c` is an `and` too."""
    op, operands, _ = graph[atom.node]
    holds = atom.holds
    if op in _OPPOSITE:
        small, large = operands
        if graph[small].op is Op.MAX:
            return Split(holds, [Atom(graph.add(op, own, large), holds) for own in graph[small].operands])
        if graph[large].op is Op.MIN:
            return Split(holds, [Atom(graph.add(op, small, own), holds) for own in graph[large].operands])
    if op is not Op.SELECT:
        return None
    test, then, otherwise = operands
    match graph.value(then), graph.value(otherwise):
        case 0, 1:
            return Split(True, [Atom(test, not holds)])
        case None, 0:
            return Split(holds, [Atom(test, holds), Atom(then, holds)])
        case 1, None:
            return Split(not holds, [Atom(test, holds), Atom(otherwise, holds)])
        case 0, None:
            return Split(holds, [Atom(test, not holds), Atom(otherwise, holds)])
        case None, 1:
            return Split(not holds, [Atom(test, not holds), Atom(then, holds)], holds)
    return None


def needed(graph: Graph, atom: Atom) -> list[Atom]:
    """What its `and`s join."""
    found, pending = dict[tuple[int, bool], Atom | None](), [atom]
    while pending:
        own = pending.pop()
        if (own.node, own.holds) not in found:
            parts = split(graph, own)
            found[own.node, own.holds] = None if parts and parts.is_all else own
            pending += reversed(parts.parts) if parts and parts.is_all else []
    return [own for own in found.values() if own is not None]


def stated(graph: Graph, node: int, holds: bool) -> int:
    """A node that says so in the plainest way."""
    op, operands, _ = graph[node]
    if holds:
        return node
    return graph.add(_OPPOSITE[op], *operands[::-1]) if op in _OPPOSITE else logical_not(graph, node)
