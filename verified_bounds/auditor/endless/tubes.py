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
from ..proofs.tubes import RICHER, Tubes, halves
from ..step.step import Image
from .anchors import Anchor
from .steady import SteadySystem

MORE_LAPS = 3  # for a piece that is not yet inside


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
        self.floor, self.give_up, self.lap = np.inf, -np.inf, tail.lap

    def _take(
        self, k: int, inputs: np.ndarray, reserved: int, tube: np.ndarray, limits: Limits, cuts: Range | None
    ) -> Image:
        image = super()._take(k, inputs, reserved, tube, limits, cuts)
        if k >= self.system.problem.horizon:
            self.floor = np.minimum(self.floor, -image.next[-1, int(self.sign < 0)].max(initial=-np.inf))
        return image

    def arrive(self, pieces: np.ndarray, steps: range) -> bool:
        """Whether each piece is inside an anchor after these steps, or somewhat later, unless its runs end.

        Any number of steps from 1 on is sound, since all of them count for the floor.
        """
        waiting, latest = [(pieces, steps)], steps.stop + MORE_LAPS * self.lap
        while waiting:
            pieces, steps = waiting.pop()
            values = np.full(pieces.shape[2], np.inf)
            for found, _ in self.travel(steps, pieces, values, 0.0) if len(values) else ():
                held = [any(x.holds(piece) for x in self.anchors) for piece in found[:-1].transpose(2, 0, 1)]
                if not all(held):
                    if steps.stop >= latest:
                        return False
                    waiting.append((found[:, :, ~np.array(held)], range(steps.stop, steps.stop + self.lap)))
            if not (values > -np.inf).all():
                return False
        return True


def floors_by_tubes(system: SteadySystem, sign: int, tail: Ending) -> Iterator[float]:
    """A retry allows more symbols and pieces, and halves the boxes of starts."""
    boxes, states = StartBounds.unproved(system, tail.proof.trees[0]).boxes, len(system.states)
    for richer in RICHER:
        laps, lap = Laps(system, sign, tail, richer), range(tail.entry, tail.entry + tail.lap)
        starts = np.zeros((states + 1, HEAD + states, boxes.low.shape[1]))
        starts[:-1] = variables(boxes, states)
        closed = all(laps.arrive(x.piece(tail.step.flatten), lap) for x in laps.anchors)
        if closed and laps.arrive(starts, range(tail.entry)):
            yield float(laps.floor)
        boxes = halves(boxes, system)[1]
