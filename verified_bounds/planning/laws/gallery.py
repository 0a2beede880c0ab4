"""The jury under laws: it keeps the policies found so far, with their drawn runs."""

import math
from collections.abc import Sequence

import numpy as np

from verified_bounds.planning.laws.drawn_runs import DrawnRuns, Outing
from verified_bounds.planning.laws.tables import Table
from verified_bounds.planning.searches.candidate import NOTABLE_GAIN, Candidate

_STANDARD_ERRORS = 2.5


class Gallery:
    """It holds each search's own favourite, and the policy whose runs were best."""

    def __init__(self, runs: DrawnRuns) -> None:
        self._runs, self._favourites = runs, dict[object, Outing]()
        self._best: Outing | None = None
        self._heard, self.is_decided = -math.inf, False

    @property
    def best(self) -> Outing:
        assert self._best is not None
        return self._best

    @property
    def best_value(self) -> float:
        return self.best.value

    @property
    def scale(self) -> float:
        """What gains are relative to."""
        returns = self.best.returns
        return float(np.abs(returns[np.isfinite(returns)]).sum() / len(returns))

    def enter(self, search: object, tables: Sequence[Table]) -> Outing:
        return self.show(search, self._runs.follow(tables))

    def show(self, search: object, outing: Outing) -> Outing:
        self._favourites[search] = outing
        if self._best is None or outing.score >= self._best.score:
            self._best = outing
        return outing

    def hear(self, candidate: Candidate, seconds: float) -> bool:
        before, self._heard, self.is_decided = self._heard, self.best_value, candidate.optimal
        return (
            self._heard - before > NOTABLE_GAIN * self.scale if candidate.gained is None else candidate.gained
        )

    def is_behind(self, outing: Outing) -> bool:
        """For a mean, by more than chance explains: a table from a finer grid is likely better than it looks."""
        if (
            not self._runs.goal.is_whole_mean
            or not np.isfinite(gaps := self.best.returns - outing.returns).all()
        ):
            return outing.score < self.best.score
        return bool(gaps.mean() > _STANDARD_ERRORS * gaps.std() / math.sqrt(len(gaps)))

    def finalists(self) -> list[Outing]:
        """The likeliest winner first. The others matter only if an adversary may know better than those of the runs."""
        outings = [*reversed(self._favourites.values()), self.best]
        if self.is_decided:
            return outings[:1]
        if not self._runs.has_adversary:
            return [next(outing for outing in outings if not self.is_behind(outing))]
        return list({id(outing): outing for outing in outings}.values())
