"""Cells that no run leaves: the least reward among those that can still be in use after the prefix."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.forms.layout import LOW
from verified_bounds.arithmetic.rounding import INF, LARGEST
from verified_bounds.claims.lowering.draft import Translation
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.model.problem import STEP
from verified_bounds.proof.cells.shared import SharedHints
from verified_bounds.proof.endless.tails import steady, without_ends
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.start_bounds import occupied
from verified_bounds.step.hints import StepHints
from verified_bounds.step.interface import DOUBTFUL

Mask = NDArray[np.bool_]


def timeless(objective: Objective, hints: StepHints | None) -> Objective:
    """The steady system after its first step, from every start that it could have."""
    loop = steady(objective, 1, hints)
    system, graph, problem = loop.system, loop.system.graph, loop.problem
    one = graph.constant(1)
    reward, terminal, *after = graph.substitute(
        [system.reward, system.terminal, *system.next], {graph.variable(STEP): one}
    )
    stated, copy = (
        {state.name: state for state in problem.states if state.values},
        Translation(problem.graph, graph, {}),
    )
    states = tuple(
        replace(own, low=copy(stated[own.name].low), high=copy(stated[own.name].high))
        if own.name in stated
        else own
        for own in system.states
    )
    system = replace(system, states=states, next=tuple(after), reward=reward, terminal=terminal, allowed=one)
    return Objective(problem, system, loop.sign, loop.watch, hints)


@dataclass(frozen=True, eq=False)
class ClosedCells:
    kind: ClassVar[str] = "closed cells"

    step: StepHints
    cells: SharedHints

    def floor(self, objective: Objective) -> float:
        return self.solve(timeless(objective, self.step), objective.horizon)[0]

    def solve(self, loop: Objective, prefix: int) -> tuple[float, Ints, Floats, Floats]:
        """With the leaves that are ever in use, and their boxes."""
        cells, domain = self.cells, Box.exactly(*self.cells.domain, loop.start.whole)
        leaves, low, high = occupied(cells.partition, domain)
        if not cells.suits(loop):
            return -INF, leaves, low, high
        count, links = len(leaves), cells.link(loop, domain, leaves, low, high)
        owners = [
            part.begin + np.repeat(np.arange(len(part.first_branch) - 1), np.diff(part.first_branch))
            for part in links
        ]
        sources = np.concatenate(
            [own.repeat(np.diff(part.first_target)) for own, part in zip(owners, links, strict=True)]
        )
        targets, owner = np.concatenate([part.targets for part in links]), np.concatenate(owners)

        def after(used: Mask) -> Mask:
            loop.watch.charge(2e-5 + 4e-9 * len(targets))
            loop.watch.check()
            reached = np.zeros(count + 1, np.bool_)
            reached[targets[used[sources]]] = True
            return reached

        used = np.append(np.isin(leaves, occupied(cells.partition, loop.start)[0]), False)
        while not np.array_equal(used, grown := used | after(used)):
            used = grown
        is_doubtful = np.concatenate([part.kinds for part in links])[used[owner]] & DOUBTFUL
        found = leaves[used[:-1]], low[used[:-1]], high[used[:-1]]
        if used[-1] or is_doubtful.any():
            return -INF, *found
        for _ in range(prefix):
            if np.array_equal(used, later := after(used)):
                break
            used = later
        rewards = np.concatenate([part.rewards[:, LOW] for part in links])
        return float(rewards[used[owner]].min(initial=INF)), *found

    def to_data(self) -> Stored:
        return replace(self.cells, domain=np.clip(self.cells.domain, -LARGEST, LARGEST)).to_data()

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective, step: StepHints) -> "ClosedCells":
        cells = SharedHints.from_data(fields, timeless(objective, step))
        return cls(step, replace(cells, domain=without_ends(cells.domain)))
