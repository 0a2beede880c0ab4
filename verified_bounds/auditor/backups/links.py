"""The links of one step: its branches from each source and each box of the draws, in their coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..certificate.records import StepHints
from ..control import parallel, threads
from ..laws.system import RandomSystem
from ..numbers import forms
from ..numbers.forms import CENTRE, ERROR, HEAD, Form
from ..numbers.ranges import TINY, Range
from ..numbers.symbols import ranges, variables
from ..step.step import Image, Step
from .axes import Boxes, Grid, stacked
from .cover import Cover
from .functions import pad
from .outcomes import Outcomes

LINKS = 2**15  # about so many are worked on at once


class Sources(NamedTuple):
    boxes: Boxes
    sloped: list[int]  # the states that their functions have slopes on
    atomless: np.ndarray  # for each state: no single value of it has a chance


class Affine(NamedTuple):
    """A value is within `error` of the function. That error also pays for rounding in a sum of its terms."""

    function: np.ndarray
    error: np.ndarray


class Links(NamedTuple):
    """Of some sources. The coordinates are the sources', those that are drawn, and last the adversary's."""

    outcome: np.ndarray  # of each link, counted through all these sources; it never falls
    lost: np.ndarray  # for each such outcome: one of its boxes gives no bound
    allowed: np.ndarray  # for each source: it has a branch, or gives no bound
    masses: list[Range]
    coordinates: Range
    least: np.ndarray  # of σ·reward
    reward: Affine
    next: list[Affine]  # along each sloped axis, in radii from the cover's origin
    may_end: np.ndarray
    cover: Cover


class Linker:
    def __init__(
        self,
        system: RandomSystem,
        hints: StepHints,
        sign: int,
        grid: Grid,
        outcomes: Outcomes,
        late: np.ndarray,
    ) -> None:
        """`late` has how often the step itself halves each variable."""
        self.system, self.sign, self.grid, self.outcomes, self.late = system, sign, grid, outcomes, late
        self.formulas = [end for parts in outcomes.draws for end in parts.formulas or ()]
        self.step = Step(system, hints, hints.named, also=[system.finish(end) for end in self.formulas])

    def links(self, k: int, sources: Sources) -> list[Links]:
        """For each batch of the sources in turn."""
        count = sources.boxes.middle.shape[1]
        size = max(1, LINKS // len(self.outcomes.outcome))
        size = -(-count // threads()) if size < count < size * threads() else size
        batches = (sources.boxes.take(slice(start, start + size)) for start in range(0, count, size))
        return parallel(lambda boxes: self._links(k, sources._replace(boxes=boxes)), batches)

    def _links(self, k: int, sources: Sources) -> Links:
        system, outcomes, grid = self.system, self.outcomes, self.grid
        states, count = sources.boxes.middle.shape
        source, box = np.divmod(np.arange(count * len(outcomes.outcome)), len(outcomes.outcome))
        boxes = stacked([sources.boxes.take(source), outcomes.boxes.take(box)], len(box))
        outcome, size = source * outcomes.count + outcomes.outcome[box], len(boxes.middle)
        inputs = variables(boxes.sides, size + self.step.reserved)
        late = np.broadcast_to(self.late[:, None], boxes.middle.shape) if self.late.any() else None
        image = self.step.take(k, inputs, size, k == system.horizon - 1, late)

        lost, allowed = np.zeros(count * outcomes.count, bool), np.zeros(count, bool)
        lost[outcome[image.undefined]] = allowed[source[image.undefined]] = allowed[source[image.origin]] = (
            True
        )
        before, after = boxes.sides[:states, image.origin], ranges(image.inputs[:states])
        null = (sources.atomless[:, None] & (before.low < before.high) & (after.low == after.high)).any(
            axis=0
        )
        image = Image._make([*(array.compress(~null, axis=-1) for array in image[:-1]), image.undefined])
        boxes, outcome = boxes.take(image.origin), outcome[image.origin]

        rows = [*sources.sloped, *outcomes.drawn, *outcomes.picked]
        change = _Change(image.inputs, boxes, rows, len(grid.sloped))
        following = ranges(image.next[:states])
        # Where a run surely ends, its next states are arbitrary.
        following = Range(*(np.where(image.goes_on, end, 0.0) for end in (following.low, following.high)))
        cover = Cover(grid, following, image.goes_on)
        moves = []
        for i, origin, reach in zip(grid.sloped, cover.origin, cover.reach, strict=True):
            moved = forms.linear(
                Form(image.next[i]), 1 / grid.axes[i].radius, Range.of(-origin), following[i]
            )
            moves.append(change.of(moved, reach))
        reward = Form(image.reward) if self.sign > 0 else forms.negate(Form(image.reward))
        return Links(
            outcome,
            lost,
            allowed,
            outcomes.masses(_hulls(ranges(image.next[states:]), outcome, lost, count)),
            boxes.coordinates(ranges(image.inputs), rows),
            reward.low,
            change.of(reward),
            moves,
            image.may_end,
            cover,
        )


def _hulls(ends: Range, outcome: np.ndarray, lost: np.ndarray, sources: int) -> list[Range]:
    """From the ranges of each draw's two formulas on each link, to its mass in each outcome: sources × outcomes."""
    unknown, hulls = lost | (np.bincount(outcome, minlength=len(lost)) == 0), []
    for lows, highs in zip(ends.low[::2], ends.high[1::2], strict=True):
        low, high = np.where(unknown, 0.0, np.inf), np.where(unknown, 1.0, -np.inf)
        np.minimum.at(low, outcome, lows)
        np.maximum.at(high, outcome, highs)
        hulls.append(Range(low.reshape(sources, -1), high.reshape(sources, -1)))
    return hulls


class _Change:
    """From a branch's own symbols to coordinates. Variable i has only symbol i, so ξ is centre + slope·εᵢ ± error."""

    def __init__(self, inputs: np.ndarray, boxes: Boxes, rows: Sequence[int], axes: int) -> None:
        self.pad = pad(
            len(rows) + 2 * axes + 12
        )  # for this change, and for the sums over so many axes in a backup
        self.rows, scale = np.array(rows, np.intp), boxes.scale[rows]
        self.centre = (inputs[self.rows, CENTRE] - boxes.middle[rows]) * scale
        self.slope, self.error = inputs[self.rows, HEAD + self.rows] * scale, inputs[self.rows, ERROR] * scale

    def of(self, form: Form, reach: np.ndarray | float = 0.0) -> Affine:
        """`reach` is the size of any further term whose rounding the error should pay for."""
        others, g = np.abs(form.slopes), form.slopes[self.rows] / self.slope
        used = np.isfinite(g) & (self.slope > 1e-200)
        g, others[self.rows] = np.where(used, g, 0.0), np.where(used, 0.0, others[self.rows])
        moved = np.where(used, np.abs(g) * self.error, 0.0).sum(axis=0)
        error = (form.error + others.sum(axis=0) + moved) * (1 + pad(len(others)))
        size = np.abs(form.centre) + 3 * np.abs(g).sum(axis=0) + reach
        centre = form.centre - np.where(used, g * self.centre, 0.0).sum(axis=0)
        return Affine(np.vstack([centre, g]), error + self.pad * size + TINY)
