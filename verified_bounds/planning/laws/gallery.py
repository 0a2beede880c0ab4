"""The policies found so far under laws, with their drawn runs."""

import math

import numpy as np

from verified_bounds.planning.laws.drawn_runs import DrawnRuns, Outing

_STANDARD_ERRORS = 2.5


class Gallery:
    """It holds each search's own favourite, and the policy whose runs were best."""

    def __init__(self, runs: DrawnRuns) -> None:
        self._runs, self._favourites = runs, dict[object, Outing]()
        self._best: Outing | None = None

    @property
    def best(self) -> Outing:
        assert self._best is not None
        return self._best

    @property
    def latest(self) -> Outing:
        """The favourite of the last search to join."""
        return next(reversed(self._favourites.values()))

    @property
    def scale(self) -> float:
        """What gains are relative to."""
        returns = self.best.returns
        return float(np.abs(returns[np.isfinite(returns)]).sum() / len(returns))

    def show(self, search: object, outing: Outing) -> Outing:
        self._favourites[search] = outing
        if self._best is None or outing.score >= self._best.score:
            self._best = outing
        return outing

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
        if not self._runs.has_adversary:
            return [next(outing for outing in outings if not self.is_behind(outing))]
        return list({id(outing): outing for outing in outings}.values())
