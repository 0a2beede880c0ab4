"""Draws follow docs/certificate-laws.md, and order statistics and facts follow their definitions."""

import hashlib
from fractions import Fraction
from math import comb

import numpy as np
import pytest
from cases.random_mdps import problem_of
from cases.random_problems import examples, randoms
from hypothesis import given
from oracles.named_laws import TrueLaw

from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.laws.facts import Distribution, Facts, Shortfall, Tail
from verified_bounds.proof.laws.hints import Setting
from verified_bounds.proof.laws.order_statistics import Statement
from verified_bounds.proof.laws.sampled_runs import Enclosing

SEED, HORIZON = 2**100 + 7, 3
NORMAL = {"law": "normal", "mean": 0, "sd": 1}
ENCLOSING = Enclosing(SEED, dict.fromkeys("xw", np.linspace(-2, 2, 81)))


@pytest.fixture(scope="module")
def sampler():
    table = {"horizon": HORIZON, "reward": "x", "start": {"x": NORMAL}, "next": {"x": "w + c + d"}}
    coin = {"values": [0, 1, 2], "probabilities": [["1/4", "1/2"], "1/4", ["1/4", "1/2"]]}
    table["disturbance"] = {"w": NORMAL, "c": coin, "d": [3, 4]}
    return Setting(Knowledge(problem_of(table)), 1).sampler


def levels(name, count):
    counter = int.from_bytes(hashlib.sha256(name.encode()).digest()[:16], "little") << 128
    words = np.random.Philox(key=SEED, counter=counter).random_raw(count).tolist()
    return np.array([(word >> 12) / 2**52 for word in words])


def test_each_draw_holds_the_quantile_at_its_level(sampler):
    (starts, noise), truth = sampler.draw(ENCLOSING, range(100)), TrueLaw(NORMAL)
    normal, index, picked = noise.reshape(100 * HORIZON, 3, 2).transpose(1, 0, 2)
    for name, ends in (("x", starts[:, 0]), ("w", normal)):
        for (low, high), level in zip(ends, levels(name, len(ends)), strict=True):
            assert truth.cdf(low) <= level <= truth.cdf(high) < truth.cdf(low) + 0.03
    level = levels("#index of c", len(index))[:, np.newaxis]
    assert (index[:, 0] == (level > [0.5, 0.75]).sum(axis=1)).all()
    assert (index[:, 1] == (level > [0.25, 0.5]).sum(axis=1)).all()
    assert (picked == [3, 4]).all()


@pytest.mark.parametrize("first", [1, 6, 8])
def test_a_run_is_the_same_in_any_batch(sampler, first):
    for whole, part in zip(*(sampler.draw(ENCLOSING, range(k, 20)) for k in (0, first)), strict=True):
        assert (whole[first:] == part).all()


def binomial_tail(misses, trials, level):
    return sum(comb(trials, k) * level**k * (1 - level) ** (trials - k) for k in range(misses + 1))


@pytest.mark.parametrize(("outside", "sizes"), [(0, 1), (2, 1), (0, 64)])
def test_order_statistics_keep_to_their_risk(outside, sizes):
    values, risk, trials = np.arange(60.0)[::-1], Fraction(1, 10), 56
    [(bound, miss)] = Statement(Fraction(0), risk, miss=Fraction(1, 3)).tails(values, trials, outside, sizes)
    below = int(bound) + outside
    assert binomial_tail(below, trials, miss) <= risk / sizes < binomial_tail(below + 1, trials, miss)
    for threshold, below in ((Fraction(7), 7), (7 + Fraction(1, 10**30), 8)):
        [(_, miss)] = Statement(Fraction(0), risk, threshold=threshold).tails(values, trials, outside, sizes)
        chances = [binomial_tail(below + outside, trials, miss - less) for less in (0, Fraction(1, 10**11))]
        assert chances[0] <= risk / sizes < chances[1]
    band = Statement(risk).tails(values, trials, outside, sizes)
    assert 0 < sum(binomial_tail(int(bound) + outside, trials, miss) for bound, miss in band) <= risk / sizes


@examples(60)
@given(randoms())
def test_a_distribution_keeps_the_tails_that_no_other_beats(rng):
    lists = [
        [Tail(rng.randint(0, 6), Fraction(rng.randint(0, 6), 6)) for _ in range(rng.randint(0, 6))]
        for _ in range(3)
    ]
    every = {tail for own in lists for tail in own if tail.miss < 1}
    best = [a for a in every if not any(b.bound >= a.bound and b.miss <= a.miss for b in every - {a})]
    assert Distribution(Facts(tails=own) for own in lists).tails == sorted(best)


def test_the_mean_of_the_worst_runs_needs_a_floor_or_a_shortfall():
    tails, half = [Tail(2, Fraction(1, 4)), Tail(6, Fraction(3, 4))], Fraction(1, 2)
    assert Distribution([Facts(9, tails=tails)]).mean_of_worst(half) is None
    floored = Distribution([Facts(tails=[Tail(-4, 0), *tails])])
    assert (floored.mean_of_worst(half), floored.mean_of_worst(1)) == (-1, Fraction(3, 2))
    assert Distribution([Facts(shortfall=Shortfall(Fraction(3), -1))]).mean_of_worst(half) == 1
