"""Looks for the action sequence that does best on drawn runs. Each round takes more of them."""

import math

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.planning.laws.drawn_runs import DrawnRuns
from verified_bounds.planning.laws.gallery import Gallery
from verified_bounds.planning.searches.candidate import FIRST_WORK, THOROUGH_COST, Candidate
from verified_bounds.planning.searches.sequences import Sequences

_FEWEST_DRAWS, _FEWEST_IN_TAIL = 16, 4
_TRAILING = 0.1  # of a thorough round, for a search that others have left behind


class DrawnSequenceSearch(Sequences):
    def __init__(self, runs: DrawnRuns, gallery: Gallery) -> None:
        self._runs, self._gallery = runs, gallery
        super().__init__(runs.moves)
        self._outing = gallery.show(self, runs.try_out(self._best))

    def advance(self, growth: float) -> Candidate:
        self._work *= growth
        (self._starts, self._noise), work = self._scenarios(self._work), int(self._work)
        # A beam costs a step of every choice in every scenario, however narrow it is.
        is_affordable = self.moves.horizon * self.moves.count * len(self._starts) <= 10 * work
        rivals = [self._beam(work).sequence] if is_affordable else []
        sequence = self._improved(np.stack([self._best, *rivals]), work)[0]
        if (sequence != self._best).any() and (
            outing := self._runs.try_out(sequence)
        ).score > self._outing.score:
            self._best, self._outing = sequence, self._gallery.show(self, outing)
        needed = THOROUGH_COST * (_TRAILING if self._gallery.is_behind(self._outing) else 1)
        return Candidate(self.rule, work * self.moves.cost >= needed)

    def _first_scenarios(self) -> tuple[Floats, Floats]:
        return self._scenarios(FIRST_WORK)

    def _scenarios(self, work: float) -> tuple[Floats, Floats]:
        """The work goes about equally into more draws and more sequences."""
        runs = self._runs
        fewest = max(_FEWEST_DRAWS, _FEWEST_IN_TAIL / float(runs.goal.share))
        count = min(int(max(math.sqrt(work / self.moves.horizon / len(runs.starts)), fewest)), runs.count)
        draws = self._random.choice(runs.count, count, replace=False)
        return np.concatenate(runs.starts[:, draws]), np.concatenate(runs.noise[:, draws])

    def _scores(self, returns: Floats) -> Floats:
        return self._runs.scores(returns.reshape(*returns.shape[:-1], len(self._runs.starts), -1))
