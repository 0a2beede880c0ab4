"""The proof `cells`: find each step's cells going forward, and bound the return still to come going backward."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..certificate.records import Claim, Proof
from ..control import advance, parallel
from ..learning.records import Scope
from ..numbers.forms import CENTRE, ERROR, SLOPES
from ..numbers.ranges import LARGEST, TINY, UNIT, Range, add_up, doubles_around, multiply_up
from ..numbers.symbols import Symbols, ranges
from ..step.step import Step
from ..step.system import System
from .images import HALVINGS, CellBranches, Cells, confine
from .start_bounds import StartBounds, Task
from .trees import ONE_LEAF, Partition, columns, inside

FEW_CELLS = 1024  # so small a proof gets one more attempt
CACHED = 2**15  # numbers in the forms of the pairs of a branch and a cell that are taken at once
KEPT_BYTES = 2**29  # of branches, from the forward pass to the backward. Others are worked out again


def add_down(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of lower bounds, which may be +∞. Opposite infinities give -∞."""
    return np.fmax(-add_up(-a, -b), -np.inf)


def expected(every: np.ndarray, usual: np.ndarray, scope: Scope) -> np.ndarray:
    """The least over every branch, which for a mean gains from the least over those with no excursion."""
    if not scope.mean:
        return every
    gain = -multiply_up(doubles_around(scope.alpha)[0], add_up(every, -usual))
    return np.where(np.isfinite(every) & np.isfinite(usual), add_down(every, gain), every)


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
    """The cells of step k. Going backward, each gets V(x) ≥ floor and V(x) ≥ offset + its plane."""

    def __init__(
        self, sweep: "Sweep", k: int, partition: Partition, leaves: np.ndarray, boxes: Range
    ) -> None:
        proof, rows, slopes = sweep.proof, partition.rows[leaves], np.zeros(boxes.low.shape)
        if proof is not None and k < len(proof.trees):
            slopes[:] = proof.arrays["slopes"][rows].T
        self.sweep, self.partition, self.leaves, self.boxes = sweep, partition, leaves, boxes
        self.kept: dict[int, CellBranches] = {}
        self.cells = sweep.images(k, boxes, rows)
        self.planes = Planes(slopes, boxes.ball()[0])
        self.floor = self.offset = np.full(len(leaves), -np.inf)

    def branches(self, batch: np.ndarray) -> CellBranches:
        branches = self.kept.pop(batch[0], None) or self.cells.branches(batch)
        if self.sweep.room > 0:
            self.sweep.room -= (
                branches.states.nbytes + branches.next.nbytes + branches.reward.data.nbytes + 2000
            )
            self.kept[batch[0]] = branches
        return branches

    def reach(self, partition: Partition, batch: np.ndarray) -> tuple[np.ndarray, Range]:
        """The next leaves that some cells reach, and the hull of what arrives in each."""
        reached = ranges(self.branches(batch).next)
        return _hulls(partition, ((leaf, parts) for _, leaf, parts in partition.cover(reached)))

    def back_up(self, after: "Layer | None", batch: np.ndarray) -> np.ndarray:
        """B(0) and B(g) for some adjacent cells: 2 × cells."""
        branches = self.branches(batch)
        reward, down = branches.reward, self.planes.take(branches.cell, -1)
        ts = [reward.data, down.added_to(reward.data, branches.states)]
        lows = np.array([reward.low, add_down(reward.low, down.least(ranges(branches.states)))])
        ended = np.maximum(lows, [_least(Symbols.free((reward.symbols, 1)), t) for t in ts])
        values = np.where(branches.may_end, ended, np.inf)
        if after is not None:
            after.continue_into(branches, ts, ended, values)
        else:  # the forward pass found that none goes on
            values[:, branches.going] = -np.inf

        every, usual = np.full((2, 2, len(batch)), np.inf)
        for i, value in enumerate(values):
            np.minimum.at(every[i], branches.cell - batch[0], value)
            np.minimum.at(usual[i], branches.cell - batch[0], np.where(branches.usual, value, np.inf))
        every[:, branches.undefined - batch[0]] = -np.inf
        return expected(every, usual, self.sweep.step.system.scope)

    def continue_into(
        self, branches: CellBranches, ts: list[np.ndarray], lows: np.ndarray, values: np.ndarray
    ) -> None:
        """Lower the branches' values to the least of each T plus the return from the cells that they reach here."""
        for going, leaf, parts in self.partition.cover(ranges(branches.next)):
            cell = np.minimum(np.searchsorted(self.leaves, leaf), len(self.leaves) - 1)
            later = np.maximum(
                self.floor[cell], add_down(self.offset[cell], self.planes.take(cell).least(parts))
            )
            # This holds unless branches were worked out again, and came out otherwise.
            held = inside(parts, columns(self.boxes, cell))
            rough = np.where(held, add_down(lows[:, branches.going[going]], later), -np.inf)
            # The worst cells go first. Most others are then seen to lower no value, even without narrowing.
            for pair in np.array_split(np.argsort(later), 1 + len(later) * len(ts[0]) // CACHED):
                lowers = rough[:, pair] < values[:, branches.going[going[pair]]]
                pair = pair[lowers.any(axis=0)]
                if not len(pair):
                    continue
                states, branch = branches.next.take(going[pair], axis=2), branches.going[going[pair]]
                symbols, empty = confine(states, columns(parts, pair))
                plane, offset = self.planes.take(cell[pair]), self.offset[cell[pair]]
                for t, low, value in zip(ts, lows, values, strict=True):
                    form = t.take(branch, axis=1)
                    first = add_down(np.maximum(low[branch], _least(symbols, form)), later[pair])
                    second = add_down(_least(symbols, plane.added_to(form, states)), offset)
                    least = np.where(held[pair], np.maximum(first, second), -np.inf)
                    np.minimum.at(value, branch, np.where(empty, np.inf, least))


def _hulls(partition: Partition, arrivals: Iterable[tuple[np.ndarray, Range]]) -> tuple[np.ndarray, Range]:
    """From batches of leaves and boxes to the different leaves, in order, and the hull of each one's boxes."""
    low = np.full(partition.regions.low.shape, np.inf)
    high = -low
    for leaf, boxes in arrivals:
        for axis in range(len(low)):
            np.minimum.at(low[axis], leaf, boxes.low[axis])
            np.maximum.at(high[axis], leaf, boxes.high[axis])
    leaves = np.flatnonzero(low[0] <= high[0])
    return leaves, columns(Range(low, high), leaves)


class Sweep:
    """Without a proof, each step has one cell, and all its levels are 0."""

    def __init__(self, system: System, claim: Claim, proof: Proof | None, halvings: int = 0) -> None:
        self.step = Step(system, claim.step, claim.step.named)
        self.proof, self.sign, self.halvings, self.room = proof, claim.sign, halvings, KEPT_BYTES
        self.trees = () if proof is None else proof.trees
        self.start = StartBounds.unproved(system, self.trees[0] if self.trees else ONE_LEAF)
        self.stages = system.horizon

    def images(self, k: int, boxes: Range, rows: np.ndarray) -> Cells:
        """What gives the branches of step k's cells, which have these rows of the proof's arrays."""
        levels = np.zeros((len(rows), len(self.step.system.disturbances)), np.int64)
        if self.proof is not None and k < len(self.trees):
            levels[:] = self.proof.arrays["levels"][rows]
        if self.proof is not None and self.step.system.scope.mean:
            levels[:, -1] = 1
        return Cells(self.step, k, self.sign, boxes, levels, self.halvings)

    def forward(self) -> list[Layer]:
        system, undivided = self.step.system, Partition(ONE_LEAF, self.step.system.whole)
        layers = [Layer(self, 0, self.start.partition, self.start.leaves, self.start.boxes)]
        for k in range(1, self.stages):
            advance(0.3 / self.stages)
            partition = Partition(self.trees[k], system.whole) if k < len(self.trees) else undivided
            arrivals = parallel(partial(layers[-1].reach, partition), layers[-1].cells.batches())
            leaves, boxes = _hulls(partition, arrivals)
            if not len(leaves):
                break
            layers.append(Layer(self, k, partition, leaves, boxes))
        return layers

    def bounds(self) -> StartBounds:
        layers, after = self.forward(), None
        self.room = 0
        for layer in reversed(layers):
            advance(0.7 / self.stages)
            backups = parallel(partial(layer.back_up, after), layer.cells.batches())
            level, layer.offset = np.hstack([np.zeros((2, 0)), *backups])
            layer.floor = np.maximum(level, add_down(layer.offset, layer.planes.least(layer.boxes)))
            after = layer
        return self.start.with_values(layers[0].floor)


def prove_by_cells(task: Task) -> Iterator[StartBounds]:
    few = len(task.proof.arrays["levels"]) + task.system.horizon <= FEW_CELLS
    for halvings in (*HALVINGS, 3) if few else HALVINGS:
        yield Sweep(task.system, task.claim, task.proof, halvings).bounds()


def boxes_of_steps(system: System, claim: Claim) -> list[tuple[Range, bool]] | None:
    """Each step's one box, and whether a run may end there. None if a formula may be undefined."""
    boxes = []
    for layer in Sweep(system, claim, None).forward():
        for branches in map(layer.branches, layer.cells.batches()):
            if len(branches.undefined):
                return None
            boxes.append((layer.boxes[:, 0], bool(branches.may_end.any())))
    return boxes


def least_rewards(system: System, claim: Claim, k: int, boxes: Range) -> np.ndarray:
    """The least σγᵏ·reward of each box's branches: -∞ if it may be undefined, and +∞ if there is none."""
    levels = np.zeros((boxes.low.shape[1], len(system.disturbances)), np.int64)
    cells = Cells(Step(system, claim.step, claim.step.named), k, claim.sign, boxes, levels)
    least = np.full(len(levels), np.inf)
    for branches in map(cells.branches, cells.batches()):
        np.minimum.at(least, branches.cell, branches.reward.low)
        least[branches.undefined] = -np.inf
    return least
