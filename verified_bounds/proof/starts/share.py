"""The allowed starts from which a threshold is proved: their share, and boxes of them."""

import itertools
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.rounding import INF, UNIT, float_down, float_up
from verified_bounds.claims.lowering.variables import index_of
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.partition import LEAF
from verified_bounds.proof.runs.point_tube import admissible
from verified_bounds.proof.start_bounds import StartBounds, is_point
from verified_bounds.proof.starts.paving import IsLate, Paver, Paving, never, sizes
from verified_bounds.step.assembly import enclose_constants

Named = dict[str, list[float]]

_MOST_BOXES = 10**6
_TRIES = 2**9
_HALVES_TO_LIST = 2**14
_HALVES_TO_OUTLINE = 2**12  # where every start is proved, the boxes only trace `assume`


def proved_share(
    objective: Objective, start_bounds: StartBounds, threshold: Fraction, enough: Fraction | None = None,
    is_late: IsLate = never,
) -> float:  # fmt: skip
    """A lower bound on the share of the allowed starts, by volume, whose runs all reach the threshold.

    No round of paving lowers it, so a checker reaches whatever an early end gave.
    """
    start, (leaves, low, high) = start_bounds.start, start_bounds.pieces
    pieces, failing = np.stack([low, high], axis=1), start_bounds.values[leaves] < float_up(threshold)
    if not objective.problem.assume or not failing.any():
        return start_bounds.share(threshold)
    if not np.isfinite(pieces).all():
        return 0.0
    paver = Paver(objective, is_late)
    inner = np.stack([np.maximum(low, start.inner_low), np.minimum(high, start.inner_high)], axis=1)
    inner = np.where(is_point(start), pieces, inner)[~failing]
    if not len(inner := inner[(inner[:, 0] <= inner[:, 1]).all(axis=1)]):
        return 0.0
    with np.errstate(all="ignore"):
        overlap, proved, share = _overlap(start_bounds, pieces), Fraction(0), 0.0
        lost = _volume(start, Paving(pieces[failing], np.ones((failing.sum(), 2))))[1]
        for ours, others in itertools.zip_longest(paver.measure(inner), paver.measure(pieces[failing])):
            proved = proved if ours is None else max(proved, _volume(start, ours)[0] - overlap)
            lost = lost if others is None else min(lost, _volume(start, others)[1])
            share = float_down(proved / (proved + lost)) if proved else 0.0
            if enough is not None and share >= enough:
                break
    return share


def _volume(start: Box, paving: Paving) -> tuple[Fraction, Fraction]:
    """Ends on the allowed volume, relative to the box. The smallest double stands in for each underflow."""
    count, sides = len(paving.boxes), len(start.low)
    least, most = map(Fraction, (sizes(start, paving.boxes)[:, np.newaxis] * paving.fractions).sum(axis=0))
    error, lost = 2 * (count + 8 * sides + 8) * Fraction(UNIT), 4 * count * (sides + 1) * Fraction(5e-324)
    return least * (1 - error) - lost, most * (1 + error) + lost


def _overlap(start_bounds: StartBounds, pieces: Floats) -> Fraction:
    """Pieces share some volume only if a cut falls on a whole value, or along a side of no width."""
    start, (axis, cut, _) = start_bounds.start, start_bounds.partition.tree
    axis, cut = axis[axis != LEAF], cut[axis != LEAF]
    shared = is_point(start)[axis] | ((start.whole[axis] == 1) & (cut == np.floor(cut)))
    return _volume(start, Paving(pieces, np.ones((len(pieces), 2))))[1] - 1 if shared.any() else Fraction(0)


def surely_has_a_start(objective: Objective) -> bool:
    """Whether a quick look finds a box or a point that `assume` allows."""
    start, paver = objective.start, Paver(objective)
    with np.errstate(all="ignore"):
        places = np.random.default_rng(0).random((_TRIES, len(start.low)))
        points = admissible(start, np.nan_to_num(start.low * (1 - places) + start.high * places))
        tries = ((np.stack(points, axis=1), 0), (np.array([[start.low, start.high]]), _TRIES))
        return any(len(paver.pave(boxes, halves).inside) for boxes, halves in tries)


def proved_boxes(objective: Objective, start_bounds: StartBounds, threshold: Fraction) -> list[Named]:
    """Ranges by name, in which every start is allowed and all runs reach the threshold."""
    tree, proved = start_bounds.partition.tree, start_bounds.values >= float_up(threshold)
    failing_parents = np.flatnonzero(~proved & (tree.axis != LEAF))
    nodes = np.concatenate([[0], failing_parents + 1, tree.right[failing_parents]])
    low, high = start_bounds.partition.regions(start_bounds.start)
    nodes = np.sort(
        nodes[proved[nodes] & (start_bounds.values[nodes] < INF) & (low[nodes] <= high[nodes]).all(axis=1)]
    )
    boxes = np.stack([low[nodes], high[nodes]], axis=1)
    if objective.problem.assume:
        inside = Paver(objective).pave(boxes, _HALVES_TO_OUTLINE if proved[0] else _HALVES_TO_LIST).inside
        boxes = _joined(inside, start_bounds.start.whole)
    return list(itertools.islice(_named(objective, boxes), _MOST_BOXES))


def _joined(boxes: Floats, whole: Ints) -> Floats:
    """Boxes that differ along one side only, and meet there, become one."""
    for side in [*range(len(whole))] * 2:
        if len(boxes) < 2:
            break
        rest = np.delete(boxes, side, axis=2).reshape(len(boxes), -1)
        order = np.lexsort([boxes[:, 0, side], *rest.T])
        boxes, rest = boxes[order], rest[order]
        meets = (rest[1:] == rest[:-1]).all(axis=1) & (
            boxes[1:, 0, side] - boxes[:-1, 1, side] == whole[side]
        )
        boxes = np.stack([boxes[np.append(True, ~meets), 0], boxes[np.append(~meets, True), 1]], axis=1)
    return boxes


def _named(objective: Objective, boxes: Floats) -> Iterator[Named]:
    names, problem = [state.name for state in objective.system.states], objective.problem
    finite = {
        v.name: enclose_constants(problem.graph, v.values)
        for v in problem.states + problem.parameters
        if v.values
    }
    for ranges in boxes.swapaxes(1, 2).tolist():
        sides = dict(zip(names, ranges, strict=True))
        # A finite set goes by an index, and gives one box for each of its values.
        indices = [range(int(sides[index_of(name)][0]), int(sides[index_of(name)][1]) + 1) for name in finite]
        for chosen in itertools.product(*indices):
            objective.watch.check()
            values = {name: finite[name][i].tolist() for name, i in zip(finite, chosen, strict=True)}
            yield {name: ends for name, ends in sides.items() if name.isidentifier()} | values
