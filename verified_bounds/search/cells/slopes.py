"""Chooses each cell's slope: the secant of the backed-up bound between opposite faces."""

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, inlined, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.forms.affine import SPREAD, copy_row
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.proof.cells.backup import Cells, Scratch, make_scratch, scan
from verified_bounds.proof.cells.images import Images
from verified_bounds.proof.cells.per_step import Layer
from verified_bounds.step.interface import CONTINUES, DOUBTFUL

_INSET = 0.9  # of the radius: just inside the face, clear of what happens only on a boundary


def advise_slopes(layer: Layer, images: list[Images], after: Cells) -> NDArray[np.float32]:
    slopes = np.zeros_like(layer.low)

    def run(part: Images) -> None:
        layer.objective.watch.check()
        pinned, points = np.zeros(part.forms.shape[1:]), np.zeros((2, slopes.shape[1]))
        _secants(
            part,
            layer.low,
            layer.high,
            after,
            slopes,
            pinned,
            points,
            make_scratch(part, layer.objective.watch),
        )

    in_parallel(run, images)
    by_node = np.zeros_like(layer.plan.slopes)
    by_node[layer.reached] = np.where(np.abs(slopes) < 1e30, slopes, 0.0)
    # Sixteen bits of a slope are as good as 24, and certificates compress the better for it.
    by_node.view(np.uint32)[...] &= 0xFFFFFF00
    return by_node


@inlined
def _pin(pinned: Floats, forms: Floats, kind: int, point: Floats) -> bool:
    """The branch's image of one state, under all its noise. False if the branch does not hold that state."""
    states, symbols = len(point), forms.shape[1] - FIRST - 1
    for i in range(states):
        if not forms[states + 1 + i, LOW] <= point[i] <= forms[states + 1 + i, HIGH]:
            return False
    for row in range(0 if kind & CONTINUES else states, states + 1):
        copy_row(pinned, row, forms, row, symbols)
        for i in range(states):
            radius, coefficient = forms[states + 1 + i, FIRST + i], forms[row, FIRST + i]
            if radius != 0.0:
                pinned[row, CENTRE] += coefficient * (point[i] - forms[states + 1 + i, CENTRE]) / radius
                pinned[row, FIRST + i], pinned[row, SPREAD] = (
                    0.0,
                    max(0.0, pinned[row, SPREAD] - abs(coefficient)),
                )
        radius = pinned[row, SPREAD] + pinned[row, ERROR]
        pinned[row, LOW] = min(max(forms[row, LOW], pinned[row, CENTRE] - radius), forms[row, HIGH])
        pinned[row, HIGH] = max(min(forms[row, HIGH], pinned[row, CENTRE] + radius), forms[row, LOW])
    return True


@kernel
def _secants(
    images: Images,
    low: Floats,
    high: Floats,
    after: Cells,
    slopes: Floats,
    pinned: Floats,
    points: Floats,
    scratch: Scratch,
) -> None:
    """A secant across a jump is noise, so it is clamped to the gradients seen at its ends."""
    states, point, flat = low.shape[1], points[0], points[1]
    for cell in range(len(images.first) - 1):
        box = images.begin + cell
        for side in range(states):
            reach = _INSET * 0.5 * (high[box, side] - low[box, side])
            rise, gentlest, steepest = 0.0, np.inf, -np.inf
            for end in range(2 if 1e-13 * abs(low[box, side]) < reach < np.inf else 0):
                for i in range(states):
                    point[i] = 0.5 * (low[box, i] + high[box, i]) + (
                        reach * (2 * end - 1) if i == side else 0.0
                    )
                least, of_reward, of_future = np.inf, 0.0, 0.0
                for branch in range(images.first[cell], images.first[cell + 1]):
                    forms, kind = images.forms[branch], images.kinds[branch]
                    if kind & DOUBTFUL or not _pin(pinned, forms, kind, point):
                        continue
                    value, worst = scan(pinned, kind, flat, flat, after, least, flat[:0], scratch)
                    if value < least:
                        least, radius = value, forms[states + 1 + side, FIRST + side]
                        of_reward, of_future = forms[states, FIRST + side] / radius, 0.0
                        for i in range(states if worst >= 0 else 0):
                            of_future += after.slope[worst, i] * forms[i, FIRST + side] / radius
                rise += least * (2 * end - 1)
                gentlest = min(gentlest, of_reward + of_future)
                steepest = max(steepest, of_reward + of_future)
            if gentlest <= steepest and abs(rise) < np.inf:
                slopes[box, side] = min(max(rise / (2.0 * reach), gentlest), steepest)
