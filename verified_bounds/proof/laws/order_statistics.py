"""From lower bounds on independent runs to tails of their law. proofs/Ranks.v has the argument."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.rounding import float_up
from verified_bounds.knowledge.statistics.binomial import last_passing
from verified_bounds.knowledge.statistics.ranks import band_levels, band_ranks, is_supported, rank_for
from verified_bounds.proof.laws.facts import Tail

# The numbers of runs that may be drawn. Each has an equal part of the risk, so a search may stop at any.
SIZES = tuple(size << power for power in range(5, 37) for size in (2, 3))
_MISS_GRID = 10**12


class Statement(NamedTuple):
    """What is to be said of the runs, fixed before they are seen, and the chance that each part may err."""

    band_risk: Fraction
    risk: Fraction = Fraction(0)
    miss: Fraction | None = None  # the quantile at this level, or else
    threshold: Fraction | None = None  # the chance of falling below this

    def tails(self, values: Floats, trials: int, outside: int = 0, sizes: int = 1) -> list[Tail]:
        """`trials` of the values surely count. `outside` further runs may have gone anyhow."""
        values, risk, ranked = np.sort(values), self.risk / sizes, list[tuple[int, Fraction]]()
        if self.band_risk and trials:
            ranks = band_ranks(trials, self.band_risk / sizes).tolist()
            ranked += zip(ranks, map(Fraction, band_levels(trials).tolist()), strict=True)
        if risk and self.miss is not None:
            ranked.append((rank_for(trials, self.miss, risk), self.miss))
        tails = [Tail(float(values[rank - outside - 1]), level) for rank, level in ranked if rank > outside]
        if risk and self.threshold is not None:
            misses = int(values.searchsorted(float_up(self.threshold))) + outside
            unsupported = last_passing(
                lambda k: not is_supported(misses, trials, Fraction(k, _MISS_GRID), risk), 0, _MISS_GRID - 1
            )
            tails.append(Tail(self.threshold, Fraction(unsupported + 1, _MISS_GRID)))
        return [tail for tail in tails if tail.bound > -math.inf]
