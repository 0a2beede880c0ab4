"""One region for each step, a box or a ball, and the floor that a tree puts under the reward there."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, cast

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.forms.layout import LOW
from verified_bounds.arithmetic.interval_array import Interval
from verified_bounds.arithmetic.rounding import INF, float_down, float_up
from verified_bounds.model.fields import Arrays, Fields
from verified_bounds.proof.cells.images import project
from verified_bounds.proof.cells.per_step import CellHints, cover
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.start_bounds import occupied
from verified_bounds.step.interface import CONTINUES, DOUBTFUL, ENDS

# By step and node, then by the position of the node's argument.
Multipliers = Mapping[tuple[int, int], Mapping[int, float]]


def around(values: Sequence[Fraction]) -> Interval:
    return Interval(np.array([float_down(v) for v in values]), np.array([float_up(v) for v in values]))


class Metric(NamedTuple):
    norm: str
    scale: Sequence[Fraction]

    def length(self, offsets: Any) -> Interval:
        """Of intervals, along their last axis."""
        if not self.scale:
            return Interval(np.zeros(offsets.shape[:-1]))
        sizes = abs(offsets) / around(self.scale)
        if self.norm == "linf" or len(self.scale) == 1:
            return Interval(sizes.low.max(axis=-1), sizes.high.max(axis=-1))
        if self.norm == "l1":
            return sizes.sum(axis=-1)
        squares = (sizes**2).sum(axis=-1)
        return cast(Interval, np.sqrt(Interval(np.maximum(squares.low, 0.0), squares.high)))


class Ball(NamedTuple):
    centre: Interval
    radius: float
    metric: Metric


class Region(NamedTuple):
    """The system's states in a box, and in the ball if there is one."""

    low: Floats
    high: Floats
    ball: Ball | None = None
    ends: bool = False  # a run may end at this step

    @classmethod
    def of(cls, ball: Ball, ends: bool) -> "Region":
        box = ball.centre + Interval(-ball.radius, ball.radius) * around(ball.metric.scale)
        return cls(box.low, box.high, ball, ends)

    def pieces(self, partition: Partition, whole: Ints) -> tuple[Ints, Floats, Floats]:
        """The leaves that may hold part of the region, and their boxes."""
        low = np.where(whole, np.ceil(self.low), self.low)
        high = np.where(whole, np.floor(self.high), self.high)
        leaves, low, high = occupied(partition, Box.exactly(low, high, whole))
        if self.ball is None or len(leaves) == 0:
            return leaves, low, high
        near = self.ball.metric.length(Interval(low, high) - self.ball.centre).low <= self.ball.radius
        return leaves[near], low[near], high[near]


def step_boxes(objective: Objective) -> list[Region]:
    """A box around all that each step can reach. None at all if a formula may be undefined on the way."""
    regions = []
    for layer in cover(objective, CellHints(()).plan_for(objective)):
        kinds = np.bitwise_or.reduce(np.concatenate([images.kinds for images in layer.images()]))
        if kinds & DOUBTFUL:
            return []
        regions.append(Region(layer.low[0], layer.high[0], ends=bool(kinds & ENDS)))
    return regions


def reward_floors(objective: Objective, step: int, low: Floats, high: Floats) -> Floats:
    """Under the weighted reward on each box: −∞ where a formula may be undefined, +∞ where no run can be."""
    floors = np.full(len(low), INF)
    for images in project(
        objective, step, low, high, np.zeros((len(low), len(objective.noise.low)), np.uint8)
    ):
        rewards = np.where(images.kinds & (ENDS | CONTINUES), images.forms[:, low.shape[1], LOW], INF)
        boxes = images.begin + np.repeat(np.arange(len(images.first) - 1), np.diff(images.first))
        np.minimum.at(floors, boxes, np.where(images.kinds & DOUBTFUL, -INF, rewards))
    return floors


def tree_floor(objective: Objective, step: int, region: Region, partition: Partition) -> float:
    _, low, high = region.pieces(partition, objective.start.whole)
    floor = float(reward_floors(objective, step, low, high).min(initial=INF))
    return floor if floor < INF else -INF  # an empty set proves nothing


def multiplier_arrays(multipliers: Multipliers) -> Arrays:
    entries = {(*key, position): value for key, own in multipliers.items() for position, value in own.items()}
    return {
        "keys": np.array(list(entries), np.int64).reshape(-1, 3),
        "multipliers": np.array(list(entries.values()), np.float64),
    }


def read_multipliers(fields: Fields) -> Multipliers:
    keys = fields.array("keys", np.int64, None, 3)
    values = fields.array("multipliers", np.float64, len(keys))
    if (keys < 0).any() or len(np.unique(keys, axis=0)) < len(keys):
        fields.refuse("keys", "expected different keys, none of them negative")
    multipliers: dict[tuple[int, int], dict[int, float]] = {}
    for (step, node, position), value in zip(keys.tolist(), values.tolist(), strict=True):
        multipliers.setdefault((step, node), {})[position] = value
    return multipliers
