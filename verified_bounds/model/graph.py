"""The expression graph: hash-consed primitives, each after its operands."""

from collections.abc import Hashable, Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from verified_bounds.arithmetic.ops import Op


class Node(NamedTuple):
    op: Op
    operands: tuple[int, ...]
    payload: Any


class Graph:
    """Nodes are named by their index. The graph only grows, so an index never changes its meaning."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._index: dict[Node, int] = {}

    def __getitem__(self, node: int) -> Node:
        return self.nodes[node]

    def add(self, op: Op, *operands: int, payload: Hashable = None) -> int:
        node = Node(op, operands, payload)
        if node not in self._index:
            self._index[node] = len(self.nodes)
            self.nodes.append(node)
        return self._index[node]

    def constant(self, value: Fraction | int | float) -> int:
        return self.add(Op.CONST, payload=Fraction(value))

    def variable(self, name: str) -> int:
        return self.add(Op.INPUT, payload=name)

    def value(self, node: int) -> Fraction | None:
        """The node's value if it is a rational constant."""
        return self[node].payload if self[node].op is Op.CONST else None

    def ancestors(self, roots: Iterable[int]) -> list[int]:
        """The roots and all that they read, operands first."""
        seen = set(roots)
        pending = list(seen)
        while pending:
            fresh = set(self[pending.pop()].operands) - seen
            seen |= fresh
            pending += fresh
        return sorted(seen)

    def reads(self, *roots: int) -> set[str]:
        return {self[node].payload for node in self.ancestors(roots) if self[node].op is Op.INPUT}

    def substitute(self, roots: Iterable[int], replacements: Mapping[int, int]) -> list[int]:
        roots = list(roots)
        renamed = dict(replacements)
        for node in self.ancestors(roots):
            if node not in renamed:
                op, operands, payload = self[node]
                renamed[node] = self.add(op, *(renamed[operand] for operand in operands), payload=payload)
        return [renamed[root] for root in roots]
