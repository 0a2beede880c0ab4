"""The cells that cover the next states of some links, and what the cells' functions give over them."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ..certificate.log import group_rows
from ..control import tick
from ..numbers.ranges import TINY, Range
from .axes import Grid
from .functions import pad

MOST_WITH_OUTER = 64  # a link that meets an outer cell and covers more may go anywhere
ENDLESS = 1e150  # radii
PAIRS = 2**16  # of a link and a cell, at once


class Side(NamedTuple):
    """The covered part of each cell along a sloped axis, in radii."""

    middle: np.ndarray  # from the cell's centre
    half: np.ndarray
    place: np.ndarray  # the middle, from the link's origin


class Block(NamedTuple):
    """Links with covers of one shape. Arrays have an axis for each that is cut, and a last one for the links."""

    links: np.ndarray
    cells: np.ndarray
    shares: list[np.ndarray]  # of the range, along each axis that is cut
    sides: list[Side]


class Cover:
    """Along each sloped axis, a link's `origin` is its first cell's centre, and it stays within `reach` of that."""

    def __init__(self, grid: Grid, ranges: Range, goes_on: np.ndarray) -> None:
        self.grid, count = grid, len(goes_on)
        covers = np.array([axis.cover(ranges[i]) for i, axis in enumerate(grid.axes)])
        first, last = covers[:, 0], covers[:, 1]
        sizes, tops = (last - first + 1)[grid.cut], np.array([axis.size - 1 for axis in grid.axes])[:, None]
        outer = ((first == 0) | (last == tops))[grid.cut].any(axis=0)
        self.anywhere = goes_on & outer & (sizes.prod(axis=0) > MOST_WITH_OUTER)

        radii = np.array([axis.radius for axis in grid.axes])[:, None]
        scaled = Range(*(np.clip(end / radii, -ENDLESS, ENDLESS) for end in (ranges.low, ranges.high)))
        self.origin = np.reshape(
            [grid.axes[i].centres(first[i]) for i in grid.sloped], (len(grid.sloped), count)
        )
        self.reach = (scaled[grid.sloped] - self.origin).magnitude() + 2
        self.endless = scaled[grid.sloped].magnitude() >= ENDLESS

        # Sizes are rounded up to three bits, so that there are few shapes. A cover then repeats its last cells.
        unit = 1 << np.maximum(np.frexp(sizes)[1].astype(np.intp) - 3, 0)
        links = np.flatnonzero(goes_on & ~self.anywhere)
        shapes = (-(-sizes // unit) * unit).T[links]
        examples, group = group_rows(shapes)
        self.blocks = []
        for number, shape in enumerate(shapes[examples]):
            own, most = links[group == number], max(1, PAIRS // int(shape.prod()))
            for start in range(0, len(own), most):
                tick()
                some = own[start : start + most]
                self.blocks.append(self._block(some, shape, first[:, some], last[:, some], scaled[:, some]))

    def _block(
        self, links: np.ndarray, shape: np.ndarray, first: np.ndarray, last: np.ndarray, x: Range
    ) -> Block:
        grid, cells, shares, sides = self.grid, np.zeros(len(links), np.int32), [], []
        for place, (i, size) in enumerate(zip(grid.cut, shape, strict=True)):
            axis, steps = grid.axes[i], np.arange(size).reshape(-1, *[1] * (len(shape) - place))
            cell, length = np.minimum(first[i] + steps, last[i]), np.ones(1)
            cells = cells + (cell * grid.strides[i]).astype(np.int32)
            if axis.sloped:
                low, high = x.low[i] - axis.centres(cell), x.high[i] - axis.centres(cell)
                low = np.where(cell > 0, np.maximum(low, -1.0), low)
                high = np.where(cell <= axis.count, np.minimum(high, 1.0), high)
                middle, length = (low + high) / 2, np.minimum(high - low, 2.0) + TINY
                sides.append(Side(middle, (high - low) / 2, middle + 2 * (cell - first[i])))
            length = np.where(first[i] + steps <= last[i], length, 0.0)
            shares.append(length / length.sum(axis=0))
        return Block(links, cells, shares, sides)

    def bounds(self, f: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each link: the least of the cells' functions, a tilt, and the least of them less the tilt.

        The functions come from `padded`. The tilt is by radii from the origin, and its rounding is not yet paid for.
        """
        floor = np.where(self.anywhere, least, np.inf)
        offset, tilt = floor.copy(), np.zeros(self.origin.shape)
        for links, cells, shares, sides in self.blocks:
            tick()
            plain = f[0].take(cells)
            tilted, weights = plain.copy(), reduce(np.multiply, shares) if sides else 0.0
            for i, (middle, half, place) in enumerate(sides):
                g = f[1 + i].take(cells)
                t = np.where(self.endless[i, links], 0.0, (g * weights).reshape(-1, len(links)).sum(axis=0))
                at_middle = g * middle
                plain += at_middle - np.abs(g) * half
                tilted += at_middle - t * place - np.abs(g - t) * half
                tilt[i, links] = t
            floor[links], offset[links] = (x.reshape(-1, len(links)).min(axis=0) for x in (plain, tilted))
        return np.fmax(floor, -np.inf), tilt, offset

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each link with each cell that it covers, some more than once."""
        links = [np.broadcast_to(block.links, block.cells.shape).ravel() for block in self.blocks]
        nothing = np.zeros(0, np.intp)
        return np.concatenate([nothing, *links]), np.concatenate(
            [nothing, *(x.cells.ravel() for x in self.blocks)]
        )


def padded(f: np.ndarray) -> tuple[np.ndarray, float]:
    """The cells' functions, lowered for the rounding of their values; and the least value of all."""
    size = np.abs(f[1:]).sum(axis=0)
    constant = np.where(size == 0, f[0], f[0] - pad(len(f) + 4) * (np.abs(f[0]) + size) - TINY)
    return np.vstack([constant, f[1:]]), float((constant - size).min())
