"""Groups the states into blocks that drive one another in one direction only, but for weak influences.

A frame that keeps the blocks apart can be coarse along the driven ones at little cost to their drivers.
"""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.search.runs.worst_run import RunFinder

_WEAK = 0.1  # over a leg, in units of each state's spread
_RUNS = 4
_MOST_LEGS = 16  # that are tried


def spreads_of(points: Floats) -> Floats:
    """Among the points that are finite. 0 where there is none beyond rounding."""
    points = points[np.isfinite(points).all(axis=1)]
    spreads = points.std(axis=0) if len(points) else np.zeros(points.shape[1])
    return np.where(
        (spreads > 1e-9 * np.abs(points).max(axis=0, initial=0.0)) & (spreads < 1e100), spreads, 0.0
    )


def blocks_of(finder: RunFinder, stations: Ints, visits: Floats) -> list[Ints]:
    """Drivers first. `visits[run, station, state]` is NaN once a run has ended."""
    drives = (_influence(finder, stations, visits) > _WEAK) | np.eye(visits.shape[2], dtype=np.bool_)
    for _ in range(len(drives).bit_length()):
        drives = drives @ drives
    leaders = np.unique((drives & drives.T).argmax(axis=1))
    ordered = leaders[np.argsort(drives[leaders].sum(axis=1), kind="stable")]
    return [np.flatnonzero(drives[leader] & drives[:, leader]) for leader in ordered]


def _influence(finder: RunFinder, stations: Ints, visits: Floats) -> Floats:
    """[i, j]: how far state i has moved after a leg, on average, when state j is moved by its spread."""
    states, noise, found = visits.shape[2], finder.random_noise(1), []
    for leg in range(0, len(stations) - 1, 1 + len(stations) // _MOST_LEGS):
        begin, end = stations[leg : leg + 2].tolist()
        here, there = spreads_of(visits[:, leg]), spreads_of(visits[:, leg + 1])
        points = visits[np.isfinite(visits[:, leg + 1]).all(axis=1), leg][:_RUNS]
        nudges = np.diag(np.where(finder.objective.start.whole, 0.0, here))
        trials = (points[:, np.newaxis] + np.vstack([np.zeros(states), nudges])).reshape(-1, states)
        runs = finder.simulator.run(trials, noise[:, begin:end].repeat(len(trials), axis=0), begin)
        arrived = runs.states.reshape(len(points), states + 1, states)
        found += list(np.abs(arrived[:, 1:] - arrived[:, :1]) / np.where(there > 0, there, np.inf))
    return np.nan_to_num(np.mean(found, axis=0)).T if found else np.ones((states, states))
