"""What holds of the states in every run: which are whole, and a range for each after the first step."""

from copy import copy

import numpy as np

from ..certificate.records import Claim, Proof, StepHints, TubeHints
from ..formulas.evaluation import Limits
from ..numbers.ranges import Range
from ..numbers.symbols import ranges
from ..proofs.tubes import TubeJob, Tubes
from ..step.denominators import Denominators
from ..step.step import Image
from ..step.system import System


def whole_states(system: System) -> np.ndarray:
    """The largest set of states that start whole, and stay so if all in the set are."""
    following = [system.resolve(node) for node in system.stated[3:]]
    whole = system.whole | ((system.start.low == system.start.high) & (system.start.low % 1 == 0))
    while True:
        denominators = Denominators(system, whole.astype(int).tolist())
        kept = system.whole | (whole & np.array([denominators.of(node) == 1 for node in following]))
        if (kept == whole).all():
            return whole
        whole = kept


class _Watched(Tubes):
    """Keeps the hull of the next states that it meets."""

    def __init__(self, system: System, hints: StepHints) -> None:
        proof = Proof("tubes", (), {}, TubeHints(16, 4, 0.0317, 1e-6, hints.named, ()))
        super().__init__(system, Claim(False, 1, None, None, None, None, hints, (proof,)), 0, 1)
        self.hull = Range(np.full(len(system.states), np.inf), np.full(len(system.states), -np.inf))

    def _take(
        self, k: int, inputs: np.ndarray, reserved: int, tube: np.ndarray, limits: Limits, cuts: Range | None
    ) -> Image:
        image = super()._take(k, inputs, reserved, tube, limits, cuts)
        met = ranges(image.next)[:, image.goes_on]
        self.hull = self.hull.hull(Range(met.low.min(1, initial=np.inf), met.high.max(1, initial=-np.inf)))
        return image


def find_hull(system: System, hints: StepHints, whole: np.ndarray) -> Range:
    unpaid = copy(system)
    unpaid.reward = system.graph.zero
    tube, start = _Watched(unpaid, hints), system.start
    (value,) = tube.follow(TubeJob(0, start.low[:, None], start.high[:, None], 1, 0.0))
    hull = tube.hull.inward(whole)
    known = (value > -np.inf) & (hull.low <= hull.high)
    fixed = np.array([after == state for after, state in zip(system.next, system.variables, strict=False)])
    low, high = np.where(known, hull.low, -np.inf), np.where(known, hull.high, np.inf)
    return Range(np.where(fixed, start.low, low), np.where(fixed, start.high, high))
