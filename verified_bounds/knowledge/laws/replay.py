"""Logged draws as whole runs: episodes, or else blocks of independent rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from verified_bounds.knowledge.laws.samples import Samples
from verified_bounds.knowledge.learned.entry import name_of
from verified_bounds.knowledge.learned.tolerance import episode_rows
from verified_bounds.knowledge.statistics.binomial import last_passing, part
from verified_bounds.knowledge.statistics.ranks import is_supported
from verified_bounds.model.rows import Ends


@dataclass(frozen=True, eq=False)
class Replay:
    entries: Sequence[Samples]
    draws: Sequence[Mapping[str, Ends]]  # for each entry, as [run, step]
    count: int
    trials: int  # of them are surely no copies
    outside: int  # further runs, which were excluded by their outcome
    unit: str  # "episode" or "block"
    risk: Fraction  # that what is said of these runs errs
    place: int | None  # among all the counts that share the risk, if the noise may have decided the count

    @property
    def steps(self) -> int:
        """The rows that a run takes."""
        return _steps(self.entries)

    def risk_at(self, trials: int, risk: Fraction) -> Fraction:
        """What a part of today's risk would be in a log of so many trials."""
        if self.place is None:
            return risk
        return risk * part(max(self.place + trials - self.trials, 1), True) / part(self.place, True)

    def supports(self, trials: int, miss: Fraction, risk: Fraction) -> bool:
        return is_supported(self.outside, trials, miss, self.risk_at(trials, risk))

    def trials_needed(self, miss: Fraction, risk: Fraction) -> int:
        return 1 + last_passing(lambda trials: not self.supports(trials, miss, risk), 0, 2**62)


def _steps(entries: Sequence[Samples]) -> int:
    return max(1, *(entry.draws_in_a_run for entry in entries))


def replay_of(entries: Sequence[Samples], by_episodes: bool, risk: Fraction) -> Replay:
    """The entries are plain, so each has a draw in every row of the log."""
    rows, steps = entries[0].rows, _steps(entries)
    if by_episodes:
        places = episode_rows(rows, steps, name_of(entries[0].noise))
        trials = rows.log.counted[places].any(axis=1).sum()
    else:
        places = np.arange(len(rows) // steps * steps).reshape(-1, steps)
        trials = rows.log.counted[places].all(axis=1).sum()
    draws = [{name: (low[places], high[places]) for name, (low, high) in e.draws.items()} for e in entries]
    outside = sum(entry.outside for entry in entries)
    place = None
    if not by_episodes and any(entry.adaptive for entry in entries):
        place = (len(rows) + outside) // steps + 1
        risk *= part(place, True)
    unit = "episode" if by_episodes else "block"
    return Replay(entries, draws, len(places), int(trials), outside, unit, risk, place)
