"""The problem's own formulas under its policy, numbered as docs/certificate-regions.md says."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.knowledge.sources import stated_sources
from verified_bounds.model.evaluation.boxes import BoxEvaluator, Enclosures
from verified_bounds.model.problem import STEP, Problem, next_of
from verified_bounds.model.stored.problem_data import node_numbers
from verified_bounds.proof.objective import Objective
from verified_bounds.step.hints import Name


def _end_of(name: str) -> str:
    """An input for each next state, so that two with the same ends never pass for one number."""
    return f"#which end of {name}"


def links_of(problem: Problem) -> dict[str, tuple[int, int]]:
    """For each state that has one, the first range that surely holds its next value."""
    links: dict[str, tuple[int, int]] = {}
    for source in stated_sources(problem):
        if source.alpha is None and problem.graph.value(source.when) == 1:
            links = dict(source.ranges) | links
    return {state.name: links[state.name] for state in problem.states if state.name in links}


class OutOfOrder(Exception):
    pass


class ClosedLoop:
    """The reward's formulas and, if `linked`, those of the final reward and the next states.

    Nodes go by their place in `nodes`, and every node comes after its `children`. `order` is a hint for that
    list. Without one, nodes come as a depth-first walk finishes them. Raises `OutOfOrder` if it breaks a rule.
    """

    def __init__(self, objective: Objective, linked: bool, order: Sequence[Name] | None = None) -> None:
        problem = objective.problem
        self.objective, self.problem, self.graph = objective, problem, problem.graph.copy()
        links = links_of(problem)
        self._meanings = {action: (formula,) for action, formula in problem.policy.items()} | {
            next_of(state): ends for state, ends in links.items()
        }
        self.nodes: list[int] = []
        self.children: list[tuple[int, ...]] = []
        self.fixed: list[bool] = []
        self.closed: list[int] = []  # in `graph`, with actions and next states written out
        self._places: dict[int, int] = {}
        self._next: dict[Name, int] = {
            ("next", state.name): self.graph.variable(next_of(state.name)) for state in problem.states
        }
        if order is not None:
            self._follow(order)
        place = self._walk if order is None else self._place
        self.reward = place(problem.reward)
        self.final = place(problem.final_reward) if linked and problem.final_reward is not None else None
        self.next = {state: place(self._next["next", state]) for state in links if linked}
        self.carried = {variable.name for variable in problem.states + problem.parameters}

    @property
    def order(self) -> tuple[Name, ...]:
        names = {node: name for name, node in self._by_name().items()}
        return tuple(names[node] for node in self.nodes)

    @cached_property
    def is_plain(self) -> bool:
        problem, final = self.problem, self.problem.final_reward
        return (
            problem.combine == "sum"
            and not problem.flows
            and not any(variable.values for variable in problem.variables)
            and not any(self.graph[node].op is Op.NETWORK for node in self.nodes)
            and (final is None or self.graph.reads(final) <= self.carried | {STEP})
        )

    @cached_property
    def reads_step(self) -> bool:
        return STEP in self.graph.reads(*self.nodes)

    def ranges(self, steps: Sequence[int], low: Floats, high: Floats) -> Enclosures:
        """Of every node at these steps, given a box of the system's states for each."""
        system, noise = self.objective.system, self.objective.noise
        inputs: dict[str, tuple[Floats | float, Floats | float]] = {
            next_of(state.name): (-np.inf, np.inf) for state in self.problem.states
        }
        inputs |= {state.name: (low[:, i], high[:, i]) for i, state in enumerate(system.states)}
        inputs |= {v.name: (noise.low[j], noise.high[j]) for j, v in enumerate(system.disturbances)}
        inputs |= {_end_of(next_of(state.name)): (0.0, 1.0) for state in self.problem.states}
        clock = np.array(steps, np.float64)
        return self._evaluator(inputs | {STEP: (clock, clock)})

    @cached_property
    def _evaluator(self) -> BoxEvaluator:
        return BoxEvaluator(self.graph, self.closed)

    def _by_name(self) -> dict[Name, int]:
        return {**self._next, **{number: node for node, number in node_numbers(self.problem).items()}}

    def _children(self, node: int) -> tuple[int, ...]:
        op, operands, payload = self.graph[node]
        return self._meanings.get(payload, ()) if op is Op.INPUT else operands

    def _place(self, node: int) -> int:
        if node not in self._places:
            raise OutOfOrder
        return self._places[node]

    def _follow(self, order: Sequence[Name]) -> None:
        for node in map(self._by_name().get, order):
            if node is None or node in self._places:
                raise OutOfOrder
            self._append(node, tuple(map(self._place, self._children(node))))

    def _walk(self, root: int) -> int:
        pending = [root]
        while pending:
            children = self._children(pending[-1])
            if pending[-1] in self._places:
                pending.pop()
            elif missing := [child for child in children if child not in self._places]:
                pending += reversed(missing)
            else:
                self._append(pending.pop(), tuple(self._places[child] for child in children))
        return self._places[root]

    def _append(self, node: int, children: tuple[int, ...]) -> None:
        graph = self.graph
        op, _, payload = graph[node]
        closed = [self.closed[child] for child in children]
        fixed = all(self.fixed[child] for child in children)
        if not children:
            meaning, fixed = node, op in (Op.CONST, Op.PI) or (op, payload) == (Op.INPUT, STEP)
        elif op is not Op.INPUT:
            meaning = graph.add(op, *closed, payload=payload)
        elif children[0] == children[-1]:
            meaning = closed[0]
        else:
            # A choice that no box decides has the hull of both ends as its range.
            either = graph.add(Op.LT, graph.variable(_end_of(payload)), graph.constant(Fraction(1, 2)))
            meaning, fixed = graph.add(Op.SELECT, either, *closed), False
        self._places[node] = len(self.nodes)
        self.nodes.append(node)
        self.children.append(children)
        self.closed.append(meaning)
        self.fixed.append(fixed)
