"""A linear MDP that needs exploration, and a learner's exact regret on it."""

import numpy as np

from verified_bounds.planning.linear_env import LinearEnv
from verified_bounds.planning.linear_mdp import LinearMDP
from verified_bounds.planning.lsvi import LSVIUCB


def combination_lock(horizon, keys, seed, states=40):
    """The right key at every step pays 1 at the end. A wrong one pays 0.1 at once and jams the lock.

    The later half of the states are jammed. In each of the others the actions press the keys in another
    order, and slip to a random key one time in fifty. So d is keys + 1, however many states there are.
    """
    rng, live = np.random.default_rng(seed), states // 2
    table = np.zeros((states, keys, keys + 1))
    for state in range(live):
        table[state, :, :keys] = 0.98 * rng.permutation(np.eye(keys)) + 0.02 * rng.dirichlet(
            np.ones(keys), keys
        )
    table[live:, :, keys] = 1
    theta, mu = np.zeros((horizon, keys + 1)), np.zeros((horizon, keys + 1, states))
    for step, key in enumerate(rng.integers(keys, size=horizon)):
        theta[step, :keys] = 0.1
        theta[step, key] = step == horizon - 1
        mu[step, :, live:] = rng.dirichlet(np.ones(states - live), keys + 1)
        mu[step, key] = np.pad(rng.dirichlet(np.ones(live)), (0, states - live))
    return LinearMDP(table, theta, mu)


def regret(mdp, episodes, seed, **options):
    """The mean return lost so far, after each episode, by dynamic programming on the policy played."""
    learner = LSVIUCB(LinearEnv(mdp), mdp.features, mdp.horizon, seed=seed, **options)
    best, states, lost = mdp.values()[0], np.arange(mdp.states), np.empty(episodes)
    for episode in range(episodes):
        policy, values = learner.policy(), np.zeros(mdp.states)
        for step in reversed(range(mdp.horizon)):
            q = mdp.bellman(step, values)
            values = (1 - learner.epsilon) * q[states, policy(step, states)] + learner.epsilon * q.mean(
                axis=1
            )
        lost[episode] = best - values[0]
        learner.learn(1)
    return lost.cumsum()
