"""Ranks against exact binomial sums."""

import itertools
from fractions import Fraction
from math import comb

import numpy as np
import pytest

from verified_bounds.knowledge.laws.replay import Replay
from verified_bounds.knowledge.statistics.ranks import (
    band_levels,
    band_ranks,
    is_supported,
    rank_for,
)


def tail(misses, trials, level):
    hit, whole = level.as_integer_ratio()
    terms = (comb(trials, k) * hit**k * (whole - hit) ** (trials - k) for k in range(misses + 1))
    return Fraction(sum(terms), whole**trials)


@pytest.mark.parametrize("trials", [0, 1, 9, 60, 257])
@pytest.mark.parametrize("risk", [Fraction(1, 20), Fraction(1, 10**9), Fraction(1, 10**400)])
def test_a_bands_ranks_share_the_risk_and_waste_little(trials, risk):
    levels = band_levels(trials).tolist()
    assert levels == sorted(1 - level for level in levels)
    for level, rank in zip(levels, band_ranks(trials, risk).tolist(), strict=True):
        assert tail(rank - 1, trials, level) <= risk / len(levels)
        assert tail(min(rank + 1, trials), trials, level) > risk / len(levels)


def test_adaptive_ranks_hold_for_all_counts_at_once():
    """The exact chance that the count of events ever falls short of its rank."""
    risk, levels = Fraction(9, 10), band_levels(0, adaptive=True)
    ranks = [band_ranks(trials, risk, True) for trials in range(1, 61)]
    for j in (90, 127, 200):
        level, running = Fraction(levels[j]), [Fraction(1)]
        for own in ranks:
            running = [a * (1 - level) + b * level for a, b in zip([*running, 0], [0, *running], strict=True)]
            running[: own[j]] = [0] * own[j]
        assert 0 < 1 - sum(running) <= risk / len(levels)


@pytest.mark.parametrize(
    ("trials", "level", "risk"),
    list(
        itertools.product([1, 44, 300], [Fraction(1, 10), Fraction(2, 3)], [Fraction(1, 100), Fraction(1, 3)])
    ),
)
def test_one_rank_is_the_greatest_that_holds(trials, level, risk):
    rank = rank_for(trials, level, risk)
    assert tail(rank - 1, trials, level) <= risk < tail(rank, trials, level)


def test_many_trials_lose_at_most_one_rank():
    trials, level, risk = 4096, Fraction(1, 32), Fraction(1, 1000)
    rank = rank_for(trials, level, risk)
    assert tail(rank - 1, trials, level) <= risk < tail(rank + 1, trials, level)
    for misses in np.arange(60, 140, 16).tolist():
        assert not is_supported(misses, trials, level, tail(misses, trials, level) * Fraction(999, 1000))


@pytest.mark.parametrize("misses", [0, 3])
def test_the_trials_needed_are_the_fewest(misses):
    level, risk = Fraction(1, 10), Fraction(1, 100)
    needed = Replay((), (), 0, 0, misses, "episode", risk, None).trials_needed(level, risk)
    assert tail(misses, needed, level) <= risk < tail(misses, needed - 1, level)
