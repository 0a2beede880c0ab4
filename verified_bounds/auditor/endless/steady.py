"""The system on which tails are proved."""

from fractions import Fraction

import numpy as np

from ..certificate.records import Problem
from ..learning.records import Scope
from ..numbers.ranges import LARGEST, Range
from ..step.system import System


class SteadySystem(System):
    """It pays each step's own reward, and all its steps but the first are alike."""

    steady = True

    def __init__(self, problem: Problem, scope: Scope) -> None:
        super().__init__(problem, scope)
        self.horizon, self.discount = 2**62, Fraction(1)  # so no step is the last

    def _declare_tallies(self) -> None:
        pass

    def _pay(self) -> tuple[int, list[int]]:
        return self._reward, []


def unbounded(ends: np.ndarray) -> Range:
    """Stored low and high ends, in which the largest double stands for no end."""
    return Range(
        np.where(ends[0] == -LARGEST, -np.inf, ends[0]), np.where(ends[1] == LARGEST, np.inf, ends[1])
    )
