"""The proved bound over one or two sides of the start region, on a grid of pixels."""

import contextlib
from dataclasses import dataclass

import numpy as np

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.arithmetic.jit import Floats
from verified_bounds.proof.claims import SIGNS, Side
from verified_bounds.proof.landscape import Landscape, is_point
from verified_bounds.proof.objective import Box
from verified_bounds.proof.tubes import follow
from verified_bounds.proof.watch import Halted
from verified_bounds.report.ranges import WHOLE_TUBE
from verified_bounds.search.budget import Budget
from verified_bounds.search.result import Result

_PIXELS = {1: 600, 2: 160}  # along a side
_BLOCK = 5  # pixels along a side that share a tube
_TUBE_SECONDS = 3.0


@dataclass(frozen=True, eq=False)
class StartMap:
    """A pixel's bound holds for all its starts, whatever the other variables are. NaN: no run starts there."""

    side: Side
    names: list[str]
    edges: list[Floats]
    bounds: Floats  # [pixel along each name]


def start_map(result: Result) -> StartMap | None:
    """Along the sides that matter most. None if every run starts at one point, or no start has a bound."""
    require_safe_arithmetic()
    scope = result.proof.claims[0].scope
    landscape = result.landscapes[scope.side]
    box = landscape.start
    wide = np.flatnonzero(~is_point(box) & (np.maximum(-box.low, box.high) < 1e150)).tolist()
    if not wide:
        return None
    axes = sorted(sorted(wide, key=lambda i: -_influence(landscape, i))[:2])
    cuts = {i: _cuts(box, i, _PIXELS[len(axes)]) for i in axes}
    values = landscape.partition.least_over(landscape.values, *_boxes(box, cuts)).reshape(_shape(cuts))
    if result.verdict in (None, "proved"):  # otherwise the map must show the very share that is claimed
        values = np.fmax(values, _by_tubes(result, cuts))
    if not np.isfinite(values).any():
        return None
    states = result.proof.knowledge.system(scope.excursions).states
    return StartMap(
        scope.side,
        [states[i].name.lstrip("#") for i in axes],
        [cuts[i] - box.whole[i] / 2 for i in axes],
        SIGNS[scope.side] * np.where(values < np.inf, values, np.nan),
    )


def _influence(landscape: Landscape, axis: int) -> float:
    """How much the bound differs between slices across a side."""
    slices = _boxes(landscape.start, {axis: _cuts(landscape.start, axis, 16)})
    values = landscape.partition.least_over(landscape.values, *slices)
    return float(np.ptp(np.clip(values, -1e300, 1e300)))


def _cuts(box: Box, axis: int, count: int) -> Floats:
    """Along a whole side, a pixel holds the values from its cut to just before the next."""
    cuts = np.linspace(box.low[axis], box.high[axis] + box.whole[axis], count + 1)
    return np.unique(cuts.round() if box.whole[axis] else cuts)


def _shape(cuts: dict[int, Floats]) -> list[int]:
    return [len(along) - 1 for along in cuts.values()]


def _boxes(box: Box, cuts: dict[int, Floats]) -> tuple[Floats, Floats]:
    places = np.indices(_shape(cuts)).reshape(len(cuts), -1)
    low, high = (np.tile(ends, (places.shape[1], 1)) for ends in (box.low, box.high))
    for (axis, along), place in zip(cuts.items(), places, strict=True):
        low[:, axis], high[:, axis] = along[place], along[place + 1] - box.whole[axis]
    return low, high


def _by_tubes(result: Result, cuts: dict[int, Floats]) -> Floats:
    """A proof splits only where its claim gains, and may be flat. Tubes from blocks of pixels add detail."""
    sizes = [1 if len(along) * _BLOCK <= _PIXELS[len(cuts)] else _BLOCK for along in cuts.values()]
    blocks = {
        i: np.append(along[:-1:size], along[-1]) for (i, along), size in zip(cuts.items(), sizes, strict=True)
    }
    values = np.full(_shape(blocks), -np.inf)
    with Budget(_TUBE_SECONDS) as budget, np.errstate(all="ignore"), contextlib.suppress(Halted):
        objective = result.proof.claims[0].scope.objective(result.proof.knowledge, budget.watch)
        assert objective is not None  # the claim was proved on it
        budget.enforce()
        outcomes = follow(objective, *_boxes(objective.start, blocks), WHOLE_TUBE.order, WHOLE_TUBE.pieces)
        values = outcomes.lowest.reshape(values.shape)
    return values[
        np.ix_(*(np.arange(count) // size for count, size in zip(_shape(cuts), sizes, strict=True)))
    ]
