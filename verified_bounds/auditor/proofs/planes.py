"""Bounds on a step's values by planes: affine functions, from the latest steps' facts, that no run makes negative.

A *line* is a form without its range, along the last axis of an array: its error, its centre, and then its slopes.
Lines are computed to nearest. Each one that goes in has its error padded by `rounding` times its size, which pays
for all the roundings that its terms meet afterwards, whatever they are multiplied by.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from ..control import tick
from ..numbers.forms import ERROR, Form, rounded
from ..numbers.ranges import TINY, UNIT
from .backup import scaled_states
from .facts import Fact

AT_ONCE = 2**11  # entries
# By corner, what y·X + x·Y - x·y + Z is multiplied by to be at most 0: for an inequality, and for an equation.
CORNER_SIGNS = np.array([[0.0, -1.0, -1.0, 0.0], [1.0, -1.0, -1.0, 1.0]])


class Entries(NamedTuple):
    """`counts` and `firsts` are tubes × steps × ends, and say where each end's entries are in the next two."""

    counts: np.ndarray
    firsts: np.ndarray
    numbers: np.ndarray
    weights: np.ndarray
    limits: np.ndarray  # as stored: tubes × steps × values × low and high

    def of(self, tubes: np.ndarray) -> "Entries":
        return self._replace(counts=self.counts[tubes], firsts=self.firsts[tubes], limits=self.limits[tubes])


class Planes:
    """What some tubes remember of their latest steps. Step k has the place k mod `span`."""

    def __init__(
        self, entries: Entries, equation: list[bool], states: int, symbols: int, window: int
    ) -> None:
        tubes, steps, _ = entries.counts.shape
        self.entries, self.signs = entries, CORNER_SIGNS[np.array(equation, int)]
        self.span, self.e, self.fresh = min(window + 1, steps), slice(2, 2 + states), slice(2 + states, None)
        # Twice the most on a term's way: into a plane, through a sum of entries or of states, and into an end.
        self.rounding = 2 * (int(entries.counts.max()) + states + symbols + self.span + 16) * UNIT
        self.planes = np.zeros((self.span, tubes, len(equation), 4, 2 + symbols))  # negated
        self.onward = np.zeros((self.span, tubes, states, 2 + symbols))  # the next step's e
        self.starts: list[deque[np.ndarray]] = [deque(maxlen=self.span) for _ in range(tubes)]

    def keep_start(self, tube: np.ndarray, states: np.ndarray) -> None:
        """Keep the coming step's e in the tube's symbols, from a stack of the states."""
        for member, lines in zip(tube, self._scaled(list(map(Form, states))), strict=True):
            self.starts[member].append(lines)

    def keep_next(self, k: int, tube: np.ndarray, following: list[Form]) -> None:
        self.onward[k % self.span, tube] = self._scaled(following)

    def keep_facts(self, k: int, tube: np.ndarray, facts: dict[int, Fact]) -> None:
        """Each round's planes take the place of the last one's, and the tube's own stay."""
        if not facts:
            return
        sides = [
            (x.data, y.data, z[0][0].data if z else np.zeros_like(x.data)) for (x, y), *z in facts.values()
        ]
        stacks = np.array(sides).transpose(1, 0, 2, 3)
        at_x, at_y = _ends(stacks[0])[..., [0, 1, 0, 1], None], _ends(stacks[1])[..., [0, 0, 1, 1], None]
        x, y, z = (self._lines(stack)[:, :, None] for stack in stacks)  # tubes × facts × corners × line
        signs = self.signs[list(facts), :, None]
        planes = at_y * x + at_x * y + z
        planes[..., 1:2] -= at_x * at_y
        planes *= signs
        planes[..., :1] = np.abs(at_y) * x[..., :1] + np.abs(at_x) * y[..., :1] + z[..., :1]
        planes[..., :1] += self.rounding * np.abs(at_x * at_y) + TINY
        usable = (signs != 0) & np.isfinite(planes).all(axis=-1, keepdims=True)
        self.planes[k % self.span, tube[:, None], list(facts)] = np.where(usable, planes, 0.0)

    def least(self, k: int, tube: np.ndarray, rows: np.ndarray, first: int) -> np.ndarray:
        """Lower bounds, tubes × ends, on a stack of step k's rows, with the entries of the ends from `first` on."""
        chosen = tube, k, slice(first, first + len(rows))
        counts = self.entries.counts[chosen]
        depth = min(k, self.span - 1) if counts.any() else 0
        lines = np.zeros((depth + 1, *counts.shape, self.onward.shape[-1]))  # F at each j
        lines[0] = self._lines(rows)
        self._take_off(lines, k, tube, counts.ravel(), self.entries.firsts[chosen].ravel())
        for j in range(1, depth + 1):
            tick()
            lines[j] += _replaced(lines[j - 1, ..., self.e], self.onward[(k - j) % self.span, tube])
        settled = lines[..., 1] - lines[..., 0] - np.abs(lines[..., self.fresh]).sum(axis=-1)
        far = settled.sum(axis=0) + self._least_at(depth, tube, lines[depth, ..., self.e])
        found = np.where(counts > 0, far, settled[0] + self._least_at(0, tube, lines[0, ..., self.e]))
        return np.where(np.isfinite(found), found - TINY, -np.inf)  # an overflow may have gone either way

    def _take_off(
        self, lines: np.ndarray, k: int, tube: np.ndarray, counts: np.ndarray, firsts: np.ndarray
    ) -> None:
        """Take each entry's weight times its plane off the line for its j, tube and end, in place."""
        depths, _, ends, width = lines.shape
        owners = np.repeat(np.arange(len(counts)), counts)
        places = np.arange(len(owners)) + (firsts - np.cumsum(counts) + counts)[owners]
        numbers, weights = self.entries.numbers[places].astype(np.int64), self.entries.weights[places]
        (valid,) = np.nonzero((weights > 0) & (numbers >= 0) & (numbers < depths * self.signs.size))
        for start in range(0, len(valid), AT_ONCE):
            tick()
            some = valid[start : start + AT_ONCE]
            j, fact, corner = np.unravel_index(numbers[some], (depths, *self.signs.shape))
            terms = self.planes[(k - j) % self.span, tube[owners[some] // ends], fact, corner]
            targets = (j * len(counts) + owners[some])[:, None] * width + np.arange(width)
            np.add.at(lines.reshape(-1), targets.ravel(), (weights[some, None] * terms).ravel())

    def _least_at(self, j: int, tube: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Of slopes·e, for the e of j steps ago."""
        line = _replaced(slopes, np.array([self.starts[member][-1 - j] for member in tube]))
        swing = np.abs(line[..., 2:]).sum(axis=-1) * (1 + 2 * line.shape[-1] * UNIT)
        return np.fmax(line[..., 1] - line[..., 0] - swing, -np.abs(slopes).sum(axis=-1))

    def _lines(self, stack: np.ndarray) -> np.ndarray:
        return self._padded(stack[:, ERROR:].transpose(2, 0, 1).copy())

    def _scaled(self, states: list[Form]) -> np.ndarray:
        rows, errors = scaled_states(states, np.ones(len(states[0].low), bool))
        return self._padded(np.concatenate([errors[:, 1:, None], rows[:, 1:]], axis=2))

    def _padded(self, lines: np.ndarray) -> np.ndarray:
        lines[..., 0] += self.rounding * np.abs(lines).sum(axis=-1) + TINY
        return lines


def _ends(stack: np.ndarray) -> np.ndarray:
    """Low and high ends, tubes × rows × 2. A row's form may reach less far than its range in the tube."""
    rows = Form(np.hstack(list(stack)))
    cut = rounded(rows.ends, rows.terms, rows.error)
    return np.array([cut.low, cut.high]).reshape(2, len(stack), -1).T


def _replaced(slopes: np.ndarray, e: np.ndarray) -> np.ndarray:
    """The lines of slopes·e, from those of e."""
    lines = slopes @ e
    lines[..., :1] = np.abs(slopes) @ e[..., :1]
    return lines
