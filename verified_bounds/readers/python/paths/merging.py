"""`a if test else b` for two paths through one function, as cheaply as can be proved equal."""

from collections.abc import Iterator
from typing import NamedTuple

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders

_DEEPEST = 200
# Their operands are not numbers that a choice could stand for.
_SEALED = (Op.NETWORK, Op.OUTPUT, Op.SLACK)
_BRANCHING = (Op.SELECT, Op.MIN, Op.MAX)


class _Merged(NamedTuple):
    node: int
    choices: frozenset[int] = frozenset()  # the forks on the test that it holds
    shares_branches: bool = False  # whether it spares a second copy of later branches


class _Replacement(dict[int, int]):
    """Formulas with one node replaced, worked out as they are asked for."""

    def __init__(self, graph: Graph, old: int, new: int) -> None:
        super().__init__({old: new})
        self._graph = graph

    def __missing__(self, root: int) -> int:
        graph = self._graph
        for node in graph.depth_first(root, self):
            op, operands, payload = graph[node]
            self[node] = graph.add(op, *(self[operand] for operand in operands), payload=payload)
        return self[root]


class _Clamp(NamedTuple):
    """If one branch is f(x) and the other is f(limit), then both are f(min(x, limit)), or likewise max."""

    free_when: bool  # the value of the test for which x is not replaced
    at_limit: _Replacement
    clamped: _Replacement


class Merger:
    """Joins what a function gives where a condition holds with what it gives elsewhere."""

    def __init__(self, graph: Graph, test: int) -> None:
        self._graph, self._test = graph, test
        self._clamps = list(self._possible_clamps())
        self._known: dict[tuple[int, int], _Merged] = {}

    def __call__(self, then: int, otherwise: int) -> int:
        merged = self._merged(then, otherwise, _DEEPEST)
        if merged.choices and not merged.shares_branches:
            return self._fork(then, otherwise).node
        return merged.node

    def _possible_clamps(self) -> Iterator[_Clamp]:
        graph = self._graph
        op, sides, _ = graph[self._test]
        if op not in (Op.LT, Op.LE):
            return
        for x, limit in (sides, sides[::-1]):
            if graph.value(x) is None:
                for free_when in (True, False):
                    clamp = graph.add(Op.MIN if free_when == (x == sides[0]) else Op.MAX, x, limit)
                    yield _Clamp(free_when, _Replacement(graph, x, limit), _Replacement(graph, x, clamp))

    def _merged(self, then: int, otherwise: int, depth: int) -> _Merged:
        if then == otherwise:
            return _Merged(then)
        if (pair := (then, otherwise)) not in self._known:
            self._known[pair] = self._unforked(*pair) or self._inside(*pair, depth) or self._fork(*pair)
        return self._known[pair]

    def _unforked(self, then: int, otherwise: int) -> _Merged | None:
        graph = self._graph
        for clamp in self._clamps:
            free, held = (then, otherwise) if clamp.free_when else (otherwise, then)
            if clamp.at_limit[free] == held:
                return _Merged(clamp.clamped[free])
        if self._clamps:
            left, right = graph[self._test].operands
            for x, zero, negative, positive in (
                (left, right, then, otherwise),
                (right, left, otherwise, then),
            ):
                if graph.value(zero) == 0 and positive == x and graph[negative][:2] == (Op.NEG, (x,)):
                    return _Merged(graph.add(Op.ABS, x))
        return None

    def _inside(self, then: int, otherwise: int, depth: int) -> _Merged | None:
        """f(a) if test else f(b), as f(a if test else b), unless that takes more than one fork."""
        first, second = self._graph[then], self._graph[otherwise]
        if not depth or first.op is not second.op or not first.operands or first.op in _SEALED:
            return None
        if first.op is Op.POWI and first.operands[1] != second.operands[1]:
            return None
        parts = [self._merged(a, b, depth - 1) for a, b in zip(first.operands, second.operands, strict=True)]
        choices = frozenset().union(*(part.choices for part in parts))
        if len(choices) > 1:
            return None
        node = self._graph.add(first.op, *(part.node for part in parts))
        return _Merged(node, choices, first.op in _BRANCHING or any(part.shares_branches for part in parts))

    def _fork(self, then: int, otherwise: int) -> _Merged:
        node = builders.select(self._graph, self._test, then, otherwise)
        return _Merged(node, frozenset([node]))
