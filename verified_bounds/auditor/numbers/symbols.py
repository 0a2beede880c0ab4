"""Confining the symbols of forms by a condition, and what follows for other forms.

A *stack* is an array of several quantities for each member of a batch: quantities × the rows of a form × members.
"""

from typing import NamedTuple

import numpy as np

from .forms import CENTRE, ENDS, ERROR, HEAD, SIGNS, SLOPES, flat, is_useful
from .ranges import TINY, UNIT, Range


class Symbols(NamedTuple):
    """Where the symbols can still be, within [-1, 1]: symbols × members."""

    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def free(shape: tuple[int, ...]) -> "Symbols":
        return Symbols(np.full(shape, -1.0), np.full(shape, 1.0))

    def least(self, centre: np.ndarray, slopes: np.ndarray, error: np.ndarray) -> np.ndarray:
        """At most the least value of a form. NaN says nothing."""
        swing = np.minimum(slopes * self.low, slopes * self.high).sum(axis=0)
        pad = (len(slopes) + 4) * UNIT * np.abs(slopes).sum(axis=0) + 2 * UNIT * np.abs(centre) + TINY
        return centre + (swing - (error + pad) * (1 + 6 * UNIT))

    def narrow(
        self, centre: np.ndarray, slopes: np.ndarray, error: np.ndarray, limit: np.ndarray
    ) -> np.ndarray:
        """Assume, in place, that a form is at most the limit. Returns where nothing is left."""
        room = limit - self.least(centre, slopes, error)
        # No symbol can be further than room/|a| from the end at which the form is least. Only a distance
        # below 2 has any effect, so the pad covers the three roundings. A NaN confines nothing.
        reach = room / np.abs(slopes) + 8 * UNIT
        low = np.fmax(self.low, np.where(slopes < 0, self.high - reach, -1.0))
        np.fmin(self.high, np.where(slopes > 0, self.low + reach, 1.0), out=self.high)
        self.low[...] = low
        return room < 0

    def rescale(self, stack: np.ndarray, flatten: float) -> None:
        """Rewrite a stack, in place, in new symbols that range over [-1, 1] again, and cut and flatten again."""
        confined = (self.low > -1) | (self.high < 1)
        some = np.flatnonzero(confined.any(axis=1))
        middle, radius = Range(self.low[some], self.high[some]).ball()
        slopes = stack[:, HEAD + some]
        touched = (np.abs(slopes) * confined[some]).sum(axis=1)
        stack[:, CENTRE] += (slopes * middle).sum(axis=1)
        stack[:, HEAD + some] = slopes * np.where(confined[some], radius, 1.0)
        size, error = np.abs(stack[:, CENTRE]), stack[:, ERROR]
        pad = UNIT * ((confined.sum(axis=0) + 3) * touched + size) + TINY
        error[...] = np.where(touched == 0, error, (error + pad) * (1 + 4 * UNIT))
        reach = (np.abs(stack[:, SLOPES]).sum(axis=1) + error + UNIT * size) * (
            1 + 2 * (len(confined) + 4) * UNIT
        )
        np.fmin(stack[:, ENDS], SIGNS * stack[:, CENTRE, None] + reach[:, None], out=stack[:, ENDS])
        which, member = np.nonzero(~is_useful(stack.swapaxes(0, 1), flatten))
        stack[which, :, member] = flat(ranges(stack)[which, member], len(confined)).data.T


def variables(boxes: Range, symbols: int, first: int = 0) -> np.ndarray:
    """The stack of boxes' sides, each written flat and named to its own symbol, from `first` on."""
    count, members = boxes.low.shape
    stack = np.zeros((count, HEAD + symbols, members))
    stack[:, 0], stack[:, 1] = -boxes.low, boxes.high
    stack[:, CENTRE], stack[:, ERROR] = boxes.ball()
    name_errors(stack, first)
    return stack


def name_errors(stack: np.ndarray, first: int) -> None:
    """Move each quantity's error, if it is finite, to its own unused symbol, from `first` on."""
    each = np.arange(len(stack))
    stack[each, each + (HEAD + first)] = moved = np.where(stack[:, ERROR] < np.inf, stack[:, ERROR], 0.0)
    stack[:, ERROR] -= moved


def ranges(stack: np.ndarray) -> Range:
    return Range(-stack[:, 0], stack[:, 1])
