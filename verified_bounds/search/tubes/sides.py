"""Which side of a box of starts to halve."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import is_point
from verified_bounds.proof.tubes.propagation import Outcomes, TubeHints

_STRIDE = 3  # boxes split for each trial tube
_FELT = 0.3  # of the greatest rise that any side gives
_MISSED_STEP = 100.0  # in blur


def _blur(outcomes: Outcomes) -> Floats:
    """A tube that is lost sooner is the more blurred, whatever its widths were until then."""
    return outcomes.blur + _MISSED_STEP * outcomes.missed


def promise_of(hints: TubeHints, objective: Objective, low: Floats, high: Floats, known: Outcomes) -> Floats:
    """What halving each side would gain: tried on a few boxes, and scaled by width for their neighbours."""
    start, widths = objective.start, high - low
    relative = np.nan_to_num(widths / (start.high - start.low))
    sides = np.flatnonzero(~is_point(start))
    if len(sides) < 2 or objective.horizon < 2:
        return relative
    stride = min(len(low), _STRIDE * len(sides))
    sample = np.arange(stride // 2, len(low), stride)
    inset = widths[sample, np.newaxis] / 4 * np.eye(len(start.low))[sides]
    inset = np.where(start.whole, np.floor(inset), inset)
    boxes = [
        end.reshape(-1, len(start.low))
        for end in (low[sample, np.newaxis] + inset, high[sample, np.newaxis] - inset)
    ]
    tried = hints.follow(objective, *boxes)
    gains = np.maximum(_blur(known)[sample, np.newaxis] - _blur(tried).reshape(len(sample), -1), 0.0)
    # Halving a parameter always halves its own blur, even once the bound no longer feels it.
    rises = np.nan_to_num(tried.lowest.reshape(len(sample), -1) - known.lowest[sample, np.newaxis]).clip(0)
    felt = np.nan_to_num(rises / (_FELT * rises.max(axis=1, keepdims=True)), nan=1.0).clip(0, 1)
    rates = np.zeros((len(sample), len(start.low)))
    rates[:, sides] = gains * felt
    rates = np.nan_to_num(rates / widths[sample], posinf=0.0)
    promise = widths * rates[np.minimum(np.arange(len(low)) // stride, len(sample) - 1)]
    # No side is passed over for good: its gain may be one that blur does not show.
    neglect = relative / relative.max(axis=1, keepdims=True)
    return np.nan_to_num(promise + (0.02 * promise.max(axis=1, keepdims=True) + 1e-6) * neglect)
