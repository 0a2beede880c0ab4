"""Finite linear MDPs: exact dynamic programming, and a simulator of logs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.errors import InputError
from verified_bounds.planning.features import ROUNDING_SLACK, features_at, numbers

# From a step and n states to the n indices of the actions taken.
Policy = Callable[[int, NDArray[Any]], ArrayLike]


class Episodes(NamedTuple):
    """A log, oldest episode first. Each array starts with the axes (episode, step)."""

    states: ArrayLike  # before each step
    actions: ArrayLike  # indices
    rewards: ArrayLike


class LinearMDP:
    """At step h, action a in state s earns φ(s,a)·θ_h and moves to s′ with probability φ(s,a)·μ_h(s′).

    `table` holds φ, with shape (states, actions, d); `theta` has shape (horizon, d), and `mu`
    (horizon, d, states). States and actions are numbered from 0, and runs start in state 0.
    """

    def __init__(self, table: ArrayLike, theta: ArrayLike, mu: ArrayLike) -> None:
        table = numbers(table, "the features")
        self.theta, self.mu = numbers(theta, "theta"), numbers(mu, "mu")
        if table.ndim != 3 or self.theta.ndim != 2 or 0 in table.shape + self.theta.shape:
            raise InputError(
                f"the features have shape {table.shape} and theta {self.theta.shape}. "
                "Give non-empty arrays of shapes (states, actions, d) and (horizon, d)."
            )
        self.states, self.actions, d = table.shape
        self.horizon = len(self.theta)
        if self.theta.shape[1] != d or self.mu.shape != (self.horizon, d, self.states):
            raise InputError(
                f"theta has shape {self.theta.shape} and mu {self.mu.shape}. For these features, "
                f"give {(self.horizon, d)} and {(self.horizon, d, self.states)}."
            )
        self.table = features_at(table.__getitem__, np.arange(self.states))
        self.rewards = np.einsum("sad,hd->hsa", self.table, self.theta)
        self.transitions = np.einsum("sad,hdt->hsat", self.table, self.mu)
        self._check_laws()
        self._cumulative = np.cumsum(self.transitions, axis=-1)[..., :-1]

    def _check_laws(self) -> None:
        faults = {
            "the reward φ·θ is outside [0, 1]": ~(abs(self.rewards - 0.5) <= 0.5 + ROUNDING_SLACK),
            "a probability φ·μ is negative": ~(self.transitions.min(axis=-1) >= -ROUNDING_SLACK),
            "the probabilities φ·μ do not sum to 1": abs(self.transitions.sum(axis=-1) - 1) > ROUNDING_SLACK,
        }
        for fault, where in faults.items():
            if where.any():
                step, state, action = np.argwhere(where)[0]
                raise InputError(f"at step {step}, state {state} and action {action}, {fault}. Correct it.")

    @classmethod
    def random(cls, states: int, actions: int, d: int, horizon: int, seed: int = 0) -> "LinearMDP":
        """Each state and action mixes d hidden causes, each with its own reward and law of next states."""
        rng = np.random.default_rng(seed)
        return cls(
            rng.dirichlet(np.full(d, 0.3), (states, actions)),
            rng.uniform(size=(horizon, d)),
            rng.dirichlet(np.full(states, 0.3), (horizon, d)),
        )

    def features(self, states: NDArray[Any]) -> Floats:
        """The feature map."""
        return self.table[states]

    def bellman(self, step: int, values: Floats) -> Floats:
        """The reward plus the mean next value, for each state and action."""
        return self.rewards[step] + self.transitions[step] @ values

    def values(self, policy: Policy | None = None) -> Floats:
        """The mean return from each state, under `policy` or else the best policy."""
        states, values = np.arange(self.states), np.zeros(self.states)
        for step in reversed(range(self.horizon)):
            q = self.bellman(step, values)
            values = q.max(axis=1) if policy is None else q[states, np.asarray(policy(step, states))]
        return values

    def move(self, step: int, states: Ints, actions: Ints, rng: np.random.Generator) -> Ints:
        """Draw the next state of each state and action."""
        return (self._cumulative[step, states, actions] <= rng.random((len(states), 1))).sum(axis=1)

    def simulate(self, episodes: int, policy: Policy | None = None, seed: int = 0) -> Episodes:
        """A log of `policy`, or else of uniformly random actions."""
        rng = np.random.default_rng(seed)
        states = np.zeros((episodes, self.horizon + 1), dtype=np.int64)
        actions = rng.integers(self.actions, size=(episodes, self.horizon))
        for step in range(self.horizon):
            if policy is not None:
                actions[:, step] = policy(step, states[:, step])
            states[:, step + 1] = self.move(step, states[:, step], actions[:, step], rng)
        states = states[:, :-1]
        return Episodes(states, actions, self.rewards[np.arange(self.horizon), states, actions])


def linearity_error(table: Floats, q: Floats) -> float:
    """The largest error of the least-squares fit of `q` (states, actions) by features (states, actions, d).

    In a linear MDP it is zero, up to rounding, for the Bellman update of every value function.
    """
    design, targets = table.reshape(-1, table.shape[-1]), q.ravel()
    return float(abs(design @ np.linalg.lstsq(design, targets)[0] - targets).max())
