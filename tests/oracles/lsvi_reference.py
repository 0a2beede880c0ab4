"""LSVI-UCB as it is usually written down: every episode solves every regression afresh."""

import numpy as np


def direct_lsvi(env, features, horizon, episodes, bonus, seed=0):
    """The return of each episode, and the last weights. Rewards are in [0, 1], and no episode ends early."""
    actions, d = np.shape(features(np.array([env.reset(seed=seed)[0]])))[1:]
    taken, paid = np.empty((horizon, episodes, d)), np.empty((horizon, episodes))
    seen = np.empty((horizon, episodes, actions, d))
    weights, inverses = np.zeros((horizon, d)), np.array([np.eye(d)] * horizon)

    def values(step, phi):
        widths = np.sqrt((phi @ inverses[step] * phi).sum(axis=-1))
        return np.clip(phi @ weights[step] + bonus * widths, 0, horizon - step)

    for n in range(episodes):
        state = env.reset()[0]
        for step in range(horizon):
            seen[step, n] = features(np.array([state]))[0]
            action = values(step, seen[step, n]).argmax()
            taken[step, n] = seen[step, n, action]
            state, paid[step, n], *_ = env.step(action)
        for step in reversed(range(horizon)):
            phi, targets = taken[step, : n + 1], paid[step, : n + 1]
            if step + 1 < horizon:
                targets = targets + values(step + 1, seen[step + 1, : n + 1]).max(axis=1)
            inverses[step] = np.linalg.inv(np.eye(d) + phi.T @ phi)
            weights[step] = inverses[step] @ (phi.T @ targets)
    return paid.sum(axis=0), weights
