"""Follows the value function to the worst run."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel
from verified_bounds.proof.objective import Box
from verified_bounds.proof.states.links import Links, LinkStore, worth
from verified_bounds.proof.states.reach import Reach
from verified_bounds.proof.states.transitions import Pieces
from verified_bounds.search.runs.worst_run import fitted

_MOST_KEPT = 2**24  # values; past this, most steps' are worked out again
_POINTS = 256  # tried in a piece of the disturbances
_MOST_REMEMBERED = 4096


class Path(NamedTuple):
    noise: Floats  # [step, disturbance]
    pieces: Ints  # those that it took


class Values:
    """Those of each step's layer."""

    def __init__(self, reach: Reach) -> None:
        self._reach, steps = reach, len(reach.layers)
        total = sum(len(layer.boxes) for layer in reach.layers)
        self._stride = 1 if total < min(_MOST_KEPT, reach.objective.watch.room / 32) else math.isqrt(steps)
        self._kept = {}
        for step, values in reach.values(steps - 1):
            if step % self._stride == 0:
                self._kept[step] = values[reach.layers[step].boxes]
        self.at_start = values  # by box

    def rising(self) -> Iterator[tuple[int, Floats]]:
        reach = self._reach
        for first in range(0, len(reach.layers), self._stride):
            yield first, self._kept[first]
            last = min(first + self._stride, len(reach.layers)) - 1
            if last > first:
                again = islice(reach.values(last, self._kept.get(last + 1)), last - first)
                yield from reversed([(step, values[reach.layers[step].boxes]) for step, values in again])


def points_in(box: Box, low: Floats, high: Floats) -> Floats:
    """[point, side]: the middle of a part of the box, corners, and points anywhere."""
    position = np.random.default_rng(0).random((_POINTS, len(low)))
    position[0], position[1::4] = 0.5, position[1::4].round()
    return fitted(box, low * (1 - position) + high * position)


class Descent:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._links: dict[tuple[int, int, int], tuple[Links, Floats]] = {}

    def path(self, box: int, values: Values) -> Path:
        """From a box of step 0: the worst piece at each step, and the worst of some points in it."""
        reach, objective = self._reach, self._reach.objective
        noise = np.tile(fitted(objective.noise, reach.pieces.low[:, 0]), (objective.horizon, 1))
        # A point may lead to a box that is a little narrower than any of its piece's. That is never the worst.
        later, taken, rising = np.full(reach.numbering.count, np.inf), [], islice(values.rising(), 1, None)
        is_whole = bool((reach.pieces.low == reach.pieces.high).all())
        for step in range(len(reach.layers)):
            objective.watch.check()
            if following := next(rising, None):
                later[reach.layers[step + 1].boxes] = following[1]
            piece, target, noise[step] = self._worst(box, step, -1, later)
            if not is_whole:
                _, reached, noise[step] = self._worst(box, step, piece, later)
                target = reached if reached < len(later) and later[reached] < np.inf else target
            taken.append(piece)
            if following is None or (box := target) < 0:
                break
            later[reach.layers[step + 1].boxes] = np.inf
        return Path(noise, np.unique(taken))

    def _worst(self, box: int, step: int, piece: int, later: Floats) -> tuple[int, int, Floats]:
        """The worst of all pieces, or of one's points: its number, its target and its disturbances."""
        reach = self._reach
        key = box, int(reach.transitions.phases[step]), piece
        if key not in self._links:
            if len(self._links) >= _MOST_REMEMBERED:
                self._links.clear()
            self._links[key] = self._linked(box, step, piece)
        links, points = self._links[key]
        link = _worst_link(links, later, reach.transitions.combine)
        choice = int(np.searchsorted(links.first, link, side="right")) - 1
        return choice, int(links.targets[link]), points[choice]

    def _linked(self, box: int, step: int, piece: int) -> tuple[Links, Floats]:
        reach, pieces = self._reach, self._reach.pieces
        points = pieces.low.T
        if piece >= 0:
            points = points_in(reach.objective.noise, pieces.low[:, piece], pieces.high[:, piece])
            pieces = Pieces(points.T, points.T)
        sources, results = reach.step_from(np.array([box], np.int32), pieces, step)
        store = LinkStore(reach.objective.watch)
        store.add(results, sources, len(points), reach.numbering)
        first, rewards, targets = store.links
        return Links(first[: len(points) + 1], rewards[: len(store)], targets[: len(store)]), points


@kernel
def _worst_link(links: Links, later: Floats, combine: int) -> int:
    worst, least = 0, np.inf
    for link in range(len(links.targets)):
        if links.targets[link] < len(later) and worth(links, link, later, combine) < least:
            worst, least = link, worth(links, link, later, combine)
    return worst
