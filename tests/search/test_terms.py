"""Sums of terms, and the beam that finds their worst runs."""

from fractions import Fraction

import numpy as np
from cases.random_hints import objective_of
from drivers.audited import assert_both_accept
from drivers.certified import certified

import verified_bounds as vb
from verified_bounds.proof.cells.terms import terms_of
from verified_bounds.search.runs.beam import follow_beam
from verified_bounds.search.runs.worst_run import RunFinder


def heaters(count, horizon, **others):
    names = [f"t{i}" for i in range(count)]
    return vb.Problem(
        horizon=horizon,
        start=dict.fromkeys(names, (-0.25, 0.25)),
        disturbance={"loss": (0.25, 0.5)},
        next={t: f"{t} - loss + ({t} < 0)" for t in names},
        reward=f"-({' + '.join(f'{t}**2' for t in names)})",
        **others,
    )


def test_states_that_do_not_interact_are_bounded_as_if_alone(tmp_path):
    alone = vb.certify(heaters(1, 12), side="lower", gap=0.002)
    result = certified(heaters(4, 12), side="lower", method="terms")
    assert result.lower <= 4 * alone.worst["return"]
    assert result.lower > 4 * 1.15 * alone.lower
    result.save(tmp_path / "proof.vbc")
    assert_both_accept(tmp_path / "proof.vbc")


def test_weights_pass_through_sums_and_constant_factors():
    def weights(reward, **others):
        problem = vb.Problem(horizon=2, start={"x": (0, 1)}, next={"x": "x"}, reward=reward, **others)
        return sorted(terms_of(objective_of(problem)).values())

    assert weights("-(x - 3*sin(x))/4 + x*2 - x*x") == [-1, Fraction(3, 4), Fraction(7, 4)]
    assert weights("x + sin(x)", final_reward="x") == []


def test_a_beam_times_the_switches_better_than_sampling():
    objective = objective_of(heaters(1, 60))
    sampled, beamed = RunFinder(objective), RunFinder(objective)
    sampled.sample()
    follow_beam(beamed, 0.05)
    assert np.isfinite(beamed.best.total) and beamed.best.total < 1.1 * sampled.best.total
