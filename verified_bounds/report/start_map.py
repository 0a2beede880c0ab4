"""Chooses the sides and the pixels for a map of the proved bound over the start region."""

from dataclasses import dataclass

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.claims.scope import SIGNS, Side
from verified_bounds.proof.maps.start_pixels import bounds_by_pixel, least_by_pixel
from verified_bounds.proof.objective import Box
from verified_bounds.proof.start_bounds import StartBounds, is_point
from verified_bounds.search.budget import Budget
from verified_bounds.search.solution import Solution

_PIXELS = {1: 600, 2: 160}  # along a side
_BLOCK = 5  # pixels along a side that share a tube
_TUBE_SECONDS = 3.0
_FLOW_BLOCK, _FLOW_SECONDS = 20, 1.0  # a flow's tubes cost far more


@dataclass(frozen=True, eq=False)
class StartMap:
    """A pixel's bound holds for all its starts, whatever the other variables are. NaN: no run starts there."""

    side: Side
    names: list[str]
    edges: list[Floats]
    bounds: Floats  # [pixel along each name]


def start_map(result: Solution) -> StartMap | None:
    """Along the sides that matter most. None if every run starts at one point, or no start has a bound."""
    require_safe_arithmetic()
    scope = result.proof.claims[0].scope
    if (start_bounds := result.side_bounds.get(scope.side)) is None:
        return None
    if result.proof.laws is not None and result.proof.headline.excursions is not None:
        return None  # these are the bounds of likely sets, which such a result does not publish
    box = start_bounds.start
    wide = np.flatnonzero(~is_point(box) & (np.maximum(-box.low, box.high) < 1e150)).tolist()
    if not wide:
        return None
    axes = sorted(sorted(wide, key=lambda i: -_influence(start_bounds, i))[:2])
    cuts = {i: _cuts(box, i, _PIXELS[len(axes)]) for i in axes}
    # A proof splits only where its claim gains, and may be flat. But a share must be shown as it is claimed.
    block, seconds = (_FLOW_BLOCK, _FLOW_SECONDS) if result.problem.flows else (_BLOCK, _TUBE_SECONDS)
    blocks = [1 if len(along) * block <= _PIXELS[len(cuts)] else block for along in cuts.values()]
    detail = blocks if result.proof.laws or result.verdict in (None, "proved") else None
    with Budget(seconds) as budget, np.errstate(all="ignore"):
        budget.enforce()
        values = bounds_by_pixel(result.proof, start_bounds, cuts, detail, budget.watch)
    if not np.isfinite(values).any():
        return None
    states = scope.system(result.proof.knowledge).states
    return StartMap(
        scope.side,
        [states[i].name.lstrip("#") for i in axes],
        [cuts[i] - box.whole[i] / 2 for i in axes],
        SIGNS[scope.side] * np.where(values < np.inf, values, np.nan),
    )


def _influence(start_bounds: StartBounds, axis: int) -> float:
    """How much the bound differs between slices across a side."""
    values = least_by_pixel(start_bounds, {axis: _cuts(start_bounds.start, axis, 16)})
    return float(np.ptp(np.clip(values, -1e300, 1e300)))


def _cuts(box: Box, axis: int, count: int) -> Floats:
    cuts = np.linspace(box.low[axis], box.high[axis] + box.whole[axis], count + 1)
    return np.unique(cuts.round() if box.whole[axis] else cuts)
