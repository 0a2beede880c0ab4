"""Runs the searches with ever more work, for as long as a jury finds that they gain."""

from collections.abc import Sequence
from dataclasses import dataclass

from verified_bounds.api.certify import Progress
from verified_bounds.planning.searches.candidate import Jury, Search
from verified_bounds.search.budget import Budget

_EARLY_GROWTH, _GROWTH = 3.0, 2.0  # of the work, from round to round
_LEAST_GROWTH = 1.3  # for a last round, cut to fit the time
_PATIENCE = 2  # rounds


@dataclass(eq=False)
class Entrant:
    search: Search
    share: float  # of the time
    growth: float = 1.0
    seconds: float = 0.0  # of counted work
    is_cut: bool = False  # whether a round was made smaller to fit the time limit
    idle: int = 0  # rounds without a notable gain
    stopped: str | None = None


class Rounds:
    """The last entrant is the main one."""

    def __init__(self, entrants: Sequence[Entrant], jury: Jury, budget: Budget, has_a_choice: bool) -> None:
        self._entrants, self.jury, self._budget, self._has_a_choice = entrants, jury, budget, has_a_choice

    def run(self, progress: Progress | None) -> None:
        while not self.jury.is_decided and (waiting := [e for e in self._entrants if e.stopped is None]):
            self._round(min(waiting, key=lambda entrant: entrant.seconds / entrant.share))
            if progress is not None:
                progress(self._budget.elapsed(), {"best plan": self.jury.best_value})

    @property
    def stopped(self) -> str:
        return (
            "optimal"
            if self.jury.is_decided
            else self._budget.watch.reason or self._entrants[-1].stopped or "time"
        )

    def _round(self, entrant: Entrant) -> None:
        budget = self._budget
        began, real_began = budget.watch.work, budget.elapsed()
        candidate = entrant.search.advance(entrant.growth)
        entrant.idle = 0 if self.jury.hear(candidate, budget.watch.work - began) else entrant.idle + 1
        entrant.seconds += budget.watch.work - began
        # Only the limit reads real time. A round that it has cut down cannot show that the search has stalled.
        affordable = 0.8 * (budget.limit - budget.elapsed()) / (budget.elapsed() - real_began + 1e-9)
        was_cut, growth = entrant.is_cut, _GROWTH if candidate.thorough else _EARLY_GROWTH
        entrant.growth, entrant.is_cut = min(growth, affordable), was_cut or affordable < growth
        if candidate.exhausted or not self._has_a_choice:
            entrant.stopped = "stalled"
        elif candidate.thorough and entrant.idle >= _PATIENCE:
            entrant.stopped = "time" if was_cut else "stalled"
        elif entrant.growth < _LEAST_GROWTH:
            entrant.stopped = "time"
