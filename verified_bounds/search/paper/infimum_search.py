"""The least reward over each step's region: by branch and bound, or by a solver where the reward is convex."""

from collections.abc import Callable, Sequence

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.interval_array import Interval
from verified_bounds.proof.certificate.claim import Hints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.regions.floors import Multipliers, Region, reward_floors, step_boxes
from verified_bounds.proof.regions.infima import BoxHints, Infima, Order, reward_loop
from verified_bounds.search.paper.convex_search import solve_if_convex
from verified_bounds.search.strategy import Aim, Proof
from verified_bounds.search.trees import middles, refined

_TOLERANCE = 2e-4  # of a step's floor, relative to the mean size of the steps' least rewards
_MOST_LEAVES = 20_000  # at one step
_CUTS_PER_ROUND = 3
_ROUNDS_BEFORE_SOLVER = 5  # few states need no more, and then the solver is never imported

# The regions, and how hints for their infima become a proof.
Regions = tuple[Sequence[Region], Callable[[Infima], Hints]]


def boxes(objective: Objective) -> Regions:
    return step_boxes(objective), BoxHints


class InfimumSearch:
    seconds_per_step = 2e-3  # the scheduler's guess at the first round

    def __init__(self, objective: Objective, lay_out: Callable[[Objective], Regions]) -> None:
        self.objective, self._lay_out = objective, lay_out
        read = objective.system.graph.reads(objective.system.reward)
        self._is_read = np.array([state.name in read for state in objective.system.states])
        self._rounds = 0

    def advance(self, aim: Aim) -> Proof | None:
        solved = None
        if self._rounds == 0:
            self._regions, self._hints = self._lay_out(self.objective)
            self._trees = [Partition.whole() for _ in self._regions]
            self._least = np.full(len(self._regions), np.inf)  # the least reward met at each step
            self._open = list(range(len(self._regions)))
        elif not self._open:
            return None
        elif self._rounds == (1 if self._is_read.sum() > 3 else _ROUNDS_BEFORE_SOLVER) and (
            solved := self._solved()
        ):
            self._open = []
        for _ in range(_CUTS_PER_ROUND):
            self._open = [step for step in self._open if self._cut(step)]
        self._rounds += 1
        infima = Infima(tuple(self._trees), *(solved or ({}, ())))
        return Proof(self._hints(infima), infima.prove(self.objective, self._regions))

    def _solved(self) -> tuple[Multipliers, Order] | None:
        loop = reward_loop(self.objective)
        solution = None if loop is None else solve_if_convex(loop, self._regions, linked=False)
        if loop is None or solution is None:
            return None
        # A step counts as hinted only if it has a key, and a linear reward has no atom to give it one.
        return {(step, 0): {0: 0.0} for step in range(len(self._regions))} | dict(
            solution.multipliers
        ), loop.order

    def _cut(self, step: int) -> bool:
        """Halve the leaves with the lowest floors. False if none is worth it."""
        objective, region, tree = self.objective, self._regions[step], self._trees[step]
        whole = objective.start.whole
        leaves, low, high = region.pieces(tree, whole)
        objective.watch.charge(3e-4 + 3e-7 * low.size)
        middle, splittable = middles(low, high, whole)
        splittable &= self._is_read
        floors, points = reward_floors(objective, step, low, high), _inside(region, middle)
        points = np.where(whole, np.round(points), points)
        met = reward_floors(objective, step, points, points)
        self._least[step] = met.min(initial=self._least[step], where=np.isfinite(met))
        known = np.abs(self._least[np.isfinite(self._least)])
        slack = _TOLERANCE * known.sum() / max(1, len(known))
        failing = np.flatnonzero((floors < self._least[step] - slack) & splittable.any(axis=1))
        if len(failing) == 0 or len(tree.leaves) > _MOST_LEAVES:
            return False
        chosen = failing[np.argsort(floors[failing], kind="stable")[: max(16, len(leaves) // 2)]]
        widths = np.where(splittable, (high - low) / (region.high - region.low), -1.0)[chosen]
        halvings = np.eye(len(whole), dtype=np.int64)[widths.argmax(axis=1)]
        self._trees[step], _ = refined(tree, None, leaves[chosen], low[chosen], high[chosen], whole, halvings)
        return True


def _inside(region: Region, points: Floats) -> Floats:
    """The points, drawn towards the centre of the region's ball until they are in it."""
    points = np.nan_to_num(points, posinf=0.0, neginf=0.0)
    if region.ball is None:
        return points
    centre, radius, metric = region.ball
    distance = metric.length(Interval(points) - centre).high[:, np.newaxis]
    return centre.low + (points - centre.low) * np.fmin(1.0, radius / distance)
