"""Finds the step at which a tube from a tiny box of starts blows up. Splitting the start region cannot mend that."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.runs.worst_run import RunFinder

_SIDE = 16  # a trial box is such a part of each side of the start region: more than splitting could afford
_CALM = 16  # by which it and the disturbances are shrunk, to see how wide a tube would be if all were linear
_SWOLLEN = 2.0
_MOST_TRIALS = 12
_SECONDS = 0.02  # of work, after which no further trial begins


def blow_up_step(finder: RunFinder, tube: TubeHints, target: float) -> int | None:
    """The first step at which the worst trial tube, if it misses the target, is far wider than a linear one."""
    objective, start, noise = finder.objective, finder.objective.start, finder.objective.noise
    centres, until = finder.random_starts(_MOST_TRIALS), objective.watch.work + _SECONDS
    if finder.best is not None:
        centres[0] = finder.best.start
    radius = np.where(start.whole, 0.0, (start.high / 2 - start.low / 2) / _SIDE)
    trials = []
    for centre in np.clip(centres, start.low + radius, start.high - radius)[:, np.newaxis]:
        trials.append((*_follow(objective, tube, centre, radius, None), centre))
        if objective.watch.work > until:
            break
    lowest, wide, centre = min(trials, key=lambda trial: trial[0])
    if not lowest < target:
        return None
    middle = noise.low / 2 + noise.high / 2
    gust = (noise.high / 2 - noise.low / 2) / np.where(noise.whole, 1, _CALM)
    calm = np.stack([middle - gust, middle + gust], axis=1)[np.newaxis]
    linear = _CALM * _follow(objective, tube, centre, radius / _CALM, calm)[1]
    # Two states, since one alone may be no more than a switch's flag.
    steps = np.flatnonzero((wide > _SWOLLEN * linear + 1e-9 * np.abs(centre)).sum(axis=1) >= 2)
    return int(steps[0]) if len(steps) else None


def _follow(
    objective: Objective, tube: TubeHints, centre: Floats, radius: Floats, noise: Floats | None
) -> tuple[float, Floats]:
    """The tube's bound, and each state's greatest width up to each step: its own may pass through 0."""
    reach = np.tile([np.inf, -np.inf], (objective.horizon, len(radius), 1))
    lowest = tube.follow_here(objective, centre - radius, centre + radius, noise=noise, reach=reach).lowest[0]
    widths = reach[..., 1] - reach[..., 0]
    # Steps are missing once it has ended, or was lost.
    return lowest, np.maximum.accumulate(np.where(widths >= 0, widths, np.inf if lowest == -np.inf else 0.0))
