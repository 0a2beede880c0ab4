"""Looks for a tail by turns: closed cells, and anchors for the tubes that bound the prefix."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.rounding import LARGEST
from verified_bounds.model import limits
from verified_bounds.proof.cells.images import project
from verified_bounds.proof.cells.shared import SharedHints
from verified_bounds.proof.endless.anchored_tubes import AnchoredTubes
from verified_bounds.proof.endless.closed_cells import ClosedCells, timeless
from verified_bounds.proof.endless.tails import Tail, steady
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import LEAF, Partition
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.cells.cell_search import first_levels
from verified_bounds.search.endless.anchoring import anchored
from verified_bounds.search.runs.simulation import Simulator
from verified_bounds.search.runs.worst_run import placed
from verified_bounds.search.strategy import FEW_STATES
from verified_bounds.search.trees import grid, grid_counts, middles, refined
from verified_bounds.step.interface import CONTINUES

Found = Iterator[tuple[Tail, float] | None]

_FIRST_CELLS, _MOST_CELLS = 256, 2**21
_SAMPLED_RUNS = 32
_PATIENCE, _QUICK = 4, 0.25  # times the seconds until the latest gain, and these many more
_LONGEST = 64  # times the prefix


class TailSearch:
    """`tubes` gives the best tubes for the prefix so far, if any give a bound."""

    def __init__(self, objective: Objective, tubes: Callable[[], TubeHints | None]) -> None:
        self.objective, self._tubes = objective, tubes
        self.tail: Tail | None = None
        self.floor, self.seconds = -math.inf, 0.0
        self._cells: Found | None = self._closed_cells()
        self._anchors: Found | None = None
        self._tried: TubeHints | None = None
        self._cell_seconds, self._gained_at, self._gained = 0.0, 0.0, -math.inf

    def keep(self, tail: Tail, floor: float) -> None:
        if floor > self.floor:
            self.tail, self.floor = tail, floor

    @property
    def is_idle(self) -> bool:
        """For good once its floor has long stood still, and otherwise until the prefix has other tubes."""
        if self.floor > -math.inf and self.seconds > _PATIENCE * (self._gained_at + _QUICK):
            return True
        return self._cells is None and self._anchors is None and self._tubes() in (None, self._tried)

    def advance(self, worth: float) -> None:
        """A floor that rises by less than `worth` has stood still."""
        began, tubes = self.objective.watch.work, self._tubes()
        if self._anchors is None and tubes is not None and tubes is not self._tried:
            self._anchors, self._tried = self._anchored_tubes(tubes), tubes
        weight = 1 if len(self.objective.problem.states) <= FEW_STATES else 10
        is_for_cells = self._anchors is None or (
            self._cells and weight * self._cell_seconds <= self.seconds / 2
        )
        found = next((self._cells if is_for_cells else self._anchors) or iter(()), False)
        if found is False:
            self._cells, self._anchors = (None, self._anchors) if is_for_cells else (self._cells, None)
        elif isinstance(found, tuple):
            self.keep(*found)
        self.objective.watch.charge(1e-3)
        spent = self.objective.watch.work - began
        self.seconds, self._cell_seconds = (
            self.seconds + spent,
            self._cell_seconds + spent * bool(is_for_cells),
        )
        if self.floor > self._gained + worth:
            self._gained_at, self._gained = self.seconds, self.floor

    def _anchored_tubes(self, tubes: TubeHints) -> Found:
        objective = self.objective
        loop = steady(objective, 1, None)
        places = {state.name: i for i, state in enumerate(loop.system.states)}
        axes = np.array([*(places.get(state.name, 0) for state in objective.system.states), LEAF])
        own = replace(
            tubes, partition=Partition(axes[tubes.partition.tree.axis], tubes.partition.tree.cut), products=None,
            give_up=-LARGEST, order=max(tubes.order, 16 * len(places)),
        )  # fmt: skip
        steps = objective.horizon
        while steps <= min(_LONGEST * objective.horizon, limits.HORIZON):
            yield from anchored(AnchoredTubes(loop.step.hints, own, steps, steps), objective)
            steps *= 4
            yield None
            if self._tubes() is not tubes:
                return

    def _closed_cells(self) -> Found:
        loop = timeless(self.objective, None)
        whole, levels = loop.start.whole, first_levels(loop)

        def solved(domain: Floats, partition: Partition) -> tuple[ClosedCells, float, list[np.ndarray]]:
            cells = SharedHints(domain, partition, np.tile(levels, (len(partition), 1)))
            floor, *used = (tail := ClosedCells(loop.step.hints, cells)).solve(loop, self.objective.horizon)
            return tail, floor, used

        limited = _limited_box(loop)
        yield solved(limited, Partition.whole())[:2]
        domain = _visited_box(loop, self.objective.horizon, limited)
        if not np.isfinite(domain).all() or len(whole) > 3 * FEW_STATES:
            return
        partition = grid(*domain, whole, grid_counts(*domain, whole, _FIRST_CELLS))
        while len(partition) < _MOST_CELLS:
            tail, floor, (leaves, low, high) = solved(domain, partition)
            yield tail, floor
            widths = np.where(middles(low, high, whole)[1], (high - low) / np.ptp(domain, axis=0), 0.0)
            if not widths.any():
                return
            halvings = np.eye(len(whole), dtype=np.int64)[widths.argmax(axis=1)] * widths.any(
                axis=1, keepdims=True
            )
            partition, _ = refined(partition, None, leaves, low, high, whole, halvings)


def _limited_box(loop: Objective) -> Floats:
    """What the formulas themselves keep the states within, as `clip` does."""
    states, start = len(loop.start.low), np.array([loop.start.low, loop.start.high])
    box = np.repeat([[-np.inf], [np.inf]], states, axis=1)
    for _ in range(min(states, 8) + 1):
        (images,) = project(loop, None, box[:1], box[1:], np.zeros((1, len(loop.noise.low)), np.uint8))
        forms = images.forms[images.kinds & CONTINUES > 0, :states]
        if len(forms) < len(images.forms) and not len(forms):
            break
        low, high = forms[..., LOW].min(axis=0, initial=np.inf), forms[..., HIGH].max(axis=0, initial=-np.inf)
        box = np.array(
            [np.maximum(box[0], np.minimum(low, start[0])), np.minimum(box[1], np.maximum(high, start[1]))]
        )
    return box


def _visited_box(loop: Objective, steps: int, limits: Floats) -> Floats:
    random, states = np.random.default_rng(0), len(loop.start.low)
    longer = Objective(loop.problem, replace(loop.system, horizon=steps + 1), loop.sign, loop.watch)
    noise = random.random((_SAMPLED_RUNS, steps, len(loop.noise.low)))
    noise[::2] = noise[::2, :1].round()
    starts = placed(loop.start, random.random((_SAMPLED_RUNS, states)))
    trace = Simulator(longer).run(starts, placed(loop.noise, noise), trace=True).trace
    seen = np.vstack([trace[..., :states].reshape(-1, states), loop.start.low, loop.start.high])
    low, high = np.nanmin(seen, axis=0), np.nanmax(seen, axis=0)
    margin = 1.5 * (high - low) + 1e-9 * np.abs(high)
    low, high = np.maximum(low - margin, limits[0]), np.minimum(high + margin, limits[1])
    return np.array(
        [np.where(loop.start.whole, np.floor(low), low), np.where(loop.start.whole, np.ceil(high), high)]
    )
