"""Follows the value function to the worst run."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel
from verified_bounds.proof.objective import Box
from verified_bounds.proof.states.links import Links, LinkStore, worth
from verified_bounds.proof.states.numbering import NOWHERE, Numbers
from verified_bounds.proof.states.reach import Reach
from verified_bounds.proof.states.transitions import Pieces
from verified_bounds.search.runs.worst_run import fitted

_MOST_KEPT = 2**24  # values; past this, most steps' are worked out again
_POINTS = 256  # tried in a piece of the disturbances
_MOST_REMEMBERED = 256


class Path(NamedTuple):
    noise: Floats  # [step, disturbance]
    pieces: Ints  # those whose bound is below the point that it took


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


class _Options(NamedTuple):
    """By link."""

    worths: Floats
    targets: Numbers
    choices: Ints  # the piece or the point
    noise: Floats  # by choice


class Descent:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._links: dict[tuple[int, int, int], tuple[Links, Floats]] = {}

    def path(self, box: int, values: Values) -> Path:
        """From a box of step 0: the worst piece at each step, and the worst of some points in it."""
        reach, objective, pieces = self._reach, self._reach.objective, self._reach.pieces
        noise = np.tile(fitted(objective.noise, pieces.low[:, 0]), (objective.horizon, 1))
        later, rising = np.full(reach.numbering.count, np.inf), islice(values.rising(), 1, None)
        loose, is_whole = np.zeros(pieces.low.shape[1], np.bool_), np.array_equal(*pieces)
        for step in range(len(reach.layers)):
            objective.watch.charge(5e-5)
            objective.watch.check()
            if following := next(rising, None):
                later[reach.layers[step + 1].boxes] = following[1]
            options = self._options(box, step, -1, later)
            link = int(options.worths.argmin())
            if not is_whole:
                points = self._options(box, step, int(options.choices[link]), later)
                loose[options.choices[options.worths < points.worths.min()]] = True
                # A point may lead to a box that is a little narrower than its piece's, and has no value.
                if points.worths.min() < np.inf:
                    options, link = points, int(points.worths.argmin())
            noise[step] = fitted(objective.noise, options.noise[options.choices[link]])
            if following is None or (box := int(options.targets[link])) == NOWHERE:
                break
            later[reach.layers[step + 1].boxes] = np.inf
        return Path(noise, np.flatnonzero(loose))

    def _options(self, box: int, step: int, piece: int, later: Floats) -> _Options:
        """Among the points of one piece, or for −1 among all pieces."""
        transitions = self._reach.transitions
        key = box, int(transitions.phases[step]), piece
        if key not in self._links:
            if len(self._links) >= _MOST_REMEMBERED:
                self._links.clear()
            self._links[key] = self._linked(box, step, piece)
        links, noise = self._links[key]
        worths = np.empty(len(links.targets))
        _worths(links, later, transitions.combine, worths)
        return _Options(worths, links.targets, np.arange(len(noise)).repeat(np.diff(links.first)), noise)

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
def _worths(links: Links, later: Floats, combine: int, worths: Floats) -> None:
    for link in range(len(worths)):
        worths[link] = worth(links, link, later, combine) if links.targets[link] < len(later) else np.inf
