"""What the form of a random system allows a grid to do."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draws import Draw, Marginal, Masses
from verified_bounds.claims.lowering.finite_laws import picked
from verified_bounds.claims.random_system import RandomSystem
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.model.evaluation.exact import Point, Real
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import STEP, Problem
from verified_bounds.model.whole import whole_nodes
from verified_bounds.proof.laws.grids.outcomes import is_varying
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.states.multiples import denominators
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.proof.watch import Watch
from verified_bounds.step.hints import StepHints

_HULL_ORDER, _HULL_PIECES = 16, 4


class Added(NamedTuple):
    """A noise whose only effect is to add `factor` times itself to one next state."""

    state: int
    disturbance: int
    law: NamedLaw
    factor: Real


class Game:
    def __init__(
        self, problem: Problem, random: RandomSystem, sign: int, watch: Watch | None, hints: StepHints | None = None
    ) -> None:  # fmt: skip
        self.system = system = random.system
        self.objective = Objective(problem, system, sign, watch, hints)
        self.start_draws, self.step_draws = (
            random.draws_of(system.states),
            random.draws_of(system.disturbances),
        )
        self.marginals = {name: marginal for draw in random.draws for name, marginal in draw.items()}
        # Two nodes for each draw whose masses read the state: those of the value that it took.
        self.mass_nodes = [
            picked(system.graph, system.graph.variable(name), nodes)
            for draw in self.step_draws
            for name, marginal in draw.items()
            if isinstance(marginal, Masses) and is_varying(system.graph, marginal)
            for nodes in zip(*marginal.ends, strict=True)
        ]
        self._others = [system.allowed, system.terminal, system.reward, *self.mass_nodes]
        self.read = system.graph.reads(*self._others, *system.next)

    @cached_property
    def whole_states(self) -> list[bool]:
        """The most states that start whole, and stay so if all of them are."""
        system, start = self.system, self.objective.start
        nodes, point = system.graph.ancestors(system.next), start.low == start.high
        whole = (start.whole == 1) | (point & (start.low == np.floor(start.low)))
        while True:
            flags = zip(
                system.states + system.disturbances, [*whole, *self.objective.noise.whole], strict=True
            )
            found = whole_nodes(system.graph, {variable.name for variable, flag in flags if flag}, nodes)
            kept = (start.whole == 1) | (whole & [node in found for node in system.next])
            if (kept == whole).all():
                return list(map(bool, whole))
            whole = kept

    @cached_property
    def denominator(self) -> int:
        """A number that makes every discounted reward whole, or 0."""
        system = self.system
        whole = [v.name for v, flag in zip(system.states, self.whole_states, strict=True) if flag]
        whole += [v.name for v in system.disturbances if v.whole]
        found = denominators(system.graph, [system.reward], dict.fromkeys(whole, 1))
        return found[system.reward] * (system.discount == 1)

    @cached_property
    def is_steady(self) -> bool:
        """Whether all steps between the first and the last are alike."""
        graph, step = self.system.graph, self.system.graph.variable(STEP)
        known = {
            graph.add(Op.LT, graph.constant(0), step): graph.constant(1),
            graph.add(Op.LE, graph.constant(self.system.horizon - 1), step): graph.constant(0),
        }
        return STEP not in graph.reads(*graph.substitute([*self._others, *self.system.next], known))

    @cached_property
    def hull(self) -> Floats:
        """[state, end], of every run after its first step."""
        start, horizon = self.objective.start, self.system.horizon
        reach = np.tile([np.inf, -np.inf], (horizon, len(start.low), 1))
        tube = plain_tube(_HULL_ORDER, _HULL_PIECES)
        found = tube.follow_here(self.objective, start.low[np.newaxis], start.high[np.newaxis], reach=reach)
        low, high = reach[1:, :, 0].min(axis=0, initial=np.inf), reach[1:, :, 1].max(axis=0, initial=-np.inf)
        is_known = (low <= high) & (found.missed[0] == 0)
        hull = np.where(is_known[:, np.newaxis], np.column_stack([low, high]), [-np.inf, np.inf])
        for i, (state, node) in enumerate(zip(self.system.states, self.system.next, strict=True)):
            if node == self.system.graph.variable(state.name):
                hull[i] = start.low[i], start.high[i]
            if self.whole_states[i]:
                hull[i] = np.ceil(hull[i, 0]), np.floor(hull[i, 1])
        return hull

    @cached_property
    def added(self) -> list[Added]:
        """None, if an adversary has a say in a step: it could answer the noise."""
        system, graph, found = self.system, self.system.graph, dict[int, Added]()
        free = (v.name for v in system.disturbances if v.low != v.high and v.name in self.read)
        nodes = graph.ancestors([*self._others, *system.next])
        if not all(_is_precise(self.marginals.get(name)) for name in free) or any(
            graph[node].op in (Op.SLACK, Op.FLOW) for node in nodes
        ):
            return []
        for j, variable in enumerate(system.disturbances):
            law, readers = self.marginals.get(variable.name), _readers(graph, system.next, variable.name)
            if (
                isinstance(law, NamedLaw)
                and law.is_precise
                and not law.is_whole
                and len(readers) == 1
                and variable.name not in graph.reads(*self._others)
                and (factor := _factor(graph, system.next[readers[0]], variable.name)) is not None
                and ((value := Point(graph)[factor]) > 0 or value < 0)
            ):
                found.setdefault(readers[0], Added(readers[0], j, law, value))
        return list(found.values())

    @cached_property
    def unsmoothed(self) -> tuple[Objective, list[Draw]]:
        """The step before the added noises, which it does not read."""
        system, graph, given = self.system, self.system.graph, self.objective
        names = [system.disturbances[added.disturbance].name for added in self.added]
        zeros = {graph.variable(name): graph.constant(0) for name in names}
        before = replace(system, next=tuple(graph.substitute(system.next, zeros)))
        objective = Objective(given.problem, before, given.sign, given.watch, given.step.hints)
        return objective, [draw for draw in self.step_draws if draw.keys().isdisjoint(names)]


def _is_precise(marginal: "Marginal | None") -> bool:
    if isinstance(marginal, Masses):
        return all(low == high for low, high in marginal.ends)
    return isinstance(marginal, NamedLaw) and marginal.is_precise


def _readers(graph: Graph, nodes: Sequence[int], name: str) -> list[int]:
    return [i for i, node in enumerate(nodes) if name in graph.reads(node)]


def _factor(graph: Graph, node: int, name: str) -> int | None:
    """A constant node, if one path of sums and of products by constants leads from the node to the variable."""
    factor = graph.constant(Fraction(1))
    while (op := graph[node].op) is not Op.INPUT:
        operands = graph[node].operands
        if len(sides := _readers(graph, operands, name)) != 1:
            return None
        node, other = operands[sides[0]], operands[-1 - sides[0]] if len(operands) == 2 else node
        if op is Op.NEG or (op is Op.SUB and sides == [1]):
            factor = graph.add(Op.NEG, factor)
        elif (op is Op.MUL or (op is Op.DIV and sides == [0])) and not graph.reads(other):
            factor = graph.add(op, factor, other)
        elif op not in (Op.ADD, Op.SUB):
            return None
    return factor
