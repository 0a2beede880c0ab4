"""The proof `cut tubes`: that of `cells`, where a cell's images come from a tube along a leg of several steps."""

from collections.abc import Iterator

import numpy as np

from ..numbers import forms
from ..numbers.forms import HEAD, Form
from ..numbers.ranges import Range, add_up
from ..numbers.symbols import name_errors, variables
from .cells import Sweep
from .images import HALVINGS, CellBranches, Cells
from .pieces import keep_symbols
from .start_bounds import StartBounds, Task
from .tubes import Tubes


def turn(stack: np.ndarray, first: np.ndarray, then: np.ndarray, flatten: float) -> None:
    """Add, in place, Σ firstᵢⱼ·(quantity j) to each quantity i in rising order, and then likewise in falling order."""
    for i, row in [*enumerate(first), *reversed(list(enumerate(then)))]:
        total = Form(stack[i])
        ends = total.ends
        for j in np.flatnonzero(row):
            term = forms.scale(Form(stack[j]), row[j], row[j])
            total, ends = forms.add(total, term), add_up(ends, term.ends)
        if row.any():
            total = forms.rounded(ends, total.terms, total.error)
            total.settle(flatten)
            stack[i] = total.data


class Leg(Cells):
    """The cells of one station. A piece of a tube is a stack of the states, their anchors and the return."""

    def __init__(self, course: "Course", station: int, boxes: Range) -> None:
        self.tubes, system = course.tubes, course.step.system
        self.steps, self.frames = range(*course.steps[station : station + 2]), course.shears[station:]
        levels = np.zeros((boxes.low.shape[1], len(system.disturbances)), np.int64)
        super().__init__(self.tubes.step, self.steps[0], course.sign, boxes, levels, course.halvings)
        growth = len(self.levels) + len(system.states) + self.step.reserved + 1
        self.symbols = 2 * len(system.states) + min(len(self.steps) * growth, self.tubes.hints.order + growth)

    def branches(self, cells: np.ndarray) -> CellBranches:
        d, flatten = len(self.step.system.states), self.step.program.flatten
        cell, boxes = self._pieces(cells)
        start = np.zeros((2 * d + 1, HEAD + 2 * d, len(cell)))
        start[:d] = start[d:-1] = variables(boxes[:d], 2 * d)
        turn(start, np.triu(self.frames[0]), np.tril(self.frames[0]), flatten)
        name_errors(start[:d], d)

        least, found = np.full(len(cell), np.inf), [(start[:, :, :0], np.arange(0), False)]

        def end(pieces: np.ndarray, tube: np.ndarray) -> None:
            found.append((keep_symbols(pieces, tube, d, 0, 0, flatten), tube, False))

        for pieces, tube in self.tubes.travel(self.steps, start, least, 0, end):
            turn(pieces, -np.tril(self.frames[1]), -np.triu(self.frames[1]), flatten)
            hints = self.tubes.hints
            found.append((keep_symbols(pieces, tube, 2 * d, hints.order, hints.lean, flatten), tube, True))

        rows = max(pieces.shape[1] for pieces, _, _ in found)
        stack = np.concatenate([np.pad(x, ((0, 0), (0, rows - x.shape[1]), (0, 0))) for x, _, _ in found], 2)
        owner = cell[np.concatenate([tube for _, tube, _ in found])]
        goes_on = np.concatenate([np.full(len(tube), going) for _, tube, going in found])
        undefined = cell[least == -np.inf]
        kept = ~np.isin(owner, undefined)
        anchors, going = stack[d:].compress(kept, axis=2), np.flatnonzero(goes_on[kept])
        usual = np.ones(anchors.shape[2], bool)  # so that a mean is bounded as every run is
        after = stack[:d].compress(kept & goes_on, axis=2)
        return CellBranches(
            owner[kept], anchors[:-1], Form(anchors[-1]), ~goes_on[kept], usual, going, after, undefined
        )


class Course(Sweep):
    """A retry cuts the cells, and allows more symbols and pieces."""

    def __init__(self, task: Task, richer: int, halvings: int) -> None:
        system, arrays = task.system, task.proof.arrays
        super().__init__(system, task.claim, task.proof, halvings)
        self.tubes = Tubes(system, task.claim, task.number, richer)
        self.steps, self.stages = [*arrays["stations"].tolist(), system.horizon], len(arrays["stations"])
        self.shears = arrays["shears"].astype(float) * (1 - np.eye(len(system.states)))
        self.shears[0] = self.shears[:, system.whole] = 0.0

    def images(self, k: int, boxes: Range, rows: np.ndarray) -> Cells:
        return Leg(self, k, boxes)


def prove_by_cut_tubes(task: Task) -> Iterator[StartBounds]:
    for richer, halvings in (1, 0), *((2, halvings) for halvings in HALVINGS):
        yield Course(task, richer, halvings).bounds()
