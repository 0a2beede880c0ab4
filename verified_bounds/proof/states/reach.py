"""The boxes that runs reach at each step, and their values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.rounding import float_down
from verified_bounds.model.evaluation.boxes import Enclosures
from verified_bounds.proof.states.links import LinkStore, back_up, list_targets
from verified_bounds.proof.states.numbering import NOWHERE, Numbering, Numbers
from verified_bounds.proof.states.splitting import MOST_TRANSITIONS, Crowded, Uncountable
from verified_bounds.proof.states.transitions import Pieces, Transitions

_ROWS = 2**14  # evaluated at once: they stay in cache
_BOXES_IN_A_JOB = 2**14
_NO_DISCOUNT = np.ones(2)
# The seconds that one core takes, roughly.
_CALL, _TRANSITION, _OPERATION, _STEP, _BACKUP = 3e-4, 1.5e-7, 2e-9, 2e-5, 3e-9


class Layer(NamedTuple):
    """The boxes of one step, in rising order, and the first group of links of each."""

    boxes: Numbers
    groups: Numbers


class Reach:
    def __init__(self, transitions: Transitions, pieces: Pieces, most: int) -> None:
        objective = self.objective = transitions.objective
        self.transitions, self.pieces, self._most = transitions, pieces, most
        self.numbering, self.store = (
            Numbering(len(objective.start.low), objective.watch),
            LinkStore(objective.watch),
        )
        self.layers: list[Layer] = []
        chance = objective.system.chance
        self._chance, self._width = (-1.0, 1) if chance is None else (float_down(chance), 2)
        self._at_once = 1  # boxes

    def explore(self, starts: Numbers) -> Iterator[float]:
        """Fill `layers`. On the way it yields the seconds of work that it has taken on, so that a caller can pause."""
        phases = self.transitions.phases.tolist()
        last_use = {phase: step for step, phase in enumerate(phases)}
        groups_of: dict[int, Numbers] = {}  # by phase and box
        known: dict[tuple[int, bytes], tuple[Layer, bytes]] = {}  # the layers of a long run repeat
        listed, seen = np.unique(starts).tobytes(), np.zeros(0, np.bool_)
        for step, phase in enumerate(phases):
            if (phase, listed) not in known:
                boxes, groups = np.frombuffer(listed, np.int32), groups_of.get(phase, np.empty(0, np.int32))
                if last_use[phase] == phase:
                    own = np.empty(len(boxes), np.int32)
                    yield from self._expand(boxes, step, own)
                else:
                    groups = groups_of[phase] = _padded(groups, self.numbering.count, NOWHERE)
                    own = groups[boxes]
                    new = np.flatnonzero(own == NOWHERE)
                    found = np.empty(len(new), np.int32)
                    yield from self._expand(boxes[new], step, found)
                    own[new] = groups[boxes[new]] = found
                seen, found = (
                    _padded(seen, self.numbering.count, False),
                    np.empty(self.numbering.count, np.int32),
                )
                count = list_targets(self.store.links, own, self._width, seen, found)
                known[phase, listed] = Layer(boxes, own), np.sort(found[:count]).tobytes()
            layer, listed = known[phase, listed]
            self.layers.append(layer)
            self.objective.watch.check()
            yield self._backup_cost(layer)
            if not listed:
                return

    def _expand(self, boxes: Numbers, step: int, groups: Numbers) -> Iterator[float]:
        """Link these boxes, and write where their groups are."""
        done, pieces = 0, self.pieces.low.shape[1]
        while done < len(boxes):
            part = boxes[done : done + self._at_once]
            try:
                sources, results = self.step_from(part, self.pieces, step)
            except Crowded:
                if len(part) == 1:
                    raise
                self._at_once = len(part) // 2
                continue
            groups[done : done + len(part)] = self.store.groups + self._width * np.arange(len(part))
            # For a mean, the first half of a box's pieces are the likely ones.
            self.store.add(
                results, sources // (pieces // self._width), self._width * len(part), self.numbering
            )
            self.objective.watch.check()
            if self.numbering.count > self._most or self.store.groups > 2**30:
                raise Uncountable
            done, self._at_once = done + len(part), max(1, _ROWS * len(part) // len(sources))
            yield self._cost(len(sources))

    def step_from(self, boxes: Numbers, pieces: Pieces, step: int) -> tuple[Ints, Enclosures]:
        rows = min(len(boxes) * pieces.low.shape[1], MOST_TRANSITIONS)
        self.objective.watch.require_room(64 * rows * (self.numbering.boxes.shape[2] + len(pieces.low)))
        sources, results = self.transitions(self.numbering.boxes[boxes], pieces, step, MOST_TRANSITIONS)
        self.objective.watch.charge(self._cost(len(sources)))
        return sources, results

    def _cost(self, rows: int) -> float:
        return _CALL + rows * (_TRANSITION + _OPERATION * self.transitions.operations)

    def _backup_cost(self, layer: Layer) -> float:
        return _STEP + _BACKUP * len(layer.boxes) * self._width * len(self.store) / self.store.groups

    def values(self, step: int, after: Floats | None = None) -> Iterator[tuple[int, Floats]]:
        """Each step from this one down, with its values by box, discounted unless it is step 0.

        `after` are those of the next step's layer, if there is one. The array is reused.
        """
        self.objective.watch.require_room(16 * self.numbering.count)
        later, now = np.empty((2, self.numbering.count))
        if after is not None:
            later[self.layers[step + 1].boxes] = after
        for earlier in range(step, -1, -1):
            self._back_up(earlier, later, now)
            yield earlier, now
            later, now = now, later

    def _back_up(self, step: int, later: Floats, now: Floats) -> None:
        (boxes, groups), transitions = self.layers[step], self.transitions
        discount = transitions.discount if step else _NO_DISCOUNT

        def run(first: int) -> None:
            part = slice(first, first + _BOXES_IN_A_JOB)
            back_up(
                self.store.links,
                boxes[part],
                groups[part],
                later,
                transitions.combine,
                self._chance,
                discount,
                now,
            )

        if len(boxes) > _BOXES_IN_A_JOB:
            in_parallel(run, range(0, len(boxes), _BOXES_IN_A_JOB))
        else:
            run(0)
        self.objective.watch.charge(self._backup_cost(self.layers[step]))
        self.objective.watch.check()


def _padded(array: np.ndarray, length: int, filling: int) -> np.ndarray:
    if len(array) >= length:
        return array
    return np.concatenate([array, np.full(max(length - len(array), len(array)), filling, array.dtype)])
