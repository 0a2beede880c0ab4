"""The stored problem's graph in the sweep's order, and its fixed values, ranges and linear rules at one step."""

import heapq
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from ..certificate.exact import ends, exact
from ..certificate.records import Node, Problem
from ..control import tick
from ..learning.rows import operation
from ..numbers.functions.table import EVERYTHING, power
from ..numbers.ranges import Range, where
from .reals import ONE, ZERO, Real, least, real, require, short

Linear = dict[int, Real]  # weights on nodes
CONSTANT = -1  # in a Linear, the weight on the number 1
# The number of the first entry of `nodes`. Before it is a zero, so that a node can be "its child + 0".
FIRST = 1


def links_of(problem: Problem) -> dict[str, tuple[int, int]]:
    links = dict(problem.equations)
    for expert in problem.experts:
        if expert.alpha >= 1 and problem.nodes[expert.when] == Node("CONST", (), 1):
            links = expert.ranges | links
    return {f"next.{state}": pair for state, pair in links.items()}


class Numbered:
    """`nodes` has numbers for operands. A `next.X` whose ends differ is an `INPUT` with them as its operands."""

    def __init__(
        self, problem: Problem, order: tuple[Any, ...], inputs: Callable[[np.ndarray], dict[str, Range]]
    ):
        """`inputs` gives the ranges of the variables at some steps."""
        variables = problem.states + problem.parameters + problem.disturbances
        require(problem.combine == "sum" and not any(variable.values for variable in variables))
        self.stored, self.inputs, self.links = problem.nodes, inputs, links_of(problem)
        self.nodes, self.fixed = [Node("CONST", (), Fraction(0))], [True]
        self.numbers: dict[int | str, int] = {}
        for entry in order:
            tick()
            match entry:
                case ["next", str(state)]:
                    key: int | str = f"next.{state}"
                case _:
                    require(type(entry) is int and 0 <= entry < len(problem.nodes))
                    key = self._key(entry)
            op, operands, payload = Node("INPUT", (), key) if isinstance(key, str) else problem.nodes[key]
            require(key not in self.numbers and op != "NETWORK")
            if op == "INPUT":
                formula = problem.policy.get(payload)
                operands = self.links.get(payload, ()) if formula is None else (formula, formula)
            children = tuple(map(self.number, operands))
            if op == "INPUT" and children and children[0] == children[1]:
                op, children = "ADD", (children[0], 0)
            self.numbers[key] = len(self.nodes)
            self.nodes.append(Node("MUL" if op == "TIME" else op, children, payload))
            varies = op in ("SLACK", "UNDEFINED") or (op == "INPUT" and payload != "step")
            self.fixed.append(not varies and all(self.fixed[child] for child in children))
        self.problem = replace(problem, nodes=self.nodes)
        self._steps, self._ranges = range(0), [EVERYTHING]

    def _key(self, stored: int) -> int | str:
        op, _, payload = self.stored[stored]
        return payload if op == "INPUT" and payload.startswith("next.") else stored

    def number(self, node: int | str) -> int:
        """That of a stored node, or of `next.X`. It must have one."""
        key = node if isinstance(node, str) else self._key(node)
        require(key in self.numbers)
        return self.numbers[key]

    def ends(self, node: int, k: int) -> tuple[float, float]:
        """A node's range at step k. The ranges are found for a block of steps at a time."""
        if k not in self._steps:
            size = max(1, min(2**10, 2**22 // len(self.nodes)))
            self._steps = range(k - k % size, min(k - k % size + size, self.problem.horizon + 1))
            self._ranges = self._enclose(np.array(self._steps))
        found = self._ranges[node][k - self._steps.start]
        return float(found.low), float(found.high)

    def _enclose(self, steps: np.ndarray) -> list[Range]:
        inputs = self.inputs(steps) | {"step": Range.of(steps)}
        ranges: list[Range] = []
        for i, (op, operands, payload) in enumerate(self.nodes):
            tick()
            x = [ranges[operand] for operand in operands]
            if op == "INPUT":
                found = x[0].hull(x[1]) if x else inputs.get(payload, EVERYTHING)
            elif not operands:
                found = Range(*ends(exact(self.problem, i, {})))
            elif op == "SELECT":
                a, b = (self.nodes[side].op == "UNDEFINED" for side in operands[1:])
                found = where((x[0].low > 0) | b, x[1], where((x[0].high < 1) | a, x[2], x[1].hull(x[2])))
            else:
                found, _ = operation(op, x, self.nodes[operands[-1]].payload)
            if op == "DIV":  # a divisor that ends at 0 leaves a half line
                found = found.cut(x[0] * power(Fraction(-1), True).image(x[1]).range)
            ranges.append(where(np.broadcast_to(found.low <= found.high, steps.shape), found, EVERYTHING))
        return ranges


class At:
    """The numbered graph at step k."""

    def __init__(self, graph: Numbered, k: int) -> None:
        self.graph, self.nodes, self.k = graph, graph.nodes, k
        self._values: dict[int, Real | None] = {}

    def value(self, node: int) -> Real | None:
        """None unless the node is fixed, and its value can be found."""
        if self.graph.fixed[node] and node not in self._values:
            value = exact(self.graph.problem, node, {"step": Fraction(self.k)})
            self._values[node] = None if value is None else real(value)
        return self._values.get(node)

    def ends(self, node: int) -> tuple[float, float]:
        return self.graph.ends(node, self.k)

    def charge(self, node: int, c: Real) -> Real:
        return least(c, *self.ends(node))

    def linear(self, node: int) -> list[tuple[int, Real]] | None:
        """The node as a weighted sum, if a fixed or linear rule fits. It is defined only if all these nodes are."""
        if (value := self.value(node)) is not None:
            return [(CONSTANT, value)]
        op, x, _ = self.nodes[node]
        if op in ("ADD", "SUB"):
            return [(x[0], ONE), (x[1], ONE if op == "ADD" else -ONE)]
        if op == "NEG":
            return [(x[0], -ONE)]
        if op not in ("MUL", "DIV", "SELECT"):
            return None
        first, second = self.value(x[0]), self.value(x[1])
        if op == "SELECT":
            return None if first is None else [(x[1] if first == 1 else x[2], ONE)]
        if op == "MUL" and first is not None:
            return [(x[1], first)]
        if second is not None and (op == "MUL" or second > 0 or second < 0):
            return [(x[0], second if op == "MUL" else 1 / second)]
        return None

    def walk(self, start: Linear, rule: Callable[[int, Real], list[tuple[int, Real]] | None]) -> Linear:
        """Pass each coefficient on to lower numbers, as the rule says. Returns those that are left, in order."""
        weights = {CONSTANT: ZERO} | start
        waiting = sorted(-node for node in start)
        while waiting:
            tick()
            node = -heapq.heappop(waiting)
            passed = [] if weights[node] == 0 else rule(node, weights[node])
            if passed is not None:
                del weights[node]
                for child, weight in passed:
                    if child not in weights:
                        heapq.heappush(waiting, -child)
                    weights[child] = short(weights.get(child, ZERO) + weight)
        return dict(sorted(weights.items()))

    def linearly(self, node: int, c: Real) -> list[tuple[int, Real]] | None:
        parts = self.linear(node)
        return None if parts is None else [(child, c * weight) for child, weight in parts]

    def terms(self, node: int) -> tuple[Linear, Real]:
        """A node's terms, and its constant."""
        weights = self.walk({node: ONE}, self.linearly)
        return weights, weights.pop(CONSTANT)
