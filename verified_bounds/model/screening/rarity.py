"""How rare each residual is among its peers, and how unlikely it is to meet many rare ones together.

A *rarity* u is a p-value: under one law, at most a share u of the rows have one as small.
"""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.model.rows import Ends

_ENOUGH = 20_000  # values to judge a resolution by


def resolution_of(column: Floats) -> float:
    """The least difference between two of its values, or 0 if they are all alike."""
    gaps = np.diff(np.unique(column[:: 1 + len(column) // _ENOUGH]))
    return float(gaps.min()) if len(gaps) else 0.0


def jitter(residuals: Floats, reached: Floats) -> float:
    """Rounding, ours or the log's, splits tied residuals by about this much. `reached` is the next state."""
    spread, size = float(np.ptp(residuals)), float(np.abs(reached).max())
    in_singles, in_doubles = size * 2.0**-21, size * 2.0**-44
    blur = spread if spread <= in_singles else float(np.clip(spread / 1021, in_doubles, in_singles))
    step, gaps = resolution_of(reached), np.diff(np.sort(residuals[:_ENOUGH]))
    off_the_grid = ((gaps > blur) & (gaps < 0.9 * step)).any()  # so the log rounded what it wrote
    return max(blur, min(2 * step, spread / 16)) if off_the_grid else blur


def rarities(samples: Ends, reached: Floats) -> Floats:
    """For the low side and the high: the share of the samples that may lie as far out as each."""
    (low, high), found = samples, np.empty((2, len(samples[0])))
    blur, by_low, by_high = jitter(low, reached), np.argsort(low), np.argsort(high)
    found[0, by_high] = low[by_low].searchsorted(high[by_high] + blur, "right")
    found[1, by_low] = len(low) - high[by_high].searchsorted(low[by_low] - blur)
    return found / len(low)


def surprise(rising: Floats) -> Floats:
    """For rising rarities along the last axis: −ln of a bound on the chance that j of them are as small.

    It is Chernoff's bound, which holds for draws with or without replacement. Entry j − 1 has paid the
    factor j(j + 1), so that the best of them may be chosen.
    """
    size = rising.shape[-1]
    counts = np.arange(1, size + 1)
    share, chance = counts / size, np.clip(rising, 1e-300, 1 - 1e-16)
    rest = (size - counts) * (np.log1p(-np.minimum(share, 1 - 1e-16)) - np.log1p(-chance))
    exponent = np.where(share > chance, counts * np.log(share / chance) + rest, 0.0)
    return exponent - np.log(counts * (counts + 1.0))
