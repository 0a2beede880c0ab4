"""The share of the allowed starts for which a landscape proves a threshold."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

from .conditions import Condition, conditions_of, has_width
from .objective import Objective
from .ranges import INF, Box, Range, floor
from .system import Side
from .trees import Landscape, common


def proved_share(
    objective: Objective, landscape: Landscape, threshold: Fraction, claimed: Fraction | None = None
) -> Fraction:
    """With a `claimed` share, it paves for just as long as that is in doubt."""
    sides, values = objective.states, landscape.values
    failing = [box for leaf, box in landscape.pieces.items() if values[leaf] < threshold]
    passing = [box for leaf, box in landscape.pieces.items() if values[leaf] >= threshold]
    if not failing:
        return Fraction(min(values.values()) < INF)
    if not all(math.isfinite(end) for extent in objective.start for end in extent):
        return Fraction(0)
    inner = tuple(side.inner if has_width(side) else side.outer for side in sides)
    if not objective.problem.assume:
        return max(1 - _volume(failing, sides) / _volume([inner], sides), Fraction(0))
    conditions = conditions_of(objective)
    twice = _volume(passing + failing, sides) - _volume([objective.start], sides)
    within = [part for box in passing if (part := common(box, inner)) is not None]
    rounds = [_pave(boxes, conditions, sides, claimed is not None) for boxes in (within, failing)]
    ends = [next(paving) for paving in rounds]
    while True:
        (least, most), (least_lost, most_lost) = ends
        share = _ratio(least - twice, most_lost)
        if claimed is not None and not share < claimed <= _ratio(most - twice, least_lost):
            return share
        # The paving whose doubt costs more goes first.
        order = (0, 1) if (most - least) * most_lost >= (most_lost - least_lost) * most else (1, 0)
        for which in order:
            if finer := next(rounds[which], None):
                ends[which] = max(ends[which][0], finer[0]), min(ends[which][1], finer[1])
                break
        else:
            return share


def _ratio(proved: Fraction, lost: Fraction) -> Fraction:
    return proved / (proved + lost) if proved > 0 else Fraction(0)


def _length(extent: Range, side: Side) -> Fraction:
    return Fraction(extent[1]) - Fraction(extent[0]) + side.whole if has_width(side) else Fraction(1)


def _volume(boxes: Iterable[Box], sides: list[Side]) -> Fraction:
    return Fraction(sum(math.prod(map(_length, box, sides)) for box in boxes))


def _halves(box: Box, axes: set[int], sides: list[Side]) -> list[Box]:
    """Along the relatively widest of these sides that can be cut. None are left if none can."""
    for axis in sorted(
        axes, key=lambda i: (-_length(box[i], sides[i]) / _length(sides[i].outer, sides[i]), i)
    ):
        (low, high), whole = box[axis], sides[axis].whole
        cut = floor(low / 2 + high / 2) if whole else low / 2 + high / 2
        if has_width(sides[axis]) and (low <= cut < high and abs(cut) < 2**50 if whole else low < cut < high):
            return [(*box[:axis], part, *box[axis + 1 :]) for part in ((low, cut), (cut + whole, high))]
    return []


def _judged(box: Box, conditions: list[Condition]) -> tuple[Fraction, Fraction, set[int]]:
    """Ends on the allowed fraction of a box, and the sides that undecided conditions read."""
    truths = [condition.truth(box) for condition in conditions]
    if False in truths:
        return Fraction(0), Fraction(0), set()
    undecided = [condition for condition, truth in zip(conditions, truths, strict=True) if truth is None]
    ends = [condition.fraction(box) for condition in undecided]
    least = max(Fraction(1) - sum(1 - low for low, _ in ends), Fraction(0))
    most = min((high for _, high in ends), default=Fraction(1))
    return least, most, {axis for condition in undecided for axis in condition.axes}


def _pave(
    boxes: list[Box], conditions: list[Condition], sides: list[Side], persist: bool
) -> Iterator[tuple[Fraction, Fraction]]:
    """Ends on the allowed volume of the boxes, round by round."""
    most_halves = 2 ** (
        20 + 2 * persist - min(10, max([4, *(len(condition.axes) for condition in conditions)]))
    )
    done, tested = [Fraction(0)] * 2, 0
    while True:
        pending, following = [Fraction(0)] * 2, list[Box]()
        for box in boxes:
            least, most, axes = _judged(box, conditions)
            halves = _halves(box, axes, sides) if (most - least) * 2 ** (20 + 2 * persist) > 1 else []
            totals, size = pending if halves else done, _volume([box], sides)
            totals[:] = totals[0] + least * size, totals[1] + most * size
            following += halves
        low, high = done[0] + pending[0], done[1] + pending[1]
        yield low, high
        is_close = (high - low) * 2 ** (8 if tested >= 512 else 20) <= low
        if (is_close and not persist) or not following or tested >= most_halves:
            return
        boxes, tested = following, tested + len(following)
