"""What a log says of the laws that are learned from it, and what a longer one would. These are rough numbers."""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.laws.bands import Bands
from verified_bounds.knowledge.laws.replay import Replay
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.knowledge.statistics.binomial import last_passing
from verified_bounds.knowledge.statistics.ranks import band_levels, band_ranks
from verified_bounds.model.figures import counted, rounded_down
from verified_bounds.model.problem import Measured

_FACTORS = (1, 2, 4, 10)
_WANTED = (Fraction(9, 10), Fraction(19, 20), Fraction(99, 100))
_ROUND_COUNTS = [lead * 10**power for power in range(7) for lead in (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)]
_LEVEL_GRID = 10**7
_NEGLIGIBLE = 1e-12  # as the far tails of a sub-Gaussian noise are


@dataclass(frozen=True)
class BandProspect:
    """Each number is that of the regime with the least data."""

    rows: int
    width: float  # of the widest band on a distribution function
    beyond_log: float  # the chance that a draw lies where the log bounds it on one side only
    within_log: float  # the chance that a run meets no such draw
    unbounded: float  # the chance of a draw that nothing bounds, neither the log nor what is stated
    probability: float  # that a run meets none of those

    def line(self) -> str:
        line = (
            f"With {counted(self.rows, 'row')}: a band is up to {self.width:.3g} wide in probability; "
            f"{100 * self.beyond_log:.2g}% of draws may lie beyond the log, and a run meets none with "
            f"probability {rounded_down(self.within_log, 3)}"
        )
        if self.unbounded in (0, self.beyond_log):
            return line + "."
        return (
            f"{line}; nothing at all bounds {100 * self.unbounded:.2g}%, and a run meets none of those with "
            f"probability {rounded_down(self.probability, 3)}."
        )


@dataclass(frozen=True)
class BandOutlook:
    prospects: list[BandProspect]
    needed: dict[str, int | None]  # rows, by the probability of a run that meets no draw beyond the log

    def lines(self) -> Iterator[str]:
        yield from (prospect.line() for prospect in self.prospects)
        needs = (f"{key} needs {f'about {n:,} rows' if n else 'too many'}" for key, n in self.needed.items())
        yield f"For a run that meets no draw beyond the log, a probability of {'; '.join(needs)}."
        if self.prospects[0].unbounded:
            yield (
                "Where nothing else bounds such a draw, no bound that it can break is likelier than a run without "
                "one, and each of two sides may miss only half as often. A sure range lifts that limit."
            )
        else:
            yield "What is stated bounds the draws beyond the log, so more rows only tighten the bounds."


@dataclass(frozen=True)
class ReplayProspect:
    count: int
    one_side: float  # the highest probability that so many replayed runs support
    both_sides: float


@dataclass(frozen=True)
class ReplayOutlook:
    unit: str
    prospects: list[ReplayProspect]
    needed: dict[str, int]  # by the probability of a bound on one side
    needed_for_both: dict[str, int]

    def lines(self) -> Iterator[str]:
        for found in self.prospects:
            yield (
                f"With {counted(found.count, self.unit)}: a probability of up to {rounded_down(found.one_side, 4)} "
                f"on one side, or {rounded_down(found.both_sides, 4)} on both."
            )
        for key, count in self.needed.items():
            yield (
                f"A probability of {key} needs {counted(count, self.unit)} on one side, or "
                f"{self.needed_for_both[key]:,} on both."
            )


def replay_outlook(replay: Replay) -> ReplayOutlook:
    """It supposes that no further run is excluded by its outcome."""

    def highest(trials: int, sides: int) -> float:
        def is_too_rare(k: int) -> bool:
            return not replay.supports(trials, Fraction(k, _LEVEL_GRID), replay.risk / sides)

        return max(1 - sides * (last_passing(is_too_rare, 0, _LEVEL_GRID - 1) + 1) / _LEVEL_GRID, 0.0)

    def needed(sides: int) -> dict[str, int]:
        return {str(float(p)): replay.trials_needed((1 - p) / sides, replay.risk / sides) for p in _WANTED}

    counts = dict.fromkeys(factor * replay.trials for factor in _FACTORS)
    prospects = [ReplayProspect(count, highest(count, 1), highest(count, 2)) for count in counts]
    return ReplayOutlook(replay.unit, prospects, needed(1), needed(2))


def band_outlook(knowledge: Knowledge) -> BandOutlook | None:
    """It supposes that further rows fall into the regimes, and are excluded, as those so far."""
    entries, log = [bands for bands in knowledge.chances.bands if bands.logged], knowledge.problem.log
    if not entries or log is None:
        return None

    def at(rows: int) -> BandProspect:
        return _prospect(knowledge, entries, rows, Fraction(rows, len(log)))

    places = {p: bisect.bisect_left(_ROUND_COUNTS, float(p), key=lambda n: at(n).within_log) for p in _WANTED}
    needed = {str(float(p)): next(iter(_ROUND_COUNTS[place:]), None) for p, place in places.items()}
    return BandOutlook([at(factor * len(log)) for factor in _FACTORS], needed)


def _prospect(knowledge: Knowledge, entries: Sequence[Bands], rows: int, factor: Fraction) -> BandProspect:
    bounded = {state for source in knowledge.sources if source.alpha is None for state in source.ranges}
    widths, beyond, unbounded, steps = [], [], [], []
    for bands in entries:
        width, tail = _width_and_tail(bands, factor)
        for name, stated in bands.stated.items():
            is_clipped = name in bounded and not isinstance(bands.samples.noise, Measured)
            widths.append(width)
            beyond.append(min(2 * tail, 1.0))
            mass = min(sum(min(tail, own) for own in _open_tails(stated)), 1.0)
            unbounded.append(0.0 if is_clipped or mass < _NEGLIGIBLE else mass)
            steps.append(bands.samples.draws_in_a_run)

    def avoided(masses: Sequence[float]) -> float:
        return math.prod((1 - mass) ** count for mass, count in zip(masses, steps, strict=True))

    return BandProspect(rows, max(widths), max(beyond), avoided(beyond), max(unbounded), avoided(unbounded))


def _width_and_tail(bands: Bands, factor: Fraction) -> tuple[float, float]:
    """The tail is the mass on either side that the log does not bound."""
    groups, adaptive = bands.samples.groups.values(), bands.samples.adaptive
    count = math.floor(factor * min(len(group.members) for group in groups))
    outside = math.ceil(factor * max(group.outside for group in groups))
    if count <= outside:
        return 1.0, 1.0
    levels, ranks = band_levels(count, adaptive), band_ranks(count, bands.risk / 2, adaptive) - outside
    # Up to each level, a draw has only the floor of the level before.
    lag = np.append(levels, 1.0) - np.append(0, np.maximum(ranks, 0)) / count
    return min(2 * float(lag.max()), 1.0), float(levels[ranks > 0].min(initial=1.0))


def _open_tails(band: Staircase) -> tuple[float, float]:
    """The mass that has no floor, and that which has no ceiling."""
    floored, capped = band.floor_levels[band.floors > -np.inf], band.ceiling_levels[band.ceilings < np.inf]
    return float(floored.min(initial=1.0)), 1 - float(capped.max(initial=0.0))
