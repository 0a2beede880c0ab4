"""The proved bound over one or two sides of the start region, on a grid of pixels."""

from dataclasses import dataclass

import numpy as np

from verified_bounds.arithmetic.jit import Floats
from verified_bounds.proof.claims import SIGNS, Side
from verified_bounds.proof.landscape import Landscape, is_point
from verified_bounds.search.result import Result

_PIXELS = {1: 600, 2: 160}


@dataclass(frozen=True, eq=False)
class StartMap:
    """A pixel's bound holds for all its starts, whatever the other variables are. NaN: no run starts there."""

    side: Side
    names: list[str]
    edges: list[Floats]
    bounds: Floats  # [pixel along each name]


def start_map(result: Result) -> StartMap | None:
    """Along the sides that the proof split most. None if every run starts at one point, or no start has a bound."""
    scope = result.proof.claims[0].scope
    landscape = result.landscapes[scope.side]
    states = result.proof.knowledge.system(scope.excursions).states
    box, axis = landscape.start, landscape.partition.tree.axis
    wide = np.flatnonzero(~is_point(box) & (np.maximum(-box.low, box.high) < 1e300)).tolist()
    if not wide:
        return None
    axes = sorted(sorted(wide, key=lambda i: -np.count_nonzero(axis == i))[:2])
    edges, values = _pixels(landscape, axes)
    if not np.isfinite(values).any():
        return None
    bounds = SIGNS[scope.side] * np.where(values < np.inf, values, np.nan)
    return StartMap(scope.side, [states[i].name.lstrip("#") for i in axes], edges, bounds)


def _pixels(landscape: Landscape, axes: list[int]) -> tuple[list[Floats], Floats]:
    box, count = landscape.start, _PIXELS[len(axes)]
    edges, lows, highs = [], [], []
    for i in axes:
        if box.whole[i]:
            cuts = np.unique(np.linspace(box.low[i], box.high[i] + 1, count + 1).round())
            edges.append(cuts - 0.5)
        else:
            cuts = np.linspace(box.low[i], box.high[i], count + 1)
            edges.append(cuts)
        lows.append(cuts[:-1])
        highs.append(cuts[1:] - box.whole[i])
    shape = [len(ends) for ends in lows]
    low, high = (np.tile(ends, (np.prod(shape), 1)) for ends in (box.low, box.high))
    for corners, ends in ((low, lows), (high, highs)):
        corners[:, axes] = np.stack(np.meshgrid(*ends, indexing="ij"), axis=-1).reshape(-1, len(axes))
    return edges, landscape.partition.least_over(landscape.values, low, high).reshape(shape)
