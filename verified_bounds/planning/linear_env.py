"""A linear MDP as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from verified_bounds.planning.linear_mdp import LinearMDP


class LinearEnv(gymnasium.Env):
    """Observations are state numbers. An episode is truncated at the horizon."""

    def __init__(self, mdp: LinearMDP) -> None:
        self.mdp = mdp
        self.observation_space = gymnasium.spaces.Discrete(mdp.states)
        self.action_space = gymnasium.spaces.Discrete(mdp.actions)
        self._step = self._state = 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._step = self._state = 0
        return self._state, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict]:
        reward = float(self.mdp.rewards[self._step, self._state, action])
        reached = self.mdp.move(self._step, np.array([self._state]), np.array([action]), self.np_random)
        self._step, self._state = self._step + 1, int(reached[0])
        return self._state, reward, False, self._step == self.mdp.horizon, {}
