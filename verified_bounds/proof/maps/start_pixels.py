"""Proved bounds on a grid of pixels over some sides of the start region, whatever the other sides are."""

import contextlib

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.rounding import INF, float_down
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.verdict import Bounds
from verified_bounds.proof.maps.reach import WHOLE_TUBE
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.starts.paving import Paver
from verified_bounds.proof.watch import Halted, Watch

# By side. Along a whole one, a pixel holds the values from its cut to just before the next.
Cuts = dict[int, Floats]


def least_by_pixel(start_bounds: StartBounds, cuts: Cuts) -> Floats:
    values = start_bounds.partition.least_over(start_bounds.values, *_pixels(start_bounds.start, cuts))
    return values.reshape(_shape(cuts))


def bounds_by_pixel(
    certificate: Certificate, start_bounds: StartBounds, cuts: Cuts, blocks: list[int] | None, watch: Watch
) -> Floats:
    """For the headline's objective, from its start bounds: +∞ where no run starts.

    With `blocks`, tubes from so many pixels along each side add detail, unless the watch halts them.
    """
    scope = certificate.claims[0].scope
    objective, values = Objective.of(scope, certificate.knowledge), least_by_pixel(start_bounds, cuts)
    if (bound := Bounds(certificate)[scope]) is not None:
        values = np.fmax(values, float_down(objective.sign * bound))
    if objective.problem.assume:
        excluded = Paver(objective).test(np.stack(_pixels(objective.start, cuts), axis=1))[0][:, 1] == 0
        values[excluded.reshape(values.shape)] = INF
    if blocks is not None:
        with contextlib.suppress(Halted):
            values = np.fmax(
                values, _by_tubes(Objective.of(scope, certificate.knowledge, watch), cuts, blocks)
            )
    return values


def _shape(cuts: Cuts) -> list[int]:
    return [len(along) - 1 for along in cuts.values()]


def _pixels(box: Box, cuts: Cuts) -> tuple[Floats, Floats]:
    places = np.indices(_shape(cuts)).reshape(len(cuts), -1)
    low, high = (np.tile(ends, (places.shape[1], 1)) for ends in (box.low, box.high))
    for (axis, along), place in zip(cuts.items(), places, strict=True):
        low[:, axis], high[:, axis] = along[place], along[place + 1] - box.whole[axis]
    return low, high


def _by_tubes(objective: Objective, cuts: Cuts, blocks: list[int]) -> Floats:
    coarse = {
        i: np.append(along[:-1:size], along[-1])
        for (i, along), size in zip(cuts.items(), blocks, strict=True)
    }
    outcomes = WHOLE_TUBE.follow_here(objective, *_pixels(objective.start, coarse))
    owners = (np.arange(count) // size for count, size in zip(_shape(cuts), blocks, strict=True))
    return outcomes.lowest.reshape(_shape(coarse))[np.ix_(*owners)]
