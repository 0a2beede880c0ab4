"""One step's grid. Values are kept at its nodes, and a choice is made for each cell between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.planning.policies.rules import Rule, by_cell
from verified_bounds.search.trees import Mask, grid_counts

_HIDDEN_NODES = 3
_MOST_FAVOUR = 1.0


class Hull(NamedTuple):
    low: Floats
    high: Floats

    @classmethod
    def of(cls, points: Floats) -> "Hull":
        return cls(points.min(axis=0).clip(-1e300, 1e300), points.max(axis=0).clip(-1e300, 1e300))

    @property
    def widths(self) -> Floats:
        return self.high - self.low


@dataclass(frozen=True, eq=False)
class Axis:
    """Cell i stretches from node `first[i]` to node `last[i]`."""

    name: str
    nodes: Floats
    first: Ints
    last: Ints
    seen: bool  # by the policy

    @classmethod
    def through(cls, name: str, nodes: Floats, whole: bool, seen: bool) -> "Axis":
        numbers = np.arange(len(nodes))
        if not seen or len(nodes) == 1:
            return cls(name, nodes, numbers[:1], numbers[-1:], seen)
        if whole:
            return cls(name, nodes, numbers, numbers + np.append(np.diff(nodes) > 1, False), seen)
        return cls(name, nodes, numbers[:-1], numbers[1:], seen)

    @property
    def edges(self) -> Floats:
        return self.nodes[self.first[1:]]

    def around(self, low: float, high: float) -> slice:
        """The nodes that cover a range: at least three, if the policy sees that many."""
        if not self.seen:
            return slice(1)
        begin = int(np.searchsorted(self.nodes, low, "right")) - 1
        end = int(np.searchsorted(self.nodes, high)) + 1
        return slice(max(0, min(begin, end - 3)), max(end, 3))

    def greatest_by_cell(self, values: Floats, axis: int) -> Floats:
        if len(self.first) == 1:
            return values.max(axis=axis, keepdims=True)
        return np.maximum(values.take(self.first, axis), values.take(self.last, axis))

    def any_by_node(self, flags: Mask, axis: int) -> Mask:
        numbers = np.arange(len(self.nodes))
        before, after = np.searchsorted(self.last, numbers), np.searchsorted(self.first, numbers, "right") - 1
        return flags.take(before, axis) | flags.take(after, axis)


class Grid:
    def __init__(self, axes: Sequence[Axis], focus: Hull) -> None:
        self.axes, self._focus = axes, focus
        self.shape = tuple(len(axis.nodes) for axis in axes)

    @property
    def _wide(self) -> list[int]:
        """The axes that arrays have. NumPy allows only a few dozen."""
        return [i for i, size in enumerate(self.shape) if size > 1] or [0]

    def lists(self, hull: Hull) -> bool:
        """Whether every whole point of the hull is a node."""
        return all(
            (np.diff(axis.nodes) == 1).all() and axis.nodes[0] <= low and high <= axis.nodes[-1]
            for axis, low, high in zip(self.axes, *hull, strict=True)
        )

    def points(self) -> Floats:
        points = np.tile([axis.nodes[0] for axis in self.axes], (math.prod(self.shape), 1))
        mesh = np.meshgrid(*(self.axes[i].nodes for i in self._wide), indexing="ij")
        points[:, self._wide] = np.column_stack([coordinate.ravel() for coordinate in mesh])
        return points

    def interpolate(self, values: Floats, points: Floats) -> Floats:
        """Multilinear between the nodes, and constant beyond them."""
        from scipy.ndimage import map_coordinates

        places = [np.interp(points[..., i], self.axes[i].nodes, np.arange(self.shape[i])) for i in self._wide]
        return map_coordinates(
            values.reshape([self.shape[i] for i in self._wide]), places, order=1, mode="nearest"
        )

    def decide(self, worth: Floats) -> tuple[Ints, Floats]:
        """Given `worth[node, choice]`: each cell's choice, and the least that those choices leave at each node.

        A cell takes the choice whose loss at any of its corners is least.
        """
        assured = self._assured(worth)
        best = assured.max(axis=-1, keepdims=True)
        regret = (best - assured - 1e-12 * np.abs(best)).clip(0)
        for axis, i in enumerate(self._wide):
            regret = self.axes[i].greatest_by_cell(regret, axis)
        # Among equals the first is taken, whatever the rounding, so that neighbouring cells agree and merge.
        table = (regret <= regret.min(axis=-1, keepdims=True) * (1 + 1e-9)).argmax(axis=-1)
        taken = table[..., np.newaxis] == np.arange(worth.shape[1])
        for axis, i in enumerate(self._wide):
            taken = self.axes[i].any_by_node(taken, axis)
        return table, np.where(taken.reshape(worth.shape), worth, np.inf).min(axis=1)

    def _assured(self, worth: Floats) -> Floats:
        """As an array by node and choice, with the least along each axis that the policy cannot see."""
        hidden = tuple(axis for axis, i in enumerate(self._wide) if not self.axes[i].seen)
        return worth.reshape(*(self.shape[i] for i in self._wide), -1).min(axis=hidden, keepdims=True)

    def losses(self, worth: Floats) -> Floats:
        """By axis, what its spacing costs in the focus: by one choice for two nodes, and by interpolating."""
        near = [self.axes[i].around(self._focus.low[i], self._focus.high[i]) for i in self._wide]
        worth, losses = self._assured(worth)[tuple(near)], np.zeros(len(self.axes))
        best = worth.max(axis=-1, keepdims=True)
        for axis, (i, part) in enumerate(zip(self._wide, near, strict=True)):
            regret, value = (np.moveaxis(array, axis, -1) for array in (best - worth, best))
            gaps = np.diff(self.axes[i].nodes[part])
            if len(gaps) > 1:
                bend = np.abs(np.diff(np.diff(value) / gaps)) * np.minimum(gaps[1:], gaps[:-1]) / 8
                losses[i] = np.maximum(regret[..., 1:], regret[..., :-1]).min(axis=-2).mean() + bend.mean()
        return losses

    def read(self, table: Ints, points: Floats) -> Ints:
        return table[tuple(np.searchsorted(self.axes[i].edges, points[:, i], "right") for i in self._wide)]

    def rule(self, table: Ints) -> Rule:
        axes = [self.axes[i] for i in self._wide]
        return by_cell([axis.name for axis in axes], [axis.edges.tolist() for axis in axes], table)


class Spacing:
    """Shares a grid's nodes among the axes, and learns where they pay. A table reads only the axes `seen`."""

    def __init__(self, names: Sequence[str], whole: Ints, seen: Mask) -> None:
        self._names, self._whole, self._seen = names, whole, seen
        self._favour = np.zeros(len(names))  # logarithms of each axis's nodes over an equal share

    def grid(self, reach: Hull, focus: Hull, nodes: int) -> Grid:
        """About so many nodes across `reach`, most of them in or near `focus`."""
        reach = Hull.of(np.array([*reach, *focus]))
        axes = []
        for i, count in enumerate(self._counts(reach, nodes)):
            whole = bool(self._whole[i])
            least = reach.widths[i] / (8 * count)
            dense = focus.low[i] / 2 + focus.high[i] / 2, max(focus.widths[i], least, 2 * whole) / 2
            places = _places(reach.low[i], reach.high[i], *dense, count, whole)
            axes.append(Axis.through(self._names[i], places, whole, bool(self._seen[i])))
        return Grid(axes, focus)

    def learn(self, losses: Floats) -> None:
        """Favour the axes that lost most. One that seemed not to matter keeps enough nodes to show that it does."""
        if losses[self._seen].any():
            logs = np.log(losses[self._seen] / losses[self._seen].max() + 1e-3)
            self._favour[self._seen] += ((logs - logs.mean()) / 4).clip(-0.7, 0.7)
            self._favour = self._favour.clip(-_MOST_FAVOUR, _MOST_FAVOUR)

    def _counts(self, reach: Hull, nodes: int) -> Ints:
        seen, whole = self._seen, self._whole
        counts = np.where(reach.low < reach.high, _HIDDEN_NODES, 1)
        counts[~seen & (np.cumprod(np.where(seen, 1.0, counts)) ** 2 > nodes)] = 1
        counts[seen] = grid_counts(
            reach.low[seen], reach.high[seen], whole[seen], nodes // counts[~seen].prod()
        )
        free = seen & (counts > 3) & ~((whole == 1) & (reach.widths < counts))
        if free.any():
            counts[free] = np.round(
                counts[free] * np.exp(self._favour[free] - self._favour[free].mean())
            ).clip(3)
        return counts


def _places(low: float, high: float, middle: float, radius: float, count: int, whole: bool) -> Floats:
    """Short decimals from `low` to `high`, densest within `radius` of `middle`."""
    if whole and high - low < count:
        return np.arange(low, high + 1)
    if count == 1:
        return np.array([np.round(middle) if whole else middle])
    spans = [
        np.clip([middle - zoom * radius, middle + zoom * radius], low, high) for zoom in (1.2, 3.0, np.inf)
    ]
    knots = np.unique(spans)
    mass = sum(
        share * np.interp(knots, span, [0, 1]) for share, span in zip((0.55, 0.25, 0.2), spans, strict=True)
    )
    places = np.interp(np.linspace(0, 1, count), mass, knots)
    gaps = np.minimum(np.diff(places)[1:], np.diff(places)[:-1])
    digits = np.zeros(len(gaps)) if whole else np.ceil(-np.log10(np.maximum(gaps / 2, 1e-300)))
    inner = [round(place, int(kept)) for place, kept in zip(places[1:-1].tolist(), digits, strict=True)]
    return np.unique(np.clip([low, *inner, high], low, high))
