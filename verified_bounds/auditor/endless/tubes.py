"""The tail `anchored tubes`: every run enters an anchor, and from any anchor it comes to one again."""

from collections.abc import Iterator
from copy import copy

import numpy as np

from ..certificate.records import Claim, Ending
from ..formulas.evaluation import Limits
from ..numbers.forms import HEAD
from ..numbers.ranges import Range
from ..numbers.symbols import variables
from ..proofs.start_bounds import StartBounds
from ..proofs.tubes import RICHER, End, Tubes, halves
from ..step.step import Image
from .anchors import Anchor
from .steady import SteadySystem

LAPS = 3  # the most that a piece is followed after the entry
OFTEN = 16  # steps between looks at whether it is inside, besides those that the hints ask for


class Laps(Tubes):
    """Carries no return. `floor` is the least σ·reward that it has met from the horizon on."""

    def __init__(self, system: SteadySystem, sign: int, tail: Ending, richer: int) -> None:
        unpaid = copy(system)
        unpaid.reward = system.graph.zero
        claim = Claim(False, sign, None, None, None, None, tail.step, (tail.proof,))
        super().__init__(unpaid, claim, 0, richer, [system.reward])
        self.anchors = [
            Anchor(system, tail.proof.arrays, i) for i in range(len(tail.proof.arrays["centres"]))
        ]
        self.floor, self.give_up, self.entry, self.lap = np.inf, -np.inf, tail.entry, tail.lap

    def _take(
        self, k: int, inputs: np.ndarray, reserved: int, tube: np.ndarray, limits: Limits, cuts: Range | None
    ) -> Image:
        image = super()._take(k, inputs, reserved, tube, limits, cuts)
        if k >= self.system.problem.horizon:
            self.floor = np.minimum(self.floor, -image.next[-1, int(self.sign < 0)].max(initial=-np.inf))
        return image

    def _advance(
        self, k: int, before: np.ndarray, tube: np.ndarray, values: np.ndarray, end: End | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A piece that is inside an anchor is followed no further. That is sound after any step, as all laps count."""
        pieces, tube = super()._advance(k, before, tube, values, end)
        if (k + 1) % OFTEN and (k + 1 - self.entry) % self.lap:
            return pieces, tube
        held = [any(x.holds(piece) for x in self.anchors) for piece in pieces[:-1].transpose(2, 0, 1)]
        outside = ~np.array(held, bool)
        return pieces[:, :, outside], tube[outside]

    def arrive(self, pieces: np.ndarray, first: int) -> bool:
        """Whether all runs from these pieces at this step stay defined until they end or are inside an anchor."""
        values, steps = np.full(pieces.shape[2], np.inf), range(first, self.entry + LAPS * self.lap)
        left = len(values) and next(self.travel(steps, pieces, values, 0.0), None)
        return not left and bool((values > -np.inf).all())


def floors_by_tubes(system: SteadySystem, sign: int, tail: Ending) -> Iterator[float]:
    """A retry allows more symbols and pieces, and halves the boxes of starts."""
    boxes, states = StartBounds.unproved(system, tail.proof.trees[0]).boxes, len(system.states)
    for richer in RICHER:
        laps = Laps(system, sign, tail, richer)
        starts = np.zeros((states + 1, HEAD + states, boxes.low.shape[1]))
        starts[:-1] = variables(boxes, states)
        closed = all(laps.arrive(x.piece(tail.step.flatten), tail.entry) for x in laps.anchors)
        if closed and laps.arrive(starts, 0):
            yield float(laps.floor)
        boxes = halves(boxes, system)[1]
