import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of

from verified_bounds.proof.runs.point_tube import replay

STILL = 'horizon = 1\nnext.x = "x"\n'


def replayed(text, start, noise=()):
    objective = objective_of(problem_of(text))
    return replay(objective, np.array([start]), np.array(noise, float).reshape(objective.horizon, -1))


@pytest.mark.parametrize("condition", ["x > 0.1", "x >= 0.1000000000000000001", "3*x > 0.3", "not x == 0.1"])
def test_a_start_that_may_be_excluded_is_no_run(condition):
    text = STILL + f'reward = "x"\nstart.x = [0.1, 1]\nassume = "{condition}"'
    assert not replayed(text, 0.0).exists
    assert replayed(text, 0.5).exists


@pytest.mark.parametrize("reward", ["x % -2", "x % (x - 2.5)"])
def test_a_negative_divisor_is_no_conflict(reward):
    found = replayed(STILL + f'reward = "{reward}"\nstart.x = [0, 1]', 0.5)
    assert found.exists
    assert -1.5 - 1e-12 < found.low <= -1.5 <= found.high < -1.5 + 1e-12


def test_choices_are_moved_to_what_the_problem_allows():
    text = 'horizon = 2\nreward = "next.x"\ninteger = ["w"]\nstart.x = [0, 1]\ndisturbance.w = [0, 3]\n'
    found = replayed(text + 'next.x = "x + w"', 7.0, [1.8, -4])
    assert found.exists
    assert (found.low, found.high) == (6, 6)


@pytest.mark.parametrize(
    "rest", ['reward = "sqrt(x - 1)"', 'reward = "next.x"\n[[expert]]\nname = "far"\nnext.x = [5, 6]']
)
def test_a_broken_run_does_not_exist(rest):
    assert not replayed(STILL + "start.x = [0, 2]\n" + rest, 0.5).exists
