"""Looks for a bad run step by step, keeping the worst beginnings. It finds what a gradient cannot: timing a switch."""

import numpy as np

from verified_bounds.search.runs.worst_run import RunFinder, placed
from verified_bounds.step.interface import CONTINUES

_CHOICES = 6  # of the disturbances, for each beginning at each step
_SECONDS_PER_INSTRUCTION = 4e-8
_LEAST_WIDTH, _MOST_STORED = 16, 4_000_000


def follow_beam(finder: RunFinder, seconds: float) -> None:
    """The beam is as wide as that much work allows."""
    objective, random = finder.objective, finder.random
    horizon, disturbances = objective.horizon, len(objective.noise.low)
    width = int(seconds / (_SECONDS_PER_INSTRUCTION * finder.simulator.step_cost * _CHOICES * horizon))
    width = min(width, _MOST_STORED // (horizon * (disturbances + 1)))
    if width < _LEAST_WIDTH or not disturbances:
        return
    position = random.random((width, len(objective.start.low)))
    position[::2] = position[::2].round()
    states = starts = placed(objective.start, position)
    totals, parents, chosen = np.zeros(width), [], []
    for step in range(horizon):
        objective.watch.charge(1e-4 + 1e-7 * width * _CHOICES)
        parent = np.repeat(np.arange(len(states)), _CHOICES)
        position = random.random((len(parent), disturbances))
        position[0::_CHOICES] = position[0::_CHOICES].round()
        position[1::_CHOICES] = 1 - position[0::_CHOICES]
        noise = placed(objective.noise, position)
        runs = finder.simulator.run(states[parent], noise[:, np.newaxis], step, trace=True)
        alive = np.flatnonzero(runs.kinds == CONTINUES)
        if not len(alive):
            break
        reached, so_far = runs.trace[alive, 0, : states.shape[1]], totals[parent[alive]] + runs.totals[alive]
        kept = _spread(reached, so_far, width)
        states, totals = reached[kept], so_far[kept]
        parents.append(parent[alive[kept]])
        chosen.append(noise[alive[kept]])
    line = np.argsort(totals, kind="stable")[: finder.batch]
    noises = finder.random_noise(len(line))
    for step in reversed(range(len(parents))):
        noises[:, step], line = chosen[step][line], parents[step][line]
    finder.explore(starts[line], noises)


def _spread(states: np.ndarray, totals: np.ndarray, width: int) -> np.ndarray:
    """The worst in each cell of a grid, so that the beam does not fill up with near copies of one run."""
    order, low = np.argsort(totals, kind="stable"), states.min(axis=0)
    cells = np.nan_to_num((states[order] - low) / (states.max(axis=0) - low) * width**0.5).astype(np.int64)
    keys = cells @ (1_000_003 ** np.arange(states.shape[1], dtype=np.int64))
    return order[np.sort(np.unique(keys, return_index=True)[1])[:width]]
