"""Finds the step at which a tube from a single start blows up. No splitting of the start region mends that."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.runs.worst_run import RunFinder

_CALM = 16  # by which the disturbances are shrunk, to see how wide a tube would be if all were linear
_SWOLLEN = 3.0
_STARTS = 6


def blow_up_step(finder: RunFinder, tube: TubeHints, target: float) -> int | None:
    """The first step at which one that misses the target is far wider than its disturbances account for."""
    objective, start, noise = finder.objective, finder.objective.start, finder.objective.noise
    starts = finder.random_starts(_STARTS)
    if finder.best is not None:
        starts[0] = finder.best.start
    middle, radius = noise.low / 2 + noise.high / 2, (noise.high / 2 - noise.low / 2) / _CALM
    radius = np.where(noise.whole, _CALM * radius, radius)
    calm = np.stack([middle - radius, middle + radius], axis=1)[np.newaxis]

    def widths(point: Floats, ends: Floats | None) -> Floats:
        reach = np.tile([np.inf, -np.inf], (objective.horizon, len(start.low), 1))
        lowest = tube.follow_here(objective, point, point, noise=ends, reach=reach).lowest[0]
        # Steps that are missing come after its end, or after it was lost.
        found = reach[..., 1] - reach[..., 0]
        return np.where(found >= 0, found, np.inf if lowest == -np.inf else 0.0)

    steps = []
    for point in starts[tube.follow_here(objective, starts, starts).lowest < target, np.newaxis]:
        # By the widest so far, since a state's width may pass through 0. One state alone may be a switch.
        wide, linear = (np.maximum.accumulate(widths(point, ends)) for ends in (None, calm))
        swollen = wide > _SWOLLEN * _CALM * linear + 1e-9 * np.abs(point)
        steps += np.flatnonzero(2 * swollen.sum(axis=1) >= (linear > 0).sum(axis=1).clip(1))[:1].tolist()
    return min(steps, default=None)
