"""The least of a watched formula, in windows of θ."""

from typing import NamedTuple

import numpy as np

from ..control import tick
from ..numbers.ranges import Range
from .enclosures import Formulas
from .paths import Path

MOST_HALVINGS = 24
MOST_STRETCHES = 256  # halved at once in one window
STORE = 2**21  # about the most doubles of paths that are copied at once


class Piece(NamedTuple):
    """Sub-steps, each of one member of the batch, for θ from `start` to `start` + h."""

    member: np.ndarray
    start: np.ndarray
    h: np.ndarray
    path: Path


class Least:
    """One formula. Each *window* is that of one watch for one member, and the member changes fastest."""

    def __init__(self, formula: Formulas, held: np.ndarray, start: Range, end: Range, bar: Range) -> None:
        self.formula, self.held, self.bar = formula, held, bar
        self.cover = Range(np.maximum(start.low, 0.0), np.minimum(end.high, 1.0))
        # A stretch that starts by `latest` and ends no sooner than `earliest` holds an instant of the window.
        self.earliest, self.latest = np.maximum(start.high, 0.0), np.minimum(end.low, 1.0)
        self.low, self.high, self.seen = np.full((3, len(start.low)), np.inf)  # `seen`: low ends at instants

    def result(self) -> Range:
        """NaN where the formula may be undefined."""
        empty = self.cover.low > self.cover.high
        return Range(np.where(empty, 0.0, self.low), np.where(empty, 0.0, self.high))

    def meets(
        self, member: np.ndarray, start: np.ndarray, h: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Range]:
        """The windows and sub-steps that share some time, and that time."""
        windows = np.arange(0, len(self.low), self.held.shape[2])[:, None] + member
        shared = self.cover[windows].cut(Range(start, start + h))
        chosen = np.nonzero(shared.low <= shared.high)
        return windows[chosen], chosen[1], shared[chosen]

    def _over(self, pieces: Piece, window: np.ndarray, piece: np.ndarray, time: Range) -> Range:
        """The formula on stretches, each of which lowers the high end if it may."""
        u = ((time - pieces.start[piece]) * (1 / pieces.h[piece])).cut(Range(0.0, 1.0))
        found, size = np.empty((2, len(piece))), 1 + STORE // pieces.path.coefficients[..., 0].size
        for first in range(0, len(piece), size):
            part = slice(first, first + size)
            x = pieces.path.take(piece[part]).over(u[part])
            y = self.formula.hull(x, self.held[..., pieces.member[piece[part]]])[0]
            found[:, part] = y.low, y.high
        counts = (time.low <= self.latest[window]) & (time.high >= self.earliest[window])
        np.fmin.at(self.high, window[counts], found[1, counts])
        return Range(*found)

    def take(self, pieces: Piece) -> None:
        window, piece, time = self.meets(*pieces[:3])
        for level in range(MOST_HALVINGS + 1):
            tick()
            if not (count := len(window)):
                return
            middle = np.clip((time.low + time.high) / 2, time.low, time.high)
            instants = [middle] if level else [middle, time.low, time.high]
            windows, both = (
                np.tile(window, 1 + len(instants)),
                ([end, *instants] for end in (time.low, time.high)),
            )
            found = self._over(
                pieces, windows, np.tile(piece, 1 + len(instants)), Range(*map(np.hstack, both))
            )
            np.fmin.at(self.seen, windows[count:], found.low[count:])
            stretch, instant = found[:count], found[count : 2 * count]

            # Halve where that may move an end of the result by more than the tolerance.
            tolerance = 0.007 * (instant.high - instant.low) + 4e-7 * instant.magnitude()
            fall = instant.low - stretch.low
            lowers = stretch.low < np.minimum(self.seen[window] - tolerance, self.bar.low[window])
            lowers |= instant.high - fall < np.minimum(self.high[window] - tolerance, self.bar.high[window])
            halved = (lowers & (fall > tolerance)) | (np.isnan(stretch.low) & ~np.isnan(instant.low))
            halved &= (time.low < middle) & (middle < time.high) & (level < MOST_HALVINGS)
            halved &= np.bincount(window, halved)[window] <= MOST_STRETCHES
            np.minimum.at(self.low, window[~halved], stretch.low[~halved])
            window, piece = np.tile(window[halved], 2), np.tile(piece[halved], 2)
            time, middle = time[halved], middle[halved]
            time = Range(np.hstack([time.low, middle]), np.hstack([middle, time.high]))
