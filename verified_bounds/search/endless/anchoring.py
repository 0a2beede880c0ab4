"""Builds anchors around the pieces that tubes end in, and grows them until their own laps fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.forms.layout import CENTRE, FIRST, HIGH, LOW
from verified_bounds.proof.endless.anchored_tubes import MOST_ANCHORS, AnchoredTubes
from verified_bounds.proof.endless.anchors import Anchor, fixed_states, needs
from verified_bounds.proof.objective import Objective

_ROOM, _GROWTH = 1.04, 1.1  # what a checker is left, and what a direction gets once it has proved too short
_APART = np.cos(np.radians(4))  # directions that are closer would take a column by turns
_DIRECTIONS = 48  # for each state
_ROUNDS = 12
_SAMPLED = 32  # pieces, that shape an anchor


def anchored(plan: AnchoredTubes, objective: Objective) -> Iterator[tuple[AnchoredTubes, float] | None]:
    """One item for each lap: a tail with its floor, or None. More anchors are tried in turn."""
    loop = plan.loop(objective)
    fixed, entries = fixed_states(loop), plan.entries(loop, objective.horizon)
    floor, pieces = min(own.floor for own in entries), [piece for own in entries for piece in own.pieces]
    if floor == -np.inf or not all(np.isfinite(piece).all() for piece in pieces):
        return
    if not pieces:
        states = len(loop.start.low)
        pieces = [
            np.zeros((states, FIRST + states))
        ]  # every run has ended, so any anchor that closes will do
        pieces[0][:, [LOW, HIGH, CENTRE]] = loop.start.low[:, np.newaxis]
    for count in (count for count in (1, 4, 16, MOST_ANCHORS) if count < 4 * len(pieces)):
        anchors = [_around(group, fixed, loop) for group in _groups(pieces, count)]
        for _ in range(_ROUNDS):
            laps = replace(plan, anchors=anchors).laps(loop)
            if not all(own.floor > -np.inf and all(np.isfinite(p).all() for p in own.pieces) for own in laps):
                break
            grown = [
                _grown(anchor, own.pieces, fixed, loop) for anchor, own in zip(anchors, laps, strict=True)
            ]
            if all(new is old for new, old in zip(grown, anchors, strict=True)):
                yield replace(plan, anchors=anchors), min(floor, *(own.floor for own in laps))
                break
            anchors = grown
            yield None


def _groups(pieces: Sequence[Floats], count: int) -> list[list[Floats]]:
    """Halves the group whose centres lie furthest apart, relative to the pieces' own widths."""
    centres = np.array([piece[:, CENTRE] for piece in pieces])
    widths = np.mean([piece[:, HIGH] - piece[:, LOW] for piece in pieces], axis=0)
    centres = centres / (widths + 1e-3 * np.ptp(centres, axis=0) + 1e-300)
    groups = [np.arange(len(pieces))]
    while len(groups) < count:
        spans = np.array([np.ptp(centres[group], axis=0) for group in groups])
        if spans.max() < 1e-3:
            break
        which, state = np.unravel_index(spans.argmax(), spans.shape)
        group = groups.pop(which)
        is_low = centres[group, state] < centres[group, state].min() + spans.max() / 2
        groups += [group[is_low], group[~is_low]]
    return [[pieces[i] for i in group] for group in groups]


def _around(pieces: Sequence[Floats], fixed: Ints, loop: Objective) -> Anchor:
    low, high = np.min([p[:, LOW] for p in pieces], axis=0), np.max([p[:, HIGH] for p in pieces], axis=0)
    centre, states = low / 2 + high / 2, len(low)
    sample = pieces[:: -(-len(pieces) // _SAMPLED)]
    columns = np.hstack([np.column_stack([p[:, CENTRE] - centre, p[:, FIRST:]]) for p in sample])
    reach = np.where(high > low, np.maximum(high - centre, centre - low) * (1 + 1e-9), 0.0)
    own = np.zeros((states, len(fixed)))
    for place, state in enumerate(fixed):
        along = columns[state] / (reach[state] or 1.0)
        own[:, place] = columns @ along / (along @ along or 1.0)
        own[fixed, place] = np.where(fixed == state, reach[state], 0.0)
        columns = columns - np.outer(own[:, place], along)
    columns[fixed] = 0.0
    scales = np.abs(columns).sum(axis=1) / len(sample) + 1e-14 * np.abs(centre) + 1e-100
    scaled = columns / scales[:, np.newaxis]
    weighted = scaled / np.sqrt(np.linalg.norm(scaled, axis=0) + 1e-300)
    sizes, axes = np.linalg.eigh(weighted @ weighted.T / len(sample))
    sizes = np.sqrt(np.maximum(sizes, 1e-8))
    metric = (axes / sizes).T / scales
    spanning = scales[:, np.newaxis] * axes * sizes
    spanning[fixed] = 0.0
    others = np.hstack([spanning, _distinct(columns, metric, _DIRECTIONS * states)]) * 1e-9
    shape = Anchor(centre, np.hstack([own, others]), 1e-3 * scales, np.array([low, high]), metric)
    return _grown(shape, pieces, fixed, loop)


def _distinct(columns: Floats, metric: Floats, count: int) -> Floats:
    """The longest columns that are not nearly parallel, and then zeros."""
    seen = metric @ columns
    lengths, chosen = np.linalg.norm(seen, axis=0), np.zeros((len(columns), count))
    units = seen / (lengths + 1e-300)
    for place in range(count):
        if lengths[best := int(lengths.argmax())] < 1e-5:
            break
        chosen[:, place] = columns[:, best] / lengths[best]
        lengths[np.abs(units[:, best] @ units) > _APART] = 0.0
    return chosen


def _grown(anchor: Anchor, pieces: Sequence[Floats], fixed: Ints, loop: Objective) -> Anchor:
    """The anchor itself, if it holds the pieces with room to spare."""
    if not pieces:
        return anchor
    loop.watch.charge(len(pieces) * (1e-3 + 2e-8 * anchor.directions.size * pieces[0].shape[1]))
    multiples, margins = (
        np.max(own, axis=0) for own in zip(*(needs(anchor, p, fixed) for p in pieces), strict=True)
    )
    low, high = np.min([p[:, LOW] for p in pieces], axis=0), np.max([p[:, HIGH] for p in pieces], axis=0)

    def widened(factor: float) -> Floats:
        """A range that ends at 0, or at a whole number, may do so because a formula needs that."""
        room = (factor - 1) * (high - low + 1e-12 * np.abs(high)) * (loop.start.whole == 0)
        room[fixed] = 0.0
        return np.array([np.where(low < 0, low - room, np.maximum(low - room, 0.0)), high + room])

    needed, wanted = widened(_ROOM), widened(_GROWTH)
    is_within = (anchor.ranges[0] <= needed[0]).all() and (needed[1] <= anchor.ranges[1]).all()
    if is_within and (_ROOM * multiples <= 1).all() and (2 * margins <= anchor.margins).all():
        return anchor
    # Short directions take whatever the long ones leave, which is erratic, so all of them get a little.
    lengths = np.linalg.norm(anchor.metric @ anchor.directions[:, len(fixed) :], axis=0)
    extra = np.nan_to_num(0.05 * (multiples @ lengths) / np.count_nonzero(lengths) / lengths, posinf=0.0)
    factors = np.append(np.ones(len(fixed)), np.maximum(_GROWTH * multiples + extra, 1.0))
    return anchor._replace(
        directions=anchor.directions * factors,
        margins=np.maximum(anchor.margins, 4 * margins),
        ranges=np.array([np.minimum(anchor.ranges[0], wanted[0]), np.maximum(anchor.ranges[1], wanted[1])]),
    )
