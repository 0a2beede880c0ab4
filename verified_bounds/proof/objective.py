"""What every prover bounds from below: a system's return, or its negative for an upper bound."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import float_down, float_up, mul_down, mul_up
from verified_bounds.claims.scope import SIGNS, Scope, steady_system
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.problem import STEP, Problem, Variable
from verified_bounds.proof.watch import Watch
from verified_bounds.step.assembly import enclose_constants
from verified_bounds.step.compiler import Step
from verified_bounds.step.hints import StepHints
from verified_bounds.step.system import System
from verified_bounds.step.tape import Tape


class Box(NamedTuple):
    """Ranges whose true ends lie in [low, inner_low] and [inner_high, high]."""

    low: Floats
    high: Floats
    whole: Ints
    inner_low: Floats
    inner_high: Floats

    @classmethod
    def exactly(cls, low: Floats, high: Floats, whole: Ints) -> "Box":
        return cls(low, high, whole, low, high)


class Objective:
    steady_system: Callable[[], System]  # of a claim on an endless problem

    def __init__(
        self,
        problem: Problem,
        system: System,
        sign: int = 1,
        watch: Watch | None = None,
        hints: StepHints | None = None,
    ) -> None:
        self.problem, self.system, self.sign, self.watch = problem, system, sign, watch or Watch()
        self.horizon = system.horizon
        self.start, self.noise = self._box(system.states), self._box(system.disturbances)
        self.discount = (float_down(system.discount), float_up(system.discount))
        self.weights = np.ones((system.horizon, 2))
        if system.discount != 1:
            _powers(*self.discount, self.weights)
        # Follows tubes on a cluster: see cluster/tube_jobs.py.
        self.follower: Callable[..., Any] | None = None
        # Gives the images of cells, if a step stands for several: see proof/legs/course.py.
        self.projector: Callable[..., Any] | None = None

        self.reward = system.reward if sign > 0 else system.graph.add(Op.NEG, system.reward)
        self.step = Step(system, self.reward, self.watch, hints)

    @classmethod
    def of(
        cls, scope: Scope, knowledge: Knowledge, watch: Watch | None = None, hints: StepHints | None = None
    ) -> "Objective":
        """Without hints, the step picks its own."""
        objective = cls(knowledge.problem, scope.system(knowledge), SIGNS[scope.side], watch, hints)
        objective.steady_system = cache(partial(steady_system, knowledge))
        return objective

    def _box(self, variables: Sequence[Variable]) -> Box:
        whole = np.array([v.whole for v in variables], np.int64)
        lows = enclose_constants(self.system.graph, [v.low for v in variables]).T
        highs = enclose_constants(self.system.graph, [v.high for v in variables]).T
        low, inner_low = np.ascontiguousarray(np.where(whole, np.ceil(lows), lows))
        inner_high, high = np.ascontiguousarray(np.where(whole, np.floor(highs), highs))
        return Box(low, high, whole, inner_low, inner_high)

    def compile(self, extra: Sequence[int]) -> Tape:
        """A tape for one step whose results are the next states, the weighted reward, then `extra`."""
        return self.step.tape([self.step.paid, *extra])

    @cached_property
    def cell_tape(self) -> Tape:
        """Also gives the states themselves, since a fork changes how they depend on the symbols."""
        return self.compile([self.system.graph.variable(state.name) for state in self.system.states])

    @cached_property
    def reads_step(self) -> bool:
        system = self.system
        return STEP in system.graph.reads(system.allowed, system.terminal, system.reward, *system.next)


@kernel
def _powers(low: float, high: float, out: Floats) -> None:
    for k in range(1, len(out)):
        out[k, 0], out[k, 1] = max(mul_down(out[k - 1, 0], low), 0.0), mul_up(out[k - 1, 1], high)
