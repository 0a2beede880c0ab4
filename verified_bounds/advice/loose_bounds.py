"""Says where a loose or infinite bound was lost, and what would help."""

import math

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.cells.per_step import CellHints, Layer, cover
from verified_bounds.proof.objective import Objective
from verified_bounds.search.cells.cell_search import CellSearch
from verified_bounds.search.runs.breakdowns import operation_name
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.step.interface import DOUBTFUL

_MORE = {
    "time": "A longer --time-limit would help.",
    "memory": "A higher --memory-limit would help.",
    "interrupted": "Letting it run on would help.",
}
_MOST_STEPS_TO_RETRACE = 2000


def diagnose(claim_search: ClaimSearch, stopped: str) -> str | None:
    if stopped in ("gap", "settled") and claim_search.claim.bound is not None:
        return None
    side = claim_search.scope.side
    search = next((e.strategy for e in claim_search.entries if isinstance(e.strategy, CellSearch)), None)
    if claim_search.start_bounds.bound == -math.inf:
        cause = claim_search.witnesses.breakdown() or _first_breakdown(claim_search.objective, search)
        return (
            f"No {side} bound: {cause}."
            if cause
            else f"No {side} bound yet. {_MORE.get(stopped, '')}".strip()
        )
    leaves, low, high = claim_search.start_bounds.pieces
    worst = int(claim_search.start_bounds.values[leaves].argmin())
    parts = [
        f"The {side} bound is set by starts with {region(claim_search.objective, low[worst], high[worst])}."
    ]
    if search is not None and search.costliest is not None:
        step, variable = search.costliest
        name = (claim_search.objective.system.states + claim_search.objective.system.disturbances)[
            variable
        ].name
        parts.append(f"Cells lose most near step {step}, across {name.lstrip('#')}.")
    parts.append(
        _MORE.get(stopped, "More time is unlikely to help: the worst run may be one that the search missed.")
    )
    if claim_search.objective.problem.lipschitz is not None:
        parts.append("So would rows logged near the worst run: see `verified-bounds inspect`.")
    elif len(claim_search.objective.start.low) > 3:
        parts.append("So would a smaller start region or narrower disturbances.")
    return " ".join(parts)


def region(objective: Objective, low: Floats, high: Floats) -> str:
    sides = zip(objective.system.states, low, high, strict=True)
    return ", ".join(
        f"{state.name} = {a:.6g}" if f"{a:.6g}" == f"{b:.6g}" else f"{state.name} in [{a:.6g}, {b:.6g}]"
        for state, a, b in sides
        if state.name.isidentifier()
    )


def _first_breakdown(objective: Objective, search: CellSearch | None) -> str | None:
    layers = search.layers if search else []
    # Past a limit there is neither time nor room to retrace.
    if not layers and objective.horizon <= _MOST_STEPS_TO_RETRACE and not objective.watch.reason:
        layers = cover(objective, CellHints(()).plan_for(objective))
    return next(filter(None, map(_breakdown_in, layers)), None)


def _breakdown_in(layer: Layer) -> str | None:
    objective, states = layer.objective, layer.low.shape[1]
    for state in np.flatnonzero(~np.isfinite(layer.high - layer.low).all(axis=0))[:1]:
        return (
            f"we cannot bound {objective.system.states[state].name} at step {layer.step}: either no source applies "
            "to some state before it, or it overflows. An expert's range without `when` would help"
        )
    for images in layer.images():
        doubtful = images.kinds & DOUBTFUL > 0
        for branch in np.flatnonzero(doubtful | (images.forms[:, states, 0] == -np.inf))[:1]:
            box = images.begin + int(np.searchsorted(images.first, branch, side="right")) - 1
            where = f"at step {layer.step}, where {region(objective, layer.low[box], layer.high[box])}"
            if not doubtful[branch]:
                return f"the reward is unbounded {where}. Limit it with clip"
            name = operation_name(objective, objective.cell_tape.node_of(images.culprits[branch]))
            return (
                f"we cannot tell whether {name} is defined {where}. Guard its argument with max, clip or `if`"
            )
    return None
