"""The benchmark problems against what is known of them."""

import tomllib
from fractions import Fraction
from math import comb

import pytest
from drivers.certified import certified

import verified_bounds as vb

QUICK = ["pendulum_gusts", "halfway", "puddle", "convex_cost", "quadrotor", "pendulum_sac", "folsom"]


@pytest.fixture(scope="module")
def known(shared):
    return tomllib.loads((shared / "problems" / "known.toml").read_text())


@pytest.mark.parametrize("name", QUICK)
def test_known_returns_lie_within_the_bounds(shared, known, name):
    result = certified(vb.load(shared / "problems" / f"{name}.toml"), gap=0.05, time_limit=20)
    # The known returns were found in plain floats.
    slack = 1e-4 if result.problem.network_files else 1e-6
    assert result.lower <= known[name]["worst"] + slack
    assert result.upper >= known[name]["best"] - slack


def test_inventory_equals_dynamic_programming(shared, known):
    result = certified(vb.load(shared / "problems" / "inventory.toml"), gap=1e-9)
    assert result.lower == pytest.approx(known["inventory"]["worst"], abs=1e-6)
    assert result.upper == pytest.approx(known["inventory"]["best"], abs=1e-6)
    assert result.lower <= result.worst["return"] and result.best["return"] <= result.upper


def test_drift_by_excursions(shared):
    result = certified(vb.load(shared / "problems" / "drift.toml"), side="lower", gap=0.001, excursions=10)
    assert [row["excursions"] for row in result.curve] == list(range(11))
    probability = 0
    for used, row in enumerate(result.curve):
        # The worst run strays 2 further at each of its first steps, and pays for that at every later one.
        worst = -55 - 2 * sum(range(10, 10 - used, -1))
        probability += comb(10, used) * Fraction(1, 20) ** used * Fraction(19, 20) ** (10 - used)
        assert 1.002 * worst <= row["lower"] <= worst
        assert probability - 1e-9 <= row["probability"] <= probability


def test_the_mean_of_drift(shared):
    result = certified(vb.load(shared / "problems" / "drift.toml"), side="lower", gap=0.001)
    worst_mean = -55 * (Fraction("0.95") + 3 * Fraction("0.05"))
    assert -61.2 <= result.expected_lower <= worst_mean
    assert -167 <= result.sure_lower <= -165
