"""Slopes in place of forks."""

from drivers.audited import assert_both_accept
from drivers.certified import certified

import verified_bounds as vb


def test_a_relay_is_a_gain_plus_a_disturbance(tmp_path):
    problem = vb.Problem(
        horizon=200,
        start={"x": (-0.1, 0.1), "v": (-0.1, 0.1), "lag": 0, "slow": 0},
        next={
            "x": "x + 0.05*v",
            "v": "v + 0.05*(x + [1, -1][x + v > 0])",
            "lag": "x",
            "slow": "0.9*slow + lag/10",
        },
        terminal="abs(x) > 1",
        reward="1",
    )
    result = certified(problem, side="lower", method="tubes")
    assert result.lower == 200
    result.save(tmp_path / "proof.vbc")
    assert_both_accept(tmp_path / "proof.vbc")


def test_a_continuous_if_is_no_worse_than_the_kink_that_it_spells():
    def lower(dose):
        problem = vb.Problem(
            horizon=60,
            start={"level": (0, 1), "drug": 0, "depot": 0},
            disturbance={"error": (-0.2, 0.2)},
            policy={"dose": dose},
            next={
                "level": "0.9*level + 0.03 - 0.1*drug",
                "drug": "0.8*drug + 0.2*depot",
                "depot": "0.8*depot + 0.2*dose",
            },
            reward="level",
        )
        return certified(problem, side="lower", method="tubes").lower

    kinked = lower("max(level + error - 0.2, 0)")
    assert lower("0 if level + error < 0.2 else level + error - 0.2") > kinked - 0.02 * abs(kinked)


def test_an_infinite_bound_is_a_reason_to_split():
    problem = vb.Problem(
        horizon=60,
        start={"a": (0.2, 4), "b": (0.2, 4), "c": (0.5, 1), "d": (0.5, 1)},
        next={"a": "a - 0.3*sqrt(a) + 0.2", "b": "b + 0.3*(sqrt(a) - sqrt(b))", "c": "c", "d": "d"},
        reward="c*sqrt(b - 0.15) + d",
    )
    result = certified(problem, side="lower", method="tubes")
    assert result.stopped == "gap"
