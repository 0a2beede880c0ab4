"""Algorithm 1 on sloped cells: cover what each step can reach, then back the bounds up from the horizon."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel, thread_count
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.rounding import INF, float_down
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.proof.cells.backup import Cells, back_up, make_scratch, store
from verified_bounds.proof.cells.images import Images, Levels, project, read_levels
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.partition import DEEPEST, LEAF, Partition, Tree, sides
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.stored_hints import partition_arrays, read_partitions
from verified_bounds.step.interface import CONTINUES

# Images are kept for the backward pass up to this many bytes, and beyond that computed again.
_KEPT_BYTES = 200e6


class Plan(NamedTuple):
    """The hints for one step, by node."""

    partition: Partition
    levels: Levels
    slopes: NDArray[np.float32]

    @classmethod
    def flat(cls, objective: Objective, partition: Partition) -> "Plan":
        states, disturbances = len(objective.start.low), len(objective.noise.low)
        nodes = len(partition)
        return cls(
            partition, np.zeros((nodes, disturbances), np.uint8), np.zeros((nodes, states), np.float32)
        )


@dataclass(frozen=True, eq=False)
class CellHints:
    kind: ClassVar[str] = "cells"

    plans: tuple[Plan, ...]  # one for each step; steps beyond them have a single cell

    def prove(self, objective: Objective) -> StartBounds:
        return settle_layers(cover(objective, self.plan_for(objective)))

    def to_data(self) -> Stored:
        partitions = [plan.partition for plan in self.plans]
        return {}, {
            **partition_arrays(partitions),
            "levels": np.concatenate([plan.levels[plan.partition.leaves] for plan in self.plans]),
            "slopes": np.concatenate([plan.slopes[plan.partition.leaves] for plan in self.plans]),
        }

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "CellHints":
        plans = [
            Plan.flat(objective, partition)
            for partition in read_partitions(fields, objective, objective.horizon)
        ]
        counts = [len(plan.partition.leaves) for plan in plans]
        levels = read_levels(fields, objective, sum(counts))
        slopes = fields.array("slopes", np.float32, sum(counts), len(objective.start.low))
        for plan, end, count in zip(plans, np.cumsum(counts), counts, strict=True):
            plan.levels[plan.partition.leaves] = levels[end - count : end]
            plan.slopes[plan.partition.leaves] = slopes[end - count : end]
        return cls(tuple(plans))

    def plan_for(self, objective: Objective) -> "Planner":
        single = Plan.flat(objective, Partition.whole())
        return lambda step, _: self.plans[step] if step < len(self.plans) else single


@dataclass(eq=False)
class Layer:
    """One step's reachable cells. Each is shrunk to the hull of what arrives in it."""

    objective: Objective
    step: int
    plan: Plan
    cells: Cells
    reached: Ints  # the nodes; `low`, `high`, `centre` and images go by position in this list
    low: Floats
    high: Floats
    centre: Floats
    kept_images: list[Images] | None = None

    def images(self) -> list[Images]:
        if self.kept_images is not None:
            return self.kept_images
        return project(self.objective, self.step, self.low, self.high, self.plan.levels[self.reached])


Planner = Callable[[int, Sequence[Images]], Plan]
SlopeAdviser = Callable[[Layer, list[Images], Cells], NDArray[np.float32]]


def cover(objective: Objective, planner: Planner) -> list[Layer]:
    """The forward pass. Every state of every run lies in a reached cell of its step."""
    start, none = objective.start, np.zeros(0, np.int64)
    forms = np.stack([start.low, start.high], axis=1)[np.newaxis]
    arriving = [Images(0, none, forms, np.full(1, CONTINUES), none)]
    layers: list[Layer] = []
    kept = 0
    while len(layers) < objective.horizon:
        layer = _receive(objective, len(layers), planner(len(layers), arriving), arriving)
        if len(layer.reached) == 0:
            break
        layers.append(layer)
        arriving = layer.images()
        kept += sum(images.forms.nbytes for images in arriving)
        if kept < _KEPT_BYTES:
            layer.kept_images = arriving
    return layers


def settle_layers(layers: Sequence[Layer], adviser: SlopeAdviser | None = None) -> StartBounds:
    """The backward pass. An adviser replaces each layer's slopes, seeing the next layer's bounds."""
    objective = layers[0].objective
    after = nowhere(objective)
    for layer in reversed(layers):
        images = layer.images()
        if adviser is not None:
            layer.plan = layer.plan._replace(slopes=adviser(layer, images, after))
        slopes = layer.plan.slopes[layer.reached].astype(np.float64)
        floors = offsets_for(objective, images, np.zeros_like(slopes), layer.centre, after)
        offsets = offsets_for(objective, images, slopes, layer.centre, after) if slopes.any() else floors
        store(layer.cells, layer.reached, floors, slopes, offsets)
        layer.plan.partition.least_below(layer.cells.floor)
        after = layer.cells
    return _bounds_at_start(layers[0])


def _bounds_at_start(layer: Layer) -> StartBounds:
    # A leaf that only touches the start box holds no cell, so it takes the bound of all that touch it.
    partition, floor = layer.plan.partition, layer.cells.floor
    start_bounds = StartBounds(layer.objective.start, partition, floor)
    leaves, low, high = start_bounds.pieces
    touching = ~np.isin(leaves, layer.reached)
    values = floor.copy()
    values[leaves[touching]] = partition.least_over(
        floor, np.nextafter(low[touching], -INF), np.nextafter(high[touching], INF)
    )
    return replace(start_bounds, values=partition.least_below(values))


def offsets_for(
    objective: Objective, images: Sequence[Images], slopes: Floats, centre: Floats, after: Cells
) -> Floats:
    chance = float_down(objective.system.chance) if objective.system.chance else 0.0
    offsets = np.empty(len(slopes))

    def run(part: Images) -> None:
        objective.watch.check()
        back_up(part, slopes, centre, after, chance, offsets, make_scratch(part, objective.watch))

    in_parallel(run, images)
    return offsets


def nowhere(objective: Objective) -> Cells:
    """What follows the last layer: no branch leads on from there."""
    return empty_cells(Partition.whole(), *np.zeros((2, 1, len(objective.start.low))))


def empty_cells(partition: Partition, low: Floats, high: Floats) -> Cells:
    (floor, offset), (centre, slope) = np.full((2, len(partition)), INF), np.zeros((2, *low.shape))
    return Cells(partition.tree, floor, offset, low, high, centre, slope)


def layer_bytes(objective: Objective, nodes: int) -> int:
    """About what it takes to build a layer."""
    return 8 * nodes * (6 + len(objective.start.low) * (6 + 2 * thread_count()))


def _receive(objective: Objective, step: int, plan: Plan, arriving: Sequence[Images]) -> Layer:
    objective.watch.require_room(layer_bytes(objective, len(plan.partition)))
    partition, whole = plan.partition, objective.start.whole
    branches = sum(len(images.kinds) for images in arriving)
    objective.watch.charge(1.5e-4 + 2e-8 * len(whole) * (len(partition) + 2 * branches))
    regions = partition.regions(Box.exactly(np.full(len(whole), -INF), np.full(len(whole), INF), whole))

    def run(parts: Sequence[Images]) -> tuple[Floats, Floats]:
        low, high = np.full(regions[0].shape, INF), np.full(regions[0].shape, -INF)
        full, stack = np.zeros(len(partition), np.bool_), np.empty(DEEPEST + 2, np.int64)
        for images in parts:
            objective.watch.check()
            _spread(images, partition.tree, whole, *regions, low, high, full, stack)
        return low, high

    threads = min(thread_count(), len(arriving))
    (low, high), *others = in_parallel(run, [arriving[i::threads] for i in range(threads)])
    for other_low, other_high in others:
        np.minimum(low, other_low, out=low)
        np.maximum(high, other_high, out=high)
    cells = empty_cells(partition, low, high)
    reached = np.empty(len(partition), np.int64)
    reached = reached[: _list_reached(cells, reached)]
    return Layer(objective, step, plan, cells, reached, low[reached], high[reached], cells.centre[reached])


@kernel
def _list_reached(cells: Cells, reached: Ints) -> int:
    count = 0
    for node in range(len(cells.floor)):
        if cells.low[node, 0] <= cells.high[node, 0]:
            reached[count], count = node, count + 1
            for i in range(cells.low.shape[1]):
                centre = 0.5 * cells.low[node, i] + 0.5 * cells.high[node, i]
                cells.centre[node, i] = centre if abs(centre) < INF else 0.0
    return count


@kernel
def _spread(
    images: Images, tree: Tree, whole: Ints, region_low: Floats, region_high: Floats, low: Floats, high: Floats,
    full: NDArray[np.bool_], stack: Ints,
) -> None:  # fmt: skip
    """Grow each leaf's box to hold the images' parts in its region. Subtrees that are full are skipped."""
    for branch in range(len(images.kinds)):
        forms = images.forms[branch]
        stack[0], top = 0, 1 if images.kinds[branch] & CONTINUES else 0
        while top > 0:
            top -= 1
            node = stack[top]
            axis = tree.axis[node]
            if full[node]:
                continue
            if axis != LEAF:
                full[node] = full[node + 1] and full[tree.right[node]]
                left, right = sides(tree, node, forms[axis, LOW], forms[axis, HIGH])
                stack[top] = tree.right[node]
                top += right
                stack[top] = node + 1
                top += left
                continue
            meets = True
            for i in range(len(whole)):
                meets &= max(forms[i, LOW], region_low[node, i]) <= min(forms[i, HIGH], region_high[node, i])
            filled = meets
            for i in range(len(whole) if meets else 0):
                low[node, i] = min(low[node, i], max(forms[i, LOW], region_low[node, i]))
                high[node, i] = max(high[node, i], min(forms[i, HIGH], region_high[node, i]))
                filled &= low[node, i] == region_low[node, i] and high[node, i] == region_high[node, i]
            full[node] = filled
