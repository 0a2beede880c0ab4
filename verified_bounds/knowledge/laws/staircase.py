"""Bounds on a distribution function, read from level to value: a draw is F⁻¹(U) for a uniform level U."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from verified_bounds.arithmetic.compiled.jit import Floats

Stairs = tuple[ArrayLike, ArrayLike]  # levels, and a value for each


@dataclass(frozen=True, eq=False)
class Staircase:
    """Above floor_levels[j] a draw is at least floors[j]. Up to ceiling_levels[j] it is at most ceilings[j].

    All four rise. The first floor and the last ceiling hold at every level.
    """

    floor_levels: Floats
    floors: Floats
    ceiling_levels: Floats
    ceilings: Floats

    @classmethod
    def of(
        cls, low: float, high: float, floors: Stairs = ((), ()), ceilings: Stairs = ((), ())
    ) -> "Staircase":
        """From a sure range, and statements in any order."""
        levels, values = _rising(np.append(floors[0], 0.0), np.append(floors[1], low))
        upper_levels, upper_values = _rising(-np.append(ceilings[0], 1.0), -np.append(ceilings[1], high))
        return cls(levels, values, -upper_levels[::-1], -upper_values[::-1])

    @property
    def low(self) -> float:
        return float(self.floors[0])

    @property
    def high(self) -> float:
        return float(self.ceilings[-1])

    @property
    def levels(self) -> Floats:
        """Those at which either bound changes, with 0 and 1."""
        return np.union1d(self.floor_levels, self.ceiling_levels)

    def __and__(self, other: "Staircase") -> "Staircase":
        floors = np.append(self.floor_levels, other.floor_levels), np.append(self.floors, other.floors)
        ceilings = (
            np.append(self.ceiling_levels, other.ceiling_levels),
            np.append(self.ceilings, other.ceilings),
        )
        return Staircase.of(-np.inf, np.inf, floors, ceilings)

    def whole(self) -> "Staircase":
        return Staircase(
            self.floor_levels, np.ceil(self.floors), self.ceiling_levels, np.floor(self.ceilings)
        )

    def between(self, levels: Floats) -> tuple[Floats, Floats]:
        """The ends of the draws between each rising level and the next."""
        return (
            self.floors[self.floor_levels.searchsorted(levels[:-1], "right") - 1],
            self.ceilings[self.ceiling_levels.searchsorted(levels[1:], "left")],
        )

    def crossing(self) -> float | None:
        """A level just above which no value is left, if there is one."""
        low, high = self.between(levels := self.levels)
        return float(levels[np.argmax(low > high)]) if (low > high).any() else None


def _rising(levels: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Without the statements that follow from others."""
    order = np.lexsort((-values, levels))
    levels, values = levels[order], np.maximum.accumulate(values[order])
    is_new = np.append(True, values[1:] > values[:-1])
    return levels[is_new], values[is_new]
