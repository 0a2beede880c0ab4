"""Proved ranges of the states between steps, and at the end of the last one."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.claims.lowering.temporal.readings import Readings
from verified_bounds.claims.scope import Runs
from verified_bounds.model.requirements import TRUE
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.maps.reach import WHOLE_TUBE, Ranges
from verified_bounds.proof.maps.views import unpaid, view_of
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.start_bounds import is_point, occupied
from verified_bounds.proof.tubes.propagation import MOST_ORDER, TubeHints
from verified_bounds.proof.watch import Halted, Watch
from verified_bounds.step.assembly import enclose_constants

_ENDED = "#ended"
_HALVINGS = 4  # of the start region, since a proof splits only as far as its claim needs


@dataclass(frozen=True, eq=False)
class Tube:
    """`instants` has an entry for each step and one for the end. `stretches` has `parts` entries for each step."""

    instants: Ranges
    stretches: Ranges
    parts: int


class _Notes:
    """The passes that keep, in helper states, the least of each formula over each part of the step before."""

    def __init__(self, formulas: Sequence[int], parts: int) -> None:
        self._formulas, self._parts = formulas, parts

    def ask(self, draft: Draft) -> None:
        self._readings, parts = Readings(draft), self._parts
        # All lies above this bar, so no stretch is halved: the parts are short already.
        bar = draft.graph.constant(-TRUE)
        self._asked = [
            self._readings.least(formula, Fraction(i, parts), Fraction(i + 1, parts), bar)
            for formula in self._formulas
            for i in range(parts)
        ]

    def answer(self, draft: Draft) -> None:
        """A run goes on for one idle step, so that the notes on its last are seen too."""
        draft.states.append(draft.helper(_ENDED, 0, 0, whole=True))
        graph = draft.graph
        draft.next[_ENDED] = draft.terminal
        if graph.value(draft.terminal) != 0:
            draft.terminal = graph.add(Op.LT, graph.constant(0), graph.variable(_ENDED))
        for place, node in enumerate(self._readings.resolved(self._asked)):
            draft.states.append(draft.helper(name := f"#note {place}", 0, 0))
            draft.next[name] = node


def proved_tube(
    certificate: Certificate, excursions: int | None, names: Sequence[str], parts: int, watch: Watch
) -> Tube:
    """Each cover of the starts gives true ranges, so they are intersected, until the watch halts."""
    knowledge, stated = certificate.knowledge, certificate.knowledge.problem
    graph, steps, moving = stated.graph.copy(), stated.horizon, [n for n in names if n in stated.rates]
    values = [graph.variable(name) for name in moving]
    notes = _Notes([*values, *(graph.add(Op.NEG, value) for value in values)], parts)
    problem = unpaid(stated, graph, horizon=steps + 1)
    objective = Objective(problem, view_of(problem, knowledge, excursions, notes.ask, notes.answer), 1, watch)
    order = [state.name for state in objective.system.states]
    known = np.tile([-np.inf, np.inf], (steps + 1, len(order), 1))
    with contextlib.suppress(Halted):
        for hints, low, high in _covers(certificate, objective):
            found = _reach(objective, hints, low, high)
            np.fmax(known[..., 0], found[..., 0], out=known[..., 0])
            np.fmin(known[..., 1], found[..., 1], out=known[..., 1])
    # At the first step, the system holds only a placeholder for a state that starts in a finite set.
    for state in stated.states:
        ends = enclose_constants(graph, state.values or (state.low, state.high))
        known[0, order.index(state.name)] = ends.min(), ends.max()
    low_at, high_at = ({name: known[:, order.index(name), end] for name in names} for end in (0, 1))
    # A state without a rate is held through the step.
    low_in, high_in = ({name: at[name][:-1].repeat(parts) for name in names} for at in (low_at, high_at))
    least = known[1:, order.index(_ENDED) + 1 :, 0].reshape(steps, 2, len(moving), parts)
    for i, name in enumerate(moving):
        low_in[name], high_in[name] = least[:, 0, i].ravel(), -least[:, 1, i].ravel()
    return Tube(Ranges(low_at, high_at), Ranges(low_in, high_in), parts)


def _covers(certificate: Certificate, objective: Objective) -> Iterator[tuple[TubeHints, Floats, Floats]]:
    """Boxes that hold every start, with the settings to follow them by. The cheapest come first."""
    start, order = objective.start, [state.name for state in objective.system.states]
    problem, covers = objective.problem, [(WHOLE_TUBE, *_halved(start, count)) for count in (0, _HALVINGS)]
    for claim in certificate.claims:
        tubes = [hints for hints in claim.proofs if isinstance(hints, TubeHints)]
        if not tubes or not isinstance(claim.scope, Runs):
            continue
        own = Objective.of(claim.scope, certificate.knowledge)
        # Other helpers than these start at one number, which the scope sets.
        free = {variable.name for variable in problem.states + problem.parameters}
        shared = [
            (i, order.index(state.name))
            for i, state in enumerate(own.system.states)
            if state.name in order and (state.name in free or not is_point(own.start)[i])
        ]
        for hints in tubes:
            _, *ends = occupied(hints.partition, own.start)
            low, high = (np.tile(end, (len(ends[0]), 1)) for end in (start.low, start.high))
            for source, target in shared:
                low[:, target], high[:, target] = ends[0][:, source], ends[1][:, source]
            covers.append((hints, low, high))
    yield from sorted(covers, key=lambda cover: len(cover[1]))


def _halved(start: Box, count: int) -> tuple[Floats, Floats]:
    low, high = start.low[np.newaxis], start.high[np.newaxis]
    wide = np.flatnonzero(~is_point(start) & (start.whole == 0) & np.isfinite(start.high - start.low))
    for axis in np.resize(wide, count if len(wide) else 0):
        middle = np.clip(low[:, axis] / 2 + high[:, axis] / 2, low[:, axis], high[:, axis])
        low, high = np.tile(low, (2, 1)), np.tile(high, (2, 1))
        high[: len(middle), axis] = low[len(middle) :, axis] = middle
    return low, high


def _reach(objective: Objective, hints: TubeHints, low: Floats, high: Floats) -> Floats:
    """[step, state, end]"""
    # The notes' symbols bring on the thinning at every step, so it must keep all that the proof ever held.
    order = min(2 * hints.order, MOST_ORDER)
    plain = replace(WHOLE_TUBE, order=order, pieces=hints.pieces, monotone=hints.monotone)
    reach = np.tile([np.inf, -np.inf], (objective.horizon, low.shape[1], 1))
    outcomes = plain.follow_here(objective, low, high, reach=reach)
    # A lost tube was last seen as it entered the step that lost it.
    reach[objective.horizon + 1 - outcomes.missed.max(initial=0) :] = -np.inf, np.inf
    return reach
