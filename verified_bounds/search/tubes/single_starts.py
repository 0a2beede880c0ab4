"""Tubes from single starts, which show what no splitting of the start region can gain.

Even with no disturbance, each step adds errors, such as a float32 network's rounding. A tube that keeps too few
symbols wraps them in a box again and again, and over a long horizon it blows up however thin it began.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.runs.worst_run import RunFinder

_TUBES_PER_TRIAL = 8  # of the proof's own, so that trials take a small part of the time
_MOST_STARTS = 32
_MOST_ORDER, _MOST_PIECES = 512, 64


def rescuing(
    hints: TubeHints, finder: RunFinder, low: Floats, high: Floats, target: float
) -> TubeHints | None:
    """Richer hints, if many of these boxes hold starts that only they take to the target."""
    objective, trials = finder.objective, len(hints.partition) // (2 * _TUBES_PER_TRIAL)
    count = min(trials, len(low), _MOST_STARTS)
    sample = (2 * np.arange(count) + 1) * len(low) // (2 * count or 1)
    starts, totals = finder.sample_centres(low[sample], high[sample])
    starts = starts[(target < totals) & (totals < np.inf)]
    lost = starts[hints.follow(objective, starts, starts).lowest < target]
    if len(lost) == 0 or 4 * len(lost) < len(starts):
        return None
    lost = lost[:: -(-len(lost) // max(3, trials // 2))]
    for option in _options(hints, trials):
        if 4 * np.count_nonzero(option.follow(objective, lost, lost).lowest >= target) >= len(lost):
            return option
    return None


def _options(hints: TubeHints, trials: int) -> Iterator[TubeHints]:
    """In long strides: a tube that blows up shows no gain until it has enough."""
    for factor in (4, 16, 64):
        if factor * hints.order <= _MOST_ORDER and factor <= 2 * trials:
            yield replace(hints, order=factor * hints.order)
    if 4 * hints.pieces <= _MOST_PIECES:
        yield replace(hints, pieces=4 * hints.pieces)
