"""Approximate steps of a problem under any of its choices. Nothing here is rigorous."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.claims.lowering.chain import lower
from verified_bounds.claims.lowering.returns import EXTREME
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.problem import Problem
from verified_bounds.planning.policies.choices import CHOICE, Choices
from verified_bounds.planning.policies.rules import Rule, rule_node
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.watch import Watch
from verified_bounds.search.runs.simulation import BROKEN, EXCLUDED, Simulator
from verified_bounds.search.trees import Mask
from verified_bounds.step.interface import CONTINUES
from verified_bounds.step.system import System

# For each kind of return: how it takes in a further reward, and a value that changes nothing.
_JOINS = {"sum": (np.add, 0.0), "min": (np.minimum, 1e300), "max": (np.maximum, -1e300)}


class Outcomes(NamedTuple):
    gains: Floats  # discounted; −∞ where a formula is undefined or nothing bounds the next state
    states: Floats
    continues: Mask


class Moves:
    """The system's last disturbance is the number of the choice."""

    def __init__(self, problem: Problem, system: System, watch: Watch) -> None:
        self._objective = Objective(problem, system, watch=watch)
        self.count, self.horizon = int(self._objective.noise.high[-1]) + 1, problem.horizon
        self._simulator = Simulator(self._objective)
        self.cost = self._simulator.step_cost
        self.names = [state.name for state in self._objective.system.states]
        self.start, self.noise = self._objective.start, Box._make(ends[:-1] for ends in self._objective.noise)
        self.join, self.nothing = _JOINS[problem.combine]
        self._extreme = [i for i, name in enumerate(self.names) if name == EXTREME]

    @classmethod
    def of(cls, choices: Choices, watch: Watch, anywhere: bool = False) -> "Moves":
        """With `anywhere`, runs start in the whole start box, and the system's states are the problem's own."""
        # As a parameter, the choice is known before a step's outcome, as an action is.
        problem = choices.numbered_by(choices.problem.graph.variable(CHOICE))
        problem = replace(problem, parameters=(*problem.parameters, choices.number))
        system = lower(_from_anywhere(problem) if anywhere else problem, Knowledge(problem).sources)
        return cls(problem, _chosen_anew(system), watch)

    def step(self, step: int, states: Floats, noise: Floats, choices: Ints) -> Outcomes:
        """States and noise have their variables last. The other axes broadcast with those of the choices."""
        shape = np.broadcast_shapes(states.shape[:-1], noise.shape[:-1], choices.shape)
        starts = np.array(np.broadcast_to(states, (*shape, len(self.names)))).reshape(-1, len(self.names))
        starts[:, self._extreme] = self.nothing
        runs = self._simulator.run(starts, _inputs(noise, choices, shape).reshape(len(starts), 1, -1), step)
        self._objective.watch.charge(1e-4 + 5e-8 * starts.size)  # what a search does with them
        continues, gains = runs.kinds == CONTINUES, runs.totals
        for i in self._extreme:
            # The system carries such a return in a state, and pays it only at the end.
            gains = np.where(continues, runs.states[:, i], gains)
            runs.states[:, i] = 0.0
        gains[runs.kinds & BROKEN > 0] = -np.inf
        return Outcomes(gains.reshape(shape), runs.states.reshape(*shape, -1), continues.reshape(shape))

    def returns(self, starts: Floats, noise: Floats, sequences: Ints) -> Floats:
        """[sequence, scenario], for `starts[scenario]` and `noise[scenario, step]`. −∞ for a run that breaks."""
        shape = (len(sequences), len(starts), self.horizon)
        inputs = _inputs(noise, sequences[:, np.newaxis], shape).reshape(
            shape[0] * shape[1], self.horizon, -1
        )
        runs = self._simulator.run(np.tile(starts, (len(sequences), 1)), inputs)
        return np.where(runs.kinds & BROKEN, -np.inf, runs.totals).reshape(shape[:2])

    def allows(self, starts: Floats) -> Mask:
        """Which starts meet `assume`."""
        noise = np.tile(self._objective.noise.inner_low, (len(starts), 1, 1))
        return self._simulator.run(starts, noise).kinds != EXCLUDED

    def under(self, rule: Rule, sign: int) -> Objective:
        """The closed loop, with the same states and noise."""
        system = self._objective.system
        graph = system.graph.copy()
        chosen = {graph.variable(CHOICE): rule_node(graph, rule, graph.constant)}
        reward, terminal, *following = graph.substitute(
            [system.reward, system.terminal, *system.next], chosen
        )
        closed = System(
            graph, system.horizon, system.discount, system.states, system.disturbances[:-1],
            tuple(following), reward, terminal, system.allowed,
        )  # fmt: skip
        return Objective(self._objective.problem, closed, sign, self._objective.watch)


def _inputs(noise: Floats, choices: Ints, shape: tuple[int, ...]) -> Floats:
    inputs = np.empty((*shape, noise.shape[-1] + 1))
    inputs[..., :-1], inputs[..., -1] = noise, choices
    return inputs


def _from_anywhere(problem: Problem) -> Problem:
    return replace(problem, states=tuple(replace(state, values=()) for state in problem.states), assume=())


def _chosen_anew(system: System) -> System:
    """The choice as the last disturbance."""
    at = [state.name for state in system.states].index(CHOICE)
    return replace(
        system,
        states=system.states[:at] + system.states[at + 1 :],
        next=system.next[:at] + system.next[at + 1 :],
        disturbances=(*system.disturbances, system.states[at]),
    )
