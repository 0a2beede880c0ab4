"""Each named family's distribution function, parts and staircase hold mpmath's, and are narrow."""

import itertools
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from cases.law_cases import DENSITIES
from cases.random_mdps import problem_of
from oracles.named_laws import DOUBT, TrueLaw, mp, real

import verified_bounds as vb
from verified_bounds.knowledge.knowledge import Knowledge

INF, HAIR = float("inf"), Fraction(1, 10**30)
WHOLE = [
    {"law": "poisson", "mean": "2.5"},
    {"law": "poisson", "mean": "1e-9"},
    {"law": "poisson", "mean": 3, "range": ["0.5", "3.5"]},
    {"law": "poisson", "mean": 3, "range": [str(1 + HAIR), str(4 - HAIR)]},
    {"law": "binomial", "n": 5, "p": "0.3"},
    {"law": "binomial", "n": 3, "p": 1},
    {"law": "binomial", "n": 3, "p": 0},
    {"law": "binomial", "n": 40, "p": "0.2", "range": [2, 2]},
]
EXTREME = [  # with a place and a width at which they are seen
    ({"law": "normal", "mean": "1e90", "sd": "1e80"}, 1e90, 1e80),
    ({"law": "normal", "mean": 0, "sd": "1e-100"}, 0, 1e-100),
    ({"law": "normal", "mean": 0, "sd": 1, "range": [-INF, -30]}, -30, 0.02),
    ({"law": "lognormal", "mu": -200, "sigma": 5}, 0, 1e-87),
    ({"law": "gamma", "shape": 10000}, 10000, 100),
    ({"law": "gamma", "shape": "1e-12"}, 0, 1),
    ({"law": "beta", "a": 300, "b": 500}, 0.375, 0.02),
    ({"law": "beta", "a": "1e-9", "b": "1e-9"}, 0.5, 0.2),
    ({"law": "weibull", "shape": 10000}, 1, 1e-4),
    ({"law": "weibull", "shape": "0.05"}, 0, 1),
    ({"law": "student_t", "df": "1e-6"}, 0, 1e6),
    ({"law": "student_t", "df": 10000}, 0, 1),
    ({"law": "poisson", "mean": 2000}, 2000, 40),
    ({"law": "binomial", "n": 100000, "p": "1e-4"}, 10, 3),
]
IMPRECISE = [
    {"law": "normal", "mean": [-1, 1], "sd": ["1/2", 2]},
    {"law": "normal", "mean": [0, "0.5"], "sd": [1, 2], "range": [-1, 2]},
    {"law": "normal", "mean": [0, 0], "sd": ["1/2", 2], "range": [-INF, 1]},
    {"law": "triangular", "range": [-1, 2], "mode": [-1, 2]},
    {"law": "lognormal", "mu": [-1, 0], "sigma": ["0.3", 1], "shift": [-1, 0]},
    {"law": "exponential", "mean": [1, 2], "range": ["0.5", 3]},
    {"law": "gamma", "shape": ["0.5", 3], "scale": ["0.5", 1]},
    {"law": "beta", "a": ["0.5", 2], "b": [1, 3], "scale": [1, 3], "shift": [-1, 0]},
    {"law": "weibull", "shape": ["0.5", 4], "scale": [1, 2]},
    {"law": "student_t", "df": ["0.5", 8], "shift": ["-0.2", "0.2"], "range": [-3, INF]},
    {"law": "poisson", "mean": [1, 2], "range": [1, 4]},
    {"law": "binomial", "n": [2, 6], "p": [0, "0.6"]},
]
EDGES = np.array([-3, -1, -0.7, -0.25, 0, 0.1, 0.125, 0.5, 0.875, 1, 1.7, 2, 3])
CASES = [(table, 0, 1) for table in DENSITIES + WHOLE] + EXTREME


def law_of(table):
    problem = {"horizon": 1, "reward": "w", "start": {"x": 0}, "next": {"x": 0}, "disturbance": {"w": table}}
    return Knowledge(problem_of(problem)).chances.stated["w"]


def holds(ends, value):
    return mp.mpf(ends[0]) - DOUBT <= value <= mp.mpf(ends[1]) + DOUBT


def assert_staircase_fits(band, truth):
    """A floor a at u needs P(X < a) ≤ u, and a ceiling b at u needs P(X ≤ b) ≥ u."""
    for level, floor in zip(band.floor_levels, band.floors, strict=True):
        assert truth.cdf(floor - truth.is_whole) <= mp.mpf(level) + DOUBT
    for level, ceiling in zip(band.ceiling_levels, band.ceilings, strict=True):
        assert truth.cdf(ceiling) >= mp.mpf(level) - DOUBT


@pytest.mark.parametrize(("table", "place", "width"), CASES, ids=str)
def test_levels_and_staircase(table, place, width):
    law, truth, edges = law_of(table), TrueLaw(table), place + width * EDGES
    levels = law.levels_at(edges)
    assert all(holds(ends, truth.cdf(edge)) for edge, ends in zip(edges, levels, strict=True))
    assert np.ptp(levels, axis=1).max() < 1e-14
    assert_staircase_fits(law.staircase(edges), truth)


@pytest.mark.parametrize(("table", "place", "width"), CASES, ids=str)
def test_parts(table, place, width):
    law, truth = law_of(table), TrueLaw(table)
    factor = Fraction(1) if law.is_whole else Random(str(table)).choice([Fraction(1), Fraction(-7, 10)])
    edges = np.array([-INF, *np.sort(float(factor) * (place + width * EDGES)), INF])
    parts = law.parts(edges, factor)
    for (left, right), masses, moments, bend in zip(
        itertools.pairwise(map(mp.mpf, edges)), *parts, strict=True
    ):
        mass, moment = truth.part(left, right, real(factor))
        assert holds(masses, mass) and masses[1] - masses[0] < 1e-14
        if moment is not None:
            assert holds(moments, (2 * moment - (left + right) * mass) / (right - left))
            assert moments[1] - moments[0] < 1e-14
            for share in map(mp.mpf, (0.03, 0.5, 0.9)):
                below = truth.cdf((left + share * (right - left)) / real(factor)) - truth.cdf(
                    left / real(factor)
                )
                assert abs(abs(below) - share * mass) <= mp.mpf(bend) + DOUBT


@pytest.mark.parametrize("table", IMPRECISE, ids=str)
def test_imprecise_constants_cover_corners_and_what_lies_between(table):
    law, vague = law_of(table), {key: ends for key, ends in table.items() if key not in ("law", "range")}
    options = [
        [low, (low + high) / 2, high] for low, high in (map(Fraction, ends) for ends in vague.values())
    ]
    every = list(itertools.product(*options))
    truths = [TrueLaw(table | dict(zip(vague, own, strict=True))) for own in every[:: 1 + len(every) // 20]]
    for truth in truths:
        assert all(holds(ends, truth.cdf(e)) for e, ends in zip(EDGES, law.levels_at(EDGES), strict=True))
        assert_staircase_fits(law.staircase(EDGES), truth)
    if "range" not in table and len(truths) == len(every):
        levels = np.array([[float(truth.cdf(edge)) for edge in EDGES] for truth in truths])
        assert np.allclose(law.levels_at(EDGES).T, [levels.min(axis=0), levels.max(axis=0)], atol=1e-13)


def test_a_range_without_mass_is_refused():
    with pytest.raises(vb.InputError, match="next to no mass"):
        law_of({"law": "normal", "mean": 0, "sd": 1, "range": [50, 60]})
