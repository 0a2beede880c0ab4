"""Axes, the grid that they make of the states, and boxes with coordinates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..certificate.fields import require
from ..numbers.ranges import Range

MOST_CELLS = 2**24


class Boxes(NamedTuple):
    """Variables × boxes. A coordinate is (x - middle)·scale, and lies in [-1, 1] but for rounding. Scale 0 is none."""

    sides: Range
    middle: np.ndarray
    scale: np.ndarray

    def take(self, chosen: np.ndarray | slice) -> "Boxes":
        return Boxes(self.sides[:, chosen], self.middle[:, chosen], self.scale[:, chosen])

    def coordinates(self, sides: Range, rows: Sequence[int]) -> Range:
        """Their ranges for these variables, over parts of the boxes."""
        return (sides[rows] - self.middle[rows]) * self.scale[rows]


def stacked(batches: Sequence[Boxes], count: int) -> Boxes:
    """The variables of each batch in turn. All have so many boxes."""
    arrays = [(x.sides.low, x.sides.high, x.middle, x.scale) for x in batches]
    low, high, middle, scale = map(np.vstack, zip([np.empty((0, count))] * 4, *arrays, strict=True))
    return Boxes(Range(low, high), middle, scale)


class Axis:
    """Cell i ends at edge i. Cell 0 and the last are outer ones. All edges are exact."""

    def __init__(self, first: int, count: int, exponent: int, whole: int) -> None:
        self.first, self.count, self.exponent, self.whole = first, count, exponent, bool(whole and count)
        self.sloped, self.size = count > 0 and not whole, count + 2 if count else 1
        self.radius = math.ldexp(0.5, exponent)
        steps = np.arange(first, first + self.size - 1, dtype=float)
        self.edges = steps - 1 if self.whole else steps * 2 * self.radius

    def cells(self, numbers: np.ndarray) -> Boxes:
        """As boxes of one variable."""
        low, high = np.append(-np.inf, self.edges + self.whole), np.append(self.edges, np.inf)
        inner = (numbers > 0) & (numbers <= self.count) & self.sloped
        middle = np.where(inner, self.centres(numbers) * self.radius, 0.0)
        return Boxes(Range(low, high)[numbers][None], middle[None], inner[None] / self.radius)

    def centres(self, numbers: np.ndarray) -> np.ndarray:
        """In radii."""
        return 2.0 * (self.first + numbers) - 1

    def cover(self, x: Range) -> tuple[np.ndarray, np.ndarray]:
        """The first and last of the fewest cells that hold each range."""
        x = x.inward(self.whole)
        first = np.searchsorted(self.edges, x.low, side="left" if self.whole else "right")
        return first, np.maximum(first, np.searchsorted(self.edges, x.high))


def read_axes(rows: np.ndarray, whole: np.ndarray) -> list[Axis]:
    """`whole` says of each variable whether it is."""
    require(len(rows) == len(whole), "a proof by backups must have an axis for each variable")
    axes = [Axis(*row) for row in rows.tolist()]
    require(
        all(w or not x.whole for x, w in zip(axes, whole, strict=True)), "a whole axis needs a whole variable"
    )
    return axes


class Grid:
    """Cells are numbered with the last axis fastest."""

    def __init__(self, axes: list[Axis]) -> None:
        self.axes, self.size = axes, math.prod(axis.size for axis in axes)
        require(self.size <= MOST_CELLS, "a grid has more than 2^24 cells")
        self.strides = [math.prod(axis.size for axis in axes[i + 1 :]) for i in range(len(axes))]
        self.cut = [i for i, axis in enumerate(axes) if axis.count]
        self.sloped = [i for i, axis in enumerate(axes) if axis.sloped]

    def boxes(self, hull: Range) -> Boxes:
        """The outer cells end at the hull. No run meets one beyond it, so that is left as its own inner end."""
        sides = []
        for axis, stride, low, high in zip(self.axes, self.strides, hull.low, hull.high, strict=True):
            cells = axis.cells(np.arange(self.size) // stride % axis.size)
            own = cells.sides
            cut = Range(np.minimum(low, own.high), np.maximum(high, own.low))
            ends = Range(
                np.where(own.low == -np.inf, cut.low, own.low),
                np.where(own.high == np.inf, cut.high, own.high),
            )
            sides.append(cells._replace(sides=ends))
        return stacked(sides, self.size)
