"""Bands: order statistics of logged draws, which bound their distribution function under any law."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.knowledge.laws.experts import refuted_percentile, stated_band
from verified_bounds.knowledge.laws.samples import Group, Samples
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.knowledge.learned.entry import name_of
from verified_bounds.knowledge.statistics.binomial import part
from verified_bounds.knowledge.statistics.ranks import band_levels, band_ranks
from verified_bounds.model.laws import Banded
from verified_bounds.model.logs.log import Key
from verified_bounds.model.problem import LinearMean, Measured
from verified_bounds.model.rows import Ends

MOST_REGIMES = 400
_TAIL_STEPS = 40  # of a quarter of sigma each


@dataclass(frozen=True, eq=False)
class Bands:
    """Of one entry. The mappings are by the names in its `around`."""

    samples: Samples
    stated: Mapping[str, Staircase]  # without the log; so it holds in a regime that has no rows
    logged: Mapping[Key, Mapping[str, Staircase]]  # from the log alone
    risk: Fraction  # of each band

    def joined(self, key: Key, name: str) -> Staircase:
        band, variables = self.stated[name] & self.logged[key][name], self.samples.rows.problem.variables
        is_whole = isinstance(self.samples.noise, Measured) and any(
            v.whole for v in variables if v.name == name
        )
        return band.whole() if is_whole else band


def logged_band(draws: Ends, trials: int, outside: int, risk: Fraction, adaptive: bool) -> Staircase:
    """`trials` of the draws surely count. Each of the `outside` ones may have lain anywhere."""
    ranks = band_ranks(trials, risk / 2, adaptive) - outside
    levels, places = band_levels(trials, adaptive)[ranks > 0], ranks[ranks > 0] - 1
    floors, ceilings = np.sort(draws[0])[places], np.sort(draws[1])[::-1][places]
    return Staircase.of(-np.inf, np.inf, (levels, floors), (1 - levels, ceilings))


def learn_bands(samples: Samples, risk: Fraction, false_alarm: Fraction) -> Bands:
    """Raises `InputError` if the log refutes what was stated."""
    count = max(len(samples.groups), 1)
    if count > MOST_REGIMES:
        raise InputError(
            f"{name_of(samples.noise)} splits the log into {count:,} regimes, past the limit of {MOST_REGIMES} "
            "for a law. Use a coarser `by`, or a wider `cell`."
        )
    # If the noise decides which regimes there are, each is among the first so many to appear.
    risk *= part(count + samples.outside, True) if samples.adaptive and samples.keys else Fraction(1, count)
    risk /= len(samples.noise.around)
    logged = {}
    for key, (_, members, doubtful, outside) in samples.groups.items():
        rows = np.concatenate([members, doubtful])
        logged[key] = {
            name: logged_band((low[rows], high[rows]), len(members), outside, risk, samples.adaptive)
            for name, (low, high) in samples.draws.items()
        }
    bands = Bands(samples, {name: _stated(samples, name) for name in samples.noise.around}, logged, risk)
    for key, group in samples.groups.items():
        _require_agreement(bands, key, group, false_alarm / count)
    return bands


def _stated(samples: Samples, name: str) -> Staircase:
    problem, mean = samples.rows.problem, samples.noise.mean
    if isinstance(samples.noise, Measured):
        [variable], law = (v for v in problem.variables if v.name == name), problem.laws[name]
        assert isinstance(law, Banded)
        return stated_band(problem, variable, law)
    return _sub_gaussian(mean) if isinstance(mean, LinearMean) else Staircase.of(-np.inf, np.inf)


def _sub_gaussian(mean: LinearMean) -> Staircase:
    """Noise exceeds k·σ/4 with a probability of at most exp(−k²/32)."""
    from flint import arb, ctx

    from verified_bounds.arithmetic.rounding import float_up
    from verified_bounds.knowledge.laws.named import ends_of

    steps, reach = range(1, _TAIL_STEPS + 1), float_up(mean.sigma) if mean.bounded else math.inf
    with ctx.workprec(128):
        tails = [(arb(-k * k) / 32).exp() for k in steps]
        lower, upper = [ends_of(tail)[1] for tail in tails], [ends_of(1 - tail)[0] for tail in tails]
    sizes = np.array([float_up(mean.sigma * k / 4) for k in steps])
    return Staircase.of(-reach, reach, (lower, -sizes), (upper, sizes))


def _require_agreement(bands: Bands, key: Key, group: Group, false_alarm: Fraction) -> None:
    samples, problem = bands.samples, bands.samples.rows.problem
    for name, (low, high) in samples.draws.items():
        law, own = problem.laws.get(name), (low[group.members], high[group.members])
        law = law if isinstance(samples.noise, Measured) else None
        if isinstance(law, Banded) and (
            why := refuted_percentile(problem, law, group.name, own, false_alarm)
        ):
            raise InputError(why)
        if (level := bands.joined(key, name).crossing()) is not None:
            stated = "its percentiles" if isinstance(samples.noise, Measured) else "`sigma`"
            raise InputError(
                f"the log refutes what is stated of {group.name}: no law fits both, near percentile "
                f"{100 * level:.3g}. Widen {stated}."
            )


def tail_mass(bands: Bands) -> float:
    """Roughly the chance, in the regime with the fewest rows, of a step with a draw that nothing bounds."""

    def endless(band: Staircase) -> float:
        low, high = band.between(levels := band.levels)
        return float(np.diff(levels)[high - low == np.inf].sum())

    masses = (sum(endless(bands.joined(key, name)) for name in bands.stated) for key in bands.logged)
    return max(masses, default=1.0)
