"""Rigorous replay of a run against the knowledge itself, which is narrower than the system that bounds use."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.interval_array import Interval
from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.variables import position_of
from verified_bounds.knowledge.lipschitz.extension import fits_one_function
from verified_bounds.knowledge.lipschitz.samples import lipschitz_rows
from verified_bounds.model.language.builders import all_of, select
from verified_bounds.model.problem import STEP, Variable, next_of
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.runs.point_tube import Replay, admissible, replay, replay_within
from verified_bounds.proof.runs.run_steps import listed_by_tube
from verified_bounds.step.system import System

if TYPE_CHECKING:
    from verified_bounds.proof.runs.real_run import RealRun


class Position(NamedTuple):
    """A disturbance of the system that moves one next state from the node `low` to the node `high`."""

    disturbance: int
    state: int
    low: int
    high: int


class Anatomy:
    """The nodes of a system's step that say where it went, in the terms of its sources."""

    def __init__(self, objective: Objective) -> None:
        self.problem, self.system = problem, system = objective.problem, objective.system
        self._places = {state.name: i for i, state in enumerate(system.states)}
        self.states = [self._places[state.name] for state in problem.states]
        outcomes = {next_of(state.name) for state in problem.states}
        # Whether the transition of a run's last step matters.
        self.reads_next = problem.pays_for_outcome or not outcomes.isdisjoint(
            problem.graph.reads(problem.terminal)
        )

    @cached_property
    def positions(self) -> list[Position]:
        system, graph = self.system, self.system.graph
        slots = {variable.name: j for j, variable in enumerate(system.disturbances)}
        found = []
        for node, limits in system.limits.items():
            if (name := position_of(limits.state)) in graph.reads(value := graph[node].operands[0]):
                share = graph.variable(name)
                low, high = (graph.substitute([value], {share: graph.constant(end)})[0] for end in (0, 1))
                found.append(Position(slots[name], self._places[limits.state], low, high))
        return found

    @cached_property
    def point(self) -> list[int]:
        """The states and the actions, as `[lipschitz]` orders them."""
        if self.problem.lipschitz is None:
            return []
        rows = lipschitz_rows(self.problem)
        return [self._meanings[name] for name in rows.states + rows.actions]

    @cached_property
    def outcome(self) -> list[int]:
        """next − around, under `[lipschitz]`."""
        problem, graph = self.problem, self.system.graph
        if problem.lipschitz is None:
            return []
        around = [problem.lipschitz.around[state.name] for state in problem.states]
        copies: dict[int, int] = {}
        for node in problem.graph.ancestors(around):
            op, operands, payload = problem.graph[node]
            copied = (copies[operand] for operand in operands)
            copies[node] = (
                self._meanings[payload] if op is Op.INPUT else graph.add(op, *copied, payload=payload)
            )
        pairs = zip(self.states, around, strict=True)
        return [graph.add(Op.SUB, self.system.next[i], copies[node]) for i, node in pairs]

    @cached_property
    def _meanings(self) -> dict[str, int]:
        system = self.system
        meanings = {next_of(name): system.next[i] for name, i in self._places.items()}
        for group in ("states", "parameters", "actions", "disturbances"):
            meanings |= system.shown[group]
        return meanings | {STEP: system.graph.variable(STEP)}

    @property
    def log_decides_each_state(self) -> bool:
        """Whether `[lipschitz]` is the only source, and bounds each next state by itself."""
        rule, states = self.problem.lipschitz, self.problem.states
        return (
            rule is not None
            and (len(states) == 1 or rule.norm == "linf")
            and not any(state.whole for state in states)
            and all(len(limits.ranges) == 1 for limits in self.system.limits.values())
        )


class Confirmer:
    def __init__(self, objective: Objective) -> None:
        self.objective, self.anatomy = objective, Anatomy(objective)

    def replay(self, start: Floats, noise: Floats, pinned: np.ndarray) -> Replay:
        """If it `exists`, the run is genuine at every step and, under `[lipschitz]`, fits one function.

        `pinned` marks steps at which the rows leave no room for rounding. There the run goes wherever a function
        that fits the log and the run so far takes it: McShane's theorem says that there is one.
        """
        if self.objective.problem.lipschitz is None:
            return replay(self._strict, start, noise)
        recording, anatomy = self._recording, self.anatomy
        extra = len(recording.start.low) - len(start)
        steps = np.minimum(np.arange(recording.horizon), len(noise) - 1)
        pinned = pinned[steps] & anatomy.log_decides_each_state
        found = replay_within(
            recording, np.append(start, np.zeros(extra)), self._choices(noise[steps], pinned)
        )
        taken = np.flatnonzero(found.reach[1:, 0, 0] <= found.reach[1:, 0, 1])
        fits = found.exists and self._fits(found.reach[taken + 1, len(start) :], pinned[taken])
        return replace(found, exists=fits, reach=found.reach[: self.objective.horizon, : len(start)])

    def exactly(self, start: Floats, noise: Floats, seconds: float = math.inf) -> "RealRun | None":
        """Far slower than `replay`, but it settles ties between decimals and outlasts chaos."""
        if self.objective.problem.lipschitz is not None or self.objective.problem.flows:
            return None
        from verified_bounds.proof.runs.real_run import real_run  # it imports Arb, which few runs need

        return real_run(self._strict, start, noise, seconds)

    def falls_below(self, start: Floats, noise: Floats, pinned: np.ndarray, goal: Fraction) -> bool:
        """Whether these choices surely give a run, over the real numbers, whose objective is below the goal."""
        replayed = self.replay(start, noise, pinned)
        if replayed.exists and replayed.high < goal:
            return True
        real = self.exactly(start, noise)
        return real is not None and real.high < goal

    def listed(self, start: Floats, noise: Floats, pinned: np.ndarray) -> Floats | None:
        """As `listed_by_tube`, for the first steps of a run that `replay` has shown to exist."""
        return listed_by_tube(self.objective, start, self._choices(noise, pinned))

    def _choices(self, noise: Floats, pinned: np.ndarray) -> Floats:
        choices = np.stack(admissible(self.objective.noise, noise), axis=2)
        if pinned.any() and self.anatomy.log_decides_each_state:
            for position in self.anatomy.positions:
                choices[pinned, position.disturbance] = 0.0, 1.0
        return choices

    def _fits(self, records: Floats, pinned: np.ndarray) -> bool:
        """A free step that the log allows with room for a pinned step's whole range agrees with that step too."""
        if not np.isfinite(records).all():
            return False
        width, states = len(self.anatomy.point), len(self.anatomy.outcome)
        recorded = Interval(records[..., 0], records[..., 1])
        points, outcomes = recorded[~pinned, :width], recorded[:, width : width + states]
        room = np.maximum.accumulate(np.where(pinned[:, np.newaxis], (outcomes - outcomes).high, 0.0))
        outcomes = (outcomes + Interval(-room, room))[~pinned]
        return fits_one_function(self.objective.problem, points.low, points.high, outcomes.low, outcomes.high)

    @cached_property
    def _strict(self) -> Objective:
        """The objective without the runs that only clipping allows."""
        system = self.objective.system
        if system.genuine is None:
            return self.objective
        return self._on(replace(system, allowed=all_of(system.graph, [system.allowed, system.genuine])))

    @cached_property
    def _recording(self) -> Objective:
        """With further states that hold the point and the outcome of the step before."""
        system = self._strict.system
        zero, recorded = system.graph.constant(0), self.anatomy.point + self.anatomy.outcome
        records = tuple(Variable(f"#record {j}", zero, zero) for j in range(len(recorded)))
        system = replace(system, states=system.states + records, next=(*system.next, *recorded))
        return self._on(_with_an_idle_step(system) if self.anatomy.reads_next else system)

    def _on(self, system: System) -> Objective:
        return Objective(self.objective.problem, system, self.objective.sign, self.objective.watch)


def _with_an_idle_step(system: System) -> System:
    """Every run goes on for one more step, which pays nothing, so that its last transition is taken."""
    graph = system.graph
    zero, one, over = graph.constant(0), graph.constant(1), graph.variable("#over")
    out_of_time = graph.add(Op.LE, graph.constant(system.horizon - 1), graph.variable(STEP))
    idle = graph.add(Op.LT, zero, over)
    return replace(
        system,
        horizon=system.horizon + 1,
        states=(*system.states, Variable("#over", zero, zero, whole=True)),
        next=(*system.next, select(graph, out_of_time, one, select(graph, system.terminal, one, zero))),
        reward=select(graph, idle, zero, system.reward),
        terminal=idle,
        allowed=select(graph, idle, one, system.allowed),
    )
