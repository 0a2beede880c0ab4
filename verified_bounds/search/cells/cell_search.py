"""Adaptive refinement of sloped cells."""

from collections.abc import Sequence

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.proof.cells.images import MOST_LEVELS, Images, Levels
from verified_bounds.proof.cells.per_step import (
    CellHints,
    Layer,
    Plan,
    Planner,
    SlopeAdviser,
    cover,
    layer_bytes,
    settle_layers,
)
from verified_bounds.proof.certificate.claim import Hints
from verified_bounds.proof.objective import Objective
from verified_bounds.search.cells.descent import follow_bounds
from verified_bounds.search.cells.losses import Losses, losses_of
from verified_bounds.search.cells.slopes import advise_slopes
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.strategy import Aim, Proof
from verified_bounds.search.trees import Mask, grid, grid_counts, refined
from verified_bounds.step.interface import CONTINUES

_FIRST_CELLS = 16  # at each step
_MOST_UNIFORM = 30_000  # over all steps
_GROWTH = 1.5  # new cells per round, as a share of those there are
_MOST_HALVINGS = 2  # of one side in one round


def first_levels(objective: Objective) -> Levels:
    """Disturbances with few values are taken one value at a time from the start."""
    noise = objective.noise
    levels = np.where(noise.whole, np.ceil(np.log2(np.minimum(noise.high - noise.low, 1e9) + 1)), 0)
    return np.where(np.cumsum(levels) > 6, 0, levels).astype(np.uint8)


def hull_of(arriving: Sequence[Images], states: int) -> tuple[Floats, Floats]:
    ends = np.concatenate([part.forms[part.kinds & CONTINUES > 0, :states, : HIGH + 1] for part in arriving])
    return ends[..., LOW].min(axis=0, initial=np.inf), ends[..., HIGH].max(axis=0, initial=-np.inf)


def grid_planner(objective: Objective, cells: int, is_cut: Mask | bool = True) -> Planner:
    """Cuts the hull of whatever arrives at each step into equal cells, along these sides."""
    levels = first_levels(objective)

    def plan(step: int, arriving: Sequence[Images]) -> Plan:
        low, high = hull_of(arriving, len(objective.start.low))
        whole = objective.start.whole
        counts = grid_counts(low, np.where(is_cut, high, low), whole, cells)
        objective.watch.require_room(layer_bytes(objective, 2 * int(counts.prod())))
        objective.watch.charge(1e-4)
        made = Plan.flat(objective, grid(low, high, whole, counts))
        made.levels[:] = levels
        return made

    return plan


class CellSearch:
    seconds_per_step = 7e-4

    def __init__(self, objective: Objective, finder: RunFinder) -> None:
        self.objective, self.finder = objective, finder
        self.layers: list[Layer] = []
        self._uniform, self._beam_pays = _FIRST_CELLS, True
        self._best, self._stuck = -np.inf, 0  # the best bound, and the rounds since it rose
        self.costliest: tuple[int, int] | None = None  # the step and the variable where most was to be gained

    def advance(self, aim: Aim) -> Proof | None:
        planner = self._next_planner(aim)
        return None if planner is None else self._prove(planner, advise_slopes)

    def resume(self, hints: Hints) -> Proof | None:
        if not isinstance(hints, CellHints):
            return None
        self._uniform = 0
        return self._prove(hints.plan_for(self.objective), None)

    def _prove(self, planner: Planner, adviser: SlopeAdviser | None) -> Proof:
        self.layers = []  # frees their memory first
        layers = cover(self.objective, planner)
        start_bounds = settle_layers(layers, adviser)
        self._stuck = self._stuck + 1 if start_bounds.bound <= self._best else 0
        self.layers, self._best = layers, max(self._best, start_bounds.bound)
        self._look_for_runs()
        return Proof(CellHints(tuple(layer.plan for layer in layers)), start_bounds)

    def _next_planner(self, aim: Aim) -> Planner | None:
        """Uniform grids first, while they are cheap and the bound is wild: the losses mean little until then."""
        if self.layers and self._uniform:
            bound = self.layers[0].cells.floor[0]
            wild = aim.target - bound > abs(aim.target) and aim.target < np.inf
            self._uniform *= 6 if wild and 6 * self._uniform * self.objective.horizon <= _MOST_UNIFORM else 0
        return grid_planner(self.objective, self._uniform) if self._uniform else self._refined(aim)

    def _look_for_runs(self) -> None:
        first = self.layers[0]
        order = np.argsort(first.cells.floor[first.reached], kind="stable")[: self.finder.batch]
        self.finder.sample_boxes(first.low[order], first.high[order])
        if len(self.objective.noise.low):
            cells = sum(len(layer.reached) for layer in self.layers) // len(self.layers)
            # A wide beam is costly, so after a fruitless one the next is narrow.
            wide, before = self._beam_pays, self.finder.best
            follow_bounds(self.finder, self.layers, int(np.clip(cells // (24 if wide else 200), 4, 512)))
            self._beam_pays = self.finder.best is not before or self._stuck > 0 or not wide

    def _refined(self, aim: Aim) -> Planner | None:
        first, cells = self.layers[0], sum(layer.low.size for layer in self.layers)
        self.objective.watch.charge(5e-4 * len(self.layers) + 4e-7 * cells)
        shortfall = aim.shortfall(first.cells.floor[first.reached], first.low, first.high, self.finder)
        losses = list(losses_of(self.layers, shortfall))
        gains = np.array([found.gains.max(axis=0, initial=0.0) for found in losses])
        self.costliest = divmod(int(gains.argmax()), gains.shape[1]) if gains.any() else None
        halvings = self._choose(losses, float(shortfall.max()))
        if not any(chosen.any() for chosen in halvings):
            return None
        plans = tuple(map(_cut, self.layers, losses, halvings))
        return CellHints(plans).plan_for(self.objective)

    def _choose(self, losses: Sequence[Losses], needed: float) -> list[Ints]:
        """How often to halve each side: until the gain expected from more falls below one common threshold."""
        gains = np.concatenate([found.gains for found in losses])
        worth = np.concatenate(_tempered([_worth(found, needed) for found in losses]))
        room = _GROWTH * sum(len(layer.reached) for layer in self.layers) + 4 * len(self.layers) + 32
        # Smaller gains could not add up to what is needed, even over the whole horizon.
        negligible = min(needed, 1e290) / (4 * len(self.layers))
        halvings = np.zeros(gains.shape, np.int64)
        if worth.max(initial=0.0) > 1e-6 * negligible:
            sizes = np.log2(worth, out=np.full(worth.shape, -np.inf), where=worth > 0)
            low, high = np.log2(min(negligible, worth.max() / 16)), sizes.max() - 1e-9
            stride = 1 + len(sizes) // 4096
            for _ in range(12):
                middle = (low + high) / 2
                added = stride * (2.0 ** _halvings(sizes[::stride], middle).sum(axis=1) - 1).sum()
                low, high = (low, middle) if added <= room else (middle, high)
            halvings = _halvings(sizes, high)
        if halvings.sum() < 0.05 * len(halvings):
            halvings = np.maximum(halvings, self._widest(losses, gains))
        return np.split(halvings, np.cumsum([len(found.boxes) for found in losses])[:-1])

    def _widest(self, losses: Sequence[Losses], gains: Floats) -> Ints:
        """Where no single cut shows a gain, several together may: halve the relatively widest side."""
        states, sides = len(self.objective.start.low), []
        for layer, found in zip(self.layers, losses, strict=True):
            relative = (layer.high - layer.low)[found.boxes] / (
                layer.high.max(axis=0) - layer.low.min(axis=0)
            )
            sides.append(np.hstack([relative, 0.5 ** layer.plan.levels[layer.reached[found.boxes]]]))
        widths = np.where(gains >= 0, np.nan_to_num(np.concatenate(sides)) + 1e-12, 0.0)
        # Cutting a disturbance multiplies a cell's cost and is often of no use, so it is the last resort.
        widths[:, states:] *= 1.0 if self._stuck % 3 == 2 else 1e-15
        return np.eye(gains.shape[1], dtype=np.int64)[widths.argmax(axis=1)] * (widths > 0)


def _worth(losses: Losses, needed: float) -> Floats:
    """A chain that is only just below the target can afford far more loss than the worst one."""
    regret = 1 - np.nan_to_num(losses.shortfall / needed, nan=1.0).clip(0, 1)
    return np.maximum(losses.gains, 0.0) * (0.03 / (regret + 0.03))[:, np.newaxis]


def _tempered(worths: list[Floats]) -> list[Floats]:
    """When coarse images have blown up, the late steps show huge gains, but the cure lies in the early ones."""
    means = np.array([worth.sum() / max(1, len(worth)) for worth in worths])
    typical = np.median(means[means > 0]) if means.any() else 1.0
    return [
        worth * min(1.0, (typical / (mean + 1e-300)) ** 0.8)
        for worth, mean in zip(worths, means, strict=True)
    ]


def _halvings(sizes: Floats, threshold: float) -> Ints:
    """A halving cuts a smooth loss to a quarter. With many sides, only the most promising four are cut."""
    wanted = np.clip(np.ceil((sizes - threshold) / 2), 0, _MOST_HALVINGS).astype(np.int64)
    if sizes.shape[1] > 2:
        rank = np.argsort(np.argsort(-sizes, axis=1), axis=1)
        wanted = np.minimum(wanted, np.array([2, 2, 1, 1, 0])[np.minimum(rank, 4)])
    return wanted


def _cut(layer: Layer, losses: Losses, halvings: Ints) -> Plan:
    states, nodes = layer.low.shape[1], layer.reached[losses.boxes]
    levels = layer.plan.levels.copy()
    finer = levels[nodes] + np.minimum(halvings[:, states:], 1).astype(np.uint8)
    levels[nodes] = np.where(finer.sum(axis=1, keepdims=True) <= MOST_LEVELS - 1, finer, levels[nodes])
    alive = np.zeros(len(levels), np.bool_)
    alive[layer.reached] = True
    boxes = (layer.low[losses.boxes], layer.high[losses.boxes], layer.objective.start.whole)
    partition, origin = refined(
        layer.plan.partition, alive, nodes, *boxes, np.ascontiguousarray(halvings[:, :states])
    )
    return Plan(partition, levels[origin], layer.plan.slopes[origin])
