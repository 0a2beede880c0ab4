"""Named laws, staircases and ranks, against their definitions; and the rules for stored laws."""

import hashlib
import math
from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.laws import banded, finite, named, walk
from flint import arb
from scipy import stats

from verified_bounds.auditor import Unreadable, audit
from verified_bounds.auditor.backups.functions import mean_of
from verified_bounds.auditor.certificate.read import read
from verified_bounds.auditor.certificate.records import Facts
from verified_bounds.auditor.laws.named import Truncated, enclosed
from verified_bounds.auditor.laws.samples import tickets
from verified_bounds.auditor.laws.staircase import Staircase
from verified_bounds.auditor.learning.ranks import band_ranks, miss_at, rank_at
from verified_bounds.auditor.numbers.ranges import LARGEST, Range
from verified_bounds.auditor.verdict.laws.facts import Distribution

E = int(LARGEST)
NAMED = [
    ("normal", {"mean": 0.5, "sd": 2}, (-E, E), stats.norm(0.5, 2)),
    ("normal", {"mean": -25, "sd": 1}, (0, 0.5), stats.truncnorm(25, 25.5, -25)),
    ("uniform", {}, (-1.1, 2), stats.uniform(-1.1, 3.1)),
    ("triangular", {"mode": 0.5}, (-1, 2.2), stats.triang(1.5 / 3.2, -1, 3.2)),
    ("triangular", {"mode": 0.1}, (0.1, 2), stats.triang(0, 0.1, 1.9)),
    ("lognormal", {"mu": 0, "sigma": 0.5, "shift": -0.1}, (-E, 2.2), stats.lognorm(0.5, -0.1)),
    ("exponential", {"mean": 2, "shift": 0.1}, (0.1, E), stats.expon(0.1, 2)),
    ("gamma", {"shape": 0.5, "scale": 2}, (0.3, E), stats.gamma(0.5, 0, 2)),
    ("gamma", {"shape": 9000.5, "scale": 0.01, "shift": -90}, (-E, E), stats.gamma(9000.5, -90, 0.01)),
    ("beta", {"a": 2, "b": 3.5, "scale": 3, "shift": -1}, (-1, 2), stats.beta(2, 3.5, -1, 3)),
    ("weibull", {"shape": 1.5}, (0, E), stats.weibull_min(1.5)),
    ("student_t", {"df": 1}, (-E, E), stats.t(1)),
    ("student_t", {"df": 3.5, "shift": 0.5}, (-1.2, E), stats.t(3.5, 0.5)),
    ("poisson", {"mean": 1.5}, (1, E), stats.poisson(1.5)),
    ("binomial", {"n": 4, "p": 0.3}, (0, 3), stats.binom(4, 0.3)),
]
EDGES = np.arange(-8, 13) / 4


def truncated(folder, family, constants, ends):
    problem = read(
        walk(named(family, **constants), ends, family in ("poisson", "binomial")).write(folder)
    ).problem
    return Truncated(problem, problem.disturbances[0], problem.laws["w"])


def cumulative(truth, low, high, points):
    first, last = truth.cdf(low - 1e-9 * hasattr(truth.dist, "pmf")), truth.cdf(high)
    return np.clip((truth.cdf(points) - first) / (last - first), 0, 1)


@pytest.mark.parametrize(("family", "constants", "ends", "truth"), NAMED)
def test_a_named_law_has_its_masses_means_and_quantiles(tmp_path, family, constants, ends, truth):
    law, (low, high) = (
        truncated(tmp_path, family, constants, ends),
        (float(np.clip(x, -(10**99), 10**99)) for x in ends),
    )
    masses, moments = map(enclosed, law.stretches(list(map(arb, EDGES))))
    levels = cumulative(truth, low, high, EDGES)
    for end in masses.low, masses.high:
        assert end == pytest.approx(np.diff([0, *levels, 1]), abs=1e-11)
    if not law.whole:  # by parts, with the trapezoid rule
        points = np.linspace(EDGES[:-1], EDGES[1:], 801)
        expected = np.diff(EDGES * levels) - np.trapezoid(
            cumulative(truth, low, high, points), points, axis=0
        )
        assert moments.low == pytest.approx(expected, abs=2e-6) and moments.high == pytest.approx(moments.low)
    u = np.linspace(0.013, 0.987, 41)
    found = law.staircase(EDGES).between(u, u)
    assert (cumulative(truth, low, high, found.high) >= u).all()
    assert (cumulative(truth, low, high, found.low - law.whole) <= u).all()
    assert np.median(found.high - found.low) <= 0.25


def test_a_rough_law_holds_each_of_its_members(tmp_path):
    law = truncated(tmp_path, "normal", {"mean": (-0.5, 0.5), "sd": (1, 2)}, (-1, 2.5))
    u = np.linspace(0.01, 0.99, 99)
    found = law.staircase(EDGES).between(u, u)
    for mean, sd in np.random.default_rng(0).uniform([-0.5, 1], [0.5, 2], (20, 2)):
        quantiles = stats.truncnorm((-1 - mean) / sd, (2.5 - mean) / sd, mean, sd).ppf(u)
        assert ((found.low <= quantiles) & (quantiles <= found.high)).all()


def test_a_density_is_not_monotone_across_its_mode_or_an_end(tmp_path):
    law = truncated(tmp_path, "gamma", {"shape": 2.1}, (0.3, 2.7))
    found = [law.is_monotone(arb(k / 2), arb(k / 2 + 0.5)) for k in range(6)]
    assert found == [False, True, False, True, True, False]


def test_a_ticket_gives_what_its_two_ends_do():
    levels = np.array([0.25, 0.3, 0.3 + 2.0**-30, 1 - 2.0**-52])
    staircase = Staircase(Range(-9, 9), (levels, [1, 2, 3, 4]), (levels, [1, 2, 3, 4]))
    drawn = np.append(np.int64(levels * 2**52)[:, None] + [-2, -1, 0], [0, 2**51])
    found, expected = staircase.at(drawn), staircase.between(drawn * 2.0**-52, (drawn + 1) * 2.0**-52)
    assert (found.low == expected.low).all() and (found.high == expected.high).all()
    assert found.low[:3].tolist() == [-9, -9, 1] and found.high[:3].tolist() == [1, 1, 2]


def test_tickets_are_the_same_from_any_word_on():
    stream = int.from_bytes(hashlib.sha256(b"w").digest()[:16], "little")
    words = np.random.Philox(key=7, counter=stream << 128).random_raw(30)
    assert tickets(7, "w", 12, 18).tolist() == [word >> 12 for word in words[12:].tolist()]


def at_most(m, n, u):
    return sum(math.comb(n, k) * u**k * (1 - u) ** (n - k) for k in range(m + 1))


def test_ranks_are_the_largest_that_the_risk_allows():
    n, risk, miss = 90, Fraction(1, 100), Fraction(1, 5)
    r = rank_at(n, miss, risk)
    assert at_most(r - 1, n, miss) <= risk < at_most(r, n, miss)
    assert rank_at(2, Fraction(9, 10), risk) == 1  # an exact tie
    u = miss_at(7, n, risk)
    assert at_most(7, n, u) <= risk < at_most(7, n, u * (1 - Fraction(1, 10**13)))
    ranks = band_ranks(n, risk, False)
    assert (
        all(at_most(r - 1, n, u) <= risk / 63 < at_most(r + 1, n, u) for u, r in ranks) and len(ranks) == 63
    )
    assert all(r <= rank_at(n, u, risk / 255 / 2) for u, r in band_ranks(n, risk, True)[:200])


def test_a_mean_is_below_that_under_any_masses_within_the_ends():
    rng = np.random.default_rng(1)
    f, masses = rng.normal(size=(3, 4, 500)), rng.dirichlet(np.ones(4), 500).T
    ends = Range(masses * rng.random((4, 500)), masses + rng.random((4, 500)) / 5)
    point = np.vstack([np.ones(500), rng.choice([-1.0, 1.0], (2, 500))])
    assert ((mean_of(f, ends) * point).sum(0) <= ((f * point[:, None]).sum(0) * masses).sum(0)).all()
    assert mean_of(f, Range.of(masses)) == pytest.approx((f * masses).sum(axis=1), abs=1e-9)
    assert (mean_of(f, Range.of(masses / 2))[0] == -np.inf).all()


def test_what_follows_from_facts():
    tails = [(Fraction(x), Fraction(miss)) for x, miss in [(-10, 0), (-2, "1/10"), (-3, "1/5"), (1, "1/2")]]
    found = Distribution([Facts(tails=tails), Facts(Fraction(-2), (Fraction(0), Fraction(-3, 2)))])
    assert found.quantile(Fraction(3, 10)) == found.reaching(Fraction(-3)) == tails[1]
    assert [found.worst_mean(Fraction(x)) for x in (1, "1/5")] == [Fraction(-13, 10), -6]
    assert found.lacks(Facts(Fraction(-2), (Fraction(0), Fraction(-2)), tails)) is None
    assert found.lacks(Facts(shortfall=(Fraction(1), Fraction(-2)))) == "its shortfall"
    assert found.lacks(Facts(tails=[(Fraction(-2), Fraction(1, 11))])) == "its tail 0"


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (walk(named("normal", mean=0)), "wrong constants"),
        (walk(named("normal", mean=0, sd=1, scale=1)), "wrong constants"),
        (walk(named("normal", mean=0, sd=(2, 1))), "`sd` is out"),
        (walk(named("normal", mean="x", sd=1)), "made of constants"),
        (walk(named("normal", mean=0, sd=1), (1, 1)), "with a width"),
        (walk(named("uniform"), (0, E)), "with ends"),
        (walk(named("triangular", mode=4)), "`mode` is out"),
        (walk(named("poisson", mean=1)), "whole or not"),
        (walk(named("binomial", n=2.5, p=0.5), whole=True), "`n` is out"),
        (walk(named("cauchy")), "must be one of"),
        (walk(finite(1)), "`values` go with"),
        (walk(finite(1), values=(0, 1)), "for each value"),
        (walk(finite(0.5, 0.5), values=(0, 4)), "hold its values"),
        (walk(finite(0.5, 0.4), values=(0, 1)), "cannot sum"),
        (walk(finite((0.6, 0.7), 0.5), values=(0, 1)), "cannot sum"),
        (walk(finite("w", "1 - w"), values=(0, 1)), "reads what it cannot"),
        (walk(banded([])), "needs percentiles"),
        (walk(banded([("50", 0), ("50", 1)])), "must rise"),
        (walk(banded([("10", (1, 2)), ("20", (-3, 3)), ("30", 0)])), "no law fits"),
        (walk(banded([], "steps")), "needs a log"),
    ],
)
def test_a_law_that_breaks_a_rule_is_unreadable(tmp_path, file, cause):
    with pytest.raises(Unreadable, match=cause):
        audit(file.write(tmp_path))


def test_every_run_takes_any_possible_value(tmp_path):
    def proves(file, bound):
        file.claims.clear()
        return audit(file.claim(bound).write(tmp_path))["valid"]

    assert not proves(walk(named("normal", mean=0, sd=1), (-E, 1)), str(-E))
    assert proves(walk(named("normal", mean=0, sd=1), (-1, E)), "-1")
    for low, worst in (0, -1), ((0, 0.5), -2):
        file = walk(finite(low, (0.4, 1), (0.5, 1)), values=(-2, -1, 1))
        assert proves(file, str(worst)) and not proves(file, f"{worst * 100 + 1}/100")
    assert proves(walk(finite((0, 1), 0.5, 0.5), values=(-2, -1, 1)), "-1")
