"""Grids: each variable's line is cut into equal cells, with an outer cell at either end."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.model.fields import Fields

MOST_CELLS = 2**24
MOST_INDEX, MOST_EXPONENT = 2**40, 200


class Axis(NamedTuple):
    """Inner cell k is [k, k + 1]·2^exponent or, if `whole`, the number k. With no `count`, the line is one cell."""

    first: int = 0
    count: int = 0  # type: ignore[assignment]
    exponent: int = 0
    whole: bool = False

    @property
    def size(self) -> int:
        return self.count + 2 if self.count else 1

    @property
    def width(self) -> float:
        return 1.0 if self.whole else math.ldexp(1.0, self.exponent)

    @property
    def is_sloped(self) -> bool:
        return self.count > 0 and not self.whole

    @property
    def edges(self) -> Floats:
        """Of all cells. A whole one holds its upper edge alone."""
        inner = (self.first - self.whole + np.arange(self.count + 1.0)) * self.width if self.count else ()
        return np.concatenate([[-np.inf], inner, [np.inf]])

    def cells(self) -> tuple[Floats, Floats]:
        edges = self.edges
        return edges[:-1] + self.whole, edges[1:]

    def places(self, low: Floats, high: Floats) -> tuple[Ints, Ints]:
        """The first and last of the fewest cells that cover each range."""
        lows, highs = self.cells()
        first = np.maximum(lows.searchsorted(low, "right") - 1, 0)
        return first, np.maximum(highs.searchsorted(high, "left"), first)


class Boxes(NamedTuple):
    """As [box, variable]. A variable's coordinate is (value − middle)/radius, unless the radius is 0."""

    low: Floats
    high: Floats
    middle: Floats
    radius: Floats

    @classmethod
    def around(cls, low: Floats, high: Floats) -> "Boxes":
        middle = low / 2 + high / 2
        radius = np.maximum(high - middle, middle - low) * (1 + 2.0**-50)
        is_wide = (radius > 1e-9 * np.abs(middle) + 1e-100) & (radius < 1e100)
        return cls(low, high, np.where(is_wide, middle, 0.0), np.where(is_wide, radius, 0.0))

    @classmethod
    def within(cls, axis: Axis, low: Floats, high: Floats) -> "Boxes":
        """A part of each cell, with the inner cells' own coordinates."""
        lows, highs = axis.cells()
        is_inner = np.isfinite(highs - lows) & axis.is_sloped
        middle, radius = (
            np.where(is_inner, lows / 2 + highs / 2, 0.0),
            np.where(is_inner, axis.width / 2, 0.0),
        )
        return cls(*(column[:, np.newaxis] for column in (low, high, middle, radius)))

    def take(self, rows: Ints | slice) -> "Boxes":
        return Boxes._make(column[rows] for column in self)


def product(factors: Sequence[Boxes]) -> Boxes:
    """The last factor varies fastest."""
    rows = np.indices([len(factor.low) for factor in factors]).reshape(len(factors), -1) if factors else ()
    taken = [factor.take(own) for factor, own in zip(factors, rows, strict=True)]
    return Boxes._make(map(np.hstack, zip(*taken, strict=True))) if taken else Boxes(*np.empty((4, 1, 0)))


def grid_boxes(axes: Sequence[Axis], hull: Floats) -> Boxes:
    """Outer cells end where `hull[state, end]` does. One that no run reaches stands for the nearest inner point."""
    factors = []
    for axis, (least, most) in zip(axes, hull, strict=True):
        low, high = (ends.copy() for ends in axis.cells())
        low[0], high[-1] = least, most
        if axis.count and least > high[0]:
            low[0] = high[0] = low[1]
        if axis.count and most < low[-1]:
            low[-1] = high[-1] = high[-2]
        factors.append(Boxes.within(axis, low, high))
    return product(factors)


def read_axes(fields: Fields, name: str, is_whole: Sequence[bool]) -> tuple[Axis, ...]:
    rows = fields.array(name, np.int64, len(is_whole), 4).tolist()
    axes = tuple(Axis(first, count, exponent, whole != 0) for first, count, exponent, whole in rows)
    for axis, may_be_whole in zip(axes, is_whole, strict=True):
        is_modest = abs(axis.first) <= MOST_INDEX and abs(axis.exponent) <= MOST_EXPONENT
        fields.require(is_modest and 0 <= axis.count <= MOST_CELLS, name, "an axis is past the limits")
        fields.require(may_be_whole or not axis.whole, name, "an axis is whole, but its variable is not")
    return axes
