"""Finds the step at which a tube from a single start blows up. No splitting of the start region mends that."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.runs.worst_run import RunFinder

_CALM = 16  # by which the disturbances are shrunk, to see how wide a tube would be if all were linear
_SWOLLEN = 2.0
_STARTS = 3


def blow_up_step(finder: RunFinder, tube: TubeHints, target: float) -> int | None:
    """The first step at which one that misses the target is far wider than its disturbances account for."""
    objective, noise, starts = finder.objective, finder.objective.noise, finder.random_starts(_STARTS)
    if finder.best is not None:
        starts[0] = finder.best.start
    middle = noise.low / 2 + noise.high / 2
    radius = (noise.high / 2 - noise.low / 2) / np.where(noise.whole, 1, _CALM)
    calm = np.stack([middle - radius, middle + radius], axis=1)[np.newaxis]
    for start in starts[:, np.newaxis]:
        lowest, wide = _widths(objective, tube, start, None)
        if lowest < target:
            linear = _CALM * _widths(objective, tube, start, calm)[1]
            # Two states, since one alone may be no more than a switch's flag.
            steps = np.flatnonzero((wide > _SWOLLEN * linear + 1e-9 * np.abs(start)).sum(axis=1) >= 2)
            if len(steps):
                return int(steps[0])
    return None


def _widths(
    objective: Objective, tube: TubeHints, start: Floats, noise: Floats | None
) -> tuple[float, Floats]:
    """The tube's bound, and each state's greatest width up to each step: its own may pass through 0."""
    reach = np.tile([np.inf, -np.inf], (objective.horizon, start.shape[1], 1))
    lowest = float(tube.follow_here(objective, start, start, noise=noise, reach=reach).lowest[0])
    widths = reach[..., 1] - reach[..., 0]
    # Steps are missing once it has ended, or was lost.
    return lowest, np.maximum.accumulate(np.where(widths >= 0, widths, np.inf if lowest == -np.inf else 0.0))
