from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import WALK, noise, problem_of, steps

from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.statistics import dependence

ROWS = 1000


@pytest.fixture
def random():
    return np.random.default_rng(3)


def refusal(log, keys=""):
    try:
        Knowledge(problem_of(WALK + noise(keys), log))
    except InputError as error:
        return str(error)
    return None


def carried_over(random, share):
    noises = random.normal(size=ROWS)
    for row in range(1, ROWS):
        noises[row] += share * noises[row - 1]
    return noises


@pytest.mark.parametrize("share", [0.5, -0.5, 0.9])
def test_autocorrelation_is_refused(random, share):
    assert "step before" in refusal(steps(random.uniform(size=ROWS), carried_over(random, share)))


def test_a_change_over_time_is_refused(random):
    noises = random.normal(size=ROWS) + (np.arange(ROWS) > 500)
    assert "change over the log" in refusal(steps(random.uniform(size=ROWS), noises))


def test_a_mean_that_depends_on_the_state_is_refused(random):
    states = random.uniform(-1, 1, ROWS)
    assert "depend on `x`" in refusal(steps(states, states + random.normal(size=ROWS)))


def test_a_rare_wild_region_is_refused_until_it_has_its_own_regime(random):
    states = random.uniform(size=ROWS)
    log = steps(states, random.normal(size=ROWS) * np.where(states > 0.97, 1, 0.05))
    assert "depend on `x`" in refusal(log)
    assert refusal(log, 'when = "x <= 0.97"') is None


def test_noise_that_depends_on_a_rare_action_is_refused(random):
    actions = (random.uniform(size=ROWS) < 0.9) * 1.0
    log = steps(np.zeros(ROWS), random.normal(size=ROWS) + 2 * actions) | {"u": actions}
    with pytest.raises(InputError, match="depend on `u`"):
        Knowledge(problem_of(WALK + "policy.u = 0\n" + noise(), log))


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("values", [[0.1], [-0.1, 0.3], [0.1] * 99 + [0.7]])
def test_rounding_that_splits_ties_is_not_dependence(random, kind, values):
    states = np.sort(random.uniform(-30, 30, 20_000)).astype(kind)
    assert refusal({"x": states, "next_x": states + random.choice(values, 20_000).astype(kind)}) is None


@pytest.mark.parametrize("tied", [False, True])
def test_false_alarms_keep_to_their_rate_along_a_random_walk(random, tied):
    """At a rate high enough to measure. Each state is the sum of the noise before it."""
    alarms = 0
    for _ in range(200):
        noises = random.choice([-1.0, 0.0, 1.0], 256) if tied else random.standard_t(2, 256)
        known = {"x": dependence._bins(np.cumsum(noises) - noises)}
        alarms += dependence._forecasts(noises, noises, known, ("", "", ""), Fraction(1, 10)) is not None
    assert alarms <= 20


def test_autocorrelation_is_refused_under_a_lipschitz_mean(random):
    keys, states = "lipschitz.x = 0.1\ncell.x = 1", random.uniform(size=ROWS)
    assert "stay close" in refusal(steps(states, carried_over(random, 0.9)), keys)
    assert refusal(steps(np.sort(states), np.sort(states) / 10), keys) is None
