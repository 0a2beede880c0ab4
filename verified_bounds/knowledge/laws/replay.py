"""Logged draws as whole runs: episodes, or else blocks of independent rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from verified_bounds.knowledge.laws.samples import Samples
from verified_bounds.knowledge.learned.entry import name_of
from verified_bounds.knowledge.learned.tolerance import episode_rows
from verified_bounds.knowledge.odds import transitions
from verified_bounds.model.problem import Measured
from verified_bounds.model.rows import Ends


@dataclass(frozen=True, eq=False)
class Replay:
    entries: Sequence[Samples]
    draws: Sequence[Mapping[str, Ends]]  # for each entry, as [run, step]
    count: int
    trials: int  # of them are surely no copies
    outside: int  # further runs, which were excluded by their outcome
    unit: str  # "episode" or "block"


def replay_of(entries: Sequence[Samples], by_episodes: bool) -> Replay:
    """The entries are plain, so each has a draw in every row of the log."""
    rows, problem = entries[0].rows, entries[0].rows.problem
    disturbances = {variable.name for variable in problem.disturbances}
    steps = max(
        max(transitions(problem), 1) if not isinstance(entry.noise, Measured)
        else problem.horizon if entry.noise.name in disturbances else 1
        for entry in entries
    )  # fmt: skip
    if by_episodes:
        places = episode_rows(rows, steps, name_of(entries[0].noise))
        trials = rows.log.counted[places].any(axis=1).sum()
    else:
        places = np.arange(len(rows) // steps * steps).reshape(-1, steps)
        trials = rows.log.counted[places].all(axis=1).sum()
    draws = [{name: (low[places], high[places]) for name, (low, high) in e.draws.items()} for e in entries]
    outside = sum(entry.outside for entry in entries)
    return Replay(entries, draws, len(places), int(trials), outside, "episode" if by_episodes else "block")
