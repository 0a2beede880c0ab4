"""The proof `cells`: find each step's cells going forward, and bound the return still to come going backward."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..certificate.records import Claim, Proof
from ..control import advance, parallel
from ..numbers.forms import CENTRE, ERROR, SLOPES
from ..numbers.ranges import LARGEST, TINY, UNIT, Range, add_up, doubles_around, multiply_up
from ..numbers.symbols import Symbols, ranges
from ..step.step import Step
from ..step.system import System
from .images import HALVINGS, Branches, Cells, confine
from .start_bounds import StartBounds, Task
from .trees import ONE_LEAF, Partition, columns

KEPT_BYTES = 2**29  # of branches, between the two passes. The others are worked out again


def add_down(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of lower bounds, which may be +∞. Opposite infinities give -∞."""
    return np.fmax(-add_up(-a, -b), -np.inf)


class Planes(NamedTuple):
    """The functions g·(x - m). Both arrays are states × members."""

    g: np.ndarray
    m: np.ndarray

    def take(self, chosen: np.ndarray, sign: int = 1) -> "Planes":
        return Planes(sign * self.g.take(chosen, axis=1), self.m.take(chosen, axis=1))

    def least(self, boxes: Range) -> np.ndarray:
        rising = self.g > 0
        way = add_up(np.where(rising, -boxes.low, boxes.high), np.where(rising, self.m, -self.m))
        total, *drops = multiply_up(np.abs(self.g), way)
        for drop in drops:
            total = add_up(total, drop)
        return -total

    def added_to(self, form: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The data of a form plus the plane at a stack of states. Its range is not filled in."""
        terms = states[:, CENTRE:].copy()
        terms[:, 0] -= self.m
        terms *= self.g[:, None]
        result = np.empty_like(form)
        result[CENTRE:] = form[CENTRE:] + terms.sum(axis=0)
        error = np.where(self.g == 0, 0.0, np.abs(self.g) * states[:, ERROR]).sum(axis=0) + form[ERROR]
        rounding = (len(terms) + 1) * np.abs(terms).sum(axis=(0, 1)) + np.abs(result[CENTRE:]).sum(axis=0)
        result[ERROR] = (error + rounding * (1.001 * UNIT) + TINY) * (1 + 2 * (len(terms) + 4) * UNIT)
        return result


def _least(symbols: Symbols, form: np.ndarray) -> np.ndarray:
    return np.minimum(np.fmax(symbols.least(form[CENTRE], form[SLOPES], form[ERROR]), -np.inf), LARGEST)


class Layer:
    """The cells of one step. Going backward, each gets V(x) ≥ floor and V(x) ≥ offset + its plane."""

    def __init__(
        self, sweep: "Sweep", k: int, partition: Partition, leaves: np.ndarray, boxes: Range
    ) -> None:
        system, proof, rows = sweep.step.system, sweep.proof, partition.rows[leaves]
        levels, slopes = np.zeros((len(rows), len(system.disturbances)), np.int64), np.zeros(boxes.low.shape)
        if proof is not None and k < len(proof.trees):
            levels[:], slopes[:] = proof.arrays["levels"][rows], proof.arrays["slopes"][rows].T
        if system.scope.mean and proof is not None:
            levels[:, -1] = 1
        self.k, self.partition, self.weight = k, partition, system.weight(sweep.sign, k)
        self.last = k == system.horizon - 1
        self.cells = Cells(sweep.step, boxes, levels, sweep.halvings)
        self.planes = Planes(slopes, boxes.ball()[0])
        self.cell_of_leaf = np.full(len(partition.rows), -1)
        self.cell_of_leaf[leaves] = np.arange(len(leaves))
        self.batches: list[np.ndarray | Branches] = list(self.cells.batches())
        self.floor = self.offset = np.full(len(leaves), -np.inf)

    def branches(self, batch: np.ndarray | Branches) -> Branches:
        return (
            batch
            if isinstance(batch, Branches)
            else self.cells.branches(batch, self.k, self.weight, self.last)
        )


class Sweep:
    """Without a proof, each step has one cell, and all its levels are 0."""

    def __init__(self, system: System, claim: Claim, proof: Proof | None, halvings: int = 0) -> None:
        self.step = Step(system, claim.step, claim.step.named)
        self.proof, self.sign, self.halvings = proof, claim.sign, halvings
        self.trees = () if proof is None else proof.trees
        self.start = StartBounds.unproved(system, self.trees[0] if self.trees else ONE_LEAF)
        self.room = KEPT_BYTES

    def forward(self) -> Iterator[Layer]:
        system, start = self.step.system, self.start
        layer, undivided = (
            Layer(self, 0, start.partition, start.leaves, start.boxes),
            Partition(ONE_LEAF, system.whole),
        )
        while not layer.last:
            k = layer.k + 1
            partition = Partition(self.trees[k], system.whole) if k < len(self.trees) else undivided
            hulls = Range(
                np.full(partition.regions.low.shape, np.inf), np.full(partition.regions.low.shape, -np.inf)
            )
            for leaves, reached in parallel(
                partial(self._reach, layer, partition), range(len(layer.batches))
            ):
                hull = hulls[:, leaves].hull(reached)
                hulls.low[:, leaves], hulls.high[:, leaves] = hull.low, hull.high
            advance(0.4 / system.horizon)
            yield layer
            if not len(leaves := np.flatnonzero(hulls.low[0] <= hulls.high[0])):
                return
            layer = Layer(self, k, partition, leaves, columns(hulls, leaves))
        yield layer

    def _reach(self, layer: Layer, partition: Partition, number: int) -> tuple[np.ndarray, Range]:
        """The leaves that one batch reaches, and the hull of what arrives in each."""
        branches = layer.branches(layer.batches[number])
        if self.room > 0:
            self.room -= branches.states.nbytes + branches.next.nbytes + branches.reward.data.nbytes + 2000
            layer.batches[number] = branches
        low, high = (
            np.full(partition.regions.low.shape, np.inf),
            np.full(partition.regions.low.shape, -np.inf),
        )
        for _, leaf, parts in partition.cover(ranges(branches.next)):
            for axis in range(len(low)):
                np.minimum.at(low[axis], leaf, parts.low[axis])
                np.maximum.at(high[axis], leaf, parts.high[axis])
        leaves = np.flatnonzero(low[0] <= high[0])
        return leaves, columns(Range(low, high), leaves)

    def bounds(self) -> StartBounds:
        layers, scope, after = list(self.forward()), self.step.system.scope, None
        while layers:
            layer = layers.pop()
            least = np.full(
                (2, 2, len(layer.floor)), np.inf
            )  # of all branches, then of the usual ones; B(0), then B(g)
            for cell, usual, values, undefined in parallel(
                partial(self._back_up, layer, after), layer.batches
            ):
                for slope in range(2):
                    np.minimum.at(least[0, slope], cell, values[slope])
                    np.minimum.at(least[1, slope], cell[usual], values[slope, usual])
                least[:, :, undefined] = -np.inf
            every, usual = least
            if scope.mean:
                gain = -multiply_up(doubles_around(scope.alpha)[0], add_up(every, -usual))
                every = np.where(np.isfinite(every) & np.isfinite(usual), add_down(every, gain), every)
            layer.offset = every[1]
            layer.floor = np.maximum(every[0], add_down(every[1], layer.planes.least(layer.cells.boxes)))
            layer.batches, after = [], layer
            advance(0.6 / self.step.system.horizon)
        return self.start if after is None else self.start.with_values(after.floor)

    def _back_up(
        self, layer: Layer, after: Layer | None, batch: np.ndarray | Branches
    ) -> tuple[np.ndarray, ...]:
        """The least of T + the return to come on each branch, for T = reward and T = reward - the cell's plane."""
        branches = layer.branches(batch)
        reward, down = branches.reward, layer.planes.take(branches.cell, -1)
        ts = [reward.data, down.added_to(reward.data, branches.states)]
        lows = [reward.low, add_down(reward.low, down.least(ranges(branches.states)))]
        values = np.full((2, len(branches.cell)), np.inf)
        if np.count_nonzero(branches.may_end):
            free = Symbols.free((reward.symbols, 1))
            values[:, branches.may_end] = np.maximum(lows, [_least(free, t) for t in ts])[:, branches.may_end]
        if after is not None:  # otherwise no branch goes on
            for going, leaf, parts in after.partition.cover(ranges(branches.next)):
                states = branches.next.take(going, axis=2)
                symbols, empty = confine(states, parts, 1 + self.halvings)
                branch, cell = branches.going[going], after.cell_of_leaf[leaf]
                plane, offset = after.planes.take(cell), after.offset[cell]
                later = np.maximum(after.floor[cell], add_down(offset, plane.least(parts)))
                later[cell < 0] = offset[cell < 0] = -np.inf
                for t, low, value in zip(ts, lows, values, strict=True):
                    form = t.take(branch, axis=1)
                    first = add_down(np.maximum(low[branch], _least(symbols, form)), later)
                    second = add_down(_least(symbols, plane.added_to(form, states)), offset)
                    np.minimum.at(value, branch, np.where(empty, np.inf, np.maximum(first, second)))
        return branches.cell, branches.usual, values, branches.undefined


def prove_by_cells(task: Task) -> Iterator[StartBounds]:
    for halvings in HALVINGS:
        yield Sweep(task.system, task.claim, task.proof, halvings).bounds()


def boxes_of_steps(system: System, claim: Claim) -> list[tuple[Range, bool]] | None:
    """Each step's one box, and whether a run may end there. None if a formula may be undefined."""
    boxes = []
    for layer in Sweep(system, claim, None).forward():
        for branches in map(layer.branches, layer.batches):
            if len(branches.undefined):
                return None
            boxes.append((layer.cells.boxes[:, 0], bool(branches.may_end.any())))
    return boxes


def least_rewards(system: System, claim: Claim, k: int, boxes: Range) -> np.ndarray:
    """The least σγᵏ·reward of each box's branches: -∞ if it may be undefined, and +∞ if there is none."""
    count = boxes.low.shape[1]
    cells = Cells(
        Step(system, claim.step, claim.step.named), boxes, np.zeros((count, len(system.disturbances)), int)
    )
    least = np.full(count, np.inf)
    for batch in cells.batches():
        branches = cells.branches(batch, k, system.weight(claim.sign, k), k == system.horizon - 1)
        np.minimum.at(least, branches.cell, branches.reward.low)
        least[branches.undefined] = -np.inf
    return least
