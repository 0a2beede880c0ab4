"""LSVI-UCB: least-squares value iteration with an optimistic bonus, on a Gymnasium environment."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.errors import InputError
from verified_bounds.planning.features import (
    FeatureMap,
    check_confidence,
    check_count,
    check_reward_range,
    features_at,
)
from verified_bounds.planning.linear.linear_policy import LinearPolicy
from verified_bounds.planning.linear.lsvi_regression import Regression

MOST_ACTIONS = 100_000


def theoretical_bonus(d: int, horizon: int, episodes: int, confidence: float = 0.99) -> float:
    """A β that keeps every value optimistic in all these episodes of a linear MDP, with this confidence.

    The covering argument needs β ≥ f(β), where f grows like √log β; iterating f finds the least such β.
    """
    for name, count in (("d", d), ("horizon", horizon), ("episodes", episodes)):
        check_count(name, count)
    check_confidence(confidence)
    mesh, longest_weights = d * horizon / episodes, 2 * horizon * math.sqrt(d * episodes)
    fixed = d / 2 * math.log1p(episodes) + math.log(horizon / (1 - confidence))
    fixed += d * math.log1p(4 * longest_weights / mesh)
    bonus = 0.0
    while True:
        covering = d * d * math.log1p(8 * math.sqrt(d) * (bonus / mesh) ** 2)
        noise = math.sqrt(4 * horizon**2 * (fixed + covering) + 8 * (episodes * mesh) ** 2)
        needed = 2 * horizon * math.sqrt(d) + noise
        if bonus >= needed:
            return bonus
        bonus = needed * (1 + 1e-9)


def action_grid(space: Any, points: int = 5) -> NDArray[Any]:
    """Every action of a discrete Gymnasium space, or `points` values along each axis of a box."""
    from gymnasium import spaces

    check_count("points", points)
    if isinstance(space, spaces.Discrete):
        return space.start + np.arange(space.n)
    axes: list[Any]
    if isinstance(space, spaces.MultiDiscrete):
        axes = [range(low, low + n) for low, n in zip(space.start.flat, space.nvec.flat, strict=True)]
    elif isinstance(space, spaces.MultiBinary):
        axes = [range(2)] * math.prod(space.shape)
    elif isinstance(space, spaces.Box) and space.is_bounded():
        ends = zip(space.low.flat, space.high.flat, strict=True)
        axes = [np.unique(np.linspace(low, high, points, dtype=space.dtype)) for low, high in ends]
    else:
        raise InputError(f"the action space {space} has no grid. List the choices with actions=[...].")
    if (count := math.prod(map(len, axes))) > MOST_ACTIONS:
        raise InputError(
            f"the action space has {count:,} choices, and the limit is {MOST_ACTIONS:,}. "
            "List fewer with actions=[...]."
        )
    return np.array(list(itertools.product(*axes)), dtype=space.dtype).reshape(count, *space.shape)


class LSVIUCB:
    """Learns to maximise the sum of `horizon` rewards. With a horizon of 1 it is LinUCB.

    `bonus` is β, for rewards rescaled from `reward_range` to [0, 1]. The default is the number of steps
    left, so that an untried unit feature looks as good as anything can be. It carries no guarantee;
    `theoretical_bonus` does. With `bonus=0` the learner is greedy, and with `epsilon` too, ε-greedy.
    `actions` defaults to `action_grid(env.action_space)`.
    """

    def __init__(
        self,
        env: Any,
        features: FeatureMap,
        horizon: int,
        *,
        bonus: float | None = None,
        reward_range: tuple[float, float] = (0.0, 1.0),
        actions: ArrayLike | None = None,
        epsilon: float = 0.0,
        seed: int = 0,
    ) -> None:
        check_count("horizon", horizon)
        check_reward_range(reward_range)
        if bonus is not None and not 0 <= bonus < math.inf:
            raise InputError(f"bonus is {bonus}. Give a finite number, at least 0.")
        if not 0 <= epsilon <= 1:
            raise InputError(f"epsilon is {epsilon}. Give a probability, from 0 to 1.")
        self.actions = action_grid(env.action_space) if actions is None else np.asarray(actions)
        if self.actions.ndim == 0 or len(self.actions) == 0:
            raise InputError("there are no actions to choose from. List at least one with actions=[...].")
        self.env, self.features, self.horizon = env, features, horizon
        self.reward_range, self.epsilon = reward_range, epsilon
        # The environment seeds a generator of its own with `seed`; the two must not draw the same numbers.
        self._rng = np.random.default_rng(seed).spawn(1)[0]
        self._shape = len(self.actions), features_at(features, [env.reset(seed=seed)[0]]).shape[2]
        self._steps = [
            Regression(*self._shape, left if bonus is None else bonus, left) for left in range(horizon, 0, -1)
        ]

    def learn(self, episodes: int) -> Floats:
        """Play and learn from this many more episodes, and give the return of each."""
        check_count("episodes", episodes)
        returns = np.empty(episodes)
        for episode in range(episodes):
            returns[episode] = self._play()
            self._plan()
        return returns

    def policy(self) -> LinearPolicy:
        """The greedy policy of the next episode, bonus included. Later learning leaves it unchanged."""
        return LinearPolicy(
            self.features,
            self.actions,
            weights=np.array([fit.weights for fit in self._steps]),
            bonuses=np.array([fit.bonus for fit in self._steps], dtype=np.float64),
            roots=np.array([np.linalg.cholesky(fit.inverse).T for fit in self._steps]),
        )

    def _play(self) -> float:
        features, total = self._features_of(self.env.reset()[0]), 0.0
        for step, fit in enumerate(self._steps):
            left = self.horizon - step
            if self.epsilon and self._rng.random() < self.epsilon:
                action = int(self._rng.integers(len(self.actions)))
            else:
                action = fit.best_action(features)
            state, reward, terminated, truncated, _ = self.env.step(self.actions[action])
            total += float(reward)
            taken, target = features[action], self._rescaled(float(reward), f"step {step} paid")
            if terminated and left > 1:
                target += (left - 1) * self._rescaled(0.0, "the episode ended early, so later steps pay")
            elif left > 1:
                features = self._features_of(state)
                self._steps[step + 1].arrive(features, taken)
            fit.observe(taken, target)
            if terminated or truncated:
                break
        return total

    def _plan(self) -> None:
        later = np.zeros(self._shape[1])
        for step, fit in reversed(list(enumerate(self._steps))):
            fit.weights = fit.inverse @ (fit.paid + later)
            if step:
                later = fit.backup()

    def _features_of(self, state: Any) -> Floats:
        return features_at(self.features, [state], self._shape)[0]

    def _rescaled(self, reward: float, cause: str) -> float:
        low, high = self.reward_range
        if not low <= reward <= high:
            raise InputError(f"{cause} {reward}, outside reward_range={self.reward_range}. Widen the range.")
        return (reward - low) / (high - low)
