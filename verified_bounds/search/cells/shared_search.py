"""Refines shared cells where the worst paths from the failing starts lose most."""

import functools

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, inlined, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel, thread_count
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.proof.cells.shared import Links, SharedHints, Solved, size_of, through
from verified_bounds.proof.certificate.claim import Hints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import volumes
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.search.cells.cell_search import first_levels
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.strategy import Aim, Proof
from verified_bounds.search.trees import grid, grid_counts, middles, refined

_FIRST_CELLS = 256
_GROWTH = 1.2
_MOST_FLOW_STEPS = 1000
_HUGE = 1e100
_TO_WORST = 0.25
_LEAST_MASS = 1e-13  # of the whole


class SharedSearch:
    seconds_per_step = 2e-4

    def __init__(self, objective: Objective, finder: RunFinder) -> None:
        self.objective, self.finder = objective, finder
        self._last: tuple[SharedHints, Solved] | None = None

    def advance(self, aim: Aim) -> Proof | None:
        hints = self._first() if self._last is None else self._refined(*self._last, aim)
        self._last = None  # frees its memory first
        return None if hints is None else self._prove(hints)

    def resume(self, hints: Hints) -> Proof | None:
        return self._prove(hints) if isinstance(hints, SharedHints) and hints.suits(self.objective) else None

    def _prove(self, hints: SharedHints) -> Proof:
        solved = hints.solve(self.objective)
        self._last = hints, solved
        leaves, low, high = solved.start_bounds.pieces
        worst = np.argsort(solved.start_bounds.values[leaves], kind="stable")[
            : self.finder.batch + len(leaves) // 500
        ]
        self.finder.sample_boxes(low[worst], high[worst])
        return Proof(hints, solved.start_bounds)

    def _first(self) -> SharedHints | None:
        domain, whole = self._domain(), self.objective.start.whole
        if not np.isfinite(domain).all():
            return None
        low, high = domain
        partition = grid(low, high, whole, grid_counts(low, high, whole, _FIRST_CELLS))
        return SharedHints(domain, partition, np.tile(first_levels(self.objective), (len(partition), 1)))

    def _domain(self) -> Floats:
        """What sampled runs visit, with a wide margin, cut down to what one tube allows."""
        objective, finder, start = self.objective, self.finder, self.objective.start
        runs = finder.simulator.run(
            finder.random_starts(finder.batch), finder.random_noise(finder.batch), trace=True
        )
        seen = np.vstack(
            [runs.trace[..., : len(start.low)].reshape(-1, len(start.low)), start.low, start.high]
        )
        low, high = np.nanmin(seen, axis=0), np.nanmax(seen, axis=0)
        reach = np.tile([np.inf, -np.inf], (objective.horizon, len(low), 1))
        tube = plain_tube(len(low), 1).follow_here(
            objective, start.low[np.newaxis], start.high[np.newaxis], reach=reach
        )
        if not np.isfinite(tube.lowest[0]):
            reach[0] = -np.inf, np.inf
        margin = 1.5 * (high - low)
        low, high = (
            np.maximum(low - margin, reach[..., 0].min(axis=0)),
            np.minimum(high + margin, reach[..., 1].max(axis=0)),
        )
        margin = 1e-9 * (high - low)
        return np.array(
            [
                np.where(start.whole, np.floor(low), low - margin),
                np.where(start.whole, np.ceil(high), high + margin),
            ]
        )

    def _refined(self, hints: SharedHints, solved: Solved, aim: Aim) -> SharedHints | None:
        whole, states = self.objective.start.whole, len(hints.domain[0])
        widths = np.where(
            middles(solved.low, solved.high, whole)[1],
            (solved.high - solved.low) / np.ptp(hints.domain, axis=0),
            0,
        )
        halvings = (widths > 0.6 * widths.max(axis=1, keepdims=True)) * (
            np.argsort(np.argsort(-widths), axis=1) < 3
        )
        losses = self._losses(solved, aim) * halvings.any(axis=1)
        count = min(int(_GROWTH * len(losses) / (2 ** min(states, 3) - 1)) + 1, int((losses > 0).sum()))
        if count == 0:
            return None
        chosen = np.argpartition(-losses, count - 1)[:count]
        boxes = (solved.low[chosen], solved.high[chosen], whole)
        partition, origin = refined(
            hints.partition, None, solved.leaves[chosen], *boxes, halvings[chosen] * 1
        )
        return SharedHints(hints.domain, partition, hints.levels[origin])

    def _losses(self, solved: Solved, aim: Aim) -> Floats:
        """For each cell, the failing starts that pass through it, times what its backup gives away.

        Along typical paths these losses add up to the whole gap between the bound and the typical return.
        """
        objective, discount = self.objective, np.array(self.objective.discount)
        starting, low, high = solved.start_bounds.pieces
        shortfall = np.minimum(aim.shortfall(solved.start_bounds.values[starting], low, high), _HUGE)
        weight = (shortfall / shortfall.max()) ** 4 if aim.everywhere else shortfall > 0
        mass, losses = np.zeros((2, len(solved.leaves) + 1))
        sizes = volumes(objective.start, low, high) + 1e-30
        mass[np.searchsorted(solved.leaves, starting)] = np.nan_to_num(weight) * sizes
        mass /= mass.sum() or 1.0
        steps = min(objective.horizon, _MOST_FLOW_STEPS)
        objective.watch.charge(1e-3 + 1e-6 * len(mass) + steps * (2e-5 + 1e-9 * size_of(solved.links)))
        threads = min(thread_count(), len(solved.links))

        def push(parts: list[Links]) -> Floats:
            moved = np.zeros(len(mass))
            for links in parts:
                _flow(links, values, discount, mass, moved, losses)
            return moved

        for step in range(steps):
            objective.watch.check()
            distances = {abs(left - (objective.horizon - step - 1)): left for left in solved.snapshots}
            values = solved.snapshots[distances[min(distances)]]
            mass = functools.reduce(
                np.add, in_parallel(push, [solved.links[i::threads] for i in range(threads)])
            )
        return losses[:-1]


@inlined
def _on_lattice(mass: float) -> float:
    """Sums of such masses are exact, so they do not depend on how the cells are split among threads."""
    return (mass + 1.0) - 1.0


@kernel
def _flow(
    links: Links, values: Floats, discount: Floats, mass: Floats, moved: Floats, losses: Floats
) -> None:
    """Move each cell's mass on, mostly to all its targets alike and partly to the worst, and charge the cell."""
    for cell in range(len(links.first_branch) - 1):
        here = mass[links.begin + cell]
        if here < _LEAST_MASS:
            continue
        least, worst, total, count = _HUGE, len(mass) - 1, 0.0, 0
        begin, end = links.first_branch[cell], links.first_branch[cell + 1]
        for branch in range(begin, end):
            first, last = links.first_target[branch], links.first_target[branch + 1]
            blur = links.rewards[branch, HIGH] - links.rewards[branch, LOW]
            for link in range(first, max(last, first + 1)):
                future = values[links.targets[link]] if link < last else 0.0
                value = min(max(through(links, branch, future, discount), -_HUGE), _HUGE)
                total, count = total + value + (0.5 * blur if blur < _HUGE else 0.0), count + 1
                if value < least:
                    least, worst = value, links.targets[link] if link < last else len(mass) - 1
        moved[worst] += _on_lattice(here * _TO_WORST)
        for link in range(links.first_target[begin], links.first_target[end]):
            moved[links.targets[link]] += _on_lattice(here * (1.0 - _TO_WORST) / count)
        losses[links.begin + cell] += (
            here * (total / max(count, 1) - least + 1e-9 * abs(least)) if count else 0.0
        )
