"""Finds which cells keep a bound from its target, and what cutting each of their sides would gain."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel, thread_count
from verified_bounds.arithmetic.rounding import LARGEST
from verified_bounds.proof.cells.backup import Cells, Scratch, make_scratch, scan
from verified_bounds.proof.cells.images import MOST_LEVELS, Images, project
from verified_bounds.proof.cells.per_step import Layer, nowhere, offsets_for
from verified_bounds.search.trees import Mask, middles

_PROBES = 16  # that are pooled
_STRIDE = 11  # the most cells skipped between two probes


class Losses(NamedTuple):
    """The cells of one layer that lie on a chain of backups ending below the target."""

    boxes: Ints  # positions in the layer
    shortfall: Floats  # of the worst such chain
    gains: Floats  # by side, then by disturbance; −1 where no cut is possible


def losses_of(layers: Sequence[Layer], shortfall: Floats) -> Iterator[Losses]:
    """`shortfall` says how far each of the first layer's cells must rise."""
    for layer in layers:
        following = layers[layer.step + 1] if layer is not layers[-1] else None
        after = nowhere(layer.objective) if following is None else following.cells
        floor, offset = layer.cells.floor[layer.reached], layer.cells.offset[layer.reached]
        slopes = np.where((offset > floor)[:, np.newaxis], layer.cells.slope[layer.reached], 0.0)
        values = np.maximum(floor, offset)
        boxes = np.flatnonzero(shortfall > 0)
        yield Losses(boxes, shortfall[boxes], _gains(layer, boxes, slopes[boxes], values[boxes], after))
        if following is not None:
            cutoffs = np.where(
                shortfall > 0, np.where(values > -np.inf, values + shortfall, -LARGEST), -np.inf
            )
            shortfall = _passed_on(layer, slopes, cutoffs, after)[following.reached]


def _passed_on(layer: Layer, slopes: Floats, cutoffs: Floats, after: Cells) -> Floats:
    watch, images = layer.objective.watch, layer.images()

    def run(parts: Sequence[Images]) -> Floats:
        record = np.zeros(len(after.floor))
        for part in parts:
            watch.check()
            _pass_on(part, slopes, layer.centre, after, cutoffs, record, make_scratch(part, watch))
        return record

    threads = min(thread_count(), len(images))
    return -np.minimum.reduce(in_parallel(run, [images[i::threads] for i in range(threads)]))


@kernel
def _pass_on(
    images: Images,
    slopes: Floats,
    centre: Floats,
    after: Cells,
    cutoffs: Floats,
    record: Floats,
    scratch: Scratch,
) -> None:
    for i in range(len(images.first) - 1):
        box = images.begin + i
        if cutoffs[box] > -np.inf:
            for branch in range(images.first[i], images.first[i + 1]):
                scan(
                    images.forms[branch],
                    images.kinds[branch],
                    slopes[box],
                    centre[box],
                    after,
                    cutoffs[box],
                    record,
                    scratch,
                )


def _gains(layer: Layer, boxes: Ints, slopes: Floats, values: Floats, after: Cells) -> Floats:
    """Expected gains: probed on a sample, and spread over each run of neighbours by the square of their widths.

    One cell's probe mostly sees the jumps between the next cells, and cells cut so unevenly gain nothing: the
    worst chain just moves to a coarser neighbour.
    """
    start, noise = layer.objective.start, layer.objective.noise
    low, high, levels = layer.low[boxes], layer.high[boxes], layer.plan.levels[layer.reached[boxes]]
    finer = (levels.sum(axis=1, keepdims=True) < MOST_LEVELS - 1) & (noise.inner_low < noise.inner_high)
    finer &= (noise.whole == 0) | (2.0**levels < noise.high - noise.low + 1)
    possible = np.hstack([middles(low, high, start.whole)[1], finer])
    if not possible.any():
        return np.full(possible.shape, -1.0)
    sizes = np.where(possible, np.hstack([(high - low) ** 2, 0.5**levels]), 0.0)

    stride = 1 + min(len(boxes) // _PROBES, _STRIDE)
    sample = np.arange(stride // 2, len(boxes), stride)
    probed = _probe(layer, boxes[sample], possible[sample], slopes[sample], after)
    gained = np.clip(np.nan_to_num(probed - values[sample, np.newaxis]), 0.0, 1e300).mean(axis=0)
    runs = np.arange(0, max(1, len(sample) - _PROBES // 2), _PROBES)
    rates = np.add.reduceat(gained, runs) / np.add.reduceat(sizes[sample], runs)
    gains = sizes * rates[np.minimum(np.arange(len(boxes)) // (stride * _PROBES), len(runs) - 1)]
    return np.where(possible, np.nan_to_num(gains, posinf=1e300), -1.0)


def _probe(layer: Layer, boxes: Ints, possible: Mask, slopes: Floats, after: Cells) -> Floats:
    """[probe, box, side]: the offset with that side collapsed to a quarter point, or that disturbance cut finer."""
    objective, states = layer.objective, layer.low.shape[1]
    upper, cell, side = np.nonzero(np.stack([possible, possible & (np.arange(possible.shape[1]) < states)]))
    probed = np.full((2, *possible.shape), -np.inf)
    if len(cell):
        low, high, levels = (
            layer.low[boxes[cell]],
            layer.high[boxes[cell]],
            layer.plan.levels[layer.reached[boxes[cell]]],
        )
        collapsed = (np.flatnonzero(side < states), side[side < states])
        share = 0.25 + 0.5 * upper[collapsed[0]]
        point = low[collapsed] * (1 - share) + high[collapsed] * share
        low[collapsed] = high[collapsed] = np.where(
            objective.start.whole[collapsed[1]], np.round(point), point
        )
        levels[np.flatnonzero(side >= states), side[side >= states] - states] += 1
        images = project(objective, layer.step, low, high, levels)
        probed[upper, cell, side] = offsets_for(
            objective, images, slopes[cell], layer.centre[boxes[cell]], after
        )
    probed[1, :, states:] = probed[0, :, states:]
    return probed
