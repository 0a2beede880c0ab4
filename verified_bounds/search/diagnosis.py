"""Says where a loose or infinite bound was lost, and what would help."""

import math

import numpy as np

from verified_bounds.arithmetic.jit import Floats
from verified_bounds.model.branches import DOUBTFUL
from verified_bounds.model.tape import SOURCE
from verified_bounds.proof.cells import CellHints, Layer, cover
from verified_bounds.proof.objective import Objective
from verified_bounds.search.cell_search import CellSearch
from verified_bounds.search.pursuit import Pursuit
from verified_bounds.search.trouble import operation_name

_MORE = {
    "time": "A longer --time-limit would help.",
    "memory": "A higher --memory-limit would help.",
    "interrupted": "Letting it run on would help.",
}
_MOST_STEPS_TO_RETRACE = 2000


def diagnose(pursuit: Pursuit, stopped: str) -> str | None:
    if stopped in ("gap", "settled") and pursuit.claim.bound is not None:
        return None
    side, search = (
        pursuit.scope.side,
        next((e.strategy for e in pursuit.entries if isinstance(e.strategy, CellSearch)), None),
    )
    if pursuit.landscape.bound == -math.inf:
        cause = pursuit.witnesses.trouble() or _first_trouble(pursuit.objective, search)
        return (
            f"No {side} bound: {cause}."
            if cause
            else f"No {side} bound yet. {_MORE.get(stopped, '')}".strip()
        )
    leaves, low, high = pursuit.landscape.pieces
    worst = int(pursuit.landscape.values[leaves].argmin())
    parts = [f"The {side} bound is set by starts with {region(pursuit.objective, low[worst], high[worst])}."]
    if search is not None and search.costliest is not None:
        step, variable = search.costliest
        name = (pursuit.objective.system.states + pursuit.objective.system.disturbances)[variable].name
        parts.append(f"Cells lose most near step {step}, across {name.lstrip('#')}.")
    parts.append(
        _MORE.get(stopped, "More time is unlikely to help: the worst run may be one that the search missed.")
    )
    if pursuit.objective.problem.lipschitz is not None:
        parts.append("So would rows logged near the worst run: see `verified-bounds inspect`.")
    elif len(pursuit.objective.start.low) > 3:
        parts.append("So would a smaller start region or narrower disturbances.")
    return " ".join(parts)


def region(objective: Objective, low: Floats, high: Floats) -> str:
    sides = zip(objective.system.states, low, high, strict=True)
    return ", ".join(
        f"{state.name} = {a:.6g}" if f"{a:.6g}" == f"{b:.6g}" else f"{state.name} in [{a:.6g}, {b:.6g}]"
        for state, a, b in sides
        if state.name.isidentifier()
    )


def _first_trouble(objective: Objective, search: CellSearch | None) -> str | None:
    layers = search.layers if search else []
    # Past a limit there is neither time nor room to retrace.
    if not layers and objective.horizon <= _MOST_STEPS_TO_RETRACE and not objective.watch.reason:
        layers = cover(objective, CellHints(()).plan_for(objective))
    return next(filter(None, map(_trouble_in, layers)), None)


def _trouble_in(layer: Layer) -> str | None:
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
            name = operation_name(objective, int(objective.cell_tape.code[images.culprits[branch], SOURCE]))
            return (
                f"we cannot tell whether {name} is defined {where}. Guard its argument with max, clip or `if`"
            )
    return None
