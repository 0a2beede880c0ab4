"""Bounds a formula from below by passing coefficients back through planes that lie under its atoms."""

import operator
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from flint import arb

from .atoms import Stage, times
from .forms import ZERO
from .graph import Node, Value, apply, depth_first, range_of
from .problem import Record, names
from .ranges import EVERYTHING, INF, Range, ball, enclose, hull, meet, middle, over

Multipliers = Mapping[tuple[int, int], Mapping[int, float]]  # by step and node, then by argument
_ON_BALLS: dict[str, Any] = {
    **{op: getattr(arb, op.lower()) for op in ("SQRT", "EXP", "LOG", "SIN", "COS", "TAN", "ATAN", "TANH")},
    **{op: getattr(operator, op.lower()) for op in ("NEG", "ADD", "SUB", "MUL", "POW")},
    **{"DIV": operator.truediv, "POWI": operator.pow, "PI": arb.pi},
}


class Loop:
    """The problem's own formulas, numbered: the reward's and, if `linked`, the final reward's and the next states'."""

    def __init__(self, problem: Record, linked: bool) -> None:
        self.problem, graph, links = problem, problem.graph, dict(problem.equations)
        for expert in problem.experts:
            if expert.alpha in (None, 1) and graph.value(expert.when) == 1:
                links = expert.ranges | links
        self._children = {action: (formula,) for action, formula in problem.policy.items()}
        self._children |= {f"next.{state}": ends for state, ends in links.items()}
        self.nodes, self._numbers = list[Node](), dict[int, int]()
        self.reward = self._walk(problem.reward)
        self.final = self._walk(problem.final_reward) if linked and problem.final_reward is not None else None
        self.next = {
            x: self._walk(graph.variable(f"next.{x}")) for x in names(problem.states) if linked and x in links
        }
        self.is_plain = (
            problem.combine == "sum"
            and not any(variable.values for variable in problem.variables)
            and not any(node.op == "NETWORK" for node in self.nodes)
        )

    def _walk(self, root: int) -> int:
        stated = self.problem.graph.nodes

        def children(node: int) -> tuple[int, ...]:
            op, operands, payload = stated[node]
            return self._children.get(payload, ()) if op == "INPUT" else operands

        for node in depth_first(root, children, self._numbers):
            self._numbers[node] = len(self.nodes)
            self.nodes.append(stated[node]._replace(operands=tuple(self._numbers[i] for i in children(node))))
        return self._numbers[root]

    def _stage(self, step: int, box: Mapping[str, Range]) -> Stage:
        values, fixed = list[Value](), dict[int, arb]()
        for node, (op, children, payload) in enumerate(self.nodes):
            given, is_fixed = [values[child] for child in children], fixed.keys() >= set(children)
            if op != "INPUT":
                value, is_fixed = apply(op, given, payload), is_fixed and op != "UNDEFINED"
            elif len(set(children)) > 1:
                value, is_fixed = hull(*map(range_of, given)), False
            elif children:
                value = given[0]
            else:
                value, is_fixed = (Fraction(step), True) if payload == "step" else (box.get(payload), False)
            values.append(_where_defined(op, list(map(range_of, given))) if value is None else value)
            if is_fixed:
                fixed[node] = _as_ball(value, op, [fixed[child] for child in children])
        return Stage(self.nodes, fixed, list(map(range_of, values)))

    def sweep(
        self, step: int, box: Mapping[str, Range], start: list[tuple[int, arb]], multipliers: Multipliers
    ) -> tuple[arb, dict[str, arb]]:
        """Σ coefficient·node over `start` is at least the total plus Σ left·variable, for states and parameters."""
        stage, total, left = self._stage(step, box), ZERO, dict[str, arb]()
        carried = set(names(self.problem.states + self.problem.parameters))
        coefficients: dict[int, arb] = defaultdict(arb)
        for node, coefficient in start:
            coefficients[node] += coefficient
        for node in reversed(range(len(self.nodes))):
            if (c := coefficients[node]).is_zero():
                continue
            (op, children, name), line = self.nodes[node], stage.linear(node)
            if (hinted := multipliers.get((step, node))) and (atom := stage.atom(node)):
                given = [arb(hinted.get(i, 0.0)) for i in range(len(atom.arguments))]
                line = atom.plane(given) if c * atom.factor > 0 else None
            elif op == "INPUT" and children and not line and (c > 0 or c < 0):
                line = times(children[0 if c > 0 else 1])
            if op == "INPUT" and name in carried:
                left[name] = c
            elif line is None:
                total += charge(c, stage.ranges[node])
            else:
                total += c * line.constant
                for child, weight in line.terms:
                    coefficients[child] += c * weight
        return total, left


def charge(c: arb, extent: Range) -> arb:
    """The least of c·x over a range."""
    at_low, at_high = c * extent[0], c * extent[1]
    return c if c.is_zero() else at_low if c > 0 else at_high if c < 0 else at_low.min(at_high)


def _as_ball(value: Value, op: str, operands: list[arb]) -> arb:
    if isinstance(value, Fraction):
        return ball(value)
    if value is not None and op in _ON_BALLS:
        return _ON_BALLS[op](*operands)
    return operands[0] if op == "INPUT" else arb(*middle(range_of(value)))


def _where_defined(op: str, given: list[Range]) -> Range:
    """The range of an operation that may be undefined on part of its operands' ranges."""
    if op == "DIV":
        return over(*given)
    if op == "LOG" and given[0][1] > 0:
        return -INF, enclose(op, (given[0][1], given[0][1]))[1]
    if op == "SQRT" and given[0][1] >= 0:
        return enclose(op, meet(given[0], (0.0, INF)))
    if op == "POW" and given[0][1] >= 0 and given[1][0] > 0:
        return enclose(op, meet(given[0], (0.0, INF)), given[1])
    return enclose(op, (-1.0, 1.0)) if op in ("ASIN", "ACOS") else (0.0, INF) if op == "POW" else EVERYTHING
