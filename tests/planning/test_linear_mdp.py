import itertools

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from verified_bounds.errors import InputError
from verified_bounds.planning.linear_env import LinearEnv
from verified_bounds.planning.linear_mdp import LinearMDP, linearity_error

MDP = LinearMDP.random(states=12, actions=3, d=4, horizon=3)


@given(st.integers(0, 100), st.lists(st.floats(-100, 100), min_size=12, max_size=12))
def test_the_bellman_update_of_any_value_function_is_linear(seed, values):
    mdp, values = LinearMDP.random(12, 3, 4, 2, seed), np.array(values)
    for step in range(2):
        q = mdp.bellman(step, values)
        assert linearity_error(mdp.table, q) < 1e-10
        assert q == pytest.approx(mdp.table @ (mdp.theta[step] + mdp.mu[step] @ values), abs=1e-10)


def test_other_dynamics_are_not_linear():
    rng = np.random.default_rng(0)
    q = MDP.rewards[0] + rng.dirichlet(np.ones(12), (12, 3)) @ np.arange(12)
    assert linearity_error(MDP.table, q) > 0.5


def test_the_best_values_are_those_of_the_best_policy():
    mdp = LinearMDP.random(3, 2, 2, 2)
    tables = (np.reshape(table, (2, 3)) for table in itertools.product(range(2), repeat=6))
    values = [mdp.values(lambda step, states, table=table: table[step, states]) for table in tables]
    assert mdp.values() == pytest.approx(np.max(values, axis=0))


def test_simulated_returns_average_to_the_value():
    def policy(step, states):
        return (states + step) % 3

    returns = MDP.simulate(40_000, policy).rewards.sum(axis=1)
    assert abs(returns.mean() - MDP.values(policy)[0]) < 4 * returns.std() / 200


def test_the_environment_follows_gymnasiums_rules():
    env = LinearEnv(MDP)
    check_env(env, skip_render_check=True)
    env.reset()
    assert [env.step(0)[3] for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize(
    ("table", "theta", "mu", "cause"),
    [
        (MDP.table[0], MDP.theta, MDP.mu, "shape"),
        (MDP.table[:, :0], MDP.theta, MDP.mu, "non-empty"),
        (MDP.table, MDP.theta, MDP.mu[:2], "shape"),
        (MDP.table * 2, MDP.theta, MDP.mu, "norm"),
        (MDP.table, MDP.theta + 1, MDP.mu, "reward"),
        (MDP.table, MDP.theta, -MDP.mu, "negative"),
        (MDP.table, MDP.theta, MDP.mu / 2, "sum to 1"),
    ],
)
def test_what_is_no_linear_mdp_is_refused(table, theta, mu, cause):
    with pytest.raises(InputError, match=cause):
        LinearMDP(table, theta, mu)
