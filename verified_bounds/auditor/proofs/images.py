"""The branches of one step from cells, and the cells that they reach."""

from typing import NamedTuple

import numpy as np

from ..numbers import forms
from ..numbers.forms import CENTRE, ERROR, SLOPES, Form
from ..numbers.ranges import Range, add_up
from ..numbers.symbols import Symbols, variables
from ..step.step import Step
from .trees import columns

HALVINGS = (0, 1, 2)  # of each side of every cell, in successive attempts
MOST_HALVINGS = 4  # of one cell, or else those of two sides


class CellBranches(NamedTuple):
    cell: np.ndarray
    states: np.ndarray  # a stack
    reward: Form  # weighted
    may_end: np.ndarray
    usual: np.ndarray  # the last disturbance, which for a mean is `#excursion`, is at most 0
    going: np.ndarray  # the branches that may go on
    next: np.ndarray  # a stack, for those alone
    undefined: np.ndarray  # the cells that get no bound


class Cells:
    """Boxes of states, and how finely the states and the disturbances are cut for their images."""

    def __init__(
        self, step: Step, k: int | None, sign: int, boxes: Range, levels: np.ndarray, halvings: int = 0
    ) -> None:
        """At step k, or at any step but the last if that is None. `levels` is cells × disturbances."""
        self.step, self.k, self.sign = step, k, sign
        noise, count = step.system.noise, len(levels)
        self.sides = Range(
            np.concatenate([boxes.low, np.repeat(noise.low[:, None], count, axis=1)]),
            np.concatenate([boxes.high, np.repeat(noise.high[:, None], count, axis=1)]),
        )
        finer = np.where(boxes.low < boxes.high, halvings, 0)
        finer[np.cumsum(finer, axis=0) > max(MOST_HALVINGS, 2 * halvings)] = 0
        self.levels = np.where(
            np.isfinite(self.sides.high - self.sides.low), np.concatenate([finer, levels.T]), 0
        )
        self.symbols = len(self.levels) + step.reserved
        # The step cuts a position itself if it lies in a Lipschitz range, which its pieces must share.
        system = step.system
        late = [name.startswith("#position") for name in system.states + system.disturbances]
        self.late = self.levels * np.array(late)[:, None] * (system.problem.lipschitz is not None)
        self.levels -= self.late

    def batches(self) -> list[np.ndarray]:
        """The cells' numbers, in groups that are worth one step."""
        group = np.cumsum(1 << (self.levels + self.late).sum(axis=0)) // self.step.batch(self.symbols)
        return np.split(np.arange(len(group)), np.flatnonzero(np.diff(group)) + 1) if len(group) else []

    def _pieces(self, cells: np.ndarray) -> tuple[np.ndarray, Range]:
        """Every combination of pieces, with its cell."""
        if not np.count_nonzero(self.levels[:, cells]):
            return cells, columns(self.sides, cells)
        counts = 1 << self.levels[:, cells].sum(axis=0)
        cell = np.repeat(cells, counts)
        levels, sides = self.levels[:, cell], columns(self.sides, cell)
        number = np.arange(len(cell)) - np.repeat(np.cumsum(counts) - counts, counts)
        index = (number >> (np.cumsum(levels, axis=0) - levels)) & ((1 << levels) - 1)
        # Neighbours compute their common edge alike, and the outer edges are exact, so rounding leaves no gap.
        start, end = (sides.low + (sides.high - sides.low) * (i / (1 << levels)) for i in (index, index + 1))
        whole = self.step.system.whole_variables[:, None]
        start, end = (
            np.where(whole, -add_up(-np.floor(start), -1.0), start),
            np.where(whole, np.floor(end), end),
        )
        first, last = index == 0, index + 1 == 1 << levels
        pieces = Range(np.where(first, sides.low, start), np.where(last, sides.high, end))
        kept = np.flatnonzero(~(pieces.low > pieces.high).any(axis=0))
        return cell[kept], columns(pieces, kept)

    def branches(self, cells: np.ndarray) -> CellBranches:
        system, k, last = self.step.system, self.k or 0, self.k == self.step.system.horizon - 1
        cell, pieces = self._pieces(cells)
        image = self.step.take(k, variables(pieces, self.symbols), len(pieces.low), last, self.late[:, cell])
        going = np.flatnonzero(image.goes_on)
        return CellBranches(
            cell[image.origin],
            image.inputs[: len(system.states)],
            forms.scale(Form(image.reward), *system.weight(self.sign, k)),
            image.may_end,
            pieces.low[-1, image.origin] <= 0,
            going,
            image.next.take(going, axis=2),
            cell[image.undefined],
        )


def confine(states: np.ndarray, boxes: Range) -> tuple[Symbols, np.ndarray]:
    """Narrow the symbols of a stack by each face of a box. Also returns where nothing is left."""
    symbols, empty = Symbols.free(states[0, SLOPES].shape), np.zeros(states.shape[2], bool)
    for x, low, high in zip(states, boxes.low, boxes.high, strict=True):
        empty |= symbols.narrow(-x[CENTRE], -x[SLOPES], x[ERROR], -low)
        empty |= symbols.narrow(x[CENTRE], x[SLOPES], x[ERROR], high)
    return symbols, empty
