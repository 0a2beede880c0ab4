"""Says where a loose or infinite bound was lost, and what would help."""

import math

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.proof.cells.per_step import CellHints, Layer, cover
from verified_bounds.proof.objective import Objective
from verified_bounds.search.cells.cell_search import CellSearch
from verified_bounds.search.cells.term_search import TermSearch
from verified_bounds.search.runs.breakdowns import operation_name
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.search.scheduler.time_sharing import leader_of
from verified_bounds.search.strategy import FEW_STATES, Strategy, is_noisy
from verified_bounds.search.tubes.nonlinear import nonlinear_nodes
from verified_bounds.step.interface import DOUBTFUL

_MORE = {
    "time": "A longer --time-limit would help.",
    "memory": "A higher --memory-limit would help.",
    "interrupted": "Letting it run on would help.",
}
_CAUSES = {
    **dict.fromkeys((Op.LT, Op.LE, Op.EQ, Op.SELECT, Op.FLOOR, Op.MOD), "switches"),
    **dict.fromkeys((Op.MIN, Op.MAX, Op.ABS), "kinks"),
    **dict.fromkeys((Op.OUTPUT, Op.SLACK), "a network or a log's range"),
}
_MOST_STEPS_TO_RETRACE = 2000
_RUNS = 64
_FAR = 3.0  # times what the runs span


def diagnose(claim_search: ClaimSearch, stopped: str) -> str | None:
    if stopped in ("gap", "settled") and claim_search.claim.bound is not None:
        return None
    side = claim_search.scope.side
    search = next((e.strategy for e in claim_search.entries if isinstance(e.strategy, CellSearch)), None)
    ceiling = _ceiling(claim_search)
    if claim_search.start_bounds.bound == -math.inf:
        if all(
            entry.exhausted and not entry.history and entry.ceiling == math.inf
            for entry in claim_search.entries
        ):
            return f"No {side} bound: this method does not suit the problem. Leave --method at auto."
        cause = claim_search.witnesses.breakdown() or _first_breakdown(claim_search.finder, search)
        if cause:
            return f"No {side} bound: {cause}."
        ceilings = [entry.ceiling for entry in claim_search.entries if entry.ceiling < math.inf]
        if ceilings and max(ceilings) == -math.inf:
            return f"No {side} bound. {_blame_single_starts(claim_search, -math.inf)}"
        if stopped in _MORE:
            return f"No {side} bound yet. {_MORE[stopped]}"
        return (
            f"No {side} bound: the proof's ranges grow far beyond the runs that were tried. A smaller start region, "
            "narrower disturbances or a shorter horizon would help."
        )
    if claim_search.is_down_to_rounding():
        return f"Only rounding lies between the {side} bound and a run that was found. Leave a threshold some room."
    is_gaining = stopped in _MORE and claim_search.is_gaining()
    # Below a threshold, what still gains is only the share.
    is_capped = claim_search.goal is not None and len(claim_search.objective.start.low) > FEW_STATES
    if ceiling is not None and (is_capped or not is_gaining):
        return _blame_single_starts(claim_search, ceiling)
    leaves, low, high = claim_search.start_bounds.pieces
    worst = int(claim_search.start_bounds.values[leaves].argmin())
    parts = [
        f"The {side} bound is set by starts with {region(claim_search.objective, low[worst], high[worst])}."
    ]
    if isinstance(_leader(claim_search), TermSearch):
        parts = [
            f"The {side} bound adds up the worst case of each term of the reward, which no one run may reach."
        ]
    elif search is not None and search.costliest is not None and _leader(claim_search) is search:
        step, variable = search.costliest
        name = (claim_search.objective.system.states + claim_search.objective.system.disturbances)[
            variable
        ].name
        parts.append(f"Cells lose most near step {step}, across {name.lstrip('#')}.")
    parts.append(
        _MORE[stopped]
        if is_gaining
        else "More time is unlikely to help, and the search may have missed the worst run."
    )
    if claim_search.objective.problem.lipschitz is not None:
        parts.append("Rows logged near the worst run would help: see `verified-bounds inspect`.")
    elif len(claim_search.objective.start.low) > FEW_STATES:
        parts.append("A smaller start region or narrower disturbances would help.")
    return " ".join(parts)


def _leader(claim_search: ClaimSearch) -> Strategy:
    return leader_of(claim_search.entries).strategy


def _ceiling(claim_search: ClaimSearch) -> float | None:
    """The best method's bound from a single start, if that accounts for most of the gap."""
    run, bound = claim_search.finder.best, claim_search.start_bounds.bound
    ceiling = leader_of(claim_search.entries).ceiling
    if run is None or claim_search.refuted() or not bound <= ceiling < run.total:
        return None
    aim = run.total if claim_search.goal is None else claim_search.goal
    return ceiling if aim - ceiling >= 0.5 * (aim - bound) else None


def _blame_single_starts(claim_search: ClaimSearch, ceiling: float) -> str:
    objective, is_finite = claim_search.objective, ceiling > -math.inf
    fault = (
        f"the {claim_search.scope.side} bound is only {objective.sign * ceiling + 0.0:.6g}"
        if is_finite
        else "the proof's ranges grow without limit"
    )
    if not is_noisy(objective):
        return (
            f"Even from a single start, {fault}: rounding blurs the run, as it does at a threshold or in a chaotic "
            "loop. More time or a smaller start region would gain little."
        )
    graph = objective.system.graph
    steering = set(graph.ancestors(objective.system.next))
    causes = dict.fromkeys(
        _CAUSES.get(graph[node].op, "curved formulas") if node in steering else "a reward that is not linear"
        for node in nonlinear_nodes(objective)
        if is_finite or node in steering
    )
    through = f" (through {', '.join(causes)})" if causes else ""
    return (
        f"Even from a single start, {fault}: the proof overrates what the disturbances can do{through}"
        f"{', or the search missed the worst run' * is_finite}. More time or a smaller start region would gain "
        "little. Narrower disturbances would help."
    )


def region(objective: Objective, low: Floats, high: Floats) -> str:
    sides = zip(objective.system.states, low, high, strict=True)
    return ", ".join(
        f"{state.name} = {a:.6g}" if f"{a:.6g}" == f"{b:.6g}" else f"{state.name} in [{a:.6g}, {b:.6g}]"
        for state, a, b in sides
        if state.name.isidentifier()
    )


def _first_breakdown(finder: RunFinder, search: CellSearch | None) -> str | None:
    """None where the cells have only blown up: a guard would be the wrong remedy."""
    objective, layers = finder.objective, search.layers if search else []
    # Past a limit there is neither time nor room to retrace.
    if not layers and objective.horizon <= _MOST_STEPS_TO_RETRACE and not objective.watch.reason:
        layers = cover(objective, CellHints(()).plan_for(objective))
    for layer in layers:
        if cause := _breakdown_in(layer):
            return None if _has_blown_up(finder, layers[max(layer.step - 1, 0)]) else cause
    return None


def _has_blown_up(finder: RunFinder, layer: Layer) -> bool:
    """Whether these cells reach far beyond all that some runs visit, at any step."""
    if finder.best is None or finder.objective.watch.reason == "memory":
        return False
    states, count = layer.low.shape[1], min(finder.batch, _RUNS)
    starts = finder.random_starts(count)
    visits = finder.simulator.run(starts, finder.random_noise(count), trace=True).trace[..., :states]
    visits = np.vstack([starts, visits.reshape(-1, states)])
    spans = np.nanmax(visits, axis=0) - np.nanmin(visits, axis=0)
    return bool(((layer.high.max(axis=0) - layer.low.min(axis=0) > _FAR * spans) & (spans > 0)).any())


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


def about_the_tail(claim_search: ClaimSearch, floor: float) -> str:
    side, steps = claim_search.scope.side, claim_search.objective.horizon
    if floor == -math.inf:
        return (
            f"No {side} bound: the first {steps:,} steps have one, but no set of states was found that runs keep coming "
            "back to. A state that drifts or grows for ever prevents that: limit it with clip, or give a number of steps."
        )
    return (
        f"The {side} bound is set by the steps after the first {steps:,}, in which no run was searched for."
    )
