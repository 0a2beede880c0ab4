"""What logged rows and a Lipschitz constant say of the next state."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from flint import arb

from .archive import require
from .graph import COMPARISONS, Graph, ancestors, fold
from .odds import Source
from .problem import Record, names
from .ranges import INF, LARGEST, Box, Range, ball, up

_NO_GROUP = -1
_ARITHMETIC = ("ADD", "SUB", "MUL", "DIV")
Targets = frozenset[tuple[Fraction, int]]  # a node to give for each of some values


def lipschitz_source(problem: Record) -> Source:
    graph, rule, log, states = problem.graph, problem.lipschitz, problem.log, names(problem.states)
    actions = list(problem.policy)
    require(rule.scale.keys() == {*states, *actions}, "`scale` must name every state and action")
    require(not any("." in name for name in graph.reads(*rule.around.values())), "`around` reads `next`")
    grouped = rule.discrete_actions and bool(actions)
    coordinates = states if grouped else states + actions
    inputs = [graph.variable(name) for name in coordinates]
    residuals = [graph.add("SUB", graph.variable(f"next.{state}"), rule.around[state]) for state in states]
    groups: dict[Any, list[Any]] = defaultdict(list)
    for row, ends in enumerate(log.read(graph, inputs + residuals, range(log.count))):
        groups[tuple(log.columns[name][row] for name in actions if grouped)].append(ends)
    require(
        all(isinstance(x, Fraction) for action in groups for x in action), "a discrete action is not exact"
    )
    envelope = Envelope(rule, coordinates, len(states), [groups[action] for action in sorted(groups)])
    if grouped:
        inputs.append(_Matcher(problem).group(sorted(groups)))
    call = graph.add("ENVELOPE", *inputs, payload=envelope)
    ends = (
        graph.add("ADD", rule.around[states[k // 2]], graph.add("OUTPUT", call, payload=k))
        for k in itertools.count()
    )
    return Source(graph.constant(1), {state: (next(ends), next(ends)) for state in states})


def norm(
    name: str, sizes: Sequence[Any], larger: Any = arb.max, root: Any = lambda x: x.nonnegative_part().sqrt()
) -> Any:
    """Of numbers that are not negative: balls or, given NumPy's `larger` and `root`, arrays."""
    if name == "l1" or len(sizes) < 2:
        return sum(sizes)
    return root(sum(size * size for size in sizes)) if name == "l2" else reduce(larger, sizes)


class Envelope:
    """Output 2i is a floor under state i's residual throughout a box, and 2i + 1 a ceiling."""

    def __init__(self, rule: Record, coordinates: Sequence[str], states: int, groups: Sequence[Any]) -> None:
        self.norm, self.states = rule.norm, states
        self.weights = [ball(1 / rule.scale[name]) for name in coordinates]
        self.gains = [ball(rule.scale[name] * rule.transition) for name in coordinates[:states]]
        self.slacks = [ball(2 * rule.noise[name]) for name in coordinates[:states]]
        # [coordinate or residual, end, row]
        self.groups = [np.array(rows).transpose(1, 2, 0).copy() for rows in groups]
        self.faces = lru_cache(4096)(self._faces)

    def _faces(self, box: Box) -> list[Range]:
        """With discrete actions, the box ends with a range of group numbers."""
        width = len(self.weights)
        first, last = box[width] if len(box) > width else (0, 0)
        reaches = [INF] * (2 * self.states)
        if first > _NO_GROUP and math.ceil(first) <= last < len(self.groups):
            tables = self.groups[math.ceil(first) : math.floor(last) + 1]
            reaches = [
                max(face) for face in zip(*(self._reaches(t, box[:width]) for t in tables), strict=True)
            ]
        ends = [(min(reach, LARGEST), max(reach, -LARGEST)) for reach in reaches]
        return [(low, high) if k % 2 else (-high, -low) for k, (low, high) in enumerate(ends)]

    def _reaches(self, table: np.ndarray, box: Box) -> list[float]:
        """Any row gives a true bound. NumPy only suggests the best for each face."""
        with np.errstate(all="ignore"):
            gaps = [np.maximum(high - table[j, 0], table[j, 1] - low) for j, (low, high) in enumerate(box)]
            guess = self._distance(
                [g * float(w) for g, w in zip(gaps, self.weights, strict=True)], np.maximum, np.sqrt
            )
            reaches = []
            for i, end in itertools.product(range(self.states), (0, 1)):
                gain, residuals = self.gains[i], table[len(box) + i, end] * (1 if end else -1)
                row = int(np.argmin(residuals if gain.is_zero() else residuals + float(gain) * guess))
                point = zip(box, table[: len(box), :, row].tolist(), self.weights, strict=True)
                far = [(arb(high) - z[0]).max(arb(z[1]) - low) * weight for (low, high), z, weight in point]
                radius = 0 if gain.is_zero() else gain * self._distance(far)
                reaches.append(up(radius + self.slacks[i] + float(residuals[row])))
        return reaches

    def _distance(self, gaps: Sequence[Any], *rules: Any) -> Any:
        """‖the states' gaps‖ + ‖the actions' gaps‖"""
        return sum(norm(self.norm, part, *rules) for part in (gaps[: self.states], gaps[self.states :]))


class _Matcher:
    """Builds a node for which logged action the policy takes, by following its choices and undoing its arithmetic."""

    def __init__(self, problem: Record) -> None:
        self.graph: Graph = problem.graph
        self.formulas = list(problem.policy.values())
        self.whole = self.graph.wholes(variable.name for variable in problem.variables if variable.whole)
        self.nothing, self.work = self.graph.constant(_NO_GROUP), 0
        self.matched: dict[tuple[int, Targets], int] = {}
        self.values: dict[int, set[Any]] = {}  # of the nodes that have few
        for node in ancestors(self.graph.nodes, self.formulas):
            if (values := self._possible(*self.graph.nodes[node])) is not None and len(values) <= 256:
                self.values[node] = values

    def _possible(self, op: str, operands: tuple[int, ...], payload: Any) -> set[Any] | None:
        if op in ("CONST", "UNDEFINED", *COMPARISONS):
            return {payload} if op == "CONST" else set() if op == "UNDEFINED" else {Fraction(0), Fraction(1)}
        parts = operands[1:] if op == "SELECT" else operands
        if not self.values.keys() >= set(parts):
            return None
        values = [self.values[part] for part in parts]
        if op in ("SELECT", "MIN", "MAX"):
            return values[0] | values[1]
        if op in ("NEG", *_ARITHMETIC) and math.prod(map(len, values)) <= 4096:
            return {fold(op, *case) for case in itertools.product(*values)} - {None}
        return None

    def group(self, logged: Sequence[tuple[Fraction, ...]]) -> int:
        results = {action: self.graph.constant(number) for number, action in enumerate(logged)}
        for node in reversed(self.formulas):
            results = {
                earlier: self.match(node, frozenset((action[-1], results[action]) for action in alike), 0)
                for earlier, alike in itertools.groupby(results, key=lambda action: action[:-1])
            }
        return results.get((), self.nothing)

    def match(self, node: int, targets: Targets, depth: int) -> int:
        """A node that gives the target for `node`'s value, or else `nothing`."""
        if (node, targets) not in self.matched:
            self.work += len(targets)
            found = (
                self._by_form(node, targets, depth + 1)
                if targets and depth < 200 and self.work < 200_000
                else None
            )
            self.matched[node, targets] = self._by_comparing(node, targets) if found is None else found
        return self.matched[node, targets]

    def _by_form(self, node: int, targets: Targets, depth: int) -> int | None:
        graph, given = self.graph, defaultdict[Any, int](lambda: self.nothing, targets)
        op, operands, payload = graph.nodes[node]
        if op in ("CONST", "UNDEFINED"):
            return given[payload] if op == "CONST" else node
        if op in COMPARISONS:
            return graph.add("SELECT", node, given[1], given[0])
        if op == "SELECT":
            return graph.add(op, operands[0], *(self.match(side, targets, depth) for side in operands[1:]))
        if op == "NEG":
            return self.match(operands[0], frozenset((-value, then) for value, then in targets), depth)
        if op in ("MIN", "MAX") and node not in self.whole:
            first_wins = graph.add("LE", *(operands if op == "MIN" else operands[::-1]))
            return graph.add("SELECT", first_wins, *(self.match(side, targets, depth) for side in operands))
        sides = [
            k for k in ((1,) if op == "DIV" else (0, 1)) if op in _ARITHMETIC and operands[k] in self.values
        ]
        if not sides or node in self.whole:
            return None
        # For each value of the operand that has few, ask what the other would have to be.
        side, cases = min(sides, key=lambda side: len(self.values[operands[side]])), set()
        for known in sorted(self.values[operands[side]]):
            if known == 0 and op in ("MUL", "DIV"):
                cases.add((known, given[0] if op == "MUL" else self.nothing))
            else:
                wanted = frozenset((_solved(op, side, known, value), then) for value, then in targets)
                cases.add((known, self.match(operands[1 - side], wanted, depth)))
        return self.match(operands[side], frozenset(cases), depth)

    def _by_comparing(self, node: int, targets: Targets) -> int:
        graph = self.graph
        if node in self.whole:
            steps = {value: then for value, then in targets if value.denominator == 1}
            steps = {value + 1: self.nothing for value in steps} | steps
        else:
            steps = {
                value: graph.add("SELECT", graph.add("EQ", node, graph.constant(value)), then, self.nothing)
                for value, then in sorted(targets)
            }
        edges = sorted(steps)
        return graph.piecewise(
            node, list(map(graph.constant, edges)), [self.nothing, *map(steps.__getitem__, edges)]
        )


def _solved(op: str, side: int, known: Fraction, result: Fraction) -> Fraction:
    """The other operand, given the result and the operand on `side`."""
    if op == "SUB":
        return result + known if side else known - result
    return result - known if op == "ADD" else result / known if op == "MUL" else result * known
