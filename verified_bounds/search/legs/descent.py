"""Follows the bounds at the stations to a bad run."""

from collections.abc import Sequence

import numpy as np

from verified_bounds.proof.cells.per_step import Layer
from verified_bounds.proof.legs.course import Course
from verified_bounds.search.cells.descent import outlook, worst_starts
from verified_bounds.search.legs.frames import coordinates
from verified_bounds.search.runs.worst_run import RunFinder, placed
from verified_bounds.step.interface import CONTINUES

_OPTIONS = 16  # ways through a leg, for each run


def follow_stations(finder: RunFinder, course: Course, layers: Sequence[Layer], width: int) -> None:
    """Offer the finder the runs that look worst, keeping `width` of them at each station."""
    objective, random = finder.objective, finder.random
    shears, stations = course.counted_shears(objective), [*course.stations.tolist(), objective.horizon]
    states = starts = worst_starts(layers[0], width, random)
    totals, noise = np.zeros(len(starts)), finder.random_noise(len(starts))
    for station in range(1, len(layers) + 1):
        begin, end = stations[station - 1], stations[station]
        parents = np.repeat(np.arange(len(states)), _OPTIONS)
        options = placed(objective.noise, random.random((len(parents), end - begin, noise.shape[2])).round())
        options[::4] = options[::4, :1]
        objective.watch.charge(3e-4)
        runs = finder.simulator.run(states[parents], options, begin)
        going, reached = (runs.kinds == CONTINUES) & (station < len(layers)), totals[parents] + runs.totals
        scores = reached.copy()
        if going.any():
            scores[going] += outlook(layers[station], coordinates(runs.states[going], shears[station]))[0]
        kept = np.argsort(scores, kind="stable")[:width]
        starts, noise = starts[parents[kept]], noise[parents[kept]]
        noise[:, begin:end] = options[kept]
        on = going[kept]
        finder.attempt(starts[~on], noise[~on])
        if not on.any():
            return
        starts, noise, states, totals = starts[on], noise[on], runs.states[kept[on]], reached[kept[on]]
