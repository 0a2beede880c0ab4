"""Dynamic programming by the backups that prove a mean, with a choice in each cell. Nothing here is rigorous.

So a table has the cells of its proof, and meets the adversary of its proof.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.planning.laws.lottery import LotteryGame
from verified_bounds.proof.laws.grids.axes import Axis, Boxes
from verified_bounds.proof.laws.grids.links import Links, Source
from verified_bounds.proof.laws.grids.outcomes import Outcomes, outcomes_of
from verified_bounds.proof.laws.grids.sloped import back_up
from verified_bounds.proof.laws.grids.smoothing import smooth
from verified_bounds.proof.laws.grids.sweep import Grid, Sweep

# Given a step, its boxes and `worth[box, choice]`: a choice for each box.
Decide = Callable[[int, Boxes, Floats], Ints]


class ChoosingSweep(Sweep):
    def __init__(self, game: LotteryGame, grid: Grid) -> None:
        super().__init__(game, grid)
        self._grid, self._lottery = grid, game
        read = [variable.name in game.read for variable in game.system.disturbances]
        boxes = self._first.boxes, self._later.boxes, Boxes._make(own[:, read] for own in self.outcomes.boxes)
        self.is_exact = (
            not game.is_replayed
            and not self.taps
            and all(np.allclose(b.low, b.high, 1e-12, 0) for b in boxes)
        )
        self._first = self._first._replace(boxes=_near(self._first.boxes, grid.starts))
        self._later = self._later._replace(boxes=_near(self._later.boxes, grid.states))
        self.outcomes = self._nearby(self.outcomes)

    def choose(self, decide: Decide, ruin: float) -> None:
        """`ruin` is the worth of a step that breaks. It is finite, so that the steps before it can be told apart."""
        weights, count = self._objective.weights, self._lottery.choices
        values = np.zeros((self.cells, 1 + len(self.geometry.sloped)))
        for step, chunks, source in self._steps():
            for state, taps in self.taps.items() if step < len(weights) - 1 else ():
                smooth(values, self.geometry, state, taps, self.watch)
            # The lot is the first draw, so each of its parts can pass for a box of its own.
            odds, boxes = self.outcomes.odds, len(source.boxes.low)
            odds = odds._replace(parts=np.append(1, odds.parts[1:]), masses=odds.masses.copy())
            odds.masses[0, 0] = 1.0
            chunks = [links._replace(begin=links.begin * count) for links in chunks]
            worth = back_up(
                chunks,
                odds,
                self.geometry,
                values,
                weights[step],
                boxes * count,
                len(source.sloped),
                self.watch,
            ).reshape(boxes, count, -1)
            worth[worth[..., 0] == -np.inf, 0] = ruin
            values = worth[np.arange(boxes), decide(step, source.boxes, worth[..., 0])]
            values[values[:, 0] == np.inf, 0] = ruin
            self.watch.charge(3e-8 * worth[..., 0].size)

    def _steps(self) -> Iterator[tuple[int, list[Links], Source]]:
        steps, system = self.steps(), self._game.system
        for step in reversed(range(system.horizon)):
            if self._lottery.is_replayed:
                self.outcomes = self._nearby(
                    outcomes_of(
                        system.graph, system.disturbances, self._objective.noise, self._grid.disturbances,
                        self._lottery.draws_at(step), self.watch,
                    )
                )  # fmt: skip
            yield next(steps)

    def _nearby(self, outcomes: Outcomes) -> Outcomes:
        return outcomes._replace(boxes=_near(outcomes.boxes, self._grid.disturbances, only_endless=True))


def _near(boxes: Boxes, axes: Sequence[Axis], only_endless: bool = False) -> Boxes:
    """Outer cells end one width beyond the inner ones. Far off, all choices would look equally bad."""
    ends = [
        (a.edges[1] - a.width * (not a.whole), a.edges[-2] + a.width) if a.count else (-math.inf, math.inf)
        for a in axes
    ]
    least, most = np.reshape(ends, (-1, 2)).T
    low, high = np.clip(boxes.low, least, most), np.clip(boxes.high, least, most)
    if only_endless:
        low = np.where(np.isinf(boxes.low), np.minimum(low, boxes.high), boxes.low)
        high = np.where(np.isinf(boxes.high), np.maximum(high, boxes.low), boxes.high)
    return boxes._replace(low=low, high=high)
