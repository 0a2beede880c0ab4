"""Ranks that bound quantiles: the r-th least of n draws exceeds the u-quantile with chance B(r−1; n, u)."""

import functools
import math
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.halting import checkpoint
from verified_bounds.knowledge.statistics.binomial import at_most, last_passing

_FEWEST_LEVELS, _MOST_LEVELS, _ADAPTIVE_LEVELS = 64, 2048, 256
_SUMMED_UP_TO = 3000  # trials; past that, the geometric bound on the tail is as good
_log_gamma = np.vectorize(math.lgamma, otypes=[float])


def band_levels(trials: int, adaptive: bool = False) -> Floats:
    """Exact doubles, symmetric about a half and denser in the tails."""
    count = _FEWEST_LEVELS
    while count < _MOST_LEVELS and count * count < 16 * trials:
        count *= 2
    count = _ADAPTIVE_LEVELS if adaptive else count
    place = np.arange(1, count) / count
    return np.where(place <= 0.5, 2 * place * place, 1 - 2 * (1 - place) * (1 - place))


@functools.lru_cache(maxsize=256)
def band_ranks(trials: int, risk: Fraction, adaptive: bool = False) -> Ints:
    """For each of `band_levels`, a rank, or 0 for none. Some one of them errs with a chance of at most `risk`.

    If `adaptive`, the draws may have decided how many there are.
    """
    levels = band_levels(trials, adaptive)
    each = risk / len(levels)
    limit = math.log(each.numerator) - math.log(each.denominator)  # a risk may be too small for a double
    low, high = np.zeros(len(levels), np.int64), np.ceil(trials * levels).astype(np.int64)
    while (low < high).any():
        middle = np.maximum((low + high + 1) // 2, 1)
        passes = _rough_log_tail(middle - 1, trials, levels, adaptive) <= limit
        low, high = np.where(passes, middle, low), np.where(passes, high, middle - 1)
    for j, level in enumerate(levels.tolist()):
        while low[j] and not _is_rare(int(low[j]) - 1, trials, Fraction(level), each, adaptive):
            low[j] -= 1
    return low


def is_supported(misses: int, trials: int, level: Fraction, risk: Fraction) -> bool:
    """Whether an event of probability `level` or more occurs at most `misses` times with a chance of at most `risk`."""
    if trials <= _SUMMED_UP_TO or misses == 0:
        return at_most(misses, trials, level)[1] <= risk
    return _is_rare(misses, trials, level, risk, False)


def rank_for(trials: int, level: Fraction, risk: Fraction) -> int:
    """0 if there are too few trials."""
    return last_passing(
        lambda rank: is_supported(rank - 1, trials, level, risk), 0, math.ceil(trials * level)
    )


def _is_rare(misses: int, trials: int, level: Fraction, risk: Fraction, adaptive: bool) -> bool:
    """Below the mean the terms shrink geometrically. A uniform mixture of likelihood ratios holds at every count."""
    from flint import arb, ctx

    checkpoint()
    if misses >= trials * level or level >= 1:
        return level >= 1 and misses < trials
    hit, miss = level.numerator, level.denominator - level.numerator
    with ctx.workprec(128):
        term = arb(trials + 1).lgamma() - arb(misses + 1).lgamma() - arb(trials - misses + 1).lgamma()
        term += (
            misses * (arb(hit) / (hit + miss)).log() + (trials - misses) * (arb(miss) / (hit + miss)).log()
        )
        factor = arb(trials + 1) if adaptive else 1 / (1 - arb(misses * miss) / ((trials - misses + 1) * hit))
        return bool(term.exp() * factor * risk.denominator <= risk.numerator)


def _rough_log_tail(misses: Ints, trials: int, levels: Floats, adaptive: bool) -> Floats:
    term = math.lgamma(trials + 1) - _log_gamma(misses + 1) - _log_gamma(trials - misses + 1)
    term += misses * np.log(levels) + (trials - misses) * np.log1p(-levels)
    return term + (
        math.log(trials + 1)
        if adaptive
        else -np.log1p(-misses * (1 - levels) / ((trials - misses + 1) * levels))
    )
