"""The policies that least-squares value iteration learns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.planning.features import FeatureMap, features_at


@dataclass(frozen=True, eq=False)
class LinearPolicy:
    """Takes the first action with the largest clip(φ·w + β·‖Mφ‖, 0, steps left).

    Each step has its own w, β and M, the rows of `weights`, `bonuses` and `roots`. MᵀM is Λ⁻¹.
    """

    features: FeatureMap
    actions: NDArray[Any]  # what each action index stands for
    weights: Floats
    bonuses: Floats
    roots: Floats

    @property
    def horizon(self) -> int:
        return len(self.weights)

    def __call__(self, step: int, states: ArrayLike) -> Ints:
        """The index of the action taken in each state."""
        return self.action_values(step, states).argmax(axis=1)

    def action_values(self, step: int, states: ArrayLike) -> Floats:
        """For each state and action, with rewards rescaled to [0, 1]."""
        features = features_at(self.features, states, (len(self.actions), self.weights.shape[1]))
        return np.clip(self._unclipped(step, features), 0, self.horizon - step)

    def _unclipped(self, step: int, features: Floats) -> Floats:
        widths = np.linalg.norm(features @ self.roots[step].T, axis=-1)
        return features @ self.weights[step] + self.bonuses[step] * widths
