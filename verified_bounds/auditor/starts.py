"""The share of the allowed starts for which a landscape proves a threshold."""

import math
from collections.abc import Iterable
from fractions import Fraction

from .conditions import Condition, conditions_of, has_width
from .objective import Objective
from .ranges import INF, Box, Range, floor
from .system import Side
from .trees import Landscape, common


def proved_share(objective: Objective, landscape: Landscape, threshold: Fraction, effort: int) -> Fraction:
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
    if (proved := _pave(within, conditions, sides, effort)[0] - twice) <= 0:
        return Fraction(0)
    return proved / (proved + _pave(failing, conditions, sides, effort)[1])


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
    boxes: list[Box], conditions: list[Condition], sides: list[Side], effort: int
) -> tuple[Fraction, Fraction]:
    """Ends on the allowed volume of the boxes."""
    most_halves = 2 ** (20 + effort - min(10, max([4, *(len(condition.axes) for condition in conditions)])))
    done, tested = [Fraction(0)] * 2, 0
    while True:
        pending, following = [Fraction(0)] * 2, list[Box]()
        for box in boxes:
            least, most, axes = _judged(box, conditions)
            halves = _halves(box, axes, sides) if (most - least) * 2 ** (20 + effort) > 1 else []
            totals, size = pending if halves else done, _volume([box], sides)
            totals[:] = totals[0] + least * size, totals[1] + most * size
            following += halves
        low, high = done[0] + pending[0], done[1] + pending[1]
        is_close = (high - low) * 2 ** ((8 if tested >= 512 else 20) + effort) <= low
        if is_close or not following or tested >= most_halves:
            return low, high
        boxes, tested = following, tested + len(following)
