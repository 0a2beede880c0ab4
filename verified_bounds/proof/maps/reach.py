"""Proved ranges of the states at each step, from a certificate's hints."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.rounding import LARGEST
from verified_bounds.claims.scope import Runs, Scope
from verified_bounds.proof.cells.per_step import CellHints, Plan, Planner, cover
from verified_bounds.proof.cells.shared import SharedHints
from verified_bounds.proof.certificate.claim import Hints
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.quadratic.hints import Lineariser, QuadraticHints
from verified_bounds.proof.start_bounds import occupied
from verified_bounds.proof.states.counted import StateHints
from verified_bounds.proof.states.splitting import Uncountable
from verified_bounds.proof.tubes.propagation import TubeHints, plain_tube
from verified_bounds.proof.watch import Halted, Watch
from verified_bounds.step.assembly import enclose_constants
from verified_bounds.step.interface import DOUBTFUL

# One tube from the whole start box: it costs next to nothing, and is tight where the dynamics are nearly linear.
WHOLE_TUBE = plain_tube(order=32, pieces=8)


@dataclass(frozen=True, eq=False)
class Ranges:
    """Each run that the result's bounds cover has low ≤ state ≤ high at each step that it reaches.

    An end is infinite where nothing was proved, and low > high at a step that no run reaches.
    """

    low: dict[str, Floats]
    high: dict[str, Floats]


def proved_ranges(certificate: Certificate, excursions: int | None, watch: Watch) -> Ranges:
    """Every proof of this scope gives true ranges, so they are intersected, until the watch halts."""
    problem = certificate.knowledge.problem
    names = [state.name for state in problem.states]
    known = _unknown(problem.horizon, len(names))
    with contextlib.suppress(Halted):
        for scope, hints in _proofs(certificate, excursions):
            objective = Objective.of(scope, certificate.knowledge, watch)
            order = [state.name for state in objective.system.states]
            found = _reach(objective, hints)[:, [order.index(name) for name in names]]
            np.fmax(known[..., 0], found[..., 0], out=known[..., 0])
            np.fmin(known[..., 1], found[..., 1], out=known[..., 1])
    # At the first step, the system holds only a placeholder for a state that starts in a finite set.
    for i, state in enumerate(problem.states):
        ends = enclose_constants(problem.graph, state.values or (state.low, state.high))
        known[0, i] = ends.min(), ends.max()
    return Ranges(*(dict(zip(names, known[..., end].T, strict=True)) for end in (0, 1)))


def _proofs(certificate: Certificate, excursions: int | None) -> Iterator[tuple[Scope, Hints]]:
    yield Runs(certificate.claims[0].scope.side, excursions), WHOLE_TUBE
    for claim in certificate.claims:
        if isinstance(claim.scope, Runs) and claim.scope.excursions in (excursions, None):
            yield from ((claim.scope, hints) for hints in claim.proofs)


def _unknown(steps: int, states: int) -> Floats:
    return np.tile([-np.inf, np.inf], (steps, states, 1))


def _reach(objective: Objective, hints: Hints) -> Floats:
    """[step, state, end]"""
    if isinstance(hints, TubeHints):
        return _by_tubes(objective, hints)
    if isinstance(hints, QuadraticHints):
        return _by_quadratics(objective, hints)
    if isinstance(hints, StateHints):
        return _by_states(objective, hints)
    if isinstance(hints, CellHints):
        return _by_cells(objective, hints.plan_for(objective))
    if isinstance(hints, SharedHints):
        plan = Plan.flat(objective, hints.partition)._replace(levels=hints.levels)
        return _by_cells(objective, lambda *_: plan)
    return _unknown(objective.horizon, len(objective.start.low))


def _by_tubes(objective: Objective, hints: TubeHints) -> Floats:
    unknown = _unknown(objective.horizon, len(objective.start.low))
    _, low, high = occupied(hints.partition, objective.start)
    reach = -unknown
    outcomes = replace(hints, products=None, give_up=-LARGEST).follow_here(objective, low, high, reach=reach)
    # A tube with no bound may have been dropped on the way, and then its later steps are missing.
    return reach if (outcomes.lowest > -np.inf).all() else unknown


def _by_quadratics(objective: Objective, hints: QuadraticHints) -> Floats:
    unknown = _unknown(objective.horizon, len(objective.start.low))
    follow, reach = Lineariser(objective, hints), -unknown
    for leaf, low, high in zip(*occupied(hints.partition, objective.start), strict=True):
        if not follow(low, high, hints.planes.get(int(leaf)), reach).lowest > -np.inf:
            return unknown
    return reach


def _by_states(objective: Objective, hints: StateHints) -> Floats:
    unknown = _unknown(objective.horizon, len(objective.start.low))
    try:
        counted, _ = hints.explored(objective)
    except Uncountable:
        return unknown
    reach = -unknown
    for ends, layer in zip(reach, counted.layers, strict=False):
        objective.watch.check()
        boxes = counted.numbering.boxes[layer.boxes]
        ends[:, 0], ends[:, 1] = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
    # A transition with no bound leads nowhere, so later layers miss its runs.
    return reach if (counted.store.links.rewards[: len(counted.store)] > -np.inf).all() else unknown


def _by_cells(objective: Objective, planner: Planner) -> Floats:
    reach = _unknown(objective.horizon, len(objective.start.low))
    layers = cover(objective, planner)
    for layer in layers:
        reach[layer.step] = np.stack([layer.low.min(axis=0), layer.high.max(axis=0)], axis=1)
        if any((images.kinds & DOUBTFUL).any() for images in layer.images()):
            return reach  # such a branch has no image, so later layers miss its runs
    reach[len(layers) :] *= -1
    return reach
