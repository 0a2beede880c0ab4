"""Minimises a return that is convex in the start and the disturbances, all steps at once."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.model.problem import next_of
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.regions.closed_loop import ClosedLoop
from verified_bounds.proof.regions.floors import Region, step_boxes
from verified_bounds.proof.regions.infima import ConvexHints, return_loop
from verified_bounds.search.runs.steering import Steering
from verified_bounds.search.runs.worst_run import RunFinder, fitted, placed
from verified_bounds.search.strategy import Aim, Proof

if TYPE_CHECKING:
    from verified_bounds.search.paper.convex_program import Solution

# Nodes times steps. The solver cannot be interrupted, so it is only given what it finishes in seconds.
MOST_NODES = 200_000
_FIRST_SECONDS = 0.07
_READING_SECONDS, _SOLVING_SECONDS = 5e-7, 4e-5  # for each node at each step


def solve_if_convex(loop: ClosedLoop, regions: Sequence[Region], linked: bool) -> "Solution | None":
    """None also for a linear formula, which affine forms bound as well without a solver."""
    from verified_bounds.proof.regions.sweep import enough_precision, stages_over
    from verified_bounds.search.paper.convex_program import NotConvex, Program

    watch, nodes = loop.objective.watch, len(loop.nodes) * len(regions)
    if not 0 < nodes <= MOST_NODES:
        return None
    watch.charge(_READING_SECONDS * nodes)
    with enough_precision(loop.objective):
        try:
            program = Program(stages_over(loop, regions), regions, linked)
        except NotConvex:
            return None
    if program.is_linear and regions[0].ball is None:
        return None
    watch.charge(0.03 + _SOLVING_SECONDS * nodes)
    return program.solve()


class ConvexSearch:
    ceiling = np.inf  # it is exact where it applies, so no other method's promise puts it off

    def __init__(self, objective: Objective, finder: RunFinder) -> None:
        self.objective, self.finder = objective, finder
        # The scheduler's guess at the first round. It leaves an easy problem to the others, without a solver.
        self.seconds_per_step = _FIRST_SECONDS / objective.horizon
        self._tried = False

    def advance(self, aim: Aim) -> Proof | None:
        objective, tried, self._tried = self.objective, self._tried, True
        loop = None if tried else return_loop(objective)
        if loop is None or len(loop.nodes) * objective.horizon > MOST_NODES:
            return None
        regions = step_boxes(objective)
        solution = solve_if_convex(loop, regions, linked=True) if len(regions) == objective.horizon else None
        if solution is None:
            return None
        self._try_run(solution.values)
        hints = ConvexHints(solution.multipliers, loop.order)
        return Proof(hints, hints.prove(objective))

    def _try_run(self, values: Mapping[tuple[int, str], float]) -> None:
        """The solver's point is the worst run, where the knowledge that it left out allows that."""
        objective, system = self.objective, self.objective.system
        names = [state.name for state in system.states]

        def table(names: Sequence[str], steps: int) -> Floats:
            return np.array([[values.get((step, name), np.nan) for name in names] for step in range(steps)])

        start = _filled(objective.start, table(names, 1)[0])
        noise = _filled(objective.noise, table([v.name for v in system.disturbances], objective.horizon))
        noise = Steering(objective).towards(start, noise, table([*map(next_of, names)], objective.horizon))
        self.finder.attempt(start[np.newaxis], noise[np.newaxis])


def _filled(box: Box, points: Floats) -> Floats:
    """In the box, and at its middle where the solver had no use for a variable."""
    return fitted(box, np.where(np.isnan(points), placed(box, np.full(len(box.low), 0.5)), points))
