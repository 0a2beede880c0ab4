"""An anchor is a zonotope cut by a box. A tube's piece is inside if its columns are short enough sums of the anchor's."""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.interval_array import Interval
from verified_bounds.proof.objective import Objective


class Anchor(NamedTuple):
    """centre + directions·ε + margins∘η, within the ranges. The first directions are those of the fixed states."""

    centre: Floats
    directions: Floats  # [state, direction]
    margins: Floats
    ranges: Floats  # [end, state]
    metric: Floats  # only steers the pursuit


def fixed_states(objective: Objective) -> Ints:
    system = objective.system
    moves = zip(system.states, system.next, strict=True)
    return np.flatnonzero([node == system.graph.variable(state.name) for state, node in moves])


def is_well_formed(anchor: Anchor, fixed: Ints) -> bool:
    """Whether each fixed state's range lies within its own form, which has one direction."""
    own = np.arange(len(fixed))
    if anchor.directions.shape[1] < len(fixed) or (anchor.margins < 0).any():
        return False
    lengths = np.abs(anchor.directions[fixed, own])
    if np.count_nonzero(anchor.directions[fixed]) != np.count_nonzero(lengths):
        return False
    reach, ends = np.where(lengths > 0, lengths, anchor.margins[fixed]), anchor.ranges[:, fixed]
    return bool(
        np.isfinite(ends).all() and (np.abs(Interval(ends) - anchor.centre[fixed]).high <= reach).all()
    )


def _pursued(anchor: Anchor, columns: Floats, first: int) -> Floats:
    """Coefficients for the directions from `first` on. Any are sound."""
    directions, left = anchor.metric @ anchor.directions[:, first:], anchor.metric @ columns
    lengths = np.linalg.norm(directions, axis=0)
    units, found = np.nan_to_num(directions / lengths), np.zeros((len(lengths), columns.shape[1]))
    each = np.arange(columns.shape[1])
    for _ in range(4 * len(columns) if len(lengths) else 0):
        along = np.einsum("iq,ic->qc", units, left)
        best = np.abs(along).argmax(axis=0)
        found[best, each] += along[best, each] / lengths[best]
        left = left - units[:, best] * along[best, each]
    return np.nan_to_num(found, posinf=0.0, neginf=0.0)


def needs(anchor: Anchor, piece: Floats, fixed: Ints) -> tuple[Floats, Floats]:
    """The multiple of each other direction that holds the piece, and the margins. It needs finite errors."""
    errors = np.diag(piece[:, ERROR])[:, fixed]
    shifted = (Interval(piece[:, CENTRE]) - anchor.centre).reshape(-1, 1)
    columns: Interval = np.concatenate([shifted, Interval(np.hstack([piece[:, FIRST:], errors]))], axis=1)  # type: ignore[assignment]
    for direction, state in enumerate(fixed):
        if (length := anchor.directions[state, direction]) != 0:
            columns = columns - anchor.directions[:, [direction]] * (columns[[state]] / length)
    found = _pursued(anchor, columns.low / 2 + columns.high / 2, len(fixed))
    if len(found):
        columns = columns - Interval(anchor.directions[:, len(fixed) :]) @ found
    margins = (np.abs(columns).sum(axis=1) + piece[:, ERROR]).high.copy()
    margins[fixed] = 0.0
    return Interval(np.abs(found)).sum(axis=1).high, margins


def is_inside(anchor: Anchor, piece: Floats, fixed: Ints) -> bool:
    """`piece` has a row for each state, with no column after its symbols."""
    if not (anchor.ranges[0] <= piece[:, LOW]).all() or not (piece[:, HIGH] <= anchor.ranges[1]).all():
        return False
    if not np.isfinite(piece[:, CENTRE:]).all():
        return False
    multiples, margins = needs(anchor, piece, fixed)
    return bool((multiples <= 1).all() and (margins <= anchor.margins).all())


def piece_of(anchor: Anchor) -> Floats:
    states = len(anchor.centre)
    return np.column_stack(
        [*anchor.ranges, anchor.centre, np.zeros(states), anchor.directions, np.diag(anchor.margins)]
    )
