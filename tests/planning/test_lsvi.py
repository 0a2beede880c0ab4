import gymnasium
import numpy as np
import pytest
from cases.combination_lock import combination_lock, regret
from gymnasium import spaces
from oracles.lsvi_reference import direct_lsvi

from verified_bounds.errors import InputError
from verified_bounds.planning.linear_env import LinearEnv
from verified_bounds.planning.linear_mdp import LinearMDP
from verified_bounds.planning.lsvi import LSVIUCB, action_grid, theoretical_bonus

MDP = LinearMDP.random(states=20, actions=3, d=5, horizon=4)


def learner_on(mdp, **options):
    return LSVIUCB(LinearEnv(mdp), **{"features": mdp.features, "horizon": mdp.horizon, **options})


def by_action(count):
    return lambda states: np.tile(np.eye(count), (len(states), 1, 1))


@pytest.mark.parametrize("bonus", [0.5, 3])
def test_rank_one_updates_match_solving_afresh(bonus):
    returns, weights = direct_lsvi(LinearEnv(MDP), MDP.features, 4, 200, bonus)
    learner = learner_on(MDP, bonus=bonus)
    assert np.concatenate([learner.learn(50), learner.learn(150)]) == pytest.approx(returns)
    assert learner.policy().weights == pytest.approx(weights, abs=1e-9)


def test_a_horizon_of_one_is_linucb():
    bandit = LinearMDP.random(states=1, actions=6, d=3, horizon=1)
    arms, gram, paid, expected = bandit.table[0], np.eye(3), np.zeros(3), []
    for _ in range(100):
        widths = np.sqrt(np.diag(arms @ np.linalg.solve(gram, arms.T)))
        arm = arms[np.argmax(np.minimum(arms @ np.linalg.solve(gram, paid) + widths, 1))]
        expected.append(arm @ bandit.theta[0])
        gram, paid = gram + np.outer(arm, arm), paid + expected[-1] * arm
    assert len(set(expected)) > 1
    assert learner_on(bandit).learn(100) == pytest.approx(expected)


def test_the_frozen_policy_is_the_one_played_next():
    learner = learner_on(LinearMDP.random(1, 5, 4, 3))
    for _ in range(60):
        policy = learner.policy()
        earned = learner.learn(1)[0]
        assert earned == pytest.approx(learner.env.mdp.values(policy)[0])


def test_only_optimism_opens_the_lock():
    lock = combination_lock(horizon=4, keys=3, seed=1)
    optimistic = regret(lock, 1000, seed=0)
    assert optimistic[-1] < 2 * optimistic[249]  # no faster than the square root
    for epsilon in (0, 0.1):
        assert regret(lock, 1000, seed=0, bonus=0, epsilon=epsilon)[-1] > 4 * optimistic[-1]


def test_the_theoretical_bonus_is_optimistic():
    assert theoretical_bonus(3, 3, 1000, confidence=0.95) == pytest.approx(107.3, abs=0.05)
    learner = learner_on(MDP, bonus=theoretical_bonus(5, 4, 100))
    learner.learn(100)
    assert (learner.policy().decide(0, np.arange(20))[0].max(axis=1) >= MDP.values()).all()


class Exit(gymnasium.Env):
    """Action 1 stays and costs 1. Action 2 costs 2 and ends the episode."""

    action_space = spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, -action, action == 2, False, {}


def test_nothing_is_paid_after_termination():
    learner = LSVIUCB(Exit(), by_action(2), horizon=6, reward_range=(-2, 0), bonus=0, epsilon=1)
    learner.learn(1000)
    assert learner.policy()(0, [0]) == [1]
    with pytest.raises(InputError, match="ended early"):
        LSVIUCB(Exit(), by_action(2), horizon=6, reward_range=(-2, -1), epsilon=1).learn(50)


def test_it_learns_a_stock_environment():
    def one_hot(states):
        return np.eye(64).reshape(16, 4, 64)[states]

    env = gymnasium.make("FrozenLake-v1", desc=["SFF", "FHF", "FFG"], is_slippery=False)
    assert LSVIUCB(env, one_hot, horizon=4, bonus=0.5).learn(400)[-50:].mean() > 0.9


def test_continuous_actions_get_a_grid():
    learner = LSVIUCB(gymnasium.make("Pendulum-v1"), by_action(5), horizon=5, reward_range=(-17, 0))
    assert learner.actions.tolist() == [[-2], [-1], [0], [1], [2]]
    assert (learner.learn(3) < 0).all()


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (spaces.Discrete(3, start=-1), 3),
        (spaces.MultiDiscrete([2, 3], start=[1, -1]), 6),
        (spaces.MultiBinary(3), 8),
        (spaces.Box(-0.3, 0.7, (2, 1)), 25),
        (spaces.Box(0, 1, (1,), np.int64), 2),
    ],
)
def test_a_grid_lies_in_its_space(space, count):
    grid = action_grid(space)
    assert len(np.unique(grid, axis=0)) == len(grid) == count
    assert all(action in space for action in grid)


@pytest.mark.parametrize("space", [spaces.Box(0, np.inf), spaces.Box(0, 1, (30,)), spaces.Text(3)])
def test_a_space_without_a_usable_grid_is_refused(space):
    with pytest.raises(InputError, match="actions="):
        action_grid(space)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"actions": []}, "no actions"),
        ({"horizon": 0}, "horizon"),
        ({"bonus": -1}, "bonus"),
        ({"epsilon": 2}, "epsilon"),
        ({"reward_range": (1, 0)}, "reward_range"),
        ({"reward_range": (2, 3)}, "step 0 paid"),
        ({"features": lambda states: np.zeros((3, 5))}, "shape"),
        ({"features": by_action(2)}, r"\(actions, d\) is \(3, 2\)"),
        ({"features": lambda states: [[[1], [0, 1]]]}, "rectangular"),
        ({"features": lambda states: np.ones((len(states), 3, 4))}, "norm 2"),
        ({"features": lambda states: np.full((len(states), 3, 4), np.nan)}, "finite"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        learner_on(MDP, **options).learn(2)
