"""Which logged action a policy takes, decided in the graph.

The doubles around a policy's 0.1 cannot show that it equals a logged 0.1. The formula can: follow its choices
and undo its arithmetic, exactly, until only constants or a plain comparison are left.
"""

import itertools
import operator
from collections.abc import Sequence, Set
from fractions import Fraction

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.model.language.builders import piecewise, select

NO_GROUP = -1
_MOST_VALUES = 256
_MOST_DEPTH = 200
_MOST_WORK = 200_000
_ARITHMETIC = {Op.ADD: operator.add, Op.SUB: operator.sub, Op.MUL: operator.mul, Op.DIV: operator.truediv}

# What to give for each value of a node. Any other value gives NO_GROUP.
Targets = frozenset[tuple[Fraction, int]]


def group_node(
    graph: Graph, actions: Sequence[int], logged: Sequence[tuple[Fraction, ...]], whole: Set[int]
) -> int:
    """The place in `logged`, which is sorted, of the action that the nodes `actions` take, or NO_GROUP."""
    matcher = _Matcher(graph, actions, whole)
    results = {action: graph.constant(number) for number, action in enumerate(logged)}
    for node in reversed(actions):
        results = {
            earlier: matcher.match(node, frozenset((action[-1], results[action]) for action in alike), 0)
            for earlier, alike in itertools.groupby(results, key=lambda action: action[:-1])
        }
    return results.get((), matcher.nothing)


class _Matcher:
    def __init__(self, graph: Graph, roots: Sequence[int], whole: Set[int]) -> None:
        self._graph, self._whole = graph, whole
        self.nothing = graph.constant(NO_GROUP)
        self._matched: dict[tuple[int, Targets], int] = {}
        self._work = 0
        self._values: dict[int, set[Fraction]] = {}
        for node in graph.ancestors(roots):
            values = self._possible_values(node)
            if values is not None and len(values) <= _MOST_VALUES:
                self._values[node] = values

    def _possible_values(self, node: int) -> set[Fraction] | None:
        """All that the node can be, if its form lists that."""
        op, operands, payload = self._graph[node]
        if op in (Op.CONST, Op.UNDEFINED):
            return {payload} if op is Op.CONST else set()
        if op in COMPARISONS:
            return {Fraction(0), Fraction(1)}
        parts = operands[1:] if op is Op.SELECT else operands
        if not all(part in self._values for part in parts):
            return None
        values = [self._values[part] for part in parts]
        if op in (Op.SELECT, Op.MIN, Op.MAX):
            return values[0] | values[1]
        if op is Op.NEG:
            return {-value for value in values[0]}
        if op in _ARITHMETIC and len(values[0]) * len(values[1]) <= 16 * _MOST_VALUES:
            return {_ARITHMETIC[op](a, b) for a, b in itertools.product(*values) if b or op is not Op.DIV}
        return None

    def match(self, node: int, targets: Targets, depth: int) -> int:
        if (node, targets) not in self._matched:
            self._work += len(targets)
            affordable = depth < _MOST_DEPTH and self._work < _MOST_WORK
            result = self._by_form(node, targets, depth + 1) if affordable and targets else None
            self._matched[node, targets] = self._by_comparing(node, targets) if result is None else result
        return self._matched[node, targets]

    def _by_form(self, node: int, targets: Targets, depth: int) -> int | None:
        graph = self._graph
        op, operands, payload = graph[node]
        if op is Op.CONST:
            return dict(targets).get(payload, self.nothing)
        if op is Op.UNDEFINED:
            return node
        if op in COMPARISONS:
            return select(graph, node, *(dict(targets).get(Fraction(v), self.nothing) for v in (1, 0)))
        if op is Op.SELECT:
            return select(graph, operands[0], *(self.match(side, targets, depth) for side in operands[1:]))
        if op is Op.NEG:
            return self.match(operands[0], frozenset((-value, then) for value, then in targets), depth)
        if node in self._whole:
            return None
        if op in (Op.MIN, Op.MAX):
            first_wins = graph.add(Op.LE, *(operands if op is Op.MIN else operands[::-1]))
            return select(graph, first_wins, *(self.match(side, targets, depth) for side in operands))
        return self._undo(op, operands, targets, depth) if op in _ARITHMETIC else None

    def _undo(self, op: Op, operands: tuple[int, ...], targets: Targets, depth: int) -> int | None:
        """For each value of the operand that has few, ask what the other would have to be."""
        sides = [side for side in ((1,) if op is Op.DIV else (0, 1)) if operands[side] in self._values]
        if not sides:
            return None
        side = min(sides, key=lambda side: len(self._values[operands[side]]))
        cases = set()
        for known in sorted(self._values[operands[side]]):
            if known == 0 and op in (Op.MUL, Op.DIV):
                then = dict(targets).get(known, self.nothing) if op is Op.MUL else self.nothing
            else:
                wanted = frozenset((_solve(op, side, known, value), then) for value, then in targets)
                then = self.match(operands[1 - side], wanted, depth)
            cases.add((known, then))
        return self.match(operands[side], frozenset(cases), depth)

    def _by_comparing(self, node: int, targets: Targets) -> int:
        graph = self._graph
        if node in self._whole:
            # No equality is tested, so a range of logged values never meets NO_GROUP.
            steps = {value: then for value, then in targets if value.denominator == 1}
            steps = {value + 1: self.nothing for value in steps} | steps
        else:
            steps = {
                value: select(graph, graph.add(Op.EQ, node, graph.constant(value)), then, self.nothing)
                for value, then in sorted(targets)
            }
        edges = sorted(steps)
        pieces = [self.nothing, *(steps[edge] for edge in edges)]
        return piecewise(graph, node, [graph.constant(edge) for edge in edges], pieces)


def _solve(op: Op, side: int, known: Fraction, result: Fraction) -> Fraction:
    """The other operand, given the result and the operand on `side`."""
    if op is Op.ADD:
        return result - known
    if op is Op.SUB:
        return result + known if side else known - result
    return result / known if op is Op.MUL else result * known
