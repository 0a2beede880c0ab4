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
from verified_bounds.model.problem import Problem
from verified_bounds.model.requirements import TRUE
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.maps.reach import WHOLE_TUBE, Ranges, proved_ranges
from verified_bounds.proof.maps.views import unpaid, view_of
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.start_bounds import is_point, occupied
from verified_bounds.proof.tubes.propagation import MOST_ORDER, TubeHints, plain_tube
from verified_bounds.proof.watch import Halted, Watch

_CLOCK, _ENDED = "#clock", "#ended"
_ONE_STEP = plain_tube(order=16, pieces=8)
_HALVINGS = 4  # of the start region, since a proof splits only as far as its claim needs


@dataclass(frozen=True, eq=False)
class Tube:
    """`instants` has an entry for each step and one for the end. `stretches` has `parts` entries for each step."""

    instants: Ranges
    stretches: Ranges
    parts: int


class _Notes:
    """The passes that keep, in helper states, the least of each formula over each part of the step before.

    With `is_one_step`, a run begins at the step that a further state names.
    """

    def __init__(self, formulas: Sequence[int], parts: int, is_one_step: bool) -> None:
        self._formulas, self._parts, self._is_one_step = formulas, parts, is_one_step

    def ask(self, draft: Draft) -> None:
        self._readings, parts = Readings(draft), self._parts
        # Nothing is halved above the bar. With a whole tube's symbols, halving would cost too much.
        bar = draft.graph.constant(TRUE if self._is_one_step else -TRUE)
        self._asked = [
            self._readings.least(formula, Fraction(i, parts), Fraction(i + 1, parts), bar)
            for formula in self._formulas
            for i in range(parts)
        ]

    def answer(self, draft: Draft) -> None:
        """A run goes on for one idle step, so that the notes on its last are seen too."""
        graph, notes = draft.graph, self._readings.resolved(self._asked)
        added = {_CLOCK: graph.constant(0), _ENDED: draft.terminal}
        added |= {f"#note {place}": node for place, node in enumerate(notes)}
        draft.states += [draft.helper(name, 0, 0, whole=name in (_CLOCK, _ENDED)) for name in added]
        draft.next |= added
        if self._is_one_step:
            moved = graph.substitute(draft.next.values(), {draft.step: graph.variable(_CLOCK)})
            draft.next, draft.terminal = dict(zip(draft.next, moved, strict=True)), graph.constant(0)
        elif graph.value(draft.terminal) != 0:
            draft.terminal = graph.add(Op.LT, graph.constant(0), graph.variable(_ENDED))


def proved_tube(
    certificate: Certificate, excursions: int | None, names: Sequence[str], parts: int, watch: Watch
) -> Tube:
    """Each way gives true ranges, so they are intersected, until the watch halts."""
    knowledge, stated = certificate.knowledge, certificate.knowledge.problem
    graph, steps, moving = stated.graph.copy(), stated.horizon, [n for n in names if n in stated.rates]
    values = [graph.variable(name) for name in moving]
    formulas = [*values, *(graph.add(Op.NEG, value) for value in values)]

    def noting(problem: Problem, is_one_step: bool) -> Objective:
        notes = _Notes(formulas, parts, is_one_step)
        return Objective(problem, view_of(problem, knowledge, excursions, notes.ask, notes.answer), 1, watch)

    whole = noting(unpaid(stated, graph, horizon=steps + 1), False)
    single = noting(unpaid(stated, graph, horizon=2, assume=()), True)
    order, at_steps = [s.name for s in whole.system.states], proved_ranges(certificate, excursions, watch)
    known = np.tile([-np.inf, np.inf], (steps + 1, len(order), 1))
    going, may_end = known[:-1].copy(), graph.value(stated.terminal) != 0
    for name, low in at_steps.low.items():
        going[:, order.index(name)] = np.stack([low, at_steps.high[name]], axis=1)
    # Those boxes leave out where a run ends early.
    known[: 1 if may_end else steps] = going[: 1 if may_end else steps]
    with contextlib.suppress(Halted):
        # Every kind of proof gives boxes at the steps. Without rates, only the ends are missing.
        for step in range(0 if moving or may_end else steps - 1, steps):
            _narrow(going[step], known[step])
            _narrow(known[step + 1], _after_step(single, step, going[step]))
        for hints, low, high in _covers(certificate, whole):
            # At the first step, the system holds only a placeholder for a state that starts in a finite set.
            _narrow(known[1:], _reach(whole, hints, low, high)[1:])
    low_at, high_at = ({name: known[:, order.index(name), end] for name in names} for end in (0, 1))
    # A state without a rate is held through the step.
    low_in, high_in = ({name: at[name][:-1].repeat(parts) for name in names} for at in (low_at, high_at))
    least = known[1:, order.index(_ENDED) + 1 :, 0].reshape(steps, 2, len(moving), parts)
    for i, name in enumerate(moving):
        low_in[name], high_in[name] = least[:, 0, i].ravel(), -least[:, 1, i].ravel()
    return Tube(Ranges(low_at, high_at), Ranges(low_in, high_in), parts)


def _narrow(known: Floats, found: Floats) -> None:
    np.fmax(known[..., 0], found[..., 0], out=known[..., 0])
    np.fmin(known[..., 1], found[..., 1], out=known[..., 1])


def _after_step(single: Objective, step: int, box: Floats) -> Floats:
    """[state, end], from a box of the user's states. Parameters and helpers may do all that they could at the start."""
    order, own = [s.name for s in single.system.states], {s.name for s in single.problem.states}
    start = np.stack([single.start.low, single.start.high], axis=1)
    box = np.where([[name in own] for name in order], box, start)
    box[order.index(_CLOCK)], is_whole = step, single.start.whole != 0
    box[is_whole, 0], box[is_whole, 1] = np.ceil(box[is_whole, 0]), np.floor(box[is_whole, 1])
    if (box[:, 0] > box[:, 1]).any():  # no run gets here
        return np.tile([np.inf, -np.inf], (len(box), 1))
    if not np.isfinite(box).all():
        return np.tile([-np.inf, np.inf], (len(box), 1))
    return _reach(single, _ONE_STEP, *np.ascontiguousarray(box.T[:, np.newaxis]))[1]


def _covers(certificate: Certificate, objective: Objective) -> Iterator[tuple[TubeHints, Floats, Floats]]:
    """Boxes that hold every start, with the settings to follow them by. The cheapest come first."""
    start, order = objective.start, [state.name for state in objective.system.states]
    problem, covers = objective.problem, [(WHOLE_TUBE, *_halved(start, 0))]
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
    if all(len(low) < 2**_HALVINGS for _, low, _ in covers):
        covers.append((WHOLE_TUBE, *_halved(start, _HALVINGS)))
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
